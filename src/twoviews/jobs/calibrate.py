"""`calibrate`: from spectra and reference values to a run that predicts, on each instrument that it has met."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.calibration.candidates import candidates
from twoviews.calibration.fit import Fitted, fit_calibration
from twoviews.calibration.standards import Standards
from twoviews.calibration.targets import Target
from twoviews.calibration.verdict import batch_name, calibration_findings
from twoviews.core.errors import InputError
from twoviews.core.folder import RunFolder
from twoviews.core.options import Listed, keywords
from twoviews.core.progress import note
from twoviews.core.summary import MODEL, REPORT, describe_run
from twoviews.dataset.options import FileOptions
from twoviews.dataset.reading import inputs_of, read_dataset, source_of, with_its_options
from twoviews.dataset.sheet import labels_of
from twoviews.jobs.calibrate_apply import filled
from twoviews.jobs.calibrate_design import (
    confounded,
    follows_the_run,
    item_names,
    only_limits,
    rows_of,
    undeclared_groups,
    with_design,
    with_evident_replicates,
)
from twoviews.jobs.calibrate_options import CalibrateOptions
from twoviews.jobs.calibrate_run import HELD_OUT, CalibrationRun
from twoviews.jobs.predict import load_calibration
from twoviews.jobs.prepared import Prepared, prepare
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
    groups: Listed = (),
    like: str | Path | CalibrationRun | None = None,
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

    `data` is a path or a frame, or a list with one for each instrument. The options are those of `twoviews calibrate`,
    and `like` is an earlier run or its folder.

    >>> import twoviews as tv
    >>> run = tv.calibrate(tv.simulate.spectra(40), target="protein", replicates="sample", batch_key="instrument")
    >>> run.predict(tv.simulate.spectra(1, seed=2)).loc[:, "protein":"unusual"].round(1)
       protein  protein_predicted  protein_low  protein_high  unusual
    0     12.7               13.2         12.8          13.6    False
    1     12.7               12.9         12.3          13.5    False
    """
    given = keywords(locals())
    options = CalibrateOptions.of(given if like is not None else with_its_options(data, given))
    earlier = like if like is None or isinstance(like, CalibrationRun) else load_calibration(like)
    inputs = [*inputs_of(data, options), earlier and earlier.folder]
    names = [MODEL, REPORT, HELD_OUT]
    claim = None if out is None else RunFolder(out, "calibration", overwrite=overwrite, inputs=inputs, names=names)
    with claim or nullcontext() as folder, one_pool():
        if earlier is None:
            run = _calibrated(data, options)
        else:
            run = earlier.update(
                data, target=options.target, replicates=options.replicates, **options.given(FileOptions)
            )
        if folder:
            run._store(folder)
            run._page = None
    if out is not None:
        note(f"Wrote {Path(out, HELD_OUT)} and {Path(out, REPORT)}.")
    return run


def _calibrated(data: Any, given: CalibrateOptions) -> CalibrationRun:
    prepared, options, later_steps = _read(data, given)
    table, plan = prepared.table, prepared.dataset.plan
    features = [table.features[j] for j in prepared.preprocess.kept_]
    X, missing = _values(prepared)
    rows, batches = rows_of(X, prepared, options)
    names = item_names(table, prepared.nuisance.get("replicates"), options)
    targets = _targets(table, options, rows.item, names)
    rows, found_replicates = with_evident_replicates(rows, targets, prepared)
    doubts = [undeclared_groups(table.others, targets, rows), *confounded(targets, rows.batch)]
    doubts += [*follows_the_run(targets, prepared.dataset.design), *only_limits(table, targets), found_replicates]

    tried = candidates(features, plan.spectrum, later_steps, options.standardize)
    fitted = fit_calibration(rows, missing, targets, tried, features, batches, options.keep_suspects)
    batch_key = list(options.batch_key) if len(batches) > 1 else []
    run = CalibrationRun(plan, prepared.preprocess, fitted.model, batch_key)

    suffixes = np.array([f" ({batch_name(name)})" if batch_key else "" for name in batches], object)
    row_names = names + suffixes[rows.batch]
    standards = [Standards(outcome) for outcome in fitted.outcomes]
    results: dict[str, Any] = {
        "targets": {outcome.target.name: outcome.described(batches, features) for outcome in fitted.outcomes},
        "suspects": [
            vars(each) | {"row": each.row + 1, "name": (names if each.target else row_names)[each.row]}
            for each in fitted.suspects
        ],
        "standards": names[fitted.used[standards[0].best(N_STANDARDS, _ordinary(prepared, fitted))]],
    }
    findings = calibration_findings(results["targets"], results["suspects"], [each for each in doubts if each])
    findings.add(plan.check())
    repeat = given.repeat("calibrate", source_of(data))
    about = {"rows": len(table), "features": table.features, "other_columns": list(table.others.columns)}
    about |= {"spectrum": plan.spectrum, "missing_values": prepared.preprocess.n_missing_.sum()}
    config = options.config() | {"data": table.path, "fill": prepared.preprocess.fill}
    summary = {"command": repeat[0], "config": config, "data": about}
    run.summary = describe_run("calibration", summary | findings.summary() | results)
    run._frame = _held_out(table, X, fitted)
    run._page = partial(_page, prepared.dataset.name, run.summary, fitted, standards, X, row_names, features, repeat)
    return run


def _read(data: Any, given: CalibrateOptions) -> tuple[Prepared, CalibrateOptions, tuple[str, ...] | None]:
    """The table after its steps for intensities, the options as it completes them, and any fixed steps for spectra."""
    dataset = read_dataset(data, given, partial_sheet=True)
    table = dataset.table
    options = with_design(table, given, several=len(parts_of(dataset.source)) > 1)
    if options is not given:
        dataset = dataset.with_options(options)
    n_values = len(table) * len(table.features)
    if len(table) > MOST_ROWS or (n_values > MOST_VALUES and not options.counts):
        raise InputError(
            f"The table is {len(table):,} × {len(table.features):,}, and a calibration takes at most {MOST_ROWS:,} "
            f"rows and {MOST_VALUES:,} values. Give a sample of the rows, or use twoviews.AugmentedRidge."
        )
    if n_values <= _KEPT:  # it is read five times
        dataset = dataset.with_table(replace(table, read=partial(iter, list(table.read()))))
    n_early = len(list(takewhile(lambda step: step.name in FOR_INTENSITIES, parse_steps(given.preprocess))))
    prepared = prepare(dataset, replace(options, preprocess=options.preprocess[:n_early], standardize=False))
    return prepared, options, options.preprocess[n_early:] if options.preprocess else None


def _values(prepared: Prepared) -> tuple[np.ndarray, np.ndarray]:
    """All the rows with their gaps filled, and the mask of those gaps."""
    chunks = [filled(prepared.preprocess, chunk) for chunk in prepared.table.read()]
    X = np.vstack([values for values, _ in chunks])
    if not np.ptp(X, axis=0).any():
        raise InputError("All the rows have the same features, so there is nothing to predict from.")
    return X, np.vstack([missing for _, missing in chunks])


def _targets(table: Table, options: CalibrateOptions, item: np.ndarray, names: np.ndarray) -> list[Target]:
    columns = dict.fromkeys(find_column(str(name), table.others.columns) for name in options.target)
    targets = [Target.of(name, labels_of(table, name), options.classes).by_item(item, names) for name in columns]
    for target in targets:
        target.check(item)
    return targets


def _ordinary(prepared: Prepared, fitted: Fitted) -> np.ndarray:
    """The mask, among the rows that were used, of those that are neither odd, nor blanks, nor QCs."""
    odd = np.isin(fitted.used, [each.row for each in fitted.suspects if each.target is None])
    return ~odd & prepared.dataset.design.study[fitted.used]


def _held_out(table: Table, X: np.ndarray, fitted: Fitted) -> pd.DataFrame:
    """A row whose reference value was used is predicted without its item, and any other by the calibration."""
    columns: dict[str, Any] = {}
    unseen = np.ones(len(X), bool)
    unseen[fitted.used[np.all([outcome.target.known for outcome in fitted.outcomes], axis=0)]] = False
    by_the_model = fitted.model.estimates(X[unseen]) if unseen.any() else None
    for number, outcome in enumerate(fitted.outcomes):
        known = outcome.target.known
        scores = np.empty((len(X), outcome.target.y.shape[1]))
        if by_the_model:
            scores[unseen] = by_the_model[number].scores
        scores[fitted.used[known]] = outcome.held_out.scores[known]
        columns[f"{outcome.target.name}_predicted"] = outcome.predictor.predicted(scores)
    return table.others.assign(**columns, suspect=np.isin(np.arange(len(X)), [each.row for each in fitted.suspects]))


def _page(*content: Any) -> str:
    from twoviews.report.calibration import calibration_report  # matplotlib is slow to import

    return calibration_report(*content)
