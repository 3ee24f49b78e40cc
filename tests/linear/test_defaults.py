"""The automatic settings, where the nuisance is many times the signal."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

import twoviews as tv


def measured(items=200, each=3, d=20, strength=5, seed=0):
    rng = np.random.default_rng(seed)
    item, mixing = np.arange(items * each) // each, rng.normal(size=(7, d))
    signal = rng.normal(size=(items, 3))[item]
    nuisance = strength * rng.normal(size=(len(item), 4)) @ mixing[3:] + 0.3 * rng.normal(size=(len(item), d))
    return signal @ mixing[:3], nuisance, item, signal


def by_neighbours(model, X, signal):
    """R² of the signal from the nearest other row in the embedding."""
    Z = model.transform(X)
    return 1 - (signal - signal[KDTree(Z).query(Z, 2)[1][:, 1]]).var() / signal.var()


@pytest.mark.parametrize("seed", range(4))
def test_with_room_for_signal_and_nuisance_alike_the_signal_still_comes_first(seed):
    clean, nuisance, item, signal = measured(seed=seed)
    X = clean + nuisance
    found = tv.diagnose(X, n_components=8, replicates=item)
    assert by_neighbours(found.baseline, X, signal) < 0.4
    assert by_neighbours(found.estimator, X, signal) > 0.85
    assert by_neighbours(tv.JointEmbedding(8).fit(X, replicates=item), X, signal) > 0.85


@pytest.mark.parametrize("source", ["batches", "blanks", "one control", "known", "augmentation"])
def test_a_dominant_nuisance_goes_whatever_tells_of_it(source):
    clean, nuisance, _, signal = measured(items=600, each=1, strength=10)
    row, settings, ids = np.arange(600), {}, {}
    if source == "batches":
        ids, nuisance = {"batch": row % 4}, nuisance[row % 4] + 0.3 * np.sin(row[:, None] ** 2 * np.arange(20))
    elif source in ("blanks", "one control"):
        clean[:40] = signal[:40] = 0
        ids = {"background": row < 40} if source == "blanks" else {"replicates": np.where(row < 40, 0, row)}
    else:
        gamma = np.cov(nuisance.T)
        settings = {"nuisance": gamma} if source == "known" else {"augment": tv.Gaussian(gamma)}
    X = clean + nuisance
    found = tv.diagnose(X, n_components=3, **settings, **ids)
    for model in (tv.JointEmbedding(3, **settings).fit(X, **ids), found.estimator):
        assert by_neighbours(model, X, signal) > 0.85


def test_one_column_a_million_times_the_rest_does_not_end_the_search_early():
    clean, nuisance, item, signal = measured()
    X = np.column_stack([clean + nuisance, 1e6 * np.random.default_rng(1).normal(size=len(item))])
    assert by_neighbours(tv.JointEmbedding(3).fit(X, replicates=item), X, signal) > 0.85
    assert tv.AugmentedRidge().fit(X, signal).score(X, signal) > 0.95


@pytest.mark.parametrize("estimator", [tv.JointEmbedding, tv.Reconstruction])
def test_float32_does_not_lose_a_faint_signal(estimator):
    clean, nuisance, item, _ = measured(items=7000, d=50, strength=100)
    X = (clean + nuisance).astype(np.float32)
    single, double = (estimator(8).fit(rows, replicates=item).components_ for rows in (X, X.astype(float)))
    np.testing.assert_allclose(single, double, atol=1e-4 * np.abs(double).max())


def test_ids_of_other_rows_get_no_confident_verdict():
    clean, nuisance, item, _ = measured()
    found = tv.diagnose(clean + nuisance, n_components=3, replicates=np.random.default_rng(0).permutation(item))
    assert not found.confident
    assert "No method finds" in found.verdict


def test_names_and_indexes_in_another_order_are_not_passed_over():
    clean, nuisance, item, _ = measured()
    frame = pd.DataFrame(clean + nuisance).add_prefix("f")
    flipped, model = frame.iloc[:, ::-1], tv.JointEmbedding(3)
    with pytest.raises(tv.InputError, match="another order"):
        tv.JointEmbedding(3, nuisance=flipped.cov()).fit(frame)
    with pytest.raises(tv.InputError, match="From row 300"):
        model.fit(tv.Stream(lambda: [frame[:300], flipped[300:]], *frame.shape))
    with pytest.warns(tv.DataWarning, match="by position"):
        model.fit(frame[::-1], replicates=pd.Series(item))
    with pytest.raises(ValueError, match="same order"):
        model.transform(tv.Stream(lambda: [flipped], *frame.shape))


def test_settings_that_shape_the_moments_cannot_change_between_parts():
    X, _, item, _ = measured()
    for change in ({"nuisance": 1.0}, {"shrinkage": "auto"}):
        model = tv.JointEmbedding(3, alignment=1, shrinkage=1).partial_fit(X, replicates=item)
        assert model.set_params(shrinkage=2).partial_fit(X, replicates=item).shrinkage_ == 2
        with pytest.raises(tv.InputError, match="other settings"):
            model.set_params(**change).partial_fit(X, replicates=item)
