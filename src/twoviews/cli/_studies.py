"""How `sweep` and `reproduce` end."""

import signal
from collections.abc import Callable
from typing import Any

import typer

from twoviews.cli._console import print_json, print_table
from twoviews.core.progress import note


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
