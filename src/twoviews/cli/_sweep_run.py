"""Carry out a study, for `sweep` and `reproduce`."""

import functools
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd
import typer

from twoviews.cli._console import print_json, print_table
from twoviews.cli._sweep_options import Options
from twoviews.core.cluster import connect
from twoviews.core.errors import InputError
from twoviews.core.folders_before import read_summary
from twoviews.core.progress import note, progress
from twoviews.deep.training.config import parse_assignment
from twoviews.studies import experiments
from twoviews.studies.result import Result
from twoviews.studies.sweep import folder
from twoviews.studies.sweep.cells import Cell, cells_of
from twoviews.studies.sweep.plan import Plan, make_plan
from twoviews.studies.sweep.report import sweep_result
from twoviews.studies.sweep.study import Study, read_study
from twoviews.studies.sweep.table import results_frame
from twoviews.studies.sweep.timing import duration
from twoviews.studies.sweep.workers import Cluster, Local, Workers

Conclude = Callable[[pd.DataFrame, Sequence[Cell], dict[str, Any]], Result]


def run_sweep(path: Path, options: Options) -> None:
    study = read_study(path, _changes(options))
    _run(study, "twoviews sweep", options, lambda results, _, settings: sweep_result(study.name, results, settings))


def run_experiment(name: str, scale: str, data: Path, options: Options) -> None:
    study = experiments.read_experiment(name, scale, data, _changes(options))
    _run(study, f"twoviews reproduce {name}", options, functools.partial(experiments.experiment_result, name, scale))


def _changes(options: Options) -> dict[str, Any]:
    return {name: value for text in options.assignments or () for name, value in parse_assignment(text).items()}


def _run(study: Study, title: str, options: Options, conclude: Conclude) -> None:
    out, store = options.out, options.cells or options.out / "cells"
    if store.exists() and not store.is_dir():
        raise InputError(f"{store} is a file. Give a folder for the runs with --cells.")
    cells = cells_of(study, store)
    _refuse_inside_data(cells, out, store)
    folder.check(out, title, cells, options.overwrite)
    with connect(options.scheduler) if options.scheduler else nullcontext() as client:
        workers = Cluster(options.device, client) if client else Local(options.device, progress)
        with progress("Timing a few steps", None):
            plan = make_plan(study.name, cells, workers)
        if options.dry_run:
            return print_json(plan.record()) if options.json else print(plan.text())
        note(plan.text())
        folder.claim(out)
        store.mkdir(parents=True, exist_ok=True)
        workers.check_shared(store.resolve())
        try:
            failures = _work(plan, workers)
        except KeyboardInterrupt as stop:
            note("Stopped. The same command resumes.")
            raise typer.Exit(128 + getattr(stop, "number", signal.SIGINT)) from None

    results = results_frame(cells, failures)
    finished = [cell for cell, status in zip(cells, results["status"], strict=True) if status == "finished"]
    settings = {
        "data": sorted({cell.data for cell in cells}),
        "cells": str(store.resolve()),
        "changes": _changes(options),
        "evaluate": study.scoring,
        "backbones": sorted({read_summary(cell.folder)["config"]["backbone"] for cell in finished}),
    }
    result = conclude(results, cells, settings)
    summary = folder.write(out, title, cells, result)
    if options.json:
        print_json(summary)
    else:
        header, *rows = result.headline_rows()
        print(result.claim, *result.reasons, result.headline_text, sep="\n")
        print_table(header, rows)
    note(f"Wrote {out / 'report.html'}, with results.csv beside it.")
    if summary["failed"]:
        note(f"Cells that failed: {len(summary['failed']):,} of {len(cells):,}. The same command tries them again.")
        raise typer.Exit(1)


def _refuse_inside_data(cells: Sequence[Cell], *outputs: Path) -> None:
    """The report's pictures would become images of the data."""
    for data in {cell.data for cell in cells}:
        for output in outputs:
            if output.resolve().is_relative_to(data):
                raise InputError(f"{output} is inside the folder of images, {data}. Choose a folder outside it.")


def _work(plan: Plan, workers: Workers) -> dict[str, str]:
    """Why each failed cell failed. The time left is corrected by how long the cells so far really took."""
    failures, left, began, spent = {}, plan.left, time.monotonic(), 0.0
    ahead = sum(plan.seconds.values())
    for number, (cell, failure) in enumerate(workers.run(left), 1):
        expected = plan.seconds.get(cell.name, 0.0)
        ahead -= expected
        if failure:
            failures[cell.name] = failure
            note(f"[{number}/{len(left)}] {cell.name} failed: {failure}")
            continue
        spent += expected
        rest = f" About {duration(ahead * (time.monotonic() - began) / spent)} left." if spent and ahead > 1 else ""
        note(f"[{number}/{len(left)}] {cell.name} finished.{rest}")
    return failures
