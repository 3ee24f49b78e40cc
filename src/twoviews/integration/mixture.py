"""Soft clusters in which each batch has its own proportions, and what they say of the batches' composition."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from twoviews.integration.batches import Batches
from twoviews.integration.clusters import Clusters
from twoviews.integration.evidence import Evidence, covariance

VIEW = 20  # the dimensions in which rows are clustered
DISCOUNT = 9.0  # the weight in Γ, for that view, of the moves so far: what is left of an effect lies along them too
PSEUDO_ROWS = 1.0  # that every batch is taken to have in an average cluster
STEPS = 8  # of a random walk between overlapping clusters, which so covers a population
MARGIN = 2.0  # times the divergence that chance gives, which is added: a small batch's proportions are in doubt
HIDDEN = 0.35  # states too faint to stand out vary by this share of the noise, along every axis


@dataclass(frozen=True)
class Mixture:
    """Soft clusters of the rows as they now lie, and what each group holds of them."""

    clusters: Clusters
    log_proportions: np.ndarray  # terms × clusters
    weights: np.ndarray  # rows × clusters
    counts: np.ndarray  # groups × clusters
    means: np.ndarray  # groups × clusters × axes
    variance: np.ndarray  # along each axis, within a group and a cluster
    population: np.ndarray  # clusters × axes: the variance of the states that a cluster is connected with
    continuity: float  # the share of the signal that lies within populations, and not between them
    divergence: float  # χ² per row, between the batches' proportions and their side's
    view: np.ndarray  # axes × dimensions, in which the clusters lie

    @property
    def shares(self) -> np.ndarray:
        return self.counts.sum(axis=0) / self.counts.sum()

    def company(self, batches: Batches) -> np.ndarray:
        """For each group, the share of the rows in its clusters that are of other groups."""
        others = 1 - self.counts / batches.side_totals(self.counts)
        return (self.counts * others).sum(axis=1) / self.counts.sum(axis=1)

    @classmethod
    def centred(cls, raw: np.ndarray, batches: Batches, evidence: Evidence, seed: int) -> "Mixture":
        """With every group's mean taken out. If that leaves like proportions, a shift alone explains the batches."""
        means = evidence.means[batches.group]
        return cls.of(raw - means, means, batches, evidence.noise, seed, same=True)

    @classmethod
    def of(
        cls, rows: np.ndarray, moves: np.ndarray, batches: Batches, noise: float, seed: int, same: bool
    ) -> "Mixture":
        """`rows` have had their `moves` taken out. With `same`, all batches are taken to have the same proportions."""
        view = _view(rows, moves, noise)
        Z = rows @ view
        clusters = Clusters.of(Z, seed)
        weights = clusters.weights(Z)
        overlap = weights.T @ weights
        walk = np.linalg.matrix_power(overlap / np.maximum(overlap.sum(axis=1, keepdims=True), 1e-300), STEPS)
        divergence = _divergence(weights, batches)

        log_proportions = np.zeros((len(batches.keys), weights.shape[1]))
        for _ in range(0 if same else 3):
            log_proportions = _log_proportions(batches.counts(weights), batches)
            weights = clusters.weights(Z, (batches.design @ log_proportions)[batches.group])

        counts = batches.counts(weights) + 1e-9
        means = batches.sums(weights, rows) / counts[:, :, None]
        explained = np.einsum("gc,gcj->j", counts, means**2)
        variance = np.maximum(((rows**2).sum(axis=0) - explained) / len(rows), 1e-6 * rows.var(axis=0).mean())
        noise = float(np.median(variance))
        centres = np.einsum("gc,gcj->cj", counts, means) / counts.sum(axis=0)[:, None]
        population = np.maximum(walk @ centres**2 - (walk @ centres) ** 2 + variance - noise, 0)
        signal = np.maximum(rows.var(axis=0) - noise, 0).sum()
        continuity = min(float((counts.sum(axis=0) @ population).sum() / len(rows) / max(signal, 1e-300)), 1.0)
        population += HIDDEN * noise
        return cls(
            clusters, log_proportions, weights, counts, means, variance, population, continuity, divergence, view
        )


def _divergence(weights: np.ndarray, batches: Batches) -> float:
    counts, sizes = batches.counts(weights), batches.sizes[:, None]
    totals = batches.side_totals(counts)
    share = sizes / np.maximum(batches.side_totals(sizes), 1)
    due = totals * share
    by_chance = batches.side_totals(batches.counts(weights**2)) * share * (1 - share)
    return float((((counts - due) ** 2 + MARGIN * by_chance) / np.maximum(due, 1e-9)).sum() / len(weights))


def _log_proportions(counts: np.ndarray, batches: Batches) -> np.ndarray:
    """Terms × clusters. Only the finest terms have any: the logarithm of their share of each cluster, less its mean."""
    totals = counts.sum(axis=0) + 1e-9
    finest = batches.terms[:, -1]
    log_proportions = np.zeros((len(batches.keys), counts.shape[1]))
    for term in np.unique(finest[finest >= 0]):
        own = counts[finest == term].sum(axis=0)
        log_proportions[term] = np.log(own / totals + PSEUDO_ROWS / totals.mean())
    return log_proportions


def _view(corrected: np.ndarray, moves: np.ndarray, noise: float) -> np.ndarray:
    """Axes × dimensions: the joint embedding of the corrected rows, with their moves as Γ."""
    gamma = DISCOUNT * covariance(moves)
    sigma = gamma + (noise + 1e-12 * np.trace(gamma)) * np.eye(len(gamma))
    view = linalg.eigh(covariance(corrected), sigma)[1][:, : -VIEW - 1 : -1]
    return view / np.sqrt((view**2).sum() / view.shape[1])
