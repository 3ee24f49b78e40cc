"""How long cells will take, from a few real steps of each recipe. These also find the mistakes that only data show."""

import contextlib
import time
import warnings
from dataclasses import dataclass, replace

import pandas as pd
import torch

from twoviews.core.errors import InputError
from twoviews.core.summary import SUMMARY
from twoviews.deep.device import choose_device, free_memory
from twoviews.deep.training.config import LENGTHS, Config
from twoviews.deep.training.length import steps_of
from twoviews.deep.training.loop import Trainer
from twoviews.deep.training.presets import choose
from twoviews.deep.training.session import prepare
from twoviews.studies.sweep.cells import Cell, short_hash
from twoviews.studies.sweep.work import ONE_AT_A_TIME

_NO_COST = ("seed", "corruption", "inject", "lr", "weight_decay", "warmup", "schedule", *LENGTHS)
_SMALL_BATCH = 8
_SLOW = 5.0  # seconds a step, past which the small batch's time is scaled up instead of trying the real one
_SCORING = 0.4  # the time to score an image, as a share of the time to train on it once
_REPORT = 4.0  # seconds


@dataclass(frozen=True)
class Pace:
    step: float  # seconds
    batch_size: int
    default_steps: int  # the preset's length, for cells that give none


def recipe(cell: Cell) -> str:
    """The same for cells whose steps cost about the same."""
    costly = {name: value for name, value in cell.settings.items() if name not in _NO_COST}
    return short_hash([cell.images.digest, costly, _has_length(cell)])


def pace_of(cell: Cell, device: str) -> Pace | None:
    """None if the trial broke for a reason that is no mistake of the user's. The cell then fails or not by itself."""
    place = choose_device(device)
    gpu = place.type == "cuda"
    config = choose(cell.settings | {"lr": 1e-6}, free_memory(place))[0]  # a rate that cannot diverge
    batch = min(config.batch_size, _images(cell))
    try:
        with ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"), torch.random.fork_rng([place.index] * gpu):
            if not _has_length(cell) and config.epochs is None:  # the length follows from all the images
                trainer = prepare(cell.data, config, place, gpu)[0]
                return Pace(trainer.seconds_a_step(0), batch, steps_of(trainer, gpu, time.monotonic()))
            for size in sorted({min(_SMALL_BATCH, batch), batch}):
                step = _short_trainer(cell, config, size, place).seconds_a_step(0) * batch / size
                if step > _SLOW and place.type == "cpu":
                    break
    except InputError as error:
        raise InputError(f"Cell {cell.name}: {error} In a study, a flag is a key, without its dashes.") from error
    except Exception:
        return None
    return Pace(step, batch, (config.epochs or 0) * (_images(cell) // batch))


def seconds_left(cell: Cell, pace: Pace) -> float:
    limit = cell.scoring.get("limit", float("inf"))
    scored = min(cell.images.train, limit) + 2 * min(cell.images.test, limit)
    scoring = _SCORING * scored * pace.step / pace.batch_size
    if (cell.folder / SUMMARY).exists():
        return scoring
    steps = cell.settings.get("steps", pace.default_steps)
    if "epochs" in cell.settings:
        steps = cell.settings["epochs"] * (_images(cell) // pace.batch_size)
    elif "minutes" in cell.settings:
        steps = 60 * cell.settings["minutes"] / pace.step
    with contextlib.suppress(OSError, ValueError, KeyError):
        steps -= int(pd.read_csv(cell.folder / "metrics.csv")["step"].max())
    return max(0, steps) * pace.step + _REPORT + scoring


def duration(seconds: float) -> str:
    for unit, size, least in (("days", 86400, 2), ("h", 3600, 1.5), ("min", 60, 1.5)):
        if (amount := seconds / size) >= least:
            return f"{amount:,.{1 if amount < 10 else 0}f} {unit}"
    return f"{max(1, seconds):.0f} s"


def _has_length(cell: Cell) -> bool:
    return any(name in cell.settings for name in LENGTHS)


def _images(cell: Cell) -> int:
    return min(cell.images.train, cell.settings.get("limit", cell.images.train))


def _short_trainer(cell: Cell, config: Config, size: int, device: torch.device) -> Trainer:
    """With batches of this size, on as few images as will do."""
    config, gpu = replace(config, batch_size=max(2, size)), device.type == "cuda"
    try:
        return prepare(cell.data, replace(config, limit=min(2 * size, _images(cell))), device, gpu)[0]
    except InputError:  # perhaps only because so few images hold too few labels or items
        return prepare(cell.data, config, device, gpu)[0]
