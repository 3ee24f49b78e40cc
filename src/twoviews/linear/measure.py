"""From rows to a `Problem`, by whichever route their shape makes cheapest.

- Up to 4,000 features, one pass leaves d × d moments. Memory is folds × d², and a chunk.
- Up to 4,000 rows with far more features are solved in the rows' span, if Θ and a known Γ are isotropic. Memory is
  folds × n².
- Anything larger takes Davidson's iteration, with two passes a step. Memory is a few hundred vectors of length d, and n
  × k. Here λ must be above 0, sampled views are refused, and automatic settings and the diagnosis use the items of
  1,500 rows. A small λ converges slowly, and a `ConvergenceWarning` says if it did not.

Arrays, streams and Dask collections give the same result, except that a cluster draws other sampled views. Ids always
come whole, one for each row. A stream's unfinished items wait in the temporary folder, so replicates may lie anywhere.
`partial_fit` keeps a sum for each item in memory, and solves when a result is first read. It takes at most 4,000
features, cannot match batches, and after `fit` takes new items only.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from twoviews.core.errors import InputError
from twoviews.core.matrices import dense
from twoviews.linear.accumulate import Reducer, batch_means, merge
from twoviews.linear.augment import Gaussian, Mask, Plan, Sampler
from twoviews.linear.implicit import ImplicitProblem, Operators, column_moments
from twoviews.linear.keys import RowKeys
from twoviews.linear.matching import matched
from twoviews.linear.moments import Groups, choose_origin
from twoviews.linear.nuisance.known import Known
from twoviews.linear.passes import Tally, whole_pass
from twoviews.linear.problem import Problem, RowsProblem
from twoviews.linear.solve import COSTLY
from twoviews.linear.span import Span
from twoviews.linear.stream import Stream, check_finite, stack
from twoviews.linear.views import Recipe, isotropic

LARGEST_SIDE = 4000  # of a square matrix: features for moments, rows for a span
SAMPLE_ROWS = 1500  # on which settings are chosen when rows and features both exceed it


@dataclass(frozen=True)
class Measurer:
    """An estimator's checked parameters, as far as they shape the moments."""

    plan: Plan
    known: np.ndarray | None
    center: bool = True
    n_folds: int = 1
    seed: int = 0
    match: int = 0  # neighbours across batches, which are found in an embedding of at least k components
    k: int = 1
    extensible: bool = True  # whether more rows may follow

    def __call__(self, stream: Stream, design: RowKeys) -> tuple[Problem, Tally | None]:
        """The problem and, if it is only the features' own moments, the tally that more rows can extend."""
        problem, tally = self._cheapest(stream, design)
        if not self.match or design.batch is None:
            return problem, tally
        problem.check_rank(self.k)
        return matched(problem, stream, design, self.k, self.match, self.seed), None

    def sampler(self, stream: Stream, whole: bool = True) -> Sampler:
        """`whole` says that the stream has all the rows."""
        drawn = self.plan.drawn
        if stream.features and any(isinstance(step, Gaussian | Mask) for step in drawn):
            raise InputError("Gaussian noise and masks act after preprocessing, so put them last among augmentations.")
        if not (self.center and any(isinstance(step, Mask) for step in drawn)):
            return Sampler(self.plan, [self.seed])
        if not whole:
            raise InputError("A Mask before a Sampled needs the mean of all rows. Use `fit`, or put the Mask last.")
        return Sampler(self.plan, [self.seed], column_moments(stream, center=True)[0])

    def _cheapest(self, stream: Stream, design: RowKeys) -> tuple[Problem, Tally | None]:
        n, d, plan = stream.n_rows, stream.n_features, self.plan
        known = np.zeros(d) if self.known is None else self.known
        noises = known, plan.after_drawn(np.arange(d, dtype=float))[1]
        wide = d > 500 and n * (1 + plan.n_views) <= (d // 2 if d <= LARGEST_SIDE else LARGEST_SIDE)
        if wide and all(map(isotropic, noises)):
            return self._in_span(stream, design), None
        if COSTLY <= d <= LARGEST_SIDE and n <= 3 * d and not (self.extensible or plan.drawn or stream.client):
            return self._from_rows(stream, design), None
        if d <= LARGEST_SIDE or any(noise.ndim == 2 for noise in noises):
            tally = whole_pass(stream, design, self.sampler(stream), self.n_folds, self.seed)
            return self.from_tally(tally), tally
        if plan.drawn:
            raise InputError(
                f"X has {d:,} features. Above {LARGEST_SIDE:,}, Sampled and Thinning need rows × (1 + n_views) to be "
                f"at most {LARGEST_SIDE:,}, and other noise to be isotropic. Select fewer features, or use Gaussian or "
                "Mask."
            )
        return self._implicit(stream, design, known), None

    def from_tally(self, tally: Tally) -> Problem:
        folds, reducer = tally.result(), tally.reducer
        origin = np.concatenate([reducer.origin, reducer.y_origin])
        mean = origin + sum(fold.rows.n * fold.rows.mean[: len(origin)] for fold in folds if fold.rows) / tally.n_rows
        mean, y_mean = np.split(mean if self.center else np.zeros(len(mean)), [len(reducer.origin)])
        return Problem(folds, self._recipe(reducer), tally.n_rows, mean, y_mean, tally.dtype)

    def _recipe(self, reducer: Reducer) -> Recipe:
        fixed = () if self.known is None else (Known(self.known),)
        return Recipe(reducer, self.center, self.plan.n_views, self.plan.after_drawn, fixed, len(reducer.origin))

    def _from_rows(self, stream: Stream, design: RowKeys) -> Problem:
        rows = stack([dense(stream.prepare(raw)) for _, raw in stream.chunks()])
        check_finite(rows, design.number)
        recipe = self._recipe(Reducer.starting_with(rows, design, self.n_folds, self.seed))
        means = rows.mean(axis=0, dtype=np.float64) * self.center, self._y_mean(design)
        return RowsProblem([], recipe, len(rows), *means, rows.dtype, rows=rows, design=design)

    def _in_span(self, stream: Stream, design: RowKeys, moments: Any = None) -> Problem:
        """Moments of the coordinates of the design's rows in their own span, and their views'."""
        raw = stream.take(design.number)
        rows, n, plan = stream.prepare(raw), len(design.number), self.plan
        mean, variances = moments or column_moments(Stream(lambda: [rows], *rows.shape), self.center)
        views = [stream.prepare(view) for view in self.sampler(stream)(raw)]
        for view in views:
            check_finite(view, design.number, "An augmented view of X")
        span = Span(stack([rows, *views]), mean)

        y_origin = np.zeros(0) if design.y is None else choose_origin(design.y)
        reducer = Reducer(np.zeros(span.own.shape[1]), y_origin, self.n_folds, self.seed)
        x, *drawn = np.split(span.own, len(span.own) // n)
        folds, pieces = reducer(x, drawn, design)
        if pieces:
            folds = merge(folds, reducer.settle(Groups.join(pieces), batch_means(folds)))
        keep, noise = plan.after_drawn(variances)
        noise, fixed = span.covariance(noise), () if self.known is None else (Known(span.covariance(self.known)),)
        recipe = Recipe(reducer, self.center, plan.n_views, lambda _: (keep, noise), fixed, stream.n_features)
        return Problem(folds, recipe, stream.n_rows, mean, self._y_mean(design), rows.dtype, span)

    def _implicit(self, stream: Stream, design: RowKeys, known: np.ndarray) -> Problem:
        mean, variances = column_moments(stream, self.center)
        sample = self._in_span(stream, design[design.sample(SAMPLE_ROWS, self.seed)], (mean, variances))
        operators = Operators(stream, design, mean, variances, *self.plan.after_drawn(variances), known, design.sources)
        return ImplicitProblem(**vars(replace(sample, y_mean=self._y_mean(design))), operators=operators)

    def _y_mean(self, design: RowKeys) -> np.ndarray:
        return np.zeros(0) if design.y is None else design.y.mean(axis=0) * self.center
