"""Open a table of any format as its features, read in chunks, and its other columns, held whole."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from twoviews.core.errors import InputError, listing, warn
from twoviews.core.progress import note
from twoviews.tables import _matrices, _metadata, _parquet, _spectra
from twoviews.tables._rows import delimited_rows, workbook_rows
from twoviews.tables._source import Advance, Chunk, Layout, Read, Reader
from twoviews.tables._text import TextReader
from twoviews.tables.axis import resampling
from twoviews.tables.columns import Columns, fitted_columns, match_columns
from twoviews.tables.frames import FrameReader

_FORMATS = {
    "text": r"\.(csv|tsv|tab|txt|dat)(\.gz)?$",
    "xlsx": r"\.xls[xm]$",
    "parquet": r"\.(parquet|pq)$",
    "npy": r"\.npy$",
    "npz": r"\.npz$",
    "idx": r"[-.]idx\d?(-\w+)?(\.gz)?$",
    "h5ad": r"\.h5ad$",
    "cell_ranger": r"\.h5$",
}
_SHEETS = ("text", "xlsx", "parquet")


@dataclass
class Table:
    path: Path  # or what messages call a table in memory
    features: list[str]
    others: pd.DataFrame  # every row's non-feature columns, with those of the sample sheet
    read: Read  # starts a pass over the features: chunks of floats, dense or CSR, with NaN where a value is missing
    n_unnamed: int | None = None  # how many columns the file has, if it does not name them
    decimal: str | None = None  # a text file's decimal mark, where that is known
    format: str | None = None  # as `file_format` names it, or else "frame" or "anndata"

    def __len__(self) -> int:
        return len(self.others)

    def matrix(self) -> Chunk:
        """All the features in memory, sparse if the file's are."""
        from twoviews.linear.stream import stack

        return stack(list(self.read()))

    def without(self, features: Sequence[str]) -> "Table":
        kept = np.flatnonzero(~np.isin(self.features, features))
        return replace(self, features=[self.features[j] for j in kept], read=lambda: (X[:, kept] for X in self.read()))


def read_table(
    path: Any,
    columns: Columns | Sequence[str] | None = None,
    *,
    layout: Layout | None = None,
    metadata: str | Path | pd.DataFrame | None = None,
    absent_as_zero: bool = False,
    advance: Advance = lambda rows: None,
) -> Table:
    """Open a file, a folder, a frame or an AnnData. `columns` says how to choose the features, or lists a run's.

    With `absent_as_zero`, up to a fifth of the listed features may be absent, as genes never detected often are.
    """
    layout, columns = layout or Layout(), Columns() if columns is None else columns
    path, kind, reader = _open(path, layout)
    sheet = None if metadata is None else read_sheet(metadata, Layout(encoding=layout.encoding))
    matrix = reader if isinstance(reader, _matrices.MatrixReader) else None
    bare, keys = kind in ("npy", "npz", "idx"), None
    if sheet is not None:
        ids = list(matrix.others.columns) if matrix else reader.columns
        keys = None if bare and not set(ids) & set(sheet.columns) else _metadata.join_keys(sheet, ids)

    if isinstance(columns, Columns):
        if matrix and (
            inside := set(columns.named).intersection(matrix.names).difference(getattr(sheet, "columns", ()))
        ):
            raise InputError(
                f"{min(inside)!r} is part of the matrix of {path}, so it cannot describe the rows. Put labels and ids "
                "in a sample sheet, and give that with --metadata."
            )
        columns = replace(columns, named=[*columns.named, *(keys or ())[1:]])
        features = columns.choose(reader, [] if sheet is None else list(sheet.columns))
        if not features:
            raise InputError(
                f"{path} has no numeric columns to use as features; its columns are {listing(reader.columns)}. "
                "If the samples are in the columns, add --transpose."
            )
        others, read = reader.load(features, advance)
    elif not absent_as_zero and (plan := resampling(columns, reader.columns, path)):
        if plan.interpolates:
            note(f"{path} is resampled on to the run's grid.")
        others, read = reader.load(plan.columns, advance)
        features, read = list(columns), plan.apply(read)
    else:
        features = list(columns)
        present = _present(features, reader.columns, path) if absent_as_zero else features
        others, read = reader.load(fitted_columns(present, reader.columns, path), advance)
        read = read if present == features else _padded(read, present, features)

    if not len(others):
        raise InputError(f"{path} has no rows of data.")
    if sheet is not None:
        if keys and keys[1] not in others:
            raise InputError(f"The sample sheet shares no id column with {path}. Give the two id columns one name.")
        others = _metadata.join(others, sheet, keys)
    table = Table(path, features, others, _finite(read, features, path), format=kind)
    if matrix and bare:
        table.n_unnamed = len(matrix.names)
    elif isinstance(reader, TextReader):
        table.n_unnamed, table.decimal = len(reader.columns) if layout.header_row == 0 else None, reader.decimal
    return table


def read_sheet(path: str | Path | pd.DataFrame, layout: Layout | None = None) -> pd.DataFrame:
    """A sample sheet (CSV, xlsx or Parquet) as a frame of text. Ids stay as written, and empty cells are missing."""
    if isinstance(path, str | Path) and Path(path).exists() and file_format(Path(path)) not in _SHEETS:
        raise InputError(f"{path} cannot be a sample sheet. Give a CSV, xlsx or Parquet file.")
    return _open(path, layout or Layout())[2].load([], lambda rows: None)[0].astype("string")


def file_format(path: Path) -> str | None:
    if _spectra.is_spectra(path):
        return "spectra"
    if path.is_dir():
        return "cell_ranger" if any(path.glob("matrix.mtx*")) else "parquet" if _parquet.parts(path) else None
    return next((name for name, pattern in _FORMATS.items() if re.search(pattern, path.name.lower())), None)


def is_table(path: str | Path) -> bool:
    """Whether the name of this file, or the contents of this folder, are those of a table."""
    return file_format(Path(path)) is not None


def _open(data: Any, layout: Layout) -> tuple[Path, str | None, Reader]:
    if isinstance(data, pd.DataFrame):
        return Path("the frame"), "frame", FrameReader(Path("the frame"), data, layout)
    if hasattr(data, "var_names"):
        return Path("the AnnData"), "anndata", _matrices.open_anndata(Path("the AnnData"), data, layout)
    return Path(data), file_format(Path(data)), _open_file(Path(data), layout)


def _open_file(path: Path, layout: Layout) -> Reader:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    if layout.decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is . or , and not {layout.decimal!r}.")
    kind = file_format(path)
    if layout.sheet is not None and kind in ("text", "parquet", "npy", "idx", "cell_ranger"):
        raise InputError(f"{path} has no sheets or layers to choose from. Leave out --sheet and --layer.")
    match kind:
        case "text":
            rows, separator = delimited_rows(path, layout)
            return TextReader(path, rows, layout, separator)
        case "xlsx":
            return TextReader(path, workbook_rows(path, layout), layout, None)
        case "parquet" if layout.transpose:
            return FrameReader(path, _parquet.whole(path), layout)
        case "parquet":
            return _parquet.ParquetReader(path)
        case "spectra":
            return _spectra.open_spectra(path, layout)
        case None:
            raise InputError(
                f"{path} is not a table that twoviews reads. Give a .csv or .tsv (plain or .gz), .xlsx, .parquet, "
                ".npy, .npz, IDX or .h5ad file, a folder of Parquet files, Cell Ranger's matrix folder or .h5, or "
                "JCAMP-DX, SPC or OPUS spectra. For images, use `twoviews train`, or `twoviews fit` with --backbone."
            )
    return getattr(_matrices, f"open_{kind}")(path, layout)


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


def _finite(read: Read, features: list[str], path: Path) -> Read:
    def checked() -> Iterator[Chunk]:
        start = 0
        for chunk in read():
            if np.isinf(chunk.data if sparse.issparse(chunk) else chunk).any():
                rows, places = (abs(chunk) == np.inf).nonzero()
                raise InputError(
                    f"Row {start + rows[0] + 1}, column {features[places[0]]!r} of {path} is infinite. "
                    "Correct it, or set it to NaN to mark it as missing."
                )
            start += chunk.shape[0]
            yield chunk

    return checked
