from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Json, print_json, print_table
from twoviews.cli._options import one_or_several, takes
from twoviews.dataset.options import InspectOptions


@takes(InspectOptions)
def inspect(
    data: Annotated[list[Path], typer.Argument(help="Tables, as any other command takes them.")],
    json: Json = False,
    **options: Any,
) -> None:
    """Show how a table is read, and the command that its columns suggest. Nothing is written.

    `twoviews inspect demo/assay.csv`
    """
    from dataclasses import asdict

    from twoviews.core.summary import plain
    from twoviews.dataset.suggestion import suggested_command
    from twoviews.jobs.read import read

    dataset = read(one_or_several(data), **options)
    command = suggested_command(dataset)
    if json:
        return print_json(plain(asdict(dataset.plan)) | {"command": command})
    print(*(f"{name}: {text}" for name, text in dataset.plan.facts()), sep="\n")
    print_table(["column", "role", "because"], dataset.plan.column_rows())
    print("The columns suggest:", command, sep="\n")
