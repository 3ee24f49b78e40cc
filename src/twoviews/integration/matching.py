"""Find the populations that batches share, and from those alone each batch's shift.

Mutual nearest neighbours (Haghverdi et al. 2018) pair some rows even of populations that have nothing to do with each
other, and one pair's distance is mostly noise. So pairs are judged by their surroundings: the place of a row's
neighbours in its own batch, against the place of their neighbours in the other. Seen from the centre of the data, the
two places of a shared population lie in about one direction, and no further apart than the batches are overall.
A row whose partners have far better ones is of a related kind, which the other batch lacks.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.metrics import pairwise_distances_argmin

from twoviews.integration.batches import Batches
from twoviews.integration.neighbours import averaging, directions, nearest, own_neighbours
from twoviews.linear.distances import squared_distances, squares

ROUNDS = 3
PARTNERS = 3  # among many groups, each is linked with twice as many others
DISTANCES = 10**7  # in a round, over all links
BEST = 0.3  # a link is as good as this quantile of its pairs' angles
# Angles are chords between unit vectors: 1.41 is a right angle.
FIRST, SURE, WIDEST = 0.3, 0.45, 0.9  # accepted before any shift is known; whatever the gap; and if the gap is small
RADII, SHIFTS = 1.0, 1.5  # a small gap, in radii of the neighbourhood plus lengths of the shift between the batches
SLIGHT = 0.5  # in radii, a gap that says nothing against a match
DOUBTED, REFUSED = 1.5, 2.0  # times the gap that a row's partners have to others, or that the link's pairs have
CERTAIN = 2  # in `found`: only such rows say what the shift and the nuisance are


class Link(NamedTuple):
    """Two groups' mutual neighbours, and how far each of their rows' surroundings are from the other group."""

    groups: tuple[int, int]
    pairs: tuple[np.ndarray, np.ndarray]  # positions within each group
    angles: tuple[np.ndarray, np.ndarray]
    gaps: tuple[np.ndarray, np.ndarray]
    rivals: tuple[np.ndarray, np.ndarray]  # the gaps of each row's nearest in the other group


@dataclass(frozen=True)
class Matching:
    batches: Batches  # whose sides also part the groups that could not be matched
    shift: np.ndarray  # terms × columns
    view: np.ndarray  # columns × k, the map under which the shifted rows were compared
    pairs: np.ndarray  # 2 × pairs, across batches
    near: np.ndarray  # 2 × pairs, within batches
    found: np.ndarray  # rows × groups: above 0 if the row's population is there, −1 if not, 0 if not compared
    apart: np.ndarray  # rows × 3: the least angle to another group, and the least gap in radii and in shifts

    @property
    def shared(self) -> np.ndarray:
        return self.found.max(axis=1) > 0

    @property
    def agreement(self) -> float:
        """How far the batches hold the same populations: the share of comparisons that found a row's for certain."""
        return float((self.found == CERTAIN).sum() / max(np.count_nonzero(self.found), 1))

    def shared_among(self, Z: np.ndarray, batches: Batches, compared: np.ndarray) -> np.ndarray:
        """`shared` for more rows than were `compared`: each is like the nearest of those in its group."""
        result, shared = np.zeros(len(Z), bool), self.shared
        for own, known in zip(batches.members, self.batches.members, strict=True):
            if shared[known].all() or not shared[known].any():
                result[own] = shared[known].any()
            else:
                result[own] = shared[known][pairwise_distances_argmin(Z[own], Z[compared[known]])]
        return result


def compared_rows(batches: Batches, seed: int) -> np.ndarray:
    """As many rows of each group as `match` can afford."""
    return batches.sample(int(np.clip(np.sqrt(DISTANCES / max(len(_linked(batches.side)), 1)), 100, 1500)), seed)


def match(U: np.ndarray, batches: Batches, k: int, noise: float, neighbours: int, wary: bool = True) -> Matching:
    """U holds the rows on their principal axes, and `noise` is the variance of a direction that means nothing.

    Unless `wary`, related populations may be taken for one.
    """
    members, shift = batches.members, np.zeros((len(batches.keys), U.shape[1]))
    # The first look is along what varies within the batches, where an effect of any size hardly shows.
    view = linalg.eigh(sum(len(own) * covariance(U[own]) for own in members))[1][:, -k:]
    for turn in range(ROUNDS):
        Y = U - batches.moves(shift)
        Z = (Y - Y.mean(axis=0)) @ view
        around = [_Surroundings(Z[own], neighbours) for own in members]
        links = [_link(a, b, around[a], around[b]) for a, b in _linked(batches.side)]
        found = np.zeros((len(U), len(members)), np.int8)
        apart = np.full((len(U), 3), np.inf)
        lengths = [linalg.norm((batches.design[a] - batches.design[b]) @ shift) for (a, b), *_ in links]
        for link, length, needed in zip(links, lengths, _needed_angles(links, len(members)), strict=True):
            a, b = link.groups
            usual = np.median(np.r_[link.gaps[0][link.pairs[0]], link.gaps[1][link.pairs[1]]])
            # Once the shifts are known, a gap that is longer than any and unusual is a difference of kind.
            widest = max(REFUSED * usual, SHIFTS * max(lengths)) if turn == ROUNDS - 1 else np.inf
            for own, other, angle, gap, rival in zip((a, b), (b, a), link.angles, link.gaps, link.rivals, strict=True):
                slight = (gap <= SLIGHT * around[own].radius) | (not wary)
                small = (angle <= SURE) | (gap <= RADII * around[own].radius + SHIFTS * length)
                small &= slight | (gap <= np.minimum(REFUSED * rival, widest))
                accepted = small & (angle <= max(WIDEST, 1.3 * needed)) if turn else angle <= max(FIRST, needed)
                found[members[own], other] = np.where(accepted, 1 + (slight | (gap <= DOUBTED * rival)), -1)
                here = np.column_stack([angle, gap / np.maximum(around[own].radius, 1e-100), gap / max(length, 1e-100)])
                apart[members[own]] = np.minimum(apart[members[own]], here)
        shift, pairs = _shifts(U, batches, links, found)
        view = _view(U, batches.moves(shift), k, noise)

    side = _sides(U, batches, shift, found, k)
    if side.max() > batches.side.max():
        found[side[batches.group][:, None] != side] = 0
        batches = replace(batches, side=side)
        shift, pairs = _shifts(U, batches, links, found)
        view = _view(U, batches.moves(shift), k, noise)
    near = [
        [own.repeat(each.near[:, ::4].shape[1]), own[each.near[:, ::4].ravel()]]
        for own, each in zip(members, around, strict=True)
    ]
    return Matching(batches, shift, view, pairs, np.hstack(near), found, apart)


def covariance(rows: np.ndarray) -> np.ndarray:
    return np.atleast_2d(np.cov(rows.T, bias=True))


def scatter(U: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Half the mean outer product of the pairs' differences: for replicates, their covariance."""
    graph = sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(U), len(U)))
    return U.T @ (sparse.csgraph.laplacian(graph + graph.T) @ U) / max(2 * pairs.shape[1], 1)


class _Surroundings:
    """One group's rows, and for each the place and radius of its neighbourhood, in which the noise averages out."""

    def __init__(self, Z: np.ndarray, neighbours: int) -> None:
        self.Z, self.directions, self.count = Z, directions(Z), min(neighbours, max(2, len(Z) // 6))
        self.near = own_neighbours(self.directions, self.count)
        self.mean = averaging(self.near, len(Z))
        self.place = self.mean @ (self.mean @ Z)
        self.own_radius = np.sqrt(self.mean @ squares(Z - self.mean @ Z))
        self.radius = self.smooth(self.own_radius)

    def smooth(self, values: np.ndarray) -> np.ndarray:
        return self.mean @ (self.mean @ values)

    def against(self, there: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The angle and the gap to other places. Near the centre, directions mean little, so half a radius is added."""
        there = self.mean @ there
        one, other = (directions(np.column_stack([place, self.own_radius / 2])) for place in (self.place, there))
        return self.smooth(np.sqrt(squares(one - other))), self.smooth(np.sqrt(squares(self.place - there)))


def _link(a: int, b: int, one: _Surroundings, other: _Surroundings) -> Link:
    D = squared_distances(one.directions, other.directions)
    forth = averaging(nearest(D, other.count), len(other.Z))
    back = averaging(nearest(D.T, one.count), len(one.Z))
    i, j = forth.multiply(back.T).nonzero()
    angles, gaps = zip(one.against(forth @ other.Z), other.against(back @ one.Z), strict=True)
    return Link((a, b), (i, j), angles, gaps, (one.smooth(forth @ gaps[1]), other.smooth(back @ gaps[0])))


def _linked(side: np.ndarray) -> list[tuple[int, int]]:
    """All pairs of a side's groups or, of many, a ring in shuffled order: neighbouring batches are often alike."""
    links = set()
    for own in (np.random.default_rng(0).permutation(np.flatnonzero(side == s)) for s in range(side.max() + 1)):
        for step in range(1, min(len(own), PARTNERS + 1)):
            links |= {(min(pair), max(pair)) for pair in zip(own, np.roll(own, step), strict=True)}
    return sorted(links)


def _needed_angles(links: list[Link], n_groups: int) -> list[float]:
    """For each link, the least angle at which its groups are joined, directly or through others.

    So a strong batch effect still leaves pairs, but two batches that share nothing go unpaired if a third joins them.
    """
    cost = np.full((n_groups, n_groups), 2.0) - 2 * np.eye(n_groups)
    for (a, b), (i, j), angles, *_ in links:
        cost[a, b] = cost[b, a] = np.quantile(np.maximum(angles[0][i], angles[1][j]), BEST) if len(i) else 2.0
    needed = squareform(hierarchy.cophenet(hierarchy.single(squareform(cost))))
    return [needed[link.groups] + 1e-6 for link in links]


def _shifts(U: np.ndarray, batches: Batches, links: list[Link], found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least squares on the differences of the accepted pairs, and those pairs. Covariates go before combinations."""
    normal, right = np.diag(np.where(batches.joint, 5.0, 1e-6)), np.zeros((len(batches.keys), U.shape[1]))
    pairs = [np.zeros((2, 0), int)]
    for (a, b), (i, j), *_ in links:
        both = np.array([batches.members[a][i], batches.members[b][j]])
        pairs.append(both := both[:, (found[both[0], b] == CERTAIN) & (found[both[1], a] == CERTAIN)])
        terms = np.flatnonzero(contrast := batches.design[a] - batches.design[b])
        normal[np.ix_(terms, terms)] += both.shape[1] * np.outer(contrast[terms], contrast[terms])
        right[terms] += np.outer(contrast[terms], (U[both[0]] - U[both[1]]).sum(axis=0))
    return np.linalg.solve(normal, right), np.hstack(pairs)


def _view(U: np.ndarray, moves: np.ndarray, k: int, noise: float) -> np.ndarray:
    """The joint embedding of the shifted rows, with the shifts as Γ: what is left of them lies along them too."""
    C, gamma = covariance(U - moves), covariance(moves)
    W = linalg.eigh(C, gamma + (noise + 1e-12 * np.trace(gamma)) * np.eye(len(C)))[1][:, : -k - 1 : -1]
    return W / np.sqrt((W**2).sum() / k)


def _sides(U: np.ndarray, batches: Batches, shift: np.ndarray, found: np.ndarray, k: int) -> np.ndarray:
    """The sets of groups that trusted links join."""
    joined = np.zeros((len(batches.side),) * 2, bool)
    for a, b in _linked(batches.side):
        one, other = batches.members[a], batches.members[b]
        A, B = U[one[found[one, b] > 0]], U[other[found[other, a] > 0]]
        if len(A) and len(B):
            length = linalg.norm((batches.design[a] - batches.design[b]) @ shift)
            joined[a, b] = _trusted(U[one], U[other], length, k) or _alike(covariance(A), covariance(B), least=0.7)
    return sparse.csgraph.connected_components(joined, directed=False)[1]


def _trusted(one: np.ndarray, other: np.ndarray, length: float, k: int) -> bool:
    """Any two populations can be shifted on to each other. So the longer the shift is beside the batches' own spread,
    the more their variation must have in common: nothing, some of the main axis, or most of the covariance."""
    A, B = covariance(one), covariance(other)
    spread = np.sqrt(max(np.trace(A[:k, :k]), np.trace(B[:k, :k])))
    if length <= 0.5 * spread:
        return True
    if length <= 1.25 * spread:
        (a, u), (b, v) = (linalg.eigh(each) for each in (A, B))
        if u[:, -1] @ B @ u[:, -1] >= 0.12 * b[-1] or v[:, -1] @ A @ v[:, -1] >= 0.12 * a[-1]:
            return True
    return _alike(A, B, least=0.5)


def _alike(A: np.ndarray, B: np.ndarray, least: float) -> bool:
    """By the cosine between two covariances."""
    if len(A) > 2:  # all batches have noise in common
        A, B = (each - np.median(np.diag(each)) * np.eye(len(each)) for each in (A, B))
    return bool(np.sum(A * B) > least * linalg.norm(A) * linalg.norm(B))
