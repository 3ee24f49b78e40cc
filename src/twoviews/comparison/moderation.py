"""Variances that borrow strength across features, by empirical Bayes (Smyth 2004, sections 3 and 6.2)."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

_LEAST_SHARE = 1e-5  # of the median variance, so that a few which are all but 0 do not set the prior


@dataclass(frozen=True)
class Prior:
    """The features' true variances are `variance` × `freedom` / χ², with that many degrees of freedom."""

    variance: float
    freedom: float  # infinite if the variances differ no more than chance makes them

    @classmethod
    def of(cls, variance: np.ndarray, freedom: np.ndarray) -> "Prior":
        """Matches the mean and the variance of the logarithms of the features' sample variances."""
        known = (freedom > 0) & (variance > 0)
        if known.sum() < 3:
            return cls(0.0, 0.0)
        variance = np.maximum(variance[known], _LEAST_SHARE * np.median(variance[known]))
        half = freedom[known] / 2
        logs = np.log(variance) - special.digamma(half) + np.log(half)
        excess = logs.var(ddof=1) - special.polygamma(1, half).mean()
        if excess <= special.polygamma(1, 1e8):
            return cls(float(variance.mean()), np.inf)
        prior_half = optimize.brentq(lambda x: special.polygamma(1, x) - excess, 1e-8, 1e8)
        return cls(float(np.exp(logs.mean() + special.digamma(prior_half) - np.log(prior_half))), 2 * prior_half)

    def moderated(self, variance: np.ndarray, freedom: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's posterior variance and its degrees of freedom, which are at most those of all features."""
        total = np.minimum(freedom + self.freedom, freedom.sum())
        if np.isinf(self.freedom):
            return np.full(len(variance), self.variance), total
        squares = np.nan_to_num(variance) * freedom + self.variance * self.freedom
        return squares / np.where(total > 0, freedom + self.freedom, np.nan), total
