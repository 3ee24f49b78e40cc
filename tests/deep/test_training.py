import json
import shutil
import time

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from twoviews.core.errors import DataWarning, InputError
from twoviews.deep import load_run, train
from twoviews.deep.methods import NAMES
from twoviews.deep.methods.simclr import SimCLR
from twoviews.deep.training import loop
from twoviews.deep.training.length import steps_of
from twoviews.deep.training.monitor import Monitor

SAME = {"steps": 6, "batch_size": 16, "corruption": "gaussian_noise:2", "precision": "float32"}


@pytest.mark.parametrize("method", NAMES)
def test_every_method_lowers_its_loss_on_five_channels_that_are_not_square(trainer, tmp_path, method):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(12, 5, 2, 3), dtype=np.uint8).repeat(6, 2).repeat(6, 3)
    np.savez(tmp_path / "set.npz", images=images, labels=np.arange(12) % 3)
    made = trainer(tmp_path / "set.npz", method=method, inject="gaussian_noise:1", lr=0.01)
    batch = next(made.batches.steps(0, 1))
    before = {name: weight.clone() for name, weight in made.method.backbone.named_parameters() if weight.requires_grad}
    losses = [made.step(batch, step, 6).item() for step in range(6)]
    assert len(batch.labels) == 12
    assert losses[-1] < losses[0] - 0.01
    assert not any(torch.equal(made.method.backbone.get_parameter(name), old) for name, old in before.items())


def test_a_teacher_is_the_running_average_of_its_student(trainer):
    made = trainer(method="byol", batch_size=4, options={"momentum": 0.8})
    student, teacher = made.method.backbone[2].weight, made.method.teacher.backbone[2].weight
    expected = student.detach().clone()
    for step, (batch, momentum) in enumerate(zip(made.batches.steps(0, 2), [0.8, 0.9], strict=True)):
        made.step(batch, step, 2)
        expected = momentum * expected + (1 - momentum) * student.detach()
    torch.testing.assert_close(teacher, expected)


def test_mae_cannot_see_the_patches_that_it_predicts(trainer):
    made = trainer(method="mae", batch_size=4, view_size=[13, 17], options={"normalize": False})
    batch = next(made.batches.steps(0, 1))
    visible, filled = made.method.reconstruct(batch)
    hidden = visible == 0
    assert hidden.float().mean() == pytest.approx(0.75, abs=0.07)
    assert torch.equal(filled[~hidden], batch.views[0][~hidden])
    batch.views[0][hidden] = 9
    assert torch.equal(made.method.reconstruct(batch)[1], filled)


def test_the_run_holds_its_records(run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    summary, curves = json.loads((run / "summary.json").read_text()), pd.read_csv(run / "metrics.csv")
    assert (summary["kind"], summary["epochs"], summary["views_seen"]) == ("deep", 2, 6 * 16 * 4)
    assert curves["step"].tolist() == list(range(7))
    assert curves.iloc[-1][["knn", "rankme", "lidar"]].to_dict() == pytest.approx(
        {name: summary["scores"][name] for name in ("knn", "rankme", "lidar")}, rel=1e-4
    )
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("loss")] == pytest.approx(curves["loss"][1:].tolist(), rel=1e-4)


def test_a_finished_run_is_kept_and_a_changed_one_is_refused(run, photos, tmp_path):
    written = (run / "model.safetensors").stat().st_mtime_ns
    assert train(photos, run, **SAME) == json.loads((run / "summary.json").read_text())
    with pytest.raises(InputError, match=r"lr was 0.0177, now 0.01; .*; options.temperature was 0.2, now 0.3"):
        train(photos, run, **SAME, lr=0.01, options={"temperature": 0.3})
    fewer = shutil.copytree(photos, tmp_path / "fewer")
    next(fewer.glob("train/*/*.png")).unlink()
    with pytest.raises(InputError, match="images was 48, now 47"):
        train(fewer, run, **SAME)
    with pytest.raises(InputError, match="not an earlier run"):
        train(photos, fewer, **SAME)
    assert (run / "model.safetensors").stat().st_mtime_ns == written


def test_overwriting_spares_other_files_and_the_global_generator(run, photos, tmp_path):
    out = shutil.copytree(run, tmp_path / "run")
    (out / "notes.txt").write_text("mine")
    state = torch.get_rng_state()
    assert train(photos, out, steps=0, overwrite=True)["steps"] == 0
    assert (out / "notes.txt").exists()
    assert len(list((out / "tensorboard").iterdir())) == 1
    assert torch.equal(torch.get_rng_state(), state)


def test_a_loss_that_is_not_finite_leaves_the_last_good_checkpoint(photos, tmp_path, monkeypatch):
    forward = SimCLR.forward
    monkeypatch.setattr(SimCLR, "forward", lambda self, batch: forward(self, batch) / (batch.progress < 0.5))
    monkeypatch.setattr(loop, "SAVE_EVERY", 0)
    monkeypatch.setattr(loop, "SAVE_SHARE", np.inf)
    with pytest.raises(InputError, match="not finite at step 4"):
        train(photos, tmp_path, steps=6, batch_size=4, device="cpu")
    saved = load_file(tmp_path / "checkpoint.safetensors")
    assert len(saved["losses"]) == 3
    assert all(tensor.isfinite().all() for tensor in saved.values())
    with pytest.raises(InputError, match="not a finished run"):
        load_run(tmp_path)


def test_collapse_is_told_once_with_the_methods_remedy(trainer):
    made = trainer(method="vicreg", batch_size=8)
    monitor = Monitor(made.method, made.batches, 100)
    monitor.measure(50)
    assert not monitor.collapsed
    with torch.no_grad():
        made.method.head[1].bias.fill_(1e3)
    with pytest.warns(DataWarning, match="collapsed by step 60.*options.variance") as told:
        monitor.measure(60), monitor.measure(70)
    assert len(told) == 1


def test_minutes_become_steps_and_the_trial_leaves_no_trace(photos, tmp_path, monkeypatch):
    timed = loop.Trainer.seconds_a_step
    monkeypatch.setattr(loop.Trainer, "seconds_a_step", lambda self, patience: timed(self, 0) and 14_000)
    assert train(photos, tmp_path / "timed", minutes=1000, batch_size=4, device="cpu")["steps"] == 3
    train(photos, tmp_path / "counted", steps=3, batch_size=4, device="cpu")
    weights = [load_file(tmp_path / name / "model.safetensors") for name in ("timed", "counted")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:A readout of")
@pytest.mark.parametrize("readout", [False, True])
def test_minutes_leave_time_for_what_follows_the_steps(trainer, monkeypatch, readout):
    made = trainer(minutes=10, batch_size=2, readout=readout)
    monkeypatch.setattr(made, "seconds_a_step", lambda patience: 0.5)
    steps = steps_of(made, False, time.monotonic() - 100)
    # The readout shows 192 pairs, mirrored too, at four times a view's pixels: the work of 160 steps of 8 views.
    assert 0.85 * 500 < 0.5 * (steps + 160 * readout) < 0.92 * 500 - 7
    with pytest.warns(DataWarning, match="longer than `minutes`"):
        assert steps_of(made, False, time.monotonic() - 599.9) == 1


def test_a_long_run_peaks_at_a_lower_rate_unless_the_rate_is_given(trainer):
    for settings, steps, peak in [({}, 600, 0.05), ({}, 2400, 0.025), ({"lr": 0.05}, 2400, 0.05)]:
        made = trainer(**settings)
        made.step(next(made.batches.steps(0, 1)), steps // 20, steps)
        assert made.optimizers[0].param_groups[0]["lr"] == pytest.approx(peak)


def test_two_blank_images_train_and_one_is_refused(tmp_path):
    from twoviews.report.deep import deep_report

    assert train(np.zeros((2, 5, 5), np.uint8), tmp_path / "two", epochs=1, report=deep_report)["batch_size"] == 2
    with pytest.raises(InputError, match="at least 2"):
        train(np.zeros((1, 5, 5), np.uint8), tmp_path / "one")
    with pytest.raises(InputError, match="needs labels"):
        train(np.zeros((4, 5, 5), np.uint8), tmp_path / "one", method="supervised")
    assert not (tmp_path / "one").exists()


def test_a_run_never_replaces_the_weights_that_it_starts_from(run, photos, tmp_path):
    out = shutil.copytree(run, tmp_path / "run")
    for init in (out, out / "model.safetensors"):
        with pytest.raises(InputError, match="would destroy"):
            train(photos, out, init=init, steps=0, overwrite=True)


def test_changed_noise_frames_are_refused(photos, tmp_path):
    frames = shutil.copytree(photos / "test" / "down", tmp_path / "frames")
    train(photos, tmp_path / "run", steps=0, inject=f"from:{frames}")
    next(frames.iterdir()).unlink()
    with pytest.raises(InputError, match="noise frames have changed"):
        train(photos, tmp_path / "run", steps=0, inject=f"from:{frames}")
