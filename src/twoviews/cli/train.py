from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Json, Overwrite, print_findings, print_json, print_table
from twoviews.core.progress import note


def _option(text: str, panel: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, rich_help_panel=panel, metavar=metavar, show_default=False)


def train(
    images: Annotated[str, typer.Argument(help="A folder of images; CIFAR, IDX or npy files; or torchvision:NAME.")],
    out: Annotated[
        Path, typer.Option(metavar="RUN", help="The folder to write. The same command resumes a stopped run.")
    ],
    method: Annotated[
        str | None,
        _option(
            "simclr (the default), byol, vicreg, lejepa, dino, spectral, mae, autoencoder or supervised.", "Recipe"
        ),
    ] = None,
    preset: Annotated[
        str | None,
        _option("fast (the default), microscopy, paper-cifar10, paper-imagenet or spectral-cifar10.", "Recipe"),
    ] = None,
    backbone: Annotated[
        str | None,
        _option(
            "The network: fast-cnn, wide-cnn, small-cnn, small-vit, resnet18, vit-b16, or any timm model.", "Recipe"
        ),
    ] = None,
    pretrained: Annotated[
        bool, typer.Option("--pretrained", help="Start from the backbone's public weights.", rich_help_panel="Recipe")
    ] = False,
    init: Annotated[Path | None, _option("Start from these weights, or from this run's.", "Recipe")] = None,
    batch_size: Annotated[int | None, _option("Images in each step, over all processes.", "Recipe")] = None,
    lr: Annotated[float | None, _option("The peak learning rate.", "Recipe")] = None,
    config: Annotated[Path | None, _option("A TOML file of settings. Flags override it.", "Recipe")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Any setting that --dry-run lists.", rich_help_panel="Recipe"),
    ] = None,
    epochs: Annotated[
        int | None, _option("Passes over the images. By default, sized to the data and the device.", "Length")
    ] = None,
    steps: Annotated[int | None, _option("Or so many optimiser steps.", "Length")] = None,
    minutes: Annotated[float | None, _option("Or about this much time, in all.", "Length")] = None,
    corruption: Annotated[
        str | None, _option("For experiments: corrupt each image once, such as fog:5.", "Data")
    ] = None,
    inject: Annotated[
        str | None,
        _option("Noise to ignore, added to each view: fog:2, from:FOLDER of dark frames, or batches.", "Data"),
    ] = None,
    metadata: Annotated[Path | None, _option("A sample sheet with a column of image paths.", "Data")] = None,
    label: Annotated[str | None, _option("The sheet's column of labels.", "Data", "COL")] = None,
    replicates: Annotated[
        str | None, _option("The sheet's sample id. A sample's images serve as its views.", "Data", "COL")
    ] = None,
    batch_key: Annotated[
        str | None, _option("The sheet's site, plate or day. Telling these apart earns nothing.", "Data", "COL,COL")
    ] = None,
    protect: Annotated[
        str | None, _option("The sheet's columns whose effect is not the batches'.", "Data", "COL,COL")
    ] = None,
    channel_files: Annotated[
        str | None,
        _option("If each channel is a file: what marks them, such as _w1,_w2, or the sheet's columns.", "Data", "A,B"),
    ] = None,
    size: Annotated[str | None, _option("Read the images at this size, such as 96 or 64x128.", "Data")] = None,
    limit: Annotated[int | None, _option("Use only so many images.", "Data")] = None,
    seed: Annotated[int | None, _option("Seeds the weights, the order and the views. 0 by default.", "Recipe")] = None,
    precision: Annotated[str | None, _option("auto (the default), float32, bfloat16 or float16.", "Machine")] = None,
    device: Annotated[str, _option("auto (the default), cpu, cuda, cuda:N or mps.", "Machine")] = "auto",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the settings and their origins, and stop.")] = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Train a network that gives each image a row of features. No labels are needed.

    It learns to ignore whatever differs between views, which are random crops and recolourings of an image.
    Subfolders are classes, which score the result. Needs the deep extra. For example:

    `twoviews train demo/images --minutes 1 --out encoder`
    """
    options = {name: value for name, value in locals().items() if name not in ("json", "assignments", "pretrained")}

    from twoviews.deep.training.loop import Stopped
    from twoviews.jobs.train import train

    try:
        run = train(**options, set=assignments, pretrained=pretrained or None)
    except Stopped as stop:
        note(f"{stop} The same command resumes{' if you drop --overwrite, which starts again' if overwrite else ''}.")
        raise typer.Exit(128 + stop.number) from None
    if run and json:
        print_json(run if isinstance(run, dict) else run.summary)
    elif isinstance(run, dict):
        rows = [[name, "" if one["value"] is None else str(one["value"]), one["origin"]] for name, one in run.items()]
        print_table(["setting", "value", "origin"], rows)
    elif run:
        print_table(["score", "value"], run.summary["scores"].items())
        if "verdict" in run.summary:  # which a run from before format 4 lacks
            print_findings(run.summary)
        print(f"The encoder is in {out}. Open {out / 'report.html'}, or run: twoviews embed {out} IMAGES --out FILE")
