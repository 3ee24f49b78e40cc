"""The one training loop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from twoviews.core.errors import InputError
from twoviews.core.summary import CHECKPOINT
from twoviews.deep import tensor_files
from twoviews.deep.device import autocast, memory_advice
from twoviews.deep.distributed import mean_over_ranks, rank, shared_statistics, world_size
from twoviews.deep.methods import Batch, Method
from twoviews.deep.networks.convolutions import SkipPadding
from twoviews.deep.noise import seed_of
from twoviews.deep.training import checkpoint
from twoviews.deep.training.batches import Batches
from twoviews.deep.training.config import Config
from twoviews.deep.training.metrics import Metrics
from twoviews.deep.training.monitor import Monitor
from twoviews.deep.training.optimizers import build_optimizers, rate_share

SAVE_EVERY = 5.0  # seconds, or longer if that keeps saving under SAVE_SHARE of the time
SAVE_SHARE = 0.02
_MOST_TIMED = 202  # steps, two of which warm up


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended the run, after it was saved."""

    def __init__(self, number: int, step: int, steps: int) -> None:
        super().__init__(f"Stopped and saved at step {step:,} of {steps:,}.")
        self.number = number


class Trainer:
    def __init__(self, method: Method, batches: Batches, config: Config) -> None:
        self.device, self.precision = batches.encoder.device, batches.encoder.precision
        self.method, self.batches, self.config = method.to(self.device), batches, config
        self.optimizers = build_optimizers(method, config, self.precision)
        # Small gradients vanish in float16, so the loss is scaled up, and a step that overflows is skipped.
        self.scaler = torch.amp.GradScaler(self.device.type, 2.0**12, enabled=self.precision == "float16")
        for module in method.modules():
            if self.device.type == "cpu" and hasattr(module, "fused_attn"):
                module.fused_attn = False  # type: ignore[assignment]  # its backward pass is many times slower there
        # Reading a loss makes the host wait for a GPU, so there it is done seldom.
        self._read_every = 1 if self.device.type == "cpu" else 20
        self.model: nn.Module = method
        if world_size() > 1:
            self.model = DistributedDataParallel(method)

    def state(self) -> dict[str, Tensor]:
        """All that a step changes."""
        return checkpoint.state_of(self.method, self.optimizers) | checkpoint.loss_scale_of(self.scaler)

    def restore(self, tensors: dict[str, Tensor]) -> None:
        checkpoint.restore(self.method, self.optimizers, tensors)
        checkpoint.restore_loss_scale(self.scaler, tensors)

    @memory_advice()
    def step(self, batch: Batch, step: int, steps: int) -> Tensor:
        """One update. Returns this rank's loss, still on its device."""
        factor = rate_share(step, steps, self.config)
        seed_device(self.device, seed_of(self.config.seed, "dropout", step, rank()))
        self.model.train().zero_grad()
        shortcuts = SkipPadding() if self.device.type == "cpu" else nullcontext()
        with shortcuts, shared_statistics(), autocast(self.device, self.precision):
            loss = self.model(batch)
        self.scaler.scale(loss).backward()
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = factor * optimizer.param_groups[0]["peak"]
            self.scaler.step(optimizer)
        self.scaler.update()
        self.method.after_step(batch.progress)
        return loss.detach()

    def seconds_a_step(self, patience: float) -> float:
        """Time steps for about `patience` seconds, and undo them. The first two warm up, and do not count."""
        before = {name: tensor.clone() for name, tensor in self.state().items()}
        times, every = [], self._read_every
        for step, batch in enumerate(self.batches.steps(0, _MOST_TIMED)):
            loss = self.step(batch, step, _MOST_TIMED)
            if step == 1 or (step >= 3 and (step - 1) % every == 0):
                loss.item()
                times.append(time.perf_counter())
                spent = mean_over_ranks(torch.tensor(times[-1] - times[0], device=self.device)).item()
                if step > 1 and spent >= patience:
                    break
        self.restore(before)
        return spent / (step - 1)

    def fit(
        self,
        folder: Path,
        header: dict[str, Any],
        metrics: Metrics,
        monitor: Monitor,
        advance: Callable[[float], None],
    ) -> None:
        """Train from where `metrics` ends until step header["steps"]. The header goes into each checkpoint."""
        steps, start = header["steps"], len(metrics.losses)
        check_every = -(-steps // min(20, max(4, steps // 500))) if steps > 20 else max(1, steps)
        unread: list[Tensor] = []

        def save() -> float:
            """Returns when the next checkpoint is due."""
            began = time.monotonic()
            tensors = self.state()
            _refuse_divergence(all(tensor.isfinite().all() for tensor in tensors.values()), len(metrics.losses))
            if rank() == 0:
                tensors["losses"] = torch.tensor(metrics.losses)
                tensor_files.write(folder / CHECKPOINT, tensors, header | metrics.state())
                metrics.write()
            return time.monotonic() + max(SAVE_EVERY, (time.monotonic() - began) / SAVE_SHARE)

        with _deferred_signals() as caught:
            if not metrics.checks and rank() == 0:
                metrics.add_check(monitor.measure(0))
            due = save()
            for done, batch in enumerate(self.batches.steps(start, steps), start + 1):
                unread.append(self.step(batch, done - 1, steps))
                advance(1)
                checking = done % check_every == 0 or done == steps
                if done % self._read_every and not checking:
                    continue
                # All ranks must save or stop at the same step, so their wishes travel with the losses.
                wishes = torch.tensor([bool(caught), time.monotonic() >= due], device=self.device)
                shared = mean_over_ranks(torch.cat([torch.stack(unread), wishes]))
                _refuse_divergence(bool(shared.isfinite().all()), done)
                *losses, stopping, saving = shared.tolist()
                unread.clear()
                metrics.add_losses(losses)
                if checking and rank() == 0:
                    metrics.add_check(monitor.measure(done))
                if saving or stopping or done == steps:
                    due = save()
                if stopping:
                    raise Stopped(caught[0] if caught else signal.SIGTERM, done, steps)


def seed_device(device: torch.device, seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


def _refuse_divergence(finite: bool, step: int) -> None:
    if not finite:
        raise InputError(
            f"Training diverged: the loss or the weights were not finite at step {step:,}. The last good checkpoint "
            "is intact. Start again with a lower --lr, or with --precision float32, and add --overwrite."
        )


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM instead of acting on them. A second Ctrl-C acts at once."""
    caught: list[int] = []

    def collect(number: int, _: object) -> None:
        if number == signal.SIGINT and number in caught:
            raise KeyboardInterrupt
        caught.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, collect) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
