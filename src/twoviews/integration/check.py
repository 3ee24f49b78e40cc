"""What can be said of a correction without labels: what it kept, how well it mixed, and what stayed apart.

*Kept* is the share of a row's 15 nearest in its own batch, along all the axes, that are among its 30 nearest there in
the embedding. It is given relative to PCA's. *Mixing* is the share of its 15 nearest from other batches, over chance,
counting the batches that hold its population. It is measured for each batch column, since many small tubes can mix
while their two days do not.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from twoviews.integration.batches import Batches
from twoviews.integration.clusters import SHARPNESS, Clusters
from twoviews.linear.distances import squared_distances
from twoviews.linear.stream import evenly

PROBES, MOST_ROWS = 800, 5000  # rows whose neighbours are looked at, and rows among which those are sought
NEIGHBOURS = 15
DUE = 10  # rows of a population that a batch should have, for their absence to mean something


class Score(NamedTuple):
    kept: float
    mixing: list[float]  # for each batch column


@dataclass(frozen=True)
class Population:
    """Rows of a kind that some batches lack."""

    rows: np.ndarray
    held_by: list[str]
    lacked_by: list[str]


@dataclass(frozen=True)
class Populations:
    """Neighbouring clusters in which the same groups are scarce."""

    member: np.ndarray  # each row's population
    holds: np.ndarray  # populations × groups: it has a quarter of its due or more
    lacks: np.ndarray  # it has under a tenth

    @classmethod
    def of(cls, Z: np.ndarray, batches: Batches, seed: int) -> Self:
        clusters = Clusters.of(Z, seed)
        cluster = squared_distances(Z, clusters.centres).argmin(axis=1)
        counts = np.zeros((len(batches.sizes), len(clusters.centres)))
        np.add.at(counts, (batches.group, cluster), 1)
        share = (batches.sizes / batches.side_totals(batches.sizes))[:, None]

        scarce = (counts < share * batches.side_totals(counts) / 4).T
        close = squared_distances(clusters.centres, clusters.centres) < 4 * SHARPNESS * clusters.width
        alike = (scarce[:, None] == scarce).all(axis=2)
        population = connected_components(close & alike)[1]
        counts = counts @ np.eye(population.max() + 1)[population]
        due = share * batches.side_totals(counts)
        holds, lacks = (counts >= due / 4) & (counts > 0), (due >= DUE) & (counts < due / 10)
        return cls(population[cluster], holds.T, lacks.T)

    def lone(self, batches: Batches) -> list[Population]:
        """Those that some batch lacks, largest first."""
        names, found = np.array(batches.names, object), []
        for each in np.flatnonzero(self.lacks.any(axis=1)):
            held_by, lacked_by = (sorted(set(names[groups[each]])) for groups in (self.holds, self.lacks))
            found.append(Population(np.flatnonzero(self.member == each), held_by, lacked_by))
        return sorted(found, key=lambda population: -len(population.rows))


class Check:
    """Scores embeddings of the sample against its coordinates on all the axes."""

    def __init__(self, before: np.ndarray, batches: Batches, populations: Populations, n_columns: int) -> None:
        self.rows = evenly(np.arange(len(before)), MOST_ROWS)
        self.probes = evenly(np.arange(len(self.rows)), PROBES)
        self.batches = batches = batches[self.rows]
        self.group = batches.group[self.probes]
        self.levels = batches.terms.T[:n_columns]
        self.count = int(np.clip(len(self.rows) // 12, 2, NEIGHBOURS))
        self.elsewhere = batches.side[self.group][:, None] != batches.side[batches.group]

        # If nearly all rows are of populations that lie in one batch each, the batches simply do not mix.
        lacks = populations.lacks[populations.member[self.rows[self.probes]]]
        self.due = [self._due(level, lacks) for level in self.levels]
        for column, level in enumerate(self.levels):
            if (self.due[column] > 0).mean() < 0.2:
                self.due[column] = self._due(level, np.zeros_like(lacks))
        self.before = self._in_own_group(self._distances(before), 1)

    def __call__(self, Z: np.ndarray) -> Score:
        distances = self._distances(Z)
        pairs = zip(self.before, self._in_own_group(distances, 2), strict=True)
        kept = [(before[:, :, None] == after[:, None]).any(axis=2).mean(axis=1) for before, after in pairs]

        distances[self.elsewhere] = np.inf
        near = _nearest(distances, self.count)
        comparable = np.isfinite(np.take_along_axis(distances, near, axis=1))
        mixing = []
        for level, due in zip(self.levels, self.due, strict=True):
            other = (level[self.batches.group[near]] != level[self.group][:, None]) & comparable
            found = other.sum(axis=1) / np.maximum(comparable.sum(axis=1), 1)
            mixing.append(float(min(found[due > 0].sum() / due.sum(), 1)) if due.any() else np.nan)
        return Score(float(np.concatenate(kept).mean()) if kept else 1.0, mixing)

    def _due(self, level: np.ndarray, lacks: np.ndarray) -> np.ndarray:
        """For each probe, the share of its neighbours that would have another value of this column by chance."""
        sides = self.batches.side
        candidates = (~lacks & (sides[self.group][:, None] == sides)) * self.batches.sizes
        others = (candidates * (level[self.group][:, None] != level)).sum(axis=1)
        return others / np.maximum(np.maximum(candidates.sum(axis=1) - 1, others), 1)

    def _distances(self, Z: np.ndarray) -> np.ndarray:
        Z = Z[self.rows]
        Z = ((Z - Z.mean(axis=0)) / (Z.std() or 1)).astype(np.float32)
        distances = squared_distances(Z[self.probes], Z)
        distances[np.arange(len(distances)), self.probes] = np.inf
        return distances

    def _in_own_group(self, distances: np.ndarray, times: int) -> list[np.ndarray]:
        found = []
        for group, own in enumerate(self.batches.members):
            if count := min(NEIGHBOURS, len(own) // 6):
                found.append(_nearest(distances[np.ix_(self.group == group, own)], times * count))
        return found


def _nearest(distances: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` least distances, in no order."""
    return np.argpartition(distances, count - 1, axis=1)[:, :count]


def unmatched(before: Batches, after: Batches) -> list[list[str]]:
    """The sets of batches that should have been compared with others, but share nothing with them that can be told."""
    sets = pd.DataFrame({"before": before.side, "after": after.side, "name": before.names})
    sets = sets[sets.groupby("before")["after"].transform("nunique") > 1]
    return [list(names) for names in sorted({tuple(sorted(names)) for _, names in sets.groupby("after")["name"]})]
