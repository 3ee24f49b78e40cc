"""Columns of ids and of quantities as the codes and the matrices that a regression takes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def codes(values: Any) -> np.ndarray:
    """Each value's place among the sorted distinct values, and −1 for a missing one."""
    column = values if isinstance(values, pd.Series) else np.asarray(values)
    return pd.factorize(column, sort=True)[0]


def combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A code for each pair of codes that occurs."""
    return codes(first * (second.max() + 1) + second)


def indicators(level: np.ndarray, n_levels: int | None = None) -> sparse.csr_array:
    """Rows × levels, with a one at each row's level. A row whose level is −1 has none."""
    rows = np.flatnonzero(level >= 0)
    shape = len(level), level.max(initial=-1) + 1 if n_levels is None else n_levels
    return sparse.csr_array((np.ones(len(rows)), (rows, level[rows])), shape)


def joined(parts: list[pd.Series]) -> pd.Series:
    """One id for each combination of ids, which is missing if any of them is."""
    if len(parts) == 1:
        return parts[0]
    # Escaped, so that ("a / b", "c") and ("a", "b / c") stay apart.
    first, *rest = (part.astype("string[pyarrow]").str.replace("/", "//") for part in parts)
    return first.str.cat(rest, sep=" / ")


def as_text(values: Any) -> np.ndarray:
    """Ids as an array of text, in which a missing id is empty and 7.0 is "7"."""
    column = pd.Series(values)
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    return column.astype("string").fillna("").to_numpy(str)


def coding(values: np.ndarray) -> list:
    """What `encode` needs: the names of the groups, or a quantity's mean and spread."""
    if values.dtype.kind == "f":
        return [float(values.mean()), float(values.std()) or 1.0]
    return np.unique(values).tolist()


def encode(values: np.ndarray, code: list) -> np.ndarray:
    """Columns for a regression: a quantity standardised, or an indicator of each group but the first."""
    if values.dtype.kind == "f":
        mean, spread = code
        return (np.nan_to_num(values[:, None], nan=mean) - mean) / spread
    return (values[:, None] == np.array(code[1:], dtype=str)).astype(float)
