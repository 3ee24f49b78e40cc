"""One writer at a time: a hidden folder that is held by a lock, on any file system."""

import errno
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from twoviews.core.errors import InputError

SCRATCH = ".twoviews-"  # starts the name of every folder in which we work
_NO_SYSTEM_LOCKS = {errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP}  # how network drives refuse them
_SYSTEM_LOCK, _MARKER = "lock", "holder"
_SECONDS_BETWEEN_TRIES = 0.05


@contextmanager
def workplace(path: Path, target: Path, *, wait: float = 0, flag: str = "--out") -> Iterator[Path]:
    """Hold the folder `path` alone, and yield an empty one inside it. What a killed writer left there is removed.

    `target` is what the work is for. If another writer still holds the folder after `wait` seconds, the error names
    the target, and the `flag` that chose it.
    """
    deadline = time.monotonic() + wait
    while (lock := _try_to_lock(path)) is None:
        if time.monotonic() >= deadline:
            remedy = f"Wait for it, or choose another {flag}."
            if (path / _MARKER).exists():  # which, unlike the system's lock, can outlive its process
                remedy += f" If none is running, delete {path}."
            raise InputError(f"Another twoviews is writing to {target}. {remedy}")
        time.sleep(_SECONDS_BETWEEN_TRIES)

    new = path / "new"
    try:
        shutil.rmtree(new, ignore_errors=True)
        new.mkdir()
        yield new
    finally:
        shutil.rmtree(new, ignore_errors=True)
        with suppress(OSError):  # Windows keeps an open file
            (path / _SYSTEM_LOCK).unlink()
        lock.release()
        with suppress(OSError):  # the next writer may be in it already
            path.rmdir()


def _try_to_lock(folder: Path) -> BaseFileLock | None:
    """The folder's lock, or None if another writer has it. Where the system has no locks, a marker file serves."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock: BaseFileLock = FileLock(folder / _SYSTEM_LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        return None
    except (FileNotFoundError, FileExistsError):  # the last writer removed the folder just as we entered it
        return None
    except OSError as error:
        if error.errno not in _NO_SYSTEM_LOCKS:
            raise
        lock = SoftFileLock(folder / _MARKER, timeout=0)
        try:
            lock.acquire()
        except (Timeout, FileNotFoundError):
            return None
    return lock
