"""The command that a table's columns suggest. It is only shown: no job acts on a column's name."""

import re
from typing import Any

import pandas as pd

from twoviews.dataset.files import CELLS
from twoviews.dataset.options import InspectOptions
from twoviews.dataset.reading import Dataset
from twoviews.design.kinds import Kind, kind_of

_WORD = r"(^|[\W_])({})([\W_]*(id|no|nr|number|name))?$"
_BATCH = re.compile(_WORD.format("batch|plate|plex|instrument|site|protocol|tech(nology)?|chemistry"), re.IGNORECASE)
_ORDER = re.compile(_WORD.format("(run|injection)?order|seq(uence)?|time|inj(ection)?"), re.IGNORECASE)
_ITEM = re.compile(_WORD.format("sample|item|subject|patient|treatment|compound|id"), re.IGNORECASE)
_GROUP = re.compile(_WORD.format("group|treatment|condition|diet|class|status|label|cell[\\W_]?type"), re.IGNORECASE)
_QC = re.compile(r"(pooled[\W_]?)?qcs?|pool(ed)?|ref(erence)?|negcon", re.IGNORECASE)
_BLANK = re.compile(r"blanks?", re.IGNORECASE)
_MOST_JUDGED = 100_000  # rows


def suggestion(dataset: Dataset) -> tuple[str, dict[str, Any]]:
    """A job, and its options: those that the table was read by, and those that its other columns suggest."""
    plan, given = dataset.plan, dataset.options.given()
    taken = {column.name for column in plan.columns if column.reason.startswith("--")}
    sheet = dataset.sheet.drop(columns=list(taken)).iloc[:_MOST_JUDGED]
    batch = _first(sheet, _BATCH, lambda column: 1 < column.nunique() <= len(column) / 2)
    item = _first(sheet, _ITEM, lambda column: len(column) / 20 < column.nunique() < 0.9 * column.count())
    group = _first(sheet, _GROUP, lambda column: 1 < column.nunique() <= len(column) / 3)
    order = _first(sheet, _ORDER, lambda column: kind_of(column) is Kind.QUANTITY and column.notna().all())
    qc = _condition(sheet, _QC)

    if plan.format in CELLS:
        job, found = "fit", {"counts": plan.scale == "counts" or None, "batch_key": batch, "label": group}
    elif "target" in given or (plan.spectrum and "label" not in given and _reference_value(sheet, item)):
        job, found = "calibrate", {"target": _reference_value(sheet, item), "replicates": item, "batch_key": batch}
    elif not plan.spectrum and "label" not in given and (order or qc or given.keys() & {"order", "qc", "validate"}):
        job, found = "correct", {"batch_key": batch, "order": order, "qc": qc, "protect": group}
        found["background"] = _condition(sheet, _BLANK)
    else:
        job, found = "fit", {"replicates": item, "batch_key": batch, "label": None if group == item else group}
    return job, {name: value for name, value in found.items() if value} | given


def suggested_command(dataset: Dataset) -> str:
    """For a table that was read from files."""
    job, options = suggestion(dataset)
    counts = ["--counts"] if options.pop("counts", None) else []
    return InspectOptions.of(options).command(job, dataset.source, *counts, "--out", "run")


def _first(sheet: pd.DataFrame, name: re.Pattern[str], fits: Any) -> str | None:
    return next((str(each) for each in sheet if name.search(str(each)) and fits(sheet[each])), None)


def _condition(sheet: pd.DataFrame, word: re.Pattern[str]) -> str | None:
    """COLUMN=VALUE for the first such word that some rows have."""
    for name, column in sheet.items():
        counts = column.value_counts().iloc[:50]
        for value, count in counts.items():
            if word.fullmatch(str(value)) and 1 < count < len(column):
                return f"{name}={value}"
    return None


def _reference_value(sheet: pd.DataFrame, item: str | None) -> str | None:
    """The first column of measured numbers, which unlike ids and dates have fractions."""
    for name, column in sheet.items():
        numbers = pd.to_numeric(column.astype(object), errors="coerce").dropna()
        if name != item and len(numbers) > column.count() / 2 and (numbers % 1 != 0).any():
            return str(name)
    return None
