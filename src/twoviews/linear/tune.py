"""Alignment and shrinkage, where they are "auto". Only replicates can test a choice; other sources get defaults.

- With replicates, and at least k more rows than items, a joint embedding takes α = 1 and searches λ from 100 down to
  10⁻⁸, or further if some features dwarf the rest. Reconstruction searches λ/α² likewise, and then takes the least α of
  1, 3, 10, 30 and 100 that scores within 1% of the best. So does a joint embedding that also has an augmentation.
- Otherwise a joint embedding takes α = 1 and λ = λ₀. Reconstruction takes α = 10 and λ = λ₀, or 100 λ₀ with batches.
- λ₀ is 1, unless over half of the variance lies along directions that are largely nuisance. Then it is the share that
  does not.

The search uses no labels. It has five folds, by a seeded hash of each item's id, or fewer once 5,000 repeats are held
out. It maximises the diagnosis's score, with the mean of −log ν in place of 1 − ν, where ν is the nuisance share.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from twoviews.linear import solve
from twoviews.linear.augment import add
from twoviews.linear.folds import STRONGEST, held_out
from twoviews.linear.held_out import HeldOut
from twoviews.linear.problem import JOINT, RECONSTRUCTION, Problem
from twoviews.linear.ridge_path import RidgePath
from twoviews.linear.subspace import Strength, leading
from twoviews.linear.views import Views, isotropic, sandwich

DEFAULT_ALIGNMENT = {JOINT: 1.0, RECONSTRUCTION: 10.0}
ALPHAS = [1.0, 3.0, 10.0, 30.0, 100.0]
NEARLY = 0.99  # the least α whose agreement is this share of the best is enough


class Tuner:
    """α and λ for an embedding, without labels. One set of folds serves both methods, and the diagnosis after them."""

    def __init__(self, problem: Problem, k: int, alignment: Any, shrinkage: Any) -> None:
        self.problem, self.views, self.k = problem, problem.views, k
        self.alignment, self.shrinkage = alignment, shrinkage
        self.free_alpha, self.free_lambda = isinstance(alignment, str), isinstance(shrinkage, str)
        self.searches = (self.free_alpha or self.free_lambda) and alignment != 0 and self.views.dof >= k

    def __call__(self, method: str) -> Strength:
        alpha, lam = self._default(method)
        if not (self.searches and self.views.gamma.any() and self.folds.splits):
            return alpha, lam

        # First the ratio λ / α², where α is surely enough. Without Θ, it is all that the joint embedding depends on.
        tried = self.free_alpha and (method != JOINT or self.views.theta.any() or not self.free_lambda)
        alphas, agreement = ALPHAS if tried else [alpha], partial(self.folds.mean, "agreement", method)
        candidates = [(a, lam) for a in alphas]
        if self.free_lambda:
            ratio = _search(lambda r: agreement(alphas[-1], r * alphas[-1] ** 2), self.views, 1e-3, self._share)
            candidates = [(a, ratio * a**2) for a in alphas]
        if len(candidates) == 1:
            return candidates[0]
        agreements = np.array([agreement(*candidate) for candidate in candidates])
        return candidates[np.argmax(agreements >= NEARLY * agreements.max())]

    @cached_property
    def folds(self) -> HeldOut:
        """Made for the range of the search, or if there is none, for the two methods' settings."""
        if not self.searches:
            return held_out(self.problem, self.k, list(dict.fromkeys(map(self, DEFAULT_ALIGNMENT))))
        alphas = [float(self.alignment)] if not self.free_alpha else ALPHAS[::2]
        if not self.free_lambda:
            return held_out(self.problem, self.k, [(a, float(self.shrinkage)) for a in alphas])
        ratios = [10.0**power for power in range(0, _lowest(self.views, self._share) - 1, -3)]
        poles = [(a, r * a**2) for a in (alphas[::2] if self.views.theta.any() else alphas[-1:]) for r in ratios]
        return held_out(self.problem, self.k, poles)

    def _default(self, method: str) -> Strength:
        views = self.views
        alpha = (DEFAULT_ALIGNMENT[method] if views.gamma.any() else 1.0) if self.free_alpha else float(self.alignment)
        if not self.free_lambda:
            return alpha, float(self.shrinkage)
        if not (alpha and views.gamma.any()):
            return alpha, _default_shrinkage(views, views.theta) if views.theta.any() else 0.0
        in_step = method == JOINT or any(source.scales_shrinkage for source in self.problem.sources)
        return alpha, self._share * (alpha**2 if in_step else 1.0)

    @cached_property
    def _share(self) -> float:
        return _default_shrinkage(self.views, add(self.views.theta, self.views.gamma))


def choose_ridge(problem: Problem, alpha: float) -> float:
    """The λ with the least held-out E‖y − V τ(x)‖², where τ adds augmentation and nuisance but no shrinkage."""
    splits = [(RidgePath.of(add(train.G, train.sigma(alpha, 0)), 0), train, test) for train, test in problem.splits()]

    def fit(lam: float) -> float:
        loss = 0.0
        for path, train, test in splits:
            V = path.solve(train.YX.T, np.array([lam * train.unit]))[:, 0].T
            loss += test.n * solve.ridge_loss(test, test.sigma(alpha, 0), V)
        return -loss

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
        strength, U = (solve.top if len(noise) < solve.COSTLY else leading)(noise, min(len(noise), STRONGEST))
        variances = np.diag(sandwich(U, views.C))
    share = 1 - variances[(strength > 0.3 * variances) & (variances > views.unit)].sum() / np.trace(views.C)
    return 1.0 if share > 0.5 else float(f"{max(share, 1e-14):.1g}")


def _lowest(views: Views, share: float) -> int:
    """A grid's last power of ten: 10⁻⁸ of the variance that matters, that `share` of it or a typical feature's."""
    typical = np.median(variances[variances > 0]) / views.unit if (variances := np.diag(views.C)).any() else 1.0
    return max(-8 + 2 * round(np.log10(min(1.0, share, typical)) / 2), -14)


def _search(quality: Callable[[float], float], views: Views, slack: float, share: float = 1.0) -> float:
    """The best ratio of a grid two decades apart, refined to half a decade. Of those within `slack`, the largest."""
    grid = [10.0**power for power in range(2, _lowest(views, share) - 1, -2)]
    seen = {value: quality(value) for value in grid}

    def best() -> float:
        highest = max(seen.values())
        return max(value for value, found in seen.items() if found >= highest - slack * abs(highest))

    for step in (10.0, 10.0**0.5):
        seen |= {value: quality(value) for value in (best() * step, best() / step) if grid[-1] <= value <= grid[0]}
    return best()
