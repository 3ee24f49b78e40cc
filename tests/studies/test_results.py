"""Runs without a model open, say what they are, and can be saved."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import twoviews as tv

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize(
    ("name", "what"), [("advice-1", "trials are not kept"), ("study-1", "reproduce spectral"), ("sweep-1", "a sweep")]
)
def test_released_results_open_and_say_why_they_embed_nothing(name, what, tmp_path):
    run, stored = tv.load(shutil.copytree(FORMATS / name, tmp_path / name)), (FORMATS / name / "summary.json")
    assert run.summary == json.loads(stored.read_text())
    with pytest.raises(tv.InputError, match=what):
        run.transform(np.zeros((2, 2)))
    run.save(tmp_path / "saved")
    assert tv.load(tmp_path / "saved").summary | {"files": 0} == json.loads(stored.read_text()) | {"files": 0}
    assert (tmp_path / "saved/samples.csv").exists() == (name == "study-1")


def test_a_copy_of_images_is_a_run_too(stripes, tmp_path):
    pytest.importorskip("torch")
    from twoviews.jobs.corrupt import corrupt

    assert corrupt(stripes, tmp_path / "noisy", corruption="gaussian_noise:1")["images"] == 64
    run = tv.load(tmp_path / "noisy")
    with pytest.raises(tv.InputError, match="corrupted with gaussian_noise:1"):
        run.evaluate(None)
    run.save(tmp_path / "saved")
    assert len(tv.load(tmp_path / "saved").summary["files"]) == len(list(tmp_path.glob("saved/**/*.png"))) == 64
