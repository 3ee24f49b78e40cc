import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score

from twoviews.design import STUDY, Design
from twoviews.evaluate.held_out import choose_protocol, commonest_hits, hits
from twoviews.evaluate.mixing import mixing

RNG = np.random.default_rng(0)


def design(batch=None, item=None):
    count = len(item if batch is None else batch)
    return Design(np.full(count, STUDY), {} if batch is None else {"site": batch}, item=item)


def test_each_batch_is_held_out_and_counts_equally_as_in_scikit_learn():
    batch, labels = np.repeat([0, 1, 2], [150, 60, 30]), np.arange(240) % 3
    features = RNG.normal(size=(240, 6)) + 2 * RNG.normal(size=(3, 6))[labels] + 3 * RNG.normal(size=(3, 6))[batch]
    protocol = choose_protocol(design(batch), labels)
    (right,) = hits(protocol, labels, features, features)
    scaled = features * np.sqrt(512 / features.var(0).sum())
    theirs = cross_val_score(LogisticRegression(max_iter=2000), scaled, labels, groups=batch, cv=LeaveOneGroupOut())
    assert list(protocol.by_batch(right["linear"]).values()) == pytest.approx(theirs, abs=0.035)
    assert protocol.mean(right["linear"]) == pytest.approx(theirs.mean(), abs=0.015)
    each = np.array(list(protocol.by_batch(right["linear"]).values()))
    assert protocol.error(right["linear"]) >= np.sqrt(np.sum(each * (1 - each) / [150, 60, 30])) / 3 - 1e-9
    assert protocol.mean(commonest_hits(protocol, labels)) == pytest.approx(1 / 3)


@pytest.mark.parametrize("split", [False, True])
def test_neither_a_batch_nor_an_item_is_on_both_sides(split):
    item, batch = np.arange(120) % 40, np.arange(120) // 5
    testing = item >= 30 if split else None
    protocol = choose_protocol(design(batch, item), item % 2, testing)
    for train, test in protocol.folds:
        assert not set(item[train]) & set(item[test]) and not set(batch[train]) & set(batch[test])
    assert np.array_equal(sum(test for _, test in protocol.folds), testing if split else np.ones(120))


@pytest.mark.parametrize("batch", [None, np.arange(90) // 30])
def test_labels_that_are_the_items_are_scored_by_retrieval(batch):
    item = np.arange(90) % 30
    features = RNG.normal(size=(30, 16))[item] + 0.1 * RNG.normal(size=(90, 16))
    protocol = choose_protocol(design(batch, item), item)
    assert protocol.name.startswith("retrieval") and (protocol.batch is None) == (batch is None)
    assert protocol.mean(hits(protocol, item, features, features)[0]["knn"]) == 1
    noise = RNG.normal(size=(90, 16))
    assert protocol.mean(hits(protocol, item, noise, noise)[0]["knn"]) < 0.15


def test_the_probe_does_not_raise_noisy_directions_to_the_level_of_the_first():
    labels = np.arange(24) % 2
    features = 0.05 * RNG.normal(size=(24, 60))
    features[:, 0] += labels
    protocol = choose_protocol(design(item=np.arange(24)), labels)
    plain, standardized = (hits(protocol, labels, features, features, standardize=way)[0] for way in (False, True))
    assert protocol.mean(plain["linear"]) == 1 > protocol.mean(standardized["linear"])


def test_batches_mix_or_stay_apart_within_their_groups():
    batch, noise = np.repeat([0, 1], [300, 100]), RNG.normal(size=(400, 5))
    assert mixing(noise, batch) == pytest.approx((0.375, 0.375), abs=0.04)
    assert mixing(noise + 20 * batch[:, None] - 10, batch).found == 0
    group = np.where(RNG.uniform(size=400) < 0.9, batch, 1 - batch)
    by_group = noise + 20 * group[:, None] - 10
    ignoring, within = mixing(by_group, batch), mixing(by_group, batch, group)
    assert ignoring.found < 0.5 * ignoring.due and within.found > 0.8 * within.due
    assert mixing(noise, batch, batch) is None
