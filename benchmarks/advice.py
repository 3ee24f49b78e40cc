"""The advice of `twoviews diagnose IMAGES` against every candidate's own command, and against every fixed rule.

Regret is the best candidate's test accuracy less the chosen one's, in points, with a linear probe on all the training
labels. No candidate depends on the labels or on its rivals, so each is computed once and kept in FOLDER, and the choice
is replayed for each draw of labels. This can be stopped and started again. Empty FOLDER if the source changes.

The noisy settings are CIFAR-10 under fog 5, Kuzushiji-MNIST under impulse noise 5, Fashion-MNIST under fog 4, and the
flowers under Gaussian noise 3. They inject their noise at strength 2, and the clean ones at the named strength. Each
has 1,000 training and 1,000 test images, or 120 and 80 of the flowers. The trials get 100 labels, in 20 draws.
Training is short: 100 steps at up to 32 pixels, with one seed. A setting's candidates take at most 5.2 minutes of one
core. The replay does not cover how `--minutes` is shared out, nor replicates and batches.

Mean regrets of the fixed rules that docs/benchmarks.md leaves out, on the first two datasets and on the last two:

    DINOv2 small, hardened       15.1    2.5
    ResNet-18                    24.2   10.8
    ResNet-18, hardened          24.6   11.8
    SimCLR, injected             13.5   15.6
    the autoencoder              20.8   21.9
    the autoencoder, injected    19.1   20.3
"""

import argparse
import hashlib
import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from protocols import data_path

from twoviews.advice import halving, scores, verdict
from twoviews.advice.candidates import ENCODERS, KINDS, Candidate, candidates_for, frozen_for, usual_choice
from twoviews.advice.encoders import fitted_map
from twoviews.advice.trials import Trials
from twoviews.core.files import atomic
from twoviews.deep.device import choose_device
from twoviews.deep.frozen import frozen_encoder, noisy_copy
from twoviews.evaluate.representation import linear_probe
from twoviews.images import read_images


class Dataset(NamedTuple):
    path: str
    noise: str  # of its noisy setting, where strength 2 is suspected. In its clean one, this is suspected in vain
    half: str  # fixed before anything was run. No choice of score, size or rule may look at those held out
    size: int | None = None


DATASETS = {
    "cifar": Dataset("cifar-10-batches-bin", "fog:5", "design"),
    "kuzushiji": Dataset("kmnist/kmnist-test-imgs.npz", "impulse_noise:5", "design"),
    "fashion": Dataset("fashion_mnist", "fog:4", "held out"),
    "flowers": Dataset("flower_photos", "gaussian_noise:3", "held out", 112),
}
ADVICE, QUICK = "the advice", "--quick"

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
parser.add_argument("folder", type=Path)
parser.add_argument("--data", type=Path, default=data_path())
parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=list(DATASETS))
parser.add_argument("--train", type=int, default=1000, help="images, or three fifths of a smaller set")
parser.add_argument("--test", type=int, default=1000, help="other images")
parser.add_argument("--steps", type=int, default=100, help="of a run from scratch; half of them stop half way")
parser.add_argument("--labels", type=int, default=100, help="in a draw")
parser.add_argument("--draws", type=int, default=20, help="of labels")
parser.add_argument("--device", default="cpu")
args = parser.parse_args()
DEVICE = choose_device(args.device)


def digest(*parts):
    found = hashlib.blake2b(digest_size=6)
    for part in parts:
        found.update(part.numpy().tobytes() if isinstance(part, torch.Tensor) else json.dumps(part).encode())
    return found.hexdigest()


def kept(name, compute):
    """A dict of arrays, computed once, and the processor's "seconds" that it took."""
    if not (path := args.folder / f"{name}.npz").exists():
        print(f"Computing {name}", file=sys.stderr)
        began, arrays = time.process_time(), compute()
        with atomic(path) as scratch:
            np.savez(scratch, **arrays, seconds=time.process_time() - began)
    with np.load(path) as stored:
        return dict(stored)


def noisy(images, noise, seed=0):
    """These are `fit --inject`'s copies, so a clean setting's copies and its noisy setting's images share a pass."""
    return noisy_copy(images, noise, seed)(images.batch(slice(None)), np.arange(len(images)))


def setting_file(name, corrupted):
    """The images as a user would have them, with a training and a test split."""
    dataset, stem = DATASETS[name], f"{name}-{'noisy' if corrupted else 'clean'}-{args.train}-{args.test}"
    if (path := args.folder / f"{stem}.npz").exists():
        return path
    if corrupted:
        splits = {split: read_images(setting_file(name, False), split=split) for split in ("train", "test")}
        parts = {split: (noisy(images, dataset.noise), images.labels) for split, images in splits.items()}
    else:
        images = read_images(
            args.data / dataset.path, split="train", size=dataset.size, crop=True, limit=args.train + args.test
        )
        order = np.random.default_rng(0).permutation(len(images))
        splits = zip(("train", "test"), np.split(order, [min(args.train, len(images) * 3 // 5)]), strict=True)
        parts = {split: (images.batch(rows), images.labels[rows]) for split, rows in splits}
    arrays = {f"{split}_{key}": part for split in parts for key, part in zip("xy", parts[split], strict=True)}
    with atomic(path) as scratch:
        np.savez(scratch, **arrays)
    return path


def frozen(path, candidate, seed):
    """The embedding of `fit --backbone`, and the seconds of the passes that the advice needs for this one alone."""

    def compute():
        images, encoder = frozen_encoder(path, candidate.backbone, None, True, None, None, 0)

        def features(pixels):
            name = f"pass-{digest(candidate.backbone, pixels)}"
            return kept(name, lambda: {"features": encoder.to(DEVICE).features(encoder.read(pixels))})

        clean, test = (features(one.batch(slice(None))) for one in (images, encoder.read(path, split="test")))
        last = features(noisy(images, candidate.inject, seed)) if candidate.inject else clean
        copies = last["features"] if candidate.inject else None
        model = fitted_map(clean["features"], copies, pd.DataFrame(index=images.names), 0)
        embedded = {"train": model.transform(clean["features"]), "test": model.transform(test["features"])}
        return embedded | {"cost": last["seconds"]}

    return kept(f"frozen-{digest(path.name, candidate, seed)}", compute)


def trained(path, candidates, candidate):
    """The last layer at each round's step, and then the features of `train --steps`."""

    def compute():
        trials = Trials(path, candidates, {"max_side": 32}, DEVICE)
        trial, arrays = trials.start(candidate, args.steps), {}
        encoder, data = trial.trainer.batches.encoder, trial.trainer.batches.data
        for step in (args.steps // 2, args.steps):
            trial.train_until(step)
            arrays[f"step {step}"] = encoder.features(data)
        trials.finish(trial, np.arange(1))
        return arrays | {"train": encoder.features(data), "test": encoder.features(encoder.read(path, split="test"))}

    return kept(f"trial-{digest(path.name, candidate, args.steps)}", compute)


def rule(candidate):
    """The same for every setting."""
    return f"{candidate[0]}, injected" if candidate.inject else candidate[0]


def study(name, corrupted):
    """A row for each fixed rule, and for the advice from each draw of labels."""
    path, dataset = setting_file(name, corrupted), DATASETS[name]
    noise = f"{dataset.noise.partition(':')[0]}:2" if corrupted else dataset.noise
    public, scratch = frozen_for(ENCODERS, noise, ()), candidates_for(KINDS, noise)
    seed = int(corrupted)  # or a copy would repeat the draw of noise that its image has
    found = {one: frozen(path, one, seed) for one in public} | {one: trained(path, scratch, one) for one in scratch}
    with np.load(path) as stored:
        y, y_test, shape = stored["train_y"], stored["test_y"], stored["test_x"].shape[1:]
    accuracy = {one: 100 * linear_probe(it["train"], y).score(it["test"], y_test) for one, it in found.items()}
    seconds = sum(float(it.get("cost", it["seconds"])) for it in found.values())

    def row(name_of_rule, choice, **more):
        where = {"half": dataset.half, "setting": f"{name} {dataset.noise if corrupted else 'clean'}"}
        regret = max(accuracy.values()) - accuracy[choice]
        return where | {"rule": name_of_rule, "accuracy": accuracy[choice], "regret": regret, **more}

    rows, rounds = [row(rule(one), one) for one in found], halving.plan(len(scratch), 3 * args.steps)
    rows.append(row(QUICK, usual_choice(shape, public[0], scratch[0])))
    points = {(one, "train"): scores.coordinates(it["train"], it["train"], len(y)) for one, it in found.items()}
    for one, key in ((one, f"step {step}") for one in scratch for _, step in rounds):
        points[one, key] = scores.coordinates(found[one][key], found[one][key], len(y), scores.PROBED)
    for draw in range(args.draws):
        some = np.random.default_rng(draw).permutation(len(y))[: args.labels]
        scored = {at: scores.label_scores(points[at][some], y[some]) for at in points}
        last = halving.halve(scratch, rounds, lambda one, step, s=scored: s[one, f"step {step}"][scores.WITH_LABELS])
        finals = {one: scored[one, "train"][scores.FINAL] for one in [*public, *last[-1]]}
        table = verdict.final_standings(finals, args.steps)
        choice, clear = table[0].candidate, verdict.judge_finals(table, scores.FINAL, args.labels).confident
        rows.append(row(ADVICE, choice, clear=clear, trained=isinstance(choice, Candidate), seconds=seconds))
    return rows


if args.steps % 2:
    parser.error("--steps must be even")
args.folder.mkdir(parents=True, exist_ok=True)
results = pd.DataFrame([row for name in args.datasets for corrupted in (False, True) for row in study(name, corrupted)])
accuracies, regret = (results.pivot_table(what, "rule", "setting", sort=False) for what in ("accuracy", "regret"))
regret = regret.join(results.pivot_table("regret", "rule", "half")).assign(all=regret.mean(axis=1))
print(f"Test accuracy\n{accuracies.round(1).to_string()}\n")
print(
    f"Regret. The advice's is the mean of {args.draws} draws of {args.labels} labels\n{regret.round(1).to_string()}\n"
)
ours = results[results["rule"] == ADVICE]
clear, fixed = ours[ours["clear"].astype(bool)], regret["all"].drop([ADVICE, QUICK])
print(f"The advice: {regret['all'][ADVICE]:.1f}. The best single candidate, {fixed.idxmin()}: {fixed.min():.1f}.")
print(f"It advises training in {ours['trained'].sum()} of {len(ours)} cases.")
print(
    f"It names a clear winner in {len(clear)}" + (f", with regret {clear['regret'].mean():.1f}." if len(clear) else ".")
)
print(f"All the candidates of a setting took at most {ours['seconds'].max() / 60:.1f} minutes of one core.")
