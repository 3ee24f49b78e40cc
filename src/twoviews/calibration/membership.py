"""Whether a row is like the class that it is given, as in SIMCA.

A classifier must name one of its classes, even for a sample of another. So each class also has a Gaussian of its own,
and a row's Mahalanobis distance from its class is set against those of held-out members.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from twoviews.calibration.linear import snv
from twoviews.calibration.rows import Rows
from twoviews.linear.distances import squares
from twoviews.linear.ridge_path import RidgePath

RIDGE = 1e-6  # of a class's total variance, which every direction has at least
WITHIN = 0.975  # the share of held-out members within the limit
_SAMPLE, _FOLDS = 150, 10  # rows of a class
_FEWEST = 5  # items or groups, below which a class is too small to have a shape


@dataclass(frozen=True)
class Gaussian:
    centre: np.ndarray
    axes: np.ndarray  # components × features
    variances: np.ndarray
    ridge: float

    @classmethod
    def of(cls, X: np.ndarray) -> Self:
        centre = X.mean(axis=0)
        centred = (X - centre) / np.sqrt(len(X))
        path = RidgePath.of(centred @ centred.T, RIDGE / 100)
        axes = (path.eigenvectors / np.sqrt(path.eigenvalues)).T @ centred
        return cls(centre, axes, path.eigenvalues, RIDGE * float(path.eigenvalues.sum()) or 1e-12)

    def distances(self, X: np.ndarray) -> np.ndarray:
        centred = X - self.centre
        squared = (centred @ self.axes.T) ** 2
        outside = np.maximum(squares(centred) - squared.sum(axis=1), 0)
        return np.sqrt(squared @ (1 / (self.variances + self.ridge)) + outside / self.ridge)


@dataclass(frozen=True)
class Membership:
    scale: np.ndarray | None  # of each feature. None for spectra, which are compared by their shape
    gaussians: list[Gaussian | None]  # for each class
    limits: np.ndarray

    @classmethod
    def of(cls, rows: Rows, y: np.ndarray) -> Self:
        """`y` is rows × classes. The rows are in a random order."""
        spread = rows.X.std(axis=0)
        scale = None if rows.spectra else np.where(spread > 0, spread, 1)
        gaussians: list[Gaussian | None] = []
        limits = np.full(y.shape[1], np.inf)
        for number, is_member in enumerate(y.T == 1):
            members = np.flatnonzero(is_member)[:_SAMPLE]
            units, unit = np.unique(rows.unit[members], return_inverse=True)
            if len(units) < _FEWEST:
                gaussians.append(None)
                continue
            X, fold = _comparable(rows.X[members], scale), unit % _FOLDS
            held_out = [Gaussian.of(X[fold != held]).distances(X[fold == held]) for held in np.unique(fold)]
            limits[number] = max(np.quantile(np.concatenate(held_out), WITHIN), 1.0)
            gaussians.append(Gaussian.of(X))
        return cls(scale, gaussians, limits)

    def distances(self, X: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Of each row from the class `given` to it, in units of the limit."""
        X = _comparable(X, self.scale)
        distances = np.zeros(len(X))
        for number, gaussian in enumerate(self.gaussians):
            if gaussian is not None:
                distances[given == number] = gaussian.distances(X[given == number]) / self.limits[number]
        return distances

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"gaussians": [each and vars(each) for each in self.gaussians]}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {"gaussians": [each and Gaussian(**each) for each in stored["gaussians"]]}
        return cls(**stored | parts)


def _comparable(X: np.ndarray, scale: np.ndarray | None) -> np.ndarray:
    return snv(X) if scale is None else X / scale
