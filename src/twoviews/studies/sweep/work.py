"""Train and score one cell, and keep its scores in its folder."""

import json
import threading
from pathlib import Path
from typing import Any

from filelock import FileLock

from twoviews.core.errors import InputError
from twoviews.core.files import refuse_newer, sha256_of, write_text
from twoviews.core.progress import progress
from twoviews.core.summary import SUMMARY, read_summary
from twoviews.deep.evaluation import accuracies
from twoviews.jobs.image_run import load_run
from twoviews.jobs.train import train_into
from twoviews.report.deep import deep_report
from twoviews.studies.sweep.cells import Cell

FORMAT_VERSION = 1

ONE_AT_A_TIME = threading.Lock()  # PyTorch's random state belongs to the process, and a Dask worker has threads

Scores = dict[str, Any]


def attempt(cell: Cell, device: str) -> str | None:
    """Do what is left of a cell. Returns why it failed, or None."""
    try:
        locks = cell.folder.parent / ".locks"
        locks.mkdir(parents=True, exist_ok=True)
        with ONE_AT_A_TIME, FileLock(locks / cell.name):  # another sweep may want the same cell
            if not (cell.folder / SUMMARY).exists():
                train_into(
                    cell.data, cell.folder, device=device, report=deep_report, progress=progress, **cell.settings
                )
            if stored_scores(cell) is None:
                about = {"run": _run_digest(cell), "evaluate": cell.scoring}
                write_scores(cell.folder.parent / cell.key, _score(cell, device), **about)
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


def stored_scores(cell: Cell) -> Scores | None:
    """None unless the cell is trained, and these are the scores of that very run."""
    trained = (cell.folder / SUMMARY).is_file()
    return read_scores(cell.folder.parent / cell.key, _run_digest(cell)) if trained else None


def write_scores(path: Path, scores: Scores, **about: Any) -> None:
    stored = {"format_version": FORMAT_VERSION, "kind": "scores", **about, "scores": scores}
    write_text(path, json.dumps(stored, indent=2) + "\n")


def read_scores(path: Path, run: str | None = None) -> Scores | None:
    """None if the file is missing or damaged, or holds the scores of another run."""
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        refuse_newer(path, stored["format_version"], FORMAT_VERSION)
        return dict(stored["scores"]) if stored.get("run") == run else None
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _score(cell: Cell, device: str) -> Scores:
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
    run, maps = load_run(cell.folder, device), {"scores": None}
    result = accuracies(
        run.encoder, run.summary, maps, cell.data, metadata=sheet, progress=progress, each=True, **options
    )
    clean = result["scores"]["clean"]
    own = result["scores"].get("corrupted", clean)
    scores |= {"accuracy": own["linear"], "accuracy_clean": clean["linear"], "knn": own["knn"]}
    return scores | {"knn_clean": clean["knn"], "test_images": result["test_images"], "hits": own["each"]}


def _run_digest(cell: Cell) -> str:
    return sha256_of(cell.folder / SUMMARY)
