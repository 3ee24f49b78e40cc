"""SpectralContrastive, with default settings, on two problems whose answer is known.

For a Gaussian with views of correlation ρ the eigenfunctions are Hermite polynomials, with eigenvalues 1, ρ, ρ², ρ³.
The peer is those true polynomials, measured on the same pairs: its error is what sampling alone costs.
On concentric rings the peer is scikit-learn's kernel PCA.
"""

import time

import numpy as np
from scipy.special import eval_hermitenorm
from sklearn.datasets import make_circles
from sklearn.decomposition import KernelPCA
from sklearn.linear_model import LogisticRegression

import twoviews as tv

ITEMS, SEEDS = 50_000, range(3)


def gaussian(rho):
    errors, variance, truth = [], 1 / rho - 1, rho ** np.arange(4)
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((ITEMS, 1))
        pairs = X + np.sqrt(variance) * rng.standard_normal((ITEMS, 2))
        augmented = tv.SpectralContrastive(4, augment=tv.Gaussian(variance)).fit(X)
        start = time.process_time()
        replicated = tv.SpectralContrastive(4).fit(pairs.reshape(-1, 1), replicates=np.arange(2 * ITEMS) // 2)
        seconds = time.process_time() - start
        peer = [1, *(np.corrcoef(eval_hermitenorm(j, np.sqrt(rho) * pairs).T)[0, 1] for j in (1, 2, 3))]
        errors.append(
            [np.abs(found - truth).max() for found in (augmented.eigenvalues_, replicated.eigenvalues_, peer)]
        )
    augmented, replicated, peer = np.max(errors, axis=0)
    print(
        f"ρ = {rho}, worst error: {augmented:.3f} by augmentation, {replicated:.3f} by replicates ({seconds:.1f} s), "
        f"{peer:.3f} by the true polynomials (ratio {replicated / peer:.2f})",
        flush=True,
    )


def rings(model):
    scores = []
    for seed in SEEDS:
        X, y = make_circles(2000, noise=0.05, factor=0.5, random_state=seed)
        Z = model.fit(X[:1000]).transform(X)
        scores.append(LogisticRegression().fit(Z[:1000], y[:1000]).score(Z[1000:], y[1000:]))
    return min(scores)


if __name__ == "__main__":
    for rho in (0.5, 0.8):
        gaussian(rho)
    ours, peer, linear = map(rings, (tv.SpectralContrastive(8), KernelPCA(8, kernel="rbf"), tv.JointEmbedding(2)))
    print(f"rings, worst accuracy: {ours:.3f}, kernel PCA {peer:.3f} (ratio {ours / peer:.2f}), linear {linear:.3f}")
