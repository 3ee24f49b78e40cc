"""One image file to a C × H × W array of the values that it stores, upright and without transparency.

In 8-bit files, transparency is laid on white and EXIF rotation is applied. A 16-bit PNG's alpha is dropped. Palette and
CMYK files become RGB. Colour JPEG 2000 and PNM files are only scaled to 8 bits, so 12 bits in 16 come out dark. HEIC is
not read.

Every plane of a TIFF is a channel, including those of depth or time, and a palette page is three. If its axes are
unnamed, a last axis far shorter than the others is the channels, and `channels` settles a doubt. Each file of a split
OME-TIFF is its own image.
"""

import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageOps

from twoviews.core.errors import InputError, warn
from twoviews.images.readers._ranges import extremes

Picture = Path | Image.Image

# What decoders raise on a damaged file.
DAMAGE = (OSError, ValueError, RuntimeError, SyntaxError, EOFError, LookupError, TypeError, ArithmeticError)
BROKEN = (*DAMAGE, struct.error, zlib.error, Image.DecompressionBombError)
MOST_VALUES = 2**29
_GREY = ("1", "L", "LA", "La")
_DEEP = ("I", "F", "I;16", "I;16B", "I;16L", "I;16N")


class Header(NamedTuple):
    channels: int
    height: int
    width: int
    extremes: np.ndarray | None  # None for 8 bits, which need no scaling


def channels_last(shape: Sequence[int], wanted: int | None) -> bool:
    """Whether what was read as C × H × W must be H × W × C. A TIFF can leave that in doubt."""
    return shape[0] != wanted == shape[2] > 3


def header_of(pixels: np.ndarray, channels: int | None) -> Header:
    """Of N × C × H × W. The extremes are those of the `channels`, on whichever axis they lie."""
    turned = np.moveaxis(pixels, 3, 1) if channels_last(pixels.shape[1:], channels) else pixels
    return Header(pixels.shape[1], pixels.shape[2], pixels.shape[3], extremes(turned))


def header(picture: Picture, channels: int | None) -> tuple[Header, np.ndarray | None]:
    """What `decode` would return, and its pixels if they had to be read. Those of an ordinary 8-bit file are not."""
    pixels = _beyond_pillow(picture)
    if pixels is None and isinstance(picture, Path):
        with Image.open(picture) as image:
            if image.mode not in _DEEP:
                turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                width, height = image.size[::-1] if turned else image.size
                return Header(1 if image.mode in _GREY else 3, height, width, None), None
    pixels = decode(picture) if pixels is None else pixels
    return header_of(pixels[None], channels), pixels


def decode(picture: Picture, side: int | None = None) -> np.ndarray:
    """If only `side` pixels a side are wanted, a much larger JPEG is decoded at a fraction of its size."""
    if isinstance(picture, Image.Image):
        return from_pillow(picture)
    if (pixels := _beyond_pillow(picture)) is not None:
        return pixels
    with Image.open(picture) as image:
        if side:
            image.draft(None, (2 * side, 2 * side))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return from_pillow(image)


def from_pillow(image: Image.Image) -> np.ndarray:
    """Grey stays grey, every other mode becomes RGB, and what is transparent is laid on white."""
    if image.mode not in _DEEP:
        mode = "L" if image.mode in _GREY else "RGB"
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image if image.mode == mode else image.convert(mode)
    return np.atleast_3d(np.array(image)).transpose(2, 0, 1)


def _beyond_pillow(picture: Picture) -> np.ndarray | None:
    """The pixels of the files that Pillow would cut down to one page or to their high bytes, or else None."""
    if not isinstance(picture, Path):
        return None
    if not picture.is_file():
        raise InputError("not a file, or a link that leads nowhere")
    with picture.open("rb") as file:
        start = file.read(26)
    if start[:4] == b"\x89PNG" and start[24:] in (b"\x10\x02", b"\x10\x04", b"\x10\x06"):  # 16 bits, several samples
        Image.open(picture).close()  # refuses an absurd size
        pixels = imagecodecs.png_decode(picture.read_bytes()).transpose(2, 0, 1)
        return pixels[: 3 if len(pixels) > 2 else 1]
    if start[:4] not in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        return None
    with tifffile.TiffFile(picture) as tiff:
        # Each file of a split OME-TIFF names the others, and would be read as the whole acquisition.
        alone = tiff.is_ome and tiff.series[0].is_multifile
    with tifffile.TiffFile(picture, is_ome=False if alone else None) as tiff:
        series = min(tiff.series, key=lambda each: each.keyframe.is_reduced)  # a thumbnail may come first
        page, shape = series.keyframe, dict(zip(series.axes, series.shape, strict=True))
        # Pages written one call at a time are each a series of their own.
        planes = [other for other in tiff.series if (other.shape, other.dtype) == (series.shape, series.dtype)]
        same_size = [other for other in tiff.series if _sides(other.keyframe) == _sides(page)]
        if len(same_size) > len(planes):
            warn("A TIFF has pages of several types, and only those like its first are read. Save all as one type.")
        grey = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK
        alpha = tifffile.EXTRASAMPLE.UNASSALPHA in page.extrasamples
        photograph = series.axes in ("YX", "YXS") and len(planes) == 1 and series.dtype in (np.uint8, bool)
        photograph &= series is tiff.series[0]
        # tifffile marks the last of any four channels as alpha, so in its files the mark means little.
        if photograph and (not grey or series.axes == "YX" or alpha) and not (alpha and tiff.is_shaped):
            return None
        if series.size * len(planes) > MOST_VALUES:
            raise InputError(f"more than {MOST_VALUES:,} values; cut it into tiles")
        # In ImageJ's stacks a palette only tints the measured values.
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not tiff.is_imagej:
            return np.concatenate([_colours(each.aspage()) for plane in planes for each in plane.pages if each])
        stack = np.stack([plane.asarray() for plane in planes])
        if (
            series.axes == "QYX"
            and shape["X"] < (side := min(shape["Q"], shape["Y"]))
            and shape["X"] <= max(8, side / 3)
        ):
            # An H × W × C array saved without naming its axes, which the file holds as H pages of W × C.
            return np.moveaxis(stack, -1, 1).reshape(-1, shape["Q"], shape["Y"])
        stack = np.moveaxis(stack, (1 + series.axes.index("Y"), 1 + series.axes.index("X")), (-2, -1))
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and stack.dtype.kind == "u":
            stack = 2**page.bitspersample - 1 - stack
        stack = stack.reshape(-1, shape["Y"], shape["X"])
        opaque = alpha and (stack[-1] == 2**page.bitspersample - 1).all()
        return stack[:-1] if opaque else stack


def _sides(page: Any) -> tuple[int, int]:
    return page.imagelength, page.imagewidth


def _colours(page: Any) -> np.ndarray:
    palette = page.colormap >> (8 if page.colormap.max() > 255 else 0)
    return palette.astype(np.uint8)[:, page.asarray().astype(np.uint16)]
