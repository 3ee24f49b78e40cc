"""Folders of image files: [split/][class/]…/file."""

import hashlib
import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from twoviews.images.readers._catalogue import Catalogue, split_named

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif", ".tif", ".tiff", ".jp2"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".heic", ".heif"}
_NOT_CLASSES = ("images", "unlabeled", "unlabelled")


def image_files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    """Relative paths, with forward slashes. Links are followed, except in circles; hidden things are left out."""
    if (real := folder.resolve()) in above:
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
            continue
        if entry.is_dir():
            yield from (f"{entry.name}/{name}" for name in image_files(Path(entry), above | {real}))
        elif os.path.splitext(entry.name)[1].lower() in SUFFIXES:
            yield entry.name


def list_files(root: Path, names: list[str]) -> Catalogue:
    tops = {name.partition("/")[0] for name in names if "/" in name}
    split_of = {top: split for top in tops if (split := split_named(top))}
    # A lone "train" beside "bus" and "car" is a class.
    plain = all(split_named(top, exactly=True) or top.lower() in _NOT_CLASSES for top in tops)
    if not plain and not {"train"} < set(split_of.values()):
        split_of = {}
    own_split = "" if split_of else split_named(Path(os.path.abspath(root)).name)

    splits, folders, index = [], [], []
    for name in names:
        top, _, rest = name.partition("/")
        split, inside = (split_of[top], rest) if top in split_of else ("", name)
        folder = inside.partition("/")[0] if "/" in inside else ""
        splits.append(split or ("train" if split_of and top.lower() in _NOT_CLASSES else ""))
        folders.append("" if folder.lower() in _NOT_CLASSES or (split_of and not split) else folder)
        index.append(file_index(split or own_split, inside))
    classes = sorted(set(folders) - {""})
    places = {name: place for place, name in enumerate(classes)}
    labels = np.array([places.get(folder, -1) for folder in folders], np.int64)
    return Catalogue(names, np.array(splits), labels, classes, np.array(index, np.int64), _Paths(root, names))


def file_index(split: str, name: str) -> int:
    """63 bits that depend on nothing but the split and the path inside it, on every system."""
    key = unicodedata.normalize("NFC", f"{split}/{name}").encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2b(key, digest_size=8).digest()) >> 1


class _Paths(Sequence):
    def __init__(self, root: Path, names: list[str]) -> None:
        self.root, self.names = root.absolute(), names

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, row: int) -> Path:  # type: ignore[override]
        return self.root / self.names[row]
