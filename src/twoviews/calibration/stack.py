"""The supervised closed form as one ridge regression, and its predictions for items that it has not seen.

With n items, min mean (y − v·x̄)² + vᵀ(α²Γ + λ·(Tr C / d)·I)v is a ridge regression on a stack of rows: each item's
mean x̄ with its y, and then α√n times a factor of Γ with the target 0. Every such row is a combination of the table's
rows, so the stack is Q X for a sparse Q, and an item can teach Γ without having a y.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from twoviews.calibration.spaces import Space
from twoviews.linear.keys import RowKeys
from twoviews.linear.nuisance.batches import Batches
from twoviews.linear.nuisance.replicates import Replicates

RIDGES = 10.0 ** np.arange(-7, 2.1, 0.5)  # λ·n/d: in units of an item's mean squared distance from the centre
MEAN, REPLICATE, MUTED, OTHER = range(4)  # the kinds of row in a stack
_FAINT = 1e-4  # the weight of a row that is only to be predicted
_RANK = 200  # up to which the Γ of a source other than replicates is exact
_BLOCK = 1000  # rows that are held out in one step


@dataclass
class Stack:
    Q: Any  # stack × table
    back: Any  # table × stack. It gives a row of an item without y only as its difference from the item's mean
    kind: np.ndarray
    z: np.ndarray  # the targets, less their mean
    y_mean: np.ndarray
    blocks: list[np.ndarray]  # of items of one shape: items × their rows in the stack

    @classmethod
    def of(cls, design: RowKeys, y: np.ndarray, muted: np.ndarray | None = None) -> "Stack":
        """`y` is rows × columns, and NaN for the items that have none. `muted` rows teach nothing."""
        muted = np.zeros(len(y), bool) if muted is None else muted
        item = pd.factorize(design.keys)[0]
        order, sizes = np.lexsort([muted, item]), np.bincount(item)
        first = np.cumsum(sizes) - sizes
        shapes = np.column_stack([sizes, np.bincount(item, ~muted).astype(int), np.isnan(y[order[first], 0])])
        forward, backward, kinds, blocks, start = [], [], [], [], 0
        for size, heard, skipped in np.unique(shapes, axis=0):
            rows = order[first[(shapes == (size, heard, skipped)).all(axis=1), None] + np.arange(size)]
            if size > skipped:
                block, kind = _item_block(size, heard)
                places = start + np.arange(len(rows) * (size - skipped)).reshape(len(rows), -1)
                forward.append(_entries(block[skipped:], places, rows))
                backward.append(_entries(np.linalg.inv(block)[:, skipped:], rows, places))
                kinds.append(np.tile(kind[skipped:], len(rows)))
                blocks += np.array_split(places, min(len(places), 1 + places.size // _BLOCK))
                start += places.size
        others = _other_sources(design)
        forward.append(_entries(others, start + np.arange(len(others))[None], np.arange(len(y))[None]))
        kind = np.concatenate([*kinds, np.full(len(others), OTHER)])
        Q, back = _matrix(forward, len(kind), len(y)), _matrix(backward, len(y), len(kind))
        z = Q @ np.nan_to_num(y)
        y_mean = z[kind == MEAN].mean(axis=0)
        return cls(Q, back, kind, (z - y_mean) * (kind == MEAN)[:, None], y_mean, blocks)

    @cached_property
    def h(self) -> np.ndarray:
        """The intercept's direction."""
        return (self.kind == MEAN) / np.sqrt(np.count_nonzero(self.kind == MEAN))

    def centred(self, Z: np.ndarray) -> np.ndarray:
        Z[self.kind == MEAN] -= self.h**2 @ Z
        return Z

    def fits(self, space: Space, part: np.ndarray, strengths: Iterable[tuple[float, float]]) -> Iterator["Ridges"]:
        """For a stack of this `part` of the space's rows. A strength is α, and the other sources' share of it."""
        rows, gram = space.part(part), space.gram
        Z = self.centred(self.Q @ rows)
        if dual := gram or Z.shape[1] >= len(Z):
            Z = self.centred(self.Q @ Z.T) if gram else Z @ Z.T
        unit = abs(self.h**2 @ (np.diag(Z) if dual else np.einsum("ij,ij->i", Z, Z)))
        n, contrasts, *_ = np.bincount(self.kind, minlength=2)
        applied: Any = 1.0
        for alpha, share in strengths:
            w = np.array([1, alpha * np.sqrt(n / max(contrasts, 1)), _FAINT, share * alpha * np.sqrt(n)])[self.kind]
            Z *= (change := w / applied)[:, None]  # in place, as Z can be as large as the table
            if dual:
                Z *= change
            applied = w
            s, U = np.linalg.eigh(Z if dual else Z.T @ Z)
            lost = np.count_nonzero(s <= 1e-13 * max(s[-1], 0))
            s, U = s[lost:], U[:, lost:]
            U = U if dual else Z @ np.divide(U, np.sqrt(s), out=U)
            yield Ridges(self, w, s[:, None], U, RIDGES * unit + space.tail, unit)


@dataclass
class Ridges:
    """The solutions for all of `RIDGES`, from one decomposition Z Zᵀ = U diag(s) Uᵀ of the centred, weighted stack."""

    stack: Stack
    weights: np.ndarray
    s: np.ndarray
    U: np.ndarray
    ridges: np.ndarray
    unit: float  # Tr C

    def held_out(self) -> np.ndarray:
        """Each row's prediction by the fit without its item: rows × ridges × columns.

        With H the hat matrix, the residuals of an item's rows b become (I − H)_bb⁻¹ times what they were.
        """
        stack, kept = self.stack, self.s / (self.s + self.ridges)
        left = stack.z[:, None] - self._through(kept)
        for b in stack.blocks:
            U, h, size = self.U[b], stack.h[b], b.shape[1]
            H = np.stack([((U * U[:, j, None]).reshape(b.size, -1) @ kept).reshape(*b.shape, -1) for j in range(size)])
            rest = np.eye(size) - H.transpose(1, 3, 0, 2) - (h[:, :, None] * h[:, None])[:, None]
            solved = left[b].swapaxes(1, 2)
            left[b] = (solved / rest if size == 1 else np.linalg.solve(rest, solved)).swapaxes(1, 2)
        predicted = (stack.z[:, None] - left) / self.weights[:, None, None]
        predicted[stack.kind == MEAN] += stack.y_mean
        return (stack.back @ predicted.reshape(len(left), -1)).reshape(-1, *left.shape[1:])

    def duals(self) -> np.ndarray:
        """The a for which v = Xᵀ a: rows × (ridges · columns)."""
        a = self._through(1 / (self.s + self.ridges)).reshape(len(self.U), -1)
        return self.stack.Q.T @ (self.weights[:, None] * self.stack.centred(a))

    def _through(self, factors: np.ndarray) -> np.ndarray:
        """U diag(f) Uᵀ z for each column f."""
        inner = factors[:, :, None] * (self.U.T @ self.stack.z)[:, None]
        shape = len(RIDGES), self.stack.z.shape[1]
        return (self.U @ inner.reshape(len(inner), shape[0] * shape[1])).reshape(-1, *shape)


def _item_block(size: int, heard: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the first `heard` rows, their orthonormal contrasts, and each other row less that mean."""
    block = np.eye(size)
    block[:heard, :heard] = linalg.helmert(heard, full=True)
    block[0, :heard], block[heard:, :heard] = 1 / heard, -1 / heard
    return block, np.repeat([MEAN, REPLICATE, MUTED], [1, heard - 1, size - heard])


def _entries(block: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
    return [part.ravel() for part in np.broadcast_arrays(block, rows[:, :, None], columns[:, None])]


def _matrix(entries: list[list[np.ndarray]], *shape: int) -> Any:
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_matrix((values, (rows, columns)), shape)


def _other_sources(design: RowKeys) -> np.ndarray:
    """F with Fᵀ F = L, where Xᵀ L X is their Γ. From L Ω for a random Ω, which is exact up to Ω's rank.

    Batches that share an item count as one: their difference is among the replicates, and free of the signal.
    """
    n, linked = len(design.number), design
    sources = [source for source in design.sources if not isinstance(source, Replicates)]
    if design.batch is not None:
        item, batch = pd.factorize(design.keys)[0], pd.factorize(design.batch)[0]
        links = sparse.csr_matrix((np.ones(n), (batch, batch[np.unique(item, return_index=True)[1]][item])), (n, n))
        linked = replace(
            design, columns=design.columns | {"batch": connected_components(links)[1][batch].astype(np.uint64)}
        )
        sources = [source for source in sources if linked.batch.any() or not isinstance(source, Batches)]
    if not sources:
        return np.empty((0, n))
    probes = np.random.default_rng(0).normal(size=(n, min(n + 10, _RANK)))
    images = np.zeros_like(probes)
    for source in sources:
        if len(probes[rows := source.rows(design)]) > 1:
            images[rows] += source.weigh(probes[rows], (linked if isinstance(source, Batches) else design)[rows])
    values, vectors = np.linalg.eigh(probes.T @ images)
    kept = values > 1e-10 * max(values[-1], 1)
    return (images @ (vectors[:, kept] / np.sqrt(values[kept]))).T
