"""What the readers of all formats share: their interface, the limits on size, and errors for damaged files."""

import errno
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, listing

MAX_ROWS = 50_000_000  # the non-feature columns stay in memory
MAX_COLUMNS = 1_000_000
MAX_WHOLE_BYTES = 4 * 10**9  # for what cannot be read in chunks
CHUNK_VALUES = 4_000_000
OLE_START = b"\xd0\xcf\x11\xe0"  # of the container in which old Windows programs keep their files
# In a text file, an apostrophe keeps a spreadsheet from running a cell as a formula. The group is the text after it.
ESCAPED = r"^'('*\s*[=+\-@])"

Chunk = Any  # consecutive rows, as a NumPy array or a SciPy CSR matrix
Read = Callable[[], Iterator[Chunk]]
Advance = Callable[[float], None]


@dataclass(frozen=True)
class Layout:
    r"""What a file does not always say about itself. `None` means that it is worked out from the contents.

    >>> from pathlib import Path
    >>> from twoviews.tables import Layout, read_table
    >>> _ = Path("peaks.csv").write_text("metabolite,s1,s2,s3\nalanine,5,6,-99\nserine,2,3,4\n")
    >>> table = read_table("peaks.csv", layout=Layout(transpose=True, missing=["-99"]))
    >>> table.features
    ['alanine', 'serine']
    >>> table.matrix()
    array([[ 5.,  2.],
           [ 6.,  3.],
           [nan,  4.]])
    """

    transpose: bool | None = None  # the samples are in the columns
    sheet: str | None = None  # a workbook's sheet, an npz file's array or an h5ad file's layer
    header_row: int | None = None  # counted from 1; 0 if there is no header
    decimal: str | None = None
    encoding: str | None = None
    samples: Sequence[str] = ()  # patterns for the columns that are samples, which implies `transpose`
    missing: Sequence[str] = ()  # more values that mark a missing cell: numbers, words, or patterns with *
    beside: Sequence[str] = ()  # columns that are no samples, though they may look it
    long: Sequence[str] = ()  # the columns of samples, features and values, if there is a row for each value
    quantity: str | None = None  # which to take, if the file has several for each sample


class Reader(Protocol):
    """An opened file of which only the beginning has been read."""

    columns: list[str]

    def numeric(self, among: Sequence[str]) -> list[str]:
        """Those of the columns that hold measurements."""

    def load(self, features: list[str], advance: Advance) -> tuple[pd.DataFrame, Read]:
        """The other columns whole, and a function that starts a pass over the features."""


class Spill:
    """Rows in an anonymous scratch file."""

    def __init__(self, width: int, dtype: Any = np.float64) -> None:
        self._width, self._dtype = width, np.dtype(dtype)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)  # without the flush, which a full disk fails

    def append(self, values: np.ndarray) -> None:
        with writing(f"A scratch file in {tempfile.gettempdir()} (TMPDIR)"):
            self._file.write(np.ascontiguousarray(values).data)
            self._file.flush()

    def read(self) -> Iterator[np.ndarray]:
        count = max(1, CHUNK_VALUES // self._width) * self._width
        for start in range(0, self._file.seek(0, 2), self._dtype.itemsize * count):
            self._file.seek(start)
            yield np.fromfile(self._file, self._dtype, count).reshape(-1, self._width)


def check_shape(name: object, n_rows: int, n_columns: int) -> None:
    if n_rows > MAX_ROWS:
        raise InputError(f"{name} has more than {MAX_ROWS:,} rows, which is the limit. Split it, or fit on a sample.")
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{name} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. Select fewer.")


def check_whole(name: object, size: int, limit: int | None = None) -> None:
    limit = limit or MAX_WHOLE_BYTES
    if size > limit:
        raise InputError(
            f"{name} must be read whole, and exceeds the limit of {limit / 1e9:g} GB for that. Save it with one sample "
            "a row as Parquet, CSV, npy or h5ad (dense or CSR), which are read in chunks."
        )


def check_names(name: object, columns: Sequence[str], hint: str = "") -> None:
    repeated = [column for column, count in Counter(columns).items() if count > 1]
    if repeated:
        raise InputError(f"{name} has more than one column named {listing(map(repr, repeated))}. Rename them.{hint}")


def made_unique(names: list[str]) -> tuple[list[str], list[str]]:
    """In AnnData's way, where a second TBCE becomes TBCE-1; and the names that were repeated."""
    taken, unique, last = set(names), [], dict[str, int]()
    for name in names:
        new = name
        while name in last and new in taken:
            last[name] += 1
            new = f"{name}-{last[name]}"
        last.setdefault(name, 0)
        taken.add(new)
        unique.append(new)
    return unique, [name for name, count in last.items() if count]


def unnamed(count: int) -> list[str]:
    return [f"x{j + 1}" for j in range(count)]


def as_floats(chunk: Chunk) -> Chunk:
    return chunk.astype(np.float32 if chunk.dtype == np.float32 else np.float64, copy=False)


@contextmanager
def parsing(path: Path | str, kind: str) -> Iterator[None]:
    """Name the file when a format's library fails on it. Those libraries raise errors of every type."""
    try:
        yield
    except (InputError, MemoryError, PermissionError, Warning):
        raise
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as {kind}: it is truncated, damaged or of another format ({error}). "
            "Copy or export it again."
        ) from error


@contextmanager
def writing(name: object) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:  # HDF5 raises both
        cause = str(getattr(error, "strerror", None) or error)[:300]
        may_be_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None)
        raise InputError(f"{name} cannot be written ({cause})." + " Is the disk full?" * may_be_full) from error
