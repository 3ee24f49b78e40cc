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
from twoviews.integration.axes import Axes
from twoviews.integration.batches import Batches, term_keys
from twoviews.integration.offsets import Moves, PlateOffsets
from twoviews.integration.reference import Reference
from twoviews.linear import Stream
from twoviews.linear.stream import centred_product
from twoviews.tables import Table, group_ids, rows_where
from twoviews.tables._source import parsing
from twoviews.tables.columns import find_column, match_columns

FEWEST_ROWS = 20  # of a new batch, to learn its offsets from
LEFT_AXES = 50  # of new rows, along which a new kind is sought
NOVEL = "novel"


@dataclass(frozen=True)
class Placement:
    """What is to happen to each row of a table."""

    covariates: pd.DataFrame | None = None  # if the stored offsets are to come off
    Z: np.ndarray | None = None  # or the final embedding, where that needed all rows at once
    findings: pd.DataFrame | None = None  # further columns
    held_out: tuple[np.ndarray, np.ndarray] | None = None  # the positions and coordinates of a screen's fitted rows

    def final(self, run: Any, rows: Any, start: int) -> np.ndarray:
        """Of the preprocessed rows from this position on."""
        place = slice(start, start + rows.shape[0])
        if self.Z is not None:
            return self.Z[place]
        Z = run.model.transform(rows)
        if self.covariates is not None:
            Z = run.offsets.subtracted(Z, self.covariates.iloc[place], rows)
        if self.held_out is not None:
            positions, coordinates = self.held_out
            inside = slice(*np.searchsorted(positions, [place.start, place.stop]))
            Z[positions[inside] - start] = coordinates[inside]
        return Z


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
    run.reference = Reference.of(positions, np.vstack(parts), sides)


def stored(run: Any, others: pd.DataFrame) -> Placement:
    if run.offsets is None or not all(match_columns(run.offsets.columns_, others.columns)):
        return Placement()
    return Placement(covariates_of(others, run.offsets.columns_))


def planned(run: Any, table: Table, batch_key: Any = (), label: str | None = None, anew: bool = False) -> Placement:
    """Map the rows of new batches on to the reference, or with `anew` all rows, and compare them with it."""
    placement, asked = stored(run, table.others), bool(batch_key or label or anew)
    if run.reference is None and asked:
        raise InputError("This run keeps no reference to map on to. Fit it again: on cells, or with matched batches.")
    if not asked and run.offsets is None:
        return placement
    covariates = placement.covariates
    if covariates is None and not (asked or (run.cells and run.reference)):
        warn(
            f"{table.path} has no column {listing(run.offsets.columns_)}, so its rows get the linear map without any "
            "batch's offsets. Add it"
            + (", or name the column of new batches with --batch-key." if run.reference else ".")
        )
        return placement
    if isinstance(run.offsets, PlateOffsets) and covariates is not None and not asked:
        return Placement(Z=_levelled(run, table, covariates))

    classes = None if label is None else run._classes(label)
    known = np.zeros(len(table), bool) if covariates is None else _known(run, table, covariates)
    if run.reference is None or (known.all() and not asked):
        return placement
    columns = batch_key or (() if covariates is None else run.offsets.columns_)
    ids = group_ids(table.others, columns) if columns else pd.Series("the new rows", table.others.index)
    if ids.isna().any():
        raise InputError(f"Data row {ids.isna().argmax() + 1} has no {','.join(columns)}. Give every row a batch.")

    Z, linear, left = _projected(run, table, placement)
    novel, small, mapped, lost = np.zeros(len(Z), bool), [], [], []
    for name, own in ids.groupby(ids.to_numpy(), sort=False).indices.items():
        if known[own].all() and not ((anew or batch_key) and len(own) >= FEWEST_ROWS):
            continue
        if len(own) < FEWEST_ROWS:
            small.append(name)
        elif placed := run.reference.place(linear[own], left[own]):
            Z[own], novel[own] = placed
            mapped.append(name)
        else:
            Z[own], novel[own] = linear[own], True
            lost.append(name)
    _tell(mapped, small, lost)
    if not (label or anew or run.cells):
        return Placement(Z=Z)
    return Placement(Z=Z, findings=_findings(run.reference.compare(Z, classes), novel, label))


def namesakes(offsets: Any, covariates: pd.DataFrame, coordinates: np.ndarray) -> dict[str, np.ndarray]:
    """The rows of each batch that has a fitted one's name but not its effect, such as another folder's plate1.csv."""
    found, keys, known = {}, term_keys(covariates)[:, -1], offsets.known(covariates)
    for key, own in pd.Series(keys).groupby(keys).indices.items():
        if len(own) >= FEWEST_ROWS and known[own].all() and not offsets.is_as_fitted(coordinates[own], np.uint64(key)):
            found[" / ".join(map(str, covariates.iloc[own[0]]))] = own
    return found


def _known(run: Any, table: Table, covariates: pd.DataFrame) -> np.ndarray:
    """The rows of the fitted batches."""
    known = run.offsets.known(covariates)
    if not (isinstance(run.offsets, Moves) and known.any()):
        return known
    with with_progress(table, "Checking the batches") as read:
        coordinates = np.vstack([run.offsets.coordinates(run.preprocess.transform(raw)) for raw in read()])
    if others := namesakes(run.offsets, covariates, coordinates):
        warn(f"These batches have the names of fitted ones but other effects, so they count as new: {listing(others)}.")
        known[np.concatenate(list(others.values()))] = False
    return known


def _levelled(run: Any, table: Table, covariates: pd.DataFrame) -> np.ndarray:
    """A screen's rows. A plate is levelled by the controls that it has here, and without any by the fitted ones."""
    offsets = run.offsets
    with with_progress(table, "Levelling") as read:
        linear = np.vstack([run.model.transform(run.preprocess.transform(raw)) for raw in read()])
    try:
        control = rows_where(table.others, offsets.controls_)
    except InputError:  # this table has none
        control = np.zeros(len(table), bool)
    Z, known, unlevelled = offsets.subtracted(linear, covariates, None), offsets.known(covariates), []
    keys = term_keys(covariates)[:, -1]
    for own in pd.Series(keys).groupby(keys).indices.values():
        if control[own].any():
            Z[own] = linear[own] - offsets.share_ * linear[own][control[own]].mean(axis=0)
        elif not known[own].all():
            unlevelled.append(" / ".join(map(str, covariates.iloc[own[0]])))
    if unlevelled:
        warn(f"These new batches have no controls ({offsets.controls_}) to be levelled by: {listing(unlevelled)}.")
    return Z


def _projected(run: Any, table: Table, placement: Placement) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The embedding with the stored offsets; the linear one; and what that leaves along the rows' principal axes."""
    model, parts, start = run.model, [], 0
    with with_progress(table, "Mapping") as read:
        stream = Stream(read, len(table), len(run.preprocess.kept_), run.preprocess.transform_chunk)
        one_batch = Batches.of(pd.DataFrame({"batch": np.zeros(len(table), int)}))
        axes = Axes.of(stream, one_batch, LEFT_AXES, 0).directions
        for raw in read():
            rows = run.preprocess.transform(raw)
            linear = model.transform(rows)
            left = centred_product(rows, model.mean_, axes) - linear @ (model.patterns_ @ axes.T)
            parts.append((placement.final(run, rows, start), linear, left.astype(np.float32)))
            start += len(linear)
    Z, linear, left = map(np.vstack, zip(*parts, strict=True))
    return Z, linear, left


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
