"""Folds that keep an item's rows together. An item's fold depends on its id, and not on where its rows stand."""

from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.hashing import GOLDEN, mix

_HASHED_AT_ONCE = 100_000  # ids, each of which is a Python string meanwhile


def hash_ids(ids: Any) -> tuple[np.ndarray, np.ndarray]:
    """A 64-bit key for each row, and the mask of rows that have no id. 7, 7.0 and "7" have one key."""
    place, distinct = pd.factorize(pd.Series(ids))
    spelling = str if distinct.dtype.kind in "iu" else _spelling
    keys = np.zeros(len(distinct) + 1, np.uint64)  # the last is for a missing id, whose place is −1
    for first in range(0, len(distinct), _HASHED_AT_ONCE):
        texts = [spelling(value) for value in distinct[first : first + _HASHED_AT_ONCE].tolist()]
        keys[first : first + len(texts)] = pd.util.hash_array(np.array(texts, object), categorize=False)
    empty = np.isin(keys, pd.util.hash_array(np.array([""], object)))
    return keys[place], (place < 0) | empty[place]


def own_item(number: np.ndarray) -> np.ndarray:
    """Keys for the rows with these numbers, each of which is an item by itself."""
    return shuffled(number.astype(np.uint64), 2**40)


def item_keys(ids: Any, n_rows: int) -> np.ndarray:
    """A key for each row's item. Without `ids`, or without an id, a row is an item by itself."""
    own = own_item(np.arange(n_rows))
    if ids is None:
        return own
    keys, missing = hash_ids(ids)
    return np.where(missing, own, keys)


def shuffled(keys: np.ndarray, seed: int) -> np.ndarray:
    """Other keys, whose order is random. Equal keys stay equal."""
    return mix(keys + np.uint64((seed + 1) * GOLDEN % 2**64))


def fold_of(keys: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Each row's fold from its key alone, for rows that arrive in chunks. The folds are equal only on average."""
    return (shuffled(keys, seed) % np.uint64(n_folds)).astype(np.int32)


def turns(keys: np.ndarray, seed: int, strata: np.ndarray | None = None) -> np.ndarray:
    """Each row's item's place in a random order, from 0. `turns % n` deals the items out evenly to n folds.

    `strata` has a number for each row. Items follow each other by their least, so that every fold gets its share of
    each stratum. By default it is the item's size, so that few replicates still reach every fold.
    """
    items, item, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    stratum = sizes if strata is None else pd.Series(strata).groupby(item).min().to_numpy()
    order = np.lexsort([shuffled(items, seed), stratum])
    return np.argsort(order)[item]


def _spelling(value: Any) -> str:
    if isinstance(value, tuple):
        return repr([_spelling(part) for part in value])
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
