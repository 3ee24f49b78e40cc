"""A fitted run applied to a table, chunk by chunk: its embedding, corrected rows and scores."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from twoviews.cli._table_options import Request
from twoviews.cli._table_study import open_table, with_progress
from twoviews.core.errors import DataWarning, InputError, listing
from twoviews.core.progress import note
from twoviews.linear.stream import stack
from twoviews.runs import TableRun
from twoviews.tables import Layout, Table
from twoviews.tables._source import MAX_WHOLE_BYTES, Chunk
from twoviews.tables.readers import file_format
from twoviews.tables.writers import OBSM_KEY, copy_h5ad, output_format, write_frames, write_h5ad

FLAGS = ["t2", "residual", "unusual"]


@dataclass
class Sample:
    """Preprocessed rows, picked up during a pass that is made anyway."""

    positions: np.ndarray
    parts: list[Chunk] = field(default_factory=list)

    def collect(self, start: int, rows: Chunk) -> None:
        first, last = np.searchsorted(self.positions, [start, start + rows.shape[0]])
        self.parts.append(rows[self.positions[first:last] - start])

    def rows(self) -> Chunk:
        return stack(self.parts)

    def values(self, column: pd.Series) -> np.ndarray:
        return column.iloc[self.positions].astype(object).to_numpy(object, na_value=None)


def new_rows_request(run: TableRun, options: dict[str, Any]) -> Request:
    """A command's options, with the fitted file's layout where they leave it open."""
    layout, inherited = run._layout_for(options["data"]), {}
    flags = {"transpose": "--transpose", "sheet": f"--layer {layout.sheet}", "header_row": "--header-row 0"}
    for name, flag in flags.items():
        if options.get(name) is None and getattr(layout, name) is not getattr(Layout, name):
            inherited[name] = getattr(layout, name)
            note(f"Reading {options['data']} with {flag}, as the fitted file was read.")
    return Request.of(options | inherited)


def embed_table(run: TableRun, request: Request, out: Path, corrected: bool, flag: bool) -> None:
    if (corrected or flag) and not hasattr(run.model, "corrected"):
        raise InputError("--corrected and --flag-unusual need a linear run, and this one is spectral.")
    table = open_table(request, run)
    names = _value_names(run, corrected)
    if corrected and run.preprocess.steps:
        message = f"The corrected rows are in the units that {run.preprocess.steps} gives, as that cannot be undone."
        warnings.warn(message, DataWarning, stacklevel=2)
    frames = embedded_frames(run, table, corrected=corrected, flag=flag, report_missing=True)
    if output_format(out) != ".h5ad":
        write_frames(frames, out, names)
    else:
        _write_cells(table, frames, out, names, corrected, flag)
    note(f"Wrote {len(table):,} rows to {out}.")


def embedded_frames(
    run: TableRun,
    table: Table,
    *,
    corrected: bool = False,
    flag: bool = False,
    sample: Sample | None = None,
    report_missing: bool = False,
) -> Iterator[pd.DataFrame]:
    """The table's non-feature columns, then z1…zk or the corrected features, then the flags."""
    model, names = run.model, _value_names(run, corrected)
    others = _renamed(table.others, [*names, *(FLAGS if flag else ())])
    start = n_blank = n_unusual = 0
    n_missing = np.zeros(len(run.features), int)
    with with_progress(table, "Embedding") as read:
        for raw in read():
            rows = run.preprocess.transform(raw)
            if sample:
                sample.collect(start, rows)
            values = run.preprocess.inverse_transform(model.corrected(rows)) if corrected else model.transform(rows)
            frame = pd.DataFrame(values, columns=names, index=range(start, start + len(values)))
            if flag:
                t2, residual = model.unusual(rows)
                unusual = (t2 > model.t2_limit_) | (residual > model.residual_limit_)
                frame = frame.join(pd.DataFrame(dict(zip(FLAGS, (t2, residual, unusual), strict=True)), frame.index))
                n_unusual += unusual.sum()
            if not sparse.issparse(raw) and (missing := np.isnan(raw)).any():
                n_missing, n_blank = n_missing + missing.sum(axis=0), n_blank + missing.all(axis=1).sum()
            yield pd.concat([others.iloc[start : start + len(frame)], frame], axis=1)
            start += len(frame)
    if n_missing.any() and report_missing:
        note(f"{n_missing.sum():,} missing values are filled with the training means.")
        if empty := [name for name, n in zip(run.features, n_missing, strict=True) if n == start]:
            message = f"No row has a value of {listing(empty)}. The mean in its place can let nuisance through."
            warnings.warn(message, DataWarning, stacklevel=2)
    if n_blank:
        warnings.warn(f"{n_blank:,} rows have no values at all, and are embedded as the mean row.", DataWarning, 2)
    if flag:
        note(
            f"{n_unusual:,} of {start:,} rows are unusual: T² above {model.t2_limit_:.3g}, or a residual above "
            f"{model.residual_limit_:.3g}."
        )


def compare(run: TableRun, sample: Sample, labels: Any, nuisance: dict[str, Any]) -> dict[str, dict[str, float]]:
    """Scores of the run and of its PCA on the sample."""
    from twoviews.evaluate.probe import probe_scores
    from twoviews.evaluate.scores import within_share

    rows, scores = sample.rows(), {}
    items, batches = (sample.values(nuisance[key]) if key in nuisance else None for key in ("replicates", "batch"))
    for name, model in (("model", run.model), ("pca", run.baseline)):
        Z = model.transform(rows)
        found = {} if labels is None else probe_scores(Z, sample.values(labels), items)
        if labels is not None and not found and name == "model":
            message = "The label cannot be scored: it must be a quantity or have 2 to 200 classes, over several items."
            warnings.warn(message, DataWarning, stacklevel=2)
        if "linear accuracy" in found and name == "model":
            _warn_of_lone_classes(sample.values(labels), items)
        if items is not None:
            found["share within replicates"] = within_share(Z, items)
        if batches is not None:
            found["share between batches"] = 1 - within_share(Z, batches)
        scores[name] = {score: value for score, value in found.items() if np.isfinite(value)}
    return scores


def score_rows(scores: dict[str, dict[str, float]], method: str) -> list[list[Any]]:
    """A table, header first, or nothing if there are no scores."""
    shown = {"PCA": scores["pca"]} | ({} if method == "pca" else {method.replace("-", " "): scores["model"]})
    rows = [[name, *(column.get(name, "") for column in shown.values())] for name in scores["model"]]
    return [["score", *shown], *rows] if rows else []


def _warn_of_lone_classes(labels: np.ndarray, items: np.ndarray | None) -> None:
    rows = pd.DataFrame({"label": labels, "item": np.arange(len(labels)) if items is None else items}).dropna()
    if (lone := (rows.groupby("label")["item"].transform("nunique") == 1).mean()) > 0.25:
        message = f"{lone:.0%} of the scored rows are in a class of one item, which no held-out probe can predict."
        warnings.warn(message, DataWarning, stacklevel=3)


def _value_names(run: TableRun, corrected: bool) -> list[str]:
    if corrected:
        return [run.features[j] for j in run.preprocess.kept_]
    return [f"z{j + 1}" for j in range(len(run.model.eigenvalues_))]


def _renamed(others: pd.DataFrame, new: list[str]) -> pd.DataFrame:
    """With no column named as one that is about to be added."""
    taken, names = {*others.columns, *new}, {}
    for name in others.columns.intersection(new):
        names[name] = name
        while names[name] in taken:
            names[name] += "_input"
    return others.rename(columns=names) if names else others


def _write_cells(
    table: Table, frames: Iterator[pd.DataFrame], out: Path, names: list[str], corrected: bool, flag: bool
) -> None:
    if corrected and 8 * len(table) * len(names) > MAX_WHOLE_BYTES:
        raise InputError("These corrected rows are too many to hold for h5ad. Write them as .parquet or .npy.")
    frame = pd.concat(frames)
    values, others = frame[names].to_numpy(), frame.drop(columns=names)
    if corrected:
        write_h5ad(out, others, X=values, names=names)
    elif file_format(table.path) == "h5ad":
        flags = {f"twoviews_{name}": others[[name]].to_numpy() for name in FLAGS if flag}
        copy_h5ad(table.path, out, {OBSM_KEY: values} | flags)
    elif file_format(table.path) == "cell_ranger" or 8 * len(table) * len(table.features) <= MAX_WHOLE_BYTES // 4:
        write_h5ad(out, others, obsm=values, X=table.matrix(), names=table.features)
    else:
        write_h5ad(out, others, obsm=values)
