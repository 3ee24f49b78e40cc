"""The span of a few long rows. If Σ is isotropic outside it, it holds every solution, at the cost of n × n matrices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse

from twoviews.core.errors import InputError
from twoviews.core.matrices import dense
from twoviews.linear.stream import CHUNK_VALUES


class Span:
    """The orthonormal basis Q = (rows − origin)ᵀ A, which is never formed."""

    def __init__(self, rows: Any, origin: np.ndarray) -> None:
        self.rows, self.origin = rows.astype(np.float64) if sparse.issparse(rows) else rows, origin
        with np.errstate(all="ignore"):
            inner = self._inner(self.rows)
        if not np.isfinite(inner).all():
            raise InputError("The values of X are too large to square. Divide them by a constant.")
        values, U = linalg.eigh(inner, driver="evd")
        kept = values > 1e-12 * values[-1]
        if not kept.any():
            raise InputError(f"The data have rank 0: all the rows are the same (n_samples={len(inner)}).")
        self.A = U[:, kept] / np.sqrt(values[kept])
        self.own = U[:, kept] * np.sqrt(values[kept])  # the coordinates of the rows themselves

    def coordinates(self, rows: Any) -> np.ndarray:
        return self._inner(rows) @ self.A

    def covariance(self, variances: np.ndarray) -> np.ndarray:
        """Qᵀ diag(variances) Q."""
        if np.ptp(variances) == 0:
            return np.full(self.A.shape[1], variances[0])
        return self.A.T @ self._inner(self.rows, variances) @ self.A

    def lift(self, W: np.ndarray) -> np.ndarray:
        """W Qᵀ."""
        weights = W @ self.A.T
        if sparse.issparse(self.rows):
            return weights @ self.rows - np.outer(weights.sum(axis=1), self.origin)
        return np.hstack([weights @ block for _, block in self._blocks()])

    def _inner(self, rows: Any, weights: np.ndarray | None = None) -> np.ndarray:
        """(rows − origin) diag(weights) (own rows − origin)ᵀ."""
        if sparse.issparse(self.rows):
            weights = np.ones(len(self.origin)) if weights is None else weights
            offset = self.origin * weights
            inner = dense(rows @ sparse.diags_array(weights) @ self.rows.T)
            return inner - (rows @ offset)[:, None] - self.rows @ offset + self.origin @ offset
        inner = np.zeros((rows.shape[0], self.rows.shape[0]))
        for columns, block in self._blocks():
            other = block if rows is self.rows else dense(rows[:, columns]) - self.origin[columns]
            inner += (other if weights is None else other * weights[columns]) @ block.T
        return inner

    def _blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        width = max(CHUNK_VALUES // len(self.rows), len(self.rows))
        for first in range(0, len(self.origin), width):
            columns = slice(first, first + width)
            yield columns, self.rows[:, columns] - self.origin[columns]
