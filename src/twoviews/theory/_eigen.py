"""The top of the spectrum of M Mᵀ, for a dense or sparse M whose singular values are at most 1."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh

DENSE_SIDE = 1500  # up to here a full eigendecomposition is quicker than Lanczos
ROUNDING = 1e-13  # eigenvalues closer than this are equal


def top_eigenpairs(M: Any, known: sparse.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k largest eigenpairs, largest first, apart from the orthonormal columns `known`, whose eigenvalue is 1."""
    side = M.shape[0]
    if side <= max(DENSE_SIDE, 4 * k):
        gram = sparse.csr_array(M @ M.T).toarray() if sparse.issparse(M) else M @ M.T
        values, vectors = linalg.eigh(gram - (known @ known.T).toarray(), driver="evd")
        values, vectors = values[::-1][:k], vectors[:, ::-1][:, :k].copy()
    else:
        values, vectors = _lanczos(M, known, k)
    return np.where(values > ROUNDING, values.clip(max=1), 0), vectors


def _lanczos(M: Any, known: sparse.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Lanczos can overlook copies of a repeated eigenvalue, which symmetric graphs have. So search what it left."""
    side = M.shape[0]
    rng = np.random.default_rng(0)

    def search(found: np.ndarray, values: np.ndarray, count: int, tol: float) -> tuple[np.ndarray, np.ndarray]:
        def multiply(x: np.ndarray) -> np.ndarray:
            # Adding x shifts the spectrum off 0, where ARPACK's relative tolerance could never be met.
            return x + M @ (M.T @ x) - known @ (known.T @ x) - found @ (values * (found.T @ x))

        operator = LinearOperator((side, side), multiply, dtype=float)
        shifted, vectors = eigsh(operator, count, which="LA", v0=rng.standard_normal(side), tol=tol)
        return shifted - 1, vectors

    values, vectors = search(np.empty((side, 0)), np.empty(0), k, tol=1e-12)
    # A rough look settles it wherever the spectrum has a gap.
    if not any(search(vectors, values, 1, tol)[0][0] + 50 * tol < values.min() for tol in (1e-3, 1e-6)):
        while (missed := search(vectors, values, 1, tol=1e-12))[0][0] > values.min() + 1e-11:
            least = values.argmin()
            values[least], vectors[:, least] = missed[0][0], missed[1][:, 0]
    order = np.argsort(-values)
    return values[order], vectors[:, order]
