"""Alignment and shrinkage without labels: fit on some items, and see how well the replicates of the others agree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from twoviews.linear import solve
from twoviews.linear.problem import JOINT, Problem, embed
from twoviews.linear.views import Views, isotropic, sandwich

ENOUGH_DOF = 5000  # held-out degrees of freedom beyond which further folds change no choice
RATIOS = 10.0 ** np.arange(2, -9, -2)  # λ / α², from the safest down
DEFAULT_ALIGNMENT = {"joint-embedding": 1.0, "reconstruction": 10.0}


@dataclass(frozen=True)
class Score:
    """An embedding W on held-out rows."""

    nu: np.ndarray  # eigenvalues of (W C Wᵀ)⁻¹ W Γ Wᵀ: the nuisance's share of each direction
    kept: float  # share of the variance between items that a linear decoder recovers

    @property
    def agreement(self) -> float:
        return -float(np.log(np.clip(self.nu, 1e-6, 1)).sum())


def score(W: np.ndarray, train: Views, test: Views) -> Score:
    total, nuisance = sandwich(W, test.C), sandwich(W, test.gamma)
    root = solve.inverse_root(total, test.precision)
    if root.shape[1] == len(W) and not 0 < test.dof < len(W):
        nu = linalg.eigvalsh(sandwich(root.T, nuisance))
    else:  # too few rows to tell directions apart, so take the components one by one
        nu = np.divide(np.diag(nuisance), np.diag(total), out=np.ones(len(W)), where=np.diag(total) > 0)
    return Score(nu, 0.0)


class HeldOut:
    """Scores of any method and settings, fold by fold, each computed once."""

    def __init__(self, problem: Problem, k: int, least_folds: int = 1) -> None:
        self.k, self.has_theta = k, bool(problem.views.theta.any())
        self.splits: list[tuple[Views, Views]] = []
        self._scores: dict[tuple[Any, ...], list[Score]] = {}
        for train, test in problem.splits():
            if (problem.views.dof and not (train.dof and test.dof)) or solve.rank(train, k) < k:
                continue
            if isotropic(train.theta) and train.gamma.ndim == 2:
                # Σ is diagonal in Γ's eigenbasis for every α and λ.
                values, U = linalg.eigh(train.gamma, driver="evd")
                train = replace(train, gamma=np.zeros(len(U))).rotated(U)
                train, test = replace(train, gamma=np.maximum(values, 0)), test.rotated(U)
            self.splits.append((train, test))
            held = sum(test.dof or test.n for _, test in self.splits)
            if len(self.splits) >= least_folds and held >= max(ENOUGH_DOF, 50 * k):
                break

    def scores(self, method: str, alpha: float, shrinkage: float) -> list[Score]:
        if method == JOINT and not self.has_theta and alpha:
            alpha, shrinkage = 1.0, shrinkage / alpha**2
        key = method, f"{alpha:.9g}", f"{shrinkage:.9g}"
        if key not in self._scores:
            self._scores[key] = [
                score(embed(train, method, self.k, train.sigma(alpha, shrinkage)).encoder, train, test)
                for train, test in self.splits
            ]
        return self._scores[key]

    def agreement(self, method: str, alpha: float, shrinkage: float) -> float:
        return float(np.mean([fold.agreement for fold in self.scores(method, alpha, shrinkage)]))


def choose(
    problem: Problem, method: str, k: int, alignment: Any, shrinkage: Any, held_out: HeldOut | None = None
) -> tuple[float, float]:
    """α and λ, where they are "auto"."""
    views = problem.views
    free_alpha, free_lambda = isinstance(alignment, str), isinstance(shrinkage, str)
    alpha = (DEFAULT_ALIGNMENT[method] if views.gamma.any() else 1.0) if free_alpha else float(alignment)
    if not (alpha and views.gamma.any()):
        return alpha, float(views.theta.any()) if free_lambda else float(shrinkage)
    lam = (alpha**2 if method == JOINT else 1.0) if free_lambda else float(shrinkage)
    if not (free_alpha or free_lambda) or views.dof < k:
        return alpha, lam
    tested = held_out or HeldOut(problem, k)
    if not tested.splits:
        return alpha, lam
    if free_lambda:
        lam = alpha**2 * _search(lambda ratio: tested.agreement(method, alpha, alpha**2 * ratio), RATIOS)
    if free_alpha and (method != JOINT or tested.has_theta or not free_lambda):
        ratio = lam / alpha**2

        def at(a: float) -> float:
            return tested.agreement(method, a, ratio * a**2 if free_lambda else lam)

        alphas = 10.0 ** np.arange(0, 3)
        best = max(map(at, alphas))
        alpha = next(float(a) for a in alphas if at(a) >= 0.99 * best)
        lam = ratio * alpha**2 if free_lambda else lam
    return alpha, lam


def choose_ridge(problem: Problem, alpha: float) -> float:
    """The λ with the least held-out E‖y − V τ(x)‖², where τ adds augmentation and nuisance but no shrinkage."""
    splits = list(problem.splits())

    def fit(lam: float) -> float:
        return -sum(
            test.n * solve.ridge_loss(test, test.sigma(alpha, 0), solve.ridge(train, train.sigma(alpha, lam)))
            for train, test in splits
        )

    return _search(fit, RATIOS) if splits else 1.0


def _search(quality: Callable[[float], float], grid: Sequence[float] | np.ndarray) -> float:
    """The best of a grid two decades apart, refined to half a decade. Of equals, the first is taken."""
    seen = {float(value): quality(value) for value in grid}
    for step in (10.0, 10.0**0.5):
        best = max(seen, key=seen.__getitem__)
        seen |= {value: quality(value) for value in (best * step, best / step) if min(grid) <= value <= max(grid)}
    return max(seen, key=seen.__getitem__)
