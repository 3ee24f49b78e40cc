"""The batch terms of a table: within which of them the drift runs, which ones show, and how large they are."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from twoviews.correction.arrays import blocks, discoveries, f_test, filled, ratio, spaced, squares, whitener, within
from twoviews.correction.layout import Layout
from twoviews.correction.pilot import WIDE
from twoviews.correction.solver import RandomEffects
from twoviews.design import Design
from twoviews.design.coding import indicators

_CHANCE = 0.002  # of taking a term for real in a table that lacks it
_NEXT_TO_NONE = 1e-6  # the variance of a term in a feature that lacks it
_LARGEST_IN_A_MEAN = 10  # so that a few features do not set the typical variance
_SMOOTHER_BY = 0.1  # in the logarithm of the roughness, before one drift is preferred to one in each batch


@dataclass(frozen=True)
class CrossedTerms:
    """The levels of the batch terms other than the segments, side by side."""

    of_rows: sparse.csr_array  # rows × levels
    effects: RandomEffects  # of the units
    novelty: np.ndarray  # for each level: the share of its term's degrees of freedom that no other term has
    in_segments: np.ndarray  # and the share that only the segments have too


def segmenting_term(X: np.ndarray, design: Design) -> str | None:
    """The term whose levels each have a drift of their own, or None for one drift through the whole run.

    It is the one within which a row is most like the row before. So the order may start anew in each batch, two
    instruments may run side by side, and batches of preparation may be scattered over one run.
    """
    if design.order is None or not design.terms:
        return next(reversed(design.terms), None)
    rows = design.study
    order = design.order[rows]
    Y = X[:, spaced(X.shape[1], 64)][rows]
    Y = np.where(np.isnan(Y), np.nan, within(Y, np.zeros(len(Y), int))[0])

    def roughness(level: np.ndarray) -> float:
        by_run = np.lexsort((order, level))
        continues = np.diff(level[by_run], prepend=-1) == 0
        before = np.where(continues[:, None], np.roll(Y[by_run], 1, axis=0), 0)
        steps = filled(Y[by_run] - before)[0]
        return float(np.log(squares(steps) + 1e-300).mean())

    rough: dict[str | None, float] = {name: roughness(level[rows]) for name, level in design.terms.items()}
    rough[None] = roughness(np.zeros(len(Y), int)) + _SMOOTHER_BY
    return min(rough, key=rough.__getitem__)


def term_variances(X: np.ndarray, layout: Layout) -> dict[str, np.ndarray]:
    """The prior variance of each term's offsets in each feature, in units of a sample's; 0 where it does not show.

    What is left of a batch effect biases a test. So a term that the table shows as a whole counts in every feature,
    and the offsets of large batches are as good as free. Those of small ones, which are mostly noise, are shrunk.
    """
    if not layout.terms:
        return {}
    variances = _analysis_of_variance(X, layout, np.ones(len(layout.qc), bool))
    if layout.qc.any() and layout.columns.shape[1] > 2:  # the groups may fill the batches, and then only QCs can tell
        among_qcs = _analysis_of_variance(X, layout, layout.qc)
        variances = {name: np.where(found > 0, found, among_qcs[name]) for name, found in variances.items()}
    sizes = {name: len(level) / len(np.unique(level)) for name, level in layout.terms.items()}
    return {name: np.minimum(found * max(sizes[name] - 1, 1) ** 2, WIDE) for name, found in variances.items()}


def crossed_terms(
    design: Design, layout: Layout, variances: dict[str, np.ndarray], segmented_by: str | None, features: int
) -> CrossedTerms:
    """As random effects. A term that shows in no feature is left out."""
    members = [sparse.csr_array((len(design), 0))]
    level_variances = [np.empty((0, features))]
    shares = [np.empty((2, 0))]
    known = [indicators(layout.segment), indicators(np.zeros_like(layout.segment))]  # with segments, and without
    for name, variance in variances.items():
        if name == segmented_by or not variance.any():
            continue
        levels = indicators(design.terms[name])
        count = levels.shape[1]
        with_term = [sparse.hstack([each, levels[layout.first_row]], format="csr") for each in known]
        added = [whitener(new).shape[1] - whitener(old).shape[1] for old, new in zip(known, with_term, strict=True)]
        members.append(levels)
        level_variances.append(np.tile(np.maximum(variance, _NEXT_TO_NONE), (count, 1)))
        shares.append(np.outer(added, np.ones(count) / count))
        known = with_term
    of_rows = sparse.hstack(members, format="csr")
    effects = RandomEffects(of_rows[layout.first_row], np.vstack(level_variances))
    novelty, without_segments = np.hstack(shares)
    return CrossedTerms(of_rows, effects, novelty, without_segments - novelty)


def _analysis_of_variance(X: np.ndarray, layout: Layout, units: np.ndarray) -> dict[str, np.ndarray]:
    """The moment estimate of each term's variance, after the fixed columns and the coarser terms."""
    members = [indicators(level)[units] for level in layout.terms.values()]
    models = [sparse.csr_array(layout.columns[units])]
    for columns in members:
        models.append(sparse.hstack([models[-1], columns], format="csr"))
    bases = [whitener(model) for model in models]

    def centred(features: slice | np.ndarray) -> np.ndarray:
        means, counts = layout.unit_means(np.ascontiguousarray(X[:, features]))
        return within(np.where(counts > 0, means, np.nan)[units], layout.qc[units].astype(int))[0]

    def explained(Y: np.ndarray) -> np.ndarray:
        """The sum of squares that each model explains, and then the whole."""
        sums = models[-1].T @ Y
        return np.array([*(squares(basis.T @ sums[: len(basis)]) for basis in bases), squares(Y)])

    sums = np.hstack([explained(centred(part)) for part in blocks(X.shape[1], len(X))])
    *gains, left = np.diff(sums, axis=0).clip(0)
    *ranks, freedom = np.diff([*(basis.shape[1] for basis in bases), units.sum()])
    sample = centred(spaced(X.shape[1], 100))
    sample -= models[-1] @ (bases[-1] @ (bases[-1].T @ (models[-1].T @ sample)))
    independent = _independent_features(sample, freedom, X.shape[1])

    variances = {name: np.zeros(X.shape[1]) for name in layout.terms}
    for step, (name, gain, rank) in enumerate(zip(layout.terms, gains, ranks, strict=True)):
        varies = gain + left > 1e-12 * sums[-1]
        if rank < 1 or freedom < 1 or not varies.any():
            continue
        share = ratio(gain / rank, (gain + left) / (rank + freedom))[varies].mean()  # 1 by chance
        chance_variance = 2 * freedom / (rank * (rank + freedom + 2)) / independent
        in_whole_table = special.gammaincc(1 / chance_variance, share / chance_variance) < _CHANCE
        shown = varies if in_whole_table else discoveries(f_test(gain, rank, left, freedom), _CHANCE)
        if shown.any():
            replication = units.sum() - np.square((members[step].T @ models[step]) @ bases[step]).sum()
            own = (ratio(gain * freedom, left + 1e-6 * gain) - rank) / replication
            typical = np.minimum(own[shown], _LARGEST_IN_A_MEAN).mean()
            variances[name] = shown * np.maximum(own, typical).clip(0)
    return variances


def _independent_features(residuals: np.ndarray, freedom: int, features: int) -> float:
    """How many independent features carry as much evidence as these correlated ones."""
    standardised = ratio(residuals, np.sqrt(squares(residuals)))
    correlations = (standardised.T @ standardised)[np.triu_indices(standardised.shape[1], 1)]
    shared = max(np.mean(correlations**2) - 1 / max(freedom, 1), 0) if correlations.size else 0
    return features / (1 + (features - 1) * shared)
