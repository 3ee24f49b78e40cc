"""What is remembered of a table's layout, so that an output can have it back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twoviews.tables._turned import Turned


@dataclass
class Origin:
    columns: list[str]  # as the reader names them
    features: list[str]
    n_rows: int
    data: Any = None  # the frame or the AnnData, if it was in memory
    turned: Turned | None = None
    unnamed: tuple[str, ...] = ()  # the columns that have no name in the file
    separator: str | None = None
    decimal: str | None = None

    def covers(self, n_rows: int, features: list[str]) -> bool:
        return n_rows == self.n_rows and set(features) <= set(self.features) <= set(self.columns)

    def restored(self, others: pd.DataFrame, features: list[str], X: np.ndarray) -> pd.DataFrame:
        """Features that were dropped after reading are left empty, so that no old value stands among the new."""
        X, features = pd.DataFrame(X, columns=features).reindex(columns=self.features).to_numpy(), self.features
        if isinstance(self.data, pd.DataFrame):
            frame = self._in_frame(features, X)
            return frame.infer_objects() if X.dtype == object else frame
        if self.turned:
            return self.turned.restored(features, X, self.decimal)
        frame = pd.concat([others, pd.DataFrame(X, others.index, features).infer_objects()], axis=1)
        columns = [name for name in self.columns if name in frame or name not in self.unnamed]
        return frame.reindex(columns=columns).rename(columns=dict.fromkeys(self.unnamed, ""))

    def _in_frame(self, features: list[str], X: np.ndarray) -> pd.DataFrame:
        """The readers put a frame's index before its columns, so places are counted from the right."""
        frame = self.data
        columns = dict(enumerate(column.array for _, column in frame.items()))
        if self.turned:
            numbers, places = self.turned.places(features)
            for j, values in zip(places - len(self.turned.headings) + frame.shape[1], X, strict=True):
                column = np.array(columns[j], float if columns[j].dtype.kind in "iuf" else object)
                column[numbers - frame.columns.nlevels - 1] = values
                columns[j] = column
        else:
            places_of = {name: j for j, name in enumerate(self.columns[-frame.shape[1] :])}
            columns |= {places_of[name]: values for name, values in zip(features, X.T, strict=True)}
        result = pd.DataFrame(columns, frame.index)
        result.columns = frame.columns  # `set_axis` would copy the values again
        return result
