"""How an option is declared: once, for Python and for the command line, under one name.

A job's options are a dataclass that inherits the groups it takes. Nothing heavy is imported here.
"""

import shlex
import sys
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from twoviews.core.errors import InputError, near_misses
from twoviews.core.private import shareable_path, shareable_settings
from twoviews.core.summary import plain

Names = tuple[str, ...]  # given as a list, or as one text with commas
_FRAME = "a frame"  # stands for one in a summary
_ALIASES = {"k": "components", "n_components": "components", "layer": "sheet"}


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
        declared, values = {each.name: each for each in fields(cls)}, {}
        for name, value in given.items():
            name = _ALIASES.get(name, name)
            if name not in declared:
                raise InputError(f"There is no option {name!r} here. {near_misses(name, declared)}")
            if value is None:
                continue
            if getattr(value, "ndim", 0) and name != "metadata" and not _holds_names(value, declared[name].default):
                raise InputError(f"{flag(name)} names a column. Put these values in the table, and give their name.")
            least, metavar = declared[name].metadata["least"], declared[name].metadata["metavar"]
            if metavar in ("COL", "FIRST:LAST"):
                if not isinstance(value, str | Real):
                    raise InputError(f"{flag(name)} takes one text, {metavar}, not a {type(value).__name__}.")
                value = str(value)
            whole = isinstance(value, Integral) and not isinstance(value, bool)
            if least is not None and not (whole and value >= least):
                raise InputError(f"{flag(name)} must be at least {least} and whole, not {value!r}.")
            if declared[name].default == ():
                parts = filter(None, map(str.strip, value.split(","))) if isinstance(value, str) else value
                parts = parts if hasattr(parts, "__iter__") else [parts]
                value = tuple(str(part) if isinstance(part, Real) else part for part in parts)
            values[name] = value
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

    def repeat(self, job: str, data: Any) -> list[str]:
        """The command and the Python that run the job again, in the folder of the files whose paths were absolute."""
        paths = shareable_path(data if isinstance(data, list | tuple) else [data])
        stored = all(isinstance(path, str | Path) for path in paths)
        given = {name: value for name, value in shareable_settings(self.config()).items() if name in self.given()}
        words = ["twoviews", job, *(map(str, paths) if stored else ())]
        for name, value in given.items():
            if isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            else:
                words += [flag(name), ",".join(map(str, value)) if isinstance(value, list) else str(value)]
        first = repr(plain(paths if len(paths) > 1 else paths[0])) if stored else "data"
        arguments = [first, *(f"{name}={name if value == _FRAME else repr(value)}" for name, value in given.items())]
        python = f"import twoviews as tv\n\nrun = tv.{job}({', '.join(arguments)})"
        in_shell = stored and _FRAME not in given.values()
        return [shlex.join([*words, "--out", "again"]), python] if in_shell else [python]


def _holds_names(array: Any, default: Any) -> bool:
    """Whether it can be a list of names, as `frame.columns[:3]` is, and not a value for each row."""
    return default == () and not hasattr(array, "iloc") and array.ndim == 1 and len(set(array)) == len(array)


def amount(text: Any, usage: str, most: float = sys.float_info.max) -> float:
    try:
        if 0 <= (value := float(text)) <= most:
            return value
    except (TypeError, ValueError):
        pass
    raise InputError(usage)
