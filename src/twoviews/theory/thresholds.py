"""How much alignment each method needs, in the model of Van Assel et al. (2025).

The data have signal directions of variance s and, apart from them, noise directions of variance γ. A view adds noise of
variance θ along every direction, and α²γ more along the noise directions. Each method then ranks the directions:

    joint embedding by   variance / (variance + added)
    reconstruction by    variance² / (variance + added)

A threshold is the α above which every signal direction outranks every noise direction.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from twoviews.core.errors import InputError


@dataclass(frozen=True)
class Thresholds:
    """The alignment above which each method keeps exactly the signal, given many rows; 0 if it needs none."""

    alpha_je: float
    alpha_rc: float
    crossover: float
    """If every noise variance is below this, reconstruction needs no more alignment; if above, joint embedding."""


def thresholds(
    signal: ArrayLike, noise: ArrayLike, *, signal_theta: ArrayLike = 0, noise_theta: ArrayLike = 0
) -> Thresholds:
    """The alignment that joint embedding (`alpha_je`) and reconstruction (`alpha_rc`) need to ignore the noise.

    `signal` and `noise` are the variances of the signal directions and of the noise directions. `signal_theta` and
    `noise_theta` are the variances that the augmentation adds along those directions: one number, or one a direction.
    Shrinkage counts as part of them.

    >>> import twoviews as tv
    >>> for noise in (0.5, 100):  # weak noise suits reconstruction, and strong noise joint embedding
    ...     needed = tv.thresholds([2, 1], [noise], signal_theta=0.25)
    ...     print(round(needed.alpha_je, 1), round(needed.alpha_rc, 1))
    0.5 0.0
    0.5 11.1
    """
    s, gamma = _variances("signal", signal), _variances("noise", noise)
    theta_s = _variances("signal_theta", signal_theta, len(s))
    theta_n = _variances("noise_theta", noise_theta, len(gamma))
    if len(s) == 0 or s.min() == 0:
        raise InputError("signal must hold at least one variance, all above 0. Leave out directions that never vary.")

    delta = np.min(s / (s + theta_s))
    eta_squared = np.min(s * (s / (s + theta_s)))
    gamma, theta_n = gamma[gamma > 0], theta_n[gamma > 0]  # a direction that never varies is never kept
    je_squared = np.max(theta_s / s) - theta_n / gamma  # max θ/s is (1 − δ)/δ, without the cancellation
    rc_squared = gamma / eta_squared - theta_n / gamma - 1
    return Thresholds(
        alpha_je=float(np.sqrt(je_squared.max(initial=0))),
        alpha_rc=float(np.sqrt(rc_squared.max(initial=0))),
        crossover=float(eta_squared / delta),
    )


def _variances(name: str, values: ArrayLike, length: int | None = None) -> np.ndarray:
    try:
        variances = np.atleast_1d(np.asarray(values, dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a number or a list of numbers ({error}).") from error
    if variances.ndim != 1:
        raise InputError(
            f"{name} has shape {variances.shape}. Give one variance a direction: of a covariance, its eigenvalues."
        )
    if length is not None and len(variances) not in (1, length):
        raise InputError(f"{name} has {len(variances)} values for {length} directions. Give one each, or one for all.")
    wrong = np.flatnonzero(~(np.isfinite(variances) & (variances >= 0)))
    if len(wrong):
        raise InputError(f"{name}[{wrong[0]}] is {variances[wrong[0]]}. A variance must be finite and at least 0.")
    return variances if length is None else np.broadcast_to(variances, length)
