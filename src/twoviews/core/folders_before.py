"""Outputs that appear whole or not at all, and the file that marks a run as whole."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError

SUMMARY = "summary.json"  # of a run of any kind, and written last
SWEEP_MARK = "sweep.json"  # written first, so that the folder of a killed sweep is known for one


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


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / SUMMARY
    if not path.is_file():
        raise InputError(
            f"{folder} is not a finished run: it has no {SUMMARY}. Give the folder that `twoviews fit` or "
            "`twoviews train` wrote. If training was interrupted, the same command resumes it."
        )
    try:
        summary = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Copy it again.") from error
    if not (isinstance(summary, dict) and "kind" in summary and isinstance(summary.get("format_version"), int)):
        raise InputError(f"{path} was not written by twoviews. Give the folder of a run.")
    return summary


def is_other_work(path: Path) -> bool:
    """Whether `path` holds anything but a finished run, which even --overwrite may not replace. A sweep is many."""
    if (path / SWEEP_MARK).exists():
        return True
    try:
        if path.is_file() or (path.is_dir() and any(path.iterdir())):
            read_summary(path)
    except InputError:
        return True
    return False


def refuse_newer(path: str | Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this twoviews reads up to {newest}. Upgrade twoviews."
        )
