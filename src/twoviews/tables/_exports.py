"""The terms in which `_conventions` describes a program's export.

Columns are named as the program names them, and are found in any letter case and punctuation. `A|B` stands for the
first of those columns that the file has.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from twoviews.core.errors import InputError, listing

_PUNCTUATION = re.compile(r"[\W_]")


def key(heading: object) -> str:
    """The same once R or a person has saved the file again, as Protein.IDs for Protein IDs."""
    return _PUNCTUATION.sub("", str(heading)).casefold()


def joined(cells: Iterable[str]) -> str:
    """One name from several cells, whatever the notation of their numbers."""
    parts = [cell.strip() for cell in cells]
    if len(parts) == 1:
        return parts[0]
    for i, part in enumerate(parts):
        if re.fullmatch(r"-?[\d.,]+([eE][-+]?\d+)?", part):
            with suppress(ValueError):
                parts[i] = f"{float(part.replace(',', '.')):.10g}"
    return "_".join(filter(None, parts))


class Header:
    """A row of headings, in which an export's columns are looked up."""

    _SEARCHED = 2000  # programs put the columns by which they are known near the ends

    def __init__(self, headings: Iterable[object]) -> None:
        self.headings = [str(heading).strip() for heading in headings]
        count = len(self.headings)
        ends = {*range(min(count, self._SEARCHED)), *range(max(0, count - self._SEARCHED), count)}
        self._places = {key(self.headings[j]): j for j in sorted(ends, reverse=True)}

    def find(self, column: str) -> int | None:
        """The place of `A`, or of `A|B`."""
        return next((self._places[name] for name in map(key, column.split("|")) if name in self._places), None)

    def places(self, columns: Iterable[str]) -> list[int]:
        """The places of those of the columns that are there."""
        return [place for place in map(self.find, columns) if place is not None]

    def has(self, *columns: str) -> bool:
        return len(self.places(columns)) == len(columns)


@dataclass(frozen=True)
class Quantity:
    """One measure of a wide export, which has a column for each sample."""

    name: str | None  # None if the export has no other
    # Matches those headings. A space stands for any separator. The first group is the sample's id, and a named group
    # becomes a column that describes the samples.
    pattern: str
    needs: str | None = None  # a column without which such headings mean something else

    def matches(self, headings: Sequence[str]) -> list[re.Match[str] | None]:
        expression = re.compile(self.pattern.replace(" ", r"[\W_]"), re.IGNORECASE)
        return [expression.fullmatch(heading) for heading in headings]


@dataclass(frozen=True)
class Export:
    program: str
    known_by: tuple[str, ...]  # columns that it always has
    missing: tuple[str, ...] = field(default=(), kw_only=True)  # its marks for a missing cell
    # Rows in which one of these columns matches its pattern are decoys or controls, and no features.
    left_out: dict[str, str] = field(default_factory=dict, kw_only=True)
    ragged: bool = field(default=False, kw_only=True)  # rows may lack their last empty cells
    remark: str = field(default="", kw_only=True)

    def fits(self, header: Header) -> bool:
        return header.has(*self.known_by)

    def about(self, quantity: str | None, offered: Iterable[str | None], n_left_out: int) -> str:
        """Sentences for the user on the quantity that was taken, and on what else the convention decided."""
        others = [name for name in dict.fromkeys(offered) if name not in (None, quantity)]
        sentences = [
            f"The quantity is {quantity}." if quantity else "",
            f"--quantity takes another: {listing(others)}." if others else "",
            "0 means not detected." if "0" in self.missing else "",
            f"{n_left_out:,} rows of decoys, contaminants or controls are left out." if n_left_out else "",
            self.remark,
        ]
        return " ".join(filter(None, sentences))


@dataclass(frozen=True, kw_only=True)
class WideExport(Export):
    """A row for each feature, and a column for each sample and quantity."""

    names: tuple[str, ...]  # the columns that together name a feature
    quantities: tuple[Quantity, ...]  # in order of preference
    short_name: str | None = None  # the column that names the features alone, if none of its cells is empty or repeated
    after: str | None = None  # the samples lie to the right of this column
    counts_of: str | None = None  # before the samples come columns that share out this one among the classes
    summaries: bool = False  # after the samples may come the mean of each class, and then each one's deviation
    banner: bool = False  # the quantity is not in the headings, but in a row above them

    def fits(self, header: Header) -> bool:
        return super().fits(header) and bool(self.offered(header))

    def offered(self, header: Header) -> list[Quantity]:
        possible = (each for each in self.quantities if each.needs is None or header.has(each.needs))
        return [each for each in possible if any(each.matches(header.headings))]


@dataclass(frozen=True, kw_only=True)
class LongExport(Export):
    """A row for each feature in each sample."""

    sample: tuple[str, ...]  # the columns that together name a sample
    quantities: dict[str, tuple[str, ...]]  # in order of preference, each with the columns that name its features
    repeats: tuple[str, ...] = ()  # the columns that tell apart the measurements of a sample that has several
    panel: str | None = None  # a sample is measured once for each value of this column, and those are no repeats

    def fits(self, header: Header) -> bool:
        return super().fits(header) and bool(self.offered(header))

    def offered(self, header: Header) -> list[str]:
        return [name for name, features in self.quantities.items() if header.has(name, features[0])]


@dataclass(frozen=True, kw_only=True)
class RowExport(Export):
    """A row for each sample, between rows that describe the features."""

    sample: str  # the name for the first column, where the header has its own title
    features: str  # matches their headings
    other_names: str  # the title of the row above the header in which the other columns are named
    footers: str  # matches the titles of the rows below the samples

    def fits(self, header: Header) -> bool:
        return header.find(self.known_by[0]) == 0 and any(map(self.is_feature, header.headings))

    def is_feature(self, heading: str) -> bool:
        return re.fullmatch(self.features, heading) is not None


@dataclass(frozen=True, kw_only=True)
class UnusableExport(Export):
    """One that has no single value for a feature in a sample."""

    holds: str
    instead: str

    def refusal(self, path: Path) -> InputError:
        return InputError(
            f"{path} is {self.program}'s list of {self.holds}, so it has no one value for each feature in each sample. "
            f"Give {self.instead}."
        )


def chosen_quantity(asked: str | None, offered: Sequence[str | None], path: Path) -> int:
    """The place among `offered` of the quantity that was asked for, or else of the first."""
    if asked is None:
        return 0
    for place, name in enumerate(offered):
        if name and key(name) == key(asked):
            return place
    names = listing(dict.fromkeys(filter(None, offered)))
    remedy = f"Give one of these to --quantity: {names}." if names else "It has only one: leave out --quantity."
    raise InputError(f"{path} has no quantity {asked!r}. {remedy}")
