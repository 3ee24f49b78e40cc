"""Train and score one cell, and keep its scores in its folder."""

import hashlib
import json
import threading
from pathlib import Path
from typing import Any

from filelock import FileLock

from twoviews.core.errors import InputError
from twoviews.core.folders_before import SUMMARY, atomic, read_summary, refuse_newer
from twoviews.core.progress import Progress, no_progress
from twoviews.deep import evaluate, train
from twoviews.report.deep import deep_report
from twoviews.studies.sweep.cells import Cell, short_hash

FORMAT_VERSION = 1

ONE_AT_A_TIME = threading.Lock()  # PyTorch's random state belongs to the process, and a Dask worker has threads

Scores = dict[str, Any]


def attempt(cell: Cell, device: str, progress: Progress = no_progress) -> str | None:
    """Do what is left of a cell. Returns why it failed, or None."""
    try:
        locks = cell.folder.parent / ".locks"
        locks.mkdir(parents=True, exist_ok=True)
        with ONE_AT_A_TIME, FileLock(locks / cell.name):  # another sweep may want the same cell
            if not (cell.folder / SUMMARY).exists():
                train(cell.data, cell.folder, device=device, report=deep_report, progress=progress, **cell.settings)
            if stored_scores(cell) is None:
                _store(cell, _score(cell, device, progress))
    except Exception as error:
        return reason(error)
    return None


def reason(error: BaseException) -> str:
    text = " ".join(str(error).split())
    if text.startswith("Training diverged"):  # its remedy is in `train`'s flags
        return f'{text.partition(". ")[0]}. Lower lr, or set precision = "float32".'
    if text.endswith("Copy it again."):
        return f"{text.removesuffix('.')}, or delete the cell's folder to train it afresh."
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"


def scores_path(cell: Cell) -> Path:
    return cell.folder / (f"scores-{short_hash(cell.scoring)}.json" if cell.scoring else "scores.json")


def stored_scores(cell: Cell) -> Scores | None:
    """None unless the cell is trained, and these are the scores of that very run."""
    try:
        stored = json.loads(scores_path(cell).read_text(encoding="utf-8"))
        refuse_newer(scores_path(cell), stored["format_version"], FORMAT_VERSION)
        return dict(stored["scores"]) if stored["run"] == _run_digest(cell) else None
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _score(cell: Cell, device: str, progress: Progress) -> Scores:
    summary = read_summary(cell.folder)
    scores = {name: summary["scores"].get(name) for name in ("rankme", "lidar")}
    scores |= {name: summary[name] for name in ("loss", "collapsed", "views_seen", "sized_for_gpu")}
    if summary["data"]["classes"] < 2:
        return scores
    # `evaluate` would score a clean run under the noise that it injected, and then no two injections would compare.
    options = {"corruption": cell.settings.get("corruption", "none"), **cell.scoring}
    if options["corruption"] == "none":
        options.pop("probe_on", None)
    sheet = cell.settings.get("metadata")
    result = evaluate(cell.folder, cell.data, metadata=sheet, device=device, progress=progress, **options)
    clean = result["scores"]["clean"]
    own = result["scores"].get("corrupted", clean)
    scores |= {"accuracy": own["linear"], "accuracy_clean": clean["linear"], "knn": own["knn"]}
    return scores | {"knn_clean": clean["knn"], "test_images": result["test_images"]}


def _store(cell: Cell, scores: Scores) -> None:
    stored = {"format_version": FORMAT_VERSION, "kind": "scores", "run": _run_digest(cell), "evaluate": cell.scoring}
    with atomic(scores_path(cell)) as new:
        new.write_text(json.dumps(stored | {"scores": scores}, indent=2) + "\n", encoding="utf-8")


def _run_digest(cell: Cell) -> str:
    return hashlib.sha256((cell.folder / SUMMARY).read_bytes()).hexdigest()
