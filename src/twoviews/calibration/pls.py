"""The rival: partial least squares, on the same rows and pretreatments and with as honest an error."""

import numpy as np

from twoviews.calibration.kernels import Space

COMPONENTS = 50


def held_out(space: Space, y: np.ndarray, fold: np.ndarray, parts: list[np.ndarray]) -> list[np.ndarray]:
    """For each part of the rows, predictions from its other folds: all rows × components × columns.

    `space` is linear. All the fits advance together, each as one row of a mask of training rows.
    """
    n_folds = fold.max() + 1
    training = np.zeros((len(parts), n_folds, len(y)))
    for mask, part in zip(training, parts, strict=True):
        mask[:, part] = (fold[part] != np.arange(n_folds)[:, None]) & ~np.isnan(y[part, 0])
    training = training.reshape(-1, len(y))
    own_fit = n_folds * np.arange(len(parts))[:, None] + fold  # parts × rows: the fit that lacks the row
    paths = np.stack([_path(space, column, training, own_fit) for column in np.nan_to_num(y).T], axis=-1)
    return list(paths.transpose(1, 2, 0, 3))


def _path(space: Space, y: np.ndarray, training: np.ndarray, own_fit: np.ndarray) -> np.ndarray:
    """Components × parts × rows. Each score is X Xᵀ times the residual, made orthogonal to the earlier ones."""
    n_rows = len(y)
    n_components = int(max(1, min(COMPONENTS, training.sum(axis=1).max() - 1, space.points.shape[1])))
    scores = np.zeros((len(training), n_components + 1, n_rows))  # the first is the intercept's
    score = np.ones_like(training)
    predicted = np.zeros_like(training)
    path = []
    for k in range(n_components + 1):
        earlier = scores[:, :k]
        length_before = (training * score**2).sum(axis=1, keepdims=True)
        score = score - ((training * score)[:, None] @ earlier.swapaxes(1, 2) @ earlier)[:, 0]
        length = (training * score**2).sum(axis=1, keepdims=True)
        score /= np.sqrt(np.where(length > 1e-14 * length_before, length, np.inf))
        scores[:, k] = score
        predicted += score * (training * (y - predicted) * score).sum(axis=1, keepdims=True)
        path.append(predicted[own_fit, np.arange(n_rows)])

        residual = training * (y - predicted)
        if space.features is not None:
            score = residual @ space.features[:n_rows] @ space.features[:n_rows].T
        elif space.gram is not None:
            score = residual @ space.gram[:n_rows, :n_rows]
    return np.array(path[1:])
