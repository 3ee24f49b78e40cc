from pathlib import Path
from typing import Annotated

import typer

from twoviews.cli._console import Json, Overwrite, print_json


def corrupt(
    images: Annotated[str, typer.Argument(help="A folder of images, one image, or CIFAR, IDX, npy or npz files.")],
    out: Annotated[Path, typer.Option(help="The folder to write, or with --sheet a PNG file.")],
    corruption: Annotated[
        str | None,
        typer.Option(metavar="NOISE", help="A name and a severity from 1 to 5, such as fog:4. --sheet shows them all."),
    ] = None,
    sheet: Annotated[bool, typer.Option("--sheet", help="Show one image under every corruption and severity.")] = False,
    seed: Annotated[int, typer.Option(help="Seeds the noise, together with each image's path.")] = 0,
    size: Annotated[int | None, typer.Option(min=1, help="First crop and resize to a square of this side.")] = None,
    resolution: Annotated[
        int | None,
        typer.Option(min=1, help="Use the noise's strengths for 32, 64 or 224 pixels. By default, the nearest."),
    ] = None,
    value_range: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="BLACK WHITE", help="The scale of images that are not 8-bit. By default, their own."),
    ] = None,
    keep_format: Annotated[
        bool, typer.Option("--keep-format", help="Keep each file's format and name. The default, PNG, is lossless.")
    ] = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write a noisy copy of a folder of images, or show one image under every kind of noise.

    For example: `twoviews corrupt demo/images --corruption fog:4 --out foggy`
    """
    options = {name: value for name, value in locals().items() if name != "json"}
    from twoviews.jobs.corrupt import corrupt

    made = corrupt(**options)
    if json:
        print_json(made)
    elif sheet:
        print(f"Wrote the contact sheet of {made['image']} to {out}")
    else:
        print(f"Wrote {made['images']:,} image{'s' * (made['images'] != 1)} with {made['corruption']} to {out}")
