"""Outputs that appear whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from twoviews.errors import InputError


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Stop before any work is done if writing to `path` would destroy something. An empty folder is nothing."""
    if not overwrite and path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} already exists. Choose another --out, or add --overwrite to replace it.")


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path of the same name. What the block writes there, file or folder, then replaces `path`."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".twoviews-") as scratch:
        new = Path(scratch, path.name)
        yield new
        if new.is_dir() and path.is_dir():
            path.rename(Path(scratch, f"{path.name}.old"))
        elif path.is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file to write.")
        new.replace(path)
