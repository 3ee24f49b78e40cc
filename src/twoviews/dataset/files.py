"""Open the user's table as the options say: the first time, and again as a run read it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from twoviews.core.errors import InputError
from twoviews.core.options import flag
from twoviews.core.progress import note, progress
from twoviews.dataset.options import FileOptions
from twoviews.dataset.plan import Plan
from twoviews.tables import Columns, Layout, Table, open_tables
from twoviews.tables._source import Chunk, Read, parsing
from twoviews.tables.columns import match_columns
from twoviews.tables.readers import file_format
from twoviews.tables.several import parts_of

CELLS = ("h5ad", "anndata", "cell_ranger")  # the formats that hold them
_LISTS = ("samples", "long", "missing")
_ORIENTATION = ("transpose", "samples", "long", "quantity")
_CARRIED = {
    "text": (*_ORIENTATION, "header_row", "decimal", "encoding"),
    "xlsx": (*_ORIENTATION, "header_row", "decimal"),
    "parquet": _ORIENTATION,
    "frame": _ORIENTATION,
    **dict.fromkeys(["npy", "npz", "idx"], ("transpose",)),
}
Given = TypeVar("Given", bound=FileOptions)


def is_data(data: Any) -> bool:
    """Whether it names its columns, unlike a bare matrix."""
    if hasattr(data, "plan"):
        return True
    return all(isinstance(part, str | Path | pd.DataFrame) or hasattr(part, "var_names") for part in parts_of(data))


def open_table(
    data: Any, options: FileOptions, columns: Columns | Sequence[str], beside: Sequence[str] = (), **how: Any
) -> Table:
    if not is_data(data):
        raise InputError(f"The data must be a path, a frame, an AnnData or a list of those, not {type(data).__name__}.")
    given: dict[str, Any] = options.given(FileOptions)
    given |= {name: tuple(map(str, getattr(options, name))) for name in _LISTS}
    layout = Layout(**{each.name: given[each.name] for each in fields(Layout) if each.name in given}, beside=beside)
    with progress("Reading") as advance:
        return open_tables(data, columns, metadata=options.metadata, layout=layout, advance=advance, **how)


def lasting_layout(table: Table, options: FileOptions) -> Layout:
    """What carries over from the fitted file to later ones: what the user said, and not what was worked out.

    The quantity does carry over, so that no later file gives another in its place.
    """
    return replace(
        table.layout,
        transpose=True if options.samples else options.transpose,
        header_row=0 if options.header_row == 0 else None,
        long=tuple(options.long),
        sheet=options.sheet,
        decimal=options.decimal,
        encoding=options.encoding,
    )


def as_planned(data: Any, options: Given, plan: Plan) -> Given:
    """The options for a later file: the plan's layout holds where they leave it open, and where it can apply."""
    carried = {}
    for name in _applicable(parts_of(data)[0], options, plan) if parts_of(data) else ():
        value = getattr(plan.layout, name)
        if value in (None, ()) or getattr(options, name) not in (None, ()):
            continue
        carried[name] = value
        if value is not False:
            shown = "" if value is True else " " + (",".join(value) if isinstance(value, tuple) else str(value))
            option = "--layer" if name == "sheet" and plan.format != "xlsx" else flag(name)
            note(f"Reading the new rows with {option}{shown}, as the fitted file was read.")
    return replace(options, **carried)


def _applicable(file: Any, options: FileOptions, plan: Plan) -> list[str]:
    """The fields of the plan's layout that mean the same in this file."""
    if isinstance(file, pd.DataFrame):
        was_pivoted = plan.layout.transpose or plan.transposed or plan.long
        in_rows = was_pivoted and any(match_columns(plan.features, map(str, file.columns)))
        kind = "frame with samples in rows" if in_rows else "frame"
    else:
        kind = (file_format(Path(file)) or "") if isinstance(file, str | Path) else "anndata"
    names = ["missing", *_CARRIED.get(kind, ())]
    if options.transpose is False:
        names = [name for name in names if name not in _ORIENTATION]
    fitted_kind = plan.format or "anndata"  # earlier formats kept a sheet only if it was a layer
    if {kind, fitted_kind} <= {"h5ad", "anndata"} or (
        kind == fitted_kind and _has_sheet(file, kind, plan.layout.sheet)
    ):
        names.append("sheet")
    return names


def _has_sheet(path: Path, kind: str, sheet: str | None) -> bool:
    """A later workbook may have its one table under another name."""
    if sheet is None or kind != "xlsx" or not Path(path).is_file():
        return kind == "npz"
    with parsing(path, "an xlsx workbook"), pd.ExcelFile(path, engine="openpyxl") as book:
        return sheet in book.sheet_names


@contextmanager
def with_progress(table: Table, description: str) -> Iterator[Read]:
    """The table's `read`, with a bar that starts again at each pass."""
    with progress(description, len(table)) as advance:
        shown = 0

        def read() -> Iterator[Chunk]:
            nonlocal shown
            done = 0
            for chunk in table.read():
                yield chunk
                done += chunk.shape[0]
                advance(done - shown)
                shown = done

        yield read
