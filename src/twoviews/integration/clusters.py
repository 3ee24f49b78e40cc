"""Soft clusters of rows."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from twoviews.linear.distances import squares

ROWS_A_CLUSTER, MOST_CLUSTERS = 30, 40
SHARPNESS = 9.0  # a cluster's weight falls by e to this power over a typical row's squared distance from its centre


@dataclass(frozen=True)
class Clusters:
    centres: np.ndarray
    width: float

    @classmethod
    def of(cls, Z: np.ndarray, seed: int) -> Self:
        """By k-means, on at most 100 rows for each cluster."""
        from sklearn.cluster import KMeans  # slow to import, and not needed to apply a run

        rng = np.random.default_rng(seed)
        count = int(np.clip(len(Z) // ROWS_A_CLUSTER, 2, MOST_CLUSTERS))
        some = Z[rng.permutation(len(Z))[: 100 * count]]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Number of distinct clusters")  # repeated rows, which do no harm
            means = KMeans(count, n_init=1, max_iter=10, random_state=rng.integers(2**31)).fit(some)
        width = means.inertia_ / len(some) / SHARPNESS
        return cls(means.cluster_centers_, max(width, 1e-9 * some.var(), 1e-300))

    def weights(self, Z: np.ndarray, log_prior: np.ndarray | float = 0.0) -> np.ndarray:
        """Rows × clusters, each row summing to 1."""
        origin = self.centres.mean(axis=0)
        centres = self.centres - origin
        weights = (Z - origin) @ (2 * centres.T / self.width)  # minus the squared distance, but for the row's own term
        weights -= squares(centres) / self.width
        weights += log_prior
        weights -= weights.max(axis=1, keepdims=True)
        np.exp(weights, out=weights)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights
