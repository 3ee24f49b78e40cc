"""Whatever the latest release's manual offered still imports from its place, and takes its arguments and flags.

formats/interface.json lists it. There, a star marks an argument that can be given only by name, and `_` one that can be
given only by position. The manual's examples are run by test_docs.py.
"""

import dataclasses
import inspect
import json
import pkgutil
from pathlib import Path

import pytest
import typer.main

from twoviews.cli import app

RELEASED = json.loads((Path(__file__).parent / "formats/interface.json").read_text())
FILE_OPTIONS = "twoviews.dataset.options:FileOptions"
TRAINING_SETTINGS = "twoviews.deep.training.config:Config"
# `**keywords` takes any name, and so proves nothing. These say where such a function's keywords are declared.
PASSED_ON = {
    "twoviews.tables:open_tables": "twoviews.tables:read_table",
    "twoviews.deep:train": TRAINING_SETTINGS,
    "twoviews.advice:diagnose_images": "twoviews:advise",
}
ALIASES = {"components": "k", "sheet": "layer"}  # which every dataclass of options takes


def named_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [each for each in parameters if each.name != "self" and each.kind is not each.VAR_KEYWORD]


def losses(function, released, passed_on=None):
    """The released arguments that the function no longer takes in the same way."""
    parameters = named_parameters(function)
    keywords = {each.name for each in parameters if each.kind is not each.POSITIONAL_ONLY}
    if passed_on and any(each.kind is each.VAR_KEYWORD for each in inspect.signature(function).parameters.values()):
        declared = pkgutil.resolve_name(passed_on)
        keywords |= {each.name for each in named_parameters(declared)}
        if dataclasses.is_dataclass(declared):
            keywords |= {alias for name, alias in ALIASES.items() if name in keywords}
    in_order = [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY]

    lost = []
    for place, name in enumerate(released.split()):
        if name.startswith("*"):
            kept = name[1:] in keywords
        else:
            kept = place < len(in_order) and name in ("_", in_order[place])
        if not kept:
            lost.append(name)
    return lost


def test_every_name_imports_and_takes_its_arguments():
    pytest.importorskip("torch")
    broken = {}
    for place, released in RELEASED["arguments"].items():
        value = pkgutil.resolve_name(place.replace(":", "."))
        if released and (lost := losses(value, released, PASSED_ON.get(place))):
            broken[place] = lost
    assert broken == {}


def test_a_lost_argument_is_noticed_even_behind_keywords():
    def job(data, out, *, seed=0, **options): ...

    assert losses(job, "data out *seed") == []
    assert losses(job, "out data *seed *sheet") == ["out", "data", "*sheet"]
    assert losses(job, "_ out *sheet *colour", FILE_OPTIONS) == ["*colour"]


def test_every_command_takes_its_flags():
    commands = typer.main.get_command(app).commands
    for name, flags in RELEASED["flags"].items():
        taken = {flag for each in commands[name].params for flag in [*each.opts, *each.secondary_opts]}
        assert set(flags.split()) - taken == set(), name
