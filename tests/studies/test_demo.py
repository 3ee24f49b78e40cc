"""The demo's files, with the commands that it prints, against the truth that the simulators state."""

import json
import shlex
from contextlib import chdir
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import twoviews as tv
from twoviews.evaluate.representation import linear_probe


def test_the_demo_and_its_commands_for_tables(cli, tmp_path):
    with chdir(tmp_path):
        printed = json.loads(cli("demo", "--json").out)
        pca, *ours = (scores["accuracy, instrument A to B"] for scores in printed["scores"].values())
        assert "simulated" in printed["data"]
        assert pca < 0.4 < 0.8 < min(ours)
        assert matplotlib.image.imread("twoviews-demo.png").std() > 0
        assert "twoviews fit demo/spectra.csv" in Path(printed["report"]).read_text(encoding="utf-8")
        assert sorted(path.name for path in Path("demo/images").iterdir()) == ["discs", "rings", "rods"]
        for line in printed["commands"][:-1]:
            result = cli(*shlex.split(line)[1:])
            assert (result.status, "Warning" in result.err) == (0, False), f"{line}\n{result.err}"

    assert tv.load(tmp_path / "run").summary["method"] == "joint-embedding"
    Z = pd.read_csv(tmp_path / "embedded.csv").filter(regex=r"^z[1-3]$").to_numpy()
    assert np.var(Z[::2] - Z[1::2]) < 0.1 * np.var(Z)  # both instruments give a new sample one place

    predicted = pd.read_csv(tmp_path / "predicted.csv")
    assert (predicted.protein_predicted - predicted.protein).abs().mean() < 0.25 * predicted.protein.std()

    table = pd.read_csv(tmp_path / "corrected/corrected.csv")
    treated, control = (np.log2(table[table.group == name].loc[:, "m01":]) for name in ("treated", "control"))
    assert np.flatnonzero(ttest_ind(treated, control).pvalue < 1e-4).tolist() == list(range(10))
    assert (treated.mean() - control.mean())[:10].tolist() == pytest.approx([1] * 5 + [-1] * 5, abs=0.3)


def test_the_simulated_images_can_be_learnt_but_not_from_their_colour():
    pixels, labels = tv.simulate.images()
    grey = pixels.mean(axis=3)
    texture = np.abs(np.fft.fft2(grey - grey.mean(axis=(1, 2), keepdims=True)))[:, :8, :8].reshape(len(grey), -1)
    hue = pixels.mean(axis=(1, 2)) / pixels.mean(axis=(1, 2, 3))[:, None]
    shape, colour = (linear_probe(X[:210], labels[:210]).score(X[210:], labels[210:]) for X in (texture, hue))
    assert colour < 0.5 < 0.9 < shape
