"""Columns of the sheet that no option names, and that would change a comparison if one did."""

import re

import numpy as np
import pandas as pd

from twoviews.comparison.hypothesis import Hypothesis
from twoviews.core.findings import CAUTION, Check
from twoviews.dataset.plan import LEFT_ALONE, NOTE
from twoviews.dataset.reading import Dataset
from twoviews.dataset.sheet import numbers_in
from twoviews.dataset.suggestion import suggested_options
from twoviews.design import Design
from twoviews.design.confounding import share_explained

_COVARIATE = re.compile(r"(?i)(^|[\W_])(age|sex|gender|bmi)($|[\W_])")
_LEAST_SHARE = 0.1  # of the groups' variance that the column explains
_BEYOND_CHANCE = 6  # that share times the samples


def unnamed_checks(dataset: Dataset, design: Design, hypothesis: Hypothesis, samples: int) -> list[Check]:
    """A caution for each column that is named like a batch, an order, a covariate or an id, and goes with the groups.

    `samples` is how many the test counted.
    """
    rows, name = hypothesis.rows, hypothesis.name
    values, sheet = hypothesis.values[rows], dataset.sheet[rows]
    suggested = suggested_options(dataset, "compare")
    checks = []

    def caution(column: str, sentence: str, remedy: str, figure: float) -> None:
        checks.append(
            Check("unnamed column", CAUTION, f"The hits may be false: {sentence}.", remedy.format(column), figure)
        )

    def goes_with(levels: np.ndarray | pd.Series) -> float:
        share = share_explained(values, levels)
        return share if share > max(_LEAST_SHARE, _BEYOND_CHANCE / samples) else 0.0

    if not design.batches and (batch := suggested.get("batch_key")) and (share := goes_with(sheet[batch])):
        caution(batch, f"{name} goes with {batch}, which is not in the test", "Add --batch-key {}.", share)

    order = None if design.order is not None or checks else suggested.get("order")
    if order and (time := numbers_in(dataset.table, sheet[order])) is not None:
        quarter = np.floor(4 * pd.Series(time).groupby(design.finest[rows]).rank(pct=True) - 1e-9)
        if share := goes_with(quarter):
            caution(order, f"{name} goes with {order}, which is not in the test", "Add --order {}.", share)

    for column in () if checks else [each.name for each in dataset.plan.columns if each.role in (NOTE, LEFT_ALONE)]:
        numbers = numbers_in(dataset.table, sheet[column])
        if numbers is None or not _COVARIATE.search(column) or hypothesis.is_quantity:
            continue
        if (share := share_explained(numbers, values)) > max(_LEAST_SHARE, _BEYOND_CHANCE / samples):
            caution(column, f"{name} goes with {column}, which is not in the test", "Add --covariates {}.", share)

    item = None if hypothesis.subjects is not None else suggested_options(dataset, "fit").get("replicates")
    if item and sheet[item].notna().all():
        groups_of_items = pd.Series(values).groupby(sheet[item].to_numpy()).nunique()
        if groups_of_items.max() == 1 and len(hypothesis.groups) < len(groups_of_items) < samples:
            sentence = f"rows that share their {item} were counted as separate samples"
            caution(item, sentence, "If they are not independent, add --replicates {}.", len(groups_of_items))
    return checks
