"""Snow, frost, fog and spatter."""

import numpy as np
import torch
from torch import Tensor

from twoviews.images._batches import LUMA, send
from twoviews.images.corruptions import _filters, _frost
from twoviews.images.corruptions._random import FIELD_STD, Draws
from twoviews.images.corruptions._water import ripples

WATER, MUD = (175, 238, 238), (63, 42, 20)


def snow(
    x: Tensor,
    draws: Draws,
    mean: float,
    std: float,
    zoom: float,
    threshold: float,
    radius: int,
    sigma: float,
    weight: float,
) -> Tensor:
    field = draws.field(1, *(_filters.zoomed_side(side, zoom) for side in x.shape[2:]))
    field = _filters.separable(field, *(_filters.zoom(side, zoom, True, x.device) for side in x.shape[2:]))
    flakes = _levels_above(field, mean, std, threshold).clamp_(max=255).floor_()
    flakes = _filters.streak(flakes, radius, sigma, 90 * draws.parameters(1)[:, 0] - 135)
    x = x.float()
    glare = (x[:, :1] * (1.5 * LUMA[0])).add_(x[:, 1:2] * (1.5 * LUMA[1])).add_(x[:, 2:] * (1.5 * LUMA[2])).add_(127.5)
    return x.add_((glare - x).clamp_(min=0).mul_(1 - weight)).add_(flakes.add_(flakes.flip(2, 3)))


def frost(x: Tensor, draws: Draws, image_weight: float, frost_weight: float, scale: float) -> Tensor:
    """A crop of one procedural texture, in the colours of one of the five original photographs."""
    texture = _frost.texture(scale, x.device)
    height, width, side = x.shape[2], x.shape[3], len(texture)
    look, top, left = (draws.parameters(3) * [len(_frost.COLOURS), side, side]).astype(int).T
    rows, columns = (
        send((top[:, None] + np.arange(height)) % side, x),
        send((left[:, None] + np.arange(width)) % side, x),
    )
    crops = (
        texture.index_select(0, rows.view(-1)).view(-1, height, side).gather(2, columns[:, None].expand(-1, height, -1))
    )
    mean, std = send(_frost.COLOURS[look].swapaxes(0, 1), x, torch.float32)[..., None, None]
    ice = (crops[:, None] * std).add_(mean).clamp_(0, 255)
    return x.float().mul_(image_weight).add_(ice.mul_(frost_weight))


def fog(x: Tensor, draws: Draws, strength: float, decay: float) -> Tensor:
    x = x.float()
    height, width = x.shape[2:]
    cloud = _plasma(draws, max(2, 1 << (max(height, width) - 1).bit_length()), decay)[:, None]
    low, high, brightest = (
        values.view(-1, 1, 1, 1) for values in (cloud.amin((2, 3)), cloud.amax((2, 3)), x.amax((1, 2, 3)))
    )
    cloud = (cloud[..., :height, :width] - low).mul_(255 * strength / (high - low).clamp_(min=1e-9))
    return x.add_(cloud).mul_(brightest / (brightest + 255 * strength))


def _plasma(draws: Draws, side: int, decay: float) -> Tensor:
    """The diamond-square fractal on a torus. Each level doubles the grid."""
    noise = draws.bits(side * side).float().sub_(32767.5)
    grid, amplitude = noise.new_zeros(len(noise), 1, 1), 1.0
    while (size := grid.shape[1]) < side:
        centres, tops, lefts = (noise[:, size**2 : 4 * size**2] * amplitude).view(-1, 3, size, size).unbind(1)
        across, down = grid + grid.roll(-1, 2), grid + grid.roll(-1, 1)
        # A quarter is a power of two, so these sums round alike with and without fused multiply-add.
        centres.add_(across + across.roll(-1, 1), alpha=0.25)
        tops.add_(across.add_(centres).add_(centres.roll(1, 1)), alpha=0.25)
        lefts.add_(down.add_(centres).add_(centres.roll(1, 2)), alpha=0.25)
        finer = grid.new_empty(len(grid), 2 * size, 2 * size)
        finer[:, ::2, ::2], finer[:, ::2, 1::2], finer[:, 1::2, ::2], finer[:, 1::2, 1::2] = grid, tops, lefts, centres
        grid, amplitude = finer, amplitude / decay**2
    return grid


def spatter(
    x: Tensor, draws: Draws, kind: str, mean: float, std: float, sigma: float, threshold: float, amount: float
) -> Tensor:
    """`amount` is the intensity of water, or the σ that rounds off the blots of mud."""
    liquid = _levels_above(_filters.gaussian(draws.field(1, *x.shape[2:]), sigma), mean, std, threshold)
    x = x.float()
    if kind == "mud":
        cover = torch.threshold_(_filters.gaussian(liquid.sign_().mul_(256), amount).mul_(1 / 256), 0.8, 0)
        return x.add_((send(np.array(MUD), x, x.dtype)[:, None, None] - x).mul_(cover))
    depth = liquid.short().bitwise_and_(255)
    shine = ripples(depth[:, 0])[:, None].mul_(depth.float())
    shine.div_(shine.amax((2, 3), keepdim=True).clamp_(min=1))
    return x.add_(shine * send(amount * np.array(WATER), x, x.dtype)[:, None, None])


def _levels_above(field: Tensor, mean: float, std: float, threshold: float) -> Tensor:
    """A field given its mean and deviation, on the scale of 255, and zero below the threshold."""
    return torch.threshold_(field.mul_(255 * std / FIELD_STD).add_(255 * mean), 255 * threshold, 0)
