"""What `calibrate` reads of the design from the table itself, and the doubts that the design leaves."""

from dataclasses import replace

import numpy as np
import pandas as pd

from twoviews.calibration.targets import FEWEST_ITEMS, Target
from twoviews.core.errors import warn
from twoviews.core.progress import note
from twoviews.dataset.sheet import files_are_batches, ids_across_files, replicate_columns, sample_names
from twoviews.design.confounding import PARTLY, share_explained
from twoviews.jobs.calibrate_options import CalibrateOptions
from twoviews.tables import Table
from twoviews.tables.columns import find_column
from twoviews.tables.several import FILE

_MOST_REPLICATES = 50


def with_design(table: Table, options: CalibrateOptions, several: bool) -> CalibrateOptions:
    """Files of several rows are batches, and an id that recurs in them names an item, unless the options say more."""
    others, targets = table.others, [find_column(str(name), table.others.columns) for name in options.target]
    if not several or not files_are_batches(others):
        return options
    if not options.batch_key:
        note(f"Each file is taken for an instrument, as with --batch-key {FILE}.")
        options = replace(options, batch_key=(FILE,))
    if not replicate_columns(options, others) and (first := ids_across_files(others, targets)):
        note(f"Rows with the same id in the column {first!r} are taken for one sample, as with --replicates.")
        options = replace(options, replicates=(first,))
    return options


def evident_replicates(X: np.ndarray, targets: list[Target]) -> np.ndarray | None:
    """Ids from equal reference values, if such rows tend to follow each other or to be each other's nearest.

    Should they be different samples after all, little is lost: their difference is no signal either.
    """
    if all(each.classes for each in targets):
        return None
    known = np.flatnonzero(np.any([each.known for each in targets if not each.classes], axis=0))
    values = pd.DataFrame(np.hstack([each.y[known] for each in targets]))
    ids = values.groupby(list(values), dropna=False).ngroup().to_numpy()
    sizes = np.bincount(ids)
    if not FEWEST_ITEMS <= len(sizes) <= 0.8 * len(ids) or sizes.max() > _MOST_REPLICATES:
        return None
    Z = X[known, :: 1 + X.shape[1] // 200]
    Z, asked = (Z - Z.mean(axis=0)) / np.where(np.ptp(Z, axis=0) > 0, Z.std(axis=0), 1), np.arange(len(Z))
    asked = asked[:: 1 + len(Z) // 100]
    distances = (Z**2).sum(axis=1) - 2 * Z[asked] @ Z.T
    distances[np.arange(len(asked)), asked] = np.inf
    if max(np.mean(ids[1:] == ids[:-1]), np.mean(ids[distances.argmin(axis=1)] == ids[asked])) < 0.4:
        return None
    found = len(sizes) + np.arange(len(X))
    found[known] = ids
    return found


def undeclared_replicates(others: pd.DataFrame, targets: list[Target]) -> list[str]:
    """Replicates on both sides of a split make the error look small."""
    for target in targets:
        values = pd.Series(target.y @ np.arange(1, target.y.shape[1] + 1))[target.known]
        for name, column in others[target.known].items():
            groups = values.groupby(column.to_numpy(object, na_value=None)).nunique()
            if max(10, 2 * target.y.shape[1]) <= len(groups) < 0.98 * column.count() and groups.max() == 1:
                warn(
                    doubt := f"Rows with the same {name} have the same {target.name}. If they measure one sample, add "
                    "--replicates with that column: without it, the errors given here are too small."
                )
                return [doubt]
    return []


def confounded(targets: list[Target], batch: np.ndarray) -> list[str]:
    """A model can score well by telling the batches apart."""
    found = []
    for target in targets if batch.any() else ():
        y = target.y[target.known]
        share = share_explained(y.argmax(axis=1) if target.classes else y[:, 0], batch[target.known])
        if share >= PARTLY:
            found.append(
                f"The batches explain {share:.0%} of {target.name}, so the model may rest on their differences, and "
                "fail in a new batch. Measure like samples in each."
            )
    return found


def item_names(table: Table, ids: pd.Series | None, options: CalibrateOptions) -> np.ndarray:
    if ids is None:
        return np.array(sample_names(table.others, [*options.target, *options.batch_key]), object)
    numbers = pd.Series([f"row {i + 1}" for i in range(len(table))], ids.index, "string")
    return ids.astype("string").str.removesuffix(".0").fillna(numbers).to_numpy(object)
