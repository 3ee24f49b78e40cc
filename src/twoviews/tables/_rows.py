"""Delimited text and workbooks as numbered rows of text cells."""

import csv
import gzip
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError, listing, near_misses
from twoviews.tables._source import Layout, check_whole, parsing

Row = tuple[int, list[str]]  # the number that an editor or a spreadsheet shows, and the cells

MAX_LINE = 50_000_000
MAX_WORKBOOK_BYTES = 10**9  # unpacked
_NUMBER = re.compile(r"\s*[-+−]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?\s*")


def looks_numeric(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def delimited_rows(path: Path, layout: Layout) -> tuple[Iterator[Row], str]:
    """The rows, and the separator between their cells."""
    with closing(_lines(path, layout.encoding)) as lines:
        head = list(islice(lines, 60))
    declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None
    with parsing(path, "CSV"):
        separator = declared[1] if declared else _separator(head)

    def rows() -> Iterator[Row]:
        reader = csv.reader(_lines(path, layout.encoding), delimiter=separator, skipinitialspace=True, strict=True)
        number = 1 if declared else 0
        try:
            for cells in islice(reader, number, None):
                number = reader.line_num
                yield number, cells
        except csv.Error as error:
            raise InputError(
                f"Row {number + 1} of {path} has a quotation mark that does not enclose a whole cell ({error}). "
                "Repair that row; if it is the last, the file is truncated."
            ) from error

    return rows(), separator


def _lines(path: Path, encoding: str) -> Any:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with parsing(path, "text"):
        try:
            with opener(path, "rt", encoding=encoding, newline="") as file:
                while line := file.readline(MAX_LINE):
                    if len(line) == MAX_LINE:
                        raise InputError(f"{path} has a line of over {MAX_LINE:,} characters, which is the limit.")
                    yield line
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{path} is not text in the encoding {encoding.removesuffix('-sig')}. Save it as 'CSV UTF-8', or name "
                "its encoding, as in --encoding cp1252 or --encoding utf-16."
            ) from error


def _separator(head: list[str]) -> str:
    """The one that splits off most numbers; failing that, most cells on the lines where it splits off fewest."""

    def merit(separator: str) -> tuple[int, int]:
        lines = (line[:20_000] for line in head)
        rows = [cells for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True) if len(cells) > 1]
        return sum(map(looks_numeric, chain.from_iterable(rows))), len(rows)

    best = max("\t;,|", key=merit)
    return best if merit(best)[1] > len(head) / 10 else " " if merit(" ")[0] > len(head) else ","


def workbook_rows(path: Path, layout: Layout) -> Iterator[Row]:
    import openpyxl

    with parsing(path, "an xlsx workbook"), path.open("rb") as file:
        check_whole(path, sum(part.file_size for part in zipfile.ZipFile(file).infolist()), MAX_WORKBOOK_BYTES)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if layout.sheet is not None and layout.sheet not in sheets:
            raise InputError(f"{path} has no sheet {layout.sheet!r}. {near_misses(layout.sheet, sheets)}")
        yield from _sheet_rows(sheets[layout.sheet or _only_table(path, sheets)])


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs store a wrong size
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        yield number, ["" if cell is None else str(cell) for cell in cells]


def _only_table(path: Path, sheets: dict[str, Any]) -> str:
    def rank(sheet: Any) -> int:
        rows = [cells for _, cells in islice(_sheet_rows(sheet), 60) if sum(map(bool, cells)) > 1]
        return (len(rows) > 1) + (sum(map(looks_numeric, chain.from_iterable(rows))) > len(rows))

    ranks = {title: rank(sheet) for title, sheet in sheets.items()}
    best = [title for title in ranks if ranks[title] == max(ranks.values())]
    if len(best) > 1 and ranks[best[0]]:
        raise InputError(f"{path} has tables on several sheets: {listing(map(repr, best))}. Choose one with --sheet.")
    return best[0]
