"""Errors of held-out predictions by batch, so that an instrument with few rows counts as much as one with many."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

FEW = 5  # references, below which a batch's error also rests on its standards


@dataclass
class Errors:
    """Each error is a row's prediction less its reference value.

    A batch with few references also has standards: a row's prediction less that of its item in the home batch, the
    one with most references. Its squared error is taken as that difference's plus the home batch's.
    """

    D: Any  # errors × rows
    target: np.ndarray
    means: Any  # batches × errors
    borrowed: np.ndarray  # the share of each batch's errors that are of standards
    items: np.ndarray  # how many each batch's figure rests on
    home: int

    @classmethod
    def of(cls, keys: np.ndarray, batch: np.ndarray, y: np.ndarray, n_batches: int) -> "Errors":
        item, known, n = pd.factorize(keys)[0], ~np.isnan(y[:, 0]), len(y)
        references = _items_in(item, batch, known, n_batches)
        home = int(references.argmax())
        at_home = np.bincount(item, batch == home)[item]
        standard = ~known & (references[batch] < FEW) & (at_home > 0) & (batch != home)
        scored = np.flatnonzero(known | standard)
        D = _picking(1, np.arange(len(scored)), scored, (len(scored), n))
        if standard.any():
            home_means = _picking((batch == home) / np.maximum(at_home, 1), item, np.arange(n), (n, n))
            D -= _picking(standard[scored], np.arange(len(scored)), item[scored], D.shape) @ home_means
        counts = np.maximum(np.bincount(batch[scored], minlength=n_batches), 1)
        means = _picking(1 / counts[batch[scored]], batch[scored], np.arange(len(scored)), (n_batches, len(scored)))
        borrowed = np.bincount(batch[standard], minlength=n_batches) / counts
        return cls(
            D, np.nan_to_num(y[scored]), means, borrowed, _items_in(item, batch, known | standard, n_batches), home
        )

    def by_batch(self, predicted: np.ndarray) -> np.ndarray:
        """Mean squares, batches × models, of predictions that are rows × models × columns. NaN where unknown."""
        errors = (self.D @ predicted.reshape(len(predicted), -1)).reshape(-1, *predicted.shape[1:])
        squares = self.means @ ((errors - self.target[:, None]) ** 2).sum(axis=2)
        return np.where(self.items[:, None] > 0, squares + np.outer(self.borrowed, squares[self.home]), np.nan)

    def loss(self, predicted: np.ndarray) -> np.ndarray:
        """For each model. Batches count equally, but for those of fewer than `FEW` items."""
        return self._say @ np.nan_to_num(self.by_batch(predicted))

    def weigh(self, losses: np.ndarray) -> np.ndarray:
        """Models' weights, (loss / least loss)^(−√n / 2): the fewer errors they rest on, the less the winner gets."""
        n = 1 / np.sum((self.means.T @ self._say) ** 2)
        losses = np.maximum(losses, np.finfo(float).tiny)
        weights = (losses.min() / losses) ** (np.sqrt(n) / 2)
        return weights / weights.sum()

    @cached_property
    def _say(self) -> np.ndarray:
        return np.minimum(self.items, FEW) / np.minimum(self.items, FEW).sum()


def _picking(values: Any, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Any:
    return sparse.csr_matrix((values * np.ones(len(rows)), (rows, columns)), shape)


def _items_in(item: np.ndarray, batch: np.ndarray, rows: np.ndarray, n_batches: int) -> np.ndarray:
    return np.bincount(np.unique(item[rows] * n_batches + batch[rows]) % n_batches, minlength=n_batches)
