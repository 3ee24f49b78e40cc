"""Nuisance whose Γ is the same for every fold, because it does not come from the moments."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from twoviews.linear.keys import RowKeys
from twoviews.linear.nuisance.source import Nuisance


@dataclass(frozen=True)
class Known(Nuisance):
    """Γ as given: a matrix, or a vector if it is diagonal."""

    covariance: np.ndarray

    def matrix(self, gathered: Any) -> np.ndarray:
        return self.covariance


class Matches(Known):
    """Γ = xᵀ L x, from differences between rows of different batches that look alike. `x` are the `chosen` rows."""

    held_out = False

    def __init__(self, chosen: np.ndarray, x: np.ndarray, L: Any) -> None:
        self.chosen, self.L = chosen, L
        super().__init__(x.T @ (L @ x))

    def rows(self, design: RowKeys) -> np.ndarray:
        return self.chosen

    def weigh(self, Z: np.ndarray, design: RowKeys) -> np.ndarray:
        return self.L @ Z
