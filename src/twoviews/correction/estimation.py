"""From a table to the variances of its model, in one pass over the features."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from twoviews.core.progress import Advance
from twoviews.correction.arrays import blocks, middle, ratio, squares, within
from twoviews.correction.layout import Layout
from twoviews.correction.pilot import (
    Spread,
    outlier_weights,
    pilot_fit,
    qc_noise,
    replicate_deviations,
    robust_variance,
)
from twoviews.correction.solver import RandomEffects
from twoviews.correction.variances import (
    Bins,
    Variances,
    drift_variances,
    gap_variances,
    moderated_share,
    share_of_qcs,
)
from twoviews.design.coding import codes, indicators

_QC_NOISE = 0.005, 2.0  # the least and the most, beside a sample's variance
_NOISE = 0.02, 0.95  # the same, for the noise between replicates
_USUAL_NOISE = 0.3  # where nothing measures it
_LONE_QC_NOISE = 0.05  # where no batch has two QCs. The rest of their noise then counts as their own offset
_UNSTEADY = 2  # QCs that drift on their own anchor badly: their own offsets get this many times that variance
_RARELY = 0.05  # the chance of a gap at which the references and the samples' mean have equal say
_TAIL = 4  # the power of the gap's variance by which the references' say grows from there
_FREE = 30  # the variance of cohorts at which they are free, and yet a batch without references is centred
_PRICE_OF_ANCHORING = 0.03  # the share of a sample's variance that the references' error may add to the batches
_MOST_SAY = 0.995  # of the references, against the samples' mean. Along a chain of bridges the rest adds up


@dataclass(frozen=True)
class Estimates:
    variances: Variances
    cohorts: np.ndarray  # the variance of the samples' own offsets under which a table is corrected
    trust: np.ndarray  # units × features: 1, or less for an outlier


class _Evidence:
    """What the pilot fit shows, filled in block by block."""

    def __init__(self, layout: Layout, item: np.ndarray, features: int) -> None:
        self.layout = layout
        self.item = item
        self.kinds = [~layout.qc, layout.qc] if layout.qc.any() else [~layout.qc]
        bins = len(layout.timeline.elapsed)
        self.trust = np.empty((len(layout.qc), features), np.float16, order="F")
        self.bins = Bins(
            layout.timeline,
            weights=np.empty((len(self.kinds), bins, features), np.float32),
            means=np.empty((len(self.kinds), bins, features), np.float32),
            squares=np.empty((len(self.kinds), features)),
            freedom=np.empty(features),
        )
        self.variance = np.zeros(features)  # of one measurement of a sample
        self.qc_noise = Spread(np.zeros(features), np.zeros(features))
        self.noise = Spread(np.zeros(features), np.zeros(features))
        segments = layout.segment.max() + 1
        self.offsets = np.zeros((segments, features))  # of the samples
        self.segment_weights = np.zeros((len(self.kinds), segments, features))
        self.segment_residuals = np.zeros((len(self.kinds), segments, features))
        self.bridges = np.zeros((segments, features))  # how many each segment has

    def add(self, X: np.ndarray, part: slice, crossed: RandomEffects) -> None:
        """X is rows × the features of this part."""
        layout = self.layout
        Y, counts = layout.unit_means(X)
        seen = counts > 0
        fit = pilot_fit(layout, Y, seen, crossed)
        residuals = fit.residuals * seen

        trust = np.ones(Y.shape)
        for units in self.kinds:
            count = seen[units].sum(axis=0)
            trust[units] = outlier_weights(residuals[units], robust_variance(residuals[units], count, count - 1))
        samples = self.kinds[0]
        count = seen[samples].sum(axis=0)
        freedom = np.maximum(count - layout.segment.max() - 1, count / 2)
        self.variance[part] = robust_variance(residuals[samples], count, freedom)
        if layout.qc.any():
            found = qc_noise(layout, Y, residuals, seen)
            self.qc_noise.variance[part], self.qc_noise.freedom[part] = found.variance, found.freedom
        if self.item.max() >= 0:
            self._add_replicates(X, Y - fit.residuals, counts, trust, part)
        self.trust[:, part] = trust

        weights = trust * seen
        unexplained = Y - layout.columns @ fit.effects - crossed.members @ fit.levels
        self._add_bins(unexplained, weights, part)
        self._add_segments(unexplained, residuals, weights, part)
        self.bins.freedom[part] = np.maximum(seen.sum(axis=0) - layout.columns.shape[1], 0)

    def _add_replicates(
        self, X: np.ndarray, fitted: np.ndarray, counts: np.ndarray, trust: np.ndarray, part: slice
    ) -> None:
        """Also lowers the `trust` of a replicate that is far from its item's others."""
        layout = self.layout
        rows = np.flatnonzero(self.item >= 0)
        unit = layout.unit_of_row[rows]
        deviations, found = replicate_deviations(X[rows] - fitted[unit], codes(self.item[rows]), layout.segment[unit])
        self.noise.variance[part], self.noise.freedom[part] = found.variance, found.freedom
        apart = layout.item[unit] >= 0
        trust[unit[apart]] = np.minimum(trust[unit[apart]], outlier_weights(deviations[apart], found.variance))
        # The units' variance held only a part of the noise, as some of them are means.
        samples = counts[~layout.qc]
        averaged = 1 - ratio(ratio(1, samples).sum(axis=0), np.count_nonzero(samples, axis=0), 1)
        self.variance[part] += found.variance * averaged

    def _add_bins(self, values: np.ndarray, weights: np.ndarray, part: slice) -> None:
        weighted = weights * values
        for kind, units in enumerate(self.kinds):
            into_bins = indicators(np.where(units, self.layout.bin, -1), len(self.layout.timeline.elapsed)).T
            total, sums = into_bins @ weights, into_bins @ weighted
            means = ratio(sums, total)
            self.bins.weights[kind, :, part] = total
            self.bins.means[kind, :, part] = means
            self.bins.squares[kind, part] = units @ (weighted * values) - (sums * means).sum(axis=0)

    def _add_segments(self, values: np.ndarray, residuals: np.ndarray, weights: np.ndarray, part: slice) -> None:
        def into_segments(units: np.ndarray) -> np.ndarray:
            return indicators(np.where(units, self.layout.segment, -1), len(self.offsets)).T

        weighted = weights * residuals
        for kind, units in enumerate(self.kinds):
            total = into_segments(units) @ weights
            self.segment_weights[kind, :, part] = total
            self.segment_residuals[kind, :, part] = ratio(into_segments(units) @ weighted, total)
        sums = into_segments(self.kinds[0]) @ (weights * values)
        self.offsets[:, part] = ratio(sums, self.segment_weights[0, :, part])
        self.bridges[:, part] = into_segments(self.layout.bridge) @ weights


def estimate(
    X: np.ndarray, layout: Layout, item: np.ndarray, batch: np.ndarray, crossed: RandomEffects, advance: Advance
) -> Estimates:
    """X is rows × features, and `item` codes its repeated rows. `batch` is the variance of the segments' offsets."""
    features = X.shape[1]
    evidence = _Evidence(layout, item, features)
    for part in blocks(features, len(X) // 4 + 1):
        values = np.ascontiguousarray(X[:, part])
        evidence.add(values, part, crossed[part])
        advance(values.shape[1] / features / 2)

    noise = moderated_share(evidence.noise, evidence.variance, _USUAL_NOISE).clip(*_NOISE)
    qc_share = moderated_share(evidence.qc_noise, evidence.variance, _LONE_QC_NOISE).clip(*_QC_NOISE)
    drift = qc_drift = sample_drift = np.zeros(features)
    if len(layout.timeline.active) > 1:
        drift, qc_drift, sample_drift = drift_variances(evidence.bins, qc_share, batch)
    # A bridge follows the instrument's walk, so that walk holds what the bridges among the samples did.
    bridged = sample_drift * layout.bridge.sum() / np.count_nonzero(~layout.qc)
    drift, qc_drift, sample_drift = drift + bridged, qc_drift + bridged, sample_drift - bridged
    advance(1 / 2)

    qc_batch = sample_batch = cohorts = np.zeros(features)
    if layout.qc.any() and len(evidence.offsets) > 1:
        qc_batch, sample_batch, cohorts = _gaps(evidence, qc_share, qc_drift, sample_drift)
    if layout.bridge.any():
        segments = len(evidence.bridges)
        error = (2 - 2 / segments) * noise * _typical(ratio(1, evidence.bridges, np.inf))
        cohorts = np.maximum(cohorts, _anchoring(error))
    variances = Variances(noise, qc_share, batch, drift, qc_batch, qc_drift, sample_batch, sample_drift)
    return Estimates(variances, cohorts, evidence.trust)


def _gaps(
    evidence: _Evidence, qc_share: np.ndarray, qc_drift: np.ndarray, sample_drift: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The variances of the QCs' own offsets and of the samples', and the samples' once more with heavy tails.

    The QCs' own offsets are about equally large in all features. A gap beyond that is a difference between cohorts.
    """
    variance = np.maximum(evidence.variance, 1e-12)
    samples_error, qcs_error = ratio(1, evidence.segment_weights, np.inf)
    qcs_error = qcs_error * qc_share
    errors = (samples_error + qcs_error + (qc_drift + sample_drift) / 3) * variance
    gaps = evidence.segment_residuals[0] - evidence.segment_residuals[1]
    gap = gap_variances(gaps, errors, middle(variance))
    of_qcs = share_of_qcs(evidence.offsets, gaps, errors)
    usual_of_qcs = of_qcs * middle(gap)
    qc_batch = np.minimum(of_qcs * gap, usual_of_qcs) / variance
    sample_batch = gap / variance - qc_batch
    qc_batch += _UNSTEADY * qc_drift

    error = _typical(qcs_error) + qc_batch
    by_chance = _typical(errors) + usual_of_qcs
    spread, freedom = within(np.where(np.isfinite(errors), gaps, np.nan), np.zeros(len(gaps), int))
    excess = ratio(squares(spread), by_chance * special.chdtri(np.maximum(freedom, 1), _RARELY))
    heavy_tailed = np.minimum(error * excess**_TAIL, _FREE)
    return qc_batch, sample_batch, np.max([(1 - of_qcs) * sample_batch, heavy_tailed, _anchoring(error)], axis=0)


def _typical(errors: np.ndarray) -> np.ndarray:
    """Each feature's mean over the segments that have references."""
    known = np.isfinite(errors)
    return ratio(np.where(known, errors, 0).sum(axis=0), known.sum(axis=0), 1)


def _anchoring(error: np.ndarray) -> np.ndarray:
    """The variance between cohorts that is allowed for even where none shows, given the references' error.

    A modest difference cannot be told from chance in one feature, and yet it must stay. So references get as much
    say as costs little.
    """
    say = np.minimum(np.sqrt(_PRICE_OF_ANCHORING / error), _MOST_SAY)
    return error * say / (1 - say)
