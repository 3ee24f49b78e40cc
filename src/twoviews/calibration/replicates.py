"""Replicates that have no ids, found from their equal reference values and their like rows."""

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from twoviews.calibration.rows import Rows
from twoviews.calibration.scans import repeated_scans
from twoviews.calibration.targets import FEWEST_ITEMS, Target
from twoviews.linear.distances import squared_distances

AGREEING = 0.3  # the share of rows with a repeated value whose nearest row has it too, beyond what chance gives
NEAR = 0.25  # the share of all pairs of rows that are near enough to be replicates
_MOST_REPLICATES = 50
_FEWEST_REPEATED = 3  # values. One that many samples share is a zero or a limit
_SAMPLE, _FEATURES = 300, 200  # rows and columns that are looked at


def evident_replicates(rows: Rows, targets: list[Target]) -> np.ndarray | None:
    """An id for each row, or None if equal values are no sign of replicates here, as when they are only rounded.

    Rows are one item if their values are equal and they lie near each other. Should they be different samples after
    all, little is lost: their difference is no signal either.
    """
    quantities = [target for target in targets if not target.classes]
    if not quantities:
        return _within_classes(rows, targets)
    known = np.flatnonzero(np.any([target.known for target in quantities], axis=0))
    values = pd.DataFrame(np.hstack([target.y[known] for target in targets]))
    value = values.groupby(list(values), dropna=False).ngroup().to_numpy()
    sizes = np.bincount(value)
    if not FEWEST_ITEMS <= len(sizes) <= 0.8 * len(value) or sizes.max() > _MOST_REPLICATES:
        return None
    if np.count_nonzero(sizes > 1) < _FEWEST_REPEATED:
        return None

    versions = _versions(rows, known)
    agreement, near, Z = max(((*_agreement(Z, value), Z) for Z in versions), key=lambda each: each[0])
    if agreement < AGREEING:
        return None

    ids = np.arange(len(rows))
    for members in pd.Series(value).groupby(value).indices.values():
        if len(members) == 1:
            continue
        component = connected_components(squared_distances(Z[members], Z[members]) <= near)[1]
        first_members = np.unique(component, return_index=True)[1]
        ids[known[members]] = known[members][first_members[component]]
    return ids if len(np.unique(ids[known])) < len(known) else None


def _within_classes(rows: Rows, targets: list[Target]) -> np.ndarray | None:
    """Many samples share a class, so only the rows themselves can show which are replicates."""
    known = np.flatnonzero(np.any([target.known for target in targets], axis=0))
    about = pd.DataFrame(np.column_stack([rows.batch, *(target.y for target in targets)])[known])
    cell = about.groupby(list(about), dropna=False).ngroup().to_numpy()
    sample = repeated_scans(_versions(rows, known), cell)
    if sample is None or not FEWEST_ITEMS <= sample.max() + 1 < len(known):
        return None
    ids = np.arange(len(rows))
    ids[known] = len(rows) + sample
    return ids


def _versions(rows: Rows, known: np.ndarray) -> list[np.ndarray]:
    """The rows, and for spectra their slopes: scatter can part the replicates of a spectrum, and leaves those alike."""
    thinned = rows.X[known, :: 1 + rows.X.shape[1] // _FEATURES]
    return [_standardised(each) for each in ([thinned, np.diff(thinned, axis=1)] if rows.spectra else [thinned])]


def _agreement(Z: np.ndarray, value: np.ndarray) -> tuple[float, float]:
    """How often a row's nearest has its value, less chance, and the squared distance within which rows are near."""
    repeated = np.flatnonzero(np.bincount(value)[value] > 1)
    asked = repeated[np.lexsort([Z[repeated].sum(axis=1), value[repeated]])][:: 1 + len(repeated) // _SAMPLE]
    distances = squared_distances(Z[asked], Z)
    near = np.quantile(distances, NEAR)
    distances[np.arange(len(asked)), asked] = np.inf
    offset = value[distances.argmin(axis=1)] - value[asked]
    # Like rows have like values anyway. So chance is how often the nearest row has the next value up, or down.
    return float(np.mean(offset == 0) - np.mean(np.abs(offset) == 1) / 2), float(near)


def _standardised(Z: np.ndarray) -> np.ndarray:
    return (Z - Z.mean(axis=0)) / np.where(np.ptp(Z, axis=0) > 0, Z.std(axis=0), 1)
