"""How a job says what it is doing. It is silent unless the logger "twoviews" takes INFO, as on the command line."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

LOG = logging.getLogger("twoviews")
Advance = Callable[[float], None]
Progress = Callable[[str, float], AbstractContextManager[Advance]]  # called with a description and a total


def note(text: str) -> None:
    LOG.info(text)


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Advance]:
    """A bar with the time left, on standard error if that is a terminal. Yields the function that advances it."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    shown = console.is_terminal and LOG.isEnabledFor(logging.INFO)
    with Progress(console=console, transient=True, disable=not shown) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda amount: bar.advance(task, amount)


def no_progress(description: str, total: float) -> AbstractContextManager[Advance]:
    return nullcontext(lambda _: None)
