"""The statistics of ISO 12099 for predictions of samples that were not in the calibration, each with its test."""

from typing import Any

import numpy as np
from scipy.special import fdtri, stdtrit

RISK = 0.05  # of each test failing by chance
FEWEST = 4  # samples for the tests. The standard asks for 20


def validate(y: np.ndarray, predicted: np.ndarray, expected_error: float, n_calibrated: int) -> dict[str, Any]:
    """Bias, SEP and slope, with the limits that chance allows. Empty for fewer than `FEWEST` samples.

    The bias is the mean of predicted − reference, and SEP the standard deviation of those errors. The slope is of the
    references on the predictions. `expected_error` is the calibration's held-out error, on `n_calibrated` samples.
    """
    n = len(y)
    if n < FEWEST:
        return {}
    errors = predicted - y
    bias, sep = errors.mean(), errors.std(ddof=1)
    bias_limit = stdtrit(n - 1, 1 - RISK / 2) * sep / np.sqrt(n)
    sep_limit = expected_error * np.sqrt(fdtri(n - 1, max(n_calibrated - 1, 1), 1 - RISK))
    result = {
        "samples": n,
        "bias": bias,
        "bias_limit": bias_limit,
        "bias_passes": bool(abs(bias) <= bias_limit),
        "sep": sep,
        "sep_limit": sep_limit,
        "sep_passes": bool(sep <= sep_limit),
    }
    if not (np.ptp(predicted) and np.ptp(y)):  # one check sample, measured again and again, has no slope
        return result
    slope, intercept = line_through(predicted, y)
    about_the_line = np.sqrt(np.sum((y - intercept - slope * predicted) ** 2) / (n - 2))
    slope_limit = stdtrit(n - 2, 1 - RISK / 2) * about_the_line / (predicted.std() * np.sqrt(n))
    return result | {
        "slope": slope,
        "intercept": intercept,
        "slope_limit": slope_limit,
        "slope_passes": bool(abs(slope - 1) <= slope_limit),
    }


def line_through(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The slope and the intercept of the least-squares line of y on x, which must vary."""
    slope = np.dot(x - x.mean(), y - y.mean()) / np.sum((x - x.mean()) ** 2)
    return float(slope), float(y.mean() - slope * x.mean())
