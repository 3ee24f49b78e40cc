"""One linear mixed model of each feature, which both corrects a table and tests effects in it. On logarithms:

    y = columns + batch + drift + (the QCs' own batch and drift) + (the samples' own) + item + noise

Drift is a random walk along the run, which starts anew in each batch. What QCs and samples share is the instrument's,
and is the nuisance. What the samples do alone is biology. An item's effect keeps its replicates from counting as
samples, or from looking like drift. Missing cells are left out, and outliers lose weight.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from twoviews.core.progress import Advance
from twoviews.correction.arrays import blocks, mean_of, ratio
from twoviews.correction.estimation import estimate
from twoviews.correction.kalman import Smoother
from twoviews.correction.layout import Layout, layout_of
from twoviews.correction.rows import Survey, survey_rows
from twoviews.correction.solver import ROUGH, RandomEffects, Solver
from twoviews.correction.terms import CrossedTerms, crossed_terms, term_variances
from twoviews.correction.variances import Variances
from twoviews.design import Design
from twoviews.design.coding import indicators


@dataclass(frozen=True)
class Model:
    """The fitted variances of a table. Its methods solve the model for that table, or for one that is nearly it."""

    survey: Survey
    layout: Layout
    terms: dict[str, np.ndarray]  # the variance of each batch term in each feature; 0 where it does not show
    crossed: CrossedTerms
    variances: Variances
    cohorts: np.ndarray  # `variances.sample_batch` with heavy tails, under which the table is corrected
    trust: np.ndarray  # units × features: 1, or less for an outlier

    @property
    def design(self) -> Design:
        """That which was fitted, in which failed QCs are held rows."""
        return self.survey.design

    def corrected(self, X: np.ndarray, out: np.ndarray | None = None, advance: Advance = lambda _: None) -> np.ndarray:
        """X less the posterior mean of its batches and drift. Each feature keeps its mean over the study rows.

        Each unit is corrected by what the *other* units say of it. So none pulls the curve towards itself, a
        difference between rows is not shrunk, and a QC's corrected value is as honest as that of a held-out one.
        `out` may be X.
        """
        touched = np.any([self.variances.drift > 0, *(variance > 0 for variance in self.terms.values())], axis=0)
        anchored = replace(self.variances, sample_batch=self.cohorts)
        result = np.empty(X.shape, order="F") if out is None else out
        for part, values in _parts(X):
            nuisance = np.where(np.isnan(values), np.nan, self._nuisance(values, part, anchored[part]))
            centre = mean_of(nuisance, self.design.study)
            centre = np.where(np.isnan(centre), mean_of(nuisance, np.ones(len(X), bool)), centre)
            result[:, part] = values - (nuisance - centre) * touched[part]
            advance(values.shape[1] / X.shape[1])
        return result

    def solver(self, counts: np.ndarray, trust: np.ndarray | float, variances: Variances, part: slice) -> Solver:
        """The equations of some features. `counts` says how many values each unit has."""
        layout = self.layout
        item_variance = 1 - variances.noise
        noise = np.where(layout.qc[:, None], variances.qc_noise, variances.noise)
        alone = ~layout.qc & (layout.item < 0)  # such a unit's item is one more noise
        weights = trust * counts / (noise + counts * np.outer(alone, item_variance))

        crossed = self.crossed.effects[part]
        items = indicators(layout.item)
        # A bridge comes from some cohort, and which one is not known. A batch's bridges may share it, and count as one.
        is_bridge = items.T @ layout.bridge > 0
        in_cohorts = layout.sample.sum() / np.count_nonzero(~layout.qc)
        together = max(is_bridge.sum() / (layout.segment.max() + 1), 1)
        item_variances = item_variance + np.outer(is_bridge * in_cohorts * together, variances.sample_batch)
        random = RandomEffects(
            sparse.hstack([crossed.members, items], format="csr"), np.vstack([crossed.variances, item_variances])
        )
        return Solver(layout, variances.walks(layout.kinds), weights, random)

    def _nuisance(self, X: np.ndarray, part: slice, variances: Variances) -> np.ndarray:
        """For each row, the posterior mean of batches and drift given all units but its own."""
        layout = self.layout
        Y, counts = layout.unit_means(X)
        solver = self.solver(counts, self.trust[:, part], variances, part)
        fit = solver.solve(Y, ROUGH)
        nuisance = layout.onto_rows @ fit.walks[0]
        crossed = self.crossed.of_rows
        if crossed.shape[1]:
            nuisance += crossed @ fit.levels[: crossed.shape[1]]

        weights, leverage, pull = self._leverages(solver, variances)
        # Taking out each feature's mean nuisance already gives a unit its share of that mean back.
        pull = np.maximum(pull - ratio(1, weights.sum(axis=0)), 0)
        own_part = pull * solver.weights * fit.residuals / np.maximum(1 - leverage, 1e-6)
        return nuisance - layout.into_units.T @ own_part

    def _leverages(self, solver: Solver, variances: Variances) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each unit: its weight, its leverage on batches and drift, and their posterior covariance with it.

        This is exact without random effects. With them, each is taken as if the others were known.
        """
        layout, weights, smoother = self.layout, solver.weights, solver.smoother
        members, level_variances = solver.random.members, solver.random.variances
        crossed = len(self.crossed.novelty)
        if layout.item.max() >= 0:  # what a unit says once its item's effect is taken from the item's other units
            items = members[:, crossed:]
            weights = weights * (1 - weights * (items @ (1 / (items.T @ weights + 1 / level_variances[crossed:]))))
            smoother = Smoother(layout.timeline, variances.walks(layout.kinds), layout.binned(weights))
        own, with_instrument = map(layout.at_units, smoother.variances())
        leverage = weights * own
        if crossed:
            levels = members[:, :crossed]
            # What a term has in common with the segments is counted already, as far as their offsets are free.
            freed = variances.batch * weights.sum(axis=0) / len(np.unique(layout.segment))
            overlap = np.outer(self.crossed.in_segments, 1 / (1 + freed))
            of_levels = (self.crossed.novelty[:, None] + overlap) / (levels.T @ weights + 1 / level_variances[:crossed])
            added = np.minimum(weights * (levels @ of_levels), 0.9) * (1 - leverage)
            leverage += added
            with_instrument += ratio(added, weights)
        return weights, leverage, with_instrument


def fit_model(
    X: np.ndarray,
    design: Design,
    columns: np.ndarray | None = None,
    survey: Survey | None = None,
    advance: Advance = lambda _: None,
) -> Model:
    """Estimate the variances of X: logarithms of rows × features, with NaN for missing cells.

    `columns` is rows × fixed effects, 0 outside the study rows, and without an intercept. By default they are the
    design's protected columns. `survey` saves making that of X again. `advance` is called with shares of the work.
    """
    columns = design.protected_columns if columns is None else columns
    survey = survey or survey_rows(X, design)
    layout = layout_of(survey.design, columns, survey.segment, survey.item)
    terms = term_variances(X, layout)
    crossed = crossed_terms(design, layout, terms, survey.segmented_by, X.shape[1])
    batch = np.zeros(X.shape[1]) if survey.segmented_by is None else terms[survey.segmented_by]
    found = estimate(X, layout, survey.item, batch, crossed.effects, advance)
    return Model(survey, layout, terms, crossed, found.variances, found.cohorts, found.trust)


def _parts(X: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    for part in blocks(X.shape[1], len(X) // 4 + 1):
        yield part, np.ascontiguousarray(X[:, part])
