"""Black and white for images of more than 8 bits.

White is the first of 1, 255, 1023, 4095, 16383 and 65535 that holds the whole set's values, so 12 bits stored in 16
fill the scale. A channel that fills under a quarter of that gets the range of its own values. Ranges leave out hot
pixels and lines, and marks for no data such as NaN and −9999, which come out black (white, if they lie above the
range). Past 512 MiB of pixels, a scattered sample of at least 64 files decides them. A run stores its ranges, and a
warning says when they clip a channel of new images or leave it under 8 levels. `value_range="shared"` is one range that
holds every value, and keeps the colours' balance.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from twoviews.core.errors import InputError

WHITES = (1, 255, 1023, 4095, 16383, 65535)
NO_DATA = (-999, -9999, -99999, -32767, -32768)

Range = tuple[float, float]
Ranges = Range | tuple[Range, ...]  # for all channels, or for each


def extremes(pixels: np.ndarray, without_lines: bool = True) -> np.ndarray | None:
    """Of … × C × H × W, or None for 8 bits. C × 3 × (low, high): of all values, of the real ones, and of their core.

    Real values leave out marks for no data. The core is what two neighbours both reach, as a hot pixel's do not.
    """
    if pixels.dtype == np.uint8:
        return None
    return np.array([_of_channel(plane, without_lines) for plane in np.moveaxis(pixels, -3, 0)])


def _of_channel(x: np.ndarray, without_lines: bool) -> list[Range]:
    if np.isinf(whole := _ends(x)).any():
        whole = _ends(x := np.where(np.isinf(x), np.nan, x))
    low, high = whole
    if low in NO_DATA or max(-low, high) > 1e30:
        x = np.where(np.isin(x, NO_DATA) | (abs(x) > 1e30), np.nan, x)
        low, high = _ends(x)
    if without_lines and (faulty := _faulty_lines(x, low, high)) is not None:
        x = np.where(faulty, np.nan, x)
        low, high = _ends(x)
    inner = x[(x > low) & (x < high)]
    if inner.size and (span := np.ptp(ends := _ends(inner))):
        # One value far from all others is a mark too, or a background. It stays apart, just outside the range.
        low = ends[0] - span / 8 if ends[0] - low > 8 * span else low
        high = ends[1] + span / 8 if high - ends[1] > 8 * span else high
    pairs = [(x[..., 1:], x[..., :-1]), (x[..., 1:, :], x[..., :-1, :])]
    pairs = [pair for pair in pairs if pair[0].size] or [(x, x)]
    core_low = np.fmin.reduce([np.fmin.reduce(np.maximum(*pair), axis=None) for pair in pairs])
    core_high = np.fmax.reduce([np.fmax.reduce(np.minimum(*pair), axis=None) for pair in pairs])
    return [whole, (low, high), (np.fmax(core_low, low), np.fmin(core_high, high))]


def _faulty_lines(x: np.ndarray, low: float, high: float) -> np.ndarray | None:
    """A mask of the sensor's hot or dead lines, if it has any. `low` and `high` are the least and the largest of x.

    Such a line is one pixel wide, and for a quarter of its length lies far outside what any 2 × 2 block reaches.
    """
    if min(x.shape[-2:]) < 8:
        return None
    darker, brighter = np.minimum(x[..., 1:], x[..., :-1]), np.maximum(x[..., 1:], x[..., :-1])
    top = float(np.fmax.reduce(np.minimum(darker[..., 1:, :], darker[..., :-1, :]), axis=None))
    bottom = float(np.fmin.reduce(np.maximum(brighter[..., 1:, :], brighter[..., :-1, :]), axis=None))
    margin = 2 * (top - bottom)
    if not margin > 0 or (low >= bottom - margin and high <= top + margin):
        return None
    margin = max(margin, 4 * float(np.ptp(np.nanquantile(x, [0.25, 0.75]))))  # in pure noise, blocks reach little
    far = (x > top + margin) | (x < bottom - margin)
    lines = far & ((far.mean(-1, keepdims=True) > 1 / 4) | (far.mean(-2, keepdims=True) > 1 / 4))
    return lines if lines.any() else None


def _ends(x: np.ndarray) -> Range:
    """NaN only if every value is."""
    return float(np.fmin.reduce(x, axis=None)), float(np.fmax.reduce(x, axis=None))


def usual_range(low: float, high: float) -> Range:
    """The first usual full scale that holds these values. Negative ones, or under an eighth of it, get their own."""
    if low < 0:
        return low, max(high, 0.0)
    white = next((white for white in WHITES if high <= white), high)
    return 0.0, float(high if 0 < high < white / 8 else white)


def choose_ranges(given: Any, images: Iterable[np.ndarray | None]) -> Ranges | None:
    """From each image's `extremes`. The channels share a usual range, but for those that fill under a quarter of it."""
    found = [each for each in images if each is not None]
    if given is not None and not (isinstance(given, str) and given == "shared"):
        return _checked(given)
    if not found:
        return None
    if np.isnan(ends := _ends(np.concatenate(found)[:, 0])).any():
        raise InputError("Every pixel is NaN or infinite. Check how the images were saved.")
    whole = usual_range(*ends)
    if given:
        return whole
    channels = np.bincount([len(each) for each in found]).argmax()
    own = [_robust(each) for each in np.stack([each for each in found if len(each) == channels], 1)]
    if not any(own):
        return whole
    shared = usual_range(*_ends(np.array([pair for pair in own if pair])))
    return _checked([pair if pair and 0 < np.ptp(pair) < np.ptp(shared) / 4 else shared for pair in own])


def _robust(images: np.ndarray) -> Range | None:
    """One channel's real values, as far as half a span beyond the cores of 99 in 100 images."""
    if not len(images := images[np.isfinite(images).all((1, 2))]):
        return None
    if (varied := images[:, 1, 0] < images[:, 1, 1]).any():  # a blank tile far from the rest is all one mark
        low, high = _ends(images[varied, 1])
        images = images[abs(images[:, 1, 0] - images[:, 1, 0].clip(low, high)) <= 8 * (high - low)]
    low, high = _ends(images[:, 1])
    under, over = (
        np.quantile(images[:, 2, 0], 0.01, method="lower"),
        np.quantile(images[:, 2, 1], 0.99, method="higher"),
    )
    margin = (over - under) / 2 if over > under else np.inf
    return max(low, under - margin), min(high, over + margin)


def _checked(given: Sequence[Any]) -> Ranges:
    try:
        pairs = tuple((float(low), float(high)) for low, high in np.atleast_2d(given))
    except (TypeError, ValueError):
        pairs = ()
    if not (pairs and all(-np.inf < low < high < np.inf for low, high in pairs)):
        raise InputError(
            f'value_range must be (black, white) with black < white, such a pair for each channel, or "shared". '
            f"It is {given}."
        )
    return pairs if len(set(pairs)) > 1 else pairs[0]


def for_channels(ranges: Ranges, channels: int) -> np.ndarray:
    """(black, white) × channels. An image with other channels than the ranges', as a grey one has, gets their hull."""
    pairs = np.atleast_2d(ranges)
    return (pairs if len(pairs) == channels else np.tile(_ends(pairs), (channels, 1))).T


def to_bytes(pixels: np.ndarray, ranges: Ranges | None) -> Tensor:
    """N × C × H × W. uint8 as it is; any other type with `ranges`, by default its usual one, spread over 0 to 255."""
    if pixels.dtype == np.uint8:
        return torch.from_numpy(np.require(pixels, requirements="W"))
    low, high = for_channels(ranges or usual_range(*_ends(pixels)), pixels.shape[1])[..., None, None]
    exact = np.result_type(pixels.dtype, np.float32)  # float32 would lose small differences on a large offset
    with np.errstate(over="ignore"):  # a mark for no data may be the largest float
        above = np.subtract(pixels, low, dtype=exact).astype(np.float32, copy=False)
        scaled = above * (255 / (high - low)).astype(np.float32)
    return torch.from_numpy(scaled).nan_to_num_(0).round_().clamp_(0, 255).byte()
