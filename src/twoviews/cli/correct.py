from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Json, Overwrite, print_findings, print_json
from twoviews.cli._options import one_or_several, takes
from twoviews.jobs.correct_options import CorrectOptions


@takes(CorrectOptions, "label")
def correct(
    data: Annotated[list[Path], typer.Argument(help="Tables with a row for each injection: CSV, xlsx, Parquet…")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for the corrected table and report.html.")],
    overwrite: Overwrite = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Give a table back without its batch effects and drift.

    The report tests on your own data whether real effects survive. For example:

    `twoviews correct demo/assay.csv --batch-key batch --order order --qc kind=qc --protect group --out corrected`
    """
    from twoviews.jobs import correct as job

    summary = job.correct(one_or_several(data), out, overwrite=overwrite, **options).summary
    if json:
        return print_json(summary)
    print_findings(summary)
