import json
import shlex
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from twoviews.advice import diagnose_images, halving, load_advice, scores
from twoviews.advice.candidates import candidates_for
from twoviews.advice.contest import Contest
from twoviews.advice.labels import Labels
from twoviews.advice.trials import Trial, Trials
from twoviews.core.errors import InputError
from twoviews.deep.training import presets
from twoviews.deep.training.session import prepare
from twoviews.report.advice import advice_report

FORMATS = Path(__file__).parent.parent / "formats"
CPU = torch.device("cpu")
SMALL = {"batch_size": 4, "precision": "float32"}
QUICK = {"method": "simclr", "noise": "fog:2", "steps": 2, "device": "cpu", **SMALL}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Stripes across and down, 16 of each, in a folder with an awkward name."""
    root, rng = tmp_path_factory.mktemp("advice") / "it's <b>$x", np.random.default_rng(0)
    for kind, name in enumerate(["across", "down"]):
        (root / name).mkdir(parents=True)
        for number in range(16):
            wave = np.sin(np.indices((16, 16))[kind] * 1.3 + rng.uniform(0, 6))[..., None]
            pixels = 128 + wave * rng.uniform(30, 90, 3) + rng.normal(0, 5, (16, 16, 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(root / name / f"{name}{number}.png")
    return root


def test_the_command_advises_a_command_that_runs(cli, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = shutil.copytree(photos / "down", r"$\dark{$ <i>,")
    flags = ["--method", "simclr", "--noise", "fog:2", "--noise", f"from:{frames}", "--corruption", "fog:3"]
    flags += ["--batch-size", 4, "--size", "16x12", "--set", "augment.crop_scale=[0.5,1]", "--seed", 3, "--steps", 6]
    result = cli("diagnose", photos, *flags, "--json")
    assert result.status == 0, result.err
    summary = json.loads(result.out)
    stored = load_advice("advice").to_dict()  # which holds the folder's name, and not its path
    assert stored == json.loads(result.out.replace(f"{photos.parent}/", ""))
    assert (summary["steps"], summary["labels"], summary["confident"]) == (5, 32, False)
    assert all(f"{name} (16)" in summary["reasons"][-1] for name in ("across", "down"))
    assert [row["step"] for row in summary["trials"]] == [1, 1, 1, 2, 2]
    assert summary["ranking"][0]["score"] == max(row["scores"]["explained"] for row in summary["trials"][3:])
    page = Path("advice/report.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;" in page
    assert "<i>" not in page
    assert "<b>$x" not in page

    words = shlex.split(summary["command"])
    assert words[:3] == ["twoviews", "train", str(photos)]
    plan = json.loads(cli(*words[1:], "--dry-run", "--json").out)
    yours = {name: entry["value"] for name, entry in plan.items() if entry["origin"] == "yours"}
    chosen = {name: summary[name] for name in ("method", "inject") if summary[name]}
    given = {"corruption": "fog:3", "batch_size": 4, "size": [16, 12], "augment.crop_scale": [0.5, 1], "seed": 3}
    assert yours == chosen | given

    assert "--overwrite" in cli("diagnose", photos, *flags).err
    Path("advice/notes.txt").touch()
    assert summary["command"] in cli("diagnose", photos, *flags, "--overwrite").out
    assert load_advice("advice").trials == summary["trials"]
    assert Path("advice/notes.txt").exists()


def test_a_paused_trial_is_an_ordinary_run_whatever_its_rivals_do(photos):
    candidates = candidates_for("byol", "fog:2")
    trials = Trials(photos, candidates, SMALL, CPU)
    rival, trial = (trials.start(candidate, 4) for candidate in candidates)
    trial.train_until(2)
    trials.measure(trial, np.arange(20))
    rival.train_until(1)
    trial.train_until(4)

    plain = prepare(photos, presets.resolve(SMALL | candidates[1]._asdict())[0], CPU)[0]
    for step, batch in enumerate(plain.batches.steps(0, 4)):
        plain.step(batch, step, 4)
    ours, theirs = (one.batches.encoder.features(one.batches.data, np.arange(4)) for one in (trial.trainer, plain))
    assert np.array_equal(ours, theirs)


def test_without_labels_it_asks_for_them_until_a_score_is_trusted(photos, monkeypatch):
    monkeypatch.setattr(scores, "WITHOUT_LABELS", None)
    advice = diagnose_images(photos / "down", **QUICK | {"method": "simclr,mae", "steps": 4})
    assert (advice.method, advice.command, advice.ranking, advice.confident) == (None, None, [], False)
    assert advice.rounds == [{"entrants": 4, "step": 1}]
    assert "Label about 100 images" in str(advice)
    assert "common agreement" in advice_report(advice)

    monkeypatch.setattr(scores, "WITHOUT_LABELS", "lidar")
    advice = diagnose_images(photos, max_labels=0, **QUICK)
    assert advice.ranking[0]["score"] == max(row["scores"]["lidar"] for row in advice.trials)
    assert advice.command in advice_report(advice).replace("&#39;", "'").replace("&#34;", '"').replace(
        "&lt;b&gt;", "<b>"
    )


def test_replicates_are_scored_and_count_as_one_label(photos, tmp_path):
    files = sorted(photos.glob("*/*.png"))
    sheet = pd.DataFrame({"file": [path.name for path in files], "well": np.arange(32) // 2})
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    settings = SMALL | {"metadata": tmp_path / "sheet.csv", "replicates": "well"}
    advice = diagnose_images(photos, **QUICK | settings)
    assert "across (8)" in advice.reasons[-1]
    assert "replicates_agreement" in advice.trials[0]["scores"]


@pytest.mark.parametrize("value", [torch.nan, 0])
def test_a_trial_that_diverges_or_dies_is_dropped(photos, monkeypatch, value):
    def spoil(trial, *_):
        for weight in trial.trainer.method.parameters() if trial.candidate.inject is None else ():
            weight.data.fill_(value)

    monkeypatch.setattr(Trial, "train_until", spoil)
    advice = diagnose_images(photos, **QUICK)
    assert (advice.inject, len(advice.ranking)) == ("fog:2", 1)
    assert "simclr with no injection" in advice.reasons[-1]
    assert "failed</td>" in advice_report(advice)


def test_minutes_become_steps(photos, monkeypatch):
    trials = Trials(photos, candidates_for("simclr", "fog:2"), SMALL, CPU)
    assert min(trials.timings(np.arange(20))) > 0
    monkeypatch.setattr(trials, "timings", lambda _: (0.5, 5.0))
    contest = Contest(None, {}, trials, None, Labels(np.arange(20), np.arange(20) % 2, None, ""), None, None)

    def within(minutes):
        return contest.steps_within(minutes, time.monotonic(), 8)

    assert 600 - 8 <= within(10) * 0.5 + 14 * 5 <= 600
    assert halving.plan(8, within(1000))[-1].step == 200 * trials.per_epoch
    with pytest.raises(InputError, match="minutes=7`"):
        within(2)


def test_mistakes_give_one_message_before_any_training(cli, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Trial, "train_until", None)
    pd.DataFrame({"file": [path.name for path in photos.glob("*/*")], "id": range(32)}).to_csv("t.csv", index=False)
    np.save("five.npy", np.zeros((16, 16, 16, 5), np.uint8))
    pd.read_csv("t.csv").to_parquet(shutil.copytree(photos, Path("sheeted")) / "labels.parquet")
    Path("run").mkdir()
    Path("run/summary.json").write_text('{"kind": "deep", "format_version": 1}')
    for arguments, message in [
        ([photos, "--noise", "fgo"], "fog"),
        ([photos, "--noise", "from:nowhere"], "nowhere does not exist"),
        ([photos, "--method", "supervised"], "labels that judge it"),
        ([photos, "--method", "simclr", "--noise", "none"], "nothing to compare"),
        ([photos, "--minutes", 1, "--steps", 100], "not both"),
        ([photos, "--minutes", 0], "above zero"),
        ([photos, "--steps", 3], "at least 16"),
        ([photos, "--steps", 3, "--encoders", "resnet18"], "at least 16"),
        ([photos, "--encoders", "resnet81"], "no backbone"),
        ([photos, "--encoders", "fast-cnn"], "no public weights"),
        ([photos, "--batch-key", "day"], "--metadata"),
        ([photos, "--limit", 8], "16 different items"),
        ([photos, "--max-labels", 5], "from 20"),
        ([photos, "--set", "inject=fog:2"], "--noise"),
        ([photos, "--set", "out=x"], "no setting"),
        ([photos, "--metadata", "t.csv", "--label", "id"], "32 classes"),
        ([photos, "--out", "run", "--overwrite"], "not earlier advice"),
        ([photos, "--out", "t.csv/advice"], "not a folder"),
        ([photos, "--alignment", 2], "--alignment is for tables"),
        (["sheeted", "--alignment", 2], "read as images"),
        ([photos, "--use-label"], "--use-label is for tables"),
        (["five.npy", "--images", "--noise", "snow"], "5 channels"),
        (["five.npy", "--noise", "fog"], "add --images"),
        (["t.csv", "--max-labels", 0], "--max-labels is for images"),
        (["nowhere", "--noise", "fog"], "does not exist"),
    ]:
        result = cli("diagnose", *arguments)
        assert (result.status, result.out) == (2, ""), arguments
        assert message in result.err
    assert not Path("advice").exists()


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_opens_whole_and_a_newer_one_is_refused(tmp_path, version):
    folder = FORMATS / f"advice-{version}"
    advice, stored = load_advice(folder), json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    assert stored.pop("format_version") == version
    assert stored.items() <= advice.to_dict().items()
    assert advice.verdict in advice_report(advice)
    (tmp_path / "summary.json").write_text(json.dumps(advice.to_dict() | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        load_advice(tmp_path)
