"""What `--normalize` asks for: a method, or a standard or a column to divide each injection by."""

from dataclasses import dataclass

import numpy as np

from twoviews.core.errors import InputError, near_misses
from twoviews.correction.normalization import Normalization, levels_to_remove, normalization_of
from twoviews.correction.rows import survey_rows
from twoviews.dataset.reading import Dataset
from twoviews.dataset.sheet import numbers_in
from twoviews.design import Design
from twoviews.jobs.correct_input import Logs
from twoviews.jobs.correct_options import NORMALIZATIONS
from twoviews.tables.columns import match_columns

_SAID = {
    "none": "none",
    "median": "by each injection's median",
    "pqn": "by each injection's median quotient (PQN)",
    "total": "by each injection's total",
}


@dataclass(frozen=True)
class Request:
    name: str  # of the method, the standard or the column
    levels: np.ndarray | None = None  # each row's, if a standard or a column gives them
    standard: int | None = None  # its place among the features

    @property
    def how(self) -> str | np.ndarray:
        """As `correct_values` takes it."""
        return self.name if self.levels is None else self.levels

    def described(self, found: Normalization | None, raw: bool) -> str:
        """What was done, for a sentence. `found` is what a method gave."""
        base = "" if raw else ", with the logarithms taken to be to base 2"
        if self.standard is not None:
            return f"by the internal standard {self.name}, which is left as it is"
        if self.levels is not None:
            return f"divided by the column {self.name}{base}"
        if self.name != "auto":
            return _SAID[self.name] + base * (self.name == "total")
        if found is None:
            return "auto chose none, as the injections show no clear technical difference in overall level"
        if found.strength < 1:
            return (
                f"auto took out {found.strength:.0%} of each injection's weighted mean, since with so few features "
                "more would spread real effects"
            )
        return "auto took out each injection's weighted mean, which varies for technical reasons"


def request_of(normalize: str | None, dataset: Dataset, logs: Logs, design: Design) -> Request:
    """A standard's logarithms are taken out of `logs`, so that its own values come back as they were."""
    name = (normalize or "auto").strip()
    if name.lower() in NORMALIZATIONS and (name.islower() or name not in [*dataset.features, *dataset.sheet]):
        return Request(name.lower())
    [feature], [column] = (match_columns([name], names) for names in (dataset.features, dataset.sheet.columns))
    if feature is not None:
        place = dataset.features.index(feature)
        levels = _centred(logs.values[:, place], design, feature)
        logs.values[:, place] = np.nan
        return Request(feature, levels, place)
    if column is None:
        known = [*NORMALIZATIONS, *dataset.sheet.columns, *dataset.features]
        raise InputError(
            f"--normalize takes {', '.join(NORMALIZATIONS)}, or the name of a feature or a column, and there is no "
            f"{name!r}. {near_misses(name, known)}"
        )
    amounts = numbers_in(dataset.table, dataset.sheet[column])
    if amounts is None:
        raise InputError(
            f"--normalize divides by {column}, and that holds text. Give it a number in every sample's row."
        )
    return Request(column, _centred(np.log2(np.where(amounts > 0, amounts, np.nan)), design, column))


def normalize_logs(normalize: str | None, dataset: Dataset, logs: Logs, design: Design) -> str:
    """Take each row's level out of `logs`, in place, and say what was done. For a job that corrects no table."""
    request = request_of(normalize, dataset, logs, design)
    levels, found = request.levels, None
    if levels is None and request.name != "none":
        survey = survey_rows(logs.values, design)
        found = normalization_of(logs.values, survey, request.name)
        levels = None if found is None else levels_to_remove(logs.values, survey, found)
    if levels is not None:
        logs.values -= levels[:, None]
    return request.described(found, logs.raw)


def _centred(levels: np.ndarray, design: Design, name: str) -> np.ndarray:
    """About the study rows' mean. A QC or a blank may lack its level, and then gets that of the others of its kind."""
    unknown = np.isnan(levels)
    if (unknown & design.study).any():
        raise InputError(
            f"Data row {(unknown & design.study).argmax() + 1} has no positive value of {name} to be normalized by. "
            "Give it one, or leave the row out with --exclude."
        )
    levels = levels - levels[design.study].mean()
    if (design.qc & ~unknown).any():
        levels[design.qc & unknown] = levels[design.qc & ~unknown].mean()
    return np.nan_to_num(levels)
