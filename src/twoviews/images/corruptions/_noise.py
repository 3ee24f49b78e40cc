"""Noise that is independent for each pixel and channel."""

from functools import cache

import numpy as np
import torch
from scipy.special import pdtr
from torch import Tensor

from twoviews.images.corruptions._filters import whole_levels
from twoviews.images.corruptions._random import Draws, look_up

_QUANTILE_BITS = 12


def gaussian_noise(x: Tensor, draws: Draws, sigma: float) -> Tensor:
    return draws.normal(*x.shape[1:], std=255 * sigma).add_(x.float())


def speckle_noise(x: Tensor, draws: Draws, sigma: float) -> Tensor:
    return draws.normal(*x.shape[1:], std=sigma).add_(1).mul_(x.float())


def shot_noise(x: Tensor, draws: Draws, photons: int) -> Tensor:
    places = draws.bits(*x.shape[1:]).bitwise_right_shift_(16 - _QUANTILE_BITS)
    return look_up(_poisson_quantiles(photons, x.device), places.add_(whole_levels(x).int(), alpha=2**_QUANTILE_BITS))


def impulse_noise(x: Tensor, draws: Draws, probability: float) -> Tensor:
    """The lowest draws push a value far below black and the highest far above white; the caller clips."""
    bits, each = draws.bits(*x.shape[1:]), round(probability * 2**15)
    push = bits.sub_(each).bitwise_right_shift(16).sub_(bits.neg_().add_(2**16 - 1 - 2 * each).bitwise_right_shift_(16))
    return x.float().add_(push.float(), alpha=256)


@cache
def _poisson_quantiles(photons: int, device: torch.device) -> Tensor:
    """For each of the 256 levels, the quantiles of the level that its count of photons gives."""
    below = pdtr(np.arange(photons), np.arange(256)[:, None] * photons / 255)
    shares = (np.arange(2**_QUANTILE_BITS) + 0.5) / 2**_QUANTILE_BITS
    counts = np.concatenate([np.searchsorted(row, shares) for row in below])
    return torch.tensor(counts * 255 // photons, dtype=torch.uint8, device=device)
