"""The baseline: partial least squares, on the same rows and pretreatments and with as honest an error."""

import numpy as np

from twoviews.calibration.spaces import Space

COMPONENTS, FOLDS = 15, 10


def held_out(space: Space, y: np.ndarray, fold: np.ndarray, parts: list[np.ndarray]) -> list[np.ndarray]:
    """For each part of the rows, their predictions from its other folds: rows × components × columns.

    All fits advance together, each as one column of a mask of training rows.
    """
    mask = np.zeros((len(parts), FOLDS, len(y)))
    for place, rows in enumerate(parts):
        mask[place][:, rows] = (fold[rows] != np.arange(FOLDS)[:, None]) & ~np.isnan(y[rows, 0])
    own = FOLDS * np.arange(len(parts))[:, None] + fold, np.arange(len(y))
    paths = np.stack([_path(space, column, mask.reshape(-1, len(y)), own) for column in np.nan_to_num(y).T], axis=-1)
    return [paths[:, place, rows].swapaxes(0, 1) for place, rows in enumerate(parts)]


def _path(space: Space, y: np.ndarray, mask: np.ndarray, own: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Each score is X Xᵀ times the residual, made orthogonal to the earlier ones on the training rows."""
    scores = np.zeros((len(mask), COMPONENTS + 1, len(y)))  # the first is the intercept's
    predicted, t, path = np.zeros_like(mask), np.ones_like(mask), []
    for k in range(COMPONENTS + 1):
        before = (mask * t * t).sum(axis=1, keepdims=True)
        t = t - ((mask * t)[:, None] @ scores[:, :k].swapaxes(1, 2) @ scores[:, :k])[:, 0]
        length = (mask * t * t).sum(axis=1, keepdims=True)
        scores[:, k] = t = t / np.sqrt(np.where(length > 1e-14 * before, length, np.inf))
        predicted += t * (mask * (y - predicted) * t).sum(axis=1, keepdims=True)
        path.append(predicted[own])
        t = (mask * (y - predicted)) @ space.rows
        t = t if space.gram else t @ space.rows.T
    return np.array(path[1:])
