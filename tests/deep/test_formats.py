"""Stored runs of every format. The archives' weights are a repeating pattern, which keeps them small."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import twoviews as tv
from twoviews.deep import train

ARCHIVES = sorted((Path(__file__).parent.parent / "formats").glob("*.zip"))


@pytest.mark.filterwarnings("ignore:A readout of")
@pytest.mark.parametrize("archive", [path for path in ARCHIVES if "run" in path.name], ids=lambda path: path.stem)
def test_stored_runs_give_the_same_numbers_and_resume(archive, tmp_path, monkeypatch):
    shutil.unpack_archive(archive, tmp_path)
    monkeypatch.chdir(tmp_path)
    expected = dict(np.load("expected.npz"))
    images = expected.pop("images")
    for kind, features in expected.items():
        for path in (kind, f"{kind}/model.safetensors"):
            np.testing.assert_allclose(
                tv.load(path).transform(images)[:, :8], features, atol=1e-3 * abs(features).max()
            )
    summary, notes = json.loads(Path("deep/summary.json").read_text()), []
    assert train(images, "deep", **summary["config"]) == summary
    assert train(images, "stopped", note=notes.append, **summary["config"])["steps"] == summary["steps"]
    assert notes[0].startswith("Resuming")
    resumed = tv.load("stopped").summary["encoder"]
    for part, stored in summary["encoder"].items():  # later formats say more of the backbone and of the reading
        assert resumed[part] == (resumed[part] | stored if isinstance(stored, dict) else stored)
    assert (
        resumed["reading"]["rules"] == tv.load("deep").encoder.reading["rules"] == 1 + (summary["format_version"] > 3)
    )


@pytest.mark.parametrize(("version", "cropped"), [(3, True), (4, False)])
def test_a_stored_run_crops_an_oblong_image_only_if_it_did(version, cropped, tmp_path):
    shutil.unpack_archive(ARCHIVES[0].with_name(f"image-runs-{version}.zip"), tmp_path)
    images = np.load(tmp_path / "expected.npz")["images"]
    wide = np.tile(images, (1, 1, 1, 3))
    run = tv.load(tmp_path / "frozen")
    assert torch.equal(*(run.read(pixels).batch(slice(None)) for pixels in (wide, images))) == cropped


@pytest.mark.parametrize("archive", [path for path in ARCHIVES if "readout" in path.name], ids=lambda path: path.stem)
def test_a_stored_readout_gives_the_same_numbers_without_twoviews(archive, tmp_path, monkeypatch):
    shutil.unpack_archive(archive, tmp_path)
    images, expected = (np.load(tmp_path / "expected.npz")[name] for name in ("images", "deep"))
    monkeypatch.chdir(tmp_path / "deep")
    exec(tv.load(".").encoder.code(), plain := {})
    features = plain["features"](torch.from_numpy(images) / 255)
    np.testing.assert_allclose(features[:, :8], expected, atol=1e-3 * abs(expected).max())
