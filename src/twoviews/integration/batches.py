"""Which rows were measured together, and which offsets act on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from twoviews.core.hashing import mix
from twoviews.design.folds import hash_ids


@dataclass(frozen=True)
class Batches:
    """Rows in groups, which agree in every batch column and lie on one side.

    Groups are compared only within a side, so what differs between sides stays. Each value of a batch column is a term
    with an offset of its own, and so is each combination of several. Groups and terms are numbered by their hashed
    values, so the order of the rows does not matter.
    """

    group: np.ndarray  # of each row
    terms: np.ndarray  # groups × batch columns, and their combination last: the term that acts, or −1 for none
    side: np.ndarray  # of each group
    names: list[str]  # of each group
    keys: np.ndarray  # the hashed value of each term

    @classmethod
    def of(cls, covariates: pd.DataFrame, sides: pd.DataFrame | None = None) -> Self:
        """From the batch columns, and from columns whose values must agree for rows to be compared."""
        row_keys = term_keys(covariates)
        side_keys = np.zeros(len(row_keys), np.uint64) if sides is None else term_keys(sides)[:, -1]
        _, first, group = np.unique(mix(row_keys[:, -1]) + side_keys, return_index=True, return_inverse=True)
        keys = np.unique(row_keys[first])
        names = [" / ".join(map(str, values)) for values in covariates.iloc[first].itertuples(index=False)]
        side = np.unique(side_keys[first], return_inverse=True)[1]
        return cls(group, np.searchsorted(keys, row_keys[first]), side, names, keys)

    @classmethod
    def against_fixed(cls, is_new: np.ndarray) -> Self:
        """Two groups, of which only the new one has a term and can move."""
        return cls(
            is_new.astype(int), np.array([[-1], [0]]), np.zeros(2, int), ["fixed", "new"], np.zeros(1, np.uint64)
        )

    def __getitem__(self, rows: np.ndarray) -> Self:
        """Some rows. All groups keep their numbers, even if they are left empty."""
        return replace(self, group=self.group[rows])

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.group, minlength=len(self.side))

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The rows of each group."""
        return np.split(np.argsort(self.group, kind="stable"), np.cumsum(self.sizes)[:-1])

    @cached_property
    def design(self) -> np.ndarray:
        """Groups × terms, with 1 where the term acts."""
        return design_of(self.terms, np.arange(len(self.keys)))

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """The columns of `terms` from coarse to fine. One that only repeats a coarser one is left out."""
        levels: list[np.ndarray] = []
        for column in sorted(self.terms.T, key=lambda column: len(np.unique(column))):
            codes = pd.factorize(column)[0]
            if not any(np.array_equal(codes, pd.factorize(other)[0]) for other in levels):
                levels.append(column)
        return levels

    def sums(self, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Groups × clusters × columns: the sums of the rows' values, under their weights in each cluster."""
        return np.array([weights[own].T @ values[own] for own in self.members])

    def counts(self, weights: np.ndarray) -> np.ndarray:
        """Groups × clusters: the sums of the rows' weights."""
        return np.array([weights[own].sum(axis=0) for own in self.members])

    def side_totals(self, values: np.ndarray) -> np.ndarray:
        """For each group, the sum of `values` over the groups of its side."""
        totals = np.array([values[self.side == side].sum(axis=0) for side in range(self.side.max() + 1)])
        return totals[self.side]

    def side_means(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each group, the weighted mean of `values` over the groups of its side."""
        return self.side_totals(weights * values) / np.maximum(self.side_totals(weights), 1e-300)


def term_keys(covariates: pd.DataFrame) -> np.ndarray:
    """Rows × terms. The last column stands for the combination. As for all ids, 7, 7.0 and "7" are one value."""
    columns = [mix(hash_ids(covariates.iloc[:, j])[0] + np.uint64(j)) for j in range(covariates.shape[1])]
    if len(columns) > 1:
        columns.append(mix(sum(columns[1:], columns[0])))
    return np.column_stack(columns)


def design_of(terms: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """A row of ones and zeros for each row of `terms`, which says which of the `keys` it holds."""
    return (terms[:, :, None] == keys).any(axis=1).astype(float)
