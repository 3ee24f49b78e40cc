"""How much material each injection held, for tables without QCs: the level that all of a row's features share."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from twoviews.correction.arrays import (
    blocks,
    by_blocks,
    filled,
    mean_of,
    medians,
    ratio,
    spaced,
    spread_within,
    squares,
    within,
)
from twoviews.correction.shared import clear_effects
from twoviews.design import Design

_FEWEST_FEATURES = 30


@dataclass
class Loading:
    """A row's level is the weighted mean of its distances from `centre`."""

    centre: np.ndarray
    weights: np.ndarray

    def of(self, X: np.ndarray) -> np.ndarray:
        total, weight = np.zeros((2, len(X)))
        for part in blocks(X.shape[1], len(X)):
            values, seen = filled(X[:, part] - self.centre[part])
            total += values @ self.weights[part]
            weight += seen @ self.weights[part]
        return ratio(total, weight)

    def unprotected(self, X: np.ndarray, Y: np.ndarray, design: Design) -> np.ndarray:
        """X's levels, less any clear difference that a protected column makes to them in Y, the corrected X."""
        level = self.of(X) - design.protected_columns @ clear_effects(self.of(Y)[:, None], design)[:, 0]
        return level - level[design.fitted].mean()


def technical_loading(X: np.ndarray, Y: np.ndarray, design: Design) -> Loading | None:
    """The level, if the table shows it to be technical: it moves with the batches or the run, and from row to row.

    A plain median moves with every real effect, and spreads it to all other features. So a feature weighs the less,
    the more it varies on its own.
    """
    rows = design.study
    if X.shape[1] < _FEWEST_FEATURES:
        return None
    centre = mean_of(Y, rows)
    sample = spaced(X.shape[1], 500)
    level = np.nan_to_num(medians(Y[:, sample] - centre[sample]))
    for _ in range(2):
        own = by_blocks(partial(_spread_about, level[rows]), Y, rows) ** 2
        usable = (own > 0) & (by_blocks(spread_within, X, rows) > 0)
        if usable.sum() < _FEWEST_FEATURES:
            return None
        own = np.where(usable, own, np.inf)
        weights = np.minimum(np.quantile(own[usable], 0.1) / own, 1) ** 2
        loading = Loading(centre, weights / weights.sum())
        level = loading.of(Y)
    with_the_run = np.var((loading.of(X) - level)[rows])
    from_row_to_row = np.var((level - design.protected_columns @ clear_effects(level[:, None], design)[:, 0])[rows])
    by_chance = max(4 * loading.weights[usable] ** 2 @ own[usable], np.median(own[usable]) / 10)
    if from_row_to_row < by_chance or with_the_run < from_row_to_row / 2:
        return None
    repeated = design.repeats >= 0
    if repeated.any():
        deviations, freedom = within(level[repeated, None], design.repeats[repeated])
        if freedom[0] >= 5 and squares(deviations)[0] / freedom[0] < from_row_to_row / 5:
            return None  # replicates agree on it, so it belongs to the item
    return loading


def _spread_about(level: np.ndarray, Y: np.ndarray) -> np.ndarray:
    return spread_within(Y - level[:, None])
