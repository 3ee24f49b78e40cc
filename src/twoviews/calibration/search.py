"""Try every pretreatment, shape, α and λ, and average the models by their errors on held-out items.

An error of that average on the same items would flatter it. So the search is repeated without each third of the items,
and an item's honest prediction takes its weights from the search that lacked it, and its models from fits that did.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from twoviews.calibration import pls
from twoviews.calibration.errors import Errors
from twoviews.calibration.spaces import Space, spaces
from twoviews.calibration.stack import OTHER, REPLICATE, RIDGES, Stack
from twoviews.core.progress import progress
from twoviews.linear.keys import RowKeys
from twoviews.tables.preprocess import Preprocess

THIRDS = 3
EXACT = 1000  # rows, beyond which the choice for the honest error is made on a sample
COSTLY = 1500  # dimensions, beyond which a decomposition takes seconds, and only α = 1 is tried


@dataclass
class Rows:
    """What is calibrated on."""

    X: np.ndarray
    design: RowKeys
    batch: np.ndarray  # codes from 0
    n_batches: int
    spectra: bool
    seed: int

    @cached_property
    def landmarks(self) -> np.ndarray:
        """Up to a limit all rows. Of more, a sample: spectra are smooth, so for them a small one is enough."""
        n = len(self.X)
        exact, sample = (200, np.clip(n // 5, 100, 500)) if self.spectra else (EXACT, 500)
        shuffled = np.random.default_rng(self.seed).permutation(n)
        place = pd.Series(shuffled).groupby(self.batch).rank().to_numpy()
        return np.sort(np.lexsort([shuffled, place])[: n if n <= exact else sample])

    def turns(self, known: np.ndarray) -> np.ndarray:
        """Each row's item's place in a random order that keeps like items together, to be dealt out in turn."""
        keys, item = np.unique(self.design.keys, return_inverse=True)
        rarest = pd.Series(np.bincount(self.batch)[self.batch] * self.n_batches + self.batch).groupby(item).min()
        shuffled = np.random.default_rng(self.seed).permutation(len(keys))
        return np.argsort(np.lexsort([shuffled, rarest, np.bincount(item, known) == 0]))[item]


@dataclass(frozen=True)
class Setting:
    number: int  # of the pretreatment
    width: float | None  # None if straight
    alpha: float
    others: float  # the weight of the sources other than replicates, as a share of α
    shrinkages: np.ndarray  # the λ of its models


@dataclass
class Search:
    """For one target: `y` is rows × columns, the same for all rows of an item, and NaN where it has no value."""

    rows: Rows
    y: np.ndarray
    settings: list[Setting] = field(default_factory=list)

    def __post_init__(self) -> None:
        rows = self.rows
        turn = rows.turns(~np.isnan(self.y[:, 0]))
        self.third, self.fold = turn % THIRDS, turn % pls.FOLDS
        self.parts = [np.arange(len(turn)), *(self._without(third, turn) for third in range(THIRDS))]
        self.stacks = [Stack.of(rows.design[part], self.y[part]) for part in self.parts]
        self.errors = [Errors.of(rows.design.keys[p], rows.batch[p], self.y[p], rows.n_batches) for p in self.parts]
        self._ours, self._theirs = _Tried(self), _Tried(self)
        self._coefficients: list[np.ndarray] = []

    def add(self, space: Space) -> None:
        """Try the settings of one space."""
        whole = self.stacks[0]
        affordable = min(space.rows.shape) <= COSTLY
        alphas = [0.5, 2.0] if space.width is None and REPLICATE in whole.kind and affordable else [1.0]
        # Batch means and the like may hold signal too, so they are also tried at a tenth.
        strengths = list(product(alphas, [1.0, 0.1] if OTHER in whole.kind else [1.0]))
        centre = whole.h**2 @ whole.Q @ space.values
        paths = [s.fits(space, part, strengths) for s, part in zip(self.stacks, self.parts, strict=True)]
        for (alpha, others), *fits in zip(strengths, *paths, strict=True):
            self._ours.add([fit.held_out() for fit in fits])
            slopes = space.coefficients(fits[0].duals())
            intercepts = np.tile(whole.y_mean, len(RIDGES)) - centre @ slopes
            self._coefficients.append(np.vstack([slopes, intercepts]).reshape(-1, len(RIDGES), self.y.shape[1]))
            shrinkages = fits[0].ridges / (fits[0].unit or 1) * self.rows.X.shape[1] / np.count_nonzero(whole.h)
            self.settings.append(Setting(space.number, space.width, alpha, others, shrinkages))
        if space.width is None:
            theirs = pls.held_out(space, self.y, self.fold, self.parts)
            if (n_classes := self.y.shape[1]) > 1:  # squared errors would choose too few components to classify
                theirs = [np.eye(n_classes)[path.argmax(axis=2)] for path in theirs]
            self._theirs.add(theirs)

    def weights(self, part: int = 0) -> np.ndarray:
        """Settings × ridges."""
        return self.errors[0].weigh(np.array(self._ours.losses[part]))

    def honest(self) -> np.ndarray:
        """Rows × columns. Neither a row's models nor their weights have seen its item."""
        return self._ours.mixed([self.weights(1 + third) for third in range(THIRDS)])

    def honest_pls(self) -> np.ndarray:
        losses = [np.array(each) for each in self._theirs.losses[1:]]
        return self._theirs.mixed(
            [1.0 * (np.arange(each.size) == each.argmin()).reshape(each.shape) for each in losses]
        )

    def members(self) -> dict[tuple[int, float | None], np.ndarray]:
        """The average model: for each space, the coefficients and in the last row the intercept."""
        found: dict[tuple[int, float | None], np.ndarray] = {}
        for setting, weights, coefficients in zip(self.settings, self.weights(), self._coefficients, strict=True):
            space = setting.number, setting.width
            found[space] = found.get(space, 0) + weights @ coefficients
        return found

    def _without(self, third: int, turn: np.ndarray) -> np.ndarray:
        """The rows of the other items. Of many, a sample in which small batches stay whole."""
        rows = np.flatnonzero(self.third != third)
        if len(rows) <= EXACT:
            return rows
        kind = 2 * self.rows.batch[rows] + np.isnan(self.y[rows, 0])
        place = pd.Series(turn[rows]).groupby(kind).rank(method="dense").groupby(turn[rows]).transform("min")
        return rows[place <= max(np.sort(place)[EXACT], 10)]


class _Tried:
    """Held-out predictions of a family of models for all rows, and their losses within each part."""

    def __init__(self, search: Search) -> None:
        self.errors, self.third = search.errors, search.third
        self.predicted: list[np.ndarray] = []
        self.losses: list[list[np.ndarray]] = [[] for _ in search.parts]

    def add(self, predicted: list[np.ndarray]) -> None:
        self.predicted.append(predicted[0])
        for losses, errors, each in zip(self.losses, self.errors, predicted, strict=True):
            losses.append(errors.loss(each))

    def mixed(self, weights: list[np.ndarray]) -> np.ndarray:
        own = np.array(weights)[self.third]
        return np.sum([np.einsum("ij,ijk->ik", own[:, i], each) for i, each in enumerate(self.predicted)], axis=0)


def search(rows: Rows, pretreatments: Sequence[Preprocess], targets: Sequence[np.ndarray]) -> list[Search]:
    searches = [Search(rows, y) for y in targets]
    with progress("Calibrating", 2 * len(pretreatments) * len(searches)) as advance:
        for number, pretreatment in enumerate(pretreatments):
            for space in spaces(number, pretreatment.transform_chunk(rows.X), rows.landmarks, rows.spectra):
                for each in searches:
                    each.add(space)
                    advance(1)
    return searches
