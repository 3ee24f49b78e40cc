"""Fetching the pixels of chosen rows of a catalogue."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import torch
from PIL import UnidentifiedImageError
from torch import Tensor

from twoviews.core.errors import InputError
from twoviews.images.readers._catalogue import Catalogue
from twoviews.images.readers._decode import BROKEN, Header, decode, header, header_of
from twoviews.images.readers._format import Format

T = TypeVar("T")
SAMPLE_BYTES, SAMPLE_IMAGES = 2**29, 64  # a set with more than both has its format chosen from a sample


def thread_count() -> int:
    """PyTorch's number. torchrun sets that to 1, so there it is this process's share of the cores."""
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 0))
    return max(1, (os.cpu_count() or 1) // ranks) if ranks else torch.get_num_threads()


def each_readable(
    read: Callable[[int], T], rows: np.ndarray, catalogue: Catalogue, skipped: dict[str, str], ahead: int = 16
) -> Iterator[tuple[int, T]]:
    """Each row with what `read` makes of it, in order. Failures go to `skipped`."""

    def attempt(row: int) -> T | Exception:
        try:
            return read(row)
        except BROKEN as error:
            return error.with_traceback(None)

    threads = thread_count()
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(rows), ahead * threads):
            some = rows[start : start + ahead * threads].tolist()
            for row, result in zip(some, (pool.map if threads > 1 else map)(attempt, some), strict=True):
                if isinstance(result, Exception):
                    unknown = isinstance(result, UnidentifiedImageError)
                    skipped[catalogue.names[row]] = "not in a known image format" if unknown else str(result)
                else:
                    yield row, result


def headers_of(
    catalogue: Catalogue,
    rows: np.ndarray,
    skipped: dict[str, str],
    memory: int,
    every: bool = False,
    channels: int | None = None,
) -> tuple[list[Header], dict[int, np.ndarray]]:
    """The headers from which to choose a format, and up to `memory` bytes of the pixels that were decoded for them.

    Unless `every` is set, files that must be decoded are sampled, so that none is decoded twice. An array has a header
    for each image, or each short run of them.
    """
    if catalogue.arrays:
        runs = (run for a in catalogue.arrays for run in np.array_split(a, min(len(a), 128 + a.size // 2**22)))
        return [header_of(run, channels, catalogue.rules) for run in runs], {}
    headers, decoded, spent = {}, {}, 0
    scattered = np.random.RandomState(0).permutation(rows)
    for row, (found, pixels) in each_readable(
        lambda row: header(catalogue.pictures[row], channels, catalogue.rules), scattered, catalogue, skipped, 4
    ):
        headers[row] = found
        if pixels is not None and (spent := spent + pixels.nbytes) <= memory:
            decoded[row] = pixels
        if spent > SAMPLE_BYTES and len(headers) >= SAMPLE_IMAGES and not every:
            break
    return [headers[row] for row in sorted(headers)], decoded


def unskipped(catalogue: Catalogue, rows: np.ndarray, skipped: dict[str, str]) -> np.ndarray:
    return rows[[catalogue.names[row] not in skipped for row in rows]] if skipped else rows


@dataclass
class Pixels:
    """Rows of a catalogue in one format, read whenever they are asked for."""

    catalogue: Catalogue
    format: Format
    decoded: dict[int, np.ndarray] = field(default_factory=dict)  # by `headers_of`, and not yet used

    def raw(self, row: int, side: int | None = None) -> np.ndarray:
        if row in self.decoded:
            return self.decoded.pop(row)
        return decode(self.catalogue.pictures[row], side, self.catalogue.rules)

    def picture(self, row: int) -> Tensor:
        pixels = self.raw(row, max(self.format.height, self.format.width))
        return self.format.conform(pixels[None])[0]

    def empty(self, count: int) -> Tensor:
        return torch.empty(count, self.format.channels, self.format.height, self.format.width, dtype=torch.uint8)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        out, start = self.empty(len(rows)), 0
        for array in self.catalogue.arrays:
            places = np.flatnonzero((rows >= start) & (rows < start + len(array)))
            step = max(1, 2**22 // array[0].size)
            for first in range(0, len(places), step):
                some = places[first : first + step]
                out[some] = self.format.conform(np.asarray(array[rows[some] - start]))
            start += len(array)
        if not self.catalogue.arrays:
            failed: dict[str, str] = {}
            for place, (_, image) in enumerate(each_readable(self.picture, rows, self.catalogue, failed)):
                out[place] = image
            for name, reason in failed.items():
                raise InputError(f"{name} could be read at the start, and no longer can: {reason}")
        return out
