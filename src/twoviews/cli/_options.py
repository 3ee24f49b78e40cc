"""Gives a command the flags that a job's options declare."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from twoviews.core.errors import InputError
from twoviews.core.options import Options, flag, is_repeatable

Command = Callable[..., None]
# The order of the panels in a command's help. Any other comes first.
_PANELS = ["Nuisance", "Correction", "Columns", "Model", "Preprocessing", "File", "Images"]
_PANELS += ["For linear and spectral", "Training runs"]


def takes(group: type[Options], *without: str) -> Callable[[Command], Command]:
    """The command receives them in its `**options`, with None for those not given, and lists as one text."""
    places = {panel: place for place, panel in enumerate(_PANELS)}
    ordered = sorted(fields(group), key=lambda each: places.get(_panel(group, each), -1))
    added = [_parameter(group, each) for each in ordered if each.name not in without]
    lists = [each.name for each in fields(group) if is_repeatable(each) and each.name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def call(**given: Any) -> None:
            command(**given | {name: ",".join(given[name] or ()) or None for name in lists})

        *own, _ = inspect.signature(command).parameters.values()
        vars(call)["__signature__"] = inspect.Signature([*own, *added])
        return call

    return decorate


def one_or_several(paths: list[Any], images: bool = False) -> Any:
    if len(paths) > 1 and images:
        raise InputError(f"Images come from one folder or file, and {len(paths):,} are given. Give their folder.")
    return paths if len(paths) > 1 else paths[0]


def _panel(group: type[Options], field: Field[Any]) -> str:
    return next(str(base.__doc__) for base in group.__mro__ if field.name in inspect.get_annotations(base))


def _parameter(group: type[Options], field: Field[Any]) -> inspect.Parameter:
    declared, name = () if is_repeatable(field) else {field.type, *get_args(field.type)}, flag(field.name)
    kind: Any = next((each for each in (str, bool, int, float, Path) if each in declared), list[str])
    flags = field.metadata["flags"] or [f"{name}/--no-{name[2:]}" if kind is bool and field.default is None else name]
    panel = _panel(group, field)
    about = {"help": field.metadata["help"], "metavar": field.metadata["metavar"], "rich_help_panel": panel}
    annotation = Annotated[kind | None, typer.Option(*flags, **about, show_default=False)]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
