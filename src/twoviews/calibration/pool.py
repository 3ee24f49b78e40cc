"""The best models of a family, and their average."""

from typing import Any

import numpy as np

from twoviews.calibration.holdout import THIRDS, Holdout

LEAST_WEIGHT = 0.02  # of the best model's. Worse models would add little to the average, and much to the disagreement


class Pool:
    """Takes models as they are tried, and keeps only those that have weight by one of their losses."""

    def __init__(self, holdout: Holdout, least_weight: float = LEAST_WEIGHT) -> None:
        """With a `least_weight` of 1, only the best model counts."""
        self.holdout = holdout
        self.least_weight = least_weight
        self.models: list[Any] = []
        self._losses = np.empty((0, 1 + THIRDS))  # on all rows, and then without each third
        self._held_out: list[np.ndarray] = []

    def add(self, models: list[Any], losses: np.ndarray, held_out: np.ndarray) -> None:
        """`losses` are as `Holdout.losses` gives them, and `held_out` is rows × models × columns."""
        n_earlier = len(self.models)
        self._losses = np.vstack([self._losses, losses])
        kept = np.flatnonzero(self._weights().any(axis=1))
        earlier, new = kept[kept < n_earlier].tolist(), (kept[kept >= n_earlier] - n_earlier).tolist()
        self._losses = self._losses[kept]
        self.models = [self.models[i] for i in earlier] + [models[i] for i in new]
        self._held_out = [self._held_out[i] for i in earlier] + [held_out[:, i].copy() for i in new]

    def members(self) -> list[tuple[Any, float]]:
        """The models of the average, each with its weight."""
        weights = self._weights()[:, 0]
        return [(model, weight) for model, weight in zip(self.models, weights, strict=True) if weight]

    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """`average` for each row, where neither the models nor their weights have seen its item."""
        third, weights = self.holdout.third, self._weights()
        mean, variance = np.empty_like(self._held_out[0]), np.empty(len(third))
        for held in range(THIRDS):
            rows = np.flatnonzero(third == held)
            predicted = np.stack([each[rows] for each in self._held_out], axis=1)
            mean[rows], variance[rows] = average(predicted, weights[:, 1 + held])
        return mean, variance

    def _weights(self) -> np.ndarray:
        n_errors = np.array([errors.effective_count for errors in self.holdout.errors])
        return weigh(self._losses, n_errors, self.least_weight)


def weigh(losses: np.ndarray, n_errors: np.ndarray | float, least: float = LEAST_WEIGHT) -> np.ndarray:
    """(loss / least loss)^(−√n / 2), down each column: the fewer errors they rest on, the less the winner gets."""
    losses = np.maximum(losses, np.finfo(float).tiny)
    weights = (losses.min(axis=0) / losses) ** (np.sqrt(n_errors) / 2)
    weights[weights < least] = 0
    return weights / weights.sum(axis=0)


def average(predicted: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean, rows × columns, of predictions that are rows × models × columns, and each row's variance."""
    mean = weights @ predicted
    return mean, ((predicted - mean[:, None]) ** 2).sum(axis=2) @ weights
