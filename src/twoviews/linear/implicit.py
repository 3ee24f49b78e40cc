"""Many rows and many features: C and Γ are only ever applied to a few vectors, by passes over the rows.

The solver is Davidson's: solve the problem within a small subspace, in closed form, and grow the subspace by the
residuals of the full equations until they vanish.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning

from twoviews.core.errors import InputError
from twoviews.linear import solve
from twoviews.linear.keys import RowKeys
from twoviews.linear.nuisance.known import Known
from twoviews.linear.nuisance.source import Nuisance
from twoviews.linear.problem import JOINT, PCA, Embedding, Problem, embed
from twoviews.linear.stream import Stream, centred_product, check_finite
from twoviews.linear.views import Views, sandwich

TOLERANCE = 1e-9
MOST_STEPS = 300


def blocks(stream: Stream) -> Iterator[tuple[slice, Any]]:
    """The features in float64. Sparse chunks stay as large as they come."""
    for place, raw in stream.chunks(stream.n_rows):
        step = raw.shape[0] if sparse.issparse(raw) and not stream.features else stream.chunk_rows
        for first in range(0, raw.shape[0], step):
            rows = stream.prepare(raw if step >= raw.shape[0] else raw[first : first + step])
            yield slice(place.start + first, place.start + first + rows.shape[0]), rows.astype(np.float64, copy=False)


def column_moments(stream: Stream, center: bool) -> tuple[np.ndarray, np.ndarray]:
    """The point about which moments are taken, and the diagonal of C."""
    origin, sums, squares = np.zeros((3, stream.n_features))
    for place, rows in blocks(stream):
        check_finite(rows, np.arange(place.start, place.stop))
        if center and place.start == 0 and not sparse.issparse(rows):
            origin = rows[0].copy()
        rows = rows - origin if origin.any() else rows
        sums += np.ravel(rows.sum(axis=0))
        squares += np.ravel((rows.power(2) if sparse.issparse(rows) else rows**2).sum(axis=0))
    mean = sums / stream.n_rows * center
    return origin + mean, np.maximum(squares / stream.n_rows - mean**2, 0)


@dataclass(frozen=True)
class Operators:
    """C and Γ as functions. Both are Xᵀ L X for some L that acts on the rows."""

    stream: Stream
    design: RowKeys
    mean: np.ndarray
    variances: np.ndarray
    keep: float  # x̄ = keep · x
    theta: np.ndarray
    known: np.ndarray
    sources: tuple[Nuisance, ...]

    def __call__(self, Q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Q C and Q Γ."""
        Z = np.vstack([centred_product(rows, self.mean, Q) for _, rows in blocks(self.stream)])
        if not self.sources:
            return self.back(Z / len(Z)), Q * self.known
        LZ = np.zeros_like(Z)
        for source in self.sources:
            rows = source.rows(self.design)
            LZ[rows] += source.weigh(Z[rows], self.design[rows])
        QC, QG = np.split(self.back(np.hstack([Z / len(Z), LZ])), 2)
        return QC, QG + Q * self.known

    def back(self, Z: np.ndarray) -> np.ndarray:
        """Zᵀ (X − mean)."""
        total = np.zeros((Z.shape[1], len(self.mean)))
        for place, rows in blocks(self.stream):
            if sparse.issparse(rows):
                total += (rows.T @ Z[place]).T - np.outer(Z[place].sum(axis=0), self.mean)
            else:
                total += Z[place].T @ (rows - self.mean)
        return total


class Subspace:
    """Orthonormal rows Q, with Q C and Q Γ."""

    def __init__(self, operators: Operators, YX: np.ndarray) -> None:
        self.operators, self.YX = operators, YX
        self.Q = self.QC = self.QG = np.zeros((0, len(operators.mean)))
        self.small = [np.zeros((0, 0))] * 3  # C, Γ and Θ within the subspace

    def grow(self, directions: np.ndarray) -> bool:
        lengths = np.linalg.norm(directions, axis=1)
        new = directions[lengths > 0] / lengths[lengths > 0, None]
        for _ in range(2):
            new = new - (new @ self.Q.T) @ self.Q
            values, U = linalg.eigh(new @ new.T)
            new = (U[:, values > 1e-14] / np.sqrt(values[values > 1e-14])).T @ new
        if not len(new):
            return False
        old, (newC, newG) = len(self.Q), self.operators(new)
        self.Q, self.QC, self.QG = np.vstack([self.Q, new]), np.vstack([self.QC, newC]), np.vstack([self.QG, newG])
        edges = [applied @ self.Q.T for applied in (newC, newG, new * self.operators.theta)]
        self.small = [np.block([[m, edge[:, :old].T], [edge]]) for m, edge in zip(self.small, edges, strict=True)]
        return True

    def shrink(self, coordinates: np.ndarray) -> None:
        P = linalg.qr(coordinates.T, mode="economic")[0].T
        self.Q, self.QC, self.QG = P @ self.Q, P @ self.QC, P @ self.QG
        self.small = [sandwich(P, matrix) for matrix in self.small]

    def views(self) -> Views:
        (C, gamma, theta), keep = self.small, self.operators.keep
        G, B = (C, C) if keep == 1 else (keep**2 * C, keep * C)
        n, unit = self.operators.stream.n_rows, float(self.operators.variances.mean())
        return Views(n, 0, C, G, B, theta, gamma, self.YX @ self.Q.T, unit, 1e-14)

    def converge(self, step: Callable[[], tuple[np.ndarray, np.ndarray, np.ndarray]], diagonal: np.ndarray) -> None:
        """`step` solves within the subspace, and returns the solution's coordinates and both sides of its equations."""
        previous = np.zeros((0, 0))
        for _ in range(MOST_STEPS):
            current, left, right = step()
            residual = left - right
            errors = np.linalg.norm(residual, axis=1) / np.maximum(np.linalg.norm(left, axis=1), 1e-300)
            if errors.max() < TOLERANCE:
                return
            if len(self.Q) > max(6 * len(current), min(400, 2**24 // len(diagonal))):
                before = np.pad(previous, ((0, 0), (0, len(self.Q) - previous.shape[1])))
                self.shrink(np.vstack([current, before]))
                current = step()[0]
            previous, residual = current, residual[errors >= TOLERANCE]
            if not self.grow(np.vstack([residual, residual / diagonal]) if np.ptp(diagonal) else residual):
                break
        if errors.max() > 1e-5:
            message = f"The iterative solver stopped with a relative residual of {errors.max():.1g}."
            warnings.warn(f"{message} A larger shrinkage converges sooner.", ConvergenceWarning, stacklevel=2)


@dataclass(frozen=True, kw_only=True)
class ImplicitProblem(Problem):
    """The folds hold a sample of the items, and serve to choose the settings. Solutions use every row."""

    operators: Operators

    def plus(self, source: Known) -> "Problem":
        operators = replace(self.operators, sources=(*self.operators.sources, source))
        return replace(self, recipe=super().plus(source).recipe, operators=operators)

    def embed(self, method: str, k: int, alpha: float, shrinkage: float, whiten: bool = False) -> Embedding:
        space, keep = Subspace(self.operators, np.zeros((0, len(self.mean)))), self.operators.keep
        diagonal, noise = self._sigma(space, alpha, shrinkage)
        guess = super().embed(method, min(k + 4, len(self.views.C)), alpha, max(shrinkage, 1e-3))
        space.grow(np.vstack([guess.encoder, guess.patterns]))

        def step() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            views = space.views()
            sigma = views.sigma(alpha, shrinkage)
            found = embed(views, method if sigma.any() else PCA, k, sigma)
            W, R, values = found.encoder, found.decoder, found.eigenvalues[:, None]
            if method == PCA or not sigma.any():
                return W, W @ space.QC, values * W @ space.Q
            WG = keep**2 * W @ space.QC
            if method == JOINT:
                mu = np.diag(sandwich(W, views.G)) / np.maximum(np.diag(sandwich(W, sigma)), solve.FLOOR * views.unit)
                return W, WG, mu[:, None] * noise(W)
            left = np.vstack([WG / keep, keep * R @ space.QC])  # E B = Φ² D and D B = E S
            return np.vstack([W, R]), left, np.vstack([values * R @ space.Q, WG + noise(W)])

        space.converge(step, diagonal)
        views = space.views()
        found = embed(views, method, k, views.sigma(alpha, shrinkage), whiten)
        encoder, covariance = found.encoder @ space.Q, sandwich(found.encoder, views.C)
        decoder, patterns = found.decoder @ space.Q, solve.divide((found.encoder @ space.QC).T, covariance, 1e-14).T

        distances = []
        for _, rows in blocks(self.operators.stream):
            z, along = (centred_product(rows, self.mean, W) for W in (encoder, patterns))
            if sparse.issparse(rows):
                length = np.ravel(rows.power(2).sum(axis=1)) - 2 * (rows @ self.mean) + self.mean @ self.mean
            else:
                length = ((rows - self.mean) ** 2).sum(axis=1)
            distances.append(length + (z * (z @ (patterns @ patterns.T) - 2 * along)).sum(axis=1))
        squared = np.concatenate(distances)
        return Embedding(encoder, decoder, found.eigenvalues, patterns, covariance, (squared.mean(), squared.var()))

    def regress(self, alpha: float, shrinkage: float) -> np.ndarray:
        y, keep = self.operators.design.y, self.operators.keep
        assert y is not None
        YX = keep * self.operators.back((y - self.y_mean) / len(y))
        space = Subspace(self.operators, YX)
        diagonal, noise = self._sigma(space, alpha, shrinkage)

        def step() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            views = space.views()
            V = solve.ridge(views, views.sigma(alpha, shrinkage))
            return V, YX, keep**2 * V @ space.QC + noise(V)

        if not space.grow(YX):
            return YX
        space.converge(step, diagonal)
        return step()[0] @ space.Q

    def _sigma(self, space: Subspace, alpha: float, shrinkage: float) -> tuple[np.ndarray, Callable[[Any], Any]]:
        """The diagonal part of Σ, and the function from coordinates W to W Q Σ."""
        operators = self.operators
        own = operators.theta + shrinkage * operators.variances.mean()
        diagonal = own + alpha**2 * operators.known
        if not diagonal.any() and alpha and self.views.gamma.any():
            raise InputError("With this many rows and features, shrinkage=0 leaves Σ singular. Give one above 0.")
        diagonal = np.maximum(diagonal, 1e-6 * diagonal.max()) if diagonal.any() else np.ones(len(diagonal))
        return diagonal, lambda W: W @ space.Q * own + alpha**2 * W @ space.QG
