"""Which samples to measure on a new instrument, and what each further one is worth."""

import numpy as np
import pandas as pd

from twoviews.calibration.errors import Errors
from twoviews.calibration.kernels import Space
from twoviews.calibration.outcome import Outcome
from twoviews.calibration.pool import weigh
from twoviews.calibration.stack import Stack, Strength

_CANDIDATES = 1000
_MOST_DRAWN = 64  # standards in the curve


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
        best = int(gains.argmax())
        chosen.append(best)
        K -= np.outer(K[best], K[best] / noisy[best])
    return np.array(chosen)


class Standards:
    """Judged in the pretreatment that has most weight for a target."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.rows = outcome.rows
        self.at_home = self.rows.batch == outcome.errors.home
        members = outcome.predictor.ensemble.members
        shares = np.bincount([each.kernel.pretreatment for each in members], [each.weights.sum() for each in members])
        self.share = float(shares.max())
        self.candidate = outcome.candidates[shares.argmax()]
        self._members = [each for each in members if each.kernel.pretreatment == shares.argmax()]

    def best(self, most: int, among: np.ndarray) -> np.ndarray:
        """A row of each of the best items, of those that have one of the rows `among` in the home batch."""
        positions = np.flatnonzero(self.at_home & among)
        if not len(positions):
            return positions
        positions = positions[~pd.Series(self.rows.item[positions]).duplicated()][:_CANDIDATES]
        return positions[spanning(self.candidate.pretreatment.transform_chunk(self.rows.X[positions]), most)]

    def curve(self) -> tuple[list[int], np.ndarray] | None:
        """Numbers of standards, and for each the RMSEP of every batch if only the best so many were measured there.

        All the standards are predicted, each by fits without its item. None if there are fewer than 4.
        """
        rows, y = self.rows, self.outcome.target.y
        known_at_home = np.isin(rows.item, rows.item[self.at_home])
        known_away = np.isin(rows.item, rows.item[~self.at_home])
        if len(np.unique(rows.item[known_at_home & known_away])) < 4:
            return None
        order = rows.item[self.best(_MOST_DRAWN, known_away)]
        counts = [count for count in (0, 1, 2, 4, 8, 16, 32) if count < 0.8 * len(order)] + [len(order)]
        pretreated = self.candidate.pretreatment.transform_chunk(rows.with_views)
        heaviest = sorted(self._members, key=lambda member: -member.weights.sum())[:2]
        spaces = [Space(member.kernel, pretreated, rows.landmarks, rows.spectra) for member in heaviest]

        strength = Strength(gain=self.candidate.gain)
        scored = Errors.of(rows, y, known_at_home)
        mean_squares = []
        for count in counts:
            measured = self.at_home | np.isin(rows.item, order[:count])
            stack = Stack.of(rows, y, np.flatnonzero(measured))
            predicted = np.hstack([stack.fit(space, strength).held_out(np.arange(len(rows)))[0] for space in spaces])
            errors = Errors.of(rows, y, measured)
            averaged = weigh(errors.loss(predicted), errors.effective_count) @ predicted
            mean_squares.append(scored.by_batch(averaged[:, None])[:, 0])
        return counts, np.sqrt(mean_squares)

    def slopes(self) -> np.ndarray:
        """The coefficients of that pretreatment's models, features × columns.

        A curved model counts with its mean slope, and one of the square root with its slope at the mean.
        """
        rows = self.rows
        landmarks = self.candidate.pretreatment.transform_chunk(rows.with_views[rows.landmarks])
        slopes = np.zeros((rows.X.shape[1], self.outcome.target.y.shape[1]))
        for member in self._members:
            kernel = member.kernel
            weights = member.weights * np.where(member.rooted, 2 * member.intercepts[:, 0], 1)
            slopes[kernel.start : kernel.stop] += kernel.mean_slope(
                kernel.points(landmarks), weights @ member.coefficients
            )
        return slopes / self.share
