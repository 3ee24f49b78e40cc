"""Whatever a release offered still imports from its place and takes its arguments. formats/interface.json lists it.

There, a star marks an argument that can be given only by name.
"""

import functools
import importlib
import inspect
import json
from pathlib import Path

import typer.main

from twoviews.cli import app

RELEASED = json.loads((Path(__file__).parent / "formats/interface.json").read_text())


def find(place):
    module, _, path = place.partition(":")
    first, *rest = path.split(".")
    home = importlib.__import__(module, fromlist=[first])
    return functools.reduce(getattr, rest, getattr(home, first))


def test_every_name_imports_and_takes_its_arguments():
    broken = []
    for place, text in RELEASED["arguments"].items():
        try:
            value, names = find(place), text.split()
            if names:
                signature = inspect.signature(value)
                own = [name for name in signature.parameters if name != "self"]
                in_order = [name for name in names if not name.startswith("*")]
                assert own[: len(in_order)] == in_order, f"the order is now {own}"
                signature.bind_partial(**{name.lstrip("*"): None for name in names})
        except (ImportError, AttributeError, TypeError, AssertionError) as error:
            broken.append(f"{place}: {error}")
    assert broken == []


def test_every_command_takes_its_flags():
    commands = typer.main.get_command(app).commands
    for name, flags in RELEASED["flags"].items():
        taken = {flag for each in commands[name].params for flag in [*each.opts, *each.secondary_opts]}
        assert set(flags.split()) - taken == set(), name
