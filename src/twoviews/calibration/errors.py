"""Errors of held-out predictions by batch, so that an instrument with few rows counts as much as one with many."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from twoviews.calibration.rows import Rows

FEW = 5  # references, below which a batch's error also rests on its standards
HUBER = 3  # standard deviations, beyond which an error counts by its size and not by its square


@dataclass
class Errors:
    """Each error is a row's prediction less its reference value.

    A batch with few references also has standards: a row's prediction less that of its item in the home batch, the
    one with most references. Its squared error is taken as that difference's plus the home batch's.
    """

    scored: np.ndarray  # the position of each error's row
    batch: np.ndarray  # and its batch
    differences: Any  # errors × rows: takes predictions to what is compared with `expected`
    expected: np.ndarray  # errors × columns: the reference value, or 0 for a standard
    batch_means: Any  # batches × errors
    borrowed: np.ndarray  # the share of each batch's errors that are of standards
    items: np.ndarray  # how many each batch's figure rests on
    home: int

    @classmethod
    def of(cls, rows: Rows, y: np.ndarray, among: np.ndarray | None = None) -> Self:
        """Of all rows, or of those in the mask `among`. Predictions are always given for all rows."""
        item, batch, n_rows = rows.item, rows.batch, len(rows)
        among = np.ones(n_rows, bool) if among is None else among
        known = among & ~np.isnan(y[:, 0])
        references = _items_by_batch(rows, known)
        home = int(references.argmax())
        at_home = among & (batch == home)
        n_at_home = np.bincount(item, at_home)[item]
        standard = among & ~known & ~at_home & (references[batch] < FEW) & (n_at_home > 0)

        scored = np.flatnonzero(known | standard)
        each_error = np.arange(len(scored))
        differences = _sparse(1.0, each_error, scored, (len(scored), n_rows))
        if standard.any():
            home_means = _sparse(at_home / np.maximum(n_at_home, 1), item, np.arange(n_rows), (n_rows, n_rows))
            differences -= _sparse(standard[scored], each_error, item[scored], differences.shape) @ home_means

        counts = np.maximum(np.bincount(batch[scored], minlength=rows.n_batches), 1)
        batch_means = _sparse(1 / counts[batch[scored]], batch[scored], each_error, (rows.n_batches, len(scored)))
        borrowed = np.bincount(batch[standard], minlength=rows.n_batches) / counts
        items = _items_by_batch(rows, known | standard)
        return cls(scored, batch[scored], differences, np.nan_to_num(y[scored]), batch_means, borrowed, items, home)

    def by_batch(self, predicted: np.ndarray, scale: np.ndarray | None = None) -> np.ndarray:
        """Mean squares, batches × models, of predictions that are rows × models × columns. NaN where unknown.

        With `scale`, each error is first divided by its row's.
        """
        squares = self._squares(predicted)
        if scale is not None:
            squares /= scale[self.scored, None] ** 2
        return self._means(squares)

    def loss(self, predicted: np.ndarray, scale: np.ndarray | None = None) -> np.ndarray:
        """The mean square for each model. Batches count equally, but for those of fewer than `FEW` items."""
        return self._batch_weights @ np.nan_to_num(self.by_batch(predicted, scale))

    def robust_loss(self, predicted: np.ndarray) -> np.ndarray:
        """The same with Huber's loss in place of the square, so that one far row cannot choose among the models."""
        sizes = np.sqrt(self._squares(predicted))
        deviations = np.sqrt(np.pi / 2) * (self.batch_means @ sizes)  # of normal errors with these mean sizes
        capped = np.minimum(sizes, HUBER * deviations[self.batch])
        return self._batch_weights @ np.nan_to_num(self._means(capped * (2 * sizes - capped)))

    def _squares(self, predicted: np.ndarray) -> np.ndarray:
        """Errors × models."""
        compared = (self.differences @ predicted.reshape(len(predicted), -1)).reshape(-1, *predicted.shape[1:])
        return ((compared - self.expected[:, None]) ** 2).sum(axis=2)

    def _means(self, squares: np.ndarray) -> np.ndarray:
        means = self.batch_means @ squares
        return np.where(self.items[:, None] > 0, means + np.outer(self.borrowed, means[self.home]), np.nan)

    @cached_property
    def effective_count(self) -> float:
        """How many errors of equal weight would make the loss as precise."""
        return float(1 / max(np.sum((self.batch_means.T @ self._batch_weights) ** 2), 1e-9))

    @cached_property
    def _batch_weights(self) -> np.ndarray:
        counts = np.minimum(self.items, FEW)
        return counts / max(counts.sum(), 1)


def _sparse(values: Any, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Any:
    return sparse.csr_matrix((values * np.ones(len(rows)), (rows, columns)), shape)


def _items_by_batch(rows: Rows, chosen: np.ndarray) -> np.ndarray:
    pairs = np.unique(rows.item[chosen] * rows.n_batches + rows.batch[chosen])
    return np.bincount(pairs % rows.n_batches, minlength=rows.n_batches)
