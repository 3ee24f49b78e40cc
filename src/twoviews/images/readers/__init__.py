"""Read a set of images, whatever holds it.

train = read_images("photos", split="train", max_side=224)
test = read_images("photos", split="test", **train.settings)  # the same size, channels and scale
images = train.batch([0, 5, 7])  # uint8, 3 × C × H × W
foggy = corrupt(images, "fog", 3, seed=0, index=train.index[[0, 5, 7]])
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from twoviews.core.errors import InputError, listing, warn
from twoviews.images.readers._catalogue import SPLITS, Catalogue
from twoviews.images.readers._channel_files import warn_if_channels
from twoviews.images.readers._decode import RULES
from twoviews.images.readers._format import Format, choose_format
from twoviews.images.readers._pixels import Pixels, each_readable, headers_of, unskipped
from twoviews.images.readers._scale_warnings import report_scale
from twoviews.images.readers._sources import ImageSource, catalogue_of

Rows = Sequence[int] | np.ndarray | Tensor | slice


@dataclass(eq=False, repr=False)
class ImageSet(torch.utils.data.Dataset):
    """Images of one shape. `names`, `labels` and `index` have one entry an image, in the images' order.

    >>> import numpy as np
    >>> import twoviews as tv
    >>> from twoviews.images import read_images
    >>> pixels, labels = tv.simulate.images(30)
    >>> np.savez("shapes.npz", images=pixels, labels=labels)
    >>> images = read_images("shapes.npz")
    >>> rings = images.subset(images.labels == images.classes.index("rings"))
    >>> [tuple(batch.shape) for rows, batch in rings.batches(8)]
    [(8, 3, 32, 32), (2, 3, 32, 32)]
    """

    names: list[str]  # paths relative to the source, or for arrays "train/17"
    labels: np.ndarray  # int64 places in `classes`; −1 for an image without a label
    classes: list[str]  # of the whole source, so every split numbers them alike
    index: np.ndarray  # int64, for `corrupt`: fixed by the image's split and path, or its place in an array
    splits: tuple[str, ...]  # those of "train", "val" and "test" that the source has, read or not
    skipped: dict[str, str]  # why each broken file was left out
    _format: Format
    _pixels: Tensor | Pixels
    _rows: np.ndarray = field(repr=False)
    _listing: dict[str, Any] = field(default_factory=dict)  # the settings by which the files were listed and decoded

    @property
    def shape(self) -> tuple[int, int, int]:
        """Channels, height and width."""
        return self._format.channels, self._format.height, self._format.width

    @property
    def settings(self) -> dict[str, Any]:
        """Keywords with which `read_images` reads other images just as these. They can be stored as JSON."""
        scale = self._format.value_range
        return {
            "size": list(self.shape[1:]),
            "channels": self.shape[0],
            "value_range": scale and np.array(scale).tolist(),
            "crop": self._format.crop,
            **self._listing,
        }

    @property
    def in_memory(self) -> bool:
        return isinstance(self._pixels, Tensor)

    def batch(self, rows: Rows) -> Tensor:
        """A new uint8 tensor, n × C × H × W, on the CPU. `batch(slice(None))` is the whole set."""
        chosen = self._rows[_as_index(rows)]
        if isinstance(self._pixels, Tensor):
            return self._pixels.index_select(0, torch.tensor(chosen.copy()))
        return self._pixels[chosen]

    def batches(self, size: int) -> Iterator[tuple[slice, Tensor]]:
        """The rows and the pixels of each batch, in order."""
        for start in range(0, len(self), size):
            rows = slice(start, min(start + size, len(self)))
            yield rows, self.batch(rows)

    def subset(self, rows: Rows) -> "ImageSet":
        """Some of the images, by places or by a mask, without copying their pixels."""
        places = np.arange(len(self))[_as_index(rows)]
        names = [self.names[place] for place in places]
        return replace(
            self, names=names, labels=self.labels[places], index=self.index[places], _rows=self._rows[places]
        )

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return self.batch([row])[0], int(self.labels[row])

    def __repr__(self) -> str:
        return f"ImageSet({len(self):,} images of {' × '.join(map(str, self.shape))}, {len(self.classes)} classes)"


def read_images(
    source: ImageSource,
    *,
    split: str | None = None,
    size: int | Sequence[int] | None = None,
    max_side: int | None = None,
    max_pixels: int | None = None,
    crop: bool = False,
    channels: int | None = None,
    channel_files: str | Sequence[str] | None = None,
    metadata: str | Path | None = None,
    value_range: Sequence[Any] | None = None,
    limit: int | None = None,
    memory: int = 2**30,
    rules: int = RULES,
) -> ImageSet:
    """Read a folder of images, one image, CIFAR's binary files, IDX, npy, npz, an array, or "torchvision:NAME".

    split: "train", "val" or "test"; None reads everything. A source without the split is refused, except that one
        with a single split or none is all "train", and that "test" falls back on "val". See `ImageSet.splits`.
    size: one side, or (height, width). Images are resized to fit it, and padded with the colour of their border. By
        default it is the size that nine in ten share, or else the median height and width, with at most 224² pixels.
    max_side, max_pixels: shrink the default size, keeping its ratio.
    crop: cut images at the centre instead of padding them. Mixed sizes then become a square.
    channels: by default the images' own. Grey and RGB convert to each other.
    channel_files: if each channel is a file, the parts of their paths that tell them apart, such as "_DAPI,_GFP" or
        "_w?", or else the columns of the sample sheet `metadata` that name them.
    value_range: the values of black and white in images that are not 8-bit, or such a pair for each channel. By
        default the set has one, such as (0, 4095) for 12 bits in 16, and a dim channel its own. "shared" is one that
        holds every value of every channel.
    limit: read only so many images: the same scattered sample each time, in the source's order.
    memory: a set of at most so many bytes is held in memory. A larger one is read again for each batch.
    rules: 1 reads as runs of formats 1 to 3 did.

    Every file is decoded once here. Broken ones are left out, with one DataWarning, and listed in `skipped`.

    >>> from pathlib import Path
    >>> from PIL import Image
    >>> import twoviews as tv
    >>> from twoviews.images import read_images
    >>> for pixels, label in zip(*tv.simulate.images(3)):
    ...     Path("shapes", label).mkdir(parents=True)
    ...     Image.fromarray(pixels).save(f"shapes/{label}/first.png")
    >>> images = read_images("shapes", size=16, channels=1)
    >>> images.shape, images.classes, images.names[0]
    ((1, 16, 16), ['discs', 'rings', 'rods'], 'discs/first.png')
    """
    for name, value in {"limit": limit, "channels": channels, "max_side": max_side, "max_pixels": max_pixels}.items():
        if value is not None and not (isinstance(value, Integral) and value >= 1):
            raise InputError(f"{name} must be at least 1 and a whole number, and is {value!r}.")
    marks = channel_files.split(",") if isinstance(channel_files, str) else channel_files or ()
    catalogue = catalogue_of(source, [mark.strip() for mark in marks if mark.strip()], metadata, rules)
    where = "the array" if isinstance(source, np.ndarray | Tensor) else str(source)
    splits = tuple(name for name in SPLITS if name in catalogue.splits)
    rows = _rows_of(catalogue, split, splits, where)
    if limit is not None and limit < len(rows):
        rows = np.sort(np.random.RandomState(0).permutation(rows)[:limit])

    skipped = dict(catalogue.incomplete)
    headers, decoded = headers_of(catalogue, rows, skipped, memory, isinstance(value_range, str), channels)
    if not headers:
        report_skipped(skipped, 0, where)
    if channels is None and not marks and headers[0].channels == 1:
        warn_if_channels(catalogue.names, where)
    form = choose_format(headers, size, max_side, channels, value_range, crop or rules == 1, max_pixels)
    pixels = Pixels(catalogue, form, decoded)
    fits = len(rows) * form.channels * form.height * form.width <= memory
    if catalogue.arrays:
        held = pixels[rows if fits else rows[:1]]
    else:
        held, readable = pixels.empty(len(rows) * fits), list[int]()
        for row, image in each_readable(pixels.picture, unskipped(catalogue, rows, skipped), catalogue, skipped):
            if fits:
                held[len(readable)] = image
            readable.append(row)
        rows = np.array(readable, np.int64)
    report_skipped(skipped, len(rows), where)
    stored: tuple[Tensor | Pixels, np.ndarray] = (held, np.arange(len(rows))) if fits else (pixels, rows)
    names, labels = [catalogue.names[row] for row in rows], catalogue.labels[rows]
    listed = {"channel_files": list(catalogue.channel_files), "rules": rules}
    index = catalogue.index[rows]
    images = ImageSet(names, labels, catalogue.classes, index, splits, skipped, form, *stored, _listing=listed)
    if form.value_range:
        sample = images.batch(slice(None, None, -(-len(images) // 16)))
        report_scale(sample, form.value_range, value_range, headers, where)
    return images


def report_skipped(skipped: dict[str, str], left: int, where: str) -> None:
    reasons = listing((f"{name} ({reason})" for name, reason in sorted(skipped.items())), most=6)
    if not left:
        raise InputError(f"None of the images in {where} can be read: {reasons}.")
    if skipped:
        warn(f"Skipped {len(skipped):,} of the {len(skipped) + left:,} files in {where}: {reasons}.")


def _rows_of(catalogue: Catalogue, split: str | None, splits: tuple[str, ...], where: str) -> np.ndarray:
    if split is None or (split == "train" and split not in splits and len(splits) < 2):
        return np.arange(len(catalogue.names))
    if split == "test" and split not in splits and "val" in splits:
        split = "val"
    if split not in splits:
        has = f"It has {listing(splits)}" if splits else "It has no subfolders or files named train and test"
        raise InputError(f"There is no {split!r} split in {where}. {has}.")
    return np.flatnonzero(catalogue.splits == split)


def _as_index(rows: Rows) -> np.ndarray | slice:
    if isinstance(rows, slice):
        return rows
    index = rows.numpy(force=True) if isinstance(rows, Tensor) else np.asarray(rows)
    return index if index.size else index.astype(np.int64)
