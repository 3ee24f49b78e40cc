"""The whole correction of a table of logarithms."""

from dataclasses import dataclass, replace

import numpy as np

from twoviews.core.progress import Advance
from twoviews.correction.arrays import taken
from twoviews.correction.model import Model, fit_model
from twoviews.correction.normalization import Normalization, levels_to_remove, normalization_of
from twoviews.correction.rows import Survey, survey_rows
from twoviews.correction.shared import SharedNoise, remove_shared_noise
from twoviews.design import Design


@dataclass
class Learned:
    """What a later table takes over from an earlier one."""

    normalization: Normalization | None
    shared: SharedNoise | None

    def for_features(self, places: np.ndarray) -> "Learned":
        """For a table whose features lie at these places in the earlier one, or at −1 if they are new."""
        normalization, shared = self.normalization, self.shared
        if normalization:
            centre, weights = taken(normalization.centre, places, np.nan), taken(normalization.weights, places)
            normalization = replace(normalization, centre=centre, weights=weights)
        if shared:
            shared = replace(shared, weights=taken(shared.weights.T, places).T, loadings=taken(shared.loadings, places))
        return Learned(normalization, shared)


@dataclass
class Corrected:
    values: np.ndarray
    model: Model
    learned: Learned
    was_given: bool  # that is, and not learned from this table
    levels: np.ndarray  # what the normalization took from each row


def correct_values(
    X: np.ndarray,
    design: Design,
    normalize: str | np.ndarray = "auto",
    earlier: Learned | None = None,
    advance: Advance = lambda _: None,
    survey: Survey | None = None,
) -> Corrected:
    """X is rows × features, with NaN for missing cells.

    `normalize` is the name of a method, or each row's level. `advance` is called with shares of the work.
    `survey` saves making that of X again.
    """
    survey = survey or survey_rows(X, design)
    if isinstance(normalize, str):
        normalization = earlier.normalization if earlier else normalization_of(X, survey, normalize)
        levels = np.zeros(len(X)) if normalization is None else levels_to_remove(X, survey, normalization)
    else:
        normalization, levels = None, normalize
    advance(0.1)

    Y = np.subtract(X, levels[:, None], order="F")
    model = fit_model(Y, design, survey=survey, advance=lambda share: advance(0.5 * share))
    model.corrected(Y, out=Y, advance=lambda share: advance(0.3 * share))

    shared = earlier.shared if earlier else None
    if earlier is None or shared is not None:
        shared = remove_shared_noise(Y, survey, shared)
    advance(0.1)
    return Corrected(Y, model, Learned(normalization, shared), earlier is not None, levels)
