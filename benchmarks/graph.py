"""The top 32 eigenvectors of a sparse augmentation graph of a million views, beside SciPy's `svds` on its factor.

Each side runs in a fresh process, whose peak memory includes the interpreter and the kernel.
"""

import argparse
import multiprocessing
import resource
import time

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from twoviews.theory.graph import AugmentationGraph


def planted(originals, views, clusters=32, each=10):
    """Views fall in clusters. Each cluster's originals stray outside it at a rate of its own, from 1% to 10%."""
    rng = np.random.default_rng(0)
    cluster = np.arange(originals)[:, None] % clusters
    columns = clusters * rng.integers(0, views // clusters, (originals, each)) + cluster
    strays = rng.random((originals, each)) < np.linspace(0.01, 0.1, clusters)[cluster]
    columns[strays] = rng.integers(0, views, strays.sum())
    starts = np.arange(0, columns.size + 1, each, dtype=np.int32)
    return sparse.csr_array(
        (np.full(columns.size, 1 / each), columns.ravel().astype(np.int32), starts), (originals, views)
    )


def ring(originals, views):
    """Each point goes to itself or the next. The top eigenvalues are within 1e-8 of 1, too close for `svds`."""
    return (sparse.eye_array(views) + sparse.eye_array(views, k=1) + sparse.eye_array(views, k=1 - views)) / 2


def ours(kernel, k):
    graph = AugmentationGraph(kernel)
    graph.eigenvectors(k)
    return graph.eigenvalues(k)


def peer(kernel, k):
    factor = kernel @ sparse.diags_array(kernel.sum(axis=0).clip(min=1e-300) ** -0.5)
    return np.sort(svds(factor, k)[1])[::-1] ** 2


def measure(solve, make, originals, views):
    kernel, start = make(originals, views), time.process_time()
    values = solve(kernel, 32)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, values


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--originals", type=int, default=1_000_000)
    parser.add_argument("--views", type=int, default=1_000_000)
    options = parser.parse_args()
    results = []
    for solve, make in ((ours, planted), (peer, planted), (ours, ring)):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            results.append(pool.apply(measure, (solve, make, options.originals, options.views)))
        print(f"{make.__name__}, {solve.__name__}: {results[-1][0]:.1f} s of CPU, {results[-1][1]:.2f} GB", flush=True)
    (seconds, memory, values), (peer_seconds, peer_memory, peer_values), _ = results
    print(f"planted, ratio: {seconds / peer_seconds:.2f} of the time, {memory / peer_memory:.2f} of the memory")
    print(f"eigenvalues {values[0]:.3f} to {values[-1]:.3f}, at most {np.abs(values - peer_values).max():.0e} apart")
