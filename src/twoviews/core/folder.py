"""The folder of a run. Nothing else in the package creates, replaces or deletes one.

A finished run lists its files in its summary. An unfinished one lists them in a journal, before it writes them.
"""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from twoviews.core.errors import InputError, listing
from twoviews.core.figures import unpack_figures
from twoviews.core.files import existing_paths, is_within, write_text
from twoviews.core.locks import SCRATCH, workplace
from twoviews.core.storage import read_header
from twoviews.core.summary import (
    CHECKPOINT,
    COPY_SUMMARY,
    EMBEDDING,
    JOURNAL,
    KIND_AT_WORK,
    MODEL,
    REPORT,
    SUMMARY,
    SWEEP_MARK,
    read_summary,
)

_WITHOUT_MODEL = {"advice": "earlier advice", "copy": "a copy that lists its files", "demo": "an earlier demo"}
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")
# What the runs of each kind hold, for summaries that do not list their files.
_UNLISTED = {
    "table": (MODEL, REPORT, EMBEDDING),
    "frozen": (MODEL, REPORT, EMBEDDING, "projection.safetensors"),
    "deep": (MODEL, REPORT, CHECKPOINT, "metrics.csv", "tensorboard/events.out.tfevents.*"),
    "advice": (REPORT,),
    "study": (REPORT,),
}
_PICTURES = [f"{a}_{b}.png" for a in ("gaps", "phases") for b in ("mnist", "fashion_mnist", "kmnist", "pbmc_facs")]
_UNLISTED_BY_STUDY = {
    "linear": ("gaps.csv", "thresholds.csv", "phases.csv", *_PICTURES),
    "spectral": tuple(f"{name}.{end}" for name in ("graph", "training", "bound", "samples") for end in ("csv", "png")),
}


class RunFolder:
    """Claims a folder against other writers, and puts a whole run in it. Files that are not a run's are never touched.

        with RunFolder(out, "table", overwrite=overwrite, inputs=[data]) as folder:
            model.save(folder.new / MODEL)
            folder.finish(summary)

    Entering refuses what it can before any work is done: a folder that holds one of `inputs` as a file of its run, or
    one of `names` as a file of the user's. With `resume`, a run of the same kind is continued rather than refused.
    """

    def __init__(
        self,
        path: str | Path,
        kind: str,
        *,
        overwrite: bool = False,
        resume: bool = False,
        inputs: Iterable[object] = (),
        names: Iterable[str] = (),
        flag: str = "--out",
    ) -> None:
        self.path, self.kind, self.overwrite, self.resume = Path(path), kind, overwrite, resume
        self._inputs = existing_paths(inputs)
        self._names, self._summary = list(names), COPY_SUMMARY if kind == "copy" else SUMMARY
        self._flag, self._another = flag, f"another {flag}"
        self.summary: dict[str, Any] = {}  # of the finished run that is there
        self.files: set[str] = set()  # that run's, or an unfinished one's

    def __enter__(self) -> Self:
        nearest = next(path for path in (self.path, *self.path.absolute().parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"{nearest} is not a folder that you can write in. Choose {self._another}.")
        with ExitStack() as stack:
            for folder in reversed([self.path, *self.path.parents]):
                if not folder.exists():
                    stack.callback(_remove_if_empty, folder)
            kind_at_work = self.path / KIND_AT_WORK
            self.new = stack.enter_context(workplace(kind_at_work.parent, self.path, flag=self._flag))
            stack.callback(kind_at_work.unlink, missing_ok=True)
            kind_at_work.write_text(self.kind, encoding="utf-8")
            self.inspect()
            self._release = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._release.close()

    def inspect(self) -> None:
        """Read what is there, and refuse what entering would. Alone, as for a dry run, this claims nothing."""
        if not self.path.exists():
            return
        earlier = _WITHOUT_MODEL.get(self.kind, "an earlier run")
        kind, other = None, InputError(f"{self.path} exists, and is not {earlier}. Choose {self._another}.")
        if (self.path / self._summary).exists():
            try:
                self.summary = read_summary(self.path, self._summary)
            except InputError as error:
                raise InputError(f"{other} ({error})") from error
            kind, self.files = self.summary["kind"], files_of(self.path, self.summary)
        if (self.path / JOURNAL).exists():
            journal = json.loads((self.path / JOURNAL).read_text(encoding="utf-8"))
            kind, self.files = kind or journal["kind"], self.files | _inside(self.path, journal["files"])
        if kind is None and (self.path / CHECKPOINT).is_file() and "step" in read_header(self.path / CHECKPOINT):
            kind, self.files = "deep", files_of(self.path, {"kind": "deep"})  # stopped, and of a format with no journal
        if kind in (None, "sweep") and (self.path / SWEEP_MARK).exists():
            kind, self.files = read_summary(self.path, SWEEP_MARK)["kind"], self.files | {SWEEP_MARK}
        if kind != self.kind and self.kind in _WITHOUT_MODEL and self.files:  # these are no reason to lose a model
            raise other
        if kind is None and any(not (name.startswith(SCRATCH) or name in _LITTER) for name in os.listdir(self.path)):
            raise other
        if kind not in (None, self.kind) and {kind, self.kind} & {"sweep"}:
            raise InputError(f"{self.path} holds a run of another kind ({kind}), which stays. Choose {self._another}.")
        if self.files and not (self.overwrite or (self.resume and kind == self.kind)):
            raise InputError(f"{self.path} already exists. Choose {self._another}, or add --overwrite to replace it.")
        self._refuse_inputs()
        self._refuse_others(self._names)

    def _refuse_inputs(self) -> None:
        """The run that would be replaced must hold no input, be that one file or a folder such as a copy of images."""
        for source in self._inputs:
            if source.is_dir() and not is_within(source, self.path):
                continue  # a run may lie in the folder of its data
            for name in sorted(self.files):
                if is_within(self.path / name, source):
                    raise InputError(f"Writing to {self.path} would destroy its input {name}. Choose {self._another}.")

    def _refuse_others(self, names: Iterable[str]) -> None:
        if taken := sorted(name for name in set(names) - self.files if os.path.lexists(self.path / name)):
            raise InputError(
                f"{self.path} holds {listing(taken)}, which twoviews did not write. "
                f"Move that, or choose {self._another}."
            )

    def record(self, *names: str) -> None:
        """Take these files as the run's, before they are written in place: checkpoints and logs."""
        self._refuse_others(names)
        self.files |= set(names)
        journal = {"format_version": 1, "kind": self.kind, "files": sorted(self.files)}
        write_text(self.path / JOURNAL, json.dumps(journal))

    def clear(self) -> None:
        """Remove the run that is here, so that one which is written in place can start."""
        self._replace([], [])
        self.summary, self.files = {}, set()
        (self.path / JOURNAL).unlink()

    def finish(self, summary: dict[str, Any], keep: Iterable[str] = ()) -> dict[str, Any]:
        """Put the files under `new` in place of the run's, except those to `keep`. Returns the summary as stored."""
        (self.new / self._summary).unlink(missing_ok=True)
        unpack_figures(self.new)
        staged = sorted(path.relative_to(self.new).as_posix() for path in self.new.rglob("*") if path.is_file())
        keep = {name for name in keep if (self.path / name).exists()}
        text = json.dumps(summary | {"files": sorted({*staged, *keep})}, indent=2, allow_nan=False)
        (self.new / self._summary).write_text(text + "\n", encoding="utf-8")
        self._replace([*staged, self._summary], keep - set(staged))
        (self.path / JOURNAL).unlink()
        self.summary, self.files = json.loads(text), {*staged, *keep, self._summary}
        return self.summary

    def _replace(self, staged: list[str], keep: Iterable[str]) -> None:
        """The summary goes first and comes last, so no mixture looks finished. If a move fails, all are undone."""
        old = sorted(self.files - set(keep), key=lambda name: name != self._summary)
        moves = [(self.path / name, self.new / SCRATCH / name) for name in old if (self.path / name).is_file()]
        moves += [(self.new / name, self.path / name) for name in staged]
        self.record(*staged)
        with ExitStack() as undo:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
                undo.callback(target.replace, source)
            undo.pop_all()
        shutil.rmtree(self.new / SCRATCH, ignore_errors=True)
        for folder in sorted({parent for name in old for parent in Path(name).parents[:-1]}, reverse=True):
            _remove_if_empty(self.path / folder)


def files_of(folder: Path, summary: dict[str, Any]) -> set[str]:
    """The files of the finished run in `folder`."""
    kind, unlisted = summary["kind"], tuple[str, ...]()
    if "files" not in summary:
        unlisted = _UNLISTED.get(kind, ()) + _UNLISTED_BY_STUDY.get(summary.get("study", ""), ())
    elif kind == "sweep":  # whose list may hold only the tables and the figures
        unlisted = (REPORT, SWEEP_MARK)
    found = [path.relative_to(folder).as_posix() for pattern in unlisted for path in folder.glob(pattern)]
    return _inside(folder, [COPY_SUMMARY if kind == "copy" else SUMMARY, *summary.get("files", ()), *found])


def _inside(folder: Path, names: Iterable[str]) -> set[str]:
    """A list of files comes from the disk, so it is trusted only within its own folder."""
    root = folder.resolve()
    return {name for name in names if (root / name).parent.resolve().is_relative_to(root) and (root / name).is_file()}


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
