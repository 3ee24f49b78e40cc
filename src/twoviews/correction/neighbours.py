"""Injections that follow each other and are one sample, though no column says so.

The distances from each row to the next are then of two kinds: small within a sample, and large between two. Drift makes
all neighbours alike, and so has only one kind.
"""

import numpy as np
import pandas as pd

from twoviews.correction.arrays import fullest, medians, ratio
from twoviews.design import Design
from twoviews.design.coding import codes

_LONGEST_RUN = 12  # rows of one sample. Longer stretches of like rows are a nuisance that moves in steps
_LONGEST_PERIOD = 6
_LEAST_RATIO = 1.5  # of the squared distance between samples to that within them
_LEAST_GAP = np.log(_LEAST_RATIO) / 2  # the same in logarithms, where other evidence has picked the runs
_LEAST_SEPARATION = 3.5  # of the two kinds of distance, in standard deviations. To cut one normal in two gives 2.7
_LEAST_T = 5  # of the two kinds, where they come in turn
_FEWEST_OF_A_KIND = 4
_MOST_ALIKE = 0.25  # the share of samples that may have another as close as the typical replicates. Chance gives 0.5
_NEARBY = 4  # samples on either side, among which that other is sought


def items_with_neighbours(X: np.ndarray, design: Design, stratum: np.ndarray) -> np.ndarray:
    """`design.repeats`, with a code too for the study rows that repeat their neighbour's sample.

    Only rows of one batch and one `stratum` can be neighbours.
    """
    named = design.repeats
    if design.order is None:
        return named
    rows = np.flatnonzero(design.study)
    rows = rows[np.lexsort((design.order[rows], stratum[rows]))]
    adjacent = (np.diff(design.finest[rows]) == 0) & (np.diff(stratum[rows]) == 0)
    if adjacent.sum() < 2 * _FEWEST_OF_A_KIND:
        return named
    X = X[:, fullest(X)]
    steps = np.diff(X[rows], axis=0)[adjacent]
    scale = _squared(steps)[0].mean(axis=0)
    distances = _log_distances(steps, scale)
    close = _smaller_cluster(distances)
    if not close.any():
        place = pd.Series(rows).groupby([design.finest[rows], stratum[rows]]).cumcount().to_numpy()
        close = _within_periods(distances, place[1:][adjacent])
    if not close.any():
        return named

    same = np.zeros(len(adjacent), bool)
    same[adjacent] = close
    run = np.cumsum(np.r_[True, ~same])
    same &= np.bincount(run)[run[1:]] <= _LONGEST_RUN
    if not _runs_stand_apart(X[rows], same, scale):
        return named
    same &= (named[rows[1:]] < 0) & (named[rows[:-1]] < 0)
    run = np.cumsum(np.r_[True, ~same])
    repeated = np.bincount(run)[run] > 1
    item = named.copy()
    item[rows[repeated]] = named.max() + 1 + codes(run[repeated])
    return item


def _runs_stand_apart(X: np.ndarray, same: np.ndarray, scale: np.ndarray) -> bool:
    """Whether the rows of a run are closer to each other than to the most similar run nearby.

    Samples of one tissue or of a tight group are close too, but no closer for being neighbours. `same` marks the steps
    within runs. Half of the features choose the similar run and the others measure, so chance favours neither side.
    """
    starts = np.flatnonzero(same & ~np.r_[False, same[:-1]])
    if len(starts) < 2:
        return False
    first, second = X[starts], X[starts + 1]
    choosing, measuring = slice(1, None, 2), slice(0, None, 2)

    def distances(others: np.ndarray, features: slice) -> np.ndarray:
        return _log_distances((first - others)[:, features], scale[features])

    shifts = np.array([shift for shift in range(-_NEARBY, _NEARBY + 1) if shift % len(starts)])
    nearby = (np.arange(len(starts)) + shifts[:, None]) % len(starts)
    best = np.argmin([distances(first[runs], choosing) for runs in nearby], axis=0)
    most_similar = first[nearby[best, np.arange(len(starts))]]
    typical = np.median(distances(second, measuring))
    gaps = distances(most_similar, measuring) - typical
    return bool(np.median(gaps) > _LEAST_GAP and np.mean(gaps < 0) <= _MOST_ALIKE)


def _squared(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without a shift that all features share, if there are enough to show one, and 0 where missing. And where seen."""
    if steps.shape[1] >= 10:
        steps = steps - medians(steps)[:, None]
    seen = ~np.isnan(steps)
    return np.where(seen, steps, 0) ** 2, seen


def _log_distances(steps: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The logarithm of each step's mean square, in units of `scale`. No feature counts for over four deviations."""
    squared, seen = _squared(steps)
    total = ratio(squared, scale).clip(max=16).sum(axis=1)
    return np.log(ratio(total, seen.sum(axis=1), 1).clip(1e-3))


def _smaller_cluster(distances: np.ndarray) -> np.ndarray:
    """The lower of two clear clusters, by the cut that leaves the least variance within them; else nothing."""
    count = len(distances)
    ranked = np.sort(distances)
    below = np.arange(1, count)
    sums = np.cumsum(ranked)[:-1]
    gaps = (ranked.sum() - sums) / (count - below) - sums / below
    between = gaps**2 * below * (count - below) / count
    cut = between.argmax()
    spread = np.sqrt(max(count * distances.var() - between[cut], 0) / (count - 2))
    by_chance = _LEAST_SEPARATION * (1 + 8 / count)  # a few values fall into clusters more readily
    clear = gaps[cut] > max(by_chance * spread, np.log(_LEAST_RATIO))
    short_runs = count - below[cut] >= max(count / _LONGEST_RUN, _FEWEST_OF_A_KIND)
    return (distances <= ranked[cut]) & clear & short_runs & (below[cut] >= _FEWEST_OF_A_KIND)


def _within_periods(distances: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Where the two kinds overlap, they still show if every sample was injected equally often.

    `place` is that of each step's later row within its batch. Gives the steps within samples, or else nothing.
    """
    best, largest_t = np.zeros(len(place), bool), float(_LEAST_T)
    for period in range(2, _LONGEST_PERIOD + 1):
        within = place % period > 0
        inner, outer = distances[within], distances[~within]
        if min(len(inner), len(outer)) < _FEWEST_OF_A_KIND:
            continue
        gap = outer.mean() - inner.mean()
        variance = (len(inner) * inner.var() + len(outer) * outer.var()) / (len(place) - 2)
        t = gap / np.sqrt(variance * (1 / len(inner) + 1 / len(outer)) + 1e-12)
        if t > largest_t and gap > _LEAST_GAP:
            best, largest_t = within, t
    return best
