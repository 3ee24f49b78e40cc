"""Rows in memory with their design, and the Γ that each source of nuisance gives on any part of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from twoviews.design.coding import codes
from twoviews.design.folds import item_keys, shuffled, turns
from twoviews.linear.keys import RowKeys
from twoviews.linear.nuisance import describe
from twoviews.linear.nuisance.source import SOURCES, about_means
from twoviews.linear.stream import fingerprints

REPLICATES, CONTROLS, PLATES = "replicates", "controls", "plates"
FEWEST_ITEMS = 20  # with replicates, for those to judge anything
OVERSIZED = 10  # an item with this many times the rows of a typical one is the control


@dataclass(frozen=True)
class Experiment:
    """The *controls* are the QCs or, if there are none, an item with far more rows than the others, such as DMSO."""

    X: np.ndarray
    given: dict[str, Any]  # the keywords of an estimator's `fit`
    control: np.ndarray
    item: np.ndarray  # a key for each row. Each control is an item by itself

    @classmethod
    def of(cls, X: np.ndarray, given: dict[str, Any], control: np.ndarray) -> Self:
        item = item_keys(given.get("replicates"), len(X))
        alone = control | ~pd.Series(item).duplicated(keep=False).to_numpy()
        rank = np.argsort(np.argsort(fingerprints(X)))  # whatever the rows' order
        return cls(X, given, control, np.where(alone, shuffled(rank.astype(np.uint64), 2**41), item))

    def on(self, X: np.ndarray) -> Self:
        """The same rows, with other values."""
        return replace(self, X=X)

    @cached_property
    def batch(self) -> np.ndarray:
        return codes(self.given["batch"]) if "batch" in self.given else np.zeros(len(self.X), int)

    @cached_property
    def replicated(self) -> np.ndarray:
        return pd.Series(self.item).duplicated(keep=False).to_numpy()

    @property
    def can_judge(self) -> bool:
        return len(np.unique(self.item[self.replicated])) >= FEWEST_ITEMS

    @property
    def centre(self) -> np.ndarray:
        """Where a row without any effect lies."""
        return self.X[self.control].mean(axis=0) if self.control.any() else self.X.mean(axis=0)

    def folds(self, n_folds: int, seed: int) -> np.ndarray:
        return turns(self.item, seed) % n_folds

    # The sources

    @cached_property
    def plates_have_controls(self) -> bool:
        """Whether most rows lie in batches that can be measured by their controls."""
        n_controls = np.bincount(self.batch, self.control)
        measured = n_controls >= 2
        return bool(measured.sum() > 1 and measured[self.batch].mean() > 0.5)

    @property
    def plates_without_controls(self) -> int:
        return int((np.bincount(self.batch, self.control) == 0).sum())

    @cached_property
    def sources(self) -> list[str]:
        """A plate's own mean holds its treatments, so its controls measure it wherever they can."""
        names = [REPLICATES] if self.replicated.any() else []
        names += [CONTROLS] if self.control.any() else []
        if "batch" in self.given:
            names.append(PLATES if self.plates_have_controls else "batch")
        return names + [name for name in SOURCES if name in self.given and name not in ("replicates", "batch", "qc")]

    def gamma(self, source: str, rows: np.ndarray) -> np.ndarray:
        """One source's Γ, from the rows of this mask."""
        if source == REPLICATES:
            return _pooled(self.X[rows], self.item[rows])
        rows = rows & self.control if source in (CONTROLS, PLATES) else rows
        if source == CONTROLS:
            return _pooled(self.X[rows], self.batch[rows])
        if source == PLATES:
            means = pd.DataFrame(self.X[rows]).groupby(self.batch[rows]).mean().to_numpy()
            return _pooled(means, np.zeros(len(means), int))
        return self._as_estimators_do(source, rows)

    def gamma_as_given(self, rows: np.ndarray) -> np.ndarray:
        """The sum of the sources, as an estimator would take them."""
        return np.sum([self._as_estimators_do(name, rows) for name in SOURCES if name in self.given], axis=0)

    def is_spanned(self, source: str) -> bool:
        """Whether replicates differ by this source. A batch or a time that they share makes them look alike."""
        repeats = pd.DataFrame({"item": self.item, "batch": self.batch})[self.replicated]
        if source == PLATES and pd.Series(self.plate_set[~self.control]).value_counts(normalize=True).max() < 0.9:
            return False  # replicates share the offset of their set, and would vote to keep it
        if source in ("batch", PLATES):
            bridged = repeats["batch"][repeats.groupby("item")["batch"].transform("nunique") > 1]
            return bool(np.isin(self.batch[~self.control], bridged).mean() >= 0.9)
        if source == "order":
            order = pd.Series(np.asarray(self.given["order"], float)).rank(pct=True)[self.replicated]
            spans = order.groupby(repeats["item"]).agg(np.ptp)
            return bool(spans.median() >= 0.1)  # of the run; two rows at random are 0.3 apart
        return True

    @cached_property
    def plate_set(self) -> np.ndarray:
        """A code for each row. A *set* holds the batches that replicates link, such as the copies of one layout.

        An item on far more batches than a typical one, such as a positive control, links nothing.
        """
        item = pd.factorize(self.item)[0]
        n_batches = pd.Series(self.batch).groupby(item).nunique().to_numpy()
        typical = np.median(n_batches[np.unique(item[self.replicated])]) if self.replicated.any() else 1
        links = n_batches[item] <= 2 * typical
        shape = self.batch.max() + 1, len(n_batches)
        holds = sparse.csr_array((np.ones(links.sum()), (self.batch[links], item[links])), shape=shape)
        return connected_components(holds @ holds.T, directed=False)[1][self.batch]

    @cached_property
    def plate_offsets(self) -> np.ndarray:
        """Batches × features: how far each one's controls lie from all controls. Zero for one without any."""
        means = pd.DataFrame(self.X[self.control] - self.centre).groupby(self.batch[self.control]).mean()
        return means.reindex(range(self.batch.max() + 1), fill_value=0).to_numpy()

    def levelled(self, share: float) -> Self:
        """Less this share of each plate's offset.

        A control is levelled by the others alone, as a treated well is, or it would seem quieter than an inert one.
        """
        if not share:
            return self
        offsets = self.plate_offsets[self.batch]
        n_others = np.bincount(self.batch, self.control)[self.batch] - 1
        own = self.control & (n_others > 0)
        offsets[own] -= (self.X[own] - self.centre - offsets[own]) / n_others[own, None]
        return self.on(self.X - share * offsets)

    @cached_property
    def _keys(self) -> RowKeys:
        return describe(len(self.X), None, self.given, complete=False)

    def _as_estimators_do(self, name: str, rows: np.ndarray) -> np.ndarray:
        source, used = SOURCES[name], np.zeros(len(self.X), bool)
        used[source.rows(self._keys)] = True
        X = self.X[rows & used]
        if len(X) < 2:
            return np.zeros((self.X.shape[1],) * 2)
        X = X - X.mean(axis=0)
        return X.T @ source.weigh(X, self._keys[rows & used])


def controls_of(given: dict[str, Any], n_rows: int) -> np.ndarray:
    """The mask of the controls among all rows."""
    if "qc" in given:
        return np.asarray(given["qc"], bool)
    if "replicates" in given:
        item, ids = pd.factorize(pd.Series(given["replicates"]))
        sizes = np.bincount(item[item >= 0], minlength=1)
        if sizes.max() > 1 and sizes.max() >= OVERSIZED * np.median(sizes[sizes > 1]) and ids[sizes.argmax()] != "":
            return item == sizes.argmax()
    return np.zeros(n_rows, bool)


def _pooled(X: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The covariance within the groups."""
    if len(X) < 2:
        return np.zeros((X.shape[1],) * 2)
    within = about_means(X, groups.astype(np.uint64))
    return within.T @ within / max(len(X) - len(np.unique(groups)), 1)
