"""The model that corrects a table, set up for a test.

A correction may leave alone what it cannot see. A test may not, since the groups can hide it. So here every batch's
offset is free, and the drift is allowed more than it shows.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from twoviews.comparison.hypothesis import Hypothesis
from twoviews.core.progress import Advance
from twoviews.correction.arrays import ratio, spaced
from twoviews.correction.layout import repeated
from twoviews.correction.model import Model, fit_model
from twoviews.correction.neighbours import items_with_neighbours
from twoviews.correction.pilot import WIDE
from twoviews.correction.rows import Survey, detrended, survey_rows
from twoviews.correction.solver import FLAT, RandomEffects
from twoviews.correction.terms import crossed_terms
from twoviews.correction.variances import Variances
from twoviews.design import Design
from twoviews.design.coding import codes, combined, indicators

# Real drift is smoother than a random walk. So the walk that fits it best understates its slowest part, which is the
# one that groups go with. The margin widens the intervals of such a design by about 5%.
DRIFT_MARGIN = 3
_UNSEEN_DRIFT = 8  # over a segment's units: about the largest drift that a likelihood cannot tell from none
_TECHNICAL_SHARE = 0.3  # of the variance within a subject. It only weighs samples with unequal numbers of replicates
_FREE = 1000 * WIDE  # the variance of the subjects' effects
_SURVEYED_FEATURES = 400


@dataclass(frozen=True)
class Regression:
    """A *sample* is what the test counts: an item with all its replicates, or a subject in one group."""

    model: Model
    n_tested: int  # the last of the model's columns
    sample: np.ndarray  # a code for each unit, and −1 for a QC
    first_unit: np.ndarray  # of each sample
    subject: np.ndarray  # a code for each sample, all 0 if there are no pairs

    @cached_property
    def of_samples(self) -> sparse.csr_array:
        """Sums the units of each sample."""
        return indicators(self.sample).T.tocsr()

    @property
    def columns(self) -> np.ndarray:
        """Samples × fixed effects, without the intercept."""
        return self.model.layout.columns[self.first_unit, self.model.layout.given]

    @property
    def first_row(self) -> np.ndarray:
        """Of each sample, in the table."""
        return self.model.layout.first_row[self.first_unit]

    @property
    def has_nuisance(self) -> bool:
        return bool(self.model.terms) or self.model.design.order is not None

    @property
    def has_random_effects(self) -> bool:
        return bool(self.model.layout.item.max() >= 0 or self.model.crossed.effects.variances.size)

    def testing(self, columns: np.ndarray) -> Self:
        """The same regression, in which these further columns are the tested ones. They have a row for each sample."""
        layout = self.model.layout
        layout = replace(layout, columns=np.hstack([layout.columns, self.of_samples.T @ columns]))
        return replace(self, model=replace(self.model, layout=layout), n_tested=columns.shape[1])

    def of_features(self, features: np.ndarray) -> Self:
        """For the table that has only the features at these places."""
        model = self.model
        crossed = replace(model.crossed, effects=model.crossed.effects[features])
        model = replace(model, variances=model.variances[features], crossed=crossed, trust=model.trust[:, features])
        return replace(self, model=model)

    def without_nuisance(self) -> Self:
        """The regression that the same samples would allow if there were neither batches nor drift."""
        model = self.model
        noise, qc_noise = model.variances.noise, model.variances.qc_noise
        variances = Variances(noise, qc_noise, *np.zeros((len(fields(Variances)) - 2, len(noise))))
        level_variances = model.crossed.effects.variances.copy()
        level_variances[: len(model.crossed.novelty)] = FLAT  # those of the subjects follow
        crossed = replace(model.crossed, effects=replace(model.crossed.effects, variances=level_variances))
        return replace(self, model=replace(model, variances=variances, crossed=crossed))


def fit_regression(X: np.ndarray, design: Design, hypothesis: Hypothesis, advance: Advance) -> tuple[Model, Regression]:
    """The model that would correct X, and the regression that tests it."""
    if hypothesis.subjects is not None:
        design = replace(design, item=hypothesis.subjects)
    model = fit_model(X, design, hypothesis.columns, _survey(X, design, hypothesis), advance)

    layout = model.layout
    sample = _samples(layout.item, hypothesis.tested[layout.first_row], ~layout.qc)
    first_unit = np.unique(sample, return_index=True)[1][int(layout.qc.any()) :]
    subject = np.zeros(len(first_unit), int)
    tested = _with_free_batches(model)
    if hypothesis.subjects is not None:
        subject = codes(hypothesis.subjects[layout.first_row[first_unit]])
        tested = _within_subjects(tested, sample, subject)
    elif layout.bridge.any():
        tested = _with_cohorts(tested, len(first_unit))
    if design.order is not None:
        tested = _with_more_drift(tested)
    if np.bincount(layout.segment, layout.qc).max() == 1:
        tested = _with_lone_qcs(tested, len(hypothesis.contrasts))
    return model, Regression(tested, hypothesis.tested.shape[1], sample, first_unit, subject)


def _survey(X: np.ndarray, design: Design, hypothesis: Hypothesis) -> Survey:
    """Finds failed QCs, and replicates that nobody named: neighbours in the run, or else in the file.

    They are sought within each group and without the drift, or rows would be alike merely for sharing those.
    """
    survey = survey_rows(X, design)
    if hypothesis.subjects is not None:
        return replace(survey, item=design.repeats)
    classes = [codes(values) for values in design.protected.values() if values.dtype.kind != "f"]
    in_order = design if design.order is not None else replace(design, order=np.arange(len(X), dtype=float))
    Y = detrended(X[:, spaced(X.shape[1], _SURVEYED_FEATURES)], survey.design, survey.segment, hypothesis.columns)
    stratum = reduce(combined, classes, survey.segment)
    item = items_with_neighbours(_equally_spread(Y, stratum, design.study), in_order, stratum)
    return replace(survey, item=repeated(_samples(item, hypothesis.tested, design.study)))


def _equally_spread(Y: np.ndarray, stratum: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """With each stratum of these rows on one scale, so that a tight group is not taken for one sample's replicates."""
    values = pd.DataFrame(Y[rows])
    deviations = (values - values.groupby(stratum[rows]).transform("median")).abs()
    sizes = (deviations / deviations.mean()).mean(axis=1)
    spread = sizes.groupby(stratum[rows]).transform("median").to_numpy()
    scaled = Y.copy()
    scaled[rows] *= ratio(1, spread, 1)[:, None]
    return scaled


def _samples(item: np.ndarray, tested: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """A code for each item in each group, and −1 outside the mask `counted`. An item of −1 is one of its own."""
    own_code = item.max() + 1 + np.arange(len(item))
    known = np.column_stack([np.where(item >= 0, item, own_code), tested])
    sample = np.full(len(item), -1)
    sample[counted] = np.unique(known[counted], axis=0, return_inverse=True)[1]
    return sample


def _with_free_batches(model: Model) -> Model:
    """Those of each named column, and those within which the drift runs."""
    segmented_by = model.survey.segmented_by
    free = np.full(len(model.variances.batch), WIDE)
    terms = {name: free if name in model.design.batches else found for name, found in model.terms.items()}
    crossed = crossed_terms(model.design, model.layout, terms, segmented_by, len(free))
    variances = model.variances if segmented_by is None else replace(model.variances, batch=free)
    return replace(model, crossed=crossed, variances=variances)


def _with_more_drift(model: Model) -> Model:
    segment = model.layout.segment
    unseen = _UNSEEN_DRIFT * len(np.unique(segment)) / len(segment)
    drift = DRIFT_MARGIN * np.maximum(model.variances.drift, unseen)
    return replace(model, variances=replace(model.variances, drift=drift))


def _with_cohorts(model: Model, n_samples: int) -> Model:
    """Items that were first measured in one batch may be a cohort, and they take that with them into other batches.

    It may set them apart by as much as chance moves a batch's mean, and not be seen.
    """
    layout, crossed = model.layout, model.crossed
    bridges = np.flatnonzero(layout.bridge)
    time = layout.first_row if model.design.order is None else model.design.order[layout.first_row]
    bridges = bridges[np.argsort(time[bridges], kind="stable")]
    _, first, item = np.unique(layout.item[bridges], return_index=True, return_inverse=True)
    cohort = np.full(len(layout.item), -1)
    cohort[bridges] = codes(layout.segment[bridges[first]])[item]

    unseen = len(np.unique(layout.segment)) / n_samples
    variances = np.tile(np.maximum(model.variances.sample_batch, unseen), (cohort.max() + 1, 1))
    novelty = np.r_[crossed.novelty, np.zeros(len(variances))]
    effects = _beside(crossed.effects, cohort, variances)
    return replace(model, crossed=replace(crossed, effects=effects, novelty=novelty))


def _with_lone_qcs(model: Model, n_contrasts: int) -> Model:
    """With one QC in a batch, only the batches that the contrasts leave to spare show how noisy a QC is.

    At worst it is as noisy as a sample, and that counts as one more batch's evidence.
    """
    spare = max(model.layout.qc.sum() - 1 - n_contrasts, 0)
    return replace(model, variances=replace(model.variances, qc_noise=model.variances.qc_noise + 1 / (1 + spare)))


def _within_subjects(model: Model, sample: np.ndarray, subject: np.ndarray) -> Model:
    """From a model whose items are subjects, one whose items are their samples, and in which subjects are free."""
    within = model.variances.noise  # which becomes the unit of all variances
    variances = Variances(*(each / within for each in vars(model.variances).values()))
    variances = replace(variances, noise=np.full(len(within), _TECHNICAL_SHARE))

    batches = replace(model.crossed.effects, variances=model.crossed.effects.variances / within)
    effects = _beside(batches, np.append(subject, -1)[sample], np.full((subject.max() + 1, len(within)), _FREE))
    layout = replace(model.layout, item=repeated(sample))
    return replace(model, layout=layout, variances=variances, crossed=replace(model.crossed, effects=effects))


def _beside(effects: RandomEffects, level: np.ndarray, variances: np.ndarray) -> RandomEffects:
    """With one more term. `level` is each unit's, or −1, and `variances` is levels × features."""
    members = sparse.hstack([effects.members, indicators(level)], format="csr")
    return RandomEffects(members, np.vstack([effects.variances, variances]))
