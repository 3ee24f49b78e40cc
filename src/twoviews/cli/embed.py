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
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .csv, .tsv, .xlsx, .parquet, .npy or .h5ad.")],
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Apply a run to new rows or images."""
    from twoviews.jobs import embed as job

    job.embed(run, one_or_several(data), out, overwrite=overwrite, **options)
