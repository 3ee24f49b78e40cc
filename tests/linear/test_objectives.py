"""Each closed form against a general optimiser, on the objective as written over explicit views."""

import itertools

import numpy as np
import pytest
from scipy import linalg, optimize
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

import twoviews as tv

D, K = 4, 2
RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, D)) @ RNG.normal(size=(D, D)) + 0.5
Y = X @ RNG.normal(size=(D, 2)) + RNG.normal(size=(30, 2))
ROOT = RNG.normal(size=(D, D)) / 2
EXACT = {"center": False, "shrinkage": 0}


def noise(views, weights, root):
    """2d equally likely offsets have exactly the moments of Gaussian noise of covariance root.T @ root."""
    offsets = np.sqrt(D) * np.vstack([root, -root])
    return (views[:, :, None] + offsets).reshape(len(X), -1, D), np.repeat(weights, 2 * D) / (2 * D)


def mask(views, weights, drop):
    kept = np.array(list(itertools.product([0, 1], repeat=D)))
    chance = np.where(kept, 1 - drop, drop).prod(axis=1)
    return (views[:, :, None] * kept).reshape(len(X), -1, D), np.outer(weights, chance).ravel()


ITSELF = X[:, None], np.ones(1)
CASES = {
    "gaussian": ({"augment": tv.Gaussian(ROOT.T @ ROOT)}, noise(*ITSELF, ROOT)),
    "mask": ({"augment": tv.Mask(0.3)}, mask(*ITSELF, 0.3)),
    "noise then mask": ({"augment": [tv.Gaussian(ROOT.T @ ROOT), tv.Mask(0.3)]}, mask(*noise(*ITSELF, ROOT), 0.3)),
    "mask then nuisance": (
        {"augment": tv.Mask(0.3), "nuisance": ROOT.T @ ROOT, "alignment": 2},
        noise(*mask(*ITSELF, 0.3), 2 * ROOT),
    ),
}
cases = pytest.mark.parametrize(("settings", "explicit"), CASES.values(), ids=CASES)


def minimum(loss, size):
    starts = np.random.default_rng(1).normal(size=(2, size))
    return min(optimize.minimize(loss, start, method="BFGS").fun for start in starts)


def mean_square(errors, weights):
    return ((errors**2).sum(axis=2) @ weights).mean()


@cases
def test_joint_embedding_minimises_disagreement_under_its_constraint(settings, explicit):
    views, weights = explicit
    S = np.einsum("nvi,nvj,v->ij", views, views, weights) / len(X)

    def disagreement(W):
        z = views @ W.T
        return 2 * mean_square(z - (weights @ z)[:, None], weights)

    def constrained(flat):
        W = flat.reshape(K, D)
        return disagreement(linalg.solve(linalg.cholesky(W @ S @ W.T, lower=True), W))

    model = tv.JointEmbedding(K, whiten=True, **EXACT, **settings).fit(X)
    W = model.components_
    np.testing.assert_allclose(W @ S @ W.T, np.eye(K), atol=1e-10)
    assert disagreement(W) == pytest.approx(minimum(constrained, K * D), rel=1e-6)
    assert disagreement(W) == pytest.approx(2 * (1 - model.eigenvalues_).sum())


@cases
def test_reconstruction_minimises_the_error_of_restoring_a_row(settings, explicit):
    views, weights = explicit

    def error(flat):
        E, decoder = flat.reshape(2, K, D)
        return mean_square(X[:, None] - views @ E.T @ decoder, weights)

    model = tv.Reconstruction(K, **EXACT, **settings).fit(X)
    ours = error(np.array([model.components_, model.inverse_transform(np.eye(K))]))
    assert ours == pytest.approx(minimum(error, 2 * K * D), rel=1e-6)
    assert ours == pytest.approx((X**2).sum() / len(X) - model.eigenvalues_.sum())


@cases
def test_ridge_minimises_the_error_on_views(settings, explicit):
    views, weights = explicit

    def error(V):
        return mean_square(Y[:, None] - views @ V.reshape(2, D).T, weights)

    model = tv.AugmentedRidge(**EXACT, **settings).fit(X, Y)
    assert error(model.coef_) == pytest.approx(minimum(error, 2 * D), rel=1e-6)


def test_sampled_views_reach_the_optimum_of_the_views_drawn():
    drawn = []

    def warp(rows, rng):
        drawn.append(np.tanh(rows) * rng.uniform(0.5, 1.5, rows.shape) + rng.normal(size=rows.shape) @ ROOT)
        return drawn[-1]

    settings = {"augment": tv.Sampled(warp, 3), **EXACT}
    joint = tv.JointEmbedding(K, whiten=True, **settings).fit(X)
    restorer = tv.Reconstruction(K, **settings).fit(X)
    views, weights = np.stack(drawn[:3], axis=1), np.full(3, 1 / 3)
    S = np.einsum("nvi,nvj->ij", views, views) / (3 * len(X))

    def disagreement(flat):
        W = flat.reshape(K, D)
        z = views @ linalg.solve(linalg.cholesky(W @ S @ W.T, lower=True), W).T
        return mean_square(z - np.roll(z, 1, axis=1), weights)

    def error(flat):
        E, decoder = flat.reshape(2, K, D)
        return mean_square(X[:, None] - views @ E.T @ decoder, weights)

    assert disagreement(joint.components_) == pytest.approx(minimum(disagreement, K * D), rel=1e-6)
    assert disagreement(joint.components_) == pytest.approx(2 * (1 - joint.eigenvalues_).sum())
    assert error(np.array([restorer.components_, restorer.decoder_])) == pytest.approx(minimum(error, 2 * K * D))


def test_steps_drawn_before_a_function_match_their_exact_moments():
    steps = [tv.Gaussian([1, 2, 0.5, 0.1]), tv.Mask(0.3)]
    rows = np.tile(X, (200, 1)) + 10
    exact = tv.Reconstruction(K, augment=steps, shrinkage=0).fit(rows)
    drawn = tv.Reconstruction(K, augment=[*steps, tv.Sampled(lambda x: x, 20)], shrinkage=0).fit(rows)
    np.testing.assert_allclose(drawn.components_, exact.components_, atol=0.01)


@pytest.mark.parametrize("estimator", [tv.JointEmbedding, tv.Reconstruction])
def test_with_nothing_to_go_on_both_are_pca(estimator):
    np.testing.assert_allclose(estimator(3).fit_transform(X), PCA(3).fit_transform(X), atol=1e-10)


def test_ridge_with_gaussian_noise_is_scikit_learns():
    ours = tv.AugmentedRidge(augment=tv.Gaussian(0.7), shrinkage=0).fit(X, Y[:, 0])
    theirs = Ridge(0.7 * len(X)).fit(X, Y[:, 0])
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(X @ ours.coef_ + ours.intercept_, theirs.predict(X))


def test_default_scaling_makes_the_noise_isotropic():
    W = tv.JointEmbedding(3, nuisance=ROOT.T @ ROOT, shrinkage=0).fit(X).components_
    noise_in_embedding = W @ ROOT.T @ ROOT @ W.T
    np.testing.assert_allclose(noise_in_embedding / noise_in_embedding[0, 0], np.eye(3), atol=1e-10)
    assert (W**2).sum() == pytest.approx(3)
