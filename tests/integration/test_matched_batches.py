"""Batch correction on simulated populations, whose truth is known, and on real sets that break its assumptions."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

import twoviews as tv

pytestmark = pytest.mark.filterwarnings("error::twoviews.DataWarning")
GENES = 40
CENTRES = np.random.default_rng(1).normal(size=(5, GENES)) * 1.5
STORED = Path(__file__).parents[1] / "formats/table-run-2"


def effect(name, size=1.0):
    return np.random.default_rng(list(name.encode())).normal(size=GENES) * size


def simulated(held, size=1.0, n=50, seed=0):
    """`n` cells of each type that each batch holds. `layers["truth"]` lacks the batches' effects."""
    obs = pd.DataFrame([(b, kind) for b, kinds in held.items() for kind in kinds for _ in range(n)], columns=["b", "y"])
    truth = CENTRES[obs["y"]] + np.random.default_rng(seed).normal(size=(len(obs), GENES))
    X = truth + np.array([effect(name, size) for name in obs["b"]])
    return anndata.AnnData(X, obs.astype(str).rename(index=str), layers={"truth": truth})


def fitted(cells, k=8, **options):
    return tv.cells.embed(cells, k, **{"batch_key": "b", "counts": False} | options)


def alike(Z, values):
    """The share of each row's neighbours that have its value."""
    values = np.asarray(values)
    return (values[NearestNeighbors(n_neighbors=15).fit(Z).kneighbors(return_distance=False)] == values[:, None]).mean(
        1
    )


def gap(Z, mask):
    return np.linalg.norm(Z[mask].mean(axis=0) - Z[~mask].mean(axis=0)) / np.sqrt(Z.var(axis=0).sum())


@pytest.mark.parametrize("size", [0.5, 2, 10])
def test_shared_types_mix_and_lone_ones_stay_apart_and_are_named(size):
    cells = simulated({"one": [0, 1, 2, 3], "two": [0, 1, 2, 4]}, size)
    run = tv.fit(cells, batch_key="b", label="y", standardize=False)
    Z, shared = run.transform(cells), (cells.obs["y"] < "3").to_numpy()
    assert alike(Z, cells.obs["y"]).mean() > 0.99
    assert alike(Z, cells.obs["b"])[shared].mean() < 0.56
    lone = {each["label"]: (each["held_by"], each["lacked_by"]) for each in run.summary["batches"]["lone"]}
    assert lone == {"3": (["one"], ["two"]), "4": (["two"], ["one"])}
    np.testing.assert_allclose(Z, run.embedding.filter(like="z"), atol=1e-9)


def test_batches_that_share_nothing_are_joined_only_through_a_third():
    cells = simulated({"left": [0], "right": [1], "both": [0, 1]}, 0.5, n=80)
    Z = fitted(cells).adata.obsm["X_twoviews"]
    assert alike(Z, cells.obs["y"]).mean() > 0.99
    assert alike(Z, cells.obs["b"]).mean() < 0.56
    said = tv.fit(cells, batch_key="b", label="y", standardize=False).summary
    assert said["verdict"] == "The batches are corrected, and mix well."
    assert "drawn together" in str(said["checks"])
    assert "partly coincide" in said["reasons"][-1]
    apart = cells[cells.obs["b"] != "both"].copy()
    with pytest.warns(tv.DataWarning, match="cannot tell the batch from the type"):
        run = fitted(apart)
    np.testing.assert_allclose(abs(apart.obsm["X_twoviews"]), abs(PCA(8).fit_transform(apart.X)), atol=1e-6)
    query = run.map(cells[cells.obs["b"] == "both"].copy(), label="y")  # each half has an effect of its own
    assert list(query.obs["y_predicted"]) == list(query.obs["y"])
    assert query.obs["novel"].mean() < 0.05


def test_batches_without_an_effect_are_left_alone():
    run = fitted(simulated({"one": [0, 1], "two": [0, 1]}, 0, n=100))
    assert "already mix" in run.summary["verdict"]
    assert run.offsets is None


def test_many_batches_of_two_technologies_all_meet():
    cells = simulated({f"b{i}": [0, 1, 2] for i in range(14)}, 0.3, n=15)
    second = cells.obs["b"].str[1:].astype(int).to_numpy() >= 7
    cells.X[second] += effect("technology", 2)
    assert alike(fitted(cells).adata.obsm["X_twoviews"], second).mean() < 0.56


def test_covariates_act_on_their_own_in_a_combination_that_was_never_seen():
    cells = simulated({"a1": [0, 1, 2], "a2": [0, 1, 2], "b1": [0, 1, 2], "b2": [0, 1, 2]}, 0)
    cells.obs["site"], cells.obs["day"] = cells.obs["b"].str[0], cells.obs["b"].str[1].astype(int)
    axis = (CENTRES[0] - CENTRES[1]) / 6  # which no linear map can take out
    cells.X += np.outer(cells.obs["site"] == "b", effect("site") + axis) + np.outer(
        cells.obs["day"], effect("day") + axis
    )
    new = (cells.obs["b"] == "b2").to_numpy()
    run = fitted(cells[~new].copy(), batch_key=["site", "day"])
    cells.obs["day"] = cells.obs["day"].astype(str)  # as a text file gives it
    assert gap(run.transform(cells), new) < 0.12  # 0.05 without any effect


def test_a_protected_condition_stays_though_each_batch_has_only_one():
    cells = simulated({name: [0, 1, 2] for name in ("c1", "c2", "t1", "t2")})
    cells.obs["treated"] = treated = cells.obs["b"].str.startswith("t").to_numpy()
    cells.X[treated] += effect("drug")
    with pytest.warns(tv.DataWarning, match="is protected"):
        Z = fitted(cells, protect="treated").adata.obsm["X_twoviews"]
    assert alike(Z, treated).mean() > 0.95
    assert alike(Z, cells.obs["b"]).mean() < 0.56
    assert alike(fitted(cells).adata.obsm["X_twoviews"], treated).mean() < 0.56


def test_the_genes_with_an_effect_are_found_and_corrected_at_full_rank():
    cells = simulated({"one": [0, 1, 2, 3], "two": [0, 1, 2, 4]}, 0, n=80)
    cells.X[(cells.obs["b"] == "two").to_numpy(), :4] += 3
    fitted(cells, 5, corrected=True)
    shares = cells.var["twoviews_batch_effect"].to_numpy()
    assert shares[:4].min() > 0.25 > 0.05 > shares[4:].max()
    error = cells.layers["twoviews"] - cells.layers["truth"]
    assert error.std(axis=0).max() < 0.25  # of a noise of 1, and an effect of 1.5


def test_a_query_is_corrected_and_labelled_and_a_new_type_flagged(tmp_path):
    cells = simulated({"one": [0, 1, 2], "two": [0, 1, 2]})
    labels = cells.obs.pop("y")
    run = fitted(cells)
    before, cells.obs["y"] = cells.obsm["X_twoviews"].copy(), labels  # annotated after the fit
    run.save(tmp_path / "run")
    query = simulated({"three": [0, 1, 3], "four": [0, 1, 2]}, 1.5, seed=1)
    new = (query.obs.pop("y") == "3").to_numpy()
    query.write_h5ad(tmp_path / "query.h5ad")
    tv.load(tmp_path / "run").map(query, label="y")
    assert list(query.obs["y_predicted"][~new]) == list(np.repeat(list("01012"), 50))
    assert query.obs["novel"][new].mean() > 0.95 > 0.05 > query.obs["novel"][~new].mean()
    assert query.obs["y_confidence"][new].mean() < 0.1 < 0.9 < query.obs["y_confidence"][~new].mean()
    first = (query.obs["y_predicted"] == "0").to_numpy() & ~new
    both, asked = np.vstack([before[labels == "0"], query.obsm["X_twoviews"][first]]), np.arange(200) >= 100
    assert gap(both, asked) < 0.2
    np.testing.assert_array_equal(run.transform(cells), before)

    from twoviews.jobs.embed import embed

    embed(tmp_path / "run", tmp_path / "query.h5ad", tmp_path / "out.h5ad", label="y")
    written = anndata.read_h5ad(tmp_path / "out.h5ad")
    pd.testing.assert_frame_equal(written.obs.astype(str), query.obs.astype(str))
    np.testing.assert_allclose(written.obsm["X_twoviews"], query.obsm["X_twoviews"], atol=1e-5)
    with pytest.raises(tv.InputError, match="no column of classes 'kind'"):
        run.map(query, label="kind")
    with pytest.warns(tv.DataWarning, match="needs 20 rows"):
        np.testing.assert_allclose(run.map(query[:5].copy()).obsm["X_twoviews"], run.transform(query[:5]))


@pytest.mark.parametrize(
    "options", [{"method": "reconstruction"}, {"augment": "mask:0.1"}, {"k": 1}, {"background": "y=0"}, {"seed": 3}]
)
def test_other_settings_go_with_matching_and_a_stray_row_does_no_harm(options):
    cells = simulated({"one": [0, 1, 2], "two": [0, 1, 2]}, 2)
    frame = cells.to_df().add_prefix("g").join(cells.obs)
    frame.loc["0", "b"] = "stray"
    run = tv.fit(frame, batch_key="b", ignore="y", **{"k": 3} | options)
    Z = run.transform(frame)[1:]
    assert alike(Z, frame["b"][1:]).mean() < 0.58
    assert alike(Z, frame["y"][1:]).mean() > (0.6 if Z.shape[1] == 1 else 0.98)
    assert run.embed(frame, flag_unusual=True)["unusual"].mean() < 0.04


def test_the_report_shows_the_check():
    cells = simulated({"one": [0, 1, 2], "<two>": [0, 1]})
    page = fitted(cells).report()
    assert "How the batches mix" in page and "UMAP" in page and "<td>&lt;two&gt;</td>" in page


def test_a_run_of_format_2_still_embeds_its_table_as_it_did():
    run = tv.load(STORED)
    assert run.summary["format_version"] == 2 and run.offsets.rounds_
    table = pd.read_csv(STORED / "table.csv")
    np.testing.assert_allclose(run.transform(table), run.embedding[["z1", "z2"]], atol=1e-9)
    assert (run.map(table.assign(b="new")[:40], label="y")["y_predicted"].astype(int) == table["y"][:40]).all()


def test_related_dendritic_types_keep_their_purity_and_their_markers(data):
    cells = anndata.read_h5ad(data / "singlecell/dendritic.h5ad")
    X, label = cells.to_df().to_numpy(), cells.obs["label"].to_numpy()
    Z = fitted(cells, 20, batch_key="batch", corrected=True).adata.obsm["X_twoviews"]
    assert alike(Z, label).mean() > alike(PCA(20, random_state=0).fit_transform(X), label).mean() - 0.02
    before, after = (x[label == "CD141"].mean(0) - x[label == "CD1C"].mean(0) for x in (X, cells.layers["twoviews"]))
    markers = np.argsort(-abs(before))[:30]
    assert np.median(after[markers] / before[markers]) > 0.9
    with pytest.warns(tv.DataWarning, match="cannot tell the batch from the type"):
        assert fitted(cells[np.isin(label, ["CD141", "CD1C"])].copy(), 20, batch_key="batch").offsets is None
