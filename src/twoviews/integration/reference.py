"""New batches, placed on fitted rows that stay where they are."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import ortho_group
from sklearn.base import BaseEstimator
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors

from twoviews.core.storage import Storable
from twoviews.integration.batches import Batches
from twoviews.integration.clusters import Clusters
from twoviews.integration.comparable import LEADING, OVERLAP, comparable
from twoviews.integration.evidence import NEGLIGIBLE, Evidence
from twoviews.integration.matching import match, moves_of
from twoviews.linear.distances import squared_distances, squares
from twoviews.linear.stream import evenly, fingerprints

NEIGHBOURS = 15
MOST_ROWS = 20_000  # of the reference
LEARNED = 5000  # rows of the reference, and of a new batch, from which its moves are learned
MOST_CLASSES = 500
STRENGTH = 2.0  # a wrong match cannot bend the reference, so a new batch is matched with less caution than in a fit
HEEDED = 0.7  # the share of a new batch that is taken to be of known kinds
PRICE = 0.02  # of a squared shift, so that of two that fit alike the shorter wins
SHAPED = 2.0  # times closer than when turned at random that a batch must fit, for its shape to vouch for its shift
TURNS = 4
FAR = 1.6  # times the distance between the reference's own neighbours
STRANGE = 1.27  # times the usual strangeness, which about 2% of the rows of known kinds exceed

Classes = tuple[np.ndarray, np.ndarray]  # their names, and each row's code, which is −1 for none


class Reference(Storable, BaseEstimator):
    """A sample of the fitted rows.

    Attributes
    ----------
    positions_, embedding_ : which rows, and where they lie.
    sides_ : the same number for rows whose batches were corrected towards each other.
    labels_ : the classes of the columns that were named to be kept.
    """

    positions_: np.ndarray
    embedding_: np.ndarray
    sides_: np.ndarray
    labels_: dict[str, Classes]

    @staticmethod
    def chosen(n_rows: int) -> np.ndarray:
        return np.sort(np.random.default_rng(0).permutation(n_rows)[:MOST_ROWS])

    @classmethod
    def of(cls, positions: np.ndarray, Z: np.ndarray, sides: np.ndarray | None) -> Self:
        reference = cls()
        reference.positions_, reference.embedding_, reference.labels_ = positions, Z.astype(np.float32), {}
        reference.sides_ = np.zeros(len(Z), np.int16) if sides is None else sides[positions].astype(np.int16)
        return reference

    def classes(self, column: pd.Series) -> Classes | None:
        """Of a column of all fitted rows. None if it holds ids or measurements."""
        codes, names = pd.factorize(column.iloc[self.positions_].astype("string").replace("", None), sort=True)
        if 0 < len(names) <= min(MOST_CLASSES, len(codes) // 2):
            return np.asarray(names, object), codes.astype(np.int16)
        return None

    def place(self, Z: np.ndarray, left: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """One new batch's corrected rows, and whether each is of a kind that the reference lacks.

        `left` is what the embedding leaves of each row, in any orthonormal basis. A new kind of row shows there.
        None if the batch cannot be told from the populations in it. Each side of the reference still has a batch
        effect of its own, so a row goes to the nearest side that holds its population.
        """
        extent = float(self.embedding_.var(axis=0).sum())
        tries = [_placed(Z, left, self.embedding_[self.sides_ == side], extent) for side in np.unique(self.sides_)]
        if not any(tries):
            return None
        placed, novel = map(np.array, zip(*filter(None, tries), strict=True))
        best = np.lexsort((((placed - Z) ** 2).sum(axis=2), novel), axis=0)[0], np.arange(len(Z))
        return placed[best], novel[best]

    def compare(self, Z: np.ndarray, classes: Classes | None) -> pd.DataFrame:
        """Whether each corrected row is `far` from the reference, and with classes its neighbours' vote."""
        count = min(NEIGHBOURS, len(self.embedding_) - 1)
        index = NearestNeighbors(n_neighbors=count).fit(self.embedding_)
        distances, near = index.kneighbors(Z)
        usual = index.kneighbors()[0].mean(axis=1)[near].mean(axis=1)
        found = pd.DataFrame({"far": distances.mean(axis=1) > FAR * usual})
        if classes is None:
            return found
        names, codes = classes
        if (codes < 0).any():
            index = NearestNeighbors(n_neighbors=min(count, (codes >= 0).sum())).fit(self.embedding_[codes >= 0])
            near, codes = index.kneighbors(Z, return_distance=False), codes[codes >= 0]
        votes = codes[near]
        support = sum(votes == votes[:, [j]] for j in range(votes.shape[1]))
        best = np.arange(len(Z)), np.argmax(support, axis=1)  # the nearest neighbour settles a tie
        predicted = pd.Categorical.from_codes(votes[best], names)
        return found.assign(predicted=predicted, confidence=np.asarray(support)[best] / votes.shape[1])


def _placed(Z: np.ndarray, left: np.ndarray, fixed: np.ndarray, extent: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Match as in a fit, with a design under which only the new rows move. `extent` is the reference's variance."""
    fixed = fixed[evenly(np.argsort(fingerprints(fixed)), LEARNED)].astype(float)
    learned = evenly(np.argsort(fingerprints(Z)), LEARNED)
    batches = Batches.against_fixed(np.arange(len(fixed) + len(learned)) >= len(fixed))
    both = np.vstack([fixed, Z[learned]])
    evidence = Evidence.of(both, batches)
    centres = Clusters.of(fixed, seed=0).centres
    shift, partners, heeded = _likeliest_shift(fixed, Z[learned], centres, evidence)
    paired = np.r_[partners, heeded]
    if comparable(both[paired], batches[paired]).side.any():
        return None
    new, new_left = Z[learned][heeded], left[learned][heeded]
    if not (_is_short(shift, new, new_left, fixed[partners], extent) or _shape_fits(new - shift, centres)):
        return None

    placed = Z - shift
    technical = np.maximum(evidence.technical, np.mean(shift**2))
    evidence = replace(evidence, technical=technical, means=np.zeros_like(evidence.means))
    if evidence.effect >= NEGLIGIBLE:
        matching = match(np.vstack([fixed, placed[learned]]), batches, evidence, STRENGTH, seed=0)
        placed = placed - moves_of(matching.steps, placed, batches.design, np.ones(len(Z), int))
        shift = shift + matching.shift[0]
    strangeness = _strangeness(Z[learned] - shift, placed[learned], left[learned], shift, fixed)
    usual = np.clip(np.quantile(strangeness, 0.25), 1, STRANGE)  # a new batch may be noisier throughout
    novel = strangeness > STRANGE * usual
    whole = np.hstack([Z, left])
    return placed, novel[pairwise_distances_argmin(whole, whole[learned])]


def _likeliest_shift(
    fixed: np.ndarray, new: np.ndarray, centres: np.ndarray, evidence: Evidence
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shift under which the new rows lie nearest to the reference's clusters, in any proportions.

    A new batch may hold only a few of the populations, or some that the reference lacks. So the search starts from no
    shift, from the gap between the means, and from its technical part, and it heeds only the rows that fit best. Also
    returns the mask of the reference's rows in their clusters, and that of those rows.
    """
    gap, technical = evidence.means[1] - evidence.means[0], evidence.technical[1]
    share = technical / (technical + evidence.composition * evidence.signal + 1e-300)
    results = []
    for start in (0 * gap, share * gap, gap):
        shift = evidence.rotation @ start
        for _ in range(10):
            distances = squared_distances(new - shift, centres)
            cluster, least = distances.argmin(axis=1), distances.min(axis=1)
            heeded = least <= np.quantile(least, HEEDED)
            shift = (new - centres[cluster])[heeded].mean(axis=0)
        results.append((least[heeded].mean() + PRICE * shift @ shift, shift, cluster, heeded))
    _, shift, cluster, heeded = min(results, key=lambda result: result[0])
    their_clusters = np.isin(squared_distances(fixed, centres).argmin(axis=1), cluster[heeded])
    return shift, their_clusters, heeded


def _is_short(shift: np.ndarray, new: np.ndarray, left: np.ndarray, partners: np.ndarray, extent: float) -> bool:
    """Whether the new rows overlap their partners unmoved, and lie nearer to them than another kind of row would.

    A kind that the reference lacks differs mostly along what the embedding leaves, and by about as much as the
    reference's own kinds differ from each other: its `extent`. If it has one kind, the new rows' own spread stands in.
    """
    spread = max(new.var(axis=0).sum(), partners.var(axis=0).sum())
    whole_spread = np.sort(np.hstack([new, left]).var(axis=0))[-LEADING:].sum()
    gap = np.r_[shift, left.mean(axis=0)]
    return bool(shift @ shift <= OVERLAP**2 * spread and gap @ gap <= OVERLAP**2 * max(extent, whole_spread))


def _shape_fits(shifted: np.ndarray, centres: np.ndarray) -> bool:
    """Whether the rows lie among the reference's clusters much better than they do when turned about their mean.

    One population can be shifted on to any other, and fits there however it is turned, so its fit proves nothing.
    Several fit together only if they stand to each other as the reference's do.
    """
    mean = shifted.mean(axis=0)
    turns = ortho_group.rvs(len(mean), TURNS, random_state=0) if len(mean) > 1 else -np.ones((1, 1, 1))
    turned = np.vstack((shifted - mean) @ turns) + mean
    misfit, by_chance = (squared_distances(rows, centres).min(axis=1).mean() for rows in (shifted, turned))
    return bool(SHAPED * misfit <= by_chance)


def _strangeness(
    shifted: np.ndarray, placed: np.ndarray, left: np.ndarray, shift: np.ndarray, fixed: np.ndarray
) -> Any:
    """How unlike the reference each new row's neighbourhood is. It is about 1 for a kind that the reference holds.

    One term is its distance from the reference, over that between the reference's own neighbours. The local moves and
    the embedding can fold a new kind on to a related one, so the other is its squared gap without them, over the
    squares that a known kind's gap grows with: that same distance, the batch's effect, and how far out it lies.
    """
    index = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(fixed) - 1)).fit(fixed)
    distances, partners = index.kneighbors(placed)
    usual = np.maximum(index.kneighbors()[0].mean(axis=1)[partners].mean(axis=1), 1e-30)
    own = (
        NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(shifted) // 8))
        .fit(np.hstack([shifted, left]))
        .kneighbors(return_distance=False)
    )

    def around(values: np.ndarray) -> np.ndarray:
        return values[own].mean(axis=1)

    effect = np.median(around(left), axis=0)
    gap = around(around(np.hstack([shifted - fixed[partners].mean(axis=1), left - effect])))
    outward = around(around(shifted - fixed.mean(axis=0)))
    expected = around(usual) ** 2 + effect @ effect + shift @ shift + squares(outward)
    return around(distances.mean(axis=1) / usual) + squares(gap) / expected
