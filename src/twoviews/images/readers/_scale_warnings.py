"""Warnings for images that lose much on their way to 8 bits."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from twoviews.core.errors import listing, warn
from twoviews.images.readers._decode import Header
from twoviews.images.readers._ranges import Ranges, for_channels

FEWEST_LEVELS = 8


def report_scale(sample: Tensor, ranges: Ranges, given: object, headers: Sequence[Header], where: str) -> None:
    """Warn if the ranges leave a channel nearly flat, or if those that were `given` clip it or do not apply."""
    levels, pairs = sample.numpy(), np.atleast_2d(ranges)
    span, chosen = listing(f"{low:g} to {high:g}" for low, high in pairs), given is None or isinstance(given, str)
    when = "" if chosen else " (for a run, when it is trained)"
    channels = list(_channels(headers, ranges))
    if chosen and np.mean(levels >= 16) < 1e-3:
        warn(
            f"The images in {where} come out nearly black, because a few bright pixels set their range to {span}. "
            "Remove those pixels, or give a narrower value_range."
        )
    elif flat := [text for number, *channel in channels if (text := _flat(number, *channel))]:
        remedy = "Remove any bright specks" if given is None else "Rescale them"
        warn(
            f"Most images in {where} keep fewer than {FEWEST_LEVELS} of 256 levels in {listing(flat, 4)}. "
            f"{remedy}, or give a narrower value_range{when}."
        )
    if (len(pairs) > 1 or pairs[0, 0]) and (plain := sum(each.extremes is None for each in headers)):
        warn(
            f"{'The' if plain == len(headers) else 'Some'} images in {where} have 8 bits, so they are read as they "
            f"are, and not with the range {span}. Unless they were scaled by it, give the originals."
        )
    for end, colour in enumerate([] if chosen else ["black", "white"]):
        share, sign = np.mean(levels == 255 * end, (0, 2, 3)).max(), 2 * end - 1
        reach, regions = [], False
        for _, extremes, own in channels:
            real, core = (sign * (extremes[:, kind, end] - own[end]) for kind in (1, 2))
            reach += extremes[real > 0, 1, end].tolist()
            regions |= np.mean(core > np.ptp(own) / 4) > 0.1  # such as cells, which cover little of the field
        if reach and (share > 0.05 or regions):
            part = f"about {share:.0%} of a channel's values" if share > 0.05 else "parts of over a tenth of them"
            warn(
                f"The images in {where} reach {(min, max)[end](reach):g}, but are read with the range {span}, which "
                f"clips {part} to {colour}. Rescale them, or give a wider value_range{when}."
            )


def _channels(headers: Sequence[Header], ranges: Ranges) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each channel's number, its images' `extremes` and its range. Blank tiles count only if there is nothing else."""
    found = [each.extremes for each in headers if each.extremes is not None]
    for count in sorted({len(each) for each in found}):
        alike = np.stack([each for each in found if len(each) == count], 1)
        for number, (images, own) in enumerate(zip(alike, for_channels(ranges, count).T, strict=True), 1):
            varied = images[:, 1, 0] < images[:, 1, 1]
            yield number, images[varied] if varied.any() else images, own


def _flat(number: int, extremes: np.ndarray, own: np.ndarray) -> str:
    """Describes a channel if the cores of nine images in ten vary by less than FEWEST_LEVELS."""
    cores = extremes[extremes[:, 2, 0] < extremes[:, 2, 1], 2]
    narrow = cores[np.ptp(cores, axis=1) < np.ptp(own) * FEWEST_LEVELS / 255]
    if not len(cores) or len(narrow) < 0.9 * len(cores):
        return ""
    return f"channel {number} (values of {narrow.min():g} to {narrow.max():g}, range {own[0]:g} to {own[1]:g})"
