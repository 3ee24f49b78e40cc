"""The design as the estimators stream it: each row's item, and the columns of the sources of nuisance.

Ids become 64-bit hashes of their text. So 7, 7.0 and "7" are one item, and an item falls in the same fold whichever
chunk, file or machine it arrives in.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.cluster import is_dask
from twoviews.core.errors import InputError
from twoviews.design import folds


@dataclass(frozen=True)
class RowKeys:
    """Arrays with one value a row, and the sources of nuisance that they were given for."""

    number: np.ndarray  # the row's position among all rows
    columns: dict[str, np.ndarray]
    sources: tuple[Any, ...] = ()

    item = property(lambda self: self.columns.get("replicates"))
    batch = property(lambda self: self.columns.get("batch"))
    y = property(lambda self: self.columns.get("y"))

    def __getitem__(self, rows: Any) -> "RowKeys":
        return RowKeys(self.number[rows], {name: values[rows] for name, values in self.columns.items()}, self.sources)

    def __add__(self, other: "RowKeys") -> "RowKeys":
        both = {name: np.r_[self.columns[name], other.columns[name]] for name in self.columns.keys() & other.columns}
        return RowKeys(np.r_[self.number, other.number], both, self.sources)

    def renumbered(self) -> "RowKeys":
        return replace(self, number=np.arange(len(self.number)))

    def without_items(self) -> "RowKeys":
        columns = {name: values for name, values in self.columns.items() if name != "replicates"}
        return RowKeys(self.number, columns, tuple(source for source in self.sources if source.units != "items"))

    @property
    def keys(self) -> np.ndarray:
        """The rows' items. Without replicates each row is one."""
        return folds.own_item(self.number) if self.item is None else self.item

    def sample(self, most: int, seed: int) -> np.ndarray:
        """Ascending positions of at most `most` rows, in whole items as far as that allows."""
        return np.sort(np.argsort(folds.shuffled(self.keys, seed + 1), kind="stable")[:most])


def hash_ids(ids: Any, name: str, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """For the argument `name` of an estimator's `fit`: a key for each row, and the mask of rows that have no id."""
    return folds.hash_ids(column(ids, name, n_rows))


def column(values: Any, name: str, n_rows: int) -> pd.Series:
    values = values.compute() if is_dask(values) else values
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise InputError(f"{name} must have one value for each row of X, such as a column, but it is {values!r}.")
    check_length(values, name, n_rows)
    if getattr(values, "ndim", 1) == 2 or isinstance(values, pd.MultiIndex):
        frame = values.to_frame() if isinstance(values, pd.MultiIndex) else pd.DataFrame(values)
        if frame.shape[1] == 1:
            return frame.iloc[:, 0]
        return pd.Series(list(frame.itertuples(index=False, name=None))).mask(frame.isna().any(axis=1).to_numpy())
    return pd.Series(values if isinstance(values, list) or hasattr(values, "dtype") else list(np.asarray(values)))


def check_length(values: Any, name: str, n_rows: int) -> None:
    if len(values) != n_rows:
        raise InputError(f"{name} has {len(values):,} values, but X has {n_rows:,} rows. Give one value for each row.")
