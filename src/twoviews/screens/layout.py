"""Whether the controls' place on the plates can pass for an effect of all treatments."""

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from twoviews.screens.experiment import Experiment

CHANCE = 0.001


def controls_lie_apart(wells: pd.Series, control: np.ndarray) -> bool:
    """Whether all controls lie on the edge of the used wells, or in columns or rows that hold no treatment.

    The wells are named like B7. The edge does not count if all treatments lie on it too.
    """
    if control.all() or not control.any():
        return False
    letters = wells.str.rstrip("0123456789").str.rjust(2)  # so that Z comes before AA
    row = pd.factorize(letters, sort=True)[0]
    column = wells.str.extract(r"(\d+)", expand=False).astype(int).to_numpy()
    edge = np.isin(row, [row.min(), row.max()]) | np.isin(column, [column.min(), column.max()])
    if edge[control].all() and not edge[~control].all():
        return True
    return any(not np.isin(line[control], line[~control]).any() for line in (column, row))


def common_shift(Z: np.ndarray, experiment: Experiment) -> float:
    """The chance that a treated well lies beyond a control, along the direction from the controls to all treatments.

    Half of the items give the direction for the other half. It is 0.5 where the shift could be chance.
    """
    control, half = experiment.control, experiment.folds(2, seed=0) == 0
    along = np.empty(len(Z))
    for held in (half, ~half):
        controls, treated = Z[~held & control], Z[~held & ~control]
        if not len(controls) or not len(treated):
            return 0.5
        direction = treated.mean(axis=0) - controls.mean(axis=0)
        along[held] = Z[held] @ direction / max(float(np.linalg.norm(direction)), 1e-30)
    test = mannwhitneyu(along[~control], along[control], alternative="greater")
    return float(test.statistic / control.sum() / (~control).sum()) if test.pvalue < CHANCE else 0.5
