from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy
from scipy import sparse
from scipy.signal import savgol_filter
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import twoviews as tv
from twoviews.tables.scale import looks_logged, looks_raw

rng = np.random.default_rng(0)
COUNTS = rng.poisson(rng.gamma(1, 2, (1, 40)) * rng.uniform(0.5, 2, (90, 1))).astype(float)


@pytest.mark.filterwarnings("ignore:Skipping check check_array_api_input")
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


def stepped(steps, X, features=None, **settings):
    return tv.Preprocess(steps, standardize=False, **settings).fit_transform(X, features=features)


def test_logarithms_and_what_they_make_of_zeros_and_non_detects():
    X = np.array([[8.0, 100], [32, 0], [np.nan, 1000]])
    np.testing.assert_allclose(stepped("log2", X, fill="low"), np.log2([[8, 100], [32, 50], [4, 1000]]))
    np.testing.assert_allclose(stepped("log10", X, fill="mean"), np.log10([[8, 100], [32, 50], [16, 1000]]))
    np.testing.assert_allclose(stepped(None, X, fill="low")[:, 0], [8, 32, 4])
    np.testing.assert_allclose(stepped(None, np.array([[18.0], [20], [np.nan]]), fill="low")[2], 18 - np.log(2))
    np.testing.assert_allclose(stepped("arcsinh:5", X[:2] - 20), np.arcsinh((X[:2] - 20) / 5))


@pytest.mark.parametrize("step", ["median", "pqn"])
def test_dilution_is_removed_from_raw_values_and_from_logarithms(step):
    profile, dilution = np.geomspace(1e3, 1e6, 21), np.array([[0.5], [1], [3]])
    X = profile * dilution
    X[0, -1] *= 50  # a real change, which must stay
    expected = X / dilution
    np.testing.assert_allclose(stepped(step, X), expected, rtol=1e-9)
    for result in (stepped(f"{step},log2", X), stepped(f"log2,{step}", X), stepped(step, np.log2(X))):
        np.testing.assert_allclose(result, np.log2(expected))


def test_scatter_corrections_return_the_reference_for_new_rows():
    x = np.linspace(0, 1, 60) ** 1.3
    pure, names = np.sin(9 * x), list(map(str, 900 + 500 * x))
    for steps, added in (("msc", 0.4), ("emsc", 0.4 - x + 2 * x**2), ("emsc:3", x**3)):
        fitted = tv.Preprocess(steps, standardize=False).fit([0.5 * pure, 1.5 * pure], features=names)
        np.testing.assert_allclose(fitted.transform([3 * pure + added])[0], pure, atol=1e-9)


def test_the_baseline_goes_and_the_peaks_stay():
    x = np.linspace(0, 1, 700)
    peaks = sum(np.exp(-(((x - centre) / 0.004) ** 2)) for centre in (0.2, 0.5, 0.7))
    result = stepped("baseline", np.array([peaks + 10 * np.exp(-x), peaks + 3 * x]))
    np.testing.assert_allclose(result, [peaks, peaks], atol=0.05)


def test_savgol_follows_an_uneven_grid():
    x = 900 + np.cumsum(np.tile([4.0, 4, 2.5], 12))
    frame = pd.DataFrame([(x - 950) ** 2, 3 * x], columns=x.astype(str))
    step = np.diff(x).mean()
    np.testing.assert_allclose(stepped("savgol:7:2:1", frame), step * np.array([2 * (x - 950), 3 + 0 * x]), atol=1e-6)
    np.testing.assert_allclose(stepped("savgol:7:2:2", frame)[0], 2 * step**2)
    barely = 900 + np.arange(40) + 0.011 * (np.arange(40) == 20)
    ours = stepped("savgol:9:3:1", COUNTS, list(map(str, barely)))
    np.testing.assert_allclose(ours, savgol_filter(COUNTS, 9, 3, deriv=1), atol=0.05)


def blanked(X, share):
    return np.where(np.random.default_rng(2).random(X.shape) < share, np.nan, X)


@pytest.mark.parametrize("share", [0.05, 0.4])
def test_estimates_are_nearly_as_good_as_those_from_the_true_covariance(share, tmp_path):
    rng = np.random.default_rng(3)
    W = rng.normal(size=(30, 5))
    C = W @ W.T + 0.2 * np.eye(30)
    X = rng.multivariate_normal(np.zeros(30), C, 600)
    holed = blanked(X, share)
    best = holed.copy()
    for row, m in zip(best, np.isnan(holed), strict=True):
        row[m] = C[m][:, ~m] @ np.linalg.solve(C[~m][:, ~m], row[~m])
    tv.Preprocess(standardize=False).fit(holed[:400]).save(tmp_path / "p.safetensors")
    ours = tv.load(tmp_path / "p.safetensors").transform(holed[400:])
    assert np.linalg.norm(ours - X[400:]) < 1.15 * np.linalg.norm((best - X)[400:])
    np.testing.assert_array_equal(ours[~np.isnan(holed[400:])], X[400:][~np.isnan(holed[400:])])


@pytest.mark.parametrize("shape", [(60, 30), (20, 300), (500, 4)])
def test_estimates_do_no_harm_where_columns_are_unrelated(shape):
    X = np.random.default_rng(4).normal(size=shape)
    ours, mean = (np.linalg.norm(stepped(None, blanked(X, 0.2), fill=fill) - X) for fill in ("estimate", "mean"))
    assert ours < 1.03 * mean


def test_the_sample_of_rows_does_not_depend_on_the_chunks(monkeypatch):
    monkeypatch.setattr("twoviews.tables._column_moments.MOST_SAMPLED", 40)
    X = blanked(COUNTS + 1, 0.1)
    parts = tv.Preprocess("pqn,log2,msc").fit_chunks(lambda: iter(np.array_split(X, 7)))
    np.testing.assert_allclose(parts.transform(X), tv.Preprocess("pqn,log2,msc").fit_transform(X), atol=1e-8)


@pytest.mark.parametrize(
    ("version", "steps", "fill"), [(1, "snv,savgol:5:2:1", "mean"), (2, "log2,pqn,msc", "estimate")]
)
def test_stored_formats_keep_their_filling(version, steps, fill):
    X = np.exp(np.outer(np.sin(np.arange(30)), np.cos(np.arange(12)))) + np.sin(np.arange(360) ** 2).reshape(30, 12) / 9
    stored = tv.load(Path(__file__).parents[1] / "formats" / f"preprocess-{version}.safetensors")
    holed = np.where(np.eye(30, 12), np.nan, X)
    np.testing.assert_allclose(
        stored.transform(holed), tv.Preprocess(steps, fill=fill).fit(X).transform(holed), atol=1e-6
    )


def test_round_off_is_constant_but_small_units_are_not():
    X = np.random.default_rng(5).normal(size=(50, 3)) * [1, 1e-17, 1e-12]
    np.testing.assert_allclose(tv.Preprocess().fit(X).transform([[0, 0.004, 0]])[0, 1], 0.004)
    np.testing.assert_allclose(tv.Preprocess().fit_transform(X).std(axis=0), [1, 0, 1], atol=1e-9)
    np.testing.assert_allclose(tv.Preprocess().fit_transform(X[:, 1:2]).std(), 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_raw_counts_given_to_a_model_of_logarithms_are_warned_of(form):
    fitted = tv.Preprocess().fit(form(np.log1p(COUNTS[:50])))
    fitted.transform(form(np.log1p(COUNTS[50:])))
    tv.Preprocess().fit(form(COUNTS[:50])).transform(form(COUNTS[50:]))
    with pytest.warns(tv.DataWarning, match="raw counts"):
        fitted.transform(form(COUNTS[50:]))


def test_estimated_counts_may_be_fractional_but_logarithms_are_still_refused():
    fitted = tv.Preprocess(counts=True).fit(COUNTS * 2.37)
    expected = np.log1p(COUNTS * 2.37 * np.median(COUNTS.sum(axis=1)) / COUNTS.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(fitted.transform(COUNTS * 2.37), expected)
    with pytest.raises(tv.InputError, match="as logarithms do"):
        fitted.transform(expected)


def test_genes_are_selected_without_counts_only_when_asked():
    X = np.random.default_rng(6).normal(size=(30, 2100)) * np.r_[np.ones(2098), 9, 9]
    assert stepped(None, X).shape[1] == 2100
    np.testing.assert_array_equal(stepped(None, X, n_genes=2), X[:, -2:])


def test_raw_intensities_are_told_from_logarithms():
    rng = np.random.default_rng(7)
    logs = rng.normal(rng.normal(12, 2, 80), 0.3, (60, 80))
    for X, raw, logged in [(np.exp(logs), True, False), (logs, False, True), (1000 + logs, False, False)]:
        assert (looks_raw(blanked(X, 0.3)), looks_logged(X)) == (raw, logged)


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"counts": True}, np.log1p(COUNTS), "not counts"),
        ({"counts": True}, -COUNTS, "not counts"),
        ({"counts": True}, 0 * COUNTS, "Every count is zero"),
        ({"counts": True, "steps": "snv"}, COUNTS, "for spectra"),
        ({"counts": True, "n_genes": 0}, COUNTS, "at least 1"),
        ({"steps": "mcs"}, COUNTS, "not a preprocessing step"),
        ({"steps": "log2"}, COUNTS - 2, "use arcsinh"),
        ({"steps": "snv,log10"}, COUNTS, "Put log10 before"),
        ({"steps": "arcsinh:0"}, COUNTS, "above 0"),
        ({"fill": "zero"}, COUNTS, "estimate, low, mean"),
        ({"steps": "savgol:4"}, COUNTS, "odd WINDOW"),
        ({"steps": "savgol:41"}, COUNTS, "wider than the 40 features"),
    ],
)
def test_refusals(settings, X, message):
    with pytest.raises(tv.InputError, match=message):
        tv.Preprocess(**settings).fit(X)
