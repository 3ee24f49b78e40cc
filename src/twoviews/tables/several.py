"""Several files as one table, on one axis, with a column that says which file a row came from.

Formats may be mixed. Features that are not on an axis are matched by name, and those that some file lacks are left out
with a warning. Another column may be in some of the files only, and the user's own `file` becomes `file_input`. A
sample sheet is joined to each file by id, or by its column `file` if that has one row for each file.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from twoviews.core.errors import InputError, listing, warn
from twoviews.core.progress import note
from twoviews.tables._source import Advance, Chunk, Layout, Read, Reader
from twoviews.tables._spectra import warn_of_mixed_units
from twoviews.tables.axis import axis_of, common_grid, describe, header_values, is_axis, refuse_other_unit, resampling
from twoviews.tables.columns import Columns, find_column, fitted_columns, match_columns
from twoviews.tables.readers import Table, read_sheet, read_table
from twoviews.tables.scale import LARGEST_LOG, scale_of

FILE = "file"


def parts_of(data: Any) -> list[Any]:
    return list(data) if isinstance(data, list | tuple) else [data]


def open_tables(
    data: Any,
    columns: Columns | Sequence[str] | None = None,
    *,
    design: Sequence[str] = (),
    layout: Layout | None = None,
    metadata: str | Path | pd.DataFrame | None = None,
    absent_as_zero: bool = False,
    partial_sheet: bool = False,
    advance: Advance = lambda rows: None,
) -> Table:
    """`read_table`, also for a list of files, whose rows follow each other in the order given.

    Several files gain the column `file`, and so does a single one if `columns` or a run's `design` names it. Spectra on
    different grids are resampled on to the coarsest, over the range that all cover. Other features are matched by name.

    >>> import twoviews as tv
    >>> from twoviews.tables import open_tables
    >>> wheat = tv.simulate.spectra(2).drop(columns="protein")
    >>> wheat.query("instrument == 'A'").to_csv("bench.csv", index=False)
    >>> wheat.query("instrument == 'B'").to_csv("field.csv", index=False)
    >>> open_tables(["bench.csv", "field.csv"]).others
       sample instrument       file
    0  S0-001          A  bench.csv
    1  S0-002          A  bench.csv
    2  S0-001          B  field.csv
    3  S0-002          B  field.csv
    """
    files = parts_of(data)
    names = _file_names(files)
    columns = Columns() if columns is None else columns
    named = list(columns.named) if isinstance(columns, Columns) else []
    alone = len(files) == 1
    if isinstance(columns, Columns):
        choice = {field.name: getattr(columns, field.name) for field in fields(Columns)}
        columns = _Choice(**choice, optional=(FILE,) if alone else (*named, *columns.ignore))
    sheet = _sheet_of_files(metadata, layout or Layout(), names)
    read = partial(
        read_table,
        layout=layout,
        metadata=metadata if sheet is None else None,
        absent_as_zero=absent_as_zero,
        partial_sheet=partial_sheet,
        advance=advance,
    )
    tables = [read(file, columns) for file in files]
    _refuse_mixed_quantities(tables, names)
    wanted = FILE in named or (FILE in design and isinstance(files[0], str | Path))
    if alone and (not wanted or FILE in tables[0].others):
        return tables[0]

    features = _shared_features(tables, names)
    if not alone and isinstance(columns, Columns) and axis_of(features) is None:
        _warn_of_mixed_scales(tables, names)
    others = _stacked([table.others for table in tables], names, on_axis=axis_of(features) is not None)
    if sheet is not None:
        others = others.merge(sheet.set_axis(names), "left", left_on=FILE, right_index=True, suffixes=("", "_sheet"))
    if isinstance(columns, Columns):
        for name in columns.ignore:
            if not any(fnmatchcase(known, name) for table in tables for known in table.others.columns):
                named.append(name)
        for name in named:
            find_column(name, others.columns)
    if all(table.format == "spectra" for table in tables):
        warn_of_mixed_units([table.others["units"].iloc[0] for table in tables], names)
    reads = [read_as(table, features) for table in tables]
    table = replace(tables[0], features=features, others=others, read=lambda: (X for read in reads for X in read()))
    table.nondetects = any(each.nondetects for each in tables)
    return table if alone else replace(table, path=Path(listing([table.path.name for table in tables], 4)))


@dataclass(frozen=True)
class _Choice(Columns):
    """For one file among several: it may lack the `optional` columns, and a span of numbers is a range of its axis."""

    optional: Sequence[str] = ()

    def choose(self, source: Reader, sheet_columns: Sequence[str] = ()) -> list[str]:
        known = [*source.columns, *sheet_columns]

        def present(name: str) -> bool:
            if name not in self.optional:
                return True
            return any(match_columns([name], known)) or any(fnmatchcase(column, name) for column in known)

        named, ignore = list(filter(present, self.named)), list(filter(present, self.ignore))
        return Columns.choose(replace(self, named=named, ignore=ignore), source, sheet_columns)

    def within(self, part: str, columns: list[str]) -> list[str]:
        ends = header_values(part.split(":"))
        if len(ends) == 2 and not np.isnan(ends).any():
            values = header_values(columns)
            inside = (ends.min() <= values) & (values <= ends.max())
            if inside.any() and is_axis(np.sort(values[~np.isnan(values)])):
                return list(compress(columns, inside))
        return super().within(part, columns)


def _refuse_mixed_quantities(tables: list[Table], names: list[str]) -> None:
    """Each export gives the best quantity that it has, and those of two files may differ."""
    example = {table.quantity: name for table, name in zip(tables, names, strict=True) if table.quantity}
    if len(example) > 1:
        kinds = "; ".join(f"{name} has {quantity}" for quantity, name in example.items())
        raise InputError(f"The files give different quantities: {kinds}. Name one that all have with --quantity.")


def _warn_of_mixed_scales(tables: list[Table], names: list[str]) -> None:
    """If the file with the smallest values has logarithms, and that with the largest has not."""
    if any(table.format not in ("text", "xlsx", "parquet", "frame") for table in tables):
        return
    levels = [np.fmax.reduce(next(table.read())[:100], axis=None) for table in tables]
    low, high = int(np.argmin(levels)), int(np.argmax(levels))
    if levels[high] > 20 * LARGEST_LOG and scale_of(next(tables[low].read())) == "log":
        warn(
            f"{names[low]} seems to hold logarithms, and {names[high]} intensities. The files are read as one table, "
            "so the result will be far off. Bring them to one scale."
        )


def _file_names(files: list[Any]) -> list[str]:
    """As short as tells them apart."""
    if not files:
        raise InputError("There is no table to read. Give one file or more.")
    if not all(isinstance(file, str | Path) for file in files):
        return [f"table {number}" for number in range(1, len(files) + 1)]
    whole = [Path(os.path.abspath(file)) for file in files]
    if repeated := [file for file, count in Counter(whole).items() if count > 1]:
        raise InputError(f"{repeated[0]} is given twice. Give each file once.")
    names = [file.name for file in whole]
    if len(set(names)) == len(names):
        return names
    root = os.path.commonpath(whole)
    return [file.relative_to(root).as_posix() for file in whole]


def _sheet_of_files(metadata: Any, layout: Layout, names: list[str]) -> pd.DataFrame | None:
    """A row for each file, if the sample sheet describes the files and not the samples in them."""
    if metadata is None or len(names) == 1:
        return None
    sheet = read_sheet(metadata, Layout(encoding=layout.encoding))
    if FILE not in sheet or (sheet := sheet.dropna(subset=FILE).drop_duplicates())[FILE].duplicated().any():
        return None
    sheet = sheet.set_index(FILE)
    keys = [name if name in sheet.index else Path(name).stem for name in names]
    if not (absent := [name for name, key in zip(names, keys, strict=True) if key not in sheet.index]):
        return sheet.loc[keys]
    if len(absent) < len(names):
        raise InputError(f"The sample sheet's column {FILE!r} lacks {listing(absent)}. Add a row for each file.")
    return None


def _shared_features(tables: list[Table], names: list[str]) -> list[str]:
    first = tables[0].features
    if all(table.features == first for table in tables):
        return first
    values = [header_values(table.features) for table in tables]
    grids = [value[~np.isnan(value)] for value in values]
    lists, on_axis = [table.features for table in tables], []
    if all(map(is_axis, grids)):
        for features, file in zip(lists, names, strict=True):
            refuse_other_unit(first, features, file, names[0])
        chosen, shared = common_grid(grids, names)
        on_axis = [lists[chosen][j] for j in np.flatnonzero(~np.isnan(values[chosen]))[shared]]
        note(f"All spectra take the grid of {names[chosen]}, as far as all reach: {describe(grids[chosen][shared])}.")
        lists = [list(compress(features, np.isnan(value))) for features, value in zip(lists, values, strict=True)]
    everywhere = lists[0]
    for features in lists[1:]:
        if resampling(everywhere, features, "") is None:
            everywhere = list(compress(everywhere, match_columns(everywhere, features)))
    if not everywhere and not on_axis:
        has = "; ".join(f"{name} has {listing(table.features, 4)}" for name, table in zip(names, tables, strict=True))
        raise InputError(f"The files share no feature, and features are matched by name: {has}. Rename them.")
    longer = [features for features in lists if len(features) > len(everywhere)]
    lost = {name: None for known in longer for name in known}
    for known in longer:
        for name in match_columns(everywhere, known):
            lost.pop(str(name), None)
    if lost:
        warn(f"{len(lost):,} features are not in every file, and are left out: {listing(lost)}.")
    return [*everywhere, *on_axis]


def read_as(table: Table, features: list[str]) -> Read:
    """The table's `read` for these features, resampled if they lie on another grid."""
    if table.features == features:
        return table.read
    if plan := resampling(features, table.features, table.path):
        columns = plan.columns
    else:
        columns = fitted_columns(features, table.features, table.path)
    places = pd.Index(table.features).get_indexer(columns)

    def read() -> Iterator[Chunk]:
        return (X[:, places] for X in table.read())

    return plan.apply(read) if plan else read


def _stacked(frames: list[pd.DataFrame], names: list[str], on_axis: bool) -> pd.DataFrame:
    """Under the spellings of the first file that has each column. Wavelengths that were not chosen are dropped."""
    known: list[str] = []
    parts = []
    for frame, name in zip(frames, names, strict=True):
        frame = frame.loc[:, np.isnan(header_values(frame.columns))] if on_axis else frame
        frame = frame.rename(columns={FILE: f"{FILE}_input"})
        frame = frame.rename(columns=dict(zip(match_columns(known, frame.columns), known, strict=True)))
        known += [column for column in frame.columns if column not in known]
        parts.append(frame.assign(**{FILE: name}))
    # A format with types may hold as a number the id that another holds as text.
    mixed = [name for name in known if len({is_numeric_dtype(part[name]) for part in parts if name in part}) > 1]
    parts = [part.astype({name: "string" for name in mixed if name in part}) for part in parts]
    return pd.concat(parts, ignore_index=True)[[*known, FILE]]
