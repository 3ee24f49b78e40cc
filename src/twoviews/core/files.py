"""Single files that appear whole or not at all."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from twoviews.core.errors import InputError
from twoviews.core.locks import SCRATCH, workplace

_SECONDS_TO_WAIT = 60  # for another writer of one file, as when two sweeps share their scores


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Stop before any work is done if writing the file `path` would destroy something."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another --out, or add --overwrite to replace it.")


def existing_paths(inputs: Iterable[object]) -> list[Path]:
    """Those of a job's inputs that are on the disk, resolved. Frames, arrays and None are passed over."""
    paths = [Path(each).expanduser() for each in inputs if isinstance(each, str | Path)]
    return [path.resolve() for path in paths if os.path.exists(path)]


def is_within(path: Path, other: Path) -> bool:
    """Whether the existing `path` is `other` or lies in it, through any link and in any letter case."""
    path = path.resolve()
    return any(each.samefile(other) for each in (path, *path.parents))


@contextmanager
def output_file(path: Path, inputs: Iterable[object], overwrite: bool) -> Iterator[None]:
    """Claim the file that a command's --out names, for as long as the command works on it.

    Entering refuses a file that is one of `inputs` or lies in one, that exists without `overwrite`, or that another
    command has claimed.
    """
    if path.is_file() and any(is_within(path, each) for each in existing_paths(inputs)):
        raise InputError(f"Writing to {path} would destroy the data that this command reads. Choose another --out.")
    refuse_existing(path, overwrite)
    with workplace(_scratch_beside(path.resolve(), "claim"), path):
        refuse_existing(path, overwrite)  # another command may have finished meanwhile
        yield


def _scratch_beside(path: Path, purpose: str) -> Path:
    digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]  # the name itself may be as long as names can be
    return path.with_name(f"{SCRATCH}{purpose}{digest}")


@contextmanager
def atomic(path: str | Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a scratch path of the same name. The file that the block writes there then becomes `path`."""
    path = Path(path).resolve()
    with workplace(_scratch_beside(path, ""), path, wait=_SECONDS_TO_WAIT) as new:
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
