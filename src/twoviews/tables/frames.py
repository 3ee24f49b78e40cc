"""A frame that is already in memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from twoviews.core.errors import InputError
from twoviews.tables._numbers import blanked, decimal_mark, measured, numeric_columns
from twoviews.tables._rows import Row
from twoviews.tables._source import CHUNK_VALUES, Advance, Layout, Read, check_names, unnamed


class FrameReader:
    """Columns of text are read by the rules for a file's cells."""

    def __init__(self, path: Path, frame: pd.DataFrame, layout: Layout) -> None:
        self._missing = layout.missing
        self._path, self._index, self._frame, self.decimal = path, frame.index, with_ids(frame), layout.decimal
        self.columns = list(self._frame.columns)

    def numeric(self, among: Sequence[str]) -> list[str]:
        chosen = np.flatnonzero(self._frame.columns.isin(among))
        frame = self._frame.iloc[:0].iloc[:, chosen]  # the types, without a copy of the values
        is_text = frame.set_axis(chosen, axis=1).select_dtypes([object, "string"]).columns
        words = self._frame.head(10_000).iloc[:, is_text]
        found = set(frame.select_dtypes(np.number, "timedelta"))
        found.update(numeric_columns(blanked(self._cells(words), self._missing), words, self.decimal))
        return [name for name in frame.columns if name in found]

    def head(self, n_rows: int, n_columns: int) -> pd.DataFrame:
        return self._frame.iloc[:n_rows, :n_columns]

    def load(self, features: list[str], advance: Advance) -> tuple[pd.DataFrame, Read]:
        chosen, step = self._frame.columns.isin(features), max(1, CHUNK_VALUES // (len(features) or 1))
        check_names(self._path, list(self._frame.columns[chosen]))
        parts = [self._frame.iloc[start : start + step] for start in range(0, len(self._frame), step)]
        return self._frame.loc[:, ~chosen], lambda: (self._numbers(part[features]) for part in parts)

    def _cells(self, words: pd.DataFrame) -> pa.Array:
        cells = pa.array(words.astype("string").fillna("").to_numpy(object).ravel(), pa.string())
        self.decimal = self.decimal or decimal_mark(cells, self._path)
        return cells

    def _numbers(self, frame: pd.DataFrame) -> np.ndarray:
        is_text = np.array([not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes], bool)
        values = np.empty(frame.shape, np.float32 if (frame.dtypes == np.float32).all() else np.float64)
        if not is_text.any():
            values[:] = frame.to_numpy(values.dtype, na_value=np.nan)
            return values
        values[:, ~is_text] = frame.loc[:, ~is_text].to_numpy(values.dtype, na_value=np.nan)
        words = frame.loc[:, is_text]
        parsed = measured(self._cells(words), self.decimal, self._missing)
        values[:, is_text], text = (part.reshape(words.shape) for part in parsed)
        for row, column in np.argwhere(text)[:1]:
            raise InputError(
                f"Row {self._index[words.index[row]]}, column {words.columns[column]!r} holds "
                f"{words.iat[row, column]!r}, which is not a number. Correct it, or set it to NaN if it is missing."
            )
        return values


def frame_parts(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Consecutive parts of a table, with their rows numbered from 1, and their columns labelled by place."""
    start = 1
    for frame in frames:
        part = frame.copy(deep=False)
        part.index, part.columns = pd.RangeIndex(start, start + len(frame)), pd.RangeIndex(frame.shape[1])
        start += len(frame)
        yield part


def frame_rows(frame: pd.DataFrame) -> Iterator[Row]:
    """As a file would hold it: a row for each level of the columns, and the index on the left."""
    first = frame.iloc[:, 0]
    ids = with_ids(frame.iloc[:, :0].set_axis([], axis=1))
    if (
        ids.columns.empty
        and first.dtype.kind == "f"
        and not (first.is_monotonic_increasing or first.is_monotonic_decreasing)
    ):
        ids = pd.DataFrame({"id": unnamed(len(frame))})
    levels = frame.columns.to_frame().T
    names = [[str(name or "")] * ids.shape[1] for name in frame.columns.names]
    names[-1] = names[-1] if frame.columns.names[-1] else list(ids.columns)
    left = np.vstack([np.array(names, object), ids.to_numpy(object)])
    for number, (start, cells) in enumerate(
        zip(left, chain(levels.to_numpy(object), frame.to_numpy(object)), strict=True), 1
    ):
        cells = np.concatenate([start, cells])
        yield number, list(map(str, np.where(pd.isna(cells), "", cells)))


def with_ids(frame: pd.DataFrame) -> pd.DataFrame:
    """Names as text, and the index as the first columns, unless it only numbers the rows."""
    index, columns = frame.index, frame.iloc[:0].rename(columns=lambda name: str(name).strip()).columns
    frame = frame.copy(deep=False)
    frame.index, frame.columns = pd.RangeIndex(len(frame)), columns
    if index.name is None and index.dtype.kind in "iu":
        return frame
    names = [str(name or "").strip() or "id" for name in index.names]
    ids = {name: index.get_level_values(i).astype("string") for i, name in enumerate(names) if name not in frame}
    return pd.concat([pd.DataFrame(ids, dtype="category"), frame], axis=1)
