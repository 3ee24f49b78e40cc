"""Replicates where the experiment had none: mutual nearest neighbours across batches (after Haghverdi et al. 2018)."""

import itertools
import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from twoviews.errors import DataWarning
from twoviews.linear import solve
from twoviews.linear.design import Design
from twoviews.linear.implicit import centred_product
from twoviews.linear.problem import JOINT, Problem
from twoviews.linear.stream import Stream

PARTNERS = 8  # each batch is matched with at most twice as many others


def matched(problem: Problem, stream: Stream, design: Design, k: int, neighbours: int, seed: int) -> Problem:
    """Add to Γ half the mean outer product of the differences between matches, found among a sample of the rows."""
    assert design.batch is not None
    chosen = design.sample(int(np.clip(2**24 // stream.n_features, 4000, 20_000)), seed)
    rows, batch = stream.prepare(stream.take(chosen)), pd.factorize(design.batch[chosen])[0]
    if batch.max() == 0:
        return problem
    first = problem.embed(JOINT, solve.rank(problem.views, max(k, 10)), 1.0, 1.0)
    pairs = mutual_neighbours(centred_product(rows, problem.mean, first.encoder), batch, neighbours)
    return problem.with_matches(rows, sparse.csgraph.laplacian(pairs + pairs.T).tocsr() / (2 * pairs.sum()))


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
