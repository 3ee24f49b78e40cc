"""The mixed model against dense linear algebra."""

from dataclasses import replace

import numpy as np
import pytest

from twoviews.correction.kalman import Smoother, Timeline, Walks, deviance
from twoviews.correction.model import fit_model
from twoviews.design import Design


def walk_covariance(timeline, walks):
    """Of walks × bins, written out, for the first feature."""
    segment = np.concatenate([np.arange(count) for count in timeline.active])
    same = np.equal.outer(segment, segment)
    time = np.tril(same) @ timeline.elapsed
    return np.kron(walks.start[..., 0], same) + np.kron(walks.change[..., 0], same * np.minimum.outer(time, time))


def test_the_kalman_recursions_are_a_dense_gaussian_process():
    rng = np.random.default_rng(0)
    timeline = Timeline(np.array([3, 3, 2, 1, 1]), np.r_[0, 0, 0, rng.uniform(0.1, 0.5, 7)])
    walks = Walks((2 + np.diag([0, 0.5, 1]))[..., None], (0.7 + np.diag([0, 0.2, 3]))[..., None])
    weights = rng.uniform(0.5, 4, (3, 10, 1)) * (rng.random((3, 10, 1)) < 0.6)
    means = rng.normal(size=(3, 10, 1))
    K, w, y = walk_covariance(timeline, walks), weights.ravel(), means.ravel()
    precision = np.linalg.solve(np.eye(30) + w[:, None] * K, np.diag(w))
    posterior = K - K @ precision @ K

    smoother = Smoother(timeline, walks, weights)
    own, with_first = smoother.variances()
    np.testing.assert_allclose(smoother.means(weights * means).ravel(), K @ precision @ y)
    np.testing.assert_allclose(own.ravel(), posterior.diagonal())
    np.testing.assert_allclose(with_first.ravel(), posterior[np.arange(30), np.arange(30) % 10])
    wanted = y @ precision @ y, np.linalg.slogdet(np.eye(30) + w[:, None] * K)[1]
    np.testing.assert_allclose(np.ravel(deviance(timeline, walks, weights, means)), wanted)


def test_the_effects_are_dense_generalised_least_squares(simulated):
    """With QCs, scattered replicates, a crossed batch and missing cells."""
    made, rng = simulated(each=2, missing=0.1), np.random.default_rng(1)
    day = rng.integers(3, size=120)
    X = made.X + rng.normal(size=(3, 40))[day]
    design = replace(made.design, batches=made.design.batches | {"day": day})
    model = fit_model(X, design, np.column_stack([made.item % 2, rng.normal(size=120)]) * design.study[:, None])
    layout, first = model.layout, slice(0, 1)
    Y, counts = layout.unit_means(X[:, first])
    solver = model.solver(counts, 1.0, model.variances[first], first)
    seen, Z = counts[:, 0] > 0, solver.random.members.toarray()
    V = walk_covariance(layout.timeline, model.variances[first].walks(layout.kinds))[np.ix_(layout.cell, layout.cell)]
    V = (V + Z * solver.random.variances.T @ Z.T)[np.ix_(seen, seen)] + np.diag(1 / solver.weights[seen, 0])
    A = layout.columns[seen]
    covariance = np.linalg.inv(A.T @ np.linalg.solve(V, A))

    assert layout.bridge.any()
    assert model.crossed.novelty.size
    effects = covariance @ A.T @ np.linalg.solve(V, Y[seen, 0])
    np.testing.assert_allclose(solver.solve(Y).effects[layout.given, 0], effects[2:], atol=1e-3)
    np.testing.assert_allclose(solver.covariance(layout.given)[0], covariance[2:, 2:], atol=1e-5)


@pytest.mark.parametrize("batches", [["plate"], ["plate", "day"]], ids=str)
def test_a_row_is_corrected_by_the_other_rows_of_its_batch(batches):
    """So a change in one row comes back whole, in batches of four too, whether or not they are the finest term."""
    rng = np.random.default_rng(0)
    columns = {"plate": np.arange(80) // 4, "day": np.arange(80) % 2}
    design = Design(np.zeros(80, int), {name: columns[name] for name in batches})
    X = rng.normal(size=(80, 50)) + 3 * rng.normal(size=(20, 50))[columns["plate"]]
    model = fit_model(X, design)
    moved = model.corrected(X + (np.arange(80) == 5)[:, None]) - model.corrected(X)
    assert moved[5].mean() == pytest.approx(1, abs=0.05)
