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


def test_a_missing_extra_is_installed_without_a_checkout(monkeypatch):
    from twoviews.core.errors import InputError, require

    monkeypatch.setattr("sys.executable", "/my lab/python")
    with pytest.raises(InputError) as caught:
        require("no_such_reader", "spectra")
    assert str(caught.value).endswith("Run: '/my lab/python' -m pip install 'twoviews[spectra]'")
