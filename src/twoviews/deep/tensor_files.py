"""Tensors and a JSON header in one safetensors file, which is written whole or not at all and cannot run code."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from twoviews.core.errors import InputError
from twoviews.core.files import atomic

FORMAT_VERSION = 2  # 1 had no readout


def write(path: Path, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(save(plain, {"twoviews": json.dumps({"format_version": FORMAT_VERSION, **header})}))
        file.flush()
        os.fsync(file.fileno())


def read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The header is empty if another program wrote the file."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("twoviews", "{}"))
            check_version(header, path)
            return {name: file.get_tensor(name) for name in file.keys()}, header  # noqa: SIM118
    except (SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged, or is not a safetensors file ({error}). Copy it again.") from error


def check_version(header: Mapping[str, Any], path: Path) -> None:
    if header.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{path} has format {header['format_version']}, from a newer twoviews. Upgrade to read it.")
