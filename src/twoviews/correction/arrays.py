"""Small statistics on tables with missing cells."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse, special

from twoviews.design.coding import indicators

_CELLS = 200_000  # in one block of features: it stays in the processor's cache


def blocks(features: int, cells_each: int) -> Iterator[slice]:
    step = max(_CELLS // cells_each, min(32, 20 * _CELLS // cells_each), 1)
    return (slice(start, start + step) for start in range(0, features, step))


def by_blocks(statistic: Callable[[np.ndarray], np.ndarray], X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A statistic of each feature over some rows, without a copy of the table."""
    return np.hstack([statistic(X[rows, part]) for part in blocks(X.shape[1], len(X))])


def spaced(count: int, most: int) -> np.ndarray:
    """At most `most` evenly spaced positions."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def fullest(X: np.ndarray, most: int = 200) -> np.ndarray:
    """Evenly spaced features, among those with most of their values: by default, enough to judge a row by."""
    some = spaced(X.shape[1], 2 * most)
    missing = np.isnan(X[:, some]).mean(axis=0)
    full = some[missing <= max(np.median(missing), 0.2)]
    return full[spaced(len(full), most)]


def taken(values: np.ndarray, places: np.ndarray, otherwise: float = 0) -> np.ndarray:
    """The values at these places along the last axis, and `otherwise` where a place is −1."""
    return np.where(places >= 0, values[..., places], otherwise)


def filled(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """X with 0 in its missing cells, and which cells were seen."""
    seen = ~np.isnan(X)
    return (X if seen.all() else np.where(seen, X, 0)), seen


def mean_of(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each feature's mean over some rows; NaN where it has no value."""
    total, count = np.zeros(X.shape[1]), np.zeros(X.shape[1])
    for part in blocks(X.shape[1], len(X)):
        values, seen = filled(X[rows, part])
        total[part], count[part] = values.sum(axis=0), seen.sum(axis=0)
    return ratio(total, count, np.nan)


def ratio(top: np.ndarray | float, bottom: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, otherwise, float), where=bottom > 0)


def squares(X: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", X, X)


def within(X: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell less its group's mean, 0 where missing, and each feature's degrees of freedom."""
    values, seen = filled(X)
    if not group.any() and len(X):
        count = np.count_nonzero(seen, axis=0) if values is not X else np.full(X.shape[1], len(X))
        deviations = values - ratio(values.sum(axis=0), count)
        return deviations if values is X else deviations * seen, np.maximum(count - 1, 0)
    members = indicators(group)
    counts = members.T @ seen
    return (values - ratio(members.T @ values, counts)[group]) * seen, np.maximum(counts - 1, 0).sum(axis=0)


def spread_within(X: np.ndarray, group: np.ndarray | None = None) -> np.ndarray:
    """Each feature's standard deviation, pooled within groups; NaN where it has no two values to compare."""
    deviations, freedom = within(X, np.zeros(len(X), int) if group is None else group)
    return np.sqrt(ratio(squares(deviations), freedom, np.nan))


def whitener(columns: np.ndarray | sparse.csr_array) -> np.ndarray:
    """R for which `columns @ R` is an orthonormal basis of their span."""
    values, vectors = np.linalg.eigh(sparse.csr_array(columns.T @ columns).toarray())
    real = values > 1e-10 * values.max(initial=0)
    return vectors[:, real] / np.sqrt(values[real])


def f_test(explained: np.ndarray, terms: float, left: np.ndarray, freedom: np.ndarray | float) -> np.ndarray:
    """p-values from sums of squares; 1 where there is nothing to test."""
    statistic = ratio(explained * np.maximum(freedom, 0), terms * (left + 1e-12 * explained))
    return np.nan_to_num(special.fdtrc(terms, np.maximum(freedom, 1), statistic), nan=1)


def discoveries(p: np.ndarray, rate: float) -> np.ndarray:
    """Benjamini and Hochberg's choice at a false discovery rate."""
    ranked = np.sort(p)
    return p <= ranked[ranked <= rate * np.arange(1, len(p) + 1) / len(p)].max(initial=-1)


def medians(X: np.ndarray) -> np.ndarray:
    """Of each row, without its missing cells."""
    ranked, count = np.sort(X, axis=1), np.count_nonzero(~np.isnan(X), axis=1)
    return np.take_along_axis(ranked, np.column_stack([(count - 1) // 2, count // 2]), axis=1).mean(axis=1)


def middle(values: np.ndarray) -> float:
    """The median of those that are known."""
    known = values[np.isfinite(values)]
    return float(np.median(known)) if known.size else np.nan
