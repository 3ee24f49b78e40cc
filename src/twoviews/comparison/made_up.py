"""The test of the test: groups that are made up, so that every hit is false, and as unbalanced as the real ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import stats

from twoviews.comparison.regression import Regression
from twoviews.comparison.statistics import RATE, q_values
from twoviews.correction.arrays import within
from twoviews.design.coding import codes

TOO_MANY = 0.07  # p-values under 0.05
_FEWEST_ROUNDS = 8
_DRAWS = 100
_LEAST_NEW = 0.25  # the share of a made-up column's variance that the real columns must leave


@dataclass(frozen=True)
class MadeUp:
    p: np.ndarray  # rounds × features
    unbalanced: bool  # False if the design has only one way of being so unbalanced, and the labels were shuffled

    @property
    def false_hits(self) -> np.ndarray:
        """In each round."""
        return np.array([np.count_nonzero(q_values(p) < RATE) for p in self.p])

    @property
    def small_p(self) -> np.ndarray:
        """The share of each round's p-values that lie under 0.05."""
        return (self.p < RATE).sum(axis=1) / np.isfinite(self.p).sum(axis=1).clip(1)

    @property
    def least_small_p(self) -> float:
        """The mean of that share, less two standard errors."""
        return float(self.small_p.mean() - 2 * self.small_p.std(ddof=1) / np.sqrt(len(self.p)))

    def inflation(self, n_contrasts: int, freedom: float) -> float:
        """The factor on the variances at which 5% of these p-values would lie under 0.05. It is 1 unless needed.

        Groups that were merely shuffled are too unlike the real ones to correct those by.
        """
        if self.least_small_p <= TOO_MANY or not self.unbalanced:
            return 1.0
        reached, expected = stats.f.isf([max(np.nanquantile(self.p, RATE), 1e-12), RATE], n_contrasts, freedom)
        return float(reached / expected)


def try_made_up_groups(regression: Regression, test: Callable[[Regression], np.ndarray], rounds: int) -> MadeUp | None:
    """`test` gives each feature's p-value. None if there are too few samples to make up other groups.

    The real groups stay in the model as covariates, so that their effects do not count against the test.
    """
    columns = regression.columns
    real = columns[:, -regression.n_tested :]
    design = regression.model.design
    free_levels = [regression.subject]
    if not design.qc.any():
        free_levels.append(codes(design.finest[regression.first_row]))
    rng = np.random.default_rng(0)
    ways = [
        (True, _moved(regression, rng, whole_blocks=True)),
        (True, _moved(regression, rng, whole_blocks=False)),
        (False, _shuffled(regression.subject, rng)),
    ]
    for unbalanced, sources in ways:
        drawn = (real[source] for source in islice(sources, _DRAWS))
        distinct = {made_up.tobytes(): made_up for made_up in drawn}.values()
        new = (each for each in distinct if all(_is_new(each, columns, level) for level in free_levels))
        usable = list(islice(new, rounds))
        if len(usable) >= _FEWEST_ROUNDS:
            p = np.array([test(regression.testing(made_up)) for made_up in usable])
            return MadeUp(p, unbalanced) if np.isfinite(p).any() else None
    return None


def _moved(regression: Regression, rng: np.random.Generator, whole_blocks: bool) -> Iterator[np.ndarray]:
    """For each sample, the one whose label it takes. A batch takes another's labels, turned round along the run.

    Without a run order, the file's order stands in. With `whole_blocks`, neighbours that share a real group share a
    made-up one too, and with it whatever else they share.
    """
    design = regression.model.design
    row = regression.first_row
    batch = design.finest[row]
    by_run = np.lexsort((row if design.order is None else design.order[row], batch))
    batches = np.split(by_run, np.flatnonzero(np.diff(batch[by_run])) + 1)
    known = np.column_stack([batch, regression.columns[:, -regression.n_tested :]])
    begins_a_block = np.r_[True, np.diff(known[by_run], axis=0).any(axis=1)]
    first_of_block = by_run[begins_a_block][np.cumsum(begins_a_block) - 1]
    while True:
        source = np.empty(len(row), int)
        for taker, other in zip(batches, rng.permutation(len(batches)), strict=True):
            giver = batches[other]
            place = (np.arange(len(taker)) / len(taker) + rng.random()) % 1
            source[taker] = giver[(place * len(giver)).astype(int)]
        if whole_blocks:
            source[by_run] = source[first_of_block]
        yield source


def _shuffled(subject: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The same, at random within each subject."""
    while True:
        source = np.empty(len(subject), int)
        source[np.argsort(subject, kind="stable")] = np.lexsort((rng.random(len(subject)), subject))
        yield source


def _is_new(made_up: np.ndarray, real: np.ndarray, level: np.ndarray) -> bool:
    """Whether every contrast of the made-up columns can be told from the real ones, within these levels."""
    made_up, real = within(made_up, level)[0], within(real, level)[0]
    basis, sizes, _ = np.linalg.svd(made_up, full_matrices=False)
    left = basis - real @ np.linalg.lstsq(real, basis)[0]
    return bool(sizes.min() > 1e-6 and np.linalg.eigvalsh(left.T @ left).min() > _LEAST_NEW)
