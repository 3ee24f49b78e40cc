"""Long tables, which have a row for each feature in each sample.

`--long SAMPLE,FEATURE,VALUE` names the three columns, and `A+B` stands for two that name a sample or a feature
together. Other columns are kept if they have one value for each sample. A feature that has no row in a sample is
missing there. Several rows for one feature in one sample must agree: nothing is averaged.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import union_categoricals

from twoviews.core.errors import InputError, listing, warn
from twoviews.core.progress import note
from twoviews.tables._exports import Header, LongExport, chosen_quantity, joined
from twoviews.tables._numbers import blanked, is_blank, missing_numbers, parse
from twoviews.tables._restoring import as_numbers, like_frame, with_values
from twoviews.tables._rows import BLOCK_CELLS, Block, RowCells, looks_numeric, side_by_side
from twoviews.tables._source import Layout, check_shape, check_whole, made_unique
from twoviews.tables.columns import find_column, match_columns

# Starts a pass over the table, in parts whose index holds the rows' numbers, and whose columns are labelled by place.
Parts = Callable[[], Iterable[pd.DataFrame]]

TEXT = pd.StringDtype("pyarrow")
_DESIGN = re.compile(r"batch|plate|replicate|condition|order|day|group$", re.IGNORECASE)


@dataclass
class Roles:
    """The places of the columns by which a long table is pivoted."""

    sample: list[int]
    feature: list[int]
    value: int
    repeats: list[int] = field(default_factory=list)
    panel: list[int] = field(default_factory=list)
    left_out: dict[int, str] = field(default_factory=dict)

    @property
    def measurement(self) -> list[int]:
        """The columns that stay the same through one injection, or one well."""
        return list(dict.fromkeys([*self.sample, *self.repeats, *self.panel]))


class LongTable:
    """A long table, pivoted. Of its cells it holds only the values, and those that describe the samples."""

    def __init__(
        self, path: Path, headings: list[str], parts: Parts, layout: Layout, export: LongExport | None
    ) -> None:
        self._path, self._parts, self._header = path, parts, Header(headings)
        self.headings: list[str] = []  # no option can name a column that pivoting took away
        self._roles, self.export = _roles_of(self._header, layout, export, path)
        self.quantity = self._header.headings[self._roles.value] if self.export else None
        self.missing = tuple(sorted({*layout.missing, *(self.export.missing if self.export else ())}))
        self.long = (self._called(self._roles.sample), self._called(self._roles.feature), headings[self._roles.value])

        rows, described, n_left_out = self._gather()
        rows, described = self._respelled(self._named_rows(rows), described)
        self._numbers = rows.index.to_numpy()
        self._values = _as_array(rows[self._roles.value])
        self._features, features = _names(rows[self._roles.feature])
        self._samples, self._described = self._describe(rows, described)
        self._check_size(len(features))
        self._source_rows, self._idle = self._pivot(len(self._described), features)

        self.names = made_unique([*self._described.columns, *features])[0]
        self.n_annotations = self._described.shape[1]
        shape = f"{len(self._described):,} samples of {self.long[0]}, and {len(features):,} features of {self.long[1]}."
        if self.export:
            about = self.export.about(self.quantity, self.export.offered(self._header), n_left_out)
            note(f"{path} is read as {self.export.program}'s long table: {shape} {about}")
        else:
            note(f"{path} is pivoted: {shape}")

    def _called(self, places: list[int]) -> str:
        return "+".join(self._header.headings[place] for place in places)

    def _gather(self) -> tuple[pd.DataFrame, pd.DataFrame, int]:
        """One pass. Gives each row's keys and value, the columns that describe measurements, and the rows left out."""
        roles = self._roles
        keys = list(dict.fromkeys([*roles.measurement, *roles.feature]))
        constant = [j for j, name in enumerate(self._header.headings) if name and j not in (*keys, roles.value)]
        row_parts, described_parts, n_rows, n_left_out = [], [], 0, 0
        for part in self._parts():
            n_rows += len(part)
            check_shape(self._path, n_rows, 0)
            text = pd.DataFrame({j: _as_text(part[j]) for j in {*keys, *constant, *roles.left_out, roles.value}})
            marked = np.zeros(len(text), bool)
            for j, pattern in roles.left_out.items():
                marked |= text[j].str.fullmatch(f"(?i:{pattern})").to_numpy(bool)
            n_left_out += int(marked.sum())
            text = text[~marked]
            constant = _constant_within(text, roles.measurement, constant)
            described_parts.append(text[roles.measurement + constant].drop_duplicates())
            row_parts.append(text[keys].astype("category").join(text[roles.value]))
        if n_rows == n_left_out:
            raise InputError(f"{self._path} has column names but no rows of data.")

        rows = pd.concat([part[[roles.value]] for part in row_parts])
        for j in keys:
            rows[j] = union_categoricals([part[j] for part in row_parts])
        described = pd.concat([part[roles.measurement + constant] for part in described_parts])
        constant = _constant_within(described, roles.measurement, constant)
        return rows, described[roles.measurement + constant], n_left_out

    def _named_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Those that say which feature they measure. Each must say which sample."""
        no_feature = (rows[self._roles.feature] == "").all(axis=1)
        if no_feature.all():
            raise InputError(f"{self.long[1]} is empty throughout {self._path}. Name the features with --long.")
        if no_feature.any():
            warn(
                f"{no_feature.sum():,} rows of {self._path}, from row {no_feature.idxmax()} on, have no "
                f"{self.long[1]}, and are left out."
            )
        no_sample = (rows[self._roles.sample] == "").all(axis=1) & ~no_feature
        if no_sample.any():
            raise InputError(
                f"Row {no_sample.idxmax()} of {self._path} has no {self.long[0]}. In a long table, every row names "
                "its sample: fill it in, or remove the row."
            )
        return rows[~no_feature]

    def _respelled(self, rows: pd.DataFrame, described: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """With one spelling for each name, since a slip would split a sample or a feature in two."""
        rows, described = rows.copy(deep=False), described.copy()
        keys = [j for j in rows.columns if j != self._roles.value]
        for j in keys:
            if slips := _respellings(rows[keys], j):
                pairs = listing(f"{slip!r} as {name!r}" for slip, name in slips.items())
                warn(f"{self._header.headings[j]} of {self._path} is spelled in several ways. It is read with {pairs}.")
                rows[j] = rows[j].astype(TEXT).replace(slips)
                if j in described:
                    described[j] = described[j].replace(slips)
        return rows, described.drop_duplicates(self._roles.measurement)

    def _describe(self, rows: pd.DataFrame, described: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
        """The number of each row's sample, and a frame with a row for each sample whose first column is its id."""
        roles = self._roles
        measurement_of_row, first_rows = _codes(rows[roles.measurement])
        measurements = rows[roles.measurement].iloc[first_rows].astype(TEXT).merge(described, on=roles.measurement)
        named, _ = _codes(measurements[roles.sample])

        # A name under which some feature is measured twice stands for several samples: the first, the second and so on.
        cells = pd.DataFrame({"measurement": measurement_of_row, "feature": self._features}).drop_duplicates()
        cells["measurement"] = named[cells["measurement"]]
        is_repeated = np.isin(named, cells["measurement"][cells.duplicated()])
        turn = measurements.groupby([*roles.sample, *roles.panel], sort=False).cumcount().to_numpy()
        sample_of_measurement, _ = _codes(pd.DataFrame({"name": named, "turn": np.where(is_repeated, turn, 0)}))

        by_sample = measurements.groupby(sample_of_measurement)
        samples = by_sample.first()
        for j in measurements.columns[(by_sample.nunique() > 1).any()]:  # as the plates of a sample's several panels
            samples[j] = by_sample[j].agg(lambda values: " + ".join(sorted(set(values))))
        samples = samples[[j for j in samples.columns if j in roles.measurement or self._says_something(samples[j], j)]]
        samples = samples.loc[:, (samples != "").any()]
        naming = [j for j in roles.sample if j in samples]
        columns = {self._header.headings[j]: samples[j] for j in samples.columns}
        if len(naming) > 1:
            columns = {self._called(naming): samples[naming].apply(joined, axis=1)} | columns
        return sample_of_measurement[measurement_of_row], pd.DataFrame(columns)

    def _says_something(self, cells: pd.Series, place: int) -> bool:
        """One number throughout, such as a q-value of 0, does not describe the samples, unless it is their batch."""
        is_design = _DESIGN.search(self._header.headings[place])
        return cells.nunique() > 1 or not looks_numeric(cells.iloc[0]) or bool(is_design) or not self.export

    def _check_size(self, n_features: int) -> None:
        n_samples, n_rows = len(self._described), len(self._numbers)
        if n_rows in (n_samples, n_features) and min(n_samples, n_features) > 1:
            column = self.long[n_rows != n_samples]
            raise InputError(
                f"Each row of {self._path} has its own {column}, so no two samples share their features. "
                "Check the columns in --long SAMPLE,FEATURE,VALUE."
            )
        check_shape(self._path, n_samples, n_features)
        check_whole(f"Pivoted, {self._path}", 8 * n_samples * n_features)

    def _pivot(self, n_samples: int, features: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """For each sample and feature, the place of the row that holds its value; −1 if there is none.

        Also a mask of the rows that are empty while another row holds their value.
        """
        blank = is_blank(blanked(self._values, self.missing))
        for number in missing_numbers(self.missing):
            blank |= parse(self._values, None)[0] == number
        source_rows = np.full((n_samples, len(features)), -1)
        for rows in (np.flatnonzero(blank), np.flatnonzero(~blank)):  # a value counts before a gap
            source_rows[self._samples[rows], self._features[rows]] = rows
        chosen = source_rows[self._samples, self._features]
        agrees = pc.equal(self._values, self._values.take(chosen)).to_numpy(zero_copy_only=False)
        for row in np.flatnonzero(~agrees & ~blank)[:1]:
            first, second = sorted((row, chosen[row]))
            sample, feature, value = self.long
            cell = f"{features[self._features[row]]} in {self._described.iat[self._samples[row], 0]}"
            raise InputError(
                f"Rows {self._numbers[first]} and {self._numbers[second]} of {self._path} hold two values of {value}, "
                f"{self._values[first]} and {self._values[second]}, for {cell}. Export one value for each feature in "
                f"each sample, or add the column that tells the two apart: --long '{sample}+COLUMN,{feature},{value}'."
            )
        return source_rows, blank & ~blank[chosen]

    def blocks(self) -> Iterator[Block]:
        """A row for each sample, numbered from 0."""
        described, step = self._described.to_numpy(object), max(10, BLOCK_CELLS // len(self.names))
        for start in range(0, len(described), step):
            rows = self._source_rows[start : start + step]
            values = self._values.take(pa.array(rows.ravel(), mask=rows.ravel() < 0)).fill_null("")
            yield list(range(start, start + len(rows))), side_by_side(described[start : start + step], values)

    def where(self, sample: int, place: int) -> str:
        """Where in the file the cell is that a block has in this row and column."""
        row = self._source_rows[sample, place - self.n_annotations]
        return f"Row {self._numbers[row]}, column {self.long[2]!r}"

    def _rows_of(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that hold values of the features at these places among `names`, and which of them each holds."""
        features = pd.Index(places - self.n_annotations).get_indexer(self._features)
        rows = np.flatnonzero((features >= 0) & ~self._idle)
        return rows, features[rows]

    def cells(self, places: np.ndarray) -> Iterator[RowCells]:
        """Where in the file the values are of the features at these places among `names`."""
        column = np.array([self._roles.value])
        for row, feature in zip(*self._rows_of(places), strict=True):
            yield int(self._numbers[row]), column, (self._samples[row], slice(feature, feature + 1))

    def restored(
        self, places: np.ndarray, X: np.ndarray, gaps: np.ndarray, decimal: str | None, frame: pd.DataFrame | None
    ) -> pd.DataFrame:
        """The `frame` that was read, or else the file as one, with X in those features' cells that are no `gaps`."""
        if frame is None:
            frame = pd.concat(self._parts()).replace("", pd.NA)
            numbers, value = frame.index, self._roles.value
            frame[value] = as_numbers(_as_array(frame[value].fillna("")), decimal)
            frame = frame.set_axis(self._header.headings, axis=1).reset_index(drop=True)
        else:  # its rows are numbered from 1, and its index was read as the first columns
            numbers = pd.RangeIndex(1, len(frame) + 1)
            value = self._roles.value - len(self._header.headings) + frame.shape[1]
        rows, features = self._rows_of(places)
        cells = self._samples[rows], features
        columns = [column.array for _, column in frame.items()]
        places = numbers.get_indexer(self._numbers[rows])
        columns[value] = with_values(columns[value], places[~gaps[cells]], X[cells][~gaps[cells]])
        return like_frame(frame, columns)


def _roles_of(header: Header, layout: Layout, export: LongExport | None, path: Path) -> tuple[Roles, LongExport | None]:
    """By `layout.long`, or else by the program's convention. That is given back, if it applies."""
    asked = None
    if layout.long:
        if len(layout.long) != 3:
            raise InputError(f"--long takes three columns, as SAMPLE,FEATURE,VALUE, not {','.join(layout.long)!r}.")
        sample, feature, value = (_columns_named(name, header.headings) for name in layout.long)
        if len(value) > 1 or len({*sample, *feature, *value}) < len(sample) + len(feature) + 1:
            raise InputError("--long takes SAMPLE,FEATURE,VALUE: different columns, and only one for the values.")
        asked = Roles(sample, feature, value[0])
    if export is None:
        assert asked is not None
        return asked, None

    offered = export.offered(header)
    if asked is None:
        quantity = offered[chosen_quantity(layout.quantity, offered, path)]
    elif (quantity := next((name for name in offered if header.find(name) == asked.value), "")) == "":
        return asked, None
    roles = asked or Roles(
        header.places(export.sample), header.places(export.quantities[quantity]), header.places([quantity])[0]
    )
    roles.repeats = header.places(export.repeats)
    roles.panel = header.places([export.panel] if export.panel else [])
    roles.left_out = {j: pattern for column, pattern in export.left_out.items() for j in header.places([column])}
    return roles, export


def _columns_named(name: str, headings: list[str]) -> list[int]:
    names = [name] if any(match_columns([name], headings)) else name.split("+")
    return [headings.index(find_column(each.strip(), headings)) for each in names]


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype(TEXT).fillna("").str.strip()


def _as_array(text: pd.Series) -> pa.Array:
    cells = pa.array(text, pa.large_string())
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _codes(columns: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A number for each distinct row, in order of appearance; and the place at which each first appears."""
    codes = np.zeros(len(columns), np.int64)
    for _, column in columns.items():
        numbers, distinct = pd.factorize(column)
        codes = pd.factorize(codes * len(distinct) + numbers)[0]
    return codes, np.unique(codes, return_index=True)[1]


def _names(columns: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """The number of each row's name, and the names."""
    codes, first_rows = _codes(columns)
    numbers, names = pd.factorize(np.array(list(map(joined, columns.iloc[first_rows].to_numpy(object))), object))
    return numbers[codes], list(names)


def _constant_within(frame: pd.DataFrame, keys: list[int], columns: list[int]) -> list[int]:
    """Those of the columns that have one value in all rows with the same keys."""
    groups, first_rows = _codes(frame[keys])
    return [j for j in columns if (frame[j].array == frame[j].array.take(first_rows[groups])).all()]


def _respellings(rows: pd.DataFrame, place: int) -> dict[str, str]:
    """For the names in one of these columns of keys that are slips, as `ala.` is of `Ala`: the commonest spelling.

    Names that differ only so are different all the same if two rows differ in nothing else.
    """
    names = rows[place].value_counts().index.to_series().astype(object)
    folded = names.str.normalize("NFKC").str.casefold().str.split().str.join(" ").str.rstrip(".")
    commonest = names.groupby(folded).transform("first")
    if (commonest == names).all():
        return {}
    merged = rows.copy()
    merged[place] = rows[place].map(commonest)
    return commonest[commonest != names].to_dict() if len(_codes(merged)[1]) == len(_codes(rows)[1]) else {}
