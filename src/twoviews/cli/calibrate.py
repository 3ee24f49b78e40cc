from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Json, Overwrite, print_findings, print_json, print_table
from twoviews.cli._options import one_or_several, takes
from twoviews.jobs.calibrate_options import CalibrateOptions


@takes(CalibrateOptions, "label")
def calibrate(
    data: Annotated[
        list[Path], typer.Argument(help="A table of spectra or other features, or one for each instrument.")
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for the calibration and report.html.")],
    overwrite: Overwrite = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Learn to predict reference values, such as protein, on every instrument in the data.

    It chooses its own settings, and `twoviews predict` applies it to new rows. For example:

    `twoviews calibrate demo/spectra.csv --target protein --replicates sample --batch-key instrument --out calibration`
    """
    from twoviews.calibration.verdict import score_rows
    from twoviews.jobs import calibrate as job

    summary = job.calibrate(one_or_several(data), out, overwrite=overwrite, **options).summary
    if json:
        return print_json(summary)
    print_findings(summary)
    for name, target in summary["targets"].items():
        header, *rows = score_rows(name, target)
        print_table(header, rows)
