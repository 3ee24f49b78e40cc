"""`twoviews reproduce`: the papers' experiments, as figures and CSV."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from twoviews.cli._console import Json, Overwrite, note, print_json, print_table, progress
from twoviews.errors import InputError
from twoviews.files import is_other_work, refuse_existing


class Study(StrEnum):
    linear = "linear"
    spectral = "spectral"


def reproduce(
    study: Annotated[Study, typer.Argument(help="The experiment to run.")],
    out: Annotated[Path, typer.Option(help="The folder for the figures, the CSV files and report.html.")],
    data: Annotated[
        Path, typer.Option(envvar="TWOVIEWS_DATA", help="For linear: the folder that holds the datasets.")
    ] = Path("data"),
    datasets: Annotated[
        str | None,
        typer.Option(help="For linear: some of mnist,fashion_mnist,kmnist,pbmc_facs. By default, all that are there."),
    ] = None,
    draws: Annotated[int, typer.Option(min=1, max=1000, help="How many random draws to take medians over.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="The seed of those draws.")] = 0,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Repeat an experiment of the two papers.

    **linear**: how much alignment supervised learning, joint embedding and reconstruction need to ignore noise.

    **spectral**: a small augmentation graph, a network that learns its eigenvectors, and the bound on a probe's error.
    """
    refuse_existing(out, overwrite)
    if is_other_work(out):
        raise InputError(f"{out} holds no earlier run, so it will not be replaced. Choose another --out.")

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
