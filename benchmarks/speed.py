"""Times of the closed forms as ratios to peers, on Fashion-MNIST (60,000 × 784, k = 50) and on generated wide data.

Each time is the best of several, taken in turns. Run it on an idle machine.
"""

import time
import tracemalloc

import numpy as np
from cca_zoo.linear import CCA
from protocols import data_path
from sklearn.decomposition import PCA, IncrementalPCA

import twoviews as tv
from twoviews.core.idx import read_idx

K = 50
FIXED = {"alignment": 1, "shrinkage": 0.01}


def compare(name, ours, peer_name, peer, repeats=5):
    best = [np.inf, np.inf]
    for _ in range(repeats):
        for side, job in enumerate((ours, peer)):
            time.sleep(0.2)  # lets the other side's BLAS threads stop spinning
            start = time.perf_counter()
            job()
            best[side] = min(best[side], time.perf_counter() - start)
    print(f"{name:34} {best[0]:6.3f} s   {peer_name:18} {best[1]:6.3f} s   ratio {best[0] / best[1]:.2f}")


def pca(X):
    return lambda: PCA(K, svd_solver="covariance_eigh").fit(X)


if __name__ == "__main__":
    images = read_idx(data_path("fashion_mnist/train-images-idx3-ubyte.gz"))
    X, rng = images.reshape(len(images), -1) / 255, np.random.default_rng(0)
    masked = tv.JointEmbedding(K, augment=tv.Mask(0.2), **FIXED)
    for rows in (X, X.astype(np.float32)):
        compare(f"fixed settings, {rows.dtype}", lambda rows=rows: masked.fit(rows), "PCA", pca(rows), 9)

    item, patterns = np.tile(np.arange(30_000), 2), rng.normal(size=(20, 784)) / 20
    pairs = X[item] + rng.normal(size=(60_000, 20)) @ patterns + rng.normal(scale=0.1, size=X.shape)
    fixed, automatic = tv.JointEmbedding(K, **FIXED), tv.JointEmbedding(K)
    compare("pairs, fixed", lambda: fixed.fit(pairs, replicates=item), "CCA", lambda: CCA(K).fit(np.split(pairs, 2)), 3)
    compare("pairs, automatic", lambda: automatic.fit(pairs, replicates=item), "PCA", pca(pairs), 3)
    compare("pairs, diagnosis", lambda: tv.diagnose(pairs, n_components=K, replicates=item), "PCA", pca(pairs), 3)

    stream = tv.Stream(lambda: np.split(X, 15), *X.shape)
    incremental = IncrementalPCA(K, batch_size=4000)
    compare("stream of 4,000-row chunks", lambda: masked.fit(stream), "IncrementalPCA", lambda: incremental.fit(X), 2)

    wide = rng.normal(size=(500, 10)) @ rng.normal(size=(10, 100_000)) + rng.normal(size=(500, 100_000))
    exact, wide_item = PCA(K, svd_solver="full"), np.arange(500) // 2
    compare("500 × 100,000", lambda: automatic.fit(wide, replicates=wide_item), "exact PCA", lambda: exact.fit(wide), 2)

    for n in (15_000, 60_000):
        rows, ids = pairs[item < n // 2], item[item < n // 2]
        tracemalloc.start()
        automatic.fit(rows, replicates=ids)
        print(
            f"{n:,} rows of {rows.nbytes / 1e6:.0f} MB: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB more at peak"
        )
        tracemalloc.stop()
