import pkgutil
import re
import shlex
import subprocess
import sys

import pytest
import typer.main

import twoviews as tv
import twoviews.cli


def imported_by(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr.split()
    )


def test_help_imports_nothing_heavy():
    modules = imported_by("from twoviews.cli import main; main(['--help'])")
    assert "typer" in modules
    assert not modules & {"sklearn", "matplotlib", "torch", "pandas"}


def test_help_groups_every_command_by_job(cli):
    commands = typer.main.get_command(twoviews.cli.app).commands
    modules = {each.name for each in pkgutil.iter_modules(twoviews.cli.__path__) if not each.name.startswith("_")}
    assert set(commands) == modules
    assert re.search(r"Start here.* demo .*Tables.* fit .*Images.* train ", cli("--help").out, re.DOTALL)


def test_the_examples_in_help_are_commands():
    commands = typer.main.get_command(twoviews.cli.app).commands
    lines = [line for each in commands.values() for line in re.findall(r"`twoviews (\w+ [^`]+)`", each.help)]
    assert lines
    for name, *words in map(shlex.split, lines):
        commands[name].make_context(name, words)  # which raises on an unknown flag, or a missing one


def test_every_public_name_imports_without_an_extra():
    modules = imported_by("from twoviews import *")
    assert "sklearn" in modules
    assert not modules & {"torch", "dask", "anndata"}
    assert set(tv.__all__) <= set(dir(tv))


@pytest.mark.parametrize(
    ("platform", "python", "has_pip", "start"),
    [
        ("linux", "/my lab/python", True, "Run: '/my lab/python' -m pip install 'anndata>="),
        ("linux", "/lab/python", False, "Run: uv pip install -p /lab/python 'anndata>="),
        ("win32", r"C:\lab\python.exe", True, r'Run: C:\lab\python.exe -m pip install "anndata>='),
        ("win32", r"C:\my lab\python.exe", True, r'after an &): "C:\my lab\python.exe" -m pip install "anndata>='),
        ("win32", r"C:\my lab\python.exe", False, r'Run: uv pip install -p "C:\my lab\python.exe" "anndata>='),
    ],
)
def test_a_missing_extra_gives_a_command_for_this_python_and_shell(platform, python, has_pip, start, monkeypatch):
    from twoviews.core.errors import InputError, require

    with monkeypatch.context() as patch, pytest.raises(InputError) as caught:
        patch.setattr("sys.executable", python)
        patch.setattr("sys.platform", platform)
        patch.setattr("importlib.util.find_spec", lambda name: has_pip)
        require("no_such_reader", "cells")
    message = str(caught.value)
    assert start in message
    assert ("scanpy" in message, "torch" in message, "twoviews" in message) == (True, False, False)
