"""How rows are held out: for the models' errors, and again for the error of the choice among them.

A model's error is of each item left out in turn, or with groups, of each of ten folds. The models are weighted by those
errors, which would therefore flatter their average. So the items are dealt into thirds, and each third is predicted
with weights that were found without it.
"""

from dataclasses import dataclass

import numpy as np

from twoviews.calibration.errors import Errors
from twoviews.calibration.kernels import Space
from twoviews.calibration.rows import Rows
from twoviews.calibration.stack import RIDGES, Fit, Stack, Strength
from twoviews.design.folds import turns

THIRDS = 3
NESTED_ROWS = 250  # up to which the models too are fitted again without each third. With more, one item sways no weight
FOLDS = 10  # for groups, and for PLS


@dataclass
class Predictions:
    """Of one setting, for every ridge."""

    fit: Fit  # on all the rows
    values: list[np.ndarray]  # for each of `Holdout.parts`: all rows × ridges × columns, and 0 outside the part
    leverage: np.ndarray  # rows × ridges


class Holdout:
    """For one target. `y` is rows × columns with NaN where unknown, and `fitted` is what the models are fitted to."""

    def __init__(self, rows: Rows, y: np.ndarray, fitted: np.ndarray) -> None:
        self.rows = rows
        turn = _turns(rows, ~np.isnan(y[:, 0]))
        self.third = turn % THIRDS
        self.fold = turn % FOLDS

        # The masks of all rows, and of the rows outside each third. The same order holds for `errors`.
        masks = [np.ones(len(rows), bool), *(self.third != third for third in range(THIRDS))]
        self.errors = [Errors.of(rows, y, mask) for mask in masks]
        nested = len(rows) <= NESTED_ROWS and turn.max() + 1 >= 2 * THIRDS
        self.parts = [np.flatnonzero(mask) for mask in (masks if nested else masks[:1])]

        self._whole = Stack.of(rows, fitted, self.parts[0])
        self.kinds = set(self._whole.kind.tolist())  # of its observations
        self._stacks = [self._stacks_of(part, fitted) for part in self.parts]

    def predictions(self, space: Space, strength: Strength) -> Predictions:
        whole = self._whole.fit(space, strength)
        shape = len(self.rows), len(RIDGES), self._whole.z.shape[1]
        values = [np.zeros(shape) for _ in self.parts]
        leverages = [np.zeros(shape[:2]) for _ in self.parts]
        for value, leverage, stacks in zip(values, leverages, self._stacks, strict=True):
            for stack, asked in stacks:
                fit = whole if stack is self._whole else stack.fit(space, strength)
                value[asked], leverage[asked] = fit.held_out(asked)
        return Predictions(whole, values, leverages[0])

    def losses(self, values: list[np.ndarray]) -> np.ndarray:
        """Models × (all rows, and then without each third), from each part's rows × models × columns."""
        each = values if len(values) > 1 else values * len(self.errors)
        return np.column_stack([errors.robust_loss(value) for errors, value in zip(self.errors, each, strict=True)])

    def _stacks_of(self, part: np.ndarray, fitted: np.ndarray) -> list[tuple[Stack, np.ndarray]]:
        """The stacks that predict a part, each with the positions of the rows that it predicts."""
        rows = self.rows
        if rows.group is None:
            return [(self._whole if len(part) == len(rows) else Stack.of(rows, fitted, part), part)]
        fold = self.fold[part]
        return [(Stack.of(rows, fitted, part[fold != held]), part[fold == held]) for held in np.unique(fold)]


def _turns(rows: Rows, known: np.ndarray) -> np.ndarray:
    """When each row is dealt out, so that every fold gets its part of each batch and of the references."""
    batch_by_size = np.bincount(rows.batch)[rows.batch] * rows.n_batches + rows.batch
    strata = np.where(known, batch_by_size, batch_by_size + batch_by_size.max() + 1)
    return turns(rows.unit.astype(np.uint64), rows.seed, strata)
