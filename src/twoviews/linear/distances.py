"""Squared lengths and distances of rows, by matrix products. Centre rows that lie far from 0 first."""

import numpy as np


def squares(A: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", A, A)


def squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    D = A @ (-2 * B.T)
    D += squares(A)[:, None]
    D += squares(B)
    return np.maximum(D, 0, out=D)
