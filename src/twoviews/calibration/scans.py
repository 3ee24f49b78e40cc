"""Repeated scans that have no ids and share only a class, found from the gap between them and the next sample.

Among independent samples in m dimensions, the spacing k log(d[k+1] / d[k]) between a row's k-th and next neighbour is
exponential with mean 1 / m, whatever k is and however dense the rows lie there (Levina and Bickel 2004). If each sample
was scanned k + 1 times, the k-th spacing stands out from the others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import gammainccinv

from twoviews.linear.distances import squared_distances

RISK = 1e-4  # that a spacing stands out by chance
FEWEST_SAMPLES = 3  # of a class in a batch. A larger part of it than one of these is no sample, but the class itself
_NEIGHBOURS = 40
_AT_ONCE = 300  # rows


@dataclass(frozen=True)
class Gaps:
    """Of some rows, each with its nearest others in order."""

    neighbours: np.ndarray
    spacings: np.ndarray  # after each neighbour
    may_be_scan: np.ndarray  # whether the neighbours up to each can be of the row's sample

    @classmethod
    def of(cls, Z: np.ndarray, cell: np.ndarray, asked: np.ndarray) -> Self:
        """`cell` has a code for each row's class and batch, and `asked` the positions of the rows to look at."""
        distances = squared_distances(Z[asked], Z)
        distances = np.maximum(distances, 1e-6 * distances.mean() or 1.0)  # copies are at no distance
        distances[np.arange(len(asked)), asked] = np.inf
        n_nearest = min(_NEIGHBOURS, len(Z) // 2)
        nearest = np.argpartition(distances, n_nearest, axis=1)[:, :n_nearest]
        nearest = np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(axis=1), 1)

        rank = np.arange(1, n_nearest)
        spacings = rank * np.diff(np.log(np.take_along_axis(distances, nearest, 1)), axis=1)
        own = cell[asked, None]
        is_pure = np.logical_and.accumulate(cell[nearest[:, :-1]] == own, axis=1)
        is_small = FEWEST_SAMPLES * (rank + 1) <= np.bincount(cell)[own]
        return cls(nearest[:, :-1], spacings, is_pure & is_small)

    def excess(self) -> np.ndarray:
        """The mean spacing at each rank, in units of what chance allows.

        Rows that are each other's neighbours share their spacing, so they count as one.
        """
        usual = np.median(self.spacings.mean(axis=0))
        n_independent = len(self.spacings) / np.arange(2, self.spacings.shape[1] + 2)
        by_chance = np.maximum(gammainccinv(n_independent, RISK) / n_independent, 2)
        return (self.spacings * self.may_be_scan).mean(axis=0) / (by_chance * usual if usual else np.inf)


def repeated_scans(versions: list[np.ndarray], cell: np.ndarray) -> np.ndarray | None:
    """A code for each row's sample, or None if the rows seem independent.

    `versions` are the same rows in several forms, of which the one with the clearest gap is used.
    """
    asked = np.lexsort([versions[0][:, 0], cell])[:: 1 + len(cell) // _AT_ONCE]
    excesses = [Gaps.of(Z, cell, asked).excess() for Z in versions]
    excess, Z = max(zip(excesses, versions, strict=True), key=lambda pair: pair[0].max())
    if excess.max() <= 1:
        return None
    most_others = np.flatnonzero(excess > 1)[-1] + 1

    # Samples can differ in their number of scans, so each row chooses the neighbours before its own widest gap.
    choosers, chosen = [], []
    for rows in np.array_split(np.arange(len(Z)), 1 + len(Z) // _AT_ONCE):
        gaps = Gaps.of(Z, cell, rows)
        spacings = (gaps.spacings * gaps.may_be_scan)[:, : 2 * most_others]
        row, rank = np.nonzero(np.arange(spacings.shape[1]) <= spacings.argmax(axis=1)[:, None])
        possible = gaps.may_be_scan[row, rank]
        choosers.append(rows[row[possible]])
        chosen.append(gaps.neighbours[row, rank][possible])
    pairs = np.concatenate(choosers), np.concatenate(chosen)
    choices = coo_array((np.ones(len(pairs[0])), pairs), shape=(len(Z), len(Z))).tocsr()
    return connected_components(choices.multiply(choices.T))[1]
