"""The ridge solver: one eigendecomposition of the normal equations serves every penalty."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class RidgePath:
    """Solves (S + λI) v = b for any λ ≥ 0, on the range of a symmetric S that has no negative eigenvalue.

    S may be a covariance of features, for coefficients, or a kernel between rows, for dual coefficients.
    """

    eigenvalues: np.ndarray  # ascending, and all positive
    eigenvectors: np.ndarray  # as columns

    @classmethod
    def of(cls, S: np.ndarray, precision: float) -> Self:
        """Eigenvalues below `precision` times the largest are taken for rounding errors, and dropped."""
        eigenvalues, eigenvectors = np.linalg.eigh(S)
        n_dropped = np.count_nonzero(eigenvalues <= precision * max(eigenvalues[-1], 0))
        return cls(eigenvalues[n_dropped:], eigenvectors[:, n_dropped:])

    def inverses(self, ridges: np.ndarray) -> np.ndarray:
        """1 / (eigenvalue + λ), as eigenvalues × ridges."""
        return 1 / (self.eigenvalues[:, None] + ridges)

    def solve(self, b: np.ndarray, ridges: np.ndarray) -> np.ndarray:
        """The solutions: rows of b × ridges × columns of b."""
        return np.tensordot(self.eigenvectors, self.solve_rotated(self.eigenvectors.T @ b, ridges), axes=1)

    def solve_rotated(self, b: np.ndarray, ridges: np.ndarray) -> np.ndarray:
        """The same, with b and the solutions in the coordinates of the eigenvectors."""
        return self.inverses(ridges)[:, :, None] * b[:, None, :]
