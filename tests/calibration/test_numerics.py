import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression

import twoviews as tv
from twoviews.calibration import pls
from twoviews.calibration.errors import Errors
from twoviews.calibration.search import Rows, search
from twoviews.calibration.spaces import likeness, mean_slope, spaces
from twoviews.calibration.stack import OTHER, RIDGES, Stack
from twoviews.calibration.standards import spanning
from twoviews.linear.nuisance import describe


def table(d, seed=0):
    """Items of one to three rows, of which the last four have no y."""
    rng = np.random.default_rng(seed)
    item = rng.permutation(np.repeat(np.arange(18), np.arange(18) % 3 + 1))
    y = np.where(np.arange(18)[:, None] < 14, rng.normal(size=(18, 2)), np.nan)[item]
    return rng.normal(size=(18, d))[item] + 0.3 * rng.normal(size=(len(item), d)) + 5, y, item


def space_of(X, curved=False, landmarks=None):
    return list(spaces(0, X, np.arange(len(X)) if landmarks is None else landmarks, False))[curved]


def fit_of(X, y, item, alpha=2.0, curved=False, muted=None):
    stack, space = Stack.of(describe(len(X), None, {"replicates": item}), y, muted), space_of(X, curved)
    return next(stack.fits(space, np.arange(len(X)), [(alpha, 1)])), space


@pytest.mark.parametrize("d", [6, 80])
def test_the_stack_solves_the_supervised_closed_form(d):
    X, y, item = table(d)
    means = np.array([X[item == each].mean(axis=0) for each in range(18)])
    within = X - means[item]
    fit, space = fit_of(X, y, item)
    ours = space.coefficients(fit.duals()).reshape(d, len(RIDGES), 2)
    for place in (6, 13):
        model = tv.AugmentedRidge(nuisance=within.T @ within / 18, alignment=2, shrinkage=RIDGES[place] * d / 14)
        model.fit(means[:14], [y[item == each][0] for each in range(14)])
        np.testing.assert_allclose(ours[:, place], model.coef_.T, atol=1e-7)


@pytest.mark.parametrize(("d", "curved"), [(6, False), (80, False), (6, True)])
def test_held_out_predictions_are_those_of_a_fit_without_the_item(d, curved):
    X, y, item = table(d)
    fit, space = fit_of(X, y, item, curved=curved)
    features = np.linalg.cholesky(space.rows) if curved else X
    means = np.array([features[item == each].mean(axis=0) for each in range(18)])
    for left in (0, 1, 2, 17):
        train = [each for each in range(14) if each != left]
        x, z = means[train] - means[train].mean(axis=0), np.array([y[item == each][0] for each in train])
        within = (features - means[item])[item != left]
        penalty = 4 * 14 / 18 * within.T @ within + fit.ridges[9] * np.eye(x.shape[1])
        v = np.linalg.solve(x.T @ x + penalty, x.T @ z)
        expected = (features[item == left] - means[train].mean(axis=0)) @ v + z.mean(axis=0)
        expected -= expected.mean(axis=0) * (left >= 14)  # without a y, only the differences between its rows
        np.testing.assert_allclose(fit.held_out()[item == left, 9], expected, atol=1e-7)


def test_muted_rows_are_predicted_and_teach_nothing():
    X, y, item = table(6)
    muted = np.isin(np.arange(len(X)), [np.flatnonzero(item == each)[0] for each in (2, 4, 5)])
    with_them, without = fit_of(X, y, item, muted=muted)[0], fit_of(X[~muted], y[~muted], item[~muted])[0]
    np.testing.assert_allclose(with_them.held_out()[~muted], without.held_out(), atol=1e-5)
    rows = np.flatnonzero(item == 5)
    X[rows[0]] = X[rows[1]]
    predicted = fit_of(X, y, item, muted=muted)[0].held_out()
    np.testing.assert_allclose(predicted[rows[0]], predicted[rows[1]], atol=1e-6)


def test_other_sources_give_the_estimators_gamma_unless_replicates_link_the_batches():
    X, y, item = table(6)
    batch, blank = item % 3, np.isin(item, [16, 17])
    stack = Stack.of(describe(len(X), None, {"replicates": item, "batch": batch, "background": blank}), y)
    F = stack.Q[stack.kind == OTHER] @ X
    between = np.array([X[batch == each].mean(axis=0) for each in batch]) - X.mean(axis=0)
    np.testing.assert_allclose(F.T @ F, between.T @ between / len(X) + np.cov(X[blank].T), atol=1e-9)
    linked = describe(len(X), None, {"replicates": item, "batch": np.arange(len(X)) % 2})
    assert OTHER not in Stack.of(linked, y).kind


@pytest.mark.parametrize("d", [20, 80])
def test_pls_is_scikit_learns(d):
    X, y, item = table(d)
    fold, part = item % pls.FOLDS, np.flatnonzero(item != 3)
    ours = pls.held_out(space_of(X), y, fold, [np.arange(len(X)), part])[1]
    train = (item != 3) & (fold != 1) & (item < 14)
    for k in (1, 4):
        peer = PLSRegression(k, scale=False).fit(X[train], y[train, 1]).predict(X[fold == 1])
        np.testing.assert_allclose(ours[fold[part] == 1, k - 1, 1], peer, atol=1e-8)


def test_an_items_honest_prediction_does_not_depend_on_its_reference_value():
    X, y, item = table(10)
    rows = Rows(X, describe(len(X), None, {"replicates": item}), np.zeros(len(X), int), 1, False, 0)
    changed = y + 50 * (item == 4)[:, None]
    before, after = search(rows, [tv.Preprocess().fit(X)], [y, changed])
    for honest in (lambda each: each.honest(), lambda each: each.honest_pls()):
        np.testing.assert_allclose(honest(before)[item == 4], honest(after)[item == 4], atol=1e-6)
        assert not np.allclose(honest(before)[item == 5], honest(after)[item == 5])


def test_a_batch_without_references_has_the_error_of_its_standards_and_of_the_home_batch():
    keys, batch = np.array([0, 1, 2, 3, 2, 3]), np.array([0, 0, 0, 0, 1, 1])
    errors = Errors.of(keys, batch, np.array([[1.0], [2.0], *[[np.nan]] * 4]), 3)
    found = errors.by_batch(np.array([2.0, 5, 7, 7, 9, 11]).reshape(-1, 1, 1))
    np.testing.assert_allclose(found[:, 0], [5, 5 + 10, np.nan])


def test_the_mean_slope_is_the_derivative_of_the_curved_model():
    rng = np.random.default_rng(0)
    X, c = rng.normal(size=(9, 4)), rng.normal(size=(9, 2))
    steps = [(likeness(X + e, X, 3) - likeness(X - e, X, 3)).mean(axis=0) @ c / 2e-5 for e in 1e-5 * np.eye(4)]
    np.testing.assert_allclose(mean_slope(X, 3, c), steps, atol=1e-6)


def test_standards_come_from_every_cluster_before_any_has_two():
    cluster = np.repeat(np.arange(4), [30, 20, 10, 5])
    Z = np.eye(4)[cluster] + 0.01 * np.random.default_rng(0).normal(size=(65, 4))
    assert sorted(cluster[spanning(Z, 4)]) == [0, 1, 2, 3]
