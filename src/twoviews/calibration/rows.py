"""The rows that a calibration is fitted on, with their simulated views and their landmarks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from twoviews.calibration.views import simulated_views
from twoviews.linear.keys import RowKeys

ALL_LANDMARKS = 1200  # rows up to which each is a landmark, so that the kernel models are exact
SAMPLED_LANDMARKS = 800  # the number of landmarks for more rows


@dataclass(frozen=True)
class Rows:
    """Features and what is known of each row, apart from its reference values."""

    X: np.ndarray
    keys: RowKeys  # the items, and the measured sources of nuisance
    batch: np.ndarray  # codes from 0
    n_batches: int
    group: np.ndarray | None  # ids of rows that are held out together. None holds out one item at a time
    spectra: bool  # whether the features lie along an axis
    seed: int

    def __len__(self) -> int:
        return len(self.X)

    def take(self, positions: np.ndarray) -> Self:
        return replace(
            self,
            X=self.X[positions],
            keys=self.keys[positions].renumbered(),
            batch=self.batch[positions],
            group=None if self.group is None else self.group[positions],
        )

    def canonical_order(self, y: np.ndarray) -> np.ndarray:
        """Positions in a random order that follows from the rows' values, and so is the same for a shuffled file."""
        rng = np.random.default_rng(self.seed)
        projection = (self.X * rng.normal(size=self.X.shape[1])).sum(axis=1)
        by_value = np.lexsort([*np.nan_to_num(y).T, self.batch, projection])
        return rng.permutation(by_value)

    @cached_property
    def item(self) -> np.ndarray:
        """Codes from 0, in order of appearance."""
        return pd.factorize(self.keys.keys)[0]

    @cached_property
    def unit(self) -> np.ndarray:
        """Codes from 0 of what is held out whole. An item whose rows are in several groups goes with one of them."""
        if self.group is None:
            return self.item
        first_rows = np.unique(self.item, return_index=True)[1]
        return pd.factorize(self.group[first_rows][self.item])[0]

    @cached_property
    def views(self) -> tuple[np.ndarray, np.ndarray]:
        """Simulated views, and for each the position of its row. Only spectra have them."""
        if not self.spectra:
            return self.X[:0], np.arange(0)
        return simulated_views(self.X)

    @cached_property
    def with_views(self) -> np.ndarray:
        """The rows, and then the views."""
        return np.vstack([self.X, self.views[0]])

    @cached_property
    def landmarks(self) -> np.ndarray:
        """Positions in `with_views`: all while that is cheap, or else the views and the first rows of each batch."""
        everything = np.arange(len(self.with_views))
        if len(self) <= ALL_LANDMARKS:
            return everything
        return np.r_[self.first_of_each_batch(SAMPLED_LANDMARKS), everything[len(self) :]]

    def first_of_each_batch(self, most: int) -> np.ndarray:
        """Ascending positions of up to `most` rows, shared evenly between the batches."""
        place_in_batch = pd.Series(self.batch).groupby(self.batch).cumcount().to_numpy()
        return np.sort(np.argsort(place_in_batch, kind="stable")[:most])
