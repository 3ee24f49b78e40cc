"""How an option is declared: once, for Python and for the command line, under one name.

A job's options are a dataclass that inherits the groups it takes. Nothing heavy is imported here.
"""

import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from twoviews.core.errors import InputError, near_misses
from twoviews.core.private import shareable_path, shareable_settings
from twoviews.core.summary import plain

Listed = str | Sequence[str]  # as a job takes it: a list, or one text with commas
Names = tuple[str, ...]  # and as its options hold it
_FRAME = "a frame"  # stands for one in a summary
_JOINED = ("COL=VALUE", "FIRST:LAST")  # lists that stay one text, since their names and values may hold commas
_ALIASES = {"k": "components", "layer": "sheet"}


def option(default: Any, text: str, metavar: str | None = None, *flags: str, least: int | None = None) -> Any:
    """A field with its help. `flags` replace the one that its name gives, and `least` makes it a whole number."""
    return field(default=default, metadata={"help": text, "metavar": metavar, "flags": flags, "least": least})


def flag(name: str) -> str:
    return {"components": "-k", "assignments": "--set"}.get(name, f"--{name.replace('_', '-')}")


@dataclass(frozen=True, kw_only=True)
class Options:
    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """From a job's keyword arguments. None stands for the default, and a column's number for its name."""
        declared = {each.name: each for each in fields(cls)}
        values = {}
        for name, value in given.items():
            name = _ALIASES.get(name, name)
            if name not in declared:
                raise InputError(f"There is no option {name!r} here. {near_misses(name, declared)}")
            if value is not None:
                values[name] = _checked(declared[name], value)
        return cls(**values)

    def __post_init__(self) -> None:
        """Each group checks its own options, and calls this."""

    def given(self, group: type["Options"] | None = None) -> dict[str, Any]:
        """The options that are not at their defaults, of all or of one group."""
        pairs = [(each, getattr(self, each.name)) for each in fields(group or self)]
        return {each.name: value for each, value in pairs if hasattr(value, "iloc") or value != each.default}

    def config(self) -> dict[str, Any]:
        """All of them in JSON's types. An object, such as an augmentation, is its repr."""
        lists = {name: list(map(str, value)) for name, value in vars(self).items() if isinstance(value, tuple)}
        return plain(vars(self) | lists | {name: _FRAME for name, it in vars(self).items() if hasattr(it, "iloc")})

    def command(self, job: str, data: Any, *more: str) -> str:
        """The shell command that runs a job on these files with these options, followed by `more` words."""
        return _command(job, data if isinstance(data, list | tuple) else [data], self._given_config(), *more)

    def repeat(self, job: str, data: Any) -> list[str]:
        """The command and the Python that run the job again, in the folder of the files whose paths were absolute.

        There is no command if anything was in memory.
        """
        paths = shareable_path(data if isinstance(data, list | tuple) else [data])
        stored = all(isinstance(path, str | Path) for path in paths)
        given = shareable_settings(self._given_config())
        first = repr(plain(paths if len(paths) > 1 else paths[0])) if stored else "data"
        arguments = [first, *(f"{name}={name if value == _FRAME else repr(value)}" for name, value in given.items())]
        python = f"import twoviews as tv\n\nrun = tv.{job}({', '.join(arguments)})"
        in_shell = stored and _FRAME not in given.values()
        return [_command(job, paths, given, "--out", "again"), python] if in_shell else [python]

    def _given_config(self) -> dict[str, Any]:
        return {name: value for name, value in self.config().items() if name in self.given()}


def keywords(arguments: dict[str, Any]) -> dict[str, Any]:
    """A job's options, from the `locals()` of its first line."""
    return {name: value for name, value in arguments.items() if name not in ("data", "out", "overwrite")}


def is_repeatable(declared: Field[Any]) -> bool:
    """Whether the option may be given several times, or as a list, and all of its values then count."""
    return declared.default == () or declared.metadata["metavar"] in _JOINED


def split_conditions(text: str) -> list[tuple[str, str]]:
    """The column and the value or values of each condition in kind=qc,pool,type=check."""
    conditions = (part.partition("=") for part in re.split(r",(?=[^,=]+=)", text))
    return [(column.strip(), values.strip()) for column, _, values in conditions]


def _command(job: str, paths: Sequence[Any], given: dict[str, Any], *more: str) -> str:
    words = ["twoviews", job, *map(str, paths)]
    for name, value in given.items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        else:
            words += [flag(name), ",".join(map(str, value)) if isinstance(value, list) else str(value)]
    return shlex.join([*words, *more])


def _checked(declared: Field[Any], value: Any) -> Any:
    """A value that was given, in the form that the field holds."""
    name, least, metavar = flag(declared.name), declared.metadata["least"], declared.metadata["metavar"]
    if getattr(value, "ndim", 0) and declared.name != "metadata":
        if not (is_repeatable(declared) and _holds_names(value)):
            raise InputError(f"{name} names a column. Put these values in the table, and give their name.")
        value = list(value)
    if metavar in _JOINED and isinstance(value, list | tuple):
        return ",".join(map(str, value)) or None
    if metavar in ("COL", "FIRST:LAST"):
        if not isinstance(value, str | Real):
            raise InputError(f"{name} takes one text, {metavar}, not a {type(value).__name__}.")
        return str(value)
    if least is not None:
        whole = isinstance(value, Integral) and not isinstance(value, bool)
        if not whole or value < least:
            raise InputError(f"{name} must be at least {least} and whole, not {value!r}.")
    if declared.default == ():
        parts = filter(None, map(str.strip, value.split(","))) if isinstance(value, str) else value
        parts = parts if hasattr(parts, "__iter__") else [parts]
        return tuple(str(part) if isinstance(part, Real) else part for part in parts)
    return value


def _holds_names(array: Any) -> bool:
    """Whether it can be a list of names, as `frame.columns[:3]` is, and not a value for each row."""
    return not hasattr(array, "iloc") and array.ndim == 1 and len(set(array)) == len(array)


def amount(text: Any, usage: str, most: float = sys.float_info.max) -> float:
    try:
        if 0 <= (value := float(text)) <= most:
            return value
    except (TypeError, ValueError):
        pass
    raise InputError(usage)
