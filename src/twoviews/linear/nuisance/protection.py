"""What a source of nuisance must leave alone: `protect`, the groups or quantities that are the object of study."""

from typing import Any

import numpy as np
import pandas as pd

from twoviews.design.kinds import Kind, kind_of
from twoviews.linear.keys import RowKeys, column, hash_ids

_CLASSES = 6  # into which a quantity is cut


def protected_keys(given: dict[str, Any], n_rows: int, complete: bool) -> dict[str, np.ndarray]:
    """A key for each combination of protected values. A blank is one more value."""
    if (values := given["protect"]) is None:
        return {}
    columns = [each for _, each in pd.DataFrame(values).items()] if getattr(values, "ndim", 1) == 2 else [values]
    keys = np.zeros(n_rows, np.uint64)
    for each in (column(each, "protect", n_rows) for each in columns):
        if complete and each.dtype.kind == "f" and each.nunique() > _CLASSES and kind_of(each) is Kind.QUANTITY:
            each = pd.qcut(each, _CLASSES, labels=False, duplicates="drop")
        keys = joined(keys, hash_ids(each, "protect", n_rows)[0])
    return {"protect": keys}


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(first) * np.uint64(3) + pd.util.hash_array(second)


def kinds(design: RowKeys) -> np.ndarray:
    """Rows of one kind are alike but for nuisance: they share their protected values, and are QCs or are not."""
    keys = design.columns.get("protect", np.zeros(len(design.number), np.uint64))
    return joined(keys, design.columns["qc"].astype(np.uint64)) if "qc" in design.columns else keys


def explained_beyond(M: np.ndarray, size: np.ndarray, kind: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """W P M, where P projects on what the columns add to the kinds' own means, in the metric W = diag(size)."""
    kind = np.unique(kind, return_inverse=True)[1]
    sums = np.zeros((kind.max() + 1, columns.shape[1]))
    np.add.at(sums, kind, size[:, None] * columns)
    root = np.sqrt(size)[:, None]
    U, singular, _ = np.linalg.svd(root * (columns - (sums / np.bincount(kind, size)[:, None])[kind]), False)
    basis = root * U[:, singular > 1e-8 * np.sqrt(size.sum())]
    return basis @ (basis.T @ M)
