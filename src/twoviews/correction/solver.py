"""The mixed model's equations for a block of features, given its variances.

    y = columns · β + walks + random effects + noise

The Kalman smoother solves the walks exactly, and the few columns follow by their Schur complement. Random effects that
tie distant rows together, those of items and of crossed batches, are solved by conjugate gradients. So the time grows
linearly with the rows and the batches. A missing cell has weight 0.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from twoviews.correction.arrays import ratio
from twoviews.correction.kalman import Smoother, Walks
from twoviews.correction.layout import Layout

FLAT = 1e-8  # the prior precision of a fixed effect, which keeps the equations of an empty feature solvable
# Tolerances of the conjugate gradients, on the squared residual: for tests, and for a curve.
FINE, ROUGH = 1e-8, 1e-5
_MOST_ITERATIONS = 200


@dataclass(frozen=True)
class RandomEffects:
    members: sparse.csr_array  # units × levels
    variances: np.ndarray  # levels × features

    def __getitem__(self, features: slice | np.ndarray) -> "RandomEffects":
        return RandomEffects(self.members, self.variances[:, features])


@dataclass(frozen=True)
class Solution:
    """Posterior means. The last axis is that of the features."""

    effects: np.ndarray  # of the columns
    walks: np.ndarray  # walks × bins
    levels: np.ndarray  # of the random effects
    residuals: np.ndarray  # of the units


class Solver:
    """`weights` is units × features: the precision of each unit's noise."""

    def __init__(self, layout: Layout, walks: Walks, weights: np.ndarray, random: RandomEffects) -> None:
        self.layout = layout
        self.weights = weights
        self.random = random
        self.smoother = Smoother(layout.timeline, walks, layout.binned(weights))

        columns = layout.columns
        self.column_sums = np.array([layout.binned(weights * column[:, None]) for column in columns.T])
        self.column_walks = np.array([self.smoother.means(sums) for sums in self.column_sums])
        products = columns[:, :, None] * columns[:, None, :]
        information = np.tensordot(weights, products, (0, 0))
        information -= np.einsum("pwbf,qwbf->fpq", self.column_sums, self.column_walks)
        self._covariance = np.linalg.inv(information + FLAT * np.eye(columns.shape[1]))

    def solve(self, Y: np.ndarray, tolerance: float = FINE) -> Solution:
        """The fit of units × features."""
        effects, walks, residuals = self._without_random_effects(Y)
        members = self.random.members
        levels = np.zeros(self.random.variances.shape)
        if levels.size:
            levels = self._solve_levels(members.T @ (self.weights * residuals), tolerance)
            effects, walks, residuals = self._without_random_effects(Y - members @ levels)
        return Solution(effects, walks, levels, residuals)

    def covariance(self, wanted: slice) -> np.ndarray:
        """Of some columns' effects, as features × columns × columns, in units of the variance of weight 1."""
        covariance = self._covariance[:, wanted, wanted]
        if not self.random.variances.size:
            return covariance
        # How far each level of the random effects would move each estimate, if it were left out of the model.
        influence = []
        for combination in self._covariance[:, wanted].transpose(1, 2, 0):
            walks = np.einsum("pwbf,pf->wbf", self.column_walks, combination)
            on_units = self.layout.columns @ combination - self.layout.at_units(walks)
            influence.append(self.random.members.T @ (self.weights * on_units))
        solved = [self._solve_levels(each) for each in influence]
        return covariance + np.einsum("plf,qlf->fpq", influence, solved)

    def _without_random_effects(self, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The effects, the walks and the residuals of the model that has only columns and walks."""
        weighted = self.weights * Y
        walks = self.smoother.means(self.layout.binned(weighted))
        scores = self.layout.columns.T @ weighted - np.einsum("pwbf,wbf->pf", self.column_sums, walks)
        effects = np.einsum("fpq,qf->pf", self._covariance, scores)
        walks -= np.einsum("pwbf,pf->wbf", self.column_walks, effects)
        return effects, walks, Y - self.layout.columns @ effects - self.layout.at_units(walks)

    def _solve_levels(self, right: np.ndarray, tolerance: float = FINE) -> np.ndarray:
        """The equations of the random effects, once the columns and walks are eliminated from them."""
        members, prior = self.random.members, 1 / self.random.variances
        diagonal = members.T @ self.weights + prior

        def times(levels: np.ndarray) -> np.ndarray:
            residuals = self._without_random_effects(members @ levels)[2]
            return members.T @ (self.weights * residuals) + prior * levels

        levels = np.zeros(right.shape)
        left = right.copy()
        direction = left / diagonal
        size = first_size = np.einsum("lf,lf->f", left, direction)
        for _ in range(_MOST_ITERATIONS):
            unsolved = size > tolerance * first_size + 1e-20
            if not unsolved.any():
                break
            product = times(direction)
            step = ratio(size * unsolved, np.einsum("lf,lf->f", direction, product))
            levels += step * direction
            left -= step * product
            earlier, size = size, np.einsum("lf,lf->f", left, left / diagonal)
            direction = left / diagonal + ratio(size * unsolved, earlier) * direction
        return levels
