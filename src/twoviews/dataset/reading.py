"""Files become a `Dataset`: the values, the sheet, the `Design`, and the `Plan` that says how they were read."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Self

import pandas as pd
import pyarrow as pa
from scipy import sparse

from twoviews.core.errors import InputError
from twoviews.core.matrices import dense
from twoviews.core.options import flag
from twoviews.core.progress import note, progress, quietly
from twoviews.dataset.choice import ROWS_JUDGED, Choice
from twoviews.dataset.files import CELLS, as_planned, lasting_layout, open_table
from twoviews.dataset.options import ExcludeOptions, FileOptions, ReadOptions
from twoviews.dataset.plan import IS_TEXT, LEFT_ALONE, NOTE, Column, Plan
from twoviews.dataset.sheet import check_design, design_of
from twoviews.dataset.spectra import spectral_order
from twoviews.design import Design
from twoviews.design.kinds import numbers_of
from twoviews.tables import Table, rows_where
from twoviews.tables._conventions import LOGARITHMS
from twoviews.tables._source import Chunk
from twoviews.tables.columns import match_columns
from twoviews.tables.scale import scale_of
from twoviews.tables.several import FILE, parts_of


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """A table that has been understood. Every job takes one in place of its files, with the options it was read by.

    >>> import twoviews as tv
    >>> data = tv.read(tv.simulate.assay(), batch_key="batch", order="order", qc="kind=qc")
    >>> data.values.shape, list(data.sheet), int(data.design.qc.sum())
    ((164, 60), ['sample', 'batch', 'order', 'kind', 'group'], 36)
    >>> tv.correct(data, protect="group").summary["config"]["batch_key"]
    ['batch']
    """

    source: Any  # the paths, frames or AnnData
    options: ReadOptions
    table: Table  # which reads the values in chunks, with the marks of non-detects
    design: Design
    plan: Plan

    @classmethod
    def of(cls, source: Any, options: ReadOptions, table: Table, design: Design, left_alone: dict[str, str]) -> Self:
        """With the plan of a table whose features have been chosen."""
        first = next(table.read())[:ROWS_JUDGED]
        cells = sparse.issparse(first) or table.format in CELLS
        along_axis = None if cells else spectral_order(table.features, first[:200])
        plan = Plan(
            along_axis or table.features,
            lasting_layout(table, options),
            table.n_unnamed,
            table.format,
            table.program,
            table.quantity,
            table.transposed,
            len(table),
            table.joined_by,
            "log" if table.quantity in LOGARITHMS else scale_of(first, spectrum=along_axis is not None),
            along_axis is not None,
            _roles(table.others, options, left_alone),
            list(table.layout.long),
        )
        return cls(source, options, table.selected(plan.features), design, plan)

    @property
    def sheet(self) -> pd.DataFrame:
        """Every column that is no feature, with those of the sample sheet."""
        return self.table.others

    @property
    def unnamed_columns(self) -> list[str]:
        """Those of the sheet of which no option says anything, not even `ignore`."""
        ignore = self.options.ignore
        named = {*match_columns([*self.options.named_columns(), *ignore], self.sheet.columns), FILE}
        ignored = {name for name in self.sheet if any(fnmatchcase(name, pattern) for pattern in ignore)}
        return [name for name in self.sheet if name not in named | ignored]

    @property
    def features(self) -> list[str]:
        return self.table.features

    @property
    def values(self) -> Chunk:
        """Samples × features, all in memory, and sparse if the file is."""
        return self.table.matrix()

    @property
    def name(self) -> str:
        """For a title: the name of its file."""
        return self.table.path.resolve().name

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return repr(self.plan)

    def first_rows(self, n_rows: int = 6, n_features: int = 8) -> dict[str, list[str]]:
        """The table's corner as text: every column that is no feature, the first features, and the last."""
        corner = self.sheet.iloc[:n_rows].astype("string").fillna("").to_dict("list")
        first = next(self.table.read())[:n_rows]
        values = dense(first)
        for place in sorted({*range(min(n_features - 1, len(self.features))), len(self.features) - 1}):
            corner[self.features[place]] = ["" if pd.isna(value) else f"{value:.7g}" for value in values[:, place]]
        return corner

    def with_table(self, table: Table) -> Self:
        """With the same rows, and the features of this table."""
        return replace(self, table=table, plan=replace(self.plan, features=table.features))

    def with_options(self, options: ReadOptions) -> Self:
        """With other roles for columns that are no features."""
        return self.of(self.source, options, self.table, design_of(self.table, options), self.plan.left_alone)


def read_dataset(data: Any, options: ReadOptions, earlier: Plan | None = None, **how: Any) -> Dataset:
    """`data` is what `open_tables` takes, or a `Dataset`, which is read again only if the options differ.

    A later table of a run may have any design, and the `earlier` plan settles the columns that it knows. `how` goes to
    `open_tables`.
    """
    if isinstance(data, Dataset):
        if earlier is None and data.options.reads_like(options):
            return data
        data = data.source
    choice = Choice(options, earlier)
    table = _included(open_table(data, options, choice.columns(), **how), options)
    with progress("Grouping the rows"):
        design = design_of(table, options)
    pa.default_memory_pool().release_unused()  # comparing millions of ids leaves hundreds of megabytes
    if earlier is None:
        check_design(design, options, table.others)
    if choice.reconsider(table, design):
        with quietly():  # once more, so that the columns which are now left alone stay as they were written
            table = _included(open_table(data, options, choice.columns(), **how), options)
    choice.tell(table)
    return Dataset.of(data, options, table, design, choice.certain | choice.doubtful)


def open_new(data: Any, options: FileOptions, plan: Plan, **how: Any) -> Table:
    """New rows for a run, with the features of its plan."""
    if isinstance(data, Dataset):
        data, options = data.source, replace(options, **data.options.given(FileOptions) | options.given(FileOptions))
    table = open_table(data, as_planned(data, options, plan), plan.features, plan.layout.beside, **how)
    if table.n_unnamed and plan.n_unnamed and table.n_unnamed > plan.n_unnamed:
        raise InputError(
            f"{table.path} has {table.n_unnamed:,} columns, and the fitted file had {plan.n_unnamed:,}. Without names "
            "they are matched by position, so remove the extra ones."
        )
    return table


def source_of(data: Any) -> Any:
    """The paths, frames or AnnData behind what a job was given."""
    return data.source if isinstance(data, Dataset) else data


def inputs_of(data: Any, options: ReadOptions) -> list[Any]:
    """All that a job reads, and so must not overwrite."""
    return [*parts_of(source_of(data)), options.metadata]


def with_its_options(data: Any, given: dict[str, Any]) -> dict[str, Any]:
    """A job's keywords, with those that a `Dataset` was read by where the job gives none.

    A column that was named by an option which this job lacks is still no feature.
    """
    if not isinstance(data, Dataset):
        return given
    unset = [name for name, value in given.items() if value is None or (isinstance(value, tuple) and not value)]
    earlier = data.options.given()
    merged = given | {name: earlier[name] for name in unset if name in earlier}
    if unused := [column for column, name in data.options.named_columns().items() if name not in given]:
        merged["ignore"] = [*ReadOptions.of({"ignore": merged["ignore"]}).ignore, *unused]
    return merged


def _included(table: Table, options: ReadOptions) -> Table:
    """Without the rows of `--exclude`."""
    if not (isinstance(options, ExcludeOptions) and options.exclude):
        return table
    excluded = rows_where(table.others, options.exclude)
    if excluded.all():
        raise InputError(f"--exclude {options.exclude} leaves no rows. Name only those to leave out.")
    note(f"Leaving out {excluded.sum():,} of {len(table):,} rows.")
    return table.with_rows(~excluded)


def _roles(sheet: pd.DataFrame, options: ReadOptions, left_alone: dict[str, str]) -> list[Column]:
    named = options.named_columns()
    option_of = dict(zip(match_columns(list(named), sheet.columns), named.values(), strict=True))
    first_rows, columns = sheet.iloc[:100], []
    for place, name in enumerate(sheet.columns):
        if name in option_of:
            columns.append(Column(name, option_of[name].removesuffix("_key"), f"{flag(option_of[name])} names it"))
        elif name in left_alone:
            columns.append(Column(name, LEFT_ALONE, left_alone[name]))
        else:
            columns.append(Column(name, NOTE, _why_a_note(name, first_rows.iloc[:, place], options)))
    return columns


def _why_a_note(name: str, values: pd.Series, options: ReadOptions) -> str:
    if name == FILE:
        return "it names each row's file"
    if numbers_of(values) is None:
        return IS_TEXT
    if any(fnmatchcase(name, pattern) for pattern in options.ignore):
        return "--ignore names it"
    return "it lies outside --features" if options.features else "it is an id, or describes the samples"
