"""The batch effect feature by feature, at full rank.

Along the axes, a feature loses what its regression on them predicts of each row's move. What the axes leave of it holds
no populations, so there the batches' means are their effect.
"""

from dataclasses import dataclass

import numpy as np

from twoviews.integration.axes import Axes
from twoviews.integration.batches import Batches
from twoviews.integration.integrate import Integration
from twoviews.integration.offsets import Moves
from twoviews.linear.stream import evenly

BLOCK = 2**23  # values corrected at a time
SCORED = 2000  # rows, on which the features' shares are measured


@dataclass(frozen=True)
class Effects:
    batches: Batches  # of all rows
    positions: np.ndarray  # of the sample
    moves: Moves
    quiet: float

    @classmethod
    def of(cls, batches: Batches, axes: Axes, integration: Integration, moves: Moves) -> "Effects":
        return cls(batches, axes.positions, moves, integration.quiet)

    def shares(self, axes: Axes, corrected: np.ndarray) -> np.ndarray:
        """For each fitted feature, the share of its variance that is batch effect. `corrected` is the sample."""
        some = evenly(np.arange(len(corrected)), SCORED)
        effect = (axes.coordinates - corrected)[some] @ axes.directions
        return np.minimum(effect.var(axis=0) / np.where(axes.variances > 0, axes.variances, np.inf), 1)

    def subtract(self, X: np.ndarray, fitted: np.ndarray) -> None:
        """From all rows and features, in place. `fitted` are the columns that the embedding was fitted on."""
        step = max(BLOCK // X.shape[1], 1)
        parts = [self.moves.coordinates(X[first : first + step, fitted]) for first in range(0, len(X), step)]
        coordinates = np.vstack(parts)
        moves = self.moves.along_axes(coordinates, self.batches.design, self.batches.group)
        sample, batches = coordinates[self.positions], self.batches[self.positions]
        regression = np.linalg.pinv(sample).astype(X.dtype)

        # Each term's effect is estimated within the sides, so that what is protected stays.
        sizes = batches.sizes[:, None]
        contrast = batches.design - batches.side_means(batches.design, sizes)
        from_sums = self.quiet * batches.design @ np.linalg.pinv(contrast.T @ (sizes * contrast), 1e-9) @ contrast.T

        step = max(BLOCK // len(X), 64)
        for first in range(0, X.shape[1], step):
            block = X[:, first : first + step]
            centred = block[self.positions] - block[self.positions].mean(axis=0)
            loadings = regression @ centred
            sums = batches.sums(np.ones((len(sample), 1), X.dtype), centred - sample.astype(X.dtype) @ loadings)[:, 0]
            block -= moves.astype(X.dtype) @ loadings
            block -= (from_sums @ sums).astype(X.dtype)[self.batches.group]
