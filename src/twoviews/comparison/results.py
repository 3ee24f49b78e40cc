"""The table of results: a row for each feature and contrast."""

import numpy as np
import pandas as pd

from twoviews.comparison.hypothesis import OVERALL, Hypothesis
from twoviews.comparison.regression import Regression
from twoviews.comparison.statistics import Tests, q_values
from twoviews.correction.arrays import blocks, mean_of
from twoviews.design.coding import indicators

TEXTS = ["feature", "contrast", "reason"]
ABSENT = "absent from"
_CLEARLY = 3  # standard deviations


def samples_seen(X: np.ndarray, regression: Regression, hypothesis: Hypothesis) -> np.ndarray:
    """Groups × features: how many samples have a value. A quantity has one group."""
    layout = regression.model.layout
    of_groups = indicators(group_of_samples(regression, hypothesis), len(hypothesis.groups) or 1).T
    of_samples = regression.of_samples @ layout.into_units
    return np.hstack([of_groups @ (of_samples @ ~np.isnan(X[:, part]) > 0) for part in blocks(X.shape[1], len(X))])


def group_of_samples(regression: Regression, hypothesis: Hypothesis) -> np.ndarray:
    """Each sample's place in `hypothesis.groups`, or 0 for a quantity."""
    values = hypothesis.values[regression.first_row]
    return np.zeros(len(values), int) if hypothesis.is_quantity else pd.Index(hypothesis.groups).get_indexer(values)


def results_of(
    X: np.ndarray, tests: Tests, hypothesis: Hypothesis, seen: np.ndarray, sizes: np.ndarray, quality: pd.DataFrame
) -> pd.DataFrame:
    """The headline contrast comes first, and the features keep the table's order.

    `seen` is from `samples_seen`, and `sizes` counts each group's samples. `quality` has each feature's name, and the
    marks that a correction gives it.
    """
    mean = mean_of(X, hypothesis.rows)
    of_quality = quality["reason"].mask(~tests.varies & (seen.sum(axis=0) > 1), "does not vary")

    def rows(contrast: str, groups: list[int], effect: np.ndarray, margin: np.ndarray, p: np.ndarray) -> pd.DataFrame:
        names = [] if hypothesis.is_quantity else [hypothesis.groups[group] for group in groups]
        marks = _marks_of_groups(seen[groups], sizes[groups], names)
        marks["too few values to test"] = np.isnan(p) & (seen[groups] > 0).all(axis=0) & tests.varies
        reason = _reasons(marks, of_quality)
        columns = {
            "feature": quality["feature"],
            "contrast": contrast,
            "effect": effect,
            "low": effect - margin,
            "high": effect + margin,
            "p": p,
            "q": q_values(p),
            "mean": mean,
            "samples": seen[groups].sum(axis=0).astype(int),
            "qc_spread": quality["qc_spread_after"],
            "d_ratio": quality["d_ratio"],
            "unreliable": reason != "",
            "reason": reason,
        }
        return pd.DataFrame(columns)

    frames = []
    if hypothesis.headline == OVERALL:
        nothing = np.full(len(mean), np.nan)
        frames.append(rows(OVERALL, list(range(len(seen))), nothing, nothing, tests.overall))
    effects, margins = tests.effect / hypothesis.unit, tests.margin / hypothesis.unit
    for column, contrast in enumerate(hypothesis.contrasts):
        groups = [0] if hypothesis.is_quantity else [0, column + 1]
        frames.append(rows(contrast, groups, effects[:, column], margins[:, column], tests.p[:, column]))
    return pd.concat(frames, ignore_index=True)


def _marks_of_groups(seen: np.ndarray, sizes: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
    """Masks of the features that a group's missing cells put in doubt, by the reason. `seen` is groups × features.

    What is missing is mostly low. So where a group lacks more values than the others, its mean is too high.
    """
    share = seen.sum(axis=0) / sizes.sum()
    marks = {}
    for name, count, size in zip(names, seen, sizes, strict=False):
        by_chance = np.sqrt(size * share * (1 - share) * (1 - size / sizes.sum()))
        marks[f"{ABSENT} {name}"] = count == 0
        marks[f"one value in {name}"] = (count == 1) & (size > 1)
        marks[f"missing more often in {name}"] = (count > 1) & (size * share - count > _CLEARLY * by_chance)
    return marks


def _reasons(marks: dict[str, np.ndarray], others: pd.Series) -> np.ndarray:
    """For each feature, the names of its marks and then its other reasons. Empty text if there is none."""
    names, marked = np.array(list(marks), object), np.array(list(marks.values())).T
    reasons = [filter(None, [*names[own], other]) for own, other in zip(marked, others, strict=True)]
    return np.array(["; ".join(each) for each in reasons], object)
