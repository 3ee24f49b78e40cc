"""A calibration's best linear model, as coefficients on the raw row or on its SNV, which runs without twoviews."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from twoviews.calibration.candidates import Candidate
from twoviews.calibration.figures import figures
from twoviews.calibration.kernels import CONSTANT
from twoviews.calibration.search import Search
from twoviews.tables._steps import Step, parse_steps
from twoviews.tables.preprocess import Preprocess

_AT_ONCE = 500  # unit vectors that go through a pretreatment together


@dataclass(frozen=True)
class LinearModel:
    """The scores are `intercept + rows @ coefficients`, where the rows are raw or SNV as `linear_in` says."""

    linear_in: str
    coefficients: np.ndarray  # features × columns
    intercept: np.ndarray
    held_out: dict[str, float]  # its own figures

    @classmethod
    def of(cls, search: Search, candidates: Sequence[Candidate]) -> Self:
        """The average of the linear models of the raw rows or of their SNV, whichever predicts better."""
        held_out = {name: pool.held_out()[0] for name, pool in search.linear.items()}
        linear_in = min(held_out, key=lambda name: search.holdout.errors[0].loss(held_out[name][:, None])[0])

        n_features, n_columns = search.rows.X.shape[1], search.y.shape[1]
        intercept = np.zeros(n_columns)
        by_pretreatment: dict[int, np.ndarray] = {}
        for model, weight in search.linear[linear_in].members():
            kernel = model.setting.kernel
            slopes = weight * model.coefficients[:-1] / kernel.scale
            intercept += (
                weight * (model.intercept + np.sqrt(CONSTANT) * model.coefficients[-1]) - kernel.centre @ slopes
            )
            total = by_pretreatment.setdefault(kernel.pretreatment, np.zeros((n_features, n_columns)))
            total[kernel.start : kernel.stop] += slopes

        coefficients = np.zeros((n_features, n_columns))
        for position, slopes in by_pretreatment.items():
            before, offset = _before(candidates[position].pretreatment, slopes)
            coefficients += before
            intercept += offset
        return cls(linear_in, coefficients, intercept, figures(search.y, held_out[linear_in], n_columns > 1))

    def scores(self, X: np.ndarray) -> np.ndarray:
        return self.intercept + (snv(X) if self.linear_in == "snv" else X) @ self.coefficients


def snv(X: np.ndarray) -> np.ndarray:
    """Each row less its mean, over its standard deviation."""
    return Step("snv", ()).apply(X, None, None, False)


def _before(pretreatment: Preprocess, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slopes after a pretreatment, as slopes and an offset before its standardising and its Savitzky-Golay filters."""
    offset = np.zeros(slopes.shape[1])
    if pretreatment.scale_ is not None and pretreatment.mean_ is not None:
        slopes = slopes / pretreatment.scale_[:, None]
        offset = -pretreatment.mean_ @ slopes
    d = len(slopes)
    for step in reversed(parse_steps(pretreatment.steps)):
        if step.name == "savgol":
            units = (np.eye(min(_AT_ONCE, d - first), d, first) for first in range(0, d, _AT_ONCE))
            slopes = np.vstack([step.apply(each, None, pretreatment.axis_, False) @ slopes for each in units])
    return slopes, offset


def coefficient_table(features: list[str], targets: list[tuple[str, list[str] | None, LinearModel]]) -> pd.DataFrame:
    """A row for the intercept and for each feature. `targets` has each one's name, classes and model.

    The coefficients come first, and then what each target's model takes and its held-out figure.
    """
    coefficients: dict[str, np.ndarray] = {}
    about: dict[str, Any] = {}
    for name, classes, model in targets:
        names = [f"{name}={each}" for each in classes] if classes else [name]
        coefficients |= dict(zip(names, np.vstack([model.intercept, model.coefficients]).T, strict=True))
        figure = "accuracy" if classes else "rmsep"
        about |= {f"{name}_input": model.linear_in, f"{name}_{figure}": model.held_out[figure]}
    return pd.DataFrame({"feature": ["intercept", *features], **coefficients, **about})
