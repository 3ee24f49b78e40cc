"""A run's folder. It is finished once summary.json exists, which is written last."""

import importlib.metadata
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor

from twoviews.core import folders_before as files
from twoviews.core.errors import InputError
from twoviews.core.folders_before import SUMMARY, atomic, refuse_existing
from twoviews.deep import tensor_files
from twoviews.deep.encoder import Encoder
from twoviews.deep.training.config import differences

MODEL, REPORT = "model.safetensors", "report.html"
CHECKPOINT, METRICS, EVENTS = "checkpoint.safetensors", "metrics.csv", "tensorboard"
PROJECTION, EMBEDDING = "projection.safetensors", "embedding.csv"
_SCRATCH = ".twoviews-*"  # what a write leaves if it is killed


def read_summary(folder: Path) -> dict[str, Any]:
    summary = files.read_summary(folder)
    if summary["kind"] != "table":
        tensor_files.check_version(summary, folder / SUMMARY)
    return summary


def earlier_run(folder: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A finished run's summary, or a checkpoint's tensors and header, or nothing. Anything else there is refused."""
    if (folder / SUMMARY).exists():
        if (summary := read_summary(folder))["kind"] == "deep":
            return {}, summary
    elif (folder / CHECKPOINT).exists():
        tensors, header = tensor_files.read(folder / CHECKPOINT)
        if "config" in header:
            return tensors, header
    elif folder.is_dir() and all(path.name == EVENTS or path.match(_SCRATCH) for path in folder.iterdir()):
        return {}, {}  # killed before its first checkpoint
    refuse_existing(folder, overwrite=False)
    return {}, {}


def refuse_changes(folder: Path, earlier: dict[str, Any], now: dict[str, Any]) -> None:
    changes = differences(earlier["config"], now["config"])
    if not changes and earlier["data"] != now["data"]:
        counts = [change for change in differences(earlier["data"], now["data"]) if "fingerprint" not in change]
        changes = ["the images, their labels or the noise frames have changed", *counts]
    if changes:
        raise InputError(
            f"{folder} holds a run with other settings: {'; '.join(changes)}. "
            "Restore them to resume it, choose another --out, or add --overwrite to start again."
        )


def clear(folder: Path, everything: bool) -> None:
    """Remove what killed writes left, and if asked an earlier run's files. Other files stay."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in (SUMMARY, CHECKPOINT, MODEL, REPORT, METRICS, PROJECTION, EMBEDDING) if everything else ():
        (folder / name).unlink(missing_ok=True)
    for path in [*folder.glob(_SCRATCH), *(folder.glob(EVENTS) if everything else ())]:
        shutil.rmtree(path)


def finish(
    folder: Path, kind: str, encoder: Encoder, summary: dict[str, Any], page: Callable[[dict[str, Any]], str] | None
) -> dict[str, Any]:
    """Write the encoder, the report and the summary. Returns the summary as a later reader gets it."""
    versions = {name: importlib.metadata.version(name) for name in ("twoviews", "torch", "timm", "numpy")}
    summary = {"format_version": tensor_files.FORMAT_VERSION, "kind": kind, **summary, "versions": versions}
    summary["directory"] = str(Path.cwd())  # to which the paths of the images and the sheet are relative
    text = json.dumps(summary | {"encoder": encoder.description()}, indent=2, allow_nan=False)
    encoder.save(folder / MODEL)
    for name, content in [*([(REPORT, page(json.loads(text)))] if page else []), (SUMMARY, text + "\n")]:
        with atomic(folder / name) as scratch:
            scratch.write_text(content, encoding="utf-8", errors="replace")
    return json.loads(text)
