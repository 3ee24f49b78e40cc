"""Single files that appear whole or not at all."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from twoviews.core.errors import InputError

SCRATCH = ".twoviews-"  # starts the name of every folder in which we work


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Stop before any work is done if writing the file `path` would destroy something."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another --out, or add --overwrite to replace it.")


@contextmanager
def workplace(path: Path, wait: bool) -> Iterator[Path]:
    """Hold the folder `path` alone, and yield an empty one inside it. What a killed writer left there is removed."""
    try:
        with FileLock(path / "lock", timeout=-1 if wait else 0):
            try:
                shutil.rmtree(path / "new", ignore_errors=True)
                (path / "new").mkdir()
                yield path / "new"
            finally:
                shutil.rmtree(path / "new", ignore_errors=True)
                with suppress(OSError):  # Windows keeps an open file
                    (path / "lock").unlink()
    finally:
        with suppress(OSError):
            path.rmdir()


@contextmanager
def atomic(path: str | Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a scratch path of the same name. The file that the block writes there then becomes `path`."""
    path = Path(path).resolve()
    with workplace(path.with_name(SCRATCH + hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]), True) as new:
        refuse_existing(path, overwrite)
        yield new / path.name
        with (new / path.name).open("r+b") as file:
            os.fsync(file.fileno())
        (new / path.name).replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as new:
        new.write_text(text, encoding="utf-8", errors="replace")


def refuse_newer(path: str | Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this twoviews reads up to {newest}. Upgrade twoviews."
        )


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
