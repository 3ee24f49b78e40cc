"""A table made ready to fit: its features, their preprocessing, and what is known of the nuisance."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from twoviews.core.cluster import connect
from twoviews.core.errors import InputError, listing, warn
from twoviews.core.matrices import dense
from twoviews.core.progress import note
from twoviews.dataset.files import with_progress
from twoviews.dataset.reading import Dataset, read_dataset
from twoviews.dataset.sheet import labels_of, replicate_columns
from twoviews.design import Design
from twoviews.design.confounding import PARTLY
from twoviews.jobs.options import TableOptions
from twoviews.linear import Stream
from twoviews.tables import Table
from twoviews.tables._column_moments import column_moments
from twoviews.tables.preprocess import Preprocess
from twoviews.tables.scale import wants_logarithm


@dataclass
class Prepared:
    dataset: Dataset
    preprocess: Preprocess
    nuisance: dict[str, Any]  # the keywords of an estimator's `fit`: replicates, batch and so on
    labels: pd.Series | None = None

    @property
    def table(self) -> Table:
        return self.dataset.table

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


def prepare(data: Any, options: TableOptions) -> Prepared:
    """Read the table unless it is a `Dataset`, say what was taken from it, and fit the preprocessing."""
    preprocess = Preprocess(
        ",".join(options.preprocess) or None,
        standardize="auto" if options.standardize is None else options.standardize,
        counts=options.counts,
        n_genes="auto" if options.genes is None else options.genes,
        fill=options.fill or "estimate",
    )
    preprocess.check_settings()
    dataset = read_dataset(data, options)
    table = dataset.table
    preprocess.fill = options.fill or table.usual_fill()
    if len(table) < 2:
        raise InputError(f"{table.path} has one row of data. If the samples are in the columns, add --transpose.")
    nuisance, labels = nuisance_of(dataset), labels_of(table, options.label)
    if options.label in (*replicate_columns(options, table.others), *options.batch_key):
        warn(f"{options.label} is both the label and part of the design, so its scores say little.")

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
    return Prepared(dataset.with_table(table), preprocess, nuisance, labels)


def _without_gaps(table: Table, most: float) -> Table:
    shares = column_moments(table.read())[2] / len(table)
    if shares.min() > most:
        raise InputError(f"Every feature lacks {shares.min():.1%} of its values or more. Raise --max-missing.")
    if not (dropped := [name for name, share in zip(table.features, shares, strict=True) if share > most]):
        return table
    note(f"{len(dropped):,} features lack over {most:.0%} of their values, and are left out: {listing(dropped)}.")
    return table.without(dropped)


def nuisance_of(dataset: Dataset) -> dict[str, Any]:
    """The design as the keywords of an estimator's `fit`."""
    design = dataset.design
    found: dict[str, Any] = {"replicates": design.item, "background": design.blank, "order": design.order}
    if design.item is not None and (n_missing := int(design.item.isna().sum())):
        name = ",".join(replicate_columns(dataset.options, dataset.sheet))
        warn(f"{n_missing:,} rows have no {name}, as happens under merged cells. Each counts as its own item.")
    if design.terms:
        found["batch"] = design.batch
    elif design.batches:
        warn(f"All rows have the same {','.join(design.batches)}, so there is no batch effect to measure.")
    if design.qc.any():
        found["qc"] = design.qc
    if design.protected and not design.terms and design.order is None:
        warn("--protect has no effect without batches or --order.")
    elif design.protected:
        protected = pd.DataFrame(design.protected)
        found["protect"] = protected.mask(protected == "").astype(
            dict.fromkeys(protected.select_dtypes(exclude=float), "string")
        )
        for name, values in found["protect"].items():
            _tell_apart(design, str(name), values.nunique())
    return {name: values for name, values in found.items() if values is not None}


def _tell_apart(design: Design, name: str, n_values: int) -> None:
    """Refuse a protected column that nothing tells from the nuisance. Batches within one group can be compared."""
    confounding, has_qcs = design.confounding(name), design.qc.any()
    causes = {}
    if design.terms:
        causes["batches"] = confounding.batches, has_qcs or design.finest.max() + 1 > n_values
    if confounding.order is not None:
        causes["run order"] = confounding.order, has_qcs
    for cause, (share, other_evidence) in causes.items():
        if share > 0.99 and not other_evidence:
            raise InputError(f"{name} cannot be told apart from the {cause}. Give --qc, or leave out --protect.")
        said = f"{name} is protected, and {share:.0%} of it goes with the {cause}."
        if share >= PARTLY:
            warn(f"{said} Nuisance that looks like {name} may stay.")
        else:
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
    if n_missing := int(preprocess.n_missing_.sum()):
        worst = int(preprocess.n_missing_.argmax())
        note(
            f"{n_missing:,} missing values are {preprocess.filling()}. {table.features[worst]} lacks most: "
            f"{preprocess.n_missing_[worst]:,} of {len(table):,}."
        )
