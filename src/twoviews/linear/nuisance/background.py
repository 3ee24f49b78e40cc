"""Rows that hold nuisance only, such as blanks."""

from typing import Any

import numpy as np

from twoviews.core.errors import InputError
from twoviews.linear.keys import RowKeys, column
from twoviews.linear.nuisance.source import Pooled


class Background(Pooled):
    """Their covariance."""

    keywords = ("background",)
    remedy = units = "background rows"
    meaning = "each row with nuisance only"

    def read(self, given: dict[str, Any], number: np.ndarray, complete: bool) -> dict[str, np.ndarray]:
        name = self.keywords[0]
        mask = column(given[name], name, len(number))
        if mask.isna().any() or not mask.isin([0, 1]).all():
            raise InputError(f"{name} must be a mask: True for {self.meaning}, False for the others.")
        if complete and mask.sum() < 2:
            raise InputError(f"{name} marks {int(mask.sum())} rows. Their covariance needs at least 2.")
        return {name: mask.to_numpy(dtype=bool)}

    def rows(self, design: RowKeys) -> np.ndarray:
        return design.columns[self.keywords[0]]
