"""The last step of training: a closed-form joint embedding of all the network's layers.

After a short run the inner layers, and where in the image they respond, still hold much that the last layer lacks.
They also hold what the views taught the last layer to ignore. So each image is paired with one of the run's own views,
injected noise and replicates included, and the embedding keeps the directions on which the two agree.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy import linalg

from twoviews.deep.networks.readout import Readout
from twoviews.deep.sheet import batch_weights, design_of
from twoviews.deep.training.batches import Batches
from twoviews.design.coding import codes

LEAST_ITEMS = 512  # with fewer, the pairs are too few to find as many directions as the last layer has
WIDTH = 512
SHRINKAGE = 0.1
ZOOMS = (1.0, 1.25)
_CENTRED_ON = 256  # images


def sample_size(batches: Batches, steps: int) -> int:
    """The number of pairs. A short run gets few, so that the fit stays a small part of it."""
    return min(4 * batches.items, 8192, max(2048, steps * batches.size // 32))


def fit_readout(batches: Batches, count: int, mirror: bool = True, zooms: tuple[float, ...] = ZOOMS) -> Readout:
    """From `count` pairs, with items repeated if they are too few. Only the weights and the seed decide the result.

    The directions are found at the first zoom alone: more pairs are worth more than more looks at each. With no zooms
    it is the coarse readout, whose layers keep their own scales.
    """
    encoder = batches.encoder
    view = replace(batches.views[0], size=encoder.feature_size)
    mirrored = mirror and view.flip > 0
    rows = batches.rows(np.resize(np.random.default_rng(0).permutation(batches.items), count), "readout", 2)
    parts = []
    for number, some in enumerate(np.array_split(rows, math.ceil(len(rows) / encoder.batch_size))):
        whole, other = batches.pixels(some)
        drawn = batches.batch(some[:, 1:], [other], [view], ("readout", number), np.arange(len(some))).views[0]
        both = [encoder.layers(x, mirrored, zooms[:1]) for x in (encoder.prepared(whole), drawn)]
        parts.append(torch.stack(both, 1).cpu())
    pairs = torch.cat(parts).numpy()
    variances = pairs.var((0, 1))
    scale = np.sqrt(variances + 0.01 * variances.mean() + 1e-12) if zooms else 1  # a nearly dead unit stays small
    if batches.batch_of is not None:  # two views share their batch, and that agreement must earn nothing
        weights = batch_weights(design_of(batches.described.iloc[rows[:, 0]]))
        offsets = weights @ pairs[:, 0] - pairs[:, 0].mean(0)
        pairs = pairs - offsets[codes(batches.batch_of[rows[:, 0]])][:, None].astype(pairs.dtype)
    directions, mean = agreeing_directions(pairs / scale, WIDTH)
    weight, centre = torch.from_numpy(directions / scale).float(), torch.from_numpy(mean * scale).float()
    if len(zooms) > 1:  # the other zooms move the mean
        firsts = np.array_split(rows[:_CENTRED_ON, :1], math.ceil(min(count, _CENTRED_ON) / encoder.batch_size))
        seen = [encoder.layers(encoder.prepared(batches.pixels(part)[0]), mirrored, zooms) for part in firsts]
        centre = torch.cat(seen).cpu().mean(0)
    return Readout(mirrored, weight, -weight @ centre, zooms)


def agreeing_directions(pairs: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k × d components and the mean of a `JointEmbedding` of items × 2 × d replicates: the top of C w = μ Σ w.

    The estimator refuses rows of a rank below k. A run must not end so, even if its images are blank.
    """
    rows, apart = pairs.reshape(-1, pairs.shape[2]), pairs[:, 0] - pairs[:, 1]
    mean, d = rows.mean(0), rows.shape[1]
    centred = rows - mean
    C, gamma = (centred.T @ centred / len(rows)).astype(float), (apart.T @ apart / len(rows)).astype(float)
    sigma = gamma + max(SHRINKAGE * np.trace(C) / d, 1e-12) * np.eye(d)
    W = linalg.eigh(C, sigma, subset_by_index=(d - k, d - 1))[1].T[::-1]
    return W / np.sqrt(np.sum(W**2) / k), mean
