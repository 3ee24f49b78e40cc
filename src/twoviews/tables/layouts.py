"""Give a table back as it came, with new values in its features' cells.

A text file or a workbook is copied, and only the cells whose values differ are written anew. So titles, other sheets,
dates, separators, the encoding and marks such as `<0.05` stay, and a long table stays long. It gains no rows, and its
other quantities are as they were.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from twoviews.core.errors import InputError, warn
from twoviews.core.files import atomic
from twoviews.tables._cells import read_h5ad
from twoviews.tables._numbers import is_undetected, with_marks
from twoviews.tables._origin import Origin
from twoviews.tables._rewrite_text import rewrite_text
from twoviews.tables._rewrite_workbook import rewrite_workbook
from twoviews.tables._rows import likely_decimal, text_encoding
from twoviews.tables._source import Layout, writing
from twoviews.tables._workbooks import sheet_part
from twoviews.tables.readers import Table
from twoviews.tables.writers import output_format, write_anndata, write_frames, write_h5ad


def restored(table: Table, X: np.ndarray) -> pd.DataFrame:
    """The input's rows and columns in its order, less any sample sheet. X has a row for each sample; NaN is missing.

    A non-detect for which X has no value gets its mark back. Several files, or spectra on a new grid, have no one
    layout: they come as their other columns, then the features.

    >>> import pandas as pd
    >>> from twoviews.tables import read_table, restored
    >>> table = read_table(pd.DataFrame({"alanine": [5.5, 6.5], "id": ["s1", "s2"], "serine": [2.5, 3.5]}))
    >>> restored(table, 10 * table.matrix())
       alanine  id  serine
    0     55.0  s1    25.0
    1     65.0  s2    35.0
    """
    if origin := _origin_of(table):
        if table.layout.long and not origin.is_unchanged():  # its other columns have to be read again
            raise InputError(f"{origin.source} was changed or moved after it was read. Run this again on it as it is.")
        return origin.restored(table.others, table.features, X, tuple(table.layout.missing))
    X = with_marks(X, table.matrix(), table.layout.missing) if table.nondetects else X
    return pd.concat([table.others, pd.DataFrame(X, table.others.index, table.features).infer_objects()], axis=1)


def write_like(table: Table, X: np.ndarray, path: str | Path) -> None:
    r"""Write the input with X in its features' cells, in the format that the name gives.

    With the extension `table.suffix` it is a copy of the input's file, and otherwise it is `restored`.

    >>> from pathlib import Path
    >>> from twoviews.tables import Layout, read_table, write_like
    >>> _ = Path("peaks.csv").write_text("metabolite,s1,s2\nalanine,5,7\nserine,1,3\n")
    >>> table = read_table("peaks.csv", layout=Layout(transpose=True))
    >>> write_like(table, table.matrix() / 2, "halved.csv")
    >>> print(Path("halved.csv").read_text(), end="")  # the samples are still in the columns
    metabolite,s1,s2
    alanine,2.5,3.5
    serine,0.5,1.5
    """
    origin = _origin_of(table)
    if origin and _is_own_format(table, origin, Path(path)):
        if origin.is_unchanged():
            return _write_copy(table, origin, X, Path(path))
        warn(f"{origin.source} was changed or moved after it was read, so {path} holds only the table that was read.")
    extension = output_format(path)
    if table.nondetects and extension in (".h5ad", ".npy"):  # which hold no words
        X = np.where(np.isnan(X) & is_undetected(table.matrix()), 0, X)
    if extension == ".h5ad":
        return _write_cells(table, X, Path(path))
    if extension == ".npy":
        frame = pd.DataFrame(X.T if table.layout.transpose else X)
        return write_frames([frame], path, list(frame.columns))
    frame = restored(table, X)
    if table.format == "parquet" and "__index_level_0__" in frame:  # pandas' name for an index that has none
        frame = frame.set_index("__index_level_0__").rename_axis(None)
    if extension == ".parquet" and frame.columns.is_unique and frame.columns.inferred_type == "string":
        with writing(path), atomic(path) as new:
            return frame.astype(dict.fromkeys(frame.select_dtypes([object, "string"]), "string")).to_parquet(new)
    if frame.index.name is not None or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(names=[name or "id" for name in frame.index.names], allow_duplicates=True)
    if extension == ".xlsx" and table.format == "xlsx":
        frame = frame.apply(lambda column: column if column.dtype.kind == "f" else column.astype(object).map(_typed))
        frame = frame.rename(columns=_typed)
    european = extension == ".csv" and table.origin is not None and table.origin.separator == ";"
    decimal = table.decimal if european or extension == ".tsv" else None
    write_frames([frame], path, separator=";" if european else None, decimal=decimal or ".")


def layout_of_output(table: Table) -> Layout:
    """The layout by which the file that `write_like` writes with the extension `table.suffix` is read back."""
    layout, origin = table.layout, _origin_of(table)
    if table.suffix == ".h5ad":
        return Layout(sheet=layout.sheet, missing=layout.missing)
    if origin is None or table.format in ("spectra", "fcs"):
        return Layout(transpose=False, missing=layout.missing)
    if table.format in ("text", "xlsx"):
        return replace(layout, decimal=layout.decimal if table.format == "xlsx" else _decimal(origin))
    return replace(layout, sheet=None, header_row=None, decimal=None, encoding=None)


def _origin_of(table: Table) -> Origin | None:
    """None if the table has values for which its source has no cells."""
    return table.origin if table.origin and table.origin.covers(len(table), table.features) else None


def _is_own_format(table: Table, origin: Origin, path: Path) -> bool:
    if table.format not in ("text", "xlsx"):
        return False
    own, asked = (Path(file.name.lower().removesuffix(".gz")).suffix for file in (origin.source, path))
    return asked in (table.suffix, own)


def _write_copy(table: Table, origin: Origin, X: np.ndarray, path: Path) -> None:
    source, edits = origin.source, origin.edits(table.features, X)
    with writing(path), atomic(path) as new:
        if origin.separator:
            encoding = table.layout.encoding or text_encoding(source)
            rewrite_text(source, new, edits, separator=origin.separator, encoding=encoding, decimal=_decimal(origin))
        else:
            rewrite_workbook(source, new, edits, part=sheet_part(source, table.layout))


def _decimal(origin: Origin) -> str:
    """The mark for the new numbers of a text file, even if its old ones were all whole."""
    assert origin.text and origin.separator
    return origin.text.decimal or likely_decimal(origin.source, origin.text.layout, origin.separator)


def _typed(cell: Any) -> Any:
    """A number that a workbook's reader gave as text. 007 and 1E5 are not how it gives them."""
    if isinstance(cell, str) and re.fullmatch(r"-?\d{1,15}(\.\d+)?", cell):
        number = float(cell) if "." in cell else int(cell)
        return number if str(number) == cell else cell
    return cell


def _write_cells(table: Table, X: np.ndarray, path: Path) -> None:
    """An AnnData keeps all else that it holds."""
    origin, layer = table.origin, table.layout.sheet or "X"
    if table.format not in ("h5ad", "anndata") or not (origin and origin.covers(len(table), table.features)):
        return write_h5ad(path, table.others, X=X, names=table.features)
    cells = read_h5ad(table.path) if table.format == "h5ad" else origin.source.to_memory(copy=True)
    if layer != "X" and layer not in cells.layers:
        cells, layer = cells.raw.to_adata(), "X"
    old = cells.X if layer == "X" else cells.layers[layer]
    new = (old.toarray() if sparse.issparse(old) else np.array(old)).astype(np.result_type(X, np.float32))
    new[:, pd.Index(origin.reader.columns[-cells.n_vars :]).get_indexer(table.features)] = X
    if layer == "X":
        cells.X = new
    else:
        cells.layers[layer] = new
    write_anndata(path, cells)
