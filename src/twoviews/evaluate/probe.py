"""How well simple models predict a label from an embedding."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeCV
from sklearn.metrics import accuracy_score, r2_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from twoviews.design.folds import item_keys, turns
from twoviews.design.kinds import as_quantity
from twoviews.evaluate.representation import linear_probe

MOST_ROWS = 10_000
MOST_CLASSES = 200
NEIGHBOURS = 15
FOLDS = 5


def _linear(Z: np.ndarray, y: np.ndarray, quantity: bool) -> Any:
    if quantity:
        return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 3, 7))).fit(Z, y)
    # Two classes have two opposite weight vectors, so half the C is the usual penalty on their difference.
    return linear_probe(Z, y, C=0.5 if len(np.unique(y)) == 2 else 1) if np.ptp(y) else DummyClassifier().fit(Z, y)


def probe_scores(Z: Any, labels: Any, groups: Any = None) -> dict[str, float]:
    """Scores of a linear probe and of nearest neighbours, cross-validated with each group's rows kept together.

    Rows without a label are left out, and at most 10,000 are used. The result is empty if the labels cannot be scored:
    one class, over 200, or fewer than two groups.
    """
    labels = pd.Series(np.asarray(labels, dtype=object))
    rows = np.flatnonzero(labels.notna() & (labels != ""))
    if len(rows) > MOST_ROWS:
        rows = np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False)
    Z, numbers = np.asarray(Z)[rows], as_quantity(labels.iloc[rows])
    quantity = numbers is not None
    y = pd.factorize(labels.iloc[rows].astype(str))[0] if numbers is None else numbers
    turn = turns(item_keys(groups, len(labels))[rows], seed=0)
    n_folds = min(FOLDS, len(np.unique(turn)))
    if n_folds < 2 or not (quantity or 0 < y.max() < MOST_CLASSES):
        return {}

    predicted = {"linear": np.empty_like(y), "neighbours": np.empty_like(y)}
    for fold in range(n_folds):
        test, train = np.flatnonzero(turn % n_folds == fold), np.flatnonzero(turn % n_folds != fold)
        nearest = (KNeighborsRegressor if quantity else KNeighborsClassifier)(min(NEIGHBOURS, 1 + len(train) // 10))
        predicted["linear"][test] = _linear(Z[train], y[train], quantity).predict(Z[test])
        predicted["neighbours"][test] = nearest.fit(Z[train], y[train]).predict(Z[test])
    metric, unit = (r2_score, "R²") if quantity else (accuracy_score, "accuracy")
    return {f"{name} {unit}": float(metric(y, guess)) for name, guess in predicted.items()}
