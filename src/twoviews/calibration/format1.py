"""Applies a calibration that is stored in format 1. Nothing is fitted here, and the numbers must never change.

Its intervals have one width for each batch, stretched for odd rows, and its flags are five limits on a row's scores
and residuals in a PCA.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from twoviews.calibration.model import Predicted
from twoviews.calibration.outliers import DEAD, SCALE, SPIKE, UNLIKE
from twoviews.linear.distances import squared_distances
from twoviews.tables.preprocess import Preprocess

_REASONS = np.array([UNLIKE, UNLIKE, SPIKE, SCALE, DEAD], object)  # of the five measures, the most specific last


@dataclass(frozen=True)
class Predictor:
    """For one target. Its score is the sum of its members'."""

    name: str
    classes: list[str] | None
    informative: bool
    members: list[tuple[int, float | None, np.ndarray]]  # pretreatment, kernel width, coefficients over the intercept
    margins: np.ndarray  # of a quantity: half the 95% interval, for each batch
    untested: np.ndarray  # the batches whose error is unknown
    sharpness: float  # of classes: their probabilities are softmax(sharpness · scores)

    items = 1000  # they were not stored, so the calibration's error counts as exact

    @property
    def errors(self) -> np.ndarray:
        """About the held-out RMSEP of each batch."""
        return self.margins / 2

    def columns(self, scores: np.ndarray, batch: np.ndarray, stretch: np.ndarray) -> dict[str, np.ndarray]:
        if self.classes:
            likeliest = np.array(self.classes, object)[scores.argmax(axis=1)]
            columns = {"predicted": likeliest, "probability": softmax(self.sharpness * scores, axis=1).max(axis=1)}
        else:
            value, margin = scores[:, 0], self.margins[batch] * stretch
            columns = {"predicted": value, "low": value - margin, "high": value + margin}
        return {f"{self.name}_{suffix}": values for suffix, values in columns.items()}


@dataclass(frozen=True)
class Limits:
    spectra: bool
    scale: np.ndarray  # of each column
    centres: np.ndarray  # batches × d
    axes: np.ndarray  # k × d
    spreads: np.ndarray  # of the scores
    noise: np.ndarray  # of each column's residual
    usual: np.ndarray  # batches × measures
    limits: np.ndarray

    def nearest_batch(self, X: np.ndarray) -> np.ndarray:
        origin = self.centres.mean(axis=0)
        rows = np.hstack(self._split(X / self.scale - origin))
        centres = np.hstack(self._split(self.centres - origin))
        return ((centres**2).sum(axis=1) - 2 * rows @ centres.T).argmin(axis=1)

    def measure(self, X: np.ndarray, missing: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The five measures in units of their limits, and the residuals in units of a usual row's."""
        scores, residuals = self._split(X / self.scale - self.centres[batch])
        spike, roughness, dead = np.ones(len(X)), np.ones(len(X)), missing.copy()
        if self.spectra:
            spike = np.abs(np.diff(residuals, 2, axis=1)).max(axis=1)
            steps = np.abs(np.diff(X, axis=1))
            roughness = np.maximum(steps.mean(axis=1), 1e-100)
            flat = steps <= 1e-9 * roughness[:, None]
            dead[:, 1:-1] |= flat[:, 1:] & flat[:, :-1]
        usual = self.usual[batch]
        ratios = np.column_stack([_rms(scores), _rms(residuals), spike]) / usual[:, :3]
        measures = np.column_stack([ratios, np.abs(np.log(roughness / usual[:, 3])), dead.sum(axis=1)])
        return measures / self.limits, residuals / usual[:, 1, None]

    def _split(self, centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = centred @ self.axes.T
        return scores / self.spreads, (centred - scores @ self.axes) / self.noise


@dataclass(frozen=True)
class Calibration:
    pretreatments: list[Preprocess]
    landmarks: np.ndarray  # rows of the calibration, before any pretreatment
    predictors: list[Predictor]
    familiar: Limits
    batches: list[str]

    def predict(self, X: np.ndarray, missing: np.ndarray, named: np.ndarray) -> Predicted:
        """As `model.Calibration.predict`."""
        batch = np.where(named >= 0, named, self.familiar.nearest_batch(X))
        excess, residuals = self.familiar.measure(X, missing, batch)
        stretch = np.maximum(1, 2 * excess[:, :2].max(axis=1))
        scores = self._scores(X)
        columns: dict[str, np.ndarray] = {}
        for predictor, own in zip(self.predictors, scores, strict=True):
            columns |= predictor.columns(own, batch, stretch)
        unusual = excess.max(axis=1) > 1
        reasons = np.where(unusual, _REASONS[::-1][(excess > 1)[:, ::-1].argmax(axis=1)], "")
        columns |= {"unusual": unusual, "distance": excess.max(axis=1), "reason": reasons}
        return Predicted(columns, scores, batch, residuals)

    def _scores(self, X: np.ndarray) -> list[np.ndarray]:
        totals: list[Any] = [0] * len(self.predictors)
        pretreated = [pretreatment.transform_chunk(X) for pretreatment in self.pretreatments]
        for members in zip(*(predictor.members for predictor in self.predictors), strict=True):
            number, width, _ = members[0]
            terms = pretreated[number] if width is None else _matern(pretreated[number], self._landmarks[number], width)
            for target, (_, _, coefficients) in enumerate(members):
                totals[target] = totals[target] + terms @ coefficients[:-1] + coefficients[-1]
        return totals

    @cached_property
    def _landmarks(self) -> list[np.ndarray]:
        return [pretreatment.transform_chunk(self.landmarks) for pretreatment in self.pretreatments]

    def stored(self) -> dict[str, Any]:
        plain = {"pretreatments": self.pretreatments, "landmarks": self.landmarks, "batches": self.batches}
        return plain | {"predictors": list(map(vars, self.predictors)), "familiar": vars(self.familiar)}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        predictors = [Predictor(**each) for each in stored["predictors"]]
        parts: dict[str, Any] = {"predictors": predictors, "familiar": Limits(**stored["familiar"])}
        return cls(**stored | parts)


def _matern(rows: np.ndarray, landmarks: np.ndarray, width: float) -> np.ndarray:
    centre = landmarks.mean(axis=0)
    r = np.sqrt(squared_distances(rows - centre, landmarks - centre) * (3 / width))
    return (1 + r) * np.exp(-r)


def _rms(Z: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", Z, Z) / max(Z.shape[1], 1))
