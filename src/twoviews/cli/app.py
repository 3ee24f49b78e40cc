from pathlib import Path
from typing import Annotated

import typer

from twoviews.core.errors import require


def app(
    folder: Annotated[Path, typer.Option(help="Where uploads and runs are kept.")] = Path("~/twoviews-work"),
    port: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=65535, help="By default, any that is free.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page, and do not only print its address.")] = True,
) -> None:
    """Map, correct, compare, calibrate and predict in a browser. The data stay on this machine."""
    require("shiny", "app")
    from twoviews.app.server import serve

    serve(folder, port, browser)
