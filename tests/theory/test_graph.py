"""The graph against brute force on views × views matrices, which the library never forms."""

import itertools
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse

from twoviews.core.errors import InputError
from twoviews.theory import _eigen
from twoviews.theory.graph import AugmentationGraph

EXACT = {"rtol": 1e-10, "atol": 1e-10}


@st.composite
def cases(draw):
    """A random graph of one to three parts, wide or tall, dense or sparse, with a view of weight 0."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    blocks = []
    for _ in range(draw(st.integers(1, 3))):
        block = rng.random(rng.integers(2, 9, 2))
        blocks.append(block * (block >= block.max(axis=1, keepdims=True) * rng.random()))
    A = rng.permutation(linalg.block_diag(*blocks, np.zeros((0, 1))), axis=1)
    A /= A.sum(axis=1, keepdims=True)
    pairs = sum(np.outer(row, row) for row in A) / len(A)
    w = pairs.sum(axis=1)
    product = np.outer(w, w)
    ratio = np.divide(pairs, product, out=0 * pairs, where=product > 0)
    k = draw(st.integers(1, len(w)))
    return SimpleNamespace(
        graph=AugmentationGraph(sparse.coo_matrix(A) if draw(st.booleans()) else A),
        pairs=pairs,
        w=w,
        ratio=ratio,
        adjacency=ratio * np.sqrt(product),
        k=k,
        f=rng.standard_normal((len(w), k)),
        labels=rng.integers(0, 3, len(w)),
        rng=rng,
    )


def ring(n):
    """Each point of a ring goes to itself or the next. The eigenvalues are cos²(πj/n), in equal pairs."""
    return (sparse.eye_array(n) + sparse.eye_array(n, k=1) + sparse.eye_array(n, k=1 - n)) / 2


@given(cases())
def test_weights_ratio_and_spectrum(case):
    graph, k = case.graph, case.k
    assert_allclose(graph.weights, case.w, **EXACT)
    assert_allclose(graph.pair_weights(), case.pairs, **EXACT)
    assert_allclose(graph.density_ratio(), case.ratio, **EXACT)
    assert_allclose(graph.density_ratio([2, 0]), case.ratio[np.ix_([2, 0], [2, 0])], **EXACT)
    assert_allclose(np.exp(graph.pmi()), case.ratio, **EXACT)
    values, vectors = graph.eigenvalues(k), graph.eigenvectors(k)
    assert_allclose(values, linalg.eigvalsh(case.adjacency)[::-1][:k], **EXACT)
    assert_allclose(case.adjacency @ vectors, vectors * values, **EXACT)
    assert_allclose(vectors.T @ vectors, np.diag(values > 0), atol=1e-8)


@given(cases())
def test_the_loss_is_matrix_factorisation_and_ratio_fitting(case):
    inner, product = case.f @ case.f.T, np.outer(case.w, case.w)
    F, constant = np.sqrt(case.w)[:, None] * case.f, np.sum(case.adjacency**2)
    loss = case.graph.loss(case.f)
    assert_allclose(loss, np.sum(-2 * case.pairs * inner + product * inner**2), **EXACT)
    assert_allclose(loss + constant, np.sum((case.adjacency - F @ F.T) ** 2), **EXACT)
    assert_allclose(loss + constant, np.sum(product * (case.ratio - inner) ** 2), **EXACT)


@given(cases())
def test_no_perturbation_of_the_embedding_lowers_the_loss(case):
    best = case.graph.embedding(case.k)
    least = case.graph.loss(best)
    assert_allclose(least, -np.sum(linalg.eigvalsh(case.adjacency)[-case.k :] ** 2), **EXACT)
    assert_allclose(case.graph.loss(best @ linalg.qr(case.f.T @ case.f)[0]), least, **EXACT)
    assert all(case.graph.loss(best + step * case.f) >= least - 1e-12 for step in (-1, -1e-2, -1e-5, 1e-5, 1e-2, 1))
    assert not best[case.w == 0].any()
    assert_allclose(best[case.w > 0, 0], 1, **EXACT)


@given(cases())
def test_at_full_rank_inner_products_are_the_density_ratio(case):
    f = case.graph.embedding(case.graph.n_views)
    assert_allclose(f @ f.T, case.ratio, **EXACT)


@given(cases())
def test_row_scaling_and_a_right_factor_leave_predictions_unchanged(case):
    f, root = case.f[:, :2], np.sqrt(case.w)[:, None]
    factor = case.rng.standard_normal((f.shape[1],) * 2)
    classes, codes = np.unique(case.labels, return_inverse=True)
    probe = linalg.lstsq(root * f, root * np.eye(len(classes))[codes])[0]
    moved = case.rng.uniform(0.1, 10, (len(f), 1)) * f @ factor
    scores = np.sort(f @ probe, axis=1)
    clear = np.diff(scores, axis=1, prepend=-np.inf)[:, -1] > 1e-9
    predicted = case.graph.probe(f, case.labels)[clear]
    assert_array_equal(classes[(moved @ linalg.solve(factor, probe)).argmax(axis=1)][clear], predicted)
    assert_array_equal(case.graph.probe(f @ factor, case.labels)[clear], predicted)


@given(cases())
def test_crossing_weight_and_conductance(case):
    crossing = case.pairs[case.labels[:, None] != case.labels].sum()
    assert_allclose(case.graph.cross_label_weight(case.labels.astype(str)), crossing, **EXACT)
    inside = case.labels == case.labels[case.w.argmax()]
    expected = case.pairs[inside][:, ~inside].sum() / case.w[inside].sum()
    assert_allclose(case.graph.conductance(inside), expected, **EXACT)
    assert_allclose(case.graph.conductance(np.flatnonzero(inside)), expected, **EXACT)


@given(cases())
def test_the_bound_holds(case):
    graph, labels = case.graph, case.labels
    values = np.append(linalg.eigvalsh(case.adjacency)[::-1], 0)
    for k in range(1, graph.n_views + 1):
        f, bound, gap = graph.embedding(k), graph.probe_bound(labels, k), 1 - values[k]
        assert_allclose(bound, graph.cross_label_weight(labels) / gap if gap > 1e-12 else np.inf, **EXACT)
        assert graph.probe_error(f, labels, squared=True) <= bound + 1e-10
        assert graph.probe_error(f, labels) <= 2 * bound + 1e-10


def test_a_constant_embedding_can_only_guess_the_commonest_label():
    graph, labels = AugmentationGraph([[0.5, 0.25, 0.25]]), ["b", "a", "b"]
    assert graph.probe(np.ones(3), labels).tolist() == ["b"] * 3
    assert graph.probe_error(np.ones(3), labels) == 0.25
    assert graph.probe_error(np.ones(3), labels, squared=True) == pytest.approx(2 * 0.25 * 0.75)


def test_the_bound_is_informative_on_planted_clusters():
    labels = np.arange(200) % 4
    A = np.random.default_rng(0).random((200, 200)) * np.where(labels[:, None] == labels, 1, 0.01)
    graph = AugmentationGraph(A / A.sum(axis=1, keepdims=True))
    assert graph.probe_error(graph.embedding(4), labels, squared=True) < graph.probe_bound(labels, 4) < 0.2


def test_the_batch_loss_is_unbiased():
    torch = pytest.importorskip("torch")
    from twoviews.deep.losses import spectral_contrastive_loss

    A = np.array([[0.7, 0.3, 0.0], [0.0, 0.4, 0.6]])
    f = torch.from_numpy(np.random.default_rng(0).standard_normal((3, 2)))
    draws = [(A[o, x] * A[o, y] / 2, x, y) for o in range(2) for x in A[o].nonzero()[0] for y in A[o].nonzero()[0]]
    for size in (2, 3):
        expectation = 0
        for batch in itertools.product(draws, repeat=size):
            chances, first, second = map(list, zip(*batch, strict=True))
            expectation += np.prod(chances) * spectral_contrastive_loss(f[first], f[second]).item()
        assert_allclose(expectation, AugmentationGraph(A).loss(f.numpy()), **EXACT)


def test_discretised_gaussian_views_give_powers_of_their_correlation():
    from scipy.stats import norm

    originals, views = norm.ppf((np.arange(1000) + 0.5) / 1000), np.linspace(-25, 25, 120)
    A = norm.pdf(views, originals[:, None])
    graph = AugmentationGraph(A / A.sum(axis=1, keepdims=True))
    assert_allclose(graph.eigenvalues(4), 0.5 ** np.arange(4), atol=0.01)
    assert np.abs(graph.embedding(2)).max() < 5  # even for views of weight 1e-100


@pytest.mark.parametrize("band", [0, 10**6], ids=["plain", "banded"])
@pytest.mark.parametrize("repeats", [1, 2], ids=["square", "tall"])
def test_lanczos_finds_every_copy_of_a_repeated_eigenvalue(monkeypatch, repeats, band):
    monkeypatch.setattr(_eigen, "BAND_VALUES", band)
    monkeypatch.setattr(_eigen, "DENSE_SIDE", 0)
    graph = AugmentationGraph(sparse.vstack([sparse.block_diag([ring(40)] * 4)] * repeats))
    expected = np.sort(np.tile(np.cos(np.pi * np.arange(40) / 40) ** 2, 4))[::-1][:14]
    assert_allclose(graph.eigenvalues(14), expected, **EXACT)
    assert_allclose(graph.loss(graph.embedding(14)), -np.sum(expected**2), **EXACT)


def test_a_long_shuffled_ring_whose_eigenvalues_crowd_against_one():
    n, rng = 20_000, np.random.default_rng(0)
    graph = AugmentationGraph(sparse.csr_array(ring(n))[rng.permutation(n)][:, rng.permutation(n)])
    assert_allclose(1 - graph.eigenvalues(5), np.sin(np.pi * np.array([0, 1, 1, 2, 2]) / n) ** 2, rtol=1e-6)


def test_a_band_of_nearly_separate_parts_keeps_its_lower_eigenvalues_exact(monkeypatch):
    A = np.random.default_rng(0).random((300, 300)) * (np.abs(np.subtract.outer(*[np.arange(300)] * 2)) < 3)
    part = np.arange(300) // 10
    A *= np.where(part[:, None] == part, 1, 1e-14)
    A /= A.sum(axis=1, keepdims=True)
    expected = AugmentationGraph(A).embedding(50)
    monkeypatch.setattr(_eigen, "DENSE_SIDE", 0)
    graph = AugmentationGraph(sparse.csr_array(A))
    assert_allclose(graph.loss(graph.embedding(50)), graph.loss(expected), **EXACT)


def test_lanczos_beyond_the_rank(monkeypatch):
    monkeypatch.setattr(_eigen, "DENSE_SIDE", 0)
    A = np.repeat(np.random.default_rng(0).dirichlet(np.ones(90), 3), 30, axis=0)
    graph = AugmentationGraph(A)
    f = graph.embedding(8)
    assert_allclose(f @ f.T, graph.density_ratio(), **EXACT)
    assert not graph.eigenvalues(8)[3:].any()


def test_a_large_graph_never_becomes_views_by_views():
    n, rng = 24_000, np.random.default_rng(0)
    labels = np.arange(n) % 4
    neighbours = (4 * rng.integers(0, n // 4, (n, 5)) + labels[:, None] + (rng.random((n, 5)) < 0.01)) % n
    tracemalloc.start()
    graph = AugmentationGraph(sparse.csr_array((np.full(5 * n, 0.2), neighbours.ravel(), 5 * np.arange(n + 1))))
    k = int(np.sum(graph.eigenvalues(4) == 1)) + 3
    error = graph.probe_error(graph.embedding(k), labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error < 0.01
    assert peak < 40e6
    with pytest.raises(InputError, match="at most 20,000"):
        graph.density_ratio()


def test_from_data_merges_equal_views():
    graph = AugmentationGraph.from_data(np.array([[1, 2], [1, 3]]), lambda x: [x * [1, 0], x * [0, 1], x * [1, 0]])
    assert_array_equal(graph.views, [[1, 0], [0, 2], [0, 3]])
    assert_allclose(graph.kernel.toarray(), np.array([[2, 1, 0], [2, 0, 1]]) / 3)


def test_from_data_takes_probabilities():
    graph = AugmentationGraph.from_data(["cat", "cot"], lambda word: {word: 0.75, word[0]: 0.25})
    assert graph.views == ["cat", "c", "cot"]
    assert_allclose(graph.weights, [0.375, 0.25, 0.375])


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("row", "message"),
    [([0.5, 0.4], "Row 1 .* sums to 0.9"), ([1.5, -0.5], "Row 1 .* -0.5 in column 1"), ([np.nan, 1], "Row 1 .* nan")],
)
def test_a_row_that_is_no_distribution_is_named(form, row, message):
    with pytest.raises(InputError, match=message):
        AugmentationGraph(form([[1.0, 0.0], row]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda graph: graph.embedding(4), "from 1 to the number of views, 3"),
        (lambda graph: graph.probe_bound([0, 1, 1], 0), "k is 0"),
        (lambda graph: graph.probe_bound([0, 1], 1), "each of 3 views"),
        (lambda graph: graph.cross_label_weight(["a", None, "b"]), "View 1 has no label"),
        (lambda graph: graph.loss(np.ones((2, 3))), "each of 3 views"),
        (lambda graph: graph.loss([0, 1, np.inf]), "view 2 is NaN or infinite"),
        (lambda graph: graph.conductance([2]), "weight 0"),
        (lambda graph: graph.conductance([3]), "indices 0…2"),
        (lambda graph: AugmentationGraph([0.5, 0.5]), "originals × views"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(AugmentationGraph([[0.5, 0.5, 0], [0, 1, 0]]))


@pytest.mark.parametrize("form", [np.array, list, tuple, pd.Series, "tensor"])
def test_from_data_merges_views_masked_by_nan_in_any_container(form):
    form = pytest.importorskip("torch").tensor if form == "tensor" else form
    masked = lambda x: [form(np.where(mask, np.nan, x)) for mask in np.eye(2)]  # noqa: E731
    graph = AugmentationGraph.from_data(np.array([[1, 2], [1, 3]]), masked)
    assert_allclose(graph.kernel.toarray(), [[0.5, 0.5, 0], [0, 0.5, 0.5]])


def test_from_data_keeps_unequal_views_apart():
    assert AugmentationGraph.from_data([0], lambda _: [[1, "a"], ["1", "a"], [[1], [1, 2]], {1}]).n_views == 4


@pytest.mark.parametrize("augment", [str.upper, len])
def test_from_data_refuses_one_view_in_place_of_a_list(augment):
    with pytest.raises(InputError, match="must return a list"):
        AugmentationGraph.from_data(["cat"], augment)
