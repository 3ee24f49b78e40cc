"""Where QCs or replicates disagree with the study rows about a trend.

Step 1 takes the study rows to be alike all along the run. If the run order or the batches follow the biology, that
removes biology, and the same material then seems to change. What it seems to do is given back here.
"""

import numpy as np
from scipy import sparse

from twoviews.correction.arrays import blocks, filled, medians, ratio, squares, whitener, within
from twoviews.correction.smoother import NONE, Curve, Smoother, Solution, evidence
from twoviews.correction.trends import recentred
from twoviews.design import Design
from twoviews.design.coding import indicators

_CLEAR = 4.0  # the log likelihood ratio at which a disagreement is believed
_WILD = 3.0  # times the median deviation within items
_SIZES = 0.5 * 6.0 ** np.arange(4)  # its variance, in units of the noise


def follow_qcs(X: np.ndarray, Y: np.ndarray, design: Design, curve: Curve) -> tuple[np.ndarray, float]:
    """Mend Y, the corrected X, in place. Gives the features that disagree, and the share in which the QCs prevail.

    The gap is biology in the study rows, or else a fault of the QCs alone, such as a vial that dries out. Biology
    was taken out with the nuisance, so the gap is then the negative of a part of it. A fault of the QCs is not.
    """
    rows, d = np.flatnonzero(design.qc), X.shape[1]
    smoother = Smoother(curve.at(rows), sparse.csr_array(np.ones((len(rows), 1))))
    grid = np.array([(NONE, NONE), *((drift, size) for size in _SIZES for drift in (NONE, size))])
    parts = list(blocks(d, len(X)))
    disagree, overlap, size = np.zeros(d, bool), np.zeros(d), np.zeros(d)

    def gap(part: slice) -> tuple[np.ndarray, np.ndarray]:
        residual, freedom = within(Y[rows, part], np.zeros(len(rows), int))
        W = filled(Y[rows, part])[1].astype(float)
        likelihoods = evidence(smoother.curve, residual, W, grid, freedom)
        clear = np.flatnonzero(likelihoods.max(axis=0) - likelihoods[0] > _CLEAR)
        if not clear.size:
            return clear, np.empty((len(X), 0))
        drift, offset = grid[likelihoods.argmax(axis=0)[clear]].T
        residual, W = residual[:, clear], W[:, clear]
        fit = Solution(smoother, residual, W, drift, offset[:, None], np.array([np.inf]))
        found = curve.H @ fit.heights + fit.effects
        found[rows] = residual - (residual - fit.fitted) / np.maximum(1 - W * fit.uncertainty(), 1e-5)
        return clear + part.start, found - design.study @ found / design.study.sum()

    gaps = [(features, found.astype(np.float32)) for features, found in map(gap, parts)]
    for features, found in gaps:
        removed = filled(X[:, features] - Y[:, features])[0][design.study]
        scale = squares(removed) + squares(found[design.study])
        disagree[features] = True
        overlap[features] = ratio(-np.einsum("ij,ij->j", removed, found[design.study]), scale)
        size[features] = ratio(squares(found[design.study]), scale)
    if not size.any():
        return disagree, 0.0
    share = overlap.sum() / size.sum()
    doubt = np.linalg.norm(overlap - share * size) / size.sum() + 1 / disagree.sum()
    share = float(np.clip(share + 2 * doubt, 0, 1))  # in doubt, the QCs are right
    for features, found in gaps:
        Y[:, features] -= share * found
    return disagree, share


def follow_replicates(Y: np.ndarray, design: Design) -> np.ndarray:
    """Mend Y in place, where items that lie in several batches still differ between them. Gives those features."""
    rows = design.repeats >= 0
    item, mended = design.repeats[rows], np.zeros(Y.shape[1], bool)
    members = sparse.hstack([indicators(level) for level in design.terms.values()], format="csr")
    U, singular, Vt = np.linalg.svd(_contrasts(members[rows].toarray(), design, rows, item), full_matrices=False)
    sizes = np.r_[0, _SIZES / 4][:, None] * singular**2  # grid × directions
    for part in blocks(Y.shape[1], len(Y)):
        residual, freedom = _contrasts(Y[rows, part], design, rows, item), within(Y[rows, part], item)[1]
        typical = np.nan_to_num(medians(np.where(residual == 0, np.nan, np.abs(residual)).T))
        residual = residual.clip(-_WILD * typical, _WILD * typical)  # or one bad peak would move a whole batch
        along = U.T @ residual
        left = np.maximum(squares(residual) - (sizes / (1 + sizes)) @ along**2, 1e-300)
        likelihoods = -(freedom * np.log(left) + np.log1p(sizes).sum(axis=1, keepdims=True)) / 2
        mended[part] = likelihoods.max(axis=0) - likelihoods[0] > 2 * _CLEAR  # their errors have long tails
        best = sizes[likelihoods.argmax(axis=0)].T * mended[part]
        Y[:, part] -= recentred(members @ (Vt.T @ ratio(along * best, (1 + best) * singular[:, None])), design)
    return mended


def _contrasts(values: np.ndarray, design: Design, rows: np.ndarray, item: np.ndarray) -> np.ndarray:
    """What differs within items, apart from anything protected that does."""
    deviations, protected = within(values, item)[0], within(design.protected_columns[rows], item)[0]
    basis = protected @ whitener(protected.round(12))
    return (deviations - basis @ (basis.T @ deviations)) * ~np.isnan(values)
