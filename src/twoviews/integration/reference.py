"""New batches, placed on fitted rows that stay where they are."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.neighbors import NearestNeighbors

from twoviews.core.storage import Storable
from twoviews.integration.batches import Batches
from twoviews.integration.matching import compared_rows, match
from twoviews.integration.offsets import Offsets, next_round

NEIGHBOURS = 15
MOST_ROWS = 20_000  # of the reference, and of a new batch to learn its offsets from
MOST_CLASSES = 500
ROUNDS = 2
FAR = 1.6  # times the distance between the reference's own neighbours


class Reference(Storable, BaseEstimator):
    """A sample of the fitted rows.

    Attributes
    ----------
    positions_, embedding_ : which rows, and where they lie.
    labels_ : for each column of classes, their names and each row's code, which is −1 for none.
    """

    positions_: np.ndarray
    embedding_: np.ndarray
    labels_: dict[str, tuple[np.ndarray, np.ndarray]]

    @staticmethod
    def chosen(n_rows: int) -> np.ndarray:
        return np.sort(np.random.default_rng(0).permutation(n_rows)[:MOST_ROWS])

    @classmethod
    def of(cls, positions: np.ndarray, Z: np.ndarray, columns: pd.DataFrame) -> Self:
        reference = cls()
        reference.positions_, reference.embedding_, reference.labels_ = positions, Z.astype(np.float32), {}
        reference.label(columns)
        return reference

    def label(self, columns: pd.DataFrame) -> None:
        """Take those of the fitted rows' columns that hold classes, and not ids or measurements."""
        for name, column in columns.iloc[self.positions_].items():
            codes, classes = pd.factorize(column.astype("string").replace("", None))
            if 0 < len(classes) <= min(MOST_CLASSES, len(codes) // 2):
                self.labels_[str(name)] = np.asarray(classes, object), codes.astype(np.int16)

    def place(self, Z: np.ndarray, seed: int = 0) -> tuple[np.ndarray, np.ndarray] | None:
        """One new batch's corrected rows, and whether the reference holds each one's population.

        None if the batch cannot be told from the populations in it.
        """
        n, k = self.embedding_.shape
        learned = self.chosen(len(Z))
        both = np.vstack([self.embedding_, Z[learned]]).astype(float)
        group = (np.arange(len(both)) >= n).astype(int)
        alone = Batches.of(whole := pd.DataFrame({"batch": np.zeros(len(Z), int)}))
        batches = replace(alone, group=group, design=np.array([[0.0], [1.0]]), side=np.zeros(2, int))  # only one moves
        compared = compared_rows(batches, seed)
        matching = match(both[compared], batches[compared], k, self.embedding_.var(axis=0).mean(), NEIGHBOURS)
        if matching.batches.side.any():
            return None
        both, rounds = both - batches.moves(matching.shift), []
        shared = matching.shared_among(both, batches, compared)
        for turn in range(ROUNDS):
            both, another = next_round(both, batches, shared, seed + turn)
            rounds.append(another)
        placed = Offsets.of(["batch"], batches, matching.shift, rounds).subtracted(Z, whole)
        if len(learned) == len(Z):
            return placed, shared[n:]
        return placed, shared[n:][NearestNeighbors().fit(both[n:]).kneighbors(placed, 1, False)[:, 0]]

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
