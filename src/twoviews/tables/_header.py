"""Find the table among the rows of a file: below titles and units, above totals, between empty rows and comments."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path

from twoviews.core.errors import InputError, Question, warn
from twoviews.tables._conventions import recognise
from twoviews.tables._exports import Export, LongExport
from twoviews.tables._numbers import MISSING, NONDETECT
from twoviews.tables._quantities import is_banner
from twoviews.tables._rows import Row, looks_numeric
from twoviews.tables._source import Layout, check_shape, unnamed

_SUMMARY = re.compile(r"((grand|sub) ?)?totals?|sum|summe|gesamt|mean|average|median|sd|stdev", re.IGNORECASE)
# These may also name a sample or a gene, so they count only below one of those above.
_FURTHER_SUMMARY = re.compile(
    r"%? ?(cv|rsd|st(an)?d(ard)?\W*(dev(iation)?|err(or)?)?|sem?|var(iance)?|min(imum)?|max(imum)?|range|n|count)\W*",
    re.IGNORECASE,
)
_MOST_ROWS_ABOVE = 20  # the header of a known export


@dataclass
class Found:
    number: int  # of the header's row
    names: list[str]  # "" where there is none
    body: Iterator[Row]  # each with as many cells
    above: list[Row]  # what may be annotation rows, if the samples are in the columns
    export: Export | None


def find_table(path: Path, rows: Iterable[Row], layout: Layout, ragged: bool) -> Found:
    """`ragged` says that the format leaves out a row's last empty cells, so that a short row is no sign of damage."""
    rows, above = (row for row in rows if any(map(str.strip, row[1]))), deque[Row](maxlen=40)
    for row in rows:
        if row[0] >= (layout.header_row or 0):
            break
        above.append(row)
    else:
        raise InputError(f"{path} is empty{' from that row on' if layout.header_row else ''}.")
    head = [row, *islice(rows, max(5, min(100, 1_000_000 // len(row[1]))))]

    export = None
    if layout.header_row == 0:
        number, names = 0, unnamed(max(len(cells) for _, cells in head))
    else:
        start, export = _find_header(head, list(above), layout)
        above += head[:start]
        (number, names), head = head[start], head[start + 1 :]
        if not head:
            raise InputError(f"{path} has column names but no rows of data.")
        is_long = layout.long or isinstance(export, LongExport)
        if is_long or not (layout.transpose or layout.quantity or export):
            if not layout.header_row:
                refuse_data_as_header(path, number, names, head)
            if _is_units(head):
                cause = f"Row {head.pop(0)[0]} of {path} looks like units, and is left out."
                warn(f"{cause} If it describes samples that are in the columns, add --transpose.")
        if ragged:
            names = names + [""] * (max(len(cells) for _, cells in head) - len(names))
        elif all(len(cells) == len(names) + 1 for _, cells in head) and any(cells[-1].strip() for _, cells in head):
            names = ["", *names]  # R writes no name above its row names
    width = len(names)
    check_shape(path, 0, width)
    body = _squared(path, chain(head, rows), width, ragged or bool(export and export.ragged))
    return Found(number, names, _without_totals(path, body), _describing(above, width, export), export)


def _find_header(head: list[Row], above: list[Row], layout: Layout) -> tuple[int, Export | None]:
    """The place of the header among the first rows, and the export that it is known from, if any."""
    before = [cells for _, cells in above]
    for place, (_, cells) in enumerate(head[: 1 if layout.header_row else _MOST_ROWS_ABOVE]):
        if export := recognise(cells, before):
            return place, None if layout.transpose is False else export
        before.append(cells)
    return 0 if layout.header_row else _header_index(head, bool(layout.transpose or layout.quantity)), None


def _describing(above: Iterable[Row], width: int, export: Export | None) -> list[Row]:
    """The rows above the header that reach across the columns, as titles do not, and those from a banner on."""
    rows, from_banner = [], False
    for number, cells in above:
        cells = (cells + [""] * width)[:width]
        from_banner = from_banner or is_banner(cells)
        reaches = any(map(str.strip, cells[width // 2 + 1 :])) and sum(map(bool, cells)) > (1 if export else 2)
        if reaches or from_banner:
            rows.append((number, cells))
    return rows


def _header_index(head: list[Row], transpose: bool | None) -> int:
    """The first row that spans the table. Of two such rows of text, the second if the first repeats group names."""
    filled = [sum(map(bool, map(str.strip, cells[1:]))) + 1 for _, cells in head]
    for i, ((_, cells), (_, below)) in enumerate(pairwise(head)):
        filled[i] += len(below) == len(cells) + 1 and looks_numeric(below[1]) and not looks_numeric(cells[-1])  # R's
    comment = [cells[0].startswith("#") and len(cells) != len(head[-1][1]) for _, cells in head]
    most = max(count for count, skip in zip(filled, comment, strict=True) if not skip)
    start = next(i for i, count in enumerate(filled) if count > 0.75 * most and not comment[i])
    if not transpose and start + 2 < len(head):
        upper, lower = ([cell for cell in cells if cell.strip()] for _, cells in head[start : start + 2])
        if len(set(upper)) < len(upper) and len(set(lower)) == len(lower) and not any(map(looks_numeric, lower)):
            return start + 1
    return start


def refuse_data_as_header(path: Path, number: int, names: list[str], below: list[Row]) -> None:
    """Numbers above numbers are names only if they are unlike the data: an axis in order, or whole-number ids."""
    numeric = [j for _, cells in below[-1:] for j, cell in enumerate(cells[: len(names)]) if looks_numeric(cell)]
    if not numeric or not all(looks_numeric(names[j]) or names[j].strip().lower() in MISSING for j in numeric):
        return
    if numeric == [0] and not names[0].strip():  # the row numbers that pandas and R write
        return

    def ordered(cells: list[str]) -> bool:
        values = [m[0] for j in numeric if (m := re.search(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?", cells[j]))]
        steps = [float(b.replace(",", ".")) - float(a.replace(",", ".")) for a, b in pairwise(values)]
        return len(steps) > 1 and (min(steps) > 0 or max(steps) < 0)

    def whole(cells: list[str]) -> bool:
        return all(cells[j].strip().isdigit() for j in numeric if cells[j].strip())

    data = [cells for _, cells in below if len(cells) > numeric[-1]]
    if (len(numeric) > 7 and ordered(names) and not any(map(ordered, data[:3]))) or (
        whole(names) and not any(map(whole, data))
    ):
        return
    raise Question(
        f"Row {number} of {path} holds numbers where the column names should be. If they are names, add "
        f"--header-row {number}. If the file has no names, add --header-row 0.",
        f"Does row {number} hold the names of the columns?",
        {"Yes": {"header_row": number}, "No, they have none": {"header_row": 0}},
    )


def _is_units(rows: list[Row]) -> bool:
    """Whether the first row has no number, but words above the numbers of the next two."""
    if len(rows) < 3 or any(map(looks_numeric, rows[0][1])):
        return False
    columns = zip(*(cells for _, cells in rows[:3]), strict=False)
    above = [a for a, *below in columns if any(map(looks_numeric, below)) and all(map(_is_reading, below))]
    unitless = {cell.strip() for cell in rows[0][1]} <= {"", "-"}
    return len(above) > 1 and (
        unitless or any(cell.strip().lower() not in MISSING and not _is_reading(cell) for cell in above)
    )


def _is_reading(cell: str) -> bool:
    return looks_numeric(cell) or re.match(NONDETECT, cell) is not None


def _squared(path: Path, rows: Iterable[Row], width: int, ragged: bool) -> Iterator[Row]:
    for number, cells in rows:
        if len(cells) != width:
            if cells[0].startswith("#") and not any(map(looks_numeric, cells)) and not ragged:
                continue
            if any(map(str.strip, cells[width:])) or (len(cells) < width and not ragged):
                cause = (
                    "The file is cut short, or the row is a note" if len(cells) < width else "A cell holds a separator"
                )
                raise InputError(
                    f"Row {number} of {path} has a width of {len(cells)}, and the header of {width}. {cause}: "
                    "repair or remove that row. If the header is on another row, give it with --header-row."
                )
            cells = cells[:width] + [""] * (width - len(cells))
        yield number, cells


def _without_totals(path: Path, rows: Iterable[Row]) -> Iterator[Row]:
    """Drop rows such as Total or Mean at the end, unless the same word also starts a row of data."""
    held: list[Row] = []
    among_data: set[str] = set()
    for row in rows:
        word = _first_word(row)
        is_summary = _SUMMARY.fullmatch(word) or (held and _FURTHER_SUMMARY.fullmatch(word))
        if is_summary and word not in among_data and all(word != _first_word(other) for other in held):
            held.append(row)
            continue
        if held:
            among_data.update(map(_first_word, held))
            yield from held
            held = []
        yield row
    for row in held:
        warn(f"Row {row[0]} of {path} ({_first_word(row)!r}) is a summary, and is left out.")


def _first_word(row: Row) -> str:
    return next(filter(None, map(str.strip, row[1]))).rstrip(":")
