"""Standardising divides a feature by its batch effect too. This gives back the weight that it so loses."""

import numpy as np

from twoviews.integration.axes import Axes
from twoviews.integration.evidence import Evidence, covariance
from twoviews.integration.integrate import Integration

LEAST_LEFT = 1e-3  # of a feature's variance. One that only names the batch keeps less, which is rounding


def restandardising(axes: Axes, integration: Integration) -> np.ndarray:
    """Axes × axes, symmetric: to coordinates in which the corrected features vary alike. The noise keeps its size."""
    directions = axes.directions
    removed = covariance(axes.coordinates) - covariance(integration.corrected)
    left = axes.variances - (directions * (removed @ directions)).sum(axis=0)
    left = np.maximum(left, LEAST_LEFT * axes.variances)
    variances, rotation = np.linalg.eigh((directions * left) @ directions.T)
    scaling = (rotation / np.sqrt(variances)) @ rotation.T
    noise = Evidence.of(axes.coordinates @ scaling, integration.batches).noise
    return scaling * np.sqrt(integration.noise / noise)
