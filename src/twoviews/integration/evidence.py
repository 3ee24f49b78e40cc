"""What the batches' means say before anything is moved: whether there is a technical effect, and how large it is.

A batch's mean is a technical shift plus a difference of composition. Composition moves it only along directions that
also vary within batches, while a technical effect lies anywhere. So on the axes of the covariance within batches, with
variances s and noise σ² = median(s), a mean of n rows has the variance τ² + c (s − σ²) + s / n. τ² and c are fitted by
maximum likelihood.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from twoviews.integration.batches import Batches

NEGLIGIBLE = 0.02  # τ² / σ². Populations differ a little even along quiet axes, so composition alone can give this much
OWN_ROWS = 20  # that a group needs to have a τ² of its own
STANDARD_ERRORS = 4  # by which one batch's own τ² must exceed the others' to count as larger


@dataclass(frozen=True)
class Evidence:
    """All arrays but `rotation` are on the axes of the covariance within groups."""

    rotation: np.ndarray  # from the rows' coordinates to those axes
    means: np.ndarray  # groups × axes
    variances: np.ndarray  # s
    technical: np.ndarray  # τ², for each group
    composition: float  # c

    @classmethod
    def of(cls, rows: np.ndarray, batches: Batches, strength: float = 1.0) -> Self:
        """A `strength` above 1 puts less down to composition, and so more to a technical effect."""
        sizes = np.maximum(batches.sizes, 1e-9)[:, None]
        means = batches.sums(np.ones((len(rows), 1)), rows)[:, 0] / sizes
        within = rows - means[batches.group]
        degrees_of_freedom = max(len(rows) - np.count_nonzero(batches.sizes), 1)
        variances, rotation = np.linalg.eigh(within.T @ within / degrees_of_freedom)
        variances = np.maximum(variances, 1e-9 * rows.var(axis=0).mean())
        means = means @ rotation

        # A group of a side of G leaves (G − 1) / G degrees of freedom. One that is alone says nothing.
        present = (batches.sizes > 0).astype(float)[:, None]
        freedom = present * (1 - 1 / np.maximum(batches.side_totals(present), 1))
        scale = 1 / np.where(freedom > 0, freedom, 1)
        squares = scale * (means - batches.side_means(means, sizes)) ** 2
        sampling = scale * variances * np.maximum(1 / sizes - 1 / batches.side_totals(sizes), 1e-9)
        signal = np.maximum(variances - np.median(variances), 0)

        technical, composition = _variance_components(squares, sampling, signal, freedom)
        if strength > 1:
            composition /= strength**2
            between = float((freedom * np.maximum(squares - sampling, 0)).mean() / max(freedom.mean(), 1e-9))
            technical += max(between - technical, 0) * (1 - 1 / strength)
        own = _own_technical(squares, technical, composition * signal + sampling)
        return cls(
            rotation,
            means,
            variances,
            np.maximum(technical, own * ((freedom[:, 0] > 0) & (batches.sizes >= OWN_ROWS))),
            composition,
        )

    def less_composition(self, share: float) -> Self:
        """With only this share of the composition's variance taken for that, and the rest for a technical effect."""
        freed = (1 - share) * self.composition * self.signal.mean()
        return replace(self, technical=self.technical + freed)

    @property
    def noise(self) -> float:
        return float(np.median(self.variances))

    @property
    def signal(self) -> np.ndarray:
        return np.maximum(self.variances - self.noise, 0)

    @property
    def effect(self) -> float:
        """The largest τ², as a share of the noise."""
        return float(self.technical.max() / self.noise)


def _variance_components(
    squares: np.ndarray, sampling: np.ndarray, signal: np.ndarray, freedom: np.ndarray
) -> tuple[float, float]:
    """τ² and c under which the `squares` (groups × axes) are likeliest, by fixed-point iteration."""
    if not freedom.any():
        return 0.0, 0.0
    technical, composition = float(squares.mean()), 0.3 * float(signal.any())
    for _ in range(100):
        variance = technical + composition * signal + sampling
        observed, expected = freedom * squares / variance**2, freedom / variance
        technical *= observed.sum() / expected.sum()
        if signal.any():
            composition *= (observed * signal).sum() / (expected * signal).sum()
    return technical, composition


def _own_technical(squares: np.ndarray, technical: float, rest: np.ndarray) -> np.ndarray:
    """A lower bound on each group's own τ², so that one spoiled batch is not lost among many sound ones."""
    weights = (technical + rest) ** -2.0
    estimate = (weights * (squares - rest)).sum(axis=1) / weights.sum(axis=1)
    return estimate - STANDARD_ERRORS * np.sqrt(2 / weights.sum(axis=1))


def covariance(rows: np.ndarray) -> np.ndarray:
    return np.atleast_2d(np.cov(rows.T, bias=True))
