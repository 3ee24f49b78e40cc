from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Json, print_json, print_table
from twoviews.core.errors import InputError, warn


def demo(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The picture to write: .png, .pdf or .svg.")] = Path(
        "twoviews-demo.png"
    ),
    folder: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Where to write the example files. demo by default.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace another picture, and example files that you have changed.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write simulated files to try every job on, a first report, and a picture of what twoviews does."""
    from twoviews.studies.demo import DESCRIPTION, demo
    from twoviews.studies.demo_files import write_examples

    scores, path = demo(out, overwrite=overwrite), folder or Path("demo")
    made: dict[str, Any] = {}
    try:
        made = {"report": str(path / "report.html"), "commands": write_examples(path, overwrite).summary["commands"]}
    except InputError as error:
        if folder:
            raise
        warn(f"The example files were not written. {error}")  # the picture does not depend on the name demo being free
    if as_json:
        return print_json({"data": DESCRIPTION, "scores": scores} | made)
    print(DESCRIPTION)
    print_table(["", *scores["PCA"]], [[method, *own.values()] for method, own in scores.items()])
    print(f"The picture is {out}.")
    if made:
        print(f"Simulated spectra, an assay and images are in {path}. Open {made['report']}, a fit of the spectra.")
        print("\nThen try these. The last needs the deep extra.", *made["commands"], sep="\n  ")
