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

    def conform(self, pixels: np.ndarray) -> Tensor:
        """N × C × H × W of any type to uint8 of this format: scaled, cropped at the centre, and resized."""
        x = to_bytes(
            np.moveaxis(pixels, 3, 1) if channels_last(pixels.shape[1:], self.channels) else pixels, self.value_range
        )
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


def choose_format(
    headers: Sequence[Header],
    size: int | Sequence[int] | None,
    max_side: int | None,
    channels: int | None,
    value_range: Any,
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
        if count < 0.9 * len(headers):
            size = [min(MIXED_SIDE, int(np.median([min(pair) for pair in sizes.elements()])))] * 2
        if max_side and max(size) > max_side:
            size = [max(1, round(side * max_side / max(size))) for side in size]
    return Format(channels, *height_and_width(size), choose_ranges(value_range, (each.extremes for each in headers)))
