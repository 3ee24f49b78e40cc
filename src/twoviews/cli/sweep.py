from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Json
from twoviews.cli._options import takes
from twoviews.cli._studies import call
from twoviews.studies.options import TrainingOptions


@takes(TrainingOptions)
def sweep(
    study: Annotated[
        Path, typer.Argument(help="A TOML file of `data` and train's settings. Each list is an axis of the grid.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for results.csv, report.html and the runs.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace another study's tables and report.")] = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Train and score an image encoder for every combination of a study's settings.

    The same command resumes a sweep that was stopped, and a larger grid reuses the finished runs.
    """
    from twoviews.studies.sweep import sweep

    call(sweep, json, study=study, out=out, overwrite=overwrite, **options)
