"""Blurs."""

from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from twoviews.images._batches import send, transposed
from twoviews.images.corruptions import _filters
from twoviews.images.corruptions._random import Draws, look_up


def gaussian_blur(x: Tensor, draws: Draws, sigma: float) -> Tensor:
    return _filters.gaussian(x, sigma)


def motion_blur(x: Tensor, draws: Draws, radius: int, sigma: float) -> Tensor:
    return _filters.streak(x, radius, sigma, 90 * draws.parameters(1)[:, 0] - 45)


def zoom_blur(x: Tensor, draws: Draws, step: float, count: int) -> Tensor:
    x = x.float()
    total, x = 2 * x, transposed(x).mT  # every zoom starts with the columns
    for k in range(1, count):
        # The published images stepped by (1 + step) − 1, which is not quite `step`, and that decides some ties.
        factor = 1 + k * ((1 + step) - 1)
        total += _filters.separable(x, *(_filters.zoom(side, factor, False, x.device) for side in x.shape[2:]))
    return total.div_(count + 1)


def defocus_blur(x: Tensor, draws: Draws, radius: float, sigma: float, window: int, half_width: int) -> Tensor:
    """The mean over a disc, summed a column at a time from its rim inwards, and then a slight Gaussian blur."""
    reach, (height, width) = int(radius), x.shape[2:]
    rows, columns = (send(_filters.bordered(side, reach, "reflect"), x) for side in (height, width))
    x = x.index_select(2, rows)
    x = torch.cat([x[..., columns[:reach]], x, x[..., columns[reach + width :]]], 3).float()
    run, half = x.narrow(2, reach, height).clone(), 0
    total = x.new_zeros(*x.shape[:2], height, width)
    for offset in range(reach, -1, -1):
        while (half + 1) ** 2 + offset**2 <= radius**2:
            half += 1
            run.add_(x.narrow(2, reach - half, height)).add_(x.narrow(2, reach + half, height))
        for start in {reach - offset, reach + offset}:
            total.add_(run.narrow(3, start, width))
    count, excess = _disc_weight(radius, sigma, window, half_width)
    for top, left in [(0, reach), (2 * reach, reach), (reach, 0), (reach, 2 * reach)] if excess else []:
        total.add_(x.narrow(2, top, height).narrow(3, left, width), alpha=excess)
    mean = total.mul_(16 / count).round_().mul_(1 / 16).clamp_(max=255.5)
    return _filters.gaussian(mean, sigma, window // 2, "reflect")


@cache
def _disc_weight(radius: float, sigma: float, window: int, half_width: int) -> tuple[int, float]:
    """The number of points in the disc, and the extra weight at each of its four poles, in sixteenths.

    The original blurs the disc on a mirrored grid. One that touches the grid's edge gains 1% of weight there.
    """
    grid = np.arange(-half_width, half_width + 1)
    disc = blurred = 1.0 * (grid[:, None] ** 2 + grid**2 <= radius**2)
    taps = _filters.bell(np.arange(window) - window // 2, sigma)
    for axis in (0, 1):
        blurred = ndimage.correlate1d(blurred, taps, axis, mode="mirror")
    return int(disc.sum()), round((blurred.sum() - disc.sum()) * 4) / 16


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
