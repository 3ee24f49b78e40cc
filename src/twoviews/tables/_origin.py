"""What is remembered of the table that was read, so that an output can have its layout back."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.matrices import dense
from twoviews.tables import _parquet
from twoviews.tables._numbers import with_marks
from twoviews.tables._restoring import like_frame, with_values
from twoviews.tables._source import Read, Reader
from twoviews.tables._text import TextReader

Edit = tuple[int, np.ndarray, np.ndarray]  # a row's number, the places of the cells to change, and their new values

_ROUNDING = 1e-13  # a value that moved by less, as on a trip through its logarithm, is the same


@dataclass
class Origin:
    source: Any  # the file's path, or the frame or the AnnData
    reader: Reader
    features: list[str]
    n_rows: int
    read: Read  # the values as they were

    def __post_init__(self) -> None:
        self._stamp = _stamp(self.source)

    @property
    def text(self) -> TextReader | None:
        return self.reader if isinstance(self.reader, TextReader) else None

    @property
    def separator(self) -> str | None:
        return self.text.separator if self.text else None

    def covers(self, n_rows: int, features: list[str]) -> bool:
        """Whether a table of this shape has a cell in the source for each of its values."""
        return n_rows == self.n_rows and set(features) <= set(self.features) <= set(self.reader.columns)

    def is_unchanged(self) -> bool:
        """Whether the file is still as it was read."""
        return _stamp(self.source) == self._stamp

    def edits(self, features: list[str], X: np.ndarray) -> Iterator[Edit]:
        """The cells of a text file or a workbook for which X has a new value, from the top down."""
        assert self.text is not None
        places = pd.Index(self.features).get_indexer(features)
        same = np.empty(X.shape, bool)
        start = 0
        for chunk in self.read():
            rows = slice(start, start + len(chunk))
            same[rows] = np.isclose(X[rows], chunk[:, places], rtol=_ROUNDING, atol=0, equal_nan=True)
            start = rows.stop
        for number, columns, part in self.text.cells(features):
            changed = ~same[part]
            if changed.any():
                yield number, columns[changed], X[part][changed]

    def restored(
        self, others: pd.DataFrame, features: list[str], X: np.ndarray, marks: tuple[str, ...]
    ) -> pd.DataFrame:
        """The source as a frame, with X in the cells of these features. `marks` are those of its missing cells."""
        new = self._values(len(X), np.result_type(X, np.float32))
        gaps = np.isnan(new)
        new[:, pd.Index(self.features).get_indexer(features)] = X
        gaps &= np.isnan(new)  # these keep the mark that they had

        text = self.text
        frame = self.source if isinstance(self.source, pd.DataFrame) else None
        if text and text.pivot and isinstance(self.source, Path) and _parquet.is_parquet(self.source):
            frame = _parquet.whole(self.source)
        if text and text.pivot:
            return text.pivot.restored(text.places(self.features), new, gaps, text.decimal, frame)
        if frame is not None:
            return self._in_frame(frame, new, gaps)

        if gaps.any():
            old = np.vstack([dense(chunk) for chunk in self.read()])
            new = with_marks(new, old, marks)
        values = pd.DataFrame(new, others.index, self.features).infer_objects()
        frame = pd.concat([others, values], axis=1)
        unnamed = text.unnamed if text else []
        columns = [name for name in self.reader.columns if name in frame or name not in unnamed]
        return frame.reindex(columns=columns).rename(columns=dict.fromkeys(unnamed, ""))

    def _values(self, n_rows: int, dtype: np.dtype) -> np.ndarray:
        """The source's own, filled in chunk by chunk so that they are held only once."""
        values = np.empty((n_rows, len(self.features)), dtype, order="F")
        start = 0
        for chunk in self.read():
            values[start : start + chunk.shape[0]] = dense(chunk)
            start += chunk.shape[0]
        return values

    def _in_frame(self, frame: pd.DataFrame, X: np.ndarray, gaps: np.ndarray) -> pd.DataFrame:
        """The readers put a frame's index before its columns, so places are counted from the right."""
        columns: list[Any] = [column.array for _, column in frame.items()]
        places = {name: j for j, name in enumerate(self.reader.columns[-frame.shape[1] :])}
        for name, values, gap in zip(self.features, X.T, gaps.T, strict=True):
            columns[places[name]] = with_values(columns[places[name]], ~gap, values[~gap]) if gap.any() else values
        return like_frame(frame, columns)


def _stamp(source: Any) -> tuple[int, int] | None:
    if not isinstance(source, Path) or not source.is_file():
        return None
    status = source.stat()
    return status.st_size, status.st_mtime_ns
