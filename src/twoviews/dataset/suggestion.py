"""The job and the options that a table's columns suggest. They are only shown: no job acts on a column's name."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError
from twoviews.core.matrices import dense
from twoviews.core.progress import quietly
from twoviews.dataset.choice import ROWS_JUDGED
from twoviews.dataset.files import CELLS
from twoviews.dataset.names import words
from twoviews.dataset.options import InspectOptions
from twoviews.dataset.reading import Dataset
from twoviews.dataset.sheet import files_are_batches
from twoviews.design.confounding import PARTLY, share_explained
from twoviews.design.kinds import Kind, kind_of
from twoviews.tables import read_table
from twoviews.tables.scale import wants_logarithm
from twoviews.tables.several import FILE

# These four match a name's `words`.
_WORD = r"(^| )({})( ?(id|no|nr|num|number|name))?$"
_BATCH = re.compile(_WORD.format("batch|plate|plex|instrument|site|protocol|tech(nology)?|chemistry"))
_ORDER = re.compile(_WORD.format("(run|injection)?order|seq(uence)?|time|inj(ection)?"))
_ITEM = re.compile(_WORD.format("sample|item|subject|patient|treatment|compound|id"))
_GROUP = re.compile(_WORD.format("group|treatment|condition|diet|class|status|diagnosis|genotype|label|cell ?type"))
_QC = re.compile(r"(pool(ed)?[\W_]?)?qcs?|quality[\W_]?control|pool(ed)?|ref(erence)?|negcon", re.IGNORECASE)
_BLANK = re.compile(r"blanks?", re.IGNORECASE)
_VALIDATION = re.compile(r"validat(e|ion)", re.IGNORECASE)
_MOST_KINDS = 12  # of a column with more values, only the common ones name a kind
_MOST_JUDGED = 100_000  # rows
_FEATURES_JUDGED = 20


def suggested_job(dataset: Dataset) -> str:
    """By the kind of table, by the options that it was read with, and by its other columns."""
    plan, given = dataset.plan, dataset.options.given()
    if plan.format in CELLS or ("label" in given and "target" not in given):
        return "fit"
    if "target" in given or (plan.spectrum and "target" in suggested_options(dataset, "calibrate")):
        return "calibrate"
    along_a_run = (given | suggested_options(dataset, "correct")).keys() & {"order", "qc", "validate"}
    return "correct" if along_a_run and not plan.spectrum else "fit"


def suggested_options(dataset: Dataset, job: str) -> dict[str, Any]:
    """For this job, from the columns that no option names yet."""
    plan = dataset.plan
    taken = {column.name for column in plan.columns if column.reason.startswith("--")}
    sheet = dataset.sheet.drop(columns=list(taken)).iloc[:_MOST_JUDGED]
    batch = _first(sheet, _BATCH, lambda column: 1 < column.nunique() <= len(column) / 2)
    if batch is None and FILE in sheet and sheet[FILE].nunique() > 1 and files_are_batches(sheet):
        batch = FILE
    qc = _condition(sheet, _QC)
    if batch is None and qc is not None and plan.format not in CELLS:
        batch = _parting_the_qcs(dataset, sheet, qc)
    item = _first(sheet, _ITEM, lambda column: len(column) / 20 < column.nunique() < 0.9 * column.count())
    group = _first(sheet, _GROUP, lambda column: 1 < column.nunique() <= len(column) / 3)

    found: dict[str, Any] = {}
    if job == "fit" and plan.format in CELLS:
        found = {"counts": plan.scale == "counts", "batch_key": batch, "label": group}
    elif job == "fit":
        found = {"replicates": item, "batch_key": batch, "qc": qc, "label": None if group == item else group}
        if plan.scale == "raw" and not plan.spectrum and wants_logarithm(_first_rows(dataset), plan.features, None):
            found["preprocess"] = "log2"
    elif job == "calibrate":
        found = {"target": _reference_value(sheet, item), "replicates": item, "batch_key": batch}
    elif job in ("correct", "compare"):
        order = _first(sheet, _ORDER, lambda column: kind_of(column) is Kind.QUANTITY and column.notna().all())
        found = {"batch_key": batch, "order": order, "qc": qc}
        found["protect" if job == "correct" else "group"] = group
        found |= {"background": _condition(sheet, _BLANK), "validate": _condition(sheet, _VALIDATION)}
    return {name: value for name, value in found.items() if value}


def suggested_sheet(paths: list[Path]) -> Path | None:
    """Of files that came together: the smallest, if it has far fewer columns of numbers than the next has."""
    if len(paths) < 2:
        return None
    smallest, following = sorted(paths, key=lambda path: path.stat().st_size)[:2]
    few, many = _count_numeric(smallest), _count_numeric(following)
    if many is None:  # perhaps with its samples in the columns
        return smallest if smallest.stat().st_size < following.stat().st_size / 5 else None
    return smallest if (few or 0) < many / 3 else None


def row_conditions(dataset: Dataset) -> list[str]:
    """Each COL=VALUE that could pick a kind of rows, such as the QCs."""
    conditions = []
    for name, column in dataset.sheet.iloc[:_MOST_JUDGED].items():
        counts = column.astype("string").value_counts()
        kinds = counts.index if len(counts) <= _MOST_KINDS else counts.index[counts > 3 * counts.median()][:3]
        conditions += [f"{name}={value}" for value in sorted(kinds) if value and len(counts) > 1]
    return conditions


def suggested_command(dataset: Dataset) -> str:
    """For a table that was read from files."""
    job = suggested_job(dataset)
    options = suggested_options(dataset, job) | dataset.options.given()
    of_fit = ["--counts"] if options.pop("counts", None) else []
    of_fit += ["--preprocess", options.pop("preprocess")] if "preprocess" in options else []
    return InspectOptions.of(options).command(job, dataset.source, *of_fit, "--out", "run")


def _count_numeric(path: Path) -> int | None:
    with suppress(InputError), quietly():
        return len(read_table(path).features)
    return None


def _first(sheet: pd.DataFrame, name: re.Pattern[str], fits: Any) -> str | None:
    return next((str(each) for each in sheet if name.search(words(str(each))) and fits(sheet[each])), None)


def _condition(sheet: pd.DataFrame, word: re.Pattern[str]) -> str | None:
    """COLUMN=VALUE for the first such word that some rows have. A column of kinds goes before one of names."""
    for name, column in sorted(sheet.items(), key=lambda pair: pair[1].nunique() > _MOST_KINDS):
        counts = column.value_counts().iloc[:50]
        for value, count in counts.items():
            if word.fullmatch(str(value)) and 1 < count < len(column):
                return f"{name}={value}"
    return None


def _parting_the_qcs(dataset: Dataset, sheet: pd.DataFrame, qc: str) -> str | None:
    """The column that explains most of the QCs' spread. They are one material, so it names batches by any name."""
    rows = _first_rows(dataset, len(sheet))
    kinds, _, kind = qc.partition("=")
    if kinds not in sheet:  # its name holds an equals sign
        return None
    is_qc = (sheet[kinds].astype(str) == kind).to_numpy()[: len(rows)]
    features = rows[is_qc, :: max(rows.shape[1] // _FEATURES_JUDGED, 1)].T
    shares = {}
    for name, column in sheet.items():
        of_qcs = column.iloc[: len(rows)][is_qc]
        if column.notna().all() and 1 < of_qcs.nunique() <= len(of_qcs) / 2 and column.nunique() <= len(column) / 4:
            shares[str(name)] = pd.Series([share_explained(values, of_qcs) for values in features]).median()
    best = max(shares, key=lambda name: shares[name], default=None)
    return best if best is not None and shares[best] > PARTLY else None


def _reference_value(sheet: pd.DataFrame, item: str | None) -> str | None:
    """The first column of measured numbers, which unlike ids and dates have fractions."""
    for name, column in sheet.items():
        numbers = pd.to_numeric(column.astype(str).str.replace(",", "."), errors="coerce").dropna()
        if name != item and len(numbers) > column.count() / 2 and (numbers % 1 != 0).any():
            return str(name)
    return None


def _first_rows(dataset: Dataset, most: int = ROWS_JUDGED) -> np.ndarray:
    rows = next(dataset.table.read())[:most]
    return dense(rows)
