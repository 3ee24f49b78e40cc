import datetime

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import twoviews as tv

both = pytest.mark.parametrize("estimator", [tv.JointEmbedding, tv.Reconstruction])


def explained(Z, signal):
    """The least share of a signal direction that is a linear function of the embedding."""
    Z, signal = Z - Z.mean(axis=0), signal - signal.mean(axis=0)
    return (1 - (signal - Z @ np.linalg.lstsq(Z, signal)[0]).var(axis=0) / signal.var(axis=0)).min()


@pytest.mark.parametrize(
    ("estimator", "d"),
    [(tv.Reconstruction, 12), (tv.Reconstruction, 100), *((tv.JointEmbedding, d) for d in (12, 200, 700))],
)
def test_replicates_alone_recover_the_signal_of_new_items(paired, estimator, d):
    X, item, signal = paired(items=100, d=d)
    seen = item < 60
    model = estimator(3).fit(X[seen], replicates=item[seen])
    assert explained(model.transform(X[~seen]), signal[~seen]) > 0.9
    assert explained(estimator(3).fit(X[seen]).transform(X[~seen]), signal[~seen]) < 0.2


@both
@pytest.mark.parametrize("d", [12, 700])
@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-30), (0, 1e30)])
def test_offsets_and_units_change_nothing(paired, estimator, d, offset, scale):
    X, item, _ = paired(items=50, d=d)
    X = X + offset - offset  # rounded as the offset will round it
    moved = estimator(3).fit(X * scale + offset, replicates=item)
    np.testing.assert_allclose(moved.components_, estimator(3).fit(X, replicates=item).components_, atol=1e-6)


@both
@pytest.mark.parametrize("shrinkage", ["auto", 0])
@pytest.mark.parametrize(("items", "dtype"), [(150, np.float64), (40_000, np.float32)])
def test_constant_and_dependent_columns_do_no_harm(paired, estimator, shrinkage, items, dtype):
    X, item, signal = paired(items=items)
    X = np.column_stack([X, X[:, 0], X[:, 1] / 3 - X[:, 2], np.full(len(X), 1e9 + 0.1), np.zeros(len(X))]).astype(dtype)
    assert explained(estimator(3, shrinkage=shrinkage).fit_transform(X, replicates=item), signal) > 0.95


@both
def test_identical_replicates_and_single_rows_leave_pca(paired, estimator):
    X = paired()[0]
    pca = estimator(3).fit(X).components_
    doubled = estimator(3).fit(np.vstack([X, X]), replicates=np.tile(np.arange(300), 2))
    np.testing.assert_allclose(doubled.components_, pca, atol=1e-9)
    for item in (np.arange(300), [None] * 300, [""] * 300):
        with pytest.warns(tv.DataWarning, match="No two rows"):
            np.testing.assert_allclose(estimator(3).fit(X, replicates=item).components_, pca, atol=1e-9)


def test_ids_of_any_type_name_the_same_items(paired):
    X, item, _ = paired()
    model = tv.JointEmbedding(3, alignment=1, shrinkage=0.1)
    expected = model.fit(X, replicates=item).components_
    for ids in (
        item.astype(float),
        item.astype(np.uint64) + 2**63,
        [f"{i:03}" if i % 2 else int(i) for i in item],
        [(i // 10, str(i % 10)) for i in item],
        pd.DataFrame({"a": item // 10, "b": item % 10}),
        pd.Series(item, index=item[::-1], dtype="category"),
        [datetime.date(2020, 1, 1) + datetime.timedelta(int(i)) for i in item],
        item.astype("datetime64[ns]"),
        item.astype(bytes),
    ):
        np.testing.assert_allclose(model.fit(X, replicates=ids).components_, expected, atol=1e-9)


X = np.random.default_rng(0).normal(size=(20, 5))


def with_value(value):
    rows = X.copy()
    rows[7, 3] = value
    return rows


@pytest.mark.parametrize(
    ("settings", "rows", "ids", "message"),
    [
        ({}, with_value(np.nan), {"replicates": np.arange(20) % 9}, "NaN in row 7, column 3"),
        ({}, sparse.csr_array(with_value(-np.inf)), {}, "infinity in row 7, column 3"),
        ({}, np.tile(with_value(np.nan), 200), {}, "NaN in row 7, column 3"),
        ({}, X * 1e200, {}, "too large"),
        ({}, X[:, [0, 0, 0]], {}, "have rank 1"),
        ({}, np.full((20, 5), 0.1), {}, "rank 0"),
        ({}, np.full((20, 600), 0.1), {}, "rank 0"),
        ({}, X[:2], {}, "have rank 1"),
        ({"n_components": 6}, X, {}, "at most 5 components"),
        ({"n_components": 0}, X, {}, "n_components is 0"),
        ({}, pd.DataFrame(X).assign(site="a").rename(columns=str), {}, "not numbers: site"),
        ({}, X, {"replicates": range(19)}, "replicates has 19 values, but X has 20 rows"),
        ({}, X, {"replicates": "sample"}, "one value for each row"),
        ({}, X, {"batch": [None] + [1] * 19}, "batch is missing in row 0"),
        ({}, X, {"background": np.arange(20)}, "must be a mask"),
        ({}, X, {"background": np.arange(20) == 0}, "background marks 1 row"),
        ({"shrinkage": -1}, X, {}, "shrinkage is -1"),
        ({"alignment": "best"}, X, {}, "alignment is 'best'"),
        ({"nuisance": np.ones(4)}, X, {}, r"shape \(4,\)"),
        ({"nuisance": -np.eye(5)}, X, {}, "not a covariance"),
        ({"augment": tv.Gaussian(-1)}, X, {}, "negative"),
        ({"augment": tv.Mask(1)}, X, {}, "below 1"),
        ({"augment": "mask"}, X, {}, "augment has 'mask'"),
        ({"augment": tv.Sampled(np.sin, 1)}, X, {}, "at least 2"),
        ({"augment": tv.Sampled(lambda x: x[1:])}, X, {}, "must keep it"),
        ({"augment": tv.Sampled(lambda x: x * np.nan)}, X, {}, "augmented view of X has NaN"),
        ({"augment": tv.Sampled(lambda x: x + 1)}, with_value(np.nan), {}, "^X has NaN"),
        ({"augment": tv.Thinning()}, X, {}, "raw counts"),
    ],
)
def test_mistakes_are_named(settings, rows, ids, message):
    with pytest.raises(tv.InputError, match=message):
        tv.JointEmbedding(**{"n_components": 2, **settings}).fit(rows, **ids)


def test_a_function_that_works_in_place_leaves_the_data_alone():
    rows = X.copy()
    tv.JointEmbedding(2, augment=tv.Sampled(lambda x: np.multiply(x, 2, out=x))).fit(rows)
    np.testing.assert_array_equal(rows, X)


def test_thinning_adds_binomial_noise_dense_or_sparse():
    counts = np.random.default_rng(0).poisson([1, 5, 40], (5000, 3))
    drawn = tv.Reconstruction(2, augment=tv.Thinning(0.3), shrinkage=0)
    binomial = tv.Reconstruction(2, augment=tv.Gaussian(counts.mean(axis=0) * 0.7 / 0.3), shrinkage=0).fit(counts)
    for form in (np.asarray, sparse.csr_array):
        np.testing.assert_allclose(drawn.fit(form(counts)).eigenvalues_, binomial.eigenvalues_, rtol=0.08)


@both
def test_about_one_ordinary_row_in_a_hundred_is_flagged(paired, estimator):
    rows, item, _ = paired(items=5000)
    model = estimator(3).fit(rows[item < 2000], replicates=item[item < 2000])
    t2, residual = model.unusual(rows[item >= 2000])
    assert 0.004 < (t2 > model.t2_limit_).mean() < 0.02
    assert 0.004 < (residual > model.residual_limit_).mean() < 0.02
    assert model.unusual(rows[:1] + 30)[1] > model.residual_limit_


def test_corrected_rows_of_an_item_agree(paired):
    rows, item, _ = paired()
    corrected = tv.JointEmbedding(3).fit(rows, replicates=item).corrected(rows)[np.argsort(item)]
    assert corrected.var(axis=0).sum() > 5
    assert ((corrected[::2] - corrected[1::2]) ** 2).sum(axis=1).mean() < 0.2


def test_views_do_not_repeat_the_numbers_that_simulated_the_data():
    rows = np.random.default_rng(0).normal(size=(5000, 2))
    noisy = tv.Sampled(lambda x, rng: x + rng.normal(size=x.shape), 2)
    np.testing.assert_allclose(tv.JointEmbedding(2, augment=noisy, shrinkage=0).fit(rows).eigenvalues_, 0.5, atol=0.04)
