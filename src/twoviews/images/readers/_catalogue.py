"""What a source holds, listed before any image is decoded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from twoviews.images.readers._decode import RULES, Picture

SPLITS = ("train", "val", "test")
_WORDS = {"train": "train", "training": "train", "test": "test", "testing": "test", "t10k": "test"}
_WORDS |= dict.fromkeys(("val", "valid", "validation"), "val")


@dataclass
class Catalogue:
    """Each list has one entry an image. The pixels are in `pictures`, or else in `arrays`, end to end."""

    names: list[str]
    splits: np.ndarray  # one of SPLITS, or ""
    labels: np.ndarray  # places in `classes`, or −1
    classes: list[str]
    index: np.ndarray
    pictures: Sequence[Picture] = ()
    arrays: Sequence[np.ndarray] = ()  # each N × C × H × W
    channel_files: tuple[str, ...] = ()  # what told the files of an image's channels apart, if they are separate
    incomplete: dict[str, str] = field(default_factory=dict)  # why any such image is not listed
    rules: int = RULES


def split_named(name: str, exactly: bool = False) -> str:
    """The split that a name such as "Validation", "x_train" or "test2017" stands for, or ""."""
    words = [name.lower()] if exactly else re.findall("t10k|[a-z]+", name.lower())
    return next((_WORDS[word] for word in words if word in _WORDS), "")


def numbered(splits: Sequence[str], counts: Sequence[int]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Names, splits and indices for runs of images that have only a place in their split.

    Training images count from 0. The other splits count from far away, so that no two images share their noise.
    """
    each = np.repeat(splits, counts)
    names, index = np.empty(len(each), object), np.zeros(len(each), np.int64)
    for split in set(splits):
        rows = np.flatnonzero(each == split)
        names[rows] = [f"{split}/{row}".lstrip("/") for row in range(len(rows))]
        index[rows] = np.arange(len(rows)) + (SPLITS.index(split or "train") << 40)
    return names.tolist(), each, index
