"""What can be said of a correction without labels: what it kept, how well it mixed, and what stayed apart.

*Kept* is the share of a row's 15 nearest in its own batch that are still among its 30 nearest there. *Mixing* is the
share of its 15 nearest from other batches, over chance, counting the batches that hold its kind.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from twoviews.integration.batches import Batches
from twoviews.integration.matching import Matching
from twoviews.integration.neighbours import nearest
from twoviews.integration.offsets import Clusters
from twoviews.linear.distances import squared_distances

PROBES = 800  # rows whose neighbours are looked at
NEIGHBOURS = 15


class Score(NamedTuple):
    kept: float
    mixing: float


class Check:
    """Scores embeddings of the matched rows against the uncorrected one."""

    def __init__(self, before: np.ndarray, matching: Matching, seed: int) -> None:
        self.batches = batches = matching.batches
        self.probes = np.sort(np.random.default_rng(seed).permutation(len(before))[:PROBES])
        self.group, side = batches.group[self.probes], batches.side[batches.group]
        self.elsewhere = side[self.probes, None] != side
        sizes = np.bincount(batches.group)
        self.count = int(np.clip(np.median(sizes) // 6, 2, NEIGHBOURS))
        holders = (matching.found[self.probes] >= 0) & (batches.side[self.group, None] == batches.side)
        self.due = (1 - (sizes[self.group] - 1) / np.maximum(holders @ sizes - 1, 1)) * matching.shared[self.probes]
        self.before = self._own(self._distances(before), self.count)

    def __call__(self, Z: np.ndarray) -> Score:
        D = self._distances(Z)
        kept = [
            (before[:, :, None] == after[:, None]).any(axis=2).mean(axis=1)
            for before, after in zip(self.before, self._own(D, 2 * self.count), strict=True)
        ]
        D[self.elsewhere] = np.inf
        others = (self.batches.group[nearest(D, self.count)] != self.group[:, None]).mean(axis=1)
        mixing = others[self.due > 0].sum() / self.due.sum() if self.due.any() else 0.0
        return Score(float(np.concatenate(kept).mean()), float(min(mixing, 1)))

    def _distances(self, Z: np.ndarray) -> np.ndarray:
        Z = ((Z - Z.mean(axis=0)) / (Z.std() or 1)).astype(np.float32)
        D = squared_distances(Z[self.probes], Z)
        D[np.arange(len(D)), self.probes] = np.inf
        return D

    def _own(self, D: np.ndarray, count: int) -> list[np.ndarray]:
        return [nearest(D[np.ix_(self.group == g, own)], count) for g, own in enumerate(self.batches.members)]


@dataclass(frozen=True)
class Population:
    """Rows of a kind that some batches lack."""

    rows: np.ndarray
    held_by: list[str]
    lacked_by: list[str]


def lone_populations(Z: np.ndarray, batches: Batches, seed: int) -> list[Population]:
    """Neighbouring clusters of which a batch is due 10 rows or more and has under a tenth of that, largest first."""
    clusters = Clusters.of(Z, seed)
    cluster, sizes = clusters.weights(Z).argmax(axis=1), np.bincount(batches.group)
    counts = np.zeros((len(clusters.centres), len(sizes)))
    np.add.at(counts, (cluster, batches.group), 1)
    same_side = batches.side[:, None] == batches.side

    def due(counts: np.ndarray) -> np.ndarray:
        return counts @ same_side * sizes / (sizes @ same_side)

    scarce = counts < due(counts) / 4
    close = squared_distances(clusters.centres, clusters.centres) < 16 * clusters.width
    alike = (scarce[:, None] == scarce).all(axis=2)
    union = sparse.csgraph.connected_components(close & alike)[1]
    counts = pd.DataFrame(counts).groupby(union).sum().to_numpy()
    lacks, names = (due(counts) >= 10) & (counts < due(counts) / 10), np.array(batches.names, object)
    holds = (counts >= due(counts) / 4) & (counts > 0)
    found = [
        Population(np.flatnonzero(union[cluster] == u), *(list(pd.unique(names[each[u]])) for each in (holds, lacks)))
        for u in np.flatnonzero(lacks.any(axis=1))
    ]
    return sorted(found, key=lambda population: -len(population.rows))
