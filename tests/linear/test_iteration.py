"""A few eigenvectors of a large matrix are found by iteration, and must be those of the dense solvers."""

import numpy as np
import pytest

import twoviews as tv
from twoviews.linear import solve


@pytest.mark.parametrize("shrinkage", [1.0, 1e-6])
@pytest.mark.parametrize("kind", [tv.JointEmbedding, tv.Reconstruction])
def test_iteration_equals_the_dense_solution_also_in_the_noise(paired, monkeypatch, kind, shrinkage):
    X, item, _ = paired(items=200, d=260)
    dense = kind(5, alignment=10, shrinkage=shrinkage).fit(X, replicates=item)
    monkeypatch.setattr(solve, "COSTLY", 10)
    monkeypatch.setattr(solve.linalg.lapack, "dsyevr", None)
    iterated = kind(5, alignment=10, shrinkage=shrinkage).fit(X, replicates=item)
    np.testing.assert_allclose(iterated.eigenvalues_, dense.eigenvalues_, rtol=1e-8)
    np.testing.assert_allclose(iterated.components_, dense.components_, atol=1e-6)


@pytest.mark.parametrize("rest", [np.zeros(994), np.ones(994), np.linspace(0, 1, 994)])
def test_equal_eigenvalues_are_all_found(rest):
    values, vectors = solve.top(np.diag(np.r_[rest, 2, 3, 3, 3, 3, 5]), 6)
    np.testing.assert_allclose(values, [5, 3, 3, 3, 3, 2])
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(6), atol=1e-12)
