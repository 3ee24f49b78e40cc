"""Open a table of any format as its features, read in chunks, and its other columns, held whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from twoviews.core.errors import InputError, listing, warn
from twoviews.core.progress import note
from twoviews.tables import _matrices, _metadata
from twoviews.tables._doubts import check_arrangement
from twoviews.tables._formats import file_format, open_reader
from twoviews.tables._numbers import UNDETECTED, is_undetected, means_nondetect, missing_numbers
from twoviews.tables._origin import Origin
from twoviews.tables._source import Advance, Chunk, Layout, Read, Reader
from twoviews.tables._text import TextReader
from twoviews.tables.axis import resampling
from twoviews.tables.columns import Columns, fitted_columns, match_columns

_SHEETS = ("text", "xlsx", "parquet")


@dataclass
class Table:
    """An opened table: its features, which are read a chunk at a time, and its other columns, which are in memory.

    >>> import twoviews as tv
    >>> from twoviews.tables import Columns, read_table
    >>> table = read_table(tv.simulate.spectra(), Columns(named=["protein"]))
    >>> len(table), list(table.others), table.features[:3]
    (160, ['sample', 'instrument', 'protein'], ['1100', '1110', '1120'])
    >>> sum(chunk.sum(axis=0) for chunk in table.read()).shape  # `table.matrix()` would hold all rows at once
    (141,)
    """

    path: Path  # or what messages call a table in memory
    features: list[str]
    others: pd.DataFrame  # every row's non-feature columns, with those of the sample sheet
    read: Read  # starts a pass over the features: chunks of floats, dense or CSR, with NaN where a value is missing
    n_unnamed: int | None = None  # how many columns the file has, if it does not name them
    decimal: str | None = None  # a text file's decimal mark, where that is known
    format: str | None = None  # as `file_format` names it, or else "frame" or "anndata"
    nondetects: bool = False  # some marks of missing cells mean "too low to detect"; those cells are UNDETECTED
    layout: Layout = field(default_factory=Layout)  # as it was read, with what a program's convention adds
    origin: Origin | None = None
    program: str | None = None  # that wrote it, if it was recognised by its columns
    quantity: str | None = None  # which was taken, of several that the file has for each sample
    joined_by: str | None = None  # the key of the sample sheet, in words
    kept: np.ndarray | None = None  # the mask of the file's rows that it has, if some were left out

    @property
    def transposed(self) -> bool:
        """Whether the file has its samples in the columns."""
        return bool(self.layout.transpose)

    @property
    def suffix(self) -> str:
        """The extension of an output in the input's format, or in the nearest that can be written."""
        if self.origin and self.origin.separator == "\t":
            return ".tsv"
        if self.format == "xlsx" and self.origin and self.origin.covers(len(self), self.features):
            return self.origin.source.suffix.lower()  # a workbook with macros must be called .xlsm
        kind = {"anndata": "h5ad", "cell_ranger": "h5ad", "npz": "npy", "idx": "npy"}.get(
            self.format or "", self.format
        )
        return f".{kind}" if kind in ("xlsx", "parquet", "h5ad", "npy") else ".csv"

    def __len__(self) -> int:
        return len(self.others)

    def matrix(self) -> Chunk:
        """All the features in memory, sparse if the file's are."""
        from twoviews.linear.stream import stack

        return stack(list(self.read()))

    def usual_fill(self) -> str:
        """The `fill` of `Preprocess` that suits its gaps."""
        if not self.nondetects:
            return "estimate"
        return "marked" if any((np.isnan(X) & ~is_undetected(X)).any() for X in self.read()) else "low"

    def selected(self, features: list[str]) -> "Table":
        """With only these of its features, in this order."""
        if features == self.features:
            return self
        places = pd.Index(self.features).get_indexer(features)
        return replace(self, features=features, read=lambda: (X[:, places] for X in self.read()))

    def with_rows(self, kept: np.ndarray) -> "Table":
        """With only the rows of this mask."""

        def read() -> Iterator[Chunk]:
            start = 0
            for chunk in self.read():
                rows = np.flatnonzero(kept[start : start + chunk.shape[0]])
                start += chunk.shape[0]
                if len(rows):
                    yield chunk[rows]

        others = self.others[kept].reset_index(drop=True)
        for name in others.select_dtypes("category"):
            others[name] = others[name].cat.remove_unused_categories()
        return replace(self, others=others, read=read, kept=kept)

    def without(self, features: Sequence[str]) -> "Table":
        unwanted = set(features)
        return self.selected([name for name in self.features if name not in unwanted])


def read_table(
    path: Any,
    columns: Columns | Sequence[str] | None = None,
    *,
    layout: Layout | None = None,
    metadata: str | Path | pd.DataFrame | None = None,
    absent_as_zero: bool = False,
    partial_sheet: bool = False,
    advance: Advance = lambda rows: None,
) -> Table:
    r"""Open a file, a folder, a frame or an AnnData. `columns` says how to choose the features, or lists a run's.

    With `absent_as_zero`, up to a fifth of the listed features may be absent, as genes never detected often are.
    A `partial_sheet` may lack some of the table's ids, as a sheet of reference values does.

    >>> from pathlib import Path
    >>> from twoviews.tables import read_table
    >>> _ = Path("export.csv").write_text("id;1100;1102\n007;0,51;0,53\n008;0,48;0,47\n")
    >>> table = read_table("export.csv")
    >>> table.features, table.others["id"].tolist()
    (['1100', '1102'], ['007', '008'])
    >>> table.matrix()
    array([[0.51, 0.53],
           [0.48, 0.47]])
    """
    data, layout = path, layout or Layout()
    columns = Columns() if columns is None else columns
    if isinstance(columns, Columns):
        layout = replace(layout, beside=(*layout.beside, *columns.ignore))
    path, kind, reader = open_reader(data, layout, () if isinstance(columns, Columns) else columns)
    text = reader if isinstance(reader, TextReader) else None
    matrix = reader if isinstance(reader, _matrices.MatrixReader) else None
    pivot = text.pivot if text else None

    sheet = None if metadata is None else read_sheet(metadata, Layout(encoding=layout.encoding))
    is_bare = kind in ("npy", "npz", "idx")
    notes = list(matrix.others.columns) if matrix else reader.columns
    in_order = sheet is not None and is_bare and not set(notes) & set(sheet.columns)
    ids = [] if sheet is None or in_order else _metadata.possible_ids(sheet, notes)

    if isinstance(columns, Columns):
        if layout.transpose is None:
            check_arrangement(path, reader, columns, has_sheet=sheet is not None)
        features = _choose_features(path, reader, columns, sheet, ids)
        others, read = reader.load(features, advance)
    else:
        features = list(columns)
        others, read = _load_fitted(path, reader, features, absent_as_zero, advance)
        if matrix and kind != "cell_ranger":
            matrix.warn_of_repeats(features)
    if kind == "xlsx" and text and text.decimal == "," and not layout.decimal:  # typed numbers need that mark too
        how: dict[str, Any] = {"metadata": metadata, "absent_as_zero": absent_as_zero, "partial_sheet": partial_sheet}
        return read_table(data, columns, layout=replace(layout, decimal=","), **how)
    if not len(others):
        raise InputError(f"{path} has no rows of data.")

    joined_by = None
    if sheet is not None and in_order:
        others, joined_by = _metadata.join_in_order(others, sheet), "the order of the rows"
    elif sheet is not None:
        if others.columns.intersection(ids).empty:
            raise InputError(f"The sample sheet shares no id column with {path}. Give the two id columns one name.")
        unnamed = text.unnamed if text else []
        may_be_samples = [] if pivot or matrix else features
        others, joined_by = _metadata.join(others, sheet, unnamed, may_be_samples, partial_sheet)

    layout = text.layout if text else layout
    layout = replace(layout, beside=tuple(name for name in layout.beside if pivot and name in pivot.headings))
    read = _checked(read, features, path, layout.missing)
    table = Table(path, features, others, read, format=kind, layout=layout, joined_by=joined_by)
    table.nondetects = means_nondetect(layout.missing)
    source = data if kind in ("frame", "anndata") else path.absolute()
    table.origin = Origin(source, reader, features, len(others), read)
    if matrix and is_bare:
        table.n_unnamed = len(matrix.names)
    elif text:
        table.n_unnamed = len(reader.columns) if layout.header_row == 0 else None
        table.decimal, table.program, table.quantity = text.decimal, text.program, layout.quantity
    return table


def _choose_features(
    path: Path, reader: Reader, columns: Columns, sheet: pd.DataFrame | None, ids: list[str]
) -> list[str]:
    """`ids` are the columns by which the sheet may be joined."""
    elsewhere = [] if sheet is None else list(sheet.columns)  # names that options may use, but the reader lacks
    is_matrix = isinstance(reader, _matrices.MatrixReader)
    if isinstance(reader, _matrices.MatrixReader):
        if inside := set(columns.named).intersection(reader.names).difference(elsewhere):
            raise InputError(
                f"{min(inside)!r} is part of the matrix of {path}, so it cannot describe the rows. Put labels and ids "
                "in a sample sheet, and give that with --metadata."
            )
    elif isinstance(reader, TextReader) and reader.pivot:
        elsewhere += reader.pivot.headings
    features = replace(columns, named=[*columns.named, *ids]).choose(reader, elsewhere)
    if columns.narrow and not is_matrix and not (isinstance(reader, TextReader) and reader.program):
        features = columns.narrow(features)
    if not features:
        raise InputError(
            f"{path} has no numeric columns to use as features; its columns are {listing(reader.columns)}. "
            "If the samples are in the columns, add --transpose."
        )
    return features


def _load_fitted(
    path: Path, reader: Reader, features: list[str], absent_as_zero: bool, advance: Advance
) -> tuple[pd.DataFrame, Read]:
    """`Reader.load` for a run's features, which this file may spell otherwise, or have on another grid."""
    if not absent_as_zero and (plan := resampling(features, reader.columns, path)):
        if plan.interpolates:
            note(f"{path} is resampled on to the run's grid.")
        others, read = reader.load(plan.columns, advance)
        return others, plan.apply(read)
    present = _present(features, reader.columns, path) if absent_as_zero else features
    others, read = reader.load(fitted_columns(present, reader.columns, path), advance)
    return others, read if present == features else _padded(read, present, features)


def read_sheet(path: str | Path | pd.DataFrame, layout: Layout | None = None) -> pd.DataFrame:
    r"""A sample sheet (CSV, xlsx or Parquet) as a frame of text. Ids stay as written, and empty cells are missing.

    >>> from pathlib import Path
    >>> from twoviews.tables import read_sheet
    >>> _ = Path("samples.csv").write_text("id,dose\n007,1.50\n008,\n")
    >>> read_sheet("samples.csv")
        id  dose
    0  007  1.50
    1  008  <NA>
    """
    if isinstance(path, str | Path) and Path(path).exists() and file_format(Path(path)) not in _SHEETS:
        raise InputError(f"{path} cannot be a sample sheet. Give a CSV, xlsx or Parquet file.")
    layout = layout or Layout()
    return (
        open_reader(path, replace(layout, transpose=bool(layout.transpose)))[2]
        .load([], lambda rows: None)[0]
        .astype("string")
    )


def is_table(path: str | Path) -> bool:
    """Whether the name of this file, or the contents of this folder, are those of a table.

    >>> from twoviews.tables import is_table
    >>> is_table("peaks.xlsx"), is_table("spectra.csv.gz"), is_table("photo.png")
    (True, True, False)
    """
    return file_format(Path(path)) is not None


def _present(features: list[str], known: list[str], path: object) -> list[str]:
    present = [name for name, found in zip(features, match_columns(features, known), strict=True) if found]
    if not 0.8 * len(features) <= len(present) < len(features):
        return features
    absent = sorted(set(features) - set(present))
    warn(f"{path} lacks {len(absent):,} of the run's genes, taken as zero: {listing(absent)}.")
    return present


def _padded(read: Read, present: list[str], features: list[str]) -> Read:
    spread = sparse.identity(len(features), np.float32, "csr")[pd.Index(features).get_indexer(present)]
    return lambda: (chunk @ spread for chunk in read())


def _checked(read: Read, features: list[str], path: Path, missing: Sequence[str]) -> Read:
    def checked() -> Iterator[Chunk]:
        start = 0
        for chunk in read():
            if missing and sparse.issparse(chunk):
                raise InputError(f"{path} is sparse, and so can have no missing cells. Leave out --missing.")
            for number in missing_numbers(missing):
                chunk = np.where(chunk == number, chunk.dtype.type(np.nan if number else UNDETECTED), chunk)
            if np.isinf(chunk.data if sparse.issparse(chunk) else chunk).any():
                rows, places = (abs(chunk) == np.inf).nonzero()
                raise InputError(
                    f"Row {start + rows[0] + 1}, column {features[places[0]]!r} of {path} is infinite. "
                    "Correct it, or set it to NaN to mark it as missing."
                )
            start += chunk.shape[0]
            yield chunk

    return checked
