"""From sampled rows and their batches to the steps that move them, and the Γ that goes with those."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from twoviews.integration.batches import Batches
from twoviews.integration.comparable import comparable
from twoviews.integration.evidence import NEGLIGIBLE, Evidence, covariance
from twoviews.integration.matching import Step, match, moves_of
from twoviews.integration.mixture import Mixture

# Batches that differ mostly in composition, as the days of a lineage do, differ by their biology along quiet axes too.
# So as the share of their shift that is held back rises between these bounds, the rest shrinks to the least share.
HELD_BACK, LEAST = (0.45, 0.65), 0.2
ANCHORED = 0.1  # the weight of Γ where shared samples have measured the moves, which then leave little behind


@dataclass(frozen=True)
class Integration:
    """Rows are on the sample's principal axes. Without steps, nothing was moved."""

    batches: Batches  # on further sides, if some could not be compared
    steps: list[Step]
    corrected: np.ndarray
    noise: float  # the variance along an axis that means nothing
    effect: float  # the technical variance, as a share of that
    held_back: float  # the share of the squared shifts that was left in, as composition could explain it
    quiet: float  # the share of a shift that is taken out along an axis that holds only noise
    anchored: int  # how many batches share a sample with another
    doubt: float = 1.0  # the weight of Γ

    @classmethod
    def of(cls, rows: np.ndarray, batches: Batches, anchors: Batches | None, strength: float, seed: int) -> Self:
        """`anchors` has the same rows and terms as `batches`, and a side for each sample that several batches hold."""
        steps: list[Step] = []
        component = np.unique(batches.terms[:, -1], return_inverse=True)[1]  # of each group
        noise, anchored = Evidence.of(rows, batches).noise, 0
        effect = held_back = quiet = 0.0
        if anchors is not None:
            steps, effect = _anchored(rows, anchors, seed)
            component, anchored = _joined(anchors, batches)
            quiet = 1.0
        corrected = rows - moves_of(steps, rows, batches.design, batches.group)

        if anchors is None and strength <= 1:
            batches = comparable(rows, batches)
        if component.max() > 0:
            units = batches if anchors is None else _merged(batches, component)
            evidence = Evidence.of(corrected, units, strength)
            effect = max(effect, evidence.effect)
            if evidence.effect >= NEGLIGIBLE / max(strength, 1) ** 2:
                matching = match(corrected, units, evidence, strength, seed)
                held_back = matching.held_back
                share = float(np.interp(held_back, HELD_BACK, (1, LEAST)))
                own = (step._replace(share=share) for step in matching.steps)
                steps += [step if anchors is None else _for_each(step, units, batches) for step in own]
                quiet = share * matching.quiet

        if not (steps and strength):
            return cls(batches, [], rows, noise, effect, 0.0, 0.0, anchored)
        scale = min(strength, 1.0)
        steps = [step._replace(share=scale * step.share) for step in steps]
        corrected = rows - moves_of(steps, rows, batches.design, batches.group)
        doubt = 1.0 if anchors is None else ANCHORED
        return cls(batches, steps, corrected, noise, effect, held_back, scale * quiet, anchored, doubt)

    def gamma(self, rows: np.ndarray, scaling: np.ndarray | None, seed: int) -> np.ndarray:
        """The covariance of the moves of the uncorrected `rows`, plus twice that within the clusters.

        With a `scaling` (axes × axes), the clusters are sought anew in the coordinates that it gives.
        """
        moves, batches = rows - self.corrected, self.batches
        if scaling is None:
            weights = self.steps[-1].weights(self.corrected, batches.design, batches.group)
        else:
            scaled = self.corrected @ scaling
            weights = Mixture.of(scaled, moves @ scaling, batches, self.noise, seed, same=False).weights
        centres = weights.T @ self.corrected / np.maximum(weights.sum(axis=0), 1e-9)[:, None]
        within = covariance(self.corrected - weights @ centres)
        return self.doubt * (covariance(moves) + 2 * self.steps[0].share * within)


def _anchored(rows: np.ndarray, anchors: Batches, seed: int) -> tuple[list[Step], float]:
    """The steps that bring each shared sample together, and the size of that effect. All that differs is technical."""
    shared = np.bincount(anchors.side)[anchors.side[anchors.group]] > 1
    evidence = Evidence.of(rows[shared], anchors[shared], strength=np.inf)
    return match(rows[shared], anchors[shared], evidence, 1.0, seed, same_samples=True).steps, evidence.effect


def _joined(anchors: Batches, batches: Batches) -> tuple[np.ndarray, int]:
    """For each group, the set of batches that shared samples join it with; and how many batches share any."""
    finest = np.unique(batches.terms[:, -1])
    holds = np.zeros((len(finest), anchors.side.max() + 1))
    holds[np.searchsorted(finest, anchors.terms[:, -1]), anchors.side] = 1
    component = connected_components(holds @ holds.T, directed=False)[1]
    anchored = int((np.bincount(component)[component] > 1).sum())
    return component[np.searchsorted(finest, batches.terms[:, -1])], anchored


def _merged(batches: Batches, component: np.ndarray) -> Batches:
    """With each set of joined batches as one."""
    sets, sides = (pd.DataFrame(values[batches.group]) for values in (component, batches.side))
    return Batches.of(sets, sides)


def _for_each(step: Step, merged: Batches, batches: Batches) -> Step:
    """A step for sets of batches, as one that gives each batch the offsets of its set."""
    source = np.zeros((len(batches.keys), len(merged.keys)))
    source[batches.terms[batches.group, -1], merged.terms[merged.group, -1]] = 1
    offsets = np.tensordot(source, step.offsets, 1)
    return step._replace(log_proportions=source @ step.log_proportions, offsets=offsets)
