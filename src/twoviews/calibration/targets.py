"""A column of reference values as the numbers to fit: one column for a quantity, and one for each of its classes."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, Question, listing, warn
from twoviews.core.progress import note
from twoviews.design.kinds import Kind, kind_of

FEWEST_ITEMS, MOST_CLASSES = 6, 50
FEWEST_GROUPS = 3


@dataclass
class Target:
    name: str
    classes: list[str] | None
    y: np.ndarray  # rows × columns. NaN where there is no reference value

    @classmethod
    def of(cls, name: str, column: pd.Series, as_classes: bool | None) -> "Target":
        """Text names classes. So do a few numbers that count from 0 or 1, unless `as_classes` says."""
        if column.isna().all():
            raise InputError(f"{name} has no values. Give the column of reference values, or a sheet with --metadata.")
        numbers = _numbers(column).dropna()
        if as_classes is None:
            mostly_words = pd.api.types.is_bool_dtype(column) or len(numbers) <= column.count() / 2
            as_classes = mostly_words or _names_classes(name, numbers)
        classes = sorted(_words(column).dropna().unique(), key=lambda word: (len(word), word)) if as_classes else None
        if classes and len(classes) > min(MOST_CLASSES, max(2, column.count() / 2)):
            raise InputError(
                f"{name} has {len(classes):,} different values ({listing(classes, 4)}) in {column.count():,} rows. "
                f"There can be up to {MOST_CLASSES} classes, of several rows each. If it is a quantity, leave only "
                "numbers in it, without units."
            )
        if classes and all(re.match(r"[<>]?-?\d+[.,]\d", word) for word in classes) and numbers.empty:
            warn(f"{name} is taken for classes: {listing(classes, 4)}. For a quantity, leave only numbers in it.")
        return cls.like(name, classes, column)

    @classmethod
    def like(cls, name: str, classes: list[str] | None, column: pd.Series) -> "Target":
        """A class that is not among `classes` is none of them."""
        if classes is not None:
            y = _words(column).fillna("").to_numpy(object)[:, None] == np.array(classes, object)
            return cls(name, classes, np.where(column.isna().to_numpy()[:, None], np.nan, y))
        numbers = _numbers(column)
        if (text := numbers.isna() & column.notna()).any():
            words = listing(map(repr, column[text].astype(str).unique()), 4)
            warn(f"{text.sum():,} values of {name} are not numbers, and count as missing: {words}.")
        return cls(name, None, numbers.to_numpy()[:, None])

    def by_item(self, keys: np.ndarray, names: np.ndarray) -> "Target":
        """Each row with its item's value, so that a reference written once serves all its replicates."""
        items = pd.DataFrame(self.y).groupby(keys)
        y = items.transform("mean").to_numpy()
        if (differs := (np.abs(self.y - y) > 1e-9 * np.abs(y)).any(axis=1)).any():
            clash = f"Rows of one item differ in {self.name}: {listing(pd.unique(names[differs]))}."
            if self.classes:
                raise InputError(f"{clash} Give each item one class, or check --replicates.")
            warn(f"{clash} Each such item takes their mean. If they are different samples, check --replicates.")
        return Target(self.name, self.classes, y)

    def take(self, positions: np.ndarray) -> "Target":
        return Target(self.name, self.classes, self.y[positions])

    def check(self, keys: np.ndarray, groups: np.ndarray | None = None) -> None:
        """Refuse a target that too few items or groups have, or that does not vary."""
        if (n := len(np.unique(keys[self.known]))) < FEWEST_ITEMS:
            raise InputError(
                f"Only {n} items have a value of {self.name}. A calibration needs at least {FEWEST_ITEMS}."
            )
        if groups is not None and (n := len(np.unique(groups[self.known]))) < FEWEST_GROUPS:
            raise InputError(
                f"The values of {self.name} come from only {n} of the --groups, and at least {FEWEST_GROUPS} are "
                "needed to hold one out. Name a finer column, or give this one as --batch-key."
            )
        if not np.ptp(self.y[self.known], axis=0).any():
            raise InputError(f"All items have the same {self.name}, so there is nothing to predict.")

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.y[:, 0])


def _names_classes(name: str, numbers: pd.Series) -> bool:
    """Whole numbers close together may be classes or grades, and neither is safe. Far apart, they are levels."""
    levels = np.unique(numbers)
    if len(levels) < 2 or kind_of(numbers) is Kind.QUANTITY or (levels % 1 != 0).any():
        return False
    if levels[0] in (0, 1) and (np.diff(levels) == 1).all():
        note(f"{name} is taken for classes, as it counts from {levels[0]:g}. For a quantity, add --no-classes.")
        return True
    values = listing(f"{level:g}" for level in levels)
    if np.ptp(levels) >= 2 * len(levels):
        warn(f"{name} is taken for a quantity, though it has only the values {values}. For classes, add --classes.")
        return False
    raise Question(
        f"{name} has only the values {values}. If they name classes, add --classes, and else --no-classes.",
        f"Do the numbers in {name} name classes?",
        {"Yes": {"classes": True}, "No, they measure something": {"classes": False}},
    )


def _numbers(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column.astype(object).where(column.notna(), None), errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers))


def _words(column: pd.Series) -> pd.Series:
    """A column with gaps holds class 1 as 1.0."""
    return column.astype("string").str.strip().str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
