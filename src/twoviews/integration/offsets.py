"""A move for each batch and soft cluster, which no single linear map can give."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from twoviews.core.storage import Storable
from twoviews.integration.batches import Batches, design_of, term_keys
from twoviews.linear.distances import squared_distances

ROWS_A_CLUSTER, MOST_CLUSTERS = 40, 50
SHARPNESS = 4.0  # a cluster's weight falls by e to this power over a typical row's squared distance from its centre
RIDGE = 8.0  # a batch with this many rows in a cluster moves half way


@dataclass(frozen=True)
class Clusters:
    centres: np.ndarray
    width: float

    @classmethod
    def of(cls, Z: np.ndarray, seed: int, size: int = ROWS_A_CLUSTER) -> Self:
        from sklearn.cluster import KMeans  # slow to import, and not needed to apply a run

        rng, count = np.random.default_rng(seed), int(np.clip(len(Z) // size, 2, MOST_CLUSTERS))
        some = Z[rng.permutation(len(Z))[: 100 * count]]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # repeated rows leave fewer clusters, which is harmless
            means = KMeans(count, n_init=1, max_iter=10, random_state=rng.integers(2**31)).fit(some)
        return cls(means.cluster_centers_, max(means.inertia_ / len(some) / SHARPNESS, 1e-9 * some.var(), 1e-300))

    def weights(self, Z: np.ndarray) -> np.ndarray:
        """Rows × clusters, each row summing to 1."""
        return special.softmax(squared_distances(Z, self.centres) / -self.width, axis=1)


def equations(X: Any, weights: np.ndarray, batches: Batches) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's normal equations for the terms' offsets, where every side has a free mean of its own."""
    N = np.array([weights[own].sum(axis=0) for own in batches.members]).T  # clusters × groups
    sums = np.array([weights[own].T.astype(X.dtype) @ X[own] for own in batches.members]).swapaxes(0, 1)
    sides = np.eye(batches.side.max() + 1)[batches.side]
    share = N / np.maximum(N @ sides, 1e-300)[:, batches.side]
    centred = batches.design - sides @ ((sides.T * share[:, None]) @ batches.design)  # clusters × groups × terms
    return (centred.swapaxes(1, 2) * N[:, None]) @ centred, centred.swapaxes(1, 2).astype(sums.dtype) @ sums


def local_offsets(X: Any, weights: np.ndarray, batches: Batches) -> np.ndarray:
    """Clusters × terms × columns. A cluster that only one batch holds stays where it is."""
    normal, right = equations(X, weights, batches)
    return np.linalg.solve(normal + RIDGE * np.eye(len(batches.keys)), right)


def local_moves(weights: np.ndarray, offsets: np.ndarray, design: np.ndarray, group: np.ndarray) -> np.ndarray:
    moves = np.zeros((len(weights), offsets.shape[2]), offsets.dtype)
    for g, own in pd.Series(group).groupby(group).indices.items():
        moves[own] = weights[own] @ offsets[:, design[g] > 0].sum(axis=1)
    return moves


class Offsets(Storable, BaseEstimator):
    """What a run subtracts from the linear embedding of a row whose batch it knows.

    Attributes
    ----------
    columns_ : the names of the covariates.
    keys_ : the hashed values of the terms.
    shift_ : terms × k, which comes off first.
    rounds_ : for each round in turn, the clusters' centres, their width, and their offsets (clusters × terms × k).
    """

    columns_: list[str]
    keys_: np.ndarray
    shift_: np.ndarray
    rounds_: list[tuple[np.ndarray, float, np.ndarray]]

    @classmethod
    def of(cls, columns: list[str], batches: Batches, shift: np.ndarray, rounds: list[Any]) -> Self:
        offsets = cls()
        offsets.columns_, offsets.keys_, offsets.shift_, offsets.rounds_ = columns, batches.keys, shift, rounds
        return offsets

    def known(self, covariates: pd.DataFrame) -> np.ndarray:
        """The rows whose every covariate has a fitted value, though their combination may be new."""
        return np.isin(term_keys(covariates)[:, : len(self.columns_)], self.keys_).min(axis=1)

    def subtracted(self, Z: np.ndarray, covariates: pd.DataFrame) -> np.ndarray:
        """A value that the fit never saw adds nothing."""
        terms = term_keys(covariates)
        _, first, group = np.unique(terms[:, -1], return_index=True, return_inverse=True)
        design = design_of(terms[first], self.keys_)
        moved = Z - (design @ self.shift_)[group]
        for centres, width, offsets in self.rounds_:
            moved -= local_moves(Clusters(centres, width).weights(moved), offsets, design, group)
        return moved.astype(Z.dtype)


def next_round(
    X: np.ndarray,
    batches: Batches,
    shared: np.ndarray,
    seed: int,
    Z: np.ndarray | None = None,
    size: int = ROWS_A_CLUSTER,
) -> tuple[np.ndarray, Any]:
    """The rows after one more round, and that round. Only the `shared` rows say where a batch lies.

    The clusters are found in Z, if that is another view of the rows.
    """
    clusters = Clusters.of(Z := X if Z is None else Z, seed, size)
    weights = clusters.weights(Z)
    offsets = local_offsets(X, weights * shared[:, None], batches)
    return X - local_moves(weights, offsets, batches.design, batches.group), (clusters.centres, clusters.width, offsets)
