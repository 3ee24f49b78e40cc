"""A finished calibration: what is stored, and what it says of new rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from twoviews.calibration.ensemble import Ensemble
from twoviews.calibration.linear import LinearModel
from twoviews.calibration.membership import Membership
from twoviews.calibration.outliers import UNLIKE, Outliers
from twoviews.calibration.uncertainty import Estimates, Uncertainty
from twoviews.tables.preprocess import Preprocess

UNNAMED, NEW = -2, -1  # the batch of a row that names none, and of one that names a batch which the run has not met
EDGE = 1.0  # standard errors. Predictions shrink to the mean, so one this near an end of the range may be past it
STRAY = 3.0  # times their held-out error, within which the scores of a class's members stay
_AT_ONCE = 2000  # rows, each of which has a value for every landmark meanwhile


@dataclass(frozen=True)
class Predicted:
    """What a calibration says of some rows."""

    columns: dict[str, np.ndarray]  # those that `predict` adds
    scores: list[np.ndarray]  # for each target, rows × columns
    batch: np.ndarray  # the one that each row names, or else is most like
    residuals: np.ndarray  # rows × features, off the principal components. A usual row's have a mean square of 1


@dataclass(frozen=True)
class Predictor:
    """For one target."""

    name: str
    classes: list[str] | None
    informative: bool  # whether it did better than a constant
    ensemble: Ensemble
    uncertainty: Uncertainty
    linear: LinearModel
    errors: np.ndarray  # the held-out RMSEP of each batch, and last of all
    items: int  # that these rest on
    lowest: float  # of a quantity: the calibrated range
    highest: float
    sharpness: float  # of classes: their probabilities are softmax(sharpness · scores), for a usual row
    membership: Membership | None  # of classes
    offset: float = 0.0  # an update makes a quantity offset + slope × what the ensemble gives
    slope: float = 1.0
    span: np.ndarray | None = None  # the lowest and the highest prediction that an update's samples vouch for

    @property
    def floor(self) -> float:
        """A quantity that had no negative reference value is taken to have none."""
        return 0.0 if not self.classes and self.lowest >= 0 else -np.inf

    def adjusted(self, estimates: Estimates) -> Estimates:
        scores = np.maximum(self.offset + self.slope * estimates.scores, self.floor)
        return replace(estimates, scores=scores, variance=self.slope**2 * estimates.variance)

    def columns(self, estimates: Estimates, batch: np.ndarray) -> dict[str, np.ndarray]:
        """The prediction, with its probability or its 95% interval."""
        columns = {"predicted": self.predicted(estimates.scores)}
        if self.classes:
            scores = self.uncertainty.tempered(estimates)
            columns["probability"] = softmax(self.sharpness * scores, axis=1).max(axis=1)
        else:
            half = self.uncertainty.multiples[batch] * self.uncertainty.scale(estimates)
            columns["low"] = np.maximum(columns["predicted"] - half, self.floor)
            columns["high"] = columns["predicted"] + half
        return {f"{self.name}_{suffix}": values for suffix, values in columns.items()}

    def predicted(self, scores: np.ndarray) -> np.ndarray:
        return np.array(self.classes, object)[scores.argmax(axis=1)] if self.classes else scores[:, 0]

    def distances(self, X: np.ndarray, estimates: Estimates) -> np.ndarray:
        """By the rows' uncertainty and, for classes, by their likeness to the predicted one. The limit is 1."""
        distances = self.uncertainty.distance(estimates)
        if self.membership is None:
            return distances
        by_shape = self.membership.distances(X, estimates.scores.argmax(axis=1))
        return np.max([distances, by_shape, self._from_its_class(estimates.scores)], axis=0)

    def _from_its_class(self, scores: np.ndarray) -> np.ndarray:
        """A member scores 1 for its class and 0 for the others. A row far past that only has more of what parts them.

        The limit is at least half the way between two classes, however well the calibration's own were predicted.
        """
        of_a_member = np.eye(scores.shape[1])[scores.argmax(axis=1)]
        return np.linalg.norm(scores - of_a_member, axis=1) / max(STRAY * self.errors.max(), np.sqrt(2) / 2)

    def doubts(self, estimates: Estimates, batch: np.ndarray) -> dict[str, np.ndarray]:
        """Reasons to flag a row for this target, each with the mask of its rows."""
        doubts = {f"is of a batch where the error of {self.name} is unknown": self.uncertainty.untested[batch]}
        if self.classes:
            return doubts
        value = estimates.scores[:, 0]
        top = self.highest - EDGE * self.uncertainty.usual_error(self.highest)
        doubts[f"{self.name} may be above the calibrated range"] = value > top
        error = self.uncertainty.usual_error(self.lowest)
        if not 0 <= self.lowest <= 2 * error:  # nothing lies below a range that starts at about zero
            doubts[f"{self.name} may be below the calibrated range"] = value < self.lowest + EDGE * error
        if self.span is not None:
            doubts[f"{self.name} is far from the update's samples"] = (value < self.span[0]) | (value > self.span[1])
        return doubts

    def stored(self) -> dict[str, Any]:
        return vars(self) | {
            "ensemble": self.ensemble.stored(),
            "uncertainty": vars(self.uncertainty),
            "linear": vars(self.linear),
            "membership": self.membership and self.membership.stored(),
        }

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "ensemble": Ensemble.restored(stored["ensemble"]),
            "uncertainty": Uncertainty(**stored["uncertainty"]),
            "linear": LinearModel(**stored["linear"]),
            "membership": stored["membership"] and Membership.restored(stored["membership"]),
        }
        return cls(**stored | parts)


@dataclass(frozen=True)
class Calibration:
    pretreatments: list[Preprocess]
    landmarks: np.ndarray  # rows of the calibration and their views, before any pretreatment
    predictors: list[Predictor]
    outliers: Outliers
    batches: list[str]

    def estimates(self, X: np.ndarray) -> list[Estimates]:
        """For each target."""
        pairs = zip(self.predictors, self.unadjusted(X), strict=True)
        return [predictor.adjusted(estimates) for predictor, estimates in pairs]

    def unadjusted(self, X: np.ndarray) -> list[Estimates]:
        """For each target, what its ensemble gives."""
        parts = []
        for start in range(0, len(X), _AT_ONCE):
            rows = X[start : start + _AT_ONCE]
            pretreated = {position: self.pretreatments[position].transform_chunk(rows) for position in self._landmarks}
            parts.append([each.ensemble.estimate(pretreated, self._landmarks) for each in self.predictors])
        return [Estimates.joined(each) for each in zip(*parts, strict=True)]

    def predict(self, X: np.ndarray, missing: np.ndarray, named: np.ndarray) -> Predicted:
        """`missing` marks the cells that were filled in. `named` is each row's batch: a position, NEW or UNNAMED."""
        nearest = np.where(named >= 0, named, self.outliers.nearest_batch(X))
        batch = np.where(named == NEW, NEW, nearest)
        distance = self.outliers.distances(X, nearest)
        faults = self.outliers.faults(X, missing, nearest, distance)

        columns: dict[str, np.ndarray] = {}
        doubts: dict[str, np.ndarray] = {}
        estimates = self.estimates(X)
        for predictor, own in zip(self.predictors, estimates, strict=True):
            columns |= predictor.columns(own, batch)
            doubts |= predictor.doubts(own, batch)
            distance = np.maximum(distance, predictor.distances(X, own))

        reasons = np.where((faults == "") & (distance > 1), UNLIKE, faults)
        for reason, rows in doubts.items():
            reasons[rows] = [f"{earlier}; {reason}" if earlier else reason for earlier in reasons[rows]]
        columns |= {"unusual": reasons != "", "distance": distance, "reason": reasons}
        return Predicted(columns, [each.scores for each in estimates], batch, self.outliers.residuals(X, nearest))

    @cached_property
    def _landmarks(self) -> dict[int, np.ndarray]:
        """After each pretreatment that is in use."""
        in_use = sorted(set().union(*(each.ensemble.pretreatments for each in self.predictors)))
        return {position: self.pretreatments[position].transform_chunk(self.landmarks) for position in in_use}

    def stored(self) -> dict[str, Any]:
        return {
            "pretreatments": self.pretreatments,
            "landmarks": self.landmarks,
            "predictors": [each.stored() for each in self.predictors],
            "outliers": self.outliers.stored(),
            "batches": self.batches,
        }

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        predictors = [Predictor.restored(each) for each in stored["predictors"]]
        parts: dict[str, Any] = {"predictors": predictors, "outliers": Outliers.restored(stored["outliers"])}
        return cls(**stored | parts)
