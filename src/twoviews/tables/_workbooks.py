"""Excel's workbooks: read as numbered rows of text cells, and written so that text stays text."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, Question, listing, near_misses
from twoviews.tables._rows import Row, looks_numeric
from twoviews.tables._source import OLE_START, Layout, check_whole, parsing

MAX_WORKBOOK_BYTES = 10**9  # unpacked
_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767
_MERGED = re.compile(rb'mergeCell ref="(\w+:\w+)"')
# A formula with no value after it. One whose value is the empty text has the type "str".
_UNSAVED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')
# Excel's "Strict Open XML" differs from the usual kind, as far as cells go, only in these names.
_STRICT = {
    b"http://purl.oclc.org/ooxml/spreadsheetml/main": b"http://schemas.openxmlformats.org/spreadsheetml/2006/main",
    b"http://purl.oclc.org/ooxml/officeDocument/": b"http://schemas.openxmlformats.org/officeDocument/2006/",
}


def sheet_part(path: Path, layout: Layout) -> str:
    """The name, within the workbook's archive, of the sheet that holds the table."""
    with opened_sheet(path, layout) as (_, sheet):
        return sheet._worksheet_path


@contextmanager
def opened_sheet(path: Path, layout: Layout) -> Iterator[tuple[zipfile.ZipFile, Any]]:
    """The workbook's archive, and openpyxl's view of the sheet that holds the table."""
    import openpyxl

    with parsing(path, "an xlsx workbook"), path.open("rb") as file:
        if file.read(4) == OLE_START:
            raise InputError(
                f"{path} has a password, or is in Excel's format of before 2007. Save it as .xlsx without a password."
            )
        archive = zipfile.ZipFile(file)
        check_whole(path, sum(part.file_size for part in archive.infolist()), MAX_WORKBOOK_BYTES)
        is_strict = any(name in archive.read("_rels/.rels") for name in _STRICT)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            book = openpyxl.load_workbook(_transitional(archive) if is_strict else file, read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if layout.sheet is not None and layout.sheet not in sheets:
            raise InputError(f"{path} has no sheet {layout.sheet!r}. {near_misses(layout.sheet, sheets)}")
        yield archive, sheets[layout.sheet or _only_table(path, sheets)]


def _transitional(strict: zipfile.ZipFile) -> io.BytesIO:
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as archive:
        for name in strict.namelist():
            content = strict.read(name)
            for old, new in _STRICT.items():
                content = content.replace(old, new)
            archive.writestr(name, content)
    return copy


def workbook_rows(path: Path, layout: Layout) -> Iterator[Row]:
    import openpyxl

    with opened_sheet(path, layout) as (archive, sheet):
        xml = archive.read(sheet._worksheet_path)  # openpyxl's streaming reader tells neither of these
        if unsaved := _UNSAVED.search(xml):
            raise InputError(
                f"Cell {unsaved[1].decode()} of {path} is a formula with no saved value, as when a program wrote it. "
                "Open the workbook in a spreadsheet and save it."
            )
        merged = [openpyxl.utils.range_boundaries(span.decode()) for span in _MERGED.findall(xml)]
        del xml
        yield from _filled(_sheet_rows(sheet, layout.decimal), merged, across=bool(layout.transpose))


def _sheet_rows(sheet: Any, decimal: str | None = None) -> Iterator[Row]:
    """Typed numbers get the decimal mark of those that are stored as text."""
    sheet.reset_dimensions()  # some programs store a wrong size
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        if decimal == ",":
            cells = [str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in cells]
        yield number, ["" if cell is None else str(cell) for cell in cells]


def _filled(rows: Iterator[Row], merged: list[tuple[int, ...]], across: bool) -> Iterator[Row]:
    """A cell that is merged over several samples holds for each: down the rows, or else across. A title is not."""
    starting, running = defaultdict(list), []
    for left, top, right, bottom in merged:
        if (top == bottom and left > 1) if across else left == right:
            starting[top].append((left - 1, right, bottom))
    for number, cells in rows:
        running += [(*span, cells[span[0]]) for span in starting.pop(number, ()) if span[0] < len(cells)]
        running = [span for span in running if span[2] >= number]
        for start, stop, _, value in running if any(cells) else ():
            cells += [""] * (stop - len(cells))
            cells[start:stop] = [value] * (stop - start)
        yield number, cells


def _only_table(path: Path, sheets: dict[str, Any]) -> str:
    def rank(sheet: Any) -> int:
        rows = [cells for _, cells in islice(_sheet_rows(sheet), 60) if sum(map(bool, cells)) > 1]
        return (len(rows) > 1) + (sum(map(looks_numeric, chain.from_iterable(rows))) > len(rows))

    shown = {title: sheet for title, sheet in sheets.items() if sheet.sheet_state == "visible"} or sheets
    ranks = {title: len(shown) == 1 or rank(sheet) for title, sheet in shown.items()}
    best = [title for title in ranks if ranks[title] == max(ranks.values())]
    if len(best) > 1 and ranks[best[0]]:
        raise Question(
            f"{path} has tables on several sheets: {listing(map(repr, best))}. Choose one with --sheet.",
            "Which sheet holds the measurements?",
            {title: {"sheet": title} for title in best},
        )
    return best[0]


def write_workbook(frames: Iterable[pd.DataFrame], path: Path) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)

    def cell(value: Any) -> Any:
        value = value.item() if isinstance(value, np.number | np.bool_) else value
        if isinstance(value, int | float) and abs(value) < (10**15 if isinstance(value, int) else np.inf):
            return value  # a longer whole number is an id, whose last digits Excel would lose
        if value is None or pd.isna(value) is True or (text := str(value)) == "":
            return None
        if len(text) > _MOST_CHARACTERS:
            raise InputError(f"The text {text[:30]!r}… is too long for a workbook's cell. Write .csv or .parquet.")
        typed = openpyxl.cell.WriteOnlyCell(sheet, openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.sub("\ufffd", text))
        typed.data_type = "s"  # neither a formula nor an error, whatever it starts with
        return typed

    sheet, n_rows = book.create_sheet("twoviews"), 0
    try:
        for frame in frames:
            header = [] if n_rows else [frame.columns.get_level_values(i) for i in range(frame.columns.nlevels)]
            n_rows += len(header) + len(frame)
            if n_rows > _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
                raise InputError(
                    f"A workbook holds {_MOST_ROWS:,} rows of {_MOST_COLUMNS:,} columns. Write .csv or .parquet."
                )
            for row in chain(header, frame.to_numpy(object)):
                sheet.append(list(map(cell, row)))
    finally:
        book.save(path)  # which also removes openpyxl's scratch file
