"""The `Design` of an experiment: each row's role, item, batches, place in the run and groups."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from twoviews.design.coding import codes, coding, combined, encode, joined
from twoviews.design.confounding import Confounding
from twoviews.design.folds import item_keys, turns

STUDY, QC, HELD = 0, 1, 2  # a held row is never fitted, and is corrected as a study row is
Ids = Any  # an array or a Series, missing or empty where a row has no id. `coding.as_text` spells them


@dataclass(frozen=True, eq=False)
class Design:
    """What is known of each row beside its values. Every array has one value for each row."""

    role: np.ndarray
    batches: dict[str, Ids] = field(default_factory=dict)  # by the name of their column
    order: np.ndarray | None = None
    item: Ids | None = None  # rows that share one are replicates
    protected: dict[str, np.ndarray] = field(default_factory=dict)  # floats for a quantity, text for classes
    blank: np.ndarray | None = None  # a mask of held rows that hold only nuisance
    validation: np.ndarray | None = None  # a mask of held rows that only score the result
    groups: Ids | None = None  # what is held out whole if not the item: a lot, a year, an animal

    def __len__(self) -> int:
        return len(self.role)

    @property
    def study(self) -> np.ndarray:
        return self.role == STUDY

    @property
    def qc(self) -> np.ndarray:
        return self.role == QC

    @property
    def fitted(self) -> np.ndarray:
        return self.role != HELD

    def holding(self, rows: np.ndarray) -> "Design":
        """The same design, with the rows of this mask left out of the fit."""
        return replace(self, role=np.where(rows, HELD, self.role))

    # Batches

    @cached_property
    def batch(self) -> pd.Series:
        """The name of each row's batch, with all batch columns taken together."""
        return joined([pd.Series(ids) for ids in self.batches.values()] or [pd.Series("all", range(len(self)))])

    @cached_property
    def terms(self) -> dict[str, np.ndarray]:
        """The codes of the batch columns and of their combination, from coarse to fine, without repeats."""
        named = {name: codes(values) for name, values in self.batches.items()}
        if len(named) > 1:
            named[" × ".join(named)] = reduce(combined, named.values())
        terms: dict[str, np.ndarray] = {}
        for name, level in sorted(named.items(), key=lambda pair: pair[1].max()):
            is_new = all(combined(level, other).max() > other.max() for other in terms.values())
            if level.max() > 0 and is_new:
                terms[name] = level
        return terms

    @cached_property
    def finest(self) -> np.ndarray:
        """The code of each row's batch, with all batch columns taken together."""
        return next(reversed(self.terms.values()), np.zeros(len(self), int))

    # Items

    @cached_property
    def items(self) -> np.ndarray:
        """A code for each row's item, from 0 in order of appearance. A row without an id is an item by itself."""
        return pd.factorize(item_keys(self.item, len(self)))[0]

    @cached_property
    def repeats(self) -> np.ndarray:
        """A code for each item that several study rows share, and −1 for all other rows."""
        repeats = np.full(len(self), -1)
        study = np.flatnonzero(self.study)
        item = self.items[study]
        shared = study[np.bincount(item)[item] > 1]
        if self.item is not None:
            repeats[shared] = codes(pd.Series(self.item).iloc[shared])
        return repeats

    @cached_property
    def material(self) -> np.ndarray:
        """`repeats`, with the QCs as one more item."""
        return np.where(self.qc, self.repeats.max() + 1, self.repeats)

    def folds(self, n_folds: int, seed: int = 0, strata: np.ndarray | None = None) -> np.ndarray:
        """Each row's fold. A group, or else an item, lies in one fold, and each stratum is spread over all."""
        keys = item_keys(self.item if self.groups is None else self.groups, len(self))
        return turns(keys, seed, strata) % n_folds

    # What must stay

    @cached_property
    def codings(self) -> dict[str, list]:
        return {name: coding(values[self.study]) for name, values in self.protected.items()}

    def columns_of(self, name: str) -> np.ndarray:
        """A protected column as columns of a regression, which are zero outside the study rows."""
        return encode(self.protected[name], self.codings[name]) * self.study[:, None]

    @cached_property
    def protected_columns(self) -> np.ndarray:
        return np.hstack([np.empty((len(self), 0)), *map(self.columns_of, self.protected)])

    @cached_property
    def kept(self) -> np.ndarray:
        """The columns whose effects stay in the table: the study rows' mean, the QCs' mean, and what is protected."""
        means = [~self.qc, self.qc] if self.qc.any() else [~self.qc]
        return np.column_stack([*means, self.protected_columns])

    def confounding(self, name: str, values: Any = None) -> Confounding:
        """How far these values, by default the protected column of this name, go with the batches and the run.

        Only the study rows count.
        """
        values = pd.Series(self.protected[name] if values is None else values)
        order = None if self.order is None else self.order[self.study]
        return Confounding.of(name, values[self.study], self.finest[self.study], order)
