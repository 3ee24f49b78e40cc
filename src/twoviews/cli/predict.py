from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Overwrite
from twoviews.cli._options import one_or_several, takes
from twoviews.jobs.options import FileOptions


@takes(FileOptions)
def predict(
    run: Annotated[Path, typer.Argument(help="The folder that calibrate wrote.")],
    data: Annotated[list[Path], typer.Argument(help="New rows. Spectra may be on another grid.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .csv, .tsv, .xlsx or .parquet.")],
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Give each new row its value, a 95% interval, and a flag if it is unlike the calibration."""
    from twoviews.jobs import predict as job

    job.predict(run, one_or_several(data), out, overwrite=overwrite, **options)
