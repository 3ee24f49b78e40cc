"""Samples in columns, with annotation columns beside them and annotation rows above.

Below the names, a row of numbers is annotation only under a name such as Batch, Label or Order. Columns of text, and
numeric ones such as m/z or Length, describe the features. Repeated feature names are told apart by order, with a
warning. Where the headings hold several quantities for each sample, as `S1 Area` and `S1 RT` do, `--quantity` must say
which to take.
"""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from twoviews.core.errors import listing, warn
from twoviews.core.progress import note
from twoviews.tables._exports import Header, WideExport, joined
from twoviews.tables._header import Found, refuse_data_as_header
from twoviews.tables._numbers import MISSING, NONDETECT, blanked, is_blank, matches, tidy
from twoviews.tables._quantities import SAMPLE, is_banner, under_banner
from twoviews.tables._restoring import as_numbers, like_frame, with_values
from twoviews.tables._rows import BLOCK_CELLS, NUMBER, Block, RowCells, in_blocks, side_by_side
from twoviews.tables._sample_columns import AXIS, Probe, Samples, choose_samples
from twoviews.tables._source import Layout, check_shape, check_whole, made_unique, unnamed

_PROBED = 500  # rows, from which the kind of each column is told
_DESIGN = re.compile(
    r"(sample[\W_]*)?(batch|plate|label|class|group|type|condition|treatment|sex|age|day|time|replicate"
    r"|(run|injection)?[\W_]*order)([\W_]*(id|no|nr|number))?\W*",
    re.IGNORECASE,
)


class TransposedTable:
    """All the file's cells, and which are what. `wanted` are a run's features."""

    def __init__(self, path: Path, found: Found, layout: Layout, wanted: set[str]) -> None:
        self._path, self._width = path, len(found.names)
        self.export = found.export if isinstance(found.export, WideExport) else None
        self._numbers, self._cells = _read_whole(path, found)
        self._header = self._top = len(found.above)  # the place of the names' row, and of the first row of values
        self._top += 1

        n_probed = min(len(self._numbers), self._top + max(50, min(_PROBED, BLOCK_CELLS // self._width)))
        head = self._cells.slice(0, n_probed * self._width)
        self._head = head.to_numpy(zero_copy_only=False).reshape(n_probed, -1)
        probe, naming = self._probe(tidy(head), layout, wanted)

        rows_above = [list(cells) for cells in self._head[: self._header]]
        self._banner = next((i for i, cells in enumerate(rows_above) if is_banner(cells)), None)
        self._samples: Samples = choose_samples(
            path, probe, under_banner(probe.headings, rows_above), layout, self.export
        )
        self.quantity = self._samples.quantity
        self.headings = [*probe.headings, *self._samples.unused]
        self._name_rows(probe.headings, np.setdiff1d(naming, self._samples.places).tolist(), wanted)

    def _probe(self, cells: pa.Array, layout: Layout, wanted: set[str]) -> tuple[Probe, np.ndarray]:
        """Finds the header and the rows of annotation. Gives the columns' kinds, and those that may name features."""
        head, below = self._head, self._top
        number = matches(cells, f"^{NUMBER}$").reshape(head.shape)
        filled = ~is_blank(blanked(cells, layout.missing)).reshape(head.shape)
        text = filled & ~number & ~matches(cells, NONDETECT).reshape(head.shape)
        is_text = text[below:].sum(axis=0) > 3 * number[below:].sum(axis=0)
        places = np.arange(self._width)
        lead = int((head != "").any(axis=0).argmax())  # a workbook may have a margin
        numeric = ~is_text & (places > lead - (layout.header_row == 0))

        if not self.export:
            words = text[:, numeric].sum(axis=1) > number[:, numeric].sum(axis=1)
            self._top = _end_of_annotation(words, below)
            if layout.header_row is None:
                self._find_header(words, filled, numeric)
        self._pass_annotation(number, text, numeric, wanted)

        headings = [cell.strip() for cell in head[self._header]]
        axes = np.array([bool(AXIS.fullmatch(name)) for name in headings])
        axes[lead + 3 : -3] = False  # among the samples, it is one of them
        if self.export or ((is_text | axes)[lead + 1 :].any() and SAMPLE.search(headings[lead])):
            numeric[lead] = not is_text[lead]  # the features are named further right
        numeric &= ~axes
        probe = Probe(
            headings=headings,
            annotation=np.delete(head[: self._top], self._header, axis=0),
            body=head[self._top :],
            numeric=numeric,
            is_text=is_text,
            has_numbers=number[self._top :].sum(axis=0) > 0,
            described=np.delete(filled[: self._top], self._header, axis=0).sum(axis=0) > 0,
        )
        return probe, np.flatnonzero(~numeric & (is_text | axes | (places == lead)))

    def _find_header(self, words: np.ndarray, filled: np.ndarray, numeric: np.ndarray) -> None:
        """Of the rows of words on top, the one that names the annotation columns, and the samples most distinctly."""

        def merit(row: int) -> tuple[bool, int, int]:
            distinct = len(set(self._head[row, numeric]))
            return distinct > 1, filled[row, ~numeric].sum(), distinct  # one word above all samples is their unit

        self._header = max([self._header, *np.flatnonzero(words[: self._top])], key=merit)
        if not words[self._header]:
            below = [(0, list(cells[numeric])) for cells in self._head[self._top : self._top + 100]]
            refuse_data_as_header(
                self._path, self._numbers[self._header], list(self._head[self._header, numeric]), below
            )

    def _pass_annotation(self, number: np.ndarray, text: np.ndarray, numeric: np.ndarray, wanted: set[str]) -> None:
        """Moves the top of the values down past rows such as Batch, and past words that were typed into an export."""
        while self._top < len(number) - 1:
            name = next(filter(None, map(str.strip, self._head[self._top, ~numeric & ~number[self._top]])), "")
            may_be_gene = name.isupper() and len(name) < 5
            is_design = _DESIGN.fullmatch(name) and not may_be_gene
            is_words = self.export and text[self._top, numeric].any() and not number[self._top].any()
            if name in wanted or not (is_design or is_words):
                return
            self._top += 1

    def _column(self, place: int) -> list[str]:
        """Its cells in the rows of values."""
        cells = self._cells.take(np.arange(self._top, len(self._numbers)) * self._width + place)
        return [cell.strip() for cell in cells.to_pylist()]

    def _name_rows(self, headings: list[str], naming: list[int], wanted: set[str]) -> None:
        """Sets `names`: those of the id and the other annotations, then those of the features that are kept."""
        if self.export:
            title, features, left_out = "", *self._features_of_export(self.export, Header(headings), naming, wanted)
        else:
            title, features = self._features(headings, naming, wanted)
            left_out = np.zeros(len(features), bool)
            if len(rest := [name for name in np.delete(headings, self._samples.places) if name]) > 1:
                count = len(self._samples.places)
                note(f"The samples of {self._path} are {count:,} columns. Not samples: {listing(rest, 20)}.")

        self._described = [(title or "id", self._samples.ids), *self._annotation_rows(), *self._samples.parts.items()]
        kept = np.flatnonzero(~left_out)
        self._rows = self._top + kept
        features = [features[i] or f"row {self._numbers[self._top + i]}" for i in kept]
        self.names, repeated = made_unique([*(name for name, _ in self._described), *features])
        self.n_annotations = len(self._described)
        if repeated:
            warn(
                f"{self._path} repeats these names: {listing(repeated)}. They are told apart by order alone, as "
                f"{repeated[0]!r} and {repeated[0] + '-1'!r}, so keep that order in later files."
            )

    def _features(self, headings: list[str], naming: list[int], wanted: set[str]) -> tuple[str, list[str]]:
        """The heading and the cells of the column that names the features best."""
        if not naming:
            return "", unnamed(len(self._numbers) - self._top)

        def merit(names: list[str]) -> tuple[int, bool, bool, bool]:
            given = [name for name in names if name not in MISSING]
            serial = given in ([str(i + start) for i in range(len(given))] for start in (0, 1))
            distinct = len(set(names)) / len(names)
            return len(wanted.intersection(names)), distinct > 0.5, not serial, distinct == 1

        best = max(naming, key=lambda place: merit(self._column(place)))
        return headings[best], self._column(best)

    def _features_of_export(
        self, export: WideExport, header: Header, naming: list[int], wanted: set[str]
    ) -> tuple[list[str], np.ndarray]:
        """The names that the convention gives, unless a run knows others; and a mask of the rows that it leaves out."""
        options = [list(map(joined, zip(*map(self._column, header.places(export.names)), strict=True)))]
        for place in header.places([export.short_name] if export.short_name else []):
            short = self._column(place)
            if all(short) and len(set(short)) == len(short):
                options.insert(0, short)
        if wanted:
            options += map(self._column, naming)
        names = max(options, key=lambda names: len(wanted.intersection(names)))

        left_out = np.zeros(len(names), bool)
        for column, pattern in export.left_out.items():
            for place in header.places([column]):
                left_out |= matches(pa.array(self._column(place)), f"(?i)^'?({pattern})$")
        left_out &= ~pd.Index(names).isin(wanted)
        about = export.about(self.quantity, self._samples.offered, int(left_out.sum()))
        samples = f"{len(self._samples.ids):,} samples in the columns: {listing(self._samples.ids, 4)}."
        note(f"{self._path} is read as {export.program} writes it, with {samples} {about}".rstrip())
        return names, left_out

    def _annotation_rows(self) -> Iterator[tuple[str, list[str]]]:
        """The name of each row above the values, which stands beside the samples; and its cells for the samples."""
        places = self._samples.places
        has_banner = self._banner is not None and self.quantity is not None
        first = self._samples.first_block if has_banner else places[0]
        beside = [*reversed(range(first)), *range(places[-1] + 1, self._width)]
        for i, row in enumerate(self._head[: self._top]):
            if i == self._header or (has_banner and i == self._banner) or not any(map(str.strip, row[places])):
                continue
            if has_banner:  # each condition is written once, above the first of its samples
                name = next(filter(None, map(str.strip, row[:first][::-1])), "Condition")
                yield name, list(pd.Series(row).mask(row == "").ffill().fillna("")[places])
            else:
                yield next(filter(None, map(str.strip, row[beside])), f"row {self._numbers[i]}"), list(row[places])

    def blocks(self) -> Iterator[Block]:
        """A row for each sample, numbered by its column."""
        described = np.array([cells for _, cells in self._described], object).T
        step = max(10, BLOCK_CELLS // len(self.names))
        for start in range(0, len(described), step):
            places = self._samples.places[start : start + step]
            values = self._cells.take((places[:, None] + self._rows * self._width).ravel())
            yield (places + 1).tolist(), side_by_side(described[start : start + step], values)

    def where(self, sample: int, place: int) -> str:
        """Where in the file the cell is that a block has in this row and column."""
        return f"Column {sample}, row {self.names[place]!r}"

    def cells(self, places: np.ndarray) -> Iterator[RowCells]:
        """Where in the file the values are of the features at these places among `names`."""
        rows = self._rows[places - self.n_annotations]
        for j in np.argsort(rows):
            yield self._numbers[rows[j]], self._samples.places, (slice(None), j)

    def restored(
        self, places: np.ndarray, X: np.ndarray, gaps: np.ndarray, decimal: str | None, frame: pd.DataFrame | None
    ) -> pd.DataFrame:
        """The `frame` that was read, or else the file as one, with X in those features' cells that are no `gaps`."""
        rows, samples = self._rows[places - self.n_annotations], self._samples.places
        if frame is None:
            frame, rows = self._as_frame(decimal), rows - self._top
        else:
            rows = np.array(self._numbers)[rows] - frame.columns.nlevels - 1
            samples = samples - self._width + frame.shape[1]  # its index was read as the first columns
        columns = [column.array for _, column in frame.items()]
        for j, values, gap in zip(samples, X, gaps, strict=True):
            columns[j] = with_values(columns[j], rows[~gap], values[~gap])
        return like_frame(frame, columns)

    def _as_frame(self, decimal: str | None) -> pd.DataFrame:
        """The rows of annotation are levels of its columns."""
        starts, samples = np.arange(self._top, len(self._numbers)) * self._width, set(self._samples.places.tolist())
        columns = {}
        for place in range(self._width):
            cells = self._cells.take(starts + place)
            words = None if place in samples else np.array([word or None for word in cells.to_pylist()], object)
            columns[place] = as_numbers(cells, decimal) if words is None else words
        top = self._head[: self._top]
        return pd.DataFrame(columns).set_axis(pd.MultiIndex.from_arrays(top) if len(top) > 1 else top[0], axis=1)


def _read_whole(path: Path, found: Found) -> tuple[list[int], pa.Array]:
    """The numbers of the rows, and all their cells end to end."""
    name = f"With its samples in columns, {path}"
    if path.is_file():
        check_whole(name, 4 * path.stat().st_size)
    numbers, blocks, size = [], [], 0
    for some, cells in in_blocks(chain(found.above, [(found.number, found.names)], found.body), len(found.names)):
        numbers += some
        blocks.append(cells.cast(pa.large_string()))
        size += blocks[-1].nbytes
        check_whole(name, 2 * size)  # joining the blocks copies them
        check_shape(path, len(found.names), len(numbers))
    whole = pa.concat_arrays(blocks)
    blocks.clear()
    pa.default_memory_pool().release_unused()
    return numbers, whole


def _end_of_annotation(words: np.ndarray, first: int) -> int:
    """Below the last row of words that has mostly such rows above it, and more rows than those below."""
    ends = [i + 1 for i in range(first, min(len(words) - 1, 40)) if words[i]]
    fits = (n for n in ends if words[first:n].all() or (2 * words[:n].sum() >= n and len(words) >= 2 * n))
    return max(fits, default=first)
