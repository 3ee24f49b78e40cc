"""Match the populations that batches share, by a mixture in which each batch has its own proportions.

A cluster's mean in a batch is its centre, plus the batch's shift, plus a local move. Nothing rewards mixing, and a
cluster that one batch holds alone says nothing of its shift. The gap between two batches within a cluster has three
parts, and only the first is taken out:

- A technical one, of variance τ² along every axis. `twoviews.integration.evidence` measures it from the batches' means.
- Composition. Where clusters run into each other they are states of one population, and a batch that holds other states
  of it is displaced along the directions in which it varies. This part is the population's own variance times a
  *caution*. That grows with the differences between the batches' proportions, and steeply with the *continuity*: the
  share of the signal that lies within populations, and not between them.
- Sampling, which falls with the number of rows.

Local moves go only as far as the gaps within clusters exceed sampling. Under a pure shift they would match noise, and
draw a rare type towards the few rows of other batches that stray into its cluster.

So distinct types in like proportions are matched fully, and a lineage that was sampled on several days is nearly left
alone. The fit starts from the batches' means, and then takes four rounds. Each clusters the rows as they then lie.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from twoviews.integration.batches import Batches
from twoviews.integration.clusters import Clusters
from twoviews.integration.evidence import Evidence
from twoviews.integration.mixture import Mixture

ROUNDS = 4
ALIKE = 0.3  # a divergence below which composition is not a credible cause of all that it could explain
LOCAL = 1.0  # the most that a local move varies along an axis, in units of the noise
UNDERSTATED = 10.0  # clusters part rows that lie apart, so the gaps within them show only a part of a local effect
# The caution is (divergence / DIVERGENCE)² × (DISTINCT + (continuity / CONTINUITY)⁶). Its constants were chosen on
# twelve labelled sets, with and without some of their types, to keep harm low and then to mix well.
DIVERGENCE, CONTINUITY, DISTINCT = 0.65, 0.4, 0.05
CONTINUUM = 0.6  # the continuity of a single lineage, beyond which the caution grows no more


class Step(NamedTuple):
    """One move of every row: its terms' offsets, averaged over the clusters that it belongs to."""

    view: np.ndarray  # axes × dimensions, in which the clusters lie
    centres: np.ndarray  # clusters × dimensions
    width: float
    log_proportions: np.ndarray  # terms × clusters
    offsets: np.ndarray  # terms × clusters × axes
    share: float = 1.0  # of this move that is applied in the end. The next step sees all of it

    def weights(self, rows: np.ndarray, design: np.ndarray, group: np.ndarray) -> np.ndarray:
        return Clusters(self.centres, self.width).weights(rows @ self.view, (design @ self.log_proportions)[group])

    def moves(self, rows: np.ndarray, design: np.ndarray, group: np.ndarray) -> np.ndarray:
        """`design` says which terms act on each group, and `group` is each row's."""
        weights, moves = self.weights(rows, design, group), np.zeros_like(rows)
        for number, own in pd.Series(group).groupby(group).indices.items():
            moves[own] = weights[own] @ self.offsets[design[number] > 0].sum(axis=0)
        return moves


@dataclass(frozen=True)
class Matching:
    """The fitted steps, which act on rows as they were given."""

    steps: list[Step]
    shift: np.ndarray  # terms × axes: the part of their moves that is the same for all clusters
    held_back: float  # the share of the squared shift that was left in, as composition could explain it
    quiet: float  # the share of a shift that is taken out along an axis that holds only noise


def match(
    rows: np.ndarray, batches: Batches, evidence: Evidence, strength: float, seed: int, same_samples: bool = False
) -> Matching:
    """Fit the moves of `rows` (rows × axes). A `strength` above 1 lowers the caution.

    With `same_samples`, the groups of a side are known to hold the same things in the same proportions.
    """
    raw = rows @ evidence.rotation
    doubt = 0.0 if same_samples else max(strength, 1.0) ** -3
    centred = Mixture.centred(raw, batches, evidence, seed)
    unlike = doubt * (centred.divergence / DIVERGENCE) ** 2
    if not same_samples:
        evidence = evidence.less_composition(min(centred.divergence / ALIKE, 1))
    # However large a shift is, populations that it leaves further apart than their noise are not the same.
    local_technical = np.minimum(evidence.technical, LOCAL * evidence.noise)
    technical = (local_technical * (batches.terms[:, -1] >= 0))[:, None, None]
    term_technical = _term_means(evidence.technical, batches)[:, None]

    shift = _first_shift(raw, batches, evidence, centred, unlike, seed)
    steps = [_shifting(shift)]
    corrected = raw - (batches.design @ shift)[batches.group]

    seen = 0.0  # the largest local variance so far: each round takes out some of what it saw
    for turn in range(ROUNDS):
        mixture = Mixture.of(corrected, raw - corrected, batches, evidence.noise, seed + turn, same_samples)
        unlike = doubt * (mixture.divergence / DIVERGENCE) ** 2
        caution = unlike * (DISTINCT + (min(mixture.continuity, CONTINUUM) / CONTINUITY) ** 6)
        composition = caution * mixture.population  # clusters × axes
        precision = 1 / (technical + (technical > 0) * composition + mixture.variance / mixture.counts[:, :, None])

        raw_means = batches.sums(mixture.weights, raw) / mixture.counts[:, :, None]
        whole = _shift(raw_means, precision, term_technical + (batches.design @ shift).var(axis=0), batches)
        reach = term_technical / (term_technical + mixture.shares @ composition / 2)
        change, shift = reach * whole - shift, reach * whole

        means = mixture.means - (batches.design @ change)[:, None]
        seen = max(seen, _local_variance(means, mixture, batches))
        local_prior = _term_means(np.minimum(local_technical, UNDERSTATED * seen), batches)
        local = _local_moves(means, mixture, precision, local_prior, composition, batches)
        offsets = change[:, None] + local
        steps.append(
            Step(mixture.view, mixture.clusters.centres, mixture.clusters.width, mixture.log_proportions, offsets)
        )
        corrected = corrected - steps[-1].moves(corrected, batches.design, batches.group)

    taken, found = (batches.sizes @ (batches.design @ each) ** 2 for each in (shift, whole))
    back = evidence.rotation.T
    steps = [step._replace(view=evidence.rotation @ step.view, offsets=step.offsets @ back) for step in steps]
    held_back = 1 - taken.sum() / max(found.sum(), 1e-300)
    return Matching(steps, shift @ back, float(held_back), float(reach.max(axis=1).mean()))


def moves_of(steps: list[Step], rows: np.ndarray, design: np.ndarray, group: np.ndarray) -> np.ndarray:
    """What the steps take from each row, in all."""
    applied = np.zeros_like(rows)
    for step in steps:
        moves = step.moves(rows, design, group)
        rows, applied = rows - moves, applied + step.share * moves
    return applied


def _first_shift(
    raw: np.ndarray, batches: Batches, evidence: Evidence, centred: Mixture, unlike: float, seed: int
) -> np.ndarray:
    """Terms × axes: the technical share of the batches' means.

    Of a very large effect, even the share that is held back can leave a batch in clusters of its own, from which no
    round could fetch it. Such a batch starts from its whole mean, if it meets the others there.
    """
    composition = unlike * evidence.composition * evidence.signal
    sampling = evidence.variances / np.maximum(2 * batches.sizes, 1e-9)[:, None]
    technical = _term_means(evidence.technical, batches)[:, None]
    shift = _shift(evidence.means[:, None], 1 / (composition + sampling)[:, None], technical, batches)
    if evidence.effect <= LOCAL:
        return shift
    moves = (batches.design @ shift)[batches.group]
    shifted = Mixture.of(raw - moves, moves, batches, evidence.noise, seed, same=True)
    stranded = centred.company(batches) > 2 * shifted.company(batches) + 0.05
    error = np.where(stranded[:, None], 0, composition) + sampling
    return _shift(evidence.means[:, None], 1 / error[:, None], technical, batches)


def _term_means(values: np.ndarray, batches: Batches) -> np.ndarray:
    """The mean, for each term, of the values of the groups that it acts on."""
    return values @ batches.design / np.maximum(batches.design.sum(axis=0), 1) + 1e-300


def _shift(means: np.ndarray, precision: np.ndarray, prior: np.ndarray, batches: Batches) -> np.ndarray:
    """Terms × axes, by weighted least squares, where every cluster has a free centre on every side.

    `means` and their `precision` are groups × clusters × axes, and `prior` is the variance of a term's shift. Only the
    batch columns have shifts. What is peculiar to a combination of them is left to the local moves.
    """
    design = batches.design.copy()
    if batches.terms.shape[1] > 1:
        design[:, batches.terms[:, -1]] = 0
    used = design.any(axis=0)
    design = design[:, used]
    prior = np.broadcast_to(prior, (len(batches.keys), means.shape[2]))[used]
    right = design.T @ (precision * (means - batches.side_means(means, precision))).sum(axis=1)
    sides = [batches.side == side for side in range(batches.side.max() + 1)]
    shift = np.zeros((len(batches.keys), means.shape[2]))
    for axis in range(means.shape[2]):
        weights = precision[:, :, axis]
        normal = design.T @ (weights.sum(axis=1)[:, None] * design) + np.diag(1 / prior[:, axis])
        for own in sides:
            held = design[own].T @ weights[own]  # terms × clusters
            normal -= held / weights[own].sum(axis=0) @ held.T
        shift[used, axis] = np.linalg.solve(normal, right[:, axis])
    return shift


def _local_variance(means: np.ndarray, mixture: Mixture, batches: Batches) -> float:
    """By how much, along an axis, the groups' `means` within a cluster vary beyond what sampling gives."""
    counts = mixture.counts[:, :, None]
    squares = (counts * (means - batches.side_means(means, counts)) ** 2).sum()
    freedom = 1 - mixture.counts / batches.side_totals(mixture.counts)
    softness = batches.counts(mixture.weights**2) / mixture.counts  # rows that count in part vary less
    sampling = mixture.variance.sum() * (freedom * softness).sum()
    return float(max(squares - sampling, 0) / max((mixture.counts * freedom).sum() * means.shape[2], 1e-300))


def _local_moves(
    means: np.ndarray,
    mixture: Mixture,
    precision: np.ndarray,
    technical: np.ndarray,
    composition: np.ndarray,
    batches: Batches,
) -> np.ndarray:
    """Terms × clusters × axes: the technical share of each gap that the shifts leave, coarse terms first."""
    local = np.zeros((len(batches.keys), *means.shape[1:]))
    counts = mixture.counts[:, :, None]
    for level in batches.levels:
        gaps = counts * (means - batches.side_means(means, precision))
        for term in np.unique(level[level >= 0]):
            own = level == term
            count = counts[own].sum(axis=0)
            share = technical[term] / (technical[term] + composition + mixture.variance / count)
            local[term] = share * gaps[own].sum(axis=0) / count
        means = means - local[level] * (level >= 0)[:, None, None]
    return local


def _shifting(shift: np.ndarray) -> Step:
    """The step that moves all rows of a term alike: it has one cluster."""
    n_terms, n_axes = shift.shape
    return Step(np.zeros((n_axes, 1)), np.zeros((1, 1)), 1.0, np.zeros((n_terms, 1)), shift[:, None])
