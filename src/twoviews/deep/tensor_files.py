"""PyTorch's tensors in the package's safetensors files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from twoviews.core.files import refuse_newer
from twoviews.core.storage import check_intact, read_header, write_tensors
from twoviews.core.summary import VERSIONS


def write(path: Path, tensors: Mapping[str, Tensor], header: dict[str, Any]) -> None:
    write_tensors(path, {name: tensor.numpy(force=True) for name, tensor in tensors.items()}, header, VERSIONS["deep"])


def read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    header = read_header(path)
    refuse_newer(path, header.get("format_version", 0), VERSIONS["deep"])
    check_intact(path)
    return load_file(path), header
