"""Which columns are features, and how names that people type are matched to a file's."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from twoviews.core.errors import InputError, listing, near_misses
from twoviews.tables._rows import looks_numeric
from twoviews.tables._source import Reader

_ID_NAME = re.compile(
    r"^unnamed|(^|[\W_])(id|index)$|^(sample|subject|patient|batch|plate|well|run|rep|replicate|row)"
    r"[\W_]*(id|no|nr|number)?$|^(seq(uence)?|inj(ection)?)[\W_]*(no|nr|num|number)?$|(^|[\W_]|run|injection)order$",
    re.IGNORECASE,
)
_NO_MEASUREMENT = re.compile(r"^metadata_|(^|[\W_])(date|datetime|timestamp)($|[\W_])", re.IGNORECASE)


@dataclass(frozen=True)
class Columns:
    """The features are the numeric columns, or all within `span`, less those that are `named` or match `ignore`.

    >>> import twoviews as tv
    >>> from twoviews.tables import Columns, read_table
    >>> assay = tv.simulate.assay()
    >>> read_table(assay, Columns(span="m01:m03")).features
    ['m01', 'm02', 'm03']
    >>> read_table(assay, Columns(named=["order"], ignore=["m[0-5]?"])).features
    ['m60']
    """

    named: Sequence[str] = ()  # labels, replicates and batches
    ignore: Sequence[str] = ()  # names, or patterns with * and ?
    span: str | None = None  # FIRST:LAST

    def choose(self, source: Reader, sheet_columns: Sequence[str] = ()) -> list[str]:
        known = [*source.columns, *sheet_columns]
        left_out = {find_column(name, known) for name in self.named}
        for pattern in self.ignore:
            matching = [name for name in known if name == pattern or fnmatchcase(name, pattern)]
            left_out.update(matching or [find_column(pattern, known)])
        if self.span is not None:
            return [name for name in _span(self.span, source.columns) if name not in left_out]
        return source.numeric([name for name in source.columns if name not in left_out])


def match_columns(wanted: Sequence[str], known: Iterable[str]) -> list[str | None]:
    """For each name, the known column of that name, or else the only one that differs just in spelling."""
    exact = set(known)
    if exact.issuperset(wanted):
        return list(wanted)
    loose: dict[str, str | None] = {}
    for name in exact.difference(wanted):
        key = _spelling(name)
        loose[key] = None if key in loose else name
    return [name if name in exact else loose.pop(_spelling(name), None) for name in wanted]


def find_column(name: str, known: Iterable[str]) -> str:
    known = list(known)
    [found] = match_columns([name], known)
    if found is None:
        raise InputError(f"There is no column {name!r}. {near_misses(name, known)}")
    return found


def fitted_columns(features: Sequence[str], known: Sequence[str], name: object) -> list[str]:
    """The columns of new data that stand for a run's features, in the run's order."""
    found = match_columns(features, known)
    if absent := [feature for feature, column in zip(features, found, strict=True) if column is None]:
        remedy = "fit again without the absent ones (--ignore)" if any(found) else "check --transpose and --header-row"
        raise InputError(
            f"{name} lacks {len(absent):,} of the {len(features):,} columns that the run was fitted on: "
            f"{listing(absent)}. Columns are matched by name, and it has {listing(known)}. Rename them, or {remedy}."
        )
    return [column for column in found if column is not None]


def doubtful_features(names: Sequence[str], rows: np.ndarray) -> list[str]:
    """Features that look like ids, codes or covariates, judged by their names and the first rows."""
    on_axis = np.array([looks_numeric(name) for name in names])
    if on_axis.sum() >= 20 and on_axis.mean() > 0.8:
        return [name for name, numeric in zip(names, on_axis, strict=True) if not numeric]
    whole = ((rows == np.round(rows)) | np.isnan(rows)).all(axis=0)
    doubtful = np.array([_ID_NAME.search(name) is not None for name in names])
    doubtful = (doubtful & whole) | np.array([_NO_MEASUREMENT.search(name) is not None for name in names])
    if len(rows) >= 10:
        steps = np.diff(rows[:, whole], axis=0)
        doubtful[whole] |= ((steps == 0) | (steps == 1)).all(axis=0) & (steps.sum(axis=0) >= 3)
        if whole.mean() < 0.25:  # among measurements: a few codes, or a number for each row, as its run order
            distinct = np.array([len(np.unique(column)) for column in rows[:, whole].T])
            doubtful[whole] |= (distinct > 1) & (distinct <= 12)
            doubtful[whole] |= (distinct == len(rows)) & (np.ptp(rows[:, whole], axis=0) < 1.5 * len(rows))
    return [name for name, doubt in zip(names, doubtful, strict=True) if doubt]


def _span(text: str, columns: list[str]) -> list[str]:
    for colon in (match.start() for match in re.finditer(":", text)):
        ends = [text[:colon] or columns[0], text[colon + 1 :] or columns[-1]]
        if text.count(":") == 1 or set(ends) <= set(columns):
            first, last = sorted(columns.index(find_column(end, columns)) for end in ends)
            return columns[first : last + 1]
    raise InputError(f"--features takes the names of two columns, as FIRST:LAST, not {text!r}.")


def _spelling(name: str) -> str:
    """The same for Oil type and oil_type, and for 600, 600.0 and 600,0."""
    name = unicodedata.normalize("NFKC", name).strip().lstrip("'")
    if re.fullmatch(r"-?\d{1,12}([.,]\d+)?", name):
        return repr(float(name.replace(",", ".")))
    return re.sub(r"[\s_]+", " ", name).casefold()
