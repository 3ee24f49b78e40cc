"""Penalised weighted least squares for many features at once, each with its own weights and penalties.

    y = H u + A β + noise of variance 1/w

u holds the heights of a curve at its knots, and H interpolates them. The curve is a random walk that starts anew in
each segment, so its precision P is tridiagonal, and so is T = Hᵀ W H + P. All features' T are laid end to end and
factorised in one call. The few other columns, A, are solved by the Schur complement. A missing cell has weight 0.
"""

from copy import copy

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

_FLAT = 1e-7  # the precision of an effect that is free
NONE, WIDE = 1e-5, 1e3  # prior variances, in units of the noise, that pin an effect to 0 and that leave it free


class Curve:
    """Knots along the run order within each segment. Without an order a segment has one knot: its offset."""

    def __init__(self, segment: np.ndarray, order: np.ndarray | None) -> None:
        left, share = np.zeros(len(segment), int), np.zeros(len(segment))
        time = np.zeros(len(segment)) if order is None else order
        gaps: list[float] = []
        by_segment = np.argsort(segment, kind="stable")
        for rows in np.split(by_segment, np.flatnonzero(np.diff(segment[by_segment])) + 1):
            times = np.unique(time[rows])
            count = min(len(times), max(2, min(len(rows) // 3, 32), len(rows) // 10))
            knots = times[np.linspace(0, len(times) - 1, count).round().astype(int)]
            left[rows], share[rows] = np.divmod(np.interp(time[rows], knots, np.arange(count)), 1)
            left[rows] += len(gaps)
            gaps += [np.inf, *np.diff(knots)]
        gap = np.array(gaps)
        self.starts = np.isinf(gap)
        # In units of a typical segment's length. A pause counts as a few steps, and no step is instant.
        steps = gap[~self.starts]
        if steps.size:
            steps = steps.clip(np.median(steps) / 10, np.median(steps) * 10)
            gap[~self.starts] = steps * self.starts.sum() / steps.sum()
        self.stiffness = 1 / gap  # of the step into each knot; 0 at a segment's start
        shape, each = (len(segment), len(gap)), np.arange(len(segment))
        right = np.minimum(left + 1, len(gap) - 1)
        self.H = sparse.csr_array((np.r_[1 - share, share], (np.r_[each, each], np.r_[left, right])), shape)
        self.H.eliminate_zeros()
        self.squares = self.H.multiply(self.H).tocsr()
        self.neighbours = sparse.csr_array(((1 - share) * share, (each, left)), shape)

    def at(self, rows: np.ndarray) -> "Curve":
        """The same knots, seen from some of the rows."""
        part = copy(self)
        part.H, part.squares, part.neighbours = self.H[rows], self.squares[rows], self.neighbours[rows]
        return part

    def information(self, W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The diagonal of Hᵀ W H and the band above it, each features × knots."""
        return (self.squares.T @ W).T, (self.neighbours.T @ W).T

    def penalty(self, drift: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same bands of P, from the variances of the walk (features) and of its starts (features × segments)."""
        into = self.stiffness / drift[:, None]
        out_of = np.roll(into, -1, axis=1)
        diagonal = into + out_of
        diagonal[:, self.starts] += 1 / offset
        return diagonal, -out_of


class _Tridiagonal:
    def __init__(self, diagonal: np.ndarray, band: np.ndarray) -> None:
        # A last row of the identity spares LAPACK's wrapper the case of one unknown.
        self.shape, self.diagonal, self.band = diagonal.shape, np.append(diagonal, 1), band.ravel()
        self.pivots, self.multipliers, _ = lapack.dpttrf(self.diagonal, self.band)

    def solve(self, right: np.ndarray) -> np.ndarray:
        """`right` is features × knots, or features × knots × columns."""
        columns = right.reshape(len(self.band), -1)
        padded = np.zeros((len(self.diagonal), columns.shape[1]), order="F")
        padded[:-1] = columns
        return lapack.dpttrs(self.pivots, self.multipliers, padded, overwrite_b=True)[0][:-1].reshape(right.shape)

    def log_determinant(self) -> np.ndarray:
        return np.log(self.pivots[:-1]).reshape(self.shape).sum(axis=1)

    def inverse_bands(self) -> tuple[np.ndarray, np.ndarray]:
        """By Σᵢᵢ = 1/dᵢ + lᵢ² Σᵢ₊₁,ᵢ₊₁ and Σᵢ,ᵢ₊₁ = −lᵢ Σᵢ₊₁,ᵢ₊₁, for T = L D Lᵀ."""
        recursion = np.array([np.r_[0, -(self.multipliers**2)], np.ones(len(self.pivots))], order="F")
        variance = lapack.dtbtrs(recursion, 1 / self.pivots, diag="U")[0]
        return variance[:-1].reshape(self.shape), (-self.multipliers * variance[1:]).reshape(self.shape)


def _row_products(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """Row i is the outer product of the two rows i, flattened."""
    row = np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))
    pairs = right[row].tocoo()
    column = left.indices[pairs.row].astype(np.int64) * right.shape[1] + pairs.col
    shape = (left.shape[0], left.shape[1] * right.shape[1])
    return sparse.csr_array((left.data[pairs.row] * pairs.data, (row[pairs.row], column)), shape)


class Smoother:
    """What does not depend on the feature: the curve, the columns, and the products that form the normal equations."""

    def __init__(self, curve: Curve, A: sparse.csr_array) -> None:
        self.curve, self.A = curve, A
        self.HA, self.AA = _row_products(curve.H, A), _row_products(A, A)
        self.cells_per_feature = max(A.shape[0], self.HA.shape[1], self.AA.shape[1])


class Solution:
    """The fit of Y, rows × features. `spread` is the prior variance of each column's effect, features × columns."""

    def __init__(
        self,
        smoother: Smoother,
        Y: np.ndarray,
        W: np.ndarray,
        drift: np.ndarray,
        offset: np.ndarray,
        spread: np.ndarray,
    ) -> None:
        self.smoother, curve, A = smoother, smoother.curve, smoother.A
        d, m, p = Y.shape[1], curve.H.shape[1], A.shape[1]
        self.T = _Tridiagonal(*map(np.add, curve.information(W), curve.penalty(drift, offset)))
        B = (smoother.HA.T @ W).T.reshape(d, m, p)
        self.G = self.T.solve(B)
        schur = (smoother.AA.T @ W).T.reshape(d, p, p) - B.mT @ self.G
        schur[:, range(p), range(p)] += 1 / spread + _FLAT
        self.covariance = np.linalg.inv(schur)

        weighted = W * Y
        on_knots, on_columns = (curve.H.T @ weighted).T, (A.T @ weighted).T
        effects = self.covariance @ (on_columns[..., None] - self.G.mT @ on_knots[..., None])
        self.effects = effects[..., 0].T  # β, columns × features
        self.heights = (self.T.solve(on_knots) - (self.G @ effects)[..., 0]).T  # u, knots × features
        self.fitted = sparse.hstack([curve.H, A], format="csr") @ np.vstack([self.heights, self.effects])

    def uncertainty(self) -> np.ndarray:
        """The variance of each fitted value. Times its weight, it is the cell's leverage."""
        smoother, curve, d = self.smoother, self.smoother.curve, len(self.G)
        cross = self.G @ self.covariance  # minus the covariance of u with β
        variance, with_next = self.T.inverse_bands()
        variance += np.einsum("dmp,dmp->dm", cross, self.G)
        with_next[:, :-1] += np.einsum("dmp,dmp->dm", cross[:, :-1], self.G[:, 1:])
        products = sparse.hstack([curve.squares, 2 * curve.neighbours, smoother.AA, -2 * smoother.HA], format="csr")
        return products @ np.vstack([variance.T, with_next.T, self.covariance.reshape(d, -1).T, cross.reshape(d, -1).T])


def evidence(curve: Curve, Y: np.ndarray, W: np.ndarray, grid: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """The log likelihood, grid × features, of each pair of variances (walk, offset), with noise of unknown size."""
    weighted = W * Y
    on_knots = np.ascontiguousarray((curve.H.T @ weighted).T)
    total = np.einsum("ij,ij->j", weighted, Y)
    diagonal, band = map(np.ascontiguousarray, curve.information(W))
    likelihoods = []
    for drift, offset in grid:
        prior_diagonal, prior_band = curve.penalty(np.array([drift]), np.array([[offset]]))
        T = _Tridiagonal(diagonal + prior_diagonal, band + prior_band)
        left = np.maximum(total - np.einsum("dm,dm->d", T.solve(on_knots), on_knots), 1e-9 * total + 1e-300)
        prior = np.log(np.where(curve.starts, offset, drift)).sum()
        likelihoods.append(-(freedom * np.log(left) + T.log_determinant() + prior) / 2)
    return np.array(likelihoods)
