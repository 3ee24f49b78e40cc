"""Values for the gaps of a corrected table, for programs that take none."""

import numpy as np

from twoviews.correction.arrays import blocks, filled, mean_of, ratio, spaced, squares
from twoviews.correction.modules import principal

_MOST_FACTORS = 20
_MOST_ROWS = 2000  # from which the factors are learned
_ROUNDS = 3


def fill_values(Y: np.ndarray, study: np.ndarray, undetected: np.ndarray, method: str) -> np.ndarray:
    """Y, of logarithms to base 2, with a value in each missing cell. `undetected` marks those known to be low.

    An estimate is the cell's expected value given the rest of its row, under a factor model of the study rows. That of
    an undetected cell is at most the feature's lowest value. Neither method looks at a row's group.
    """
    missing = np.isnan(Y)
    lowest = np.fmin.reduce(Y[study], axis=0)
    if method == "half-minimum":
        return np.where(missing, lowest - 1, Y)
    estimates = _expected(Y, study)
    return np.where(missing, np.where(undetected, np.minimum(estimates, lowest), estimates), Y)


def _expected(Y: np.ndarray, study: np.ndarray) -> np.ndarray:
    centre = mean_of(Y, study)
    Z, seen = filled(Y - centre)
    spread = np.sqrt(ratio(squares(Z[study]), seen[study].sum(axis=0)))
    Z = (Z * ratio(1, spread)).astype(np.float32)
    some = np.flatnonzero(study)[spaced(study.sum(), _MOST_ROWS)]
    rank = max(min(_MOST_FACTORS, len(some) // 4, Y.shape[1] // 3), 1)
    completed = Z[some]
    for _ in range(_ROUNDS):
        variances, directions = principal(completed, rank)
        noise = max((Y.shape[1] - variances.sum()) / max(Y.shape[1] - rank, 1), 0.01)
        by_chance = noise * (1 + Y.shape[1] / len(some))
        loadings = directions * np.sqrt((variances - by_chance).clip(0))
        completed = np.where(seen[some], Z[some], _predicted(Z[some], seen[some], loadings, noise))
    return centre + spread * _predicted(Z, seen, loadings, noise)


def _predicted(Z: np.ndarray, seen: np.ndarray, loadings: np.ndarray, noise: float) -> np.ndarray:
    """Each row as its factors' posterior mean gives it, from the cells that were seen. Z is 0 in the others."""
    rank = loadings.shape[1]
    information = np.zeros((len(Z), rank * rank))
    for part in blocks(Z.shape[1], len(Z) // 8 + 1):
        products = loadings[part, :, None] * loadings[part, None, :]
        information += seen[:, part] @ products.reshape(-1, rank * rank)
    scores = np.linalg.solve(information.reshape(-1, rank, rank) + noise * np.eye(rank), (Z @ loadings)[..., None])
    return scores[..., 0] @ loadings.T
