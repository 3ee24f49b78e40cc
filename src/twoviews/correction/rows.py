"""What all features together say of single rows: neighbours that are one sample, and QCs that failed."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from twoviews.correction.arrays import filled, medians, middle, ratio, spaced
from twoviews.correction.layout import layout_of
from twoviews.correction.pilot import pilot_fit
from twoviews.correction.solver import RandomEffects
from twoviews.correction.terms import segmenting_term
from twoviews.design import Design
from twoviews.design.coding import codes

_FEATURES = 200  # enough to judge a row by
_LONGEST_RUN = 12  # rows of one sample, on average. Longer stretches of like rows are a nuisance that moves in steps
_LEAST_RATIO = 1.5  # of the squared distance between samples to that within them
_LEAST_SEPARATION = 3.5  # of the two kinds of distance, in standard deviations. To cut one normal in two gives 2.7
_FEWEST_OF_A_KIND = 4
_FAILED = 5.0  # times the typical QC's distance from the others


@dataclass(frozen=True)
class Survey:
    """A design, with what the values add to it."""

    design: Design  # in which the failed QCs are held rows
    failed: np.ndarray  # a mask of those
    item: np.ndarray  # `design.repeats`, with the neighbours that were found to be one sample
    segmented_by: str | None  # the batch term within which the drift runs
    segment: np.ndarray  # its codes

    def holding(self, rows: np.ndarray) -> "Survey":
        """With the rows of this mask left out of the fit."""
        item = np.where(rows, -1, self.item)
        item[item >= 0] = codes(item[item >= 0])
        return replace(self, design=self.design.holding(rows), item=item)

    def same_material(self, named_only: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The rows that show technical noise, and a code of their material: an item, or the QCs' pool.

        A batch's only QC is not among them, since what sets it apart may be that the batch holds another cohort.
        """
        qc = self.design.qc
        has_company = np.bincount(self.segment, qc)[self.segment] > 1
        item = self.design.repeats if named_only else self.item
        material = np.where(qc & has_company, item.max() + 1, item)
        rows = np.flatnonzero(material >= 0)
        return rows, material[rows]


def survey_rows(X: np.ndarray, design: Design) -> Survey:
    """X is logarithms of rows × features, with NaN for missing cells."""
    segmented_by = segmenting_term(X, design)
    segment = np.zeros(len(X), int) if segmented_by is None else design.terms[segmented_by]
    some = X[:, _fullest(X)]
    failed = _failed_qcs(some, design, segment)
    return Survey(design.holding(failed), failed, _with_neighbours(some, design, segment), segmented_by, segment)


def items_with_neighbours(X: np.ndarray, design: Design, stratum: np.ndarray) -> np.ndarray:
    """As `Survey.item`, with the neighbours sought among the rows that share a code in `stratum`."""
    return _with_neighbours(X[:, _fullest(X)], design, stratum)


def detrended(X: np.ndarray, design: Design, segment: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    """X less its means and a rough fit of its segments' offsets and drift; NaN in the rows that are not fitted.

    The effects of `columns` are fitted too, and stay in the result.
    """
    columns = np.empty((len(X), 0)) if columns is None else columns
    layout = layout_of(design, columns, segment, np.full(len(X), -1))
    Y, seen = filled(X[layout.first_row])
    fit = pilot_fit(layout, Y, seen, RandomEffects(sparse.csr_array((len(Y), 0)), np.empty((0, Y.shape[1]))))
    kept = columns[layout.first_row] @ fit.effects[layout.given]
    result = np.full(X.shape, np.nan)
    result[layout.first_row] = np.where(seen, fit.residuals + kept, np.nan)
    return result


def _with_neighbours(X: np.ndarray, design: Design, segment: np.ndarray) -> np.ndarray:
    """`design.repeats`, with a code too for the study rows that repeat their neighbour's sample, though unnamed.

    Then the distances from each row to the next are of two kinds, small within a sample and large between two. Drift
    makes all neighbours alike, and so has only one kind.
    """
    named = design.repeats
    if design.order is None:
        return named
    rows = np.flatnonzero(design.study)
    rows = rows[np.lexsort((design.order[rows], segment[rows]))]
    steps = np.diff(X[rows], axis=0)
    adjacent = np.diff(segment[rows]) == 0
    same = np.zeros(len(steps), bool)
    same[adjacent] = _small_kind(_log_distances(steps[adjacent]))
    same &= (named[rows[1:]] < 0) & (named[rows[:-1]] < 0)

    run = np.cumsum(np.r_[True, ~same])
    repeated = np.bincount(run)[run] > 1
    item = named.copy()
    item[rows[repeated]] = named.max() + 1 + codes(run[repeated])
    return item


def _fullest(X: np.ndarray) -> np.ndarray:
    """Evenly spaced features, among those with most of their values."""
    some = spaced(X.shape[1], 2 * _FEATURES)
    missing = np.isnan(X[:, some]).mean(axis=0)
    full = some[missing <= max(np.median(missing), 0.2)]
    return full[spaced(len(full), _FEATURES)]


def _log_distances(steps: np.ndarray) -> np.ndarray:
    """The logarithm of each step's mean square, with the features on one scale and no shift that all of them share."""
    if not steps.size:
        return np.zeros(len(steps))
    if steps.shape[1] >= 10:
        steps = steps - medians(steps)[:, None]
    seen = ~np.isnan(steps)
    squared = np.where(seen, steps, 0) ** 2
    scaled = ratio(squared, ratio(squared.sum(axis=0), seen.sum(axis=0))).clip(max=16)
    return np.log(ratio(scaled.sum(axis=1), seen.sum(axis=1), 1).clip(1e-3))


def _small_kind(values: np.ndarray) -> np.ndarray:
    """The lower of two clear clusters, by the cut that leaves the least variance within them; else nothing."""
    count = len(values)
    if count < 2 * _FEWEST_OF_A_KIND:
        return np.zeros(count, bool)
    ranked = np.sort(values)
    below = np.arange(1, count)
    sums = np.cumsum(ranked)[:-1]
    gaps = (ranked.sum() - sums) / (count - below) - sums / below
    between = gaps**2 * below * (count - below) / count
    cut = between.argmax()
    spread = np.sqrt(max(count * values.var() - between[cut], 0) / (count - 2))
    by_chance = _LEAST_SEPARATION * (1 + 8 / count)  # a few values fall into clusters more readily
    clear = gaps[cut] > max(by_chance * spread, np.log(_LEAST_RATIO))
    short_runs = count - below[cut] >= max(count / _LONGEST_RUN, _FEWEST_OF_A_KIND)
    return (values <= ranked[cut]) & clear & short_runs & (below[cut] >= _FEWEST_OF_A_KIND)


def _failed_qcs(X: np.ndarray, design: Design, segment: np.ndarray) -> np.ndarray:
    """A mask of the QCs that lie far from the other QCs in most features, beyond batches and drift.

    If all QCs of a batch do, its samples may be another cohort. They count as failed only if they are off in one
    direction, as after a faulty injection.
    """
    failed = np.zeros(len(X), bool)
    if design.qc.sum() < 3:
        return failed
    residuals = detrended(X, design, segment)[design.qc]
    residuals -= medians(residuals.T)
    scaled = ratio(residuals, medians(np.abs(residuals).T), np.nan)
    distance = medians(np.abs(scaled))
    far = distance > _FAILED * middle(distance)

    batch = segment[design.qc]
    has_a_good_one = np.isin(batch, batch[~far])
    one_way = np.abs(medians(scaled)) > distance / 2
    failed[design.qc] = far & (has_a_good_one | one_way)
    return failed
