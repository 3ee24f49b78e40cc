"""Estimate a missing cell from the other cells of its row, so that it shares that row's nuisance.

The model is probabilistic PCA: a standardised row is x = W z + σ ε, with z and ε standard normal. With
V Vᵀ = W (WᵀW + σ² I)⁻¹ Wᵀ, and x₀ the row with zeros in its missing cells m, their expected values are

    x_m = (I − V_m V_mᵀ)⁻¹ V_m Vᵀ x₀ = V_m (I − V_mᵀ V_m)⁻¹ Vᵀ x₀.
"""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from twoviews.tables._column_moments import is_round_off
from twoviews.tables._source import CHUNK_VALUES

MOST_FACTORS = 40
MOST_ROUNDS = 40


def fit_factors(X: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's spread, and V. Rounds of fitting alternate with rounds of filling the NaN in X."""
    (n, d), missing = X.shape, np.isnan(X)
    spread = np.sqrt(np.nansum((X - mean) ** 2, axis=0) / np.maximum(n - missing.sum(axis=0), 1))
    spread[is_round_off(mean, spread)] = 0
    rank, V = min(MOST_FACTORS, (n - 1) // 3, d // 2), np.zeros((d, 0))
    if rank < 1 or not spread.any():
        return spread, V
    noise = np.inf
    for _ in range(MOST_ROUNDS if missing.any() else 1):
        Y = _standardised(estimate(X, mean, spread, V), mean, spread)
        U, s, Wt = randomized_svd(Y, rank, n_iter=2, random_state=0)
        before = noise
        noise = np.mean((Y - (U * s) @ Wt)[~missing] ** 2) * n * d / ((n - rank) * (d - rank))
        # Noise alone gives singular values of up to σ (√n + √d). Factors no stronger than that count for nothing.
        edge = max(noise, 1e-9) * (np.sqrt(n) + np.sqrt(d)) ** 2
        V = Wt[s**2 > edge].T * np.sqrt(1 - edge / s[s**2 > edge] ** 2)
        if noise > 0.97 * before or noise < 1e-9:
            break
    return spread, V


def estimate(X: np.ndarray, mean: np.ndarray, spread: np.ndarray, V: np.ndarray) -> np.ndarray:
    """X with its NaN replaced. A column whose spread is 0 is constant."""
    missing = np.isnan(X)
    counts, rank = missing.sum(axis=1), V.shape[1]
    filled = np.where(missing, mean.astype(X.dtype), X)
    for count in np.unique(counts[(counts > 0) & (counts < X.shape[1])]) if rank else ():
        alike = np.flatnonzero(counts == count)
        step = max(1, CHUNK_VALUES // (count * rank))
        for rows in np.split(alike, range(step, len(alike), step)):
            scores = (_standardised(filled[rows], mean, spread) @ V)[:, :, None]
            cells = missing[rows].nonzero()[1].reshape(-1, count)
            Vm = V[cells]
            if count < rank:
                values = np.linalg.solve(np.eye(count) - Vm @ Vm.mT, Vm @ scores)
            else:
                values = Vm @ np.linalg.solve(np.eye(rank) - Vm.mT @ Vm, scores)
            filled[rows[:, None], cells] += values[:, :, 0] * spread[cells]
    return filled


def _standardised(X: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return (X - mean) / np.where(spread > 0, spread, np.inf)
