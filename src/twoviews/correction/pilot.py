"""A first fit with one curve and equal weights, and what its residuals say of each feature's noise."""

from dataclasses import dataclass, replace

import numpy as np

from twoviews.correction.arrays import ratio, within
from twoviews.correction.kalman import Walks
from twoviews.correction.layout import Layout
from twoviews.correction.solver import ROUGH, RandomEffects, Solution, Solver
from twoviews.design.coding import indicators

WIDE = 1e3  # a prior variance, in units of a sample's, that leaves an effect free
_OUTLIER = 2.5  # standard deviations, beyond which a value loses weight
_SD_OF_MEAN_DEVIATION = np.sqrt(np.pi / 2)  # for a normal distribution
_SWEEPS = 4  # of taking out the items' and the batches' means in turn


@dataclass(frozen=True)
class Spread:
    """A variance of each feature, and the degrees of freedom on which it rests."""

    variance: np.ndarray
    freedom: np.ndarray


def pilot_fit(layout: Layout, Y: np.ndarray, seen: np.ndarray, crossed: RandomEffects) -> Solution:
    """Of units × features, with free batches and a moderate drift that all units share."""
    nobody = np.zeros(len(Y), bool)
    one_walk = replace(layout, qc=nobody, bridge=nobody)
    if seen.all() and not crossed.variances.size:
        seen = seen[:, :1]  # the equations are the same for all features
    ones = np.ones((1, 1, seen.shape[1]))
    return Solver(one_walk, Walks(WIDE * ones, ones), seen.astype(float), crossed).solve(Y, ROUGH)


def robust_variance(deviations: np.ndarray, count: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """From the mean size of `count` deviations, which an outlier moves less than it moves their mean square."""
    mean_size = ratio(np.abs(deviations).sum(axis=0), count)
    return (_SD_OF_MEAN_DEVIATION * mean_size) ** 2 * ratio(count, freedom)


def outlier_weights(deviations: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """1 for most values. An outlier gets the weight at which it lies `_OUTLIER` standard deviations out."""
    return 1 / np.maximum(deviations**2 * ratio(1 / _OUTLIER**2, variance), 1)


def qc_noise(layout: Layout, Y: np.ndarray, residuals: np.ndarray, seen: np.ndarray) -> Spread:
    """From the steps between each QC and the next of its segment.

    The steps of the values hold drift too, and those of the residuals hold the pilot's error. The smaller are taken.
    """
    units = np.flatnonzero(layout.qc)
    units = units[np.lexsort((layout.bin[units], layout.segment[units]))]
    early, late = units[:-1], units[1:]
    paired = seen[early] & seen[late] & (layout.segment[early] == layout.segment[late])[:, None]
    pairs = paired.sum(axis=0)
    steps = [robust_variance((values[late] - values[early]) * paired, pairs, pairs) for values in (Y, residuals)]
    return Spread(np.minimum(*steps) / 2, pairs)


def replicate_deviations(residuals: np.ndarray, item: np.ndarray, segment: np.ndarray) -> tuple[np.ndarray, Spread]:
    """What differs within items, apart from their segments' offsets, and its variance.

    `residuals` has a row for each measurement of a repeated item, with NaN where missing.
    """
    deviations, freedom = within(residuals, item)
    seen = ~np.isnan(residuals)
    items, segments = indicators(item), indicators(segment)
    presence = (items.T @ segments) > 0
    linked_segments = np.count_nonzero(presence[presence.sum(axis=1) > 1].sum(axis=0))
    if linked_segments:
        groupings = [(members, ratio(1, members.T @ seen)) for members in (segments, items)]
        for members, reciprocal_counts in groupings * _SWEEPS:
            deviations -= members @ (members.T @ deviations * reciprocal_counts) * seen
    freedom = np.maximum(freedom - max(linked_segments - 1, 0), 0)
    return deviations, Spread(robust_variance(deviations, np.count_nonzero(deviations, axis=0), freedom), freedom)
