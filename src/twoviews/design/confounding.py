"""How far a column goes with the batches and the run order, so that taking those out would take it out too."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from twoviews.design.coding import codes, combined
from twoviews.design.kinds import as_quantity

PARTLY, WHOLLY = 0.3, 0.9  # two groups split 80:20 and 20:80 between two batches give 0.36
_MOST_STRETCHES, _ROWS_A_STRETCH = 20, 4  # of one batch's run
_FEWEST_LEFT = 8  # degrees of freedom beside the stretches, to say that the order explains a column
_ALL_BUT_THE_EDGES = 0.85  # of groups that were run one after another; a stretch at each change holds two


@dataclass(frozen=True)
class Confounding:
    """Shares of a column's variance, less what chance would give."""

    column: str
    batches: float
    order: float | None  # of what the batches leave; None without a run order
    lost_in_batches: bool  # some of its values fill whole batches, which no other value links to the rest
    lost_in_run: bool  # its values were run one after another

    @classmethod
    def of(cls, column: str, values: Any, batch: np.ndarray, order: np.ndarray | None) -> "Confounding":
        """`batch` holds codes. Rows in which the column is missing or empty do not count."""
        values = pd.Series(values).reset_index(drop=True)
        known = ~(values.isna() | values.isin([""])).to_numpy(bool)
        values, batch = values[known], codes(batch[known])
        if values.nunique() < 2:
            return cls(column, 0.0, None if order is None else 0.0, False, False)

        by_batches = share_explained(values, batch)
        lost_in_batches = _fills_whole_batches(values, batch)
        if order is None:
            return cls(column, by_batches, None, lost_in_batches, False)

        stretch = stretches(batch, order[known])
        left = 1 - by_batches
        by_order = max(0.0, 1 - (1 - share_explained(values, stretch)) / left) if left > 1e-9 else 0.0
        enough = len(values) - (stretch.max() + 1) >= _FEWEST_LEFT
        return cls(column, by_batches, by_order, lost_in_batches, bool(enough and by_order > _ALL_BUT_THE_EDGES))


def share_explained(values: Any, groups: Any) -> float:
    """The adjusted R² of a column on the groups. For classes, that is of their indicators together."""
    rows = pd.DataFrame({"value": pd.Series(values).array, "group": pd.Series(groups).array}).dropna()
    group = pd.factorize(rows["group"])[0]
    n_rows, n_groups = len(rows), group.max(initial=-1) + 1
    if n_groups in (0, 1, n_rows) or rows["value"].nunique() < 2:
        return 0.0
    sizes = np.bincount(group)
    quantity = as_quantity(rows["value"])
    if quantity is None:
        counts = _crossed(group, pd.factorize(rows["value"])[0])
        total = n_rows - (counts.sum(axis=0) ** 2).sum() / n_rows
        within = n_rows - (counts.power(2).sum(axis=1) / sizes).sum()
    else:
        means = np.bincount(group, quantity) / sizes
        total = quantity.var() * n_rows
        within = ((quantity - means[group]) ** 2).sum()
    unexplained = (within / (n_rows - n_groups)) / (total / (n_rows - 1))
    return float(np.clip(1 - unexplained, 0, 1))


def stretches(batch: np.ndarray, order: np.ndarray) -> np.ndarray:
    """A code for each of the equal stretches into which each batch's run is cut."""
    runs = pd.Series(order).groupby(batch)
    size = runs.transform("size").to_numpy()
    count = np.clip(size // _ROWS_A_STRETCH, 1, _MOST_STRETCHES)
    place = runs.rank().to_numpy() - 1
    return combined(batch, (place * count // size).astype(int))


def _fills_whole_batches(values: pd.Series, batch: np.ndarray) -> bool:
    """Whether some contrast of the values is one of batches too."""
    if (quantity := as_quantity(values)) is not None:
        return bool(pd.Series(quantity).groupby(batch).nunique().max() == 1)
    counts = _crossed(batch, pd.factorize(values)[0])
    meet_in_a_batch = counts.T @ counts
    return connected_components(meet_in_a_batch, directed=False)[0] > 1


def _crossed(first: np.ndarray, second: np.ndarray) -> sparse.csr_array:
    """How many rows have each pair of codes."""
    return sparse.csr_array((np.ones(len(first)), (first, second)))
