"""What each ingredient of the fast preset is worth: the recipe without it, at equal training time.

Networks train on 40,000 of CIFAR-10's training images, and are scored on the other 10,000. The probe has 15,000
labels. The test set is not read.

In 30-second runs, pooling every layer (the coarse readout) is worth 6.6 points over the last layer alone. The
clustered first layer is worth 4.2, the mirror image 2.8, the Muon optimiser 1.9, and the small views 1.5. PCA in the
readout does as well for the linear classifier, but costs nearest neighbours 8.2 points. In runs of minutes, the full
readout adds 1.1 to 1.7 points to the coarse one, and takes three times as long to embed an image.

The recipe lacks these because they gained nothing in single runs: averaged weights, `torch.compile`, more pooling
regions, more first filters, a growing resolution, eight views, other view sizes, EMP-SSL's loss, a larger projector,
GELU, identity initialisation and stronger colour jitter.
"""

import argparse
import time

import numpy as np
import torch
from _deep import CIFAR

from twoviews import JointEmbedding
from twoviews.deep.training.presets import resolve
from twoviews.deep.training.readout_fit import WIDTH, ZOOMS, fit_readout
from twoviews.deep.training.session import prepare
from twoviews.evaluate.representation import knn_predict, linear_probe
from twoviews.images import read_images

TRAINED, PROBED, PAIRS = 40_000, 15_000, 4096
CHANGES = {
    "a random stem": {},
    "small-cnn": {"backbone": "small-cnn", "feature_size": 32},
    "two views of 32 pixels": {"views": 2, "view_size": 32},
    "two views of 16 pixels": {"views": 2, "batch_size": 256},
    "AdamW": {"optimizer": "adamw", "lr": 0.005},
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seconds", type=float, default=30)
seconds = parser.parse_args().seconds
images = read_images(CIFAR, split="train")
pixels, rows = images.batch(slice(None)), np.r_[:PROBED, TRAINED : len(images)]
labels = np.asarray(images.labels)[rows]


def trained(name, settings):
    trainer, _ = prepare(pixels[:TRAINED], resolve(settings)[0], torch.device("cpu"))
    if name == "a random stem":
        trainer.method.backbone[0].reset_parameters()
    steps = round(seconds / trainer.seconds_a_step(1))
    began = time.perf_counter()
    for done, batch in enumerate(trainer.batches.steps(0, 4 * steps)):  # the clock drives the schedule
        if (share := (time.perf_counter() - began) / seconds) >= 1:
            return trainer.batches, f"{done:6}{share * seconds:8.0f}"
        trainer.step(batch, int(share * steps), steps)
    raise RuntimeError("The machine's speed changed fourfold. Is it idle?")


def layers(encoder, mirrored=True, zooms=ZOOMS):
    return torch.cat([encoder.layers(encoder.prepared(some), mirrored, zooms) for some in pixels[rows].split(1000)])


def show(name, features, cost):
    (bank, asked), (known, truth) = np.split(np.asarray(features), [PROBED]), np.split(labels, [PROBED])
    linear, knn = linear_probe(bank, known).score(asked, truth), np.mean(knn_predict(bank, known, asked) == truth)
    print(f"{name:28}{cost}{100 * linear:8.1f}{100 * knn:7.1f}", flush=True)


print(f"{'':28}{'steps':>6}{'seconds':>8}{'linear':>8}{'kNN':>7}")
batches, cost = trained("", {})
both, one = layers(batches.encoder), layers(batches.encoder, mirrored=False)
show("the recipe", fit_readout(batches, PAIRS)(both), cost)
show("the last layer alone", layers(batches.encoder, False, ())[:, -WIDTH:], cost)
for name, zooms in {"one size": ZOOMS[:1], "the coarse readout": ()}.items():
    show(name, fit_readout(batches, PAIRS, zooms=zooms)(layers(batches.encoder, zooms=zooms)), cost)
show("PCA of the layers", JointEmbedding(WIDTH).fit(both[:PAIRS].numpy()).transform(both.numpy()), cost)
show("no mirror image", fit_readout(batches, PAIRS, mirror=False)(one), cost)
for name, settings in CHANGES.items():
    batches, cost = trained(name, settings)
    show(name, fit_readout(batches, PAIRS)(layers(batches.encoder)), cost)
