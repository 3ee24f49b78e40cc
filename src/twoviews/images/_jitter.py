"""Colour jitter in place, on floats in [0, 1], with other strengths and another order for each image."""

import numpy as np
import torch
from torch import Tensor

from twoviews.images._batches import LUMA, send

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)


def grey(x: Tensor) -> Tensor:
    """n × 1 × H × W: the luma of RGB, or the mean of any other channels."""
    if x.shape[1] != 3:
        return x.mean(1, keepdim=True)
    return (x[:, :1] * LUMA[0]).add_(x[:, 1:2], alpha=LUMA[1]).add_(x[:, 2:], alpha=LUMA[2])


def jitter_(x: Tensor, amounts: np.ndarray, order: np.ndarray) -> None:
    """Apply four steps to each image, in the order of its row of `order`. `amounts` has a column for each kind.

    The images must be sorted by the place of HUE in their order. The hue is then turned once for all, and each of
    the other steps, before it or after, works on one run of neighbours: nothing is gathered or done twice.
    """
    kinds = order[order != HUE].reshape(-1, 3)
    factors = np.take_along_axis(amounts, kinds, 1)
    weights = [factors, (1 - factors) * (kinds == SATURATION), (1 - factors) * (kinds == CONTRAST)]
    blends = send(np.transpose(weights, (2, 0, 1)), x, x.dtype)[..., None, None, None]  # step, term, image
    cuts = np.searchsorted((order == HUE).argmax(1), range(3), side="right")
    for blend, cut in zip(blends, cuts, strict=True):
        _blend_(x[cut:], *blend[:, cut:])
    if x.shape[1] == 3 and amounts[:, HUE].any():
        _turn_hue_(x, amounts[:, HUE])
    for blend, cut in zip(blends, cuts, strict=True):
        _blend_(x[:cut], *blend[:, :cut])


def _blend_(x: Tensor, own: Tensor, of_grey: Tensor, of_mean: Tensor) -> None:
    """Brightness, saturation and contrast each blend an image with something: black, its grey or its mean."""
    other = grey(x)
    mean = other.mean((2, 3), keepdim=True)
    x.mul_(own).add_(other.mul_(of_grey).add_(mean * of_mean)).clamp_(0, 1)


def _turn_hue_(x: Tensor, turns: np.ndarray) -> None:
    """Move each pixel round the colour hexagon, of six unit sides. A channel is full within one side of its
    primary and empty beyond two, so no case needs a branch."""
    red, green, blue = x.split(1, 1)
    low = torch.minimum(red, green).clamp_(max=blue)
    chroma = torch.maximum(red, green).clamp_(min=blue).sub_(low).clamp_(min=1e-12)
    hue = (green - red).add_(blue).sub_(low).div_(chroma).add_(1).copysign_(green - blue)  # in [−3, 3]
    offsets = (6 * turns[:, None] - [0, 2, 4] + 3) % 6 - 3
    torch.add(hue, send(offsets, x, x.dtype)[..., None, None], out=x)
    x.abs_().sub_(3).abs_().sub_(1).clamp_(0, 1).mul_(chroma).add_(low)
