"""Coordinates that an item's own replicates did not shape.

A map that is fitted to make replicates agree does so for any rows, if it has features enough: control wells that are
given a name become hits. So each fold is whitened by a Σ that was learned without it. The controls are dealt out to the
folds one by one, and every map leaves their centre at 0.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from twoviews.linear.solve import top
from twoviews.screens.experiment import Experiment
from twoviews.screens.weighing import Weights
from twoviews.screens.whitening import whitener

FOLDS = 20
COSTLY, FOLDS_IF_COSTLY = 3e9, 5  # features² × (rows + features)


@dataclass(frozen=True)
class Whitened:
    """New rows are embedded as (X − centre) Wᵀ, and `held_out` is the fitted rows' counterpart of that."""

    W: np.ndarray
    gamma: np.ndarray
    held_out: np.ndarray
    every_feature: np.ndarray  # held out too

    @classmethod
    def of(cls, levelled: Experiment, weights: Weights, alignment: float, k: int | None, seed: int) -> Self:
        """With a coordinate for every feature, or with the k leading principal axes of those."""
        X = levelled.X - levelled.centre

        def fitted_on(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
            gamma, C = weights.gamma(levelled, rows), np.atleast_2d(np.cov(X[rows].T, bias=True))
            W = whitener(alignment**2 * gamma, C, weights.shrinkage)
            return W, gamma, None if k is None else _leading(W @ C @ W.T, k) @ W

        W, gamma, leading = fitted_on(np.ones(len(X), bool))
        fold = levelled.folds(FOLDS if X.shape[1] ** 2 * sum(X.shape) < COSTLY else FOLDS_IF_COSTLY, seed)
        every_feature, few = np.empty_like(X), np.empty((len(X), k or 0))
        for each in np.unique(fold):
            held, training = fold == each, fold != each
            own, _, own_leading = fitted_on(training)
            every_feature[held] = X[held] @ own.T
            if leading is not None and own_leading is not None:  # whose axes must be turned to those of all rows
                Z = X @ own_leading.T
                few[held] = Z[held] @ linalg.orthogonal_procrustes(Z[training], X[training] @ leading.T)[0]
        if leading is None:
            return cls(W, gamma, every_feature, every_feature)
        return cls(leading, gamma, few, every_feature)


def _leading(covariance: np.ndarray, k: int) -> np.ndarray:
    """The k principal axes as rows, each with its largest weight positive."""
    axes = top(covariance, k)[1]
    return axes * np.sign(axes[np.arange(k), np.abs(axes).argmax(axis=1)])[:, None]
