"""What the library raises and warns when the cause lies in the caller's data or settings.

A message is written once, with the command line's flags. An option has one name everywhere, so in Python the same
message shows `--batch-key` as `batch_key`.
"""

import difflib
import importlib
import importlib.metadata
import importlib.util
import re
import shlex
import sys
import warnings
from collections.abc import Iterable
from contextvars import ContextVar
from types import ModuleType
from typing import Any

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
_SWITCHES = {"overwrite", "transpose", "counts", "pretrained", "corrected", "flag_unusual", "dry_run", "use_label"}
# Quoted text is the user's own, or a whole command, and stays as it is.
_FLAG = re.compile(r"""`[^`]*`|(?<!\w)'[^']*'|"[^"]*"|(?<![^\s(])(?:--set (\S*\w)|--([a-z][a-z-]*)( \d+\b)?|-k\b)""")


def _as_argument(found: re.Match[str]) -> str:
    assignment, flag, number = found.groups()
    if not found[0].startswith("-"):
        return found[0]
    name = (flag or "components").replace("-", "_")
    if name.startswith("no_") and not number:
        return f"`{name[3:]}=False`"
    value = f"={number.strip()}" if number else "=True" if name in _SWITCHES else ""
    return f"`{assignment or name + value}`"


class _Message(Exception):
    def __str__(self) -> str:
        return super().__str__() if ON_COMMAND_LINE.get() else _FLAG.sub(_as_argument, super().__str__())


class InputError(_Message, ValueError):
    """A mistake in the data or the settings. The message gives the cause and the remedy.

    >>> import twoviews as tv
    >>> try:
    ...     tv.fit(tv.simulate.spectra(), replicates="samlpe")
    ... except tv.InputError as error:
    ...     print(error)
    There is no column 'samlpe'. Did you mean 'sample'?
    """


class Question(InputError):
    """A doubt that only the user can settle. The message names the options, and the app shows the answers as buttons.

    `question` is in the user's words, and `answers` has the options that each answer gives.

    >>> from twoviews.core.errors import Question
    >>> doubt = Question("Give --scale raw or --scale log.", "Are these logarithms?", {"Yes": {"scale": "log"}})
    >>> doubt.answers["Yes"]
    {'scale': 'log'}
    """

    def __init__(self, message: str, question: str = "", answers: dict[str, dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.question, self.answers = question, answers or {}


class DataWarning(_Message, UserWarning):
    """The result stands, but something in the data deserves a look.

    >>> import warnings
    >>> import twoviews as tv
    >>> wheat = tv.simulate.spectra()
    >>> wheat.loc[1, "sample"] = "s0-001"
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always", tv.DataWarning)  # or "error" to stop at one, or "ignore"
    ...     run = tv.fit(wheat, replicates="sample", features="1100:2500", diagnose=False)
    >>> print(caught[0].message)
    Column 'sample' has values that differ only in spelling, and count as different: 'S0-001', 's0-001'.
    """


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)


def near_misses(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a mistyped one, or else the first few."""
    names = list(known)
    by_folded = {other.casefold(): other for other in names}
    near = [by_folded[match] for match in difflib.get_close_matches(name.casefold(), by_folded)]
    return f"Did you mean {' or '.join(map(repr, near))}?" if near else f"There are: {listing(names)}."


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names joined by commas, with the middle left out if there are more than `most`, and of any very long one."""
    words = [str(name) for name in names]
    if len(words) > most:
        words = [*words[: most - 2], "…", words[-1]]
    return ", ".join(word if len(word) <= 100 else f"{word[:30]}…{word[-30:]}" for word in words)


def require(module: str, extra: str) -> ModuleType:
    """Import a module of an optional extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"This needs {error.name}, which is not installed. {_how_to_install(extra)}") from error


def _how_to_install(extra: str) -> str:
    """A command for this very Python and its shell. It names the extra's packages, as twoviews is in no index."""
    requirements = [text.partition(";") for text in importlib.metadata.requires("twoviews") or ()]
    packages = [package.strip() for package, _, marker in requirements if re.search(f"['\"]{extra}['\"]", marker)]
    if importlib.util.find_spec("pip"):
        words = [sys.executable, "-m", "pip", "install", *packages]
    else:  # the environments that uv makes have no pip
        words = ["uv", "pip", "install", "-p", sys.executable, *packages]
    if sys.platform != "win32":
        return f"Run: {shlex.join(words)}"
    command = " ".join(word if re.fullmatch(r"[\w.:\\-]+", word) else f'"{word}"' for word in words)
    return f"Run (in PowerShell, after an &): {command}" if command.startswith('"') else f"Run: {command}"
