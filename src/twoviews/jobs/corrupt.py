"""`twoviews corrupt`: a corrupted copy of a source of images, or a contact sheet."""

from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError
from twoviews.core.files import atomic, output_file
from twoviews.core.folder import RunFolder
from twoviews.core.progress import progress
from twoviews.core.summary import describe_run
from twoviews.images import CORRUPTIONS, Corruption, contact_sheet, read_images
from twoviews.images.copies import CorruptedCopy


def corrupt(
    images: str | Path,
    out: str | Path,
    *,
    corruption: str | None = None,
    sheet: bool = False,
    seed: int = 0,
    size: int | None = None,
    resolution: int | None = None,
    value_range: tuple[float, float] | None = None,
    keep_format: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a corrupted copy into the folder `out`, or with `sheet` one picture. Returns what `--json` prints.

    >>> from pathlib import Path
    >>> import numpy as np
    >>> import twoviews as tv
    >>> pixels, labels = tv.simulate.images(6)
    >>> np.savez("shapes.npz", images=pixels, labels=labels)
    >>> tv.corrupt("shapes.npz", "foggy", corruption="fog:4")["images"]
    6
    >>> sorted(path.parent.name for path in Path("foggy").rglob("*.png"))
    ['discs', 'discs', 'rings', 'rings', 'rods', 'rods']
    """
    out, source = Path(out), Path(images).expanduser().resolve()
    if source.is_relative_to(out.resolve()) or (out.resolve().is_relative_to(source) and not sheet):
        raise InputError(f"{out} and {images} overlap, so the copy would mix with the originals. Choose another --out.")
    if sheet:
        if out.suffix.lower() not in (".png", ".jpg", ".jpeg", ".pdf"):
            raise InputError(f"A contact sheet is one picture, so --out must end in .png, .jpg or .pdf: {out}.")
        names = [Corruption.parse(f"{corruption.partition(':')[0]}:1").name] if corruption else CORRUPTIONS
        with output_file(out, [images], overwrite):
            some = read_images(images, size=size, max_side=224, value_range=value_range, limit=8)
            with atomic(out) as new:
                contact_sheet(some[0][0], names, seed=seed, resolution=resolution).save(new)
        return {"out": str(out), "seed": seed, "image": some.names[0]}
    if corruption is None:
        raise InputError(f"Give --corruption NAME:SEVERITY, or --sheet to see them all: {', '.join(CORRUPTIONS)}.")

    with RunFolder(out, "copy", overwrite=overwrite) as folder:
        copy = CorruptedCopy(str(images), Corruption.parse(corruption, resolution), seed, size, value_range)
        with progress(str(copy.corruption), len(copy.rows)) as advance:
            count = copy.write(folder.new, keep_format, advance)
        made = {"seed": seed, "corruption": str(copy.corruption), "images": count, "skipped": copy.skipped}
        folder.finish(describe_run("copy", made, "torch"))
    return {"out": str(out), **made}
