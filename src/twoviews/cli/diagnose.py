import mimetypes
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli import _table_options as o
from twoviews.cli._console import Json, print_json
from twoviews.core.errors import InputError

_LEAST_IMAGES = 16  # beside which a Parquet file is their sample sheet, and not the data
_FOR_BOTH = ("data", "metadata", "label", "replicates", "seed")
_FOR_TRIALS = ("method", "noise", "minutes", "steps", "max_labels", "device", "overwrite")
_FOR_TRAINING = ("corruption", "backbone", "pretrained", "init", "batch_size", "limit")
_FOR_IMAGES = (*_FOR_TRIALS, *_FOR_TRAINING, "out", "size", "assignments")


def _images(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="Images", show_default=False)


def diagnose(
    data: Annotated[Path, typer.Argument(help="A table: CSV, xlsx, Parquet, npy, h5ad… Or a folder of images.")],
    use_label: Annotated[bool, typer.Option("--use-label", help="Let the --label column decide the method.")] = False,
    label: o.Label = None,
    ignore: o.Ignore = None,
    features: o.Features = None,
    metadata: o.Metadata = None,
    replicates: o.Replicates = None,
    replicates_pattern: o.Pattern = None,
    batch_key: o.BatchKey = None,
    match: o.Match = None,
    background: o.Background = None,
    components: o.Components = None,
    augment: o.Augment = None,
    alignment: o.Alignment = "auto",
    shrinkage: o.Shrinkage = "auto",
    seed: o.Seed = 0,
    scheduler: o.Scheduler = None,
    preprocess: o.Steps = None,
    standardize: o.Standardize = None,
    counts: o.Counts = False,
    genes: o.Genes = None,
    transpose: o.Transpose = None,
    sheet: o.Sheet = None,
    header_row: o.HeaderRow = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = "utf-8-sig",
    images: Annotated[bool, _images("Read an npy, npz or IDX file as images, not as a table.", "--images")] = False,
    out: Annotated[Path | None, _images("The folder for the report: advice by default.", metavar="FOLDER")] = None,
    noise: Annotated[
        list[str] | None, _images("The noise that you suspect: fog, fog:2 or from:FOLDER.", metavar="NAME,NAME")
    ] = None,
    method: Annotated[list[str] | None, _images("Those to try: simclr,vicreg by default.", metavar="NAME,NAME")] = None,
    minutes: Annotated[float | None, _images("The time for all trials together: 10 by default.")] = None,
    steps: Annotated[int | None, _images("Or their optimiser steps, which makes the result repeatable.")] = None,
    max_labels: Annotated[int | None, _images("Rank with at most so many labels. 0 ignores them.")] = None,
    corruption: Annotated[str | None, _images("For experiments: corrupt each image once, such as fog:5.")] = None,
    backbone: Annotated[str | None, _images("As for train.")] = None,
    pretrained: Annotated[bool, _images("As for train.", "--pretrained")] = False,
    init: Annotated[Path | None, _images("As for train.")] = None,
    batch_size: Annotated[int | None, _images("As for train.")] = None,
    size: Annotated[str | None, _images("Read the images at this size, such as 96 or 64x128.")] = None,
    limit: Annotated[int | None, _images("Use only so many images.")] = None,
    assignments: Annotated[list[str] | None, _images("Any setting of train.", "--set", metavar="NAME=VALUE")] = None,
    device: Annotated[str | None, _images("auto (the default), cpu, cuda, cuda:N or mps.")] = None,
    overwrite: Annotated[bool, _images("Replace earlier advice in --out.", "--overwrite")] = False,
    json: Json = False,
) -> None:
    """Say which method suits the data, and why: for a table with how much alignment, for images with which injection.

    For a table nothing is written. Images get short trial runs, a report and a train command.
    """
    options = dict(locals())
    request = o.Request.of(options | {"method": None})
    given = {name: options[name] for name in _FOR_IMAGES if options[name] is not None and options[name] is not False}
    if images or _holds_images(data):
        for_tables = [field.name for field in fields(request) if getattr(request, field.name) != field.default]
        for name in ["use_label"] * use_label + [name for name in for_tables if name not in _FOR_BOTH]:
            raise InputError(f"{_flag(name)} is for tables, and {data} is read as images. Leave it out.")
        return _diagnose_images(request, given, json)
    if given and data.exists():
        remedy = "Leave it out, or add --images if it holds images."
        raise InputError(f"{_flag(next(iter(given)))} is for images, and {data} is read as a table. {remedy}")
    if use_label and label is None:
        raise InputError("--use-label needs --label, which names the column.")

    from twoviews.cli._table_fit import diagnose_table

    diagnose_table(request, use_label, json)


def _flag(name: str) -> str:
    return "--set" if name == "assignments" else f"--{name.replace('_', '-')}"


def _holds_images(data: Path) -> bool:
    from twoviews.tables.readers import file_format

    if not data.is_dir():
        return str(data).startswith("torchvision:")
    if file_format(data) != "parquet":
        return file_format(data) is None
    pictures = (path for path in data.rglob("*") if (mimetypes.guess_type(path)[0] or "").startswith("image/"))
    return len(list(islice(pictures, _LEAST_IMAGES))) == _LEAST_IMAGES


def _diagnose_images(request: o.Request, given: dict[str, Any], json: bool) -> None:
    from twoviews.jobs.advise import advise

    shared = {"metadata": request.metadata, "label": request.label, "replicates": request.replicates}
    run = advise(request.data, **given, **shared, seed=request.seed)
    print_json(run.summary) if json else print(run.text())
