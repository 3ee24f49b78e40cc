from pathlib import Path
from typing import Annotated

import typer

from twoviews.cli._console import Json, Overwrite, print_json
from twoviews.core.errors import InputError
from twoviews.core.folders_before import atomic, refuse_existing
from twoviews.core.progress import progress


def corrupt(
    images: Annotated[str, typer.Argument(help="A folder of images, one image, or CIFAR, IDX, npy or npz files.")],
    out: Annotated[Path, typer.Option(help="The folder to write, or with --sheet a PNG file.")],
    corruption: Annotated[str | None, typer.Option(help="NAME:SEVERITY, such as fog:4.")] = None,
    sheet: Annotated[bool, typer.Option("--sheet", help="Show one image under every corruption and severity.")] = False,
    seed: Annotated[int, typer.Option(help="With the file's path, this fixes each image's noise.")] = 0,
    size: Annotated[int | None, typer.Option(min=1, help="First crop and resize to a square of this side.")] = None,
    resolution: Annotated[
        int | None, typer.Option(min=1, help="Use the strengths for 32, 64 or 224 pixels. Default: the nearest.")
    ] = None,
    value_range: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="BLACK WHITE", help="The scale of images that are not 8-bit. Default: from their values."),
    ] = None,
    keep_format: Annotated[
        bool, typer.Option("--keep-format", help="Keep each file's format and name. The default, PNG, is lossless.")
    ] = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write a corrupted copy of a folder of images, or a contact sheet of every corruption."""
    from twoviews.images import CORRUPTIONS, Corruption, contact_sheet, read_images
    from twoviews.images.copies import CorruptedCopy, refuse_other_files

    source, target = Path(images).expanduser().resolve(), out.resolve()
    if source.is_relative_to(target) or (target.is_relative_to(source) and not sheet):
        raise InputError(f"{out} and {images} overlap, so the copy would mix with the originals. Choose another --out.")
    refuse_existing(out, overwrite)
    result: dict[str, object] = {"out": str(out), "seed": seed}

    if sheet:
        if out.suffix.lower() not in (".png", ".jpg", ".jpeg", ".pdf"):
            raise InputError(f"A contact sheet is one picture, so --out must end in .png, .jpg or .pdf: {out}.")
        names = [Corruption.parse(f"{corruption.partition(':')[0]}:1").name] if corruption else CORRUPTIONS
        some = read_images(images, size=size, max_side=224, value_range=value_range, limit=8)
        with atomic(out) as new:
            contact_sheet(some[0][0], names, seed=seed, resolution=resolution).save(new)
        result["image"] = some.names[0]
        message = f"Wrote the contact sheet of {some.names[0]} to {out}"
    elif corruption is None:
        raise InputError(f"Give --corruption NAME:SEVERITY, or --sheet to see them all: {', '.join(CORRUPTIONS)}.")
    else:
        if out.is_file():
            raise InputError(f"{out} is a file, and the copy is a folder. Choose another --out.")
        refuse_other_files(out)
        copy, count = CorruptedCopy(images, Corruption.parse(corruption, resolution), seed, size, value_range), 0
        with atomic(out) as new, progress(str(copy.corruption), len(copy.rows)) as advance:
            for added in copy.write(new, keep_format):
                count += added
                advance(added)
        result |= {"corruption": str(copy.corruption), "images": count, "skipped": copy.skipped}
        message = f"Wrote {count:,} image{'s' * (count != 1)} with {copy.corruption} to {out}"

    if json:
        print_json(result)
    else:
        print(message)
