"""Slow change along the run, and the pooled QCs that show it."""

from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError
from twoviews.linear.keys import RowKeys, column
from twoviews.linear.nuisance.background import Background
from twoviews.linear.nuisance.protection import explained_beyond, joined, kinds, protected_keys
from twoviews.linear.nuisance.source import Between

_MOST_STEPS, _ROWS_A_DEGREE, _HIGHEST_DEGREE = 2000, 8, 5


class Drift(Between):
    """The covariance of what a polynomial in the run order predicts, within each batch."""

    keywords = ("order", "protect")
    caveat = "Whatever changes slowly along the run counts as nuisance, even if the samples were run in a set order."
    scales_shrinkage = True

    def read(self, given: dict[str, Any], number: np.ndarray, complete: bool) -> dict[str, np.ndarray]:
        values = column(given["order"], "order", len(number))
        order = pd.to_numeric(values, errors="coerce").where(values.notna()).to_numpy(float, na_value=np.nan)
        if not (known := np.isfinite(order)).all():
            raise InputError(f"order has no number in row {number[~known][0]} (counting from 0). Give every row one.")
        if complete and len(order) > _MOST_STEPS:  # neighbours in time are pooled, so few means are kept
            steps = np.quantile(order, np.arange(_MOST_STEPS) / _MOST_STEPS, method="lower")
            order = steps[np.searchsorted(steps, order, "right") - 1]
        return {"order": order} | protected_keys(given, len(number), complete)

    def keys(self, design: RowKeys) -> np.ndarray:
        keys = joined(design.columns["order"], kinds(design))
        return keys if design.batch is None else joined(keys, design.batch)

    def contrast(self, M: np.ndarray, size: np.ndarray, design: RowKeys) -> np.ndarray:
        batch = np.zeros(len(M)) if design.batch is None else design.batch
        found, kind = np.zeros_like(M), kinds(design)
        for rows in pd.Series(batch).groupby(batch).indices.values():
            time, n = design.columns["order"][rows], size[rows].sum()
            if n >= _ROWS_A_DEGREE / 2 and np.ptp(time) > 0:
                degree = int(np.clip(n // _ROWS_A_DEGREE, 1, _HIGHEST_DEGREE))
                curves = np.polynomial.legendre.legvander(2 * (time - time.min()) / np.ptp(time) - 1, degree)
                found[rows] = explained_beyond(M[rows], size[rows], kind[rows], curves[:, 1:])
        return found / size.sum()


class PooledQCs(Background):
    """Injections of one pooled sample differ only by nuisance, so it is their covariance."""

    keywords = ("qc",)
    remedy, units, meaning = "", "QCs", "each pooled QC"
