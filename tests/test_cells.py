import anndata
import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

import twoviews as tv


@pytest.fixture
def kang(data):
    return anndata.read_h5ad(data / "singlecell/kang2018_ifnb_subset.h5ad")


def test_the_embedding_carries_cell_types_across_conditions_and_to_new_cells(kang, tmp_path):
    seen, new = kang[::2].copy(), kang[1::2, ::-1].copy()
    before = seen.X.copy()
    run = tv.cells.embed(seen, 10, batch_key="condition", n_genes=500)
    assert (before != seen.X).nnz == 0
    assert seen.varm["twoviews"].any(axis=1).sum() == 500
    np.testing.assert_allclose(run.transform(seen), seen.obsm["X_twoviews"], atol=1e-4)

    run.save(tmp_path / "map.safetensors")
    plain = tv.cells.embed(seen, 10, n_genes=500, key_added="plain")
    control, treated = (seen.obs["condition"] == "ctrl").to_numpy(), (new.obs["condition"] == "stim").to_numpy()
    Z = tv.load(tmp_path / "map.safetensors").transform(new)
    probe = LogisticRegression(max_iter=500).fit(seen.obsm["X_twoviews"][control], seen.obs["cell_type"][control])
    assert probe.score(Z[treated], new.obs["cell_type"][treated]) > 0.85
    gap, pca_gap = (
        np.linalg.norm(z[treated].mean(0) - z[~treated].mean(0)) / z.std() for z in (Z, plain.transform(new))
    )
    assert gap < pca_gap / 2
    seen.write_h5ad(tmp_path / "cells.h5ad")
    assert anndata.read_h5ad(tmp_path / "cells.h5ad").uns["twoviews"]["params"]["batch_key"] == "condition"


def test_without_nuisance_it_is_pca_in_memory_or_backed(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 8)) * np.arange(1, 9)
    anndata.AnnData(X).write_h5ad(tmp_path / "cells.h5ad")
    for cells in (anndata.AnnData(X), anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")):
        tv.cells.embed(cells, 3, counts=False)
        np.testing.assert_allclose(abs(cells.obsm["X_twoviews"]), abs(PCA(3).fit_transform(X)), atol=1e-8)


def test_new_cells_are_read_from_the_layer_that_was_fitted(tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 5))
    cells = anndata.AnnData(X**2, layers={"scaled": X})
    tv.cells.embed(cells, 2, layer="scaled", counts=False).save(tmp_path / "map.safetensors")
    run = tv.load(tmp_path / "map.safetensors")
    np.testing.assert_allclose(run.transform(cells), cells.obsm["X_twoviews"], atol=1e-10)
    with pytest.raises(tv.InputError, match="layer 'scaled', which this AnnData lacks"):
        run.transform(anndata.AnnData(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "not counts"), ({"batch_key": "plate"}, "no column 'plate'"), ({"layer": "counts"}, "no layer 'counts'")],
)
def test_a_refusal_leaves_the_cells_as_they_were(options, message):
    cells = anndata.AnnData(np.random.default_rng(0).random((20, 5)))
    with pytest.raises(tv.InputError, match=message):
        tv.cells.embed(cells, 2, **options)
    assert not (cells.obsm or cells.uns)


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    means = rng.gamma(2, 2, (2, 120))[np.arange(120) % 2] * rng.gamma(9, 1 / 9, (2, 120))[np.arange(120) // 60]
    cells = anndata.AnnData(sparse.csr_matrix(rng.poisson(means).astype(np.float32)))
    cells.obs["b"] = np.repeat(["one", "two"], 60)
    return cells


def test_scanpys_habits(counts):
    counts.var["highly_variable"] = mask = np.arange(120) % 3 == 0
    with pytest.warns(tv.DataWarning, match='mask_var="highly_variable"'):
        copied = tv.cells.embed(counts, n_comps=4, copy=True).adata
    assert copied.obsm["X_twoviews"].shape == (120, 4) and not counts.obsm
    run = tv.cells.embed(counts, 4, mask_var="highly_variable")
    assert run.adata is counts and list(counts.varm["twoviews"].any(axis=1)) == list(mask)

    counts.obsm["X_pca"] = counts.obsm["X_twoviews"]
    run = tv.cells.embed(counts, use_rep="X_pca", batch_key="b", key_added="again")
    assert counts.obsm["X_again"].shape == (120, 3)  # as many as four columns allow
    np.testing.assert_allclose(run.transform(counts), counts.obsm["X_again"], atol=1e-5)


def test_logged_values_can_be_cut_to_some_genes_and_a_query_may_lack_a_few(counts):
    counts.X = counts.X.log1p()
    run = tv.cells.embed(counts, 2, counts=False, n_genes=100, batch_key="b")
    assert set(np.flatnonzero(counts.varm["twoviews"].any(axis=1))) == set(np.argsort(counts.to_df().var())[20:])
    with pytest.warns(tv.DataWarning, match="lacks 5 of the run's genes"):
        query = run.map(counts[:, 5:].copy())
    assert np.corrcoef(query.obsm["X_twoviews"][:, 0], counts.obsm["X_twoviews"][:, 0])[0, 1] > 0.99


def test_pandas_output_and_a_sparse_dask_matrix_change_nothing(counts):
    array = pytest.importorskip("dask.array")
    expected = tv.cells.embed(counts, 3, batch_key="b", copy=True).adata.obsm["X_twoviews"]
    counts.X = array.from_array(counts.X, chunks=(50, 70), asarray=False)
    with sklearn.config_context(transform_output="pandas"):
        run = tv.cells.embed(counts, 3, batch_key="b")
        np.testing.assert_allclose(run.transform(counts), expected, atol=1e-4)
    np.testing.assert_allclose(counts.obsm["X_twoviews"], expected, atol=1e-4)
