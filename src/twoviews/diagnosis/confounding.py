"""Whether taking out the batch effect would take out the label too."""

from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.progress import progress

PARTLY, WHOLLY = 0.3, 0.9  # two groups split 80:20 and 20:80 between two batches give 0.36


def share_between_batches(labels: Any, batch: Any) -> float:
    """The share of the label's variance that the batches explain, less what they would by chance.

    For classes, that is the variance of their indicators. Labels are a quantity if they are over 20 distinct numbers.
    """
    rows = pd.DataFrame({"label": np.asarray(labels, object), "batch": np.asarray(batch, object)}).dropna()
    sizes, numbers = rows.groupby("batch", sort=False).size(), pd.to_numeric(rows["label"], errors="coerce")
    n, n_batches = len(rows), len(sizes)
    if n_batches < 2 or n_batches == n or rows["label"].nunique() < 2:
        return 0.0
    if numbers.notna().all() and numbers.nunique() > 20:
        total = numbers.var(ddof=0) * n
        within = ((numbers - numbers.groupby(rows["batch"], sort=False).transform("mean")) ** 2).sum()
    else:
        squares = (rows.groupby(["batch", "label"], sort=False).size() ** 2).groupby("batch", sort=False).sum()
        total = n - (rows["label"].value_counts() ** 2).sum() / n
        within = n - (squares / sizes).sum()
    return max(0.0, float(1 - within / (n - n_batches) / (total / (n - 1))))


@progress("Comparing the label with the batches")
def confounding(labels: Any, batch: Any, label: str = "the label") -> tuple[str, str] | None:
    """The verdict and its first reason, if the batches tell much of the label."""
    if (share := share_between_batches(labels, batch)) < PARTLY:
        return None
    extent, loss = ("coincide", "all") if share >= WHOLLY else ("partly coincide", "part")
    return (
        f"The batches {extent} with {label}, so taking out the batch effect can take out {loss} of its effect too.",
        f"They explain {share:.0%} of {label}, and these data cannot tell the two apart. To study it, leave out the "
        "batches, or measure some samples in several of them.",
    )
