"""Rows that measure the same item."""

from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import warn
from twoviews.design.folds import own_item
from twoviews.linear.keys import RowKeys, hash_ids
from twoviews.linear.nuisance.source import Pooled, about_means


class Replicates(Pooled):
    """The covariance within items. Batch means come out first, or they would count twice."""

    keywords = ("replicates",)
    remedy = "rows that measure the same item"
    units = "items"

    def read(self, given: dict[str, Any], number: np.ndarray, complete: bool) -> dict[str, np.ndarray]:
        item, missing = hash_ids(given["replicates"], "replicates", len(number))
        item[missing] = own_item(number[missing])
        size = missing.astype(np.int32)  # how many rows the item has; 0 if more may come
        if complete:
            codes = pd.factorize(item)[0]
            size = np.bincount(codes).astype(np.int32)[codes]
            if size.max() == 1:
                warn("No two rows have the same id in replicates, so they say nothing.")
        return {"replicates": item, "size": size}

    def keys(self, design: RowKeys) -> np.ndarray:
        return design.keys

    def gather(self, x: np.ndarray, design: RowKeys) -> None:
        """Nothing here: items also make the folds and may span chunks, so the reducer pools them along with C."""

    def weigh(self, Z: np.ndarray, design: RowKeys) -> np.ndarray:
        if design.batch is None:
            return super().weigh(Z, design)
        return about_means(super().weigh(about_means(Z, design.batch), design), design.batch)
