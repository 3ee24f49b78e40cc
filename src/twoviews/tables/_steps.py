"""The steps of `--preprocess`. Each acts on one row at a time, given what it learned from the training rows.

- The logarithms take a value of 0 or less as a non-detect, and refuse a table with over 5% of negative values.
- `median` and `pqn` pass over zeros and missing values. They subtract instead of dividing after a logarithm, or where
  the values look like logarithms already: none beyond ±50, no upward skew, and a median above 3 or a quarter of them
  negative.
- `baseline` has the weights 0.01 and 0.99, for peaks that point up. Its number is log₁₀ of the stiffness, which by
  default is (columns / 70)⁴. It counts in columns, whatever their spacing.
- `savgol` has the defaults 15, 2 and 0, and its derivative is per mean step. `emsc` has order 2, and `arcsinh` the
  cofactor 1.
"""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from twoviews.core.errors import InputError
from twoviews.tables.axis import is_even

LOW = -np.inf  # marks a non-detect until it is filled
# What halving a value subtracts from each logarithm of it.
HALVING = {"log2": 1.0, "log10": float(np.log10(2)), "arcsinh": float(np.log(2))}
FOR_INTENSITIES = (*HALVING, "median", "pqn")  # these pass over missing values
_DEFAULTS: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("log2", "log10", "median", "pqn", "snv", "msc"), ()),
    "arcsinh": (1,),
    "emsc": (2,),
    "baseline": (np.nan,),
    "savgol": (15, 2, 0),
}


@dataclass(frozen=True)
class Step:
    name: str
    numbers: tuple[float, ...]

    def learn(self, X: np.ndarray) -> np.ndarray | None:
        """The reference row of the steps that have one."""
        if self.name in ("log2", "log10") and (share := np.mean(X[np.isfinite(X)] < 0)) > 0.05:
            raise InputError(
                f"{share:.0%} of the values are negative, and {self.name} needs positive ones. If they are logarithms "
                "already, leave the step out. Otherwise use arcsinh, which takes any value."
            )
        if self.name in ("msc", "emsc"):
            return X.mean(axis=0, dtype=float)
        return _median(_measured(X), axis=0) if self.name in ("median", "pqn") else None

    def apply(self, X: np.ndarray, reference: Any, axis: np.ndarray | None, logged: bool) -> np.ndarray:
        match self.name:
            case "log2" | "log10":
                return getattr(np, self.name)(X, out=np.where(np.isnan(X), X, LOW), where=X > 0)
            case "arcsinh":
                return np.arcsinh(X / self.numbers[0])
            case "median" | "pqn":
                return _normalised(X, reference, self.name == "pqn", logged)
            case "snv":
                return _snv(X)
            case "msc" | "emsc":
                return _emsc(X, reference, axis, int(self.numbers[0]) if self.numbers else 0)
            case "baseline":
                return X - _baseline(X, self.numbers[0])
        window, order, derivative = map(int, self.numbers)
        return _savgol(X, axis, window, order, derivative)


def parse_steps(steps: str | Sequence[str] | None) -> list[Step]:
    parsed: list[Step] = []
    for text in filter(None, steps.split(",") if isinstance(steps, str) else steps or ()):
        name, *given = text.strip().lower().split(":")
        number = r"\d+" if name in ("savgol", "emsc") else r"\d*\.?\d+"
        if (
            name not in _DEFAULTS
            or len(given) > len(_DEFAULTS[name])
            or not all(re.fullmatch(number, n) for n in given)
        ):
            raise InputError(
                f"{text!r} is not a preprocessing step. For intensities there are log2, log10, arcsinh:COFACTOR, "
                "median and pqn; for spectra snv, msc, emsc:ORDER, baseline:STIFFNESS and "
                "savgol:WINDOW:ORDER:DERIVATIVE."
            )
        numbers = (*map(float, given), *_DEFAULTS[name][len(given) :])
        if name == "savgol" and (numbers[0] % 2 == 0 or not numbers[2] <= numbers[1] < numbers[0]):
            raise InputError(f"{text!r} needs an odd WINDOW, and DERIVATIVE ≤ ORDER < WINDOW, as in savgol:15:2:1.")
        if name == "arcsinh" and not numbers[0]:
            raise InputError(f"{text!r} needs a COFACTOR above 0, as in arcsinh:5.")
        if name in ("emsc", "baseline") and numbers[0] > 12:
            raise InputError(f"The number in {text!r} is at most 12, as in {name}:6.")
        if name in ("log2", "log10") and any(step.name not in FOR_INTENSITIES for step in parsed):
            raise InputError(f"The steps for spectra leave negative values. Put {name} before them.")
        parsed.append(Step(name, numbers))
    return parsed


def _measured(X: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(X) & (X != 0), X, np.nan)


def _median(X: np.ndarray, axis: int | None) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # about rows or columns with no value
        return np.nanmedian(X, axis=axis)


def _normalised(X: np.ndarray, reference: np.ndarray, by_feature: bool, logged: bool) -> np.ndarray:
    """Bring each row's median to the reference's or, for PQN, its median quotient by the reference to 1."""
    target = reference if by_feature else _median(reference, None)
    if logged:
        return X - np.nan_to_num(_median(_measured(X) - target, axis=1))[:, None]
    dilution = _median(_measured(X) / target, axis=1)
    return X / np.where(dilution > 0, dilution, 1)[:, None]


def _snv(X: np.ndarray) -> np.ndarray:
    mean, spread = X.mean(axis=1, keepdims=True), X.std(axis=1, keepdims=True)
    return (X - mean) / np.where(spread > 10 * np.finfo(X.dtype).eps * np.abs(mean), spread, 1)


def _emsc(X: np.ndarray, reference: np.ndarray, axis: np.ndarray | None, order: int) -> np.ndarray:
    """Fit x = gain · reference + polynomial, and return (x − polynomial) / gain. Order 0 is MSC."""
    if order + 2 >= X.shape[1]:
        raise InputError(f"This scatter correction needs more than {order + 2} features, and there are {X.shape[1]}.")
    position = np.arange(X.shape[1]) if axis is None else axis
    polynomials = np.polynomial.legendre.legvander(2 * (position - position.min()) / np.ptp(position) - 1, order)
    size = np.abs(reference).max() or 1
    coefficients = X @ np.linalg.pinv(np.column_stack([reference / size, polynomials])).T
    gain = coefficients[:, :1] / size
    return (X - coefficients[:, 1:] @ polynomials.T) / np.where(np.abs(gain) > 1e-9, gain, 1)


def _baseline(X: np.ndarray, stiffness: float) -> np.ndarray:
    """Asymmetric least squares: minimise Σ w (x − z)² + λ Σ (Δ²z)², with w = 0.01 above z and 0.99 below."""
    if (d := X.shape[1]) < 5:
        raise InputError(f"A baseline needs at least 5 features, and there are {d}.")
    penalty = np.clip((d / 70) ** 4, 10, 1e12) if np.isnan(stiffness) else 10**stiffness
    second = sparse.diags([1.0, -2.0, 1.0], [0, 1, 2], (d - 2, d))
    bands = penalty * np.array([np.pad((second.T @ second).diagonal(k), (0, k)) for k in range(3)])
    baselines = np.empty(X.shape)
    for i, x in enumerate(X):
        weights = np.ones(d)
        for _ in range(10):
            system = bands.copy()
            system[0] += weights
            baselines[i] = linalg.solveh_banded(system, weights * x, lower=True, check_finite=False)
            weights, before = np.where(x > baselines[i], 0.01, 0.99), weights
            if (weights == before).all():
                break
    return baselines


def _savgol(X: np.ndarray, axis: np.ndarray | None, window: int, order: int, derivative: int) -> np.ndarray:
    """On an uneven grid, each window's polynomial is fitted at the true positions, counted in mean steps."""
    from scipy.signal import savgol_filter

    if window > (d := X.shape[1]):
        raise InputError(f"The savgol window of {window} is wider than the {d} features. Make it smaller.")
    if axis is None or is_even(axis):
        return savgol_filter(X, window, order, deriv=derivative, axis=1)
    neighbours = np.clip(np.arange(d) - window // 2, 0, d - window)[:, None] + np.arange(window)
    offsets = (axis[neighbours] - axis[:, None]) / np.mean(np.diff(axis)) / window
    fits = np.linalg.pinv(offsets[:, :, None] ** np.arange(order + 1))
    weights = fits[:, derivative] * np.prod(np.arange(1.0, derivative + 1) / window)
    return X @ sparse.csc_matrix((weights.ravel(), neighbours.ravel(), window * np.arange(d + 1)), shape=(d, d))
