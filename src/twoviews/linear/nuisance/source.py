"""What a source of nuisance is, and the two forms that those measured from the rows take.

Such a source's Γ is Xᵀ L X, for a symmetric L that acts on the rows. The dense solver wants Γ from sums that merge, and
the implicit solver wants L Z. `Between` and `Pooled` derive both, so a subclass states its Γ once.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from twoviews.linear.keys import RowKeys
from twoviews.linear.moments import Groups, Scatter

SOURCES: dict[str, "Nuisance"] = {}  # those that `fit` takes columns for, by their first keyword


class Nuisance:
    """A subclass with `keywords` reads those arguments of `fit`, for every estimator and for the diagnosis."""

    keywords: ClassVar[tuple[str, ...]] = ()
    remedy = ""  # how the verdict asks for this source, when it has none
    caveat = ""  # what the diagnosis adds when it is used
    units = "rows"  # what is held out to test it
    held_out = True  # whether the folds' Γ are independent
    scales_shrinkage = False  # whether reconstruction's default λ grows with α²

    def __init_subclass__(cls) -> None:
        if cls.keywords:
            SOURCES[cls.keywords[0]] = cls()

    def read(self, given: dict[str, Any], number: np.ndarray, complete: bool) -> dict[str, np.ndarray]:
        """Check what `fit` was given for the rows of these numbers, and return arrays for `RowKeys.columns`."""
        raise NotImplementedError

    def rows(self, design: RowKeys) -> Any:
        """The rows that it is measured on."""
        return slice(None)

    def gather(self, x: np.ndarray, design: RowKeys) -> Any:
        """What it keeps of a chunk of those rows. Two such values merge by `+`."""

    def matrix(self, gathered: Any) -> np.ndarray:
        """Γ."""
        raise NotImplementedError

    def weigh(self, Z: np.ndarray, design: RowKeys) -> np.ndarray:
        """L Z, for all of those rows."""
        return np.zeros_like(Z)


@dataclass(frozen=True)
class Means:
    """Groups of rows in the order of their keys, each with the design of one of its rows."""

    groups: Groups
    design: RowKeys

    @classmethod
    def of(cls, groups: Groups, design: RowKeys) -> "Means":
        pooled, union = groups.pool()
        return cls(pooled, design[np.unique(union, return_index=True)[1]])

    def __add__(self, other: "Means") -> "Means":
        return Means.of(Groups.join([self.groups, other.groups]), self.design + other.design)


class Between(Nuisance):
    """Γ = Mᵀ K M, where M holds the mean of each group of rows. The means are kept, so they must fit in memory."""

    def keys(self, design: RowKeys) -> np.ndarray:
        """Each row's group, as unsigned integers."""
        raise NotImplementedError

    def contrast(self, M: np.ndarray, size: np.ndarray, design: RowKeys) -> np.ndarray:
        """K M, for a symmetric K with no negative eigenvalue, which takes equal means to 0."""
        raise NotImplementedError

    def gather(self, x: np.ndarray, design: RowKeys) -> Means:
        return Means.of(Groups.of(x.astype(np.float64, copy=False), self.keys(design)), design)

    def matrix(self, gathered: Means) -> np.ndarray:
        M, size = gathered.groups.mean, gathered.groups.size
        M = M - size @ M / size.sum() if len(M) > 1 else 0 * M
        return M.T @ self.contrast(M, size, gathered.design)

    def weigh(self, Z: np.ndarray, design: RowKeys) -> np.ndarray:
        means = self.gather(Z, design)
        each = self.contrast(means.groups.mean, means.groups.size, means.design) / means.groups.size[:, None]
        return each[np.searchsorted(means.groups.item, self.keys(design))]


class Pooled(Nuisance):
    """Γ is the pooled covariance within groups of rows. All the rows are one group, unless `keys` says otherwise."""

    def keys(self, design: RowKeys) -> np.ndarray:
        return np.zeros(len(design.number), np.uint64)

    def gather(self, x: np.ndarray, design: RowKeys) -> Any:
        return Scatter.of(x)

    def matrix(self, gathered: Any) -> np.ndarray:
        return gathered.squares / max(gathered.dof, 1)

    def weigh(self, Z: np.ndarray, design: RowKeys) -> np.ndarray:
        keys = self.keys(design)
        return about_means(Z, keys) / max(len(Z) - len(np.unique(keys)), 1)


def about_means(Z: np.ndarray, keys: np.ndarray) -> np.ndarray:
    pooled, union = Groups.of(Z, keys).pool()
    return Z - pooled.mean[union]
