"""Measured data, ready to be solved for any method, alignment and shrinkage without reading it again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from twoviews.core.errors import InputError
from twoviews.core.matrices import dense
from twoviews.design.folds import fold_of
from twoviews.linear import solve
from twoviews.linear.accumulate import Folds
from twoviews.linear.keys import RowKeys
from twoviews.linear.moments import Groups, Moments
from twoviews.linear.nuisance.known import Known
from twoviews.linear.nuisance.source import SOURCES, Nuisance
from twoviews.linear.solve import Solution
from twoviews.linear.span import Span
from twoviews.linear.views import Recipe, Views

JOINT, RECONSTRUCTION, PCA = "joint-embedding", "reconstruction", "pca"


@dataclass(frozen=True)
class Embedding(Solution):
    patterns: np.ndarray  # k × d, the least-squares map from the embedding back to the rows
    covariance: np.ndarray  # of the embedded rows
    residual: tuple[float, float]  # mean and variance of a row's squared distance from that map's result


@dataclass(frozen=True)
class Problem:
    """Moments by fold, of the rows or of their coordinates in an orthonormal basis that holds the solution."""

    folds: Folds
    recipe: Recipe
    n_rows: int
    mean: np.ndarray
    y_mean: np.ndarray
    dtype: Any
    span: Span | None = None

    @cached_property
    def views(self) -> Views:
        return self._views_of(self.folds)

    @property
    def sources(self) -> list[Nuisance]:
        return [*self.recipe.fixed, *(SOURCES[key] for key in SOURCES if any(key in f.nuisance for f in self.folds))]

    def sides(self) -> Iterator[tuple[Callable[[], Views], Callable[[], Views]]]:
        """What makes the training views and the held-out ones, for each fold that leaves two rows or more to both."""
        for held, test in enumerate(self.folds):
            others = self.folds[:held] + self.folds[held + 1 :]
            if test.rows and min(test.rows.n, sum(fold.rows.n for fold in others if fold.rows)) > 1:
                yield partial(self._views_of, others), partial(self.recipe, test)

    def splits(self) -> Iterator[tuple[Views, Views]]:
        return ((train(), test()) for train, test in self.sides())

    def _views_of(self, folds: Folds) -> Views:
        return self.recipe(sum(folds, Moments()))

    def plus(self, source: Known) -> "Problem":
        return replace(self, recipe=replace(self.recipe, fixed=(*self.recipe.fixed, source)))

    def coordinates(self, rows: Any) -> np.ndarray:
        return self.span.coordinates(rows) if self.span else dense(rows) - self.mean

    def lift(self, W: np.ndarray) -> np.ndarray:
        return self.span.lift(W) if self.span else W

    def check_rank(self, k: int) -> None:
        if (found := solve.rank(self.views, k)) < k:
            raise InputError(
                f"n_components is {k}, but the data have rank {found} (n_samples={self.n_rows}, "
                f"n_features={len(self.mean)}; constant and duplicate columns do not count, and centring takes one "
                "row). " + (f"Ask for at most {found} components." if found else "All the rows are the same.")
            )

    def embed(self, method: str, k: int, alpha: float, shrinkage: float, whiten: bool = False) -> Embedding:
        views = self.views
        found = embed(views, method, k, views.sigma(alpha, shrinkage), whiten)
        WC = found.encoder @ views.C
        covariance = WC @ found.encoder.T
        patterns = solve.divide(WC.T, covariance, views.precision).T
        left = patterns.T @ WC
        left -= views.C
        residual = -float(np.trace(left)), 2 * float(np.einsum("ij,ij", left, left))
        encoder, patterns, decoder = np.split(
            self.lift(np.vstack([found.encoder, patterns, found.decoder])), [k, 2 * k]
        )
        return Embedding(encoder, decoder, found.eigenvalues, patterns, covariance, residual)

    def regress(self, alpha: float, shrinkage: float) -> np.ndarray:
        return self.lift(solve.ridge(self.views, self.views.sigma(alpha, shrinkage)))


@dataclass(frozen=True, kw_only=True)
class RowsProblem(Problem):
    """The rows themselves, where they take less room than the folds' moments. Moments are made when they are needed."""

    rows: np.ndarray
    design: RowKeys

    @cached_property
    def views(self) -> Views:
        return self._measured(slice(None))

    @property
    def sources(self) -> list[Nuisance]:
        return [*self.recipe.fixed, *self.design.sources]

    def sides(self) -> Iterator[tuple[Callable[[], Views], Callable[[], Views]]]:
        reducer = self.recipe.reducer
        fold = fold_of(self.design.keys, reducer.n_folds, reducer.seed)
        for held in np.flatnonzero(np.minimum(sizes := np.bincount(fold), len(fold) - sizes) > 1):
            yield partial(self._measured, fold != held), partial(self._measured, fold == held)

    def _measured(self, which: Any) -> Views:
        reducer, batch = replace(self.recipe.reducer, n_folds=1), self.design.batch
        folds, pieces = reducer(self.rows[which], [], self.design[which])
        if pieces:
            batches = None if batch is None else Groups.of(self.rows - reducer.origin, batch).pool()[0]
            folds += reducer.settle(Groups.join(pieces), batches)
        return self.recipe(sum(folds, Moments()), overwrite=True)


def embed(views: Views, method: str, k: int, sigma: np.ndarray, whiten: bool = False) -> Solution:
    if method == JOINT:
        return solve.joint_embedding(views, sigma, k, whiten)
    return solve.pca(views, k) if method == PCA else solve.reconstruction(views, sigma, k)
