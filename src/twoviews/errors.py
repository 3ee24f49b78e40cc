"""What the library raises and warns when the cause lies in the caller's data or settings."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """A mistake in the data or the settings. The message gives the cause and the remedy."""


class DataWarning(UserWarning):
    """The result stands, but something in the data deserves a look."""


def near_misses(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a mistyped one, or else the first few."""
    names = list(known)
    by_folded = {other.casefold(): other for other in names}
    near = [by_folded[match] for match in difflib.get_close_matches(name.casefold(), by_folded)]
    return f"Did you mean {' or '.join(map(repr, near))}?" if near else f"There are: {listing(names)}."


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names joined by commas, with the middle left out if there are more than `most`."""
    words = [str(name) for name in names]
    if len(words) > most:
        words = [*words[: most - 2], "…", words[-1]]
    return ", ".join(words)


def require(module: str, extra: str) -> ModuleType:
    """Import a module of an optional extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}, which is not installed. In the twoviews checkout, run: pip install '.[{extra}]'"
        ) from error
