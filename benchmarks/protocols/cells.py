"""Cells in several batches: three scores of an embedding, on labelled sets and on variants that tempt over-correction.

A method is `embed(X, batch) -> Z`. It never sees the labels.
"""

import anndata
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import twoviews as tv
from protocols import data_path

SETS = [
    "kang2018_ifnb_subset",
    "cellbench_rnamix",
    "cell_lines",
    "dendritic",
    "hipc_flow",
    "pancreas_tech",
    "pbmc_chemistries",
]
HARDER = ["melanoma_donors", "hepatoblast_days", "mesc_media", "pbmc_drop_indrop", "cytof_days"]
# The columns of batches and of labels, where they have other names than these.
COLUMNS = {"kang2018_ifnb_subset": ("condition", "cell_type"), "cellbench_rnamix": ("protocol", "mixture")}
SCORES = ["transfer", "purity", "mixing"]
DIMENSIONS, CELLS, GENES, NEIGHBOURS = 20, 4000, 1000, 15
FEWEST_CELLS = 30  # of a type, for its purity and mixing to count


def load(name):
    """The log values of the genes of highest variance, and the codes of the batches and of the labels."""
    cells = anndata.read_h5ad(data_path(f"singlecell/{name}.h5ad"))
    if cells.n_obs > CELLS:
        cells = cells[np.sort(np.random.default_rng(0).choice(cells.n_obs, CELLS, replace=False))]
    X = np.ascontiguousarray(cells.to_df())
    if cells.uns.get("kind", "counts") == "counts":
        totals = X.sum(axis=1, keepdims=True)
        X = np.log1p(X * np.median(totals) / totals)
    genes = np.sort(np.argsort(-X.var(axis=0), kind="stable")[:GENES])
    batch, label = (pd.factorize(cells.obs[column])[0] for column in COLUMNS.get(name, ("batch", "label")))
    return X[:, genes].astype("float32"), batch, label


def dimensions(X):
    return min(DIMENSIONS, X.shape[1] - 1)


def scores(Z, batch, label):
    """Transfer, purity and mixing. For each, 1 is best."""
    common = [label == kind for kind in np.flatnonzero(np.bincount(label) >= FEWEST_CELLS)]
    same_type = _share_alike(Z, label)
    purity = np.mean([same_type[cells].mean() for cells in common])
    return np.array([_transfer(Z, batch, label), purity, _mixing(Z, batch, common)])


def _share_alike(Z, values):
    """For each cell, the share of its neighbours that have its value."""
    neighbours = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(Z).kneighbors(return_distance=False)
    return (values[neighbours] == values[:, None]).mean(axis=1)


def _transfer(Z, batch, label):
    """The accuracy of labels that are voted from the other batches, for the types that those have."""
    accuracies = []
    for left_out in np.unique(batch):
        others = batch != left_out
        test = ~others & np.isin(label, label[others])
        if test.any():
            voters = KNeighborsClassifier(NEIGHBOURS).fit(Z[others], label[others])
            accuracies.append(voters.score(Z[test], label[test]))
    return np.mean(accuracies)


def _mixing(Z, batch, types):
    """Within each type that spans batches, the share of neighbours from another batch, over that share by chance."""
    ratios = []
    for cells in types:
        chance = 1 - ((np.bincount(batch[cells]) / cells.sum()) ** 2).sum()
        if chance > 0.1:
            ratios.append(min(1, (1 - _share_alike(Z[cells], batch[cells]).mean()) / chance))
    return np.mean(ratios)


def variants(X, batch, label):
    """Yield each variant's name, values, batches and labels.

    In "thinned", each batch lacks a third of the types. In "no effect", the batches are shuffled within each type.
    """
    rng, kinds = np.random.default_rng(0), np.unique(label)
    yield "published", X, batch, label

    kept = np.ones(len(X), bool)
    for each in np.unique(batch):
        lost = rng.choice(kinds, round(len(kinds) / 3), replace=False)
        kept[(batch == each) & np.isin(label, lost)] = False
    if len(kinds) > 2:
        yield "thinned", X[kept], pd.factorize(batch[kept])[0], label[kept]

    shuffled = batch.copy()
    for kind in kinds:
        shuffled[label == kind] = rng.permutation(batch[label == kind])
    yield "no effect", X, shuffled, label


def restraint(embed, names):
    """Scores for each variant of each set. `harm` is the larger loss against PCA, in transfer or in purity."""
    rows = {}
    for name in names:
        for variant, X, batch, label in variants(*load(name)):
            own = scores(embed(X, batch), batch, label)
            losses = scores(pca(X, batch), batch, label) - own
            rows[variant, name] = [*own, max(0, *losses[:2])]
    return pd.DataFrame(rows, index=[*SCORES, "harm"]).T


def cells_of(X, batch):
    return anndata.AnnData(X, obs=pd.DataFrame({"batch": batch.astype(str)}).rename(index=str))


def fitted(X, batch, **options):
    """The run of `tv.cells.embed`, with its defaults."""
    return tv.cells.embed(cells_of(X, batch), dimensions(X), batch_key="batch", counts=False, **options)


def ours(X, batch):
    return np.asarray(fitted(X, batch).adata.obsm["X_twoviews"])


def pca(X, batch):
    return PCA(dimensions(X), random_state=0).fit_transform(X)


def harmony(X, batch):
    import harmonypy

    notes = pd.DataFrame({"batch": batch.astype(str)})
    Z = np.asarray(harmonypy.run_harmony(pca(X, batch), notes, "batch", verbose=False, random_state=0).Z_corr)
    return Z if len(Z) == len(X) else Z.T  # its versions differ
