"""Everything that decides a run's result, as one checked value."""

import dataclasses
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError, near_misses
from twoviews.deep.methods import find_method
from twoviews.images.views import View, height_and_width

_CHOICES = {
    "optimizer": ("muon", "adamw", "lars", "sgd"),
    "schedule": ("linear", "cosine"),
    "precision": ("auto", "float32", "bfloat16"),
}
_LEAST = {"batch_size": 2, "views": 1, "limit": 1, "max_side": 1, "channels": 1, "epochs": 0, "steps": 0, "seed": 0}
_LEAST |= {"lr_horizon": 1}
_TEXT = ("method", "preset", "backbone", "init", "corruption", "inject", "metadata", "label", "replicates")
_SHARES = ("warmup", "options.momentum", "options.mask")
_MAY_BE_ZERO = ("weight_decay", "options.invariance", "options.variance", "options.covariance", *_SHARES)
LENGTHS = ("epochs", "steps", "minutes")

Size = Any  # a side, (height, width) or None; always a pair once `presets.sized` has seen the data


@dataclass(frozen=True)
class Config:
    """None means that the value follows from the data. docs/methods.md describes each one."""

    method: str
    preset: str
    backbone: str
    optimizer: str
    lr: float
    batch_size: int  # images a step, over all ranks
    lr_horizon: int | None = None  # a run of more steps than this peaks at lr √(lr_horizon / steps)
    weight_decay: float = 0.0
    warmup: float = 0.0  # share of the steps
    schedule: str = "cosine"
    epochs: int | None = None
    steps: int | None = None
    minutes: float | None = None
    pretrained: bool = False
    init: str | None = None
    small_stem: Any = None
    size: Size = None  # at which images are read
    max_side: int | None = None
    channels: int | None = None
    value_range: tuple[float, float] | None = None
    view_size: Size = None
    feature_size: Size = None  # at which the trained backbone sees whole images
    readout: bool | None = None  # features come from every layer of a small CNN, by a closed form
    views: int | None = None  # of each image; None keeps the method's own list
    augment: dict[str, Any] = field(default_factory=dict)  # fields of View, set in every view
    options: dict[str, Any] = field(default_factory=dict)  # the method's own
    corruption: str | None = None
    inject: str | None = None
    metadata: str | None = None
    label: str | None = None
    replicates: str | None = None
    limit: int | None = None
    seed: int = 0
    precision: str = "auto"

    @classmethod
    def of(cls, flat: Mapping[str, Any]) -> "Config":
        """From names such as "lr" and "options.temperature"."""
        nested: dict[str, Any] = {"augment": {}, "options": {}}
        for name, value in flat.items():
            group, _, inner = name.rpartition(".")
            (nested[group] if group else nested)[inner] = value
        return cls(**nested)

    def flat(self) -> dict[str, Any]:
        return flatten(dataclasses.asdict(self))


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted names with underscores, and values as JSON would give them back, save that lists are tuples."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        name = name.replace("-", "_")
        if isinstance(value, Mapping):
            flat |= {f"{name}.{inner}": item for inner, item in flatten(value).items()}
        else:
            flat[name] = tuple(value) if isinstance(value, list) else str(value) if isinstance(value, Path) else value
    return flat


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return flatten(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f'{path} is not TOML in UTF-8: {error}. Write lines such as method = "byol".') from error


def parse_assignment(text: str) -> dict[str, Any]:
    """NAME=VALUE, where the value is as in TOML, or else plain text."""
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, such as options.temperature=0.1, and got {text!r}.")
    try:
        return flatten({name.strip(): tomllib.loads(f"value = {value}")["value"]})
    except tomllib.TOMLDecodeError:
        return flatten({name.strip(): value.strip()})


def parse_size(text: str) -> int | tuple[int, ...]:
    sides = text.lower().replace("×", "x").split("x")
    if len(sides) > 2 or not all(side.strip().isdecimal() for side in sides):
        raise InputError(f"--size is one side in pixels or HEIGHTxWIDTH, such as 96 or 64x128, not {text!r}.")
    return tuple(map(int, sides)) if len(sides) == 2 else int(sides[0])


def check(settings: Mapping[str, Any], method: str) -> None:
    """Refuse a flat setting of unknown name, or of the wrong type or range."""
    view = {name: value for name, value in dataclasses.asdict(View()).items() if name != "size"}
    examples = flatten({"augment": view, "options": find_method(method).options()})
    known = [field.name for field in dataclasses.fields(Config) if field.name not in ("augment", "options")]
    examples |= {"pretrained": False, "small_stem": False, "readout": False, "value_range": (0.0, 1.0)}
    examples |= dict.fromkeys(_TEXT, "") | dict.fromkeys(_LEAST, 1)
    for name, value in settings.items():
        if name not in known and name not in examples:
            raise InputError(f"There is no setting {name!r} for {method}. {near_misses(name, {*known, *examples})}")
        if name.endswith("size") and name != "batch_size":
            height_and_width(value)
        elif wanted := _fault(name, value, examples.get(name, 1.0)):
            raise InputError(f"{name} must be {wanted}, and is {value!r}.")
    if len(given := [name for name in LENGTHS if name in settings]) > 1:
        raise InputError(f"Give one length for the run, not {' and '.join(given)}.")
    View(**{name.removeprefix("augment."): value for name, value in settings.items() if name.startswith("augment.")})


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    old, new = flatten(old), flatten(new)
    return [f"{name} was {old.get(name)}, now {new.get(name)}" for name in old | new if old.get(name) != new.get(name)]


def _fault(name: str, value: Any, example: Any) -> str | None:
    """What the value should have been, if it is not like the example."""
    if name in _CHOICES:
        return None if value in _CHOICES[name] else f"one of {', '.join(_CHOICES[name])}"
    if isinstance(example, bool | str):
        return None if type(value) is type(example) else "text" if isinstance(example, str) else "true or false"
    if isinstance(example, tuple):
        alike = isinstance(value, tuple) and value and not any(_fault(name, item, example[0]) for item in value)
        return None if alike else f"a list such as {list(example)}"
    if isinstance(example, int):
        least = _LEAST.get(name, 1)
        return None if type(value) is int and value >= least else f"a whole number of at least {least}"
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        return "a number"
    if name in _SHARES:
        return None if 0 <= value <= 1 else "between 0 and 1"
    if name in _MAY_BE_ZERO or name.startswith("augment."):
        return None if value >= 0 else "zero or more"
    return None if value > 0 or name == "value_range" else "above zero"
