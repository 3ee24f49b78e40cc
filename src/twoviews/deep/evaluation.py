"""A linear probe and kNN on a frozen encoder, scored on clean and on corrupted test images."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, warn
from twoviews.core.findings import CAUTION, Check, Findings
from twoviews.core.progress import Advance, Progress
from twoviews.core.progress import progress as bar
from twoviews.deep.checks import Hits, accuracy_check, confounding_checks, mixing_check, plain_check
from twoviews.deep.device import choose_precision
from twoviews.deep.encoder import Encoder
from twoviews.deep.noise import Corrupted
from twoviews.deep.sheet import PROTECTED, describe, design_of, folder_labels, label_numbers
from twoviews.evaluate.held_out import CLASSIFIERS, Protocol, choose_protocol, commonest_hits, hits
from twoviews.images import ImageSet
from twoviews.images.readers import ImageSource
from twoviews.tables import read_sheet

_BATCH_WORDS = ("batch", "site", "plate", "lab", "laboratory", "scanner", "hospital")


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
    batch_key: str | Sequence[str] | None = None,
    protect: str | Sequence[str] | None = None,
    limit: int | None = None,
    clean: bool = True,
    each: bool = False,
    progress: Progress = bar,
) -> dict[str, Any]:
    """Accuracy of a run's features: result[a name in `maps`]["clean" or "corrupted"]["linear" or "knn"].

    Each batch is held out in turn, and they count equally. Without batches, the probe is fitted on the training split
    and scored on the test split, or else in five folds that keep replicates together. The result also has the accuracy
    of guessing the "commonest" class, and a verdict.

    `corruption` is by default the run's own, or else the one that it injected. `probe_on` says
    whether the probe is fitted on "clean" or "corrupted" images: by default, on those that the run was trained on.
    Each of `maps` is applied to the encoder's features first, unless it is None. "scores" is the run's own. Without
    `clean`, only the probe's kind of image is scored. `each` adds a text with 1 for every test image that the linear
    probe gets right.
    """
    config = summary["config"]
    encoder = replace(encoder, precision=choose_precision(config.get("precision", "auto"), encoder.device))
    conditions, probe_on = _conditions(config, corruption, probe_on)
    corruption = conditions.get("corrupted")
    conditions = conditions if clean else {probe_on: conditions[probe_on]}
    metadata = metadata or own_sheet(summary, images)
    columns = _columns(config, metadata, label=label, replicates=replicates, batch_key=batch_key, protect=protect)

    sets = [encoder.read(images, split="train", limit=limit, metadata=metadata)]
    if "train" in sets[0].splits and len(sets[0].splits) > 1:
        sets.append(encoder.read(images, split="test", limit=limit, metadata=metadata))
    described = _described(sets, metadata, columns)
    labels, classes = label_numbers(described)
    testing = np.arange(len(labels)) >= len(sets[0])
    if len(set(labels[(labels >= 0) & ~testing])) < 2:
        raise InputError("Scoring needs labels of two classes or more: subfolders, or --metadata and --label.")
    if not (labels[testing] >= 0).any() and config.get("method") == "supervised":
        warn("There is no test split, and this run was trained on labels. If it saw these, its scores are too high.")
    design = design_of(described)
    protocol = choose_protocol(design, labels, testing)
    fitted, scored = protocol.fitted, protocol.scored

    needed = {name: scored | fitted if name == probe_on else scored for name in conditions}
    with progress("Computing features", sum(mask.sum() for mask in needed.values())) as advance:
        features = {name: _features(encoder, sets, conditions[name], needed[name], advance) for name in conditions}

    result = {
        "protocol": protocol.name,
        "classes": len(classes),
        "metadata": metadata and str(metadata),
        "train_images": int(fitted.sum()),
        "test_images": int(scored.sum()),
        "corruption": corruption,
        "probe_on": probe_on,
    }
    # The later directions of a fitted map are small because they are noisy. What it is compared with is probed alike.
    standardize = maps["scores"] is None
    right: dict[str, dict[str, Hits]] = {}
    for name, model in maps.items():
        embedded = {key: values if model is None else model.transform(values) for key, values in features.items()}
        found = hits(protocol, labels, embedded[probe_on], *embedded.values(), standardize=standardize)
        right[name] = dict(zip(embedded, found, strict=True))
        result[name] = {key: _figures(protocol, one, each) for key, one in right[name].items()}
    guessing = commonest_hits(protocol, labels)
    result["commonest"] = protocol.mean(guessing)

    judged = list(conditions)[-1]  # under the noise, if there is one
    findings = Findings([accuracy_check(protocol, right["scores"][judged], guessing, conditions[judged])])
    if "plain" in right:
        findings.add(plain_check(protocol, right["scores"][judged], right["plain"][judged]))
    if protocol.batch is not None:
        plain = features[probe_on][scored]
        ours = plain if maps["scores"] is None else maps["scores"].transform(plain)
        findings.add(mixing_check(described[scored], ours, plain if "plain" in maps else None))
        findings.add(*confounding_checks(described, columns["label"]))
    findings.add(_unnamed_batches(metadata, columns))
    return result | findings.summary()


def _conditions(
    config: dict[str, Any], corruption: str | None, probe_on: str | None
) -> tuple[dict[str, str | None], str]:
    """The noise of "clean" and perhaps of "corrupted" images, and on which of them the probe is fitted."""
    injected = config.get("inject") or ""
    simulated = None if injected.startswith("from:") or injected == "batches" else injected
    corruption = corruption or config.get("corruption") or simulated
    noisy = bool(corruption) and corruption != "none"
    conditions = {"clean": None} | ({"corrupted": corruption} if noisy else {})
    probe_on = probe_on or ("corrupted" if config.get("corruption") and noisy else "clean")
    if probe_on not in conditions:
        raise InputError(f"--probe-on is clean or, with a --corruption, corrupted. It is {probe_on!r}.")
    return conditions, probe_on


def _described(sets: list[ImageSet], metadata: str | Path | None, columns: dict[str, Any]) -> pd.DataFrame:
    """The images of all splits. Without other labels, the first protected column is the label."""
    names = [name for images in sets for name in images.names]
    in_folders = [name for images in sets for name in folder_labels(images)]
    described = describe(names, in_folders, metadata, channel_files=sets[0].settings["channel_files"], **columns)
    protected = [name for name in described if name.startswith(PROTECTED)]
    if protected and (described["label"] == "").all():
        described["label"] = described[protected[0]]
    return described


def _features(
    encoder: Encoder, sets: list[ImageSet], corruption: str | None, needed: np.ndarray, advance: Advance
) -> np.ndarray:
    """One row for each image of all splits. Those that are not `needed` are zero."""
    parts = zip(sets, np.split(needed, [len(sets[0])]), strict=False)
    found = [
        encoder.features(Corrupted(images, corruption), np.flatnonzero(rows), advance=advance)
        for images, rows in parts
        if rows.any()
    ]
    features = np.zeros((len(needed), found[0].shape[1]), np.float32)
    features[needed] = np.concatenate(found)
    return features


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


def own_sheet(summary: dict[str, Any], images: ImageSource) -> Path | None:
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


def _columns(
    config: dict[str, Any], metadata: str | Path | None, **given: str | Sequence[str] | None
) -> dict[str, Any]:
    """The column of each role: the one given, or else the run's if this sheet has it."""
    columns: dict[str, Any] = dict(given)
    if metadata is None:
        if config.get("batch_key"):
            warn("The run had batches, and these images have no sheet, so none is held out. Give it with --metadata.")
        return columns
    present = {name.casefold() for name in read_sheet(Path(metadata))}
    for role in (role for role in given if config.get(role) and not given[role]):
        text = config[role] if isinstance(config[role], str) else ",".join(config[role])
        if text.casefold() in present or present >= {name.strip().casefold() for name in text.split(",")}:
            columns[role] = config[role]
        elif role == "replicates":
            message = f"{metadata} has no column {text!r}, so an item's images may be split between folds."
            warn(f"{message} Name their column with --replicates.")
        elif role == "batch_key":
            warn(f"{metadata} has no column {text!r}, so no batch is held out. Name their column with --batch-key.")
    return columns


def _unnamed_batches(metadata: str | Path | None, columns: dict[str, Any]) -> Check | None:
    """A column that seems to name batches, and that no option names."""
    taken = {str(name).casefold() for name in columns.values()}
    for name in read_sheet(Path(metadata)) if metadata and not columns["batch_key"] else ():
        if name.casefold().removeprefix("metadata_") in _BATCH_WORDS and name.casefold() not in taken:
            sentence = f"Images of one {name} are on both sides of this test, so a new {name} may score far lower."
            return Check("unnamed batches", CAUTION, sentence, f"To hold each out, add --batch-key {name}.")
    return None


def _figures(protocol: Protocol, right: Hits, each: bool) -> dict[str, Any]:
    figures: dict[str, Any] = {name: protocol.mean(right[name]) for name in CLASSIFIERS}
    figures["errors"] = {name: protocol.error(right[name]) for name in CLASSIFIERS}
    if protocol.batch is not None:
        figures["batches"] = {name: protocol.by_batch(right[name]) for name in CLASSIFIERS}
    if each:
        figures["each"] = "".join(str(int(hit)) for _, test in protocol.folds for hit in right["linear"][test])
    return figures
