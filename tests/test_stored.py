"""What a release stored gives the numbers that the release gave. The runs on images are in deep/test_formats.py.

An archive's commands.json has the commands that wrote its runs, and those that use them, whose outputs are in
`expected/`. The version that introduced its format wrote all of it.
Only the reports are cut short.
"""

import json
import shlex
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twoviews as tv

FORMATS = Path(__file__).parent / "formats"
ARCHIVES = ["embeddings-2.zip", "embeddings-3.zip", "corrections-1.zip", "calibrations-1.zip"]
TABLES_OF_KIND = {"table": ["embedding"], "correction": ["table", "features"], "calibration": []}


def uses(archive):
    with zipfile.ZipFile(FORMATS / archive) as files:
        return json.loads(files.read("commands.json"))["use them"]


USES = {line.split()[-1]: (archive, line) for archive in ARCHIVES for line in uses(archive)}


def assert_same_table(found, expected):
    """A later version may add columns. `--like` fits a later table's own drift anew, so only its scale is the same."""
    by_like = expected.is_dir()
    if by_like:
        found, expected = found / "corrected.csv", expected / "corrected.csv"
    layout = {"header": None, "index_col": 0} if "transposed" in str(expected) else {}
    found, expected = pd.read_csv(found, **layout), pd.read_csv(expected, **layout)
    if layout:
        found, expected = (table.T.set_index(["sample", "batch", "kind"]).astype(float) for table in (found, expected))
    if by_like:
        numbers = expected.select_dtypes("number").columns
        assert (found[numbers] / expected[numbers] - 1).abs().median().max() < 0.1
        found[numbers] = expected[numbers]
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, rtol=1e-4, atol=1e-4)


def assert_mapped_alike(found, expected):
    """A new batch's moves are not stored but learned, by the present model. They are about what the release learned."""
    found, expected = pd.read_csv(found), pd.read_csv(expected)
    assert list(found) == list(expected)
    Z, released = (table.filter(regex=r"^z\d+$").to_numpy() for table in (found, expected))
    assert ((Z - released) ** 2).mean() < 0.1 * released.var(axis=0).mean()
    for name in expected.filter(regex="_predicted$|^novel$"):
        assert (found[name] == expected[name]).mean() > 0.8


@pytest.mark.parametrize(("archive", "line"), USES.values(), ids=USES)
def test_a_stored_run_gives_the_same_output(archive, line, cli, tmp_path, monkeypatch):
    if ".h5ad" in line:
        pytest.importorskip("anndata")
    shutil.unpack_archive(FORMATS / archive, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("twoviews.report.page.data_address", lambda figure: "")  # drawing is slow
    arguments = shlex.split(line)
    result = cli(*arguments)
    assert result.status == 0, result.err
    compare = assert_mapped_alike if arguments[-1].endswith("-mapped.csv") else assert_same_table
    compare(Path(arguments[-1]), Path("expected", arguments[-1]))


@pytest.mark.parametrize("archive", ARCHIVES)
def test_a_stored_run_opens_whole_and_can_be_saved_again(archive, tmp_path):
    shutil.unpack_archive(FORMATS / archive, tmp_path / "old")
    summaries = sorted(tmp_path.glob("old/*/summary.json"))
    assert len(summaries) >= 3
    for summary in summaries:
        run, stored = tv.load(summary.parent), json.loads(summary.read_text())
        assert stored.items() <= run.summary.items()
        assert run.report() == "<p>A report.</p>"
        for name in TABLES_OF_KIND[stored["kind"]]:
            assert len(getattr(run, name)) > 10
        run.save(tmp_path / summary.parent.name)
        assert tv.load(tmp_path / summary.parent.name).summary["files"] == stored["files"]


@pytest.mark.parametrize(
    ("archive", "name", "new"),
    [
        ("embeddings-2.zip", "replicates", "new_spectra.csv"),
        ("embeddings-2.zip", "atlas", "known_cells.h5ad"),
        ("corrections-1.zip", "qcs", "later.csv"),
        ("calibrations-1.zip", "quantities", "new.csv"),
    ],
)
@pytest.mark.filterwarnings("ignore:This run cannot predict gluten")
def test_an_old_model_that_is_saved_in_the_newest_format_gives_the_same_numbers(archive, name, new, tmp_path):
    if new.endswith(".h5ad"):
        pytest.importorskip("anndata")
    shutil.unpack_archive(FORMATS / archive, tmp_path)
    old = tv.load(tmp_path / name)
    old.save(tmp_path / "model.safetensors")
    again = tv.load(tmp_path / "model.safetensors")
    pd.testing.assert_frame_equal(*(pd.DataFrame(run.transform(tmp_path / new)) for run in (again, old)))


def test_stored_estimators_give_the_same_numbers(tmp_path):
    shutil.unpack_archive(FORMATS / "estimators-2.zip", tmp_path)
    expected = dict(np.load(tmp_path / "expected.npz"))
    X = expected.pop("X")
    for call, values in expected.items():
        name, method = call.split(".")
        model = tv.load(tmp_path / f"{name}.safetensors")
        assert type(model) is getattr(tv, name)
        np.testing.assert_allclose(getattr(model, method)(X), values, rtol=1e-6, atol=1e-9, err_msg=call)


def test_a_stored_copy_of_images_opens_and_is_made_again_pixel_for_pixel(cli, tmp_path):
    pytest.importorskip("torch")
    from twoviews.images import read_images

    stored, copy = FORMATS / "copy-1", tmp_path / "copy"
    assert tv.load(stored / "copy").summary["files"] == ["a/0.png", "a/1.png", "b/2.png"]
    shutil.copytree(stored / "copy", copy)
    result = cli("corrupt", stored / "photos", "--corruption", "gaussian_noise:1", "--out", copy, "--overwrite")
    assert result.status == 0, result.err
    np.testing.assert_array_equal(read_images(copy).batch(slice(3)), read_images(stored / "copy").batch(slice(3)))
