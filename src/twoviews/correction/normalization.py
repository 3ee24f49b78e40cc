"""How much material each injection held: the level that all of a row's features share."""

from dataclasses import dataclass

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
from twoviews.correction.modules import modules
from twoviews.correction.protected import clear_effects
from twoviews.correction.rows import Survey, detrended
from twoviews.design import Design
from twoviews.design.coding import codes

_FEWEST_FEATURES = 30  # for `auto`: with fewer, a real effect in one moves the level of all
# An effect in ten of d features moves the level by 10/d of its size, which it loses and the other features gain. From
# d = 150 on that is a small loss, and from d = 7√n on it is well within the standard error of a test on n samples. With
# fewer features, only a part of the level goes.
_MANY_FEATURES = 150
_MANY_FOR_A_TEST = 7
_QUIET = 0.04  # the share of the features, those that vary least, that have the full weight
_ABOVE_CHANCE = 4  # the level's variance, over what the features' own variation gives it
_WORTH_IT = 0.1  # the same, over that of one of the quiet features
# Shares of the level's variance among the samples that are technical.
_TECHNICAL = 0.12  # the least at which the level is taken out
_IF_IT_MOVES, _IF_IT_STAYS = 0.5, 0.06  # what is expected, if the level moves with the run and if it does not
_PRIOR_FREEDOM = 6  # how many QCs or replicates that expectation counts for


@dataclass
class Normalization:
    """A way to measure each row's level. `centre` and `weights` have a value for each feature."""

    method: str  # "median", "pqn", "total", or "weighted", which is what `auto` takes
    centre: np.ndarray
    weights: np.ndarray
    strength: float = 1.0  # the share of the level that is taken out

    def levels(self, X: np.ndarray) -> np.ndarray:
        """Of each row of logarithms; NaN for a row without values."""
        return np.concatenate([self._levels(X[rows]) for rows in blocks(len(X), X.shape[1] // 4 + 1)])

    def _levels(self, X: np.ndarray) -> np.ndarray:
        if self.method == "median":
            return medians(X)
        if self.method == "pqn":
            return medians(X - self.centre)
        if self.method == "total":
            total = np.nansum(np.exp2(X), axis=1)
            return np.log2(np.where(total > 0, total, np.nan))
        deviations, seen = filled(X - self.centre)
        return ratio(deviations @ self.weights, seen @ self.weights, np.nan)


def normalization_of(X: np.ndarray, survey: Survey, method: str) -> Normalization | None:
    """By "auto", "none", "median", "pqn" or "total". None if no level is to be taken out."""
    design = survey.design
    if method == "none":
        return None
    if method == "auto":
        return _automatic(X, survey)
    centre = by_blocks(lambda values: medians(values.T), X, design.qc if design.qc.sum() >= 3 else design.study)
    return Normalization(method, centre, np.ones(X.shape[1]))


def levels_to_remove(X: np.ndarray, survey: Survey, normalization: Normalization) -> np.ndarray:
    """Each row's level about the study rows' mean. Blanks keep theirs.

    Under `auto` a clear difference that a protected column makes to the level stays too.
    """
    design = survey.design
    levels = normalization.levels(X)
    if normalization.method == "weighted" and design.protected:
        columns = design.protected_columns
        unexplained = detrended(levels[:, None], design, survey.segment, columns)
        levels = levels - columns @ clear_effects(unexplained, design)[:, 0]
    levels = normalization.strength * np.nan_to_num(levels - mean_of(levels[:, None], design.study))
    return levels if design.blank is None else levels * ~design.blank


def _automatic(X: np.ndarray, survey: Survey) -> Normalization | None:
    """A weighted level, if the rows clearly have one and it is technical.

    A plain median moves with every real effect, and spreads it to all other features. So a feature weighs the less,
    the more it varies on its own, and not at all if it belongs to a small set of features that move together.
    """
    design = survey.design
    if X.shape[1] < _FEWEST_FEATURES:
        return None
    residuals = np.empty(X.shape, np.float32, order="F")
    for part in blocks(X.shape[1], len(X) // 4 + 1):
        residuals[:, part] = detrended(X[:, part], design, survey.segment)

    level = np.nan_to_num(medians(residuals[:, spaced(X.shape[1], 500)]))
    for _ in range(2):
        own = _variances_about(level, residuals, design.study)
        usable = own > 1e-10
        if usable.sum() < _FEWEST_FEATURES:
            return None
        weights = np.minimum(ratio(np.quantile(own[usable], _QUIET), own * usable), 1) ** 2
        level = np.nan_to_num(Normalization("weighted", np.zeros(len(own)), weights).levels(residuals))
    weights /= weights.sum()
    own = np.nan_to_num(own)
    variance = np.var(level[design.study])
    if variance < max(_ABOVE_CHANCE * weights**2 @ own, _WORTH_IT * weights @ own):
        return None

    weights = _without_modules(weights, residuals, design)
    count = usable.sum()
    strength = min(1, count / _MANY_FEATURES, count**2 / (_MANY_FOR_A_TEST**2 * design.study.sum()))
    found = Normalization("weighted", np.nan_to_num(mean_of(X, design.study)), weights, float(strength))
    return found if _technical_share(found.levels(X), level, survey) > _TECHNICAL else None


def _variances_about(level: np.ndarray, residuals: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return by_blocks(lambda values: spread_within(values - level[rows, None]), residuals, rows) ** 2


def _without_modules(weights: np.ndarray, residuals: np.ndarray, design: Design) -> np.ndarray:
    rows = np.flatnonzero(design.study)
    rows = rows[spaced(len(rows), 1000)]
    deviations = within(residuals[rows], np.zeros(len(rows), int))[0]
    in_a_module = modules(ratio(deviations, np.sqrt(squares(deviations) / len(rows)))).any(axis=1)
    others = weights * ~in_a_module
    return others / others.sum() if others.sum() > 1 / 3 else weights


def _technical_share(levels: np.ndarray, detrended_levels: np.ndarray, survey: Survey) -> float:
    """How much of the level's variation from sample to sample is also there when one material is measured again.

    A level that moves with the batches or the run is expected to be technical. QCs and replicates add their evidence
    to that, each as much as any other, so no number of them is special.
    """
    design = survey.design
    variance = np.var(detrended_levels[design.study])
    with_the_run = np.nanvar((levels - detrended_levels)[design.study])
    expected = _IF_IT_MOVES if with_the_run > variance / 2 else _IF_IT_STAYS
    rows, material = survey.same_material()
    if not len(rows):
        return expected
    deviations, [freedom] = within(detrended_levels[rows, None], codes(material))
    technical = min(squares(deviations)[0] / max(freedom, 1), _between_neighbours(levels, survey))
    measured = max(technical / variance, 1e-3)
    return float(np.exp(np.average(np.log([expected, measured]), weights=[_PRIOR_FREEDOM, freedom])))


def _between_neighbours(levels: np.ndarray, survey: Survey) -> float:
    """The QCs' variance about the mean of the QCs before and after, which owes nothing to the samples' levels."""
    design = survey.design
    if design.order is None:
        return np.inf
    rows = np.flatnonzero(design.qc & np.isfinite(levels))
    rows = rows[np.lexsort((design.order[rows], survey.segment[rows]))]
    bends = np.diff(levels[rows], 2)[survey.segment[rows[2:]] == survey.segment[rows[:-2]]]
    return float(np.mean(bends**2) / 6) if len(bends) >= _PRIOR_FREEDOM else np.inf
