"""The four datasets of the linear study: where to get them, and their principal components.

Under the data folder, `mnist/` and `fashion_mnist/` hold the training IDX files, as published or in torchvision's
layout. `kmnist/` holds `kmnist-train-imgs.npz` and `kmnist-train-labels.npz`, or else the test pair.
`singlecell/pbmc_facs_zheng2017.h5ad` holds raw counts, with `cell_type` in `obs`. The cells are scaled to the median
depth and logged, and their 50 components are scaled to the total variance of MNIST's 50.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA

from twoviews.core.errors import InputError, near_misses, warn
from twoviews.core.idx import read_idx
from twoviews.tables import read_table
from twoviews.tables.preprocess import Preprocess

COMPONENTS = 50
MNIST_VARIANCE = 2.827e6  # of its first 50 components together, with pixels on the 0–255 scale

_IDX = ("train-images-idx3-ubyte.gz", "train-images-idx3-ubyte", "train-images.idx3-ubyte")


@dataclass(frozen=True)
class Dataset:
    title: str
    folders: tuple[str, ...]  # the first folder and file are the ones that messages name
    files: tuple[str, ...]
    where: str


DATASETS = {
    "mnist": Dataset(
        "MNIST", ("mnist", "MNIST/raw"), _IDX, "with its labels from https://ossci-datasets.s3.amazonaws.com/mnist/"
    ),
    "fashion_mnist": Dataset(
        "Fashion-MNIST",
        ("fashion_mnist", "fashion-mnist", "FashionMNIST/raw"),
        _IDX,
        "with its labels from https://github.com/zalandoresearch/fashion-mnist",
    ),
    "kmnist": Dataset(
        "Kuzushiji-MNIST",
        ("kmnist", "KMNIST/raw"),
        ("kmnist-train-imgs.npz", *_IDX, "kmnist-test-imgs.npz"),
        "or kmnist-test-imgs.npz, with its labels, from http://codh.rois.ac.jp/kmnist/",
    ),
    "pbmc_facs": Dataset(
        "Blood cells",
        ("singlecell", "."),
        ("pbmc_facs_zheng2017.h5ad", "pbmc_facs.h5ad"),
        "by saving pbmc_facs of the R package at https://github.com/stephenslab/fastglmpca as cells × genes of raw "
        "counts, with the labels in obs['cell_type']",
    ),
}


def find(folder: Path, names: Sequence[str] | None = None) -> dict[str, Path]:
    """The file of each named dataset. Without names, those that are there, and a warning for each of the others."""
    found, missing = {}, []
    for name in names or DATASETS:
        if name not in DATASETS:
            raise InputError(f"There is no dataset {name!r}. {near_misses(name, DATASETS)}")
        dataset = DATASETS[name]
        places = [folder / inner / file for inner in dataset.folders for file in dataset.files]
        if path := next(filter(Path.is_file, places), None):
            found[name] = path
        else:
            missing.append(f"{name} is missing. Get {places[0]} {dataset.where}")
    if missing and (names or not found):
        raise InputError("\n".join(missing))
    for message in missing:
        warn(message)
    return found


def load(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The principal components and the one-hot labels."""
    table = read_table(path)
    X, cells = table.matrix(), path.suffix == ".h5ad"
    if cells:
        if "cell_type" not in table.others:
            raise InputError(f"{path} has no labels. Put them in obs['cell_type'].")
        X, labels = Preprocess(counts=True, n_genes=None).fit_transform(X), table.others["cell_type"]
    else:
        labels = _labels_beside(path)
    if np.shape(labels) != X.shape[:1]:
        raise InputError(f"{path} has {X.shape[0]:,} rows, but its labels have shape {np.shape(labels)}.")
    if X.shape[0] < 4 * COMPONENTS or X.shape[1] <= COMPONENTS:
        raise InputError(f"{path} has shape {X.shape}. The study needs {4 * COMPONENTS} × {COMPONENTS + 1} or more.")
    solver = "arpack" if sparse.issparse(X) else "covariance_eigh"
    Z = PCA(COMPONENTS, svd_solver=solver, random_state=0).fit_transform(X.astype(float))
    if cells:
        Z *= np.sqrt(MNIST_VARIANCE / Z.var(axis=0).sum())
    return Z, pd.get_dummies(labels).to_numpy(float)


def _labels_beside(images: Path) -> np.ndarray:
    path = images.with_name(images.name.replace("images", "labels").replace("imgs", "labels").replace("idx3", "idx1"))
    if not path.is_file():
        raise InputError(f"{path} is missing. Get it from the same place as {images.name}.")
    if path.suffix != ".npz":
        return read_idx(path)
    try:
        with path.open("rb") as file:
            (labels,) = np.load(file, allow_pickle=False).values()
    except (ValueError, EOFError, AttributeError, BadZipFile) as error:
        raise InputError(f"{path} is not an npz file of one array ({error}). Download it again.") from error
    return labels
