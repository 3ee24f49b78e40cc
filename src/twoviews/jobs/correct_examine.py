"""Measure a corrected table, for the summary and the report."""

from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.progress import progress
from twoviews.correction import checks
from twoviews.correction.anchor import Anchor
from twoviews.correction.arrays import spaced
from twoviews.correction.findings import SHARED_NOISE, Findings, View
from twoviews.correction.pipeline import Corrected, correct_values
from twoviews.correction.quality import explained, feature_quality, suspects
from twoviews.correction.shared import SHRINKAGE
from twoviews.dataset.sheet import numbers_in
from twoviews.design import Confounding, Design
from twoviews.design.coding import codes, combined
from twoviews.jobs.correct_input import Logs
from twoviews.jobs.correct_options import CorrectOptions
from twoviews.tables import Table
from twoviews.tables.columns import match_columns

_CHECKED_CELLS, _SHOWN_FEATURES, _MOST_COLUMNS = 500_000, 300, 30


def examine(
    table: Table,
    options: CorrectOptions,
    logs: Logs,
    result: Corrected,
    design: Design,
    validate: np.ndarray,
    confounded: list[Confounding],
    anchor: Anchor | None,
    names: list[str],
) -> tuple[Findings, View]:
    X, Y = logs.values, result.values
    with progress("Measuring the features"):
        quality = feature_quality(X, Y, design, logs.raw)
        quality.insert(0, "feature", table.features)
        changed = any((np.abs(X[:, j] - Y[:, j]) > 0).any() for j in range(X.shape[1]))
        shown = _sample(quality, _SHOWN_FEATURES)
        before, after = X[:, shown], Y[:, shown]
        rows = suspects(before, after, design).assign(sample=names, row=np.arange(1, len(Y) + 1))
        suspect = rows[rows["reason"] != ""].sort_values("distance", ascending=False).to_dict("records")
        variance = _variance(table, options, before, after, design)
    sought = ["batch effect"] * bool(design.terms) + ["drift"] * (design.order is not None) or [SHARED_NOISE]
    disagree = int(result.qcs_disagree.sum())
    findings = Findings(logs.raw, changed, sought, quality, confounded, variance, suspect, disagree, result.qcs_prevail)
    if options.check is not False:
        _check(findings, X, Y, design, validate, anchor)
    return findings, View(before, after, quality.iloc[shown], design, validate, rows, options.order)


def _sample(quality: pd.DataFrame, most: int) -> np.ndarray:
    """Evenly spaced features, among those with most of their values if there are enough of them."""
    full = np.flatnonzero(quality["missing"] <= max(0.5, quality["missing"].quantile(0.2)))
    return full[spaced(len(full), most)]


def _check(
    findings: Findings, X: np.ndarray, Y: np.ndarray, design: Design, validate: np.ndarray, anchor: Anchor | None
) -> None:
    """A large table is checked on some of its features, which are corrected on their own for it."""
    most = max(_CHECKED_CELLS // len(X), 200)
    part = np.arange(X.shape[1]) if X.shape[1] <= most else _sample(findings.features, most)
    learned = anchor.for_features(part).learned if anchor else None
    rounds = 3 if len(X) * len(part) > 100_000 else 5
    with progress("Checking the correction", rounds + 2) as advance:

        def correct(values: np.ndarray, design: Design) -> np.ndarray:
            return correct_values(values, design, learned, advance).values

        whole, X, Y = len(part) == X.shape[1], X[:, part], Y[:, part]
        findings.gains = checks.gains(X, Y, design, validate, correct, findings.raw)
        findings.planted = checks.planted(X, Y if whole and not anchor else correct(X, design), design, correct, rounds)


def _variance(table: Table, options: CorrectOptions, X: np.ndarray, Y: np.ndarray, design: Design) -> list[dict]:
    """What each column of the sheet explains among the study rows. A quantity is cut into equal classes."""
    named = {"batch": options.batch_key, "order": [options.order or ""], "protected": options.protect}
    named |= {"replicates": options.replicates}
    roles = {column: role for role, names in named.items() for column in match_columns(names, table.others.columns)}
    found: list[dict[str, Any]] = []
    stretch = _stretches(design)
    for name in sorted(table.others.columns, key=lambda name: name not in roles)[:_MOST_COLUMNS]:
        column = table.others[name].where(design.study)
        numbers, rows = numbers_in(table, column), column.notna().to_numpy()
        group = pd.factorize(column[rows])[0]
        if numbers is not None and group.max(initial=0) > 12 and roles.get(name) not in ("batch", "replicates"):
            classes = np.clip(rows.sum() // 10, 2, 20 if roles.get(name) == "order" else 5)
            group = codes(pd.Series(numbers[rows]).rank().fillna(0).to_numpy() * classes // (rows.sum() + 1))
        if rows.sum() < 4 or not 0 < group.max() < rows.sum() - 3:
            continue
        members = np.equal.outer(group, np.unique(group)[:50]).astype(float)
        shares = {"before": explained(X[rows], group), "after": explained(Y[rows], group)}
        tied = {"with_batches": explained(members, design.finest[rows]), "with_run": explained(members, stretch[rows])}
        found.append({"column": name, "role": roles.get(name, ""), **shares, **tied})
    return found


def _stretches(design: Design) -> np.ndarray:
    """A code for each stretch of a batch's run: up to six, of five rows or more."""
    if design.order is None:
        return design.finest
    batches = pd.Series(design.order).groupby(design.finest)
    size = batches.transform("size").to_numpy()
    return combined(design.finest, ((batches.rank().to_numpy() - 1) * (size // 5).clip(1, 6) // size).astype(int))


def settings_of(result: Corrected) -> dict[str, Any]:
    """What was chosen from the data. The counts are of features."""
    shared = result.learned.shared
    return {
        "batch_terms": {name: found.sum() for name, found in result.terms.items()},
        "drifting": result.drifting.sum(),
        "drift_within": result.segmented_by,
        "qcs_disagree": result.qcs_disagree.sum(),
        "qcs_prevail": result.qcs_prevail,
        "replicates_disagree": result.replicates_disagree.sum(),
        "loading": result.learned.loading is not None,
        "alignment": shared and shared.alignment**0.5,
        "shrinkage": shared and SHRINKAGE,
    }
