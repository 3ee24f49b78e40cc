import json
import shutil
import signal


def test_train_then_evaluate(cli, photos, tmp_path):
    odd = shutil.copytree(photos, tmp_path / "<script>")
    for split in ("train", "test"):
        (odd / split / "down").rename(odd / split / r"$\nonsense{$")
    trained = cli(
        "train",
        odd,
        "--out",
        tmp_path / "run",
        "--method",
        "mae",
        "--epochs",
        2,
        "--size",
        "12x18",
        "--set",
        "crop=true",
        "--json",
    )
    assert trained.status == 0
    summary = json.loads(trained.out)
    assert (summary["config"]["size"], summary["steps"]) == ([12, 18], 2)
    assert "step 2 of 2" in trained.err

    page = (tmp_path / "run" / "report.html").read_text()
    for title in ("Training", "Views", "Reconstructions", "Nearest neighbours", "Map", "Spectrum"):
        assert f'<img alt="{title}, figure 1"' in page
    assert "new views of 32 test images" in page
    assert "<script>" not in page

    scored = cli("evaluate", tmp_path / "run", odd, "--corruption", "fog:2", "--json")
    result = json.loads(scored.out)
    assert (result["protocol"], result["classes"], result["test_images"]) == ("test split", 2, 32)
    assert result["scores"]["clean"]["linear"] > 0.7


def test_evaluate_prints_both_test_sets(cli, run, photos):
    rows = [line.split() for line in cli("evaluate", run, photos).out.splitlines() if "this run" in line]
    assert [row[2] for row in rows] == ["clean", "gaussian_noise:2"]


def test_a_dry_run_lists_origins_and_writes_nothing(cli, tmp_path):
    flags = ["--preset", "spectral-cifar10", "--set", "options.mu=3", "--dry-run", "--json"]
    plan = json.loads(cli("train", "anything", "--out", tmp_path / "run", *flags).out)
    assert plan["options.mu"] == {"value": 3, "origin": "yours"}
    assert plan["lr"] == {"value": 0.06, "origin": "published"}
    assert not (tmp_path / "run").exists()


def test_mistakes_give_one_message(cli, run, photos, tmp_path):
    for flags, message in [
        (["--inject", "fgo:2"], "fog"),
        (["--inject", "from:"], "folder of frames"),
        (["--size", "big"], "HEIGHTxWIDTH"),
        (["--set", "lr"], "NAME=VALUE"),
        (["--device", "cuda:99"], "no device"),
        (["--replicates", "well"], "--metadata"),
        (["--config", tmp_path / "none.toml"], "none.toml"),
    ]:
        result = cli("train", photos, "--out", tmp_path / "run", *flags)
        assert (result.status, result.out) == (2, "")
        assert message in result.err
    assert not (tmp_path / "run").exists()
    assert "two classes" in cli("evaluate", run, photos / "test" / "down").err
    assert "summary.json" in cli("evaluate", photos, photos).err


def test_a_stopped_run_is_not_told_to_overwrite_itself(cli, photos, tmp_path, monkeypatch):
    from twoviews.deep.methods.simclr import SimCLR

    monkeypatch.setattr(SimCLR, "after_step", lambda *_: signal.raise_signal(signal.SIGTERM))
    command = ["train", photos, "--out", tmp_path, "--steps", 9, "--batch-size", 4, "--device", "cpu"]
    assert "step 1 of 9. The same command resumes if you drop --overwrite" in cli(*command, "--overwrite").err
    assert "step 2 of 9. The same command resumes." in cli(*command).err
