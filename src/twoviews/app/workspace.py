"""The working folder: uploads in data/, and in runs/ an ordinary run for each job, with its request beside it."""

import filecmp
import itertools
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from twoviews.app.jobs import JOBS
from twoviews.app.request import PREDICTED, Request
from twoviews.core.errors import InputError
from twoviews.core.folder import files_of
from twoviews.core.locks import SCRATCH
from twoviews.core.summary import SUMMARY, read_summary

DATA, RUNS = "data", "runs"
_NOT_IN_NAMES = re.compile(r'[\x00-\x1f\x7f<>:"|?*\ud800-\udfff]')
_LONGEST_NAME = 200  # bytes


@dataclass(frozen=True)
class Entry:
    """A finished run. One that a command put here has no request."""

    name: str
    job: str
    finished: datetime
    request: Request | None

    @property
    def path(self) -> str:
        return f"{RUNS}/{self.name}"

    @property
    def about(self) -> str:
        if self.request is None:
            return self.name
        first, *more = self.request.tables
        return Path(first).name + (f" and {len(more)} more" if more else "")


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().resolve()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in (DATA, RUNS):
            (self.folder / name).mkdir(exist_ok=True)

    @contextmanager
    def arrival(self) -> Iterator[Path]:
        """Where to write a file until it is whole. What the block does not `keep` is removed."""
        with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=self.folder / DATA) as scratch:
            yield Path(scratch) / "file"

    def keep(self, arrived: Path, name: str) -> str:
        """Move a file into data/, and return its path. If another has its name, it goes into a numbered folder."""
        for number in itertools.count(1):
            folder = self.folder / DATA / (str(number) if number > 1 else "")
            path = folder / _plain_name(name)
            if not folder.is_file() and not path.exists():
                folder.mkdir(exist_ok=True)
                arrived.rename(path)
                break
            if path.is_file() and filecmp.cmp(arrived, path, shallow=False):
                break
        return path.relative_to(self.folder).as_posix()

    def holds(self, upload: str) -> bool:
        path = (self.folder / upload).resolve()
        return path.is_relative_to((self.folder / DATA).resolve()) and path.is_file()

    def shortened(self, message: str) -> str:
        """With the uploads under the names that the user knows."""
        folder = re.escape(str(self.folder))
        return re.sub(rf"(?:{folder}[/\\]|(?<![^\s(])){DATA}[/\\](?:\d+[/\\])?", "", message)

    def new_run(self, job: str) -> Path:
        """An empty folder, such as runs/correct-3. Its request will be runs/correct-3.json."""
        for number in itertools.count(1):
            path = self.folder / RUNS / f"{job}-{number}"
            with suppress(FileExistsError):
                if not request_file(path).exists():
                    path.mkdir()
                    break
        return path

    def entries(self) -> list[Entry]:
        """The newest first."""
        found = [self._entry(path) for path in (self.folder / RUNS).glob("*")]
        return sorted(filter(None, found), key=lambda entry: entry.finished, reverse=True)

    def files_of(self, run: str) -> dict[str, Path]:
        """The files of a finished run, by their names in it. Empty if there is no such run."""
        path = next((path for path in (self.folder / RUNS).glob("*") if path.name == run), None)
        if path is None or (entry := self._entry(path)) is None:
            return {}
        names = [PREDICTED] if entry.job == "predict" else sorted(files_of(path, read_summary(path)))
        return {name: path / name for name in names if not (path / name).is_symlink()}

    def _entry(self, path: Path) -> Entry | None:
        request = None
        with suppress(InputError, OSError):
            request = Request.load(request_file(path))
        try:
            if request and request.job == "predict":
                job, last_written = "predict", path / PREDICTED
            else:
                job_of_kind = {job.kind: name for name, job in JOBS.items()}
                job, last_written = job_of_kind[read_summary(path)["kind"]], path / SUMMARY
            return Entry(path.name, job, datetime.fromtimestamp(last_written.stat().st_mtime), request)
        except (InputError, OSError, KeyError):  # unfinished, or no table's
            return None


def request_file(run: Path) -> Path:
    return run.with_name(f"{run.name}.json")


def _plain_name(name: str) -> str:
    """The last part of an uploaded name, fit for any disk. It is cut at its start, since its end gives the format."""
    name = _NOT_IN_NAMES.sub("_", re.split(r"[/\\]", name)[-1])
    return name.encode()[-_LONGEST_NAME:].decode(errors="ignore").strip(". ") or "upload"
