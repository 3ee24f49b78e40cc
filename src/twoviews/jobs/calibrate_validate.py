"""A calibration's predictions set against the reference values of new samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twoviews.calibration.figures import figures
from twoviews.calibration.targets import Target
from twoviews.calibration.validation import validate
from twoviews.core.errors import InputError, listing
from twoviews.dataset.sheet import labels_of, sample_names
from twoviews.design.folds import item_keys
from twoviews.jobs.calibrate_apply import Applied, Model
from twoviews.tables import Table, group_ids
from twoviews.tables.columns import find_column, match_columns


@dataclass(frozen=True)
class Validation:
    model: Model
    table: Table
    applied: Applied
    references: dict[str, Target]  # of the targets that the table has values of
    item: np.ndarray  # each row's key

    def figures(self, calibrated: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """For each target: of all rows, of each batch or file, and for a quantity those of ISO 12099.

        `expected` is the RMSEP or the accuracy that the run promised. `calibrated` has the targets of its summary.
        """
        results = {}
        for number, scores in enumerate(self.applied.scores):
            predictor = self.model.predictors[number]
            if (target := self.references.get(predictor.name)) is None:
                continue
            parts = self.applied.parts if len(self.applied.parts) > 1 else {}
            results[target.name] = {
                "classes": target.classes,
                **self._figures(target, scores, np.arange(len(scores))),
                "batches": {name: self._figures(target, scores, rows) for name, rows in parts.items()},
            }
            if target.classes:  # a model alone has no summary, and promises its probabilities
                promised = self.applied.frame[f"{target.name}_probability"][target.known].mean()
                results[target.name]["expected"] = calibrated.get(target.name, {}).get("accuracy", promised)
            else:
                expected = float(np.sqrt(np.mean(predictor.errors[self.applied.batch[target.known]] ** 2)))
                tests = self._tests(target, scores, expected, predictor.items)
                results[target.name] |= {"expected": expected, "iso_12099": tests}
        return results

    def names(self) -> np.ndarray:
        return np.array(sample_names(self.table.others, list(self.references)), object)

    def _figures(self, target: Target, scores: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        rows = rows[target.known[rows]]
        result = {"rows": len(rows), **figures(target.y[rows], scores[rows], bool(target.classes))}
        if len(rows) and not target.classes:
            low, high = self.applied.frame[[f"{target.name}_low", f"{target.name}_high"]].to_numpy()[rows].T
            result["coverage"] = np.mean((low <= target.y[rows, 0]) & (target.y[rows, 0] <= high))
        return result

    def _tests(self, target: Target, scores: np.ndarray, expected: float, n_calibrated: int) -> dict[str, Any]:
        """The tests need independent samples, so an item counts once, with the mean of its rows."""
        known = target.known
        means = pd.DataFrame(np.hstack([target.y, scores])[known]).groupby(self.item[known]).mean().to_numpy()
        return validate(means[:, 0], means[:, 1], expected, n_calibrated)


def references_in(table: Table, model: Model, labels: Sequence[str]) -> dict[str, Target]:
    """The table's values of the targets. `labels` are some of the targets, or for one target, its column's name."""
    names = [each.name for each in model.predictors]
    columns = dict(zip(names, match_columns(names, table.others.columns), strict=True))
    if len(labels) == 1 and len(names) == 1:
        columns = {names[0]: labels[0]}
    elif not all(chosen := match_columns(labels, names)):
        raise InputError(f"This run has the targets {listing(names)}. Give the columns those names.")
    elif chosen:
        columns = {name: column for name, column in columns.items() if name in chosen}

    references: dict[str, Target] = {}
    for predictor in model.predictors:
        if (column := columns.get(predictor.name)) is not None:
            target = Target.like(predictor.name, predictor.classes, labels_of(table, column))
            references |= {target.name: target} if target.known.any() else {}
    if not references:
        raise InputError(
            f"{table.path} has no values of {listing(columns)}. Name their column with --label, or for an update with "
            "--target, or add --metadata."
        )
    return references


def items_in(table: Table, given: Sequence[str], usual: Sequence[str]) -> np.ndarray:
    """Each row's key: by the columns `given`, or else by the `usual` ones, if the table has them."""
    columns = [find_column(name, table.others.columns) for name in given] or list(usual)
    if not columns or not all(match_columns(columns, table.others.columns)):
        return item_keys(None, len(table))
    return item_keys(group_ids(table.others, columns), len(table))
