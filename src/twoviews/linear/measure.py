"""From rows to a `Problem`, by whichever route their shape makes cheapest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from twoviews.core.errors import InputError
from twoviews.linear.accumulate import Reducer, batch_means, merge
from twoviews.linear.augment import Gaussian, Mask, Plan, Sampler
from twoviews.linear.design import Design
from twoviews.linear.implicit import ImplicitProblem, Operators, column_moments
from twoviews.linear.moments import Groups, choose_origin
from twoviews.linear.passes import Tally, whole_pass
from twoviews.linear.problem import Problem
from twoviews.linear.span import Span
from twoviews.linear.stream import Stream, check_finite, stack
from twoviews.linear.views import Recipe, isotropic

LARGEST_SIDE = 4000  # of a square matrix: features for moments, rows for a span
SAMPLE_ROWS = 1500  # on which settings are chosen when rows and features both exceed it


@dataclass(frozen=True)
class Settings:
    plan: Plan
    known: np.ndarray
    center: bool
    n_folds: int
    seed: int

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


def measure(stream: Stream, design: Design, settings: Settings) -> tuple[Problem, Tally | None]:
    """The problem and, if the route was through the features' own moments, the tally that more rows can extend."""
    n, d, plan = stream.n_rows, stream.n_features, settings.plan
    noises = settings.known, plan.after_drawn(np.arange(d, dtype=float))[1]
    wide = d > 500 and n * (1 + plan.n_views) <= (d // 2 if d <= LARGEST_SIDE else LARGEST_SIDE)
    if wide and all(map(isotropic, noises)):
        return _in_span(stream, design, settings), None
    if d <= LARGEST_SIDE or any(noise.ndim == 2 for noise in noises):
        tally = whole_pass(stream, design, settings.sampler(stream), settings.n_folds, settings.seed)
        return from_tally(tally, settings), tally
    if plan.drawn:
        raise InputError(
            f"X has {d:,} features. Above {LARGEST_SIDE:,}, Sampled and Thinning need rows × (1 + n_views) to be at "
            f"most {LARGEST_SIDE:,}, and other noise to be isotropic. Select fewer features, or use Gaussian or Mask."
        )
    return _implicit(stream, design, settings), None


def from_tally(tally: Tally, settings: Settings) -> Problem:
    folds, reducer, plan = tally.result(), tally.reducer, settings.plan
    origin = np.concatenate([reducer.origin, reducer.y_origin])
    mean = origin + sum(fold.rows.n * fold.rows.mean[: len(origin)] for fold in folds if fold.rows) / tally.n_rows
    mean, y_mean = np.split(mean if settings.center else np.zeros(len(mean)), [d := len(reducer.origin)])
    recipe = Recipe(reducer, settings.center, plan.n_views, plan.after_drawn, settings.known, d)
    return Problem(folds, recipe, tally.n_rows, mean, y_mean, tally.dtype)


def _in_span(stream: Stream, design: Design, settings: Settings, moments: Any = None) -> Problem:
    """Moments of the coordinates of the design's rows in their own span, and their views'."""
    raw = stream.take(design.number)
    rows, n, plan = stream.prepare(raw), len(design.number), settings.plan
    mean, variances = moments or column_moments(Stream(lambda: [rows], *rows.shape), settings.center)
    views = [stream.prepare(view) for view in settings.sampler(stream)(raw)]
    for view in views:
        check_finite(view, design.number, "An augmented view of X")
    span = Span(stack([rows, *views]), mean)

    y_origin = np.zeros(0) if design.y is None else choose_origin(design.y)
    reducer = Reducer(np.zeros(span.own.shape[1]), y_origin, settings.n_folds, settings.seed)
    x, *drawn = np.split(span.own, len(span.own) // n)
    folds, pieces = reducer(x, drawn, design)
    if pieces:
        folds = merge(folds, reducer.settle(Groups.join(pieces), batch_means(folds)))
    keep, noise = plan.after_drawn(variances)
    noise, known = span.covariance(noise), span.covariance(settings.known)
    recipe = Recipe(reducer, settings.center, plan.n_views, lambda _: (keep, noise), known, stream.n_features)
    return Problem(folds, recipe, stream.n_rows, mean, _y_mean(design, settings), rows.dtype, span)


def _implicit(stream: Stream, design: Design, settings: Settings) -> Problem:
    mean, variances = column_moments(stream, settings.center)
    sample = _in_span(stream, design[design.sample(SAMPLE_ROWS, settings.seed)], settings, (mean, variances))
    operators = Operators(stream, design, mean, variances, *settings.plan.after_drawn(variances), settings.known)
    return ImplicitProblem(**vars(replace(sample, y_mean=_y_mean(design, settings))), operators=operators)


def _y_mean(design: Design, settings: Settings) -> np.ndarray:
    return np.zeros(0) if design.y is None else design.y.mean(axis=0) * settings.center
