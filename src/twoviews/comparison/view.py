"""The little of a comparison that its report draws, so that a run need not keep the table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from twoviews.comparison.hypothesis import Hypothesis
from twoviews.comparison.made_up import MadeUp
from twoviews.design import Design

_TOP = 4


@dataclass(frozen=True)
class View:
    results: pd.DataFrame
    top: pd.DataFrame  # the rows of the results that have the smallest p in the headline contrast
    measured: np.ndarray  # rows × those features
    corrected: np.ndarray
    design: Design
    hypothesis: Hypothesis
    made_up: MadeUp | None
    row_names: list[str]
    order_name: str | None
    raw: bool  # the values were intensities, so that an effect is a log₂ fold change


def view_of(
    X: np.ndarray,
    corrected: np.ndarray,
    design: Design,
    hypothesis: Hypothesis,
    results: pd.DataFrame,
    made_up: MadeUp | None,
    row_names: list[str],
    order_name: str | None,
    raw: bool,
) -> View:
    top = results.iloc[: X.shape[1]].dropna(subset="p").nsmallest(_TOP, "p")  # the headline comes first
    features = top.index.to_numpy()
    return View(
        results, top, X[:, features], corrected[:, features], design, hypothesis, made_up, row_names, order_name, raw
    )
