"""Whether a row is like those of the calibration, and which of its batches it is most like.

A row, less its batch's centre, has scores on the first principal components and a residual off them. Each measure of
it is divided by what is usual for held-out rows of that batch.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from twoviews.design.folds import fold_of
from twoviews.linear.keys import RowKeys

FAULTS = (
    "is far outside the range",
    "has a shape not seen",
    "has a spike",
    "has another scale",
    "has dead or missing values",
)
_FAR, _SHAPE, _SPIKE, _SCALE, _DEAD = range(5)
_LEAST = np.array([4.0, 2.5, 3.0])  # the lowest limits of the first three, as multiples of their medians
_BROKEN = np.array([5, 5, 3, 1.5, 1])  # multiples of the limits
_FOLDS, _SAMPLE, _COMPONENTS = 5, 200, 12


@dataclass
class Judged:
    batch: np.ndarray
    excess: np.ndarray  # rows × FAULTS, in units of their limits
    residual: np.ndarray  # in units of a usual row's

    @property
    def unusual(self) -> np.ndarray:
        return self.excess.max(axis=1) > 1

    @property
    def broken(self) -> np.ndarray:
        """A fault of the measurement, and not just an unusual sample."""
        return (self.excess / _BROKEN).max(axis=1) > 1

    @property
    def stretch(self) -> np.ndarray:
        """How much wider than usual a row's interval is."""
        return np.maximum(1, 2 * self.excess[:, [_FAR, _SHAPE]].max(axis=1))

    def fault(self, row: int) -> str:
        """The most specific one."""
        return FAULTS[np.flatnonzero(self.excess[row] > 1)[-1]]


@dataclass
class Familiar:
    spectra: bool
    scale: np.ndarray  # of each column
    centres: np.ndarray  # batches × d
    axes: np.ndarray  # k × d
    spreads: np.ndarray  # of the scores
    noise: np.ndarray  # of each column's residual
    usual: np.ndarray  # batches × measures
    limits: np.ndarray

    @classmethod
    def fit(
        cls, X: np.ndarray, missing: np.ndarray, design: RowKeys, batch: np.ndarray, spectra: bool, trusted: np.ndarray
    ) -> tuple["Familiar", Judged]:
        """From the trusted rows. All rows are judged, each by components found without its item."""
        scale = np.ones(X.shape[1]) if spectra else _spread(X[trusted] - np.median(X[trusted], axis=0))
        Z, fold, n_batches = X / scale, fold_of(design.keys, _FOLDS, 0), batch.max() + 1
        sample = np.flatnonzero(trusted)[design[trusted].sample(_SAMPLE, 0)]
        k = min(_COMPONENTS, len(np.unique(design.keys[sample])) // 4, X.shape[1] // 2)
        centres = np.array(
            [
                np.median(Z[rows if (rows := trusted & (batch == b)).any() else batch == b], axis=0)
                for b in range(n_batches)
            ]
        )
        Z -= centres[batch]
        far, residual = np.empty(len(X)), np.empty_like(Z)
        for held in np.unique(fold):
            axes, spreads = _components(Z[sample[fold[sample] != held]], k)
            far[fold == held], residual[fold == held] = _split(Z[fold == held], axes, spreads)
        noise = _spread(residual[sample], 1e-6 * _rms(Z[sample].ravel()))
        residual /= noise
        measures = _measures(X, missing, far, residual, spectra)
        pooled = np.median(measures[trusted], axis=0)
        usual = pd.DataFrame(measures[trusted]).groupby(batch[trusted]).median().reindex(range(n_batches))
        usual = np.where(usual.isna(), pooled, usual)
        # The rows of a small batch lie close to its centre because they made it.
        usual[:, :_SCALE] = np.maximum(usual[:, :_SCALE], np.maximum(pooled[:_SCALE], 1e-3))
        ratios = measures[trusted, :_DEAD] / usual[batch[trusted], :_DEAD]
        logs = _spread(np.log(ratios.clip(0.01, 100)))
        dead = 2 * np.quantile(measures[trusted, _DEAD], 0.9) + (2.5 if spectra else max(1.5, X.shape[1] / 5))
        limits = np.r_[np.maximum(np.exp(3.5 * logs[:_SCALE]), _LEAST), max(5 * logs[_SCALE], np.log(1.8)), dead]
        found = cls(spectra, scale, centres, *_components(Z[sample], k), noise, usual, limits)
        return found, found._judged(batch, measures, residual)

    def judge(self, X: np.ndarray, missing: np.ndarray, batch: np.ndarray | None = None) -> Judged:
        """`batch` holds the codes of the rows whose batch is known, and −1 for the others."""
        Z = X / self.scale
        (rows, centres) = (self._whitened(each - self.centres.mean(axis=0)) for each in (Z, self.centres))
        nearest = ((centres**2).sum(axis=1) - 2 * rows @ centres.T).argmin(axis=1)
        batch = nearest if batch is None else np.where(batch < 0, nearest, batch)
        far, residual = _split(Z - self.centres[batch], self.axes, self.spreads)
        residual /= self.noise
        return self._judged(batch, _measures(X, missing, far, residual, self.spectra), residual)

    def _whitened(self, Z: np.ndarray) -> np.ndarray:
        scores = Z @ self.axes.T
        return np.hstack([scores / self.spreads, (Z - scores @ self.axes) / self.noise])

    def _judged(self, batch: np.ndarray, measures: np.ndarray, residual: np.ndarray) -> Judged:
        usual = self.usual[batch]
        level = np.abs(np.log(measures[:, _SCALE] / usual[:, _SCALE]))
        excess = np.column_stack([measures[:, :_SCALE] / usual[:, :_SCALE], level, measures[:, _DEAD]]) / self.limits
        return Judged(batch, excess, residual / usual[:, _SHAPE, None])


def is_strange(residual: np.ndarray, unusual: np.ndarray) -> bool:
    """Whether rows differ from the calibration as a group: most are unusual, or they have a residual in common."""
    n = len(residual)
    return n >= 3 and bool(unusual.mean() > 0.5 or _rms(np.median(residual, axis=0)) > 1.3 + 4 / n)


def _measures(X: np.ndarray, missing: np.ndarray, far: np.ndarray, residual: np.ndarray, spectra: bool) -> np.ndarray:
    spike, level, dead = np.ones(len(X)), np.ones(len(X)), missing.copy()
    if spectra:
        spike = np.abs(np.diff(residual, 2, axis=1)).max(axis=1)
        steps = np.abs(np.diff(X, axis=1))
        level = np.maximum(steps.mean(axis=1), 1e-100)
        flat = steps <= 1e-9 * level[:, None]
        dead[:, 1:-1] |= flat[:, 1:] & flat[:, :-1]
    return np.column_stack([far, _rms(residual), spike, level, dead.sum(axis=1)])


def _components(Z: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to k principal axes about the origin, and the spreads along them."""
    s, U = np.linalg.eigh(Z @ Z.T)
    kept = np.flatnonzero(s > 1e-12 * s.max(initial=0))[::-1][:k]
    return U[:, kept].T @ Z / np.sqrt(s[kept, None]), np.sqrt(s[kept] / len(Z))


def _split(Z: np.ndarray, axes: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scores = Z @ axes.T
    return _rms(scores / spreads), Z - scores @ axes


def _spread(Z: np.ndarray, least: float = 0) -> np.ndarray:
    """Each column's standard deviation about 0, which a few wild rows do not move, and never 0."""
    sizes = np.sort(np.abs(Z), axis=0)
    spread = np.maximum(np.maximum(sizes[len(Z) // 2] / 0.6745, sizes[(len(Z) - 1) * 9 // 10] / 1.645), least)
    return np.where(spread > 0, spread, np.where(sizes[-1] > 0, sizes[-1], 1e-12))


def _rms(Z: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...j,...j", Z, Z) / max(Z.shape[-1], 1))
