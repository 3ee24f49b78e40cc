"""Only what is technical is taken out: composition, lineages, anchors and strength, and what a run stores."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from sklearn.manifold import trustworthiness

import twoviews as tv
from twoviews.integration.batches import Batches
from twoviews.integration.evidence import Evidence
from twoviews.report.umap import umap

GENES = 40
CENTRES = np.random.default_rng(1).normal(size=(4, GENES)) * 1.5
AXIS = CENTRES[3] / np.linalg.norm(CENTRES[3])


def cells_of(truth, effects, **obs):
    """Each row is its truth, unit noise, and its batch's effect times a direction of that batch's own."""
    obs = pd.DataFrame(obs)
    X = truth + np.random.default_rng(0).normal(size=truth.shape)
    for name in obs["b"].unique():
        X[obs["b"] == name] += effects * np.random.default_rng(list(str(name).encode())).normal(size=GENES)
    return anndata.AnnData(X, obs.rename(index=str))


def types(effects, batches=("one", "two"), n=300):
    kind = np.tile(np.arange(n) % 3, len(batches))
    return cells_of(CENTRES[kind], effects, b=np.repeat(batches, n), y=kind.astype(str))


def lineage(effects):
    """Five days, each further along one trajectory."""
    day = np.repeat(np.arange(5), 100)
    time = 2.5 * day + np.random.default_rng(2).normal(0, 3, len(day))
    return cells_of(np.outer(time, AXIS), effects, b=day.astype(str), time=time)


def embedded(cells, k=5, **options):
    run = tv.cells.embed(cells, k, **{"batch_key": "b", "counts": False} | options)
    return run, cells.obsm["X_twoviews"]


def between(Z, groups):
    """The share of the variance that lies between the groups."""
    Z = pd.DataFrame(Z)
    return Z.groupby(np.asarray(groups)).transform("mean").var().sum() / Z.var().sum()


def test_the_technical_variance_is_the_one_of_greatest_likelihood():
    rng = np.random.default_rng(0)
    batch, spread = np.repeat(np.arange(8), 200), np.r_[np.full(5, 4.0), np.ones(25)]
    means = rng.normal(size=(8, 30)) * np.sqrt(0.2 + 0.5 * (spread**2 - 1))
    rows = rng.normal(size=(1600, 30)) * spread + means[batch]
    found = Evidence.of(rows, Batches.of(pd.DataFrame({"b": batch})))

    def deviance(logs):
        variance = np.exp(logs[0]) + np.exp(logs[1]) * found.signal + found.variances / 200
        return (np.log(variance) + found.means.var(axis=0, ddof=1) / variance).sum()

    best = np.exp(optimize.minimize(deviance, [0, 0]).x)
    np.testing.assert_allclose([found.technical.min(), found.composition], best, rtol=1e-3)
    np.testing.assert_allclose(best, [0.2, 0.5], rtol=0.5)


def test_batches_that_differ_only_in_composition_get_pca():
    cells = lineage(0)
    run, Z = embedded(cells)
    assert run.offsets is None and run.summary["method"] == "pca"
    assert "only along what also varies within them" in run.summary["verdict"]
    assert abs(np.corrcoef(Z[:, 0], cells.obs["time"])[0, 1]) > 0.95


def test_a_lineage_and_its_markers_stay_though_its_days_have_effects():
    cells = lineage(0.3)
    run, Z = embedded(cells, corrected=True)
    assert "holds back" in run.summary["verdict"] and run.summary["status"] == "caution"
    assert abs(np.corrcoef(Z[:, 0], cells.obs["time"])[0, 1]) > 0.93
    first, last = (cells.obs["b"] == day for day in "04")
    before, after = ((X[last].mean(axis=0) - X[first].mean(axis=0)) @ AXIS for X in (cells.X, cells.layers["twoviews"]))
    assert after > 0.85 * before


def test_strength_goes_from_nothing_to_everything():
    left = [between(embedded(cells := lineage(0.3), strength=each)[1], cells.obs["b"]) for each in (0, 1, 10)]
    assert min(left[:2]) > 0.4 and left[2] < 0.05
    left = [between(embedded(cells := types(1), strength=each)[1], cells.obs["b"]) for each in (0, 0.3, 1)]
    assert left[0] > 0.2 > left[1] > 0.005 > left[2]
    with pytest.raises(tv.InputError, match="number from 0 to 100"):
        embedded(cells, strength=-1)
    with pytest.raises(tv.InputError, match="needs `batch_key`"):
        embedded(cells, batch_key=None, strength=2)


@pytest.mark.parametrize("option", [{"replicates": "sample"}, {"qc": "sample=shared"}])
def test_a_shared_sample_anchors_a_shift_along_the_lineage_and_the_others_keep_their_place(option):
    sample = np.repeat(["shared", "early", "shared", "late"], 150)
    day = np.repeat(["a", "b"], 300)
    time = np.random.default_rng(2).normal(0, 3, 600) + 4.0 * (sample == "late") - 4.0 * (sample == "early")
    cells = cells_of(np.outer(time + 5 * (day == "b"), AXIS), 0.2, b=day, sample=sample)
    run = tv.fit(cells, batch_key="b", standardize=False, k=3, **option)
    assert run.summary["batches"]["anchored"] == 2
    z = run.embedding["z1"].to_numpy()
    assert between(z[sample == "shared"], day[sample == "shared"]) < 0.01
    assert abs(np.corrcoef(z, time)[0, 1]) > 0.94


def test_a_batch_without_an_anchor_is_matched_with_those_that_have_one():
    cells = types(1, ("one", "two", "three"))
    cells.obs["sample"] = np.where(cells.obs["b"] == "three", "other", "same")
    run, Z = embedded(cells, replicates_key="sample")
    assert run.summary["batches"]["anchored"] == 2
    assert between(Z, cells.obs["b"]) < 0.01 < 0.8 < between(Z, cells.obs["y"])


def test_one_spoiled_batch_is_found_among_many_sound_ones():
    cells = types(0, [f"b{i}" for i in range(30)], n=45)
    spoiled = (cells.obs["b"] == "b7").to_numpy()
    cells.X[spoiled] += np.random.default_rng(3).normal(0, 0.7, GENES)
    Z = embedded(cells)[1]
    assert np.linalg.norm(Z[spoiled].mean(axis=0) - Z[~spoiled].mean(axis=0)) < 1


def test_mixing_is_scored_for_each_key():
    cells = types(1)
    cells.obs["tube"] = np.random.default_rng(0).integers(10, size=len(cells)).astype(str)
    run = embedded(cells, batch_key=["b", "tube"], strength=0)[0]
    mixing = run.summary["batches"]["mixing"]
    assert mixing["b"]["before"] < 0.1 < 0.9 < mixing["tube"]["before"]
    assert "already mix" not in run.summary["verdict"]


def test_a_loss_on_the_label_leads_the_verdict_and_protecting_it_keeps_it():
    cells = types(0.5, ("c1", "c2", "t1", "t2"), n=90)
    cells.obs["treated"] = cells.obs["b"].str[0]
    summary = tv.fit(cells, batch_key="b", label="treated").summary
    assert summary["status"] == "harm" and summary["verdict"].startswith("This embedding tells treated less well")
    with pytest.warns(tv.DataWarning, match="is protected"):
        summary = tv.fit(cells, batch_key="b", label="treated", protect="treated").summary
    assert summary["scores"]["model"]["linear accuracy"] > 0.9


def test_shuffled_rows_get_the_same_coordinates(monkeypatch):
    monkeypatch.setattr("twoviews.integration.axes.MOST_ROWS", 400)  # so that a sample is taken
    cells, query = types(1), types(1, ("three",), n=90)
    order = np.random.default_rng(0).permutation(len(cells))
    (run, Z), (again, shuffled) = embedded(cells), embedded(cells[order].copy())
    np.testing.assert_allclose(shuffled, Z[order], atol=1e-6)
    backwards = again.map(query[::-1].copy()).obsm["X_twoviews"]
    np.testing.assert_allclose(backwards[::-1], run.map(query).obsm["X_twoviews"], atol=1e-4)


def test_another_batch_of_a_fitted_name_is_corrected_as_a_new_one():
    cells = types(1)
    run, Z = embedded(cells)
    other = types(1, ("three",))
    other.obs["b"] = "one"
    with pytest.warns(tv.DataWarning, match="names of fitted ones"):
        placed = run.embed(other).filter(regex=r"^z\d").to_numpy()
    assert np.linalg.norm(placed.mean(axis=0) - Z.mean(axis=0)) < 0.3
    with pytest.warns(tv.DataWarning, match="old offsets"):
        run.transform(other)
    one_type = (cells.obs["y"] == "0").to_numpy()  # other proportions are no other batch
    np.testing.assert_allclose(run.embed(cells[one_type].copy()).filter(regex=r"^z\d"), Z[one_type], atol=1e-9)


def test_a_query_of_one_type_goes_to_that_type():
    cells = types(1)
    run, query = embedded(cells)[0], types(0.5, ("three",))
    query = run.map(query[query.obs.pop("y") == "2"].copy(), label="y")
    assert (query.obs["y_predicted"] == "2").all() and query.obs["novel"].mean() < 0.1


def test_the_model_file_holds_only_the_columns_that_are_named(tmp_path):
    cells, query = types(1), types(1, ("three",), n=60)
    cells.obs["diagnosis"] = np.where(cells.obs["y"] == "0", "leukaemia", "healthy")
    run = tv.fit(cells, tmp_path / "run", batch_key="b", label="y")
    assert b"leukaemia" not in (tmp_path / "run/model.safetensors").read_bytes()
    assert "leukaemia" in set(tv.load(tmp_path / "run").embed(query, label="diagnosis")["diagnosis_predicted"])
    alone = tv.load(tmp_path / "run/model.safetensors")
    assert "y_predicted" in alone.embed(query, label="y")
    with pytest.raises(tv.InputError, match="labels='diagnosis'"):
        alone.embed(query, label="diagnosis")
    run.save(tmp_path / "with.safetensors", labels="diagnosis")
    assert "diagnosis_predicted" in tv.load(tmp_path / "with.safetensors").embed(query, label="diagnosis")


def test_the_umap_keeps_neighbours_that_two_components_lose():
    rng = np.random.default_rng(0)
    Z = 8 * np.eye(8)[np.arange(400) % 8] + rng.normal(size=(400, 8))
    assert trustworthiness(Z, umap(Z), n_neighbors=10) > 0.96 > trustworthiness(Z, Z[:, :2], n_neighbors=10)


def test_hepatoblasts_keep_their_pseudotime(data):
    cells = anndata.read_h5ad(data / "singlecell/hepatoblast_days.h5ad")
    scores = tv.fit(cells, batch_key="batch", label="pseudotime", k=20, standardize=False).summary["scores"]
    assert scores["model"]["linear R²"] > scores["pca"]["linear R²"] - 0.05


def test_stem_cells_in_three_media_meet_across_a_very_large_effect(data):
    cells = anndata.read_h5ad(data / "singlecell/mesc_media.h5ad")
    Z = embedded(cells, 10, batch_key="batch", counts=True, batches="matched")[1]
    assert between(Z, cells.obs["batch"]) < 0.03 < 0.3 < between(Z, cells.obs["label"])
