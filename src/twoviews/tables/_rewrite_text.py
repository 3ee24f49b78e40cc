"""Copy a delimited file with new numbers in some of its cells.

Everything else keeps its bytes: titles, quotes, padding, line ends, the encoding and its byte-order mark. The one
exception is text that a spreadsheet would run as a formula, which gets an apostrophe before it.
"""

import codecs
import csv
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from twoviews.tables._origin import Edit
from twoviews.tables._rows import open_file

# Numbers, and dashes that stand for "none", start with a sign too.
_HARMLESS = r"[-+](?:[\d.,'’ \xa0\u202f]*\d[.,]?(?:e[-+]?\d+)?%?|nan|inf|infinity|[-+]*)"
_FORMULA = re.compile(rf"""(?i)\s*"?(?=\s*[=+\-@])(?!\s*{_HARMLESS}\s*"?\s*$)""")


def rewrite_text(
    source: Path, target: Path, edits: Iterable[Edit], *, separator: str, encoding: str, decimal: str
) -> None:
    """`edits` come in the order of their rows."""
    encoding = _exact_encoding(source, encoding)
    # A quick test of a whole row, for a cell that starts with a sign and is not plainly a number.
    mark = re.escape(separator)
    number = rf"[\d{decimal if decimal != separator else ''}]+(?:[eE][-+]?\d+)?{mark}"
    doubtful_sign = re.compile(rf'{mark}[\s"]*(?:[=@]|[-+](?!{number}))')
    pending = iter(edits)
    edit = next(pending, None)
    with (
        open_file(source, "rt", encoding=encoding, newline="") as lines,
        open_file(target, "wt", encoding=encoding, newline="") as file,
    ):
        if lines.read(1) == "\ufeff":
            file.write("\ufeff")
        else:
            lines.seek(0)
        for row_number, record in _records(lines, separator):
            row = record.rstrip("\r\n")
            cells = _split(row, separator)
            if doubtful_sign.search(f"{separator}{row}{separator}"):
                cells = list(map(_inert, cells))
            if edit is not None and edit[0] == row_number:
                _put(cells, edit[1].tolist(), _written(edit[2], separator, decimal))
                edit = next(pending, None)
            file.write(separator.join(cells) + record[len(row) :])


def _exact_encoding(path: Path, encoding: str) -> str:
    """The codec that takes a byte-order mark for a character, and so writes the bytes that it read."""
    name = codecs.lookup(encoding).name
    if name in ("utf-16", "utf-32"):
        with open_file(path, "rb") as file:
            return f"{name}-le" if file.read(2) == codecs.BOM_UTF16_LE else f"{name}-be"
    return name.removesuffix("-sig")


def _records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, str]]:
    """Each row as it is written, with the number that the reader gave it. Quotes may hold several lines."""
    taken: list[str] = []

    def noted() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line if '"' in line else "\n"  # only quotes decide where a row ends

    reader = csv.reader(noted(), delimiter=separator, skipinitialspace=True)
    for _ in reader:
        yield reader.line_num, "".join(taken)
        taken.clear()


def _split(row: str, separator: str) -> list[str]:
    """The cells with their quotes and padding, so that joining them gives the row."""
    if '"' not in row and separator != " ":
        return row.split(separator)
    mark = re.escape(separator)
    return re.findall(rf'( *(?:"[^"]*")*[^{mark}]*){mark}', row + separator)


def _inert(cell: str) -> str:
    found = _FORMULA.match(cell)
    return f"{cell[: found.end()]}'{cell[found.end() :]}" if found else cell


def _written(values: np.ndarray, separator: str, decimal: str) -> list[str]:
    """In the fewest digits that read back as the same numbers."""
    gap = "NA" if separator == " " else ""
    numbers = [gap if math.isnan(value) else repr(value).removesuffix(".0") for value in values.tolist()]
    if decimal == ".":
        return numbers
    numbers = [number.replace(".", decimal) for number in numbers]
    return [f'"{number}"' if separator in number else number for number in numbers]


def _put(cells: list[str], places: list[int], numbers: list[str]) -> None:
    """Each number takes over the quotes and the padding of its cell."""
    cells += [""] * (max(places) + 1 - len(cells))  # some programs leave out a row's last empty cells
    for place, number in zip(places, numbers, strict=True):
        old = cells[place]
        bare = old.strip(' "')
        if bare and bare != old and not number.startswith('"'):
            number = old.replace(bare, number, 1)
        cells[place] = number
