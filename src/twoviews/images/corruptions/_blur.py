"""Blurs."""

from functools import lru_cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from twoviews.images._batches import send
from twoviews.images.corruptions import _filters
from twoviews.images.corruptions._random import Draws, look_up


def gaussian_blur(x: Tensor, draws: Draws, sigma: float) -> Tensor:
    return _filters.gaussian(x, sigma)


def motion_blur(x: Tensor, draws: Draws, radius: int, sigma: float) -> Tensor:
    return _filters.streak(x, radius, sigma, 90 * draws.parameters(1)[:, 0] - 45)


def zoom_blur(x: Tensor, draws: Draws, step: float, count: int) -> Tensor:
    x = x.float()
    total = 2 * x
    for k in range(1, count):
        # The published images stepped by (1 + step) − 1, which is not quite `step`, and that decides some ties.
        factor = 1 + k * ((1 + step) - 1)
        total += _filters.separable(x, *(_filters.zoom(side, factor, False, x.device) for side in x.shape[2:]))
    return total.div_(count + 1)


def defocus_blur(x: Tensor, draws: Draws, radius: float, sigma: float, window: int, half_width: int) -> Tensor:
    """The disc is filtered a row at a time, and rows at the same distance above and below share their filter."""
    height, width = x.shape[2:]
    middle, *others = _disc_rows(width, radius, sigma, window, half_width, x.device)
    reach = len(others)
    x = x.float()
    padded = x.index_select(2, send(_filters.bordered(height, reach, "reflect"), x))
    total = middle.across(x)
    for distance, row in enumerate(others, 1):
        torch.add(padded.narrow(2, reach - distance, height), padded.narrow(2, reach + distance, height), out=x)
        row.across(x, onto=total)
    return total


@lru_cache(16)
def _disc_rows(
    width: int, radius: float, sigma: float, window: int, half_width: int, device: torch.device
) -> list[_filters.Filter]:
    grid = np.arange(-half_width, half_width + 1)
    disc = (grid[:, None] ** 2 + grid**2 <= radius**2).astype(float)
    for axis in (0, 1):
        disc = ndimage.correlate1d(disc, _filters.bell(np.arange(window) - window // 2, sigma), axis, mode="mirror")
    disc /= (grid[:, None] ** 2 + grid**2 <= radius**2).sum()
    reach = int(grid[disc.sum(1) > 2**-16].max())
    rows = disc[half_width : half_width + reach + 1, half_width - reach : half_width + reach + 1]
    return [_filters.convolution(row, width, "reflect", device, bits=15) for row in rows]


def glass_blur(x: Tensor, draws: Draws, sigma: float, shift: int, passes: int) -> Tensor:
    n, channels, height, width = x.shape
    x = _filters.gaussian(x, sigma).floor_()
    sources = _sweep(draws, x, shift)
    for _ in range(passes - 1):
        sources = look_up(sources, _sweep(draws, x, shift))
    planes = x.transpose(0, 1).reshape(channels, -1)
    moved = torch.stack([look_up(plane, sources).view(n, height, width) for plane in planes], 1)
    return _filters.gaussian(moved, sigma)


def _sweep(draws: Draws, x: Tensor, shift: int) -> Tensor:
    """Where each pixel's colour comes from, after each in turn, from the last, has copied a random neighbour.

    A pixel that copies one already visited inherits that one's source. Such chains are halved until none is left.
    """
    height, width = x.shape[2:]
    visited = torch.zeros(height, width, dtype=torch.int32, device=x.device)
    visited[shift + 1 : max(0, height - shift + 1), shift + 1 : max(0, width - shift + 1)] = 1
    down, right = draws.bits(2, height, width).mul_(2 * shift).bitwise_right_shift_(16).sub_(shift).unbind(1)
    offsets = torch.add(right, down, alpha=width).mul_(visited).view(-1)
    own = torch.arange(len(offsets), dtype=torch.int32, device=x.device)
    sources = own + offsets
    if shift == 1:
        return sources
    inherits = offsets.clamp_(min=0)  # a later pixel that is never visited is its own source, so it may count too
    ends = own.add_(inherits)
    while not torch.equal(further := look_up(ends, ends), ends):
        ends = look_up(further, further)
    return look_up(sources, ends)
