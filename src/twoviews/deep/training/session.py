"""From settings and images to what trains on them, and from that to the run's figures."""

import dataclasses
import hashlib
from typing import Any

import numpy as np
import pandas as pd
import torch

from twoviews.core.errors import InputError, warn
from twoviews.deep.device import choose_precision
from twoviews.deep.distributed import world_size
from twoviews.deep.methods import Setting, find_method
from twoviews.deep.networks.backbones import Backbone
from twoviews.deep.noise import Corrupted, seed_of
from twoviews.deep.sheet import describe_set, design_of, label_numbers
from twoviews.deep.training import presets
from twoviews.deep.training.batches import Batches
from twoviews.deep.training.config import Config
from twoviews.deep.training.loop import Trainer, seed_device
from twoviews.deep.training.metrics import Metrics
from twoviews.deep.training.monitor import Monitor
from twoviews.deep.training.readout_fit import LEAST_ITEMS
from twoviews.deep.weights import new_encoder
from twoviews.images import read_images
from twoviews.images.readers import ImageSource
from twoviews.images.readers._decode import RULES

_READING = ("size", "max_side", "channels", "channel_files", "metadata", "value_range", "limit")


def prepare(
    source: ImageSource, config: Config, device: torch.device, gpu: bool = False, rules: int = RULES
) -> tuple[Trainer, dict[str, Any]]:
    """Read the images and build what trains on them. Also returns a description of the data.

    `rules` are those of `read_images`, by which a resumed run began.
    """
    reading = {name: getattr(config, name) for name in _READING}
    images = read_images(source, split="train", crop=bool(config.crop), rules=rules, **reading)
    described = describe_set(images, config.metadata, config.label, config.replicates, config.batch_key, config.protect)
    design = design_of(described)
    (labels, classes), items = label_numbers(described), design.items
    kind = find_method(config.method)
    if kind.needs_labels and len(classes) < 2:
        raise InputError(f"{config.method} needs labels of two classes or more: subfolders, or --metadata and --label.")
    if config.replicates and items.max() + 1 == len(items):
        warn(f"No two images share a value of {config.replicates!r}.")
    if config.protect and not config.batch_key:
        raise InputError("--protect says what must stay when the batches are taken out. Name them with --batch-key.")
    if config.batch_key and not design.finest.any():
        warn(f"All the images have one value of {config.batch_key!r}, so there are no batches to tell apart.")

    config = presets.sized(config, images.shape[1:], gpu)
    data = Corrupted(images, config.corruption)
    seed_device(device, seed_of(config.seed, "weights"))
    backbone = Backbone(config.backbone, images.shape[0], config.view_size, bool(config.small_stem))
    may_split = rules > 1 and not kind.draws_patches
    encoder = new_encoder(backbone, data, config.feature_size, config.pretrained, config.init, may_split).to(device)
    if kind.draws_patches and config.pretrained and backbone.channels > 3:
        warn(
            f"{config.method} needs all the channels at once, so the public first layer starts by adding the fourth to "
            "the first, and must learn to part them. Every other --method takes them one at a time."
        )
    encoder.precision = choose_precision(config.precision, device)
    if device.type != "cpu":
        data.keep_on(device)
    encoder.readout = None  # that of an earlier run will not fit the new weights
    config = dataclasses.replace(config, small_stem=encoder.backbone.small_stem)
    batches = Batches(data, described, encoder, config)
    if config.readout and batches.items < LEAST_ITEMS:
        message = f"A readout of {batches.items} items will describe new images badly. It needs {LEAST_ITEMS}."
        warn(f"{message} Set readout to false.")
    if config.readout is None and config.backbone in presets.FAST and batches.items >= LEAST_ITEMS:
        config = dataclasses.replace(config, readout=True)
    setting = Setting(encoder.features(data, np.arange(1)).shape[1], images.shape[0], len(classes))

    digest = hashlib.blake2b("\0".join(images.names).encode(errors="surrogateescape"), digest_size=8)
    sample = images.batch(np.unique(np.linspace(0, len(images) - 1, 256).astype(int)))
    for values in (labels, items, sample.numpy()):
        digest.update(values.tobytes())
    if config.batch_key:
        digest.update(np.column_stack([design.finest, design.protected_columns]).tobytes())
    for _, frames in batches.injection.frames.batches(16) if batches.injection.frames else ():
        digest.update(frames.numpy().tobytes())
    about = {"images": len(images), "items": batches.items, "labelled": int((labels >= 0).sum())}
    method = kind(encoder.net, setting, **config.options)
    return Trainer(method, batches, config), {**about, "classes": len(classes), "fingerprint": digest.hexdigest()}


def outcome(monitor: Monitor, metrics: Metrics) -> dict[str, Any]:
    """The figures of a run's summary."""
    batches, steps = monitor.batches, metrics.steps
    return {
        "epochs": steps / batches.per_epoch,
        "batch_size": batches.size,
        "views_seen": steps * batches.size * len(batches.views),
        "seconds": metrics.state()["seconds"],
        "device": batches.encoder.device.type,
        "processes": world_size(),
        "precision": batches.encoder.precision,
        "loss": np.mean(metrics.losses[-max(1, steps // 50) :]) if steps else None,
        "scores": {name: value for name, value in metrics.checks[-1].items() if name not in ("step", "seconds")},
        "collapsed": monitor.collapsed,
        "skipped": batches.data.images.skipped,
    }


def held_out(source: ImageSource, trainer: Trainer, steps: int) -> Monitor | None:
    """A sample of the test split, if there is one and its views are drawn as the training views are."""
    batches, config = trainer.batches, trainer.config
    splits = set(batches.data.images.splits)
    if "train" not in splits or len(splits) < 2 or config.replicates or config.inject == "batches":
        return None
    images = batches.encoder.read(source, split="test", limit=1024, metadata=config.metadata)
    if len(images) < 32:
        return None
    data, described = Corrupted(images, config.corruption), pd.DataFrame({"label": ["test"] * len(images)})
    return Monitor(trainer.method, Batches(data, described, batches.encoder, config), steps)
