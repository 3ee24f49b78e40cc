"""What can be checked of GPUs without one. PyTorch's meta device holds no values, so whatever waits for one fails."""

import time
from contextlib import nullcontext

import numpy as np
import pytest
import torch
import typer.main
from torch.overrides import TorchFunctionMode

from twoviews.cli import app
from twoviews.core.errors import DataWarning, InputError
from twoviews.deep import device as devices
from twoviews.deep.methods import NAMES
from twoviews.deep.methods.simclr import SimCLR
from twoviews.deep.networks.backbones import Backbone
from twoviews.deep.networks.pooling import quarters
from twoviews.deep.networks.readout import Readout
from twoviews.deep.training import presets, session
from twoviews.deep.training.loop import Trainer
from twoviews.deep.training.readout_fit import fit_readout
from twoviews.jobs.train import train_into

META, CPU, CUDA = map(torch.device, ("meta", "cpu", "cuda:0"))
GREY = np.random.default_rng(0).integers(256, size=(16, 28, 28), dtype=np.uint8)


class AsOnMPS(TorchFunctionMode):
    """Refuses what that device lacks, or gets wrong."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.is_meta:
            assert result.dtype != torch.float64 and not (kwargs or {}).get("non_blocking"), func
            if "adaptive_avg_pool" in func.__name__:
                assert not any(a % b for a, b in zip(args[0].shape[2:], result.shape[2:], strict=True))
        return result


def on_meta(monkeypatch, **settings):
    """A GPU's recipe, with its images on the device."""
    config = presets.choose({"batch_size": 4, "precision": "float32"} | settings, 8)[0]
    made = session.prepare(GREY, config, CPU, True)[0]
    made.batches.data.keep_on(META)
    made.batches.encoder.to(META)
    monkeypatch.setattr(made.batches.data, "batch", None)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # which that device lacks
    monkeypatch.setattr("twoviews.deep.training.loop.seed_device", lambda *_: None)  # and random numbers
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda _: None)  # and fused kernels
    return Trainer(made.method, made.batches, made.config)


@pytest.mark.parametrize("method", NAMES)
def test_every_method_steps_on_a_device_without_waiting_for_it(method, monkeypatch, tmp_path):
    (tmp_path / "sheet.csv").write_text("image,label\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(16)))
    noise = {"corruption": "fog:3", "inject": "gaussian_noise:1"}
    made = on_meta(monkeypatch, method=method, metadata=tmp_path / "sheet.csv", **noise)
    with AsOnMPS():
        assert made.step(next(made.batches.steps(0, 1)), 0, 1).is_meta
    assert {state["velocity"].device for state in made.optimizers[0].state.values()} == {META}


def test_the_readout_is_fitted_and_applied_on_a_device(monkeypatch):
    batches = on_meta(monkeypatch).batches
    monkeypatch.setattr(torch.Tensor, "cpu", lambda self: torch.rand(self.shape))  # the one transfer that it needs
    monkeypatch.setattr("twoviews.deep.training.readout_fit.agreeing_directions", lambda x, k: (x[:, 0], x[0, 0]))
    with AsOnMPS():
        batches.encoder.readout = readout = fit_readout(batches, 8)
        assert batches.encoder.features(batches.data.images).shape == (16, 8)
    assert isinstance(readout, Readout) and readout.weight.shape == (8, 4 * (128 + 256 + 256) + 512)


@pytest.mark.parametrize("sides", [(7, 4), (1, 2), (3, 5)])
def test_quarters_are_adaptive_pooling(sides):
    x = torch.randn(2, 3, *sides)
    torch.testing.assert_close(quarters(x), torch.nn.functional.adaptive_avg_pool2d(x, 2))


def test_a_gpu_gets_the_stem_and_the_readout_on_a_network_that_its_memory_holds():
    images = np.zeros((512, 8, 8), np.uint8)
    configs = [session.prepare(images, presets.choose({}, gib)[0], CPU, gib > 0)[0].config for gib in (0, 1, 8)]
    found = [(each.backbone, each.batch_size, each.readout, each.view_size, each.lr_horizon) for each in configs]
    assert found == [(*own, True, (4, 4), 600) for own in [("fast-cnn", 128), ("fast-cnn", 256), ("wide-cnn", 256)]]


def test_the_batch_shrinks_until_its_activations_fit():
    kept, net = {}, Backbone("resnet18", 3, (224, 224)).build()
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.setdefault(x.data_ptr(), x), lambda x: x):
        net(torch.zeros(1, 3, 224, 224))
    a_view = sum(x.nbytes for x in kept.values()) - sum(weight.nbytes for weight in net.parameters())
    for gib in (2, 8):
        batch = presets.choose({"backbone": "resnet18"}, gib)[0].batch_size
        assert 0.4 * gib < 4 * batch * a_view / 2**30 < gib
    assert presets.choose({"backbone": "resnet18", "batch_size": 256}, 2)[0].batch_size == 256


def test_the_precision_and_the_memory_follow_the_hardware(monkeypatch):
    for native, on_cpu, on_cuda in [(False, "float32", "float16"), (True, "bfloat16", "bfloat16")]:
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda native=native: native)
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation, native=native: native)
        assert [devices.choose_precision("auto", device) for device in (CPU, CUDA)] == [on_cpu, on_cuda]
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (7 * 2**30, 2**34))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 2 * 2**30)
    assert (devices.free_memory(CUDA), devices.free_memory(CPU)) == (8, 0)


def test_float16_has_the_gradients_of_float32_and_skips_a_step_that_overflows(trainer):
    gradients = []
    for precision in ("float32", "float16"):
        made = trainer(GREY[:4, :8, :8], precision=precision)
        batch = next(made.batches.steps(0, 1))
        made.step(batch, 0, 9)
        gradients.append(made.method.backbone[2].weight.grad.flatten())
    assert (gradients[0] - gradients[1]).norm() < 0.2 * gradients[0].norm()
    made.scaler.update(2.0**40)
    before = made.method.backbone[2].weight.clone()
    assert made.step(batch, 1, 9).isfinite()
    assert torch.equal(made.method.backbone[2].weight, before) and made.scaler.get_scale() == 2.0**39


def test_the_loss_scale_of_float16_resumes(trainer):
    made, resumed = (trainer(GREY[:4, :8, :8], precision="float16") for _ in range(2))
    made.step(next(made.batches.steps(0, 1)), 0, 9)
    made.scaler.update(64.0)
    resumed.restore(made.state())
    assert resumed.scaler.state_dict() == made.scaler.state_dict() and resumed.scaler.get_scale() == 64


@pytest.mark.parametrize(
    ("card", "remedy"), [((6, 1), "CUDA 12.6"), ((8, 9), None), ((10, 0), "newest CUDA"), ((13, 0), None)]
)
def test_a_card_for_which_pytorch_has_no_code_is_not_chosen(card, remedy, monkeypatch):
    facts = {"is_available": True, "device_count": 1, "get_device_capability": card}
    for name, value in (facts | {"get_arch_list": ["sm_75", "sm_86", "sm_90a", "compute_120"]}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    if remedy is None:
        assert devices.choose_device() == CUDA
        return
    with pytest.warns(DataWarning, match=remedy):
        assert devices.choose_device() == CPU
    with pytest.raises(InputError, match=remedy):
        devices.choose_device("cuda")


@pytest.mark.parametrize("optimizer", ["sgd", "lars", "adamw"])
def test_an_overflow_in_the_first_step_leaves_the_optimiser_sound(trainer, optimizer, monkeypatch):
    made = trainer(GREY[:4, :8, :8], precision="float16", optimizer=optimizer)
    batch, made.scaler = next(made.batches.steps(0, 1)), torch.amp.GradScaler("cpu", 2.0**40)
    monkeypatch.setattr(torch, "empty_like", lambda x: torch.full_like(x, torch.nan))  # as reused memory may be
    made.step(batch, 0, 9)
    made.scaler.update(1.0)
    made.step(batch, 1, 9)
    assert all(weight.isfinite().all() for weight in made.method.parameters())


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory")])
def test_running_out_of_memory_says_what_to_lower(error, tmp_path, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(SimCLR, "forward", fail)
    with pytest.raises(InputError, match=r"ran out of memory.*lower `batch_size`"):
        train_into(GREY[:4], tmp_path, steps=1)


def test_timing_a_step_waits_for_the_device(trainer, monkeypatch):
    made, clock, queued = trainer(batch_size=2), [0.0], []

    class Loss:
        def item(self):
            clock[0] += 0.5 * len(queued)
            queued.clear()

    made._read_every = 20
    monkeypatch.setattr(made, "step", lambda *_: queued.append(1) or Loss())
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    assert made.seconds_a_step(0) == 0.5


def test_every_command_that_runs_a_network_takes_a_device():
    commands = typer.main.get_command(app).commands
    for name in ("train", "fit", "embed", "evaluate", "diagnose", "sweep", "reproduce"):
        assert any("--device" in each.opts for each in commands[name].params), name
