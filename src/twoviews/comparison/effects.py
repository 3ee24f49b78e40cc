"""Generalised least squares for the tested columns, with an error that rests on samples and not on injections."""

from dataclasses import dataclass

import numpy as np

from twoviews.comparison.regression import DRIFT_MARGIN, Regression
from twoviews.core.progress import Advance
from twoviews.correction.arrays import blocks, ratio, spaced, squares
from twoviews.correction.solver import Solver
from twoviews.correction.variances import Variances
from twoviews.design.coding import indicators

_HUBER = 2.0  # standard deviations. To cut off there costs 1% of the information if the noise is normal
_LEAST_FREEDOM = 0.5  # of a variance that counts as measured
_PROBED_SAMPLES = 64


@dataclass(frozen=True)
class Effects:
    """The first axis is that of the features."""

    estimates: np.ndarray  # features × contrasts
    covariance: np.ndarray  # features × contrasts × contrasts, in units of `variance`. Huge for what cannot be told
    variance: np.ndarray  # between samples, each the mean of as many replicates as is typical
    freedom: np.ndarray  # the degrees of freedom of that variance


@dataclass(frozen=True)
class _Cost:
    """The samples' residuals have a covariance A, which without nuisance is a projection.

    These are what each unit of `_leverage` takes from tr A and from tr A².
    """

    trace: float = 0.0
    trace_of_square: float = 0.0


def effects_of(X: np.ndarray, regression: Regression, advance: Advance = lambda _: None) -> Effects:
    """X is the regression's table: rows × features, with NaN for missing cells."""
    cost = _cost_of_nuisance(regression) if regression.has_nuisance else _Cost()
    parts = []
    for part in blocks(X.shape[1], len(X) // 4 + 1):
        values = np.ascontiguousarray(X[:, part])
        parts.append(vars(_effects_of_block(values, part, regression, cost)).values())
        advance(values.shape[1] / X.shape[1])
    return Effects(*map(np.concatenate, zip(*parts, strict=True)))


def _effects_of_block(X: np.ndarray, part: slice, regression: Regression, cost: _Cost) -> Effects:
    """X holds the features of this part."""
    model, of_samples = regression.model, regression.of_samples
    Y, counts = model.layout.unit_means(X)
    Y -= ratio(Y.sum(axis=0), np.count_nonzero(counts, axis=0))
    trust = np.where(model.layout.qc[:, None], model.trust[:, part], 1.0)
    solver = model.solver(counts, trust, model.variances[part], part)
    precision = _precision(regression, solver)
    seen, scale = precision > 0, np.sqrt(precision)
    expected, freedom = _degrees_of_freedom(_ordinary_freedom(regression, seen), _leverage(regression, solver), cost)

    def fitted(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns' effects, and each sample's residual on one scale."""
        fit = solver.solve(values)
        return fit.effects, ratio(of_samples @ (solver.weights * fit.residuals), scale)

    estimates, residuals = fitted(Y)
    if regression.has_nuisance:
        change = _pseudo_residuals(residuals, seen, expected) - residuals
        estimates, residuals = fitted(Y + of_samples.T @ ratio(change, scale))

    # A test's error is that of the samples' means, and so that is the variance to be moderated.
    typical = ratio(ratio(1, precision).sum(axis=0), seen.sum(axis=0), 1)
    tested = slice(-regression.n_tested, None)
    covariance = solver.covariance(tested) / typical[:, None, None]
    return Effects(estimates[tested].T, covariance, typical * ratio(squares(residuals), expected, np.nan), freedom)


def _pseudo_residuals(residuals: np.ndarray, seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Residuals that are cut off at `_HUBER` standard deviations, and divided by the share that was not cut.

    Least squares on these is one step towards Huber's estimate, and its usual standard error is that estimate's. So
    one faulty injection neither makes a hit nor hides one.
    """
    limit = _HUBER * np.sqrt(ratio(squares(residuals), expected))
    uncut = ratio(np.count_nonzero(seen & (np.abs(residuals) <= limit), axis=0), seen.sum(axis=0))
    return np.where(expected > 0, ratio(residuals.clip(-limit, limit), uncut), residuals)


def _precision(regression: Regression, solver: Solver) -> np.ndarray:
    """Of each sample's mean, as samples × features. However many replicates it has, its own variance remains."""
    item = regression.model.layout.item
    total = regression.of_samples @ solver.weights
    of_items = solver.random.variances[len(regression.model.crossed.effects.variances) :]
    own_variance = np.zeros(total.shape)  # that of a sample with one unit is in its weight already
    own_variance[regression.sample[item >= 0]] = of_items[item[item >= 0]]
    return total / (1 + total * own_variance)


def _degrees_of_freedom(ordinary: np.ndarray, leverage: np.ndarray, cost: _Cost) -> tuple[np.ndarray, np.ndarray]:
    """The residuals' expected sum of squares at a variance of 1, and its degrees of freedom by Satterthwaite's rule.

    The sum is tr A if the drift is as large as is allowed for, and tr A² if there is none. It lies between.
    """
    trace = ordinary - cost.trace * leverage
    trace[trace < _LEAST_FREEDOM] = 0
    of_square = np.maximum(ordinary - cost.trace_of_square * leverage, ratio(trace**2, ordinary)) * (trace > 0)
    return of_square + (trace - of_square) / DRIFT_MARGIN, ratio(trace**2, of_square)


def _ordinary_freedom(regression: Regression, seen: np.ndarray) -> np.ndarray:
    """The degrees of freedom that least squares would have without nuisance. `seen` is samples × features."""
    columns = regression.columns
    of_subjects = indicators(regression.subject).T
    sizes = of_subjects @ seen
    sums = np.array([of_subjects @ (seen * column[:, None]) for column in columns.T])
    products = np.tensordot(seen, columns[:, :, None] * columns[:, None, :], (0, 0))
    within_subjects = products - np.einsum("psf,qsf->fpq", sums, ratio(sums, sizes))
    rank = np.count_nonzero(np.linalg.eigvalsh(within_subjects) > 1e-7, axis=1)
    return seen.sum(axis=0) - np.count_nonzero(sizes, axis=0) - rank


def _leverage(regression: Regression, solver: Solver) -> np.ndarray:
    """About how many parameters the intercept, the batches and the drift amount to in each feature."""
    model = regression.model
    leverage = solver.weights * model.layout.at_units(solver.smoother.variances()[0])
    return np.maximum(leverage[~model.layout.qc].sum(axis=0), 1) + model.crossed.novelty.sum()


def _cost_of_nuisance(regression: Regression) -> _Cost:
    """Replicates and pairs may pay for batches in the samples' place. So the cost is measured, in a typical feature.

    The model is fitted to each sample's indicator, with and without nuisance. The residuals are columns of A.
    """
    n_samples = len(regression.subject)
    probed = spaced(n_samples, _PROBED_SAMPLES)
    indicator = (regression.sample[:, None] == probed).astype(float)
    counts = np.outer(regression.model.layout.into_units.sum(axis=1), np.ones(len(probed)))

    def traces_and_leverage(trial: Regression) -> tuple[np.ndarray, float]:
        typical = Variances(*(np.full(len(probed), np.median(each)) for each in vars(trial.model.variances).values()))
        trial = trial.of_features(np.zeros(len(probed), int))
        solver = trial.model.solver(counts, 1.0, typical, slice(None))
        scale = np.sqrt(_precision(trial, solver)[:, 0])
        A = trial.of_samples @ (solver.weights * solver.solve(indicator).residuals) / np.outer(scale, scale[probed])
        return n_samples * np.array([A[probed].diagonal().mean(), squares(A).mean()]), _leverage(trial, solver)[0]

    traces, leverage = traces_and_leverage(regression)
    ideal, _ = traces_and_leverage(regression.without_nuisance())
    return _Cost(*np.maximum((ideal - traces) / leverage, 0))
