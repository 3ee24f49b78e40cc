"""Generalised least squares for the tested columns, with an error that rests on samples and not on injections."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy import sparse

from twoviews.comparison.question import Question
from twoviews.core.progress import Advance
from twoviews.correction.arrays import blocks, ratio, spaced
from twoviews.correction.model import Model, fit_model
from twoviews.correction.pilot import WIDE
from twoviews.correction.solver import FLAT, RandomEffects, Solver
from twoviews.correction.terms import CrossedTerms, crossed_terms
from twoviews.correction.variances import Variances
from twoviews.design import Design
from twoviews.design.coding import codes, indicators

_LEAST_DRIFT = 0.08  # in a sample's variance over one batch. So little cannot be seen, and yet would bias a test
_TECHNICAL_SHARE = 0.3  # of the variance within a subject. It only weighs samples with unequal numbers of replicates
_FREE = 100 * WIDE  # the variance of the subjects' effects
_PROBES = 64  # samples whose leverage is computed


@dataclass(frozen=True)
class Effects:
    """The first axis is that of the features."""

    estimates: np.ndarray  # features × contrasts
    covariance: np.ndarray  # features × contrasts × contrasts, in units of `variance`. Huge for what cannot be told
    variance: np.ndarray  # of one measurement of a sample
    freedom: np.ndarray  # the degrees of freedom of that variance
    residuals: np.ndarray  # features × samples, each scaled to about that variance; 0 where missing
    qc_residuals: np.ndarray  # features × QCs, in the table's units; 0 where missing


@dataclass(frozen=True)
class Regression:
    """The model of a table, as a test needs it. The last `n_tested` of its columns are tested."""

    model: Model
    n_tested: int
    sample: np.ndarray  # a code for each unit, which technical replicates share; −1 for a QC
    subject: np.ndarray  # a code for each sample, all 0 if there are no pairs
    first_unit: np.ndarray  # of each sample

    @classmethod
    def of(cls, model: Model, question: Question) -> Self:
        """With every batch's offset free, and some drift allowed for, also in the features that show none.

        A correction may leave alone what it cannot see. A test may not, since the groups can hide it.
        """
        layout = model.layout
        own_code = layout.item.max() + 1 + np.arange(len(layout.item))
        item = np.where(layout.item >= 0, layout.item, own_code)
        known = np.column_stack([item, question.tested[layout.first_row]])[~layout.qc]
        sample = np.full(len(item), -1)
        _, first, sample[~layout.qc] = np.unique(known, axis=0, return_index=True, return_inverse=True)
        first_unit = np.flatnonzero(~layout.qc)[first]

        free = np.full(len(model.variances.batch), WIDE)
        terms = dict.fromkeys(model.terms, free)
        model = replace(model, crossed=crossed_terms(model.design, layout, terms, model.survey.segmented_by, len(free)))
        subject = np.zeros(len(first_unit), int)
        if question.subjects is not None:
            subject = codes(question.subjects[layout.first_row[first_unit]])
            model = _within_subjects(model, sample, subject)
        variances = model.variances
        if model.survey.segmented_by is not None:
            variances = replace(variances, batch=free)
        if model.design.order is not None:
            variances = replace(variances, drift=np.maximum(variances.drift, _LEAST_DRIFT))
        return cls(replace(model, variances=variances), question.tested.shape[1], sample, subject, first_unit)

    @property
    def of_samples(self) -> sparse.csr_array:
        """Sums the units of each sample."""
        return indicators(self.sample).T.tocsr()

    def effects(self, X: np.ndarray, advance: Advance = lambda _: None) -> Effects:
        """X is the model's table: rows × features, with NaN for missing cells."""
        layout = self.model.layout
        tested = slice(-self.n_tested, None)
        cost = self._cost_of_nuisance()
        parts = []
        for part in blocks(X.shape[1], len(X) // 4 + 1):
            Y, counts = layout.unit_means(np.ascontiguousarray(X[:, part]))
            centre = ratio(Y.sum(axis=0), np.count_nonzero(counts, axis=0))
            solver = self.model.solver(counts, 1.0, self.model.variances[part], part)
            fit = solver.solve(Y - centre)
            precision = self._precision(solver)
            residuals = ratio(self.of_samples @ (solver.weights * fit.residuals), np.sqrt(precision))
            freedom = np.maximum(self._freedom(precision > 0) - cost * self._leverage(solver), 0)
            variance = ratio((residuals**2).sum(axis=0), freedom * (freedom > 0.5), np.nan)
            qc_residuals = (fit.residuals * (counts > 0))[layout.qc]
            parts.append(
                (
                    fit.effects[tested].T,
                    solver.covariance(tested),
                    variance,
                    freedom * (freedom > 0.5),
                    residuals.T.astype(np.float32),
                    qc_residuals.T.astype(np.float32),
                )
            )
            advance(Y.shape[1] / X.shape[1])
        return Effects(*map(np.concatenate, zip(*parts, strict=True)))

    def testing(self, columns: np.ndarray) -> Self:
        """The same regression, in which these further columns are the tested ones. They have a row for each sample."""
        layout = self.model.layout
        layout = replace(layout, columns=np.hstack([layout.columns, self.of_samples.T @ columns]))
        return replace(self, model=replace(self.model, layout=layout), n_tested=columns.shape[1])

    def of_features(self, features: np.ndarray) -> Self:
        model = self.model
        crossed = replace(model.crossed, effects=model.crossed.effects[features])
        return replace(self, model=replace(model, variances=model.variances[features], crossed=crossed))

    def without_nuisance(self) -> Self:
        """The regression that the same samples would allow if there were neither batches nor drift."""
        model, nothing = self.model, np.zeros(len(self.model.variances.batch))
        noise, qc_noise = model.variances.noise, model.variances.qc_noise
        variances = Variances(noise, qc_noise, *[nothing] * (len(fields(Variances)) - 2))
        levels = model.crossed.effects
        levels = replace(levels, variances=np.where(levels.variances < _FREE, FLAT, _FREE))
        return replace(self, model=replace(model, variances=variances, crossed=replace(model.crossed, effects=levels)))

    def _precision(self, solver: Solver) -> np.ndarray:
        """Of each sample's mean, as samples × features. However many replicates it has, its own variance remains."""
        total = self.of_samples @ solver.weights
        item = self.model.layout.item
        own_variance = np.zeros(total.shape)
        of_items = solver.random.variances[self.model.crossed.effects.members.shape[1] :]
        own_variance[self.sample[item >= 0]] = of_items[item[item >= 0]]
        return total / (1 + total * own_variance)

    def _freedom(self, seen: np.ndarray) -> np.ndarray:
        """What ordinary least squares would have, from a mask of samples × features."""
        layout = self.model.layout
        columns = layout.columns[self.first_unit, 1 + layout.qc.any() :]
        of_subjects = indicators(self.subject).T
        sizes = of_subjects @ seen
        sums = np.array([of_subjects @ (seen * column[:, None]) for column in columns.T])
        products = np.tensordot(seen, columns[:, :, None] * columns[:, None, :], (0, 0))
        products -= np.einsum("psf,qsf->fpq", sums, ratio(sums, sizes))
        rank = np.count_nonzero(np.linalg.eigvalsh(products) > 1e-7, axis=1)
        return seen.sum(axis=0) - np.count_nonzero(sizes, axis=0) - rank

    def _leverage(self, solver: Solver) -> np.ndarray:
        """How many parameters the batches and the drift amount to in each feature, roughly, with the intercept."""
        layout = self.model.layout
        leverage = solver.weights * layout.at_units(solver.smoother.variances()[0])
        return np.maximum(leverage[~layout.qc].sum(axis=0), 1) + self.model.crossed.novelty.sum()

    def _cost_of_nuisance(self) -> float:
        """The degrees of freedom that the samples pay for each unit of `_leverage`.

        Replicates and pairs may pay for the batches in their place. So it is measured, in a typical feature: the
        model is fitted to each sample's indicator, and the residual says how much of that sample is left.
        """
        model, n_samples = self.model, len(self.subject)
        if not model.terms and model.design.order is None:
            return 0.0
        probed = np.unique(spaced(n_samples, _PROBES if n_samples > 4 * _PROBES else n_samples))
        typical = Variances(*(np.full(len(probed), np.median(each)) for each in vars(model.variances).values()))
        regression = self.of_features(np.zeros(len(probed), int))
        counts = model.layout.unit_means(np.ones((len(model.design), len(probed))))[1]
        solver = regression.model.solver(counts, 1.0, typical, slice(None))
        fit = solver.solve((self.sample[:, None] == probed).astype(float))
        left = ratio(self.of_samples @ (solver.weights * fit.residuals), self._precision(solver))
        freedom = left[probed].diagonal().mean() * n_samples
        lost = self._freedom(np.ones((n_samples, 1), bool))[0] - freedom
        return max(float(lost / self._leverage(solver)[0]), 0.0)


def fit_regression(X: np.ndarray, design: Design, question: Question, advance: Advance) -> tuple[Model, Regression]:
    """The model that would correct X, and the one that tests it."""
    if question.subjects is not None:
        design = replace(design, item=question.subjects)
    model = fit_model(X, design, question.columns, advance=advance)
    return model, Regression.of(model, question)


def _within_subjects(model: Model, sample: np.ndarray, subject: np.ndarray) -> Model:
    """From a model whose items are subjects, one whose items are their samples, and in which subjects are free."""
    within = model.variances.noise
    variances = Variances(*(each / within for each in vars(model.variances).values()))
    variances = replace(variances, noise=np.full(len(within), _TECHNICAL_SHARE))

    repeated = (sample >= 0) & (np.bincount(sample + 1)[sample + 1] > 1)
    item = np.full(len(sample), -1)
    item[repeated] = codes(sample[repeated])

    crossed = model.crossed
    members = indicators(np.append(subject, -1)[sample])
    effects = RandomEffects(
        sparse.hstack([crossed.effects.members, members], format="csr"),
        np.vstack([crossed.effects.variances, np.full((members.shape[1], len(within)), _FREE)]),
    )
    crossed = CrossedTerms(crossed.of_rows, effects, crossed.novelty)
    return replace(model, layout=replace(model.layout, item=item), variances=variances, crossed=crossed)
