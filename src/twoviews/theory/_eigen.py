"""The top of the spectrum of M Mᵀ, for a dense or sparse M whose singular values are at most 1."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, eigsh

DENSE_SIDE = 1500  # up to here a full eigendecomposition is quicker than Lanczos
BAND_VALUES = 30_000_000  # the most that a banded factor may hold
ROUNDING = 1e-13  # eigenvalues closer than this are equal

Multiply = Callable[[np.ndarray], np.ndarray]


def top_eigenpairs(M: Any, known: sparse.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k largest eigenpairs, largest first, apart from the orthonormal columns `known`, whose eigenvalue is 1."""
    side = M.shape[0]
    if side <= max(DENSE_SIDE, 4 * k):
        gram = sparse.csr_array(M @ M.T).toarray() if sparse.issparse(M) else M @ M.T
        values, vectors = linalg.eigh(gram - (known @ known.T).toarray(), driver="evd")
    else:
        transposed, known_transposed = M.T, known.T
        # Adding x shifts the spectrum off 0, where ARPACK's relative tolerance could never be met.
        multiply = _banded_inverse(M) or (lambda x: x + M @ (transposed @ x))

        def outside(x: np.ndarray) -> np.ndarray:
            return x - known @ (known_transposed @ x)

        vectors = _lanczos(lambda x: outside(multiply(outside(x))), side, k)
        values = np.array([np.sum((transposed @ outside(vector)) ** 2) for vector in vectors.T])
    order = np.argsort(-values)[:k]
    return np.where(values > ROUNDING, values.clip(max=1), 0)[order], vectors[:, order]


def _lanczos(multiply: Multiply, side: int, k: int) -> np.ndarray:
    """Lanczos can overlook copies of a repeated eigenvalue, which symmetric graphs have. So search what it left."""
    rng = np.random.default_rng(0)

    def search(multiply: Multiply, count: int, tol: float) -> tuple[np.ndarray, np.ndarray]:
        operator = LinearOperator((side, side), multiply, dtype=float)
        return eigsh(operator, count, which="LA", v0=rng.standard_normal(side), tol=tol)

    values, vectors = search(multiply, k, 1e-12)

    def rest(x: np.ndarray) -> np.ndarray:
        return multiply(x) - vectors @ (values * (vectors.T @ x))

    # A rough look settles it wherever the spectrum has a gap.
    if not any(search(rest, 1, tol)[0][0] * (1 + 25 * tol) < values.min() for tol in (1e-3, 1e-6)):
        while (missed := search(rest, 1, 1e-12))[0][0] > values.min() * (1 + 1e-11):
            least = values.argmin()
            values[least], vectors[:, least] = missed[0][0], missed[1][:, 0]
    return vectors


def _banded_inverse(M: Any) -> Multiply | None:
    """x ↦ ((1 + ε) I − M Mᵀ)⁻¹ x, if some order of the rows makes that matrix a narrow band.

    Such graphs are long and thin, like a blur along a line. Their top eigenvalues crowd against 1, where Lanczos alone
    would take days, and this inverse spreads them out.
    """
    if not sparse.issparse(M):
        return None
    side = M.shape[0]
    order = reverse_cuthill_mckee(sparse.block_array([[None, M], [M.T, None]], format="csr"), symmetric_mode=True)
    order = order[order < side]
    M = sparse.csr_array(M)[order].tocsc()
    starts = M.indptr[:-1][np.diff(M.indptr) > 0]
    width = int(np.max(np.maximum.reduceat(M.indices, starts) - np.minimum.reduceat(M.indices, starts))) + 1
    if width * side > BAND_VALUES or 10 * width > side:
        return None
    lower, band = sparse.tril(M @ M.T), np.zeros((width, side), order="F")
    band[lower.row - lower.col, lower.col] = -lower.data
    band[0] += 1 + 1e-9
    factor, back = linalg.cholesky_banded(band, overwrite_ab=True, lower=True), np.argsort(order)
    return lambda x: linalg.cho_solve_banded((factor, True), x[order], check_finite=False)[back]
