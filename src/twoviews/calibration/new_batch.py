"""The error in a batch that the calibration has not met, from fits that each lack some of its batches."""

import numpy as np

from twoviews.calibration.candidates import Candidate
from twoviews.calibration.kernels import Space
from twoviews.calibration.pool import average
from twoviews.calibration.search import Search, squared
from twoviews.calibration.stack import RIDGES, Stack
from twoviews.calibration.targets import FEWEST_ITEMS
from twoviews.calibration.uncertainty import Estimates
from twoviews.design.folds import turns

_FOLDS = 5
_SETTINGS = 4  # the heaviest, which stand for the whole average


def in_new_batches(search: Search, candidates: list[Candidate]) -> tuple[np.ndarray, Estimates] | None:
    """Positions of rows with a reference value, and their estimates by fits that lack their batch and their item.

    The settings and their weights are those of the whole search. None if no batch can be spared.
    """
    rows = search.rows
    known = ~np.isnan(search.y[:, 0])
    fold = turns(rows.batch.astype(np.uint64), rows.seed) % _FOLDS
    splits = []
    for held in np.unique(fold[known]):
        if len(np.unique(rows.item[known & (fold != held)])) >= FEWEST_ITEMS:
            stack = Stack.of(rows, search.fitted, np.flatnonzero(fold != held))
            splits.append((stack, np.flatnonzero(known & (fold == held))))
    if not splits:
        return None

    predicted, weights, leverages = [], [], []
    for setting, models in list(search.by_setting().items())[:_SETTINGS]:
        pretreated = candidates[setting.kernel.pretreatment].pretreatment.transform_chunk(rows.with_views)
        space = Space(setting.kernel, pretreated, rows.landmarks, rows.spectra)
        results = [stack.fit(space, setting.strength).held_out(asked) for stack, asked in splits]
        values = np.concatenate([values for values, _ in results])
        leverage = np.concatenate([leverage for _, leverage in results])
        for model, weight in models:
            ridge = np.searchsorted(RIDGES, model.ridge)
            predicted.append(squared(values[:, ridge, 1:]) if model.rooted else values[:, ridge, : search.y.shape[1]])
            leverages.append(leverage[:, ridge])
            weights.append(weight)

    shares = np.array(weights) / sum(weights)
    scores, variance = average(np.stack(predicted, axis=1), shares)
    return np.concatenate([asked for _, asked in splits]), Estimates(scores, variance, leverages[shares.argmax()])
