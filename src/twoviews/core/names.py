"""Names that a module offers but does not define: they are imported on first use."""

import importlib
from collections.abc import Callable
from typing import Any


def offered(module: str, **homes: str) -> Callable[[str], Any]:
    """A module's `__getattr__`. A home is "a.b" in this package, or "a.b:name" if it has another name there."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home, _, there = homes[name].partition(":")
        return getattr(importlib.import_module(f"twoviews.{home}"), there or name)

    return find
