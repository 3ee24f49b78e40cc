"""Alignment and shrinkage, where they are "auto". Only replicates can test a choice; other sources get defaults."""

from collections.abc import Callable
from typing import Any

import numpy as np

from twoviews.linear import solve
from twoviews.linear.held_out import HeldOut, for_search
from twoviews.linear.problem import JOINT, RECONSTRUCTION, Problem

DEFAULT_ALIGNMENT = {JOINT: 1.0, RECONSTRUCTION: 10.0}
RATIOS = [10.0**power for power in range(2, -9, -2)]  # λ / α², from the safest down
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
        return alpha, float(views.theta.any()) if free_lambda else float(shrinkage)
    in_step = method == JOINT or any(fold.batches for fold in problem.folds)
    lam = (alpha**2 if in_step else 1.0) if free_lambda else float(shrinkage)
    if not (free_alpha or free_lambda) or views.dof < k:
        return alpha, lam
    tested = (held_out or for_search(problem, k))()
    if not tested.splits:
        return alpha, lam

    # First the ratio λ / α², where α is surely enough. Without Θ, it is all that the joint embedding depends on.
    alphas = ALPHAS if free_alpha and (method != JOINT or views.theta.any() or not free_lambda) else [alpha]
    candidates = [(a, lam) for a in alphas]
    if free_lambda:
        ratio = _search(lambda r: tested.mean("agreement", method, alphas[-1], r * alphas[-1] ** 2))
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

    return _search(fit) if splits else 1.0


def _search(quality: Callable[[float], float]) -> float:
    """The best of a grid two decades apart, refined to half a decade. Of equals, up to rounding, the largest."""
    seen = {value: quality(value) for value in RATIOS}

    def best() -> float:
        highest = max(seen.values())
        return max(value for value, found in seen.items() if found >= highest - 1e-7 * abs(highest))

    for step in (10.0, 10.0**0.5):
        seen |= {value: quality(value) for value in (best() * step, best() / step) if RATIOS[-1] <= value <= RATIOS[0]}
    return best()
