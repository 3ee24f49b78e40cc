import numpy as np
import pytest
from scipy import stats
from sklearn.cross_decomposition import PLSRegression
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern

import twoviews as tv
from twoviews.calibration import pls
from twoviews.calibration.candidates import candidates
from twoviews.calibration.ensemble import Ensemble
from twoviews.calibration.errors import Errors
from twoviews.calibration.kernels import CONSTANT, SQUARED_WIDTH, Kernel, Space
from twoviews.calibration.rows import Rows
from twoviews.calibration.search import search
from twoviews.calibration.stack import OTHER, RIDGES, Stack, Strength, leverages
from twoviews.calibration.standards import spanning
from twoviews.calibration.validation import validate
from twoviews.calibration.views import GAIN, SHIFT, simulated_views
from twoviews.linear.nuisance import describe


def table(d, seed=0):
    """Items of one to three rows, of which the last four have no y."""
    rng = np.random.default_rng(seed)
    item = rng.permutation(np.repeat(np.arange(18), np.arange(18) % 3 + 1))
    y = np.where(np.arange(18)[:, None] < 14, rng.normal(size=(18, 2)), np.nan)[item]
    return rng.normal(size=(18, d))[item] + 0.3 * rng.normal(size=(len(item), d)) + 5, y, item


def rows_of(X, group=None, spectra=False, **columns):
    batch = columns.get("batch", np.zeros(len(X), int))
    return Rows(X, describe(len(X), None, columns), batch, batch.max() + 1, group, spectra, 0)


def space_of(rows, curvature=0.0, landmarks=None):
    kernel = Kernel.of(rows.with_views, 0, 0, rows.X.shape[1], curvature)
    return Space(kernel, rows.with_views, rows.landmarks if landmarks is None else landmarks, rows.spectra)


def fit_of(rows, y, curvature=0.0, taught=None, landmarks=None):
    stack = Stack.of(rows, y, np.arange(len(y)) if taught is None else taught)
    return stack.fit(space_of(rows, curvature, landmarks), Strength(alpha=2))


@pytest.mark.parametrize("d", [6, 80])
def test_the_stack_and_the_estimator_solve_one_closed_form(d):
    X, y, item = table(d)
    means = np.array([X[item == each].mean(axis=0) for each in range(18)])
    within = X - means[item]
    fit = fit_of(rows_of(X, replicates=item), y)
    scale = fit.space.kernel.scale
    unit = means[:14].var(axis=0).mean()
    for place in (6, 13):
        shrinkage = RIDGES[place] * scale**2 / 14 / unit
        model = tv.AugmentedRidge(nuisance=within.T @ within / 18, alignment=2, shrinkage=shrinkage)
        model.fit(means[:14], [y[item == each][0] for each in range(14)])
        np.testing.assert_allclose(fit.coefficients()[:-1, place] / scale, model.coef_.T, atol=1e-5)


def test_simulated_views_add_their_covariance_to_the_penalty():
    nm = np.arange(40.0)
    centres = np.random.default_rng(0).uniform(15, 25, (30, 1))
    X = np.exp(-(((nm - centres) / 6) ** 2))
    views, viewed = simulated_views(X)
    np.testing.assert_allclose(views[0], np.exp(-(((nm + SHIFT - centres[0]) / 6) ** 2)), atol=1e-4)
    np.testing.assert_allclose(views[13], (1 - GAIN) * X[1])

    fit = fit_of(rows_of(X, spectra=True), centres)
    scale, centred, moves = fit.space.kernel.scale, X - X.mean(axis=0), views - X[viewed]
    penalty = 30 * moves.T @ moves / 12 + RIDGES[8] * scale**2 * np.eye(40)
    expected = np.linalg.solve(centred.T @ centred + penalty, centred.T @ centres)
    np.testing.assert_allclose(fit.coefficients()[:-1, 8] / scale, expected, atol=1e-4)


@pytest.mark.parametrize(("d", "curvature"), [(6, 0), (80, 0), (6, 3)])
def test_held_out_predictions_and_leverages_are_those_of_a_fit_without_the_item(d, curvature):
    X, y, item = table(d)
    fit = fit_of(rows_of(X, replicates=item), y, curvature)
    predicted, leverage = fit.held_out(np.arange(len(X)))
    K = fit.space.kernel.between(fit.space.points, fit.space.points)
    averaging = (item == np.arange(18)[:, None]) / np.bincount(item)[:, None]
    for left in (0, 1, 2, 17):
        known = [each for each in range(14) if each != left]
        contrasts = 2 * np.sqrt(14 / 18) * (np.eye(len(X)) - averaging[item])[item != left]
        Q = np.vstack([averaging[known], contrasts])
        z = np.vstack([averaging[known] @ np.nan_to_num(y) - fit.stack.y_mean, np.zeros((len(contrasts), 2))])
        gain = K[item == left] @ Q.T @ np.linalg.inv(Q @ K @ Q.T + RIDGES[9] * np.eye(len(Q)))
        variance = np.diag(K[np.ix_(item == left, item == left)] - gain @ Q @ K[:, item == left])
        np.testing.assert_allclose(predicted[item == left, 9], gain @ z + fit.stack.y_mean, atol=1e-6)
        np.testing.assert_allclose(leverage[item == left, 9], variance / RIDGES[9], rtol=1e-5)


def test_a_new_rows_prediction_and_leverage_are_those_of_a_gaussian_process():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(25, 4)), rng.normal(size=(25, 1))
    fit = fit_of(rows_of(X), y, curvature=3)
    kernel, ridge = fit.space.kernel, RIDGES[12]
    new = kernel.points(3 * rng.normal(size=(5, 4)))
    peer = DotProduct(np.sqrt(CONSTANT)) + 3 * Matern(np.sqrt(SQUARED_WIDTH), nu=1.5)
    peer = GaussianProcessRegressor(peer, alpha=ridge, optimizer=None).fit(fit.space.points, y - y.mean())
    mean, deviation = peer.predict(new, return_std=True)

    terms = kernel.terms(new, fit.space.landmarks)
    loadings, eigenvalues = fit.components(ridge, 100)
    ours = leverages(terms @ loadings, kernel.diagonal(new), eigenvalues, np.array([ridge]))
    np.testing.assert_allclose(terms @ fit.coefficients()[:, 12, 0], mean, atol=1e-8)
    np.testing.assert_allclose(ours[:, 0] * ridge, deviation**2, rtol=1e-6)


@pytest.mark.parametrize("curvature", [0, 1])
def test_landmarks_that_span_the_rows_give_the_exact_model(curvature):
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(20, 70)), (2, 1)), rng.normal(size=(40, 1))
    rows = rows_of(X, spectra=True)
    exact, few = (fit_of(rows, y, curvature, landmarks=each) for each in (None, np.r_[:20, 40:64]))
    for ours, expected in zip(few.held_out(np.arange(40)), exact.held_out(np.arange(40)), strict=True):
        np.testing.assert_allclose(ours[:, 12], expected[:, 12], atol=1e-5)
    terms = [each.space.kernel.terms(each.space.points[:5] + 0.1, each.space.landmarks) for each in (few, exact)]
    np.testing.assert_allclose(terms[0] @ few.coefficients()[:, 12], terms[1] @ exact.coefficients()[:, 12], atol=1e-5)


def test_rows_that_are_not_taught_are_only_predicted():
    X, y, item = table(6)
    taught = np.flatnonzero(~np.isin(np.arange(len(X)), [np.flatnonzero(item == each)[0] for each in (2, 4, 5)]))
    before = fit_of(rows_of(X, replicates=item), y, taught=taught)
    X[np.flatnonzero(item == 5)[0]] = X[np.flatnonzero(item == 5)[1]]
    rows = rows_of(X, replicates=item)
    after = Stack.of(rows, y, taught).fit(Space(before.space.kernel, X, rows.landmarks, False), Strength(alpha=2))
    np.testing.assert_allclose(after.held_out(taught)[0], before.held_out(taught)[0], atol=1e-9)
    first, second, _ = after.held_out(np.flatnonzero(item == 5))[0]
    np.testing.assert_allclose(first, second, atol=1e-9)


def test_other_sources_give_the_estimators_gamma_unless_replicates_link_the_batches():
    X, y, item = table(6)
    batch, blank, everything = item % 3, np.isin(item, [16, 17]), np.arange(len(X))
    stack = Stack.of(rows_of(X, replicates=item, batch=batch, background=blank), y, everything)
    F = stack.Q[stack.kind == OTHER] @ X
    between = np.array([X[batch == each].mean(axis=0) for each in batch]) - X.mean(axis=0)
    np.testing.assert_allclose(F.T @ F, between.T @ between / len(X) + np.cov(X[blank].T), atol=1e-9)
    assert OTHER not in Stack.of(rows_of(X, replicates=item, batch=everything % 2), y, everything).kind


@pytest.mark.parametrize("d", [20, 80])
def test_pls_is_scikit_learns(d):
    X, y, item = table(d)
    fold, part = item % 10, np.flatnonzero(item != 3)
    ours = pls.held_out(space_of(rows_of(X)), y, fold, [np.arange(len(X)), part])[1]
    train = (item != 3) & (fold != 1) & (item < 14)
    for k in (1, 4, 17):
        peer = PLSRegression(k, scale=False).fit(X[train], y[train, 1]).predict(X[fold == 1])
        np.testing.assert_allclose(ours[fold == 1, k - 1, 1], peer, atol=1e-6)


def searched(rows, targets):
    tried = candidates([], False, None, False)
    for each in tried:
        each.pretreatment.fit(rows.X)
    return search(rows, tried, targets)


@pytest.mark.parametrize("in_groups", [False, True])
def test_a_held_out_prediction_does_not_depend_on_the_reference_values_of_its_item_or_group(in_groups):
    X, y, item = table(10)
    unit = item // 2 if in_groups else item
    rows, y = rows_of(X, unit if in_groups else None, replicates=item), y[:, :1]
    before, after = searched(rows, [y, y + 5 * (unit == 4)[:, None]])
    for pool in ("ours", "pls"):
        first, second = (getattr(each, pool).held_out()[0] for each in (before, after))
        np.testing.assert_allclose(first[unit == 4], second[unit == 4], atol=0.03)  # the intercept has a faint prior
        assert not np.allclose(first[unit == 5], second[unit == 5], atol=0.03)


def test_the_stored_ensemble_gives_the_leverage_of_the_search():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    [finished] = searched(rows_of(X), [X[:, :1] + 0.1 * rng.normal(size=(30, 1))])
    fitted = Ensemble.of(finished).estimate({0: X}, {0: X}).leverage
    np.testing.assert_allclose(fitted / (1 - fitted), finished.leader.leverage, rtol=0.02)


def test_a_batch_without_references_has_the_error_of_its_standards_and_of_the_home_batch():
    item, batch = np.array([0, 1, 2, 3, 2, 3, 4]), np.array([0, 0, 0, 0, 1, 1, 2])
    errors = Errors.of(rows_of(np.eye(7), replicates=item, batch=batch), np.array([[1.0], [2.0], *[[np.nan]] * 5]))
    found = errors.by_batch(np.array([2.0, 5, 7, 7, 9, 11, 0]).reshape(-1, 1, 1))
    np.testing.assert_allclose(found[:, 0], [5, 5 + 10, np.nan])


def test_one_far_row_does_not_choose_between_two_models():
    errors = np.random.default_rng(0).normal(size=(500, 1, 1)) * np.array([[1], [1.5]])
    scored = Errors.of(rows_of(np.zeros((500, 1))), np.zeros((500, 1)))
    np.testing.assert_allclose(scored.robust_loss(errors), scored.loss(errors), rtol=0.01)
    errors[0, 0] = 40
    assert (scored.loss(errors).argmin(), scored.robust_loss(errors).argmin()) == (1, 0)


def test_the_mean_slope_is_the_derivative_of_the_curved_model():
    rng = np.random.default_rng(0)
    X, c = rng.normal(size=(9, 4)), rng.normal(size=(9, 2))
    kernel = Kernel.of(X, 0, 0, 4, 3)

    def mean_value(rows):
        return kernel.terms(kernel.points(rows), kernel.points(X)).mean(axis=0) @ c

    steps = [(mean_value(X + e) - mean_value(X - e)) / 2e-5 for e in 1e-5 * np.eye(4)]
    np.testing.assert_allclose(kernel.mean_slope(kernel.points(X), c), steps, atol=1e-6)


def test_standards_come_from_every_cluster_before_any_has_two():
    cluster = np.repeat(np.arange(4), [30, 20, 10, 5])
    Z = np.eye(4)[cluster] + 0.01 * np.random.default_rng(0).normal(size=(65, 4))
    assert sorted(cluster[spanning(Z, 4)]) == [0, 1, 2, 3]


def test_the_tests_of_iso_12099_are_scipys():
    rng = np.random.default_rng(0)
    y = rng.uniform(8, 16, 20)
    predicted = 1.3 + 0.9 * y + rng.normal(0, 0.3, 20)
    ours = validate(y, predicted, 1.0, 101)
    low, high = stats.ttest_rel(predicted, y).confidence_interval()
    line = stats.linregress(predicted, y)
    assert [ours["bias"] - ours["bias_limit"], ours["bias"] + ours["bias_limit"]] == pytest.approx([low, high])
    assert [ours["slope"], ours["intercept"]] == pytest.approx([line.slope, line.intercept])
    assert ours["slope_limit"] == pytest.approx(stats.t.ppf(0.975, 18) * line.stderr)
    assert ours["sep_limit"] == pytest.approx(np.sqrt(stats.f.ppf(0.95, 19, 100)))


def test_each_test_of_iso_12099_fails_a_sound_calibration_one_time_in_twenty():
    rng = np.random.default_rng(0)
    predicted = rng.uniform(8, 16, (1000, 20))
    results = [validate(each + rng.normal(size=20), each, rng.normal(size=60).std(ddof=1), 60) for each in predicted]
    for test in ("bias", "slope", "sep"):
        assert np.mean([not each[f"{test}_passes"] for each in results]) == pytest.approx(0.05, abs=0.02)
