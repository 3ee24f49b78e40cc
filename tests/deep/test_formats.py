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
    assert tv.load("stopped").summary["encoder"] == summary["encoder"]


@pytest.mark.parametrize("archive", [path for path in ARCHIVES if "readout" in path.name], ids=lambda path: path.stem)
def test_a_stored_readout_gives_the_same_numbers_without_twoviews(archive, tmp_path, monkeypatch):
    shutil.unpack_archive(archive, tmp_path)
    images, expected = (np.load(tmp_path / "expected.npz")[name] for name in ("images", "deep"))
    monkeypatch.chdir(tmp_path / "deep")
    exec(tv.load(".").encoder.code(), plain := {})
    features = plain["features"](torch.from_numpy(images) / 255)
    np.testing.assert_allclose(features[:, :8], expected, atol=1e-3 * abs(expected).max())
