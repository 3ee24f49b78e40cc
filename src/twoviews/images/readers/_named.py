"""torchvision's classification datasets, by name."""

import contextlib
import inspect
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from PIL import Image

from twoviews.core.errors import InputError, near_misses
from twoviews.images.readers._catalogue import Catalogue, numbered

PREFIX = "torchvision:"
# The splits that each has, in torchvision's words. EuroSAT and Caltech have none.
DATASETS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "KMNIST", "QMNIST", "USPS"), ("train", "test")),
    **dict.fromkeys(("SVHN", "STL10", "Food101", "GTSRB"), ("train", "test")),
    **dict.fromkeys(("DTD", "Flowers102", "FGVCAircraft"), ("train", "val", "test")),
    "Imagenette": ("train", "val"),
    "OxfordIIITPet": ("trainval", "test"),
    **dict.fromkeys(("EuroSAT", "Caltech101", "Caltech256"), ("",)),
}


def known_name(name: str) -> str | None:
    folded = name.lower().replace("-", "").replace("_", "")
    return next((known for known in DATASETS if known.lower() == folded), None)


def list_named(name: str) -> Catalogue:
    """torchvision downloads what is not yet in TWOVIEWS_DATA, by default ~/.cache/twoviews."""
    from torchvision import datasets

    if (known := known_name(name)) is None:
        raise InputError(f"{name!r} is not among torchvision's datasets that are read. {near_misses(name, DATASETS)}")
    make, root = getattr(datasets, known), Path(os.environ.get("TWOVIEWS_DATA") or "~/.cache/twoviews").expanduser()
    by_flag = "train" in inspect.signature(make).parameters
    # Of several processes one downloads, and the others wait and find the files.
    writable = os.access(root, os.W_OK) or not root.exists()
    alone = FileLock(root / f".{known}.lock") if writable else contextlib.nullcontext()
    parts = []
    for split in DATASETS[known]:
        which = {"train": split == "train"} if by_flag else {"split": split} if split else {}
        try:
            with alone, contextlib.redirect_stdout(sys.stderr):
                parts.append(make(str(root), download=True, **which))
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"{known} is not in {root} and could not be downloaded: {error}. Give a folder of its files instead."
            ) from error
    splits = [split.replace("trainval", "train") for split in DATASETS[known]]
    names, each, index = numbered(splits, [len(part) for part in parts])
    labels = np.concatenate([_labels(part) for part in parts])
    classes = [str(name) for name in getattr(parts[0], "classes", None) or range(labels.max() + 1)]
    return Catalogue(names, each, labels, classes, index, _Pictures(parts))


def _labels(dataset: Any) -> np.ndarray:
    for attribute in ("targets", "labels", "_labels", "y"):
        if (labels := np.asarray(getattr(dataset, attribute, None))).ndim == 1:
            return labels.astype(np.int64)
    return np.array([dataset[row][1] for row in range(len(dataset))], np.int64)


class _Pictures(Sequence):
    def __init__(self, parts: list[Any]) -> None:
        from torch.utils.data import ConcatDataset

        self.items: Any = ConcatDataset(parts)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, row: int) -> Image.Image:  # type: ignore[override]
        return self.items[row][0]
