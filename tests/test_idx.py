import gzip
import struct

import numpy as np
import pytest

from twoviews.core.errors import InputError
from twoviews.core.idx import read_idx

SHORTS = struct.pack(">4B2I6h", 0, 0, 0x0B, 2, 2, 3, 1, -2, 300, 4, 5, 6)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_values_are_big_endian_whatever_the_name(tmp_path, pack):
    (tmp_path / "values").write_bytes(pack(SHORTS))
    values = read_idx(tmp_path / "values")
    assert values.tolist() == [[1, -2, 300], [4, 5, 6]]
    assert values.dtype == np.int16 and values.flags.writeable


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SHORTS[:-1], "truncated: its shape .2, 3. needs 12 bytes, and it holds 11"),
        (SHORTS[:7], "truncated inside its header"),
        (gzip.compress(SHORTS, mtime=0)[:-9], "truncated or damaged"),
        (SHORTS + b"\0", "too long"),
        (b"<html>Not found</html>", "not an IDX file"),
        (b"", "not an IDX file"),
    ],
    ids=["short", "header", "gzip", "long", "html", "empty"],
)
def test_damage_is_named(tmp_path, content, message):
    (tmp_path / "values").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_idx(tmp_path / "values")


def test_mnist(data):
    assert read_idx(data / "mnist/train-labels-idx1-ubyte.gz")[:4].tolist() == [5, 0, 4, 1]
    assert read_idx(data / "mnist/t10k-images-idx3-ubyte.gz").shape == (10000, 28, 28)
