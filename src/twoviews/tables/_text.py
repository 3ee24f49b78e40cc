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
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from twoviews.core.errors import InputError, listing, warn
from twoviews.tables._header import find_table
from twoviews.tables._numbers import (
    NONDETECT,
    blanked,
    decimal_mark,
    matches,
    measured,
    numeric_columns,
    warn_of_grouping,
)
from twoviews.tables._rows import Row
from twoviews.tables._source import Advance, Layout, Read, Spill, check_names, check_shape
from twoviews.tables._turned import AXIS, Turned
from twoviews.tables.columns import match_columns

BLOCK_CELLS = 1_000_000
_TRANSPOSE = " If the samples are in the columns, add --transpose."
_FEATURE = re.compile(r"(gene|probe|protein|peptide|metabolite|lipid|m/?z)s?[\W_]*(id|name|symbol)?s?", re.IGNORECASE)
_SAMPLE_FILE = re.compile(r"\.(cel|raw|mzx?ml|wiff|bam)$|^(gsm|[sed]rr)\d{4}", re.IGNORECASE)


class TextReader:
    def __init__(
        self, path: Path, rows: Iterator[Row], layout: Layout, separator: str | None, wanted: Collection[str] = ()
    ) -> None:
        """`wanted` are the features of a run."""
        found = find_table(path, rows, layout, ragged=separator is None)
        names, body, self.turned = found.names, found.body, None
        self.program = found.convention.program if found.convention else None
        if found.convention:
            if found.convention.ragged and separator:
                found.body = _whole_to_the_end(path, found.body)
            layout = replace(
                layout, transpose=True, missing=tuple(sorted({*layout.missing, *found.convention.missing}))
            )
        if layout.transpose:
            self.turned = Turned(path, found, layout, set(wanted))
            names, body = self.turned.names, self.turned.rows()
        self._path, self.layout, self.separator = path, layout, separator
        names = self._text(pa.array(names, pa.string())).fill_null("").to_pylist()
        named = [name for name in names if name]
        if not self.turned and len(set(named)) < len(named) / 2:
            raise InputError(
                f"Row {found.number} of {path} repeats a few words ({listing(dict.fromkeys(named), 5)}), as if it "
                "described samples that are in the columns. Add --transpose, or else give each column its own name."
            )
        check_names(path, named, "" if self.turned else _TRANSPOSE)
        self._blocks = _blocks(body, len(names))
        first = next(self._blocks, None)
        if first is None:
            raise InputError(f"{path} has column names but no rows of data.")
        self._first = first
        self.decimal = layout.decimal
        # An unnamed first column holds row names, as pandas and R write them.
        spare = ["id" if j == 0 and "id" not in names else f"column {j + 1}" for j in range(len(names))]
        self.unnamed = [spare[j] for j, name in enumerate(names) if not name]
        self._places = {name or spare[j]: j for j, name in enumerate(names)}
        self.columns = list(self._places)

    def numeric(self, among: Sequence[str]) -> list[str]:
        among = [name for name in among if name not in self.unnamed or self._places[name] > 0]
        among = [name for name in among if not (self.turned and name in self.turned.annotations)]
        cells = self._blanked(self._first, among)
        self._find_decimal(cells)
        return numeric_columns(cells, among, self.decimal, self.unnamed)

    def check_orientation(self, named: Sequence[str]) -> None:
        """Speak up if the samples seem to be in the columns. `named` are the columns that options name."""
        corner = self._cells((self._first[0][:10], self._first[1]), self.columns[:2]).to_pylist()
        for name, column in zip(named, match_columns(named, self.columns), strict=True):
            if column is None and match_columns([name], corner)[0]:
                raise InputError(f"In {self._path}, {name!r} is a row and not a column. Add --transpose.")
        first, some = self.columns[0], self.columns[:1000]
        files = sum(bool(_SAMPLE_FILE.search(name)) for name in some) > len(some) / 2
        if files or (first not in named and (AXIS.fullmatch(first) or _FEATURE.fullmatch(first))):
            warn(
                f"Each row of {self._path} is taken for a sample, but its columns ({listing(self.columns, 4)}) suggest "
                "that each is a feature. If so, add --transpose. If not, --no-transpose confirms it."
            )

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
            advance(len(block[0]))
        frame = pd.DataFrame(
            {name: pa.chunked_array(parts).to_pandas() for name, *parts in zip(others, *texts, strict=True)},
            index=pd.RangeIndex(n_rows),
        )
        return frame.drop(columns=[n for n in self.unnamed if n in frame and frame[n].isna().all()]), numbers.read

    def _cells(self, block: tuple[list[int], pa.Array], names: Sequence[str]) -> pa.Array:
        numbers, cells = block
        places = np.array([self._places[name] for name in names], dtype=np.int64)
        return cells.take((np.arange(len(numbers))[:, None] * len(self.columns) + places).ravel())

    def _blanked(self, block: tuple[list[int], pa.Array], names: Sequence[str]) -> pa.Array:
        return blanked(self._cells(block, names), self.layout.missing)

    def _text(self, cells: pa.Array) -> pa.Array:
        """Without the differences that no one can see, or the apostrophe that disarms a formula. Null if empty."""
        if self.separator:
            cells = pc.replace_substring_regex(cells, r"^'('*\s*[=+\-@])", r"\1")
        cells = pc.utf8_trim_whitespace(cells)
        if not pc.all(pc.string_is_ascii(cells)).as_py():
            cells = pa.array(cells.to_pandas().str.normalize("NFC").str.replace("\xa0", " ").tolist(), pa.string())
        return pc.if_else(pc.equal(cells, ""), None, cells)

    def _find_decimal(self, cells: pa.Array) -> None:
        self.decimal = self.decimal or decimal_mark(cells, self._path, commas_likely=self.separator == ";")

    def _parse(self, block: tuple[list[int], pa.Array], features: list[str]) -> np.ndarray:
        cells = self._cells(block, features)
        values, text = measured(cells, self.decimal, self.layout.missing)
        for place in np.flatnonzero(text | np.isinf(values))[:1].tolist():
            row, name, cell = block[0][place // len(features)], features[place % len(features)], cells[place].as_py()
            where = f"Column {row}, row {name!r}" if self.turned else f"Row {row}, column {name!r}"
            hint = (
                " The decimal mark can be set with --decimal."
                if re.search(r",|\d[\s.]\d", cell) or self.decimal == ","
                else ""
            )
            if matches(cells[place : place + 1], NONDETECT)[0]:
                hint = f" If it means not detected, add --missing {'<*' if cell.strip()[0] == '<' else cell.strip()!r}."
            elif self.turned:
                hint += f" If column {row} is no sample, pick those with --samples GLOB."
            elif text.reshape(-1, len(features))[place // len(features)].mean() > 0.5:
                hint += _TRANSPOSE
            raise InputError(
                f"{where} of {self._path} holds {cell[:60]!r}, which is not a {'' if text[place] else 'finite '}number."
                f" Correct it, empty it to mark it as missing, or leave {name!r} out of the fit with --ignore.{hint}"
            )
        return values


def _whole_to_the_end(path: Path, rows: Iterator[Row]) -> Iterator[Row]:
    """Where short rows are no sign of damage, a short last row with no line end may be."""
    row: Row = (0, ["none"])
    for row in rows:
        yield row
    with path.open("rb") as file:
        file.seek(-1, 2)
        if path.suffix.lower() != ".gz" and not row[1][-1] and file.read() not in b"\r\n\t,;":
            warn(f"Row {row[0]} of {path} is short and has no line end. If the file was cut short, copy it again.")


def _blocks(rows: Iterator[Row], width: int) -> Iterator[tuple[list[int], pa.Array]]:
    """Row numbers, and those rows' cells end to end."""
    while block := list(islice(rows, max(10, BLOCK_CELLS // width))):
        cells = pa.array(list(chain.from_iterable(cells for _, cells in block)), pa.string())
        yield [number for number, _ in block], cells
