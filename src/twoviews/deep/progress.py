"""How a long job tells its caller how far it is."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Advance = Callable[[float], None]
Progress = Callable[[str, float], AbstractContextManager[Advance]]  # called with a description and a total


def no_progress(description: str, total: float) -> AbstractContextManager[Advance]:
    return nullcontext(lambda _: None)
