"""`calibrate`: from spectra and reference values to a run that predicts, on each instrument that it has met."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.calibration.fit import Fitted, fit_calibration
from twoviews.calibration.search import Rows
from twoviews.calibration.spaces import pretreatments
from twoviews.calibration.standards import Standards
from twoviews.calibration.targets import Target
from twoviews.calibration.verdict import batch_name, verdict
from twoviews.core.errors import InputError
from twoviews.core.findings import GOOD, HARM, Findings
from twoviews.core.folder import RunFolder
from twoviews.core.options import Listed, keywords
from twoviews.core.progress import note
from twoviews.core.summary import MODEL, REPORT, describe_run
from twoviews.dataset.reading import inputs_of, read_dataset, with_its_options
from twoviews.dataset.sheet import labels_of
from twoviews.jobs.calibrate_design import (
    confounded,
    evident_replicates,
    item_names,
    undeclared_replicates,
    with_design,
)
from twoviews.jobs.calibrate_options import CalibrateOptions
from twoviews.jobs.calibrate_run import HELD_OUT, CalibrationRun, filled
from twoviews.jobs.prepared import prepare
from twoviews.linear.nuisance import describe
from twoviews.linear.threads import one_pool
from twoviews.tables import Table
from twoviews.tables._steps import FOR_INTENSITIES, parse_steps
from twoviews.tables.columns import find_column
from twoviews.tables.several import parts_of

MOST_ROWS, MOST_VALUES = 100_000, 100_000_000
N_STANDARDS = 15
_KEPT = 2_000_000  # values, up to which the raw table is held beside the filled one


def calibrate(
    data: Any,
    out: str | Path | None = None,
    *,
    target: Listed = (),
    replicates: Listed = (),
    replicates_pattern: str | None = None,
    batch_key: Listed = (),
    order: str | None = None,
    qc: Listed | None = None,
    background: Listed | None = None,
    protect: Listed = (),
    ignore: Listed = (),
    exclude: Listed | None = None,
    features: Listed | None = None,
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
    preprocess: Listed = (),
    fill: str | None = None,
    max_missing: float | None = None,
    standardize: bool | None = None,
    counts: bool = False,
    genes: int | None = None,
    classes: bool | None = None,
    keep_suspects: bool = False,
    seed: int = 0,
    overwrite: bool = False,
) -> CalibrationRun:
    """Learn to predict the `target` columns, and return the run. Without `out`, no files.

    `data` is a path or a frame, or a list with one for each instrument. The options are those of `twoviews calibrate`.

    >>> import twoviews as tv
    >>> run = tv.calibrate(tv.simulate.spectra(40), target="protein", replicates="sample", batch_key="instrument")
    >>> run.predict(tv.simulate.spectra(1, seed=3)).drop(columns="sample").round(1)
      instrument  protein  protein_predicted  protein_low  protein_high  unusual
    0          A     15.9               15.6         15.1          16.2    False
    1          B     15.9               15.5         15.0          16.0    False
    """
    given = keywords(locals())
    options = CalibrateOptions.of(with_its_options(data, given))
    inputs, names = inputs_of(data, options), [MODEL, REPORT, HELD_OUT]
    claim = None if out is None else RunFolder(out, "calibration", overwrite=overwrite, inputs=inputs, names=names)
    with claim or nullcontext() as folder, one_pool():
        run = _calibrated(data, options)
        if folder:
            run._store(folder)
            run._page = None
    if out is not None:
        note(f"Wrote {Path(out, HELD_OUT)} and {Path(out, REPORT)}.")
    return run


def _calibrated(data: Any, given: CalibrateOptions) -> CalibrationRun:
    n_early = len(list(takewhile(lambda step: step.name in FOR_INTENSITIES, parse_steps(given.preprocess))))
    dataset = read_dataset(data, given, partial_sheet=True)
    table, data = dataset.table, dataset.source
    options = with_design(table, given, several=len(parts_of(data)) > 1)
    if options is not given:
        dataset = dataset.with_options(options)
    if len(table) > MOST_ROWS or (len(table) * len(table.features) > MOST_VALUES and not options.counts):
        raise InputError(
            f"The table is {len(table):,} × {len(table.features):,}, and a calibration takes at most {MOST_ROWS:,} "
            f"rows and {MOST_VALUES:,} values. Give a sample of the rows, or use twoviews.AugmentedRidge."
        )
    if len(table) * len(table.features) <= _KEPT:  # it is read five times
        dataset = dataset.with_table(replace(table, read=partial(iter, list(table.read()))))
    prepared = prepare(dataset, replace(options, preprocess=options.preprocess[:n_early], standardize=False))
    table, nuisance, plan = prepared.table, prepared.nuisance, prepared.dataset.plan
    features = [table.features[j] for j in prepared.preprocess.kept_]
    X, missing = map(np.vstack, zip(*(filled(prepared.preprocess, chunk) for chunk in table.read()), strict=True))
    if not np.ptp(X, axis=0).any():
        raise InputError("All the rows have the same features, so there is nothing to predict from.")

    design = describe(len(X), None, nuisance)
    batch, levels = pd.factorize(nuisance.get("batch", pd.Series("all", range(len(X)))))
    batches = [str(level).removesuffix(".0") for level in levels]
    names = item_names(table, nuisance.get("replicates"), options)
    columns = dict.fromkeys(find_column(str(name), table.others.columns) for name in options.target)
    targets = [Target.of(name, labels_of(table, name), options.classes).by_item(design.keys, names) for name in columns]
    for target in targets:
        target.check(design.keys)
    doubts = confounded(targets, batch)
    if "replicates" not in nuisance and (ids := evident_replicates(X, targets)) is not None:
        design = describe(len(X), None, nuisance | {"replicates": ids})
        doubts.append("Rows with the same reference values are taken for one sample. --replicates can name their ids.")
    elif "replicates" not in nuisance:
        doubts += undeclared_replicates(table.others.drop(columns=list(columns)), targets)

    rows = Rows(X, design, batch, len(batches), plan.spectrum, options.seed)
    tried = pretreatments(
        features, plan.spectrum, options.preprocess[n_early:], options.standardize, search=not options.preprocess
    )
    fitted = fit_calibration(rows, missing, targets, tried, features, batches, options.keep_suspects)
    batch_key = [name for name in options.batch_key if len(batches) > 1]
    run = CalibrationRun(plan, prepared.preprocess, fitted.model, batch_key)

    suffixes = [f" ({batch_name(name)})" if batch_key else "" for name in batches]
    labels = names + np.array(suffixes, object)[batch]
    standards = [Standards(outcome.search, tried) for outcome in fitted.outcomes]
    odd = np.isin(np.arange(len(X)), [each.row for each in fitted.suspects if each.target is None])
    usual = ~(odd | nuisance.get("background", False) | nuisance.get("qc", False))[fitted.used]
    found = {
        "targets": {outcome.target.name: outcome.described(batches, tried) for outcome in fitted.outcomes},
        "suspects": [
            vars(each) | {"row": each.row + 1, "name": (names if each.target else labels)[each.row]}
            for each in fitted.suspects
        ],
        "standards": names[fitted.used[standards[0].best(N_STANDARDS, usual)]],
    }
    repeat = given.repeat("calibrate", data)
    about = {"rows": len(table), "features": table.features, "other_columns": list(table.others.columns)}
    summary = {"command": repeat[0], "config": options.config() | {"data": table.path}, "data": about}
    useless = not all(target["informative"] for target in found["targets"].values())
    findings = Findings.of(**verdict(found, doubts), status=HARM if useless else GOOD)
    findings.add(plan.check())
    run.summary = describe_run("calibration", summary | findings.summary() | found)
    run._frame = _held_out(table, X, fitted)
    content = fitted.outcomes, standards, labels[fitted.used], batches, features, repeat
    run._page = partial(_page, dataset.name, run.summary, *content)
    return run


def _held_out(table: Table, X: np.ndarray, fitted: Fitted) -> pd.DataFrame:
    """A row whose reference value was used is predicted without its item, and any other by the calibration."""
    columns: dict[str, Any] = {}
    unseen = np.ones(len(X), bool)
    unseen[fitted.used[np.all([outcome.target.known for outcome in fitted.outcomes], axis=0)]] = False
    rest: list[Any] = fitted.model.scores(X[unseen]) if unseen.any() else [0] * len(fitted.outcomes)
    for outcome, predictor, values in zip(fitted.outcomes, fitted.model.predictors, rest, strict=True):
        scores, known = np.empty((len(X), outcome.predicted.shape[1])), outcome.target.known
        scores[unseen], scores[fitted.used[known]] = values, outcome.predicted[known]
        name = f"{predictor.name}_predicted"
        columns[name] = predictor.columns(scores, np.zeros(len(X), int), 1)[name]
    return table.others.assign(**columns, suspect=np.isin(np.arange(len(X)), [each.row for each in fitted.suspects]))


def _page(*content: Any) -> str:
    from twoviews.report.calibration import calibration_report  # matplotlib is slow to import

    return calibration_report(*content)
