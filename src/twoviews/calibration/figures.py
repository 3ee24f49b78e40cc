"""How good a set of predictions is, in the figures that a laboratory quotes."""

from typing import Any

import numpy as np
from scipy.special import log_softmax, stdtrit

from twoviews.calibration.errors import Errors

_PRIOR = 2  # how many items the error of all batches counts for in each one's interval


def figures(y: np.ndarray, predicted: np.ndarray, classes: bool) -> dict[str, Any]:
    """Of the rows that have a reference value. RPD is the references' standard deviation over the RMSEP."""
    known = ~np.isnan(y[:, 0])
    if not known.any():
        return {}
    y, predicted = y[known], predicted[known]
    if classes:
        right = y[np.arange(len(y)), predicted.argmax(axis=1)]
        balanced = np.mean([right[rows].mean() for rows in y.T > 0 if rows.any()] or [0])
        return {"accuracy": right.mean(), "balanced_accuracy": balanced, "commonest": y.mean(axis=0).max()}
    square, spread = np.mean((predicted - y) ** 2), y.var() if np.ptp(y) else np.nan
    with np.errstate(divide="ignore"):
        rpd = np.sqrt(spread * len(y) / max(len(y) - 1, 1) / square)
    return {"rmsep": np.sqrt(square), "bias": np.mean(predicted - y), "r2": 1 - square / spread, "rpd": rpd}


def is_informative(y: np.ndarray, predicted: np.ndarray, keys: np.ndarray) -> bool:
    """Whether held-out predictions explain more of y than they do for noise by chance, and at least a twentieth.

    Of classes, they must also do more than name the commonest.
    """
    if y.shape[1] > 1 and figures(y, predicted, True)["balanced_accuracy"] < 1.1 / y.shape[1]:
        return False
    known = ~np.isnan(y[:, 0])
    explained = 1 - np.sum((predicted - y)[known] ** 2) / np.sum((y[known] - y[known].mean(axis=0)) ** 2)
    return bool(explained > np.clip(5 / len(np.unique(keys[known])), 0.05, 0.5))


def margins(errors: Errors, predicted: np.ndarray) -> np.ndarray:
    """Half of each batch's 95% interval, by Student's t. A batch with no known error takes the widest."""
    squares, n = errors.by_batch(predicted[:, None])[:, 0], errors.items
    pooled = (n * squares + _PRIOR * errors.loss(predicted[:, None])) / (n + _PRIOR)
    found = stdtrit(np.minimum(n + _PRIOR, n.sum()), 0.975) * np.sqrt(pooled)
    return np.where(n > 0, found, np.nanmax(found))


def sharpness(y: np.ndarray, predicted: np.ndarray, keys: np.ndarray) -> float:
    """The factor that makes softmax(factor · scores) the likeliest probabilities, granting half an item in error."""
    known = ~np.isnan(y[:, 0])
    doubt = 1 / len(np.unique(keys[known]))
    truth = (1 - doubt) * y[known] + doubt / y.shape[1]
    return float(max(np.geomspace(0.1, 100, 46), key=lambda f: np.vdot(truth, log_softmax(f * predicted[known], 1))))
