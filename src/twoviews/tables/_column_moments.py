"""What one pass over chunks of rows says about each column, and a sample of those rows."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from twoviews.tables._source import CHUNK_VALUES, Chunk

MOST_SAMPLED = 2000  # rows


class RowSample:
    """Rows drawn at random during a pass: the same ones, however the pass is cut into chunks."""

    def __init__(self, width: int) -> None:
        self._size = int(np.clip(CHUNK_VALUES // width, 30, MOST_SAMPLED))
        self._rng, self._turns = np.random.default_rng(0), np.empty(0)
        self.rows = np.empty((0, width))

    def add(self, X: Chunk) -> Chunk:
        turns = np.r_[self._turns, self._rng.random(X.shape[0])]
        chosen = np.sort(np.argsort(turns)[: self._size])
        old = chosen < len(self.rows)
        new = X[chosen[~old] - len(self.rows)]
        self.rows = np.vstack([self.rows[chosen[old]], new.toarray() if sparse.issparse(new) else new])
        self._turns = turns[chosen]
        return X


def is_round_off(mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The columns that vary only by rounding: constants, and what is left of a difference that should be zero."""
    return spread <= 1e-14 * np.maximum(np.abs(mean), min(1, np.hypot(mean, spread).max()))


def column_moments(chunks: Iterable[Chunk]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean, its variance once missing values are set to that mean, and how many are missing."""
    n_rows = 0
    count = mean = squares = np.zeros(1)
    for size, new_count, new_mean, new_squares in _chunk_moments(chunks):
        share = new_count / np.maximum(count + new_count, 1)
        squares = squares + new_squares + (new_mean - mean) ** 2 * count * share
        mean = mean + (new_mean - mean) * share
        n_rows, count = n_rows + size, count + new_count
    return mean, squares / n_rows, (n_rows - count).astype(np.int64)


def _chunk_moments(chunks: Iterable[Chunk]) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """Rows; then for each column the values present, their mean, and their squares about it."""
    for X in chunks:
        n, d = X.shape
        if sparse.issparse(X):
            missing = np.isnan(X.data)
            columns, values = (X.indices[~missing], X.data[~missing]) if missing.any() else (X.indices, X.data)
            columns = columns.astype(np.intp)
            count = n - np.bincount(X.indices[missing], minlength=d)
            mean = np.bincount(columns, values, d) / np.maximum(count, 1)
            zeros = count - np.bincount(columns, minlength=d)
            yield n, count, mean, np.bincount(columns, (values - mean[columns]) ** 2, d) + zeros * mean**2
            continue
        # About the first row, so that a constant column has exactly no variance.
        origin = np.nan_to_num(X[0]).astype(np.float64)
        shifted = X - origin
        count, missing = np.full(d, n), None
        if np.isnan(total := shifted.sum(axis=0)).any():
            missing = np.isnan(shifted)
            shifted[missing] = 0
            count, total = n - missing.sum(axis=0), shifted.sum(axis=0)
        shifted -= (offset := total / np.maximum(count, 1))
        if missing is not None:
            shifted[missing] = 0
        yield n, count, origin + offset, np.einsum("ij,ij->j", shifted, shifted)
