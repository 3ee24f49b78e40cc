"""`twoviews sweep`: a grid of training runs."""

from pathlib import Path
from typing import Annotated

import typer

from twoviews.cli._console import Json
from twoviews.cli._sweep_options import Assignments, Cells, Device, DryRun, Scheduler, call


def sweep(
    study: Annotated[Path, typer.Argument(help="A TOML file of data and train's settings. A list is an axis.")],
    out: Annotated[Path, typer.Option(help="The folder for results.csv, report.html and the runs.")],
    cells: Cells = None,
    set: Assignments = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
    dry_run: DryRun = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace another study's tables and report. Runs are kept.")
    ] = False,
    json: Json = False,
) -> None:
    """Train and score an image encoder for every combination of a study's settings.

    The same command resumes a sweep that was stopped, and a larger grid reuses the finished runs.
    """
    options = dict(locals())
    from twoviews.studies.sweep import sweep

    call(sweep, **options)
