"""Embeddings of four real tables with default settings, beside PCA and the chemometrician's tools.

Standardised features, k = 8, five folds split by item. Each embedding and its probe see only the training folds.
"""

import argparse

import numpy as np
import pandas as pd
from protocols.embedding import tables
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA

import twoviews as tv

K = 8


def epo(X, train, item, removed):
    """External parameter orthogonalisation (Roger et al. 2003): drop the top within-item directions, then PCA."""
    rows = pd.DataFrame(X[train])
    directions = PCA(removed, random_state=0).fit(rows - rows.groupby(item[train]).transform("mean")).components_
    cleaned = X - X @ directions.T @ directions
    return PCA(K, random_state=0).fit(cleaned[train]).transform(cleaned)


def embeddings(table, X, train):
    replicates = table.item[train]
    yield "PCA", PCA(K, svd_solver="full").fit(X[train]).transform(X)
    for removed in (2, 4, 8):
        yield f"EPO, {removed} removed", epo(X, train, table.item, removed)
    # PLS is given the labels that the probe is given.
    labelled = train if table.instrument is None else train[table.instrument[train] == 1]
    targets = pd.get_dummies(table.y[labelled]) if table.instrument is None else table.y[labelled]
    yield "PLS, with labels", PLSRegression(K, scale=False, max_iter=5000).fit(X[labelled], targets).transform(X)
    for model in (tv.JointEmbedding(K), tv.Reconstruction(K), tv.SpectralContrastive(K, drop_first=True)):
        yield type(model).__name__, model.fit(X[train], replicates=replicates).transform(X)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shuffles", type=int, default=5)
    shuffles = parser.parse_args().shuffles
    results = pd.DataFrame(
        {"table": table.name, "shuffle": shuffle, "method": method, "score": table.score(Z, train, test)}
        for table in tables()
        for shuffle in range(shuffles)
        for X, train, test in table.folds(shuffle)
        for method, Z in embeddings(table, X, train)
    )
    by_shuffle = results.groupby(["method", "table", "shuffle"], sort=False)["score"].mean()
    summary = by_shuffle.groupby(level=[0, 1], sort=False).agg(lambda s: f"{s.mean():.3f} ± {np.std(s):.3f}")
    print(summary.unstack().loc[results["method"].unique(), results["table"].unique()].to_string())
