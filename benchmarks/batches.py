"""Two single-cell sets with batches, beside PCA and Harmony.

Median depth, log1p, the 1,000 genes of highest variance, k = 10. A probe is fitted on one batch and scored on the
other, both ways. "Unseen" fits the embedding and the probe on four fifths of the cells and scores the rest.
"""

import os
import time
import warnings
from pathlib import Path

import anndata
import harmonypy
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import twoviews as tv

K = 10
SETS = {"kang2018_ifnb_subset": ("cell_type", "condition"), "cellbench_rnamix": ("mixture", "protocol")}
FITS = {
    "PCA": lambda X, batch: PCA(K, random_state=0).fit(X),
    "joint embedding, batch means": lambda X, batch: tv.JointEmbedding(K).fit(X, batch=batch),
    "joint embedding, matched": lambda X, batch: tv.JointEmbedding(K, match=15).fit(X, batch=batch),
    "reconstruction, matched": lambda X, batch: tv.Reconstruction(K, match=15).fit(X, batch=batch),
    "diagnosis, matched": lambda X, batch: tv.diagnose(X, n_components=K, batch=batch, match=15).estimator,
}


def load(name):
    cells = anndata.read_h5ad(Path(os.environ["TWOVIEWS_DATA"], "singlecell", f"{name}.h5ad"))
    counts = cells.X.toarray().astype(float)
    depth = counts.sum(axis=1, keepdims=True)
    X = np.log1p(counts / depth * np.median(depth))
    return X[:, np.argsort(-X.var(axis=0))[:1000]], *(cells.obs[key].astype(str).to_numpy() for key in SETS[name])


def across(Z, y, batch, train=True, test=True):
    probes = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)), KNeighborsClassifier(15)
    sides = [(train & (batch == one), test & (batch != one)) for one in np.unique(batch)]
    return np.mean([[probe.fit(Z[a], y[a]).score(Z[b], y[b]) for probe in probes] for a, b in sides], axis=0)


def harmony(X, batch):
    scores = PCA(K, random_state=0).fit_transform(X)
    Z = np.asarray(harmonypy.run_harmony(scores, pd.DataFrame({"batch": batch}), "batch", verbose=False).Z_corr)
    return Z if len(Z) == len(X) else Z.T


if __name__ == "__main__":
    for name in SETS:
        X, y, batch = load(name)
        rows = {}
        for method, fit in {**FITS, "Harmony": None}.items():
            start = time.perf_counter()
            Z = fit(X, batch).transform(X) if fit else harmony(X, batch)
            seconds, unseen = time.perf_counter() - start, [np.nan, np.nan]
            if fit:
                seen = [np.isin(np.arange(len(X)), part) for part, _ in KFold(5, shuffle=True, random_state=0).split(X)]
                unseen = np.mean([across(fit(X[s], batch[s]).transform(X), y, batch, s, ~s) for s in seen], axis=0)
            rows[method] = [*across(Z, y, batch), *unseen, seconds]
        table = pd.DataFrame(rows, ["linear", "neighbours", "unseen linear", "unseen neighbours", "seconds"]).T
        table["time / Harmony's"] = table["seconds"] / table.loc["Harmony", "seconds"]
        print(name, table.round(3).to_string(), sep="\n")

        print("With one population taken out of one batch: its recall by neighbours before and after, and any warning")
        for lone in np.unique(y):
            kept = ~((y == lone) & (batch == batch[0]))
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", tv.DataWarning)
                models = [FITS["joint embedding, matched"](X[rows], batch[rows]) for rows in (slice(None), kept)]
            guesses = [
                cross_val_predict(KNeighborsClassifier(15), model.transform(X[kept]), y[kept]) for model in models
            ]
            recalls = [(guess[y[kept] == lone] == lone).mean() for guess in guesses]
            print(f"{lone:20} {recalls[0]:.2f} {recalls[1]:.2f} {'warned' if caught else ''}")
