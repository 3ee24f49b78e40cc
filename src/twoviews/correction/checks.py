"""The correction's test of itself, on the user's own table: is it more precise, and can statistics on it be trusted?

Neither answer means anything alone. To pull all rows together makes QCs agree, and to do nothing keeps every effect.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from twoviews.correction.arrays import discoveries, filled, mean_of, middle, ratio, spread_within
from twoviews.design import Design
from twoviews.design.coding import as_text, codes

Correct = Callable[[np.ndarray, Design], np.ndarray]
_FEWEST_HELD, _FEWEST_IN_A_TEST, _MOST_PLANTED = 3, 8, 10
_SPLITS = 100


@dataclass
class Gain:
    """The median feature's spread among rows of the same material that the fit did not see."""

    of: str
    rows: int
    before: float
    after: float


@dataclass
class Planted:
    """Means over the rounds. The hits are those of Welch's test at a false discovery rate of 5%."""

    size: float
    features: int
    rounds: int
    recovered: float  # as a share of the size
    true_hits: float
    true_hits_uncorrected: float
    false_hits: float
    false_hits_by_chance: float  # with the same effects added after the correction, so that it cannot spread them
    unlucky: float  # the share of many more splits in which chance gives over three
    unluckiest: int  # and the most that it gives


def precision(logs: np.ndarray, item: np.ndarray, raw: bool) -> np.ndarray:
    """Each feature's spread within items: the relative standard deviation of intensities, or that of logarithms."""
    if not raw:
        return spread_within(logs, item)
    relative = np.exp2(logs)
    for each in np.unique(item):
        relative[item == each] /= mean_of(relative[item == each], np.ones(np.count_nonzero(item == each), bool))
    return spread_within(relative, item)


def gains(
    X: np.ndarray, Y: np.ndarray, design: Design, validate: np.ndarray, correct: Correct, raw: bool
) -> list[Gain]:
    """On the validation rows of Y, the corrected X, and on QCs or replicates that are held out of one more fit."""
    item = np.full(len(X), "") if design.item is None else as_text(design.item)

    def gain(of: str, after: np.ndarray, rows: np.ndarray, item: np.ndarray) -> Gain:
        spreads = (middle(precision(table[rows], codes(item[rows]), raw)) for table in (X, after))
        return Gain(of, int(rows.sum()), *spreads)

    found = [gain("validation rows", Y, validate, item)] if validate.sum() > 1 else []
    held = {"QCs": _every_second_qc(design), "replicates": _some_items(design)}
    held = {of: rows for of, rows in held.items() if rows.sum() >= _FEWEST_HELD}
    if held:
        unseen = correct(X, design.holding(np.any(list(held.values()), axis=0)))
        found = [*(gain(of, unseen, rows, design.material) for of, rows in held.items()), *found]
    return [each for each in found if each.before > 0]


def _every_second_qc(design: Design) -> np.ndarray:
    """Of each batch. Where batches have one QC each, that of every second batch."""
    rows = np.flatnonzero(design.qc)
    rows = rows[np.lexsort((rows if design.order is None else design.order[rows], design.finest[rows]))]
    batch = design.finest[rows]
    place = np.arange(len(rows)) - np.searchsorted(batch, batch)
    second = place % 2 == 1 if np.count_nonzero(place) >= len(rows) / 3 else np.arange(len(rows)) % 2 == 1
    return np.isin(np.arange(len(design.role)), rows[second])


def _some_items(design: Design) -> np.ndarray:
    """Whole items: up to half of those with replicates, and a quarter of the study rows."""
    items = np.random.default_rng(0).permutation(design.repeats.max() + 1)
    sizes = np.bincount(design.repeats[design.repeats >= 0])[items]
    return np.isin(design.repeats, items[np.cumsum(sizes) <= design.study.sum() / 4][: len(items) // 2])


def planted(X: np.ndarray, Y: np.ndarray, design: Design, correct: Correct, rounds: int) -> Planted | None:
    """Raise a few features in a random half of the samples, correct again, and look for them. Y is the corrected X.

    The correction is not told of the two halves. Replicates go to the same half, and one of them is tested.
    """
    sample = codes(np.where(design.repeats >= 0, design.repeats, len(X) + np.arange(len(X))))
    tested = design.study & np.isin(np.arange(len(X)), np.unique(sample, return_index=True)[1])
    spread = spread_within(Y[tested]) if tested.sum() >= _FEWEST_IN_A_TEST else np.zeros(0)
    counts = np.count_nonzero(~np.isnan(Y[tested]), axis=0) * (spread > 0) if spread.size else spread
    if not counts.any():
        return None
    usable, typical = np.flatnonzero(counts >= 0.8 * np.median(counts[counts > 0])), middle(spread[counts > 0])
    size = 0.5 if 0.1 < typical < 2 else float(f"{typical:.1g}")
    count, rng = int(np.clip(len(usable) // 10, 1, _MOST_PLANTED)), np.random.default_rng(0)
    raised = np.array([np.isin(sample, rng.permutation(sample[tested])[: tested.sum() // 2]) for _ in range(_SPLITS)])
    chosen = np.array([np.isin(np.arange(X.shape[1]), rng.choice(usable, count, replace=False)) for _ in raised])
    halves = raised[:, tested]
    untouched, *error = _welch(Y[tested], halves)
    by_chance = (_hits(untouched + size * chosen, *error) & ~chosen).sum(axis=1)
    before, *error = _welch(X[tested], halves[:rounds])
    uncorrected, results = _hits(before + size * chosen[:rounds], *error), []
    for k, own in enumerate(chosen[:rounds]):
        found, *error = _welch(correct(X + size * np.outer(raised[k], own), design)[tested], halves[[k]])
        recovered, [hits] = middle((found[0] - untouched[k])[own]) / size, _hits(found, *error)
        results.append([recovered, hits[own].sum(), uncorrected[k, own].sum(), hits[~own].sum(), by_chance[k]])
    figures: list = [*np.mean(results, axis=0).tolist(), float(np.mean(by_chance > 3)), int(by_chance.max())]
    return Planted(size, count, rounds, *figures)


def _welch(Y: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each split of the rows in two: each feature's difference, its standard error and the degrees of freedom."""
    values, seen = filled(Y - mean_of(Y, np.ones(len(Y), bool)))
    groups = np.array([first, ~first], float)
    n = groups @ seen
    means = ratio(groups @ values, n, np.nan)
    variances = ratio(groups @ values**2 - n * means**2, n * (n - 1), np.nan).clip(0)
    variance = variances.sum(axis=0)
    return means[0] - means[1], np.sqrt(variance), ratio(variance**2, ratio(variances**2, n - 1).sum(axis=0), 1)


def _hits(difference: np.ndarray, error: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    t, p = ratio(np.abs(difference), error), np.ones(difference.shape)
    large = t > 1.9  # no smaller one is significant
    p[large] = 2 * special.stdtr(freedom[large], -t[large])
    return np.array([discoveries(each, 0.05) for each in p])
