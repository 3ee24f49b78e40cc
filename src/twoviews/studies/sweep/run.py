"""From a study to trained cells, their tables and a report."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from twoviews.core.cluster import connect
from twoviews.core.errors import InputError
from twoviews.core.files import write_text
from twoviews.core.folder import RunFolder
from twoviews.core.private import shareable_settings
from twoviews.core.progress import note, progress
from twoviews.core.summary import REPORT, SWEEP_MARK, VERSIONS, read_summary
from twoviews.studies.options import TrainingOptions
from twoviews.studies.result import Result, StudyRun
from twoviews.studies.sweep.cells import Cell, cells_of
from twoviews.studies.sweep.plan import Plan, make_plan
from twoviews.studies.sweep.study import Study
from twoviews.studies.sweep.table import results_frame
from twoviews.studies.sweep.timing import duration
from twoviews.studies.sweep.workers import Cluster, Workers

Conclude = Callable[[pd.DataFrame, Sequence[Cell], dict[str, Any]], Result]


def carry_out(
    study: Study, title: str, conclude: Conclude, out: Path, options: TrainingOptions, overwrite: bool
) -> StudyRun | Plan:
    """`conclude` reads the table of results, for a plain sweep or for one of the paper's experiments."""
    store = Path(options.cells or out / "cells")
    if store.exists() and not store.is_dir():
        raise InputError(f"{store} is a file. Give a folder for the runs with --cells.")
    cells = cells_of(study, store)
    _refuse_inside_data(cells, out, store)
    folder = RunFolder(out, "sweep", overwrite=overwrite, resume=True, names=[REPORT, "results.csv", "means.csv"])
    if options.dry_run:  # it claims nothing, as a plan may be asked for while the sweep runs
        folder.inspect()
    with (
        nullcontext() if options.dry_run else folder,
        connect(options.scheduler) if options.scheduler else nullcontext() as client,
    ):
        _refuse_losses(folder, title, cells)
        workers = Cluster(options.device, client) if client else Workers(options.device)
        with progress("Timing a few steps"):
            plan = make_plan(study.name, cells, workers)
        if options.dry_run:
            return plan
        note(str(plan))
        if SWEEP_MARK not in folder.files:  # first, so that the folder of a killed sweep is known for one
            write_text(out / SWEEP_MARK, json.dumps({"format_version": VERSIONS["sweep"], "kind": "sweep"}) + "\n")
            folder.files.add(SWEEP_MARK)
        store.mkdir(parents=True, exist_ok=True)
        workers.check_shared(store.resolve())
        results = results_frame(cells, _work(plan, workers))

        failed = {cell.name: error for cell, error in zip(cells, results["error"], strict=True) if error}
        finished = [cell for cell in cells if cell.name not in failed]
        settings = {
            "data": sorted({cell.data for cell in cells}),
            "cells": str(store.resolve()),
            "changes": study.changes,
            "evaluate": study.scoring,
            "backbones": sorted({read_summary(cell.folder)["config"]["backbone"] for cell in finished}),
        }
        result = conclude(results, cells, settings)
        result.settings = shareable_settings(settings) | {"changes": shareable_settings(study.changes)}
        more = {"title": title, "verdict": result.claim, "means": result.tables["means"].to_dict("records")}
        more |= {"finished": [cell.key for cell in finished], "failed": failed}
        stored = result.store(folder, title, more, keep=[SWEEP_MARK])
    note(f"Wrote {out / REPORT}, with results.csv beside it.")
    if failed:
        note(f"Cells that failed: {len(failed):,} of {len(cells):,}. The same command tries them again.")
    return stored


def _refuse_losses(folder: RunFolder, title: str, cells: Sequence[Cell]) -> None:
    """Refuse to replace results that this study would not give again."""
    out, earlier = folder.path, folder.summary
    if folder.overwrite or not earlier:
        return
    remedy = "Choose another --out, or add --overwrite to replace its tables and report. Its cells are kept either way."
    if earlier.get("title") != title:
        raise InputError(f"{out} holds the results of `{earlier.get('title')}`. {remedy}")
    if lost := set(earlier.get("finished", ())) - {cell.key for cell in cells}:
        raise InputError(
            f"{out} holds results that this study lacks ({len(lost):,}, such as {min(lost).partition('/')[0]}), so "
            f"the settings, the images or the preset have changed. {remedy}"
        )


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
