"""The IDX format of MNIST and its relatives: a type code, a shape, then big-endian values."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from twoviews.core.errors import InputError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: "i2", 0x0C: "i4", 0x0D: "f4", 0x0E: "f8"}


def read_idx(path: str | Path) -> np.ndarray:
    """The array in an IDX file, plain or gzipped, in the machine's byte order."""
    content = Path(path).read_bytes()
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path} is truncated or damaged ({error}). Copy or download it again.") from error
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in _TYPES or content[3] == 0:
        raise InputError(f"{path} is not an IDX file: it does not begin with two zero bytes, a type code and a rank.")
    dtype, start = np.dtype(_TYPES[content[2]]), 4 + 4 * content[3]
    if len(content) < start:
        raise InputError(f"{path} is truncated inside its header. Copy or download it again.")
    shape = tuple(np.frombuffer(content, ">u4", content[3], 4).tolist())
    expected, found = math.prod(shape) * dtype.itemsize, len(content) - start
    if found != expected:
        fault = "is truncated" if found < expected else "is too long"
        raise InputError(
            f"{path} {fault}: its shape {shape} needs {expected:,} bytes, and it holds {found:,}. "
            "Copy or download it again."
        )
    return np.frombuffer(content, dtype.newbyteorder(">"), offset=start).astype(dtype).reshape(shape)
