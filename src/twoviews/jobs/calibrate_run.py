"""The run of `calibrate`: it predicts, validates, updates and exports."""

from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from twoviews.calibration import format1, update
from twoviews.calibration.linear import coefficient_table
from twoviews.calibration.model import Calibration
from twoviews.calibration.verdict import main_error, update_findings, validation_findings
from twoviews.core import storage
from twoviews.core.errors import InputError, listing, warn
from twoviews.core.files import write_text
from twoviews.core.findings import Findings
from twoviews.core.matrices import dense
from twoviews.core.options import Listed
from twoviews.core.progress import note, quietly
from twoviews.core.summary import MODEL, REPORT, describe_run, plain
from twoviews.dataset.files import is_data
from twoviews.dataset.options import FileOptions, ReadOptions
from twoviews.dataset.plan import Plan
from twoviews.dataset.reading import inputs_of, open_new, source_of
from twoviews.jobs.calibrate_apply import Model, apply, filled
from twoviews.jobs.calibrate_options import CalibrateOptions
from twoviews.jobs.calibrate_validate import Validation, items_in, references_in
from twoviews.jobs.run import Run, claim_output
from twoviews.jobs.table_run import indexed_as
from twoviews.tables import Table, write_table
from twoviews.tables.preprocess import Preprocess
from twoviews.tables.writers import output_format

HELD_OUT = "held_out.csv"


@dataclass(repr=False)
class CalibrationRun(Run):
    """What `calibrate` learned. New data is a path, a frame or a list of them. Other grids are resampled.

    >>> import twoviews as tv
    >>> run = tv.calibrate(tv.simulate.spectra(40), target="protein", replicates="sample", batch_key="instrument")
    >>> new = tv.simulate.spectra(2, seed=2)
    >>> run.transform(new).ravel().round(1), new["protein"].tolist()
    (array([13. , 12.9, 11.7, 11.7]), [12.65, 12.65, 11.51, 11.51])
    >>> print(run.summary["verdict"])
    protein is predicted with an RMSEP of 0.294 on A and 0.267 on B.
    """

    plan: Plan  # by which it reads new files
    preprocess: Preprocess  # what comes before every pretreatment: logarithms, and the filling of gaps
    model: Model
    batch_key: list[str]
    summary: dict[str, Any] = field(default_factory=dict)
    # What a run that was fitted without a folder holds in its place.
    _frame: pd.DataFrame | None = field(default=None, init=False, compare=False)

    @property
    def features(self) -> list[str]:
        """The columns that it needs."""
        return self.plan.features

    def predict(
        self,
        X: Any,
        /,
        *,
        metadata: str | Path | pd.DataFrame | None = None,
        transpose: bool | None = None,
        samples: Listed = (),
        long: Listed = (),
        quantity: str | None = None,
        missing: Listed = (),
        sheet: str | None = None,
        layer: str | None = None,
        header_row: int | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """The frame that `twoviews predict` writes, with that command's options.

        It has the other columns; Y_predicted, Y_low and Y_high for a quantity Y, or Y_predicted and Y_probability for
        classes; `unusual`; the `distance` from the calibration, whose limit is 1; and the `reason` for each flag.
        """
        table = self._open(X, FileOptions.of(_for_files(locals())))
        added = apply(self.model, self.preprocess, self.batch_key, table).frame
        others = table.others.rename(columns={name: f"{name}_input" for name in added.columns})
        return indexed_as(X, others.join(added.set_axis(others.index)), table.layout)

    def transform(self, X: Any, /) -> np.ndarray:
        """The predictions alone, rows × targets. X can also be a matrix with the run's features in order."""
        if not is_data(X):
            if np.ndim(X) != 2 or np.shape(X)[1] != len(self.features):
                raise InputError(f"A matrix needs the run's {len(self.features):,} features, and is {np.shape(X)}.")
            X = pd.DataFrame(dense(X), columns=self.features)
        return self.predict(X)[[f"{each.name}_predicted" for each in self.model.predictors]].to_numpy()

    def evaluate(
        self,
        X: Any,
        /,
        label: str | None = None,
        *,
        replicates: Listed = (),
        out: str | Path | None = None,
        overwrite: bool = False,
        metadata: str | Path | pd.DataFrame | None = None,
        transpose: bool | None = None,
        samples: Listed = (),
        long: Listed = (),
        quantity: str | None = None,
        missing: Listed = (),
        sheet: str | None = None,
        layer: str | None = None,
        header_row: int | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> dict[str, Any]:
        """The figures on new rows that have reference values, with ISO 12099's tests of bias, slope and SEP.

        `label` is their column, if it has another name here. `out` is an .html file for the validation report. The
        other options are those for reading files.
        """
        options = ReadOptions.of(_for_files(locals()) | {"replicates": replicates})
        if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"The validation report is one page. Give --out a name such as {Path(out).stem}.html.")
        with nullcontext() if out is None else claim_output(Path(out), self, inputs_of(X, options), overwrite):
            validation = self._validation(X, options, [label] if label else [])
            targets = validation.figures(self.summary.get("targets", {}))
            n_rows, n_unusual = len(validation.table), int(validation.applied.frame["unusual"].sum())
            findings = validation_findings(targets, n_rows, n_unusual)
            if out is not None:
                write_text(Path(out), _page(validation, findings, targets))
                note(f"Wrote {out}.")
        return plain({"rows": n_rows, "unusual": n_unusual, **findings.summary(), "targets": targets})

    def update(
        self,
        X: Any,
        /,
        *,
        target: Listed = (),
        replicates: Listed = (),
        metadata: str | Path | pd.DataFrame | None = None,
        transpose: bool | None = None,
        samples: Listed = (),
        long: Listed = (),
        quantity: str | None = None,
        missing: Listed = (),
        sheet: str | None = None,
        layer: str | None = None,
        header_row: int | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> "CalibrationRun":
        """A new run whose bias, or bias and slope, are adjusted to a few new samples with reference values.

        A quantity is adjusted only if that clearly helps on those samples, each held out in turn. The old data are not
        needed. `target` picks some of the targets, or names the column of the only one. The other options are those
        for reading files.

        >>> import twoviews as tv
        >>> run = tv.calibrate(tv.simulate.spectra(40).query("instrument == 'A'"), target="protein")
        >>> new = tv.simulate.spectra(8, seed=1).query("instrument == 'A'")
        >>> updated = run.update(new.assign(protein=new["protein"] + 2))  # another laboratory reads 2 higher
        >>> updated.summary["targets"]["protein"]["adjustment"]
        'bias'
        """
        own = {"like": str(self.folder or "earlier_run"), "target": target, "replicates": replicates}
        options = CalibrateOptions.of(_for_files(locals()) | own)
        model = self._current_model("updated")
        before = self._validation(X, options, list(options.target), warns=False)  # drifted rows are unusual
        table = before.table
        values, gaps = map(np.vstack, zip(*(filled(self.preprocess, raw) for raw in table.read()), strict=True))
        sound = ~update.are_broken(model, values, gaps)
        if not sound.all():
            warn(f"Data rows {listing(np.flatnonzero(~sound) + 1)} are unlike the other new rows, and are left out.")
        references = {name: each.y[sound, 0] for name, each in before.references.items() if not each.classes}
        result = update.updated(model, values[sound], references, before.item[sound])

        run = CalibrationRun(self.plan, self.preprocess, result.model, self.batch_key if result.model is model else [])
        positions, names = np.flatnonzero(sound), before.names()[sound]
        suspects = [vars(each) | {"row": positions[each.row] + 1, "name": names[each.row]} for each in result.suspects]
        findings = update_findings(result.targets, suspects)
        config = options.config() | {"data": table.path, "replicates": self._replicates(options)}
        about = {
            "command": options.repeat("calibrate", source_of(X))[0],
            "config": config,
            "data": {"rows": len(table)},
        }
        results = {"targets": result.targets, "suspects": suspects}
        run.summary = describe_run("calibration", about | findings.summary() | results)
        held_out = pd.DataFrame(result.held_out, table.others.index[sound]).add_suffix("_predicted")
        suspect = ~sound
        suspect[positions[[each.row for each in result.suspects]]] = True
        run._frame = table.others.assign(**held_out, suspect=suspect)
        run._page = partial(_page, before, findings, before.figures({}), result.targets)
        return run

    def export(self, path: str | Path | None = None, *, overwrite: bool = False) -> pd.DataFrame:
        """The best linear model as a table of coefficients, which is also written to `path`. It holds no spectrum.

        The first row is the intercept, and the others are the features. A quantity has one column, and so has each
        class, of which the highest wins. `input` says whether they apply to the raw row or to its SNV.

        >>> import twoviews as tv
        >>> run = tv.calibrate(tv.simulate.spectra(40), target="protein", replicates="sample")
        >>> list(run.export("coefficients.csv"))
        ['feature', 'protein', 'protein_input', 'protein_rmsep']
        """
        model = self._current_model("exported")
        if self.preprocess.steps or self.preprocess.counts:
            raise InputError(
                f"This run begins with {self.preprocess.steps or '--counts'}, which coefficients cannot express. Apply "
                "that to the table yourself, and calibrate on the result."
            )
        features = [self.features[j] for j in self.preprocess.kept_]
        frame = coefficient_table(features, [(each.name, each.classes, each.linear) for each in model.predictors])
        if path is not None:
            check_table_output(path, "coefficients")
            with claim_output(Path(path), self, [], overwrite):
                write_table(frame, path)
            note(f"Wrote {len(features):,} coefficients and the intercept to {path}.")
        return frame

    def export_notes(self) -> list[str]:
        """For each target, a sentence on what its exported model takes and how well it predicts."""
        notes = []
        for each in self._current_model("exported").predictors:
            takes = "each row's SNV" if each.linear.linear_in == "snv" else "the raw rows"
            sentence = f"The linear model of {each.name} takes {takes}, and has {main_error(each.linear.held_out)}"
            whole = self.summary.get("targets", {}).get(each.name)
            notes.append(f"{sentence}, where the whole run has {main_error(whole)}." if whole else f"{sentence}.")
        return notes

    def embed(self, X: Any, /) -> Any:
        raise InputError("This run is a calibration, and has no embedding. Use `twoviews predict`, or `run.predict`.")

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        """From the contents of model.safetensors."""
        kind = format1.Calibration if "familiar" in stored["model"] else Calibration
        return cls(Plan.restored(stored), stored["preprocess"], kind.restored(stored["model"]), stored["batch_key"])

    def _current_model(self, done: str) -> Calibration:
        if not isinstance(self.model, Calibration):
            raise InputError(f"This calibration is of format 1, which cannot be {done}. Calibrate again from its data.")
        return self.model

    def _validation(self, data: Any, options: ReadOptions, labels: list[str], warns: bool = True) -> Validation:
        table = self._open(data, FileOptions.of(options.given(FileOptions)))
        references = references_in(table, self.model, labels)
        item = items_in(table, options.replicates, self._replicates(options))
        with nullcontext() if warns else quietly():
            applied = apply(self.model, self.preprocess, self.batch_key, table)
        return Validation(self.model, table, applied, references, item)

    def _replicates(self, options: ReadOptions) -> list[str]:
        return list(options.replicates or self.summary.get("config", {}).get("replicates") or ())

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


def check_table_output(path: str | Path, content: str) -> None:
    if (extension := output_format(path)) in (".npy", ".h5ad"):
        raise InputError(f"An {extension[1:]} file has no place for {content}. Write .csv, .xlsx or .parquet.")


def _for_files(arguments: dict[str, Any]) -> dict[str, Any]:
    """The options for reading files, from a method's `locals()`."""
    return {name: arguments[name] for name in ("layer", *(each.name for each in fields(FileOptions)))}


def _page(validation: Validation, findings: Findings, targets: dict[str, Any], updates: Any = None) -> str:
    from twoviews.report.validation import validation_report  # matplotlib is slow to import

    title = validation.table.path.resolve().name
    frame = validation.applied.frame
    return validation_report(title, findings, targets, validation.references, frame, validation.names(), updates)
