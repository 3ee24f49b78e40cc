"""The run of `correct`, and the work behind it: one table corrected and examined."""

from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from twoviews.core import storage
from twoviews.core.errors import InputError, listing, warn
from twoviews.core.files import write_text
from twoviews.core.findings import CAUTION, GOOD, HARM, Check
from twoviews.core.progress import note, progress
from twoviews.core.summary import MODEL, REPORT, describe_run
from twoviews.correction.anchor import Anchor
from twoviews.correction.filling import fill_values
from twoviews.correction.findings import findings_of
from twoviews.correction.rows import empty_injections, survey_rows
from twoviews.dataset.plan import NOTE, Column, Plan
from twoviews.dataset.reading import Dataset, read_dataset, source_of
from twoviews.dataset.suggestion import suggested_options
from twoviews.design import Design
from twoviews.jobs.correct_examine import examine_sheet, measure
from twoviews.jobs.correct_input import design_to_correct, logs_of
from twoviews.jobs.correct_normalize import request_of
from twoviews.jobs.correct_options import CorrectOptions
from twoviews.jobs.correct_reading import lasting_options, later_design, places_in, read_later
from twoviews.jobs.correct_trial import correct_and_check
from twoviews.jobs.run import Run
from twoviews.tables import Layout, Table, read_table, restored, write_like, write_table
from twoviews.tables._source import ESCAPED
from twoviews.tables.layouts import layout_of_output

_BATCHES_LEFT = 0.1  # of the variance
FEATURES = "features.csv"
FILTERED = "filtered.csv"


@dataclass(frozen=True)
class _Result:
    """What a run that was made without a folder holds in its place."""

    table: Table
    values: np.ndarray  # corrected, in the table's units
    features: pd.DataFrame
    filled: np.ndarray | None  # the reliable features without gaps, if that was asked for

    def filtered(self) -> pd.DataFrame:
        reliable = ~self.features["unreliable"].to_numpy()
        values = self.values[:, reliable] if self.filled is None else self.filled
        features = pd.DataFrame(values, columns=self.features["feature"][reliable].tolist(), copy=False)
        return pd.concat([self.table.others.reset_index(drop=True), features], axis=1)


@dataclass(repr=False)
class CorrectRun(Run):
    """A corrected table, and the scale on to which later batches are corrected.

    >>> import twoviews as tv
    >>> assay = tv.simulate.assay()
    >>> first, later = assay[assay["batch"] != "B4"], assay[assay["batch"] == "B4"]
    >>> run = tv.correct(first, batch_key="batch", order="order", qc="kind=qc", check=False)
    >>> for table in (run.table, later, run.transform(later)):  # the QCs of the later batch come into line
    ...     print(table.query("kind == 'qc'")[["m01", "m03"]].median().round(-3).tolist())
    [18000.0, 51000.0]
    [35000.0, 38000.0]
    [18000.0, 51000.0]
    """

    plan: Plan  # by which it reads later tables
    scale: str
    anchor: Anchor
    design: dict[str, Any]  # the options that name columns, which hold for later tables too
    summary: dict[str, Any] = field(default_factory=dict)
    _result: _Result | None = field(default=None, init=False, compare=False)

    @property
    def table(self) -> pd.DataFrame:
        """The input, in its layout and units, with the corrected values."""
        if self._result is not None:
            return restored(self._result.table, self._result.values)
        table = self._output()
        return restored(table, table.matrix())

    @property
    def values(self) -> np.ndarray:
        """The corrected values alone, as samples × features, in the input's units."""
        return self._output().matrix() if self._result is None else self._result.values

    @property
    def features(self) -> pd.DataFrame:
        """The quality of each feature, as in features.csv."""
        if self._result is not None:
            return self._result.features
        texts = ["feature", "reason"]
        frame = pd.read_csv(
            self._stored() / FEATURES, dtype=dict.fromkeys(texts, str), keep_default_na=False, na_values=[""]
        )
        frame = frame.fillna(dict.fromkeys(texts, ""))
        frame["feature"] = frame["feature"].str.replace(ESCAPED, r"\1", regex=True)
        return frame

    @property
    def filtered(self) -> pd.DataFrame:
        """The sheet's columns and the reliable features, with a row for each injection, as in filtered.csv."""
        if self._result is not None:
            return self._result.filtered()
        if FILTERED not in self.summary.get("files", [FILTERED]):
            raise InputError(f"This run is from before {FILTERED}. Its features.csv marks the unreliable features.")
        reliable = self.features.query("not unreliable")["feature"].tolist()
        if not reliable:
            return pd.read_csv(self._stored() / FILTERED)
        table = read_table(self._stored() / FILTERED, reliable, layout=Layout(transpose=False))
        return restored(table, table.matrix())

    def transform(self, X: Any, /, **given: Any) -> pd.DataFrame:
        """A later batch, corrected on to this run's scale. Give it whole, with its QCs."""
        return corrected(X, CorrectOptions.of({"check": False} | given), self).table

    def evaluate(self, X: Any, /, **given: Any) -> dict[str, Any]:
        """The checks of a later batch that is corrected on to this run's scale."""
        summary = corrected(X, CorrectOptions.of(given), self).summary
        return {"rows": summary["data"]["rows"]} | {name: summary[name] for name in ("verdict", "reasons", "scores")}

    def embed(self, X: Any, /) -> Any:
        raise InputError("This run corrects tables, and has no embedding. Use `twoviews correct TABLE --like RUN`.")

    @classmethod
    def restored(cls, extra: dict[str, Any]) -> Self:
        """From the contents of model.safetensors."""
        stored = extra["correction"]
        plan = Plan.restored(stored) if "plan" in stored else _plan_of_format_1(stored)
        return cls(plan, stored["scale"], Anchor.restored(stored["anchor"]), stored["design"])

    def _output(self) -> Table:
        path, layout = self._stored() / self.summary["output"], Layout(**self.summary["output_layout"])
        return read_table(path, self.summary["data"]["features"], layout=layout)

    def _is_model_file(self, path: Path) -> bool:
        return super()._is_model_file(path) or not self.summary

    def _save_model(self, path: Path) -> None:
        stored = {"plan": self.plan.stored(), "scale": self.scale, "design": self.design}
        storage.save(path, {}, {"correction": stored | {"anchor": self.anchor.stored()}})

    def _write(self, folder: Path) -> None:
        if self._result is None:
            return super()._write(folder)
        result = self._result
        self._save_model(folder / MODEL)
        write_table(result.features, folder / FEATURES)
        with progress("Writing the table"):
            write_like(result.table, result.values, folder / self.summary["output"])
            write_table(result.filtered(), folder / FILTERED)
        write_text(folder / REPORT, self.report())

    def _about(self) -> str:
        return f"a correction of {len(self.plan.features):,} features"


def corrected(data: Any, options: CorrectOptions, earlier: CorrectRun | None = None) -> CorrectRun:
    """The run, in memory."""
    repeat = options.repeat("correct", source_of(data))
    if earlier:
        dataset, options = read_later(data, options, earlier.plan, earlier.design)
    else:
        dataset = read_dataset(data, options)
    table, data = dataset.table, dataset.source
    note(f"{len(table):,} rows. {len(table.features):,} features: {listing(table.features)}.")
    design = design_to_correct(dataset, later=earlier is not None)
    logs = logs_of(dataset, options.scale, earlier.scale if earlier else None)
    anchor = None
    if earlier:
        anchor = earlier.anchor.for_features(places_in(earlier.plan.features, table))
        design = later_design(design, dataset, logs, anchor)
    request = request_of(options.normalize, dataset, logs, design)
    empty = empty_injections(logs.values, design)
    design = design.holding(empty)
    survey = survey_rows(logs.values, design)
    sheet = examine_sheet(dataset, options, survey, request, later=earlier is not None)

    trial = correct_and_check(logs, design, survey, request, anchor, check=options.check is not False)
    result = trial.result
    measured, view = measure(table, options, logs, request, sheet, trial, empty)
    findings = findings_of(measured, _anchoring(anchor, design), Check("scale", GOOD, logs.note), dataset.plan.check())
    findings.add(None if earlier else _batches_left(dataset, measured.variance))
    if findings.status == HARM:
        warn(f"{findings.verdict} {findings.reasons[0]}" if findings.reasons else findings.verdict)

    scale = "raw" if logs.raw else "log"
    own = earlier.anchor if earlier else Anchor.of(result.values, survey.design, result.learned)
    run = CorrectRun(earlier.plan if earlier else dataset.plan, scale, own, lasting_options(options))
    several = isinstance(data, list | tuple) and all(isinstance(part, str | Path) for part in data)
    summary = {
        "command": repeat[0],
        "config": options.config() | {"data": data if several else table.path, "scale": scale},
        "data": {"rows": len(table), "features": table.features, "other_columns": list(table.others.columns)},
        "output": f"corrected{table.suffix}",
        "output_layout": asdict(layout_of_output(table)),
        **findings.summary(),
        "scores": measured.to_dict(),
        "settings": measured.settings,
    }
    run.summary = describe_run("correction", summary)
    reliable = ~measured.features["unreliable"].to_numpy()
    filled = None
    if options.fill and reliable.any():
        undetected = logs.undetected(table)[:, reliable]
        filled = fill_values(result.values[:, reliable], design.study, undetected, options.fill)
        filled = np.exp2(filled) if logs.raw else filled
    run._result = _Result(table, logs.in_units(table, result.values), measured.features, filled)
    run._page = partial(_page, dataset.name, findings, measured, view, repeat)
    return run


def _batches_left(dataset: Dataset, variance: list[dict[str, Any]]) -> Check | None:
    """If no batches were named, but a column that looks like them still explains much of the corrected table."""
    column = None if dataset.design.batches else suggested_options(dataset, "correct").get("batch_key")
    share = next((each["after"] for each in variance if each["column"] == column), 0.0)
    if column not in dataset.unnamed_columns or not share > _BATCHES_LEFT:
        return None
    sentence = f"{column} looks like the batches, and still explains {share:.0%} of the variance."
    more = f"If it is, add --batch-key {column}. If it is biology, add --protect {column}."
    return Check("unnamed batches", CAUTION, sentence, more, share)


def _anchoring(anchor: Anchor | None, design: Design) -> Check | None:
    if anchor is None:
        return None
    if anchor.by_qcs(design):
        return Check("anchor", GOOD, "The table was put on the earlier run's scale by its QCs.")
    sentence = "The table was put on the earlier run's scale by its study rows, taken to be like the earlier ones."
    if anchor.codings:
        return Check("anchor", GOOD, sentence)
    more = "Any real difference between them is lost. Measure the same QCs in both, or --protect the groups in both."
    return Check("anchor", CAUTION, sentence, more)


def _plan_of_format_1(stored: dict[str, Any]) -> Plan:
    """It kept the layout among the options."""
    options = stored["design"]
    layout = Layout(
        options.get("transpose"), samples=tuple(options.get("samples", ())), missing=tuple(options.get("missing", ()))
    )
    columns = [Column(name, NOTE, "it was no feature") for name in stored["other_columns"]]
    return Plan(stored["names"], layout, columns=columns)


def _page(*content: Any) -> str:
    from twoviews.report.correct import correction_report  # matplotlib is slow to import

    return correction_report(*content)
