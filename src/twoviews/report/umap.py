"""A UMAP of a few thousand rows (McInnes, Healy and Melville 2018), for the report's picture alone.

umap-learn compiles for longer than the whole fit takes. This is its algorithm with its defaults, but that each epoch
moves all points at once.
"""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

NEIGHBOURS, EPOCHS, NEGATIVES = 15, 150, 5
A, B = 0.992, 1.122  # points d apart on the map have the similarity 1 / (1 + A d^2B), which suits a min_dist of 0.3


def umap(Z: np.ndarray) -> np.ndarray:
    """Rows × 2. Z needs more rows than `NEIGHBOURS`."""
    graph, rng = _fuzzy_graph(Z).tocoo(), np.random.default_rng(0)
    centred = Z - Z.mean(axis=0)
    start = centred @ np.linalg.eigh(centred.T @ centred)[1][:, [-1, -min(2, Z.shape[1])]]
    start = 10 * start / (np.abs(start).max() or 1) + rng.normal(0, 0.05, start.shape)
    points = (start[:, 0] + 1j * start[:, 1]).astype(np.complex64)  # the plane, as complex numbers

    for epoch in range(EPOCHS):
        edges = rng.random(graph.nnz) < graph.data
        heads, tails = graph.row[edges], graph.col[edges]
        gaps = points[heads] - points[tails]
        squares = gaps.real**2 + gaps.imag**2 + 1e-6
        power = squares**B
        forces = -4 * A * B * power / squares / (1 + A * power) * gaps  # twice, as both ends of an edge move

        gaps = points[heads] - points[rng.integers(len(points), size=(NEGATIVES, len(heads)))]
        squares = gaps.real**2 + gaps.imag**2
        forces += (2 * B / (0.06 + squares) / (1 + A * squares**B) * gaps).sum(axis=0)

        step = np.bincount(heads, forces.real, len(points)) + 1j * np.bincount(heads, forces.imag, len(points))
        points += 0.3 * (1 - epoch / EPOCHS) * step * np.minimum(1, 4 / (np.abs(step) + 1e-9))
    return np.column_stack([points.real, points.imag])


def _fuzzy_graph(Z: np.ndarray) -> sparse.csr_array:
    """Each row's neighbours weigh log₂ of their number in all, and the nearest weighs 1. Both directions are united."""
    distances, neighbours = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(Z).kneighbors()
    beyond = distances - distances[:, :1]
    low, high = np.zeros((len(Z), 1)), 10 * beyond[:, -1:] + 1e-12
    for _ in range(20):
        width = (low + high) / 2
        weights = np.exp(-beyond / width)
        too_wide = weights.sum(axis=1, keepdims=True) > np.log2(NEIGHBOURS)
        low, high = np.where(too_wide, low, width), np.where(too_wide, width, high)
    rows = np.arange(len(Z)).repeat(NEIGHBOURS)
    directed = sparse.csr_array((weights.ravel(), (rows, neighbours.ravel())), shape=(len(Z), len(Z)))
    return directed + directed.T - directed * directed.T
