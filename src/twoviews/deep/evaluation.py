"""A linear probe and kNN on a frozen encoder, scored on clean and on corrupted test images."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, warn
from twoviews.core.progress import Progress
from twoviews.core.progress import progress as bar
from twoviews.deep.device import choose_precision
from twoviews.deep.encoder import Encoder
from twoviews.deep.noise import Corrupted
from twoviews.deep.sheet import describe, design_of, folder_labels, label_numbers
from twoviews.evaluate.representation import knn_predict, linear_probe, voters
from twoviews.images.readers import ImageSource
from twoviews.tables import read_sheet

_FOLDS = 5


def accuracies(
    encoder: Encoder,
    summary: dict[str, Any],
    maps: dict[str, Any],
    images: ImageSource,
    *,
    corruption: str | None = None,
    probe_on: str | None = None,
    metadata: str | Path | None = None,
    label: str | None = None,
    replicates: str | None = None,
    limit: int | None = None,
    clean: bool = True,
    each: bool = False,
    progress: Progress = bar,
) -> dict[str, Any]:
    """Accuracy of a run's features: result[a name in `maps`]["clean" or "corrupted"]["linear" or "knn"].

    The probe is fitted on the training split and scored on the test split, or without one in five folds that keep
    replicates together. `corruption` is by default the run's own, or else the one that it injected. `probe_on` says
    whether the probe is fitted on "clean" or "corrupted" images: by default, on those that the run was trained on.
    Each of `maps` is applied to the encoder's features first, unless it is None. Without `clean`, only the
    probe's kind of image is scored. `each` adds a text with 1 for every test image that the linear probe gets right.
    """
    config = summary["config"]
    encoder = replace(encoder, precision=choose_precision(config.get("precision", "auto"), encoder.device))
    injected = None if (config.get("inject") or "").startswith("from:") else config.get("inject")
    corruption = corruption or config.get("corruption") or injected
    corruption = None if corruption == "none" else corruption
    conditions = {"clean": None} | ({"corrupted": corruption} if corruption else {})
    probe_on = probe_on or ("corrupted" if config.get("corruption") and corruption else "clean")
    if probe_on not in conditions:
        raise InputError(f"--probe-on is clean or, with a --corruption, corrupted. It is {probe_on!r}.")
    conditions = conditions if clean else {probe_on: conditions[probe_on]}
    metadata = metadata or _own_sheet(summary, images)
    columns = _columns(config, metadata, label=label, replicates=replicates, batch_key=None)

    sets = [encoder.read(images, split="train", limit=limit)]
    if "train" in sets[0].splits and len(sets[0].splits) > 1:
        sets.append(encoder.read(images, split="test", limit=limit))
    names = [name for images in sets for name in images.names]
    in_folders = [name for images in sets for name in folder_labels(images)]
    described = describe(names, in_folders, metadata, **columns)
    labels, classes = label_numbers(described)
    known, testing = labels >= 0, np.arange(len(names)) >= len(sets[0])
    if len(set(labels[known & ~testing])) < 2:
        raise InputError("Scoring needs labels of two classes or more: subfolders, or --metadata and --label.")
    held_out = (known & testing).any()
    if not held_out and config.get("method") == "supervised":
        warn("There is no test split, and this run was trained on labels. If it saw these, its scores are too high.")
    folds = [(known & ~testing, known & testing)] if held_out else _folds(described, known)
    fitted, scored = (np.any(masks, axis=0) for masks in zip(*folds, strict=True))

    needed = {name: scored | fitted if name == probe_on else scored for name in conditions}
    features: dict[str, np.ndarray] = {}
    with progress("Computing features", sum(mask.sum() for mask in needed.values())) as advance:
        for name, mask in needed.items():
            parts = zip(sets, np.split(mask, [len(sets[0])]), strict=False)
            found = [
                encoder.features(Corrupted(images, conditions[name]), np.flatnonzero(rows), advance=advance)
                for images, rows in parts
                if rows.any()
            ]
            features[name] = np.zeros((len(names), found[0].shape[1]), np.float32)
            features[name][mask] = np.concatenate(found)

    result = {
        "protocol": "test split" if held_out else f"{len(folds)}-fold cross-validation",
        "classes": len(classes),
        "metadata": metadata and str(metadata),
        "train_images": int(fitted.sum()),
        "test_images": int(scored.sum()),
        "corruption": corruption,
        "probe_on": probe_on,
    }
    for name, model in maps.items():
        embedded = {key: values if model is None else model.transform(values) for key, values in features.items()}
        result[name] = _scores(embedded, probe_on, labels, folds, each)
    return result


def sheet_beside(images: str | Path, sheet: str | Path | None) -> dict[str, str]:
    """For a summary: the way from the images to their sheet, and a hash that stands for the images' absolute path."""
    if sheet is None:
        return {}
    try:
        way = os.path.relpath(Path(sheet).expanduser().resolve(), Path(images).expanduser().resolve())
    except ValueError:  # they are on different drives
        return {}
    return {"source_hash": _path_hash(images), "sheet_from_source": way}


def _path_hash(path: str | Path) -> str:
    return hashlib.sha256(os.fsencode(Path(path).expanduser().resolve())).hexdigest()[:16]


def _own_sheet(summary: dict[str, Any], images: ImageSource) -> Path | None:
    """The run's sample sheet, if these are the run's images, however their path is written."""
    source, sheet = summary.get("source"), summary["config"].get("metadata")
    if not (source and sheet and isinstance(images, str | Path)):
        return None
    place = Path(images).expanduser().resolve()
    found: list[Path] = []
    if summary.get("source_hash") == _path_hash(place):
        found.append(Path(os.path.normpath(place / summary["sheet_from_source"])))
    for start in (Path(), Path(summary.get("directory", ""))):  # older runs stored where their command ran
        if (start / Path(source).expanduser()).resolve() == place:
            found.append(start / sheet)
    return max(found, key=Path.exists, default=None)


def _columns(config: dict[str, Any], metadata: str | Path | None, **given: str | None) -> dict[str, Any]:
    """The column of each role: the one given, or else the run's if this sheet has it."""
    columns: dict[str, Any] = dict(given)
    if metadata is None:
        return columns
    present = {name.casefold() for name in read_sheet(Path(metadata))}
    for role in (role for role in given if config.get(role) and not given[role]):
        text = config[role] if isinstance(config[role], str) else ",".join(config[role])
        if text.casefold() in present or present >= {name.strip().casefold() for name in text.split(",")}:
            columns[role] = config[role]
        elif role == "replicates":
            message = f"{metadata} has no column {text!r}, so an item's images may be split between folds."
            warn(f"{message} Name their column with --replicates.")
    return columns


def _folds(described: pd.DataFrame, known: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    design = design_of(described[known])
    if (count := design.items.max(initial=-1) + 1) < 4:
        raise InputError(f"Without a test split, scoring needs at least 4 labelled items, and there are {count}.")
    fold = np.full(len(known), -1)
    fold[known] = design.folds(_FOLDS)
    return [(known & (fold != each), fold == each) for each in np.unique(fold[known])]


def _scores(
    features: dict[str, np.ndarray],
    probe_on: str,
    labels: np.ndarray,
    folds: list[tuple[np.ndarray, np.ndarray]],
    each: bool,
) -> dict[str, dict[str, Any]]:
    right: dict[str, dict[str, list[bool]]] = {name: {"linear": [], "knn": []} for name in features}
    for train, test in folds:
        bank, known = features[probe_on][train], labels[train]
        probe = linear_probe(bank, known) if len(set(known)) > 1 else None
        for name, values in features.items():
            right[name]["linear"].extend((probe.predict(values[test]) if probe else known[0]) == labels[test])
            right[name]["knn"].extend(knn_predict(bank, known, values[test], k=voters(known)) == labels[test])
    scores: dict[str, dict[str, Any]] = {}
    for name, hits in right.items():
        scores[name] = {score: float(np.mean(found)) for score, found in hits.items()}
        if each:
            scores[name]["each"] = "".join(str(int(hit)) for hit in hits["linear"])
    return scores
