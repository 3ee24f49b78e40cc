"""The values that a setting may take, declared in its annotation: `lr: Positive`."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, get_args, get_type_hints


class Allowed(NamedTuple):
    words: str
    holds: Callable[[Any], object]


def whole(least: int) -> Allowed:
    return Allowed(f"a whole number of at least {least}", lambda value: type(value) is int and value >= least)


def number(words: str, holds: Callable[[float], bool]) -> Allowed:
    return Allowed(f"a number{words}", lambda x: type(x) is not bool and isinstance(x, int | float) and holds(x))


def one_of(*names: str) -> Allowed:
    return Allowed(f"one of {', '.join(names)}", lambda value: value in names)


def list_of(each: Allowed, example: str) -> Allowed:
    return Allowed(f"a list such as {example}", lambda x: isinstance(x, tuple) and x and all(map(each.holds, x)))


Switch = Annotated[bool, Allowed("true or false", lambda value: type(value) is bool)]
Text = Annotated[str, Allowed("text", lambda value: isinstance(value, str))]
Count = Annotated[int, whole(1)]
Whole = Annotated[int, whole(0)]
Positive = Annotated[float, number(" above zero", lambda x: 0 < x < math.inf)]
Amount = Annotated[float, number(", zero or more", lambda x: 0 <= x < math.inf)]
Share = Annotated[float, number(" between 0 and 1", lambda x: 0 <= x <= 1)]
Pair = Annotated[tuple[float, float], list_of(number("", math.isfinite), "[0.2, 1.0]")]
Widths = Annotated[Sequence[int], list_of(whole(1), "[256, 128]")]


def declared(owner: Any, prefix: str = "") -> dict[str, Allowed]:
    """What each annotation of a class or a function allows. An optional value is checked only where it is given."""
    hints = get_type_hints(owner, include_extras=True).items()
    found = ((name, each) for name, hint in hints for each in (hint, *get_args(hint)) if hasattr(each, "__metadata__"))
    return {prefix + name: each.__metadata__[0] for name, each in found}
