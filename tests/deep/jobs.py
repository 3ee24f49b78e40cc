"""What test_processes.py runs in other processes. JOB and ARGUMENTS are given to it as globals."""

import os

import torch

from twoviews.cli import main
from twoviews.deep import distributed
from twoviews.deep.training import loop, presets, session


def signalled(number, at_step, arguments):
    """The command line, saving at every third step, and sent a signal in the middle of one."""
    step = loop.Trainer.step

    def interrupted(self, batch, done, steps):
        if done == at_step:
            os.kill(os.getpid(), number)
        clock.now += 1
        return step(self, batch, done, steps)

    class clock:
        now = 0

        @classmethod
        def monotonic(cls):
            return cls.now

    loop.Trainer.step, loop.time, loop.SAVE_EVERY = interrupted, clock, 3
    main(arguments)


def gradients(environment, images, cases, out):
    """For each case, the first step's loss, gradients and buffers. In float64, so that rounding hides nothing."""
    os.environ.update(environment)
    results, cpu = [], torch.device("cpu")
    with distributed.process_group(cpu):
        for settings in cases:
            trainer, _ = session.prepare(images, presets.resolve(settings)[0], cpu)
            batch = next(trainer.batches.steps(0, 1))
            batch.views[:] = [view.double() for view in batch.views]
            trainer = loop.Trainer(trainer.method.double(), trainer.batches, trainer.config)
            loss = distributed.mean_over_ranks(trainer.step(batch, 0, 1))
            weights = trainer.method.named_parameters()
            found = {name: weight.grad for name, weight in weights if weight.requires_grad}
            results.append({"loss": loss, **found, **dict(trainer.method.named_buffers())})
        if distributed.rank() == 0:
            torch.save(results, out)


def command(environment, arguments):
    os.environ.update(environment)
    main(arguments)


if "JOB" in globals():
    torch.set_num_threads(1)
    globals()[globals()["JOB"]](*globals()["ARGUMENTS"])
