"""Nearest neighbours among a few thousand rows, where all the distances are cheaper than a tree."""

import numpy as np
from scipy import sparse

from twoviews.linear.distances import squared_distances, squares

_COLUMN = 2**11 - 1  # leaves a distance good to 1 in 4,000


def directions(A: np.ndarray) -> np.ndarray:
    """Rows of length 1."""
    return (A / np.sqrt(np.maximum(squares(A), np.finfo(A.dtype).tiny))[:, None]).astype(np.float32)


def nearest(D: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` least distances, in no order."""
    count = min(count, D.shape[1])
    if D.dtype != np.float32 or D.shape[1] > _COLUMN + 1:
        return np.argpartition(D, count - 1, axis=1)[:, :count]
    # Floats that are not negative sort as their bits do. With the column in the last of those, a partition of the
    # values finds the columns too, five times as fast.
    keys = np.bitwise_and(D.view(np.int32), ~_COLUMN, order="C")
    keys |= np.arange(D.shape[1], dtype=np.int32)
    keys.partition(count - 1, axis=1)
    return keys[:, :count] & _COLUMN


def averaging(columns: np.ndarray, width: int) -> sparse.csr_array:
    """The matrix that takes each row's mean over those columns."""
    n, count = columns.shape
    weights = np.full(n * count, 1 / count, np.float32)
    return sparse.csr_array((weights, columns.ravel(), np.arange(0, n * count + 1, count)), shape=(n, width))


def own_neighbours(A: np.ndarray, count: int) -> np.ndarray:
    """Each row's nearest other rows. A row that is alone has itself."""
    D = squared_distances(A, A)
    np.fill_diagonal(D, np.inf)
    return nearest(D, max(1, min(count, len(A) - 1)))
