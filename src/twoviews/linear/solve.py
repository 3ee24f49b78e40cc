"""The closed forms of Van Assel et al. (2025), as pure functions. The symbols are those of `views`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh

from twoviews.linear.augment import add
from twoviews.linear.ridge_path import RidgePath
from twoviews.linear.views import Views, sandwich, times

FLOOR = 1e-12  # the least eigenvalue of Σ, in units of Tr C / d
COSTLY = 1000  # features from which a few eigenvectors are found by iteration, and three folds must do


@dataclass(frozen=True)
class Solution:
    encoder: np.ndarray  # k × d
    decoder: np.ndarray  # k × d; a joint embedding has none, and no rows here
    eigenvalues: np.ndarray


def joint_embedding(views: Views, sigma: np.ndarray, k: int, whiten: bool = False) -> Solution:
    """The top k solutions of G w = ω S w, found as G w = μ Σ w with ω = μ / (1 + μ), which keeps ω near 1 apart.

    Scaled so that W Σ Wᵀ ∝ I with rows of mean squared norm 1, or with `whiten` so that W S Wᵀ = I.
    """
    if sigma.ndim == 2 and (factor := _safe_cholesky(sigma, FLOOR * views.unit, views.precision)) is not None:
        if _few(k, len(factor)):
            G, divide = _symmetric(views.G), partial(linalg.blas.dtrsv, factor, lower=1)
            V = _lanczos(lambda v: divide(G(divide(v, trans=1))), len(factor), k)[1]
        else:
            V = top(linalg.lapack.dsygst(views.G, factor, lower=1)[0], k)[1]  # of L⁻¹ G L⁻ᵀ
        W = linalg.solve_triangular(factor, V.T, lower=True, trans="T").T
    else:
        W = _with_floor(views, sigma, k)
    W /= np.sqrt((W**2).sum() / k)

    shared = sandwich(W, views.G)
    S = shared + sandwich(W, sigma)
    omega = np.diag(shared) / np.maximum(np.diag(S), np.finfo(float).tiny)
    if whiten:
        W = linalg.solve_triangular(linalg.cholesky(S, lower=True), W, lower=True)
    return Solution(W, W[:0], omega)


def _safe_cholesky(sigma: np.ndarray, floor: float, precision: float) -> np.ndarray | None:
    """Σ's lower factor, unless an eigenvalue comes near the floor or the rounding error."""
    norm = np.abs(sigma).sum(axis=0).max()
    factor, failed = linalg.lapack.dpotrf(sigma, lower=1)
    least = 0 if failed else norm * linalg.lapack.dpocon(factor, norm, uplo="L")[0]
    return factor if least > max(100 * floor, precision * norm) else None


def _with_floor(views: Views, sigma: np.ndarray, k: int) -> np.ndarray:
    noise, U = (sigma, None) if sigma.ndim == 1 else linalg.eigh(sigma, driver="evd")
    floor = max(FLOOR * views.unit, 0.0 if U is None else views.precision * noise.max() / 100)
    G = views.G if U is None else sandwich(U.T, views.G)
    root = np.maximum(noise, floor) ** -0.5
    ratio = G * np.outer(root, root)
    if sigma.any() and (flat := noise <= floor).any():
        # Where Σ and G both vanish, the ratio is of two rounding errors. Push those directions to the bottom.
        shared, V = linalg.eigh(G[np.ix_(flat, flat)])
        empty = np.zeros((len(G), np.count_nonzero(small := shared <= views.precision * np.trace(views.C))))
        empty[flat] = V[:, small]
        ratio -= empty @ (empty.T @ ratio)
        ratio -= (ratio @ empty + empty) @ empty.T
    W = top(ratio, k)[1] * root
    return W if U is None else W @ U.T


def reconstruction(views: Views, sigma: np.ndarray, k: int) -> Solution:
    """With B S^(-1/2) = R Φ Pᵀ, the decoder is R's first k columns, and the encoder Φ Pᵀ S^(-1/2) = Rᵀ B S⁻¹."""
    if not sigma.any() and views.G is views.C:
        return pca(views, k)
    B, root = views.B, inverse_root(add(views.G, sigma), views.precision, overwrite=True)
    if _few(k, len(B)):
        squares, R = _lanczos(lambda r: B @ (root @ (r @ B @ root)), len(B), k)
    else:
        squares, R = top((whitened := B @ root) @ whitened.T, k)
    return Solution(R @ B @ root @ root.T, R, squares)


def pca(views: Views, k: int) -> Solution:
    variances, R = top(views.C, k)
    return Solution(R, R, variances)


def ridge(views: Views, sigma: np.ndarray) -> np.ndarray:
    """V = (mean y x̄ᵀ) S⁻¹ on the range of S, whatever the units of the features."""
    S = add(views.G, sigma)
    variances = np.diag(S)
    scale = np.divide(1, np.sqrt(np.abs(variances)), out=np.zeros(len(S)), where=variances > 0)
    path = RidgePath.of(S * scale * scale[:, None], views.precision)
    return path.solve((views.YX * scale).T, np.zeros(1))[:, 0].T * scale


def ridge_loss(views: Views, sigma: np.ndarray, V: np.ndarray) -> float:
    """E‖y − V τ(x)‖², less the constant E‖y‖²."""
    return float(np.sum(V * (times(V, add(views.G, sigma)) - 2 * views.YX)))


def top(symmetric: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k largest eigenvalues, descending, and their eigenvectors as rows."""
    if _few(k, d := len(symmetric)) and symmetric.any():
        return _lanczos(_symmetric(symmetric), d, k)
    values, vectors, found, _, failed = linalg.lapack.dsyevr(symmetric, range="I", lower=1, il=d - k + 1, iu=d)
    values = values[:found]
    if failed or found < k:  # LAPACK's subset drivers can come back short when eigenvalues coincide
        values, vectors = linalg.eigh(symmetric, driver="evd")
    return values[::-1][:k], np.ascontiguousarray(vectors.T[::-1][:k])


def _few(k: int, d: int) -> bool:
    return d >= max(COSTLY, 50 * k)


def _lanczos(product: Callable[[np.ndarray], np.ndarray], d: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """`top`, to rounding error, of a matrix that is given as its product with a vector."""
    start = np.random.default_rng(0).standard_normal(d)
    values, vectors = eigsh(LinearOperator((d, d), product, dtype=float), k, which="LA", v0=start, ncv=2 * k + 40)
    return values[::-1], np.ascontiguousarray(vectors.T[::-1])


def _symmetric(matrix: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The product with a vector, which reads only the lower triangle."""
    return partial(linalg.blas.dsymv, 1.0, np.asfortranarray(matrix.T, float))


def inverse_root(S: np.ndarray, precision: float, overwrite: bool = False) -> np.ndarray:
    """A matrix T with Tᵀ S T = I on the range of S, whatever the units of the features."""
    diagonal = np.diag(S)
    scale = np.divide(1, np.sqrt(np.abs(diagonal)), out=np.zeros(len(S)), where=diagonal > 0)
    correlation = np.multiply(S, scale, out=S if overwrite else None)
    correlation *= scale[:, None]
    factor, failed = linalg.lapack.dpotrf(correlation)
    if not failed and np.diag(factor).min() ** 2 > 100 * precision:
        root = linalg.lapack.dtrtri(factor, overwrite_c=1)[0]
        root *= scale[:, None]
        return root
    values, vectors = linalg.eigh(correlation, driver="evd")
    kept = values > precision * values[-1]
    return scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])


def divide(A: np.ndarray, S: np.ndarray, precision: float) -> np.ndarray:
    """A S⁻¹, on the range of S."""
    root = inverse_root(S, precision)
    return A @ root @ root.T


def rank(views: Views, most: int) -> int:
    """The rank of C, counted up to `most`, by a pivoted Cholesky factorisation of the correlations."""
    variances = np.diag(views.C)
    scale = np.divide(1, np.sqrt(np.abs(variances)), out=np.zeros(len(variances)), where=variances > 0)
    left, factor = (variances > 0).astype(float), np.zeros((min(most, len(scale)), len(scale)))
    for found in range(len(factor)):
        pivot = left.argmax()
        if left[pivot] <= 100 * views.precision:
            return found
        factor[found] = views.C[pivot] * scale * scale[pivot] - factor[:found, pivot] @ factor[:found]
        factor[found] /= np.sqrt(left[pivot])
        left -= factor[found] ** 2
    return len(factor)
