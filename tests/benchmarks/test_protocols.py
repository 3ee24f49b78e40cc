"""Each protocol gives a method whose score is known that score, and catches one that cheats."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def assay(rng):
    """Four batches with large offsets. QCs have an SD of 0.1, and samples of 0.3."""
    order = np.arange(400)
    batch, is_qc = order // 100, order % 4 == 0
    offsets = rng.normal(size=(4, 100))[batch]
    X = offsets + rng.normal(size=(400, 100)) * np.where(is_qc, 0.1, 0.3)[:, None]
    return offsets, (X, batch, order, is_qc, ~is_qc)


def test_a_perfect_correction_leaves_the_noise_and_the_effect(benchmark_module, assay):
    correction, (offsets, columns) = benchmark_module("protocols.correction"), assay
    study = correction.study_of(*columns)
    perfect = correction.score(lambda X, cases: X - offsets, study)
    expected = {"qc_sd": 0.1, "study_sd": 0.3, "effect": 0.5, "held_effect": 0.5, "true": 10}
    assert {name: perfect[name] for name in expected} == pytest.approx(expected, rel=0.05)

    cheat = correction.score(lambda X, cases: np.where(study.held[:, None], 0, X - offsets), study)
    assert cheat["held_effect"] == 0


def test_groups_that_follow_batches_fool_only_a_test_without_the_batch(benchmark_module, assay):
    comparison = benchmark_module("protocols.comparison")
    table = comparison.table_of(*assay[1])
    right = comparison.score(comparison.linear, table, "by batch", seeds=6)
    wrong = comparison.score(lambda table, group: comparison.linear(table, group, False), table, "by batch", seeds=2)
    assert [right["null"], right["effect"], right["covered"]] == pytest.approx([0.05, 1, 0.95], abs=0.05)
    assert right["false"] < 0.1 and wrong["false"] > 0.5


def test_the_peer_pls_is_scikit_learns(benchmark_module, rng):
    from sklearn.cross_decomposition import PLSRegression

    X, y, new = rng.normal(size=(30, 20)), rng.normal(size=30), rng.normal(size=(5, 20))
    own = benchmark_module("protocols.prediction")._PLS(X, y, 4).predictions(new)
    np.testing.assert_allclose(own[:, -1], PLSRegression(4, scale=False).fit(X, y).predict(new))


def test_a_wrong_prediction_is_silent_only_without_a_flag(benchmark_module, rng):
    prediction = benchmark_module("protocols.prediction")
    X = rng.normal(size=(30, 20))
    task = prediction.Task(X, X[:, 0], None, X, X[:, 0], np.arange(20))

    def two_too_high(flag):
        return lambda *_: lambda rows: (rows[:, 0] + 2, rows[:, 0] + 1, rows[:, 0] + 3, np.full(len(rows), flag))

    for flag in (False, True):
        scores = prediction.score(two_too_high(flag), task)
        assert [scores["rmsep"], scores["interval"], scores["covered"]] == pytest.approx([2, 2 + 40, 0])
        assert scores["silent"] == (not flag)


def test_cells_score_by_whether_types_or_batches_are_apart(benchmark_module, rng):
    pytest.importorskip("anndata")
    cells = benchmark_module("protocols.cells")
    label, batch, noise = np.arange(400) % 2, np.arange(400) // 200, rng.normal(size=(400, 3))
    assert cells.scores(noise + 50 * label[:, None], batch, label) == pytest.approx([1, 1, 1], abs=0.05)
    assert cells.scores(noise + 50 * batch[:, None], batch, label) == pytest.approx([0.5, 0.5, 0], abs=0.1)


def test_an_embedding_that_reads_the_treatments_gets_false_hits(benchmark_module, rng, monkeypatch):
    screens = benchmark_module("protocols.screens")
    monkeypatch.setattr(screens, "NULL_DRAWS", 100)
    wells = pd.DataFrame(rng.normal(size=(90, 30))).add_prefix("f").assign(Metadata_type="negcon")
    wells["Metadata_treatment"] = "DMSO"

    def cheat(table, fitted):
        return np.hstack([screens.z_scores(table, fitted), 20 * pd.get_dummies(table["Metadata_treatment"])])

    assert screens.false_hits(screens.z_scores, wells, fakes=5) == 0
    assert screens.false_hits(cheat, wells, fakes=5) == 5
