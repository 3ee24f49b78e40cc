"""The correction's test of itself, on the user's own table: is it more precise, and do real effects survive it?

Neither answer means anything alone. To pull all rows together makes QCs agree, and to do nothing keeps every effect.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from twoviews.correction.arrays import discoveries, filled, mean_of, middle, ratio, spread_within
from twoviews.correction.confounding import late_half
from twoviews.design import Design
from twoviews.design.coding import as_text, codes

Correct = Callable[[np.ndarray, Design], np.ndarray]
_FEWEST_HELD = 3
_FEWEST_IN_A_TEST = 8
_MOST_PLANTED = 10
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
    """Effects in a random half of the samples, as means over the rounds.

    The hits are those of Welch's test at a false discovery rate of 5%.
    """

    size: float
    features: int
    rounds: int
    recovered: float  # as a share of the size
    recovered_error: float  # its standard error, by the differences between the rounds
    true_hits: float
    true_hits_uncorrected: float
    false_hits: float
    false_hits_by_chance: float  # with the same effects added after the correction, so that it cannot spread them
    unlucky: float  # the share of many more splits in which chance gives over three
    unluckiest: int  # and the most that it gives
    # What came back of an effect in the samples of every second batch, and in those late in each batch's run.
    by_batch: float | None
    along_the_run: float | None


def precision(logs: np.ndarray, item: np.ndarray, raw: bool) -> np.ndarray:
    """Each feature's spread within items: the relative standard deviation of intensities, or that of logarithms."""
    if not raw:
        return spread_within(logs, item)
    intensities = np.exp2(logs)
    means = pd.DataFrame(intensities).groupby(item).mean().to_numpy()
    return spread_within(intensities / means[item], item)


def gains(X: np.ndarray, Y: np.ndarray, design: Design, correct: Correct, raw: bool) -> list[Gain]:
    """On QCs or replicates that are held out of one more fit, and on the validation rows of Y, the corrected X."""

    def gain(of: str, after: np.ndarray, rows: np.ndarray, material: np.ndarray) -> Gain:
        spreads = (middle(precision(table[rows], codes(material[rows]), raw)) for table in (X, after))
        return Gain(of, int(rows.sum()), *spreads)

    found = []
    held = {"QCs": _every_second_qc(design), "replicates": _some_items(design)}
    held = {of: rows for of, rows in held.items() if rows.sum() >= _FEWEST_HELD}
    if held:
        unseen = correct(X, design.holding(np.any(list(held.values()), axis=0)))
        found += [gain(of, unseen, rows, design.material) for of, rows in held.items()]
    if design.validation is not None and design.validation.sum() > 1:
        item = np.full(len(X), "") if design.item is None else as_text(design.item)
        found.append(gain("validation rows", Y, design.validation, item))
    return [each for each in found if each.before > 0]


def _every_second_qc(design: Design) -> np.ndarray:
    """Of each batch. Where batches have one QC each, that of every second batch."""
    rows = np.flatnonzero(design.qc)
    rows = rows[np.lexsort((rows if design.order is None else design.order[rows], design.finest[rows]))]
    batch = design.finest[rows]
    place = np.arange(len(rows)) - np.searchsorted(batch, batch)
    if np.count_nonzero(place) < len(rows) / 3:
        place = np.arange(len(rows))
    return np.isin(np.arange(len(design)), rows[place % 2 == 1])


def _some_items(design: Design) -> np.ndarray:
    """Whole items: up to half of those with replicates, and a quarter of the study rows."""
    items = np.random.default_rng(0).permutation(design.repeats.max() + 1)
    sizes = np.bincount(design.repeats[design.repeats >= 0])[items]
    return np.isin(design.repeats, items[np.cumsum(sizes) <= design.study.sum() / 4][: len(items) // 2])


def planted(
    X: np.ndarray, Y: np.ndarray, design: Design, item: np.ndarray, correct: Correct, rounds: int
) -> Planted | None:
    """Raise a few features in half of the samples, correct again, and look for them. Y is the corrected X.

    The correction is not told of the halves. `item` codes the rows that are one sample, named or not, and is −1 for
    the others. They go to the same half, and the first is tested. QCs are never raised.
    """
    sample = codes(np.where(item >= 0, item, len(X) + np.arange(len(X))))
    first_row = np.unique(sample, return_index=True)[1][sample]
    tested = design.study & (first_row == np.arange(len(X)))
    if tested.sum() < _FEWEST_IN_A_TEST:
        return None
    spread = spread_within(Y[tested])
    counts = np.count_nonzero(~np.isnan(Y[tested]), axis=0) * (spread > 0)
    if not counts.any():
        return None
    usable = np.flatnonzero(counts >= 0.8 * np.median(counts[counts > 0]))
    typical = middle(spread[counts > 0])
    size = 0.5 if 0.1 < typical < 2 else float(f"{typical:.1g}")
    count = int(np.clip(len(usable) // 10, 1, _MOST_PLANTED))

    rng = np.random.default_rng(0)
    raised = np.array([np.isin(sample, rng.permutation(sample[tested])[: tested.sum() // 2]) for _ in range(_SPLITS)])
    chosen = np.array([np.isin(np.arange(X.shape[1]), rng.choice(usable, count, replace=False)) for _ in raised])
    halves = raised[:, tested]
    untouched, *error = _welch(Y[tested], halves)
    by_chance = (_hits(untouched + size * chosen, *error) & ~chosen).sum(axis=1)
    before, *error = _welch(X[tested], halves[:rounds])
    uncorrected = _hits(before + size * chosen[:rounds], *error)
    results = []
    for turn, own in enumerate(chosen[:rounds]):
        found, *error = _welch(correct(X + size * np.outer(raised[turn], own), design)[tested], halves[[turn]])
        [hits] = _hits(found, *error)
        recovered = middle((found[0] - untouched[turn])[own]) / size
        results.append([recovered, hits[own].sum(), uncorrected[turn, own].sum(), hits[~own].sum(), by_chance[turn]])
    recovered, true_hits, true_uncorrected, false_hits, false_by_chance = np.mean(results, axis=0).tolist()

    patterns = {name: rows[first_row] & design.study for name, rows in _patterns(design).items()}
    kept = _along_the_design(X, Y, design, correct, patterns, rng.permutation(usable), count, size)
    return Planted(
        size=size,
        features=count,
        rounds=rounds,
        recovered=recovered,
        recovered_error=float(np.std(results, axis=0, ddof=1)[0] / np.sqrt(rounds)),
        true_hits=true_hits,
        true_hits_uncorrected=true_uncorrected,
        false_hits=false_hits,
        false_hits_by_chance=false_by_chance,
        unlucky=float(np.mean(by_chance > 3)),
        unluckiest=int(by_chance.max()),
        by_batch=kept.get("batch"),
        along_the_run=kept.get("run"),
    )


def _patterns(design: Design) -> dict[str, np.ndarray]:
    """Masks of the rows in every second batch, and of those late in their batch."""
    patterns = {}
    batches = np.unique(design.finest[design.study])
    if len(batches) > 1:
        patterns["batch"] = np.isin(design.finest, batches[1::2])
    if design.order is not None:
        patterns["run"] = late_half(design)
    return patterns


def _along_the_design(
    X: np.ndarray,
    Y: np.ndarray,
    design: Design,
    correct: Correct,
    patterns: dict[str, np.ndarray],
    features: np.ndarray,
    count: int,
    size: float,
) -> dict[str, float]:
    """The share that comes back of an effect in each pattern of rows. Each has `count` of the features to itself."""
    patterns = {name: rows for name, rows in patterns.items() if 0 < rows.sum() < design.study.sum()}
    own = {name: features[turn * count :][:count] for turn, name in enumerate(patterns) if turn * count < len(features)}
    if not own:
        return {}
    changed = X.copy()
    for name, columns in own.items():
        changed[np.ix_(patterns[name], columns)] += size
    moved = correct(changed, design) - Y
    kept = {}
    for name, columns in own.items():
        gap = mean_of(moved[:, columns], patterns[name]) - mean_of(moved[:, columns], design.study & ~patterns[name])
        kept[name] = middle(gap) / size
    return {name: share for name, share in kept.items() if np.isfinite(share)}


def _welch(Y: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each split of the rows in two: each feature's difference, its standard error and the degrees of freedom."""
    values, seen = filled(Y - mean_of(Y, np.ones(len(Y), bool)))
    groups = np.array([first, ~first], float)
    counts = groups @ seen
    means = ratio(groups @ values, counts, np.nan)
    variances = ratio(groups @ values**2 - counts * means**2, counts * (counts - 1), np.nan).clip(0)  # of the means
    variance = variances.sum(axis=0)
    freedom = ratio(variance**2, ratio(variances**2, counts - 1).sum(axis=0), 1)
    return means[0] - means[1], np.sqrt(variance), freedom


def _hits(difference: np.ndarray, error: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    t = ratio(np.abs(difference), error)
    p = np.ones(difference.shape)
    large = t > 1.9  # no smaller one is significant
    p[large] = 2 * special.stdtr(freedom[large], -t[large])
    return np.array([discoveries(each, 0.05) for each in p])
