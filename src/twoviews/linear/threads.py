"""NumPy's and SciPy's wheels each bring a BLAS whose idle threads spin, so alternating calls fight over the cores."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import scipy.linalg  # noqa: F401  loads its BLAS
from threadpoolctl import ThreadpoolController


@cache
def _scipys_own() -> ThreadpoolController:
    blas = ThreadpoolController().select(user_api="blas")
    paths = [library["filepath"] for library in blas.info()]
    return blas.select(filepath=[path for path in paths if Path(path).parent.name == "scipy.libs"])


@contextmanager
def one_pool() -> Iterator[None]:
    """Leave the cores to NumPy's products. On two cores this more than halves the time of a diagnosis."""
    with _scipys_own().limit(limits=1):
        yield
