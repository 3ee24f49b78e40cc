"""Every feature, whitened. With k = d the joint embedding is Σ^(−1/2), which stays in the features' own basis.

Here Σ = Γ + λ diag(Γ) + 0.05 C. Each feature is shrunk towards its own noise, and the share of C keeps a few strong
phenotypes from drowning the others.
"""

import numpy as np
from scipy import linalg

TOTAL = 0.05  # the share of C
FLOOR = 1e-3  # of a feature's variance: the least noise that it is taken to have


def regularised(gamma: np.ndarray, C: np.ndarray, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's noise as a standard deviation, and Σ in those units."""
    variances = np.diag(C)
    noise = np.sqrt(np.where(variances > 1e-24 * variances.max(), np.diag(gamma) + FLOOR * variances, 1))
    sigma = (gamma + TOTAL * C) / np.outer(noise, noise)
    return noise, sigma + max(shrinkage, 1e-8) * np.eye(len(noise))


def whitener(gamma: np.ndarray, C: np.ndarray, shrinkage: float) -> np.ndarray:
    """W, d × d. Column j of X Wᵀ is the nearest thing to feature j that the other columns' noise does not predict."""
    noise, sigma = regularised(gamma, C, shrinkage)
    values, vectors = linalg.eigh(sigma, driver="evd")
    return (vectors / np.sqrt(values)) @ vectors.T / noise


def whitened(X: np.ndarray, gamma: np.ndarray, C: np.ndarray, shrinkage: float) -> np.ndarray:
    """X Wᵀ up to a rotation, which is ten times as quick and has the same distances."""
    noise, sigma = regularised(gamma, C, shrinkage)
    return linalg.solve_triangular(linalg.cholesky(sigma, lower=True), (X / noise).T, lower=True).T
