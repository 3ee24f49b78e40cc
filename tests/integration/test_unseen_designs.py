"""A rare type, a very large shift, and a new batch of a type that the fitted rows lack."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

import twoviews as tv

pytestmark = pytest.mark.filterwarnings("error::twoviews.DataWarning")
GENES = 40


def simulated(rng, centres, counts, effect):
    """A table with each batch's `counts` of each type, and its values without the batches' effects."""
    kind = np.concatenate([np.repeat(np.arange(len(centres)), each) for each in counts.values()])
    sizes = [sum(each) for each in counts.values()]
    truth = centres[kind] + rng.normal(size=(len(kind), GENES))
    shifts = np.repeat(rng.normal(0, effect, (len(counts), GENES)), sizes, axis=0)
    table = pd.DataFrame(truth + shifts).add_prefix("g")
    return table.assign(batch=np.repeat(list(counts), sizes), kind=np.array(list("abcd"))[kind]), truth


def purity(Z, kinds):
    """The share of each row's eight neighbours that are of its kind."""
    kinds = np.asarray(kinds)
    return (kinds[NearestNeighbors(n_neighbors=8).fit(Z).kneighbors()[1]] == kinds[:, None]).mean(axis=1)


def purities(seed, apart, counts, effect):
    """The table, and its rows' purity in the embedding and in the PCA of the standardised truth."""
    rng = np.random.default_rng(seed)
    table, truth = simulated(rng, rng.normal(0, apart, (3, GENES)), counts, effect)
    Z = tv.fit(table, batch_key="batch", ignore="kind").embedding.filter(regex=r"^z\d")
    return table, purity(Z, table["kind"]), purity(PCA(8).fit_transform(scale(truth)), table["kind"])


def test_a_dozen_rows_of_a_type_in_one_batch_stay_together():
    losses = []
    for seed in range(4):
        table, ours, ideal = purities(seed, 0.8, {"one": [150, 150, 0], "two": [150, 150, 12]}, 0.7)
        losses.append((ideal - ours)[table["kind"] == "c"].mean())
    assert max(losses) < 0.2 and np.mean(losses) < 0.05


def test_a_large_shift_costs_standardised_features_none_of_their_weight():
    for seed in range(2):
        _, ours, ideal = purities(seed, 0.5, {"one": [100] * 3, "two": [100] * 3}, 3)
        assert ours.mean() > ideal.mean() - 0.02


@pytest.fixture(scope="module", params=range(2))
def atlas(request):
    """A run on three of four types, and all four's centres."""
    rng = np.random.default_rng(request.param)
    centres = rng.normal(size=(4, GENES))
    table, _ = simulated(rng, centres, {"one": [100, 100, 100, 0], "two": [100, 100, 100, 0]}, 0.6)
    return tv.fit(table, batch_key="batch", label="kind"), centres


@pytest.mark.parametrize("counts", [[0, 0, 0, 100], [10, 10, 10, 100]])
def test_a_new_batch_of_a_missing_type_is_not_moved_on_to_a_known_one(atlas, counts):
    run, centres = atlas
    query, _ = simulated(np.random.default_rng(5), centres, {"new": counts}, 0.6)
    with pytest.warns(tv.DataWarning, match="cannot tell the batch from the type"):
        found = run.embed(query, label="kind")[query["kind"] == "d"]
    assert found["novel"].all() and found["kind_confidence"].max() == 0


@pytest.mark.parametrize(("counts", "effect"), [([100, 0, 0, 0], 0.6), ([50, 50, 0, 0], 2)])
def test_a_short_shift_or_two_known_types_are_enough_to_place_a_batch(atlas, counts, effect):
    run, centres = atlas
    query, _ = simulated(np.random.default_rng(5), centres, {"new": counts}, effect)
    found = run.embed(query, label="kind")
    assert (found["kind_predicted"] == query["kind"]).mean() > 0.97 and found["novel"].mean() < 0.05
