import numpy as np
import pytest

from twoviews.evaluate.probe import probe_scores
from twoviews.evaluate.scores import within_share

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(300, 3))


def test_classes_and_quantities_get_their_own_scores_even_as_text():
    assert probe_scores(Z, np.where(Z[:, 0] > 0, "a", "b"))["linear accuracy"] > 0.95
    assert probe_scores(Z, (Z[:, 0] > 0).astype(int))["neighbours accuracy"] > 0.85
    labels = [str(value) for value in Z[:, 1]]
    labels[:2] = None, ""
    assert probe_scores(Z, labels)["linear R²"] > 0.99


def test_groups_stop_replicates_from_giving_their_label_away():
    rng = np.random.default_rng(1)
    item = np.arange(600) // 20
    rows, labels = Z[item] + 0.01 * rng.normal(size=(600, 3)), rng.integers(3, size=30)[item]
    assert probe_scores(rows, labels)["neighbours accuracy"] > 0.95
    assert probe_scores(rows, labels, item)["neighbours accuracy"] < 0.6


@pytest.mark.parametrize("labels", [["a"] * 300, [None] * 300, [f"id{i}" for i in range(300)]])
def test_labels_that_cannot_be_scored_give_nothing(labels):
    assert probe_scores(Z, labels) == {}


def test_within_share_by_hand():
    assert within_share([[0], [2], [4], [6], [99], [50]], ["a", "a", "b", "b", "c", None]) == pytest.approx(4 / 20)
    assert np.isnan(within_share([[0], [1]], [1, 2]))
