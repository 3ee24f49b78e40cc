"""Fit on some items and judge on the others, all from moments kept fold by fold."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from twoviews.linear import solve
from twoviews.linear.augment import add
from twoviews.linear.problem import JOINT, embed
from twoviews.linear.views import Views, isotropic, rotate, sandwich, times


@dataclass(frozen=True)
class Score:
    """An embedding W on held-out rows."""

    nu: np.ndarray  # the eigenvalues of (W C Wᵀ)⁻¹ W Γ Wᵀ, within [0, 1]: the nuisance's share of each direction
    blur: float  # Tr(W Γ Wᵀ) / Tr(W C Wᵀ): its share of the embedding's variance, which is what distances feel
    kept: float  # the share of the signal's variance, Tr(C − Γ), that a decoder fitted on the other items recovers

    @property
    def nuisance(self) -> float:
        return float(self.nu.mean())

    @property
    def agreement(self) -> float:
        """The mean of −log ν, which tells 1% of nuisance from 0.1%, weighted as the diagnosis weights it.

        Under a strong nuisance a faint signal may be lost in the sampling error of `kept`. Then ν still ranks settings.
        """
        return -max(self.kept, 1e-3) * (1 - self.blur) * float(np.log(np.maximum(self.nu, 1e-6)).mean())


@dataclass(frozen=True)
class Split:
    """The training items' views, and what a score needs of the held-out ones, in coordinates that may change."""

    train: Views
    C: np.ndarray  # held out
    gamma: np.ndarray
    dof: int
    signals: tuple[np.ndarray, np.ndarray]  # C − Γ of both sides. Their columns stay the original features.
    whole: float  # Tr(C − Γ), held out

    def encoder(self, method: str, k: int, alpha: float, shrinkage: float) -> np.ndarray:
        return embed(self.train, method, k, self.train.sigma(alpha, shrinkage)).encoder

    def score(self, W: np.ndarray) -> Score:
        total, nuisance = sandwich(W, self.C), sandwich(W, self.gamma)
        root = solve.inverse_root(total, self.train.precision)
        if root.shape[1] == len(W) and not 0 < self.dof < len(W):
            nu = linalg.eigvalsh(sandwich(root.T, nuisance))
        else:  # too few rows to tell directions apart
            nu = self.nuisance_by_component(W)
        blur = np.clip(np.trace(nuisance) / np.trace(total), 0, 1) if total.any() else 1.0
        return Score(np.clip(nu, 0, 1), float(blur), float(self.kept_by_leading(W)[-1]))

    def nuisance_by_component(self, W: np.ndarray) -> np.ndarray:
        nuisance, total = ((times(W, matrix) * W).sum(axis=1) for matrix in (self.gamma, self.C))
        return np.divide(nuisance, total, out=np.ones(len(W)), where=total > 0)

    def kept_by_leading(self, W: np.ndarray) -> np.ndarray:
        """The signal kept by the first component, by the first two, and so on."""
        covariance = sandwich(W, self.train.C)
        scale = np.maximum(np.diag(covariance), np.finfo(float).tiny) ** -0.5
        correlation = add(covariance * scale * scale[:, None], np.array(max(1e-9, 100 * self.train.precision)))
        factor, failed = linalg.lapack.dpotrf(correlation, lower=1)
        if failed or self.whole <= 0:
            return np.zeros(len(W))
        W = linalg.solve_triangular(factor, W * scale[:, None], lower=True)

        # These components are uncorrelated on the training rows, so each has a decoder of its own.
        decoder, signal = (W @ matrix for matrix in self.signals)
        overlap = sandwich(W, self.C) * (decoder @ decoder.T)
        gains = 2 * (decoder * signal).sum(axis=1) - 2 * np.tril(overlap).sum(axis=1) + np.diag(overlap)
        return np.clip(np.cumsum(gains) / self.whole, 0, 1)

    def diagonalised(self) -> "Split":
        """In Γ's eigenbasis, where Σ is diagonal for every α and λ, if Θ allows. That makes a search much quicker."""
        if not (isotropic(self.train.theta) and self.train.gamma.ndim == 2):
            return self
        values, U = linalg.eigh(self.train.gamma, driver="evd")
        train = replace(replace(self.train, gamma=np.zeros(len(U))).rotated(U), gamma=np.maximum(values, 0))
        C, gamma, signals = rotate(self.C, U), rotate(self.gamma, U), (U.T @ self.signals[0], U.T @ self.signals[1])
        return replace(self, train=train, C=C, gamma=gamma, signals=signals)


class HeldOut:
    """Scores of any method and settings on some splits, each computed once."""

    def __init__(self, k: int, most: int) -> None:
        self.k, self.most = k, most  # the largest k that they can judge
        self.splits: list[Split] = []
        self._scores: dict[tuple[str, str, str], list[Score]] = {}

    def scores(self, method: str, alpha: float, shrinkage: float) -> list[Score]:
        if method == JOINT and alpha and not self.splits[0].train.theta.any():
            alpha, shrinkage = 1.0, shrinkage / alpha**2
        key = method, f"{alpha:.9g}", f"{shrinkage:.9g}"
        if key not in self._scores:
            self._scores[key] = [split.score(split.encoder(method, self.k, alpha, shrinkage)) for split in self.splits]
        return self._scores[key]

    def mean(self, name: str, method: str, alpha: float, shrinkage: float) -> float:
        return float(np.mean([getattr(score, name) for score in self.scores(method, alpha, shrinkage)]))
