"""Which rows were measured together, and which offsets act on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from twoviews.core.hashing import mix
from twoviews.linear.keys import hash_ids


@dataclass(frozen=True)
class Batches:
    """A group is the rows that agree in every covariate and every protected column.

    Each value of a covariate is a term with an offset of its own, and so is each combination of several.
    """

    group: np.ndarray  # of each row
    design: np.ndarray  # groups × terms, 1 where the term acts
    side: np.ndarray  # of each group. Groups are compared only within a side, so what differs between sides stays
    names: list[str]  # of each group
    keys: np.ndarray  # of each term
    joint: np.ndarray  # whether a term is a combination

    @classmethod
    def of(cls, covariates: pd.DataFrame, protect: pd.DataFrame | None = None) -> Self:
        terms = term_keys(covariates)
        kept = np.zeros(len(terms), np.uint64) if protect is None else term_keys(protect)[:, -1]
        group = pd.factorize(mix(terms[:, -1]) + kept)[0]
        first = np.unique(group, return_index=True)[1]
        keys = pd.unique(terms[first].ravel())
        joint = np.isin(keys, terms[first, -1]) & (terms.shape[1] > 1)
        names = [" / ".join(map(str, values)) for values in covariates.iloc[first].itertuples(index=False)]
        return cls(group, design_of(terms[first], keys), pd.factorize(kept[first])[0], names, keys, joint)

    @cached_property
    def members(self) -> list[np.ndarray]:
        sizes = np.bincount(self.group, minlength=len(self.side))
        return np.split(np.argsort(self.group, kind="stable"), np.cumsum(sizes)[:-1])

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, group=self.group[rows])

    def sample(self, most: int, seed: int) -> np.ndarray:
        """Ascending positions of at most `most` rows of each group."""
        rng = np.random.default_rng(seed)
        return np.sort(np.concatenate([rng.permutation(own)[:most] for own in self.members]))

    def moves(self, offsets: np.ndarray) -> np.ndarray:
        """For each row, the sum of its terms' offsets."""
        return (self.design @ offsets).astype(offsets.dtype)[self.group]


def term_keys(covariates: pd.DataFrame) -> np.ndarray:
    """Rows × terms. The last column stands for the combination. As for all ids, 7, 7.0 and "7" are one value."""
    columns = [
        mix(hash_ids(covariates.iloc[:, j], "batch", len(covariates))[0] + np.uint64(j))
        for j in range(covariates.shape[1])
    ]
    return np.column_stack([*columns, mix(sum(columns[1:], columns[0]))] if len(columns) > 1 else columns)


def design_of(terms: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return (terms[:, :, None] == keys).any(axis=1).astype(float)
