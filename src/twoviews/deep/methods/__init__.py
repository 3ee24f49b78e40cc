"""A method is its views, its heads and its loss. Each public module here holds one, under the module's name."""

import importlib
import pkgutil

from twoviews.core.errors import InputError, near_misses
from twoviews.deep.methods._base import Batch, Method, Setting

__all__ = ["NAMES", "Batch", "Method", "Setting", "find_method"]

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))


def find_method(name: str) -> type[Method]:
    """The class of the method that `--method` names. `NAMES` lists them.

    >>> from twoviews.deep.methods import find_method
    >>> method = find_method("simclr")
    >>> method.__name__, list(method.options())
    ('SimCLR', ['projector', 'temperature'])
    """
    if name not in NAMES:
        raise InputError(f"There is no method {name!r}. {near_misses(name, NAMES)}")
    module = importlib.import_module(f"{__name__}.{name}")
    return next(method for method in Method.__subclasses__() if method.__module__ == module.__name__)
