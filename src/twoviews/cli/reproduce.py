from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Json, Overwrite
from twoviews.cli._options import takes
from twoviews.cli._studies import call
from twoviews.studies.options import ReproduceOptions


@takes(ReproduceOptions)
def reproduce(
    study: Annotated[str, typer.Argument(help="linear, spectral, sensitivity, injection or paradigms.")],
    out: Annotated[Path, typer.Option(help="The folder for the figures, the CSV files and report.html.")],
    overwrite: Overwrite = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Repeat an experiment from the two papers that twoviews implements.

    **linear**: how much alignment supervised learning, joint embedding and reconstruction need to ignore noise.

    **spectral**: a small augmentation graph, a network that learns its eigenvectors, and the bound on a probe's error.

    **sensitivity**: supervised learning against SimCLR, BYOL and VICReg as corruption grows.

    **injection**: how much it helps to add the data's own kind of noise to the views.

    **paradigms**: reconstruction against joint embedding under corruption, trained here and with public encoders.

    The last three are sweeps of training runs, so the same command resumes them.
    """
    from twoviews.studies.reproduce import reproduce

    call(reproduce, json, study=study, out=out, overwrite=overwrite, **options)
