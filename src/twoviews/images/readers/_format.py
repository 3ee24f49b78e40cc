"""The one shape and scale to which every image of a set is brought."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from twoviews.core.errors import InputError
from twoviews.images._batches import LUMA
from twoviews.images.readers._decode import Header
from twoviews.images.views import height_and_width

MIXED_SIDE = 224
WHITES = (1, 255, 1023, 4095, 16383, 65535)

Range = tuple[float, float]


@dataclass(frozen=True)
class Format:
    channels: int
    height: int
    width: int
    value_range: Range | None

    def conform(self, pixels: np.ndarray) -> Tensor:
        """N × C × H × W of any type to uint8 of this format: scaled, cropped at the centre, and resized."""
        x = to_bytes(pixels, self.value_range)
        _, channels, height, width = x.shape
        if channels != self.channels and {channels, self.channels} != {1, 3}:
            raise InputError(f"It has {channels} channels where {self.channels} are needed.")
        if (height, width) != (self.height, self.width):
            scale = min(height / self.height, width / self.width)
            rows, columns = max(1, round(self.height * scale)), max(1, round(self.width * scale))
            x = x.narrow(2, (height - rows) // 2, rows).narrow(3, (width - columns) // 2, columns)
            if self.width == 1:  # in the other layout, PyTorch fails on one column or gets it wrong
                x = x.contiguous(memory_format=torch.channels_last)
            x = functional.interpolate(x, (self.height, self.width), mode="bilinear", antialias=True)
        if channels > self.channels:
            x = (x * torch.tensor(LUMA)[:, None, None]).sum(1, keepdim=True).round_().byte()
        return x.expand(-1, self.channels, -1, -1).contiguous()


def to_bytes(pixels: np.ndarray, value_range: Range | None) -> Tensor:
    """uint8 as it is; any other type with `value_range`, by default its own, spread over 0 to 255."""
    if pixels.dtype == np.uint8:
        return torch.from_numpy(np.require(pixels, requirements="W"))
    low, high = value_range or choose_range([(float(pixels.min()), float(pixels.max()))]) or (0, 1)
    scaled = (pixels.astype(np.float32) - low) * (255 / (high - low))
    return torch.from_numpy(scaled).round_().clamp_(0, 255).byte()


def choose_range(extremes: Iterable[Range | None]) -> Range | None:
    """Black and white for values of more than 8 bits: the first usual full scale that holds them all.

    Values that are negative, or that fill less than an eighth of that scale, are given their own range.
    """
    found = [pair for pair in extremes if pair]
    if not found:
        return None
    low, high = min(pair[0] for pair in found), max(pair[1] for pair in found)
    if low < 0:
        return low, max(high, 0.0)
    white = next((white for white in WHITES if high <= white), high)
    return 0.0, float(high if 0 < high < white / 8 else white)


def choose_format(
    headers: Sequence[Header],
    size: int | Sequence[int] | None,
    max_side: int | None,
    channels: int | None,
    value_range: Sequence[float] | None,
) -> Format:
    """Fill in from the images whatever the caller left open."""
    if channels is None:
        counts = Counter(header.channels for header in headers)
        if counts[3]:
            counts[3] += counts.pop(1, 0)
        channels = counts.most_common(1)[0][0]
    if size is None:
        sizes = Counter((header.height, header.width) for header in headers)
        size, count = sizes.most_common(1)[0]
        if count < 0.9 * len(headers):
            size = [min(MIXED_SIDE, int(np.median([min(pair) for pair in sizes.elements()])))] * 2
        if max_side and max(size) > max_side:
            size = [max(1, round(side * max_side / max(size))) for side in size]
    if value_range is None:
        return Format(channels, *height_and_width(size), choose_range(header.extremes for header in headers))
    if len(value_range) != 2 or not value_range[0] < value_range[1]:
        raise InputError(f"value_range must be (black, white) with black < white, and is {value_range}.")
    return Format(channels, *height_and_width(size), (float(value_range[0]), float(value_range[1])))
