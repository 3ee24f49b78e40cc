import json

import numpy as np
import pytest
from scipy.stats import ortho_group

import twoviews as tv
from twoviews.linear import folds, measure

SIGNAL, THETA = np.array([9, 6, 4.0]), np.array([9, 8, 12, 1, 0.5, 2.0])


def model_rows(noise, replicates, n=60_000):
    rng = np.random.default_rng(0)
    Q, item = ortho_group.rvs(6, random_state=rng), np.arange(n) // (2 if replicates else 1)
    X = np.hstack([(rng.normal(size=(n, 3)) * SIGNAL**0.5)[item], rng.normal(size=(n, 3)) * np.sqrt(noise)]) @ Q
    source = {"replicates": item} if replicates else {"nuisance": Q[3:].T * noise @ Q[3:]}
    return X, {"n_components": 3, "augment": tv.Gaussian(Q.T * THETA @ Q), "shrinkage": 0, **source}, Q


@pytest.mark.parametrize("replicates", [False, True])
def test_on_the_papers_model_it_finds_the_thresholds_and_the_signal(replicates):
    noise = np.array([40, 25, 10.0])
    X, settings, Q = model_rows(noise, replicates)
    theory, found = (
        tv.thresholds(SIGNAL, noise, signal_theta=THETA[:3], noise_theta=THETA[3:]),
        tv.diagnose(X, **settings),
    )
    assert (found.alpha_je, found.alpha_rc) == pytest.approx((theory.alpha_je, theory.alpha_rc), rel=0.1)
    assert (found.method, found.confident) == ("joint-embedding", True)
    assert "ties with reconstruction" in found.verdict
    assert found.k_range == (3, 3)
    W = found.estimator.components_
    assert np.linalg.norm(W @ Q[3:].T) < 0.05 * np.linalg.norm(W)


def test_a_tie_goes_to_reconstruction_when_it_needs_less_alignment():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 3)) * np.sqrt([20, 3, 4])
    settings = {"augment": tv.Gaussian([200, 0, 0]), "nuisance": [0, 0, 4], "shrinkage": 0}
    theory = tv.thresholds([20, 3], [4], signal_theta=[200, 0])
    found = tv.diagnose(X, n_components=2, **settings)
    assert theory.alpha_rc < theory.alpha_je / 2
    assert found.method == "reconstruction"
    assert found.alpha_rc == pytest.approx(theory.alpha_rc, rel=0.1)


def replicated(signal, noise, items=2000):
    rng = np.random.default_rng(0)
    item = np.arange(2 * items) // 2
    return (rng.normal(size=(items, len(signal))) * signal)[item] + rng.normal(
        size=(2 * items, len(noise))
    ) * noise, item


def test_weak_noise_leaves_pca_enough():
    X, item = replicated([5, 4, 3, 0, 0, 0], [0.3] * 6)
    found = tv.diagnose(X, n_components=3, replicates=item)
    assert (found.method, found.confident, found.verdict) == ("pca", True, "PCA is enough.")
    np.testing.assert_allclose(found.estimator.transform(X), tv.JointEmbedding(3).fit_transform(X), atol=1e-9)


def test_faint_but_perfectly_repeated_directions_do_not_win():
    """The last two columns repeat best and hold almost none of the signal. The first is strong nuisance."""
    X, item = replicated([0, 5, 4, 0.05, 0.05], [8, 1, 1, 1e-4, 1e-4])
    for shrinkage, method in ((0, "reconstruction"), ("auto", "joint-embedding")):
        found = tv.diagnose(X, n_components=2, replicates=item, shrinkage=shrinkage, alignment=3)
        assert found.method == method
        assert found.candidates[method].kept.mean() > 0.9


def test_strong_noise_gets_the_joint_embedding_that_fit_gives(paired):
    X, item, _ = paired(items=400)
    found = tv.diagnose(X, n_components=3, replicates=item)
    assert (found.method, found.confident) == ("joint-embedding", True)
    assert found.alpha_je < found.alpha_rc
    np.testing.assert_allclose(found.estimator.transform(X), tv.JointEmbedding(3).fit_transform(X, replicates=item))
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["used_labels"] is False


def test_scores_are_those_computed_from_the_held_out_rows():
    X, item = replicated([5, 3, 2, 2], [1, 2, 1, 0.5], items=40_000)
    found = tv.diagnose(X, n_components=2, replicates=item, method="pca")
    Z, first, second = found.estimator.transform(X), X[::2] - X.mean(axis=0), X[1::2] - X.mean(axis=0)
    apart = (Z[::2] - Z[1::2]) / np.sqrt(2)
    nuisance = np.trace(np.linalg.solve(np.cov(Z.T), np.cov(apart.T))) / 2
    predicted = Z[::2] @ np.linalg.lstsq(Z[::2], second)[0]  # one replicate from the other's embedding
    kept = (predicted**2).sum() / (first * second).sum()
    pca = found.candidates["pca"]
    assert (pca.nuisance.mean(), pca.kept.mean()) == pytest.approx((nuisance, kept), abs=0.01)
    assert found.verdict == "This is PCA, as asked."


def layered(signal, nuisance, noise, items=150, d=240):
    """Triplicates with these sizes of signal and of nuisance along random directions, their items, and their signal."""
    rng, item = np.random.default_rng(0), np.arange(3 * items) // 3
    latent = rng.normal(size=(items, len(signal)))[item]
    both = np.hstack([latent * signal, rng.normal(size=(len(item), len(nuisance))) * nuisance])
    return both @ rng.normal(size=(both.shape[1], d)) + noise * rng.normal(size=(len(item), d)), item, latent


def test_a_signal_too_faint_to_measure_is_still_found_and_shuffled_ids_find_none():
    X, item, signal = layered(np.ones(3), 100 * np.arange(1, 101) ** -0.3, 1, items=250)
    found = tv.diagnose(X[:450], n_components=3, replicates=item[:450])
    assert "faint" in found.verdict and not found.confident
    for model in (found.estimator, tv.JointEmbedding(3).fit(X[:450], replicates=item[:450])):
        assert np.linalg.lstsq(model.transform(X[450:]), signal[450:])[1].sum() < 0.2 * signal[450:].size
    shuffled = tv.diagnose(X, n_components=3, replicates=np.random.default_rng(0).permutation(item))
    assert shuffled.verdict == "No method finds much signal beside the nuisance, and the result is PCA."


@pytest.mark.parametrize(
    "table",
    [
        (np.arange(1, 101) ** -0.25, 2 * np.arange(1, 101) ** -0.25, 3),
        (np.ones(3), 10 * np.arange(1, 51) ** -0.5, 3),
        (np.ones(3), 5 * np.arange(1, 51) ** -0.5, 3, 160, 2000),
    ],
    ids=["slow decay", "strong nuisance", "wide"],
)
def test_the_subspace_gives_the_choice_and_the_scores_of_the_whole_space(table, monkeypatch):
    X, item, _ = layered(*table)
    narrow = tv.diagnose(X, n_components=3, replicates=item, cv=2)
    monkeypatch.setattr(folds, "basis", lambda views, *_: np.eye(len(views.C)))
    full = tv.diagnose(X, n_components=3, replicates=item, cv=2)
    assert (narrow.method, narrow.alignment, narrow.shrinkage) == (full.method, full.alignment, full.shrinkage)
    for method, candidate in full.candidates.items():
        np.testing.assert_allclose(narrow.candidates[method].score, candidate.score, atol=0.003)
    assert (narrow.alpha_je, narrow.alpha_rc) == pytest.approx((full.alpha_je, full.alpha_rc), rel=0.05)


@pytest.mark.parametrize("with_batches", [False, True])
def test_folds_made_from_the_rows_equal_those_kept_as_moments(paired, monkeypatch, with_batches):
    X, item, _ = paired(items=60, d=40)
    batch = np.arange(len(X)) % 3
    settings = {
        "n_components": 3,
        "replicates": item,
        "batch": batch if with_batches else None,
        "augment": tv.Mask(0.1),
    }
    kept = tv.diagnose(X + 100 + batch[:, None], **settings)
    monkeypatch.setattr(measure, "COSTLY", 10)
    monkeypatch.setattr(measure, "whole_pass", None)
    made = tv.diagnose(X + 100 + batch[:, None], **settings)
    assert repr(made) == repr(kept)
    np.testing.assert_allclose(made.estimator.components_, kept.estimator.components_, atol=1e-9)
    for method, candidate in kept.candidates.items():
        np.testing.assert_allclose(made.candidates[method].score, candidate.score, atol=1e-9)


@pytest.mark.parametrize("items", [3, 6, 15])
def test_few_replicates_are_called_too_few(paired, items):
    X, item, _ = paired(items=items)
    found = tv.diagnose(X, n_components=3, replicates=item)
    assert not found.confident
    assert "Too few replicates to tell" in found.verdict
    assert found.items_needed >= 30
    X, item, _ = paired(items=2 * found.items_needed)
    assert tv.diagnose(X, n_components=3, replicates=item).confident


def test_with_nothing_to_test_it_says_so(paired):
    X = paired()[0]
    assert "The result is PCA" in tv.diagnose(X).verdict
    masked = tv.diagnose(X, augment=tv.Mask(0.2))
    assert (masked.method, masked.confident, masked.curves) == ("joint-embedding", False, {})


def test_the_scale_of_a_known_nuisance_does_not_matter():
    X = np.random.default_rng(0).normal(size=(3000, 4)) * [10, 3, 2, 1]
    for variance in (100, 1e6):
        found = tv.diagnose(X, n_components=2, nuisance=[variance, 0, 0, 0])
        assert found.method != "pca"
        assert found.candidates[found.method].kept.mean() == pytest.approx(13 / 14, abs=0.04)


def test_labels_decide_only_when_given_and_it_says_so(paired):
    X, item, signal = paired()
    nuisance_sign = tv.JointEmbedding(1).fit_transform(X)[:, 0] > 0
    assert tv.diagnose(X, signal[:, 0], n_components=3, replicates=item).method != "pca"
    found = tv.diagnose(X, nuisance_sign, n_components=3, replicates=item)
    assert (found.method, found.used_labels) == ("pca", True)
    assert "labels" in found.verdict
    with pytest.raises(tv.InputError, match="labels cannot judge"):
        tv.diagnose(X, ["a"] * len(X), n_components=3, replicates=item)


@pytest.mark.parametrize("settings", [{"cv": 1}, {"method": "best"}, {"n_components": 99}])
def test_bad_settings_are_named(paired, settings):
    with pytest.raises(tv.InputError, match=next(iter(settings))):
        tv.diagnose(paired()[0], **settings)


def test_components_beyond_the_signal_do_not_make_it_pca():
    rng, item = np.random.default_rng(0), np.arange(300) // 3
    signal = 2 * rng.normal(size=(100, 3)) @ np.linalg.qr(rng.normal(size=(80, 3)))[0].T
    X = signal[item] + rng.normal(size=(300, 80)) + 3 * rng.normal(size=(300, 6)) @ rng.normal(size=(6, 80))
    model = tv.diagnose(X, n_components=40, replicates=item).estimator
    assert model.components_.shape == (40, 80)
    Z = model.transform(X)[:, :3]
    assert np.linalg.lstsq(Z, signal[item] - signal.mean(axis=0))[1].sum() < 0.5 * ((signal[item]) ** 2).sum()
