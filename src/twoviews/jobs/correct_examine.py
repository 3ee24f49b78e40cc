"""Examine a table's sheet before the correction, and measure the result for the summary and the report."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.progress import progress
from twoviews.correction.confounding import (
    References,
    Tied,
    one_row_each,
    protected_confounding,
    refuse_unnamed_groups,
    tied_columns,
)
from twoviews.correction.findings import SHARED_NOISE, Measurements, View
from twoviews.correction.quality import Limits, explained, feature_quality, suspects
from twoviews.correction.rows import Survey
from twoviews.correction.shared import SHRINKAGE
from twoviews.dataset.reading import Dataset
from twoviews.dataset.sheet import numbers_in, sample_names
from twoviews.design import Confounding, Design
from twoviews.design.coding import codes
from twoviews.jobs.correct_input import Logs
from twoviews.jobs.correct_normalize import Request
from twoviews.jobs.correct_options import CorrectOptions
from twoviews.jobs.correct_trial import Trial, well_measured
from twoviews.tables import Table
from twoviews.tables.columns import match_columns

_SHOWN_FEATURES = 300
_MOST_COLUMNS = 30
_CLEARLY_APART = 0.3  # a variance, in units of a sample's


@dataclass(frozen=True)
class Sheet:
    """How the columns of the sheet go with the batches and the run."""

    references: References
    protected: list[Confounding]
    tied: list[Tied]


def examine_sheet(dataset: Dataset, options: CorrectOptions, survey: Survey, request: Request, later: bool) -> Sheet:
    """Refuses a group that the correction would erase. The earlier run has settled that for a `later` table."""
    references = References.of(survey.design)
    samples = one_row_each(survey.design, survey.item)
    protected = protected_confounding(samples, references)
    unnamed = [name for name in dataset.unnamed_columns if name != request.name]
    tied = tied_columns(dataset.sheet[unnamed], samples, references)
    if not later:
        refuse_unnamed_groups(tied, vars(options))
    return Sheet(references, protected, tied)


@progress("Measuring the features")
def measure(
    table: Table, options: CorrectOptions, logs: Logs, request: Request, sheet: Sheet, trial: Trial, empty: np.ndarray
) -> tuple[Measurements, View]:
    """`empty` is a mask of the injections that were left out of the fit for holding next to nothing."""
    X, Y = logs.values, trial.result.values
    survey = trial.result.model.survey
    design = survey.design
    quality = feature_quality(X, Y, design, logs.raw, Limits(**options.limits()))
    quality.insert(0, "feature", table.features)
    if request.standard is not None:
        quality.loc[request.standard, ["missing", "detection_rate", "reason"]] = 0, 1, "it is the internal standard"
    shown = well_measured(X, _SHOWN_FEATURES)
    before, after = X[:, shown], Y[:, shown]
    names = sample_names(table.others, [options.order, *options.batch_key])
    rows = suspects(before, after, design, survey.failed, empty).assign(sample=names, row=np.arange(1, len(Y) + 1))
    sought = ["batch effect"] * bool(design.terms) + ["drift"] * (design.order is not None)
    measured = Measurements(
        raw=logs.raw,
        changed=any((np.abs(old - new) > 0).any() for old, new in zip(X.T, Y.T, strict=True)),
        sought=sought or [SHARED_NOISE],
        settings=_settings(trial, request, logs.raw),
        features=quality,
        references=sheet.references,
        confounding=sheet.protected,
        tied=sheet.tied,
        variance=_variance(table, options, before, after, design),
        suspects=rows[rows["reason"] != ""].sort_values("distance", ascending=False).to_dict("records"),
        gains=trial.gains,
        planted=trial.planted,
        floors_by_batch=_floors_by_batch(table, logs, design, shown),
    )
    return measured, View(before, after, quality.iloc[shown], design, rows, options.order)


def _floors_by_batch(table: Table, logs: Logs, design: Design, features: np.ndarray) -> float:
    """How far the batches explain which of these features' cells hold a floor. A feature without any counts as 0."""
    if not logs.floors or not design.terms:
        return 0.0
    floored = logs.undetected(table)[np.ix_(design.study, features)]
    return explained(floored.astype(float), design.finest[design.study]) * float(floored.any(axis=0).mean())


def _variance(table: Table, options: CorrectOptions, X: np.ndarray, Y: np.ndarray, design: Design) -> list[dict]:
    """What each column of the sheet explains among the study rows. A quantity is cut into equal classes."""
    named = {"batch": options.batch_key, "order": [options.order or ""], "protected": options.protect}
    named |= {"replicates": options.replicates}
    roles = {column: role for role, names in named.items() for column in match_columns(names, table.others.columns)}
    found: list[dict[str, Any]] = []
    for name in sorted(table.others.columns, key=lambda name: name not in roles)[:_MOST_COLUMNS]:
        column = table.others[name].where(design.study)
        numbers, rows = numbers_in(table, column), column.notna().to_numpy()
        group = pd.factorize(column[rows])[0]
        if numbers is not None and group.max(initial=0) > 12 and roles.get(name) not in ("batch", "replicates"):
            classes = np.clip(rows.sum() // 10, 2, 20 if roles.get(name) == "order" else 5)
            group = codes(pd.Series(numbers[rows]).rank().fillna(0).to_numpy() * classes // (rows.sum() + 1))
        if rows.sum() < 4 or not 0 < group.max() < rows.sum() - 3:
            continue
        shares = {"before": explained(X[rows], group), "after": explained(Y[rows], group)}
        found.append({"column": name, "role": roles.get(name, ""), **shares})
    return found


def _settings(trial: Trial, request: Request, raw: bool) -> dict[str, Any]:
    """What was chosen from the data. The counts are of features, but for those of QCs and replicates."""
    model, learned = trial.result.model, trial.result.learned
    variances, survey = model.variances, model.survey
    normalization = learned.normalization
    said = request.described(normalization, raw)
    if trial.stepped_back and request.name == "auto":
        said = "auto chose none, as the check showed harm from the steps that mix the features"
    chosen = request.name if request.name != "auto" else normalization.method if normalization else "none"
    samples_alone = np.maximum(variances.sample_drift, variances.sample_batch)
    return {
        "normalization": chosen,
        "normalization_said": said,
        "batch_terms": {name: np.count_nonzero(variance) for name, variance in model.terms.items()},
        "drifting": np.count_nonzero(variances.drift),
        "drift_within": survey.segmented_by,
        "qcs_drift_alone": np.count_nonzero(variances.qc_drift > np.maximum(variances.sample_drift, _CLEARLY_APART)),
        "samples_vary_alone": np.count_nonzero(samples_alone > np.maximum(variances.qc_drift, _CLEARLY_APART)),
        "failed_qcs": np.count_nonzero(survey.failed),
        "unnamed_replicates": np.count_nonzero(survey.item != survey.design.repeats),
        "bridges": len(np.unique(model.layout.item[model.layout.bridge])),
        "stepped_back": trial.stepped_back,
        "alignment": learned.shared and learned.shared.alignment**0.5,
        "shrinkage": learned.shared and SHRINKAGE,
    }
