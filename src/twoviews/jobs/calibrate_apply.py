"""A calibration applied to a table: each row's own answer, and warnings of what is odd about the whole."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twoviews.calibration import format1
from twoviews.calibration.model import NEW, UNNAMED, Calibration
from twoviews.calibration.outliers import differ_as_a_group
from twoviews.core.errors import listing, warn
from twoviews.core.matrices import dense
from twoviews.dataset.files import with_progress
from twoviews.tables import Table, group_ids
from twoviews.tables.columns import match_columns
from twoviews.tables.preprocess import Preprocess
from twoviews.tables.several import FILE

Model = Calibration | format1.Calibration
_SAMPLE = 200  # rows of a file or a batch, by which it is judged as a whole


@dataclass(frozen=True)
class Applied:
    frame: pd.DataFrame  # the columns that `predict` adds
    scores: list[np.ndarray]  # for each target
    batch: np.ndarray  # the position among the model's of each row's batch, or NEW
    parts: dict[str, np.ndarray]  # the rows of each batch or file of the table


def apply(model: Model, preprocess: Preprocess, batch_key: list[str], table: Table) -> Applied:
    parts, key = _parts(table, batch_key)
    named = np.full(len(table), UNNAMED)
    sampled = np.zeros(len(table), bool)
    for name, rows in parts.items():
        sampled[rows[:: 1 + len(rows) // _SAMPLE]] = True
        # Another file may have a known file's name, so only the spectra say where a file comes from.
        if name and key == batch_key and key != [FILE]:
            named[rows] = model.batches.index(name) if name in model.batches else NEW

    frames, scores, batches, residuals = [], [], [], []
    start = 0
    with with_progress(table, "Predicting") as read:
        for raw in read():
            rows_here = slice(start, start + raw.shape[0])
            start = rows_here.stop
            predicted = model.predict(*filled(preprocess, raw), named[rows_here])
            frames.append(pd.DataFrame(predicted.columns))
            scores.append(predicted.scores)
            batches.append(predicted.batch)
            residuals.append(predicted.residuals[sampled[rows_here]])
    frame = pd.concat(frames, ignore_index=True)
    applied = Applied(frame, [np.vstack(each) for each in zip(*scores, strict=True)], np.concatenate(batches), parts)

    strange = _strange_parts(applied, np.vstack(residuals), sampled)
    if isinstance(model, format1.Calibration):
        _flag_as_format_1_did(model, applied, strange)
    else:  # a batch that the run has met is no stranger, though a few standards give only a rough idea of it
        strange = [name for name in strange if named[parts[name][0]] < 0]
    _warn(model, applied, strange)
    return applied


def filled(preprocess: Preprocess, raw: Any) -> tuple[np.ndarray, np.ndarray]:
    """Raw rows as every pretreatment takes them, and the mask of their missing cells."""
    missing = np.isnan(dense(raw[:, preprocess.kept_]))
    return dense(preprocess.transform_chunk(raw.astype(np.float64, copy=False))), missing & (preprocess.fill != "low")


def _parts(table: Table, batch_key: list[str]) -> tuple[dict[str, np.ndarray], list[str] | None]:
    """The rows of each batch, or else of each file unless those are single spectra, and the columns that name them."""
    for key in filter(None, (batch_key, [FILE])):
        if all(match_columns(key, table.others.columns)):
            ids = group_ids(table.others, key).astype("string").str.removesuffix(".0").fillna("")
            if key != [FILE] or ids.value_counts().median() >= 3:
                return ids.groupby(ids, sort=False).indices, key
    return {str(table.path): np.arange(len(table))}, None


def _strange_parts(applied: Applied, residuals: np.ndarray, sampled: np.ndarray) -> list[str]:
    """The names of the parts that differ from the calibration as a whole. `residuals` are of the `sampled` rows."""
    far = applied.frame["distance"].to_numpy() > 1
    place = np.cumsum(sampled) - 1
    return [
        name
        for name, rows in applied.parts.items()
        if differ_as_a_group(residuals[place[rows[sampled[rows]]]], far[rows])
    ]


def _flag_as_format_1_did(model: format1.Calibration, applied: Applied, strange: list[str]) -> None:
    frame = applied.frame
    for name in strange:
        rows = applied.parts[name]
        frame.loc[rows[~frame["unusual"].to_numpy()[rows]], "reason"] = "is in a file that is unlike the calibration"
        frame.loc[rows, "unusual"] = True
    for each in model.predictors:
        if untested := [model.batches[b] for b in np.unique(applied.batch) if each.untested[b]]:
            warn(f"Some rows are like {listing(untested)}, where the error of {each.name} could not be measured.")


def _warn(model: Model, applied: Applied, strange: list[str]) -> None:
    frame = applied.frame
    if strange:
        warn(
            f"{listing(strange)} seems to come from an instrument that this run has not met, or to be in other units "
            "or of another material, so its intervals may not hold. For a new instrument, measure there the samples "
            "that the run's report lists, and calibrate again with them."
        )
    elif frame["unusual"].any():
        flagged = np.flatnonzero(frame["unusual"])
        commonest = frame["reason"].iloc[flagged].mode().iloc[0]
        warn(
            f"{len(flagged):,} of {len(frame):,} rows are marked as unusual: data rows {listing(flagged + 1)}. "
            f"The commonest reason is {commonest!r}."
        )
    if useless := [each.name for each in model.predictors if not each.informative]:
        warn(f"This run cannot predict {listing(useless)}: on held-out items it was no better than a constant.")
