import warnings

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

import twoviews as tv
from twoviews.linear.matching import mutual_neighbours


def cells(lacking=None, n=1200, d=40, seed=0):
    """Four kinds in two batches. Each kind responds to the batch in its own way, which batch means cannot undo."""
    rng = np.random.default_rng(seed)
    centres, responses = rng.normal(size=(2, 4, d)) * [[[1.5]], [[0.8]]]
    kind, batch = rng.integers(4, size=n), rng.integers(2, size=n)
    X = centres[kind] + batch[:, None] * (responses[kind] + 2) + rng.normal(size=(n, d))
    kept = ~((kind == lacking) & (batch == 1))
    return X[kept], kind[kept], batch[kept]


def separation(Z, kind, batch):
    """How far apart a kind's two batches lie, over the spread of all rows."""
    gaps = [Z[(kind == k) & (batch == 0)].mean(axis=0) - Z[(kind == k) & (batch == 1)].mean(axis=0) for k in range(4)]
    return np.square(gaps).sum(axis=1).mean() / Z.var(axis=0).sum()


def test_pairs_are_those_found_by_sorting_all_distances():
    rng = np.random.default_rng(0)
    Z, batch = rng.normal(size=(60, 3)), np.repeat([0, 1, 2], [30, 28, 2])
    distances, near = cdist(Z, Z), np.zeros((60, 60), bool)
    for row in range(60):
        for other in {0, 1, 2} - {batch[row]}:
            near[row, np.flatnonzero(batch == other)[np.argsort(distances[row, batch == other])[:4]]] = True
    np.testing.assert_array_equal(mutual_neighbours(Z, batch, 4).toarray(), np.triu(near & near.T))


def test_matching_aligns_new_rows_better_than_batch_means():
    X, kind, batch = cells()
    with warnings.catch_warnings():
        warnings.simplefilter("error", tv.DataWarning)
        means, matched = (tv.JointEmbedding(3, match=m).fit(X[:800], batch=batch[:800]) for m in (0, 15))
    means, matched = (separation(model.transform(X[800:]), kind[800:], batch[800:]) for model in (means, matched))
    assert matched < 0.75 * means


def test_a_kind_found_in_one_batch_is_reported_and_stays_apart():
    X, kind, batch = cells(lacking=3)
    with pytest.warns(tv.DataWarning, match="different things"):
        Z = tv.JointEmbedding(3, match=15).fit_transform(X, batch=batch)
    guessed = KNeighborsClassifier(15).fit(Z[::2], kind[::2]).predict(Z[1::2])
    assert ((guessed == 3) == (kind[1::2] == 3)).mean() > 0.98


def test_one_batch_leaves_pca_and_parts_are_refused():
    X = cells()[0]
    model = tv.JointEmbedding(3, match=15)
    with pytest.warns(tv.DataWarning, match="one batch"):
        np.testing.assert_allclose(model.fit_transform(X, batch=[1] * len(X)), tv.JointEmbedding(3).fit_transform(X))
    with pytest.raises(tv.InputError, match="all the rows at once"):
        model.partial_fit(X, batch=[1] * len(X))
