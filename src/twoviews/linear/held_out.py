"""Fit on some items and judge on the others, all from moments kept fold by fold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from twoviews.linear import solve
from twoviews.linear.augment import add
from twoviews.linear.problem import JOINT, Problem, embed
from twoviews.linear.views import Views, isotropic, sandwich, times

ENOUGH_DOF = 5000  # held-out degrees of freedom that settle a search, so that further folds are spared


@dataclass(frozen=True)
class Score:
    """An embedding W on held-out rows."""

    nu: np.ndarray  # the eigenvalues of (W C Wᵀ)⁻¹ W Γ Wᵀ, within [0, 1]: the nuisance's share of each direction
    kept: float  # the share of the signal's variance, Tr(C − Γ), that a decoder fitted on the other items recovers

    @property
    def nuisance(self) -> float:
        return float(self.nu.mean())

    @property
    def agreement(self) -> float:
        """The mean of −log ν, weighted by the signal kept. It tells 1% of nuisance from 0.1%, so it tunes a method."""
        return -self.kept * float(np.log(np.maximum(self.nu, 1e-6)).mean())


@dataclass(frozen=True)
class Split:
    train: Views
    test: Views
    excess: np.ndarray  # the part of a known Γ that is more than the data hold, and so is no part of their variance

    def encoder(self, method: str, k: int, alpha: float, shrinkage: float) -> np.ndarray:
        return embed(self.train, method, k, self.train.sigma(alpha, shrinkage)).encoder

    def score(self, W: np.ndarray) -> Score:
        test = self.test
        total, nuisance = sandwich(W, test.C), sandwich(W, test.gamma) - sandwich(W, self.excess)
        root = solve.inverse_root(total, test.precision)
        if root.shape[1] == len(W) and not 0 < test.dof < len(W):
            nu = linalg.eigvalsh(sandwich(root.T, nuisance))
        else:  # too few rows to tell directions apart, so take the components one by one
            nu = np.divide(np.diag(nuisance), np.diag(total), out=np.ones(len(W)), where=np.diag(total) > 0)
        return Score(np.clip(nu, 0, 1), float(self.kept_by_leading(W)[-1]))

    def kept_by_leading(self, W: np.ndarray) -> np.ndarray:
        """The signal kept by the first component, by the first two, and so on."""
        train, test = self.train, self.test
        covariance = sandwich(W, train.C)
        scale = np.maximum(np.diag(covariance), np.finfo(float).tiny) ** -0.5
        correlation = add(covariance * scale * scale[:, None], np.array(100 * train.precision))
        W = linalg.solve_triangular(linalg.cholesky(correlation, lower=True), W * scale[:, None], lower=True)

        # These components are uncorrelated on the training rows, so each has a decoder of its own.
        WC, excess = W @ test.C, times(W, self.excess)
        decoder, signal = W @ train.C - times(W, train.gamma) + excess, WC - times(W, test.gamma) + excess
        overlap = (WC @ W.T) * (decoder @ decoder.T)
        recovered = np.cumsum(2 * (decoder * signal).sum(axis=1) - 2 * np.tril(overlap).sum(axis=1) + np.diag(overlap))
        whole = np.trace(test.C) - _trace(test.gamma) + _trace(self.excess)
        return np.clip(recovered / whole, 0, 1) if whole > 0 else np.zeros(len(W))

    def diagonalised(self) -> "Split":
        """In Γ's eigenbasis, where Σ is diagonal for every α and λ, if Θ allows. That makes a search much quicker."""
        if not (isotropic(self.train.theta) and self.train.gamma.ndim == 2):
            return self
        values, U = linalg.eigh(self.train.gamma, driver="evd")
        train = replace(replace(self.train, gamma=np.zeros(len(U))).rotated(U), gamma=np.maximum(values, 0))
        excess = self.excess if isotropic(self.excess) else sandwich(U.T, self.excess)
        return Split(train, self.test.rotated(U), excess)


class HeldOut:
    """Scores of any method and settings on the folds that can be scored, each computed once."""

    def __init__(self, problem: Problem, k: int) -> None:
        self.problem, self.k = problem, k
        self._waiting, self._excess = problem.splits(), _excess(problem.recipe.known, problem.views)
        self._scores: dict[tuple[str, str, str], list[Score]] = {}
        self.splits: list[Split] = []  # those on which searches run
        while sum(split.test.dof or split.test.n for split in self.splits) < max(ENOUGH_DOF, 50 * k):
            if not (split := self._next()):
                break
            self.splits.append(split.diagonalised())

    def scores(self, method: str, alpha: float, shrinkage: float) -> list[Score]:
        if method == JOINT and alpha and not self.problem.views.theta.any():
            alpha, shrinkage = 1.0, shrinkage / alpha**2
        key = method, f"{alpha:.9g}", f"{shrinkage:.9g}"
        if key not in self._scores:
            self._scores[key] = [split.score(split.encoder(method, self.k, alpha, shrinkage)) for split in self.splits]
        return self._scores[key]

    def mean(self, name: str, method: str, alpha: float, shrinkage: float) -> float:
        return float(np.mean([getattr(score, name) for score in self.scores(method, alpha, shrinkage)]))

    def spread(self, method: str, alpha: float, shrinkage: float) -> list[Score]:
        """The scores on at least three folds, where there are three."""
        more = [split.score(split.encoder(method, self.k, alpha, shrinkage)) for split in self._further]
        return self.scores(method, alpha, shrinkage) + more

    @cached_property
    def _further(self) -> list[Split]:
        return [split for _ in range(3 - len(self.splits)) if (split := self._next())]

    def _next(self) -> Split | None:
        for train, test in self._waiting:
            if (not self.problem.views.dof or (train.dof and test.dof)) and solve.rank(train, self.k) == self.k:
                return Split(train, test, self._excess)
        return None


def _excess(known: np.ndarray, views: Views) -> np.ndarray:
    """A known Γ may give only the nuisance's shape, at any scale. What is left without this is at most C."""
    if not known.any() or not linalg.lapack.dpotrf(add(views.C, -known))[1]:
        return np.zeros(len(known))
    root = solve.inverse_root(views.C, views.precision)
    shares, V = linalg.eigh(sandwich(root.T, known), driver="evd")
    return add(known, -sandwich(views.C @ root @ V, np.minimum(shares, 1)))


def _trace(covariance: np.ndarray) -> float:
    return float(np.trace(covariance) if covariance.ndim == 2 else covariance.sum())
