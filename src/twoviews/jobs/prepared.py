"""A table made ready to fit: its features, their preprocessing, and what is known of the nuisance."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from twoviews.core.cluster import connect
from twoviews.core.errors import InputError, listing, warn
from twoviews.core.progress import note, progress
from twoviews.dataset.options import NuisanceOptions
from twoviews.design.confounding import PARTLY, share_explained
from twoviews.jobs.design import order_of, protected_of, replicate_columns
from twoviews.jobs.options import TableOptions
from twoviews.jobs.reading import open_table, with_progress
from twoviews.linear import Stream
from twoviews.linear.stream import dense
from twoviews.tables import Columns, Table, group_ids, rows_where
from twoviews.tables._column_moments import column_moments
from twoviews.tables.columns import doubtful_features, find_column
from twoviews.tables.groups import label_values, refuse_quantity
from twoviews.tables.preprocess import Preprocess
from twoviews.tables.scale import wants_logarithm


@dataclass
class Prepared:
    table: Table
    preprocess: Preprocess
    nuisance: dict[str, Any]  # the keywords of an estimator's `fit`: replicates, batch and so on
    labels: pd.Series | None = None

    @contextmanager
    def stream(self, description: str, scheduler: str | None = None) -> Iterator[Stream]:
        """The preprocessed rows."""
        with (
            connect(scheduler) if scheduler else nullcontext() as client,
            with_progress(self.table, description) as read,
        ):
            yield Stream(read, len(self.table), len(self.preprocess.kept_), self.preprocess.transform_chunk, client)

    def rank(self) -> int:
        """Exact for a small table, where constant or duplicate columns can bring it below the default k."""
        n, d = len(self.table), len(self.preprocess.kept_)
        if n * d * min(n, d) > 10**7:
            return min(n - 1, d)
        rows = np.vstack([dense(self.preprocess.transform_chunk(chunk)) for chunk in self.table.read()])
        rows = rows[1:] - rows[0]
        sizes = np.abs(rows).max(axis=0)
        return max(1, int(np.linalg.matrix_rank(rows / np.where(sizes > 0, sizes, 1), rtol=1e-5)))


def open_chosen(data: Any, options: TableOptions, **how: Any) -> Table:
    named = [name.strip() for name in [options.label, *options.design_columns()] if name]
    return open_table(data, options, Columns(named, list(options.ignore), options.features), **how)


def prepare(data: Any, options: TableOptions, opened: Table | None = None) -> Prepared:
    """Read the table unless it is `opened`, say what was taken from it, and fit the preprocessing."""
    preprocess = Preprocess(
        ",".join(options.preprocess) or None,
        standardize="auto" if options.standardize is None else options.standardize,
        counts=options.counts,
        n_genes="auto" if options.genes is None else options.genes,
        fill=options.fill or "estimate",
    )
    preprocess.check_settings()
    table = opened or open_chosen(data, options)
    preprocess.fill = options.fill or table.usual_fill()
    if len(table) < 2:
        raise InputError(f"{table.path} has one row of data. If the samples are in the columns, add --transpose.")
    with progress("Grouping the rows"):
        nuisance, labels = nuisance_of(table, options), labels_of(table, options.label)
    if options.label in (*replicate_columns(options, table.others), *options.batch_key):
        warn(f"{options.label} is both the label and part of the design, so its scores say little.")
    pa.default_memory_pool().release_unused()  # comparing millions of ids leaves hundreds of megabytes

    if options.max_missing is not None:
        table = _without_gaps(table, options.max_missing)
    with with_progress(table, "Preprocessing") as read:
        preprocess.fit_chunks(read, table.features)
    if empty := [name for name, n in zip(table.features, preprocess.n_missing_, strict=True) if n == len(table)]:
        if len(empty) == len(table.features):
            raise InputError(f"{table.path} has no numbers in the columns {listing(empty)}.")
        table = table.without(empty)
        preprocess.fit_chunks(table.read, table.features)
    _describe(table, preprocess, empty)
    return Prepared(table, preprocess, nuisance, labels)


def _without_gaps(table: Table, most: float) -> Table:
    shares = column_moments(table.read())[2] / len(table)
    if shares.min() > most:
        raise InputError(f"Every feature lacks {shares.min():.1%} of its values or more. Raise --max-missing.")
    if not (dropped := [name for name, share in zip(table.features, shares, strict=True) if share > most]):
        return table
    note(f"{len(dropped):,} features lack over {most:.0%} of their values, and are left out: {listing(dropped)}.")
    return table.without(dropped)


def labels_of(table: Table, label: str | None) -> pd.Series | None:
    return (
        None if label is None else label_values(table.others[find_column(label, table.others.columns)], table.decimal)
    )


def nuisance_of(table: Table, options: NuisanceOptions) -> dict[str, Any]:
    others = table.others
    found: dict[str, Any] = {}
    if columns := replicate_columns(options, others):
        ids = found["replicates"] = group_ids(others, columns, options.replicates_pattern)
        name, n_missing, n_items = ",".join(columns), int(ids.isna().sum()), ids.nunique()
        if n_items == len(ids) - n_missing:
            raise InputError(
                f"No two rows share a value of {name} ({listing(ids.dropna().iloc[:3])}…), so there are no replicates. "
                "If part of the id names the item, pick it out with --replicates-pattern, such as '^(.+)_'."
            )
        if n_items == 1 and not n_missing:
            raise InputError(f"All rows have the same {name}, so all would be one item. Name the column of sample ids.")
        if n_missing:
            warn(f"{n_missing:,} rows have no {name}, as happens under merged cells. Each counts as its own item.")
    if options.batch_key:
        ids = found["batch"] = group_ids(others, options.batch_key)
        name = ",".join(options.batch_key)
        if ids.isna().any():
            raise InputError(f"Data row {ids.isna().argmax() + 1} has no {name}. Give every row a batch.")
        if (n_batches := ids.nunique()) == len(ids):
            raise InputError(f"No two rows share a value of {name}. --batch-key names a plate, a day or an instrument.")
        for column in options.batch_key:
            refuse_quantity(others, column)
        if n_batches == 1:
            warn(f"All rows have the same {name}, so there is no batch effect to measure.")
            del found["batch"]
    if options.background:
        found["background"] = rows_where(others, options.background)
    return found | _along_the_run(table, options, found.get("batch"))


def _along_the_run(table: Table, options: NuisanceOptions, batch: pd.Series | None) -> dict[str, Any]:
    """The run order, the QCs, and what the batches and the drift must leave alone."""
    found: dict[str, Any] = {"order": order_of(table, options.order)} if options.order else {}
    qc = rows_where(table.others, options.qc) if options.qc else np.zeros(len(table), bool)
    if options.protect and batch is None and not options.order:
        warn("--protect has no effect without batches or --order.")
    elif options.protect:
        found["protect"] = protected_of(table, options.protect, ~qc)
        for name, values in found["protect"].items():
            if batch is not None:  # several batches within one group can still be compared
                _tell_apart(values, name, batch, "batches", bool(qc.any()) or batch.nunique() > values.nunique())
            if options.order:
                stretches = pd.qcut(found["order"], min(20, max(len(table) // 4, 2)), False, duplicates="drop")
                _tell_apart(values, name, stretches, "run order", bool(qc.any()))
    return found | ({"qc": qc} if options.qc else {})


def _tell_apart(values: pd.Series, name: object, groups: Any, cause: str, other_evidence: bool) -> None:
    share = share_explained(values, groups)
    if share > 0.99 and not other_evidence:
        raise InputError(f"{name} cannot be told apart from the {cause}. Give --qc, or leave out --protect.")
    said = f"{name} is protected, and {share:.0%} of it goes with the {cause}."
    if share >= PARTLY:
        return warn(f"{said} Nuisance that looks like {name} may stay.")
    note(said)


def _describe(table: Table, preprocess: Preprocess, empty: list[str]) -> None:
    kept = (
        f" The {len(preprocess.kept_):,} most variable are kept." if len(preprocess.kept_) < len(table.features) else ""
    )
    note(f"{len(table):,} rows. {len(table.features):,} features: {listing(table.features)}.{kept}")
    if left_out := [*table.others.columns, *(f"{name} (empty)" for name in empty)]:
        note(f"Not features: {listing(left_out, 30)}.")
    first = next(table.read())
    values = first.data if sparse.issparse(first) else first
    cells = table.format in ("h5ad", "anndata", "cell_ranger")
    if cells and not preprocess.counts and ((values >= 0) & (values == np.rint(values))).all():
        warn("The values look like raw counts, and are not normalised for depth. If they are counts, add --counts.")
    elif not (preprocess.counts or sparse.issparse(first)) and wants_logarithm(first, table.features, preprocess.steps):
        warn("The values look like raw intensities, which vary by a share of their level. Consider --preprocess log2.")
    if not (preprocess.counts or sparse.issparse(first)) and (
        doubtful := doubtful_features(table.features, first[:2000])
    ):
        warn(
            f"These columns were taken as features, but look like ids or codes: {listing(doubtful, 12)}. "
            "If they are, leave them out with --ignore, or give the range of features with --features FIRST:LAST."
        )
    if n_missing := int(preprocess.n_missing_.sum()):
        worst = int(preprocess.n_missing_.argmax())
        note(
            f"{n_missing:,} missing values are {preprocess.filling()}. {table.features[worst]} lacks most: "
            f"{preprocess.n_missing_[worst]:,} of {len(table):,}."
        )
