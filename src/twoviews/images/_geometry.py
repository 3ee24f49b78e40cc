"""Crop, resize, flip and blur with other parameters for each image. Each is one matrix for each image and axis."""

import numpy as np
import torch
from scipy.special import ive
from torch import Tensor

from twoviews.images._batches import send

CROP_TRIES = 10
CROP_DRAWS = 2 * CROP_TRIES + 2


def crop_boxes(
    uniform: np.ndarray, height: int, width: int, scale: tuple[float, float], ratio: tuple[float, float]
) -> np.ndarray:
    """Top, left, height and width of one box for each row of CROP_DRAWS uniform numbers.

    The first of ten tries that fits is kept, or else the largest centred box of an allowed ratio.
    """
    area = height * width * (scale[0] + (scale[1] - scale[0]) * uniform[:, :CROP_TRIES])
    aspect = ratio[0] * (ratio[1] / ratio[0]) ** uniform[:, CROP_TRIES:-2]
    h, w = np.rint(np.sqrt(area / aspect)), np.rint(np.sqrt(area * aspect))
    fits = (h >= 1) & (h <= height) & (w >= 1) & (w <= width)
    first, found = (np.arange(len(uniform)), fits.argmax(1)), fits.any(1)
    h = np.where(found, h[first], np.clip(round(width / ratio[0]), 1, height))
    w = np.where(found, w[first], np.clip(round(height * ratio[1]), 1, width))
    top = np.where(found, np.floor(uniform[:, -2] * (height - h + 1)), (height - h) // 2)
    left = np.where(found, np.floor(uniform[:, -1] * (width - w + 1)), (width - w) // 2)
    return np.stack([top, left, h, w], 1)


def resized_crop(x: Tensor, boxes: np.ndarray, flips: np.ndarray, size: tuple[int, int], cubic: bool) -> Tensor:
    """Each box resized with antialiasing, then flipped where `flips` (n × 2: vertical, horizontal) says so."""
    rows = _resampling(x, boxes[:, 0], boxes[:, 2], flips[:, 0], x.shape[2], size[0], cubic)
    columns = _resampling(x, boxes[:, 1], boxes[:, 3], flips[:, 1], x.shape[3], size[1], cubic)
    return _both_axes(x, rows, columns)


def blur(x: Tensor, sigma: np.ndarray) -> Tensor:
    """Blur by the discrete Gaussian, whose variance is σ² even where σ is well below a pixel. Edges repeat."""
    reach = int(np.ceil(3 * sigma.max())) + 1
    offsets = np.arange(-reach, reach + 1)
    weights = ive(np.arange(reach + 1), sigma[:, None] ** 2)[:, abs(offsets)]
    weights[weights < 1e-7] = 0  # their products would be subnormal, which is slow
    taps = send(weights / weights.sum(1, keepdims=True), x, x.dtype)[:, None]

    def matrix(side: int) -> Tensor:
        sources = send(np.clip(np.arange(side)[:, None] + offsets, 0, side - 1), x).expand(len(x), -1, -1)
        return x.new_zeros(len(x), side, side).scatter_add_(2, sources, taps.expand(-1, side, -1))

    rows = matrix(x.shape[2])
    return _both_axes(x, rows, rows if x.shape[2] == x.shape[3] else matrix(x.shape[3]))


def _resampling(
    like: Tensor, start: np.ndarray, length: np.ndarray, flip: np.ndarray, side: int, size: int, cubic: bool
) -> Tensor:
    """n × size × side: the weight of each source pixel in each output pixel."""
    start, length = start[:, None], length[:, None]
    source, target = np.arange(side) + 0.5, (np.arange(size) + 0.5) / size
    support = np.maximum(length / size, 1)
    centres = (start + length * np.where(flip[:, None], 1 - target, target)) / support
    # Pixels outside the box are moved far away, where the kernel is zero.
    sources = np.where((source > start) & (source < start + length), source / support, -9)
    distance = (send(centres, like, like.dtype)[:, :, None] - send(sources, like, like.dtype)[:, None]).abs_()
    if cubic:  # Keys' kernel with a = −½, as a sum of truncated powers
        near, far = (1 - distance).clamp_(min=0), (2 - distance).clamp_(min=0)
        weights = far * far * (far - 1) / 2 - near * near * (2 * near - 1)
    else:
        weights = distance.neg_().add_(1).clamp_(min=0)
    return weights.div_(weights.sum(2, keepdim=True))


def _both_axes(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    n, channels, height, width = x.shape
    x = torch.bmm(x.reshape(n, channels * height, width), columns.mT).view(n, channels, height, -1)
    return rows[:, None] @ x
