"""Counts, dense or sparse: telling them from logarithms, and normalising them for depth."""

import numpy as np
from scipy import sparse

from twoviews.core.errors import InputError
from twoviews.tables._source import Chunk, Read

LARGEST_LOG = 20  # no logarithm of normalised counts is larger


def median_depth(read: Read) -> float:
    parts, largest, fraction = [], 0.0, None
    for X in read():
        parts.append(_depths(X))
        largest, fraction = max(largest, values_of(X).max(initial=0)), _fraction_in_counts(X) or fraction
    if fraction and largest <= LARGEST_LOG:
        raise _not_counts(fraction)
    if not (depths := np.concatenate(parts)).any():
        raise InputError("Every count is zero.")
    return float(np.median(depths[depths > 0]))


def check_counts(X: Chunk) -> None:
    if (fraction := _fraction_in_counts(X)) and values_of(X).max() <= LARGEST_LOG:
        raise _not_counts(fraction)


def log_normalised(X: Chunk, depth: float, columns: np.ndarray | None = None) -> Chunk:
    depths = _depths(X)
    factors = (depth / np.where(depths > 0, depths, 1)).astype(X.dtype)
    X = X if columns is None else X[:, columns]
    if sparse.issparse(X):
        return with_values(X, np.log1p(X.data * np.repeat(factors, np.diff(X.indptr))))
    return np.log1p(X * factors[:, None])


def _fraction_in_counts(X: Chunk) -> float | None:
    """A value that is not whole, as estimated counts have. A negative or missing one is refused."""
    values = values_of(X)
    if (wrong := ~(values >= 0)).any():
        raise _not_counts(values[wrong][0])
    fractions = values[values != np.rint(values)]
    return float(fractions[0]) if len(fractions) else None


def _not_counts(value: float) -> InputError:
    fault = (
        f"and nothing above {LARGEST_LOG}, as logarithms do"
        if value > 0
        else "and counts are never negative or missing"
    )
    return InputError(
        f"The data are not counts: they hold {value:g}, {fault}. Give the raw counts (in an h5ad file, perhaps "
        "--layer counts or --layer raw). For values that are already normalised, fit without --counts (counts=False)."
    )


def values_of(X: Chunk) -> np.ndarray:
    return X.data if sparse.issparse(X) else X


def _depths(X: Chunk) -> np.ndarray:
    return np.asarray(X.sum(axis=1)).ravel().astype(np.float64)


def with_values(X: Chunk, values: np.ndarray) -> Chunk:
    return type(X)((values, X.indices, X.indptr), shape=X.shape)
