"""From counts to an embedding of 50,000 generated cells, beside normalising, PCA and Harmony.

Both get the median depth, log1p, the 2,000 genes of highest variance and k = 30, each in a fresh process. Memory is the
process's peak, which includes the counts. PCA is tried on sparse rows, which is leanest, and on dense ones.
"""

import multiprocessing
import resource
import tempfile
import time
from functools import partial
from pathlib import Path

CELLS, GENES, TYPES, K = 50_000, 10_000, 12, 30


def write(path, n_batches):
    """About 900 genes a cell. Each batch has its own proportions of the types, and a factor for each gene."""
    import anndata
    import numpy as np
    import pandas as pd
    from scipy import sparse

    rng = np.random.default_rng(0)
    kinds = rng.normal(0, 1.5, GENES) + rng.normal(size=(TYPES, GENES)) * (rng.random((TYPES, GENES)) < 0.2)
    parts, batch = [], np.arange(CELLS) * n_batches // CELLS
    for size in np.bincount(batch):
        rates = np.exp(kinds + rng.normal(0, 0.3, GENES))
        for rate, n in zip(rates, rng.multinomial(size, rng.dirichlet([2] * TYPES)), strict=True):
            rows = np.repeat(np.arange(n), rng.lognormal(7.1, 0.3, n).astype(int))
            genes = rng.permutation(np.repeat(np.arange(GENES), rng.multinomial(len(rows), rate / rate.sum())))
            parts.append(sparse.csr_matrix((np.ones(len(rows), "f4"), (rows, genes)), (n, GENES)))
    obs = pd.DataFrame({"batch": batch.astype(str)}, index=np.arange(CELLS).astype(str))
    anndata.AnnData(sparse.vstack(parts), obs).write_h5ad(path)


def ours():
    from twoviews.cells import embed

    return lambda cells: embed(cells, K, batch_key="batch")


def harmony(solver):
    import harmonypy
    import numpy as np
    from sklearn.decomposition import PCA
    from sklearn.utils.sparsefuncs import inplace_row_scale, mean_variance_axis

    def embed(cells):
        X, depth = cells.X.copy(), np.asarray(cells.X.sum(axis=1)).ravel()
        inplace_row_scale(X, np.median(depth) / depth)
        np.log1p(X.data, out=X.data)
        X = X[:, np.sort(np.argsort(-mean_variance_axis(X, 0)[1])[:2000])]
        Z = PCA(K, svd_solver=solver).fit_transform(X if solver == "arpack" else X.toarray())
        harmonypy.run_harmony(Z, cells.obs, "batch", verbose=False)

    return embed


def measure(method, path):
    import anndata

    embed, cells = method(), anndata.read_h5ad(path)
    start = time.perf_counter()
    embed(cells)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def apart(function, *arguments):
    with multiprocessing.Pool(1) as pool:
        return pool.apply(function, arguments)


if __name__ == "__main__":
    peers = {f"Harmony, {solver}": partial(harmony, solver) for solver in ("arpack", "covariance_eigh")}
    for n_batches in (3, 48):
        with tempfile.TemporaryDirectory() as folder:
            apart(write, path := Path(folder, "cells.h5ad"), n_batches)
            seconds, peak = apart(measure, ours, path)
            print(f"{n_batches} batches: {seconds:.1f} s, {peak:.2f} GB")
            for name, peer in peers.items():
                theirs = apart(measure, peer, path)
                ratios = f"ours / theirs {seconds / theirs[0]:.2f} and {peak / theirs[1]:.2f} (target 1)"
                print(f"  {name}: {theirs[0]:.1f} s, {theirs[1]:.2f} GB; {ratios}", flush=True)
