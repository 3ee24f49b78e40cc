"""The whole comparison of a table of logarithms."""

from dataclasses import dataclass, replace

import numpy as np

from twoviews.comparison.effects import Effects, effects_of
from twoviews.comparison.hypothesis import Hypothesis
from twoviews.comparison.made_up import MadeUp, try_made_up_groups
from twoviews.comparison.regression import Regression, fit_regression
from twoviews.comparison.spread import Spread
from twoviews.comparison.statistics import Tests, moderated_tests
from twoviews.core.progress import progress
from twoviews.correction.arrays import middle, spaced
from twoviews.correction.model import Model
from twoviews.design import Design

_ROUNDS = 20  # of made-up groups
_CHECKED_CELLS = 200_000
_FEWEST_CHECKED, _MOST_CHECKED = 200, 2_000  # features


@dataclass(frozen=True)
class Comparison:
    tests: Tests
    model: Model
    corrected: np.ndarray  # the table without batches and drift, for figures and marks of reliability
    spread: Spread
    regression: Regression
    information_lost: float  # to batches and drift, as a share, in the typical feature
    made_up: MadeUp | None
    inflation: float = 1.0  # the factor on the variances that the made-up groups called for


def compare_values(X: np.ndarray, design: Design, hypothesis: Hypothesis, check: bool = True) -> Comparison:
    """X is rows × features, with NaN for missing cells. The study rows of the design are the hypothesis's."""
    varies = _varies(X, design.study)
    with progress("Testing", 2) as advance:
        model, regression = fit_regression(X, design, hypothesis, advance)
        corrected = model.corrected(X)
        spread = Spread.of(corrected, regression.first_row, hypothesis)
        effects = effects_of(X, regression, advance)
        tests = moderated_tests(_widened(effects, spread.factors), varies)

    tested = np.flatnonzero(np.isfinite(tests.overall))
    rounds, most = _ROUNDS, int(np.clip(_CHECKED_CELLS // len(X), _FEWEST_CHECKED, _MOST_CHECKED))
    if regression.has_random_effects:  # which are solved by iteration, at several times the cost
        rounds, most = rounds // 2, most // 2
    some = tested[spaced(len(tested), most)]
    if not len(some):
        return Comparison(tests, model, corrected, spread, regression, np.nan, None)
    part, X = regression.of_features(some), X[:, some]
    lost = _information_lost(effects.covariance[some], effects_of(X, part.without_nuisance()))

    made_up = None
    if check:
        with progress("Testing made-up groups", rounds) as advance:
            made_up = try_made_up_groups(
                part, lambda other: moderated_tests(effects_of(X, other, advance), varies[some]).overall, rounds
            )
    inflation = 1.0
    if made_up and design.order is not None:  # the order of a file may mean nothing
        inflation = made_up.inflation(regression.n_tested, middle(tests.freedom))
        # Made-up groups show an unequal spread too, so the larger factor covers both.
        tests = moderated_tests(_widened(effects, np.maximum(spread.factors, inflation)), varies)
    return Comparison(tests, model, corrected, spread, regression, lost, made_up, inflation)


def _widened(effects: Effects, factors: np.ndarray) -> Effects:
    """With each contrast's variance multiplied by its factor."""
    return replace(effects, covariance=np.sqrt(np.outer(factors, factors)) * effects.covariance)


def _varies(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A mask of the features that have two different values in these rows."""
    largest = np.fmax.reduce(X, axis=0, where=rows[:, None], initial=-np.inf)
    smallest = np.fmin.reduce(X, axis=0, where=rows[:, None], initial=np.inf)
    return largest > smallest


def _information_lost(covariance: np.ndarray, ideal: Effects) -> float:
    """Information is the inverse of an effect's variance. Of several contrasts, the one that loses most counts."""
    kept = np.einsum("fpp->pf", ideal.covariance) / np.einsum("fpp->pf", covariance)
    return float(np.clip(1 - min(map(middle, kept)), 0, 1))
