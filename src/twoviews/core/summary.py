"""summary.json, which describes a run of any kind, lists its files, and is written last."""

import importlib.metadata
import json
import math
from functools import cache
from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError
from twoviews.core.files import refuse_newer
from twoviews.core.findings import GOOD
from twoviews.core.locks import SCRATCH
from twoviews.core.private import shareable_settings

SUMMARY, MODEL, REPORT, EMBEDDING = "summary.json", "model.safetensors", "report.html", "embedding.csv"
METHODS = "methods.txt"
CHECKPOINT = "checkpoint.safetensors"
COPY_SUMMARY = ".twoviews.json"  # of a copy of images. It is hidden, so that the folder shows only images
# What shows that a folder without a summary is ours.
KIND_AT_WORK = f"{SCRATCH}run/kind"  # holds the kind of run, from the start of its job
JOURNAL = f"{SCRATCH}unfinished.json"  # lists the files that are being put in place
SWEEP_MARK = "sweep.json"  # is a sweep's first file
# The command that writes each kind of run, where it has another name than the kind.
_COMMANDS = {"table": "fit", "frozen": "fit", "correction": "correct", "calibration": "calibrate", "deep": "train"}
_COMMANDS |= {"comparison": "compare", "advice": "diagnose", "study": "reproduce", "copy": "corrupt"}
# The newest format of each kind.
VERSIONS = {"table": 3, "deep": 4, "frozen": 4, "advice": 2, "study": 1, "sweep": 1, "copy": 1}
VERSIONS |= {"correction": 2, "calibration": 2, "comparison": 1, "demo": 1}
_version = cache(importlib.metadata.version)


def describe_run(kind: str, content: dict[str, Any], *packages: str) -> dict[str, Any]:
    """A summary in JSON's types, with the versions of its format, of the core packages and of `packages`.

    Its "config" loses the folders of absolute paths.
    """
    if "config" in content:
        content = content | {"config": shareable_settings(content["config"])}
    versions = {name: _version(name) for name in ("twoviews", "numpy", "scipy", "scikit-learn", *packages)}
    return plain({"format_version": VERSIONS[kind], "kind": kind, "status": GOOD, **content, "versions": versions})


def read_summary(folder: Path, name: str = SUMMARY) -> dict[str, Any]:
    path = next(filter(Path.is_file, [folder / name, folder / COPY_SUMMARY]), folder / name)
    if not path.is_file():
        raise InputError(f"{folder} is not a finished run: {_why_unfinished(folder)}")
    try:
        summary = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Copy it again.") from error
    if not (isinstance(summary, dict) and "kind" in summary and isinstance(summary.get("format_version"), int)):
        raise InputError(f"{path} was not written by twoviews. Give the folder of a run.")
    if str(summary["kind"]) not in VERSIONS:
        raise InputError(f"{path} is of the kind {summary['kind']!r}: from another program, or a newer twoviews.")
    refuse_newer(path, summary["format_version"], VERSIONS[summary["kind"]])
    return summary


def _why_unfinished(folder: Path) -> str:
    """The cause and the remedy for a folder that has no summary, from what its job left there."""
    if (folder / JOURNAL).is_file():
        kind = json.loads((folder / JOURNAL).read_text(encoding="utf-8"))["kind"]
    elif (folder / KIND_AT_WORK).is_file():
        kind = (folder / KIND_AT_WORK).read_text(encoding="utf-8")
    elif (folder / CHECKPOINT).is_file():
        kind = "deep"
    elif (folder / SWEEP_MARK).is_file():
        kind = "sweep"
    else:
        return f"it has no {SUMMARY}. Give the folder that a command of twoviews wrote."

    if kind in ("deep", "sweep"):
        remedy = "The same command resumes it."
    elif (folder / JOURNAL).is_file():
        remedy = "Run the same command again, with --overwrite."
    else:
        remedy = "Run the same command again."
    return f"`twoviews {_COMMANDS.get(kind, kind)}` was stopped while it wrote there, or is still at work. {remedy}"


def plain(value: Any) -> Any:
    """In JSON's types. It has no infinity or NaN, so those become null."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
