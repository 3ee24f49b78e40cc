"""Drift, pooled QCs and protected groups, each against the covariance that a plain regression gives."""

import numpy as np
import pandas as pd
import pytest

import twoviews as tv
from twoviews.linear import measure

SETTINGS = {"n_components": 2, "alignment": 3.0, "shrinkage": 0.1}


def run(n=120, d=10):
    rng = np.random.default_rng(0)
    order, batch = rng.permutation(n).astype(float), np.arange(n) % 2
    group = (rng.random(n) < 0.2 + 0.6 * batch).astype(int)
    latent = np.column_stack([9 * np.sin(order / n * 5), 5 * batch, 4 * group, 2 * rng.normal(size=n)])
    return latent @ rng.normal(size=(4, d)) + rng.normal(size=(n, d)), order, batch, group


def gained(X, base, added):
    """The scatter of what `added` explains beyond `base`."""
    small, large = (A @ np.linalg.lstsq(A, X)[0] for A in (base, np.hstack([base, added])))
    return (large - small).T @ (large - small)


@pytest.mark.parametrize("route", ["dense", "parts", "implicit"])
@pytest.mark.parametrize("protect", [False, True])
def test_batches_and_drift_are_what_they_explain_beyond_the_protected_groups(route, protect, monkeypatch):
    X, order, batch, group = run()
    base = np.eye(2)[group] if protect else np.ones((len(X), 1))
    gamma = gained(X, base, np.eye(2)[batch])
    for rows in (batch == 0, batch == 1):
        gamma += gained(X[rows], base[rows], np.vander(order[rows] / 60 - 1, 6))
    wanted = tv.JointEmbedding(nuisance=gamma / len(X), **SETTINGS).fit(X)
    columns = {"order": order, "batch": batch} | ({"protect": group} if protect else {})
    monkeypatch.setattr(measure, "LARGEST_SIDE", 5 if route == "implicit" else measure.LARGEST_SIDE)
    model = tv.JointEmbedding(**SETTINGS)
    if route == "parts":
        for rows in np.array_split(np.arange(len(X)), 3):
            model.partial_fit(X[rows], **{name: values[rows] for name, values in columns.items()})
    else:
        model.fit(X, **columns)
    np.testing.assert_allclose(model.components_, wanted.components_, atol=1e-5)


def test_a_long_run_loses_its_drift():
    X, order, _, _ = run(5000)
    drift = np.sin(order / 1000)
    left = [
        max(abs(np.corrcoef(z, drift)[0, 1]) for z in tv.JointEmbedding(2).fit(X, **columns).transform(X).T)
        for columns in ({}, {"order": pd.to_datetime(order, unit="h")})
    ]
    assert left[1] < 0.2 < 0.9 < left[0]


def test_qcs_give_their_covariance():
    X, qc = run()[0], np.arange(120) % 4 == 0
    wanted = tv.JointEmbedding(nuisance=np.cov(X[qc].T), **SETTINGS).fit(X)
    np.testing.assert_allclose(tv.JointEmbedding(**SETTINGS).fit(X, qc=qc).components_, wanted.components_, atol=1e-6)


def test_a_row_without_a_place_in_the_run_is_refused():
    X, order, _, _ = run()
    with pytest.raises(tv.InputError, match="row 0"):
        tv.JointEmbedding(2).fit(X, order=np.r_[np.nan, order[1:]])
