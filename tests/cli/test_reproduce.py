import json

import numpy as np
import pandas as pd
import pytest

from twoviews.studies import linear


def test_linear_runs_on_the_sets_that_are_there_and_says_where_to_get_the_others(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(linear, "PHASE_NOISE", np.array([1e2, 1e7]))
    monkeypatch.setattr(linear, "PHASE_ALPHAS", np.array([0.1, 1e3]))
    images = np.random.default_rng(0).integers(0, 256, (600, 8, 8), dtype=np.uint8)
    (tmp_path / "kmnist").mkdir()
    np.savez(tmp_path / "kmnist/kmnist-test-imgs.npz", images)
    np.savez(tmp_path / "kmnist/kmnist-test-labels.npz", images[:, 0, 0] // 64)
    out = tmp_path / "out"
    run = cli("reproduce", "linear", "--data", tmp_path, "--out", out, "--draws", 1, "--json")

    assert run.status == 0
    assert "fashion_mnist is missing" in run.err
    assert "github.com/zalandoresearch" in run.err
    assert json.loads(run.out) == json.loads((out / "summary.json").read_text())
    assert json.loads(run.out)["settings"]["rows"] == {"kmnist": 600}
    assert {path.name for path in out.glob("*.png")} == {"gaps_kmnist.png", "phases_kmnist.png"}
    assert pd.read_csv(out / "gaps.csv").groupby(["noise", "method", "alpha"]).n.max().tolist() == [600] * 18
    loud = pd.read_csv(out / "phases.csv").query("gamma_max > 1e6")
    assert ((loud.noise_directions < 0.5) == (loud.alpha > loud.threshold)).all()


def test_spectral_trains_a_network_to_within_one_percent_of_the_optimum(cli, tmp_path):
    pytest.importorskip("torch")
    run = cli("reproduce", "spectral", "--out", tmp_path, "--draws", 3)
    assert run.status == 0
    assert "least possible loss" in run.out
    last = pd.read_csv(tmp_path / "training.csv").iloc[-1]
    assert 0 < last.excess_loss < 0.01 * -last.loss
    assert last.filter(like="missing_").max() < 0.01

    bound = pd.read_csv(tmp_path / "bound.csv")
    assert (bound.squared_error <= bound.bound + 1e-10).all()
    assert bound.bound.iloc[0] == np.inf
    assert bound.bound.min() < 0.01 < bound.error_rate.iloc[[0, -1]].min()
    excess = pd.read_csv(tmp_path / "samples.csv").groupby("originals").excess_loss.median()
    assert 0 < excess.iloc[-1] < excess.iloc[0] / 30
    assert (tmp_path / "report.html").read_text().count("<img") == len(list(tmp_path.glob("*.png"))) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "mnist is missing. Get"), (["--datasets", "fashion-mnist"], "Did you mean 'fashion_mnist'")],
)
def test_without_data_nothing_is_written(cli, tmp_path, options, message):
    run = cli("reproduce", "linear", "--data", tmp_path, "--out", tmp_path / "out", *options)
    assert run.status == 2
    assert message in run.err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_a_folder_of_other_things_is_never_replaced(cli, tmp_path, options):
    (tmp_path / "notes.txt").write_text("mine")
    assert cli("reproduce", "spectral", "--out", tmp_path, *options).status == 2
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_another_programs_summary_does_not_make_a_folder_a_run(cli, tmp_path):
    (tmp_path / "summary.json").write_text('{"accuracy": 0.9}')
    assert cli("reproduce", "spectral", "--out", tmp_path, "--overwrite", "--draws", 1).status == 2
    assert (tmp_path / "summary.json").read_text() == '{"accuracy": 0.9}'
