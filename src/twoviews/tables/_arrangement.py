"""Open a table in the arrangement that it has: a row for each sample, a column for each, or a row for each value."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, Question, listing, warn
from twoviews.core.progress import note
from twoviews.tables._exports import Export, LongExport, RowExport, UnusableExport, WideExport, key
from twoviews.tables._header import Found, find_table
from twoviews.tables._long import TEXT, LongTable, Parts
from twoviews.tables._quantities import quantities_in, under_banner
from twoviews.tables._rows import Row, in_blocks
from twoviews.tables._sample_columns import refuse_rival_quantities
from twoviews.tables._source import Layout, made_unique
from twoviews.tables._text import TextReader
from twoviews.tables._turned import TransposedTable
from twoviews.tables.columns import match_columns


def open_cells(
    path: Path, rows: Callable[[], Iterator[Row]], layout: Layout, separator: str | None, wanted: Collection[str] = ()
) -> TextReader:
    """`rows` starts a pass over the file. `wanted` are the features of a run, by whose layout it is to be read."""

    def find() -> Found:
        return find_table(path, rows(), layout, ragged=separator is None)

    found = find()
    headings = under_banner(found.names, [cells for _, cells in found.above])
    applied = applicable(path, layout, headings, found.export, wanted)
    if is_long(applied, found.export):
        unread = [found]

        def parts() -> Iterator[pd.DataFrame]:
            return _as_frames(unread.pop() if unread else find())

        return open_long(path, found.names, parts, applied, found.export, separator)
    if isinstance(found.export, RowExport):
        return _open_rows(path, found, found.export, applied, separator)
    if found.export or applied.transpose or applied.quantity:
        return _open_transposed(path, found, applied, separator, wanted)

    named = [name for name in map(str.strip, found.names) if name]
    if layout.transpose is None and len(set(named)) < len(named):
        refuse_rival_quantities(path, headings)
    if len(set(named)) < len(named) / 2:
        raise Question(
            f"Row {found.number} of {path} repeats a few words ({listing(dict.fromkeys(named), 5)}), as if it "
            "described samples that are in the columns. Add --transpose, or else give each column its own name.",
            "Does each column hold a sample?",
            {"Yes": {"transpose": True}},
        )
    return TextReader(path, found.names, in_blocks(found.body, len(found.names)), applied, separator)


def applicable(
    path: Path, layout: Layout, headings: list[str], export: Export | None, wanted: Collection[str]
) -> Layout:
    """The layout without what a run remembers of its own file, but cannot hold for this one."""
    if isinstance(export, UnusableExport) and not layout.long:
        raise export.refusal(path)
    if not wanted:
        return layout
    if layout.long and not any(match_columns(layout.long[-1:], headings)):
        layout = replace(layout, long=())
    if layout.quantity and not export and not quantities_in(headings):
        layout = replace(layout, quantity=None)
    return layout


def is_long(layout: Layout, export: Export | None) -> bool:
    return bool(layout.long) or isinstance(export, LongExport)


def open_long(
    path: Path, headings: list[str], parts: Parts, layout: Layout, export: Export | None, separator: str | None = None
) -> TextReader:
    if layout.samples:
        raise InputError(f"{path} is a long table, so --samples cannot pick columns of it. Leave that out.")
    table = LongTable(path, headings, parts, layout, export if isinstance(export, LongExport) else None)
    layout = replace(layout, transpose=None, long=table.long, quantity=table.quantity, missing=table.missing)
    return TextReader(path, table.names, table.blocks(), layout, separator, table, table.export)


def _open_transposed(
    path: Path, found: Found, layout: Layout, separator: str | None, wanted: Collection[str]
) -> TextReader:
    if isinstance(found.export, WideExport):
        layout = replace(layout, missing=tuple(sorted({*layout.missing, *found.export.missing})))
        if found.export.ragged and separator:
            found.body = _whole_to_the_end(path, found.body)
    table = TransposedTable(path, found, layout, set(wanted))
    layout = replace(layout, transpose=True, quantity=table.quantity)
    return TextReader(path, table.names, table.blocks(), layout, separator, table, table.export)


def _open_rows(path: Path, found: Found, export: RowExport, layout: Layout, separator: str | None) -> TextReader:
    above = next((cells for _, cells in found.above if key(cells[0]) == key(export.other_names)), found.names)
    names = [own.strip() or other.strip() for own, other in zip(found.names, above, strict=True)]
    unique = made_unique([export.sample, *names[1:]])[0]
    names = [new if old else "" for old, new in zip(names, unique, strict=True)]
    body = (row for row in found.body if not re.fullmatch(export.footers, row[1][0].strip(), re.IGNORECASE))
    layout = replace(layout, transpose=None, quantity=None, missing=tuple(sorted({*layout.missing, *export.missing})))
    note(f"{path} is read as {export.program} writes it, with a row for each sample. {export.remark}")
    return TextReader(path, names, in_blocks(body, len(names)), layout, separator, export=export)


def _as_frames(found: Found) -> Iterator[pd.DataFrame]:
    width = len(found.names)
    for numbers, cells in in_blocks(found.body, width):
        starts = np.arange(len(numbers)) * width
        yield pd.DataFrame({j: pd.array(cells.take(starts + j), TEXT) for j in range(width)}, numbers)


def _whole_to_the_end(path: Path, rows: Iterator[Row]) -> Iterator[Row]:
    """Where short rows are no sign of damage, a short last row with no line end may be."""
    row: Row = (0, ["none"])
    for row in rows:
        yield row
    with path.open("rb") as file:
        file.seek(-1, 2)
        if path.suffix.lower() != ".gz" and not row[1][-1] and file.read() not in b"\r\n\t,;\0":
            warn(f"Row {row[0]} of {path} is short and has no line end. If the file was cut short, copy it again.")
