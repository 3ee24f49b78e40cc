"""The batch effect feature by feature, at full rank: the embedding only says which rows to compare."""

from dataclasses import dataclass

import numpy as np

from twoviews.integration.batches import Batches
from twoviews.integration.offsets import RIDGE, Clusters, equations, local_moves

BLOCK = 2**23  # values corrected at a time


@dataclass(frozen=True)
class Effects:
    """Z is always the corrected embedding, of the sample or of all rows."""

    batches: Batches  # of all rows
    positions: np.ndarray  # of the sample
    shared: np.ndarray  # the sampled rows whose population another batch holds
    clusters: Clusters

    def shares(self, sample: np.ndarray, Z: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """For each feature of the sample, the share of its variance that is batch effect."""
        weights, some = self.clusters.weights(Z).astype(sample.dtype), slice(None, None, -(-len(Z) // 2000))
        group = self.batches.group[self.positions]
        effect = local_moves(weights[some], self._offsets(sample, weights), self.batches.design, group[some])
        return np.minimum(effect.var(axis=0) / np.where(variances > 0, variances, np.inf), 1)

    def subtract(self, X: np.ndarray, Z: np.ndarray) -> None:
        """From all rows, in place."""
        weights, step = self.clusters.weights(Z).astype(X.dtype), max(BLOCK // len(X), 64)
        for block in (X[:, first : first + step] for first in range(0, X.shape[1], step)):
            offsets = self._offsets(block[self.positions], weights[self.positions])
            block -= local_moves(weights, offsets, self.batches.design, self.batches.group)

    def _offsets(self, sample: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each cluster's are drawn towards those that suit all clusters, which a lone population then gets."""
        normal, right = equations(sample, weights * self.shared[:, None], self.batches[self.positions])
        eye = np.eye(normal.shape[1])
        common = np.linalg.solve(normal.sum(axis=0) + 0.1 * eye, right.sum(axis=0)).astype(right.dtype)
        return np.linalg.inv(normal + RIDGE * eye).astype(right.dtype) @ (right + RIDGE * common)
