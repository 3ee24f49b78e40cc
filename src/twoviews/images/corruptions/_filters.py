"""Linear filters whose results do not depend on the order of summation.

A matrix product adds its terms in an order that changes with the batch's size and the number of threads. Here the
pixels are multiples of 1/16 below 256 and the weights multiples of 2⁻¹², so every partial sum fits the 24 bits of
a float32, nothing is rounded, and the order does not matter.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from twoviews.images._batches import send

_BLOCK = 32


class Filter:
    """Output i is Σⱼ weights[i, j] · input[sources[i, j]]: a banded matrix, kept as dense blocks along its band."""

    def __init__(self, sources: np.ndarray, weights: np.ndarray, device: torch.device, bits: int = 12) -> None:
        self.size, self.blocks = len(sources), []
        weights = np.broadcast_to(weights, sources.shape)
        for start in range(0, self.size, _BLOCK):
            some = sources[start : start + _BLOCK]
            low, high = int(some.min()), int(some.max()) + 1
            places = np.arange(len(some))[:, None] * (high - low) + some - low
            block = np.bincount(places.ravel(), weights[start : start + _BLOCK].ravel(), len(some) * (high - low))
            matrix = torch.tensor(quantised(block.reshape(len(some), -1), bits).T.copy(), dtype=torch.float32)
            self.blocks.append((slice(start, start + len(some)), slice(low, high), matrix.to(device)))

    def across(self, x: Tensor, scale: int = 1, onto: Tensor | None = None) -> Tensor:
        """Filter the last axis, and multiply by `scale`, a power of two. The result is added `onto`, if given."""
        rows = x.reshape(-1, x.shape[-1])
        out = rows.new_empty(len(rows), self.size) if onto is None else onto.view(-1, self.size)
        for targets, sources, matrix in self.blocks:
            out[:, targets].addmm_(rows[:, sources], matrix, beta=int(onto is not None), alpha=scale)
        return out.view(*x.shape[:-1], self.size)

    def down(self, x: Tensor, scale: float = 1) -> Tensor:
        """Filter the last axis but one."""
        planes = x.reshape(-1, *x.shape[-2:])
        parts = [torch.matmul(matrix.T * scale, planes[:, sources]) for _, sources, matrix in self.blocks]
        return (torch.cat(parts, 1) if len(parts) > 1 else parts[0]).view(*x.shape[:-2], self.size, -1)


def separable(x: Tensor, rows: Filter, columns: Filter) -> Tensor:
    return rows.down(columns.across(x.float(), 16).round_(), 1 / 16)


def quantised(weights: np.ndarray, bits: int) -> np.ndarray:
    """Multiples of 2^−bits. Rounding the running sum keeps each row's total."""
    return np.diff(np.rint(weights.cumsum(-1) * 2**bits), prepend=0) / 2**bits


def bordered(side: int, reach: int, border: str) -> np.ndarray:
    """The pixels that places −reach to side + reach stand for: "edge" aa|abc, "reflect" cb|abc, "symmetric" ba|abc."""
    pad: Callable[..., np.ndarray] = np.pad
    return pad(np.arange(side), reach, border)


def convolution(taps: np.ndarray, side: int, border: str, device: torch.device, bits: int = 12) -> Filter:
    sources = np.lib.stride_tricks.sliding_window_view(bordered(side, len(taps) // 2, border), len(taps))
    return Filter(sources, taps, device, bits)


def bell(offsets: np.ndarray, sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    return weights / weights.sum()


def gaussian(x: Tensor, sigma: float, deviations: int = 4, border: str = "edge") -> Tensor:
    reach = int(deviations * sigma + 0.5)
    if reach == 0:
        return x.float()
    return separable(x, *(_gaussian(side, sigma, reach, border, x.device) for side in x.shape[-2:]))


@lru_cache(32)
def _gaussian(side: int, sigma: float, reach: int, border: str, device: torch.device) -> Filter:
    return convolution(bell(np.arange(-reach, reach + 1), sigma), side, border, device)


def zoomed_side(side: int, factor: float) -> int:
    """How many pixels of the middle a zoom enlarges."""
    return math.ceil(side / factor)


@lru_cache(256)
def zoom(side: int, factor: float, cropped: bool, device: torch.device) -> Filter:
    """Enlarge the middle bilinearly and keep `side` pixels. If `cropped`, the input is only that middle."""
    inner = zoomed_side(side, factor)
    outer = round(inner * factor)
    places = (np.arange(side) + (outer - side) // 2) * ((inner - 1) / max(outer - 1, 1))
    left = np.floor(places)
    sources = np.minimum(left[:, None] + [0, 1], inner - 1).astype(int) + (0 if cropped else (side - inner) // 2)
    return Filter(sources, np.stack([1 - (places - left), places - left], 1), device)


def streak(x: Tensor, radius: int, sigma: float, degrees: np.ndarray) -> Tensor:
    """A one-sided Gaussian blur along each image's own angle, rounded to whole levels."""
    weights = quantised(bell(np.arange(2 * radius + 1), sigma), 12)
    steps = np.flatnonzero(weights)
    angles = np.radians(degrees)[:, None]
    down, right = (np.ceil(steps * turn(angles) - 0.5).astype(int) for turn in (np.sin, np.cos))
    top, left = -int(down.min()), -int(right.min())
    padded = functional.pad(x.float(), (left, int(right.max()), top, int(down.max())), "replicate").contiguous()
    # Laid end to end, a shifted image is one run of memory, with some padding in it that is cut off afterwards.
    n, channels, height, width = x.shape
    each, plane, row, _ = padded.stride()
    length = (channels - 1) * plane + (height - 1) * row + width
    runs = padded.view(-1).unfold(0, length, 1)
    starts = send((np.arange(n)[:, None] * each + (down + top) * row + right + left).T, x)
    total, shifted = padded.new_zeros(n, length), padded.new_empty(n, length)
    for weight, start in zip(weights[steps].tolist(), starts, strict=True):
        total.add_(torch.index_select(runs, 0, start, out=shifted), alpha=weight)
    return total.as_strided(x.shape, (length, plane, row, 1)).round()


def whole_levels(x: Tensor) -> Tensor:
    return x if x.dtype == torch.uint8 else truncated(x.round())


def truncated(x: Tensor) -> Tensor:
    """Values in [0, 255] as uint8. The way through int16 is vectorised, and the direct one is not."""
    return x if x.dtype == torch.uint8 else x.short().byte()
