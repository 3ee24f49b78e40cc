"""Which batches have anything in common. Any two populations can be shifted on to each other, so that comes first."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from twoviews.integration.batches import Batches
from twoviews.integration.evidence import Evidence, covariance
from twoviews.integration.mixture import Mixture
from twoviews.linear.distances import squared_distances

OVERLAP = 1.25  # the longest gap between two batches, in units of their spread, at which they still overlap
LEADING = 20  # axes, along which that spread is measured
ALIKE = 0.2, 0.8  # the bounds on the cosine that two batches' covariances must reach to show a common structure


def comparable(rows: np.ndarray, batches: Batches) -> Batches:
    """The same batches, on further sides where some have nothing in common with the others.

    Two are compared if they overlap, or vary along the same directions, or are joined in those ways through others.
    Different cell lines vary alike too, as both divide. So the less distinct the populations within the batches are,
    the more alike their variation must be. `rows` are on their principal axes.
    """
    batch = np.unique(batches.terms[:, -1], return_inverse=True)[1]
    row_batch = batch[batches.group]
    parts = [rows[row_batch == each] for each in range(batch.max() + 1)]
    means = np.array([part.mean(axis=0) for part in parts])
    covariances = np.array([covariance(part) for part in parts])
    variances = np.diagonal(covariances, axis1=1, axis2=2)

    spread = variances[:, :LEADING].sum(axis=1)
    overlap = squared_distances(means, means) <= OVERLAP**2 * np.maximum(spread, spread[:, None])
    if connected_components(overlap, directed=False)[0] == 1:
        return batches

    if rows.shape[1] > 2:  # all batches have noise in common
        covariances = covariances - np.median(variances, axis=1)[:, None, None] * np.eye(rows.shape[1])
    structure = covariances.reshape(len(parts), -1)
    structure = structure / np.maximum(np.linalg.norm(structure, axis=1, keepdims=True), 1e-300)
    evidence = Evidence.of(rows, batches)
    needed = np.clip(Mixture.centred(rows @ evidence.rotation, batches, evidence, 0).continuity, *ALIKE)
    component = connected_components(overlap | (structure @ structure.T >= needed), directed=False)[1]
    side = np.unique(batches.side * len(parts) + component[batch], return_inverse=True)[1]
    return replace(batches, side=side)
