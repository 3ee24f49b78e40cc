"""New batches, placed on fitted rows that stay where they are."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors

from twoviews.core.storage import Storable
from twoviews.integration.batches import Batches
from twoviews.integration.matching import compared_rows, covariance, match
from twoviews.integration.offsets import Offsets, next_round

NEIGHBOURS = 15
MOST_ROWS = 20_000  # of the reference, and of a new batch to learn its offsets from
MOST_CLASSES = 500
ROUNDS, ROWS_A_CLUSTER = 4, 25  # more and finer than in a fit, as no linear map takes out a new batch's effect
EXTRA = 10  # components of what the embedding leaves
FAR = 1.6  # times the distance between the reference's own neighbours


class Reference(Storable, BaseEstimator):
    """A sample of the fitted rows.

    Attributes
    ----------
    positions_, embedding_ : which rows, and where they lie.
    sides_ : the same number for rows whose batches were corrected towards each other.
    labels_ : for each column of classes, their names and each row's code, which is −1 for none.
    """

    positions_: np.ndarray
    embedding_: np.ndarray
    sides_: np.ndarray
    labels_: dict[str, tuple[np.ndarray, np.ndarray]]

    @staticmethod
    def chosen(n_rows: int) -> np.ndarray:
        return np.sort(np.random.default_rng(0).permutation(n_rows)[:MOST_ROWS])

    @classmethod
    def of(cls, positions: np.ndarray, Z: np.ndarray, columns: pd.DataFrame, sides: np.ndarray | None) -> Self:
        reference = cls()
        reference.positions_, reference.embedding_, reference.labels_ = positions, Z.astype(np.float32), {}
        reference.sides_ = np.zeros(len(Z), np.int16) if sides is None else sides[positions].astype(np.int16)
        reference.label(columns)
        return reference

    def label(self, columns: pd.DataFrame) -> None:
        """Take those of the fitted rows' columns that hold classes, and not ids or measurements."""
        for name, column in columns.iloc[self.positions_].items():
            codes, classes = pd.factorize(column.astype("string").replace("", None))
            if 0 < len(classes) <= min(MOST_CLASSES, len(codes) // 2):
                self.labels_[str(name)] = np.asarray(classes, object), codes.astype(np.int16)

    def place(self, Z: np.ndarray, left: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """One new batch's corrected rows, and whether the reference holds each one's population.

        `left` is what the embedding leaves of each row, in any orthonormal basis. A new kind of row shows there.
        None if the batch cannot be told from the populations in it. Each side of the reference still has a batch
        effect of its own, so a row goes to the nearest side that holds its population.
        """
        extra = _structure(left) if left.size else left
        tries = [_placed(Z, extra, self.embedding_[self.sides_ == side]) for side in np.unique(self.sides_)]
        if not any(tries):
            return None
        placed, shared = map(np.array, zip(*filter(None, tries), strict=True))
        best = np.lexsort((((placed - Z) ** 2).sum(axis=2), ~shared), axis=0)[0], np.arange(len(Z))
        return placed[best], shared[best]

    def compare(self, Z: np.ndarray, label: str | None) -> pd.DataFrame:
        """Whether each corrected row is `far` from the reference, and with a label its neighbours' vote."""
        count = min(NEIGHBOURS, len(self.embedding_) - 1)
        index = NearestNeighbors(n_neighbors=count).fit(self.embedding_)
        distances, near = index.kneighbors(Z)
        usual = index.kneighbors()[0].mean(axis=1)[near].mean(axis=1)
        found = pd.DataFrame({"far": distances.mean(axis=1) > FAR * usual})
        if label is None:
            return found
        classes, codes = self.labels_[label]
        if (codes < 0).any():
            index = NearestNeighbors(n_neighbors=min(count, (codes >= 0).sum())).fit(self.embedding_[codes >= 0])
            near, codes = index.kneighbors(Z, return_distance=False), codes[codes >= 0]
        votes = codes[near]
        support = sum(votes == votes[:, [j]] for j in range(votes.shape[1]))
        best = np.arange(len(Z)), np.argmax(support, axis=1)  # the nearest neighbour settles a tie
        predicted = pd.Categorical.from_codes(votes[best], classes)
        return found.assign(predicted=predicted, confidence=np.asarray(support)[best] / votes.shape[1])


def _structure(left: np.ndarray) -> np.ndarray:
    """The first principal components, each weighted by how far it stands above the last, which is taken for noise."""
    variances, V = np.linalg.eigh(covariance(left))
    variances, V = np.maximum(variances[-EXTRA:], 1e-300), V[:, -EXTRA:]
    return (left - left.mean(axis=0)) @ V * (1 - variances[0] / variances)


def _placed(Z: np.ndarray, extra: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Match and offset as in a fit, with a design under which only the new rows move."""
    (n, k), learned = fixed.shape, Reference.chosen(len(Z))
    both = np.vstack([fixed, Z[learned]]).astype(float)
    one_batch = pd.DataFrame({"batch": np.zeros(len(Z), int)})
    group, design = (np.arange(len(both)) >= n).astype(int), np.array([[0.0], [1.0]])
    batches = replace(Batches.of(one_batch), group=group, design=design, side=np.zeros(2, int))
    compared, noise = compared_rows(batches, 0), both.var(axis=0).mean()
    # A wrong match cannot bend the reference, and a new batch's effect is not discounted, so its gaps vary more.
    matching = match(both[compared], batches[compared], k, noise, NEIGHBOURS, wary=False)
    if matching.batches.side.any():
        return None

    # The reference's components fold a new kind of row on to the old ones, so that is looked for beside them too.
    wider = np.hstack([both, np.vstack([np.zeros((n, extra.shape[1])), extra[learned]])])[compared]
    apart = match(wider, batches[compared], wider.shape[1], noise, NEIGHBOURS, wary=False).apart
    angle, radii, shifts = apart[compared >= n].T
    new = (angle > 0.75) | ((radii > 1.4) & (angle > np.where(shifts > 2.5, 0.35, 0.55)))
    new = new[pairwise_distances_argmin(np.hstack([Z, extra]), wider[compared >= n])]

    both, rounds = both - batches.moves(matching.shift), []
    shared = matching.shared_among(both, batches, compared)
    for seed in range(ROUNDS):
        both, another = next_round(both, batches, shared, seed, size=ROWS_A_CLUSTER)
        rounds.append(another)
    return Offsets.of(["batch"], batches, matching.shift, rounds).subtracted(Z, one_batch), ~new
