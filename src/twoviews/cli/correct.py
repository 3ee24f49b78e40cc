from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Json, Overwrite, print_json
from twoviews.cli._options import one_or_several, takes
from twoviews.jobs.correct_options import CorrectOptions


@takes(CorrectOptions, "label")
def correct(
    data: Annotated[list[Path], typer.Argument(metavar="TABLE...", help="One table or several: CSV, xlsx, Parquet…")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder to write.")],
    overwrite: Overwrite = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Give a table back without its batches and drift, fit for statistics, with a report that checks it."""
    from twoviews.jobs import correct as job

    summary = job.correct(one_or_several(data), out, overwrite=overwrite, **options).summary
    if json:
        return print_json(summary)
    print(summary["verdict"], *(f"- {reason}" for reason in summary["reasons"]), sep="\n")
