"""How a job says what it is doing. It is silent unless the logger "twoviews" takes INFO, as on the command line."""

import logging
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass

from twoviews.core.errors import DataWarning

LOG = logging.getLogger("twoviews")
Advance = Callable[[float], None]
Progress = Callable[[str, float], AbstractContextManager[Advance]]  # called with a description and a total
PATIENCE, LONGEST_SILENCE = 2, 60  # seconds
_Show = Callable[[str, float | None], AbstractContextManager[Advance]]
_OPEN: list[_Show] = []  # the display of the outermost stage, which those within it share


def note(text: str) -> None:
    LOG.info(text)


@contextmanager
def quietly() -> Iterator[None]:
    """For work that is done a second time, and has already said what it had to say."""
    level = LOG.level
    LOG.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            yield
    finally:
        LOG.setLevel(level)


@dataclass(eq=False)
class _Stage:
    description: str
    total: float | None
    done: float = 0

    def advance(self, amount: float) -> None:
        self.done += amount


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Advance]:
    """A stage, shown on standard error: as a bar on a terminal, and in a log as a line now and then if it lasts.

    Yields the function that advances it. Stages may lie within one another.
    """
    with ExitStack() as stack:
        if LOG.isEnabledFor(logging.INFO) and not _OPEN:
            _OPEN.append(stack.enter_context(_bars() if sys.stderr and sys.stderr.isatty() else _lines()))
            stack.callback(_OPEN.clear)
        yield stack.enter_context((_OPEN[0] if _OPEN else no_progress)(description, total))


@contextmanager
def _bars() -> Iterator[_Show]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    @contextmanager
    def show(description: str, total: float | None) -> Iterator[Advance]:
        task = bars.add_task(escape(description), total=total)
        try:
            yield lambda amount: bars.advance(task, amount)
        finally:
            bars.remove_task(task)

    with Progress(console=Console(stderr=True), transient=True) as bars:
        yield show


@contextmanager
def _lines() -> Iterator[_Show]:
    """The innermost stage is named after two seconds, and then each time half as long again has passed."""
    stages: list[_Stage] = []
    ended, start = threading.Event(), time.monotonic()

    def watch() -> None:
        while not ended.wait(min(max(PATIENCE, (time.monotonic() - start) / 2), LONGEST_SILENCE)):
            for stage in stages[-1:]:
                share = f" {stage.done / stage.total:.0%}," if stage.total and 0 < stage.done < stage.total else ""
                note(f"{stage.description}:{share} {time.monotonic() - start:.0f} s…")

    @contextmanager
    def show(description: str, total: float | None) -> Iterator[Advance]:
        stages.append(stage := _Stage(description, total))
        try:
            yield stage.advance
        finally:
            stages.remove(stage)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield show
    finally:
        ended.set()


def no_progress(description: str, total: float | None) -> AbstractContextManager[Advance]:
    return nullcontext(lambda _: None)
