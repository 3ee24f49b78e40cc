"""A spectrum as two columns of text, as nearly every instrument can export it: the axis, and the values."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from twoviews.core.errors import InputError
from twoviews.tables._numbers import MISSING, decimal_mark, parse
from twoviews.tables._rows import looks_numeric, open_file, text_encoding, text_lines
from twoviews.tables._source import Layout, check_whole
from twoviews.tables.axis import FEWEST, is_axis

OWN_SUFFIXES = (".dpt", ".xy", ".asc", ".prn")  # which no table has
SUFFIXES = (*OWN_SUFFIXES, ".txt", ".csv", ".tsv", ".tab", ".dat")

_PROBED_LINES, _PROBED_BYTES = 300, 2**16
_MANY_POINTS = 100  # enough to show a spectrum under headings that say nothing
_AXIS_HEADING = re.compile(r"wave|shift|\bnm\b|cm\W{0,2}1|1/cm|lambda|λ|ppm|freq|energy|theta|xydata", re.IGNORECASE)
_ID_HEADING = re.compile(r"[\w ]*(samples?|order|injection|index|time|day|batch|id|no|nr|number)\.?", re.IGNORECASE)


def is_text_spectrum(path: Path) -> bool:
    """Whether the file starts with pairs of numbers along an axis, under any lines about the measurement."""
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        return False
    with open_file(path, "rb") as file:
        start = file.read(_PROBED_BYTES)
    # Digits are the same in every encoding, but for the zeros between those of UTF-16.
    lines = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin-1").splitlines()
    rows = _rows(islice(lines[:-1] if len(start) == _PROBED_BYTES else lines, _PROBED_LINES))
    points = [number for number, cells in rows.items() if _is_point(cells)]
    if len(points) < max(FEWEST, sum(len(cells) > 2 and looks_numeric(cells[-1]) for cells in rows.values())):
        return False
    if len(points) < 0.9 * sum(points[0] <= number <= points[-1] for number in rows):
        return False  # as when ids are numbers, and those of the controls are words
    x = [re.sub(r"\s|[.,](?=.*[.,])", "", rows[number][0]).replace(",", ".") for number in points]
    positions = parse(pa.array(list(dict.fromkeys(x))), ".")[0]
    above = next((cells for number, cells in reversed(rows.items()) if number < points[0]), [])
    has_headings = len(above) == 2 and not looks_numeric(above[1])
    if not has_headings or _AXIS_HEADING.search(above[0]):
        return is_axis(positions)
    return is_axis(positions) and len(points) >= _MANY_POINTS and not _ID_HEADING.fullmatch(above[0])


def read_text_spectrum(path: Path, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """The axis and the values. Lines above and below the points are skipped, but a line among them is an error."""
    check_whole(path, 20 * path.stat().st_size)
    rows = _rows(text_lines(path, layout.encoding or text_encoding(path)))
    points = [number for number, cells in rows.items() if _is_point(cells)]
    if len(points) < FEWEST:
        raise InputError(f"{path} does not hold a spectrum as two columns of numbers. Export it as such.")
    cells = pa.array([cell for number in points for cell in rows[number]])
    numbers, is_word = (part.reshape(-1, 2) for part in parse(cells, layout.decimal or decimal_mark(cells, path)))
    sound = {number for number, bad in zip(points, is_word, strict=True) if not bad.any()}
    for number, row in rows.items():
        is_among_points = points[0] <= number <= points[-1] or (len(row) == 2 and looks_numeric(row[0]))
        starts_the_file = number + 1 == points[0] == 2 and len(row) == 2 and looks_numeric(row[1])
        if (is_among_points or starts_the_file) and number not in sound:
            raise InputError(
                f"Row {number} of {path} is not a pair of numbers, as the rows around it are: {' '.join(row)[:60]!r}. "
                "Repair or remove it. A file may hold only one spectrum."
            )
    x, y = numbers.T
    if np.isnan(y).all():
        raise InputError(f"The second column of {path} is empty. Export it again, with its values.")
    if not (np.diff(x) >= 0).all() and not (np.diff(x) <= 0).all():
        raise InputError(f"The axis of {path} turns back, as if it held several spectra. Give each its own file.")
    return x, y


def _rows(lines: Iterable[str]) -> dict[int, list[str]]:
    """The cells of each line that has any, by its number."""
    rows = {number: _cells(line) for number, line in enumerate(lines, 1)}
    return {number: cells for number, cells in rows.items() if cells}


def _cells(line: str) -> list[str]:
    line = line.strip()
    if re.search(r"[;\t|]", line):
        cells = re.split(r"[;\t|]", line)
    elif '"' in line:
        cells = re.findall(r'"[^"]*"|[^,]+', line)
    else:
        cells = line.split(",") if re.search(r",\s|\s,|^\S*$", line) else line.split()
    cells = [cell for cell in (cell.strip(' "') for cell in cells) if cell]
    has_no_value = len(cells) == 1 and line[-1] in ",;" and looks_numeric(cells[0])
    return [*cells, ""] if has_no_value else cells


def _is_point(cells: list[str]) -> bool:
    return len(cells) == 2 and looks_numeric(cells[0]) and (looks_numeric(cells[1]) or cells[1].lower() in MISSING)
