import mimetypes
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Json, print_json, print_verdict
from twoviews.cli._options import one_or_several, takes
from twoviews.core.errors import InputError
from twoviews.core.options import flag
from twoviews.core.summary import plain
from twoviews.jobs.options import EmbeddingOptions

_LEAST_IMAGES = 16  # beside which a Parquet file is their sample sheet, and not the data
_FOR_BOTH = ("metadata", "label", "replicates", "batch_key", "protect", "seed")
_FOR_TRIALS = ("method", "noise", "encoders", "quick", "minutes", "steps", "max_labels", "device", "overwrite")
_FOR_TRAINING = ("corruption", "backbone", "pretrained", "init", "batch_size", "limit", "preset", "channel_files")
_FOR_IMAGES = (*_FOR_TRIALS, *_FOR_TRAINING, "out", "size", "assignments")


def _images(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="Images", show_default=False)


@takes(EmbeddingOptions, "method", "diagnose")
def diagnose(
    data: Annotated[list[Path], typer.Argument(help="Tables: CSV, xlsx, h5ad, spectra… Or a folder of images.")],
    use_label: Annotated[bool, typer.Option("--use-label", help="Let the --label column decide the method.")] = False,
    images: Annotated[bool, _images("Read an npy, npz or IDX file as images, not as a table.", "--images")] = False,
    out: Annotated[Path | None, _images("The folder for the report: advice by default.", metavar="FOLDER")] = None,
    noise: Annotated[
        list[str] | None,
        _images("The noise that you suspect: fog, fog:2, from:FOLDER or batches.", metavar="NAME,NAME"),
    ] = None,
    encoders: Annotated[
        list[str] | None,
        _images(
            "Public ones to try frozen, or none. dinov2-small,resnet18 unless --method, --steps or a network is given.",
            metavar="NAME,NAME",
        ),
    ] = None,
    method: Annotated[list[str] | None, _images("Those to train, such as simclr,vicreg.", metavar="NAME,NAME")] = None,
    quick: Annotated[bool, _images("Try nothing, and give the usual choice for such images.", "--quick")] = False,
    minutes: Annotated[float | None, _images("The time for all candidates together: 10 by default.")] = None,
    steps: Annotated[int | None, _images("Or the steps of all training, which makes the result repeatable.")] = None,
    max_labels: Annotated[int | None, _images("Rank with at most so many labels. 0 ignores them.")] = None,
    corruption: Annotated[str | None, _images("For experiments: corrupt each image once, such as fog:5.")] = None,
    backbone: Annotated[str | None, _images("As for train.")] = None,
    pretrained: Annotated[bool, _images("As for train.", "--pretrained")] = False,
    preset: Annotated[str | None, _images("As for train.")] = None,
    channel_files: Annotated[str | None, _images("As for train.", metavar="A,B")] = None,
    init: Annotated[Path | None, _images("As for train.")] = None,
    batch_size: Annotated[int | None, _images("As for train.")] = None,
    size: Annotated[str | None, _images("Train on the images at this size, such as 96 or 64x128.")] = None,
    limit: Annotated[int | None, _images("Use only so many images.")] = None,
    assignments: Annotated[list[str] | None, _images("Any setting of train.", "--set", metavar="NAME=VALUE")] = None,
    device: Annotated[str | None, _images("auto (the default), cpu, cuda, cuda:N or mps.")] = None,
    overwrite: Annotated[bool, _images("Replace earlier advice in --out.", "--overwrite")] = False,
    json: Json = False,
    **for_tables: Any,
) -> None:
    """Say which method suits the data, and why: for a table with how much alignment, for images with which encoder.

    For a table nothing is written. On images, frozen public encoders and short training runs are compared, and you
    get a report and the best one's command.
    """
    given = {name: it for name, it in locals().items() if name in _FOR_IMAGES and it is not None and it is not False}
    options = EmbeddingOptions.of(for_tables)
    if images or _holds_images(data[0]):
        for name in ["use_label"] * use_label + [name for name in options.given() if name not in _FOR_BOTH]:
            raise InputError(f"{flag(name)} is for tables, and {data[0]} is read as images. Leave it out.")
        from twoviews.jobs.advise import advise

        run = advise(one_or_several(data, True), **given, **{name: getattr(options, name) for name in _FOR_BOTH})
        return print_json(run.advice.to_dict()) if json else print(run.text())
    for name in given if data[0].exists() else ():
        remedy = "Leave it out, or add --images if it holds images."
        raise InputError(f"{flag(name)} is for images, and {data[0]} is read as a table. {remedy}")
    from twoviews.jobs.fit import diagnose_table

    found = diagnose_table(one_or_several(data), use_label, **for_tables)
    return (
        print_json(plain(found.to_dict()))
        if json
        else print_verdict({"verdict": found.verdict, "reasons": found.reasons}, options)
    )


def _holds_images(data: Path) -> bool:
    from twoviews.tables.readers import file_format

    if not data.is_dir():
        return str(data).startswith("torchvision:")
    if file_format(data) != "parquet":
        return file_format(data) is None
    pictures = (path for path in data.rglob("*") if (mimetypes.guess_type(path)[0] or "").startswith("image/"))
    return len(list(islice(pictures, _LEAST_IMAGES))) == _LEAST_IMAGES
