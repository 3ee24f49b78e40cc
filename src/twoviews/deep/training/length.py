"""The number of steps of a new run. It is stored, so that a resumed run keeps it."""

import math
import time

import torch
from torch.utils.flop_counter import FlopCounterMode

from twoviews.core.errors import warn
from twoviews.deep.distributed import mean_over_ranks, rank, world_size
from twoviews.deep.training.loop import Trainer
from twoviews.deep.training.readout_fit import sample_size

# The operations that a run of unstated length may spend: a few minutes' worth.
_BUDGET = {False: 3e13, True: 1e16}
_MOST_EPOCHS = 200
_TIMING = 0.01  # the share of --minutes for which steps are timed
_TRAINING = 0.92  # the share of the rest for the steps: scores, checkpoints and a machine that slows down need some
_CLOSING = 10.0  # seconds for the readout's solve and the report


def steps_of(trainer: Trainer, gpu: bool, began: float) -> int:
    """`began` is when the run started, by time.monotonic."""
    config, batches = trainer.config, trainer.batches
    if config.steps is not None:
        return config.steps
    if config.epochs is not None:
        return config.epochs * batches.per_epoch
    if config.minutes is not None:
        return _steps_within(trainer, 60 * config.minutes, began)
    view = torch.zeros(1, batches.encoder.backbone.channels, *config.view_size, device=trainer.device)
    with FlopCounterMode(display=False) as counter:
        batches.encoder.forward(view)
    an_epoch = 3 * counter.get_total_flops() * len(batches.views) * batches.items
    return batches.per_epoch * min(_MOST_EPOCHS, math.ceil(_BUDGET[gpu] / an_epoch))


def _steps_within(trainer: Trainer, seconds: float, began: float) -> int:
    config, batches = trainer.config, trainer.batches
    each = trainer.seconds_a_step(_TIMING * seconds)
    spent = mean_over_ranks(torch.tensor(time.monotonic() - began, device=trainer.device)).item()
    steps = int(_TRAINING * (seconds - spent) / each)
    closing = _CLOSING / each
    if config.readout:
        # A pair costs five passes of a whole image, on one rank alone, and a step three passes of each view.
        pixels = math.prod(config.feature_size) / math.prod(config.view_size)
        closing += world_size() * sample_size(batches, steps) * 5 * pixels / (3 * batches.size * len(batches.views))
    if closing > steps / 2 and rank() == 0:
        message = f"This run will take longer than --minutes: {closing * each:.0f} seconds follow the last step."
        warn(f"{message} Give it more time, or a smaller --size.")
    return max(1, steps // 2, steps - round(closing))
