"""The whole correction of a table of logarithms."""

from dataclasses import dataclass

import numpy as np

from twoviews.core.progress import Advance
from twoviews.correction.loading import Loading, technical_loading
from twoviews.correction.references import follow_qcs, follow_replicates
from twoviews.correction.shared import FEWEST_REPEATS, SharedNoise, remove_shared_noise
from twoviews.correction.trends import remove_trends
from twoviews.design import Design


@dataclass
class Learned:
    """What a later table takes over from an earlier one."""

    loading: Loading | None
    shared: SharedNoise | None


@dataclass
class Corrected:
    """The table, and what was done. The masks have one value for each feature."""

    values: np.ndarray
    learned: Learned
    terms: dict[str, np.ndarray]
    drifting: np.ndarray
    segmented_by: str | None
    qcs_disagree: np.ndarray
    qcs_prevail: float
    replicates_disagree: np.ndarray


def correct_values(
    X: np.ndarray, design: Design, earlier: Learned | None = None, advance: Advance = lambda _: None
) -> Corrected:
    """X is rows × features, with NaN for missing cells. `advance` is called with shares of the work."""
    step = 0.4 / X.shape[1]
    trends = remove_trends(X, design, lambda features: advance(features * step))
    loading = earlier.loading if earlier else None
    if earlier is None and design.qc.sum() <= FEWEST_REPEATS:
        loading = technical_loading(X, trends.values, design)
    if loading is not None:
        level = loading.unprotected(X, trends.values, design)
        del trends
        X = X - level[:, None]
        trends = remove_trends(X, design, lambda _: None)
    Y, nowhere = trends.values, np.zeros(X.shape[1], bool)
    by_qcs, prevail = follow_qcs(X, Y, design, trends.curve) if design.qc.sum() > 2 else (nowhere, 0.0)
    by_replicates = follow_replicates(Y, design) if design.terms and design.repeats.max() >= 0 else nowhere
    shared = None
    if earlier is None or earlier.shared is not None:
        shared = remove_shared_noise(Y, design, earlier.shared if earlier else None)
    advance(0.2)
    learned = Learned(loading, shared)
    return Corrected(Y, learned, trends.terms, trends.drifting, trends.segmented_by, by_qcs, prevail, by_replicates)
