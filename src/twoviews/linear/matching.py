"""Replicates where the experiment had none: mutual nearest neighbours across batches (after Haghverdi et al. 2018).

This is the estimators' `match`, and that of `--batches means`. It takes all batches to hold the same things.
`twoviews.integration` does not, and pairs no neighbours.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from twoviews.core.errors import warn
from twoviews.linear import solve
from twoviews.linear.keys import RowKeys
from twoviews.linear.nuisance.known import Matches
from twoviews.linear.problem import JOINT, Problem
from twoviews.linear.stream import Stream, centred_product, evenly, fingerprints

ROUNDS = 3  # each finds its matches in the embedding that the last one's gave
PARTNERS = 8  # each batch is matched with at most twice as many others


def matched(problem: Problem, stream: Stream, design: RowKeys, k: int, neighbours: int, seed: int) -> Problem:
    """Add to Γ half the mean outer product of the differences between matches, found among a sample of the rows."""
    chosen = _sample(stream, design, seed)
    rows = stream.prepare(stream.take(chosen))
    batch = np.unique(design.batch[chosen], return_inverse=True)[1]  # by their keys, whatever the order of the rows
    if batch.max() == 0:
        return problem
    k, result = solve.rank(problem.views, max(k, 10)), problem
    for _ in range(ROUNDS):
        found = result.embed(JOINT, k, 1.0, 1.0)
        Z = centred_product(rows, problem.mean, found.encoder)
        pairs = mutual_neighbours(Z, batch, neighbours)
        laplacian = sparse.csgraph.laplacian(pairs + pairs.T).tocsr() / (2 * pairs.sum())
        result = problem.plus(Matches(chosen, problem.coordinates(rows), laplacian))
    signal = found.eigenvalues > 0.5  # the other components may hold what is left of the batches
    if signal.any() and (share := lone_share(Z[:, signal], batch, seed)):
        warn(
            f"The batches seem to hold different things: about {share:.0%} of the rows are of a kind that some batch "
            "lacks. Taking out the difference between batches also moves that kind towards the others."
        )
    return result


def _sample(stream: Stream, design: RowKeys, seed: int) -> np.ndarray:
    """Ascending positions of as many rows as can be matched. They are drawn by item, or else by their values."""
    most = int(np.clip(2**24 // stream.n_features, 4000, 20_000))
    if stream.n_rows <= most or design.item is not None:
        return design.sample(most, seed)
    keys = np.concatenate([fingerprints(raw) for _, raw in stream.chunks()])
    return np.sort(evenly(np.argsort(keys), most))


def lone_share(Z: np.ndarray, batch: np.ndarray, seed: int) -> float:
    """The share of rows in clusters where some batch has under a tenth of its due, if that is 15 rows or more."""
    from sklearn.cluster import KMeans  # slow to import

    n_clusters = int(np.clip(len(np.unique(Z, axis=0)) // 60, 1, 12))
    counts = pd.crosstab(KMeans(n_clusters, n_init=3, random_state=seed).fit_predict(Z), batch).to_numpy()
    due = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(Z)
    return float(counts[((due >= 15) & (counts < due / 10)).any(axis=1)].sum() / len(Z))


def mutual_neighbours(Z: np.ndarray, batch: np.ndarray, neighbours: int) -> sparse.csr_array:
    """A 1 for each pair of rows in two batches that are among one another's nearest there."""
    members = [np.flatnonzero(batch == b) for b in range(batch.max() + 1)]
    indexes = [NearestNeighbors(n_neighbors=min(neighbours, len(own))).fit(Z[own]) for own in members]
    left, right = [], []
    n = len(members)
    for a, b in {tuple(sorted((a, (a + step) % n))) for a in range(n) for step in range(1, min(n, PARTNERS + 1))}:
        forth, back = indexes[b].kneighbors_graph(Z[members[a]]), indexes[a].kneighbors_graph(Z[members[b]])
        i, j = forth.multiply(back.T).nonzero()
        left.append(members[a][i])
        right.append(members[b][j])
    i, j = np.concatenate(left), np.concatenate(right)
    return sparse.csr_array((np.ones(len(i)), (i, j)), shape=(len(Z), len(Z)))
