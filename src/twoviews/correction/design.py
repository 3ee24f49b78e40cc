"""What is known about each row: its batches, its place in the run, its role, its item and what to protect."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

STUDY, QC, HELD = 0, 1, 2  # a held row is never fitted, and is corrected as a study row is


def codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return codes(first * (second.max() + 1) + second)


def indicators(level: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(level)), level, np.arange(len(level) + 1)))


def coding(values: np.ndarray) -> list:
    """What `encode` needs: the names of the groups, or a quantity's mean and spread."""
    if values.dtype.kind == "f":
        return [float(values.mean()), float(values.std()) or 1.0]
    return np.unique(values).tolist()


def encode(values: np.ndarray, code: list) -> np.ndarray:
    """Columns for a regression: a quantity standardised, or an indicator of each group but the first."""
    if values.dtype.kind == "f":
        return (np.nan_to_num(values[:, None], nan=code[0]) - code[0]) / code[1]
    return (values[:, None] == np.array(code[1:], dtype=str)).astype(float)


@dataclass(frozen=True)
class Design:
    """Every array has one value for each row."""

    role: np.ndarray
    batches: dict[str, np.ndarray] = field(default_factory=dict)
    order: np.ndarray | None = None
    item: np.ndarray | None = None  # text; empty where a row has none
    protected: dict[str, np.ndarray] = field(default_factory=dict)  # floats for a quantity, text for groups

    @property
    def study(self) -> np.ndarray:
        return self.role == STUDY

    @property
    def qc(self) -> np.ndarray:
        return self.role == QC

    @property
    def fitted(self) -> np.ndarray:
        return self.role != HELD

    @cached_property
    def terms(self) -> dict[str, np.ndarray]:
        """The codes of the batch columns and of their combination, from coarse to fine, without repeats."""
        named = {name: codes(values) for name, values in self.batches.items()}
        if len(named) > 1:
            named[" × ".join(named)] = reduce(combined, named.values())
        terms: dict[str, np.ndarray] = {}
        for name, level in sorted(named.items(), key=lambda pair: pair[1].max()):
            if level.max() > 0 and all(combined(level, other).max() > other.max() for other in terms.values()):
                terms[name] = level
        return terms

    @cached_property
    def finest(self) -> np.ndarray:
        """The code of each row's batch, with all batch columns taken together."""
        return next(reversed(self.terms.values()), np.zeros(len(self.role), int))

    @cached_property
    def codings(self) -> dict[str, list]:
        return {name: coding(values[self.study]) for name, values in self.protected.items()}

    def columns_of(self, name: str) -> np.ndarray:
        return encode(self.protected[name], self.codings[name]) * self.study[:, None]

    @cached_property
    def protected_columns(self) -> np.ndarray:
        return np.hstack([np.empty((len(self.role), 0)), *map(self.columns_of, self.protected)])

    @cached_property
    def kept(self) -> np.ndarray:
        """The columns whose effects stay in the table: the study rows' mean, the QCs' mean, and what is protected."""
        means = [~self.qc, self.qc] if self.qc.any() else [~self.qc]
        return np.column_stack([*means, self.protected_columns])

    @cached_property
    def repeats(self) -> np.ndarray:
        """A code for each item that several study rows share, and −1 for all other rows."""
        repeats = np.full(len(self.role), -1)
        if self.item is not None:
            known = np.flatnonzero(self.study & (self.item != ""))
            item = codes(self.item[known])
            shared = np.bincount(item)[item] > 1
            repeats[known[shared]] = codes(item[shared])
        return repeats

    @cached_property
    def material(self) -> np.ndarray:
        """`repeats`, with the QCs as one more item."""
        return np.where(self.qc, self.repeats.max() + 1, self.repeats)

    def holding(self, rows: np.ndarray) -> "Design":
        return replace(self, role=np.where(rows, HELD, self.role))
