"""Samples in columns, with annotation columns beside them and annotation rows above.

Below the names, a row of numbers is annotation only under a name such as Batch, Label or Order. Columns of text, and
numeric ones such as m/z or Length, describe the features. Repeated feature names are told apart by order, with a
warning.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from twoviews.core.errors import InputError, listing, near_misses, warn
from twoviews.core.progress import note
from twoviews.tables._conventions import key
from twoviews.tables._header import Found, refuse_data_as_header
from twoviews.tables._numbers import MISSING, NONDETECT, blanked, is_blank, matches, parse, tidy
from twoviews.tables._rows import NUMBER, Row
from twoviews.tables._source import Layout, check_shape, check_whole, made_unique, unnamed

_BYTES_A_CELL = 70  # of a Python string in a list
_PROBED = 500  # rows, from which the kind of each column is told
_SAMPLE = re.compile(r"\d|qc|blank|pool", re.IGNORECASE)
_UNIT = r"\W*([(\[].*[)\]]|nm|cm-1)?"
AXIS = re.compile(rf"(wave[\W_]?(length|number)s?|(raman|chemical)[\W_]?shift|nm|cm-1|1/cm|ppm){_UNIT}", re.IGNORECASE)
_DESIGN = re.compile(
    r"(sample[\W_]*)?(batch|plate|label|class|group|type|condition|treatment|sex|age|day|time|replicate"
    r"|(run|injection)?[\W_]*order)([\W_]*(id|no|nr|number))?\W*",
    re.IGNORECASE,
)
_ANNOTATION = re.compile(
    r"((row|protein|alignment|average|avg|gene|effective|calc|exact|neutral|mol|entrez|adj|peak|feature)[\W_]*)*"
    r"(m[/_.]?z(med|min|max)?|rt(med|min|max)?|ri|retention.*|mass|mw|weight|ccs|charge|length|width|start|end|stop"
    r"|pos(ition)?|chr(om(osome)?)?|strand|gc|no|nr|number|index|id|entrez|score|[pq][\W_]?val(ue)?|padj|fdr"
    r"|(log2?)?[\W_]?(fc|fold[\W_]?change)|(base)?mean|median|total|sum|r?sd|cv|n?[\W_]?peptides|npeaks|#)"
    rf"{_UNIT}|{AXIS.pattern}",
    re.IGNORECASE,
)


class Turned:
    """The file's cells, and which are what. `wanted` are a run's features."""

    def __init__(self, path: Path, found: Found, layout: Layout, wanted: set[str]) -> None:
        self._path, self._convention, self._layout = path, found.convention, layout
        self.quantity: str | None = None
        self._numbers, rows = [], []
        for row, cells in chain(found.above, [(found.number, found.names)], found.body):
            self._numbers.append(row)
            rows.append(cells)
            check_whole(f"With --transpose, {path}", len(rows) * len(cells) * _BYTES_A_CELL)
        check_shape(path, len(found.names), len(rows))
        grid, first = np.array(rows, object), len(found.above) + 1
        probe = tidy(pa.array(grid[: first + _PROBED].ravel(), pa.string()))
        number = matches(probe, f"^{NUMBER}$").reshape(-1, grid.shape[1])
        filled = ~is_blank(blanked(probe, layout.missing)).reshape(number.shape)
        text = filled & ~number & ~matches(probe, NONDETECT).reshape(number.shape)
        is_text = text[first:].sum(axis=0) > 3 * number[first:].sum(axis=0)
        lead = int((grid[: len(number)] != "").any(axis=0).argmax())  # a workbook may have a margin
        numeric = ~is_text & (np.arange(len(is_text)) > lead - (layout.header_row == 0))

        words = text[:, numeric].sum(axis=1) > number[:, numeric].sum(axis=1)
        self._top = first if self._convention else _end_of_annotation(words, first)
        self._header = first - 1
        if not (self._convention or layout.header_row is not None):
            self._header = max(
                [first - 1, *np.flatnonzero(words[: self._top])],
                key=lambda i: (filled[i, ~numeric].sum(), len(set(grid[i, numeric]))),
            )
            if not words[self._header]:
                below = [(0, list(cells[numeric])) for cells in grid[self._top : self._top + 100]]
                refuse_data_as_header(path, self._numbers[self._header], list(grid[self._header, numeric]), below)
        while self._top < len(number) - 1 and not self._convention:  # rows of numbers that describe the samples
            name = next(filter(None, map(str.strip, grid[self._top, ~numeric & ~number[self._top]])), "")
            if name in wanted or not _DESIGN.fullmatch(name) or (name.isupper() and len(name) < 5):  # or a gene
                break
            self._top += 1
        self.headings = [cell.strip() for cell in grid[self._header]]
        axes = np.array([bool(AXIS.fullmatch(name)) for name in self.headings])
        axes[lead + 3 : -3] = False  # among the samples, it is one of them
        if self._convention or ((is_text | axes)[lead + 1 :].any() and _SAMPLE.search(self.headings[lead])):
            numeric[lead] = not is_text[lead]  # the features are named further right
        numeric &= ~axes
        described: Any = np.delete(filled[: self._top], self._header, axis=0).any(axis=0)
        self._samples = self._choose(numeric, is_text, number[self._top :].sum(axis=0) > 0, described)
        naming = np.flatnonzero(~numeric & (is_text | axes | (np.arange(len(axes)) == lead)))
        self._name_rows(grid, np.setdiff1d(naming, self._samples).tolist(), wanted)
        self._cells = pa.array(grid.ravel(), pa.large_string())

    def _choose(self, numeric: np.ndarray, is_text: np.ndarray, used: np.ndarray, described: np.ndarray) -> np.ndarray:
        """The places of the samples."""
        names, globs = np.array(self.headings, object), self._layout.samples
        allowed = ~pd.Index(names).isin(self._layout.beside)
        if globs:
            chosen = np.array([[name == glob or fnmatchcase(name, glob) for name in names] for glob in globs])
            for glob in np.array(globs, object)[~chosen.any(axis=1)]:
                raise InputError(f"No column of {self._path} matches --samples {glob!r}. {near_misses(glob, names)}")
            chosen = chosen.sum(axis=0) > 0
        elif self._convention:
            each = (np.array(ids, bool) for ids in self._convention.sample_ids(self.headings))
            chosen = next(filter(np.any, each), np.zeros(len(names), bool))
            if (chosen & ~numeric & used).any():
                warn(f"These columns hold mostly text, and are no samples: {listing(names[chosen & ~numeric & used])}.")
            chosen &= numeric
            self.quantity = self._convention.quantity(self.headings)
        else:
            chosen = numeric & allowed & [not _ANNOTATION.fullmatch(name) for name in names]
            chosen &= np.maximum.accumulate(chosen & used) & (used | (names != ""))
            if (chosen & described).any():
                chosen &= np.maximum.accumulate(chosen & described)
            runs = np.cumsum(is_text)
            longest, size = (Counter(runs[chosen]).most_common(1) or [(0, 0)])[0]
            if 0 < size <= chosen.sum() / 2:
                raise InputError(
                    f"Columns of text, such as {names[is_text][-1]!r}, lie among the numeric columns of {self._path}. "
                    "Say which are the samples with --samples GLOB."
                )
            chosen &= runs == longest
            self._warn_of_doubts(list(names[chosen]), list(names[numeric & used & allowed & ~chosen]))
        if not (chosen & allowed).any():
            raise InputError(
                f"{self._path} has no samples among its columns: {listing(names)}. Name them with --samples GLOB, "
                "or if the samples are in the rows, use --no-transpose."
            )
        return np.flatnonzero(chosen & allowed)

    def _warn_of_doubts(self, samples: list[str], others: list[str]) -> None:
        remedy = "If that is wrong, pick the samples with --samples GLOB."
        if others:
            warn(f"These numeric columns are taken to describe the features: {listing(others, 20)}. {remedy}")
        odd = [name for name in samples if not _SAMPLE.search(name)]
        if len(odd) < len(samples) / 4 and {samples[0], samples[-1]} & set(odd):
            warn(f"These columns are taken as samples, though named unlike the rest: {listing(odd)}. {remedy}")

    def _name_rows(self, grid: np.ndarray, candidates: list[int], wanted: set[str]) -> None:
        """Sets `names` for the rows that are kept, the header first, and `annotations`, which are no features."""
        body, convention = grid[self._top :], self._convention
        options = [[cell.strip() for cell in body[:, j]] for j in candidates] or [unnamed(len(body))]
        marked = np.zeros(len(body), bool)
        if convention:
            at = {key(name): j for j, name in enumerate(self.headings)}
            options.insert(0, list(map(_joined, body[:, [at[key(name)] for name in convention.names]])))
            marks = [mark for mark in convention.marks if key(mark) in at]
            marked = (np.char.strip(body[:, [at[key(mark)] for mark in marks]].astype(str), " '") == "+").any(axis=1)
            note(
                f"{self._path} is read as {convention.program} writes it, with the samples in the columns "
                f"{listing((self.headings[j] for j in self._samples), 3)}."
                + f" {listing(convention.missing)} means not detected." * bool(convention.missing)
                + f" {marked.sum():,} rows marked {' or '.join(marks)} are left out." * bool(marked.any())
                + f" {convention.remark}".rstrip()
            )

        def merit(k: int) -> tuple[int, bool, bool, bool]:
            names = options[k]
            numbers = [name for name in names if name not in MISSING]
            serial = numbers in ([str(i + start) for i in range(len(numbers))] for start in (0, 1))
            distinct = len(set(names)) / len(names)
            return len(wanted.intersection(names)), distinct > 0.5, not serial, distinct == 1

        best = max(range(len(options)), key=lambda k: merit(k)[: 1 if convention else 4])
        above = [i for i in range(self._top) if i != self._header]
        nearest = [*reversed(range(self._samples[0])), *range(self._samples[-1] + 1, grid.shape[1])]
        row_names = [next(filter(None, map(str.strip, grid[i, nearest])), "") for i in above]
        title = "" if convention or not candidates else self.headings[candidates[best]]
        kept = np.flatnonzero(~marked | pd.Index(options[best]).isin(wanted))
        self._rows = [self._header, *above, *(self._top + kept)]
        names = [title or "id", *row_names, *(options[best][i] for i in kept)]
        names = [name or f"row {self._numbers[i]}" for name, i in zip(names, self._rows, strict=True)]
        self.names, repeated = made_unique(names)
        if repeated:
            warn(
                f"{self._path} repeats these names: {listing(repeated)}. They are told apart by order alone, as "
                f"{repeated[0]!r} and {repeated[0] + '-1'!r}, so keep that order in later files."
            )
        self.annotations = set(self.names[: self._top])
        if not convention and len(rest := [name for name in np.delete(self.headings, self._samples) if name]) > 1:
            note(f"The samples of {self._path} are {len(self._samples):,} columns. Not samples: {listing(rest, 20)}.")

    def _grid(self) -> np.ndarray:
        return self._cells.to_numpy(zero_copy_only=False).reshape(len(self._numbers), -1)

    def rows(self) -> Iterator[Row]:
        """A row for each sample, numbered by its column."""
        ids = [self.headings[j] for j in self._samples]
        for short in self._convention.sample_ids(ids) if self._convention else ():
            if len(set(short) - {None}) == len(ids):
                ids = list(map(str, short))
                break
        starts = np.array(self._rows[1:], int) * len(self.headings)
        for j, name in zip(self._samples, ids, strict=True):
            yield int(j) + 1, [name, *self._cells.take(starts + j).to_pylist()]

    def places(self, features: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the features' rows in the file, and the places of the samples' columns."""
        return np.array(self._numbers)[self._rows][pd.Index(self.names).get_indexer(features)], self._samples

    def restored(self, features: list[str], X: np.ndarray, decimal: str | None) -> pd.DataFrame:
        """The file with X in the features' cells. The annotation rows are levels of the frame's columns."""
        grid, rows = self._grid(), np.array(self._rows)[pd.Index(self.names).get_indexer(features)] - self._top
        top, body = grid[: self._top], grid[self._top :]
        cells = pa.array(body[:, self._samples].ravel(), pa.string())
        values, text = (part.reshape(len(body), -1) for part in parse(cells, decimal))
        values = np.where(text, body[:, self._samples], values) if text.any() else values.copy()
        values[rows] = X.T
        columns: dict[int, Any] = {j: np.where(column == "", None, column) for j, column in enumerate(body.T)}
        columns |= {j: pd.Series(column).infer_objects() for j, column in zip(self._samples, values.T, strict=True)}
        frame = pd.DataFrame(columns).set_axis(pd.MultiIndex.from_arrays(top) if len(top) > 1 else top[0], axis=1)
        return frame.loc[:, (grid != "").any(axis=0)]


def _joined(cells: np.ndarray) -> str:
    """A name from several cells, whatever the notation of their numbers."""
    if len(cells) > 1:
        with suppress(ValueError):
            return "_".join(f"{float(cell.replace(',', '.')):.10g}" for cell in cells)
    return "_".join(map(str.strip, cells))


def _end_of_annotation(words: np.ndarray, first: int) -> int:
    """Below the last row of words that has mostly such rows above it, and more rows than those below."""
    ends = [i + 1 for i in range(first, min(len(words) - 1, 40)) if words[i]]
    fits = (n for n in ends if words[first:n].all() or (2 * words[:n].sum() >= n and len(words) >= 2 * n))
    return max(fits, default=first)
