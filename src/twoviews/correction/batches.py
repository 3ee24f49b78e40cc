"""Which batch terms a table shows, how large they are, and within which of them the drift runs."""

import numpy as np
from scipy import sparse, special

from twoviews.correction.arrays import blocks, discoveries, f_test, filled, ratio, spaced, squares, whitener, within
from twoviews.design import Design
from twoviews.design.coding import indicators

_CHANCE = 0.002  # of taking a term for real in a table that lacks it


def term_variances(X: np.ndarray, design: Design) -> dict[str, np.ndarray]:
    """The variance of each term's offsets in each feature, in units of its noise; 0 where the term is not shown.

    A term that the table shows as a whole counts in every feature, since what is left of a batch effect biases a test.
    """
    variances = _analysis_of_variance(X, design, design.fitted)
    if design.protected and design.qc.any():  # the groups may fill the batches, and then only the QCs can tell
        among_qcs = _analysis_of_variance(X, design, design.qc)
        variances = {name: np.where(found > 0, found, among_qcs[name]) for name, found in variances.items()}
    return variances


def _analysis_of_variance(X: np.ndarray, design: Design, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Each term after the kept columns and the coarser terms."""
    if not design.terms:
        return {}
    members = [indicators(level)[rows] for level in design.terms.values()]
    models = [sparse.csr_array(design.kept[rows])]
    for columns in members:
        models.append(sparse.hstack([models[-1], columns], format="csr"))
    bases = [whitener(model) for model in models]

    def centred(features: slice | np.ndarray) -> np.ndarray:
        return within(X[:, features][rows], design.role[rows])[0]

    def explained(Y: np.ndarray) -> np.ndarray:
        sums = models[-1].T @ Y
        return np.array([*(squares(basis.T @ sums[: len(basis)]) for basis in bases), squares(Y)])

    sums = np.hstack([explained(centred(part)) for part in blocks(X.shape[1], len(X))])
    *gains, left = np.diff(sums, axis=0).clip(0)
    *ranks, freedom = np.diff([*(basis.shape[1] for basis in bases), rows.sum()])
    sample = centred(spaced(X.shape[1], 100))
    sample -= models[-1] @ (bases[-1] @ (bases[-1].T @ (models[-1].T @ sample)))
    independent = _independent_features(sample, freedom, X.shape[1])

    variances = {name: np.zeros(X.shape[1]) for name in design.terms}
    for step, (name, gain, rank) in enumerate(zip(design.terms, gains, ranks, strict=True)):
        varies = gain + left > 1e-12 * sums[-1]
        if rank < 1 or freedom < 1 or not varies.any():
            continue
        share = ratio(gain / rank, (gain + left) / (rank + freedom))[varies].mean()  # 1 by chance
        chance_variance = 2 * freedom / (rank * (rank + freedom + 2)) / independent
        whole_table = special.gammaincc(1 / chance_variance, share / chance_variance) < _CHANCE
        shown = varies if whole_table else discoveries(f_test(gain, rank, left, freedom), _CHANCE)
        rows_of_its_own = rows.sum() - np.square((members[step].T @ models[step]) @ bases[step]).sum()
        excess = ratio(gain * freedom, left + 1e-6 * gain) - rank
        own = excess / rows_of_its_own
        typical = np.minimum(own[shown], 10).mean() if shown.any() else 0
        variances[name] = shown * np.maximum(own, typical).clip(0)
    return variances


def _independent_features(residual: np.ndarray, freedom: int, features: int) -> float:
    """How many independent features carry as much evidence as these correlated ones."""
    unit = ratio(residual, np.sqrt(squares(residual)))
    pairs = np.square(unit.T @ unit)[np.triu_indices(unit.shape[1], 1)]
    shared = max(pairs.mean() - 1 / max(freedom, 1), 0) if pairs.size else 0
    return features / (1 + (features - 1) * shared)


def segmenting_term(X: np.ndarray, design: Design) -> str | None:
    """The term whose levels each have a drift of their own, or None for one drift through the whole run.

    It is the one within which a row is most like the row before. So the order may start anew in each batch, two
    instruments may run side by side, and batches of preparation may be scattered over one run.
    """
    if design.order is None or not design.terms:
        return next(reversed(design.terms), None)
    rows, order = design.study, design.order[design.study]
    Y = X[:, spaced(X.shape[1], 32)][rows]
    Y = within(Y, np.zeros(len(Y), int))[0] + 0 * Y

    def roughness(level: np.ndarray) -> float:
        by = np.lexsort((order, level))
        steps = Y[by] - np.where(np.diff(level[by], prepend=-1)[:, None] == 0, np.roll(Y[by], 1, axis=0), 0)
        return float(np.log(squares(filled(steps)[0]) + 1e-300).mean())

    rough: dict[str | None, float] = {name: roughness(level[rows]) for name, level in design.terms.items()}
    rough[None] = roughness(np.zeros(len(Y), int)) + 0.1
    return min(rough, key=rough.__getitem__)
