"""The augmentation graph of HaoChen et al. (2021), whose top eigenvectors are what contrastive learning computes.

Its vertices are views. With A(x | o) the probability that original o gives view x, and o drawn uniformly:

    w(x, x′) = mean_o A(x | o) A(x′ | o)      how often x and x′ form a positive pair
    w(x)     = mean_o A(x | o)                how often x is drawn
    Ā        = w(x, x′) / √(w(x) w(x′))       the normalised adjacency, with eigenvalues 1 = γ₁ ≥ γ₂ ≥ … ≥ 0

Ā = MᵀM for M = A / √(n w), which is as sparse as the kernel A. Everything here works on that factor.

`pair_weights`, `density_ratio` and `pmi` are dense, so they take at most 20,000 views. An eigenvector of eigenvalue 0
is returned as zeros. Ask for a k at which the spectrum has a gap: elsewhere a large graph takes many times as long,
unless it is long and thin. `probe_bound` is a computable form of the paper's Theorem 3.8, whose own constant is NP-hard
to find.
"""

import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from twoviews.core.errors import InputError
from twoviews.theory._eigen import ROUNDING, top_eigenpairs

MOST_PAIRWISE_VIEWS = 20_000  # a views × views matrix of this side takes 3.2 GB


class AugmentationGraph:
    """The graph of a kernel: originals × views, dense or sparse, each row the distribution of one original's views.

    `weights` is w, one value a view. A view of weight 0 counts for nothing, and its embedding is 0.

    Each number's views are itself and the next. No view links the low numbers to the high ones, so the graph has two
    parts, and a linear probe on two components tells them apart:

    >>> import twoviews as tv
    >>> graph = tv.AugmentationGraph.from_data([0, 1, 10, 11], lambda x: [x, x + 1])
    >>> graph.views, graph.eigenvalues(3).round(2)
    ([0, 1, 2, 10, 11, 12], array([1. , 1. , 0.5]))
    >>> graph.probe_error(graph.embedding(2), [view < 5 for view in graph.views])
    0.0
    """

    def __init__(self, kernel: Any) -> None:
        self.kernel = _checked_kernel(kernel)
        self.n_originals, self.n_views = self.kernel.shape
        self.weights: np.ndarray = self.kernel.sum(axis=0) / self.n_originals
        self.views: list[Any] | None = None
        self._inverse_root = np.divide(1, np.sqrt(self.weights), out=np.zeros(self.n_views), where=self.weights > 0)
        self._values, self._vectors = np.empty(0), np.empty((self.n_originals, 0))

    @classmethod
    def from_data(cls, originals: Iterable[Any], augment: Callable[[Any], Any]) -> "AugmentationGraph":
        """The graph of a discrete augmentation. Equal views share a vertex, and `graph.views` lists the vertices.

        `augment(original)` gives every view of it: a list of equally likely ones, or a dict from view to probability.
        A view is an array, a tensor, a list or anything hashable. NaN equals NaN, so it can mark a masked value.
        """
        columns: dict[Hashable, int] = {}
        views: list[Any] = []
        probabilities: list[float] = []
        indices, starts = [], [0]
        for original in originals.to_numpy() if isinstance(originals, pd.DataFrame) else originals:
            outcomes = augment(original)
            if isinstance(outcomes, str | bytes) or not isinstance(outcomes, Iterable):
                raise InputError(f"augment returned {outcomes!r}. It must return a list of all the original's views.")
            if isinstance(outcomes, Mapping):
                probabilities += outcomes.values()
            else:
                outcomes = list(outcomes)
                probabilities += [1 / len(outcomes) for _ in outcomes]
            for view in outcomes:
                indices.append(columns.setdefault(_key(view), len(columns)))
                if len(columns) > len(views):
                    views.append(view)
            starts.append(len(indices))
        graph = cls(sparse.csr_array((probabilities, indices, starts), shape=(len(starts) - 1, len(views))))
        graph.views = views
        return graph

    def __repr__(self) -> str:
        return f"<AugmentationGraph of {self.n_originals:,} originals and {self.n_views:,} views>"

    def eigenvalues(self, k: int) -> np.ndarray:
        """γ₁ … γ_k. As many equal 1 as the graph has connected parts."""
        return self._spectrum(k)[0].copy()

    def embedding(self, k: int) -> np.ndarray:
        """The views × k embedding of least loss: the top eigenvectors, times √γ, divided by √w. Column 0 is 1."""
        f = self.kernel.T @ self._spectrum(k)[1]  # an average over originals, so exact even for the rarest view
        f *= self._inverse_root[:, None]
        f *= self._inverse_root[:, None] / np.sqrt(self.n_originals)
        f *= np.where(f.max(axis=0) >= -f.min(axis=0), 1, -1)
        return f

    def eigenvectors(self, k: int) -> np.ndarray:
        """The top unit eigenvectors of Ā, views × k. Where the eigenvalue is 0, so is the column."""
        vectors, values = self.embedding(k), self.eigenvalues(k)
        vectors *= np.sqrt(self.weights)[:, None]
        vectors /= np.sqrt(np.where(values > 0, values, 1))
        return vectors

    def pair_weights(self, views: ArrayLike | None = None) -> np.ndarray:
        """w(x, x′) as a dense matrix, between all views or those chosen by a mask or by index."""
        return self._pairwise(np.ones(self.n_views), views)

    def density_ratio(self, views: ArrayLike | None = None) -> np.ndarray:
        """w(x, x′) / (w(x) w(x′)), which the best embedding's inner products estimate. Dense, as `pair_weights`."""
        return self._pairwise(self._inverse_root**2, views)

    def pmi(self, views: ArrayLike | None = None) -> np.ndarray:
        """Pointwise mutual information, the log of the density ratio: −inf for views that never pair."""
        with np.errstate(divide="ignore"):
            return np.log(self.density_ratio(views))

    def loss(self, f: ArrayLike) -> float:
        """The exact spectral contrastive loss of an embedding, views × k: −2 E[f(x)·f(x⁺)] + E[(f(x)·f(x⁻))²]."""
        f = self._checked_embedding(f)
        positives = np.linalg.norm(self.kernel @ f) ** 2 / self.n_originals
        second_moment = (f.T * self.weights) @ f
        return float(-2 * positives + np.sum(second_moment**2))

    def cross_label_weight(self, labels: ArrayLike) -> float:
        """φ, the probability that the two views of a positive pair differ in label. One label a view."""
        shares = sparse.csr_array(self.kernel @ self._one_hot(labels)[0]).data  # of each label, original by original
        return max(float(shares @ (1 - shares)) / self.n_originals, 0.0)

    def conductance(self, views: ArrayLike) -> float:
        """The probability that a view in the set, given as a mask or by index, has its partner outside the set."""
        inside = np.zeros(self.n_views)
        inside[self._chosen(views)] = 1
        shares = self.kernel @ inside
        if shares.sum() == 0:
            raise InputError("The set has weight 0, so it has no conductance. Include a view that can occur.")
        return float(shares @ (self.kernel @ (1 - inside)) / shares.sum())

    def probe_bound(self, labels: ArrayLike, k: int) -> float:
        """φ / (1 − γ_{k+1}), a bound on the squared error of the probe on `embedding(k)`. Infinite if γ_{k+1} = 1.

        The probe's error rate is at most twice this.
        """
        crossing = self.cross_label_weight(labels)
        gap = 1 - self.eigenvalues(k + 1)[k] if self._checked_count(k) < self.n_views else 1.0
        return float(crossing / gap) if gap > ROUNDING else np.inf

    def probe(self, f: ArrayLike, labels: ArrayLike) -> np.ndarray:
        """The label that a least-squares probe, weighted by w and with no intercept, gives each view."""
        one_hot, classes = self._one_hot(labels)
        return classes[self._probe_scores(f, one_hot).argmax(axis=1)]

    def probe_error(self, f: ArrayLike, labels: ArrayLike, *, squared: bool = False) -> float:
        """That probe's error rate over the views, or with `squared` its squared error on one-hot labels."""
        one_hot = self._one_hot(labels)[0]
        scores = self._probe_scores(f, one_hot)
        errors = np.square(scores - one_hot).sum(axis=1) if squared else scores.argmax(axis=1) != one_hot.indices
        return float(self.weights @ errors)

    def _probe_scores(self, f: ArrayLike, one_hot: sparse.csr_array) -> np.ndarray:
        f, root = self._checked_embedding(f), np.sqrt(self.weights)[:, None]
        return f @ np.linalg.lstsq(root * f, root * one_hot.toarray())[0]

    def _spectrum(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The top eigenvalues, and the eigenvectors of M Mᵀ, which has the same ones: originals × k."""
        if self._checked_count(k) > len(self._values):
            self._values, self._vectors = self._solve(k)
        return self._values[:k], self._vectors[:, :k]

    def _solve(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        parts = self._parts()
        n_parts = min(parts.shape[1], k)
        n_others = min(k, self.n_originals) - n_parts
        found, others = np.empty(0), np.empty((self.n_originals, 0))
        if n_others:
            M = self.kernel @ sparse.diags_array(self._inverse_root / np.sqrt(self.n_originals))
            if self.n_originals <= self.n_views:
                found, others = top_eigenpairs(M, parts, n_others)
            else:
                found, others = top_eigenpairs(M.T, sparse.csr_array(M.T @ parts), n_others)
                others = M @ others
                others /= np.sqrt(np.where(found > 0, found, 1))
            others *= found > 0
        values, vectors = np.zeros(k), np.zeros((self.n_originals, k))
        # Any basis of the parts would do. In this one the first coordinate is constant, as in a connected graph.
        root_sizes = parts.sum(axis=0)
        basis = np.linalg.qr(np.column_stack([root_sizes, np.eye(len(root_sizes), n_parts - 1)]))[0]
        values[:n_parts], vectors[:, :n_parts] = 1, parts @ basis
        values[n_parts : n_parts + n_others], vectors[:, n_parts : n_parts + n_others] = found, others
        return values, vectors

    def _parts(self) -> sparse.csr_array:
        """The eigenvectors of eigenvalue 1, known exactly: one unit column a connected part, the heaviest first."""
        n, size = self.n_originals, self.n_originals + self.n_views
        edges = sparse.csr_array(self.kernel)
        starts = np.pad(edges.indptr, (0, self.n_views), mode="edge")
        bipartite = sparse.csr_array((edges.data, edges.indices + n, starts), shape=(size, size))
        part = connected_components(bipartite, directed=False)[1][:n]
        _, part, sizes = np.unique(part, return_inverse=True, return_counts=True)
        rank = np.argsort(np.argsort(-sizes, kind="stable"))
        return sparse.csr_array((sizes[part] ** -0.5, rank[part], np.arange(n + 1)))

    def _pairwise(self, scale: np.ndarray, views: ArrayLike | None) -> np.ndarray:
        chosen = np.arange(self.n_views) if views is None else self._chosen(views)
        if len(chosen) > MOST_PAIRWISE_VIEWS:
            raise InputError(
                f"A dense matrix between {len(chosen):,} views is too large. "
                f"Choose at most {MOST_PAIRWISE_VIEWS:,} of them with views=."
            )
        factor = self.kernel[:, chosen] @ sparse.diags_array(scale[chosen] / np.sqrt(self.n_originals))
        product = factor.T @ factor
        return product.toarray() if sparse.issparse(product) else product

    def _chosen(self, views: Any) -> np.ndarray:
        views = np.asarray(sorted(views) if isinstance(views, set | frozenset) else views)
        if views.dtype == bool and views.shape == (self.n_views,):
            return np.flatnonzero(views)
        integers = views.ndim == 1 and (views.dtype.kind in "iu" or len(views) == 0)
        if not integers or np.any((views < 0) | (views >= self.n_views)):
            raise InputError(f"Choose views by a mask of {self.n_views} booleans, or by indices 0…{self.n_views - 1}.")
        return views.astype(int)

    def _one_hot(self, labels: Any) -> tuple[sparse.csr_array, np.ndarray]:
        if np.shape(labels) != (self.n_views,):
            raise InputError(f"labels has shape {np.shape(labels)}. Give one label for each of {self.n_views} views.")
        codes, classes = pd.factorize(pd.Series(labels))
        if codes.min() < 0:
            raise InputError(f"View {codes.argmin()} has no label. Give every view one.")
        return sparse.csr_array((np.ones(self.n_views), codes, np.arange(self.n_views + 1))), np.asarray(classes)

    def _checked_embedding(self, f: ArrayLike) -> np.ndarray:
        f = np.asarray(f, dtype=float)
        if f.ndim not in (1, 2) or len(f) != self.n_views:
            raise InputError(f"The embedding has shape {f.shape}. Give one row for each of {self.n_views} views.")
        if not np.isfinite(f).all():
            raise InputError(f"The embedding of view {np.argwhere(~np.isfinite(f))[0, 0]} is NaN or infinite.")
        return f.reshape(self.n_views, -1)

    def _checked_count(self, k: int) -> int:
        if not isinstance(k, numbers.Integral) or not 1 <= k <= self.n_views:
            raise InputError(f"k is {k!r}. It must be a whole number from 1 to the number of views, {self.n_views}.")
        return k


def _key(view: Any) -> Hashable:
    """Equal for equal views. Python itself hashes a tensor, and each NaN, by identity."""
    if hasattr(view, "__array__"):
        view = np.asarray(view)
        if view.ndim == 1 and view.dtype.kind in "biuf" and not np.isnan(view).any():
            return tuple(view.tolist())
        view = list(view) if view.ndim > 1 else view.tolist()
    if isinstance(view, list | tuple):
        return tuple(map(_key, view))
    if isinstance(view, set):
        return frozenset(view)
    return np.nan if isinstance(view, float) and view != view else view


def _checked_kernel(kernel: Any) -> Any:
    """A float64 copy whose rows sum to 1 exactly."""
    try:
        kernel = (
            sparse.csr_array(kernel, dtype=float, copy=True) if sparse.issparse(kernel) else np.array(kernel, float)
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"The kernel must be a matrix of probabilities, originals × views ({error}).") from error
    if kernel.ndim != 2 or 0 in kernel.shape:
        raise InputError(f"The kernel has shape {kernel.shape}. It must be originals × views, at least 1 × 1.")
    if sparse.issparse(kernel):
        kernel.sum_duplicates()
        kernel.eliminate_zeros()
    rows, columns = (kernel < 0).nonzero()
    if len(rows):
        raise InputError(
            f"Row {rows[0]} of the kernel holds {kernel[rows[0], columns[0]]:g} in column {columns[0]}. "
            "A probability cannot be negative."
        )
    sums = kernel.sum(axis=1)
    wrong = np.flatnonzero(~(np.abs(sums - 1) <= 1e-5))  # loose enough for float32
    if len(wrong):
        raise InputError(
            f"Row {wrong[0]} of the kernel sums to {sums[wrong[0]]:.6g}, not 1. A row is the distribution of one "
            "original's views: divide each row by its sum, or transpose the kernel if it is views × originals."
        )
    if sparse.issparse(kernel):
        kernel.data /= np.repeat(sums, np.diff(kernel.indptr))
    else:
        kernel /= sums[:, None]
    return kernel
