import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

import twoviews as tv
from twoviews.core.errors import DataWarning, InputError
from twoviews.linear import Stream

QUICK = {"n_landmarks": 32, "width": 1.0, "shrinkage": 1e-3}


def accuracy(Z, y):
    """Of a linear probe, on the second half of the rows."""
    half = len(y) // 2
    return LogisticRegression().fit(Z[:half], y[:half]).score(Z[half:], y[half:])


def test_gradient_descent_on_a_linear_map_reaches_the_joint_embedding():
    rng = np.random.default_rng(0)
    X, theta = rng.standard_normal((500, 6)) @ rng.standard_normal((6, 6)) / 2, rng.uniform(0.5, 2, 6)
    model = tv.JointEmbedding(3, augment=tv.Gaussian(theta), shrinkage=0, center=False, whiten=True).fit(X)
    G = X.T @ X / len(X)
    S, W = G + np.diag(theta), 0.1 * rng.standard_normal((3, 6))
    for _ in range(10_000):
        W -= 0.02 * (W @ S @ W.T @ W @ S - W @ G)
    loss = -2 * np.trace(W @ G @ W.T) + np.sum((W @ S @ W.T) ** 2)
    assert loss == pytest.approx(-np.sum(model.eigenvalues_**2), abs=1e-8)
    assert_allclose(W.T @ W, model.components_.T * model.eigenvalues_ @ model.components_, atol=1e-5)


@pytest.mark.parametrize("source", ["augment", "nuisance", "replicates", "both"])
def test_gaussian_views_of_correlation_rho_give_its_powers(source):
    rng, rho = np.random.default_rng(0), 0.8
    X, noise, ids, options = rng.standard_normal((40_000, 1)), 1 / rho - 1, None, {}
    if source in ("replicates", "both"):
        noise /= 2 if source == "both" else 1
        ids = np.arange(80_000) // 2
        X = X[ids] + np.sqrt(noise) * rng.standard_normal((80_000, 1))
    if source != "replicates":
        options = {"nuisance": noise} if source == "nuisance" else {"augment": tv.Gaussian(noise)}
    model = tv.SpectralContrastive(4, n_landmarks=12, **options).fit(X, replicates=ids)
    assert_allclose(model.eigenvalues_, rho ** np.arange(4), atol=0.02)


def test_inner_products_are_the_density_ratio_of_a_discrete_graph():
    rng, kernel = np.random.default_rng(0), np.array([[0.6, 0.4, 0, 0], [0, 0.5, 0.5, 0], [0, 0, 0.2, 0.8]])
    views = np.concatenate([rng.choice(4, 8000, p=row) for row in kernel])
    model = tv.SpectralContrastive(4, n_landmarks=32, width=1.0, shrinkage=0)
    f = model.fit(views[:, None], replicates=np.arange(len(views)) // 2).transform(np.arange(4)[:, None])
    graph = tv.AugmentationGraph(kernel)
    assert_allclose(f @ f.T, graph.density_ratio(), atol=0.1)
    assert_allclose(model.eigenvalues_, graph.eigenvalues(4), atol=0.03)


def test_concentric_rings_separate_with_default_settings_and_not_linearly():
    X, y = make_circles(1000, noise=0.05, factor=0.5, random_state=0)
    assert accuracy(tv.SpectralContrastive().fit(X[:500]).transform(X), y) > 0.99
    assert accuracy(tv.JointEmbedding(2).fit(X[:500]).transform(X), y) < 0.7


def test_a_sampled_rotation_leaves_only_the_radius(tmp_path):
    def rotate(X, rng):
        return (X.view(complex) * np.exp(2j * np.pi * rng.random((len(X), 1)))).view(float)

    X, y = make_circles(600, noise=0.05, factor=0.5, random_state=0)
    model = tv.SpectralContrastive(1, augment=tv.Sampled(rotate), drop_first=True, **QUICK).fit(X[:300])
    assert accuracy(model.transform(X), y) > 0.99
    model.save(tmp_path / "model.safetensors")
    assert_array_equal(tv.load(tmp_path / "model.safetensors").transform(X), model.transform(X))


def test_held_out_eigenvalues_see_through_replicates_that_share_nothing():
    X = np.random.default_rng(0).standard_normal((300, 200))
    model = tv.SpectralContrastive(4, drop_first=True, n_landmarks=64).fit(X, replicates=np.arange(300) // 2)
    assert model.train_eigenvalues_.min() > 0.4
    assert model.eigenvalues_.max() < 0.25


@pytest.mark.parametrize("source", ["batch", "background"])
def test_a_named_nuisance_leaves_the_embedding(source):
    rng = np.random.default_rng(0)
    kind, batch = rng.integers(0, 2, (2, 600))
    X = np.column_stack([4 * kind * (np.arange(600) >= 100), 12 * batch]) + rng.normal(0, 0.6, (600, 2))
    model = tv.SpectralContrastive(1, drop_first=True, **QUICK)
    assert accuracy(model.fit_transform(X)[100:], batch[100:]) > 0.99
    Z = model.fit_transform(X, **{source: batch if source == "batch" else np.arange(600) < 100})[100:]
    assert accuracy(Z, kind[100:]) > 0.98
    assert accuracy(Z, batch[100:]) < 0.6


def test_streams_sparse_rows_and_offsets_give_the_same_embedding():
    rng, ids = np.random.default_rng(0), np.arange(120) // 3
    X = rng.standard_normal((40, 5))[ids] + rng.standard_normal((120, 5)) * [0.1, 0.2, 0.4, 1, 2]
    model = tv.SpectralContrastive(4, **QUICK)
    expected = model.fit_transform(X, replicates=ids)
    stream = Stream(lambda: np.array_split(X / 2, 7), 120, 5, features=lambda rows: 2 * rows)
    for same in (stream, sparse.csr_array(X), X + 1e6):
        assert_allclose(model.fit(same, replicates=pd.Series(ids).astype(str)).transform(same), expected, atol=1e-5)
    assert_array_equal(expected[:, 0], 1)
    assert_allclose(expected[:, 1:].var(axis=0), model.train_eigenvalues_[1:])


def test_the_units_of_the_table_do_not_matter():
    X, model = np.random.default_rng(0).standard_normal((60, 5)), tv.SpectralContrastive(3, **QUICK)
    assert_allclose(model.fit_transform(1e-12 * X), model.fit_transform(1e12 * X), atol=1e-6)


def test_components_beyond_what_the_rows_can_span_are_zero():
    X = np.repeat([[0.0], [1.0]], 10, axis=0)
    with pytest.warns(DataWarning, match="identical"):
        model = tv.SpectralContrastive(4).fit(X, replicates=np.arange(20) // 2)
    assert_allclose(model.eigenvalues_, [1, 1, 0, 0], atol=1e-9)
    assert_allclose(np.abs(model.transform(X)), np.tile([1, 1, 0, 0], (20, 1)), atol=1e-6)


def test_it_is_a_scikit_learn_transformer():
    check_estimator(tv.SpectralContrastive(2, n_landmarks=4, width=1.0, shrinkage=0.1), on_skip=None)


@pytest.mark.parametrize(
    ("options", "ids", "message"),
    [
        ({"n_components": 0}, None, "n_components is 0"),
        ({"n_components": 30}, None, "n_samples=20"),
        ({"n_landmarks": 4}, None, "from n_components, 8, to 2048"),
        ({"width": -1}, None, "width is -1"),
        ({}, np.arange(20) % 2, "at least 4 items, but there are 2"),
        ({"augment": tv.Sampled(lambda X: X * np.nan)}, None, "NaN"),
    ],
)
def test_mistakes_are_named(options, ids, message):
    with pytest.raises(InputError, match=message):
        tv.SpectralContrastive(**options).fit(np.random.default_rng(0).random((20, 3)), replicates=ids)


def test_views_that_say_too_little_get_a_warning():
    X, pairs = np.random.default_rng(0).standard_normal((60, 2)), np.arange(60) // 2
    with pytest.warns(DataWarning, match="identical"):
        tv.SpectralContrastive(4).fit(X[pairs], replicates=pairs)
    with pytest.warns(DataWarning, match="Only 1 of the rows"):
        tv.SpectralContrastive(4).fit(X, replicates=np.r_[0, np.arange(59)])
