"""How good a set of predictions is, in the figures that a laboratory quotes."""

from typing import Any

import numpy as np
from scipy.special import log_softmax

ENOUGH = 20  # items, for an error that can be trusted


def figures(y: np.ndarray, predicted: np.ndarray, classes: bool) -> dict[str, Any]:
    """Of the rows that have a reference value. RPD is the references' standard deviation over the RMSEP."""
    known = ~np.isnan(y[:, 0])
    if not known.any():
        return {}
    y, predicted = y[known], predicted[known]
    if classes:
        right = y[np.arange(len(y)), predicted.argmax(axis=1)]
        balanced = np.mean([right[members].mean() for members in y.T > 0 if members.any()] or [0])
        return {"accuracy": right.mean(), "balanced_accuracy": balanced, "commonest": y.mean(axis=0).max()}
    mean_square = np.mean((predicted - y) ** 2)
    variance = y.var() if np.ptp(y) else np.nan
    with np.errstate(divide="ignore"):
        rpd = np.sqrt(variance * len(y) / max(len(y) - 1, 1) / mean_square)
    return {"rmsep": np.sqrt(mean_square), "bias": np.mean(predicted - y), "r2": 1 - mean_square / variance, "rpd": rpd}


def is_informative(y: np.ndarray, predicted: np.ndarray, unit: np.ndarray) -> bool:
    """Whether held-out predictions explain more of y than they do for noise by chance, and at least a twentieth.

    `unit` names what was held out whole. Of classes, the predictions must also do more than name the commonest.
    """
    if y.shape[1] > 1 and figures(y, predicted, True)["balanced_accuracy"] < 1.1 / y.shape[1]:
        return False
    known = ~np.isnan(y[:, 0])
    y, squares, unit = y[known], ((predicted - y)[known] ** 2).sum(axis=1), unit[known]
    n_units = len(np.unique(unit))
    by_chance = np.clip(5 / n_units, 0.05, 0.5)
    # Among many rows, one wild one does not make a model useless.
    but_the_worst = (np.arange(len(y)) != squares.argmax()) | (n_units < ENOUGH)
    return any(
        squares[rows].sum() < (1 - by_chance) * np.sum((y[rows] - y[rows].mean(axis=0)) ** 2)
        for rows in (slice(None), but_the_worst)
    )


def sharpness(y: np.ndarray, scores: np.ndarray, unit: np.ndarray) -> float:
    """The factor that makes softmax(factor · scores) the likeliest probabilities, granting half a unit in error."""
    known = ~np.isnan(y[:, 0])
    doubt = 1 / len(np.unique(unit[known]))
    truth = (1 - doubt) * y[known] + doubt / y.shape[1]

    def likelihood(factor: float) -> float:
        return float(np.vdot(truth, log_softmax(factor * scores[known], axis=1)))

    return float(max(np.geomspace(0.1, 100, 46), key=likelihood))
