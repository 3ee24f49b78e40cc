"""How large each part of the model is in each feature. The features lend each other strength, by empirical Bayes.

Variances are in units of one measurement of a sample, whose item and noise add up to 1.
"""

from dataclasses import dataclass, fields
from itertools import product

import numpy as np

from twoviews.correction.arrays import blocks, ratio
from twoviews.correction.kalman import Timeline, Walks, deviance
from twoviews.correction.pilot import Spread

_DRIFTS = (0, 0.1, 0.3, 1, 3, 10, 30, 200)  # what a walk may add to its variance over one segment
# Shares of that variance which belong to the QCs alone, and to the samples alone.
_OWN_SHARES = ((0, 0), (0.4, 0), (0.8, 0), (0.99, 0), (0, 0.1), (0, 0.6), (0, 0.99))
_SIZES_TRIED = 3  # of the drifts, with each of those shares
_ONE_CAUSE = 3  # the power of the table's odds between those, by which a feature in doubt goes with the table
# While the drift is estimated: variances of the offsets that keep those from passing for drift.
_LOOSE_BATCH, _LOOSE_GAP = 100, 0.3
_GAPS = np.r_[0, 0.01 * 2.0 ** np.arange(13)]  # the variance of the gap between samples and QCs, over the batches
_PRIOR_FREEDOM = 4  # how many values the typical feature counts for, in a feature's own variance
_EM_STEPS = 60


@dataclass(frozen=True)
class Variances:
    """Each has a value for every feature."""

    noise: np.ndarray  # the share of a sample's variance that differs between its replicates
    qc_noise: np.ndarray
    batch: np.ndarray  # of the segments' offsets, which all rows share
    drift: np.ndarray
    qc_batch: np.ndarray  # what the QCs do alone: another vial, or one that dries out
    qc_drift: np.ndarray
    sample_batch: np.ndarray  # what the samples do alone, which is taken for biology
    sample_drift: np.ndarray

    def __getitem__(self, features: slice | np.ndarray) -> "Variances":
        return Variances(*(getattr(self, each.name)[features] for each in fields(self)))

    def walks(self, kinds: list[str]) -> Walks:
        """The prior of the named walks."""
        nothing = np.zeros(len(self.drift))
        own_start = {"instrument": nothing, "qc": self.qc_batch, "sample": self.sample_batch}
        own_change = {"instrument": nothing, "qc": self.qc_drift, "sample": self.sample_drift}
        alone = np.eye(len(kinds))[:, :, None]
        change = self.drift + alone * np.array([own_change[kind] for kind in kinds])
        start = self.batch + alone * np.array([own_start[kind] for kind in kinds])
        return Walks(start + change / 3, change)  # a walk starts about as far from its mean as it ends


@dataclass(frozen=True)
class Bins:
    """All that the likelihood needs of a table: the samples first, and then the QCs if there are any."""

    timeline: Timeline
    weights: np.ndarray  # kinds × bins × features. Those of the QCs are yet to be divided by their noise
    means: np.ndarray
    squares: np.ndarray  # kinds × features: the weighted squares about the bins' means
    freedom: np.ndarray  # features

    def __getitem__(self, features: slice) -> "Bins":
        return Bins(
            self.timeline, *(each[..., features] for each in (self.weights, self.means, self.squares, self.freedom))
        )


def moderated_share(part: Spread, whole: np.ndarray, otherwise: float) -> np.ndarray:
    """One variance over another, drawn towards the typical feature's where it rests on few values."""
    known = (part.freedom > 0) & (part.variance > 0) & (whole > 0)
    if not known.any():
        return np.full(len(whole), otherwise)
    share = ratio(part.variance, whole)
    typical = np.exp(np.log(share[known]).mean() + np.mean(1 / part.freedom[known]))  # a logarithm runs low by that
    return (part.freedom * share + _PRIOR_FREEDOM * typical) / (part.freedom + _PRIOR_FREEDOM)


def drift_variances(bins: Bins, qc_noise: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The drift that all rows share, that of the QCs alone, and that of the samples alone.

    Where QCs and samples drift apart, the likelihood tells which of them has left the other: that one varies more.
    """
    own = np.array(_OWN_SHARES if len(bins.weights) > 1 else _OWN_SHARES[:1])
    likelihoods = np.empty((len(_DRIFTS), len(own), len(batch)))
    for part in blocks(len(batch), 128 * bins.timeline.active[0]):
        likelihoods[..., part] = _search(bins[part], qc_noise[part], batch[part], own)
    posterior = _posterior(likelihoods)
    of_qcs, of_samples = own.T @ posterior[1:].sum(axis=(0, 2)) + 1
    posterior *= np.where(own[:, 0] > 0, of_qcs / of_samples, 1)[:, None] ** _ONE_CAUSE
    best = posterior.sum(axis=1).argmax(axis=0)
    given_best = posterior[best, :, np.arange(len(best))]
    total = np.take(_DRIFTS, best)
    qc_alone, samples_alone = total * (given_best @ own).T / given_best.sum(axis=1)
    return total - qc_alone - samples_alone, qc_alone, samples_alone


def _search(bins: Bins, qc_noise: np.ndarray, batch: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The log likelihoods of drifts × own shares × features; −∞ where they are not worth working out."""
    features = np.arange(len(batch))
    likelihoods = np.full((len(_DRIFTS), len(own), len(batch)), -np.inf)
    drifts = np.outer(_DRIFTS, np.ones(len(batch)))
    likelihoods[:, 0] = _log_likelihoods(bins, qc_noise, batch, drifts, np.zeros((len(drifts), 2)))
    likelihoods[0] = likelihoods[0, 0]  # no drift is the same, whoever's it is
    if len(own) > 1:
        # One drift for all rows is a compromise, so the larger of two is about that size or above it.
        first = likelihoods[:, 0].argmax(axis=0).clip(1, len(_DRIFTS) - _SIZES_TRIED)
        step, share = np.array(list(product(range(_SIZES_TRIED), range(1, len(own))))).T
        size = first + step[:, None]
        found = _log_likelihoods(bins, qc_noise, batch, np.take(_DRIFTS, size), own[share])
        likelihoods[size, share[:, None], features] = found
    return likelihoods


def _log_likelihoods(
    bins: Bins, qc_noise: np.ndarray, batch: np.ndarray, drifts: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Trials × features, with each feature's scale at its best. `drifts` has that shape, and `shares` is trials × 2.

    All trials go through the filter side by side, as if they were more features, and in single precision.
    """
    kinds = ["sample", "qc"][: len(bins.weights)]
    precision = np.array([np.ones(len(batch)), 1 / qc_noise], np.float32)[: len(kinds)]
    weights = np.tile(bins.weights * precision[:, None], len(drifts))
    means = np.tile(bins.means, len(drifts))
    qc_alone, samples_alone = (shares.T[:, :, None] * drifts).reshape(2, -1)
    shared = drifts.ravel() - qc_alone - samples_alone
    unused = np.zeros(len(shared))
    gap = unused + _LOOSE_GAP * (len(kinds) > 1)
    offsets = np.tile(np.minimum(batch, _LOOSE_BATCH), len(drifts))
    walks = Variances(unused, unused, offsets, shared, gap, qc_alone, gap, samples_alone).walks(kinds)
    walks = Walks(walks.start.astype(np.float32), walks.change.astype(np.float32))

    between_bins, log_determinant = np.reshape(deviance(bins.timeline, walks, weights, means), (2, len(drifts), -1))
    within_bins = (bins.squares * precision).sum(axis=0)
    squares = np.maximum(within_bins + between_bins, 1e-300)
    return -(bins.freedom * np.log(squares) + log_determinant) / 2


def _posterior(log_likelihoods: np.ndarray) -> np.ndarray:
    """Over a grid of rows × columns, for each feature, under a prior that EM fits to all the features.

    The prior is a product of one for the rows and one for the columns. Each leans to its first place, and closes none.
    """
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=(0, 1)))
    row_leaning, column_leaning = (np.r_[3, np.full(count - 1, 0.05)] for count in likelihoods.shape[:2])
    flat = likelihoods.reshape(-1, likelihoods.shape[2])
    prior = np.ones(likelihoods.shape[:2])
    for _ in range(_EM_STEPS):
        counts = prior * (flat @ (1 / (prior.ravel() @ flat))).reshape(prior.shape)
        prior = np.outer(counts.sum(axis=1) + row_leaning, counts.sum(axis=0) + column_leaning)
    posterior = likelihoods * prior[:, :, None]
    return posterior / posterior.sum(axis=(0, 1))


def gap_variances(gaps: np.ndarray, errors: np.ndarray, scale: float) -> np.ndarray:
    """How much each feature's true gap differs between the batches.

    `gaps` is batches × features, and `errors` holds their variances, which are infinite where a batch has no gap.
    `scale` is the typical variance of a sample.
    """
    sizes = scale * _GAPS
    likelihoods = []
    for size in sizes:
        weights = 1 / (errors + size)
        total = weights.sum(axis=0)
        centred = gaps - ratio((weights * gaps).sum(axis=0), total)
        log_weights = np.log(np.where(weights > 0, weights, 1)).sum(axis=0)
        likelihoods.append((log_weights - (weights * centred**2).sum(axis=0) - np.log(total + 1e-300)) / 2)
    return sizes @ _posterior(np.array(likelihoods)[:, None])[:, 0]


def share_of_qcs(samples: np.ndarray, gaps: np.ndarray, errors: np.ndarray) -> float:
    """How much of the typical gap is the QCs' own doing. The arrays are batches × features, as for `gap_variances`.

    What the samples do alone is part of their offsets, and so goes with the gap. What the QCs do alone does not.
    In doubt, the QCs are right.
    """
    known = np.isfinite(errors)
    samples, gaps = ((each - ratio((each * known).sum(axis=0), known.sum(axis=0))) * known for each in (samples, gaps))
    scale = (samples**2 + (samples - gaps) ** 2).sum(axis=0)
    together = ratio((samples * gaps).sum(axis=0), scale)
    size = ratio((gaps**2).sum(axis=0), scale)
    if not size.any():
        return 0.0
    share_of_samples = together.sum() / size.sum()
    standard_error = np.linalg.norm(together - share_of_samples * size) / size.sum() + 1 / np.count_nonzero(size)
    return float(np.clip(1 - share_of_samples - 2 * standard_error, 0, 1))
