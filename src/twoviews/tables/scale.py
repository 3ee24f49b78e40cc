"""What kind of numbers a table holds: raw intensities, or their logarithms."""

from typing import Any

import numpy as np

from twoviews.core.errors import warn
from twoviews.tables._source import Chunk
from twoviews.tables._steps import parse_steps
from twoviews.tables.axis import axis_of

LARGEST_LOG = 50  # no logarithm of an intensity is larger


def looks_raw(X: Chunk) -> bool:
    """Whether these dense rows are intensities that want a logarithm.

    Those are never much below zero, reach beyond any logarithm, and vary by a share of their level, so that they are
    skewed upwards within each feature or across the features. Zeros and NaN count as not measured.
    """
    values = X[np.isfinite(X) & (X != 0)]
    if len(values) < 20 or np.mean(values < 0) > 0.01:
        return False
    positive = np.ma.masked_array(X, ~(np.isfinite(X) & (X > 0)), float)
    logs = np.ma.log(positive)
    low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
    across = high - middle > 3 * (middle - low) and middle > 20
    within = np.ma.median(_skew(positive) - np.abs(_skew(logs))) > 0.3 and np.ma.median(logs.std(axis=0)) > 0.25
    return bool(across or within)


def wants_logarithm(X: Chunk, features: list[str], steps: Any) -> bool:
    """Whether to suggest one: for raw intensities that get none, and are no spectra, whose peaks add up."""
    fitting = all(step.name in ("median", "pqn") for step in parse_steps(steps)) and axis_of(features) is None
    return fitting and looks_raw(X[:500, :: 1 + X.shape[1] // 1000])


def looks_logged(X: Chunk) -> bool:
    """Whether these dense rows are logarithms of intensities, or of their ratios."""
    values = X[np.isfinite(X) & (X != 0)]
    if not len(values) or np.abs(values).max() > LARGEST_LOG or looks_raw(X):
        return False
    return bool(np.median(values) > 3 or np.mean(values < 0) > 0.25)


def warn_if_raw(values: np.ndarray, largest: float) -> None:
    """For new values given to a model whose training values, up to `largest`, could be logarithms."""
    if np.fmax.reduce(values, None, initial=0) <= 3 * largest or (values < 0).any():
        return
    beyond = np.count_nonzero(values > 2 * largest)
    if not (values % 1 > 0).any() or beyond > 3 + 0.02 * np.count_nonzero(values):  # not just a spike
        warn(
            f"The new values are far above the training values, whose largest was {largest:.3g}. They look like raw "
            "counts or intensities given to a model of logarithms, or like other units, so the result will be far "
            "off. Normalise them as the training values were."
        )


def _skew(X: np.ma.MaskedArray) -> np.ma.MaskedArray:
    return (((X - X.mean(axis=0)) / X.std(axis=0)) ** 3).mean(axis=0)
