"""The Kalman filter and smoother of a few random walks that move together, for many features at once.

A walk starts anew in each segment of the run, and takes one step from each bin of time to the next. A bin observes each
walk through a weighted mean, whose weight is 0 if it holds nothing. The recursions take one observation at a time
(Durbin and Koopman 2012, section 6.4).

Arrays begin with the axes walks × bins, and end with the features.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Timeline:
    """The bins of all segments: every segment's first bin, then every second bin, and so on.

    The segments with the most bins come first, so that those which have not yet ended are always the first few.
    """

    active: np.ndarray  # for each step, how many segments have a bin
    elapsed: np.ndarray  # for each bin, the time since the one before, where a typical segment lasts 1


@dataclass(frozen=True)
class Walks:
    """The prior covariances, each walks × walks × features: of the start, and of the change in a unit of time."""

    start: np.ndarray
    change: np.ndarray


@dataclass(frozen=True)
class _Observation:
    walk: int
    covariance: np.ndarray  # of every walk with this one, given the earlier observations
    precision: np.ndarray  # of the observation, given the earlier ones
    widening: np.ndarray  # its variance, over that of its noise alone


@dataclass(frozen=True)
class _Step:
    bins: slice
    active: int
    covariance: np.ndarray  # of the walks, given the earlier steps
    observations: list[_Observation]


def _filter(timeline: Timeline, walks: Walks, weights: np.ndarray) -> Iterator[_Step]:
    """The filter's variances at each step. They do not depend on the values."""
    elapsed = timeline.elapsed.astype(weights.dtype)
    covariance = walks.start[:, :, None]
    first = 0
    for active in timeline.active:
        bins = slice(first, first + active)
        first += active
        predicted = covariance[:, :, :active] + walks.change[:, :, None] * elapsed[bins, None]
        covariance = predicted
        observations = []
        for walk, weight in enumerate(weights[:, bins]):
            if not weight.any():
                continue
            column = covariance[walk]
            widening = 1 + weight * column[walk]
            precision = weight / widening
            covariance = covariance - (column * precision)[:, None] * column
            observations.append(_Observation(walk, column, precision, widening))
        yield _Step(bins, active, predicted, observations)


def deviance(timeline: Timeline, walks: Walks, weights: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each feature yᵀV⁻¹y and log |WV|, where y holds the bins' means, V is its covariance, and W the weights."""
    state = np.zeros((len(weights), timeline.active[0], weights.shape[-1]), weights.dtype)
    squares = np.zeros_like(state[0])
    log_determinant = np.zeros_like(state[0])
    for step in _filter(timeline, walks, weights):
        state = state[:, : step.active]
        for seen in step.observations:
            innovation = means[seen.walk, step.bins] - state[seen.walk]
            scaled = seen.precision * innovation
            state += seen.covariance * scaled
            squares[: step.active] += innovation * scaled
            log_determinant[: step.active] += np.log(seen.widening)
    return squares.sum(axis=0, dtype=float), log_determinant.sum(axis=0, dtype=float)


class Smoother:
    """The posterior of the walks, given the weights of the observations: walks × bins × features.

    One column of weights and of priors may serve all features.
    """

    def __init__(self, timeline: Timeline, walks: Walks, weights: np.ndarray) -> None:
        self.weights = weights
        self.steps = list(_filter(timeline, walks, weights))
        self.state_shape = (len(weights), timeline.active[0], weights.shape[-1])

    def means(self, sums: np.ndarray) -> np.ndarray:
        """The walks' posterior means, from the weighted sums of the values. Both are walks × bins × features."""
        result = np.empty(sums.shape)
        state = np.zeros((*self.state_shape[:2], sums.shape[-1]))
        all_scores = np.zeros(state.shape)  # what the later observations say of each walk
        scaled_innovations = []
        for step in self.steps:
            state = state[:, : step.active]
            result[:, step.bins] = state
            for seen in step.observations:
                expected = self.weights[seen.walk, step.bins] * state[seen.walk]
                scaled_innovations.append((sums[seen.walk, step.bins] - expected) / seen.widening)
                state += seen.covariance * scaled_innovations[-1]

        for step in reversed(self.steps):
            scores = all_scores[:, : step.active]
            for seen in reversed(step.observations):
                explained = seen.precision * np.einsum("asf,asf->sf", seen.covariance, scores)
                scores[seen.walk] += scaled_innovations.pop() - explained
            result[:, step.bins] += np.einsum("absf,bsf->asf", step.covariance, scores)
        return result

    def variances(self) -> tuple[np.ndarray, np.ndarray]:
        """Each walk's posterior variance, and its covariance with the first walk. Both have the weights' shape."""
        own = np.empty(self.weights.shape)
        with_first = np.empty(self.weights.shape)
        all_information = np.zeros((len(own), *self.state_shape))  # the variance of the scores
        for step in reversed(self.steps):
            information = all_information[:, :, : step.active]
            for seen in reversed(step.observations):
                gain = seen.covariance * seen.precision
                passed = np.einsum("absf,bsf->asf", information, gain)
                information[seen.walk] -= passed
                information[:, seen.walk] -= passed
                information[seen.walk, seen.walk] += seen.precision + np.einsum("asf,asf->sf", gain, passed)
            prior = step.covariance
            pulled = np.einsum("absf,bcsf->acsf", information, prior)
            own[:, step.bins] = np.einsum("aasf->asf", prior) - np.einsum("basf,basf->asf", prior, pulled)
            with_first[:, step.bins] = prior[0] - np.einsum("bsf,basf->asf", prior[0], pulled)
        return own, with_first
