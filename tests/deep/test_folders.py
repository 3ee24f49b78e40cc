"""What training and frozen fits do to the disk, and what their runs offer in Python."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import twoviews as tv
from twoviews.core.folder import RunFolder
from twoviews.deep.training import loop
from twoviews.jobs.train import train_into

IMAGES = np.random.default_rng(0).integers(256, size=(8, 3, 8, 8), dtype=np.uint8)
JOBS = {
    "deep": lambda out, images=IMAGES, **more: train_into(images, out, steps=0, **more),
    "frozen": lambda out, images=IMAGES, **more: tv.fit(images, out, backbone="small-cnn", **more).summary,
}
each_job = pytest.mark.parametrize("kind", JOBS)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@each_job
def test_overwriting_leaves_one_whole_run_and_the_users_files(kind, run, tmp_path):
    out = shutil.copytree(run, tmp_path / "run")
    mine = {"notes.txt": b"mine", "tensorboard/old": b"too"}
    for name, text in mine.items():
        (out / name).write_bytes(text)
    summary = JOBS[kind](out, overwrite=True)
    assert contents(out).keys() == {*summary["files"], "summary.json", *mine}
    assert contents(out).items() >= mine.items()
    assert sum(not name.startswith("figures/") for name in summary["files"]) == 4


@each_job
@pytest.mark.parametrize("name", ["embedding.csv", "tensorboard/old", "checkpoint.safetensors", "sweep.json"])
def test_a_folder_that_is_no_run_is_refused_even_with_overwrite(kind, name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"kind": "sweep", "format_version": 1}')
    before = contents(tmp_path)
    with pytest.raises(tv.InputError):
        JOBS[kind](tmp_path, overwrite=True)
    assert contents(tmp_path) == before


@each_job
def test_the_folder_around_the_images_and_one_in_use_are_refused(kind, photos, tmp_path):
    before = contents(shutil.copytree(photos / "test", tmp_path / "project" / "photos").parent)
    with pytest.raises(tv.InputError, match="not an earlier run"):
        JOBS[kind](tmp_path / "project", tmp_path / "project" / "photos", overwrite=True)
    assert contents(tmp_path / "project") == before
    with RunFolder(tmp_path / "new", kind), pytest.raises(tv.InputError, match="Another twoviews"):
        JOBS[kind](tmp_path / "new", overwrite=True)


def test_training_goes_on_while_a_spreadsheet_holds_the_metrics(tmp_path, monkeypatch):
    replace = Path.replace

    def as_on_windows(source, target):
        if any(path.name == "metrics.csv" and path.parent == tmp_path and path.exists() for path in (source, target)):
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.warns(tv.DataWarning, match="metrics.csv is open in another program"):
        assert train_into(IMAGES, tmp_path, steps=2)["steps"] == 2


def test_a_stopped_run_is_replaced_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(loop.Trainer, "step", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train_into(IMAGES, tmp_path, steps=2)
    with pytest.raises(tv.InputError, match="is a checkpoint"):
        tv.load(tmp_path / "checkpoint.safetensors")
    with pytest.raises(tv.InputError, match="already exists"):
        JOBS["frozen"](tmp_path)
    JOBS["frozen"](tmp_path, overwrite=True)
    assert contents(tmp_path).keys() == {"summary.json", *tv.load(tmp_path).summary["files"]}


def test_python_takes_the_commands_options_and_gives_a_run(tmp_path):
    options = {"size": "8x6", "steps": 1, "set": ["options.temperature=0.3", "steps=5"]}
    assert tv.train(IMAGES, tmp_path / "run", dry_run=True, **options)["steps"] == {"value": 1, "origin": "yours"}
    run = tv.train(IMAGES, tmp_path / "run", **options)
    assert (run.summary["config"]["size"], run.summary["config"]["options"]["temperature"]) == ([8, 6], 0.3)
    assert repr(run) == f"<ImageRun: simclr, fast-cnn, in {tmp_path / 'run'}>"
    assert "Nearest neighbours" in run._repr_html_()
    features = run.transform(IMAGES)
    for name in ("copy", "alone.safetensors"):
        run.save(tmp_path / name)
        np.testing.assert_array_equal(tv.load(tmp_path / name).transform(IMAGES), features)
    assert contents(tmp_path / "copy") == contents(tmp_path / "run")


def test_a_disk_that_fills_as_training_starts_does_not_bar_the_folder(photos, tmp_path, monkeypatch, cli):
    def full(folder, **_):
        folder.mkdir()
        (folder / "events.out.tfevents.0").touch()
        raise OSError(28, "No space left on device")

    settings = {"backbone": "small-cnn", "steps": 1, "limit": 8, "set": {"views": 2, "readout": False}}
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("torch.utils.tensorboard.SummaryWriter", full)
        tv.train(photos, tmp_path / "run", **settings)
    assert tv.train(photos, tmp_path / "run", **settings).summary["config"]["views"] == 2
    assert "Give their folder" in cli("evaluate", tmp_path / "run", photos, photos).err
    assert "--decimal does not apply" in cli("evaluate", tmp_path / "run", photos, "--decimal", ",").err
