"""The accuracy of a linear probe and of nearest neighbours on rows that they never saw: whole batches, if any."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError
from twoviews.design import Design
from twoviews.design.coding import as_text
from twoviews.evaluate.representation import knn_predict, linear_probe, voters

FOLDS = 5
MOST_BATCH_FOLDS = 10  # more batches are held out several at a time
CLASSIFIERS = ("linear", "knn")

Fold = tuple[np.ndarray, np.ndarray]  # masks of the rows to fit, and of those to score


@dataclass(frozen=True)
class Protocol:
    """Which rows a classifier is fitted on, and which it is scored on."""

    name: str
    folds: list[Fold]
    batch: np.ndarray | None = None  # each row's, by name, if whole batches are held out
    retrieval: bool = False  # the classes are the items, so a row is right if it finds its item's other rows

    @property
    def fitted(self) -> np.ndarray:
        return np.any([train for train, _ in self.folds], axis=0)

    @property
    def scored(self) -> np.ndarray:
        return np.any([test for _, test in self.folds], axis=0)

    def mean(self, values: np.ndarray) -> float:
        """Of one value for each row, over the scored rows. Held-out batches count equally, whatever their size."""
        return float(np.mean(list(self.by_batch(values).values()) or values[self.scored]))

    def error(self, values: np.ndarray) -> float:
        """The standard error of `mean`, for other rows of the same batches."""
        deviations = values[self.scored] - self.mean(values)
        return float(np.linalg.norm(self._weights() * deviations))

    def by_batch(self, values: np.ndarray) -> dict[str, float]:
        if self.batch is None:
            return {}
        means = pd.Series(values[self.scored], dtype=float).groupby(self.batch[self.scored]).mean()
        return {str(name): float(mean) for name, mean in means.items()}

    def _weights(self) -> np.ndarray:
        scored = self.scored
        batch = np.zeros(scored.sum(), int) if self.batch is None else pd.factorize(self.batch[scored])[0]
        return 1 / (np.bincount(batch)[batch] * (batch.max() + 1))


def choose_protocol(design: Design, labels: np.ndarray, testing: np.ndarray | None = None) -> Protocol:
    """Hold out each batch, or else the test split, or else five folds. An item's rows are never on both sides.

    `labels` are codes, with −1 for none. `testing` is a mask of the test split, if there is one.
    """
    known = labels >= 0
    testing = np.zeros(len(labels), bool) if testing is None else testing & known
    items = pd.Series(design.items[known])
    retrieval = items.duplicated().any() and items.groupby(labels[known]).nunique().max() == 1
    if retrieval:
        within = _other_rows_of_items(design, known, testing)
    elif testing.any():
        within = Protocol("test split", [(known & ~testing, testing)])
    else:
        within = _folds_of_items(design, known)
    if len(np.unique(design.finest[known])) < 2:
        return within

    items_span_batches = pd.Series(design.finest[known]).groupby(items).nunique().max() > 1
    if retrieval and not items_span_batches:
        return within
    needs_both = not retrieval and (testing.any() or items_span_batches)
    fold_of_batch = replace(design, groups=design.finest).folds(MOST_BATCH_FOLDS)
    folds = [
        (train & (fold_of_batch != fold), test & (fold_of_batch == fold))
        for train, test in (within.folds if needs_both else [(known, known)])
        for fold in np.unique(fold_of_batch)
    ]
    folds = [(train, test) for train, test in folds if train.any() and test.any()]
    if not folds:
        return within
    name = "retrieval from the other batches" if retrieval else "holding out each batch"
    return Protocol(name, folds, np.asarray(as_text(design.batch), object), bool(retrieval))


def hits(
    protocol: Protocol, labels: np.ndarray, bank: np.ndarray, *queries: np.ndarray, standardize: bool = False
) -> list[dict[str, np.ndarray]]:
    """For each of `queries`, and each classifier, whether it gets each scored row right.

    The classifiers are fitted on the rows of `bank`. The queries are the same rows' features, perhaps under a noise.
    `standardize` is as for `linear_probe`.
    """
    right = [{name: np.zeros(len(labels)) for name in CLASSIFIERS} for _ in queries]
    for train, test in protocol.folds:
        known = labels[train]
        probe = linear_probe(bank[train], known, standardize=standardize) if len(set(known)) > 1 else None
        k = 1 if protocol.retrieval else voters(known)
        for found, features in zip(right, queries, strict=True):
            found["linear"][test] = (probe.predict(features[test]) if probe else known[0]) == labels[test]
            found["knn"][test] = knn_predict(bank[train], known, features[test], k=k) == labels[test]
    return right


def commonest_hits(protocol: Protocol, labels: np.ndarray) -> np.ndarray:
    """Whether each row is of the class that does best as the guess for all."""
    scored = protocol.scored
    return (labels == np.bincount(labels[scored], protocol._weights()).argmax()).astype(float)


def _folds_of_items(design: Design, known: np.ndarray) -> Protocol:
    items = pd.Series(design.items[known])
    if (count := items.nunique()) < 4:
        raise InputError(f"Without a test split, scoring needs at least 4 labelled items, and there are {count}.")
    ids = None if design.item is None else pd.Series(design.item)[known]
    fold = np.full(len(known), -1)
    fold[known] = Design(design.role[known], item=ids).folds(FOLDS)
    folds = [(known & (fold != each), fold == each) for each in np.unique(fold[known])]
    return Protocol(f"{len(folds)}-fold cross-validation", folds)


def _other_rows_of_items(design: Design, known: np.ndarray, testing: np.ndarray) -> Protocol:
    """Each fold holds out a share of every item's rows. A test split is used alone, if items repeat in it."""
    used = testing if pd.Series(design.items[testing]).duplicated().any() else known
    rows = pd.Series(np.flatnonzero(used)).groupby(design.items[used])
    fold = np.full(len(known), -1)
    fold[used] = np.where(rows.transform("size") > 1, rows.cumcount() % FOLDS, -1)
    folds = [(used & (fold != each), fold == each) for each in np.unique(fold[fold >= 0])]
    return Protocol("retrieval of each item's other images", folds, retrieval=True)
