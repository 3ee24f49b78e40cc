"""How far a row lies from those of the calibration, whatever the target, and which batch it is most like.

The rows are taken for probabilistic PCA about each batch's centre. The distance joins Hotelling's T² on the components
and the residual Q off them, each in units of its usual size. A spike or a dead stretch of a spectrum is too narrow to
show there, so each has a measure of its own.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from twoviews.calibration.rows import Rows
from twoviews.linear.distances import squared_distances, squares

UNLIKE = "is unlike the calibration"
SPIKE = "has a spike"
SCALE = "has another scale"
DEAD = "has dead or missing values"

LIMIT = 4.0  # robust standard deviations of the held-out rows' log distances, above their median
LOWEST_LIMIT = 3.0  # times the median distance. Many features make the distances alike, but a new day's are larger
_FOLDS, _SAMPLE, _COMPONENTS = 5, 200, 12
_SHORTEST_DEAD = 6  # equal values in a row


@dataclass(frozen=True)
class Components:
    axes: np.ndarray  # k × d
    spreads: np.ndarray  # of the scores

    @classmethod
    def of(cls, centred: np.ndarray, k: int) -> Self:
        """Up to k principal axes about the origin. The longest rows are cut short, so that wild ones take no axis."""
        lengths = np.sqrt(squares(centred))
        longest = 2 * np.quantile(lengths, 0.9, method="lower") if len(lengths) else 0
        centred = centred * np.minimum(1, longest / np.maximum(lengths, 1e-300))[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh(centred @ centred.T)
        kept = np.flatnonzero(eigenvalues > 1e-12 * eigenvalues.max(initial=0))[::-1][:k]
        singular = np.sqrt(eigenvalues[kept])
        return cls(eigenvectors[:, kept].T @ centred / singular[:, None], singular / np.sqrt(max(len(centred), 1)))

    def split(self, centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores in units of their spreads, and the residuals."""
        scores = centred @ self.axes.T
        return scores / self.spreads, centred - scores @ self.axes


@dataclass(frozen=True)
class Outliers:
    spectra: bool
    scale: np.ndarray  # of each column
    centres: np.ndarray  # batches × d, scaled
    components: Components
    usual: np.ndarray  # the medians of T² and of Q
    limits: np.ndarray  # of the distance, for each batch
    most_missing: float  # cells of a row
    longest_run: float  # of equal values in a spectrum
    bend_spreads: np.ndarray | None  # of a spectrum: the spread of its residual's second differences
    bend_limit: float

    @classmethod
    def of(cls, rows: Rows, missing: np.ndarray, trusted: np.ndarray) -> tuple[Self, np.ndarray]:
        """From the rows in the mask `trusted`. Also every row's distance, by components found without its item."""
        X = rows.X
        scale = np.ones(X.shape[1]) if rows.spectra else _spread(X[trusted] - np.median(X[trusted], axis=0))
        scaled = X / scale
        centres = np.array([_centre(scaled, rows.batch == b, trusted) for b in range(rows.n_batches)])
        centred = scaled - centres[rows.batch]

        sample = np.flatnonzero(trusted)[:_SAMPLE]  # the rows are in a random order
        k = min(_COMPONENTS, len(np.unique(rows.item[sample])) // 4, X.shape[1] // 2)
        fold = rows.item % _FOLDS
        parts, residuals = np.empty((len(X), 2)), np.empty_like(centred)
        for held in np.unique(fold):
            others = Components.of(centred[sample[fold[sample] != held]], k)
            scores, residuals[fold == held] = others.split(centred[fold == held])
            parts[fold == held, 0] = squares(scores)
        parts[:, 1] = squares(residuals)

        least = [1.0, 1e-12 * squares(centred[sample]).mean() or 1.0]
        usual = np.maximum(np.median(parts[trusted], axis=0), least)
        distances = np.sqrt((parts / usual).mean(axis=1))
        limits = _limits(distances[trusted], rows.batch[trusted], rows.n_batches)
        most_missing = 2 * np.quantile(missing[trusted].sum(axis=1), 0.9) + X.shape[1] / 20
        distances /= limits[rows.batch]

        longest_run, bend_spreads, bend_limit = np.inf, None, np.inf
        if rows.spectra:
            longest_run = max(2 * np.quantile(_dead_run(X[sample]), 0.9), _SHORTEST_DEAD - 1)
            bend_spreads = _spread(np.diff(residuals[sample], 2, axis=1))
            bend_spreads = np.maximum(bend_spreads, np.median(bend_spreads))
            bends = _sharpest_bend(residuals, bend_spreads)
            bend_limit = _limits(bends[trusted], rows.batch[trusted], rows.n_batches).max()
            distances = np.maximum(distances, bends / bend_limit)
        components = Components.of(centred[sample], k)
        narrow_faults = longest_run, bend_spreads, bend_limit
        return cls(rows.spectra, scale, centres, components, usual, limits, most_missing, *narrow_faults), distances

    def nearest_batch(self, X: np.ndarray) -> np.ndarray:
        if len(self.centres) == 1:
            return np.zeros(len(X), int)
        origin = self.centres.mean(axis=0)
        rows = self._whitened(X / self.scale - origin)
        return squared_distances(rows, self._whitened(self.centres - origin)).argmin(axis=1)

    def distances(self, X: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """From the centre of each row's batch, in units of the limit."""
        return np.maximum(self._broad(X, batch), self._spikes(X, batch))

    def faults(self, X: np.ndarray, missing: np.ndarray, batch: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """For each row, what is wrong with it in words, or an empty text."""
        faults = np.full(len(X), "", object)
        far = np.flatnonzero(distances > 1)
        faults[far] = UNLIKE
        if self.spectra and len(far):
            faults[far[self._spikes(X[far], batch[far]) > 1]] = SPIKE
            faults[far[self._is_rescaled(X[far], batch[far])]] = SCALE
        if self.spectra:
            faults[_dead_run(X) > self.longest_run] = DEAD
        faults[missing.sum(axis=1) > self.most_missing] = DEAD
        return faults

    def moved_to(self, X: np.ndarray) -> Self:
        """For the instrument that measured these rows: one batch about their centre, whose limit admits them."""
        # The median of each column would follow another sample in each band, and so be no possible spectrum.
        scores, residuals = self.components.split(X / self.scale - self.centres[0])
        along = (np.median(scores, axis=0) * self.components.spreads) @ self.components.axes
        centre = self.centres[0] + along + np.median(residuals, axis=0)
        moved = replace(self, centres=centre[None], limits=np.ones(1))
        typical = np.median(moved._broad(X, np.zeros(len(X), int)))
        spikiness = LOWEST_LIMIT * float(np.median(moved._spikes(X, np.zeros(len(X), int))))
        return replace(
            moved,
            usual=self.usual * max(1.0, typical) ** 2,
            limits=self.limits.max(keepdims=True),
            bend_limit=self.bend_limit * max(1.0, spikiness),
        )

    def residuals(self, X: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Off the components, in units that give a usual row of the batch a mean square of 1."""
        residuals = self.components.split(X / self.scale - self.centres[batch])[1]
        noisiness = self.limits[batch] / self.limits.min()
        return residuals / (np.sqrt(self.usual[1] / X.shape[1]) * noisiness[:, None])

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"components": vars(self.components)}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {"components": Components(**stored["components"])}
        return cls(**stored | parts)

    def _broad(self, X: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """T² and Q together, in units of the limit."""
        return np.sqrt(squares(self._whitened(X / self.scale - self.centres[batch]))) / self.limits[batch]

    def _whitened(self, centred: np.ndarray) -> np.ndarray:
        """Coordinates in which the distance is the length."""
        scores, residuals = self.components.split(centred)
        return np.hstack([scores / np.sqrt(2 * self.usual[0]), residuals / np.sqrt(2 * self.usual[1])])

    def _is_rescaled(self, X: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Whether one factor, such as that between two units, makes the row an ordinary one."""
        centres = self.centres[batch]
        gains = np.einsum("ij,ij->i", X, centres) / np.maximum(squares(centres), 1e-300)
        rescaled = X / np.where(gains == 0, 1, gains)[:, None]
        return ((gains > 2) | (gains < 1 / 2)) & (self._broad(rescaled, batch) <= 1)

    def _spikes(self, X: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """In units of the limit."""
        if self.bend_spreads is None:
            return np.zeros(len(X))
        residuals = self.components.split(X - self.centres[batch])[1]
        return _sharpest_bend(residuals, self.bend_spreads) / self.bend_limit


def differ_as_a_group(residuals: np.ndarray, far: np.ndarray) -> bool:
    """Whether rows come from elsewhere: most are `far`, or they share a residual that is larger than a usual row's."""
    n = len(residuals)
    shared = np.sqrt(np.mean(np.median(residuals, axis=0) ** 2))
    return n >= 3 and bool(far.mean() > 0.5 or shared > 1.3 + 4 / n)


def _centre(scaled: np.ndarray, members: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    chosen = members & trusted if (members & trusted).any() else members
    return np.median(scaled[chosen] if chosen.any() else scaled, axis=0)


def _limits(distances: np.ndarray, batch: np.ndarray, n_batches: int) -> np.ndarray:
    """A noisy batch has a higher limit. None has a lower one, as a small batch's rows lie near the centre they made."""
    pooled = max(float(np.median(distances)), 1.0)
    medians = pd.Series(distances).groupby(batch).median().reindex(range(n_batches)).to_numpy()
    medians = np.fmax(medians, pooled)
    upper_quartile, upper_tenth = np.log(np.quantile(distances / medians[batch], [0.75, 0.9], method="lower").clip(1))
    spread = max(upper_quartile / 0.6745, upper_tenth / 1.282)  # the quantiles of a normal distribution
    return medians * max(np.exp(LIMIT * spread), LOWEST_LIMIT)


def _spread(centred: np.ndarray) -> np.ndarray:
    """Each column's standard deviation about 0, which a few wild rows do not move, and never 0."""
    middle, tail, largest = np.quantile(np.abs(centred), [0.5, 0.9, 1.0], axis=0, method="lower")
    spread = np.maximum(middle / 0.6745, tail / 1.645)
    return np.where(spread > 0, spread, np.where(largest > 0, largest, 1e-12))


def _sharpest_bend(residuals: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Each row's largest second difference, beside what is usual there and in the rest of that row."""
    bends = np.abs(np.diff(residuals, 2, axis=1)) / spreads
    return bends.max(axis=1) / np.maximum(np.median(bends, axis=1) / 0.6745, 1)


def _dead_run(X: np.ndarray) -> np.ndarray:
    """The length of each row's longest run of equal values, or 0 if values repeat elsewhere too, as by rounding."""
    changes = np.diff(X, axis=1) != 0
    positions = np.arange(1, X.shape[1])
    repeats = (positions - np.maximum.accumulate(np.where(changes, positions, 0), axis=1)).max(axis=1)
    return np.where(repeats > 0.8 * (~changes).sum(axis=1), repeats + 1, 0)
