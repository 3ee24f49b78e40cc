"""Which columns are features, and how names that people type are matched to a file's."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from twoviews.core.errors import InputError, listing, near_misses
from twoviews.tables._source import Reader

_MOST_COMMAS = 8  # in the two names of one range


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
    span: str | None = None  # FIRST:LAST or a name, or several of those with commas between
    narrow: Callable[[list[str]], list[str]] | None = None  # has the last word on columns that are not a matrix's

    def choose(self, source: Reader, sheet_columns: Sequence[str] = ()) -> list[str]:
        known = [*source.columns, *sheet_columns]
        left_out = {find_column(name, known) for name in self.named}
        for pattern in self.ignore:
            matching = [name for name in known if name == pattern or fnmatchcase(name, pattern)]
            left_out.update(matching or [find_column(pattern, known)])
        if self.span is None:
            return source.numeric([name for name in source.columns if name not in left_out])
        chosen = {name for part in _parts(self.span, source.columns) for name in self.within(part, source.columns)}
        return [name for name in source.columns if name in chosen and name not in left_out]

    def within(self, part: str, columns: list[str]) -> list[str]:
        """The columns that one name or one range stands for."""
        if ":" not in part or part in columns:
            return [find_column(part, columns)]
        for first, last in _ends(part):
            if part.count(":") == 1 or {first, last} <= {"", *columns}:
                ends = [find_column(first or columns[0], columns), find_column(last or columns[-1], columns)]
                start, stop = sorted(map(columns.index, ends))
                return columns[start : stop + 1]
        raise InputError(f"--features takes the names of two columns, as FIRST:LAST, not {part!r}.")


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


def _parts(span: str, columns: list[str]) -> list[str]:
    """The names and ranges between the commas. A comma within a column's name, as in 1,5-diol, does not count."""
    known = {"", *map(_spelling, columns)}

    def is_whole(text: str) -> bool:
        return _spelling(text) in known or any(known.issuperset(map(_spelling, ends)) for ends in _ends(text))

    pieces, parts = span.split(","), []
    while pieces:
        lengths = range(min(len(pieces), _MOST_COMMAS + 1), 1, -1)
        length = next((n for n in lengths if is_whole(",".join(pieces[:n]))), 1)
        parts.append(",".join(pieces[:length]).strip())
        del pieces[:length]
    return list(filter(None, parts))


def _ends(text: str) -> list[tuple[str, str]]:
    """Each way to read a range, whose names may have colons of their own."""
    return [(text[: colon.start()], text[colon.end() :]) for colon in re.finditer(":", text)]


def _spelling(name: str) -> str:
    """The same for Oil type and oil_type, and for 600, 600.0 and 600,0."""
    name = unicodedata.normalize("NFKC", name).strip().lstrip("'")
    if re.fullmatch(r"-?\d{1,12}([.,]\d+)?", name):
        return repr(float(name.replace(",", ".")))
    return re.sub(r"[\s_]+", " ", name).casefold()
