"""Delimited text as numbered rows of text cells."""

import csv
import gzip
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache
from itertools import chain, islice
from pathlib import Path
from statistics import median_low
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa

from twoviews.core.errors import InputError
from twoviews.tables._source import Layout, parsing

Row = tuple[int, list[str]]  # the number that an editor or a spreadsheet shows, and the cells
Block = tuple[list[int], pa.Array]  # the numbers of some rows, and their cells end to end
# The number of a row of the file, the places of some of its cells, and the index of their values in the matrix.
RowCells = tuple[int, np.ndarray, tuple[Any, Any]]

BLOCK_CELLS = 1_000_000
_CELLS_JUDGED = 200  # of each of the first lines, to choose their separator
MAX_LINE = 50_000_000
NUMBER = r"\s*[-+−]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?\s*"
_NUMBER = re.compile(NUMBER)
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # those that Excel saves. Left free, the library reads 5 µg as Chinese.


def looks_numeric(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def in_blocks(rows: Iterator[Row], width: int) -> Iterator[Block]:
    while block := list(islice(rows, max(10, BLOCK_CELLS // width))):
        cells = pa.array(list(chain.from_iterable(cells for _, cells in block)), pa.string())
        yield [number for number, _ in block], cells


def side_by_side(left: np.ndarray, right: pa.Array) -> pa.Array:
    """The cells of a block whose rows are those of `left`, each followed by its share of `right`."""
    places = np.arange(left.size + len(right))
    order = np.hstack([places[: left.size].reshape(left.shape), places[left.size :].reshape(len(left), -1)])
    return pa.concat_arrays([pa.array(left.ravel(), pa.string()), right.cast(pa.string())]).take(order.ravel())


def open_file(path: Path, mode: str, **how: Any) -> Any:
    """`open`, through gzip if the name ends in .gz."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **how)


def text_encoding(path: Path) -> str:
    """UTF-8, UTF-16 or cp1252, judged by the first lines that are not plain ASCII."""
    with parsing(path, "text"), open_file(path, "rb") as file:
        blocks = iter(lambda: file.read(2**20) + file.readline(MAX_LINE), b"")
        block = next((block for block in blocks if not block.isascii()), b"")
    if len(block) % 2:
        block = block.removesuffix(b"\n")  # which is half a character in UTF-16
    # No limit on "mess": by the library's measure, a header of units and symbols is full of it.
    matches = charset_normalizer.from_bytes(block, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    possible = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in _ENCODINGS if name in possible), "utf_8").replace("_", "-")


def delimited_rows(path: Path, layout: Layout) -> tuple[Callable[[], Iterator[Row]], str]:
    """A function that starts a pass over the rows, and the separator between their cells."""
    csv.field_size_limit(MAX_LINE)
    encoding = layout.encoding or text_encoding(path)
    with closing(text_lines(path, encoding)) as lines:
        head = list(islice(lines, 60))
    declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None
    with parsing(path, "CSV"):
        separator = declared[1] if declared else _separator(head)

    def rows() -> Iterator[Row]:
        reader = csv.reader(text_lines(path, encoding), delimiter=separator, skipinitialspace=True, strict=True)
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

    return rows, separator


def likely_decimal(path: Path, layout: Layout, separator: str) -> str:
    """The mark of any fractions in the first rows. Failing those, semicolons go with decimal commas."""
    cells = chain.from_iterable(cells for _, cells in islice(delimited_rows(path, layout)[0](), 100))
    marks = [found[1] for cell in cells if (found := re.fullmatch(r"-?\d+([.,])\d+", cell.strip()))]
    if marks:
        return max(".,", key=marks.count)
    return "," if separator == ";" else "."


def text_lines(path: Path, encoding: str) -> Any:
    with parsing(path, "text"):
        try:
            with open_file(path, "rt", encoding=encoding, newline="") as file:
                while line := file.readline(MAX_LINE):
                    if len(line) == MAX_LINE:
                        raise InputError(f"{path} has a line of over {MAX_LINE:,} characters, which is the limit.")
                    yield line.removeprefix("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{path} is not text in the encoding {encoding.removesuffix('-sig')}. Save it as 'CSV UTF-8', or name "
                "its encoding, as in --encoding cp1251 or --encoding shift-jis."
            ) from error


def _separator(head: list[str]) -> str:
    """The one that splits off most numbers, or else most lines. Lists within cells leave a wide header whole."""
    split = {
        s: list(csv.reader((line[:20_000] for line in head), delimiter=s, skipinitialspace=True)) for s in "\t;,| "
    }

    @cache
    def merit(separator: str) -> tuple[int, int]:
        rows = [cells[:_CELLS_JUDGED] for cells in split[separator] if len(cells) > 1]
        return sum(map(looks_numeric, chain.from_iterable(rows))), len(rows)

    def spares_header(separator: str, rival: str) -> bool:
        width = median_low(map(len, split[separator]))
        header = next(cells for cells in split[separator] if len(cells) >= width)
        return width > 5 and merit(separator)[0] >= len(head) - 2 and rival not in "".join(header)

    best = max("\t;,|", key=merit)
    rival = next((other for other in "\t;," if head and other != best and spares_header(other, best)), None)
    best = rival if rival and not spares_header(best, rival) else best
    return best if merit(best)[1] > len(head) / 10 else " " if merit(" ")[0] > len(head) else ","
