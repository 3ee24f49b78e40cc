"""A few hundred directions that hold a fold's embeddings for a whole grid of settings, which then cost little to try.

Both embeddings lie near the span of P, Σ⁻¹ G P, (Σ⁻¹ G)² P…, where P holds the leading principal components. One
factorisation of Σ gives that span, and those of a few Σ far apart also hold the embeddings between them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from twoviews.linear import solve
from twoviews.linear.views import Views, isotropic, rotate, times

Strength = tuple[float, float]  # α and λ
DEPTH = 3
SPARE = 4  # components of a reconstruction beyond k, which help with the settings between two poles


def basis(views: Views, poles: Sequence[Strength], k: int, most: int) -> np.ndarray:
    """Orthonormal rows that hold `most` components of PCA and of each pole's joint embedding, and k of the other's."""
    if len(views.C) <= 1.25 * (most + len(poles) * (most + k + SPARE)):
        return np.eye(len(views.C))
    directions = [principal := leading(views.C, most, DEPTH + 1)[1]]
    for pole in poles:
        Q, QG = _krylov(principal, views.G, _inverse(views, pole), DEPTH)
        small = within(views, Q, QG if views.G is views.C else Q @ views.C, times(Q, views.gamma))
        sigma = small.sigma(*pole)
        both = solve.joint_embedding(small, sigma, most), solve.reconstruction(small, sigma, min(k + SPARE, len(Q)))
        directions += [each.encoder @ Q for each in both]
    return _orthonormal(np.vstack(directions))


def within(views: Views, Q: np.ndarray, QC: np.ndarray, Q_gamma: np.ndarray) -> Views:
    """The views for encoders in the span of Q's rows. Decoders stay free, so B keeps all that Q B reaches."""
    QG, QB = (QC, QC) if views.G is views.C else (Q @ views.G, Q @ views.B.T)
    C = QC @ Q.T
    theta = rotate(views.theta, Q.T)
    gamma = views.gamma[: len(Q)] if isotropic(views.gamma) else Q_gamma @ Q.T
    G, B = C if QG is QC else QG @ Q.T, linalg.qr(QB.T, mode="r", check_finite=False)[0][: len(Q)]
    return replace(views, C=C, G=G, B=B, theta=theta, gamma=gamma, YX=views.YX @ Q.T)


def leading(symmetric: np.ndarray, k: int, depth: int = DEPTH) -> tuple[np.ndarray, np.ndarray]:
    """Nearly `solve.top`, for a covariance: eigenvalues that stand out are exact, and the others a little low."""
    if len(symmetric) <= (depth + 1) * k:
        return solve.top(symmetric, min(k, len(symmetric)))
    start = _orthonormal(np.random.default_rng(0).standard_normal((k, len(symmetric))) @ symmetric)
    Q, QS = _krylov(start, symmetric, lambda W: W, depth - 1)
    values, vectors = solve.top(QS @ Q.T, k)
    return values, vectors @ Q


def _krylov(
    start: np.ndarray, G: np.ndarray, divide: Callable[[np.ndarray], np.ndarray], depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal rows Q that span `start` and what `depth` steps of W → divide(W G) make of it, and Q G."""
    Q, products = start, [start @ G]
    for _ in range(min(depth, len(G) // len(start) - 1)):
        new = divide(products[-1])
        for _ in range(2):
            new = _orthonormal(new - (new @ Q.T) @ Q)
        Q = np.vstack([Q, new])
        products.append(new @ G)
    return Q, np.vstack(products)


def _inverse(views: Views, pole: Strength) -> Callable[[np.ndarray], np.ndarray]:
    """W → W Σ⁻¹, with as much more shrinkage as it takes to factorise Σ."""
    more = solve.FLOOR
    while (sigma := views.sigma(pole[0], pole[1] + more)).ndim == 2:
        factor, failed = linalg.lapack.dpotrf(sigma.T, lower=1, overwrite_a=1, clean=0)
        if not failed:
            return lambda W: linalg.lapack.dpotrs(factor, W.T, lower=1)[0].T
        more *= 1000
    return lambda W: W / sigma


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    return linalg.qr(rows.T, mode="economic", check_finite=False)[0].T
