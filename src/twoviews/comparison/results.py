"""The table of results: a row for each feature and contrast."""

import numpy as np
import pandas as pd

from twoviews.comparison.effects import Regression
from twoviews.comparison.question import OVERALL, Question
from twoviews.comparison.statistics import Tests, q_values
from twoviews.correction.arrays import blocks, mean_of
from twoviews.design.coding import indicators

TEXTS = ["feature", "contrast", "reason"]
ABSENT = "absent from"
_FEWEST_VALUES = 2  # in a group. With fewer, its spread is taken from the others alone


def samples_seen(X: np.ndarray, regression: Regression, question: Question) -> np.ndarray:
    """Groups × features: how many samples have a value. A quantity has one group."""
    layout = regression.model.layout
    of_groups = indicators(group_of_samples(regression, question), len(question.groups) or 1).T
    of_samples = regression.of_samples @ layout.into_units
    return np.hstack([of_groups @ (of_samples @ ~np.isnan(X[:, part]) > 0) for part in blocks(X.shape[1], len(X))])


def group_of_samples(regression: Regression, question: Question) -> np.ndarray:
    """Each sample's place in `question.groups`, or 0 for a quantity."""
    values = question.values[regression.model.layout.first_row[regression.first_unit]]
    return np.zeros(len(values), int) if question.is_quantity else pd.Index(question.groups).get_indexer(values)


def results_of(
    X: np.ndarray, tests: Tests, question: Question, seen: np.ndarray, quality: pd.DataFrame
) -> pd.DataFrame:
    """`seen` is from `samples_seen`. `quality` has each feature's name, and the marks that a correction gives it."""
    mean = mean_of(X, question.rows)

    def rows(contrast: str, groups: list[int], effect: np.ndarray, margin: np.ndarray, p: np.ndarray) -> pd.DataFrame:
        reason = _reasons(seen[groups], [question.groups[group] for group in groups if question.groups], p, quality)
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
    if question.headline == OVERALL:
        nothing = np.full(len(mean), np.nan)
        frames.append(rows(OVERALL, list(range(len(seen))), nothing, nothing, tests.overall))
    effects, margins = tests.effect / question.unit, tests.margin / question.unit
    for column, contrast in enumerate(question.contrasts):
        groups = [0] if question.is_quantity else [0, column + 1]
        frames.append(rows(contrast, groups, effects[:, column], margins[:, column], tests.p[:, column]))
    return pd.concat(frames, ignore_index=True)


def _reasons(seen: np.ndarray, groups: list[str], p: np.ndarray, quality: pd.DataFrame) -> np.ndarray:
    """Why each feature's result should be doubted, or is lacking. Empty text if there is no reason."""
    marks = {}
    for group, count in zip(groups, seen, strict=False):
        marks[f"{ABSENT} {group}"] = count == 0
        marks[f"one value in {group}"] = (count > 0) & (count < _FEWEST_VALUES)
    constant = quality["reason"].str.contains("does not vary").to_numpy(bool)
    marks["too few values to test"] = np.isnan(p) & (seen > 0).all(axis=0) & ~constant
    names, marked = np.array(list(marks), object), np.array(list(marks.values())).T
    reasons = [filter(None, [*names[own], other]) for own, other in zip(marked, quality["reason"], strict=True)]
    return np.array(["; ".join(each) for each in reasons], object)
