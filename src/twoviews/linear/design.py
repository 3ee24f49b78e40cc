"""What is known of each row beside its values: its item, batch and fold.

Ids become 64-bit hashes of their text. So 7, 7.0 and "7" are one item, and an item falls in the same fold whichever
chunk, file or machine it arrives in.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import DataWarning, InputError
from twoviews.core.hashing import GOLDEN, mix
from twoviews.linear.stream import check_finite, is_dask


@dataclass(frozen=True)
class Design:
    """Arrays with one value a row, or None where nothing was given."""

    number: np.ndarray  # the row's position among all rows
    item: np.ndarray | None = None
    size: np.ndarray | None = None  # how many rows its item has; 0 if more may come
    batch: np.ndarray | None = None
    background: np.ndarray | None = None
    y: np.ndarray | None = None

    def __getitem__(self, rows: Any) -> "Design":
        return replace(self, **{name: values[rows] for name, values in vars(self).items() if values is not None})

    @property
    def keys(self) -> np.ndarray:
        """The rows' items. Without replicates each row is one."""
        return _own_item(self.number) if self.item is None else self.item

    def sample(self, most: int, seed: int) -> np.ndarray:
        """Ascending positions of at most `most` rows, in whole items as far as that allows."""
        return np.sort(np.argsort(_mix(self.keys, seed + 1), kind="stable")[:most])


def describe(
    n_rows: int,
    y: Any = None,
    replicates: Any = None,
    batch: Any = None,
    background: Any = None,
    *,
    start: int = 0,
    complete: bool = True,
) -> Design:
    """Check and hash the ids. Unless `complete`, further rows of these items may follow."""
    number = np.arange(start, start + n_rows)
    item = size = None
    if replicates is not None:
        item, missing = hash_ids(replicates, "replicates", n_rows)
        item[missing] = _own_item(number[missing])
        size = missing.astype(np.int32)
        if complete:
            codes = pd.factorize(item)[0]
            size = np.bincount(codes).astype(np.int32)[codes]
            if size.max() == 1:
                warnings.warn("No two rows have the same id in replicates, so they say nothing.", DataWarning, 2)
    if batch is not None:
        batch, missing = hash_ids(batch, "batch", n_rows)
        if missing.any():
            raise InputError(f"batch is missing in row {number[missing][0]} (counting from 0). Give every row a batch.")
        if complete and (batch == batch[0]).all():
            warnings.warn("All rows are of one batch, so there is no batch effect to measure.", DataWarning, 2)
    if background is not None:
        background = column(background, "background", n_rows)
        if background.isna().any() or not background.isin([0, 1]).all():
            raise InputError("background must be a mask: True for each row with nuisance only, False for the others.")
        background = background.to_numpy(dtype=bool)
        if complete and background.sum() < 2:
            raise InputError(f"background marks {background.sum()} rows. Their covariance needs at least 2.")
    if y is not None:
        _check_length(y, "y", n_rows)
        y = y.reshape(n_rows, -1)
        check_finite(y, number, "y")
    return Design(number, item, size, batch, background, y)


def hash_ids(ids: Any, name: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A key for each row, and the mask of rows that have no id."""
    codes, distinct = pd.factorize(column(ids, name, n_rows))
    keys = np.zeros(len(distinct) + 1, np.uint64)  # the code of a missing id is −1
    for first in range(0, len(distinct), 100_000):
        text = str if distinct.dtype.kind in "iu" else _text
        texts = np.array(list(map(text, distinct[first : first + 100_000].tolist())), dtype=object)
        keys[first : first + len(texts)] = pd.util.hash_array(texts, categorize=False)
    return keys[codes], (codes < 0) | np.isin(keys, pd.util.hash_array(np.array([""], dtype=object)))[codes]


def fold_of(keys: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    return (_mix(keys, seed) % np.uint64(n_folds)).astype(np.int32)


def column(values: Any, name: str, n_rows: int) -> pd.Series:
    values = values.compute() if is_dask(values) else values
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise InputError(f"{name} must have one value for each row of X, such as a column, but it is {values!r}.")
    _check_length(values, name, n_rows)
    if getattr(values, "ndim", 1) == 2 or isinstance(values, pd.MultiIndex):
        frame = values.to_frame() if isinstance(values, pd.MultiIndex) else pd.DataFrame(values)
        if frame.shape[1] == 1:
            return frame.iloc[:, 0]
        return pd.Series(list(frame.itertuples(index=False, name=None))).mask(frame.isna().any(axis=1).to_numpy())
    return pd.Series(values if isinstance(values, list) or hasattr(values, "dtype") else list(np.asarray(values)))


def _check_length(values: Any, name: str, n_rows: int) -> None:
    if len(values) != n_rows:
        raise InputError(f"{name} has {len(values):,} values, but X has {n_rows:,} rows. Give one value for each row.")


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return repr([_text(part) for part in value])
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _own_item(number: np.ndarray) -> np.ndarray:
    return _mix(number.astype(np.uint64), 2**40)


def _mix(keys: np.ndarray, seed: int) -> np.ndarray:
    return mix(keys + np.uint64((seed + 1) * GOLDEN % 2**64))
