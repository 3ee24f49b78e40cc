"""Writing a corrupted copy of a source, one file an image, with only one batch in memory.

The copy has the same folders and sizes. It holds 8-bit PNG files, or TIFF where the images are neither grey nor RGB.
With `keep_format`, JPEG is written at quality 95, which alters noise a little. Broken files are reported and skipped,
and files that are not images, such as licences and tables of labels, are not copied.
"""

import re
import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import tifffile
import torch
from PIL import Image
from torch import Tensor

from twoviews.core.errors import InputError
from twoviews.core.progress import Advance
from twoviews.images.corruptions import Corruption
from twoviews.images.corruptions._layouts import to_pillow
from twoviews.images.readers import report_scale, report_skipped
from twoviews.images.readers._format import choose_format
from twoviews.images.readers._pixels import Pixels, each_readable, headers_of, unskipped
from twoviews.images.readers._ranges import Range, to_bytes
from twoviews.images.readers._sources import catalogue_of

JPEG_QUALITY = 95


class CorruptedCopy:
    """Lists the source and reads its headers. Images keep their own size and channels unless `size` is given."""

    def __init__(
        self, source: str, corruption: Corruption, seed: int, size: int | None = None, value_range: Range | None = None
    ) -> None:
        self.source, self.seed, self.catalogue = source, seed, catalogue_of(source)
        self.skipped: dict[str, str] = {}
        self.rows = np.arange(len(self.catalogue.names))
        headers, decoded = headers_of(self.catalogue, self.rows, self.skipped, memory=2**26)
        if not headers:
            report_skipped(self.skipped, 0, source)
        self.rows = unskipped(self.catalogue, self.rows, self.skipped)
        self.resized = size is not None
        self.pixels = Pixels(self.catalogue, choose_format(headers, size, None, None, value_range), decoded)
        if (scale := self.pixels.format.value_range) and (sample := self._sample()):
            report_scale(torch.stack(sample), scale, value_range, headers, source)
        # One set of strengths serves the whole source, however its sizes vary.
        side = size or statistics.median_low(min(header.height, header.width) for header in headers)
        self.corruption = replace(corruption, resolution=corruption.resolution or side)

    def write(self, folder: Path, keep_format: bool, advance: Advance) -> int:
        """Write the files, and count them. They are PNG, or TIFF if neither grey nor RGB."""
        stems = Counter(str(PurePosixPath(name).with_suffix("")).casefold() for name in self.catalogue.names)
        stems.update(name.casefold() for name in self.catalogue.names if PurePosixPath(name).suffix)
        written = 0
        for rows, images in self._batches():
            corrupted = self.corruption(images, seed=self.seed, index=self.catalogue.index[rows])
            for row, image in zip(rows, corrupted, strict=True):
                name, suffix = self._name(row), ".png" if len(image) in (1, 3) else ".tif"
                if not (keep_format and name.suffix.lower() in Image.registered_extensions()):
                    # a.jpg becomes a.png, unless there is also an a.png or an a.tif.
                    alone = stems[str(name.with_suffix("")).casefold()] < 2
                    name = (
                        name.with_suffix(suffix) if alone or name.suffix == suffix else PurePosixPath(f"{name}{suffix}")
                    )
                _save(image, folder / name)
            written += len(rows)
            advance(len(rows))
        report_skipped(self.skipped, written, self.source)
        return written

    def _sample(self) -> list[Tensor]:
        rows = self.rows[:: -(-len(self.rows) // 16)]
        if self.catalogue.arrays:
            return list(self.pixels[rows])
        pixels = replace(self.pixels, decoded=dict(self.pixels.decoded))
        return [image for _, image in each_readable(pixels.picture, rows, self.catalogue, {})]

    def _batches(self) -> Iterator[tuple[np.ndarray, Tensor]]:
        if self.catalogue.arrays:
            step = max(1, 2**20 // self.pixels.empty(1).numel())
            for start in range(0, len(self.rows), step):
                yield self.rows[start : start + step], self.pixels[self.rows[start : start + step]]
        else:
            for row, image in each_readable(self._read, self.rows, self.catalogue, self.skipped, ahead=1):
                yield np.array([row]), image

    def _read(self, row: int) -> Tensor:
        if self.resized:
            return self.pixels.picture(row)[None]
        return to_bytes(self.pixels.raw(row)[None], self.pixels.format.value_range)

    def _name(self, row: int) -> PurePosixPath:
        """A file keeps its path. An image of an array goes in the folders of its split and its class."""
        name, label = PurePosixPath(self.catalogue.names[row]), self.catalogue.labels[row]
        if name.suffix or label < 0:
            return name
        return name.parent / (re.sub(r"[^\w -]", "_", self.catalogue.classes[label]) or "_") / name.name


def _save(image: Tensor, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        raise InputError(f"Two images would both be written as {path.name}. Rename one, or add --keep-format.")
    if len(image) in (1, 3):
        to_pillow(image).save(path, quality=JPEG_QUALITY, compress_level=1)
    else:
        tifffile.imwrite(path, image.numpy(), photometric="minisblack", metadata={"axes": "CYX"})
