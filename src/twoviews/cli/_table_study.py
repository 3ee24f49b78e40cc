"""A table made ready to fit: its features, their preprocessing, and what is known of the nuisance."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from twoviews.cli._table_options import NEIGHBOURS, Request
from twoviews.core.cluster import connect
from twoviews.core.errors import DataWarning, InputError, listing
from twoviews.core.progress import note, progress
from twoviews.linear import Stream
from twoviews.linear.stream import dense
from twoviews.runs import TableRun
from twoviews.tables import Columns, Layout, Table, group_ids, read_table, rows_where
from twoviews.tables._numbers import parse
from twoviews.tables._source import Chunk, Read
from twoviews.tables.columns import doubtful_features, find_column
from twoviews.tables.preprocess import Preprocess
from twoviews.tables.readers import file_format

MOST_SCORED = 5000  # rows


@dataclass
class Study:
    request: Request
    table: Table
    columns: Columns
    preprocess: Preprocess
    nuisance: dict[str, Any]  # the replicates, batch and background that an estimator's `fit` takes
    settings: dict[str, Any]  # what its constructor takes
    rank: int  # no linear embedding has more dimensions

    @property
    def labels(self) -> pd.Series | None:
        return labels_of(self.table, self.request.label)

    @contextmanager
    def stream(self, description: str) -> Iterator[Stream]:
        address = self.request.scheduler
        with (
            connect(address) if address else nullcontext() as client,
            with_progress(self.table, description) as read,
        ):
            yield Stream(read, len(self.table), len(self.preprocess.kept_), self.preprocess.transform_chunk, client)


def open_study(request: Request) -> Study:
    """Read the table, say what was taken from it, and fit the preprocessing."""
    settings: dict[str, Any] = {name: request.strength(name) for name in ("alignment", "shrinkage")}
    settings |= {"augment": request.augmentations() or None, "random_state": request.seed}
    preprocess = Preprocess(
        ",".join(request.preprocess) or None,
        standardize="auto" if request.standardize is None else request.standardize,
        counts=request.counts,
        n_genes="auto" if request.genes is None else request.genes,
    )
    preprocess.check_settings()
    named = [request.label, *request.replicates, *request.batch_key, (request.background or "").partition("=")[0]]
    columns = Columns([name.strip() for name in named if name], list(request.ignore), request.features)
    table = open_table(request, columns)
    if len(table) < 2:
        raise InputError(f"{request.data} has one row of data. If the samples are in the columns, add --transpose.")
    nuisance = _nuisance(request, table.others)
    labels_of(table, request.label)
    pa.default_memory_pool().release_unused()  # comparing millions of ids leaves hundreds of megabytes

    with with_progress(table, "Preprocessing") as read:
        preprocess.fit_chunks(read)
    if empty := [name for name, n in zip(table.features, preprocess.n_missing_, strict=True) if n == len(table)]:
        if len(empty) == len(table.features):
            raise InputError(f"{request.data} has no numbers in the columns {listing(empty)}.")
        columns = Columns(columns.named, [*columns.ignore, *empty], columns.span)
        table = table.without(empty)
        preprocess.fit_chunks(table.read)
    _describe(table, preprocess, empty)

    rank = _rank(table, preprocess)
    k = request.components or min(8, len(table) if request.method == "spectral" else rank)
    match = NEIGHBOURS if "batch" in nuisance and "replicates" not in nuisance else 0
    settings |= {"n_components": k, "match": match if request.match is None else request.match}
    return Study(request, table, columns, preprocess, nuisance, settings, rank)


def layout_of(request: Request) -> Layout:
    return Layout(**{field.name: getattr(request, field.name) for field in fields(Layout)})


def open_table(request: Request, columns: Columns | TableRun) -> Table:
    with progress(f"Reading {request.data.name}", None) as advance:
        options: dict[str, Any] = {"metadata": request.metadata, "layout": layout_of(request), "advance": advance}
        if isinstance(columns, TableRun):
            return columns._open(request.data, **options)
        return read_table(request.data, columns, **options)


def labels_of(table: Table, label: str | None) -> pd.Series | None:
    """As written, except for numbers with a decimal comma or grouped thousands, which would be taken for classes."""
    if label is None:
        return None
    labels = table.others[find_column(label, table.others.columns)]
    if table.decimal is None or not (words := labels.astype("string").fillna("")).str.contains(",").any():
        return labels
    values, text = parse(pa.array(words.to_numpy(), pa.string()), table.decimal)
    return labels if text.any() else pd.Series(values, labels.index)


def replicate_columns(request: Request, others: pd.DataFrame) -> list[str]:
    """A pattern without --replicates applies to the first non-feature column."""
    if request.replicates or request.replicates_pattern is None:
        return list(request.replicates)
    if others.columns.empty:
        raise InputError("--replicates-pattern needs a column of ids. Name it with --replicates.")
    return [others.columns[0]]


def scored_rows(n_rows: int, n_features: int, replicates: pd.Series | None) -> np.ndarray:
    """Ascending positions of a sample small enough to hold. It takes whole items, but not just a few large ones."""
    most, rng = int(np.clip(10**7 // n_features, 500, MOST_SCORED)), np.random.default_rng(0)
    turn = rng.random(n_rows)
    if replicates is not None:
        codes, items = pd.factorize(replicates)
        if len(items) * most >= 100 * n_rows:
            turn = np.where(codes < 0, turn, rng.random(len(items))[codes])
    return np.sort(np.argpartition(turn, min(most, n_rows - 1))[:most])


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


def _rank(table: Table, preprocess: Preprocess) -> int:
    """Exact for a small table, where constant or duplicate columns can bring it below the default k."""
    n, d = len(table), len(preprocess.kept_)
    if n * d * min(n, d) > 10**7:
        return min(n - 1, d)
    rows = np.vstack([dense(preprocess.transform_chunk(chunk)) for chunk in table.read()])
    rows = rows[1:] - rows[0]
    sizes = np.abs(rows).max(axis=0)
    return max(1, int(np.linalg.matrix_rank(rows / np.where(sizes > 0, sizes, 1), rtol=1e-5)))


def _nuisance(request: Request, others: pd.DataFrame) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if columns := replicate_columns(request, others):
        ids = found["replicates"] = group_ids(others, columns, request.replicates_pattern)
        name, n_missing, n_items = ",".join(columns), int(ids.isna().sum()), ids.nunique()
        if n_items == len(ids) - n_missing:
            raise InputError(
                f"No two rows share a value of {name} ({listing(ids.dropna().iloc[:3])}…), so there are no replicates. "
                "If part of the id names the item, pick it out with --replicates-pattern, such as '^(.+)_'."
            )
        if n_items == 1 and not n_missing:
            raise InputError(f"All rows have the same {name}, so all would be one item. Name the column of sample ids.")
        if n_missing:
            _warn(f"{n_missing:,} rows have no {name}, as happens under merged cells. Each counts as its own item.")
    if request.batch_key:
        ids = found["batch"] = group_ids(others, request.batch_key)
        name = ",".join(request.batch_key)
        if ids.isna().any():
            raise InputError(f"Data row {ids.isna().argmax() + 1} has no {name}. Give every row a batch.")
        if (n_batches := ids.nunique()) == len(ids):
            raise InputError(f"No two rows share a value of {name}. --batch-key names a plate, a day or an instrument.")
        if n_batches == 1:
            _warn(f"All rows have the same {name}, so there is no batch effect to measure.")
            del found["batch"]
    if request.background:
        found["background"] = rows_where(others, request.background)
    if request.label in (*columns, *request.batch_key):
        _warn(f"{request.label} is both the label and part of the design, so its scores say little.")
    return found


def _describe(table: Table, preprocess: Preprocess, empty: list[str]) -> None:
    kept = (
        f" The {len(preprocess.kept_):,} most variable are kept." if len(preprocess.kept_) < len(table.features) else ""
    )
    note(f"{len(table):,} rows. {len(table.features):,} features: {listing(table.features)}.{kept}")
    if left_out := [*table.others.columns, *(f"{name} (empty)" for name in empty)]:
        note(f"Not features: {listing(left_out, 30)}.")
    first = next(table.read())
    values = first.data if sparse.issparse(first) else first
    cells = file_format(table.path) in ("h5ad", "cell_ranger")
    if cells and not preprocess.counts and ((values >= 0) & (values == np.rint(values))).all():
        _warn("The values look like raw counts, and are not normalised for depth. If they are counts, add --counts.")
    if not (preprocess.counts or sparse.issparse(first)) and (
        doubtful := doubtful_features(table.features, first[:2000])
    ):
        _warn(
            f"These columns were taken as features, but look like ids or codes: {listing(doubtful, 12)}. "
            "If they are, leave them out with --ignore, or give the range of features with --features FIRST:LAST."
        )
    if n_missing := int(preprocess.n_missing_.sum()):
        worst = int(preprocess.n_missing_.argmax())
        note(
            f"{n_missing:,} missing values are filled with their column's mean. {table.features[worst]} lacks most: "
            f"{preprocess.n_missing_[worst]:,} of {len(table):,}."
        )


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
