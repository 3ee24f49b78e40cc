"""One way to read rows, whether they are an array, a sparse matrix, Dask partitions or a file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from twoviews.core.cluster import is_dask
from twoviews.core.errors import InputError
from twoviews.core.matrices import dense

CHUNK_VALUES = 2**22


@dataclass(frozen=True)
class Stream:
    """Rows that need not fit in memory. The estimators' `fit` and `diagnose` take one in place of X.

    `read()` returns a fresh iterator over the same chunks of rows, dense or sparse, in the same order.
    `features(chunk)`, if given, turns a chunk into the `n_features` columns to embed; `Sampled` and `Thinning` act
    before it, `Gaussian` and `Mask` after. With a Dask `client`, its workers reduce the chunks.

    >>> import pandas as pd
    >>> import twoviews as tv
    >>> wheat = tv.simulate.spectra()
    >>> wheat.to_csv("wheat.csv", index=False)
    >>> def read():
    ...     with pd.read_csv("wheat.csv", chunksize=50) as chunks:
    ...         yield from (chunk.loc[:, "1100":].to_numpy() for chunk in chunks)
    >>> model = tv.JointEmbedding(3).fit(tv.Stream(read, n_rows=160, n_features=141), replicates=wheat["sample"])
    >>> model.components_.shape
    (3, 141)
    """

    read: Callable[[], Iterable[Any]]
    n_rows: int
    n_features: int
    features: Callable[[Any], Any] | None = None
    client: Any = None

    def __post_init__(self) -> None:
        if not callable(self.read):
            raise InputError("A Stream's `read` must be a function that returns the chunks, such as lambda: chunks.")

    @property
    def chunk_rows(self) -> int:
        """Enough rows that their products outweigh adding up d × d matrices."""
        d = self.n_features
        return max(CHUNK_VALUES // d, 2 * d if d <= 2048 else 4 * CHUNK_VALUES // d, 1)

    def chunks(self, most: int | None = None) -> Iterator[tuple[slice, Any]]:
        """Raw chunks of at most `most` rows, each with its place among all rows."""
        most, start = most or self.chunk_rows, 0
        names = None
        for chunk in self.read():
            if hasattr(chunk, "columns") and list(chunk.columns) != (names := names or list(chunk.columns)):
                raise InputError(f"From row {start:,}, the stream has other columns, or has them in another order.")
            chunk = chunk.tocsr() if sparse.issparse(chunk) else chunk
            size = chunk.shape[0]
            if start + size > self.n_rows:
                raise InputError(f"The stream has more than the {self.n_rows:,} rows it declared. Did it change?")
            for first in range(0, size, most):
                last = min(first + most, size)
                yield slice(start + first, start + last), chunk if size <= most else chunk[first:last]
            start += size
        if start < self.n_rows:
            raise InputError(f"The stream ended after {start:,} of its {self.n_rows:,} rows. Did it change?")

    def prepare(self, raw: Any) -> Any:
        """A raw chunk's features as floats. Sparse stays sparse."""
        rows = self.features(raw) if self.features else raw
        rows = rows if sparse.issparse(rows) else np.asarray(rows)
        if rows.shape != (expected := (raw.shape[0], self.n_features)):
            raise InputError(f"A chunk of the stream has shape {rows.shape}, where {expected} was expected.")
        return rows if rows.dtype in (np.float32, np.float64) else rows.astype(np.float64)

    def take(self, rows: np.ndarray) -> Any:
        """The raw rows at these ascending positions, as one matrix."""
        parts = []
        for place, raw in self.chunks(self.n_rows):
            wanted = rows[slice(*np.searchsorted(rows, [place.start, place.stop]))] - place.start
            raw = raw if sparse.issparse(raw) else np.asarray(raw)
            parts.append(raw if len(wanted) == raw.shape[0] else raw[wanted])
        return stack(parts)


@dataclass(frozen=True)
class InMemory(Stream):
    """Rows that can be read in any order."""

    matrix: Any = None


@dataclass(frozen=True)
class Partitioned(Stream):
    """A Dask array with whole rows in each block."""

    array: Any = None


def dask_rows(X: Any) -> Any:
    """A Dask array or frame as an array whose blocks are whole rows, of known number."""
    X = X.to_dask_array(lengths=True) if hasattr(X, "to_dask_array") else X
    if X.ndim != 2:
        raise InputError(f"X must have rows and columns, but this Dask array has {X.ndim} dimensions.")
    return (X.compute_chunk_sizes() if np.isnan(X.shape).any() else X).rechunk({1: -1})


def as_stream(X: Any) -> Stream:
    if isinstance(X, Stream):
        return X
    if is_dask(X):
        array = dask_rows(X)
        return Partitioned(
            lambda: (block.compute() for block in array.blocks), array.shape[0], array.shape[1], array=array
        )
    return InMemory(lambda: [X], X.shape[0], X.shape[1], matrix=X)


def centred_product(rows: Any, mean: np.ndarray, W: np.ndarray) -> np.ndarray:
    return rows @ W.T - W @ mean if sparse.issparse(rows) else (rows - mean) @ W.T


def fingerprints(rows: Any) -> np.ndarray:
    """A number for each row, by which rows can be sorted whatever their order: a fixed weighted sum of its values."""
    weights = np.random.default_rng(0).normal(size=rows.shape[1])
    if sparse.issparse(rows):
        return np.nan_to_num(rows @ weights)
    return np.nan_to_num(np.asarray(rows, float), nan=0, posinf=0, neginf=0) @ weights


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of these, at equal intervals."""
    return rows if len(rows) <= most else rows[(2 * np.arange(most) + 1) * len(rows) // (2 * most)]


def stack(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return sparse.vstack(parts, format="csr") if all(map(sparse.issparse, parts)) else np.vstack([*map(dense, parts)])


def check_finite(rows: Any, numbers: np.ndarray, name: str = "X") -> None:
    """Name the first value that is not finite. `numbers` are the rows' positions in the whole."""
    values = rows.data if sparse.issparse(rows) else rows
    with np.errstate(all="ignore"):
        if np.isfinite(values.sum()) or np.isfinite(values).all():
            return
    entries = sparse.coo_array(rows)
    first = np.flatnonzero(~np.isfinite(entries.data))[0]
    what = "NaN" if np.isnan(entries.data[first]) else "infinity"
    raise InputError(
        f"{name} has {what} in row {numbers[entries.row[first]]}, column {entries.col[first]} (counting from 0). "
        "Remove or replace it; twoviews.Preprocess fills missing values."
    )
