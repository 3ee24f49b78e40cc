"""Formats that keep one matrix apart from what describes its rows: npy, npz and IDX."""

import math
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from twoviews.core.cluster import is_dask
from twoviews.core.errors import InputError, listing, near_misses, warn
from twoviews.core.idx import read_idx
from twoviews.tables._source import (
    CHUNK_VALUES,
    Advance,
    Chunk,
    Layout,
    Read,
    as_floats,
    check_shape,
    check_whole,
    made_unique,
    parsing,
    unnamed,
)


@dataclass
class MatrixReader:
    path: Path | str
    rows: Callable[[slice], Chunk]
    names: list[str]
    others: pd.DataFrame
    n_values: int  # those stored, which for a sparse matrix are the nonzero ones

    def __post_init__(self) -> None:
        self.names, self._repeated = made_unique(self.names)
        taken = set(self.names)
        self.others = self.others.rename(columns=lambda name: f"{name}_obs" if name in taken else str(name))
        self.columns = [*self.others.columns, *self.names]

    def warn_of_repeats(self, features: list[str]) -> None:
        if repeated := sorted(set(self._repeated).intersection(features)):
            warn(
                f"{self.path} repeats these names: {listing(repeated)}. They meet the run's by order, which is "
                "wrong if the order differs. Use unique names, such as gene ids, in both."
            )

    def numeric(self, among: Sequence[str]) -> list[str]:
        names = set(self.names)
        return [name for name in among if name in names]

    def load(self, features: list[str], advance: Advance) -> tuple[pd.DataFrame, Read]:
        places = pd.Index(self.names).get_indexer(features)
        if (places < 0).any():
            raise InputError(f"{features[places.argmin()]!r} describes the rows of {self.path}; it is not a feature.")
        n_rows, whole = len(self.others), features == self.names
        step = max(1, CHUNK_VALUES * n_rows // max(self.n_values, 1))

        def read() -> Iterator[Chunk]:
            for start in range(0, n_rows, step):
                with parsing(self.path, "a matrix"):
                    chunk = self.rows(slice(start, min(start + step, n_rows)))
                    if sparse.issparse(chunk):
                        chunk = sparse.csr_matrix(chunk)
                        chunk.check_format()  # SciPy's kernels trust the indices
                yield as_floats(chunk if whole else chunk[:, places])

        return self.others, read


def open_npy(path: Path, layout: Layout) -> MatrixReader:
    def mapped() -> np.ndarray:
        return _matrix(path, np.load(path, mmap_mode="r", allow_pickle=False), layout)

    with parsing(path, "an npy array of numbers"):
        n, d = mapped().shape
    # Mapped afresh for each chunk, so that pages already read do not stay in the process.
    return MatrixReader(path, lambda rows: np.array(mapped()[rows]), unnamed(d), pd.DataFrame(index=range(n)), n * d)


def open_npz(path: Path, layout: Layout) -> MatrixReader:
    """The one matrix in the file, dense or SciPy's sparse. Vectors with a value for each row become columns."""
    with parsing(path, "an npz file of numbers"), path.open("rb") as file:
        check_whole(path, sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
        file.seek(0)
        arrays = dict(np.load(file, allow_pickle=False))
        if {"format", "shape", "data"} <= arrays.keys():
            arrays = {"X": sparse.load_npz(path)}
    matrices = [name for name, array in arrays.items() if array.ndim > 1]
    if layout.sheet is not None and layout.sheet not in matrices:
        raise InputError(f"{path} has no matrix {layout.sheet!r}. {near_misses(layout.sheet, matrices)}")
    if layout.sheet is None and len(matrices) != 1:
        raise InputError(f"{path} holds {len(matrices)} matrices, not one ({listing(arrays)}). Choose with --sheet.")
    X = _matrix(path, arrays[layout.sheet or matrices[0]], layout)
    vectors = {name: array for name, array in arrays.items() if array.shape == X.shape[:1]}
    return in_memory(path, X, unnamed(X.shape[1]), pd.DataFrame(vectors, index=range(X.shape[0])))


def open_idx(path: Path, layout: Layout) -> MatrixReader:
    check_whole(path, path.stat().st_size)
    X = _matrix(path, read_idx(path), layout)
    return in_memory(path, X, unnamed(X.shape[1]), pd.DataFrame(index=range(len(X))))


def in_memory(path: Path | str, X: Any, names: list[str], others: pd.DataFrame) -> MatrixReader:
    """Also takes the matrix of an AnnData that is backed by its file, or by Dask."""
    X = X.tocsr() if sparse.issparse(X) else X
    rows = _by_blocks(X) if is_dask(X) else X.__getitem__
    return MatrixReader(path, rows, names, others, getattr(X, "size", math.prod(X.shape)))


def _by_blocks(X: Any) -> Callable[[slice], Chunk]:
    """Rows of a Dask array. A pass computes each block once, and holds one at a time."""
    from twoviews.linear.stream import dask_rows, stack  # which imports scikit-learn, a second's work

    X = dask_rows(X)
    edges, block = np.cumsum([0, *X.chunks[0]]), lru_cache(1)(lambda i: X.blocks[i].compute())

    def rows(wanted: slice) -> Chunk:
        inside = np.flatnonzero((edges[:-1] < wanted.stop) & (edges[1:] > wanted.start))
        return stack([block(i)[max(wanted.start - edges[i], 0) : wanted.stop - edges[i]] for i in inside])

    return rows


def _matrix(path: Path, array: Any, layout: Layout) -> Any:
    """One row a sample: further axes, as of images, are flattened."""
    if array.ndim < 2 or array.dtype.kind not in "biuf":
        raise InputError(
            f"{path} holds {array.dtype} values of shape {array.shape}. A table needs real numbers, one row a sample."
        )
    array = array.reshape(array.shape[0], math.prod(array.shape[1:]))
    array = array.T if layout.transpose else array
    check_shape(path, *array.shape)
    return array


def gene_names(index: pd.Index) -> list[str]:
    return made_unique(list(index.astype(str)))[0]
