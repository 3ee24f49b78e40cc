"""The command line. Each name in `_JOBS` is a module here, whose function of the same name is the command.

Command modules import what they need inside that function, so that `--help` starts at once.
"""

import atexit
import gc
import importlib
import io
import logging
import sys
import warnings
from collections.abc import Sequence

import typer

from twoviews.core.errors import ON_COMMAND_LINE, DataWarning, InputError
from twoviews.core.progress import LOG, note

_JOBS = {
    "Start here": ["app", "demo", "inspect"],
    "Tables, spectra and cells": ["fit", "correct", "compare", "calibrate"],
    "Images": ["train", "corrupt"],
    "Apply a run to new data": ["embed", "predict", "evaluate", "export"],
    "Compare methods": ["diagnose", "sweep", "reproduce"],
}
# They are imported first, since one of the modules is also called app.
_MODULES = {name: importlib.import_module(f"{__name__}.{name}") for names in _JOBS.values() for name in names}

app = typer.Typer(
    help="Keep the sample, drop the instrument: embed, correct or calibrate noisy data.\n\n"
    "A command writes its results as a folder, called a run. `twoviews COMMAND --help` lists the options.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for _job, _names in _JOBS.items():
    for _name in _names:
        app.command(_name, rich_help_panel=_job)(getattr(_MODULES[_name], _name))


class _Messages(logging.StreamHandler):
    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr  # which a progress bar replaces for a while, so that lines go above it
        super().emit(record)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. A user's mistake gives one message and exit status 2."""
    own_process = arguments is None
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if own_process:  # or the collector walks the libraries' objects again and again, for a tenth of a short command
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every encoding has α
    handler, level, token = _Messages(), LOG.level, ON_COMMAND_LINE.set(True)
    LOG.addHandler(handler)
    LOG.setLevel(logging.INFO)
    with warnings.catch_warnings():
        warnings.simplefilter("default", DataWarning)
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
        try:
            app(arguments, prog_name="twoviews", obj=arguments)
        except (InputError, OSError) as error:
            note(f"Error: {error}")
            sys.exit(2)
        finally:
            LOG.removeHandler(handler)
            LOG.setLevel(level)
            ON_COMMAND_LINE.reset(token)
