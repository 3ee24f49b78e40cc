"""Rows that were measured together."""

from typing import Any

import numpy as np

from twoviews.core.errors import InputError, warn
from twoviews.linear.keys import RowKeys, hash_ids
from twoviews.linear.nuisance.protection import explained_beyond, joined, protected_keys
from twoviews.linear.nuisance.source import Between


class Batches(Between):
    """The covariance of the batch means, weighted by size. With `protect`, of what they add to its groups."""

    keywords = ("batch", "protect")
    remedy = "two or more batches"
    caveat = "Whatever differs between batches counts as nuisance, even if they hold different things."
    scales_shrinkage = True

    def read(self, given: dict[str, Any], number: np.ndarray, complete: bool) -> dict[str, np.ndarray]:
        batch, missing = hash_ids(given["batch"], "batch", len(number))
        if missing.any():
            raise InputError(f"batch is missing in row {number[missing][0]} (counting from 0). Give every row a batch.")
        if complete and (batch == batch[0]).all():
            warn("All rows are of one batch, so there is no batch effect to measure.")
        return {"batch": batch} | protected_keys(given, len(number), complete)

    def keys(self, design: RowKeys) -> np.ndarray:
        batch = design.columns["batch"]
        return joined(batch, design.columns["protect"]) if "protect" in design.columns else batch

    def contrast(self, M: np.ndarray, size: np.ndarray, design: RowKeys) -> np.ndarray:
        if "protect" in design.columns:
            members = np.equal.outer(design.batch, np.unique(design.batch)).astype(float)
            return explained_beyond(M, size, design.columns["protect"], members) / size.sum()
        share = size / size.sum()
        return share[:, None] * (M - share @ M)
