from pathlib import Path
from typing import Annotated

import typer

from twoviews.cli._console import Overwrite


def export(
    run: Annotated[Path, typer.Argument(help="The folder that calibrate wrote.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write: .csv, .tsv, .xlsx or .parquet.")],
    overwrite: Overwrite = False,
) -> None:
    """Write a calibration's best linear model as coefficients, which run without twoviews.

    They apply to the raw spectrum or to its SNV, and hold no sample's spectrum. For example:

    `twoviews export calibration --out coefficients.csv`
    """
    from twoviews.jobs.predict import load_calibration

    calibration = load_calibration(run)
    calibration.export(out, overwrite=overwrite)
    print(*calibration.export_notes(), sep="\n")
