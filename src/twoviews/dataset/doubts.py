"""Which of a table's numeric columns may not be measurements.

An age, a date or a subject's number would be fitted and corrected like any feature. Leaving such a column alone is
always safe, so one sign is enough. Each function here gives the doubtful columns, with the reason for each.
"""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from twoviews.design import Design
from twoviews.design.kinds import Kind, kind_of
from twoviews.tables.axis import header_values, is_axis

Reasons = dict[str, str]

FEWEST_NUMBERED = 9  # columns that make a run
_FEWEST_ROWS = 10  # to judge a column by its values
_MOST_BESIDE = 50  # columns that describe the samples; more than that are a second kind of measurement
_NUMBERED = re.compile(r"(\D*?)-?\d+(?:[.,]\d+)?(\D*)")
_METADATA = re.compile(r"metadata_", re.IGNORECASE)
_ID = re.compile(
    r"unnamed: \d+|index|(.*[\W_])?id|(.*[\W_]|run|injection)?order"
    r"|(sample|subject|patient|donor|animal|batch|plate|well|run|rep|replicate|row|seq|sequence|inj|injection)"
    r"[\W_]*(id|no|nr|num|number|index)?\W*",
    re.IGNORECASE,
)
_DATE = re.compile(r"(^|[\W_])(date|datetime|timestamp)($|[\W_])", re.IGNORECASE)
_COVARIATE = re.compile(
    r"(age|bmi|sex|gender|(body[\W_]?)?(weight|height)|dose|dilution|year|week|day|visit|time[\W_]?point|group|class)"
    r"([\W_]+(in[\W_])?(years?|yrs?|months?|weeks?|days?|k?g|mg|c?m|kg/m2|code)\W*)?",
    re.IGNORECASE,
)


def never_features(names: list[str]) -> Reasons:
    """CellProfiler and its tools mark what describes a well."""
    return {name: "its name starts with Metadata_" for name in names if _METADATA.match(name)}


def ids_and_dates(names: list[str]) -> Reasons:
    """By their names alone, since such columns often hold a word or two as well."""
    found = {name: "its name is that of an id" for name in names if _ID.fullmatch(name)}
    found |= {name: "its name is that of a date" for name in names if _DATE.search(name)}
    runs = dict(zip(names, run_lengths(names), strict=True)) if found else {}
    return {name: reason for name, reason in found.items() if not runs[name]}


def run_lengths(names: list[str]) -> np.ndarray:
    """For each column, how many have a name that differs from its own only by a number, as V1, V2… or 1100, 1102… do.

    It is 0 where those are too few to make a run.
    """
    patterns = [found.groups() if (found := _NUMBERED.fullmatch(name)) else None for name in names]
    counts = Counter(filter(None, patterns))
    lengths = np.array([counts.get(pattern or (), 0) for pattern in patterns])
    return np.where(lengths >= FEWEST_NUMBERED, lengths, 0)


def outside_the_run(names: list[str], predicting: bool) -> Reasons:
    """The columns beside a run of numbered ones that holds nine tenths of all.

    Half is enough if the numbers are wavelengths. It is also when `predicting`, where the others are mostly reference
    values, which would give the target away and which a new sample will not have.
    """
    lengths = run_lengths(names)
    longest = lengths.max(initial=0)
    if longest <= len(names) / 2:
        return {}
    run, outside = np.flatnonzero(lengths == longest), lengths == 0
    on_axis = is_axis(np.sort(header_values([names[j] for j in run])))
    if not (on_axis or predicting):
        outside[run[0] : run[-1]] = False  # named peaks often stand among numbered ones
        if longest < 0.9 * len(names):
            return {}
    if not on_axis and outside.sum() > _MOST_BESIDE:
        return {}
    reason = f"it lies outside the numbered columns {names[run[0]]} to {names[run[-1]]}"
    return {names[j]: reason for j in np.flatnonzero(outside)}


def doubts(names: list[str], rows: np.ndarray, design: Design) -> Reasons:
    """By the columns' names, and by their values in the first `rows` of the table.

    A sign that half of the columns show describes the data, and says nothing of any one column.
    """
    with_values = ~np.isnan(rows).all(axis=0)
    whole = with_values & ((rows == np.round(rows)) | np.isnan(rows)).all(axis=0)
    signs = {
        "its name is that of a covariate": _covariates(names, design),
        "it is complete in the samples and empty in every QC": _empty_in_qcs(rows, design),
        "it is the same in all replicates of an item": _constant_within_items(rows, design),
        "it holds whole numbers beside the measurements": _whole_beside_fractions(rows, whole),
    }
    apart = run_lengths(names) == 0
    found: Reasons = {}
    for reason, shown in signs.items():
        if shown.mean() <= 0.5:
            found = {names[j]: reason for j in np.flatnonzero(shown & apart)} | found
    return found if len(found) < len(names) else {}


def _called(test: Callable[[str], object], names: list[str]) -> np.ndarray:
    return np.array([test(name) is not None for name in names], bool)


def _covariates(names: list[str], design: Design) -> np.ndarray:
    """In a short clinical table, age and sex are features like the rest. But no batch or drift can have moved them."""
    called = _called(_COVARIATE.fullmatch, names)
    along_a_run = bool(design.batches) or design.order is not None or design.qc.any()
    return called & (along_a_run or called.mean() <= 0.2)


def _empty_in_qcs(rows: np.ndarray, design: Design) -> np.ndarray:
    """A pool has what all of its samples have, but it has no age."""
    qcs, samples = rows[design.qc[: len(rows)]], rows[design.study[: len(rows)]]
    if len(qcs) < 2 or len(samples) < _FEWEST_ROWS:
        return np.zeros(rows.shape[1], bool)
    return np.isnan(qcs).all(axis=0) & ~np.isnan(samples).any(axis=0)


def _constant_within_items(rows: np.ndarray, design: Design) -> np.ndarray:
    """Measurements repeat with some error. Coarse ones can agree by chance, which must be unlikely for any column."""
    if design.item is None:
        return np.zeros(rows.shape[1], bool)
    item = pd.Series(design.item).iloc[: len(rows)].where(design.study[: len(rows)]).to_numpy(object, na_value=None)
    items = pd.DataFrame(rows).groupby(item, sort=False)
    counts = items.count()
    repeats = (counts - 1).clip(lower=0).sum().to_numpy()
    constant = ((items.max() == items.min()) | (counts == 0)).all().to_numpy() & (repeats > 0)
    for j in np.flatnonzero(constant):
        chance_to_agree = (pd.Series(rows[:, j]).value_counts(normalize=True) ** 2).sum()
        constant[j] = chance_to_agree ** repeats[j] < 0.001 / rows.shape[1]
    return constant


def _whole_beside_fractions(rows: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Codes and counters stand before or after the measurements, and are few."""
    fractions = np.flatnonzero(~whole)
    if len(rows) < _FEWEST_ROWS or not whole.any() or whole.mean() >= 0.25:
        return np.zeros(len(whole), bool)
    beside = whole.copy()
    beside[fractions[0] : fractions[-1]] = False
    remarkable = whole.mean() <= 0.1 and (beside == whole).all()  # and not just a measurement that was rounded
    for j in np.flatnonzero(beside):
        column = rows[~np.isnan(rows[:, j]), j]
        is_code = kind_of(column) is not Kind.QUANTITY
        counts_up = np.isin(np.diff(column), [0, 1]).all()
        numbers_the_rows = len(set(column)) == len(column) and np.ptp(column) < 1.5 * len(column)
        beside[j] = np.ptp(column) > 0 and (remarkable or is_code or counts_up or numbers_the_rows)
    return beside
