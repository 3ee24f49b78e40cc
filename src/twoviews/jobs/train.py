"""`train`: from settings and images to a finished run folder.

A checkpoint is written every five seconds, or less often if that would take over 2% of the time, and on Ctrl-C or
SIGTERM. On a CPU with the same number of threads, a resumed run ends with the same weights, bit for bit. It keeps the
sizes and the number of steps that it began with. Changed settings, file names, labels or noise frames are refused, and
pixels are compared on 256 images. The file that `init` names must still be there.

`minutes` times 4 to 200 steps and undoes them, sets aside time for the readout, the report and a margin of 8%, and
stores the number of steps that fit into the rest. Python's start comes on top, and a machine that slows down runs over.

The scores during training are taken on up to 1,024 training images, from the backbone's last layer. From step 30, a
spread under 0.05 or a RankMe under 1.5 is collapse, and gives a warning. A loss that is not finite stops the run, with
the last good checkpoint intact.

Several processes share out the batch. Negatives, batch normalisation and DINO's centre span all of them, so the
gradients are those of one process. Several hosts need `out` on a file system that they share. Up to 1 GiB of pixels
stays on a GPU, but injected frames and JPEG compression pass through the host.
"""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from twoviews.core import progress as console
from twoviews.core.errors import InputError
from twoviews.core.folder import RunFolder
from twoviews.core.private import shareable_settings
from twoviews.core.progress import Progress, no_progress
from twoviews.core.storage import read_header
from twoviews.core.summary import CHECKPOINT, MODEL, REPORT, SUMMARY, plain, read_summary
from twoviews.deep import tensor_files
from twoviews.deep.checks import confounding_checks, mixing_check
from twoviews.deep.device import choose_device, free_memory, memory_advice
from twoviews.deep.distributed import all_agree, barrier, least_over_ranks, process_group, rank, world_size
from twoviews.deep.findings import exhibits_of
from twoviews.deep.training import presets
from twoviews.deep.training.config import Config, differences, merged
from twoviews.deep.training.length import steps_of
from twoviews.deep.training.metrics import METRICS, Metrics
from twoviews.deep.training.monitor import Monitor
from twoviews.deep.training.readout_fit import fit_readout, sample_size
from twoviews.deep.training.session import held_out, outcome, prepare
from twoviews.deep.training.verdict import training_findings
from twoviews.images.readers import ImageSource
from twoviews.images.readers._decode import RULES
from twoviews.jobs.image_run import ImageRun, describe_images_run, open_run
from twoviews.report.deep import deep_report


def train(
    images: ImageSource,
    out: str | Path,
    *,
    method: str | None = None,
    preset: str | None = None,
    backbone: str | None = None,
    pretrained: bool | None = None,
    init: str | Path | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    corruption: str | None = None,
    inject: str | None = None,
    metadata: str | Path | None = None,
    label: str | None = None,
    replicates: str | Sequence[str] | None = None,
    batch_key: str | Sequence[str] | None = None,
    protect: str | Sequence[str] | None = None,
    channel_files: str | Sequence[str] | None = None,
    size: int | str | Sequence[int] | None = None,
    limit: int | None = None,
    seed: int | None = None,
    precision: str | None = None,
    optimizer: str | None = None,
    weight_decay: float | None = None,
    warmup: float | None = None,
    schedule: str | None = None,
    lr_horizon: int | None = None,
    views: int | None = None,
    view_size: int | Sequence[int] | None = None,
    feature_size: int | Sequence[int] | None = None,
    readout: bool | None = None,
    max_side: int | None = None,
    crop: bool | None = None,
    channels: int | None = None,
    value_range: str | Sequence[Any] | None = None,
    small_stem: bool | None = None,
    augment: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    config: str | Path | None = None,
    set: str | Sequence[str] | Mapping[str, Any] | None = None,
    device: str = "auto",
    dry_run: bool = False,
    overwrite: bool = False,
) -> ImageRun | dict[str, dict[str, Any]] | None:
    """Train an encoder into the folder `out`, or resume the run that is there. Returns the `ImageRun`.

    The keywords are the options of `twoviews train`, and its settings. One that is None comes from the TOML file
    `config`, or else from the preset. `augment` and `options` hold the settings whose names have a dot, as in
    `options={"temperature": 0.1}`. `dry_run` returns each setting's value and origin instead of training. Under
    torchrun, ranks other than 0 return None.

    >>> import twoviews as tv
    >>> pixels, _ = tv.simulate.images(24)  # or the path of a folder
    >>> run = tv.train(pixels, "encoder", backbone="small-cnn", inject="fog:2", steps=2, readout=False)
    >>> run.transform(pixels).shape
    (24, 512)
    >>> tv.train(pixels, "other", method="byol", dry_run=True)["method"]
    {'value': 'byol', 'origin': 'yours'}
    """
    arguments = dict(locals())
    settings = {each.name: arguments[each.name] for each in dataclasses.fields(Config)} | {"set": set}
    if dry_run:
        chosen, origins = presets.choose(merged(config, settings), free_memory(choose_device(device)))
        return {name: {"value": value, "origin": origins[name]} for name, value in chosen.flat().items()}
    summary = train_into(
        images,
        out,
        config=config,
        device=device,
        overwrite=overwrite,
        report=deep_report,
        progress=console.progress,
        note=console.note,
        **settings,
    )
    return open_run(Path(out), summary, device) if summary else None


@memory_advice()
def train_into(
    images: ImageSource,
    out: str | Path,
    *,
    config: str | Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    report: Callable[..., str] | None = None,
    progress: Progress = no_progress,
    note: Callable[[str], None] = lambda _: None,
    **settings: Any,
) -> dict[str, Any]:
    """`train`, silent and without a report unless asked. Returns the summary, or {} on ranks other than 0.

    `settings` are the fields of `Config`. They override the TOML file `config`, which overrides the preset.

    >>> import twoviews as tv
    >>> from twoviews.deep import train
    >>> pixels, _ = tv.simulate.images(24)
    >>> summary = train(pixels, "encoder", method="vicreg", backbone="small-cnn", steps=2, readout=False)
    >>> summary["steps"], sorted(summary["scores"])
    (2, ['lidar', 'rankme', 'spread'])
    """
    began, place, out, settings = time.monotonic(), choose_device(device), Path(out), merged(config, settings)
    noise_frames = str(settings.get("inject")).partition("from:")[2] or None
    inputs = [images, config, settings.get("metadata"), settings.get("init"), noise_frames]
    names = [MODEL, REPORT, CHECKPOINT, METRICS]
    folder = RunFolder(out, "deep", overwrite=overwrite, resume=True, inputs=inputs, names=names)
    with process_group(place), nullcontext() if rank() else folder:
        if rank():
            folder.inspect()
            note, progress = lambda _: None, no_progress
        tensors, earlier = ({}, {}) if overwrite else _earlier_run(out)
        if not all_agree(earlier.get("step", -1 - len(earlier)), place):
            raise InputError(f"The processes do not all see the same {out}. Put it on a file system that they share.")
        memory = earlier.get("gpu_memory") if earlier else least_over_ranks(free_memory(place), place) * world_size()
        gpu = earlier.get("sized_for_gpu", bool(memory))
        if memory is None:  # begun in format 1 or 2, whose recipe and scaling it keeps
            chosen, marks = presets.resolve({"value_range": "shared"} | settings, gpu)
        else:
            chosen, marks = presets.choose(settings, memory)
        rules = earlier.get("reading_rules", 1) if earlier else RULES
        if rules == 1:  # begun before format 4, when every image was cropped
            chosen = dataclasses.replace(chosen, crop=None)
        trainer, about = prepare(images, chosen, place, gpu, rules)
        chosen, batches = trainer.config, trainer.batches
        header = {"config": dataclasses.asdict(chosen), "data": about, "sized_for_gpu": gpu, "gpu_memory": memory}
        header["reading_rules"] = rules
        if earlier:
            _refuse_changes(out, earlier, header)
            if "kind" in earlier:
                note(f"{out} is already finished, with these settings. Add --overwrite to train it again.")
                return {} if rank() else earlier
            trainer.restore(tensors)
        header["steps"] = steps = earlier["steps"] if earlier else steps_of(trainer, gpu, began)
        losses = tensors["losses"].tolist() if tensors else []
        del tensors
        barrier()
        if overwrite and not rank():
            folder.clear()

        note(
            f"{'Resuming' if earlier else 'Training'} {chosen.method} with {chosen.backbone} on {len(batches.data):,} "
            f"images: {steps:,} steps of {batches.size} ({steps / batches.per_epoch:.3g} epochs), {place}, "
            f"{batches.encoder.precision}."
        )
        monitor = Monitor(trainer.method, batches, steps)
        if not rank():  # before anything is written, or a failure would leave a folder that is not known for a run
            folder.record(CHECKPOINT, METRICS)
        metrics = Metrics(out, earlier or header, losses, chosen, batches.per_epoch, note)
        with closing(metrics), progress("Training", steps - len(losses)) as advance:
            if not rank():
                folder.files |= metrics.events  # TensorBoard chooses their names
                folder.record()
            trainer.fit(out, header, metrics, monitor, advance)
        if rank():
            return {}

        if chosen.readout:
            note("Fitting the readout.")
            batches.encoder.readout = fit_readout(batches, sample_size(batches, steps))
        content = header | {"origins": marks} | outcome(monitor, metrics)
        exhibits = exhibits_of(monitor, metrics.frame(), held_out(images, trainer, steps))
        summary = describe_images_run(
            "deep", images, batches.encoder, content | {"spectrum": exhibits.spectrum.round(4)}
        )
        findings = training_findings(summary, exhibits.curves)
        findings.add(*confounding_checks(batches.described, chosen.label))
        findings.add(mixing_check(batches.described.iloc[monitor.rows[:, 0]], exhibits.features))
        summary |= plain(findings.summary())
        batches.encoder.save(folder.new / MODEL)
        if report:
            (folder.new / REPORT).write_text(report(summary, exhibits), encoding="utf-8", errors="replace")
        return folder.finish(summary, keep=folder.files - {MODEL, REPORT})


def _earlier_run(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A finished run's summary, or a checkpoint's tensors and header, or nothing."""
    if (folder / SUMMARY).exists():
        return {}, read_summary(folder)
    return tensor_files.read(folder / CHECKPOINT) if (folder / CHECKPOINT).exists() else ({}, {})


def _refuse_changes(folder: Path, earlier: dict[str, Any], now: dict[str, Any]) -> None:
    scaling = {"value_range": earlier["config"].get("value_range") or "shared"} if now["gpu_memory"] is None else {}
    before, after = earlier["config"], now["config"]
    if "kind" in earlier and (folder / CHECKPOINT).exists():  # which has whole paths, unlike the summary
        before = read_header(folder / CHECKPOINT)["config"]
    elif "kind" in earlier:
        before, after = shareable_settings(before), shareable_settings(after)
    changes = differences(before | scaling, after)
    if not changes and earlier["data"] != now["data"]:
        counts = [change for change in differences(earlier["data"], now["data"]) if "fingerprint" not in change]
        changes = ["the images, their labels or the noise frames have changed", *counts]
    if changes:
        raise InputError(
            f"{folder} holds a run with other settings: {'; '.join(changes)}. "
            "Restore them to resume it, choose another --out, or add --overwrite to start again."
        )
