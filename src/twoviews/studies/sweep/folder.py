"""A sweep's folder. Its cells stay where they are, so its other files are replaced one by one, the summary last."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError
from twoviews.core.folders_before import SUMMARY, SWEEP_MARK, atomic, read_summary, refuse_newer
from twoviews.studies.result import Result
from twoviews.studies.sweep.cells import Cell
from twoviews.studies.sweep.work import scores_path
from twoviews.tables import write_table

FORMAT_VERSION = 1


def check(out: Path, title: str, cells: Sequence[Cell], overwrite: bool) -> None:
    """Refuse a folder of other things, and results that this study would not give again."""
    if not out.exists() or (out.is_dir() and all(path.match(".twoviews-*") for path in out.iterdir())):
        return
    try:
        mark = json.loads((out / SWEEP_MARK).read_text(encoding="utf-8"))
        version = mark["format_version"] if mark["kind"] == "sweep" else None
    except (OSError, ValueError, KeyError, TypeError):
        version = None
    if not isinstance(version, int):
        raise InputError(f"{out} holds something other than a sweep, so it will not be used. Choose another --out.")
    refuse_newer(out / SWEEP_MARK, version, FORMAT_VERSION)
    if overwrite or not (out / SUMMARY).exists():
        return
    earlier = read_summary(out)
    remedy = "Choose another --out, or add --overwrite to replace its tables and report. Its cells are kept either way."
    if earlier.get("title") != title:
        raise InputError(f"{out} holds the results of `{earlier.get('title')}`. {remedy}")
    if lost := set(earlier.get("finished", ())) - set(map(_key, cells)):
        raise InputError(
            f"{out} holds results that this study lacks ({len(lost):,}, such as {min(lost).partition('/')[0]}), so "
            f"the settings, the images or the preset have changed. {remedy}"
        )


def claim(out: Path) -> None:
    if not (out / SWEEP_MARK).exists():
        _write(out / SWEEP_MARK, json.dumps({"format_version": FORMAT_VERSION, "kind": "sweep"}) + "\n")


def write(out: Path, title: str, cells: Sequence[Cell], result: Result) -> dict[str, Any]:
    """Returns the summary."""
    figures = {f"{name}.png": figure for topic in result.topics for name, figure in topic.figures.items()}
    tables = {f"{name}.csv": table for name, table in result.tables.items()}
    page, stale = result.page(title), _earlier_files(out) - {*figures, *tables}
    for name, table in tables.items():
        write_table(table, out / name)
    for name, figure in figures.items():
        with atomic(out / name) as new:
            figure.savefig(new, dpi=110)
    _write(out / "report.html", page)
    for path in out.iterdir():
        if path.name in stale and path.suffix in (".png", ".csv"):
            path.unlink()

    rows = list(zip(cells, result.tables["results"]["error"], strict=True))
    summary = result.summary() | {
        "format_version": FORMAT_VERSION,
        "kind": "sweep",
        "title": title,
        "verdict": result.claim,
        "means": json.loads(result.tables["means"].to_json(orient="records")),
        "finished": [_key(cell) for cell, error in rows if not error],
        "failed": {cell.name: error for cell, error in rows if error},
        "files": [*tables, *figures],
    }
    _write(out / SUMMARY, json.dumps(summary, indent=2) + "\n")
    return summary


def _key(cell: Cell) -> str:
    return f"{cell.name}/{scores_path(cell).name}"


def _earlier_files(out: Path) -> set[str]:
    try:
        return set(read_summary(out).get("files", ()))
    except InputError:
        return set()


def _write(path: Path, text: str) -> None:
    with atomic(path) as new:
        new.write_text(text, encoding="utf-8", errors="replace")
