"""The supervised closed form as one ridge regression, and its predictions for items that it has not seen.

With n items, min mean (y − f(x̄))² + α² Γ(f) + Θ(f) + λ‖f‖² is a ridge regression on a stack of observations: each
item's mean with its y, and then contrasts with the target 0. Those are the differences between replicates, a factor of
the other sources' Γ, and each simulated view less its row. Every observation is a combination of rows, so the stack is
Q X for a sparse Q, and an item can teach Γ without having a y.

Read as a Gaussian process, the fit also gives each row a leverage: the variance of its prediction, in units of the
noise's. It is small among the calibration's rows, and grows without bound away from them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from twoviews.calibration.kernels import Space
from twoviews.calibration.rows import Rows
from twoviews.linear.keys import RowKeys
from twoviews.linear.nuisance.batches import Batches
from twoviews.linear.nuisance.replicates import Replicates
from twoviews.linear.ridge_path import RidgePath

RIDGES = 10.0 ** np.arange(-7, 2.1, 0.5)  # in units of a row's mean squared distance from the centre
MEAN, REPLICATE, OTHER, SHIFTED, SCALED = range(5)  # the kinds of observation
_PRECISION = 1e-15
_RANK = 200  # up to which the Γ of a source other than replicates is exact
_BLOCK = 1000  # rows that are held out in one step


@dataclass(frozen=True)
class Strength:
    """How much each kind of contrast counts."""

    alpha: float = 1.0  # the measured nuisance
    others: float = 1.0  # the sources other than replicates, as a share of α
    gain: float = 1.0  # the views of another gain


@dataclass(frozen=True)
class Stack:
    """The observations that some of the rows give."""

    Q: Any  # observations × (rows and views)
    kind: np.ndarray
    item: np.ndarray  # each observation's item, or −1 if it has none
    z: np.ndarray  # observations × columns: the targets less their mean, and 0 for contrasts
    y_mean: np.ndarray
    row_item: np.ndarray  # the item of each row of the table
    # Every space asks for the same weights and the same blocks.
    _weighted: dict[Strength, Any] = field(default_factory=dict)
    _blocks: dict[bytes, list[tuple[np.ndarray, np.ndarray]]] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows, y: np.ndarray, taught: np.ndarray) -> Self:
        """From the rows at the positions `taught`. `y` is all rows × columns, and NaN for items that have none."""
        width = len(rows.with_views)
        parts: list[tuple[Any, Any, Any]] = [*_item_observations(rows.item, np.isnan(y[:, 0]), taught, width)]

        others = _other_sources(rows.keys[taught])
        columns = np.broadcast_to(taught, others.shape)
        parts.append((_sparse_rows(others, columns, width), OTHER, -1))

        # A view tells of its row, so it is taught and held out with that row.
        views = np.flatnonzero(np.isin(rows.views[1], taught))
        viewed = rows.views[1][views]
        pairs = np.column_stack([len(rows) + views, viewed])
        kinds = np.where(views < len(rows.views[1]) / 2, SHIFTED, SCALED)
        parts.append((_sparse_rows(np.array([1.0, -1.0]), pairs, width), kinds, rows.item[viewed]))

        Q = sparse.vstack([block for block, _, _ in parts], format="csr")
        kind = np.concatenate([np.broadcast_to(kind, block.shape[0]) for block, kind, _ in parts])
        item = np.concatenate([np.broadcast_to(item, block.shape[0]) for block, _, item in parts])
        z = Q[:, : len(rows)] @ np.nan_to_num(y)
        y_mean = z[kind == MEAN].sum(axis=0) / max(int(np.sum(kind == MEAN)), 1)
        z = np.where((kind == MEAN)[:, None], z - y_mean, 0)
        return cls(Q, kind, item, z, y_mean, rows.item)

    def fit(self, space: Space, strength: Strength) -> "Fit":
        if strength not in self._weighted:
            self._weighted[strength] = self._weigh(strength)
        return Fit(self, space, self._weighted[strength])

    def blocks(self, asked: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Items of one shape at a time: their observations, and their places in `asked`, each with a row an item."""
        key = asked.tobytes()
        if key not in self._blocks:
            self._blocks[key] = list(self._find_blocks(asked))
        return self._blocks[key]

    def _weigh(self, strength: Strength) -> Any:
        n_items, n_contrasts, _, n_viewed, _ = np.maximum(np.bincount(self.kind, minlength=5), 1)
        weights = np.empty(5)
        weights[MEAN] = 1
        weights[REPLICATE] = strength.alpha * np.sqrt(n_items / n_contrasts)
        weights[OTHER] = strength.alpha * strength.others * np.sqrt(n_items)
        weights[SHIFTED] = np.sqrt(n_items / n_viewed)
        weights[SCALED] = strength.gain * np.sqrt(n_items / n_viewed)
        Q = self.Q.copy()
        Q.data *= np.repeat(weights[self.kind], np.diff(Q.indptr))
        return Q

    def _find_blocks(self, asked: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        n_items = self.row_item.max() + 1
        observed = np.flatnonzero(self.item >= 0)
        by_item = observed[np.argsort(self.item[observed], kind="stable")]
        n_observations = np.bincount(self.item[observed], minlength=n_items)
        places_by_item = np.argsort(self.row_item[asked], kind="stable")
        n_places = np.bincount(self.row_item[asked], minlength=n_items)

        first_observation = np.cumsum(n_observations) - n_observations
        first_place = np.cumsum(n_places) - n_places
        shape = n_observations * (n_places.max() + 1) + n_places
        for each in np.unique(shape[(n_observations > 0) & (n_places > 0)]):
            alike = np.flatnonzero(shape == each)
            size, count = n_observations[alike[0]], n_places[alike[0]]
            step = max(1, _BLOCK // max(size, count))
            for start in range(0, len(alike), step):
                items = alike[start : start + step, None]
                observations = by_item[first_observation[items] + np.arange(size)]
                yield observations, places_by_item[first_place[items] + np.arange(count)]


class Fit:
    """A stack's solutions in one space, for all of `RIDGES`.

    Everything is said in the principal components of the weighted stack: a row has `scores` on them.
    """

    def __init__(self, stack: Stack, space: Space, Q: Any) -> None:
        self.stack, self.space, self.Q = stack, space, Q
        if space.gram is not None:
            self._to_rows = Q @ space.gram  # the kernel between observations and rows
            self._path = RidgePath.of(Q @ self._to_rows.T, _PRECISION)
            self._observed = self._path.eigenvectors * np.sqrt(self._path.eigenvalues)
        else:
            stacked = Q @ space.features
            self._path = RidgePath.of(stacked.T @ stacked, _PRECISION)
            self._observed = stacked @ self._path.eigenvectors
        self._inverses = self._path.inverses(RIDGES)  # components × ridges
        self._solutions = self._path.solve_rotated(self._observed.T @ stack.z, RIDGES)  # components × ridges × columns

    def held_out(self, asked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the rows at these positions, by the fit without their item: predictions and leverages.

        They are rows × ridges × columns, and rows × ridges. With H the hat matrix and r the residuals, leaving out
        the observations b takes H_xb (I − H_bb)⁻¹ r_b from the prediction for x, and adds H_xb (I − H_bb)⁻¹ H_bx to
        its leverage.
        """
        scores = self._scores(asked)
        predicted = np.tensordot(scores, self._solutions, axes=1) + self.stack.y_mean
        diagonal, eigenvalues = self.space.diagonal[asked], self._path.eigenvalues
        steps = [slice(start, start + _BLOCK) for start in range(0, len(asked), _BLOCK)]
        leverage = np.vstack([leverages(scores[rows], diagonal[rows], eigenvalues, RIDGES) for rows in steps])
        residuals = self.stack.z[:, None, :] - np.tensordot(self._observed, self._solutions, axes=1)
        for observations, places in self.stack.blocks(asked):
            observed = self._observed[observations]
            size = observations.shape[1]
            remainder = np.eye(size) - self._hat(observed, observed)
            hat = self._hat(scores[places], observed)  # items × ridges × rows × observations
            if size == 1:
                gain = hat / np.maximum(remainder, 1e-14)
            else:
                gain = np.linalg.solve(remainder, hat.swapaxes(2, 3)).swapaxes(2, 3)
            predicted[places] -= np.einsum("ilro,iolc->irlc", gain, residuals[observations])
            leverage[places] += np.einsum("ilro,ilro->irl", gain, hat)
        return predicted, leverage

    def coefficients(self) -> np.ndarray:
        """Of the kernel's terms, for predictions less the stack's `y_mean`: terms × ridges × columns."""
        n_components, *shape = self._solutions.shape
        return self._in_terms(self._axes @ self._solutions.reshape(n_components, -1)).reshape(-1, *shape)

    def components(self, ridge: float, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The leading components that matter beside this ridge: their loadings on the terms, and their eigenvalues."""
        eigenvalues = self._path.eigenvalues
        kept = np.flatnonzero(eigenvalues > ridge / 100)[-most:]
        return self._in_terms(self._axes[:, kept]), eigenvalues[kept]

    @cached_property
    def _axes(self) -> np.ndarray:
        """What takes a row's features, or its kernel to the observations, to its scores."""
        if self.space.gram is None:
            return self._path.eigenvectors
        return self._path.eigenvectors / np.sqrt(self._path.eigenvalues)

    def _scores(self, asked: np.ndarray) -> np.ndarray:
        """A row that is an observation by itself has its scores already."""
        alone = np.flatnonzero((np.diff(self.Q.indptr) == 1) & (self.stack.kind == MEAN))
        observation = np.full(self.Q.shape[1], -1)
        observation[self.Q.indices[self.Q.indptr[alone]]] = alone
        scores = self._observed[observation[asked]]
        rest = observation[asked] < 0
        if self.space.features is None:
            scores[rest] = self._to_rows[:, asked[rest]].T @ self._axes
        else:
            scores[rest] = self.space.features[asked[rest]] @ self._axes
        return scores

    def _in_terms(self, solution: np.ndarray) -> np.ndarray:
        return self.space.coefficients(solution if self.space.gram is None else self.Q.T @ solution)

    def _hat(self, scores: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Each item's block of the hat matrix: items × ridges × rows × observations."""
        n_items, n_rows, n_components = scores.shape
        hat = np.empty((n_items, len(RIDGES), n_rows, observed.shape[1]))
        for j in range(observed.shape[1]):
            products = (scores * observed[:, j, None]).reshape(-1, n_components)
            hat[..., j] = (products @ self._inverses).reshape(n_items, n_rows, -1).swapaxes(1, 2)
        return hat


def leverages(scores: np.ndarray, diagonal: np.ndarray, eigenvalues: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """Rows × ridges. The part of a row outside the components counts as if along one with the eigenvalue 0."""
    squared = scores**2
    outside = np.maximum(diagonal - squared.sum(axis=1), 0)
    return squared @ (1 / (eigenvalues[:, None] + ridges)) + outside[:, None] / ridges


def _item_observations(
    item: np.ndarray, unknown: np.ndarray, taught: np.ndarray, width: int
) -> Iterator[tuple[Any, Any, np.ndarray]]:
    """For the items of each size: means where y is known, and orthonormal contrasts. Each with its kind and items."""
    by_item = taught[np.argsort(item[taught], kind="stable")]
    sizes = np.bincount(item[taught])
    first = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        items = np.flatnonzero(sizes == size)
        members = by_item[first[items, None] + np.arange(size)]  # items × their rows
        known = ~unknown[members[:, 0]]
        yield _sparse_rows(np.full(size, 1 / size), members[known], width), MEAN, items[known]
        if size > 1:
            contrasts = np.tile(linalg.helmert(size), (len(items), 1))
            columns = np.repeat(members, size - 1, axis=0)
            yield _sparse_rows(contrasts, columns, width), REPLICATE, np.repeat(items, size - 1)


def _sparse_rows(values: np.ndarray, columns: np.ndarray, width: int) -> Any:
    """A sparse matrix whose row i has values[i] in columns[i]. One row of values serves all."""
    n_rows, per_row = columns.shape
    values = np.broadcast_to(values, columns.shape)
    return sparse.csr_matrix((values.flatten(), columns.flatten(), per_row * np.arange(n_rows + 1)), (n_rows, width))


def _other_sources(keys: RowKeys) -> np.ndarray:
    """F with Fᵀ F = L, where Xᵀ L X is their Γ. From L Ω for a random Ω, which is exact up to Ω's rank.

    Batches that share an item count as one: their difference is among the replicates, and free of the signal.
    """
    n_rows = len(keys.number)
    sources = [source for source in keys.sources if not isinstance(source, Replicates)]
    linked = keys if keys.batch is None else _with_linked_batches(keys)
    if keys.batch is not None and not linked.batch.any():
        sources = [source for source in sources if not isinstance(source, Batches)]
    if not sources:
        return np.empty((0, n_rows))

    probes = np.random.default_rng(0).normal(size=(n_rows, min(n_rows + 10, _RANK)))
    images = np.zeros_like(probes)
    for source in sources:
        measured = source.rows(keys)
        own_keys = linked if isinstance(source, Batches) else keys
        if len(probes[measured]) > 1:
            images[measured] += source.weigh(probes[measured], own_keys[measured])
    eigenvalues, eigenvectors = np.linalg.eigh(probes.T @ images)
    kept = eigenvalues > 1e-10 * max(eigenvalues[-1], 1)
    return (images @ (eigenvectors[:, kept] / np.sqrt(eigenvalues[kept]))).T


def _with_linked_batches(keys: RowKeys) -> RowKeys:
    """The same keys, with one code from 0 for all the batches that shared items connect."""
    item = pd.factorize(keys.keys)[0]
    batch = pd.factorize(keys.batch)[0]
    first_batch = batch[np.unique(item, return_index=True)[1]]
    links = sparse.csr_matrix((np.ones(len(batch)), (batch, first_batch[item])), (batch.max() + 1,) * 2)
    component = connected_components(links)[1]
    return replace(keys, columns=keys.columns | {"batch": component[batch].astype(np.uint64)})
