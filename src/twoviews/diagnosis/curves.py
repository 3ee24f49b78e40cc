"""Held-out curves against the alignment α, and what can be read from them."""

from dataclasses import dataclass

import numpy as np

from twoviews.linear.held_out import HeldOut
from twoviews.linear.problem import JOINT, RECONSTRUCTION

# Reconstruction adds α² Γ to the data's own covariance, so a small α does nothing there.
GRIDS = {JOINT: [0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100], RECONSTRUCTION: [0, 0.3, 1, 3, 10, 30, 100, 1000]}


@dataclass(frozen=True)
class Curve:
    """One method at one shrinkage. `nuisance` and `kept` have a row for each α and a column for each fold."""

    shrinkage: float
    alphas: np.ndarray
    nuisance: np.ndarray
    kept: np.ndarray


def trace(held_out: HeldOut, method: str, shrinkage: float) -> Curve:
    scores = [held_out.scores(method, alpha, shrinkage) for alpha in GRIDS[method]]
    nuisance, kept = (np.array([[getattr(s, name) for s in row] for row in scores]) for name in ("nuisance", "kept"))
    return Curve(shrinkage, np.array(GRIDS[method], dtype=float), nuisance, kept)


def threshold(held_out: HeldOut, method: str, curve: Curve, floor: float) -> float:
    """The least α whose nuisance share is within half a direction of the floor, or infinity if there is none."""
    target, shares = floor + 1 / (2 * held_out.k), curve.nuisance.mean(axis=1)
    if not (shares <= target).any():
        return np.inf
    if (first := int(np.argmax(shares <= target))) == 0:
        return 0.0
    (low, high), (above, below) = curve.alphas[first - 1 : first + 1], shares[first - 1 : first + 1]
    for _ in range(9 if len(held_out.splits[0].train.C) <= 100 else 3):  # a step costs d³
        middle = np.sqrt(low * high) if low else high / 4
        if (share := held_out.mean("nuisance", method, middle, curve.shrinkage)) <= target:
            high, below = middle, share
        else:
            low, above = middle, share
    return float(low + (high - low) * (above - target) / (above - below))


def component_range(held_out: HeldOut, method: str, alpha: float, shrinkage: float) -> tuple[int, int]:
    """A range for k, up to the most that the folds can judge.

    One end is the number of components that are mostly signal on held-out items, and the other the number that keeps
    90% of the signal that the most keep.
    """
    shares, kept = [], []
    for split in held_out.splits:
        W = split.encoder(method, held_out.most, alpha, shrinkage)
        shares.append(split.nuisance_by_component(W))
        kept.append(split.kept_by_leading(W))
    growth = np.mean(kept, axis=0)
    ends = max(1, int((np.median(shares, axis=0) < 0.5).sum())), 1 + int(np.argmax(growth >= 0.9 * growth.max()))
    return min(ends), max(ends)
