"""`twoviews reproduce`: the papers' experiments, as figures and CSV."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from twoviews.cli._console import Json, Overwrite
from twoviews.cli._sweep_options import PANEL, Assignments, Cells, Device, DryRun, Scheduler, call


class Experiment(StrEnum):
    linear = "linear"
    spectral = "spectral"
    sensitivity = "sensitivity"
    injection = "injection"
    paradigms = "paradigms"


class Scale(StrEnum):
    small = "small"
    paper = "paper"


def reproduce(
    study: Annotated[Experiment, typer.Argument(help="The experiment to run.")],
    out: Annotated[Path, typer.Option(help="The folder for the figures, the CSV files and report.html.")],
    data: Annotated[Path, typer.Option(envvar="TWOVIEWS_DATA", help="The folder that holds the datasets.")] = Path(
        "data"
    ),
    datasets: Annotated[
        str | None,
        typer.Option(help="For linear: some of mnist,fashion_mnist,kmnist,pbmc_facs. By default, all that are there."),
    ] = None,
    draws: Annotated[
        int | None,
        typer.Option(
            min=1, max=1000, help="For linear and spectral: random draws to take medians over. 20 by default."
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="The seed of those draws. 0 by default.")] = None,
    scale: Annotated[
        Scale | None,
        typer.Option(help="small (the default) suits a laptop; paper is as published.", rich_help_panel=PANEL),
    ] = None,
    cells: Cells = None,
    set: Assignments = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
    dry_run: DryRun = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Repeat an experiment of the two papers.

    **linear**: how much alignment supervised learning, joint embedding and reconstruction need to ignore noise.

    **spectral**: a small augmentation graph, a network that learns its eigenvectors, and the bound on a probe's error.

    **sensitivity**: supervised learning against SimCLR, BYOL and VICReg as corruption grows.

    **injection**: how much it helps to add the data's own kind of noise to the views.

    **paradigms**: MAE against BYOL and DINO under corruption.

    The last three are sweeps of training runs, so the same command resumes them.
    """
    options = dict(locals())
    from twoviews.studies.reproduce import reproduce

    call(reproduce, **options)
