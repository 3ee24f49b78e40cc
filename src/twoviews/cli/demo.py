from pathlib import Path
from typing import Annotated

import typer

from twoviews.cli._console import Json, print_json, print_table
from twoviews.core.progress import note


def demo(
    out: Annotated[Path, typer.Option(help="The picture to write.")] = Path("twoviews-demo.png"),
    as_json: Json = False,
) -> None:
    """See PCA, reconstruction and joint embedding on digits with a simulated instrument effect."""
    from twoviews.core.errors import InputError
    from twoviews.core.files import atomic
    from twoviews.studies.demo import DESCRIPTION, compare

    if out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"--out is {out}. It must end in .png, .pdf or .svg.")
    scores, figure = compare()
    with atomic(out) as scratch:
        figure.savefig(scratch, dpi=110)
    if as_json:
        print_json({"data": DESCRIPTION, "scores": scores})
    else:
        print(DESCRIPTION)
        print_table(["", *scores["PCA"]], [[method, *own.values()] for method, own in scores.items()])
    note(f"Wrote {out}")
