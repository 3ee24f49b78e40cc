"""A sample sheet's rows, matched to images by their paths.

The column of paths is found by its values. A path may have more or fewer leading folders than the image's name, either
kind of slash, and no extension. Images in an array are named by their place, from 0. A row that fits two images, two
rows that fit one, and two columns that fit equally are refused. The labels default to a column named `label`.
"""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, listing, warn
from twoviews.design import STUDY, Design
from twoviews.design.coding import codes, combined
from twoviews.design.kinds import as_quantity
from twoviews.images import ImageSet
from twoviews.tables import read_sheet
from twoviews.tables.columns import find_column

PROTECTED = "protect:"  # before the name of each protected column of a description
_QUANTILES = 4  # groups into which a protected quantity is cut


def describe(
    names: Sequence[str],
    folder_labels: Sequence[str],
    metadata: str | Path | None,
    label: str | None,
    protect: str | Sequence[str] | None = None,
    channel_files: Sequence[str] = (),
    **id_columns: str | Sequence[str] | None,
) -> pd.DataFrame:
    """One row an image, as text: "label", and for each keyword its columns joined. "" stands for no value.

    The label is the sheet's column `label`, by default one named "label", or else the image's class folder. Each
    protected column stays by itself. `channel_files` are the images' own, which may be columns of this sheet.
    """
    protected = protect.split(",") if isinstance(protect, str) else protect or ()
    wanted = {role: columns for role, columns in {"label": label, **id_columns}.items() if columns}
    wanted |= {PROTECTED + name.strip(): [name.strip()] for name in protected}
    described = pd.DataFrame({"label": list(folder_labels)})
    if metadata is None:
        if wanted:
            flag = next(iter(wanted)).partition(":")[0].replace("_", "-")
            raise InputError(f"--{flag} names a column of a sample sheet. Give the sheet with --metadata.")
        return described

    sheet = read_sheet(Path(metadata)).fillna("").astype(str)
    wanted = {name.casefold(): [name] for name in sheet if name.casefold() == "label"} | wanted
    paths = next((name for name in sheet for first in channel_files[:1] if name.casefold() == first.casefold()), None)
    if not (wanted or paths):
        raise InputError(f"Say what to take from {metadata}, with --label or --replicates. It has {listing(sheet)}.")
    rows = _rows_for(names, sheet, metadata, paths)
    for role, given in wanted.items():
        columns = list(given) if not isinstance(given, str) else [given] if given in sheet else given.split(",")
        columns = [find_column(column, sheet) for column in columns]
        joined = ["/".join(cells) if all(cells) else "" for cells in sheet[columns].map(str.strip).to_numpy()]
        described[role] = np.array([*joined, ""], object)[rows]
    return described


def describe_set(
    images: ImageSet,
    metadata: str | Path | None = None,
    label: str | None = None,
    replicates: str | Sequence[str] | None = None,
    batch_key: str | Sequence[str] | None = None,
    protect: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """`describe` for a set of images."""
    ids = {"replicates": replicates, "batch_key": batch_key}
    files = images.settings["channel_files"]
    return describe(images.names, folder_labels(images), metadata, label, protect, files, **ids)


def folder_labels(images: ImageSet) -> list[str]:
    return [images.classes[label] if label >= 0 else "" for label in images.labels]


def label_numbers(described: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Each image's place in the list of classes, or −1, and that list."""
    classes = sorted(set(described["label"]) - {""})
    return pd.Index(classes).get_indexer(described["label"]).astype(np.int64), classes


def design_of(described: pd.DataFrame) -> Design:
    """The images' items, batches and protected columns."""
    batches = {"batch_key": described["batch_key"]} if "batch_key" in described else {}
    protected = {}
    for name in [name for name in described if name.startswith(PROTECTED)]:
        quantity = as_quantity(described[name])
        protected[name.removeprefix(PROTECTED)] = described[name].to_numpy(str) if quantity is None else quantity
    return Design(np.full(len(described), STUDY), batches, item=described.get("replicates"), protected=protected)


def protected_groups(design: Design) -> np.ndarray:
    """A code for each combination of protected values."""
    groups = np.zeros(len(design), int)
    for values in design.protected.values():
        if values.dtype.kind == "f":
            values = pd.qcut(values, _QUANTILES, labels=False, duplicates="drop")
        groups = combined(groups, codes(values) + 1)
    return groups


def batch_weights(design: Design) -> np.ndarray:
    """batches × images: the weights of each batch's mean, as it would be if all held the same protected groups.

    What the batches and the protected columns cannot be told apart in counts as protected.
    """
    batch, protected = design.finest, design.protected_columns
    members = (batch[:, None] == np.arange(batch.max() + 1)).astype(float)
    kept = np.column_stack([np.ones(len(batch)), protected])
    beyond = members - kept @ np.linalg.lstsq(kept, members, rcond=None)[0]
    squares, directions = np.linalg.eigh(beyond.T @ beyond)
    measured = squares > 1e-6
    effects = (directions[:, measured] / squares[measured]) @ directions[:, measured].T @ beyond.T
    return effects - members.mean(0) @ effects + 1 / len(batch)


def _rows_for(names: Sequence[str], sheet: pd.DataFrame, where: object, column: str | None) -> np.ndarray:
    """Each image's row, or −1. A path in the sheet may have more leading folders or fewer, or no extension."""
    paths = [_parts(name) for name in names]
    column = column or _path_column(paths, sheet, where)
    sheet = sheet.reset_index(drop=True).drop_duplicates()
    whole: dict[tuple[str, ...], list[int]] = {}
    endings: dict[tuple[str, ...], list[int]] = {}
    for row, cell in sheet[column].items():
        parts = _parts(cell)
        whole.setdefault(parts, []).append(row)
        for start in range(1, len(parts)):
            endings.setdefault(parts[start:], []).append(row)

    rows, taken = np.full(len(names), -1), dict[int, str]()
    for place, (name, path) in enumerate(zip(names, paths, strict=True)):
        tries = [(table, form) for table in (whole, endings) for form in (path, _bare(path))]
        tries += [(whole, form[start:]) for start in range(1, len(path)) for form in (path, _bare(path))]
        if not (found := next((table[key] for table, key in tries if key in table), None)):
            continue
        if len(found) > 1:
            raise InputError(f"{where} has {len(found)} different rows for {name}. Keep one, under its full path.")
        if (other := taken.setdefault(found[0], name)) != name:
            raise InputError(f"One row of {where} fits both {other} and {name}. Write the full paths in {column!r}.")
        rows[place] = found[0]
    if not taken:
        raise InputError(f"No column of {where} names these images. Add one with paths such as {names[0]}.")
    if missing := [name for name, row in zip(names, rows, strict=True) if row < 0]:
        warn(f"{len(missing):,} of the {len(names):,} images have no row in {where}: {listing(missing, 4)}.")
    return rows


def _path_column(paths: list[tuple[str, ...]], sheet: pd.DataFrame, where: object) -> str:
    """The column that names most images. A full name counts double, since row numbers can look like bare ones."""
    points = {_bare(path)[-1]: 1 for path in paths} | {path[-1]: 2 for path in paths}
    scores = {name: sum(points.get(_parts(cell)[-1], 0) for cell in set(sheet[name])) for name in sheet}
    best = [name for name in sheet if scores[name] == max(scores.values())]
    if scores[best[0]] and len({tuple(_bare(_parts(cell))[-1] for cell in sheet[name]) for name in best}) > 1:
        raise InputError(f"Several columns of {where} could name the images: {listing(map(repr, best))}. Keep one.")
    return best[0]


def _parts(path: str) -> tuple[str, ...]:
    parts = re.split(r"[/\\]+", unicodedata.normalize("NFC", path.strip()))
    return tuple(part for part in parts if part != ".") or ("",)


def _bare(path: tuple[str, ...]) -> tuple[str, ...]:
    return (*path[:-1], path[-1].rpartition(".")[0] or path[-1])
