"""Everything that decides a run's result, as one checked value."""

import dataclasses
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from twoviews.core.errors import InputError, near_misses
from twoviews.deep.methods import find_method
from twoviews.deep.ranges import (
    Allowed,
    Amount,
    Count,
    Pair,
    Positive,
    Share,
    Switch,
    Text,
    Whole,
    declared,
    one_of,
    whole,
)
from twoviews.images.readers._ranges import choose_ranges
from twoviews.images.views import View, height_and_width

LENGTHS = ("epochs", "steps", "minutes")
SEVERAL = ("replicates", "batch_key", "protect", "channel_files")  # each is one text, with commas between its names
SINCE_FORMAT_4 = ("crop", "channel_files", "batch_key", "protect")

# A side, (height, width) or None. It is always a pair once `presets.sized` has seen the data.
Size = Annotated[Any, Allowed("a size", height_and_width)]
_OF_VIEWS: dict[type, Any] = {bool: Switch, str: Text, float: Amount, tuple: Pair}  # `View` checks their ranges


@dataclass(frozen=True)
class Config:
    """None means that the value follows from the data. docs/options.md describes those that have no flag."""

    method: Text
    preset: Text
    backbone: Text
    optimizer: Annotated[str, one_of("muon", "adamw", "lars", "sgd")]
    lr: Positive
    batch_size: Annotated[int, whole(2)]  # images a step, over all ranks
    lr_horizon: Count | None = None  # a run of more steps than this peaks at lr √(lr_horizon / steps)
    weight_decay: Amount = 0.0
    warmup: Share = 0.0  # of the steps
    schedule: Annotated[str, one_of("linear", "cosine")] = "cosine"
    epochs: Whole | None = None
    steps: Whole | None = None
    minutes: Positive | None = None
    pretrained: Switch = False
    init: Text | None = None
    small_stem: Switch | None = None
    size: Size = None  # at which images are read
    max_side: Count | None = None
    crop: Switch | None = None  # images of other proportions are cut at the centre, and not padded
    channels: Count | None = None
    channel_files: Text | None = None
    value_range: Annotated[Any, Allowed("a range", lambda given: [choose_ranges(given, [])])] = None
    view_size: Size = None
    feature_size: Size = None  # at which the trained backbone sees whole images
    readout: Switch | None = None  # features come from every layer of a small CNN, by a closed form
    views: Count | None = None  # of each image; None keeps the method's own list
    augment: dict[str, Any] = field(default_factory=dict)  # fields of View, set in every view
    options: dict[str, Any] = field(default_factory=dict)  # the method's own
    corruption: Text | None = None
    inject: Text | None = None
    metadata: Text | None = None
    label: Text | None = None
    replicates: Text | None = None
    batch_key: Text | None = None
    protect: Text | None = None
    limit: Count | None = None
    seed: Whole = 0
    precision: Annotated[str, one_of("auto", "float32", "bfloat16", "float16")] = "auto"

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
            flat[name] = _frozen(value)
    return flat


def _frozen(value: Any) -> Any:
    return (
        tuple(map(_frozen, value))
        if isinstance(value, list | tuple)
        else str(value)
        if isinstance(value, Path)
        else value
    )


def merged(path: str | Path | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings, which may be written as on the command line, over a TOML file's. A length replaces one in any unit."""
    given = {name: value for name, value in flatten(settings).items() if value is not None}
    given = {name.removeprefix("set."): value for name, value in given.items()}  # `set` as a dict
    texts = given.pop("set", ())
    for text in reversed([texts] if isinstance(texts, str) else texts):
        given = parse_assignment(text) | given
    if isinstance(given.get("size"), str):
        given["size"] = parse_size(given["size"])
    for name in SEVERAL:
        if isinstance(given.get(name), tuple):
            given[name] = ",".join(map(str, given[name])) or None
    replaced = LENGTHS if given.keys() & set(LENGTHS) else ()
    return {name: value for name, value in (read_toml(path) if path else {}).items() if name not in replaced} | given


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
    allowed = declared(Config) | declared(find_method(method).__init__, "options.")
    view = {name: value for name, value in vars(View()).items() if name != "size"}
    allowed |= {f"augment.{name}": _OF_VIEWS[type(value)].__metadata__[0] for name, value in view.items()}
    for name, value in settings.items():
        if name not in allowed:
            raise InputError(f"There is no setting {name!r} for {method}. {near_misses(name, allowed)}")
        if not allowed[name].holds(value):
            raise InputError(f"{name} must be {allowed[name].words}, and is {value!r}.")
    if len(given := [name for name in LENGTHS if name in settings]) > 1:
        raise InputError(f"Give one length for the run, not {' and '.join(given)}.")
    View(**{name.removeprefix("augment."): value for name, value in settings.items() if name.startswith("augment.")})


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    old, new = flatten(old), flatten(new)
    return [f"{name} was {old.get(name)}, now {new.get(name)}" for name in old | new if old.get(name) != new.get(name)]
