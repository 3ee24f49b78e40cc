"""Single cells: an AnnData, its h5ad file, and Cell Ranger's matrices."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy

from twoviews.core.errors import InputError, listing, near_misses, require
from twoviews.core.progress import note
from twoviews.tables._matrices import MatrixReader, in_memory
from twoviews.tables._source import Chunk, Layout, check_shape, check_whole, parsing


def is_old(file: Any) -> bool:
    """Whether this open h5ad file is from before anndata 0.7."""
    return "encoding-type" not in file["obs"].attrs


def read_h5ad(path: Path) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about an old format, or repeated names
        return require("anndata", "cells").read_h5ad(path)


def open_h5ad(path: Path, layout: Layout) -> MatrixReader:
    anndata, h5py = require("anndata", "cells"), require("h5py", "cells")
    _refuse_transpose(path, layout)
    with parsing(path, "h5ad"), h5py.File(path, "r") as file:
        if is_old(file):
            check_whole(f"{path}, being in the format of before 2020,", path.stat().st_size)
            return open_anndata(path, read_h5ad(path), layout)
        known = {"raw": "raw/X"} | {name: f"layers/{name}" for name in file.get("layers", ())} | {"X": "X"}
        known = {name: key for name, key in known.items() if key in file}
        if (layer := layout.sheet or "X") not in known:
            raise InputError(f"{path} has no matrix {layer!r}; choose one with --layer. {near_misses(layer, known)}")
        key = known[layer]
        stored = file[key]
        dense = isinstance(stored, h5py.Dataset)
        check_shape(path, *(stored.shape if dense else stored.attrs["shape"]))
        others = _with_row_names(anndata.io.read_elem(file["obs"]))
        names = list(anndata.io.read_elem(file["raw/var" if key == "raw/X" else "var"]).index.astype(str))
        n_values = int((stored if dense else stored["data"]).size)
        if stored.attrs.get("encoding-type") == "csc_matrix":
            check_whole(f"{path}, being stored by columns,", 12 * n_values)
            return in_memory(path, anndata.io.read_elem(stored), names, others)

    def rows(span: slice) -> Chunk:
        with h5py.File(path, "r") as file:
            return (file[key] if dense else anndata.io.sparse_dataset(file[key]))[span]

    return MatrixReader(path, rows, names, others, n_values)


def open_cell_ranger(path: Path, layout: Layout) -> MatrixReader:
    """The gene expression in a matrix folder, in one matrix of a folder, or in an .h5 file."""
    _refuse_transpose(path, layout)
    matrices = sorted(path.glob("[!.]*matrix.mtx*")) + sorted(path.glob("matrix.mtx*")) if path.is_dir() else [path]
    if len({file.name.removesuffix(".gz") for file in matrices}) != 1:
        raise InputError(f"{path} holds several matrices: {listing(file.name for file in matrices)}. Give those files.")
    check_whole(path, (1 if matrices[0].suffix == ".mtx" else 4) * matrices[0].stat().st_size)  # once unpacked
    with parsing(path, "Cell Ranger's output"), warnings.catch_warnings(action="ignore"):  # about repeated gene names
        X, barcodes, genes, kinds = _read_h5(path) if path.suffix.lower() == ".h5" else _read_mtx(matrices[0])
    expressed = np.asarray(kinds == "Gene Expression")
    if expressed.any() and not expressed.all():
        note(f"{(~expressed).sum():,} rows of {path} are left out: {listing(kinds[~expressed].unique())}.")
        X, genes = X.tocsr()[:, expressed], genes[expressed]
    return in_memory(path, X.astype(np.float32), list(genes), pd.DataFrame({"cell": list(barcodes)}))


def _read_h5(path: Path) -> tuple[Any, Any, Any, pd.Series]:
    scanpy, anndata = require("scanpy", "cells"), require("anndata", "cells")
    with require("h5py", "cells").File(path, "r") as file:
        genomes = [name for name in file if f"{name}/barcodes" in file]
    if not genomes:
        raise InputError(
            f"{path} is an HDF5 file, but holds no matrix of Cell Ranger's. If it is an AnnData, name it .h5ad."
        )
    parts = [scanpy.read_10x_h5(path, genome=None if name == "matrix" else name, gex_only=False) for name in genomes]
    cells = parts[0] if len(parts) == 1 else anndata.concat(parts, axis=1, join="outer")
    return cells.X, cells.obs_names, cells.var_names, cells.var.reindex(columns=["feature_types"])["feature_types"]


def _read_mtx(matrix: Path) -> tuple[Any, Any, Any, pd.Series]:
    """Its lists lie beside it, under the same prefix, each plain or gzipped."""
    prefix = matrix.name.rpartition("matrix.mtx")[0]

    def listed(*kinds: str) -> pd.DataFrame:
        files = [matrix.with_name(f"{prefix}{kind}.tsv{end}") for kind in kinds for end in ("", ".gz")]
        if (file := next(filter(Path.exists, files), None)) is None:
            raise InputError(
                f"{matrix} needs {files[0].name} beside it, plain or gzipped, to name its rows and columns."
            )
        return pd.read_csv(file, sep="\t", header=None, dtype=str, keep_default_na=False)

    barcodes, genes, X = listed("barcodes"), listed("features", "genes"), scipy.io.mmread(matrix).T
    if X.shape != (len(barcodes), len(genes)):
        raise InputError(
            f"{matrix} has {X.shape[0]:,} cells and {X.shape[1]:,} genes, but its lists name {len(barcodes):,} and "
            f"{len(genes):,}. Copy the three files of one matrix again."
        )
    return X, barcodes[0], genes[min(1, genes.shape[1] - 1)], genes.reindex(columns=[2])[2]


def layer_names(cells: Any) -> list[str]:
    return [name for name in cells.layers if name is not None]  # under None, anndata 0.14 lists X


def open_anndata(path: Path, cells: Any, layout: Layout) -> MatrixReader:
    _refuse_transpose(path, layout)
    layer, holder = layout.sheet or "X", cells
    if layer == "raw" and layer not in cells.layers and cells.raw is not None:
        layer, holder = "X", cells.raw
    if (X := holder.X if layer == "X" else cells.layers.get(layer)) is None:
        raise InputError(
            f"This needs the layer {layer!r}, which this AnnData lacks. {near_misses(layer, layer_names(cells))}"
        )
    return in_memory(path, X, list(holder.var_names.astype(str)), _with_row_names(cells.obs))


def _with_row_names(obs: pd.DataFrame) -> pd.DataFrame:
    name = obs.index.name or "cell"
    return obs.reset_index(names=f"{name}_name" if name in obs else name)


def _refuse_transpose(path: Path, layout: Layout) -> None:
    if layout.transpose:
        raise InputError(f"The format of {path} says which axis is the cells. Leave out --transpose.")
