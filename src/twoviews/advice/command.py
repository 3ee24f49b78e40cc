"""The command that follows the advice, quoted for a POSIX shell. Images that have no path appear as IMAGES."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from twoviews.advice.candidates import Candidate, Frozen

_FLAGS = {"method", "inject", "corruption", "preset", "backbone", "init", "batch_size", "size", "limit", "seed"}
_FLAGS |= {"metadata", "label", "replicates", "batch_key", "protect", "channel_files", "steps"}


def train_command(source: str | None, candidate: Candidate, settings: Mapping[str, Any]) -> str:
    """`settings` are flat."""
    return _command("train", source, {**candidate._asdict(), **settings})


def fit_command(source: str | None, candidate: Frozen, settings: Mapping[str, Any]) -> str:
    """The sheet goes in only if the candidate or the label takes something from it."""
    columns = {name: settings.get(name) for name in ("label", *candidate.columns)}
    columns["protect"] = settings.get("protect") if "batch_key" in candidate.columns else None
    columns["channel_files"] = settings.get("channel_files")
    sheet = {"metadata": settings.get("metadata"), **columns} if any(columns.values()) else {}
    own = {"backbone": candidate.backbone, "pretrained": True, "inject": candidate.inject}
    return _command("fit", source, own | sheet | {name: settings.get(name) for name in ("limit", "seed")})


def _command(job: str, source: str | None, settings: Mapping[str, Any]) -> str:
    images = "IMAGES" if source is None else f"./{source}" if source.startswith("-") else source
    words = ["twoviews", job, images, "--out", "advised"]
    for name, value in settings.items():
        if value is None:
            continue
        if name == "pretrained":
            words += ["--pretrained"] * value
        elif name in _FLAGS:
            words += [f"--{name.replace('_', '-')}", "x".join(map(str, value)) if type(value) is tuple else str(value)]
        else:
            words += ["--set", f"{name}={json.dumps(value, ensure_ascii=False)}"]  # such JSON is also TOML
    return shlex.join(words)
