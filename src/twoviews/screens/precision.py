"""How well replicates find each other: the average precision with which a row's twins lead its list of neighbours."""

import numpy as np
import pandas as pd

from twoviews.linear.distances import squared_distances
from twoviews.screens.experiment import Experiment

MOST_ROWS = 2000  # that are ranked against each other
FEWEST_PAIRS = 100


def average_precision(Z: np.ndarray, experiment: Experiment, rows: np.ndarray) -> pd.Series:
    """For each replicated item among the rows of this mask. Z has all rows, and the controls are not ranked.

    A twin in the row's own batch shares its batch effect, so it is passed over if the row has one elsewhere.
    """
    chosen = ranked_rows(experiment, rows)
    item, batch = experiment.item[chosen], experiment.batch[chosen]
    similarity = similarities(Z, experiment, chosen)
    same = item[:, None] == item
    twins = same & (batch[:, None] != batch)
    twins = np.where(twins.any(axis=1, keepdims=True), twins, same & ~np.eye(len(item), dtype=bool))
    similarity[same & ~twins] = -np.inf

    asked = twins.any(axis=1)
    hits = np.take_along_axis(twins[asked], np.argsort(-similarity[asked], axis=1), axis=1)
    precision = hits.cumsum(axis=1) / np.arange(1, len(item) + 1)
    return pd.Series((precision * hits).sum(axis=1) / hits.sum(axis=1)).groupby(item[asked]).mean()


def likeness_within_sets(Z: np.ndarray, experiment: Experiment, rows: np.ndarray) -> float:
    """How much more alike controls are for lying, as replicates do, on two plates of one set, in standard deviations.

    It takes the controls among the rows of this mask, and is infinite if they are too few to tell.
    """
    chosen = np.flatnonzero(rows & experiment.control)[:MOST_ROWS]
    plate, plate_set = experiment.batch[chosen], experiment.plate_set[chosen]
    apart = plate_set[:, None] != plate_set
    together = ~apart & (plate[:, None] != plate)
    if min(together.sum(), apart.sum()) < FEWEST_PAIRS:
        return np.inf
    similarity = similarities(Z, experiment, chosen)
    return float((similarity[together].mean() - similarity[apart].mean()) / max(similarity[apart].std(), 1e-30))


def ranked_rows(experiment: Experiment, rows: np.ndarray) -> np.ndarray:
    """Positions of whole items that are not controls, those with replicates first."""
    positions = np.flatnonzero(rows & ~experiment.control)
    return positions[np.lexsort([experiment.item[positions], ~experiment.replicated[positions]])][:MOST_ROWS]


def similarities(Z: np.ndarray, experiment: Experiment, chosen: np.ndarray) -> np.ndarray:
    """Between the chosen rows: the cosine as seen from the controls, and without controls minus the distance²."""
    if not experiment.control.any() or Z.shape[1] == 1:
        centred = Z[chosen] - Z.mean(axis=0)
        return -squared_distances(centred, centred)
    directions = Z[chosen] - Z[experiment.control].mean(axis=0)
    directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-30)
    return directions @ directions.T
