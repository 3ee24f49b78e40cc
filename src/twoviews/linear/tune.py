"""Alignment and shrinkage, where they are "auto". Only replicates can test a choice; other sources get defaults."""

from collections.abc import Callable
from typing import Any

import numpy as np

from twoviews.linear import solve
from twoviews.linear.augment import add
from twoviews.linear.held_out import STRONGEST, HeldOut, for_search
from twoviews.linear.problem import JOINT, RECONSTRUCTION, Problem
from twoviews.linear.views import Views, isotropic, sandwich

DEFAULT_ALIGNMENT = {JOINT: 1.0, RECONSTRUCTION: 10.0}
ALPHAS = [1.0, 3.0, 10.0, 30.0, 100.0]
NEARLY = 0.99  # the least α whose agreement is this share of the best is enough


def choose(
    problem: Problem, method: str, k: int, alignment: Any, shrinkage: Any, held_out: Callable[[], HeldOut] | None = None
) -> tuple[float, float]:
    """α and λ for an embedding, without labels."""
    views = problem.views
    free_alpha, free_lambda = isinstance(alignment, str), isinstance(shrinkage, str)
    alpha = (DEFAULT_ALIGNMENT[method] if views.gamma.any() else 1.0) if free_alpha else float(alignment)
    if not (alpha and views.gamma.any()):
        if not free_lambda:
            return alpha, float(shrinkage)
        return alpha, _default_shrinkage(views, views.theta) if views.theta.any() else 0.0
    in_step = method == JOINT or any(source.scales_shrinkage for source in problem.sources)
    default = _default_shrinkage(views, add(views.theta, views.gamma)) if free_lambda else 1.0
    lam = default * (alpha**2 if in_step else 1.0) if free_lambda else float(shrinkage)
    if not (free_alpha or free_lambda) or views.dof < k:
        return alpha, lam
    tested = (held_out or for_search(problem, k))()
    if not tested.splits:
        return alpha, lam

    # First the ratio λ / α², where α is surely enough. Without Θ, it is all that the joint embedding depends on.
    alphas = ALPHAS if free_alpha and (method != JOINT or views.theta.any() or not free_lambda) else [alpha]
    candidates = [(a, lam) for a in alphas]
    if free_lambda:
        ratio = _search(
            lambda r: tested.mean("agreement", method, alphas[-1], r * alphas[-1] ** 2), views, 1e-3, default
        )
        candidates = [(a, ratio * a**2) for a in alphas]
    if len(candidates) == 1:
        return candidates[0]
    agreements = np.array([tested.mean("agreement", method, *candidate) for candidate in candidates])
    return candidates[np.argmax(agreements >= NEARLY * agreements.max())]


def choose_ridge(problem: Problem, alpha: float) -> float:
    """The λ with the least held-out E‖y − V τ(x)‖², where τ adds augmentation and nuisance but no shrinkage."""
    splits = list(problem.splits())

    def fit(lam: float) -> float:
        return -sum(
            test.n * solve.ridge_loss(test, test.sigma(alpha, 0), solve.ridge(train, train.sigma(alpha, lam)))
            for train, test in splits
        )

    return _search(fit, problem.views, 1e-7) if splits else 1.0


def _default_shrinkage(views: Views, noise: np.ndarray) -> float:
    """1, unless most of the variance lies along directions that are largely noise; then the share that does not.

    λ is in units of the mean variance, and a signal weaker than the shrinkage ranks below the nuisance. So a nuisance
    that inflates that mean must not inflate the shrinkage.
    """
    if isotropic(noise):
        return 1.0
    variances, strength = np.diag(views.C), noise
    if noise.ndim == 2:
        if np.trace(noise) < 0.15 * variances.sum():
            return 1.0
        strength, U = solve.top(noise, min(len(noise), STRONGEST))
        variances = np.diag(sandwich(U, views.C))
    share = 1 - variances[(strength > 0.3 * variances) & (variances > views.unit)].sum() / np.trace(views.C)
    return 1.0 if share > 0.5 else float(f"{max(share, 1e-14):.1g}")


def _search(quality: Callable[[float], float], views: Views, slack: float, share: float = 1.0) -> float:
    """The best ratio of a grid two decades apart, refined to half a decade. Of those within `slack`, the largest.

    The grid ends at 10⁻⁸ of the variance that matters: that `share` of it, or a typical feature's.
    """
    typical = np.median(variances[variances > 0]) / views.unit if (variances := np.diag(views.C)).any() else 1.0
    lowest = max(-8 + 2 * round(np.log10(min(1.0, share, typical)) / 2), -14)
    grid = [10.0**power for power in range(2, lowest - 1, -2)]
    seen = {value: quality(value) for value in grid}

    def best() -> float:
        highest = max(seen.values())
        return max(value for value, found in seen.items() if found >= highest - slack * abs(highest))

    for step in (10.0, 10.0**0.5):
        seen |= {value: quality(value) for value in (best() * step, best() / step) if grid[-1] <= value <= grid[0]}
    return best()
