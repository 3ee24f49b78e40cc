"""Linear filters whose results do not depend on the order of summation.

A product may add its terms in an order that changes with the batch's size, the threads and the device. Here the
pixels are multiples of 1/16 below 256 and the weights multiples of 2⁻¹², so every partial sum fits the 24 bits of
a float32, nothing is rounded, and the order does not matter.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from twoviews.images._batches import send, transposed


class Filter:
    """Output row i is Σⱼ weights[i, j] · input row sources[i, j]: a sparse product, which PyTorch has as a bag."""

    def __init__(self, sources: np.ndarray, weights: np.ndarray, device: torch.device) -> None:
        self.size = len(sources)
        targets = np.repeat(np.arange(self.size), sources.shape[1])
        matrix = sparse.csr_array((np.broadcast_to(weights, sources.shape).ravel(), (targets, sources.ravel())))
        matrix.data = _quantised(matrix.data)
        matrix.eliminate_zeros()
        self.sources = torch.tensor(matrix.indices, dtype=torch.int32, device=device)
        self.starts = torch.tensor(matrix.indptr[:-1], dtype=torch.int32, device=device)
        self.weights = torch.tensor(matrix.data, dtype=torch.float32, device=device)

    def __call__(self, x: Tensor, scale: float = 1) -> Tensor:
        """Filter the last axis but one, and multiply by `scale`, a power of two."""
        height, width = x.shape[-2:]
        planes = torch.arange(math.prod(x.shape[:-2]), dtype=torch.int32, device=x.device)[:, None]
        sources, starts = planes * height + self.sources, planes * len(self.sources) + self.starts
        weights = (self.weights * scale).repeat(len(planes))
        rows = x.contiguous().view(-1, width).float()
        out = functional.embedding_bag(sources.view(-1), rows, starts.view(-1), mode="sum", per_sample_weights=weights)
        return out.view(*x.shape[:-2], self.size, width)


def separable(x: Tensor, rows: Filter, columns: Filter) -> Tensor:
    return rows(transposed(columns(transposed(x.float()), 16).round_()), 1 / 16)


def _quantised(weights: np.ndarray) -> np.ndarray:
    """Multiples of 2⁻¹². Rounding the running sum keeps the total of each run that sums to a whole number."""
    return np.diff(np.rint(weights.cumsum() * 2**12), prepend=0) / 2**12


def bordered(side: int, reach: int, border: str) -> np.ndarray:
    """The pixels that places −reach to side + reach stand for: "edge" aa|abc, "reflect" cb|abc, "symmetric" ba|abc."""
    pad: Callable[..., np.ndarray] = np.pad
    return pad(np.arange(side), reach, border)


def bell(offsets: np.ndarray, sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    return weights / weights.sum()


def gaussian(x: Tensor, sigma: float, reach: int | None = None, border: str = "edge") -> Tensor:
    reach = int(4 * sigma + 0.5) if reach is None else reach
    if reach == 0 or sigma < 0.2:  # then the neighbours' weights round to zero
        return x.float()
    return separable(x, *(_gaussian(side, sigma, reach, border, x.device) for side in x.shape[-2:]))


@lru_cache(32)
def _gaussian(side: int, sigma: float, reach: int, border: str, device: torch.device) -> Filter:
    sources = np.lib.stride_tricks.sliding_window_view(bordered(side, reach, border), 2 * reach + 1)
    return Filter(sources, bell(np.arange(-reach, reach + 1), sigma), device)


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
    weights = _quantised(bell(np.arange(2 * radius + 1), sigma))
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
