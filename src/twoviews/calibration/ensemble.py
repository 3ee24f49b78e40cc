"""The average of a search's best models, as it is stored and applied to new rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from twoviews.calibration.kernels import Kernel
from twoviews.calibration.pool import average
from twoviews.calibration.search import Model, Search, squared
from twoviews.calibration.stack import leverages
from twoviews.calibration.uncertainty import Estimates

_MOST_COMPONENTS = 1250  # that are stored for the leverage


@dataclass(frozen=True)
class Member:
    """The models that share a kernel."""

    kernel: Kernel
    coefficients: np.ndarray  # terms × models × columns
    intercepts: np.ndarray  # models × columns
    rooted: np.ndarray  # whether each model predicts the square root
    weights: np.ndarray

    @classmethod
    def of(cls, kernel: Kernel, models: list[tuple[Model, float]]) -> Self:
        return cls(
            kernel,
            np.stack([model.coefficients for model, _ in models], axis=1),
            np.array([model.intercept for model, _ in models]),
            np.array([model.rooted for model, _ in models]),
            np.array([weight for _, weight in models]),
        )

    def predict(self, terms: np.ndarray) -> np.ndarray:
        """Rows × models × columns."""
        values = np.tensordot(terms, self.coefficients, axes=1) + self.intercepts
        return np.where(self.rooted[:, None], squared(values), values)


@dataclass(frozen=True)
class Ensemble:
    members: list[Member]  # the first one's kernel gives the leverage
    loadings: np.ndarray  # its terms × components
    eigenvalues: np.ndarray
    ridge: float

    @classmethod
    def of(cls, search: Search) -> Self:
        leader = search.leader
        by_kernel: dict[Kernel, list[tuple[Model, float]]] = {leader.fit.space.kernel: []}
        for model, weight in search.ours.members():
            by_kernel.setdefault(model.setting.kernel, []).append((model, weight))
        members = [Member.of(kernel, models) for kernel, models in by_kernel.items()]
        return cls(members, *leader.fit.components(leader.ridge, _MOST_COMPONENTS), leader.ridge)

    @property
    def pretreatments(self) -> set[int]:
        """The positions of those that it needs."""
        return {member.kernel.pretreatment for member in self.members}

    def estimate(self, pretreated: dict[int, np.ndarray], landmarks: dict[int, np.ndarray]) -> Estimates:
        """From the rows and the landmarks after each of its `pretreatments`."""
        predicted = []
        for member in self.members:
            kernel = member.kernel
            points = kernel.points(pretreated[kernel.pretreatment])
            own_landmarks = kernel.points(landmarks[kernel.pretreatment]) if kernel.curvature else points[:0]
            terms = kernel.terms(points, own_landmarks)
            predicted.append(member.predict(terms))
            if member is self.members[0]:
                scores = terms @ self.loadings
                leverage = leverages(scores, kernel.diagonal(points), self.eigenvalues, np.array([self.ridge]))
        weights = np.concatenate([member.weights for member in self.members])
        return Estimates(*average(np.concatenate(predicted, axis=1), weights), leverage[:, 0])

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"members": [vars(each) | {"kernel": vars(each.kernel)} for each in self.members]}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        members = [Member(**each | {"kernel": Kernel(**each["kernel"])}) for each in stored["members"]]
        parts: dict[str, Any] = {"members": members}
        return cls(**stored | parts)
