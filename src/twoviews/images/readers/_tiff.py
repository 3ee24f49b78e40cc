"""TIFF files, as microscopes write them.

Every plane of an image is a channel, including those of depth or time, and a palette page is three. Named axes are
taken in ImageJ's order, whatever the file's own: time, depth, channel. If the axes are unnamed, a last axis far shorter
than the others is the channels. Each well or position of an OME or Micro-Manager file is an image of its own, and a
file that is one of several is read without the others.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from twoviews.core.errors import InputError, warn

MOST_VALUES = 2**29
_SLOWEST_FIRST = "TZCSYX"  # other axes come before these
_CHANNEL, _SLICE, _FRAME, _POSITION, _OFFSET = range(5)  # the columns of Micro-Manager's index of planes


def positions_in(path: Path) -> list[str]:
    """A name for each well or position, if the file holds several."""
    with tifffile.TiffFile(path) as tiff:
        if (index := _index_of_planes(tiff)) is not None:
            names = [f"Pos{number}" for number in np.unique(index[:, _POSITION])]
        elif tiff.is_ome and not _names_other_files(tiff):
            names = [re.sub(r"[^\w -]", "_", series.name or "") for series in _wells(tiff)]
        else:
            return []
    if not all(name.strip() for name in names) or len(set(names)) < len(names):
        names = [str(number) for number in range(1, len(names) + 1)]
    return names if len(names) > 1 else []


def read_tiff(path: Path, position: int = 0) -> np.ndarray | None:
    """C × H × W of one of the file's positions, or None for an ordinary photograph, which Pillow reads."""
    with tifffile.TiffFile(path) as tiff:
        if (index := _index_of_planes(tiff)) is not None:
            return _micro_manager_planes(tiff, index, position)
        if tiff.is_ome and not _names_other_files(tiff):
            return _planes(tiff, [_wells(tiff)[position]], by_name=True)
    with tifffile.TiffFile(path, is_ome=False) as tiff:
        return _planes(tiff, _like_the_first(tiff), by_name=True)


def read_tiff_as_stored(path: Path) -> np.ndarray | None:
    """All the planes of all positions, in the file's order, as runs of formats 1 to 3 read them."""
    with tifffile.TiffFile(path) as tiff:
        alone = tiff.is_ome and tiff.series[0].is_multifile
    with tifffile.TiffFile(path, is_ome=False if alone else None) as tiff:
        return _planes(tiff, _like_the_first(tiff), by_name=False)


def _index_of_planes(tiff: tifffile.TiffFile) -> np.ndarray | None:
    return (tiff.micromanager_metadata or {}).get("IndexMap") if tiff.is_mmstack else None


def _micro_manager_planes(tiff: tifffile.TiffFile, index: np.ndarray, position: int) -> np.ndarray:
    own = index[index[:, _POSITION] == np.unique(index[:, _POSITION])[position]]
    own = own[np.lexsort((own[:, _CHANNEL], own[:, _SLICE], own[:, _FRAME]))]
    _refuse_huge(len(own) * tiff.pages.first.size)
    pages = {page.offset: page for page in tiff.pages}
    planes = [np.atleast_3d(pages[offset].asarray()) for offset in own[:, _OFFSET].tolist()]
    return np.concatenate(planes, axis=2).transpose(2, 0, 1)


def _names_other_files(tiff: tifffile.TiffFile) -> bool:
    """Each file of a split OME-TIFF lists them all, and would be read as the whole acquisition."""
    return len(set(re.findall(r"""FileName=["'](.*?)["']""", tiff.ome_metadata or ""))) > 1


def _wells(tiff: tifffile.TiffFile) -> list[Any]:
    """The images of an OME file that have the size of the largest. Others are a slide's label or its overview."""
    largest = max(tiff.series, key=lambda series: np.prod(_sides(series.keyframe)))
    return [series for series in tiff.series if _sides(series.keyframe) == _sides(largest.keyframe)]


def _like_the_first(tiff: tifffile.TiffFile) -> list[Any]:
    """Pages that were written one call at a time are each a series of their own."""
    first = min(tiff.series, key=lambda series: series.keyframe.is_reduced)  # a thumbnail may come before it
    alike = [series for series in tiff.series if (series.shape, series.dtype) == (first.shape, first.dtype)]
    same_size = [series for series in tiff.series if _sides(series.keyframe) == _sides(first.keyframe)]
    if len(same_size) > len(alike):
        warn("A TIFF has pages of several types, and only those like its first are read. Save all as one type.")
    return alike


def _planes(tiff: tifffile.TiffFile, parts: list[Any], by_name: bool) -> np.ndarray | None:
    """The planes of these series, which share one shape."""
    series, page = parts[0], parts[0].keyframe
    shape = dict(zip(series.axes, series.shape, strict=True))
    if len(parts) == 1 and _is_photograph(tiff, series):
        return None
    _refuse_huge(series.size * len(parts))
    # In ImageJ's stacks a palette only tints the measured values.
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not tiff.is_imagej:
        return np.concatenate([_colours(each.aspage()) for part in parts for each in part.pages if each])
    stack = np.stack([part.asarray() for part in parts])
    if series.axes == "QYX" and shape["X"] < (side := min(shape["Q"], shape["Y"])) and shape["X"] <= max(8, side / 3):
        # An H × W × C array saved without naming its axes, which the file holds as H pages of W × C.
        return np.moveaxis(stack, -1, 1).reshape(-1, shape["Q"], shape["Y"])
    order = _SLOWEST_FIRST if by_name else "YX"
    axes = sorted(range(len(series.axes)), key=lambda axis: order.find(series.axes[axis]))
    stack = stack.transpose(0, *(1 + axis for axis in axes)).reshape(-1, shape["Y"], shape["X"])
    white = 2**page.bitspersample - 1
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and stack.dtype.kind == "u":
        stack = white - stack
    opaque = _has_alpha(page) and (stack[-1] == white).all()
    return stack[:-1] if opaque else stack


def _is_photograph(tiff: tifffile.TiffFile, series: Any) -> bool:
    if series is not tiff.series[0] or series.axes not in ("YX", "YXS") or series.dtype not in (np.uint8, bool):
        return False
    if _has_alpha(series.keyframe):
        return not tiff.is_shaped  # tifffile marks the last of any four channels as alpha, which then means little
    return series.axes == "YX" or series.keyframe.photometric != tifffile.PHOTOMETRIC.MINISBLACK


def _refuse_huge(values: int) -> None:
    if values > MOST_VALUES:
        raise InputError(f"more than {MOST_VALUES:,} values; cut it into tiles")


def _has_alpha(page: Any) -> bool:
    return tifffile.EXTRASAMPLE.UNASSALPHA in page.extrasamples


def _sides(page: Any) -> tuple[int, int]:
    return page.imagelength, page.imagewidth


def _colours(page: Any) -> np.ndarray:
    palette = page.colormap >> (8 if page.colormap.max() > 255 else 0)
    return palette.astype(np.uint8)[:, page.asarray().astype(np.uint16)]
