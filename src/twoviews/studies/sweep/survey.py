"""What a study's paths hold. Cells are known by this, so moved files keep their cells and changed ones do not."""

import contextlib
import hashlib
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from twoviews.core.errors import DataWarning, InputError
from twoviews.core.files import sha256_of
from twoviews.images import read_images
from twoviews.images.readers import catalogue_of

_SAMPLE = 256
_MOST_BYTES = 4 << 30  # that are read for a digest, evenly spread over larger data


@dataclass(frozen=True)
class Survey:
    digest: str  # of the names, labels and images
    channels: int
    train: int  # images
    test: int


def survey(source: str, channels: int | None) -> Survey:
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # training gives them
        catalogue = catalogue_of(source)
        sample = read_images(source, limit=_SAMPLE, max_side=32, channels=channels)
    digest = hashlib.sha256("\0".join([*catalogue.names, *catalogue.classes]).encode(errors="surrogateescape"))
    digest.update(catalogue.labels.astype("<i8").tobytes())
    # As they are stored, since decoding and resizing may round differently on another machine.
    parts: list[Any] = [*catalogue.arrays, catalogue.pictures]
    sizes = np.array([_size(image) for stored in parts for image in stored], "<i8")
    digest.update(sizes.tobytes())
    for stored in parts:
        for row in range(0, len(stored), 1 + int(sizes.sum()) // _MOST_BYTES):
            with contextlib.suppress(OSError):  # training skips such a file
                image = stored[row]
                digest.update(image.read_bytes() if isinstance(image, Path) else np.asarray(image).tobytes())
    train, val, test = (int(np.sum(catalogue.splits == split)) for split in ("train", "val", "test"))
    return Survey(digest.hexdigest(), sample.shape[0], train or len(catalogue.names), (test or val) if train else 0)


def _size(image: Any) -> int:
    try:
        return image.stat().st_size if isinstance(image, Path) else np.asarray(image).nbytes
    except OSError:
        return 0


def file_digest(name: str, source: str) -> str:
    """Of a sample sheet, or of weights. A run's folder stands for its model."""
    path = Path(source, "model.safetensors") if name == "init" and Path(source).is_dir() else Path(source)
    if not path.is_file():
        raise InputError(f"{name} names {path}, which is not a file. Paths are relative to the study file.")
    return sha256_of(path)
