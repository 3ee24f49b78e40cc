"""Changes of brightness, saturation and contrast. V and S are those of HSV."""

import torch
from torch import Tensor

from twoviews.images.corruptions._random import Draws

_TINY = 2**-10  # below any difference between two pixels, which are multiples of 1/16


def brightness(x: Tensor, draws: Draws, shift: float) -> Tensor:
    """V′ − (V − x)·V′/V, which is x·V′/V and turns black to grey."""
    x = x.float()
    value = x.amax(1, keepdim=True)
    lifted = (value + 255 * shift).clamp_(max=255)
    return x.sub_(value).mul_(lifted / value.clamp_(min=_TINY)).add_(lifted)


def saturate(x: Tensor, draws: Draws, scale: float, shift: float) -> Tensor:
    """V − (V − x)·S′/S, in terms of the chroma V·S. Grey has the hue of red."""
    x = x.float()
    value = x.amax(1, keepdim=True)
    chroma = (value - x.amin(1, keepdim=True)).clamp_(min=_TINY)
    wanted = (chroma * scale).add_(value * shift).clamp_(max=value)
    x.sub_(value)
    if shift:
        x[:, 1:].sub_((2 * _TINY - chroma).clamp_(min=0))
    return x.mul_(wanted.div_(chroma)).add_(value)


def contrast(x: Tensor, draws: Draws, factor: float) -> Tensor:
    x = x.float()
    total = x.sum(3, keepdim=True).mul_(16).sum(2, keepdim=True, dtype=torch.int64)  # exact, in any order
    return x.mul_(factor).add_(total / (16 * x.shape[2] * x.shape[3]) * (1 - factor))
