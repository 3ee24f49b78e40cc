"""The effects of the protected columns, which the steps that mix features must leave alone."""

import numpy as np

from twoviews.correction.arrays import blocks, discoveries, f_test, squares, whitener, within
from twoviews.design import Design


def centred_columns(design: Design) -> np.ndarray:
    """The protected columns about their mean over the study rows, and 0 in all other rows."""
    columns = design.protected_columns
    return (columns - columns[design.study].mean(axis=0)) * design.study[:, None]


def regression(Y: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Over the study rows: the protected columns' effects, columns × features, and each feature's p-value."""
    rows = design.study
    count = rows.sum()
    columns = centred_columns(design)[rows]
    basis = whitener(columns)
    rank = basis.shape[1]
    effects = np.zeros((columns.shape[1], Y.shape[1]))
    p = np.ones(Y.shape[1])
    if not rank:
        return effects, p
    for part in blocks(Y.shape[1], len(Y)):
        deviations, freedom = within(Y[rows, part], np.zeros(count, int))
        along = basis.T @ (columns.T @ deviations)
        effects[:, part] = basis @ along * count / (freedom + 1)  # a missing cell counted as a deviation of 0
        p[part] = f_test(squares(along), rank, squares(deviations) - squares(along), count - 1 - rank)
    return effects, p


def clear_effects(Y: np.ndarray, design: Design) -> np.ndarray:
    """The effects where they are significant, and 0 elsewhere.

    These are set aside, so that they are neither shrunk nor spread to other features. To set aside a chance
    difference too, while the noise around it falls, would turn it into a false hit.
    """
    effects, p = regression(Y, design)
    return effects * discoveries(p, 0.05)
