"""`twoviews reproduce`: the papers' experiments, as figures and CSV."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Json, Overwrite, print_json, print_table
from twoviews.cli._sweep_options import PANEL, Assignments, Cells, Device, DryRun, Options, Scheduler
from twoviews.core.errors import InputError
from twoviews.core.folders_before import is_other_work, refuse_existing
from twoviews.core.progress import note, progress


class Study(StrEnum):
    linear = "linear"
    spectral = "spectral"
    sensitivity = "sensitivity"
    injection = "injection"
    paradigms = "paradigms"


class Scale(StrEnum):
    small = "small"
    paper = "paper"


def reproduce(
    study: Annotated[Study, typer.Argument(help="The experiment to run.")],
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
    assignments: Assignments = None,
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
    if study not in (Study.linear, Study.spectral):
        given = {"--datasets": datasets, "--draws": draws, "--seed": seed}
        _refuse(study, given, "To change its settings use --set, as in --set 'seed=[0,1]'.")
        from twoviews.cli._sweep_run import run_experiment

        options = Options(out, cells, assignments, scheduler, device, dry_run, overwrite, json)
        return run_experiment(study.value, (scale or Scale.small).value, data, options)

    training = {
        "--scale": scale,
        "--cells": cells,
        "--set": assignments,
        "--scheduler": scheduler,
        "--dry-run": dry_run,
    }
    training["--device"] = device != "auto"
    _refuse(study, {flag: value or None for flag, value in training.items()}, "Leave it out.")
    draws, seed = draws or 20, seed or 0
    refuse_existing(out, overwrite)
    if is_other_work(out):
        raise InputError(f"{out} holds a sweep or other files, so it will not be replaced. Choose another --out.")

    with progress(f"Reproducing {study}", total=1) as advance:
        if study is Study.linear:
            from twoviews.studies import linear

            names = [name.strip() for name in datasets.split(",")] if datasets else None
            result = linear.run(data, names, draws=draws, seed=seed, advance=advance)
        else:
            from twoviews.studies import spectral

            result = spectral.run(draws=draws, seed=seed, advance=advance)
        result.write(out)

    if json:
        print_json(result.summary())
    else:
        header, *rows = result.headline_rows()
        print(result.headline_text)
        print_table(header, rows)
    note(f"Wrote {out / 'report.html'}, with the figures and CSV files beside it.")


def _refuse(study: Study, flags: dict[str, Any], remedy: str) -> None:
    for flag, value in flags.items():
        if value is not None:
            raise InputError(f"{flag} does not apply to {study}. {remedy}")
