"""A fitted model applied to a table, chunk by chunk: its embedding or corrected rows, as frames or as a file.

The other columns pass through, and one whose name is taken, such as an old `z1`, becomes `z1_input`. An h5ad output of
an h5ad input is a copy with `obsm["X_twoviews"]`, and with the flags in `obsm` as `twoviews_t2`, `twoviews_residual`
and `twoviews_unusual`. From another format it has the features as `X` if they are Cell Ranger's or under 1 GB.

Corrected rows take the embedding's place, and are an h5ad file's `X`. They are in the features' units, or after a step
such as `snv` in that step's. For counts they are counts at the median depth, of the kept genes. A spectral run has
neither corrected rows nor flags.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from twoviews.core.errors import InputError, listing, warn
from twoviews.core.progress import note
from twoviews.dataset.files import with_progress
from twoviews.jobs.placing import Placement
from twoviews.jobs.scoring import Sample
from twoviews.tables import Table
from twoviews.tables._source import MAX_WHOLE_BYTES
from twoviews.tables.writers import OBSM_KEY, copy_h5ad, output_format, write_frames, write_h5ad

FLAGS = ["t2", "residual", "unusual"]


def embedded_frames(
    run: Any,
    table: Table,
    placement: Placement,
    *,
    corrected: bool = False,
    flag: bool = False,
    sample: Sample | None = None,
) -> Iterator[pd.DataFrame]:
    """The table's non-feature columns, then z1…zk or the corrected features, then the findings and the flags.

    A `sample` is filled on the way, as when the table is the fitted one.
    """
    if (corrected or flag) and not hasattr(run.model, "corrected"):
        raise InputError("--corrected and --flag-unusual need a linear run, and this one is spectral.")
    if corrected:
        warn(
            f"These rows are smoothed to {len(run.model.eigenvalues_)} dimensions, which shrinks real differences and "
            "invents others, so they are unfit for statistics. For a table to test, use `twoviews correct`."
        )
    if corrected and run.preprocess.steps:
        warn(f"The corrected rows are in the units that {run.preprocess.steps} gives, as that cannot be undone.")
    model, names = run.model, value_names(run, corrected)
    findings = pd.DataFrame(index=range(len(table))) if placement.findings is None else placement.findings
    others = renamed(table.others, [*names, *findings, *(FLAGS if flag else ())])
    start = n_blank = n_unusual = 0
    n_missing = np.zeros(len(run.features), int)
    with with_progress(table, "Embedding") as read:
        for raw in read():
            rows = run.preprocess.transform(raw)
            Z = placement.final(run, rows, start)
            if sample:
                sample.collect(start, rows, Z)
            values = run.preprocess.inverse_transform(Z @ model.patterns_ + model.mean_) if corrected else Z
            frame = pd.DataFrame(values, columns=names, index=range(start, start + len(values)))
            frame = frame.join(findings.iloc[start : start + len(frame)])
            if flag:
                t2, residual = model.unusual(rows)
                unusual = (t2 > model.t2_limit_) | (residual > model.residual_limit_)
                frame = frame.join(pd.DataFrame(dict(zip(FLAGS, (t2, residual, unusual), strict=True)), frame.index))
                n_unusual += unusual.sum()
            if not sparse.issparse(raw) and (missing := np.isnan(raw)).any():
                n_missing, n_blank = n_missing + missing.sum(axis=0), n_blank + missing.all(axis=1).sum()
            yield pd.concat([others.iloc[start : start + len(frame)], frame], axis=1)
            start += len(frame)
    if n_missing.any() and sample is None:
        note(f"{n_missing.sum():,} missing values are {run.preprocess.filling()}.")
        if empty := [name for name, n in zip(run.features, n_missing, strict=True) if n == start]:
            warn(f"No row has a value of {listing(empty)}. What is filled in can let nuisance through.")
    if n_blank:
        warn(f"{n_blank:,} rows have no values at all, and are embedded as the mean row.")
    if flag:
        note(
            f"{n_unusual:,} of {start:,} rows are unusual: T² above {model.t2_limit_:.3g}, or a residual above "
            f"{model.residual_limit_:.3g}."
        )


def value_names(run: Any, corrected: bool) -> list[str]:
    if corrected:
        return [run.features[j] for j in run.preprocess.kept_]
    return [f"z{j + 1}" for j in range(len(run.model.eigenvalues_))]


def renamed(others: pd.DataFrame, new: list[str]) -> pd.DataFrame:
    """With no column named as one that is about to be added."""
    taken, names = {*others.columns, *new}, {}
    for name in others.columns.intersection(new):
        names[name] = name
        while names[name] in taken:
            names[name] += "_input"
    return others.rename(columns=names) if names else others


def with_clashing(findings: pd.DataFrame, obs: pd.DataFrame) -> pd.DataFrame:
    """The columns to write into `obs`: the findings, and under new names those of its own that they would replace.

    A column that equals its finding, as after an earlier call, needs no copy.
    """
    new_names = dict(zip(obs.columns, renamed(obs, list(findings.columns)).columns, strict=True))
    columns = findings.copy()
    for name in obs.columns.intersection(findings.columns):
        own = obs[name]
        if own.astype(str).tolist() == findings[name].astype(str).tolist():
            continue
        if own.dtype != "category" and not pd.api.types.is_numeric_dtype(own):
            own = own.astype(object).astype("category")  # in which every version of AnnData writes text
        columns[new_names[name]] = own.to_numpy() if isinstance(own.dtype, np.dtype) else own.array
    return columns


def write_embedded(run: Any, table: Table, placement: Placement, out: Path, corrected: bool, flag: bool) -> None:
    frames, names = embedded_frames(run, table, placement, corrected=corrected, flag=flag), value_names(run, corrected)
    if output_format(out) != ".h5ad":
        return write_frames(frames, out, names)
    if corrected and 8 * len(table) * len(names) > MAX_WHOLE_BYTES:
        raise InputError("These corrected rows are too many to hold for h5ad. Write them as .parquet or .npy.")
    frame = pd.concat(frames)
    values, others = frame[names].to_numpy(), frame.drop(columns=names)
    if corrected:
        write_h5ad(out, others, X=values, names=names)
    elif table.format == "h5ad" and table.path.is_file():  # and not several
        flags = {f"twoviews_{name}": others[[name]].to_numpy() for name in FLAGS if flag}
        findings = None if placement.findings is None else with_clashing(placement.findings, table.others)
        copy_h5ad(table.path, out, {OBSM_KEY: values} | flags, findings)
    elif table.format == "cell_ranger" or 8 * len(table) * len(table.features) <= MAX_WHOLE_BYTES // 4:
        write_h5ad(out, others, obsm=values, X=table.matrix(), names=table.features)
    else:
        write_h5ad(out, others, obsm=values)
