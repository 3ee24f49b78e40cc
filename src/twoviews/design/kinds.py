"""Classes or a quantity? Every job asks it here."""

from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

MOST_CODES = 20  # more distinct numbers than this measure something
ROWS_A_CLASS = 3  # on average; numbers that repeat less are measured too


class Kind(Enum):
    CLASSES = "classes"  # text, truth values, or two numbers
    CODES = "codes"  # a few whole numbers that repeat, which may name classes or count something
    QUANTITY = "quantity"


def numbers_of(values: Any) -> np.ndarray | None:
    """The values as floats, with NaN where one is missing or empty. None if any other is not a finite number."""
    column = pd.Series(values)
    if pd.api.types.is_bool_dtype(column):
        return None
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.to_numpy(float, na_value=np.nan)
        return None if np.isinf(numbers).any() else numbers
    place, distinct = pd.factorize(column)
    words = pd.Series(distinct).astype("string").str.strip()
    numbers = pd.to_numeric(words, errors="coerce").to_numpy(float, na_value=np.nan)
    if (~np.isfinite(numbers) & (words != "").to_numpy(bool)).any():
        return None
    return np.append(numbers, np.nan)[place]  # a missing value has the place −1


def kind_of(values: Any) -> Kind:
    """What a column holds, going by the values that it has."""
    numbers = numbers_of(values)
    if numbers is None:
        return Kind.CLASSES
    known = numbers[~np.isnan(numbers)]
    levels = pd.unique(known)
    if len(levels) <= 2:
        return Kind.CLASSES
    whole = bool((levels % 1 == 0).all())
    few = len(levels) <= min(MOST_CODES, len(known) / ROWS_A_CLASS)
    return Kind.CODES if whole and few else Kind.QUANTITY


def as_quantity(values: Any) -> np.ndarray | None:
    """The values as floats if they can only be a quantity, and otherwise None.

    Codes count as classes here. That is the safe reading wherever a column is protected, scored or drawn, since classes
    assume nothing of their order.
    """
    return numbers_of(values) if kind_of(values) is Kind.QUANTITY else None
