"""The one shape and scale to which every image of a set is brought."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from twoviews.core.errors import InputError
from twoviews.images._batches import LUMA
from twoviews.images.readers._decode import Header, channels_last
from twoviews.images.readers._ranges import Ranges, choose_ranges, to_bytes
from twoviews.images.views import height_and_width

MIXED_SIDE = 224


@dataclass(frozen=True)
class Format:
    channels: int
    height: int
    width: int
    value_range: Ranges | None
    crop: bool = False  # an image of other proportions is cut to these, where by default it is padded

    def conform(self, pixels: np.ndarray) -> Tensor:
        """N × C × H × W of any type to uint8 of this format: scaled, resized, and padded or cropped."""
        x = to_bytes(
            np.moveaxis(pixels, 3, 1) if channels_last(pixels.shape[1:], self.channels) else pixels, self.value_range
        )
        _, channels, height, width = x.shape
        if channels != self.channels and {channels, self.channels} != {1, 3}:
            raise InputError(f"It has {channels} channels where {self.channels} are needed.")
        if (height, width) != (self.height, self.width):
            x = self._cropped(x) if self.crop else self._padded(x)
        if channels > self.channels:
            x = (x * torch.tensor(LUMA)[:, None, None]).sum(1, keepdim=True).round_().byte()
        return x.expand(-1, self.channels, -1, -1).contiguous()

    def _cropped(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        scale = min(height / self.height, width / self.width)
        rows, columns = max(1, round(self.height * scale)), max(1, round(self.width * scale))
        centre = x.narrow(2, (height - rows) // 2, rows).narrow(3, (width - columns) // 2, columns)
        return _resized(centre, self.height, self.width)

    def _padded(self, x: Tensor) -> Tensor:
        """The whole image in its own proportions, centred on the median colour of its border."""
        height, width = x.shape[2:]
        scale = min(self.height / height, self.width / width)
        rows, columns = round(height * scale), round(width * scale)
        if self.height - rows <= 1 and self.width - columns <= 1:  # the proportions differ only by rounding
            return _resized(x, self.height, self.width)
        rows, columns = max(1, rows), max(1, columns)
        x = _resized(x, rows, columns)
        border = torch.cat([x[:, :, 0], x[:, :, -1], x[:, :, :, 0], x[:, :, :, -1]], 2)
        padded = border.median(2).values[..., None, None].repeat(1, 1, self.height, self.width)
        top, left = (self.height - rows) // 2, (self.width - columns) // 2
        padded[:, :, top : top + rows, left : left + columns] = x
        return padded


def _resized(x: Tensor, height: int, width: int) -> Tensor:
    if width == 1:  # in the other layout, PyTorch fails on one column or gets it wrong
        x = x.contiguous(memory_format=torch.channels_last)
    return functional.interpolate(x, (height, width), mode="bilinear", antialias=True)


def choose_format(
    headers: Sequence[Header],
    size: int | Sequence[int] | None,
    max_side: int | None,
    channels: int | None,
    value_range: Any,
    crop: bool = False,
    max_pixels: int | None = None,
) -> Format:
    """Fill in from the images whatever the caller left open."""
    if channels is None:
        counts = Counter(header.channels for header in headers)
        if counts[3]:
            counts[3] += counts.pop(1, 0)
        channels = counts.most_common(1)[0][0]
    if size is None:
        sizes = Counter(each[:2] if channels_last(each[:3], channels) else each[1:3] for each in headers)
        size, count = sizes.most_common(1)[0]
        if count < 0.9 * len(headers) and crop:
            size = [min(MIXED_SIDE, int(np.median([min(pair) for pair in sizes.elements()])))] * 2
        elif count < 0.9 * len(headers):
            size = _at_most(np.median(list(sizes.elements()), axis=0).tolist(), MIXED_SIDE**2)
        if max_side and max(size) > max_side:
            size = [max(1, round(side * max_side / max(size))) for side in size]
        if max_pixels:
            size = _at_most(size, max_pixels)
    ranges = choose_ranges(value_range, (each.extremes for each in headers))
    return Format(channels, *height_and_width(size), ranges, crop)


def _at_most(size: Sequence[float], pixels: int) -> list[int]:
    """A size of the same proportions that has about so many pixels, unless it has fewer."""
    factor = min(1, (pixels / (size[0] * size[1])) ** 0.5)
    return [max(1, round(side * factor)) for side in size]
