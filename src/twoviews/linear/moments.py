"""Sums over rows that can be merged: all that the closed forms need to know of the data.

Rows are taken relative to an origin near them, so a large offset costs no digits. Sums are float64. The products
within a float32 chunk are float32, which is twice as fast, if the chunk is large and well conditioned.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse


def choose_origin(rows: np.ndarray) -> np.ndarray:
    """A typical value of each column, or zeros, which spare a copy, if no column lies far from 0 for its spread."""
    some = rows[:: max(1, len(rows) // 128)]
    with np.errstate(all="ignore"):
        middle = np.sort(some, axis=0)[len(some) // 2]
        near_zero = np.abs(middle) <= 4 * some.std(axis=0, dtype=np.float64)
    return np.zeros_like(middle) if near_zero.all() else middle


def suits_float32(rows: np.ndarray) -> bool:
    """Whether float32 products pay, and lose nothing that matters: a sample's 48th direction must not be faint."""
    if rows.dtype != np.float32 or rows.size < 2**18:
        return False
    some = rows[:: max(1, len(rows) // 96)][:96].astype(np.float64)
    lengths = np.linalg.norm(some, axis=0)
    if not (np.isfinite(lengths).all() and lengths.any()):
        return False
    some = some[:, lengths > 0] / lengths[lengths > 0]
    values = np.linalg.eigvalsh(some @ some.T)[::-1]
    return bool(values[min(48, *some.shape) - 1] > 5e-4 * values[0])


def gram(rows: np.ndarray) -> np.ndarray:
    """rowsᵀ rows, in float64."""
    with np.errstate(all="ignore"):
        product = rows.T @ rows
    if rows.dtype == np.float32 and not 1e-20 < np.diag(product).max(initial=0) < 1e36:
        return gram(rows.astype(np.float64))
    return product.astype(np.float64, copy=False)


@dataclass(frozen=True)
class Scatter:
    """A count, a mean, and the sum of outer products about that mean."""

    n: int
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Scatter":
        n = len(rows)
        with np.errstate(all="ignore"):
            mean = (np.ones(n, rows.dtype) @ rows).astype(np.float64) / n
            return cls.about(n, mean, gram(rows))

    @classmethod
    def about(cls, n: int, mean: np.ndarray, squares: np.ndarray) -> "Scatter":
        """From the sum of outer products about zero, which is overwritten a few rows at a time."""
        for first in range(0, len(mean), 256):
            squares[first : first + 256] -= np.outer(n * mean[first : first + 256], mean)
        return cls(n, mean, squares)

    @property
    def dof(self) -> int:
        return self.n - 1

    def __add__(self, other: "Scatter") -> "Scatter":
        """The update of Chan, Golub and LeVeque (1979)."""
        n, step = self.n + other.n, other.mean - self.mean
        squares = np.outer(step * (self.n * other.n / n), step)
        squares += self.squares
        squares += other.squares
        return Scatter(n, self.mean + step * (other.n / n), squares)


@dataclass(frozen=True)
class Groups:
    """Sizes and means of groups of rows, each group with an item's key and a batch's."""

    item: np.ndarray
    batch: np.ndarray
    size: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, item: np.ndarray, batch: np.ndarray | None = None) -> "Groups":
        """Each row as a group of its own."""
        return cls(item, np.zeros_like(item) if batch is None else batch, np.ones(len(rows), int), rows)

    @classmethod
    def join(cls, parts: Sequence["Groups"]) -> "Groups":
        return cls(*(np.concatenate(column) for column in zip(*(part.columns for part in parts), strict=True)))

    @property
    def columns(self) -> tuple[np.ndarray, ...]:
        return self.item, self.batch, self.size, self.mean

    def __len__(self) -> int:
        return len(self.size)

    def __getitem__(self, which: Any) -> "Groups":
        return Groups(*(column[which] for column in self.columns))

    def pool(self) -> tuple["Groups", np.ndarray]:
        """Unite groups of the same item and batch. Also returns the position of each group's union."""
        _, first, union = np.unique(self.item + self.batch * np.uint64(3), return_index=True, return_inverse=True)
        size = np.bincount(union, self.size).astype(int)
        weights = (self.size / size[union]).astype(self.mean.dtype)
        average = sparse.csr_array((weights, (union, np.arange(len(self)))), shape=(len(size), len(self)))
        return Groups(self.item[first], self.batch[first], size, average @ self.mean), union

    def within(self, pooled: "Groups", union: np.ndarray) -> "Within":
        """The scatter of these groups about their unions."""
        shared = np.bincount(union)[union] > 1
        which = slice(None) if shared.all() else shared
        apart = pooled.mean[union[which]]
        apart -= self.mean[which]
        if (self.size > 1).any():
            apart *= np.sqrt(self.size[which, None])
        return Within(len(self) - len(pooled), gram(apart))

    def decompose(self, pooled: "Groups", union: np.ndarray) -> tuple[Scatter, "Within"]:
        """For groups of one row each: their scatter, and its part within their unions.

        A reflection turns a union's m rows into m − 1 contrasts and √m times their mean, so both cost one product.
        """
        n, m = len(self), pooled.size
        if not 1 < m.max() <= 8:  # the reflection's matrix has m² entries for each union
            return Scatter.of(self.mean), self.within(pooled, union)
        first = np.zeros(n, bool)
        first[np.unique(union, return_index=True)[1]] = True
        weights = (first + m[union] ** -0.5) / (1 + np.sqrt(m[union]))
        anchors = sparse.csr_array((weights, (union, np.arange(n))))
        contrasts = sparse.eye_array(n, format="csr")[~first] - anchors[union[~first]]
        within = gram(contrasts.astype(self.mean.dtype) @ self.mean)

        equal = m.min() == m.max()
        squares = gram(pooled.mean) * m[0] if equal else gram(pooled.mean * np.sqrt(m, dtype=self.mean.dtype)[:, None])
        mean = (m.astype(self.mean.dtype) @ pooled.mean).astype(np.float64) / n
        squares += within
        return Scatter.about(n, mean, squares), Within(n - len(pooled), within)


@dataclass(frozen=True)
class Within:
    """A sum of outer products about group means, and its degrees of freedom."""

    dof: int
    squares: np.ndarray

    def __add__(self, other: "Within") -> "Within":
        return Within(self.dof + other.dof, self.squares + other.squares)


@dataclass(frozen=True)
class Moments:
    """The sums over some rows. `a + b` is the sums over both sets, which must share their origin."""

    rows: Scatter | None = None  # of the columns x, then y, then the mean drawn view
    views: Within | None = None  # drawn views about their row's mean view
    nuisance: dict[str, Any] = field(default_factory=dict)  # what each source has gathered, by its keyword
    rounded: float = 0.0  # the part of x's sum of squares that came from float32 products

    def __add__(self, other: "Moments") -> "Moments":
        def both(a: Any, b: Any) -> Any:
            return b if a is None else a if b is None else a + b

        sums = {key: both(self.nuisance.get(key), other.nuisance.get(key)) for key in self.nuisance | other.nuisance}
        return Moments(both(self.rows, other.rows), both(self.views, other.views), sums, self.rounded + other.rounded)
