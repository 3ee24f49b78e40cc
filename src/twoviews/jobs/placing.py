"""From the linear embedding of a table to its final one: stored offsets for known batches, and new ones for others."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, listing, near_misses, require, warn
from twoviews.core.progress import note
from twoviews.dataset.files import with_progress
from twoviews.integration.batches import Batches
from twoviews.integration.integrate import Axes
from twoviews.integration.reference import Reference
from twoviews.linear import Stream
from twoviews.tables import Table, group_ids
from twoviews.tables._source import parsing
from twoviews.tables.columns import find_column, match_columns

FEWEST_ROWS = 20  # of a new batch, to learn its offsets from
NOVEL = "novel"


@dataclass(frozen=True)
class Placement:
    """What is to happen to each row of a table."""

    covariates: pd.DataFrame | None = None  # if the stored offsets are to come off
    Z: np.ndarray | None = None  # or the final embedding, where that needed all rows at once
    findings: pd.DataFrame | None = None  # further columns

    def final(self, run: Any, rows: Any, start: int) -> np.ndarray:
        """Of the preprocessed rows from this position on."""
        place = slice(start, start + rows.shape[0])
        if self.Z is not None:
            return self.Z[place]
        Z = run.model.transform(rows)
        return Z if self.covariates is None else run.offsets.subtracted(Z, self.covariates.iloc[place])


def covariates_of(others: pd.DataFrame, columns: Any) -> pd.DataFrame:
    return pd.DataFrame({find_column(name, others.columns): group_ids(others, [name]) for name in columns})


def representation(cells: Any, name: str) -> Any:
    """An AnnData whose values are this entry of `obsm`."""
    anndata = require("anndata", "cells")
    if isinstance(cells, str | Path) and Path(cells).suffix == ".h5ad":
        with parsing(Path(cells), "an h5ad file"):
            cells = anndata.read_h5ad(cells, backed="r")
    if name not in (entries := getattr(cells, "obsm", {})):
        raise InputError(f"The cells have no obsm[{name!r}], which use_rep names. {near_misses(name, entries)}")
    values = entries[name]
    return anndata.AnnData(values.to_numpy() if hasattr(values, "iloc") else values, obs=cells.obs.copy())


def keeping_reference(
    run: Any, others: pd.DataFrame, sides: Any, frames: Iterator[pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    """The frames of the fitted rows. Once they have passed, the run has its reference."""
    positions, parts = Reference.chosen(len(others)), []
    for frame in frames:
        parts.append(frame.iloc[frame.index.isin(positions), others.shape[1] :].to_numpy())
        yield frame
    run.reference = Reference.of(positions, np.vstack(parts), others, sides)


def stored(run: Any, others: pd.DataFrame) -> Placement:
    if run.offsets is None or not all(match_columns(run.offsets.columns_, others.columns)):
        return Placement()
    return Placement(covariates_of(others, run.offsets.columns_))


def planned(run: Any, table: Table, batch_key: Any = (), label: str | None = None, anew: bool = False) -> Placement:
    """Map the rows of new batches on to the reference, or with `anew` all rows, and compare them with it."""
    placement, asked = stored(run, table.others), bool(batch_key or label or anew)
    if run.reference is None:
        if asked:
            raise InputError(
                "This run keeps no reference to map on to. Fit it again: on cells, or with matched batches."
            )
        return placement
    if label is not None and label not in run.reference.labels_:
        raise InputError(
            f"The fitted rows have no column of classes {label!r}. {near_misses(label, run.reference.labels_)}"
        )
    covariates = placement.covariates
    known = np.zeros(len(table), bool) if covariates is None else run.offsets.known(covariates)
    if not asked and (run.offsets is None or known.all()):
        return placement
    if not (asked or run.cells or covariates is not None):
        warn(
            f"{table.path} has no column {listing(run.offsets.columns_)}, so its rows get the linear map without any "
            "batch's offsets. Add it, or name the column of new batches with --batch-key."
        )
        return placement

    linear, left = _projected(run, table)
    Z = linear.copy() if covariates is None else run.offsets.subtracted(linear, covariates)
    columns = batch_key or (() if covariates is None else run.offsets.columns_)
    ids = group_ids(table.others, columns) if columns else pd.Series("the new rows", table.others.index)
    if ids.isna().any():
        raise InputError(f"Data row {ids.isna().argmax() + 1} has no {','.join(columns)}. Give every row a batch.")
    novel, small, mapped, lost = np.zeros(len(Z), bool), [], [], []
    for name, own in ids.groupby(ids.to_numpy(), sort=False).indices.items():
        if known[own].all() and not ((anew or batch_key) and len(own) >= FEWEST_ROWS):
            continue
        if len(own) < FEWEST_ROWS:
            small.append(name)
        elif placed := run.reference.place(linear[own], left[own]):
            Z[own], novel[own] = placed[0], ~placed[1]
            mapped.append(name)
        else:
            novel[own] = True
            lost.append(name)
    _tell(mapped, small, lost)
    if not (label or anew or run.cells):
        return Placement(Z=Z)
    return Placement(Z=Z, findings=_findings(run.reference.compare(Z, label), novel, label))


def _projected(run: Any, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The linear embedding, and what it leaves of the rows along their own principal axes."""
    model, parts = run.model, []
    with with_progress(table, "Mapping") as read:
        stream = Stream(read, len(table), len(run.preprocess.kept_), run.preprocess.transform_chunk)
        V = Axes.of(stream, Batches.of(pd.DataFrame({"batch": np.zeros(len(table), int)})), 50, 0).V
        for raw in read():
            rows = run.preprocess.transform(raw)
            parts.append((Z := model.transform(rows), (rows @ V.T - Z @ (model.patterns_ @ V.T)).astype(np.float32)))
    linear, left = map(np.vstack, zip(*parts, strict=True))
    return linear, left


def _findings(found: pd.DataFrame, novel: np.ndarray, label: str | None) -> pd.DataFrame:
    novel = novel | found["far"].to_numpy()
    if novel.any():
        note(f"{novel.sum():,} of {len(novel):,} rows are of a kind that the fitted rows seem to lack.")
    votes = (
        {f"{label}_predicted": found["predicted"], f"{label}_confidence": found["confidence"] * ~novel} if label else {}
    )
    return pd.DataFrame(votes | {NOVEL: novel})


def _tell(mapped: list[Any], small: list[Any], lost: list[Any]) -> None:
    if mapped:
        note(f"Mapped on to the fitted rows, which stay where they are: {listing(mapped)}.")
    if small:
        warn(f"A new batch needs {FEWEST_ROWS} rows to be corrected. These get the linear map alone: {listing(small)}.")
    if lost:
        warn(
            f"For {listing(lost)}, these data cannot tell the batch from the type: no population can be recognised "
            "among the fitted rows. They get the linear map alone."
        )
