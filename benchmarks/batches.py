"""Seven labelled sets of cells in batches, beside PCA and Harmony. docs/benchmarks.md defines the scores."""

import os
import warnings
from pathlib import Path

import anndata
import harmonypy
import numpy as np
import pandas as pd
import symphonypy
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import twoviews as tv

K, CELLS, GENES = 20, 4000, 1000
SETS = {"kang2018_ifnb_subset": ("condition", "cell_type"), "cellbench_rnamix": ("protocol", "mixture")}
SETS |= dict.fromkeys(["cell_lines", "dendritic", "hipc_flow", "pancreas_tech", "pbmc_chemistries"], ("batch", "label"))
SCORES = ["transfer", "purity", "mixing"]


def load(name):
    cells = anndata.read_h5ad(Path(os.environ["TWOVIEWS_DATA"], "singlecell", f"{name}.h5ad"))
    cells = cells[np.sort(np.random.default_rng(0).choice(cells.n_obs, min(CELLS, cells.n_obs), replace=False))]
    X = cells.to_df().to_numpy()
    if cells.uns.get("kind", "counts") == "counts":
        X = np.log1p(X * np.median(X.sum(axis=1)) / X.sum(axis=1, keepdims=True))
    X = X[:, np.sort(np.argsort(-X.var(axis=0), kind="stable")[:GENES])].astype("float32")
    return X, *(pd.factorize(cells.obs[key])[0] for key in SETS[name])


def alike(Z, values):
    return (values[NearestNeighbors(n_neighbors=15).fit(Z).kneighbors()[1]] == values[:, None]).mean(axis=1)


def scores(Z, batch, label):
    tests = [(batch != b, (batch == b) & np.isin(label, label[batch != b])) for b in np.unique(batch)]
    hits = [KNeighborsClassifier(15).fit(Z[a], label[a]).score(Z[b], label[b]) for a, b in tests if b.any()]
    same, kinds = alike(Z, label), [label == kind for kind in np.flatnonzero(np.bincount(label) >= 30)]
    chance = [1 - ((np.bincount(batch[own]) / own.sum()) ** 2).sum() for own in kinds]
    mixing = [
        min(1, (1 - alike(Z[own], batch[own]).mean()) / due)
        for own, due in zip(kinds, chance, strict=True)
        if due > 0.1
    ]
    return [np.mean(hits), np.mean([same[own].mean() for own in kinds]), np.mean(mixing)]


def cells_of(X, batch):
    return anndata.AnnData(X, pd.DataFrame({"batch": batch.astype(str)}).rename(index=str))


def fitted(X, batch, **options):
    return tv.cells.embed(cells_of(X, batch), min(K, X.shape[1] - 1), batch_key="batch", counts=False, **options)


def compared(X, batch, label):
    pca = PCA(min(K, X.shape[1] - 1), random_state=0).fit_transform(X)
    harmony = np.asarray(
        harmonypy.run_harmony(pca, cells_of(X, batch).obs, "batch", verbose=False, random_state=0).Z_corr
    )
    embeddings = {"PCA": pca, "Harmony": harmony if len(harmony) == len(X) else harmony.T}
    embeddings["twoviews"] = fitted(X, batch).adata.obsm["X_twoviews"]
    return pd.DataFrame({name: scores(Z, batch, label) for name, Z in embeddings.items()}, SCORES).unstack()


def thinned(X, batch, label):
    """Each batch loses a random third of the types."""
    rng, kinds = np.random.default_rng(0), np.flatnonzero(np.bincount(label) >= 30)
    lost = [rng.choice(kinds, len(kinds) // 3, replace=False) for _ in np.unique(batch)]
    kept = np.array([kind not in lost[b] for b, kind in zip(batch, label, strict=True)])
    return X[kept], batch[kept], label[kept]


def ours(X, batch, label, new):
    run = fitted(X[~new], batch[~new])
    run.adata.obs["kind"] = label[~new]
    query = run.map(cells_of(X[new], batch[new]), label="kind")
    return run.adata.obsm["X_twoviews"], query.obsm["X_twoviews"], query.obs["novel"].to_numpy()


def symphony(X, batch, new):
    old, query = cells_of(X[~new], batch[~new]), cells_of(X[new], batch[new])
    pca = PCA(min(K, X.shape[1] - 1), random_state=0).fit(old.X)
    old.obsm["X_pca"], old.varm["PCs"], old.var["mean"], old.var["std"] = (
        pca.transform(old.X),
        pca.components_.T,
        pca.mean_,
        1.0,
    )
    symphonypy.pp.harmony_integrate(old, key="batch")
    # symphonypy clips at ten standard deviations, which it takes to be 1, so bring larger values within that.
    old.var["std"] = scale = max(1, abs(X - pca.mean_).max() / 10)
    old.varm["PCs"] = old.varm["PCs"] * scale
    symphonypy.tl.map_embedding(query, old, use_genes_column=None)
    return old.obsm["X_pca_harmony"], query.obsm["X_pca_harmony"]


def mapped(X, batch, label):
    """Each batch is left out in turn. Mixing is between it and the rest."""
    rows = []
    for new in (batch == b for b in np.unique(batch)):
        *placed, novel = ours(X, batch, label, new)
        known, order, row = np.isin(label[new], label[~new]), np.argsort(new, kind="stable"), {}
        peer = {"symphonypy": symphony(X, batch, new)} if batch.max() > 1 else {}  # Harmony needs two batches left
        for name, (old, query) in ({"twoviews": placed} | peer).items():
            votes = KNeighborsClassifier(15).fit(old, label[~new]).predict(query)
            row[f"{name} transfer"] = (votes == label[new])[known].mean()
            row[f"{name} mixing"] = scores(np.vstack([old, query]), new[order].astype(int), label[order])[2]
        flagged = pd.Series(novel)
        rows.append(row | {"known flagged": flagged[known].mean(), "new flagged": flagged[~known].mean()})
    return pd.DataFrame(rows).mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    sets = {name: load(name) for name in SETS}
    for title, (score, chosen) in {
        "As they are": (compared, sets),
        "Types removed": (compared, {name: thinned(*data) for name, data in sets.items() if data[2].max() > 3}),
        "Mapped": (mapped, sets),
    }.items():
        table = pd.DataFrame({name: score(*data) for name, data in chosen.items()})
        print(title, table.assign(mean=table.mean(axis=1)).T.round(3).to_string(), sep="\n")

    X, batch, label = sets["dendritic"]
    one, other = (label == np.setdiff1d(label[batch == b], label[batch != b]) for b in (0, 1))
    layer = fitted(X, batch, corrected=True).adata.layers["twoviews"]
    before, after = (x[one].mean(axis=0) - x[other].mean(axis=0) for x in (X, layer))
    markers = np.argsort(-abs(before))[:30]
    print(
        f"CD141 against CD1C: 30 markers keep a median {np.median(after[markers] / before[markers]):.0%} of their gap"
    )
    print("Those two alone:", fitted(X[one | other], batch[one | other]).summary["verdict"])
