"""Text cells, from CSV or a workbook. They are parsed once; later passes read the numbers from a scratch file.

Cells may be separated by commas, semicolons, tabs, bars or spaces, and the first million decide which columns are
numeric. Decimal commas, grouped thousands and merged ids are read. Titles, `#` comments, empty rows and columns, and
hidden sheets are skipped. Ids such as `007` stay text, an unnamed first column is called `id`, and `NA` is no id, batch
or class. Among numbers, an empty cell, `NA`, `N/A`, `#N/A`, `NaN`, `null`, `none`, `-`, `?` and `.` are missing.

A row of units, last rows such as Total or Mean, and columns such as `12 mg` or of whole numbers and `QC` are left out
with a warning. A stray cell such as `#DIV/0!`, a row of the wrong length and a formula with no saved value are errors.
So are a file whose only numbers are like `1,234`, and numbers for column names: the message asks for `--decimal` or
`--header-row`. `2.619` is a fraction, with a warning if the points may group thousands. Text is read as UTF-8, UTF-16
or cp1252, and any other encoding needs `--encoding`.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from twoviews.core.errors import InputError
from twoviews.tables._exports import Export, RowExport
from twoviews.tables._long import LongTable
from twoviews.tables._numbers import (
    NONDETECT,
    blanked,
    decimal_mark,
    matches,
    measured,
    numeric_columns,
    warn_of_grouping,
)
from twoviews.tables._rows import Block, RowCells
from twoviews.tables._source import ESCAPED, Advance, Layout, Read, Spill, check_names, check_shape
from twoviews.tables._turned import TransposedTable

# A table that does not have a row for each sample, and gives its cells as if it had.
Pivot = TransposedTable | LongTable

_TRANSPOSE = " If the samples are in the columns, add --transpose."


class TextReader:
    """Reads `blocks` of cells that have a row for each sample: the file's own, or those that `pivot` makes of them."""

    def __init__(
        self,
        path: Path,
        names: list[str],
        blocks: Iterator[Block],
        layout: Layout,
        separator: str | None = None,
        pivot: Pivot | None = None,
        export: Export | None = None,
    ) -> None:
        self._path, self._blocks, self.export = path, blocks, export
        self.layout, self.separator, self.pivot, self.decimal = layout, separator, pivot, layout.decimal
        names = self._text(pa.array(names, pa.string())).fill_null("").to_pylist()
        check_names(path, [name for name in names if name], "" if pivot else _TRANSPOSE)
        first = next(blocks, None)
        if first is None:
            raise InputError(f"{path} has column names but no rows of data.")
        self._first = first
        self._numbers: list[np.ndarray] = []  # of the rows that were loaded
        # An unnamed first column holds row names, as pandas and R write them.
        spare = ["id" if j == 0 and "id" not in names else f"column {j + 1}" for j in range(len(names))]
        self.unnamed = [spare[j] for j, name in enumerate(names) if not name]
        self._places = {name or spare[j]: j for j, name in enumerate(names)}
        self.columns = list(self._places)

    @property
    def program(self) -> str | None:
        return self.export.program if self.export else None

    def numeric(self, among: Sequence[str]) -> list[str]:
        among = [name for name in among if name not in self.unnamed or self._places[name] > 0]
        if self.pivot:
            among = [name for name in among if self._places[name] >= self.pivot.n_annotations]
        if isinstance(self.export, RowExport):
            among = list(filter(self.export.is_feature, among))
        cells = self._blanked(self._first, among)
        self._find_decimal(cells)
        if self.program or isinstance(self.pivot, LongTable):  # where the values are is known, so a word is an error
            return list(among)
        return numeric_columns(cells, among, self.decimal, self.unnamed)

    def head(self, n_rows: int, n_columns: int) -> pd.DataFrame:
        numbers, names = self._first[0][:n_rows], self.columns[:n_columns]
        cells = self._cells((numbers, self._first[1]), names).to_numpy(zero_copy_only=False)
        return pd.DataFrame(cells.reshape(len(numbers), -1), columns=names)

    def load(self, features: list[str], advance: Advance) -> tuple[pd.DataFrame, Read]:
        chosen = set(features)
        others = [name for name in self.columns if name not in chosen]
        self._find_decimal(first := self._blanked(self._first, features))
        if features and not self.layout.decimal and self.decimal != ",":
            warn_of_grouping(first, len(features), self._path)
        numbers, texts, n_rows = Spill(len(features)), [], 0
        for block in chain([self._first], self._blocks):
            n_rows += len(block[0])
            check_shape(self._path, n_rows, 0)
            numbers.append(self._parse(block, features))
            texts.append([self._text(self._cells(block, [name])) for name in others])
            self._numbers.append(np.array(block[0], np.uint32))
            advance(len(block[0]))
        frame = pd.DataFrame(
            {name: pa.chunked_array(parts).to_pandas() for name, *parts in zip(others, *texts, strict=True)},
            index=pd.RangeIndex(n_rows),
        )
        return frame.drop(columns=[n for n in self.unnamed if n in frame and frame[n].isna().all()]), numbers.read

    def places(self, features: list[str]) -> np.ndarray:
        """Where the features lie among `columns`."""
        return np.array([self._places[name] for name in features], np.int64)

    def cells(self, features: list[str]) -> Iterator[RowCells]:
        """Where in the file the values of these features were, from its top down."""
        places = self.places(features)
        if self.pivot:
            return self.pivot.cells(places)
        return ((int(number), places, (i, slice(None))) for i, number in enumerate(np.concatenate(self._numbers)))

    def _cells(self, block: Block, names: Sequence[str]) -> pa.Array:
        numbers, cells = block
        return cells.take((np.arange(len(numbers))[:, None] * len(self.columns) + self.places(list(names))).ravel())

    def _blanked(self, block: Block, names: Sequence[str]) -> pa.Array:
        return blanked(self._cells(block, names), self.layout.missing)

    def _text(self, cells: pa.Array) -> pa.Array:
        """Without the differences that no one can see, or the apostrophe that disarms a formula. Null if empty."""
        if self.separator:
            cells = pc.replace_substring_regex(cells, ESCAPED, r"\1")
        cells = pc.utf8_trim_whitespace(cells)
        if not pc.all(pc.string_is_ascii(cells)).as_py():
            cells = pa.array(cells.to_pandas().str.normalize("NFC").str.replace("\xa0", " ").tolist(), pa.string())
        return pc.if_else(pc.equal(cells, ""), None, cells)

    def _find_decimal(self, cells: pa.Array) -> None:
        self.decimal = self.decimal or decimal_mark(cells, self._path, commas_likely=self.separator == ";")

    def _parse(self, block: Block, features: list[str]) -> np.ndarray:
        cells = self._cells(block, features)
        values, text = measured(cells, self.decimal, self.layout.missing)
        for place in np.flatnonzero(text | np.isinf(values))[:1].tolist():
            row, column = divmod(place, len(features))
            number, name, cell = block[0][row], features[column], cells[place].as_py()
            where = self.pivot.where(number, self._places[name]) if self.pivot else f"Row {number}, column {name!r}"
            hint = self._hint(cell, number, mostly_text=text.reshape(-1, len(features))[row].mean() > 0.5)
            raise InputError(
                f"{where} of {self._path} holds {cell[:60]!r}, which is not a {'' if text[place] else 'finite '}number."
                f" Correct it, empty it to mark it as missing, or leave {name!r} out of the fit with --ignore.{hint}"
            )
        return values

    def _hint(self, cell: str, number: int, mostly_text: bool) -> str:
        """What else may be wrong when this cell is no number."""
        if matches(pa.array([cell]), NONDETECT)[0]:
            return f" If it means not detected, add --missing {'<*' if cell.strip()[0] == '<' else cell.strip()!r}."
        hint = ""
        if re.search(r",|\d[\s.]\d", cell) or self.decimal == ",":
            hint = " The decimal mark can be set with --decimal."
        if isinstance(self.pivot, TransposedTable):
            return f"{hint} If column {number} is no sample, pick those with --samples GLOB."
        return hint + _TRANSPOSE if mostly_text and not self.pivot else hint
