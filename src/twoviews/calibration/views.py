"""Simulated views of spectra: what a row would be after a little drift of the instrument.

They are the augmentation of Van Assel et al. (Lemma B.1), with a Θ that nobody has to measure.
"""

import numpy as np

SHIFT = 0.1  # of a step along the axis
GAIN = 0.03  # as a share of the signal
N_VIEWED = 12  # rows that get views. Drift changes all spectra of a material alike, so a few stand for all


def simulated_views(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first rows shifted, and then the same rows scaled. Also the position of each view's row.

    The directions alternate, so that the views have no net drift.
    """
    from scipy.interpolate import CubicSpline  # slow to import

    viewed = np.arange(min(N_VIEWED, len(X)))
    signs = (-1.0) ** viewed
    points = np.arange(X.shape[1])
    spline = CubicSpline(points, X[viewed], axis=1)
    shifted = np.where(signs[:, None] > 0, spline(points + SHIFT), spline(points - SHIFT))
    scaled = X[viewed] * (1 + GAIN * signs[:, None])
    return np.vstack([shifted, scaled]), np.tile(viewed, 2)
