"""Damaged files, outputs that are inputs, writers that meet, network drives, and what a stored run gives away."""

import errno
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twoviews as tv
from twoviews.core.files import output_file, write_text
from twoviews.core.folder import RunFolder

FORMATS = Path(__file__).parent / "formats"
PREDICT = "predict", FORMATS / "calibration-1", FORMATS / "calibration-1/new.csv"
PIXELS = np.random.default_rng(0).integers(256, size=(16, 8, 8, 3), dtype=np.uint8)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("twoviews.report.page.data_address", lambda figure: "")  # drawing is slow


def unpacked(archive):
    shutil.unpack_archive(FORMATS / archive, ".")


def flip_a_bit(path):
    content = bytearray(Path(path).read_bytes())
    content[-64] ^= 1
    Path(path).write_bytes(content)


@pytest.mark.parametrize("name", ["table-run-2", "correction-1", "calibration-1"])
def test_a_model_whose_arrays_have_changed_is_refused(name):
    tv.load(FORMATS / name).save("model.safetensors")
    tv.load("model.safetensors")
    flip_a_bit("model.safetensors")
    with pytest.raises(tv.InputError, match="checksum"):
        tv.load("model.safetensors")


def test_a_model_whose_settings_have_changed_is_refused():
    path = Path("model.safetensors")
    tv.JointEmbedding(2, shrinkage=0.125).fit(PIXELS[:, 0, :, 0]).save(path)
    path.write_bytes(path.read_bytes().replace(b"0.125", b"0.625"))
    with pytest.raises(tv.InputError, match="checksum"):
        tv.load(path)


@pytest.mark.parametrize("name", ["model.safetensors", "projection.safetensors"])
def test_a_network_or_its_map_that_has_changed_is_refused(name):
    pytest.importorskip("torch")
    tv.fit(PIXELS, "run", backbone="small-cnn", k=2)
    flip_a_bit(Path("run", name))
    with pytest.raises(tv.InputError, match=f"{name} is damaged"):
        tv.load("run")


def test_no_input_of_embed_or_predict_can_be_their_output(cli):
    unpacked("embeddings-2.zip")
    table = pd.read_csv("new_spectra.csv")
    table[["sample"]].drop_duplicates().assign(site="north").to_csv("sheet.csv", index=False)
    Path("parts").mkdir()
    table.to_parquet("parts/0.parquet")
    Path("link.csv").symlink_to("sheet.csv")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for arguments in [
        ("embed", "replicates", "new_spectra.csv", "--metadata", "sheet.csv", "--out", "sheet.csv"),
        ("embed", "replicates", "new_spectra.csv", "--metadata", "link.csv", "--out", "parts/../sheet.csv"),
        ("embed", "replicates", "parts", "--out", "parts/0.parquet"),
        ("embed", "replicates", "new_spectra.csv", "--out", "replicates/embedding.csv"),
        (*PREDICT, "--metadata", "sheet.csv", "--out", "sheet.csv"),
    ]:
        result = cli(*arguments, "--overwrite")
        assert (result.status, "Choose another --out" in result.err) == (2, True), arguments
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_correction_cannot_replace_the_model_that_it_follows(cli):
    unpacked("corrections-1.zip")
    for like in ("qcs", "qcs/model.safetensors"):
        assert "destroy its input" in cli("correct", "later.csv", "--like", like, "--out", "qcs", "--overwrite").err


def test_no_output_replaces_the_images_that_it_is_made_from(cli):
    pytest.importorskip("torch")
    shutil.copytree(FORMATS / "copy-1/photos", "photos")
    with RunFolder("demo", "demo") as folder:
        shutil.copytree("photos", folder.new / "images")
        folder.finish({"format_version": 1, "kind": "demo"})
    for arguments in [
        ("corrupt", "photos", "--sheet", "--out", "photos/a/0.png"),
        ("train", "demo/images", "--steps", 1, "--out", "demo"),
        ("train", "photos", "--inject", "from:demo/images/a", "--steps", 1, "--out", "demo"),
        ("fit", "demo/images", "--backbone", "small-cnn", "--out", "demo"),
    ]:
        result = cli(*arguments, "--overwrite")
        assert (result.status, "would destroy" in result.err) == (2, True), arguments


@pytest.fixture(params=[None, errno.ENOLCK, errno.EOPNOTSUPP], ids=["local", "ENOLCK", "EOPNOTSUPP"])
def any_drive(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    if request.param:
        monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)


@pytest.mark.filterwarnings("ignore::twoviews.DataWarning")
def test_a_second_command_is_told_of_the_first_and_writes_after_it(cli, any_drive):
    with output_file(Path("out.csv"), [], overwrite=False):
        second = cli(*PREDICT, "--out", "out.csv", "--overwrite")
    assert (second.status, "Another twoviews is writing to out.csv" in second.err) == (2, True)
    with RunFolder("run", "table"), pytest.raises(tv.InputError, match="Another twoviews is writing to run"):
        tv.load(FORMATS / "table-run-2").save("run")

    assert cli(*PREDICT, "--out", "out.csv").status == 0
    tv.load(FORMATS / "table-run-2").save("run")
    assert len(pd.read_csv("out.csv")) == 4
    assert sorted(os.listdir()) == ["out.csv", "run"]
    assert not list(Path("run").glob(".*"))


def test_writers_of_one_file_take_turns(any_drive):
    texts = [letter * 10_000 for letter in "abcd"] * 10
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda text: write_text(Path("scores.json"), text), texts))
    assert Path("scores.json").read_text() in texts


@pytest.mark.parametrize(
    ("kind", "recorded", "advice"),
    [
        ("correction", False, "`twoviews correct` was stopped.* again.$"),
        ("calibration", True, "`twoviews calibrate` was stopped.* with --overwrite"),
        ("deep", True, "`twoviews train` was stopped.* resumes"),
    ],
)
def test_a_killed_folder_gets_advice_about_its_own_job(kind, recorded, advice, cli):
    with RunFolder("running", kind) as folder:
        if recorded:
            folder.record("model.safetensors")
        shutil.copytree("running", "killed")
    assert re.search(advice, cli("evaluate", "killed", "new.csv").err)


def test_names_that_a_spreadsheet_would_run_come_back_as_given():
    names = {"m01": "=1+1m", "m02": "'=2", "m03": "@x", "m04": "-ve", "m05": "'plain"}
    assay = tv.simulate.assay(2).iloc[:, :15].rename(columns=names)
    tv.correct(assay, "run", batch_key="batch", qc="kind=qc", order="order", check=False)
    assert tv.load("run").features["feature"].tolist() == list(assay.columns[5:])
    assert "\n=" not in Path("run/features.csv").read_text()


def stored_texts(folder):
    return "".join(path.read_text() for path in Path(folder).iterdir() if path.suffix in (".json", ".html", ".csv"))


@pytest.mark.filterwarnings("ignore::twoviews.DataWarning")
def test_a_run_on_tables_keeps_only_the_names_of_its_inputs(tmp_path):
    unpacked("corrections-1.zip")
    wheat = tv.simulate.spectra(12).iloc[:, :15]
    wheat[["sample", "protein"]][::2].to_csv("sheet.csv", index=False)
    for name, rows in wheat.groupby("instrument"):
        rows.drop(columns=["instrument", "protein"]).to_csv(f"{name}.csv", index=False)
    files, sheet = [tmp_path / "A.csv", str(tmp_path / "B.csv")], tmp_path / "sheet.csv"

    tv.fit(files, metadata=sheet, replicates="sample", label="protein", k=2, diagnose=False).save("mapped")
    tv.calibrate(files, "calibrated", metadata=sheet, target="protein", preprocess="snv")
    tv.correct(tmp_path / "later.csv", "corrected", like=tmp_path / "qcs", check=False)
    for folder, name in [("mapped", "sheet.csv"), ("calibrated", "B.csv"), ("corrected", "qcs")]:
        assert tmp_path.name not in stored_texts(folder)
        assert f" {name} " in tv.load(folder).summary["command"]


def test_a_run_on_images_keeps_only_the_names_and_still_finds_its_sheet(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from PIL import Image

    Path("photos").mkdir()
    for number, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(f"photos/{number}.png")
    pd.DataFrame({"file": [f"{n}.png" for n in range(16)], "kind": [*"ab"] * 8}).to_csv("sheet.csv", index=False)
    settings = {"metadata": tmp_path / "sheet.csv", "label": "kind", "inject": f"from:{tmp_path / 'photos'}"}
    settings |= {"backbone": "small-cnn", "steps": 1, "readout": False}
    run = tv.train(tmp_path / "photos", "run", **settings)
    assert tmp_path.name not in stored_texts("run")
    assert tv.train(tmp_path / "photos", "run", **settings).summary == run.summary  # it is finished, and unchanged
    monkeypatch.chdir("photos")
    assert Path(run.evaluate(".")["metadata"]) == tmp_path / "sheet.csv"


def test_mapping_cells_keeps_their_own_columns_of_the_same_names(cli):
    anndata = pytest.importorskip("anndata")
    unpacked("embeddings-2.zip")
    query = anndata.read_h5ad("new_cells.h5ad")
    query.obs["novel"], query.obs["cell_type_predicted"] = np.arange(len(query)), "mine"
    query.write_h5ad("query.h5ad")
    assert cli("embed", "atlas", "query.h5ad", "--label", "cell_type", "--out", "mapped.h5ad").status == 0
    run = tv.load("atlas")
    for mapped in (anndata.read_h5ad("mapped.h5ad"), run.map(run.map(query))):
        assert mapped.obs["novel_input"].tolist() == list(range(len(query)))
        assert set(mapped.obs["cell_type_predicted_input"]) == {"mine"}
        assert (mapped.obs["novel"].dtype, "novel_input_input" in mapped.obs) == (bool, False)
