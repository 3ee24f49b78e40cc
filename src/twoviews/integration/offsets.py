"""What a run subtracts from the linear embedding of a row whose batch it knows."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from twoviews.core.storage import Storable
from twoviews.integration.axes import Axes
from twoviews.integration.batches import design_of, term_keys
from twoviews.integration.clusters import Clusters
from twoviews.integration.evidence import Evidence
from twoviews.integration.integrate import Integration
from twoviews.integration.matching import Step, moves_of
from twoviews.linear.stream import centred_product

DRIFT = 0.05  # of the variance within batches, by which a known batch's mean may differ along a typical axis


class ByBatch(Storable, BaseEstimator):
    """Offsets for the values of some columns.

    Attributes
    ----------
    columns_ : the names of the batch columns.
    keys_ : the hashed values of the terms.
    """

    columns_: list[str]
    keys_: np.ndarray

    def known(self, covariates: pd.DataFrame) -> np.ndarray:
        """The rows whose every batch column has a fitted value, though their combination may be new."""
        return np.isin(term_keys(covariates)[:, : len(self.columns_)], self.keys_).min(axis=1)

    def subtracted(self, Z: np.ndarray, covariates: pd.DataFrame, rows: Any) -> np.ndarray:
        """Z is the linear embedding of the preprocessed `rows`. A value that the fit never saw adds nothing."""
        terms = term_keys(covariates)
        _, first, group = np.unique(terms[:, -1], return_index=True, return_inverse=True)
        return self._moved(Z, rows, design_of(terms[first], self.keys_), group).astype(Z.dtype)

    def _moved(self, Z: np.ndarray, rows: Any, design: np.ndarray, group: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Moves(ByBatch):
    """The steps of the mixture.

    Attributes
    ----------
    mean_, directions_ : give a row's coordinates on the axes, along which the steps move it.
    steps_ : each as the fields of a `Step`.
    projection_ : axes × k, from a move to its embedding.
    scaling_ : axes × axes, to coordinates of variance 1 within batches.
    means_, sizes_ : each term's mean in those, and its number of sampled rows.
    """

    mean_: np.ndarray
    directions_: np.ndarray
    steps_: list[tuple[Any, ...]]
    projection_: np.ndarray
    scaling_: np.ndarray
    means_: np.ndarray
    sizes_: np.ndarray

    @classmethod
    def of(cls, columns: list[str], axes: Axes, integration: Integration, components: np.ndarray) -> Self:
        moves = cls()
        moves.columns_, moves.keys_ = columns, integration.batches.keys
        moves.mean_, moves.directions_ = axes.mean, axes.directions.astype(axes.mean.dtype)
        moves.steps_ = [tuple(step) for step in integration.steps]
        moves.projection_ = axes.directions @ components.T

        batches = integration.batches
        evidence = Evidence.of(axes.coordinates, batches)
        moves.scaling_, moves.sizes_ = evidence.rotation / np.sqrt(evidence.variances), batches.sizes @ batches.design
        sums = (batches.design.T * batches.sizes) @ (evidence.means / np.sqrt(evidence.variances))
        moves.means_ = sums / np.maximum(moves.sizes_, 1)[:, None]
        return moves

    def is_as_fitted(self, coordinates: np.ndarray, key: np.uint64) -> bool:
        """Whether these rows can be more of the batch with this key, or only share its name.

        Other proportions of its populations move its mean along a few axes, and another technical effect along most.
        """
        if key not in self.keys_:  # a new combination of known values
            return True
        term = np.searchsorted(self.keys_, key)
        gap = coordinates.mean(axis=0) @ self.scaling_ - self.means_[term]
        sampling = 1 / len(coordinates) + 1 / max(self.sizes_[term], 1)
        return bool(np.median(gap**2) <= DRIFT + 3 * sampling)

    def coordinates(self, rows: Any) -> np.ndarray:
        return centred_product(rows, self.mean_, self.directions_).astype(float)

    def along_axes(self, coordinates: np.ndarray, design: np.ndarray, group: np.ndarray) -> np.ndarray:
        return moves_of([Step(*step) for step in self.steps_], coordinates, design, group)

    def _moved(self, Z: np.ndarray, rows: Any, design: np.ndarray, group: np.ndarray) -> np.ndarray:
        return Z - self.along_axes(self.coordinates(rows), design, group) @ self.projection_


class PlateOffsets(ByBatch):
    """A screen's plates, each less a share of how far its controls lie from all controls.

    Attributes
    ----------
    shift_ : terms × k.
    share_, controls_ : that share, and the condition that picks them.
    """

    shift_: np.ndarray
    share_: float
    controls_: str

    @classmethod
    def of(cls, columns: list[str], keys: np.ndarray, shift: np.ndarray, share: float, controls: str) -> Self:
        offsets = cls()
        offsets.columns_, offsets.keys_, offsets.shift_ = columns, keys, shift
        offsets.share_, offsets.controls_ = share, controls
        return offsets

    def _moved(self, Z: np.ndarray, rows: Any, design: np.ndarray, group: np.ndarray) -> np.ndarray:
        return Z - (design @ self.shift_)[group]


class Offsets(ByBatch):
    """The matched batches of a run of format 2, which were moved within the embedding.

    Attributes
    ----------
    shift_ : terms × k, which comes off first.
    rounds_ : for each round in turn, the clusters' centres, their width, and their offsets (clusters × terms × k).
    """

    shift_: np.ndarray
    rounds_: list[tuple[np.ndarray, float, np.ndarray]]

    def _moved(self, Z: np.ndarray, rows: Any, design: np.ndarray, group: np.ndarray) -> np.ndarray:
        moved = Z - (design @ self.shift_)[group]
        for centres, width, offsets in self.rounds_:
            weights = Clusters(centres, width).weights(moved)
            for number, own in pd.Series(group).groupby(group).indices.items():
                moved[own] -= weights[own] @ offsets[:, design[number] > 0].sum(axis=1)
        return moved
