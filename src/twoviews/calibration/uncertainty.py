"""Each row's own uncertainty: it grows with the level, with the leverage, and with the disagreement between models.

A row's scale is √(level² × (1 + leverage) + DISAGREEMENT × the variance between the models), where the level is a line
through the sizes of the held-out errors against the prediction. The 95% interval is a multiple of that scale, which
each batch's held-out errors give.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtrit

from twoviews.calibration.errors import Errors

DISAGREEMENT = 4.0  # the models share their data, so they differ from each other about half as much as from the truth
LOWEST_LEVEL = 0.25  # of the mean level, so that the line never promises a perfect prediction
FAR = 1.5  # times the inflation that 99% of the held-out rows stay within
_PRIOR = 2  # how many items the error of all batches counts for in each one's interval


@dataclass(frozen=True)
class Estimates:
    """What the average of the models says of some rows."""

    scores: np.ndarray  # rows × columns
    variance: np.ndarray  # between the models
    leverage: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate(each) for each in zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: np.ndarray) -> "Estimates":
        return Estimates(self.scores[rows], self.variance[rows], self.leverage[rows])


@dataclass(frozen=True)
class Uncertainty:
    level_line: np.ndarray  # intercept and slope, against the prediction
    lowest_level: float
    usual_inflation: float
    inflation_limit: float
    multiples: np.ndarray  # from scale to half the interval: for each batch, and last for a new one
    untested: np.ndarray  # in the same order: whether the error there is unknown

    @classmethod
    def of(cls, held_out: Estimates, y: np.ndarray, errors: Errors) -> Self:
        """From held-out estimates of all the rows. Classes have one level for all predictions."""
        known = ~np.isnan(y[:, 0])
        own = held_out[known]
        sizes = np.linalg.norm(own.scores - y[known], axis=1) / np.sqrt(1 + own.leverage)
        sizes *= np.sqrt(np.pi / 2)  # from a mean absolute error to a standard deviation
        mean_size = max(float(sizes.mean()), 1e-12 * float(np.abs(y[known]).max()))
        slope = 0.0
        if y.shape[1] == 1 and np.ptp(own.scores):
            slope = np.cov(own.scores[:, 0], sizes, bias=True)[0, 1] / own.scores.var()
        line = np.array([mean_size - slope * own.scores[:, 0].mean(), slope])

        shape = cls(line, LOWEST_LEVEL * mean_size, 1.0, np.inf, np.empty(0), np.empty(0))
        usual, highest = np.quantile(shape.inflation(own), [0.5, 0.99], method="lower")
        multiples = _multiples(errors, held_out.scores, shape.scale(held_out))
        return replace(
            shape,
            usual_inflation=float(usual),
            inflation_limit=FAR * float(highest),
            multiples=np.r_[multiples, multiples.max()],
            untested=np.r_[errors.items == 0, False],
        )

    def level(self, predicted: np.ndarray) -> np.ndarray:
        """The error of a prediction of this size, for a row in the middle of the calibration."""
        return np.maximum(self.level_line[0] + self.level_line[1] * predicted, self.lowest_level)

    def inflation(self, estimates: Estimates) -> np.ndarray:
        """How many times its level each row's scale is."""
        level = self.level(estimates.scores[:, 0])
        return np.sqrt(1 + estimates.leverage + DISAGREEMENT * estimates.variance / level**2)

    def scale(self, estimates: Estimates) -> np.ndarray:
        return self.level(estimates.scores[:, 0]) * self.inflation(estimates)

    def distance(self, estimates: Estimates) -> np.ndarray:
        """The inflation in units of its limit."""
        return self.inflation(estimates) / self.inflation_limit

    def tempered(self, estimates: Estimates) -> np.ndarray:
        """Scores of classes, drawn together for a row that is less certain than usual."""
        return estimates.scores / np.maximum(self.inflation(estimates) / self.usual_inflation, 1)[:, None]

    def with_new_batch(self, estimates: Estimates, y: np.ndarray, n_batches: int) -> Self:
        """With the multiple for a new batch, from estimates by fits that lacked their rows' batch.

        A batch's rows err together, so each batch gives one degree of freedom.
        """
        errors = np.linalg.norm(estimates.scores - y, axis=1) / self.scale(estimates)
        multiple = max(float(t_multiple(np.mean(errors**2), n_batches)), self.multiples[-1])
        return replace(self, multiples=np.r_[self.multiples[:-1], multiple])

    def recalibrated(self, estimates: Estimates, multiple: float, widening: float) -> Self:
        """For an instrument whose rows are like these, and need this multiple.

        Its rows may be further from the calibration than usual. So few of them can be lucky, so the interval is at
        least `widening` times as wide as it was.
        """
        growth = max(float(np.median(self.inflation(estimates))) / self.usual_inflation, 1.0)
        return replace(
            self,
            usual_inflation=growth * self.usual_inflation,
            inflation_limit=growth * self.inflation_limit,
            multiples=np.full(2, max(multiple, widening * self.multiples.min() / growth)),
            untested=np.zeros(2, bool),
        )

    def for_one_batch(self) -> Self:
        """With one batch, which takes the widest interval of those that it had."""
        return replace(self, multiples=np.r_[self.multiples[:-1].max(), self.multiples[-1]], untested=np.zeros(2, bool))

    def usual_error(self, predicted: float) -> float:
        """The standard error of such a prediction for a usual row, in the batch that is predicted best."""
        return float(self.level(np.array(predicted)) * self.usual_inflation * self.multiples.min() / 2)


def t_multiple(mean_square: np.ndarray | float, degrees_of_freedom: np.ndarray | float) -> np.ndarray:
    """Half a 95% interval for errors of this mean square, by Student's t."""
    return stdtrit(degrees_of_freedom, 0.975) * np.sqrt(mean_square)


def _multiples(errors: Errors, scores: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """For each batch. One with no known error takes the widest."""
    n = errors.items
    own = errors.by_batch(scores[:, None], scale)[:, 0]
    pooled = (n * own + _PRIOR * errors.loss(scores[:, None], scale)) / (n + _PRIOR)
    multiples = t_multiple(pooled, np.minimum(n + _PRIOR, n.sum()))
    return np.where(n > 0, multiples, np.nanmax(multiples))
