"""What kind of numbers a table holds: raw intensities, or their logarithms."""

from typing import Any

import numpy as np
from scipy import sparse

from twoviews.core.errors import warn
from twoviews.tables._source import Chunk
from twoviews.tables._steps import parse_steps
from twoviews.tables.axis import axis_of

LARGEST_LOG = 50  # no logarithm of an intensity is larger
MOST_NEGATIVE = 0.25  # of intensities
_JUDGED = 300  # rows, and features
# Spreads of natural logarithms. Values that vary less, within features and between them, are as logarithms of
# intensities are. Should they be none, little is lost, as a sum and a product then differ little.
_NARROW, _ONE_LEVEL = 0.15, 0.5
_DECISIVE = 3  # a log likelihood ratio: odds of 20 to 1


def scale_of(X: Chunk, spectrum: bool = False) -> str | None:
    """What the values are: "raw" intensities, "log" for logarithms, or sparse "counts". None if in doubt.

    The shape of the values decides, and not their unit: the noise of intensities is a share of their level, and that of
    logarithms is not. Zeros and NaN count as not measured.
    """
    if sparse.issparse(X):
        if ((X.data >= 0) & (X.data % 1 == 0)).all():
            return "counts"
        X = X[:_JUDGED, :: 1 + X.shape[1] // _JUDGED].toarray()
    X = X[:: 1 + len(X) // _JUDGED, :: 1 + X.shape[1] // _JUDGED].astype(float)
    measured = X[np.isfinite(X) & (X != 0)]
    if not measured.size:
        return None
    negative = np.mean(measured < 0)  # a few are, if a blank was subtracted
    if negative > MOST_NEGATIVE:
        return "log"
    if measured.max() > LARGEST_LOG:
        return "raw"

    positive = np.ma.masked_array(X, ~(np.isfinite(X) & (X > 0)))
    positive = positive[:, np.ma.filled(positive.max(axis=0) > positive.min(axis=0), False)]
    logs = np.ma.log(positive)
    across = _across_features(positive) if positive.size else 0.0
    if not positive.size or (np.ma.median(logs.std(axis=0)) < _NARROW and logs.mean(axis=0).std() < _ONE_LEVEL):
        is_log = np.median(measured) > 3 or negative > 0.01
        # Decimal logarithms are smaller. But a spectrum's noise need not grow with its level, nor a quantity's near 0.
        is_decimal_log = np.median(measured) > 1.5 and across < _DECISIVE and not spectrum
        return "log" if is_log or is_decimal_log else "raw"
    evidence = across if abs(across) >= _DECISIVE else across + _within_features(positive, logs)
    if abs(evidence) >= _DECISIVE:
        return "raw" if evidence > 0 else "log"
    return "log" if negative > 0.01 else "raw" if spectrum else None


def _across_features(X: np.ma.MaskedArray) -> float:
    """The log likelihood ratio of features that are alike in their relative spread, against alike in their spread."""
    level, spread = np.log(X.mean(axis=0).data), np.log(X.std(axis=0).data)
    if len(level) < 3 or level.std() < _NARROW:
        return 0.0
    chance = 1 / (2 * X.shape[0])  # the variance of the logarithm of an estimated spread
    return float((len(level) - 1) / 2 * np.log((spread.var() + chance) / ((spread - level).var() + chance)))


def _within_features(X: np.ma.MaskedArray, logs: np.ma.MaskedArray) -> float:
    """The log likelihood ratio of a log-normal distribution in each feature, against a normal one."""
    gains = X.count(axis=0) * (np.ma.log(X.std(axis=0) / logs.std(axis=0)) - logs.mean(axis=0))
    return float(np.ma.median(gains) * X.shape[1])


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
    if not len(values) or np.abs(values).max() > LARGEST_LOG or scale_of(X) == "raw":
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


def warn_if_logged(values: np.ndarray, doublings: float) -> None:
    """For new values given to a model that takes their logarithm. Its training values were about 2 ** `doublings`."""
    if doublings > np.log2(10 * LARGEST_LOG) and 0 < np.fmax.reduce(values, None, initial=0) <= LARGEST_LOG:
        warn(
            "The new values are far below the training values. They look like logarithms given to a model of raw "
            "intensities, or like other units, so the result will be far off. Give them as the training values were."
        )


def _skew(X: np.ma.MaskedArray) -> np.ma.MaskedArray:
    return (((X - X.mean(axis=0)) / X.std(axis=0)) ** 3).mean(axis=0)
