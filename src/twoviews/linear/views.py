"""From moments to the matrices that describe the views.

With x̄ the mean view of a row x, and means taken over rows:

    C = mean x xᵀ    the data
    G = mean x̄ x̄ᵀ    what the views of a row share
    B = mean x x̄ᵀ    the row against its mean view
    Σ = Θ + α² Γ + λ (Tr C / d) I    how views differ: augmentation, nuisance at alignment α, and shrinkage λ
    S = G + Σ        the views' second moment
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from twoviews.core.errors import InputError
from twoviews.linear.accumulate import Reducer
from twoviews.linear.augment import add
from twoviews.linear.moments import Moments
from twoviews.linear.nuisance.known import Known
from twoviews.linear.nuisance.source import SOURCES


@dataclass(frozen=True)
class Views:
    n: int
    dof: int  # rows less items
    C: np.ndarray
    G: np.ndarray
    B: np.ndarray
    theta: np.ndarray  # Θ, Γ and Σ are vectors when they are diagonal
    gamma: np.ndarray
    YX: np.ndarray  # mean y x̄ᵀ
    unit: float  # Tr C / d, of the original features
    precision: float  # the relative rounding error of these matrices

    def sigma(self, alpha: float, shrinkage: float) -> np.ndarray:
        sigma, rest = alpha**2 * self.gamma if alpha else np.zeros(1), add(self.theta, np.array(shrinkage * self.unit))
        if sigma.ndim > rest.ndim:
            sigma[np.diag_indices(len(sigma))] += rest  # in place, as a copy would be the peak of memory
            return sigma
        return add(sigma, rest)

    def rotated(self, U: np.ndarray) -> "Views":
        """The same in the coordinates of U's orthonormal columns."""
        C, theta, gamma = (rotate(matrix, U) for matrix in (self.C, self.theta, self.gamma))
        G, B = (C if matrix is self.C else rotate(matrix, U) for matrix in (self.G, self.B))
        return replace(self, C=C, G=G, B=B, theta=theta, gamma=gamma, YX=self.YX @ U)


def isotropic(covariance: np.ndarray) -> bool:
    return covariance.ndim == 1 and np.ptp(covariance) == 0


def rotate(covariance: np.ndarray, U: np.ndarray) -> np.ndarray:
    return covariance[: U.shape[1]] if isotropic(covariance) else sandwich(U.T, covariance)


def trace(covariance: np.ndarray) -> float:
    return float(np.trace(covariance) if covariance.ndim == 2 else covariance.sum())


def times(W: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return W @ covariance if covariance.ndim == 2 else W * covariance


def sandwich(W: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return times(W, covariance) @ W.T


@dataclass(frozen=True)
class Recipe:
    """All that turns moments into views, beside the moments."""

    reducer: Reducer
    center: bool
    n_views: int
    after_drawn: Callable[[np.ndarray], tuple[float, np.ndarray]]
    fixed: tuple[Known, ...]
    n_features: int  # of the original rows, if the moments are of their coordinates in a smaller space

    @cached_property
    def known(self) -> np.ndarray:
        """Γ that does not come from the moments."""
        return reduce(add, (source.matrix(None) for source in self.fixed), np.zeros(len(self.reducer.origin)))

    def __call__(self, moments: Moments, overwrite: bool = False) -> Views:
        rows, origin, y_origin = moments.rows, self.reducer.origin, self.reducer.y_origin
        assert rows is not None
        d, n = len(origin), rows.n
        x, y = slice(d), slice(d, d + len(y_origin))
        view = slice(y.stop, None) if self.n_views else x
        with np.errstate(all="ignore"):
            second = np.divide(rows.squares, n, out=rows.squares if overwrite else None)
            if not self.center:
                mean = rows.mean + np.concatenate([origin, y_origin, origin][: 3 if self.n_views else 2])
                second += np.outer(mean, mean)
        if not np.isfinite(second).all():
            raise InputError("The values of X are too large to square. Divide them by a constant.")

        C = G = B = second[x, x]
        theta = np.zeros(d)
        if moments.views is not None:
            theta = moments.views.squares / moments.views.dof
            G, B = second[view, view] - theta / self.n_views, second[x, view]
        keep, noise = self.after_drawn(np.diag(G) + (np.diag(theta) if theta.ndim == 2 else theta))
        if keep != 1:
            G, B, theta = keep**2 * G, keep * B, keep**2 * theta

        precision = 1e-14 + (1e-6 * moments.rounded / (n * np.trace(C)) if moments.rounded > 0 else 0)
        measured = (SOURCES[key].matrix(gathered) for key, gathered in moments.nuisance.items())
        rounding = precision**2 * np.trace(C)  # all that identical rows leave
        parts = [self.known] * bool(self.known.any()) + [matrix for matrix in measured if np.trace(matrix) > rounding]
        gamma = reduce(add, parts) if parts else np.zeros(d)
        dof = moments.nuisance["replicates"].dof if "replicates" in moments.nuisance else 0
        unit = np.trace(C) / self.n_features
        return Views(n, dof, C, G, B, add(theta, noise), gamma, keep * second[y, view], unit, precision)
