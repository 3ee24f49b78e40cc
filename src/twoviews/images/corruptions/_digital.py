"""Warping, pixelation and JPEG."""

from functools import lru_cache

import imagecodecs
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from twoviews.images._batches import send, transposed
from twoviews.images.corruptions import _filters
from twoviews.images.corruptions._random import Draws


def elastic_transform(x: Tensor, draws: Draws, alpha: float, sigma: float, jitter: float, side: int) -> Tensor:
    """An affine warp, then a smooth random one. The lengths are those for `side` pixels, and scale with the image."""
    height, width = x.shape[2:]
    scale = min(height, width) / side
    x = _affine(x.float(), (2 * draws.parameters(6).reshape(-1, 3, 2) - 1) * jitter * scale)
    if alpha == 0:
        return x
    uniform = draws.bits(2, height, width).bitwise_right_shift_(4).float().sub_(2047.5).mul_(1 / 8)  # within ±256
    shifts = _filters.gaussian(uniform, sigma * scale, int(3 * sigma * scale + 0.5), "symmetric")
    for axis, length in enumerate((width, height)):
        centres = send((2 * np.arange(length) + 1) / length - 1, x, x.dtype)
        shifts[:, axis].mul_(2 * alpha * scale / (256 * length)).add_(centres[:, None] if axis else centres)
    return functional.grid_sample(x, shifts.permute(0, 2, 3, 1), padding_mode="reflection", align_corners=False)


def _affine(x: Tensor, moves: np.ndarray) -> Tensor:
    """Warp so that three points about the centre move by `moves`: n × 3 × (right, down)."""
    sides = np.array([x.shape[3], x.shape[2]])
    old = sides // 2 + max(1, sides.min() // 3) * np.array([[1, 1], [1, -1], [-1, -1]])
    new = np.concatenate([old + moves, np.ones((len(x), 3, 1))], 2)
    back = np.linalg.solve(new, (2 * old / np.maximum(sides - 1, 1) - 1)[None])  # to grid_sample's [−1, 1]
    by_column, by_row, constant = back.transpose(1, 0, 2)[..., None]
    columns, rows = by_column * np.arange(sides[0]) + constant, by_row * np.arange(sides[1])
    grid = send(columns, x, x.dtype)[:, :, None] + send(rows, x, x.dtype)[..., None]
    return functional.grid_sample(x, grid.permute(0, 2, 3, 1), padding_mode="reflection", align_corners=True)


def pixelate(x: Tensor, draws: Draws, scale: float) -> Tensor:
    """Pillow's box filter: plain means, across and then down, each rounded half up."""
    (rows, row_counts, row_copies), (columns, counts, copies) = (_boxes(side, scale, x.device) for side in x.shape[2:])
    x = columns(transposed(x.float())).div_(counts).add_(0.5).floor_()
    x = _filters.truncated(rows(transposed(x)).div_(row_counts).add_(0.5))
    return x.gather(3, copies.expand(*x.shape[:3], -1)).index_select(2, row_copies)


@lru_cache(32)
def _boxes(side: int, scale: float, device: torch.device) -> tuple[_filters.Filter, Tensor, Tensor]:
    """The filter that sums each box, the boxes' sizes, and the box that each pixel copies."""
    small, centres = max(1, int(side * scale)), 2 * np.arange(side) + 1
    counts = np.bincount((centres * small - 1) // (2 * side))
    steps = np.arange(counts.max())
    sources = np.minimum((counts.cumsum() - counts)[:, None] + steps, side - 1)
    sums = _filters.Filter(sources, 1.0 * (steps < counts[:, None]), device)
    return (
        sums,
        torch.tensor(counts[:, None]).float().to(device),
        torch.tensor(centres * small // (2 * side), device=device),
    )


def jpeg_compression(x: Tensor, draws: Draws, quality: int) -> Tensor:
    """Through libjpeg, on the host."""
    pixels = transposed(_filters.whole_levels(x).cpu().flatten(2)).unflatten(1, x.shape[2:]).numpy()
    for image in pixels:
        imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(image, level=quality, subsampling="420"), out=image)
    return transposed(torch.from_numpy(pixels).flatten(1, 2)).view(x.shape).to(x.device)
