"""Which of a table's numeric columns may not be measurements.

An age, a date or a subject's number would be fitted and corrected like any feature. Leaving such a column alone is
always safe, so one sign is enough. Each function here gives the doubtful columns, with the reason for each.
"""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import fdtr

from twoviews.dataset.names import is_covariate, is_date, is_id, is_total
from twoviews.design import Design
from twoviews.design.kinds import Kind, kind_of
from twoviews.tables.axis import header_values, is_axis

Reasons = dict[str, str]

FEWEST_NUMBERED = 9  # columns that make a run
_FEWEST_ROWS = 10  # to judge a column by its values
_MOST_BESIDE = 50  # columns that describe the samples; more than that are a second kind of measurement
_NEARLY_ALL = 0.8  # of the samples, since few covariates are known for everyone
_LARGEST_CODE = 9
_MOST_D_RATIO = 0.5  # the QCs' standard deviation over the samples', as metabolomics asks of a usable feature
_NUMBERED = re.compile(r"(\D*?)-?\d+(?:[.,]\d+)?(?:[eE][-+]\d+)?(\D*)")
_METADATA = re.compile(r"metadata_", re.IGNORECASE)


def never_features(names: list[str]) -> Reasons:
    """CellProfiler and its tools mark what describes a well."""
    return {name: "its name starts with Metadata_" for name in names if _METADATA.match(name)}


def ids_and_dates(names: list[str]) -> Reasons:
    """By their names alone, since such columns often hold a word or two as well."""
    apart = [name for name, length in zip(names, run_lengths(names), strict=True) if not length]
    found = {name: "its name is that of an id" for name in apart if is_id(name)}
    return found | {name: "its name is that of a date" for name in apart if is_date(name)}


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


def measured_in_qcs(name: str, values: np.ndarray, design: Design) -> bool:
    """Whether a column shows itself a measurement: within batches, the QCs vary, but clearly less than the samples."""
    if is_covariate(name) or is_total(name):
        return False
    qc_variance, qc_dof = _within_batches(values[design.qc], design.finest[design.qc])
    variance, dof = _within_batches(values[design.study], design.finest[design.study])
    if qc_dof < 3 or not 0 < qc_variance < _MOST_D_RATIO**2 * variance:
        return False
    return bool(fdtr(qc_dof, dof, qc_variance / variance) < 0.01)  # a one-sided F test


def _within_batches(values: np.ndarray, batch: np.ndarray) -> tuple[float, int]:
    """The pooled variance, and its degrees of freedom."""
    batches = pd.Series(values).groupby(batch)
    dof = (batches.count() - 1).clip(lower=0)
    return float((batches.var() * dof).sum() / max(dof.sum(), 1)), int(dof.sum())


def doubts(names: list[str], rows: np.ndarray, design: Design) -> Reasons:
    """By the columns' names, and by their values in the first `rows` of the table.

    A sign that half of the columns show describes the data, and says nothing of any one column.
    """
    with_values = ~np.isnan(rows).all(axis=0)
    whole = with_values & ((rows == np.round(rows)) | np.isnan(rows)).all(axis=0)
    apart = run_lengths(names) == 0
    covariates = _covariates(names, apart, design)
    signs = {
        "its name is that of a covariate": covariates,
        "its name is that of a total": _called(is_total, names, apart),
        "the samples have it, and no QC does": _empty_in_qcs(rows, design),
        "it is the same in all replicates of an item": _constant_within_items(rows, design),
        "it holds whole numbers beside the measurements": _whole_beside_fractions(rows, whole),
        "it holds a few small codes beside the measurements": _codes_beside_measurements(rows, whole),
        "it stands among covariates": _leading_stretch(covariates) | _leading_stretch(covariates[::-1])[::-1],
    }
    found: Reasons = {}
    for reason, shown in signs.items():
        if shown.mean() <= 0.5:
            found = {names[j]: reason for j in np.flatnonzero(shown & apart)} | found
    return found if len(found) < len(names) else {}


def _called(test: Callable[[str], bool], names: list[str], apart: np.ndarray) -> np.ndarray:
    """A mask of the names that pass the test, among those that are `apart` from any numbered run."""
    return np.array([is_apart and test(name) for name, is_apart in zip(names, apart, strict=True)], bool)


def _covariates(names: list[str], apart: np.ndarray, design: Design) -> np.ndarray:
    """In a short clinical table, age and sex are features like the rest. But no batch or drift can have moved them."""
    called = _called(is_covariate, names, apart)
    along_a_run = bool(design.batches) or design.order is not None or design.qc.any()
    return called & (along_a_run or called.mean() <= 0.2)


def _leading_stretch(covariates: np.ndarray) -> np.ndarray:
    """A mask of the first columns, up to the last covariate at which they are several, and at least half of all."""
    counts = np.cumsum(covariates)
    places = np.arange(len(covariates))
    ends = places[covariates & (counts > 1) & (2 * counts > places)]
    return places <= ends.max(initial=-1)


def _empty_in_qcs(rows: np.ndarray, design: Design) -> np.ndarray:
    """A pool has what most of its samples have, but it has no age. Some people write 0 for that."""
    qcs, samples = rows[design.qc[: len(rows)]], rows[design.study[: len(rows)]]
    if len(qcs) < 2 or len(samples) < _FEWEST_ROWS:
        return np.zeros(rows.shape[1], bool)
    empty = np.isnan(qcs).all(axis=0) & (np.mean(~np.isnan(samples), axis=0) >= _NEARLY_ALL)
    zero = (qcs == 0).all(axis=0) & (np.mean(samples > 0, axis=0) >= _NEARLY_ALL)
    return empty | zero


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


def _codes_beside_measurements(rows: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Such as 0 and 1 before or after peak areas. In a table of counts, small ones lie among the rest too."""
    largest = np.fmax.reduce(np.abs(rows), axis=0)
    codes = whole & (largest <= _LARGEST_CODE)
    measurements = np.flatnonzero(~codes)
    may_be_counts = (whole & ~codes & (largest < 100 * _LARGEST_CODE)).sum() > len(measurements) / 2
    if len(rows) < _FEWEST_ROWS or may_be_counts or not len(measurements) or codes.sum() > _MOST_BESIDE:
        return np.zeros(len(whole), bool)
    among_them = codes[measurements[0] : measurements[-1]].any()
    varies = np.fmin.reduce(rows, axis=0) < np.fmax.reduce(rows, axis=0)
    return codes & varies & (not among_them)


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
