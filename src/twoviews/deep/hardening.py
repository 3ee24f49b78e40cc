"""A joint embedding that keeps every feature, along the network's own axes."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from twoviews.core.storage import Storable
from twoviews.deep.sheet import batch_weights
from twoviews.design import Design

SHRINKAGE = 0.3  # of a feature's mean variance: a direction with that much nuisance keeps half of its variance


class Hardening(Storable, BaseEstimator):
    """z = (I + Γ / λ)^(−1/2) (x − mean), where Γ is the covariance of the nuisance and λ is the shrinkage.

    Distances are those of a `JointEmbedding` with as many components as features. A direction without nuisance stays
    as it is, so the many weak ones on which a classifier draws are neither cut off nor turned into axes of their own.
    """

    def __init__(self, shrinkage: float = SHRINKAGE) -> None:
        self.shrinkage = shrinkage

    def fit(self, views: np.ndarray, design: Design, batch_means: bool) -> Self:
        """`views` is views × images × features, with the images themselves first.

        The nuisance is what differs between the views of an item, and if asked between the means of the batches.
        """
        plain, rows = views[0], pd.DataFrame(np.concatenate(list(views)), dtype=float)
        within = rows - rows.groupby(np.tile(design.items, len(views))).transform("mean")
        degrees_of_freedom = len(rows) - (design.items.max() + 1)
        roots = [within.to_numpy() / np.sqrt(max(degrees_of_freedom, 1))]  # Γ is the sum of their squares
        self.mean_ = plain.mean(0)
        if batch_means:
            shares = np.bincount(design.finest) / len(plain)
            roots.append(np.sqrt(shares)[:, None] * (batch_weights(design) @ plain - self.mean_))
        root = np.concatenate(roots)
        if len(root) > root.shape[1]:
            root = np.asarray(np.linalg.qr(root, mode="r"))  # the same squares, in fewer rows
        _, spreads, directions = np.linalg.svd(root, full_matrices=False)
        floor = max(self.shrinkage * float(plain.var(0).mean()), 1e-30)
        self.directions_ = directions.astype(np.float32)
        self.scales_ = np.sqrt(floor / (floor + spreads**2)).astype(np.float32)
        return self

    def transform(self, features: np.ndarray) -> np.ndarray:
        centred = features - self.mean_
        return centred - (centred @ self.directions_.T * (1 - self.scales_)) @ self.directions_
