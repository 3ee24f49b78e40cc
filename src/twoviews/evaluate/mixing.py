"""Whether an embedding's batches mix, by each row's nearest neighbours."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from twoviews.evaluate.representation import nearest

NEIGHBOURS = 10
MOST_ROWS = 4000


class Mixing(NamedTuple):
    found: float  # the share of a row's neighbours that are from other batches
    due: float  # and that share if the batches did not differ


def mixing(features: np.ndarray, batch: np.ndarray, groups: np.ndarray | None = None) -> Mixing | None:
    """Neighbours are sought within each row's own group, since batches may rightly differ in their groups.

    `batch` and `groups` are codes. None if no group lies in several batches.
    """
    rows = np.random.default_rng(0).permutation(len(features))[:MOST_ROWS]
    group = np.zeros(len(rows), int) if groups is None else groups[rows]
    found, due = [], []
    for places in pd.Series(rows).groupby(group).indices.values():
        members = rows[places]
        own = batch[members]
        if len(np.unique(own)) > 1:
            neighbours = nearest(features[members], k=min(NEIGHBOURS, -(-len(members) // 4)))[0]
            found.append((own[neighbours] != own[:, None]).mean(1))
            due.append((len(own) - np.bincount(own)[own]) / (len(own) - 1))
    return Mixing(float(np.concatenate(found).mean()), float(np.concatenate(due).mean())) if found else None
