"""The options that `sweep` and `reproduce` share."""

import signal
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import print_json, print_table
from twoviews.core.progress import note

PANEL = "Training runs"

Cells = Annotated[
    Path | None,
    typer.Option(
        help="Keep the runs here, to share them between studies. OUT/cells by default.", rich_help_panel=PANEL
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Replace a key of the study.", rich_help_panel=PANEL),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Train on this Dask cluster.", rich_help_panel=PANEL)
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.", rich_help_panel=PANEL)]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Print the plan and the expected time, and stop.", rich_help_panel=PANEL)
]


def call(job: Callable[..., Any], json: bool, **options: Any) -> None:
    """Print what the job gives. The status is 1 if a cell failed, and after a signal the usual one for that."""
    try:
        run = job(**options)
    except KeyboardInterrupt as stop:
        note("Stopped. The same command resumes a sweep.")
        raise typer.Exit(128 + getattr(stop, "number", signal.SIGINT)) from None
    if json:
        print_json(run.summary)
    elif options["dry_run"]:
        print(run)
    else:
        header, *rows = run.result.headline_rows()
        said = [run.result.claim, *run.result.reasons] if run.summary["kind"] == "sweep" else []
        print(*said, run.result.headline_text, sep="\n")
        print_table(header, rows)
    if run.summary.get("failed"):
        raise typer.Exit(1)
