"""From rows and reference values to a calibration, leaving out the rows and the values that would spoil it."""

from dataclasses import dataclass, replace

import numpy as np

from twoviews.calibration.candidates import Candidate
from twoviews.calibration.model import Calibration
from twoviews.calibration.outcome import Outcome
from twoviews.calibration.rows import Rows
from twoviews.calibration.search import search
from twoviews.calibration.suspects import Suspect, screen_references, screen_rows
from twoviews.calibration.targets import Target
from twoviews.core.progress import progress

_REFERENCE_ROWS = 30  # a pretreatment's step learns only a mean spectrum, for which a few rows are enough


@dataclass(frozen=True)
class Fitted:
    model: Calibration
    outcomes: list[Outcome]  # for each target
    used: np.ndarray  # the position in the table of each of the outcomes' rows
    suspects: list[Suspect]  # with positions in the table


def fit_calibration(
    rows: Rows,
    missing: np.ndarray,
    targets: list[Target],
    candidates: list[Candidate],
    features: list[str],
    batches: list[str],
    keep_suspects: bool,
) -> Fitted:
    """`missing` marks the cells of the rows that were filled in. The order of the rows makes no difference."""
    order = rows.canonical_order(np.hstack([target.y for target in targets]))
    with progress("Checking the rows"):
        in_order = [target.take(order) for target in targets]
        outliers, broken, odd_rows = screen_rows(rows.take(order), missing[order], in_order, keep_suspects)
    suspects = [replace(each, row=int(order[each.row])) for each in odd_rows]

    used = order[~broken]
    rows = rows.take(used)
    targets = [target.take(used) for target in targets]
    for target in targets:
        target.check(rows.item, rows.unit if rows.group is not None else None)
    pretreatments = [candidate.pretreatment for candidate in candidates]
    for pretreatment in pretreatments:
        pretreatment.fit(rows.X if pretreatment.standardize else rows.X[:_REFERENCE_ROWS], features=features)

    odd = np.isin(used, [each.row for each in suspects])
    outcomes = []
    for target, finished in zip(targets, search(rows, candidates, [each.y for each in targets]), strict=True):
        outcome, odd_values = screen_references(Outcome(target, finished, candidates), odd, keep_suspects)
        outcomes.append(outcome)
        suspects += [replace(each, row=int(used[each.row])) for each in odd_values]

    predictors = [outcome.predictor for outcome in outcomes]
    model = Calibration(pretreatments, rows.with_views[rows.landmarks], predictors, outliers, batches)
    return Fitted(model, outcomes, used, suspects)
