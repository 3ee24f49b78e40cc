"""CIFAR-10 test accuracy against time: `twoviews train --minutes` beside lightly's SimCLR example, with one probe.

Our time is that of the whole command, imports and report included. lightly's is that of its steps alone.
It takes two and a half hours on an idle machine. Finished entries are kept in the folder.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import _lightly
import numpy as np
import pandas as pd
import torch
from _deep import CIFAR
from matplotlib.figure import Figure

from twoviews.deep import load_run
from twoviews.deep.device import choose_precision
from twoviews.deep.training.presets import resolve
from twoviews.deep.training.readout_fit import fit_readout
from twoviews.deep.training.session import prepare
from twoviews.evaluate.representation import knn_predict, linear_probe
from twoviews.images import read_images
from twoviews.images.views import IMAGENET_MEAN, IMAGENET_STD

CPU = torch.device("cpu")
OURS, WRITTEN, MATCHED = "twoviews", "lightly as written", "lightly, our backbone and precision"
MARKS = {WRITTEN: (3, 30), MATCHED: (3, 15)}
RUNS = [f"{minutes}:{seed}" for minutes in (1, 5, 15) for seed in range(3)]


def probed(encoder):
    encoder.precision = choose_precision("auto", CPU)
    train, test = (read_images(CIFAR, split=split) for split in ("train", "test"))
    bank, asked = encoder.features(train), encoder.features(test)
    guesses = {
        "linear": linear_probe(bank, train.labels).predict(asked),
        "knn": knn_predict(bank, train.labels, asked),
    }
    return {"features": bank.shape[1]} | {name: 100 * np.mean(guess == test.labels) for name, guess in guesses.items()}


def trained(out, minutes, seed):
    """No minutes is the untrained network, with its stem and readout."""
    length = ["--minutes", str(minutes)] if minutes else ["--steps", "0"]
    command = [Path(sys.executable).with_name("twoviews"), "train", CIFAR, "--out", out, *length, "--seed", str(seed)]
    began = time.perf_counter()
    subprocess.run([*command, "--device", "cpu", "--overwrite"], check=True, stdout=sys.stderr)
    yield {"minutes": minutes, "seconds": time.perf_counter() - began, "seed": seed}


def ours(out, about):
    run = load_run(out, "cpu")
    about = about | {"views": run.summary["views_seen"]}
    yield {"entry": OURS, **about, **probed(run.encoder)}


def peer(entry):
    batches = prepare(CIFAR, resolve({})[0], CPU)[0].batches
    encoder = replace(batches.encoder, mean=list(IMAGENET_MEAN), std=list(IMAGENET_STD))
    net = _lightly.resnet18() if entry == WRITTEN else encoder.net
    training = _lightly.steps(
        net, batches.data.images.batch(slice(None)), entry == MATCHED and encoder.precision == "bfloat16"
    )
    for minutes, (seconds, snapshot) in zip(MARKS[entry], _lightly.snapshots(net, training, MARKS[entry]), strict=True):
        batches.encoder, about = replace(encoder, net=snapshot).to(CPU), {"minutes": minutes, "seconds": seconds}
        yield {"entry": entry, **about, **probed(batches.encoder)}
    if entry == MATCHED:
        batches.encoder.readout = fit_readout(batches, 8192)
        yield {"entry": f"{entry} and readout", **about, **probed(batches.encoder)}


def kept(path, rows):
    if not path.exists():
        path.write_text(json.dumps(list(rows)))
    return json.loads(path.read_text())


def draw(table, path):
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for entry, rows in table[table["minutes"] > 0].groupby("entry", sort=False):
        curve = rows.groupby("minutes")[["seconds", "linear"]].mean()
        axes.plot(curve["seconds"] / 60, curve["linear"], "o-", label=entry)
    axes.set(xscale="log", xlabel="minutes on two CPU cores", ylabel="linear probe on CIFAR-10's test set, %")
    axes.set_xticks([1, 3, 5, 15, 30], ["1", "3", "5", "15", "30"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", nargs="+", default=RUNS, metavar="MINUTES:SEED", help="ours")
    parser.add_argument("--without-lightly", action="store_true")
    args = parser.parse_args()
    folder, runs = args.folder, {run.replace(":", "-"): map(int, run.split(":")) for run in args.runs}
    folder.mkdir(parents=True, exist_ok=True)
    times = {name: kept(folder / f"time-{name}.json", trained(folder / name, *run))[0] for name, run in runs.items()}
    rows = [row for name in runs for row in kept(folder / f"scores-{name}.json", ours(folder / name, times[name]))]
    if not args.without_lightly:
        rows += kept(folder / "matched.json", peer(MATCHED)) + kept(folder / "written.json", peer(WRITTEN))
    table = pd.DataFrame(rows)
    print(table.round(1).to_string(index=False))
    mine = table[table["entry"] == OURS].groupby("minutes")[["seconds", "linear"]].mean()
    for entry, theirs in table[table["entry"] != OURS].groupby("entry"):
        best = theirs.groupby("minutes")[["seconds", "linear"]].mean().iloc[-1]
        level = mine[mine["linear"] >= best["linear"]]["seconds"]
        ratio = (
            f"{best['seconds'] / level.min():.1f} × the time of our first run as good" if len(level) else "unmatched"
        )
        print(f"{entry}: {best['linear']:.1f}%, {ratio}")
    draw(table, folder / "time-to-accuracy.png")
