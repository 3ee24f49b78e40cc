"""Step 1: each feature alone, without the offsets of its batches and its drift along the run.

The nuisance is a Gaussian process: an offset for each batch, and a random walk in run order. Each row is corrected by
what the *other* rows say of it. So no row pulls the curve towards itself, a difference between rows is not shrunk,
and a QC's corrected value is as honest as that of a held-out one.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from twoviews.core.progress import Advance
from twoviews.correction.arrays import blocks, filled, mean_of, ratio, whitener
from twoviews.correction.batches import segmenting_term, term_variances
from twoviews.correction.smoother import NONE, WIDE, Curve, Smoother, Solution, evidence
from twoviews.design import Design
from twoviews.design.coding import indicators

_DRIFTS = np.r_[NONE, 0.05 * 4.0 ** np.arange(7)]  # the walk's variance over one segment, in units of the noise
_OUTLIER = 2.5  # standard deviations, beyond which a cell loses weight
_QC_WEIGHTS = 0.5, 30.0  # the least and the most, beside a study row's 1


@dataclass
class Trends:
    values: np.ndarray
    curve: Curve
    segmented_by: str | None
    terms: dict[str, np.ndarray]  # whether each feature was corrected for each batch term
    drifting: np.ndarray


class _Model:
    """The smoother of a design, and its priors for a block of features."""

    def __init__(self, X: np.ndarray, design: Design) -> None:
        self.design, self.variances = design, term_variances(X, design)
        self.segmented_by = segmenting_term(X, design)
        whole = np.zeros(len(X), int)
        self.curve = Curve(whole if self.segmented_by is None else design.terms[self.segmented_by], design.order)
        self.others = [name for name, found in self.variances.items() if name != self.segmented_by and found.any()]
        columns = [sparse.csr_array(design.kept), *(indicators(design.terms[name]) for name in self.others)]
        self.smoother = Smoother(self.curve, sparse.hstack(columns, format="csr"))

    def _prior(self, name: str, part: slice) -> np.ndarray:
        """Offsets of large batches are as good as free. Those of small ones, which are mostly noise, are shrunk."""
        sizes = np.bincount(self.design.terms[name], self.design.fitted)
        return np.outer(self.variances[name][part], np.maximum(sizes - 1, 1) ** 2).clip(NONE, WIDE)

    def solve(self, Y: np.ndarray, W: np.ndarray, drift: np.ndarray, part: slice) -> Solution:
        offset = np.ones((1, 1)) if self.segmented_by is None else self._prior(self.segmented_by, part)
        free = np.full((len(drift), self.design.kept.shape[1]), np.inf)
        spread = np.hstack([free, *(self._prior(name, part) for name in self.others)])
        return Solution(self.smoother, Y, W, drift, offset, spread)


def remove_trends(X: np.ndarray, design: Design, advance: Advance) -> Trends:
    """Calls `advance` with 2 for each feature in all."""
    model, d = _Model(X, design), X.shape[1]
    parts = list(blocks(d, model.smoother.cells_per_feature))
    centre = np.nan_to_num(mean_of(X, design.fitted))
    grid = np.array([(drift, WIDE) for drift in (_DRIFTS if design.order is not None else [NONE])])
    values, likelihoods = np.empty(X.shape, order="F"), np.empty((len(grid), d))

    for part in parts:
        Y, seen = filled(np.ascontiguousarray(X[:, part]) - centre[part])
        W = (seen & design.fitted[:, None]).astype(float)
        pilot = model.solve(Y, W, np.ones(Y.shape[1]), part)
        values[:, part] = W = _weights(Y - pilot.fitted, W, design)  # kept here until the values take their place
        freedom = np.maximum(np.count_nonzero(W, axis=0) - model.curve.starts.sum(), 0)
        likelihoods[:, part] = evidence(model.curve, Y - model.smoother.A @ pilot.effects, W, grid, freedom)
        advance(Y.shape[1])

    drift = grid[_most_probable(likelihoods), 0]
    terms = {name: variance > 0 for name, variance in model.variances.items()}
    touched = np.any([drift > NONE, *terms.values()], axis=0)
    kept = design.kept * design.fitted[:, None]
    room = 1 - np.square(kept @ whitener(kept)).sum(axis=1, keepdims=True)  # 1 − a row's leverage without nuisance
    for part in parts:
        raw, W = np.ascontiguousarray(X[:, part]), np.ascontiguousarray(values[:, part])
        Y = filled(raw - centre[part])[0]
        fit = model.solve(Y, W, drift[part], part)
        left_out = (Y - fit.fitted) * np.maximum(room / np.maximum(1 - W * fit.uncertainty(), 1e-5), 1)
        nuisance = raw - left_out - design.kept @ fit.effects[: kept.shape[1]]
        values[:, part] = raw - recentred(nuisance, design) * touched[part]
        advance(Y.shape[1])
    return Trends(values, model.curve, model.segmented_by, terms, drift > NONE)


def recentred(nuisance: np.ndarray, design: Design) -> np.ndarray:
    """So that taking it away leaves each feature's mean over the study rows as it was."""
    centre = mean_of(nuisance, design.study)
    if np.isnan(centre).any():
        centre = np.where(np.isnan(centre), mean_of(nuisance, np.ones(len(nuisance), bool)), centre)
    return nuisance - centre


def _weights(residual: np.ndarray, W: np.ndarray, design: Design) -> np.ndarray:
    """QCs count for more, as they hold no biology, and outliers for less."""
    size, kinds = np.abs(residual) * W, np.array([design.study, design.qc], float)
    counts = kinds @ W
    study, qc = np.sqrt(np.pi / 2) * ratio(kinds @ size, counts)
    qc = np.sqrt((counts[1] * qc**2 + study**2 / 2) / (counts[1] + 1 / 2))  # a few QCs may agree by luck
    size *= kinds.T @ ratio(1 / _OUTLIER, np.array([study, qc]))
    W = W / np.maximum(size, 1) ** 2
    W[design.qc] *= ratio(study**2, qc**2, 1).clip(*_QC_WEIGHTS)
    return W


def _most_probable(likelihoods: np.ndarray) -> np.ndarray:
    """Each feature's place on the grid, under a prior that is fitted to all features and leans to the first place."""
    likely = np.exp(likelihoods - likelihoods.max(axis=0))
    leaning = np.r_[3, np.full(len(likely) - 1, 0.01)]
    prior = np.ones(len(likely))
    for _ in range(100):
        prior = prior * (likely @ (1 / (prior @ likely))) + leaning
    return (likely * prior[:, None]).argmax(axis=0)
