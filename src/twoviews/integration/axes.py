"""A sample of the rows that favours no batch, on its leading principal axes. Everything is learned from that."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from twoviews.core.hashing import mix
from twoviews.core.matrices import dense
from twoviews.integration.batches import Batches
from twoviews.linear.stream import Stream, check_finite, fingerprints, stack

SAMPLE_VALUES = 2**25
FEWEST_ROWS, MOST_ROWS = 1000, 20_000
ROWS_A_GROUP = 30  # are taken however many the groups are
EXACT = 1000  # rows or features, up to which the axes are found exactly


@dataclass(frozen=True)
class Axes:
    """The sampled rows stand in an order that depends on their values, and not on their places in the table."""

    positions: np.ndarray  # in the table
    centred: np.ndarray  # rows × features
    mean: np.ndarray
    directions: np.ndarray  # axes × features, orthonormal
    coordinates: np.ndarray  # rows × axes
    variances: np.ndarray  # of each feature

    @classmethod
    def of(cls, stream: Stream, batches: Batches, count: int, seed: int) -> Self:
        """At most `count` axes. Those along which the rows do not vary are left out."""
        positions, X = _sample(stream, batches)
        check_finite(X, positions)
        mean = X.mean(axis=0, dtype=np.float64).astype(X.dtype)
        X -= mean
        directions = _principal(X, count, seed)
        variances = np.einsum("ij,ij->j", X, X, dtype=np.float64) / len(X)
        return cls(positions, X, mean, directions.astype(float), (X @ directions.T).astype(float), variances)


def _sample(stream: Stream, batches: Batches) -> tuple[np.ndarray, np.ndarray]:
    """The positions and values of all rows of the small groups, and of about equally many of each large one.

    A row's own values draw its lot, so one pass is enough.
    """
    budget = int(np.clip(SAMPLE_VALUES // stream.n_features, FEWEST_ROWS, MOST_ROWS))
    sizes = np.sort(batches.sizes)
    left = budget - np.r_[0, sizes[:-1].cumsum()]
    most = max(np.max(left // np.arange(len(sizes), 0, -1)), ROWS_A_GROUP)
    chance = most / batches.sizes

    positions, keys, parts = [], [], []
    for place, raw in stream.chunks():
        raw = raw if sparse.issparse(raw) else np.asarray(raw)
        own_keys, group = fingerprints(raw), batches.group[place]
        lots = mix(own_keys.astype(np.float32).view(np.uint32).astype(np.uint64)) / 2**64
        # Equal rows share their lot, so they draw by position: a group of them must not be lost, or be taken whole.
        repeated = pd.Series(own_keys).duplicated(keep=False).to_numpy()
        lots[repeated] = mix(np.arange(place.start, place.stop, dtype=np.uint64)[repeated]) / 2**64
        drawn = lots < chance[group]
        if drawn.any():
            positions.append(place.start + np.flatnonzero(drawn))
            keys.append(own_keys[drawn])
            parts.append(stream.prepare(raw[drawn]))
    chosen = np.concatenate(positions)
    order = np.lexsort([batches.group[chosen], np.concatenate(keys)])
    return chosen[order], dense(stack(parts)[order])


def _principal(X: np.ndarray, count: int, seed: int) -> np.ndarray:
    count = min(count, *X.shape)
    if X.shape[1] <= min(len(X), EXACT):
        exact = X.astype(float)
        squares, vectors = np.linalg.eigh(exact.T @ exact)
        lengths, directions = np.sqrt(np.maximum(squares[::-1], 0)), vectors.T[::-1].astype(X.dtype)
    elif len(X) <= EXACT:
        _, lengths, directions = np.linalg.svd(X, full_matrices=False)
    else:
        _, lengths, directions = randomized_svd(X, count, n_iter=2, random_state=seed)
    rounding = max(30 * np.finfo(X.dtype).eps, 1e-7)
    return directions[:count][lengths[:count] > rounding * lengths[0]]
