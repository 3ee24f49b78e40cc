"""The relief of water drops: Canny's edges, the distance to them, and an embossing filter.

The work is in integers, on H × W × n, where a shifted batch is still made of long runs of memory.
"""

import torch
from torch import Tensor

_UNIT, _FARTHEST = 640, 20
# The moves of the 5 × 5 chamfer metric, with their lengths of 1, 1.4 and 2.1969 pixels.
_MOVES = [(0, 1, 640), (1, 0, 640), (1, 1, 896), (1, -1, 896), (1, 2, 1406), (1, -2, 1406), (2, 1, 1406), (2, -1, 1406)]


def ripples(depth: Tensor) -> Tensor:
    """n × H × W of int16 levels to float32 levels."""
    distance = distances(edges(depth.permute(1, 2, 0).contiguous()))
    near = _around(_equalised(_box_sum(distance.float()).div_(9 * _UNIT).int()), "mirror")
    relief = (near[2][2] - near[0][0]).mul_(2).add_(near[1][1]).add_(near[1][2]).add_(near[2][1])
    relief.sub_(near[0][1]).sub_(near[1][0]).clamp_(0, 255)
    return _box_sum(relief).div_(9).round_().permute(2, 0, 1).contiguous()


def edges(levels: Tensor) -> Tensor:
    """1 on Canny's edges and 0 elsewhere: 3 × 3 Sobel, L1 magnitude, thresholds 50 and 150."""
    p = _around(levels, "edge")
    falling, rising = p[2][2] - p[0][0], p[0][2] - p[2][0]
    dx, dy = (falling + rising).add_(p[1][2] - p[1][0], alpha=2), (falling - rising).add_(p[2][1] - p[0][1], alpha=2)
    opposed = (dx ^ dy).bitwise_right_shift_(15).neg_()
    size = dx.abs_() + dy.abs_()
    wide, tall = dx.int(), dy.int().mul_(2**15)
    flat = _positive((wide * 13573).sub_(tall)).short()  # 13573 / 2¹⁵ is tan 22.5°
    steep = _positive(tall.sub_(wide, alpha=13573 + 2**16)).short()
    m = _around(size, "zero")
    # What a pixel must exceed along its gradient. On the axes, a tie with the later neighbour still counts.
    rival = torch.maximum(m[0][2], m[2][0]).mul_(opposed).add_(torch.maximum(m[0][0], m[2][2]).mul_(1 - opposed))
    rival.mul_((1 - flat).sub_(steep))
    rival.add_(torch.maximum(m[1][0], m[1][2] - 1).mul_(flat)).add_(torch.maximum(m[0][1], m[2][1] - 1).mul_(steep))
    weak = _positive(size - rival.clamp_(min=50))
    found = _positive(size.sub_(150)).mul_(weak)
    while not torch.equal(grown := _positive(_box_sum(found, "zero")).mul_(weak), found):
        found = grown
    return found


def distances(marks: Tensor) -> Tensor:
    """The chamfer distance to the nearest mark, in units of 1/640 pixel, at most 20 pixels."""
    height, width, _ = marks.shape
    distance = (1 - marks).mul_(_UNIT * _FARTHEST)
    for down, right, length in _MOVES:
        # Moves taken 1, 2, 4… at a time add up to any number of them.
        while length < _UNIT * _FARTHEST and down < height and abs(right) < width:
            first = slice(0, height - down), slice(max(0, -right), width - max(0, right))
            second = slice(down, height), slice(max(0, right), width - max(0, -right))
            moved = distance + length
            distance[first].clamp_(max=moved[second])
            distance[second].clamp_(max=moved[first])
            down, right, length = 2 * down, 2 * right, 2 * length
    return distance


def _equalised(levels: Tensor) -> Tensor:
    """Each image's histogram spread over 0 to 255, with its lowest level at 0."""
    height, width, n = levels.shape
    places = levels.add_(torch.arange(n, dtype=torch.int32, device=levels.device) * (_FARTHEST + 1)).view(-1)
    below = torch.bincount(places, minlength=n * (_FARTHEST + 1)).view(n, -1).cumsum(1)
    lowest = below.masked_fill(below == 0, height * width).amin(1, keepdim=True)
    table = (255 * (below - lowest) / (height * width - lowest).clamp_(min=1)).round_()
    return table.view(-1).index_select(0, places).view(levels.shape)


def _positive(x: Tensor) -> Tensor:
    """1 where an integer is positive, in place. Masks of bool are several times slower."""
    return x.clamp_(0, 1)


def _padded(x: Tensor, border: str) -> Tensor:
    out = x.new_zeros(x.shape[0] + 2, x.shape[1] + 2, x.shape[2])
    out[1:-1, 1:-1] = x
    if border != "zero":
        for view in (out, out.transpose(0, 1)):
            step = 2 if border == "mirror" and len(view) > 3 else 1
            view[0], view[-1] = view[step], view[-1 - step]
    return out


def _around(x: Tensor, border: str) -> list[list[Tensor]]:
    """The nine neighbours of every pixel."""
    padded = _padded(x, border)
    return [[padded[row : row + x.shape[0], column : column + x.shape[1]] for column in range(3)] for row in range(3)]


def _box_sum(x: Tensor, border: str = "mirror") -> Tensor:
    padded = _padded(x, border)
    rows = (padded[:-2] + padded[1:-1]).add_(padded[2:])
    return (rows[:, :-2] + rows[:, 1:-1]).add_(rows[:, 2:])
