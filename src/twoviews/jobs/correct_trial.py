"""Correct a table, and let the correction test itself."""

from dataclasses import dataclass, replace

import numpy as np

from twoviews.core.progress import progress
from twoviews.correction import checks
from twoviews.correction.anchor import Anchor
from twoviews.correction.arrays import spaced
from twoviews.correction.checks import Gain, Planted
from twoviews.correction.findings import is_harmful
from twoviews.correction.pipeline import Corrected, Learned, correct_values
from twoviews.correction.rows import Survey
from twoviews.design import Design
from twoviews.jobs.correct_input import Logs
from twoviews.jobs.correct_normalize import Request

_CHECKED_CELLS = 500_000
_SMALL_CELLS = 100_000  # up to which effects are planted in random samples four times, and not twice


@dataclass(frozen=True)
class Trial:
    """A correction, and how it fared in its test of itself. Without that test, `gains` is None."""

    result: Corrected
    gains: list[Gain] | None = None
    planted: Planted | None = None
    stepped_back: bool = False  # from the steps that mix the features, since they did harm


def correct_and_check(
    logs: Logs, design: Design, survey: Survey, request: Request, anchor: Anchor | None, check: bool
) -> Trial:
    """If the check shows harm, and shows none without the steps that mix the features, those are left out."""

    def attempt(learned: Learned | None) -> Trial:
        with progress("Correcting", 1) as advance:
            result = correct_values(logs.values, design, request.how, learned, advance, survey)
        if anchor:
            anchor.align(result.values, design)
        return _checked(logs, result, request, anchor is not None) if check else Trial(result)

    trial = attempt(anchor.learned if anchor else None)
    learned = trial.result.learned
    asked_for = None if request.name == "auto" else learned.normalization
    can_step_back = anchor is None and (learned.shared is not None or learned.normalization is not asked_for)
    if can_step_back and is_harmful(trial.gains or [], trial.planted):
        gentler = attempt(Learned(asked_for, None))
        if not is_harmful(gentler.gains or [], gentler.planted):
            return replace(gentler, stepped_back=True)
    return trial


def _checked(logs: Logs, result: Corrected, request: Request, later: bool) -> Trial:
    """A large table is checked on some of its features, which are corrected on their own for it."""
    survey = result.model.survey
    design = survey.design
    features = well_measured(logs.values, max(_CHECKED_CELLS // len(design), 200))
    X, Y = logs.values[:, features], result.values[:, features]
    is_whole = len(features) == logs.values.shape[1]
    learned = result.learned.for_features(features) if result.was_given else None
    # A part of the features has another level than the whole, and would be judged as a smaller table is.
    normalize = request.how if is_whole else result.levels
    rounds = 4 if X.size <= _SMALL_CELLS else 2
    with progress("Checking the correction", rounds + 3) as advance:

        def correct(values: np.ndarray, design: Design) -> np.ndarray:
            return correct_values(values, design, normalize, learned, advance, survey.holding(~design.fitted)).values

        gains = checks.gains(X, Y, design, correct, logs.raw)
        unplanted = Y if is_whole and not later else correct(X, design)
        return Trial(result, gains, checks.planted(X, unplanted, design, survey.item, correct, rounds))


def well_measured(X: np.ndarray, most: int) -> np.ndarray:
    """All features, or `most` evenly spaced ones, among those with most of their values if there are enough."""
    if X.shape[1] <= most:
        return np.arange(X.shape[1])
    missing = np.isnan(X).mean(axis=0)
    full = np.flatnonzero(missing <= max(0.5, np.quantile(missing, 0.2)))
    return full[spaced(len(full), most)]
