"""Images stored as arrays: CIFAR's binary files, IDX, npy and npz."""

import re
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from twoviews.core.errors import DataWarning, InputError, listing
from twoviews.core.idx import read_idx
from twoviews.images.readers._catalogue import SPLITS, Catalogue, numbered, split_named

_CIFAR_10 = re.compile(r"(data_batch_\d|test_batch)\.bin")
_CIFAR_100 = re.compile(r"(train|test)\.bin")
_IDX = re.compile(r".*(idx[34]-ubyte|\.idx[34]?)(\.gz)?", re.IGNORECASE)
_LABEL_WORDS = {"y", "label", "labels", "target", "targets"}
_IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data"}
_ENDING = re.compile(r"(\.np[yz]|idx\d(-ubyte)?(\.gz)?)$", re.IGNORECASE)


class _Part(NamedTuple):
    split: str
    pixels: np.ndarray
    labels: np.ndarray | None


def holds_arrays(path: Path) -> bool:
    name = path.name
    known = _CIFAR_10.fullmatch(name) or _CIFAR_100.fullmatch(name) or _IDX.fullmatch(name)
    return not name.startswith(".") and bool(known or path.suffix.lower() in (".npy", ".npz"))


def list_arrays(paths: list[Path]) -> Catalogue:
    """Files of labels are found from their images' names, so they need not be among `paths`."""
    # torchvision leaves each IDX file both packed and unpacked.
    paths = [path for path in paths if not (path.suffix == ".gz" and path.with_suffix("") in paths)]
    images = [path for path in paths if not _is_labels(path.stem)] or paths
    beside = sorted(other for folder in {path.parent for path in paths} for other in folder.iterdir())
    label_files = [other for other in beside if _is_labels(other.name) and _ENDING.search(other.name)]
    parts = [part for path in images for part in _parts(path, label_files)]
    parts.sort(key=lambda part: SPLITS.index(part.split or "train"))
    if len({part.pixels.shape[1:] for part in parts}) > 1:
        raise InputError(f"The arrays in {listing(images)} hold images of different shapes. Give one file.")
    if len({part.split for part in parts}) < len(parts) and paths[0].suffix != ".bin" and parts[0].pixels.shape[1] == 1:
        raise InputError(
            f"Cannot tell whether each of {listing(path.name for path in images)} is one image or many. "
            "Stack them in one array, or save each image as a TIFF."
        )
    catalogue = from_parts(parts)
    for name in ("batches.meta.txt", "fine_label_names.txt"):
        if paths[0].suffix == ".bin" and (meta := paths[0].with_name(name)).exists():
            words = dict(enumerate(meta.read_text(encoding="utf-8-sig").split()))
            catalogue.classes = [words.get(int(number), number) for number in catalogue.classes]
    return catalogue


def list_array(pixels: np.ndarray) -> Catalogue:
    return from_parts([_Part("", channels_first(pixels, "The array"), None)])


def from_parts(parts: list[_Part]) -> Catalogue:
    counts = [len(part.pixels) for part in parts]
    names, splits, index = numbered([part.split for part in parts], counts)
    labels, classes = np.full(len(names), -1), []
    if given := [part.labels for part in parts if part.labels is not None]:
        values, rows = np.concatenate(given), np.flatnonzero(np.repeat([p.labels is not None for p in parts], counts))
        if values.dtype.kind in "if":  # −1 and NaN stand for no label, unless the labels are −1 and 1
            known = (values >= 0) | (set(np.unique(values)) == {-1, 1})
            values, rows = values[known], rows[known]
        distinct, labels[rows] = np.unique(values, return_inverse=True)
        classes = [f"{value:g}" if isinstance(value, float) else str(value) for value in distinct.tolist()]
    return Catalogue(names, splits, labels, classes, index, arrays=[part.pixels for part in parts])


def channels_first(pixels: np.ndarray, where: object) -> np.ndarray:
    """N × C × H × W from that, from N × H × W, or from N × H × W × C. The channels are the shorter axis."""
    if pixels.ndim not in (3, 4) or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            f"{where} holds {pixels.dtype} of shape {pixels.shape}, and images are numbers of shape N × H × W, "
            "N × H × W × C or N × C × H × W. Reshape it, or give the file that holds the images."
        )
    if pixels.ndim == 3 and pixels.shape[2] <= 4 < pixels.shape[1]:
        raise InputError(f"{where} has the shape {pixels.shape}, of one colour image. Add an axis first: image[None].")
    if pixels.ndim == 3:
        return pixels[:, None]
    return pixels.transpose(0, 3, 1, 2) if pixels.shape[3] < pixels.shape[1] else pixels


def _parts(path: Path, label_files: list[Path]) -> list[_Part]:
    if path.suffix == ".bin":
        return [_cifar(path)]
    arrays = _load(path)
    keys = [key for key, array in arrays.items() if array.ndim > 2 and not _is_labels(key)] or list(arrays)[:1]
    splits = [split_named(key) or split_named(path.name) for key in keys]
    if len(set(splits)) != len(keys) or not keys:
        raise InputError(f"Cannot tell which array of {path} holds the images: {listing(arrays)}. Save only that one.")
    parts = []
    for key, split in zip(keys, splits, strict=True):
        pixels = channels_first(arrays[key], path)
        named = [other for other in arrays if _is_labels(other) or (key, other) == ("arr_0", "arr_1")]
        found = [arrays[other] for other in named if split_named(other) == split_named(key)]
        found.sort(key=lambda array: array.shape[:1] != pixels.shape[:1])  # "target" before "target_names"
        labels = found[0] if found else _labels_beside(path, label_files, len(pixels))
        parts.append(_Part(split, pixels, None if labels is None else _one_each(labels, len(pixels), path)))
    return parts


def _cifar(path: Path) -> _Part:
    """Each record is a label (in CIFAR-100 a coarse one, then a fine one) and 3 × 32 × 32 bytes."""
    start = 1 if _CIFAR_10.fullmatch(path.name) else 2
    size, record = path.stat().st_size, start + 3072
    if size == 0 or size % record:
        raise InputError(f"{path} is truncated: CIFAR's records have {record:,} bytes each. Copy or download it again.")
    records = np.memmap(path, np.uint8, "r").reshape(-1, record)
    pixels = records[:, start:].reshape(-1, 3, 32, 32)
    return _Part(split_named(path.name) or "train", pixels, np.array(records[:, start - 1]))


def _load(path: Path) -> dict[str, np.ndarray]:
    if path.suffix.lower() not in (".npy", ".npz"):
        return {"": read_idx(path)}
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        with loaded:
            return dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects, which are never loaded. Save plain arrays with numpy.save."
        ) from error


def _is_labels(name: str) -> bool:
    return bool(_LABEL_WORDS.intersection(re.findall("[a-z]+", name.lower())))


def _labels_beside(path: Path, label_files: list[Path], count: int) -> np.ndarray | None:
    """From the file of the same name but for its word for labels, or else a labels.npy that several files share."""

    def other_words(file: Path) -> set[str]:
        return set(re.findall(r"[a-z]+|\d+", _ENDING.sub("", file.name).lower())) - _LABEL_WORDS - _IMAGE_WORDS

    own = other_words(path)
    for file in sorted(label_files, key=lambda file: other_words(file) != own):
        near = file.parent == path.parent and file != path and not file.name.startswith(".")
        if near and other_words(file) <= own and split_named(file.name) == split_named(path.name):
            labels = next(iter(_load(file).values()))
            if other_words(file) == own or labels.shape[:1] == (count,):
                return labels
    return None


def _one_each(labels: np.ndarray, count: int, path: Path) -> np.ndarray | None:
    if labels.ndim == 2 and labels.shape[1] > 1 and ((labels != 0).sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.shape[:1] == (count,) and labels.size > count:  # masks, or several findings an image
        message = f"The labels of {path} have the shape {labels.shape}, not one class an image, so they are not used."
        warnings.warn(message, DataWarning, stacklevel=2)
        return None
    if labels.shape[:1] != (count,) or labels.size != count:
        raise InputError(f"{path} has {count:,} images, and labels of shape {labels.shape}. Give one label an image.")
    return labels.ravel().astype(str) if labels.dtype.kind == "S" else labels.ravel()
