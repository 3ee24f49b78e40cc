"""Measured data, ready to be solved for any method, alignment and shrinkage without reading it again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from twoviews.core.errors import InputError
from twoviews.linear import solve
from twoviews.linear.accumulate import Folds
from twoviews.linear.moments import Moments
from twoviews.linear.nuisance.known import Known
from twoviews.linear.nuisance.source import SOURCES, Nuisance
from twoviews.linear.solve import Solution
from twoviews.linear.span import Span
from twoviews.linear.stream import dense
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
        return self.recipe(sum(self.folds, Moments()))

    @property
    def sources(self) -> list[Nuisance]:
        return [*self.recipe.fixed, *(SOURCES[key] for key in SOURCES if any(key in f.nuisance for f in self.folds))]

    def splits(self) -> Iterator[tuple[Views, Views]]:
        """Training and held-out views, for each fold that leaves at least two rows on both sides."""
        for held, test in enumerate(self.folds):
            train = sum(self.folds[:held] + self.folds[held + 1 :], Moments())
            if test.rows and train.rows and min(test.rows.n, train.rows.n) > 1:
                yield self.recipe(train), self.recipe(test)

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


def embed(views: Views, method: str, k: int, sigma: np.ndarray, whiten: bool = False) -> Solution:
    if method == JOINT:
        return solve.joint_embedding(views, sigma, k, whiten)
    return solve.pca(views, k) if method == PCA else solve.reconstruction(views, sigma, k)
