"""Which samples to measure on a new instrument, and what each further one is worth."""

import numpy as np
import pandas as pd

from twoviews.calibration.errors import Errors
from twoviews.calibration.search import Search
from twoviews.calibration.spaces import mean_slope, spaces
from twoviews.calibration.stack import Stack
from twoviews.tables.preprocess import Preprocess

_CANDIDATES = 1000


def spanning(Z: np.ndarray, most: int) -> np.ndarray:
    """Positions of rows, in order: each explains most of the variation that those before it leave.

    The most distant rows, which Kennard and Stone would take, are often the odd ones.
    """
    Z = Z - Z.mean(axis=0)
    K = Z @ Z.T
    chosen: list[int] = []
    size = np.trace(K) / len(K) or 1.0
    K += size  # the offset between instruments is to be learned too
    for _ in range(min(most, len(K))):
        noisy = np.diag(K) + 0.01 * size
        gains = np.einsum("ij,ij->i", K, K) / noisy
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        K -= np.outer(K[best], K[best] / noisy[best])
    return np.array(chosen)


class Standards:
    """In the pretreatment that has most weight for a target."""

    def __init__(self, search: Search, pretreatments: list[Preprocess]) -> None:
        self.search, self.rows, self.home = search, search.rows, search.rows.batch == search.errors[0].home
        shares = np.bincount([setting.number for setting in search.settings], search.weights().sum(axis=1))
        self.number, self.share = int(shares.argmax()), shares.max()
        self.pretreatment = pretreatments[self.number]

    def best(self, most: int, among: np.ndarray) -> np.ndarray:
        """A row of each of the best items, of those that have one of the rows `among` in the home batch."""
        rows = np.flatnonzero(self.home & among)
        rows = rows[~pd.Series(self.rows.design.keys[rows]).duplicated()]
        rows = rows[:: 1 + len(rows) // _CANDIDATES]
        return rows[spanning(self.pretreatment.transform_chunk(self.rows.X[rows]), most)]

    def curve(self) -> tuple[list[int], np.ndarray] | None:
        """Numbers of standards, and for each the RMSEP of every batch if only the best so many were measured there.

        All the standards are predicted, each by fits without its item. None if there are fewer than 4.
        """
        rows, keys = self.rows, self.rows.design.keys
        at_home, away = np.isin(keys, keys[self.home]), np.isin(keys, keys[~self.home])
        if (n := len(np.unique(keys[at_home & away]))) < 4:
            return None
        order, part = keys[self.best(64, away)], np.flatnonzero(at_home)
        counts = [count for count in (0, 1, 2, 4, 8, 16, 32) if count < min(n, 64) * 0.8] + [len(order)]
        y, batch = self.search.y[part], rows.batch[part]
        both = list(spaces(self.number, self.pretreatment.transform_chunk(rows.X), rows.landmarks, rows.spectra))
        scored, found = Errors.of(keys[part], batch, y, rows.n_batches), []
        for count in counts:
            heard = (self.home | np.isin(keys, order[:count]))[part]
            stack = Stack.of(rows.design[part], y, ~heard)
            predicted = np.hstack([fit.held_out() for space in both for fit in stack.fits(space, part, [(1, 1)])])
            errors = Errors.of(keys[part][heard], batch[heard], y[heard], rows.n_batches)
            found.append(scored.by_batch((errors.weigh(errors.loss(predicted[heard])) @ predicted)[:, None])[:, 0])
        return counts, np.sqrt(found)

    def slopes(self) -> np.ndarray:
        """The coefficients of that pretreatment's models, features × columns; of the curved ones, their mean slope."""
        landmarks = self.pretreatment.transform_chunk(self.rows.X[self.rows.landmarks])
        own = [(width, c[:-1]) for (number, width), c in self.search.members().items() if number == self.number]
        return (
            np.sum([c if width is None else mean_slope(landmarks, width, c) for width, c in own], axis=0) / self.share
        )
