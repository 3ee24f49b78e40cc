"""`fit`, `embed`, `diagnose` and `evaluate` on tables, end to end."""

import html
import io
import json
import re
import shutil
import socket
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import twoviews as tv
from twoviews.cli import main
from twoviews.core.summary import VERSIONS
from twoviews.tables import _matrices

FEATURES = [f"f{j}" for j in range(12)]
Z = ["z1", "z2"]
DESIGN = "--replicates sample --label y"


def assays(seed=0, n_items=60):
    """Each item twice: two directions of signal under three stronger ones of nuisance. Also the rows without it."""
    mixing, rng = np.random.default_rng(9).normal(size=(5, 12)), np.random.default_rng(seed)
    signal = np.tile(rng.normal(size=(n_items, 2)), (2, 1))
    clean = 100 + signal @ mixing[:2]
    X = clean + 4 * rng.normal(size=(2 * n_items, 3)) @ mixing[2:] + 0.02 * rng.normal(size=clean.shape)
    frame = pd.DataFrame(X.round(6), columns=FEATURES)
    frame.insert(0, "sample", np.tile([f"{i:03}" for i in range(n_items)], 2))
    return frame.assign(day=np.repeat(["mon", "tue"], n_items), y=signal[:, 0].round(4)), clean


def read(path):
    return pd.read_csv(path, dtype={"sample": str})


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Work beside assays.csv. Drawing takes most of a small fit's time, so only the shared run has its figures."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("twoviews.report.page.data_address", lambda figure: "")
    assays()[0].to_csv("assays.csv", index=False)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    assays()[0].to_csv(folder / "assays.csv", index=False)
    with pytest.raises(SystemExit) as stop:
        main(["fit", str(folder / "assays.csv"), "--out", str(folder / "run"), *f"-k 2 {DESIGN}".split()])
    assert stop.value.code == 0
    return folder / "run"


@pytest.fixture
def fit(cli):
    def fit(arguments, out="run"):
        result = cli("fit", *arguments.split(), "--out", out)
        assert result.status == 0, result.err
        result.frame = read(Path(out, "embedding.csv"))
        return result

    return fit


def repeated(run):
    """The embedding that the report's Python gives."""
    page = html.unescape(Path(run, "report.html").read_text(encoding="utf-8"))
    scope = {}
    exec(re.search(r"import twoviews as tv\n\nrun = [^<]*", page)[0], scope)
    return scope["run"].embedding.filter(regex=r"^z\d")


def test_a_run_keeps_the_sample_and_drops_the_nuisance(run):
    frame, summary = read(run / "embedding.csv"), json.loads((run / "summary.json").read_text())
    assert frame.drop(columns=Z).equals(assays()[0].drop(columns=FEATURES))
    assert Ridge(1e-6).fit(frame[Z], frame["y"]).score(frame[Z], frame["y"]) > 0.99
    assert (summary["kind"], summary["format_version"], summary["data"]["features"]) == (
        "table",
        VERSIONS["table"],
        FEATURES,
    )
    assert summary["scores"]["pca"]["linear R²"] < 0.5 < 0.99 < summary["scores"]["model"]["linear R²"]
    assert "data:image/svg" in (run / "report.html").read_text(encoding="utf-8")
    np.testing.assert_allclose(repeated(run), frame[Z], atol=1e-8)


def test_embed_matches_columns_by_name_and_equals_the_loaded_run(run, cli):
    new = assays(1)[0].iloc[:, ::-1].assign(z1="old")
    new.loc[3, "f4"] = np.nan
    new.to_csv("new.csv", index=False, sep=";", decimal=",")
    assert "1 missing values" in cli("embed", run, "new.csv", "--out", "new.parquet").err
    written, loaded = pd.read_parquet("new.parquet"), tv.load(run)
    assert list(written) == ["y", "day", "sample", "z1_input", *Z]
    for same in (new, new.astype("string"), new[FEATURES].to_numpy(), "new.csv"):
        np.testing.assert_allclose(loaded.transform(same), written[Z], atol=1e-10)
    np.testing.assert_allclose(tv.load(run / "model.safetensors").transform(new), written[Z], atol=1e-10)
    with pytest.raises(tv.InputError, match="Row 0, column 'f2' holds 'low'"):
        loaded.transform(new.assign(f2="low"))

    new.drop(columns="f7").to_csv("short.csv", index=False)
    refused = cli("embed", run, "short.csv", "--out", "no.csv")
    assert (refused.status, "lacks 1 of the 12 columns" in refused.err, Path("no.csv").exists()) == (2, True, False)
    assert "would destroy" in cli("embed", run, "new.csv", "--out", "new.csv", "--overwrite").err


def test_corrected_rows_are_near_the_truth_and_an_odd_row_is_flagged(run, cli):
    new, clean = assays(2)
    new.loc[5, FEATURES] += 30 * (clean[0] - 100) / np.std(clean[0])
    new.to_csv("new.csv", index=False)
    cli("embed", run, "new.csv", "--out", "out.csv", "--corrected", "--flag-unusual")
    out = read("out.csv")
    assert out["unusual"][5] and out["unusual"].sum() < 12
    error, before = ((frame[FEATURES] - clean).drop(5).to_numpy().std() for frame in (out, new))
    assert error < before / 5


def test_the_label_the_layout_and_the_chunks_do_not_change_the_fit(run, fit, cli, monkeypatch):
    monkeypatch.setattr("twoviews.tables._source.CHUNK_VALUES", 200)
    frame = assays()[0].assign(empty=np.nan)
    frame.insert(0, "well", frame.pop("sample") + "_" + frame["day"])
    frame[["well", "day"]].assign(y=frame["y"].to_numpy()[::-1])[::-1].to_excel("sheet.xlsx", index=False)
    frame.drop(columns=["day", "y"]).T.to_csv("turned.csv", header=False)
    result = fit("turned.csv --transpose --metadata sheet.xlsx --replicates-pattern ^(.+)_ --label y -k 2")
    assert "Not features: well, empty, day, y" in result.err
    np.testing.assert_allclose(result.frame[Z], read(run / "embedding.csv")[Z], atol=1e-6)
    with pytest.warns(tv.DataWarning, match="left alone: empty"):
        np.testing.assert_allclose(repeated("run"), result.frame[Z], atol=1e-8)
    cli("embed", "run", "turned.csv", "--out", "again.npy")
    for same in (np.load("again.npy"), tv.load("run").transform("turned.csv")):
        np.testing.assert_allclose(same, result.frame[Z], atol=1e-10)
    assays()[0].drop_duplicates("sample").to_csv("upright.csv", index=False)
    refused = cli("embed", "run", "upright.csv", "--out", "up.csv").err
    assert "with --transpose, as the fitted file" in refused and "check --transpose" in refused
    assert cli("embed", "run", "upright.csv", "--out", "up.csv", "--no-transpose").status == 0


def test_with_nothing_given_it_is_pca_and_says_so(fit):
    frame = assays()[0][FEATURES].assign(number=np.arange(120), run_date=45000.5 + np.arange(120) % 50)
    frame.to_csv("plain.csv", index=False)
    result = fit("plain.csv -k 2")
    assert "The result is PCA" in result.out and "--replicates" in result.out
    assert "are left alone: number (it lies outside" in result.err
    expected = PCA(2).fit_transform(StandardScaler().fit_transform(frame[FEATURES]))
    np.testing.assert_allclose(abs(result.frame[Z]), abs(expected), atol=1e-8)


def test_every_setting_reaches_the_estimator(fit):
    result = fit(
        "assays.csv -k 2 --features f1:f10 --batch-key day --match 0 --background day=mon --method reconstruction "
        "--augment mask:0.1,gaussian:0.2 --alignment 3 --shrinkage 0.01 --preprocess snv --no-standardize"
    )
    frame = assays()[0]
    X = tv.Preprocess("snv", standardize=False).fit_transform(frame[FEATURES[1:11]])
    model = tv.Reconstruction(2, augment=[tv.Mask(0.1), tv.Gaussian(0.2)], alignment=3, shrinkage=0.01)
    expected = model.fit(X, batch=frame["day"], background=frame["day"] == "mon").transform(X)
    np.testing.assert_allclose(result.frame[Z], expected, atol=1e-8)
    np.testing.assert_allclose(repeated("run"), expected, atol=1e-8)


def test_spectral_separates_rings(fit, cli):
    rng = np.random.default_rng(0)
    ring, angle = rng.integers(2, size=300), rng.uniform(0, 2 * np.pi, 300)
    frame = pd.DataFrame({"a": (1 + 2 * ring) * np.cos(angle), "b": (1 + 2 * ring) * np.sin(angle), "ring": ring})
    frame.to_csv("rings.csv", index=False)
    result = fit("rings.csv --method spectral --augment gaussian:0.01 --label ring -k 4 --json")
    scores = json.loads(result.out)["scores"]
    assert scores["pca"]["linear accuracy"] < 0.8 < 0.98 < scores["model"]["linear accuracy"]
    np.testing.assert_allclose(tv.load("run").transform(frame), result.frame.filter(like="z"), atol=1e-8)
    assert "need a linear run" in cli("embed", "run", "rings.csv", "--out", "o.csv", "--corrected").err


def test_counts_go_from_h5ad_to_h5ad_with_the_rest_untouched(fit, cli, monkeypatch):
    monkeypatch.setattr(_matrices, "CHUNK_VALUES", 1000)
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1, 2, (3, 50))[np.arange(150) % 3]).astype(float)
    cells = anndata.AnnData(sparse.csr_matrix(counts / 3), uns={"note": "mine"}, obsm={"X_umap": counts[:, :2]})
    cells.layers["counts"] = sparse.csr_matrix(counts)
    cells.write_h5ad("cells.h5ad")
    result = fit("cells.h5ad --layer counts --counts --genes 20 --augment thin:0.5 -k 2")
    cli("embed", "run", "cells.h5ad", "--out", "out.h5ad")
    out = anndata.read_h5ad("out.h5ad")
    assert (out.X != cells.X).nnz == 0 and out.uns == cells.uns and set(out.obsm) == {"X_umap", "X_twoviews"}
    tv.cells.embed(cells, 2, layer="counts", n_genes=20, augment=tv.Thinning(0.5))
    loaded = tv.load("run/model.safetensors")
    for same in (result.frame[Z], cells.obsm["X_twoviews"], loaded.transform(cells), loaded.transform("cells.h5ad")):
        np.testing.assert_allclose(out.obsm["X_twoviews"], same, atol=1e-8)
    cli("embed", "run", "cells.h5ad", "--out", "corrected.h5ad", "--corrected")
    assert anndata.read_h5ad("corrected.h5ad").shape == (150, 20)
    assert "add --counts" in cli("diagnose", "cells.h5ad", "--layer", "counts").err
    assert "add --counts" not in cli("diagnose", "cells.h5ad").err


def test_a_backbone_sends_fit_and_embed_to_the_images(cli):
    np.save("images.npy", np.random.default_rng(0).integers(256, size=(8, 16, 16, 3), dtype=np.uint8))
    result = cli("fit", "images.npy", "--backbone", "resnet18", "-k", 2, "--out", "run", "--json")
    assert json.loads(result.out)["kind"] == "frozen"
    cli("embed", "run", "images.npy", "--out", "again.npy")
    np.testing.assert_allclose(np.load("again.npy"), read("run/embedding.csv")[Z], atol=1e-4)


def test_diagnose_agrees_with_fit_and_uses_labels_only_if_asked(run, cli):
    arguments = ["diagnose", "assays.csv", "-k", 2, *DESIGN.split()]
    assert json.loads(cli(*arguments, "--json").out) == json.loads((run / "summary.json").read_text())["diagnosis"]
    assert "labels were used" in cli(*arguments, "--use-label").out
    assert [path.name for path in Path().iterdir()] == ["assays.csv"]


def test_evaluate_scores_new_rows(run, cli):
    assays(3)[0].to_csv("new.csv", index=False)
    scores = json.loads(cli("evaluate", run, "new.csv", "--json").out)["scores"]
    assert scores["model"]["share within replicates"] < 0.01 < 0.2 < scores["pca"]["share within replicates"]
    assert scores["model"]["linear R²"] > 0.99


def test_a_scheduler_does_the_work_and_gives_the_same(run, fit):
    from distributed import LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(processes=False, protocol="tcp", host="127.0.0.1", **options) as cluster:
        result = fit(f"assays.csv -k 2 {DESIGN} --scheduler {cluster.scheduler_address}")
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 0
    np.testing.assert_allclose(result.frame[Z], read(run / "embedding.csv")[Z], atol=1e-6)


def test_a_scheduler_that_does_not_answer_is_named(cli, monkeypatch):
    monkeypatch.setattr("twoviews.core.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert f"No Dask scheduler answers at {address}" in cli("diagnose", "assays.csv", "--scheduler", address).err


def test_only_an_earlier_run_is_overwritten_and_only_if_asked(run, cli, fit):
    shutil.copytree(run, "run")
    Path("run/notes.txt").write_text("mine")
    assert "--overwrite" in cli("fit", "assays.csv", "--out", "run").err
    assert cli("fit", "assays.csv", "--out", "run", "--overwrite", "-k", 99).status == 2
    assert Path("run/embedding.csv").read_bytes() == (run / "embedding.csv").read_bytes()
    assert "z3" in fit("assays.csv -k 3 --overwrite").frame
    assert Path("run/notes.txt").read_text() == "mine"
    assert "not an earlier run" in cli("fit", "assays.csv", "--out", ".", "--overwrite").err


def test_another_programs_summary_is_not_replaced(cli):
    Path("mine").mkdir()
    Path("mine/summary.json").write_text("{}")
    for flags in ([], ["--overwrite"]):
        assert "not an earlier run" in cli("fit", "assays.csv", "--out", "mine", *flags).err
    assert Path("mine/summary.json").read_text() == "{}"


@pytest.mark.parametrize("arguments", ["fit --help", "diagnose assays.csv --replicates sample --json"])
def test_an_output_that_is_not_utf8_gets_the_result(arguments, monkeypatch):
    monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    with pytest.raises(SystemExit) as stop:
        main(arguments.split())
    text = out.buffer.getvalue().decode("cp1252")
    assert stop.value.code == 0
    assert "α" in str(json.loads(text)) if "--json" in arguments else "--alignment" in text


@pytest.mark.parametrize(("name", "flags"), [("{}.npy", ""), ("{}.csv", "--header-row 0")])
def test_unnamed_columns_are_not_matched_to_a_wider_file(fit, cli, name, flags):
    X = assays()[0][FEATURES].to_numpy()
    for stem, values in (("old", X), ("wide", np.c_[np.arange(120), X])):
        np.save(stem, values)
        np.savetxt(f"{stem}.csv", values, delimiter=",")
    fit(f"{name.format('old')} --ignore x12 {flags}")
    assert cli("embed", "run", name.format("old"), "--out", "same.csv").status == 0
    assert "13 columns, and the fitted file had 12" in cli("embed", "run", name.format("wide"), "--out", "no.csv").err
    assert "--metadata" in cli("diagnose", "old.npy", "--label", "x1").err


def test_a_label_with_decimal_commas_is_scored_as_the_number(run, fit):
    assays()[0].to_csv("european.csv", index=False, sep=";", decimal=",")
    scores = json.loads(fit(f"european.csv -k 2 {DESIGN} --json").out)["scores"]
    assert scores["model"] == pytest.approx(json.loads((run / "summary.json").read_text())["scores"]["model"])


def test_classes_of_one_item_and_empty_columns_are_pointed_out(run, cli):
    frame = assays()[0]
    frame.assign(drug="d" + frame["sample"], f3=np.nan).to_csv("new.csv", index=False)
    assert "100% of the scored rows are in a class of one" in cli("evaluate", run, "new.csv", "--label", "drug").err
    assert "class of one" not in cli("evaluate", run, "new.csv", "--label", "day").err
    assert "No row has a value of f3." in cli("embed", run, "new.csv", "--out", "out.csv").err
    assert "The run comes first" in cli("embed", "new.csv", run, "--out", "no.csv").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv", "does not exist"),
        ("assays.csv --replicates sampel", "Did you mean 'sample'"),
        ("assays.csv --replicates sample,day", "no replicates"),
        ("assays.csv --replicates-pattern (", "not a regular expression"),
        ("assays.csv --batch-key y,day", "--batch-key names"),
        ("assays.csv --background day", "COL=VALUE"),
        ("assays.csv --features f0:f1:f2", "FIRST:LAST"),
        ("assays.csv --features f0:y", "column 'day'"),
        ("assays.csv --counts --features f0:f11,y", "not counts"),
        ("assays.csv --augment blur:1", "mask:SHARE"),
        ("assays.csv --augment mask:1.5", "below 1"),
        ("assays.csv --augment thin:0.5", "needs --counts"),
        ("assays.csv --alignment -1", "at least 0"),
        ("assays.csv --method joint", "no method"),
        ("assays.csv -k 0", "at least 1"),
        ("assays.csv --inject fog:3", "needs --backbone"),
        ("assays.csv --backbone resnet18 --counts", "is for tables"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(cli, arguments, message):
    result = cli("fit", *arguments.split(), "--out", "run")
    assert (result.status, result.out, result.err.count("Error: ")) == (2, "", 1)
    assert message in result.err
    assert [path.name for path in Path().iterdir()] == ["assays.csv"]


def test_the_tablets_carry_from_one_instrument_to_the_other(data, fit, cli):
    tablets = pd.read_csv(data / "tabular/nir_tablet.csv.gz")
    tablets[tablets["split"] != "test"].to_parquet("seen.parquet")
    seen = fit("seen.parquet --replicates sample --label y --ignore instrument,split -k 8").frame
    cli("embed", "run", data / "tabular/nir_tablet.csv.gz", "--out", "all.csv")
    first, second = seen.query("instrument == 1"), read("all.csv").query("instrument == 2 and split == 'test'")
    probe = make_pipeline(StandardScaler(), Ridge()).fit(first.filter(like="z"), first["y"])
    assert probe.score(second.filter(like="z"), second["y"]) > 0.9


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("Data_Cortex_Nuclear.csv", "--replicates-pattern ^(.+)_", "1,396 missing values"),
        (
            "ReplicatedAcousticFeatures-ParkinsonDatabase.csv",
            "--replicates ID",
            "Not features: ID, Recording, Status, Gender.",
        ),
        ("nir_mayonnaise.csv", "--replicates sample --label oil_type", "351 features"),
        ("SQ00015054_normalized_feature_select.csv.gz", "", "384 rows. 454 features"),
    ],
)
def test_real_tables_run_unedited(data, fit, name, arguments, said):
    Path(name).symlink_to(data / "tabular" / name)
    assert said in fit(f"{name} {arguments}").err
