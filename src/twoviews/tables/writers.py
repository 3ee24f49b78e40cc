"""Write tables in the format that the file's extension names. A file appears whole or not at all."""

import csv
import io
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from twoviews.core.errors import InputError, require
from twoviews.core.files import atomic
from twoviews.tables._cells import is_old, read_h5ad
from twoviews.tables._source import writing
from twoviews.tables._workbooks import write_workbook

OBSM_KEY = "X_twoviews"
_EXTENSIONS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet", ".npy", ".h5ad")


def output_format(path: str | Path) -> str:
    for extension in _EXTENSIONS:
        if str(path).lower().endswith(extension):
            return extension
    raise InputError(f"The name {path} does not say which format to write. End it in {', '.join(_EXTENSIONS)}.")


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write a frame without its index, whole or not at all, in the format that the name gives.

    npy holds only the embedding: the columns z1…zk, or else all the floats.

    >>> import numpy as np
    >>> import pandas as pd
    >>> from twoviews.tables import write_table
    >>> write_table(pd.DataFrame({"id": ["a", "b"], "z1": [0.5, -0.5], "z2": [1.0, 2.0]}), "embedding.npy")
    >>> np.load("embedding.npy")
    array([[ 0.5,  1. ],
           [-0.5,  2. ]])
    """
    write_frames([frame], path)


def write_frames(
    frames: Iterable[pd.DataFrame],
    path: str | Path,
    values: list[str] | None = None,
    *,
    separator: str | None = None,
    decimal: str = ".",
) -> None:
    """Write consecutive parts of one table. `values` names the columns that npy and h5ad keep as their matrix."""
    extension, frames = output_format(path), iter(frames)
    first = next(frames)
    frames = chain([first], frames)
    if extension in (".npy", ".h5ad"):
        values = values or list(first.filter(regex=r"^z\d+$").columns) or list(first.select_dtypes("floating").columns)
    with writing(path), atomic(path) as new:
        if extension == ".parquet":
            _write_parquet(frames, new)
        elif extension == ".xlsx":
            write_workbook(frames, new)
        elif extension == ".npy":
            _write_npy((frame[values].to_numpy() for frame in frames), new)
        elif extension == ".h5ad":
            frame = pd.concat(frames, ignore_index=True)
            write_h5ad(new, frame.drop(columns=values), obsm=frame[values].to_numpy())
        else:
            _write_delimited(frames, new, separator or ("\t" if ".tsv" in extension else ","), decimal)


def write_h5ad(
    path: Path, others: pd.DataFrame, *, obsm: np.ndarray | None = None, X: Any = None, names: list[str] | None = None
) -> None:
    """A new h5ad file. The first column names the rows if it can."""
    anndata = require("anndata", "cells")
    obs = pd.DataFrame({name: _plain(column) for name, column in others.items()}, index=others.index)
    named = len(obs.columns) > 0 and obs.iloc[:, 0].dtype == "category" and obs.iloc[:, 0].nunique() == len(obs)
    obs = obs.set_index(obs.columns[0]) if named else obs
    obs.index = obs.index.astype(str).astype(object)
    obs.columns = [str(name).replace("/", "_") for name in obs.columns]  # HDF5 would read a slash as a path
    var = None if names is None else pd.DataFrame(index=pd.Index(names, dtype=object))
    write_anndata(path, anndata.AnnData(X, obs=obs, var=var, obsm=None if obsm is None else {OBSM_KEY: obsm}))


def write_anndata(path: Path, cells: Any) -> None:
    anndata = require("anndata", "cells")
    cells.strings_to_categoricals()
    with writing(path), atomic(path) as new, _hdf5(new, "w") as file:
        anndata.io.write_elem(file, "/", cells)


def copy_h5ad(source: Path, path: Path, obsm: dict[str, np.ndarray], obs: pd.DataFrame | None = None) -> None:
    """A copy of an h5ad file with more entries in `obsm` and columns in `obs`. Nothing else is read or changed."""
    anndata = require("anndata", "cells")
    with require("h5py", "cells").File(source, "r") as file:
        old = is_old(file)
    added = {} if obs is None else {str(name): column.values for name, column in obs.items()}
    if old:  # which has no room for them
        cells = read_h5ad(source)
        cells.obsm.update(obsm)
        cells.obs = cells.obs.assign(**added)
        return write_anndata(path, cells)
    with writing(path), atomic(path) as new:
        shutil.copyfile(source, new)
        with _hdf5(new, "r+") as file:
            if "obsm" not in file:
                anndata.io.write_elem(file, "obsm", {})
            for key, array in obsm.items():
                anndata.io.write_elem(file["obsm"], key, array)
            for key, column in added.items():
                anndata.io.write_elem(file["obs"], key, column)
            if added:
                file["obs"].attrs["column-order"] = list(dict.fromkeys([*file["obs"].attrs["column-order"], *added]))


@contextmanager
def _hdf5(path: Path, mode: str) -> Iterator[Any]:
    """Through a file of Python's, as HDF5 crashes the process once a write of its own has failed."""
    with path.open(f"{mode[0]}+b") as raw, require("h5py", "cells").File(raw, mode) as file:
        yield file


def _plain(column: pd.Series) -> Any:
    """In a type that every version of AnnData writes."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan) if column.hasnans else np.asarray(column.to_numpy().tolist())
    codes, levels = column.astype("string").factorize()
    return pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object))


def _arrow(frame: pd.DataFrame) -> pa.Table:
    arrays = [pa.array(column.astype("string") if column.dtype == object else column) for _, column in frame.items()]
    names = (" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame.columns)
    return pa.table(arrays, names=list(names))


def _write_parquet(frames: Iterator[pd.DataFrame], path: Path) -> None:
    first = _arrow(next(frames))
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], map(_arrow, frames)):
            writer.write_table(table.cast(first.schema))


def _write_npy(arrays: Iterator[np.ndarray], path: Path) -> None:
    first = next(arrays)
    header = np.lib.format.header_data_from_array_1_0(first) | {"fortran_order": False}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)  # which leaves room for the number of rows to grow
        n_rows = 0
        for array in chain([first], arrays):
            file.write(np.ascontiguousarray(array, first.dtype).data)  # `tofile` hides a full disk
            n_rows += len(array)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (n_rows, first.shape[1])})


def _write_delimited(frames: Iterator[pd.DataFrame], path: Path, separator: str, decimal: str) -> None:
    with pa.output_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None) as file:
        for number, frame in enumerate(frames):
            for level in range(frame.columns.nlevels if number == 0 else 0):
                header = io.StringIO()
                names = _inert(pa.array(list(map(str, frame.columns.get_level_values(level))), pa.string()))
                csv.writer(header, delimiter=separator).writerow(names.to_pylist())
                file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
            table = _arrow(frame if decimal == "." else frame.map(_with_comma))
            columns = [_inert(column) for column in table.columns]
            quote = any(
                pc.any(pc.match_substring_regex(column, '[,;\t"\r\n]')).as_py()
                for column in columns
                if pa.types.is_large_string(column.type)
            )
            options = pyarrow.csv.WriteOptions(
                include_header=False, delimiter=separator, quoting_style="needed" if quote else "none"
            )
            pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), file, options)


def _with_comma(cell: Any) -> Any:
    return str(cell).replace(".", ",") if isinstance(cell, float) and not np.isnan(cell) else cell


def _inert(column: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers and lone signs need none."""
    if pa.types.is_primitive(column.type):
        return column
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        column = pa.array([None if value is None else str(value) for value in column.to_pylist()])
    column = column.cast(pa.large_string())
    formula = pc.and_not(
        pc.match_substring_regex(column, r"^'*\s*[=+\-@]"),
        pc.match_substring_regex(column, r"^[-+]([\d.,]+([eE][-+]?\d+)?)?$"),
    )
    return pc.if_else(formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)
