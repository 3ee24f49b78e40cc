"""One image file to a C × H × W array of the values that it stores, upright and without transparency.

In 8-bit files, transparency is laid on white and EXIF rotation is applied. A 16-bit PNG's alpha is dropped. Palette and
CMYK files become RGB. Colour JPEG 2000 and PNM files are only scaled to 8 bits, so 12 bits in 16 come out dark. HEIC is
not read.
"""

import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageOps

from twoviews.core.errors import InputError
from twoviews.images.readers._ranges import extremes
from twoviews.images.readers._tiff import read_tiff, read_tiff_as_stored

# How files are read. By rules 1, those of runs of formats 1 to 3, images are cropped, a TIFF's planes come as they are
# stored with all its positions, and a faulty line of the sensor counts in a channel's range.
RULES = 2


class Position(NamedTuple):
    """One of the wells or positions in a TIFF file."""

    path: Path
    number: int


class ChannelFiles(NamedTuple):
    paths: tuple[Path, ...]


Picture = Path | Image.Image | Position | ChannelFiles

# What decoders raise on a damaged file.
DAMAGE = (OSError, ValueError, RuntimeError, SyntaxError, EOFError, LookupError, TypeError, ArithmeticError)
BROKEN = (*DAMAGE, struct.error, zlib.error, Image.DecompressionBombError)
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


def header_of(pixels: np.ndarray, channels: int | None, rules: int = RULES) -> Header:
    """Of N × C × H × W. The extremes are those of the `channels`, on whichever axis they lie."""
    turned = np.moveaxis(pixels, 3, 1) if channels_last(pixels.shape[1:], channels) else pixels
    return Header(pixels.shape[1], pixels.shape[2], pixels.shape[3], extremes(turned, without_lines=rules > 1))


def header(picture: Picture, channels: int | None, rules: int = RULES) -> tuple[Header, np.ndarray | None]:
    """What `decode` would return, and its pixels if they had to be read. Those of an ordinary 8-bit file are not."""
    pixels = _beyond_pillow(picture, rules)
    if pixels is None and isinstance(picture, Path):
        with Image.open(picture) as image:
            if image.mode not in _DEEP:
                turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                width, height = image.size[::-1] if turned else image.size
                return Header(1 if image.mode in _GREY else 3, height, width, None), None
    pixels = decode(picture, rules=rules) if pixels is None else pixels
    return header_of(pixels[None], channels, rules), pixels


def decode(picture: Picture, side: int | None = None, rules: int = RULES) -> np.ndarray:
    """If only `side` pixels a side are wanted, a much larger JPEG is decoded at a fraction of its size."""
    if isinstance(picture, Image.Image):
        return from_pillow(picture)
    if isinstance(picture, ChannelFiles):
        return _joined(picture.paths)
    if isinstance(picture, Position):
        pixels = read_tiff(*picture)
        return decode(picture.path) if pixels is None else pixels
    if (pixels := _beyond_pillow(picture, rules)) is not None:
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


def _beyond_pillow(picture: Picture, rules: int) -> np.ndarray | None:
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
    return read_tiff(picture) if rules > 1 else read_tiff_as_stored(picture)


def _joined(files: Sequence[Path]) -> np.ndarray:
    channels = [decode(path) for path in files]
    if len({each.shape[1:] for each in channels}) > 1:
        raise InputError("the files of its channels differ in size")
    return np.concatenate(channels)
