from pathlib import Path
from typing import Annotated

import typer

from twoviews.cli._console import Json, Overwrite, print_json, print_table
from twoviews.core.progress import note


def demo(
    out: Annotated[Path, typer.Option(help="The picture to write.")] = Path("twoviews-demo.png"),
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """See PCA, reconstruction and joint embedding on digits with a simulated instrument effect."""
    from twoviews.studies.demo import DESCRIPTION, demo

    scores = demo(out, overwrite=overwrite)
    if as_json:
        print_json({"data": DESCRIPTION, "scores": scores})
    else:
        print(DESCRIPTION)
        print_table(["", *scores["PCA"]], [[method, *own.values()] for method, own in scores.items()])
    note(f"Wrote {out}")
