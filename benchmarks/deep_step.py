"""Where a step of the fast preset spends its time on CIFAR-10, and its share of the CPU's matrix-multiply rate.

On an AMD EPYC that share is 58%, or 40% with bfloat16.
"""

import tempfile
import time
from collections import Counter

import torch
from _deep import CIFAR
from torch.utils.flop_counter import FlopCounterMode

from twoviews.deep import train
from twoviews.deep.training import loop
from twoviews.deep.training.batches import Batches
from twoviews.deep.training.monitor import Monitor
from twoviews.deep.training.optimizers import Muon
from twoviews.deep.training.presets import resolve
from twoviews.deep.training.session import prepare

STEPS = 200
spent, looping = Counter(), []


def watch(owner, name, part):
    """Add the time of this method to `part`, less that of the watched methods that it calls. Only the loop counts."""
    function = getattr(owner, name)

    def watched(*arguments, **keywords):
        if (part != "bookkeeping" and not looping) or "scores" in looping:
            return function(*arguments, **keywords)
        looping.append(part)
        began, before = time.perf_counter(), spent.total()
        result = function(*arguments, **keywords)
        spent[part] += time.perf_counter() - began - (spent.total() - before)
        looping.pop()
        return result

    setattr(owner, name, watched)


def matrix_rate(dtype):
    """Operations a second: the best of 30 products of 2,048 × 2,048 matrices."""
    a, times = torch.randn(2048, 2048).to(dtype), []
    for _ in range(30):
        began = time.perf_counter()
        a @ a
        times.append(time.perf_counter() - began)
    return 2 * 2048**3 / min(times)


trainer, _ = prepare(CIFAR, resolve({})[0], torch.device("cpu"))
with FlopCounterMode(display=False) as counter:
    trainer.method(next(trainer.batches.steps(0, 1))).backward()

watch(loop.Trainer, "fit", "bookkeeping")
watch(loop.Trainer, "step", "forward and backward")
watch(Batches, "pixels", "augmentation")
watch(Batches, "batch", "augmentation")
watch(Muon, "step", "optimiser")
watch(torch.optim.AdamW, "step", "optimiser")
watch(Monitor, "measure", "scores")
with tempfile.TemporaryDirectory() as out:
    summary = train(CIFAR, out, steps=STEPS, readout=False, device="cpu", report=None)

print(f"scores: {spent.pop('scores') / 5:.1f} s each time, left out below: a run takes them 5 to 21 times")
each = spent.total() / STEPS
print(f"{1e3 * each:.1f} ms a step, {summary['views_seen'] / spent.total():,.0f} views a second")
for part, seconds in spent.most_common():
    print(f"  {part:22}{seconds / spent.total():6.1%}")
rates = {"float32": matrix_rate(torch.float32)} | {
    summary["precision"]: matrix_rate(getattr(torch, summary["precision"]))
}
print("matrix products:", ", ".join(f"{rate / 1e9:.0f} GFLOP/s in {name}" for name, rate in rates.items()))
reached = counter.get_total_flops() / each
print(f"training: {reached / 1e9:.0f} GFLOP/s, {reached / rates[summary['precision']]:.0%} of that")
