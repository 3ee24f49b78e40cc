from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Overwrite
from twoviews.cli._options import one_or_several, takes
from twoviews.dataset.options import FileOptions


@takes(FileOptions)
def predict(
    run: Annotated[Path, typer.Argument(help="The folder that calibrate wrote.")],
    data: Annotated[list[Path], typer.Argument(help="Tables of new rows. Spectra may have other wavelengths.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write: .csv, .tsv, .xlsx or .parquet.")],
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Predict reference values for new rows, by a run of calibrate.

    Each row gets its value, its own 95% interval, its distance from the calibration, and a flag with the reason if it
    cannot be trusted. For example:

    `twoviews predict calibration demo/new_spectra.csv --out predicted.csv`
    """
    from twoviews.jobs import predict as job

    job.predict(run, one_or_several(data), out, overwrite=overwrite, **options)
