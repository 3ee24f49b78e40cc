"""Fetching the pixels of chosen rows of a catalogue."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from PIL import UnidentifiedImageError
from torch import Tensor

from twoviews.core.errors import InputError
from twoviews.images.readers._catalogue import Catalogue
from twoviews.images.readers._decode import BROKEN, Header, decode, extremes, header
from twoviews.images.readers._format import Format

T = TypeVar("T")


def each_readable(
    read: Callable[[int], T], rows: np.ndarray, catalogue: Catalogue, skipped: dict[str, str], ahead: int = 16
) -> Iterator[tuple[int, T]]:
    """Each row with what `read` makes of it, in order, on PyTorch's number of threads. Failures go to `skipped`."""

    def attempt(row: int) -> T | Exception:
        try:
            return read(row)
        except BROKEN as error:
            return error.with_traceback(None)

    threads = torch.get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(rows), ahead * threads):
            some = rows[start : start + ahead * threads].tolist()
            for row, result in zip(some, (pool.map if threads > 1 else map)(attempt, some), strict=True):
                if isinstance(result, Exception):
                    unknown = isinstance(result, UnidentifiedImageError)
                    skipped[catalogue.names[row]] = "not in a known image format" if unknown else str(result)
                else:
                    yield row, result


def headers_of(catalogue: Catalogue, rows: np.ndarray, skipped: dict[str, str]) -> dict[int, Header]:
    """The headers of the readable rows among `rows`. For arrays, one for each array, since all its rows are alike."""
    if catalogue.arrays:
        return dict(enumerate(Header(a.shape[1], a.shape[2], a.shape[3], extremes(a)) for a in catalogue.arrays))
    return dict(each_readable(lambda row: header(catalogue.pictures[row]), rows, catalogue, skipped))


@dataclass
class Pixels:
    """Rows of a catalogue in one format, read whenever they are asked for."""

    catalogue: Catalogue
    format: Format

    def picture(self, row: int) -> Tensor:
        pixels = decode(self.catalogue.pictures[row], max(self.format.height, self.format.width))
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
