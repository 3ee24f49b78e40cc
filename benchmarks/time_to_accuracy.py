"""CIFAR-10 test accuracy against time: `twoviews train --minutes` beside lightly's SimCLR example, with one probe.

Our time is that of the whole command, imports and report included. lightly's is that of its steps alone.
It takes two hours on an idle machine. Finished entries are kept in the folder.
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
RUNS = ["0:0", "1:0", "3:0", "14:0", "14:1", "14:2"]


def probed(encoder):
    encoder.precision = choose_precision("auto", CPU)
    train, test = (read_images(CIFAR, split=split) for split in ("train", "test"))
    bank, asked = encoder.features(train), encoder.features(test)
    guesses = {
        "linear": linear_probe(bank, train.labels).predict(asked),
        "knn": knn_predict(bank, train.labels, asked),
    }
    return {"features": bank.shape[1]} | {name: 100 * np.mean(guess == test.labels) for name, guess in guesses.items()}


def ours(folder, minutes, seed):
    """No minutes is the untrained network, with its stem and readout."""
    out = folder / f"run-{minutes}-{seed}"
    length = ["--minutes", str(minutes)] if minutes else ["--steps", "0"]
    command = [Path(sys.executable).with_name("twoviews"), "train", CIFAR, "--out", out, *length, "--seed", str(seed)]
    began = time.perf_counter()
    subprocess.run([*command, "--device", "cpu", "--overwrite"], check=True, stdout=sys.stderr)
    seconds, run = time.perf_counter() - began, load_run(out, "cpu")
    about = {"minutes": minutes, "seconds": seconds, "seed": seed, "views": run.summary["views_seen"]}
    yield {"entry": OURS, **about, **probed(run.encoder)}
    if minutes == 0 or minutes > 10:
        yield {"entry": f"{OURS}, last layer alone", **about, **probed(replace(run.encoder, readout=None))}


def peer(entry):
    batches = prepare(CIFAR, resolve({})[0], CPU)[0].batches
    encoder = replace(batches.encoder, mean=list(IMAGENET_MEAN), std=list(IMAGENET_STD))
    net = _lightly.resnet18() if entry == WRITTEN else encoder.net
    training = _lightly.steps(
        net, batches.data.images.batch(slice(None)), entry == MATCHED and encoder.precision == "bfloat16"
    )
    for minutes, (seconds, trained) in zip(MARKS[entry], _lightly.snapshots(net, training, MARKS[entry]), strict=True):
        batches.encoder, about = replace(encoder, net=trained).to(CPU), {"minutes": minutes, "seconds": seconds}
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
    for entry in (OURS, MATCHED, WRITTEN):
        curve = (
            table[(table["entry"] == entry) & (table["minutes"] > 0)].groupby("minutes")[["seconds", "linear"]].mean()
        )
        axes.plot(curve["seconds"] / 60, curve["linear"], "o-", label=entry)
    axes.axhline(table.query("entry == @OURS and minutes == 0")["linear"].item(), color="C0", linestyle=":")
    axes.plot([], [], ":", color="C0", label="twoviews with no training steps")
    axes.set(xscale="log", xlabel="minutes on two CPU cores", ylabel="linear probe on CIFAR-10's test set, %")
    axes.set_xticks([1, 3, 8, 15, 30], ["1", "3", "8", "15", "30"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", nargs="+", default=RUNS, metavar="MINUTES:SEED", help="ours; one must have 0 minutes")
    args = parser.parse_args()
    folder, runs = args.folder, [tuple(map(int, run.split(":"))) for run in args.runs]
    folder.mkdir(parents=True, exist_ok=True)
    rows = [row for run in runs for row in kept(folder / "ours-{}-{}.json".format(*run), ours(folder, *run))]
    rows += kept(folder / "matched.json", peer(MATCHED)) + kept(folder / "written.json", peer(WRITTEN))
    table = pd.DataFrame(rows)
    print(table.round(1).to_string(index=False))
    mine = table[table["entry"] == OURS].groupby("minutes")[["seconds", "linear"]].mean()
    for entry in (*MARKS, f"{MATCHED} and readout"):
        theirs = table[table["entry"] == entry].iloc[-1]
        level = mine[mine["linear"] >= theirs["linear"]]["seconds"]
        ratio = (
            f"{theirs['seconds'] / level.min():.1f} × the time of our first run as good" if len(level) else "unmatched"
        )
        print(f"{entry}: {theirs['linear']:.1f}%, {ratio}")
    draw(table, folder / "time-to-accuracy.png")
