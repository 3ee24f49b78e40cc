import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import twoviews as tv

rng = np.random.default_rng(0)
COUNTS = rng.poisson(rng.gamma(1, 2, (1, 40)) * rng.uniform(0.5, 2, (90, 1))).astype(float)


def test_it_is_a_scikit_learn_estimator():
    check_estimator(tv.Preprocess())


@pytest.mark.parametrize("size", [1, 7, 50])
def test_filling_and_scaling_equal_scikit_learn_however_the_rows_are_split(size):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(50, 5)) * [1, 1e-6, 1, 0, 5] + [0, 0, 1e9, 0.1, 3]
    X[rng.random(X.shape) < 0.2] = np.nan
    ours = tv.Preprocess(fill="mean").fit_chunks(lambda: (X[i : i + size] for i in range(0, 50, size)))
    expected = make_pipeline(SimpleImputer(), StandardScaler()).fit_transform(X)
    np.testing.assert_allclose(ours.transform(X), expected, atol=1e-6)
    known = ~np.isnan(X)
    np.testing.assert_allclose(ours.inverse_transform(ours.transform(X))[known], X[known])


def test_sparse_rows_stay_sparse_and_differ_from_dense_only_by_the_mean():
    scaled = tv.Preprocess().fit_transform(sparse.csr_array(COUNTS))
    assert scaled.nnz == np.count_nonzero(COUNTS)
    np.testing.assert_allclose(scaled.toarray() - scaled.mean(axis=0), tv.Preprocess().fit_transform(COUNTS), atol=1e-9)


def test_snv_removes_gain_and_offset_and_savgol_differentiates():
    axis = np.arange(30.0)
    spectra = np.outer([1, 2, 5], axis**2) + np.array([[0], [7], [-3]])
    normal = tv.Preprocess("snv", standardize=False).fit_transform(spectra)
    np.testing.assert_allclose(normal, np.tile((axis**2 - np.mean(axis**2)) / np.std(axis**2), (3, 1)))
    slopes = tv.Preprocess("savgol:7:2:1", standardize=False).fit_transform(spectra)
    np.testing.assert_allclose(slopes, np.outer([2, 4, 10], axis), atol=1e-8)
    both = tv.Preprocess("snv,savgol:7:2:1").fit_transform(COUNTS)
    np.testing.assert_allclose([both.mean(axis=0), both.std(axis=0) - 1], 0, atol=1e-9)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_counts_are_normalised_as_scanpy_does_and_new_cells_alike(form, tmp_path):
    cells = anndata.AnnData(COUNTS.copy())
    scanpy.pp.normalize_total(cells)
    expected = np.log1p(cells.X)
    expected = expected[:, np.sort(np.argsort(-expected.var(axis=0))[:10])]

    tv.Preprocess(counts=True, n_genes=10).fit(form(COUNTS)).save(tmp_path / "p.safetensors")
    deeper = tv.load(tmp_path / "p.safetensors").transform(form(3 * COUNTS[:5]))
    np.testing.assert_allclose(sparse.csr_array(deeper).toarray(), expected[:5], rtol=1e-6)


def test_kept_genes_keep_their_names_and_an_empty_cell_stays_zero():
    frame = pd.DataFrame({"flat": [5, 5, 5, 0], "a": [0, 9, 0, 0], "b": [9, 0, 9, 0]})
    result = tv.Preprocess(counts=True, n_genes=2).set_output(transform="pandas").fit_transform(frame)
    assert result.iloc[3].to_dict() == {"a": 0, "b": 0}


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"counts": True}, np.log1p(COUNTS), "not counts"),
        ({"counts": True}, -COUNTS, "not counts"),
        ({"counts": True}, 0 * COUNTS, "Every count is zero"),
        ({"counts": True, "steps": "snv"}, COUNTS, "for spectra"),
        ({"counts": True, "n_genes": 0}, COUNTS, "at least 1"),
        ({"steps": "mcs"}, COUNTS, "not a preprocessing step"),
        ({"steps": "savgol:4"}, COUNTS, "odd WINDOW"),
        ({"steps": "savgol:41"}, COUNTS, "wider than the 40 features"),
    ],
)
def test_refusals(settings, X, message):
    with pytest.raises(tv.InputError, match=message):
        tv.Preprocess(**settings).fit(X)
