"""Crop, resize, flip and blur with other parameters for each image. Each is a few taps for each output line."""

import numpy as np
import torch
from scipy.special import ive
from torch import Tensor
from torch.nn import functional

from twoviews.images._batches import send, transposed

CROP_TRIES = 10
CROP_DRAWS = 2 * CROP_TRIES + 2

Taps = tuple[Tensor, Tensor]  # sources and weights, each n × taps × output lines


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
    rows = _resampling(x, boxes[:, 0], boxes[:, 2], flips[:, 0], size[0], cubic)
    columns = _resampling(x, boxes[:, 1], boxes[:, 3], flips[:, 1], size[1], cubic)
    return _both_axes(x, rows, columns)


def rotated(x: Tensor, angles: np.ndarray) -> Tensor:
    """Each image turned about its centre, by so many radians."""
    cos, sin, zero, aspect = np.cos(angles), np.sin(angles), np.zeros(len(x)), x.shape[2] / x.shape[3]
    turns = np.stack([cos, -sin * aspect, zero, sin / aspect, cos, zero], 1).reshape(-1, 2, 3)
    grid = functional.affine_grid(send(turns, x, x.dtype), list(x.shape), align_corners=False)
    return functional.grid_sample(x, grid, padding_mode="reflection", align_corners=False)


def blur(x: Tensor, sigma: np.ndarray) -> Tensor:
    """Blur by the discrete Gaussian, whose variance is σ² even where σ is well below a pixel. Edges repeat."""
    reach = int(np.ceil(3 * sigma.max())) + 1
    offsets = np.arange(-reach, reach + 1)
    weights = ive(np.arange(reach + 1), sigma[:, None] ** 2)[:, abs(offsets)]
    weights[weights < 1e-7] = 0  # their products would be subnormal, which is slow
    taps = send(weights / weights.sum(1, keepdims=True), x, x.dtype)[..., None]

    def along(side: int) -> Taps:
        sources = send(np.clip(offsets[:, None] + np.arange(side), 0, side - 1), x)
        return sources.expand(len(x), -1, -1), taps.expand(-1, -1, side)

    return _both_axes(x, along(x.shape[2]), along(x.shape[3]))


def _resampling(like: Tensor, start: np.ndarray, length: np.ndarray, flip: np.ndarray, size: int, cubic: bool) -> Taps:
    target, support = (np.arange(size) + 0.5) / size, np.maximum(length / size, 1)
    centres = send(length[:, None, None] * np.where(flip[:, None, None], 1 - target, target) - 0.5, like, like.dtype)
    radius = 2 if cubic else 1
    count = int(np.ceil(2 * radius * support.max()))
    first, last, width = send(np.stack([start, length - 1, support])[..., None, None], like, like.dtype)
    sources = (centres - radius * width).floor_() + torch.arange(1, count + 1, device=like.device)[:, None]
    inside = sources.clamp(min=0).clamp_(max=last)
    # Pixels outside the box are moved far away, where the kernel is zero.
    distance = (sources - centres).abs_().div_(width).add_(sources.sub_(inside).abs_(), alpha=2)
    if cubic:  # Keys' kernel with a = −½, as a sum of truncated powers
        near, far = (1 - distance).clamp_(min=0), (2 - distance).clamp_(min=0)
        weights = far * far * (far - 1) / 2 - near * near * (2 * near - 1)
    else:
        weights = distance.neg_().add_(1).clamp_(min=0)
    return inside.add_(first).long(), weights.div_(weights.sum(1, keepdim=True))


def _both_axes(x: Tensor, rows: Taps, columns: Taps) -> Tensor:
    return transposed(_mix_rows(transposed(_mix_rows(x, *rows)), *columns))


def _mix_rows(x: Tensor, sources: Tensor, weights: Tensor) -> Tensor:
    """Each output row is a weighted bag of input rows."""
    n, channels, height, width = x.shape
    planes = torch.arange(0, n * channels * height, height, device=x.device).view(n, channels, 1, 1)
    bags = (planes + sources.mT[:, None]).reshape(-1, sources.shape[1])
    weights = weights.mT[:, None].expand(-1, channels, -1, -1).reshape(bags.shape)
    out = functional.embedding_bag(bags, x.reshape(-1, width), mode="sum", per_sample_weights=weights)
    return out.view(n, channels, -1, width)
