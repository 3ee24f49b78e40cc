"""Binomial thinning against PCA on pbmc_facs, which has no batches and no replicates.

Median depth, log1p, the 1,000 genes of highest variance and k = 10 for every method. Five folds; the preprocessing, the
embedding and the probes see only the training cells.
"""

import numpy as np
from protocols import data_path
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import twoviews as tv
from twoviews.tables import read_table


def main():
    table = read_table(data_path("singlecell/pbmc_facs_zheng2017.h5ad"))
    counts, y = table.matrix(), table.others["cell_type"].to_numpy()
    scores = {}
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(counts, y):
        preprocess = tv.Preprocess(counts=True, n_genes=1000).fit(counts[train])
        X = preprocess.transform(counts).toarray()
        stream = tv.Stream([counts[train]].copy, len(train), 1000, preprocess.transform_chunk)
        models = {"PCA": PCA(10, svd_solver="covariance_eigh").fit(X[train])}
        for kind in (tv.JointEmbedding, tv.Reconstruction):
            models[f"{kind.__name__}, thinning to 0.5"] = kind(10, augment=tv.Thinning(0.5)).fit(stream)
        for name, model in models.items():
            Z = model.transform(X)
            probes = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)), KNeighborsClassifier(15)
            scores.setdefault(name, []).append(
                [probe.fit(Z[train], y[train]).score(Z[test], y[test]) for probe in probes]
            )

    print(f"{'':34}linear  15 neighbours  less PCA's")
    for name, folds in scores.items():
        mean = np.mean(folds, axis=0)
        print(
            "{:34}{:.3f}   {:.3f}          {:+.3f} / {:+.3f}".format(
                name, *mean, *(mean - np.mean(scores["PCA"], axis=0))
            )
        )


if __name__ == "__main__":
    main()
