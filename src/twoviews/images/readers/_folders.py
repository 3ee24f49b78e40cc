"""Folders of image files: [wrapper/][split/][class/]…/file."""

import hashlib
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from twoviews.images.readers._catalogue import Catalogue, split_named
from twoviews.images.readers._decode import BROKEN, Picture, Position
from twoviews.images.readers._tiff import positions_in

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif", ".tif", ".tiff", ".jp2"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".heic", ".heif"}
_UNLABELLED = ("unlabeled", "unlabelled")
_NOT_CLASSES = ("images", *_UNLABELLED)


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
    wrapper = _wrapper(names)
    split_of = _splits(_folders_in(wrapper, names))
    # As in seg_train/seg_train/forest and train/images/cat.
    doubled = {top for top in split_of if _folders_in(f"{wrapper}{top}/", names) in ({top}, {"images"})}
    own_split = "" if split_of and not wrapper else split_named(Path(os.path.abspath(root)).name)

    splits, folders, index = [], [], []
    for name in names:
        *parents, _ = name.removeprefix(wrapper).split("/")
        top = parents[0] if parents else ""
        split = split_of.get(top, "")
        folder = next(iter(parents[bool(split) + (top in doubled) :]), "")
        splits.append(split or ("train" if split_of and top.lower() in _NOT_CLASSES else ""))
        folders.append("" if folder.lower() in _NOT_CLASSES or (split_of and not split) else folder)
        # A wrapper stays in the key, or a new folder beside it would change every index.
        index.append(
            file_index(split, name.partition("/")[2]) if split and not wrapper else file_index(own_split, name)
        )
    classes = sorted(set(folders) - {""})
    places = {name: place for place, name in enumerate(classes)}
    labels = np.array([places.get(folder, -1) for folder in folders], np.int64)
    return Catalogue(names, np.array(splits), labels, classes, np.array(index, np.int64), _Paths(root, names))


def with_positions(catalogue: Catalogue, root: Path) -> Catalogue:
    """The same files, but each well or position of a TIFF that holds several is an image, named FILE/POSITION."""
    several = {name: found for name in catalogue.names if (found := _positions(root / name))}
    if not several:
        return catalogue
    rows: list[int] = []
    names: list[str] = []
    index: list[int] = []
    pictures: list[Picture] = []
    for row, name in enumerate(catalogue.names):
        path, key = root.absolute() / name, catalogue.index[row]
        for number, position in enumerate(several.get(name, [""])):
            rows.append(row)
            names.append(f"{name}/{position}" if position else name)
            index.append(file_index(str(key), position) if position else key)
            pictures.append(Position(path, number) if position else path)
    splits, labels = catalogue.splits[rows], catalogue.labels[rows]
    return replace(catalogue, names=names, splits=splits, labels=labels, index=np.array(index), pictures=pictures)


def _positions(path: Path) -> list[str]:
    if path.suffix.lower() not in (".tif", ".tiff") or not path.is_file():
        return []
    try:
        return positions_in(path)
    except BROKEN:  # it is reported when its pixels are read
        return []


def _folders_in(prefix: str, names: list[str]) -> set[str]:
    inside = (name.removeprefix(prefix) for name in names if name.startswith(prefix))
    return {name.partition("/")[0] for name in inside if "/" in name}


def _wrapper(names: list[str]) -> str:
    """The lone folders, such as unpacking an archive leaves, that hold the splits or the classes."""
    prefix = ""
    while len(folders := _folders_in(prefix, names)) == 1:
        (only,) = folders
        if split_named(only, exactly=True) or only.lower() in _UNLABELLED or not _folders_in(f"{prefix}{only}/", names):
            break
        prefix += f"{only}/"
    return prefix


def _splits(folders: set[str]) -> dict[str, str]:
    """Those that are splits. Among many classes, "train", "bullet_train" and "test_tube" are classes too."""
    exactly = 2 * sum(bool(split_named(folder)) for folder in folders) < len(folders)
    split_of = {folder: split for folder in folders if (split := split_named(folder, exactly))}
    plain = all(split_named(folder, exactly=True) or folder.lower() in _NOT_CLASSES for folder in folders)
    return split_of if plain or {"train"} < set(split_of.values()) else {}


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
