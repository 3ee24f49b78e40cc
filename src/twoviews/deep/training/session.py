"""`train`: from settings and images to a finished run folder."""

import dataclasses
import hashlib
import time
import warnings
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from twoviews.core.errors import DataWarning, InputError
from twoviews.core.progress import Progress, no_progress
from twoviews.deep.device import choose_device, uses_bfloat16
from twoviews.deep.distributed import barrier, gather, process_group, rank, world_size
from twoviews.deep.findings import Report, findings_of
from twoviews.deep.methods import Setting, find_method
from twoviews.deep.networks.backbones import Backbone
from twoviews.deep.noise import Corrupted, seed_of
from twoviews.deep.sheet import describe, folder_labels, item_numbers, label_numbers
from twoviews.deep.training import checkpoint, folder, presets
from twoviews.deep.training.batches import Batches
from twoviews.deep.training.config import LENGTHS, Config, flatten, read_toml
from twoviews.deep.training.length import steps_of
from twoviews.deep.training.loop import Trainer, seed_device
from twoviews.deep.training.metrics import Metrics
from twoviews.deep.training.monitor import Monitor
from twoviews.deep.training.readout_fit import LEAST_ITEMS, fit_readout, sample_size
from twoviews.deep.weights import new_encoder
from twoviews.images import read_images
from twoviews.images.readers import Source

_READING = ("size", "max_side", "channels", "value_range", "limit")


def train(
    images: Source,
    out: str | Path,
    *,
    config: str | Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    report: Report | None = None,
    progress: Progress = no_progress,
    note: Callable[[str], None] = lambda _: None,
    **settings: Any,
) -> dict[str, Any]:
    """Train an encoder into the folder `out`, or resume the run that is there. Returns its summary.

    `settings` are the fields of `Config`. They override the TOML file `config`, which overrides the preset.
    `report`, such as `twoviews.report.deep.deep_report`, makes report.html. Ranks other than 0 return {}.
    """
    return run_training(images, Path(out), config, settings, device, overwrite, report, progress, note)


def planned(config: str | Path | None, settings: dict[str, Any], device: str) -> dict[str, dict[str, Any]]:
    """Each setting's value and origin. Those that follow from the data are None."""
    chosen, marks = presets.resolve(merged(config, settings), choose_device(device).type == "cuda")
    return {name: {"value": value, "origin": marks[name]} for name, value in chosen.flat().items()}


def run_training(
    images: Source,
    out: Path,
    config: str | Path | None,
    settings: dict[str, Any],
    device: str,
    overwrite: bool,
    report: Report | None,
    progress: Progress,
    note: Callable[[str], None],
) -> dict[str, Any]:
    began, place = time.monotonic(), choose_device(device)
    with process_group(place), torch.random.fork_rng([place.index] if place.type == "cuda" else []):
        tensors, earlier = ({}, {}) if overwrite else folder.earlier_run(out)
        _refuse_unshared(out, earlier, place)
        gpu = earlier.get("sized_for_gpu", place.type == "cuda")
        chosen, marks = presets.resolve(merged(config, settings), gpu)
        if chosen.init and Path(chosen.init).resolve() in (out.resolve(), (out / folder.MODEL).resolve()):
            raise InputError(f"Training into {out} would destroy the weights that --init names. Choose another --out.")
        trainer, about = prepare(images, chosen, place, gpu)
        chosen, batches = trainer.config, trainer.batches
        header = {"config": dataclasses.asdict(chosen), "data": about, "sized_for_gpu": gpu}
        if earlier:
            folder.refuse_changes(out, earlier, header)
            if "kind" in earlier:
                note(f"{out} is already finished, with these settings. Add --overwrite to train it again.")
                return earlier if rank() == 0 else {}
            checkpoint.restore(trainer.method, trainer.optimizers, tensors)
            header = earlier
        else:
            header["steps"] = steps_of(trainer, gpu, began)
        barrier()
        if rank() == 0:
            folder.clear(out, everything=overwrite)
        else:
            note, progress = lambda _: None, no_progress

        steps, losses = header["steps"], tensors["losses"].tolist() if tensors else []
        del tensors
        precision = "bfloat16" if trainer.bfloat16 else "float32"
        note(
            f"{'Resuming' if earlier else 'Training'} {chosen.method} with {chosen.backbone} on {len(batches.data):,} "
            f"images: {steps:,} steps of {batches.size} ({steps / batches.per_epoch:.3g} epochs), {place}, {precision}."
        )
        monitor = Monitor(trainer.method, batches, steps)
        metrics = Metrics(out, header, losses, chosen, batches.per_epoch, note)
        with closing(metrics), progress("Training", steps - len(losses)) as advance:
            trainer.fit(out, header, metrics, monitor, advance)
        if rank() > 0:
            return {}

        if chosen.readout:
            note("Fitting the readout.")
            batches.encoder.readout = fit_readout(batches, sample_size(batches, steps))
        seconds = metrics.state()["seconds"]
        findings = findings_of(monitor, metrics.frame(), _held_out(images, trainer, steps))
        summary = {name: header[name] for name in ("config", "data", "sized_for_gpu", "steps")} | {
            "source": str(images) if isinstance(images, str | Path) else None,
            "origins": marks,
            "epochs": steps / batches.per_epoch,
            "batch_size": batches.size,
            "views_seen": steps * batches.size * len(batches.views),
            "seconds": seconds,
            "device": place.type,
            "processes": world_size(),
            "precision": precision,
            "loss": float(np.mean(metrics.losses[-max(1, steps // 50) :])) if steps else None,
            "scores": {name: value for name, value in metrics.checks[-1].items() if name not in ("step", "seconds")},
            "collapsed": monitor.collapsed,
            "spectrum": findings.spectrum.round(4).tolist(),
            "skipped": batches.data.images.skipped,
        }
        return folder.finish(out, "deep", batches.encoder, summary, report and (lambda done: report(done, findings)))


def merged(path: str | Path | None, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings laid over a TOML file's. A length among them replaces the file's, in whichever unit."""
    given = {name: value for name, value in flatten(settings).items() if value is not None}
    replaced = LENGTHS if given.keys() & set(LENGTHS) else ()
    return {name: value for name, value in (read_toml(path) if path else {}).items() if name not in replaced} | given


def prepare(source: Source, config: Config, device: torch.device, gpu: bool = False) -> tuple[Trainer, dict[str, Any]]:
    """Read the images and build what trains on them. Also returns a description of the data."""
    images = read_images(source, split="train", **{name: getattr(config, name) for name in _READING})
    described = describe(
        images.names, folder_labels(images), config.metadata, config.label, replicates=config.replicates
    )
    (labels, classes), items = label_numbers(described), item_numbers(described)
    kind = find_method(config.method)
    if kind.needs_labels and len(classes) < 2:
        raise InputError(f"{config.method} needs labels of two classes or more: subfolders, or --metadata and --label.")
    if config.replicates and items.max() + 1 == len(items):
        warnings.warn(f"No two images share a value of {config.replicates!r}.", DataWarning, stacklevel=3)

    config = presets.sized(config, images.shape[1:], gpu)
    data = Corrupted(images, config.corruption)
    seed_device(device, seed_of(config.seed, "weights"))
    backbone = Backbone(config.backbone, images.shape[0], config.view_size, config.small_stem)
    encoder = new_encoder(backbone, data, config.feature_size, config.pretrained, config.init).to(device)
    encoder.bfloat16 = uses_bfloat16(config.precision, device)
    if device.type != "cpu":
        data.keep_on(device)
    encoder.readout = None  # that of an earlier run will not fit the new weights
    config = dataclasses.replace(config, small_stem=encoder.backbone.small_stem)
    batches = Batches(data, described, encoder, config)
    if config.readout and batches.items < LEAST_ITEMS:
        message = f"A readout of {batches.items} items will describe new images badly. It needs {LEAST_ITEMS}."
        warnings.warn(f"{message} Set readout to false.", DataWarning, stacklevel=3)
    if config.readout is None and config.backbone == "fast-cnn" and batches.items >= LEAST_ITEMS:
        config = dataclasses.replace(config, readout=True)
    setting = Setting(encoder.features(data, np.arange(1)).shape[1], images.shape[0], len(classes))

    digest = hashlib.blake2b("\0".join(images.names).encode(errors="surrogateescape"), digest_size=8)
    sample = images.batch(np.unique(np.linspace(0, len(images) - 1, 256).astype(int)))
    for values in (labels, items, sample.numpy()):
        digest.update(values.tobytes())
    for _, frames in batches.injection.frames.batches(16) if batches.injection.frames else ():
        digest.update(frames.numpy().tobytes())
    about = {"images": len(images), "items": batches.items, "labelled": int((labels >= 0).sum())}
    method = kind(encoder.net, setting, **config.options)
    return Trainer(method, batches, config), {**about, "classes": len(classes), "fingerprint": digest.hexdigest()}


def _refuse_unshared(out: Path, earlier: dict[str, Any], device: torch.device) -> None:
    if len(gather(torch.tensor([earlier.get("step", -1 - len(earlier))], device=device)).unique()) > 1:
        raise InputError(f"The processes do not all see the same {out}. Put it on a file system that they share.")


def _held_out(source: Source, trainer: Trainer, steps: int) -> Monitor | None:
    """A sample of the test split, if there is one and its views are drawn as the training views are."""
    batches, config = trainer.batches, trainer.config
    splits = set(batches.data.images.splits)
    if "train" not in splits or len(splits) < 2 or config.replicates:
        return None
    images = read_images(source, split="test", limit=1024, **batches.encoder.reading)
    if len(images) < 32:
        return None
    data, described = Corrupted(images, config.corruption), pd.DataFrame({"label": ["test"] * len(images)})
    return Monitor(trainer.method, Batches(data, described, batches.encoder, config), steps)
