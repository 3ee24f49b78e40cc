"""A finished calibration: what is stored, and what it says of new rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from twoviews.calibration.familiar import Familiar
from twoviews.calibration.spaces import likeness
from twoviews.tables.preprocess import Preprocess

Member = tuple[int, float | None, np.ndarray]  # a space's pretreatment and width, and coefficients over the intercept


@dataclass
class Predictor:
    """For one target. Its score is the sum of its members'."""

    name: str
    classes: list[str] | None
    informative: bool  # whether it did better than a constant
    members: list[Member]
    margins: np.ndarray  # of a quantity: half the 95% interval, for each batch
    untested: np.ndarray  # the batches whose error is unknown
    sharpness: float  # of classes: their probabilities are softmax(sharpness · scores)

    def columns(self, scores: np.ndarray, batch: np.ndarray, stretch: Any) -> dict[str, np.ndarray]:
        if self.classes:
            likeliest = np.array(self.classes, object)[scores.argmax(axis=1)]
            found = {"predicted": likeliest, "probability": softmax(self.sharpness * scores, axis=1).max(axis=1)}
        else:
            value, margin = scores[:, 0], self.margins[batch] * stretch
            found = {"predicted": value, "low": value - margin, "high": value + margin}
        return {f"{self.name}_{suffix}": values for suffix, values in found.items()}


@dataclass
class Calibration:
    pretreatments: list[Preprocess]
    landmarks: np.ndarray  # rows of the calibration, before any pretreatment
    predictors: list[Predictor]
    familiar: Familiar
    batches: list[str]

    def scores(self, X: np.ndarray) -> list[np.ndarray]:
        """For each target, rows × columns."""
        found: list[Any] = [0] * len(self.predictors)
        for members in zip(*(predictor.members for predictor in self.predictors), strict=True):
            number, width, _ = members[0]
            if width is None:  # a pretreatment's straight space comes before its curved one
                values = Z = self.pretreatments[number].transform_chunk(X)
            else:
                values = likeness(Z, self.pretreated[number], width)
            found = [total + values @ c[:-1] + c[-1] for total, (*_, c) in zip(found, members, strict=True)]
        return found

    @cached_property
    def pretreated(self) -> list[np.ndarray]:
        return [pretreatment.transform_chunk(self.landmarks) for pretreatment in self.pretreatments]

    def stored(self) -> dict[str, Any]:
        plain = {"pretreatments": self.pretreatments, "landmarks": self.landmarks, "batches": self.batches}
        return plain | {"predictors": list(map(vars, self.predictors)), "familiar": vars(self.familiar)}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        predictors = [Predictor(**each) for each in stored["predictors"]]
        familiar = Familiar(**stored["familiar"])
        return cls(stored["pretreatments"], stored["landmarks"], predictors, familiar, stored["batches"])
