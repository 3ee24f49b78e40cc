"""Results go to standard output. Users' text is never read as markup."""

import json
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

from twoviews.dataset.options import NuisanceOptions
from twoviews.jobs.options import EmbeddingOptions

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, for programs.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier output of the same name.")]


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def print_findings(summary: dict[str, Any]) -> None:
    """The verdict of a run's summary, and the few lines under it."""
    print(summary["verdict"], *(f"- {reason}" for reason in summary["reasons"]), sep="\n")


def print_verdict(summary: dict[str, Any], options: EmbeddingOptions) -> None:
    print_findings(summary)
    told = options.given(NuisanceOptions) or options.given().keys() & {"augment", "backbone"}
    if not told and options.method != "spectral":
        print("The options for that are --replicates, --batch-key, --order, --qc and --background, or else --augment.")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(markup=False, highlight=False, emoji=False).print(table)
