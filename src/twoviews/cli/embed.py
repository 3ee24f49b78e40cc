from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Overwrite
from twoviews.cli._options import takes
from twoviews.jobs.options import EmbedOptions


@takes(EmbedOptions)
def embed(
    run: Annotated[Path, typer.Argument(help="The folder of a run, from fit or train.")],
    data: Annotated[Path, typer.Argument(help="New rows, with the run's features among their columns. Or images.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .csv, .tsv, .parquet, .npy or .h5ad.")],
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Apply a run to new rows or images."""
    from twoviews.jobs import embed as job

    job.embed(run, data, out, overwrite=overwrite, **options)
