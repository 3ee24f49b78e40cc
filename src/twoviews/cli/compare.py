from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Json, Overwrite, print_findings, print_json
from twoviews.cli._options import one_or_several, takes
from twoviews.jobs.compare_options import CompareOptions


@takes(CompareOptions, "label")
def compare(
    data: Annotated[list[Path], typer.Argument(help="Uncorrected tables with a row for each injection.")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for results.csv and report.html.")],
    overwrite: Overwrite = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Find the features that differ between groups, with batches and drift inside the test.

    The report tries the test on made-up groups in your own data. For example:

    `twoviews compare demo/assay.csv --group group --batch-key batch --order order --qc kind=qc --out compared`
    """
    from twoviews.jobs import compare as job

    summary = job.compare(one_or_several(data), out, overwrite=overwrite, **options).summary
    if json:
        return print_json(summary)
    print_findings(summary)
