"""A new source of nuisance is one class. This file defines one, and every closed form and every route takes it.

A real one also adds its keyword to the signatures. This one borrows `order`.
"""

import inspect

import numpy as np
import pytest

import twoviews as tv
from twoviews.linear import measure
from twoviews.linear.keys import column
from twoviews.linear.nuisance import keywords
from twoviews.linear.nuisance.source import SOURCES, Between


@pytest.fixture(autouse=True)
def temperature():
    drift = SOURCES["order"]

    class Temperature(Between):
        """The covariance of what a straight line in the temperature predicts."""

        keywords = ("order", "protect")
        caveat = "Whatever follows the temperature counts as nuisance."

        def read(self, given, number, complete):
            return {"temperature": column(given["order"], "temperature", len(number)).to_numpy(float)}

        def keys(self, design):
            return design.columns["temperature"].view(np.uint64)

        def contrast(self, M, size, design):
            share = size / size.sum()
            t = design.columns["temperature"] - share @ design.columns["temperature"]
            return np.outer(share * t, (share * t) @ M) / (share @ t**2)

    yield
    SOURCES["order"] = drift


def table(n=300, d=12):
    """Rows, a target, the temperature, and its Γ by a least-squares fit."""
    rng = np.random.default_rng(0)
    t, signal = rng.integers(15, 30, n).astype(float), rng.normal(size=(n, 2)) * [3, 2]
    X = signal @ rng.normal(size=(2, d)) + 2 * np.outer(t, rng.normal(size=d)) + rng.normal(size=(n, d))
    return X, signal[:, 0] + t, t, np.cov(np.outer(t, np.polyfit(t, X, 1)[0]).T, bias=True)


@pytest.mark.parametrize("route", ["dense", "parts", "span", "implicit"])
@pytest.mark.parametrize("kind", [tv.JointEmbedding, tv.Reconstruction, tv.AugmentedRidge])
def test_a_closed_form_uses_it_as_it_would_the_same_known_covariance(kind, route, monkeypatch):
    X, y, t, gamma = table(60, 510) if route == "span" else table()
    ridge = kind is tv.AugmentedRidge
    settings = {"alignment": 3.0, "shrinkage": 0.1} | ({} if ridge else {"n_components": 2})
    known, plain = kind(nuisance=gamma, **settings).fit(X, y), kind(**settings).fit(X, y)
    if route == "implicit":
        monkeypatch.setattr(measure, "LARGEST_SIDE", 5)
    model = kind(**settings)
    if route == "parts":
        for rows in np.array_split(np.arange(len(X)), 4):
            model.partial_fit(X[rows], y[rows], order=t[rows])
    else:
        model.fit(X, y, order=t)
    got, wanted, without = (each.coef_ if ridge else each.components_ for each in (model, known, plain))
    np.testing.assert_allclose(got, wanted, atol=1e-6)
    assert not np.allclose(got, without, atol=1e-4)


def test_the_diagnosis_uses_it():
    X, _, t, _ = table()
    found = tv.diagnose(X, n_components=2, order=t)
    along = [max(abs(np.corrcoef(z, t)[0, 1]) for z in m.transform(X).T) for m in (found.estimator, found.baseline)]
    assert found.method != "pca"
    assert along[0] < 0.2 < 0.9 < along[1]
    assert "Whatever follows the temperature counts as nuisance." in found.reasons


@pytest.mark.parametrize(
    "function",
    [
        tv.JointEmbedding.fit,
        tv.JointEmbedding.partial_fit,
        tv.Reconstruction.fit_transform,
        tv.SpectralContrastive.fit,
        tv.diagnose,
    ],
)
def test_the_keywords_of_every_source_are_in_the_signature(function):
    assert set(keywords()) <= inspect.signature(function).parameters.keys()
