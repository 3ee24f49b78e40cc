"""Moderated t and F tests, their intervals, and false discovery rates."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from twoviews.comparison.effects import Effects
from twoviews.comparison.moderation import Prior
from twoviews.correction.arrays import ratio
from twoviews.correction.pilot import WIDE

RATE = 0.05  # of false discoveries among the hits, and of intervals that miss
_UNKNOWN = WIDE / 10  # an unscaled variance that only the prior of the batches or the subjects keeps finite


@dataclass(frozen=True)
class Tests:
    """Features × contrasts, with NaN where a feature cannot show a contrast."""

    effect: np.ndarray
    standard_error: np.ndarray
    freedom: np.ndarray  # features
    p: np.ndarray
    overall: np.ndarray  # features: the p-value of all contrasts together
    varies: np.ndarray  # a mask of the features that have two different values
    prior: Prior

    @property
    def margin(self) -> np.ndarray:
        """Half the width of the 95% interval."""
        return special.stdtrit(self.freedom, 1 - RATE / 2)[:, None] * self.standard_error


def moderated_tests(effects: Effects, varies: np.ndarray) -> Tests:
    """`varies` is a mask of the features that have two different values. The others are not tested."""
    own_freedom = effects.freedom * varies
    prior = Prior.of(effects.variance, own_freedom)
    variance, freedom = prior.moderated(effects.variance, own_freedom)
    testable = varies & (variance > 0)
    variance, freedom = np.where(testable, variance, np.nan), np.where(testable, freedom, np.nan)

    unscaled = np.einsum("fpp->fp", effects.covariance)
    effect = np.where((unscaled < _UNKNOWN) & testable[:, None], effects.estimates, np.nan)
    standard_error = np.sqrt(np.where(np.isnan(effect), np.nan, unscaled * variance[:, None]))
    p = 2 * special.stdtr(freedom[:, None], -np.abs(effect / standard_error))

    spreads, directions = np.linalg.eigh(effects.covariance)
    known = (spreads > 0) & (spreads < _UNKNOWN)
    along = np.einsum("fpq,fp->fq", directions, effects.estimates)
    rank = known.sum(axis=1)
    statistic = ratio(ratio(along**2, spreads * known).sum(axis=1), rank, np.nan) / variance
    return Tests(effect, standard_error, freedom, p, special.fdtrc(rank, freedom, statistic), varies, prior)


def q_values(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's, among the features that were tested."""
    q = np.full(len(p), np.nan)
    tested = ~np.isnan(p)
    if tested.any():
        q[tested] = stats.false_discovery_control(p[tested])
    return q
