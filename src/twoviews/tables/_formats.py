"""Tell a table's format, and open it with that format's reader."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from twoviews.core.errors import InputError
from twoviews.tables import _cells, _cytometry, _matrices, _parquet, _spectra
from twoviews.tables._arrangement import applicable, is_long, open_cells, open_long
from twoviews.tables._conventions import recognise
from twoviews.tables._rows import delimited_rows
from twoviews.tables._source import Layout, Reader
from twoviews.tables._text_spectra import is_text_spectrum
from twoviews.tables._workbooks import workbook_rows
from twoviews.tables.frames import FrameReader, frame_parts, frame_rows, with_ids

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
_ANNOTATION_COLUMNS = 100  # of an export, before its first samples


def file_format(path: Path) -> str | None:
    if _spectra.is_spectra(path):
        return "spectra"
    if _cytometry.fcs_files(path):
        return "fcs"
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
    path = Path(data)
    kind = file_format(path)
    is_unarranged = layout.transpose is None and not layout.long and not layout.quantity
    if kind == "text" and is_unarranged and is_text_spectrum(path):
        kind = "spectra"
    return path, kind, _open_file(path, kind, layout, wanted)


def _open_frame(path: Path, frame: pd.DataFrame, layout: Layout, wanted: Collection[str] = ()) -> Reader:
    headings = list(with_ids(frame.iloc[:1]).columns)
    export = None if layout.transpose is False else recognise(headings)
    layout = applicable(path, layout, headings, export, wanted)
    if not frame.size:
        return FrameReader(path, frame, layout)
    as_text = replace(layout, decimal=layout.decimal or ".")
    if is_long(layout, export):
        return open_long(path, headings, lambda: frame_parts([with_ids(frame)]), as_text, export)
    if export or layout.transpose or layout.quantity:
        return open_cells(
            path, lambda: frame_rows(frame), replace(as_text, header_row=frame.columns.nlevels), None, wanted
        )
    if layout.transpose is None:
        _refuse_header_among_rows(path, frame)
    return FrameReader(path, frame, layout)


def _refuse_header_among_rows(path: Path, frame: pd.DataFrame) -> None:
    """pandas takes the first row for the header, where some programs have rows of annotation."""
    above = [list(map(str, frame.columns[:_ANNOTATION_COLUMNS]))]
    for cells in frame.iloc[:5, :_ANNOTATION_COLUMNS].to_numpy(object):
        words = [cell if isinstance(cell, str) else "" for cell in cells]
        if export := recognise(words, above):
            raise InputError(
                f"{path} has the header of {export.program}'s export among its rows. Give the path of the file instead."
            )
        above.append(words)


def _open_parquet(path: Path, layout: Layout, wanted: Collection[str]) -> Reader:
    reader = _parquet.ParquetReader(path)
    export = None if layout.transpose is False else recognise(reader.columns)
    layout = applicable(path, layout, reader.columns, export, wanted)
    if is_long(layout, export):
        as_text = replace(layout, decimal=layout.decimal or ".")
        return open_long(path, reader.stored, lambda: frame_parts(reader.frames()), as_text, export)
    if export or layout.transpose or layout.quantity:
        return _open_frame(path, _parquet.whole(path), layout, wanted)
    return reader


def _open_file(path: Path, kind: str | None, layout: Layout, wanted: Collection[str]) -> Reader:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    if layout.decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark is . or , and not {layout.decimal!r}.")
    if layout.sheet is not None and kind in ("text", "parquet", "npy", "idx", "cell_ranger", "fcs"):
        raise InputError(f"{path} has no sheets or layers to choose from. Leave out --sheet and --layer.")
    if layout.samples and kind in ("npy", "npz", "idx"):
        raise InputError(f"{path} does not name its columns, so --samples cannot pick any. Use --transpose alone.")
    if (layout.long or layout.quantity) and kind not in ("text", "xlsx", "parquet", None) and not wanted:
        raise InputError(f"{path} holds one matrix of samples and features. Leave out --long and --quantity.")
    match kind:
        case "text":
            rows, separator = delimited_rows(path, layout)
            return open_cells(path, rows, layout, separator, wanted)
        case "xlsx":
            return open_cells(path, lambda: workbook_rows(path, layout), layout, None, wanted)
        case "parquet":
            return _open_parquet(path, layout, wanted)
        case "spectra":
            return _spectra.open_spectra(path, layout)
        case "fcs":
            return _cytometry.open_fcs(path, layout)
        case "h5ad" | "cell_ranger":
            return getattr(_cells, f"open_{kind}")(path, layout)
        case None:
            raise InputError(
                f"{path} is not a table that twoviews reads. Give a .csv or .tsv (plain or .gz), .xlsx, .parquet, "
                ".npy, .npz, IDX or .h5ad file, a folder of Parquet files, Cell Ranger's matrix folder or .h5, "
                "FCS files, or spectra as JCAMP-DX, SPC, OPUS, SPA or two columns of text. For images, use "
                "`twoviews train`, or `twoviews fit` with --backbone."
            )
    return getattr(_matrices, f"open_{kind}")(path, layout)
