"""The run of `correct`, and the work behind it: one table corrected and examined."""

from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from twoviews.core import storage
from twoviews.core.errors import InputError, listing, warn
from twoviews.core.files import write_text
from twoviews.core.findings import GOOD, HARM, Findings
from twoviews.core.progress import note, progress
from twoviews.core.summary import MODEL, REPORT, describe_run
from twoviews.correction.anchor import Anchor
from twoviews.correction.confounding import confounding
from twoviews.correction.pipeline import correct_values
from twoviews.dataset.plan import NOTE, Column, Plan
from twoviews.dataset.reading import read_dataset, source_of
from twoviews.dataset.sheet import sample_names
from twoviews.jobs.correct_examine import examine, settings_of
from twoviews.jobs.correct_input import design_to_correct, logs_of
from twoviews.jobs.correct_options import CorrectOptions
from twoviews.jobs.correct_reading import lasting_options, places_in, read_later
from twoviews.jobs.run import Run
from twoviews.tables import Layout, Table, layout_of_output, read_table, restored, write_like, write_table

FEATURES = "features.csv"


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
    [19000.0, 53000.0]
    """

    plan: Plan  # by which it reads later tables
    scale: str
    anchor: Anchor
    design: dict[str, Any]  # the options that name columns, which hold for later tables too
    summary: dict[str, Any] = field(default_factory=dict)
    # What a run that was made without a folder holds in its place.
    _result: tuple[Table, np.ndarray, pd.DataFrame] | None = field(default=None, init=False, compare=False)

    @property
    def table(self) -> pd.DataFrame:
        """The input, in its layout and units, with the corrected values."""
        if self._result is not None:
            return restored(*self._result[:2])
        path, layout = self._stored() / self.summary["output"], Layout(**self.summary["output_layout"])
        table = read_table(path, self.summary["data"]["features"], layout=layout)
        return restored(table, table.matrix())

    @property
    def features(self) -> pd.DataFrame:
        """The quality of each feature, as in features.csv."""
        if self._result is not None:
            return self._result[2]
        texts = ["feature", "reason"]
        frame = pd.read_csv(
            self._stored() / FEATURES, dtype=dict.fromkeys(texts, str), keep_default_na=False, na_values=[""]
        )
        frame = frame.fillna(dict.fromkeys(texts, ""))
        # In the file, an apostrophe keeps a spreadsheet from running a name as a formula.
        frame["feature"] = frame["feature"].str.replace(r"^'('*\s*[=+\-@])", r"\1", regex=True)
        return frame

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

    def _is_model_file(self, path: Path) -> bool:
        return super()._is_model_file(path) or not self.summary

    def _save_model(self, path: Path) -> None:
        stored = {"plan": self.plan.stored(), "scale": self.scale, "design": self.design}
        storage.save(path, {}, {"correction": stored | {"anchor": self.anchor.stored()}})

    def _write(self, folder: Path) -> None:
        if self._result is None:
            return super()._write(folder)
        table, values, features = self._result
        self._save_model(folder / MODEL)
        write_table(features, folder / FEATURES)
        with progress("Writing the table"):
            write_like(table, values, folder / self.summary["output"])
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
    validate = np.zeros(len(table), bool) if design.validation is None else design.validation
    anchor = earlier.anchor.for_features(places_in(earlier.plan.features, table)) if earlier else None
    if anchor:
        anchor.check(design)
        design = replace(design, protected=anchor.typed(design.protected))
    confounded = confounding(design)
    logs = logs_of(dataset, options.scale, earlier.scale if earlier else None)

    with progress("Correcting", 1) as advance:
        result = correct_values(logs.values, design, anchor.learned if anchor else None, advance)
    if anchor:
        anchor.align(result.values, design)
    names = sample_names(table.others, [options.order, *options.batch_key])
    findings, view = examine(table, options, logs, result, design, validate, confounded, anchor, names)
    if harm := findings.harm():
        warn(harm)

    scale, lasting = "raw" if logs.raw else "log", lasting_options(options)
    own = earlier.anchor if earlier else Anchor.of(result.values, design, result.learned)
    run = CorrectRun(earlier.plan if earlier else dataset.plan, scale, own, lasting)
    verdict, reasons = findings.verdict(), [*findings.reasons(), logs.note]
    if anchor:
        by = "its QCs" if anchor.by_qcs(design) else "its study rows, which are taken to be like the earlier ones"
        reasons.insert(0, f"The table was put on the earlier run's scale by {by}.")
    said = Findings.of(verdict, reasons, HARM if harm else GOOD)
    said.add(dataset.plan.check())
    settings = settings_of(result)
    several = isinstance(data, list | tuple) and all(isinstance(part, str | Path) for part in data)
    summary = {
        "command": repeat[0],
        "config": options.config() | {"data": data if several else table.path, "scale": scale},
        "data": {"rows": len(table), "features": table.features, "other_columns": list(table.others.columns)},
        "output": f"corrected{table.suffix}",
        "output_layout": asdict(layout_of_output(table)),
        **said.summary(),
        "scores": findings.to_dict(),
        "settings": settings,
    }
    run.summary = describe_run("correction", summary)
    run._result = table, logs.in_units(table, result.values), findings.features
    run._page = partial(_page, dataset.name, said, findings, view, settings, repeat)
    return run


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
