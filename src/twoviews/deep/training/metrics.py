"""What a run records as it goes: metrics.csv, TensorBoard's events, and a line for the user."""

import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import warn
from twoviews.core.files import atomic
from twoviews.deep.distributed import rank
from twoviews.deep.training.config import Config
from twoviews.deep.training.optimizers import rate_share

METRICS = "metrics.csv"


class Metrics:
    """The loss of every step, and the monitor's scores at some. `header` is a checkpoint's, or that of a new run."""

    def __init__(
        self,
        folder: Path,
        header: dict[str, Any],
        losses: Sequence[float],
        config: Config,
        per_epoch: int,
        note: Callable[[str], None],
    ) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.folder, self.config, self.per_epoch, self.note = folder, config, per_epoch, note
        self.steps, self.losses, self.checks = header["steps"], list(losses), list(header.get("checks", []))
        self._origin = time.monotonic() - header.get("seconds", 0)
        self._every = max(1, self.steps // 1000)
        ours: Any = {"purge_step": len(losses) + 1, "filename_suffix": f".{uuid.uuid4().hex[:8]}"}
        self._board = None if rank() else SummaryWriter(folder / "tensorboard", **ours)
        self.events = {f"tensorboard/{path.name}" for path in folder.glob(f"tensorboard/*{ours['filename_suffix']}")}

    def state(self) -> dict[str, Any]:
        return {"step": len(self.losses), "checks": self.checks, "seconds": time.monotonic() - self._origin}

    def add_losses(self, losses: Sequence[float]) -> None:
        for loss in losses:
            self.losses.append(loss)
            if self._board and (step := len(self.losses)) % self._every == 0:
                self._board.add_scalar("loss", np.mean(self.losses[-self._every :]), step)
                self._board.add_scalar("lr", self._rate(step), step)

    def add_check(self, scores: dict[str, float]) -> None:
        step = len(self.losses)
        self.checks.append({"step": step, "seconds": self.state()["seconds"], **scores})
        for name, value in scores.items() if self._board else ():
            self._board.add_scalar(name, value, step)  # type: ignore[union-attr]
        shown = ({"loss": np.mean(self.losses[-20:])} if step else {}) | scores
        self.note(f"step {step:,} of {self.steps:,}: " + ", ".join(f"{k} {v:.3g}" for k, v in shown.items()))

    def frame(self) -> pd.DataFrame:
        """About a thousand rows at most. A row's loss is the mean since the row before."""
        checks = pd.DataFrame(self.checks).set_index("step")
        steps = np.union1d(np.arange(0, len(self.losses) + 1, self._every), checks.index)
        totals = np.cumsum([0, *self.losses])[steps]
        loss, rates = [np.nan, *np.diff(totals) / np.diff(steps)], [np.nan, *map(self._rate, steps[1:])]
        frame = pd.DataFrame({"step": steps, "epoch": steps / self.per_epoch, "loss": loss, "lr": rates})
        return frame.join(checks, on="step")

    def write(self) -> None:
        try:
            with atomic(self.folder / METRICS) as scratch:
                self.frame().to_csv(scratch, index=False, float_format="%.6g")
        except PermissionError:
            warn(f"{self.folder / METRICS} is open in another program, and is not updated while it is.")
        if self._board:
            self._board.flush()

    def close(self) -> None:
        if self._board:
            self._board.close()

    def _rate(self, step: int) -> float:
        return self.config.lr * rate_share(step - 1, self.steps, self.config)
