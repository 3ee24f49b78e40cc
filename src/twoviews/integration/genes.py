"""The batch effect feature by feature, at full rank: the embedding only says which rows to compare."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from twoviews.integration.batches import Batches
from twoviews.integration.offsets import RIDGE, Clusters, equations, local_moves


@dataclass(frozen=True)
class Effects:
    """Clusters × terms × features: what each batch adds to each feature, in each part of the corrected embedding."""

    clusters: Clusters
    offsets: np.ndarray

    @classmethod
    def solved(cls, clusters: Clusters, normal: np.ndarray, right: np.ndarray) -> Self:
        """Each cluster's offsets are drawn towards those that suit all clusters, which a lone population then gets."""
        eye = np.eye(normal.shape[1])
        common = np.linalg.pinv(normal.sum(axis=0) + 0.1 * eye, hermitian=True) @ right.sum(axis=0)
        own = np.linalg.inv(normal + RIDGE * eye).astype(right.dtype) @ (right + RIDGE * common.astype(right.dtype))
        return cls(clusters, own)

    @classmethod
    def of(cls, X: Any, Z: np.ndarray, batches: Batches, shared: np.ndarray, clusters: Clusters) -> Self:
        return cls.solved(clusters, *equations(X, clusters.weights(Z) * shared[:, None], batches))

    def moves(self, Z: np.ndarray, batches: Batches) -> np.ndarray:
        weights = self.clusters.weights(Z).astype(self.offsets.dtype)
        return local_moves(weights, self.offsets, batches.design, batches.group)

    def shares(self, Z: np.ndarray, batches: Batches, variances: np.ndarray) -> np.ndarray:
        """For each feature, the share of its variance that is batch effect."""
        some = slice(None, None, -(-len(Z) // 2000))
        effect = self.moves(Z[some], batches[np.arange(len(Z))[some]]).var(axis=0)
        return np.minimum(effect / np.where(variances > 0, variances, np.inf), 1)
