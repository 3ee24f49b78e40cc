"""From rows and their batches to a linear map, its offsets, and the check that chose how far to go.

Everything is learned from a sample that favours no batch, on its leading principal axes. So the cost is one pass over
the rows, whatever their number.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from twoviews.integration.batches import Batches
from twoviews.integration.check import Check, Score
from twoviews.integration.matching import Matching, compared_rows, covariance, match, scatter
from twoviews.integration.offsets import Offsets, next_round
from twoviews.linear.stream import Stream, check_finite, dense

SAMPLE_VALUES, MOST_ROWS = 2**25, 20_000
# The weight in Γ of the differences between matched rows, which rises as the batches' populations agree.
PAIRS, AGREEMENT = (0.1, 0.5), (0.8, 1.0)
RELIABLE = 100  # rows of a batch. Among fewer, neighbours are far apart even where a component is real
MOST_ROUNDS = 3
WORTH = 0.01  # a further step must gain this much more in mixing than it loses of the neighbourhoods
MIXED = 0.97  # batches that mix this well as they are have no effect to take out


@dataclass(frozen=True)
class Axes:
    """A sample of the rows, and its coordinates U on its leading principal axes V."""

    positions: np.ndarray
    centred: np.ndarray
    mean: np.ndarray
    V: np.ndarray
    U: np.ndarray
    variances: np.ndarray  # of each feature

    @classmethod
    def of(cls, stream: Stream, batches: Batches, count: int, seed: int) -> "Axes":
        budget = int(np.clip(SAMPLE_VALUES // stream.n_features, 1000, MOST_ROWS))
        sizes = np.sort(np.bincount(batches.group))
        most = np.max((budget - np.r_[0, sizes[:-1].cumsum()]) // np.arange(len(sizes), 0, -1))
        positions = batches.sample(max(most, 30), seed)
        X = None
        for place, raw in stream.chunks():
            first, last = np.searchsorted(positions, [place.start, place.stop])
            if last > first:
                rows = stream.prepare(
                    (raw if hasattr(raw, "tocsr") else np.asarray(raw))[positions[first:last] - place.start]
                )
                X = np.empty((len(positions), stream.n_features), rows.dtype) if X is None else X
                X[first:last] = dense(rows)
        assert X is not None
        check_finite(X, positions)
        X -= (mean := X.mean(axis=0, dtype=np.float64).astype(X.dtype))
        _, lengths, V = randomized_svd(X, min(count, *X.shape), n_iter=3, random_state=seed)
        real = lengths > lengths[0] * 30 * np.finfo(X.dtype).eps
        variances = np.einsum("ij,ij->j", X, X, dtype=np.float64) / len(X)
        return cls(positions, X, mean, V[real].astype(float), (X @ V[real].T).astype(float), variances)


@dataclass(frozen=True)
class Nuisance:
    """What the matching has found, in the coordinates of the axes."""

    batches: Batches  # of the sampled rows
    compared: np.ndarray  # those of them that were matched
    matching: Matching
    shared: np.ndarray  # those whose population another batch holds
    corrected: np.ndarray
    gamma: np.ndarray
    noise: float  # the mean variance of a feature, once the batches are shifted

    @classmethod
    def of(cls, axes: Axes, batches: Batches, k: int, neighbours: int, seed: int) -> "Nuisance":
        U, batches = axes.U, batches[axes.positions]
        compared, total, d = compared_rows(batches, seed), axes.variances.sum(), len(axes.variances)

        def noise(moves: np.ndarray) -> float:
            return max(total - U.var(axis=0).sum() + (U - moves).var(axis=0).sum(), 1e-9 * total) / d

        means = np.array([U[own].mean(axis=0) for own in batches.members])[batches.group]
        matching = match(U[compared], batches[compared], min(max(k, 10), U.shape[1]), noise(means), neighbours)
        batches = replace(batches, side=matching.batches.side)
        Y = U - batches.moves(matching.shift)
        shared = matching.shared_among(Y @ matching.view, batches, compared)
        corrected, _ = next_round(Y, batches, shared, seed, Y @ matching.view)
        weight = np.interp(matching.agreement, AGREEMENT, PAIRS)
        gamma = covariance(U - corrected) + weight * scatter(corrected[compared], matching.pairs)
        return cls(batches, compared, matching, shared, corrected, gamma, noise(U - Y))

    def reliability(self, W: np.ndarray) -> np.ndarray:
        """For each row of W, the share of its variance on which neighbours agree."""
        Z = self.corrected[self.compared] @ W.T
        share = 1 - np.diag(scatter(Z, self.matching.near)) / np.maximum(Z.var(axis=0), 1e-300)
        return np.clip(share, 0.01, 1) ** min(np.median(np.bincount(self.batches.group)) / RELIABLE, 1)


@dataclass(frozen=True)
class Ladder:
    """Ever harder corrections with their scores: none, the linear map with each batch's shift, then local rounds."""

    scores: list[Score]
    chosen: int
    Z: np.ndarray  # the sample at that step
    offsets: Offsets | None


def climb(axes: Axes, found: Nuisance, linear: np.ndarray, W: np.ndarray, columns: list[str], seed: int) -> Ladder:
    """`linear` is the sample under the linear map, which is W on the axes."""
    before, batches = axes.U[:, : len(W)], found.batches
    check, shift = Check(before[found.compared], found.matching, seed), found.matching.shift @ W.T
    steps: list[np.ndarray] = [before, linear - batches.moves(shift)]
    scores = [check(Z[found.compared]) for Z in steps]
    rounds: list[Any] = []
    if scores[0].mixing >= MIXED:
        return Ladder(scores, 0, before, None)
    chosen = 1
    while chosen == len(steps) - 1 and len(rounds) < MOST_ROUNDS:
        Z, another = next_round(steps[-1], batches, found.shared, seed + len(steps))
        steps, rounds, scores = [*steps, Z], [*rounds, another], [*scores, check(Z[found.compared])]
        chosen += sum(scores[-1]) > sum(scores[-2]) + WORTH
    return Ladder(scores, chosen, steps[chosen], Offsets.of(columns, batches, shift, rounds[: chosen - 1]))
