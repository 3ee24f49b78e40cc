"""Several files, missing cells and the cautions about a table, through the jobs."""

import json

import numpy as np
import pandas as pd
import pytest

import twoviews as tv
from twoviews.design.confounding import share_explained

QUICK = {"k": 2, "diagnose": False}
Z = ["z1", "z2"]


@pytest.fixture
def frame(paired, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("twoviews.report.page.data_address", lambda figure: "")
    X, item, _ = paired(items=40)
    return pd.DataFrame(X).add_prefix("f").assign(item=[f"s{i}" for i in item])


def test_several_files_give_what_their_rows_give_in_one(frame, cli):
    frame[:50].to_csv("a.csv", index=False)
    frame[50:].iloc[:, ::-1].to_parquet("b.parquet")
    whole = frame.assign(file=50 * ["a.csv"] + 30 * ["b.parquet"])
    expected = tv.fit(whole, replicates="item", batch_key="file", **QUICK)
    design = ["--replicates", "item", "--batch-key", "file", "-k", 2, "--no-diagnose"]
    assert cli("fit", "a.csv", "b.parquet", *design, "--out", "run").status == 0
    assert cli("embed", "run", "a.csv", "b.parquet", "--out", "z.csv").status == 0
    for result in (tv.load("run").embedding, pd.read_csv("z.csv"), expected.embed([whole[:9], whole[9:]])):
        np.testing.assert_allclose(result[Z], expected.embedding[Z], atol=1e-6)
    assert list(pd.read_csv("z.csv")["file"]) == list(whole["file"])
    scores = json.loads(cli("evaluate", "run", "a.csv", "b.parquet", "--json").out)["scores"]
    assert scores["model"] == pytest.approx(expected.summary["scores"]["model"], abs=1e-6)
    assert "destroy" in cli("embed", "run", "a.csv", "b.parquet", "--out", "b.parquet", "--overwrite").err
    assert "one folder" in cli("fit", "a.csv", "b.parquet", "--backbone", "resnet18", "--out", "images").err


def test_the_steps_follow_the_files_wavelengths(frame):
    x = 900 + np.cumsum(np.tile([4.0, 4, 2.5], 4))
    spectra = frame.drop(columns="item").set_axis(x.astype(str), axis=1)
    run = tv.fit(spectra, preprocess="savgol:5:2:1", standardize=False, **QUICK)
    np.testing.assert_allclose(run.preprocess.transform([x / 100]), 0.01 * np.diff(x).mean())


def test_features_with_too_many_gaps_are_dropped(frame):
    frame.loc[:15, "f0"], frame.loc[:16, "f1"] = np.nan, np.nan
    run = tv.fit(frame, max_missing=0.2, fill="low", standardize=False, **QUICK)
    assert run.features == [f"f{j}" for j in range(12) if j != 1]
    assert run.preprocess.transform(frame[run.features].to_numpy())[0, 0] <= frame["f0"].min()
    with pytest.raises(tv.InputError, match="share from 0 to 1"):
        tv.fit(frame, max_missing=20)
    with pytest.raises(tv.InputError, match=r"lacks 20\.0%"):
        tv.fit(frame[["f0", "f1"]], max_missing=0.1)


@pytest.mark.filterwarnings("error::twoviews.DataWarning")
def test_the_scale_is_remarked_on_only_where_it_is_wrong(frame):
    logs = 12 + frame.drop(columns="item") / 4
    with pytest.warns(tv.DataWarning, match="raw intensities"):
        tv.fit(2**logs, **QUICK)
    tv.fit(2**logs, preprocess="log2", **QUICK)
    run = tv.fit(logs, **QUICK)
    with pytest.warns(tv.DataWarning, match="model of logarithms"):
        run.embed(2**logs)


def test_a_batch_that_coincides_with_the_label_opens_the_verdict(frame, cli):
    table = frame.drop(columns="item").assign(plate=np.repeat(list("abcd"), 20), group=np.repeat(["x", "y"], 40))
    options = {"batch_key": "plate", "batches": "means", "label": "group", **QUICK}
    run = tv.fit(table, **options)
    assert run.summary["verdict"].startswith("The batches coincide with group")
    table.to_csv("table.csv", index=False)
    printed = cli(
        "diagnose", "table.csv", "--batch-key", "plate", "--batches", "means", "--label", "group", "-k", 2
    ).out
    assert printed.startswith("The batches coincide with group")
    uneven = tv.fit(table.assign(group=8 * [*"xxxxy"] + 8 * [*"yyyyx"]), **options)
    assert uneven.summary["verdict"].startswith("The batches partly coincide")
    balanced = tv.fit(table.assign(group=40 * ["x", "y"]), **options)
    assert "coincide" not in balanced.summary["verdict"]


def test_the_confounded_share_is_an_adjusted_r2_and_small_batches_do_not_inflate_it():
    rng = np.random.default_rng(0)
    batch = np.repeat(np.arange(100), 2)
    y = rng.normal(size=100)[batch] + rng.normal(size=200)
    residual = np.linalg.lstsq(np.eye(100)[batch], y)[1][0]
    assert share_explained(y, batch) == pytest.approx(1 - residual / 100 / y.var(ddof=1))
    assert share_explained(rng.integers(2, size=200), batch) < 0.2


def test_two_instruments_with_different_grids(data):
    folder = data / "lab/sugarcane"
    run = tv.fit([folder / "Micronir1700rep1.CSV", folder / "Tellspec.CSV"], replicates="id", batch_key="file", **QUICK)
    assert (len(run.embedding), len(run.features)) == (120, 125)
    assert run.transform(folder / "Nirscan_nano.CSV").shape == (60, 2)
    with pytest.raises(tv.InputError, match="not extrapolated"):
        run.transform(folder / "Scio.CSV")


def test_several_files_without_a_design_name_the_options_that_fit_them(frame):
    files = [frame[::2], frame[1::2]]
    for name, part in zip("abc", [*files, files[1].assign(item=files[1]["item"] + "x")], strict=True):
        part.to_csv(f"{name}.csv", index=False)
    assert set(files[0]["item"]) & set(files[1]["item"])

    def said(*names, **options):
        return " ".join(tv.fit([f"{name}.csv" for name in names], **QUICK, **options).summary["reasons"])

    assert "add --batch-key file. If rows with the same item measure one sample, add --replicates item." in said(
        "a", "b"
    )
    assert said("a", "c").endswith("add --batch-key file.")
    assert "--batch-key file" not in said("a", "b", replicates="item")


def test_an_unnamed_column_that_groups_whole_batches_gets_a_caution():
    rng = np.random.default_rng(0)
    donor = np.arange(240) // 60
    X = (
        rng.normal(size=(240, 20))
        + rng.normal(size=(4, 20))[donor] / 2
        + 2 * rng.normal(size=(2, 20))[np.arange(240) % 2]
    )
    cells = pd.DataFrame(X).add_prefix("g").assign(donor=[f"d{each}" for each in donor])
    cells["disease"] = np.where(donor < 2, "healthy", "ill")
    said = tv.fit(cells, batch_key="donor").summary
    assert said["status"] == "caution"
    assert "--protect disease" in said["reasons"][0]
    assert "disease" not in str(tv.fit(cells, batch_key="donor", ignore="disease").summary["checks"])


def test_naming_the_batches_of_few_samples_beside_the_qcs_does_not_bring_pca_back():
    rng = np.random.default_rng(0)
    batch, is_qc = np.arange(60) // 20, np.arange(60) % 5 == 0
    X = rng.normal(0, np.where(is_qc, 0.05, 0.4)[:, None], (60, 30)) + rng.normal(0, 0.5, (3, 30))[batch]
    peaks = pd.DataFrame(X).add_prefix("m").assign(batch=batch, kind=np.where(is_qc, "qc", "sample"))
    said = tv.fit(peaks, batch_key="batch", qc="kind=qc").summary
    assert said["scores"]["model"]["share between batches"] < 0.2
    assert said["config"]["match"] == 0
