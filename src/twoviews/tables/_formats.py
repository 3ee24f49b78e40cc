"""Tell a table's format, and open it with that format's reader."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from twoviews.core.errors import InputError
from twoviews.tables import _cells, _matrices, _parquet, _spectra
from twoviews.tables._conventions import recognise
from twoviews.tables._rows import delimited_rows
from twoviews.tables._source import Layout, Reader
from twoviews.tables._text import TextReader
from twoviews.tables._workbooks import workbook_rows
from twoviews.tables.frames import FrameReader, frame_rows

_FORMATS = {
    "text": r"\.(csv|tsv|tab|txt|dat)(\.gz)?$",
    "xlsx": r"\.xls[xm]$",
    "parquet": r"\.(parquet|pq)$",
    "npy": r"\.npy$",
    "npz": r"\.npz$",
    "idx": r"[-.]idx\d?(-\w+)?(\.gz)?$",
    "h5ad": r"\.h5ad$",
    "cell_ranger": r"\.(h5|mtx(\.gz)?)$",
}


def file_format(path: Path) -> str | None:
    if _spectra.is_spectra(path):
        return "spectra"
    if path.is_dir():
        return "cell_ranger" if any(path.glob("*matrix.mtx*")) else "parquet" if _parquet.parts(path) else None
    return next((name for name, pattern in _FORMATS.items() if re.search(pattern, path.name.lower())), None)


def open_reader(data: Any, layout: Layout, wanted: Collection[str] = ()) -> tuple[Path, str | None, Reader]:
    """What messages call the table, its format and its reader. `wanted` are a run's features."""
    if layout.samples:
        layout = replace(layout, transpose=True)
    if isinstance(data, pd.DataFrame):
        return Path("the frame"), "frame", _open_frame(Path("the frame"), data, layout, wanted)
    if hasattr(data, "var_names"):
        return Path("the AnnData"), "anndata", _cells.open_anndata(Path("the AnnData"), data, layout)
    return Path(data), file_format(Path(data)), _open_file(Path(data), layout, wanted)


def _open_frame(path: Path, frame: pd.DataFrame, layout: Layout, wanted: Collection[str] = ()) -> Reader:
    if frame.size and (
        layout.transpose or (layout.transpose is None and recognise([*frame.index.names, *frame.columns]))
    ):
        layout = replace(layout, header_row=frame.columns.nlevels, decimal=layout.decimal or ".")
        return TextReader(path, frame_rows(frame), layout, None, wanted)
    return FrameReader(path, frame, layout)


def _open_file(path: Path, layout: Layout, wanted: Collection[str] = ()) -> Reader:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    if layout.decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is . or , and not {layout.decimal!r}.")
    kind = file_format(path)
    if layout.sheet is not None and kind in ("text", "parquet", "npy", "idx", "cell_ranger"):
        raise InputError(f"{path} has no sheets or layers to choose from. Leave out --sheet and --layer.")
    if layout.samples and kind in ("npy", "npz", "idx"):
        raise InputError(f"{path} does not name its columns, so --samples cannot pick any. Use --transpose alone.")
    match kind:
        case "text":
            rows, separator = delimited_rows(path, layout)
            return TextReader(path, rows, layout, separator, wanted)
        case "xlsx":
            return TextReader(path, workbook_rows(path, layout), layout, None, wanted)
        case "parquet" if layout.transpose:
            return _open_frame(path, _parquet.whole(path), layout, wanted)
        case "parquet":
            return _parquet.ParquetReader(path)
        case "spectra":
            return _spectra.open_spectra(path, layout)
        case "h5ad" | "cell_ranger":
            return getattr(_cells, f"open_{kind}")(path, layout)
        case None:
            raise InputError(
                f"{path} is not a table that twoviews reads. Give a .csv or .tsv (plain or .gz), .xlsx, .parquet, "
                ".npy, .npz, IDX or .h5ad file, a folder of Parquet files, Cell Ranger's matrix folder or .h5, or "
                "JCAMP-DX, SPC or OPUS spectra. For images, use `twoviews train`, or `twoviews fit` with --backbone."
            )
    return getattr(_matrices, f"open_{kind}")(path, layout)
