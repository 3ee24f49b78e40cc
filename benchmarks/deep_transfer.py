"""The fast preset, unchanged, beside the plain SimCLR recipe at equal time, on data that it was not tuned on.

The plain recipe is that of lightly's example, but in our loop, which is faster, and with our backbone and precision.
"No steps" is the fast preset's stem and readout alone. The probes are fitted on 10,000 training images,
and scored on the test set. Under fog, all images are foggy.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from _deep import CIFAR, PLAIN

from twoviews.deep import evaluate, train
from twoviews.deep.training.presets import resolve
from twoviews.deep.training.session import prepare

CASES = {
    "Fashion-MNIST": (CIFAR.with_name("fashion_mnist"), {}, 28),
    "CIFAR-10, fog 5": (CIFAR, {"corruption": "fog:5"}, 32),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--minutes", type=float, default=1)
minutes = parser.parse_args().minutes


def show(name, data, **settings):
    with tempfile.TemporaryDirectory() as out:
        summary = train(data, Path(out), device="cpu", **settings)
        *_, scores = evaluate(out, data, limit=10_000, device="cpu")["scores"].values()
    print(f"{name:30}{summary['seconds']:8.0f}{100 * scores['linear']:8.1f}{100 * scores['knn']:7.1f}", flush=True)
    return summary["seconds"]


print(f"{'':30}{'seconds':>8}{'linear':>8}{'kNN':>7}")
for name, (data, noise, side) in CASES.items():
    seconds = show(f"{name}, fast", data, minutes=minutes, **noise)
    plain = PLAIN | {"view_size": side, "readout": False}
    each = prepare(data, resolve(plain)[0], torch.device("cpu"))[0].seconds_a_step(0)
    show(f"{name}, plain", data, steps=round(seconds / each), **plain, **noise)
    show(f"{name}, no steps", data, steps=0, **noise)
