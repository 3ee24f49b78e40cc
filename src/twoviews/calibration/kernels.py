"""The kernels of the models: constant + x·x′ + curvature · Matérn(x, x′), on a region of the pretreated rows.

The linear term goes on beyond the data, where a curved model alone would fall back to the mean.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from twoviews.linear.distances import squared_distances, squares

CONSTANT = 100.0  # the intercept's prior variance: so large that the intercept is all but free
SQUARED_WIDTH = 4.0  # of the Matérn term: twice the mean squared distance between rows
_JITTER = 1e-9  # lets a kernel between nearly equal landmarks be factorised
_AT_ONCE = 1000  # rows


@dataclass(frozen=True, eq=False)
class Kernel:
    pretreatment: int  # its position among those tried
    start: int  # the region, as a range of features
    stop: int
    centre: np.ndarray
    scale: float  # the rows' root mean square distance from the centre
    curvature: float  # 0 for a linear model

    @classmethod
    def of(cls, pretreated: np.ndarray, pretreatment: int, start: int, stop: int, curvature: float) -> Self:
        region = pretreated[:, start:stop]
        centre = region.mean(axis=0)
        scale = float(np.sqrt(squares(region - centre).mean()))
        return cls(pretreatment, start, stop, centre, scale or 1.0, curvature)

    def points(self, pretreated: np.ndarray) -> np.ndarray:
        """The region of pretreated rows, centred and scaled."""
        return (pretreated[:, self.start : self.stop] - self.centre) / self.scale

    def between(self, points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        values = points @ landmarks.T
        if self.curvature:
            squared = -2 * values
            squared += squares(points)[:, None]
            squared += squares(landmarks)
            values += self.curvature * _matern(squared)
        values += CONSTANT
        return values

    def diagonal(self, points: np.ndarray) -> np.ndarray:
        return CONSTANT + squares(points) + self.curvature

    def terms(self, points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        """What a model's coefficients multiply: the points and a constant, or if curved the kernel to the landmarks."""
        if self.curvature:
            return self.between(points, landmarks)
        return np.column_stack([points, np.full(len(points), np.sqrt(CONSTANT))])

    def mean_slope(self, landmarks: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """The gradient of `terms` @ coefficients in the pretreated region, averaged over the landmarks."""
        if not self.curvature:
            return coefficients[:-1] / self.scale
        distances = np.sqrt(3 * squared_distances(landmarks, landmarks) / SQUARED_WIDTH)
        pull = self.curvature * 3 / SQUARED_WIDTH * np.exp(-distances) / len(landmarks)
        weights = coefficients + pull.sum(axis=0)[:, None] * coefficients - pull @ coefficients
        return landmarks.T @ weights / self.scale


def _matern(squared: np.ndarray) -> np.ndarray:
    """The Matérn kernel of order 3/2, (1 + r) exp(−r), from squared distances, which it overwrites."""
    r = np.sqrt(np.maximum(squared, 0, out=squared), out=squared)
    r *= np.sqrt(3 / SQUARED_WIDTH)
    decay = np.exp(-r)
    r += 1
    r *= decay
    return r


class Space:
    """A kernel on the calibration's rows and views, in its cheaper form: as `features`, or as their Gram matrix.

    With fewer landmarks than rows, the features of a curved or a very wide space are Nyström's.
    """

    def __init__(self, kernel: Kernel, pretreated: np.ndarray, landmarks: np.ndarray, smooth: bool) -> None:
        """`landmarks` are positions among the rows. Rows that are `smooth` lie near the span of the landmarks."""
        self.kernel = kernel
        self.points = kernel.points(pretreated)
        all_landmarks = len(landmarks) == len(pretreated)
        self.landmarks = self.points if all_landmarks else self.points[landmarks]
        self.diagonal = kernel.diagonal(self.points)
        self.gram: np.ndarray | None = None
        self.features: np.ndarray | None = None
        self._root: np.ndarray | None = None  # kernel to the landmarks @ root = features

        n_rows, n_features = self.points.shape
        if kernel.curvature or (smooth and n_features > len(landmarks)):
            between_landmarks = kernel.between(self.landmarks, self.landmarks)
            if all_landmarks:
                self.gram = between_landmarks
            else:
                factor = np.linalg.cholesky(between_landmarks + _JITTER * np.eye(len(landmarks)))
                self._root = linalg.lapack.dtrtri(factor, lower=1)[0].T
                self.features = np.empty((n_rows, len(landmarks)))
                for start in range(0, n_rows, _AT_ONCE):
                    rows = slice(start, start + _AT_ONCE)
                    self.features[rows] = kernel.between(self.points[rows], self.landmarks) @ self._root
        elif n_features >= n_rows:
            self.gram = kernel.between(self.points, self.points)
        else:
            self.features = self._linear_terms
            self.points = self.features[:, :-1]  # one copy is enough

    @cached_property
    def _linear_terms(self) -> np.ndarray:
        return self.kernel.terms(self.points, self.landmarks)

    def coefficients(self, solution: np.ndarray) -> np.ndarray:
        """Coefficients of the kernel's `terms`, from those of the features or of the Gram matrix's columns."""
        if self._root is not None:
            duals = self._root @ solution
            return duals if self.kernel.curvature else self.kernel.terms(self.landmarks, self.landmarks).T @ duals
        if self.gram is not None and not self.kernel.curvature:
            return self._linear_terms.T @ solution
        return solution
