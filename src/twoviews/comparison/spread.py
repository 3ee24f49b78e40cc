"""Where one variance for all samples is wrong: a group that varies more than the rest, or a single sample that does."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from twoviews.comparison.hypothesis import Hypothesis
from twoviews.correction.arrays import spaced

_MOST_FEATURES, _FEWEST_FEATURES = 500, 10
_UNDERSTATED = 1.25  # a factor on a contrast's variance, at which 8% of null p-values lie under 0.05
_MOST_SHARE = 0.4  # of the typical feature's noise, that one sample may hold
_FEWEST_SAMPLES, _FEWEST_IN_A_GROUP = 6, 3  # to tell which sample is the odd one


@dataclass(frozen=True)
class Spread:
    """What all features together show of the samples' noise."""

    factors: np.ndarray  # on each contrast's variance: 1, unless the pooled variance clearly understates it
    widest: str | None = None  # the group that varies most, if a factor is over 1
    odd_row: int | None = None  # of a sample that holds much of all the noise
    odd_share: float = 0.0

    @classmethod
    def of(cls, corrected: np.ndarray, rows: np.ndarray, hypothesis: Hypothesis) -> Self:
        """`corrected` is rows × features, without batches and drift. `rows` has one for each sample."""
        factors = np.ones(len(hypothesis.contrasts))
        values = pd.DataFrame(corrected[np.ix_(rows, spaced(corrected.shape[1], _MOST_FEATURES))])
        group = np.zeros(len(rows)) if hypothesis.is_quantity else hypothesis.values[rows]
        values = values.loc[:, values.groupby(group).var().sum() > 0]
        if hypothesis.subjects is not None or values.shape[1] < _FEWEST_FEATURES:
            return cls(factors)

        widest = None
        if not hypothesis.is_quantity:
            factors, widest = _factors(values, group, hypothesis.groups)
        squares = (values - values.groupby(group).transform("mean")) ** 2
        shares = (squares / squares.sum()).fillna(0).median(axis=1).to_numpy()
        odd = shares.argmax()
        has_peers = len(rows) >= _FEWEST_SAMPLES and np.count_nonzero(group == group[odd]) >= _FEWEST_IN_A_GROUP
        if has_peers and shares[odd] > _MOST_SHARE:
            return cls(factors, widest, int(rows[odd]), float(shares[odd]))
        return cls(factors, widest)


def _factors(values: pd.DataFrame, group: np.ndarray, names: list[str]) -> tuple[np.ndarray, str | None]:
    """Welch's variance of each contrast over the pooled one, in the mean feature. `names` begins with the reference."""
    groups = values.groupby(group)
    sizes, variances = groups.size(), groups.var()
    pooled = variances.mul(sizes - 1, axis=0).sum() / (sizes - 1).sum()
    relative = (variances / pooled).mean(axis=1).fillna(1)[names]
    weights = 1 / sizes[names].to_numpy()
    errors = relative.to_numpy() * weights
    factors = (errors[0] + errors[1:]) / (weights[0] + weights[1:])
    understated = factors > _UNDERSTATED
    return np.where(understated, factors, 1.0), str(relative.idxmax()) if understated.any() else None
