from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Overwrite
from twoviews.cli._options import one_or_several, takes
from twoviews.jobs.options import EmbedOptions


@takes(EmbedOptions)
def embed(
    run: Annotated[Path, typer.Argument(help="The folder of a run, from fit or train.")],
    data: Annotated[list[Path], typer.Argument(help="Tables with the run's features, or images.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The file to write: .csv, .tsv, .xlsx, .parquet, .npy or .h5ad.")
    ],
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Give new rows or images their coordinates, by a run of fit or train.

    For example: `twoviews embed run demo/new_spectra.csv --out embedded.csv`
    """
    from twoviews.jobs import embed as job

    job.embed(run, one_or_several(data), out, overwrite=overwrite, **options)
