"""Twelve labelled sets of cells in batches, beside PCA and Harmony. docs/benchmarks.md defines the scores."""

import warnings

import numpy as np
import pandas as pd
import symphonypy
from protocols import cells
from protocols.cells import DIMENSIONS, cells_of, fitted, load, scores
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier


def ours(X, batch, label, new):
    run = fitted(X[~new], batch[~new])
    run.adata.obs["kind"] = label[~new]
    query = run.map(cells_of(X[new], batch[new]), label="kind")
    return run.adata.obsm["X_twoviews"], query.obsm["X_twoviews"], query.obs["novel"].to_numpy()


def symphony(X, batch, new):
    old, query = cells_of(X[~new], batch[~new]), cells_of(X[new], batch[new])
    pca = PCA(min(DIMENSIONS, X.shape[1] - 1), random_state=0).fit(old.X)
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
    for name, method in {"PCA": cells.pca, "Harmony": cells.harmony, "twoviews": cells.ours}.items():
        table = cells.restraint(method, cells.SETS + cells.HARDER)
        by_variant = table.groupby(level=0, sort=False)
        summary = by_variant.mean().assign(worst_harm=by_variant["harm"].max())
        summary.loc["published, first seven"] = table.loc["published"].loc[cells.SETS].mean()
        print(name, table.round(3).to_string(), summary.round(3).to_string(), sep="\n")

    table = pd.DataFrame({name: mapped(*load(name)) for name in cells.SETS})
    print("Mapped", table.assign(mean=table.mean(axis=1)).T.round(3).to_string(), sep="\n")

    X, batch, label = load("dendritic")
    one, other = (label == np.setdiff1d(label[batch == b], label[batch != b]) for b in (0, 1))
    layer = fitted(X, batch, corrected=True).adata.layers["twoviews"]
    before, after = (x[one].mean(axis=0) - x[other].mean(axis=0) for x in (X, layer))
    markers = np.argsort(-abs(before))[:30]
    print(
        f"CD141 against CD1C: 30 markers keep a median {np.median(after[markers] / before[markers]):.0%} of their gap"
    )
    print("Those two alone:", fitted(X[one | other], batch[one | other]).summary["verdict"])
