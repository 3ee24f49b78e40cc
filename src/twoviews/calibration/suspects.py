"""Rows and reference values that are in doubt, and which of them to leave out.

An odd spectrum with an odd reference value is a rare sample, and the most telling one of the calibration. So a row or a
value is left out only where the other of the two does not support it.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from twoviews.calibration.errors import Errors
from twoviews.calibration.outcome import Outcome
from twoviews.calibration.outliers import DEAD, SCALE, SPIKE, UNLIKE, Outliers
from twoviews.calibration.rows import Rows
from twoviews.calibration.search import search
from twoviews.calibration.targets import Target

SURPRISING, GROSS = 4, 8  # an item's error, in robust standard deviations
UNLIKELY = 0.02  # the probability of an item's given class that is as surprising
BROKEN = 4  # times the limit of the distance. A spike is no sample's own, so half of that is enough for one
SPOILED = 0.75  # values spoil the others' predictions if the mean square error falls to this share without them
SUPPORT = 0.25  # of the way from the other values' range to a value, which its prediction must go to support it


@dataclass(frozen=True)
class Suspect:
    row: int
    reason: str
    left_out: bool
    target: str | None = None  # None if the row itself is in doubt


def screen_rows(
    rows: Rows, missing: np.ndarray, targets: list[Target], keep: bool
) -> tuple[Outliers, np.ndarray, list[Suspect]]:
    """The model of usual rows, the mask of the broken ones, and the suspects, worst first. Blanks are not judged.

    No row is broken with `keep`, or if so many would be that they are the data.
    """
    samples = ~rows.keys.columns.get("background", np.zeros(len(rows), bool))
    outliers, distances = Outliers.of(rows, missing, samples)
    far = samples & (distances > 1)
    unshaped = outliers
    if far.any():  # a fault shows in full only against components that it has not shaped
        unshaped, without_far = Outliers.of(rows, missing, samples & ~far)
        distances = np.where(far, np.maximum(distances, without_far), distances)
    faults = unshaped.faults(rows.X, missing, rows.batch, distances)
    odd = samples & (faults != "")

    rare = np.any([_has_a_rare_value(target, odd) for target in targets], axis=0)
    faults[rare & (faults == SPIKE)] = UNLIKE  # with a rare value, it is more likely a narrow band
    grave = distances > np.where(faults == SPIKE, BROKEN / 2, BROKEN)
    broken = odd & ((grave & ~rare) | (faults == SCALE) | (faults == DEAD))
    if keep or broken.sum() > max(1, samples.sum() / 10):
        broken[:] = False
    if broken.any():
        outliers = Outliers.of(rows, missing, samples & ~broken)[0]
    worst_first = np.flatnonzero(odd)[np.argsort(-distances[odd], kind="stable")]
    return outliers, broken, [Suspect(int(row), faults[row], bool(broken[row])) for row in worst_first]


def screen_references(outcome: Outcome, odd: np.ndarray, keep: bool) -> tuple[Outcome, list[Suspect]]:
    """The outcome without the reference values that spoil it, and the suspects, one row of each item, worst first.

    `odd` is the mask of rows that are unlike the others. Such a row's error says nothing against its reference value.
    """
    gross = np.zeros(len(outcome.rows), bool) if keep else _gross(outcome, odd)
    kept = _without(outcome, gross) or outcome
    surprises = _surprises(kept)
    doubted = np.flatnonzero(gross | (surprises > SURPRISING))
    doubted = doubted[np.unique(outcome.rows.item[doubted], return_index=True)[1]]
    doubted = doubted[np.lexsort([-surprises[doubted], ~gross[doubted]])]
    suspects = [
        Suspect(row, _disagreement(outcome, row), not kept.target.known[row], outcome.target.name)
        for row in doubted.tolist()
    ]
    return kept, suspects


def _has_a_rare_value(target: Target, odd: np.ndarray) -> np.ndarray:
    """The mask of rows whose value lies outside the range of the rows that are not `odd`, or whose class they lack."""
    usual = target.y[target.known & ~odd]
    if not len(usual):
        return target.known
    return ((target.y < usual.min(axis=0)) | (target.y > usual.max(axis=0))).any(axis=1)


def _gross(outcome: Outcome, odd: np.ndarray) -> np.ndarray:
    """The mask of rows whose quantity is far from its prediction, and has no support in the spectrum."""
    target, held_out = outcome.target, outcome.held_out
    if target.classes:
        return np.zeros(len(target.y), bool)
    y, predicted = target.y[:, 0], held_out.scores[:, 0]
    inflation = np.sqrt(1 + held_out.leverage)
    errors = np.abs(predicted - y) / np.maximum(inflation / np.median(inflation), 1)
    gross = _in_deviations(outcome, errors) > GROSS
    others = y[target.known & ~gross]

    def beyond(values: np.ndarray) -> np.ndarray:
        return values - np.clip(values, others.min(), others.max())

    # A spectrum supports an extreme value if the other extreme items predict it.
    follows = beyond(predicted) * beyond(y) > SUPPORT * beyond(y) ** 2
    supported = pd.Series(follows | odd).groupby(outcome.rows.item).transform("all").to_numpy()
    return gross & ~supported


def _surprises(outcome: Outcome) -> np.ndarray:
    """For each row, how far its item is from its prediction, in standard deviations of its own."""
    y, held_out = outcome.target.y, outcome.held_out
    if not outcome.target.classes:
        errors = np.abs(held_out.scores - y)[:, 0]
        relative = errors * np.median(scale := outcome.uncertainty.scale(held_out)) / scale
        return _in_deviations(outcome, np.minimum(errors, relative))
    chances = softmax(outcome.sharpness * outcome.uncertainty.tempered(held_out), axis=1)
    given = np.maximum((chances * y).sum(axis=1), 1e-300)
    return _least_of_item(outcome, SURPRISING * np.sqrt(np.log(given) / np.log(UNLIKELY)))


def _in_deviations(outcome: Outcome, errors: np.ndarray) -> np.ndarray:
    """Absolute errors in robust standard deviations of their batch's, and for each item the least."""
    sizes = pd.Series(errors)
    by_median = np.maximum(sizes.groupby(outcome.rows.batch).transform("median"), sizes.median()) / 0.6745
    by_tail = sizes.quantile(0.9, "lower") / 1.645  # where errors grow with the value, large ones are no surprise
    least = 1e-3 * np.nanstd(outcome.target.y)
    return _least_of_item(outcome, errors / np.maximum(by_median, max(by_tail, least)))


def _least_of_item(outcome: Outcome, values: np.ndarray) -> np.ndarray:
    return pd.Series(values).groupby(outcome.rows.item).transform("min").fillna(0).to_numpy()


def _without(outcome: Outcome, gross: np.ndarray) -> Outcome | None:
    """The outcome without these rows' reference values, if they are few and spoil the other items' predictions."""
    rows, target = outcome.rows, outcome.target
    n_gross = len(np.unique(rows.item[gross]))
    n_items = len(np.unique(rows.item[target.known]))
    rest = replace(target, y=np.where(gross[:, None], np.nan, target.y))
    if not (0 < n_gross <= max(1, n_items / 20) and n_items > 10 and np.nanstd(rest.y)):
        return None
    before = Errors.of(rows, rest.y).loss(outcome.held_out.scores[:, None])[0]
    if outcome.search.leading_loss(rest.y) > (1 + SPOILED) / 2 * before:  # one fit spares most second searches
        return None
    again = Outcome(rest, search(rows, outcome.candidates, [rest.y])[0], outcome.candidates)
    after = again.errors.loss(again.held_out.scores[:, None])[0]
    return again if after < SPOILED * before else None


def _disagreement(outcome: Outcome, row: int) -> str:
    given, predicted, classes = outcome.target.y[row], outcome.held_out.scores[row], outcome.target.classes
    if classes:
        return f"given as {classes[given.argmax()]!r} but predicted as {classes[predicted.argmax()]!r}"
    return f"given as {given[0]:.4g} but predicted as {predicted[0]:.4g}"
