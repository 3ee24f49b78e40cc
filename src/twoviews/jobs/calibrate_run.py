"""The run of `calibrate`, and `twoviews predict`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from twoviews.calibration.familiar import is_strange
from twoviews.calibration.figures import figures
from twoviews.calibration.model import Calibration
from twoviews.calibration.targets import Target
from twoviews.core import storage
from twoviews.core.errors import InputError, listing, warn
from twoviews.core.files import write_text
from twoviews.core.options import flag
from twoviews.core.summary import MODEL, REPORT, plain
from twoviews.dataset.files import is_data, with_progress
from twoviews.dataset.options import FileOptions
from twoviews.dataset.plan import Plan
from twoviews.dataset.reading import open_new
from twoviews.dataset.sheet import labels_of
from twoviews.jobs.run import Run
from twoviews.jobs.table_run import indexed_as
from twoviews.linear.stream import dense
from twoviews.tables import Table, group_ids, write_table
from twoviews.tables.columns import match_columns
from twoviews.tables.preprocess import Preprocess
from twoviews.tables.several import FILE

HELD_OUT = "held_out.csv"
_SAMPLE = 200  # rows of a file or a batch, by which its instrument is judged


@dataclass(repr=False)
class CalibrationRun(Run):
    """What `calibrate` learned. New data is a path, a frame or a list of them. Other grids are resampled.

    >>> import twoviews as tv
    >>> run = tv.calibrate(tv.simulate.spectra(40), target="protein", replicates="sample", batch_key="instrument")
    >>> new = tv.simulate.spectra(2, seed=3)
    >>> run.transform(new).ravel().round(1), new["protein"].tolist()
    (array([15.8, 15.7,  8.6,  8.8]), [15.84, 15.84, 8.49, 8.49])
    >>> print(run.summary["verdict"])
    protein is predicted with an RMSEP of 0.268 on A and 0.241 on B.
    """

    plan: Plan  # by which it reads new files
    preprocess: Preprocess  # what comes before every pretreatment: logarithms, and the filling of gaps
    model: Calibration
    batch_key: list[str]
    summary: dict[str, Any] = field(default_factory=dict)
    # What a run that was fitted without a folder holds in its place.
    _frame: pd.DataFrame | None = field(default=None, init=False, compare=False)

    @property
    def features(self) -> list[str]:
        """The columns that it needs."""
        return self.plan.features

    def predict(self, X: Any, /, **given: Any) -> pd.DataFrame:
        """The frame that `twoviews predict` writes, with that command's options.

        It has the other columns; Y_predicted, Y_low and Y_high for a quantity Y, or Y_predicted and Y_probability for
        classes; and `unusual`.
        """
        options = FileOptions.of(given)
        table = self._open(X, options)
        added = self._predicted(table)[0]
        others = table.others.rename(columns={name: f"{name}_input" for name in added.columns})
        return indexed_as(X, others.join(added.set_axis(others.index)), table.layout)

    def transform(self, X: Any, /) -> np.ndarray:
        """The predictions alone, rows × targets. X can also be a matrix with the run's features in order."""
        if not is_data(X):
            if np.ndim(X) != 2 or np.shape(X)[1] != len(self.features):
                raise InputError(f"A matrix needs the run's {len(self.features):,} features, and is {np.shape(X)}.")
            X = pd.DataFrame(dense(X), columns=self.features)
        return self.predict(X)[[f"{each.name}_predicted" for each in self.model.predictors]].to_numpy()

    def evaluate(self, X: Any, /, label: str | None = None, **given: Any) -> dict[str, Any]:
        """The figures on new rows that have reference values. `label` is their column, if it has another name here.

        The other options are those for reading files.
        """
        for name in given.keys() & {"replicates", "corruption", "probe_on", "limit", "device"}:
            raise InputError(f"{flag(name)} does not apply to a calibration. Leave it out.")
        table, predictors = self._open(X, FileOptions.of(given)), self.model.predictors
        if label and len(predictors) > 1:
            raise InputError("This run has several targets, so --label cannot name them. Give the columns their names.")
        columns = [label] if label else match_columns([each.name for each in predictors], table.others.columns)
        (frame, scores), groups, found = self._predicted(table), self._groups(table), {}
        for predictor, column, predicted in zip(predictors, columns, scores, strict=True):
            name, classes = predictor.name, predictor.classes
            if column is None or not (target := Target.like(name, classes, labels_of(table, column))).known.any():
                continue

            def of(rows: Any, target: Target = target, predicted: np.ndarray = predicted) -> dict[str, Any]:
                rows, y, name = rows[target.known[rows]], target.y, target.name
                result = {"rows": len(rows), **figures(y[rows], predicted[rows], bool(target.classes))}
                if len(rows) and not target.classes:
                    inside = (frame[f"{name}_low"] <= y[:, 0]) & (y[:, 0] <= frame[f"{name}_high"])
                    result["coverage"] = inside.to_numpy()[rows].mean()
                return result

            each = {batch: of(rows) for batch, rows in groups.items()} if len(groups) > 1 else {}
            found[name] = {"classes": classes, **of(np.arange(len(table))), "batches": each}
        if not found:
            names = listing(each.name for each in predictors)
            raise InputError(
                f"{table.path} has no values of {names}. Name their column with --label, or add --metadata."
            )
        return plain({"rows": len(table), "unusual": frame["unusual"].sum(), "targets": found})

    def embed(self, X: Any, /, **given: Any) -> Any:
        raise InputError("This run is a calibration, and has no embedding. Use `twoviews predict`, or `run.predict`.")

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        """From the contents of model.safetensors."""
        model = Calibration.restored(stored["model"])
        return cls(Plan.restored(stored), stored["preprocess"], model, stored["batch_key"])

    def _predicted(self, table: Table) -> tuple[pd.DataFrame, list[np.ndarray]]:
        """The added columns, and each target's scores. It warns of what makes them doubtful."""
        model, groups, n = self.model, self._groups(table), len(table)
        known, sampled = np.full(n, -1), np.zeros(n, bool)
        for name, members in groups.items():
            # Another file may have a known file's name, so only the spectra say where a file comes from.
            known[members] = model.batches.index(name) if name in model.batches and self.batch_key != [FILE] else -1
            sampled[members[:: 1 + len(members) // _SAMPLE]] = True
        frames, scores, residuals, start = [], [], [], 0
        with with_progress(table, "Predicting") as read:
            for raw in read():
                (X, missing), rows = filled(self.preprocess, raw), slice(start, start := start + raw.shape[0])
                judged = model.familiar.judge(X, missing, known[rows])
                known[rows] = judged.batch
                scores.append(model.scores(X))
                columns: dict[str, Any] = {}
                for predictor, values in zip(model.predictors, scores[-1], strict=True):
                    columns |= predictor.columns(values, judged.batch, judged.stretch)
                frames.append(pd.DataFrame(columns | {"unusual": judged.unusual}))
                residuals.append(judged.residual[sampled[rows]])
        frame, residual = pd.concat(frames, ignore_index=True), np.vstack(residuals)
        unusual, place, strange = frame["unusual"].to_numpy().copy(), np.cumsum(sampled) - 1, []
        for name, members in groups.items():
            if is_strange(residual[place[members[sampled[members]]]], unusual[members]):
                strange.append(name)
                unusual[members] = True
        if strange:
            warn(
                f"{listing(strange)} seems to come from an instrument that this run has not met, or to be in other "
                "units or of another material, so its intervals do not hold. For a new instrument, measure there the "
                "samples that the run's report lists, and calibrate again with them."
            )
        elif unusual.any():
            rows_named = listing(np.flatnonzero(unusual) + 1)
            warn(
                f"{unusual.sum():,} of {n:,} rows are unlike the calibration, and marked as unusual: "
                f"data rows {rows_named}."
            )
        for each in model.predictors:
            if untested := [model.batches[b] for b in np.unique(known) if each.untested[b]]:
                warn(f"Some rows are like {listing(untested)}, where the error of {each.name} could not be measured.")
        if useless := [each.name for each in model.predictors if not each.informative]:
            warn(f"This run cannot predict {listing(useless)}: on held-out items it was no better than a constant.")
        return frame.assign(unusual=unusual), [np.vstack(each) for each in zip(*scores, strict=True)]

    def _groups(self, table: Table) -> dict[str, np.ndarray]:
        """The rows of each batch, or else of each file, unless those are single spectra."""
        for key in filter(None, (self.batch_key, [FILE])):
            if all(match_columns(key, table.others.columns)):
                ids = group_ids(table.others, key).astype("string").str.removesuffix(".0").fillna("")
                if key != [FILE] or ids.value_counts().median() >= 3:
                    return ids.groupby(ids, sort=False).indices
        return {str(table.path): np.arange(len(table))}

    def _open(self, data: Any, options: FileOptions) -> Table:
        how = {"absent_as_zero": self.preprocess.counts, "design": self.batch_key, "partial_sheet": True}
        return open_new(data, options, self.plan, **how)

    def _save_model(self, path: Path) -> None:
        stored = {"plan": self.plan.stored(), "preprocess": self.preprocess, "batch_key": self.batch_key}
        storage.save(path, {"calibration": stored | {"model": self.model.stored()}})

    def _write(self, folder: Path) -> None:
        if self._page is None:
            return super()._write(folder)
        self._save_model(folder / MODEL)
        write_text(folder / REPORT, self.report())
        write_table(self._frame, folder / HELD_OUT)

    def _about(self) -> str:
        return f"{listing(each.name for each in self.model.predictors)} from {len(self.features):,} features"


def filled(preprocess: Preprocess, raw: Any) -> tuple[np.ndarray, np.ndarray]:
    """Raw rows as every pretreatment takes them, and the mask of their missing cells."""
    missing = np.isnan(dense(raw[:, preprocess.kept_]))
    return dense(preprocess.transform_chunk(raw.astype(np.float64, copy=False))), missing & (preprocess.fill != "low")
