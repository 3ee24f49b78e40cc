"""Open the user's table as the options say: the first time, and again as a run read it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from twoviews.core.errors import InputError
from twoviews.core.options import flag
from twoviews.core.progress import note, progress
from twoviews.dataset.options import FileOptions
from twoviews.tables import Columns, Layout, Table, open_tables
from twoviews.tables._source import Chunk, Read
from twoviews.tables.columns import match_columns
from twoviews.tables.readers import file_format
from twoviews.tables.several import parts_of

_CELLS = ("h5ad", "anndata")
_LISTS = ("samples", "missing")


def is_data(data: Any) -> bool:
    """Whether it names its columns, unlike a bare matrix."""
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
    """What carries over from the fitted file to new ones. Its `sheet` is an AnnData's layer."""
    layer = options.sheet if table.format in _CELLS else None
    transpose = True if options.samples else options.transpose
    header_row = 0 if options.header_row == 0 else None
    return replace(
        table.layout, transpose=transpose, sheet=layer, header_row=header_row, decimal=None, encoding=Layout.encoding
    )


def open_new(
    data: Any, options: FileOptions, features: list[str], layout: Layout, n_unnamed: int | None, **how: Any
) -> Table:
    """New rows for a run with these features. Its lasting layout holds where the options leave that open."""
    first = next(iter(parts_of(data)), None)
    kind = file_format(Path(first)) if isinstance(first, str | Path) else "anndata" if hasattr(first, "obs") else None
    names = ["missing"]
    if kind in _CELLS:
        names.append("sheet")
    elif isinstance(first, pd.DataFrame):  # which shows by its columns whether it has been turned already
        turned = layout.transpose and any(match_columns(features, map(str, first.columns)))
        names += [] if turned else ["transpose", "samples"]
    elif kind not in ("cell_ranger", "spectra"):
        names += ["transpose", "samples", "header_row"]
    if options.transpose is False or kind in ("npy", "npz", "idx"):
        layout = replace(layout, samples=())
    for name in names:
        if (value := getattr(layout, name)) not in (None, (), []) and getattr(options, name) in (None, ()):
            options = replace(options, **{name: value})
            if value is not False:
                shown = "" if value is True else f" {','.join(value) if name in _LISTS else value}"
                option = "--layer" if name == "sheet" else flag(name)
                note(f"Reading the new rows with {option}{shown}, as the fitted file was read.")
    table = open_table(data, options, features, layout.beside, **how)
    if table.n_unnamed and n_unnamed and table.n_unnamed > n_unnamed:
        raise InputError(
            f"{table.path} has {table.n_unnamed:,} columns, and the fitted file had {n_unnamed:,}. Without names "
            "they are matched by position, so remove the extra ones."
        )
    return table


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
