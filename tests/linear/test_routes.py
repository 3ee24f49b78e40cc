"""Every way in gives the same result: Γ by pandas, parts, streams, sparse rows, the rows' span, no d × d matrix."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import clone

import twoviews as tv
from twoviews.linear import accumulate, measure, stream
from twoviews.linear.moments import suits_float32

FIXED = {"alignment": 1.5, "shrinkage": 0.05}


def all_ids(item):
    rng = np.random.default_rng(1)
    return {"replicates": item, "batch": rng.integers(3, size=len(item)), "background": rng.random(len(item)) < 0.2}


def weights(model):
    return model.coef_ if isinstance(model, tv.AugmentedRidge) else np.vstack([model.components_, model.patterns_])


def assert_same(a, b, tolerance=1e-8):
    np.testing.assert_allclose(weights(a), weights(b), atol=tolerance * np.abs(weights(b)).max(), rtol=0)
    np.testing.assert_allclose(a.mean_, b.mean_, atol=tolerance)
    assert (a.alignment_, a.shrinkage_) == pytest.approx((b.alignment_, b.shrinkage_))


def in_chunks(X, size):
    return tv.Stream(lambda: (X[i : i + size] for i in range(0, X.shape[0], size)), *X.shape)


def test_sources_of_nuisance_add_up_as_pandas_computes_them(paired):
    X, item, _ = paired(each=3)
    X, item = X[:300], item[:300]  # items of one, two and three rows
    ids, frame = all_ids(item), pd.DataFrame(X)
    batch_means = frame.groupby(ids["batch"]).transform("mean")
    within = (frame - batch_means) - (frame - batch_means).groupby(item).transform("mean")
    gamma = (within.T @ within) / (len(X) - len(set(item))) + batch_means.cov(ddof=0) + frame[ids["background"]].cov()
    known = tv.Reconstruction(3, nuisance=gamma + 0.3 * np.eye(12), **FIXED).fit(X)
    assert_same(tv.Reconstruction(3, nuisance=0.3, **FIXED).fit(X, **ids), known)


def jitter(rows, rng):
    return rows * rng.uniform(0.9, 1.1, (len(rows), 1))


@given(
    cuts=st.sets(st.integers(1, 119), max_size=8),
    model=st.sampled_from(
        [
            tv.JointEmbedding(3),
            tv.Reconstruction(2, augment=[tv.Sampled(jitter, 2), tv.Mask(0.1)], **FIXED),
            tv.AugmentedRidge(center=False),
        ]
    ),
    names=st.sets(st.sampled_from(["replicates", "batch", "background"])),
)
def test_partial_fit_over_any_split_equals_fit(paired, cuts, model, names):
    X, item, y = paired(items=40, each=3)
    ids = {name: values for name, values in all_ids(item).items() if name in names}
    parts = clone(model)
    for rows in np.split(np.arange(120), sorted(cuts | {119})):
        parts.partial_fit(X[rows], y[rows], **{name: values[rows] for name, values in ids.items()})
    assert_same(parts, clone(model).fit(X, y, **ids))


def test_partial_fit_goes_on_after_a_result_was_read_or_a_part_refused(paired):
    X, item, _ = paired()
    model = tv.JointEmbedding(3).partial_fit(X[:200], replicates=item[:200])
    early = model.transform(X)
    with pytest.raises(tv.InputError, match="NaN in row 300"):
        model.partial_fit(np.vstack([X[200:], X[:1] * np.nan]), replicates=[*item[200:], 0])
    with pytest.raises(tv.InputError, match="came with replicates"):
        model.partial_fit(X[200:])
    model.partial_fit(X[200:], replicates=item[200:].astype(str))
    assert_same(model, tv.JointEmbedding(3).fit(X, replicates=item))
    assert not np.allclose(model.transform(X), early)


def test_partial_fit_after_fit_takes_new_items_only(paired):
    X, item, _ = paired()
    old = item < 100
    model = tv.JointEmbedding(3).fit(X[old], replicates=item[old])
    with pytest.raises(tv.InputError, match="`fit` has seen"):
        model.partial_fit(X, replicates=item)
    assert_same(model.partial_fit(X[~old], replicates=item[~old]), tv.JointEmbedding(3).fit(X, replicates=item))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, pd.DataFrame, lambda X: in_chunks(X, 23)])
@pytest.mark.parametrize("match", [0, 5])
def test_forms_of_input_agree(paired, form, match, monkeypatch):
    X, item, _ = paired()
    expected = tv.JointEmbedding(3, match=match).fit(X, **all_ids(item))
    monkeypatch.setattr(stream, "CHUNK_VALUES", 500)
    model = tv.JointEmbedding(3, match=match).fit(form(X), **all_ids(item))
    assert_same(model, expected)
    np.testing.assert_allclose(model.transform(form(X)), expected.transform(X), atol=1e-7)


def test_large_float32_rows_stay_float32_and_agree(paired):
    X, item, _ = paired(items=20_000, d=30)
    X += np.random.default_rng(1).normal(size=X.shape)
    assert suits_float32(X.astype(np.float32))
    single = tv.JointEmbedding(3, **FIXED).fit((X + 100).astype(np.float32), replicates=item)
    assert single.transform(X.astype(np.float32)).dtype == single.components_.dtype == np.float32
    assert_same(single, tv.JointEmbedding(3, **FIXED).fit(X + 100, replicates=item), 1e-4)


def test_scattered_replicates_go_to_disk_and_leave_nothing(paired, monkeypatch, tmp_path):
    X, item, _ = paired(items=5000, d=100)
    monkeypatch.setattr(accumulate, "PIECE_BYTES", 2**19)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    tracemalloc.start()
    model = tv.JointEmbedding(3, **FIXED).fit(in_chunks(X, 300), replicates=item)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert not list(tmp_path.iterdir())
    assert_same(model, tv.JointEmbedding(3, **FIXED).fit(X, replicates=item))


def test_a_stream_that_changes_length_is_refused():
    X = np.random.default_rng(0).normal(size=(20, 3))
    for declared, message in ((25, "ended after 20"), (15, "more than the 15")):
        with pytest.raises(tv.InputError, match=message):
            tv.JointEmbedding(2).fit(tv.Stream(lambda: [X[:10], X[10:]], declared, 3))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        tv.JointEmbedding(3, shrinkage=0.1, whiten=True),
        tv.Reconstruction(3, augment=tv.Sampled(jitter, 2), nuisance=0.2, **FIXED),
        tv.AugmentedRidge(center=False, **FIXED),
    ],
)
def test_wide_data_in_the_rows_span_equals_the_full_solution(paired, model, form):
    X, item, y = paired(items=20, d=520)
    wide = clone(model).fit(form(X), y, **all_ids(item))
    with pytest.raises(tv.InputError, match="no moments"):
        wide.partial_fit(X, y, **all_ids(item))
    assert_same(wide, clone(model).partial_fit(X, y, **all_ids(item)), 1e-7)


@pytest.mark.parametrize("form", [sparse.csr_array, lambda X: in_chunks(X, 70)])
@pytest.mark.parametrize(
    "model",
    [
        tv.JointEmbedding(3, match=5, **FIXED),
        tv.JointEmbedding(3, augment=tv.Mask(0.2), center=False, whiten=True, **FIXED),
        tv.JointEmbedding(3, alignment=0),
        tv.Reconstruction(3, augment=tv.Mask(0.2), nuisance=np.linspace(0, 1, 150), **FIXED),
        tv.AugmentedRidge(augment=tv.Mask(0.2), **FIXED),
    ],
)
def test_the_solver_without_square_matrices_equals_the_full_solution(paired, model, form, monkeypatch):
    X, item, y = paired(d=150)
    expected = clone(model).fit(X, y, **all_ids(item))
    monkeypatch.setattr(measure, "LARGEST_SIDE", 100)
    monkeypatch.setattr(measure, "SAMPLE_ROWS", 60)
    assert_same(clone(model).fit(form(X), y, **all_ids(item)), expected, 1e-6)


def test_a_large_sparse_matrix_is_never_made_dense(monkeypatch):
    monkeypatch.setattr(measure, "SAMPLE_ROWS", 200)
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=8000)
    markers = sparse.csr_array((np.full(8000, 3.0), (np.arange(8000), kind)), shape=(8000, 12_000))
    X = sparse.random_array((8000, 12_000), density=0.001, format="csr", rng=rng) + markers
    tracemalloc.start()
    Z = tv.JointEmbedding(1).fit_transform(X, batch=rng.integers(2, size=8000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 12_000
    assert abs(np.corrcoef(Z[:, 0], kind)[0, 1]) > 0.99
