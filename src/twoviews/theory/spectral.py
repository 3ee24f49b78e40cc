"""Spectral contrastive learning of a table in closed form: the nonlinear step up from the joint embedding.

The kernel step uses whole items, up to 131,072 rows or 2²⁵ values if that is fewer, but no fewer than 3,000 rows. There
are at most 2,048 landmarks, and at least 4 items. An automatic setting is the smoothest whose views agree on held-out
items about as well as any. The same folds give `eigenvalues_`, which flatters them a little, and `train_eigenvalues_`
far above them mean overfitting. There is no `partial_fit`.
"""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import gen_batches
from sklearn.utils.extmath import svd_flip
from sklearn.utils.validation import check_is_fitted

from twoviews.core.errors import InputError, warn
from twoviews.design.folds import turns
from twoviews.linear import solve, tune
from twoviews.linear.augment import Plan, add, check_count
from twoviews.linear.base import N_FOLDS, Transformer
from twoviews.linear.keys import RowKeys
from twoviews.linear.measure import Measurer
from twoviews.linear.problem import JOINT, Problem
from twoviews.linear.stream import Stream, as_stream, centred_product, check_finite
from twoviews.linear.threads import one_pool
from twoviews.linear.views import sandwich
from twoviews.theory import _kernel

SAMPLE_VALUES = 2**25  # rows × columns of the sample that the nonlinear step is fitted on
VIEWS = 200_000  # drawn in all, at 2 to 8 a row
MOST_LANDMARKS = 2048
NEIGHBOUR = 10  # if nothing says how views differ, a view strays about as far as this neighbour


class SpectralContrastive(Transformer):
    """The smooth functions of a row on which its views agree best: top eigenfunctions of the augmentation graph.

    A linear joint embedding first shortens the rows and evens out their noise. The spectral contrastive loss is then
    minimised exactly over Nyström features of the result, on a sample of whole items if the table is large.

    Parameters
    ----------
    n_components : the dimension k of the embedding.
    augment, nuisance, match, random_state : as in `JointEmbedding`. Replicates are views of one another. Other nuisance
        is drawn as Gaussian noise. Without `augment`, `nuisance` or replicates, a view strays about as far as a row's
        tenth neighbour.
    alignment : α, the strength of that drawn nuisance. "auto" is 1.
    shrinkage, width : λ on the features, and the Gaussian kernel's width in units of the data's radius. "auto" chooses
        them by agreement on held-out items.
    n_landmarks : the number of Nyström features.
    n_linear : the most directions that the linear step keeps.
    drop_first : leave out the constant eigenfunction, which is otherwise the first component. Inner products then
        estimate the density ratio less 1.

    Attributes
    ----------
    eigenvalues_ : the correlation of each component between two views, cross-validated by item, in descending order.
    train_eigenvalues_ : the same on the training rows. It is also the component's variance over their views.
    alignment_, shrinkage_, width_ : the settings in use.
    mean_, projection_ : the linear step is (X − mean_) @ projection_.T.
    landmarks_, gamma_, dual_coef_, intercept_ : the embedding is rbf_kernel(that, landmarks_, gamma_) @ dual_coef_.T
        + intercept_.

    Examples
    --------
    No linear map separates two rings, but the first component here does:

    >>> import numpy as np
    >>> from sklearn.datasets import make_circles
    >>> import twoviews as tv
    >>> X, ring = make_circles(300, noise=0.03, factor=0.4, random_state=0)
    >>> z = tv.SpectralContrastive(1, augment=tv.Gaussian(0.01), drop_first=True).fit_transform(X)[:, 0]
    >>> print(abs(np.corrcoef(z, ring)[0, 1]).round(2))
    0.93
    """

    center = True
    _results = ("dual_coef_",)

    def __init__(
        self,
        n_components: int = 8,
        *,
        augment: Any = None,
        nuisance: Any = None,
        alignment: float | str = "auto",
        shrinkage: float | str = "auto",
        width: float | str = "auto",
        n_landmarks: int = 256,
        n_linear: int = 32,
        drop_first: bool = False,
        match: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.augment = augment
        self.nuisance = nuisance
        self.alignment = alignment
        self.shrinkage = shrinkage
        self.width = width
        self.n_landmarks = n_landmarks
        self.n_linear = n_linear
        self.drop_first = drop_first
        self.match = match
        self.random_state = random_state

    @one_pool()
    def _fit(self, X: Any, y: Any, columns: dict[str, Any]) -> None:
        stream, design, measurer = self._read(X, None, columns)
        if design.item is not None and design.columns["size"].max() == 1:
            design, measurer = design.without_items(), replace(measurer, n_folds=1)
        alpha = 1.0 if isinstance(self.alignment, str) else float(self.alignment)

        most = max(SAMPLE_VALUES // max(stream.n_features, self.n_landmarks, 256), 3000)
        sample = design[design.sample(most, measurer.seed)]
        fold = _folds(sample, measurer.seed)
        raw = stream.take(sample.number)
        mean, projections = self._linear_steps(stream, design, raw, sample, fold, measurer, alpha)
        *by_fold, views = self._views(stream, raw, sample, mean, projections, measurer, alpha)

        k = self.n_components - (not self.drop_first)
        widths = _kernel.WIDTHS if isinstance(self.width, str) else [float(self.width)]
        shrinkages = _kernel.SHRINKAGES if isinstance(self.shrinkage, str) else [float(self.shrinkage)]
        folds = _kernel.Folds(by_fold, fold, sample.item, max(k, 1), self.n_landmarks, measurer.seed)
        few = sample.sample(_kernel.CHOICE_VIEWS // 2, measurer.seed)
        self.width_, self.shrinkage_ = folds.choose(widths, shrinkages, few)
        omega = folds.eigenvalues(self.width_, self.shrinkage_)
        features = _kernel.feature_map(views, self.width_, self.n_landmarks, measurer.seed)
        spread = _kernel.Spread.of(features, views, sample.item)
        _warn_if_arbitrary(spread, k)
        order = np.argsort(-omega, kind="stable")[:k]
        W = next(spread.solutions(len(omega), [self.shrinkage_]))[order]
        train = _kernel.eigenvalues(spread.sums(W))
        at_landmarks = (features.transform(features.components_) - spread.mean) @ W.T
        W *= (np.where(np.sum(at_landmarks**3, axis=0) < 0, -1, 1) * np.sqrt(train))[:, None]

        constant = np.ones(self.n_components - k)
        self.eigenvalues_, self.train_eigenvalues_ = np.r_[constant, omega[order]], np.r_[constant, train]
        self.mean_, self.projection_, self.alignment_, self.n_samples_ = mean, projections[-1], alpha, stream.n_rows
        self.landmarks_, self.gamma_ = features.components_, float(features.gamma)
        self.intercept_ = np.r_[constant, -W @ spread.mean]
        self.dual_coef_ = np.pad(W @ features.normalization_, ((len(constant), 0), (0, 0)))

    def transform(self, X: Any) -> Any:
        """Embed any rows, seen or new."""
        check_is_fitted(self)

        def embed(rows: Any) -> np.ndarray:
            z = centred_product(rows.astype(np.float64), self.mean_, self.projection_)
            kernels = (rbf_kernel(z[part], self.landmarks_, self.gamma_) for part in gen_batches(len(z), 8192))
            return np.vstack([kernel @ self.dual_coef_.T for kernel in kernels]) + self.intercept_

        return self._apply(X, embed, len(self.dual_coef_))

    def _linear_steps(
        self,
        stream: Stream,
        design: RowKeys,
        raw: Any,
        sample: RowKeys,
        fold: np.ndarray,
        measurer: Measurer,
        alpha: float,
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The mean, and a projection that has not seen each fold's held-out rows, then that of all rows."""

        def projection(found: Problem) -> np.ndarray:
            rank = solve.rank(found.views, self.n_linear)
            if not rank:
                return np.zeros((1, stream.n_features))
            return svd_flip(None, found.embed(JOINT, rank, alpha, shrinkage).encoder, u_based_decision=False)[1]

        whole = measurer(stream, design)[0]
        if not (k := solve.rank(whole.views, min(self.n_components, self.n_linear))):
            whole.check_rank(self.n_components)
        shrinkage = tune.Tuner(whole, k, alpha, "auto")(JOINT)[1]
        projections = []
        for held in range(fold.max() + 1):
            rows = raw[fold != held]
            part = Stream([rows].copy, rows.shape[0], stream.n_features, stream.features)
            projections.append(projection(replace(measurer, n_folds=1)(part, sample[fold != held].renumbered())[0]))
        return whole.mean, [*projections, projection(whole)]

    def _views(
        self,
        stream: Stream,
        raw: Any,
        sample: RowKeys,
        mean: np.ndarray,
        projections: list[np.ndarray],
        measurer: Measurer,
        alpha: float,
    ) -> list[np.ndarray]:
        """The sampled rows' views under each projection: draws × rows × coordinates."""
        n, plan = len(sample.number), measurer.plan
        rng = np.random.default_rng(measurer.seed).spawn(1)[0]  # not the stream that simulated data may come from
        stacked, edges = np.vstack(projections), np.cumsum([len(W) for W in projections])[:-1]

        def project(plan: Plan) -> np.ndarray:
            parts = []
            for part in gen_batches(n, stream.chunk_rows):
                view = raw[part]
                for step in plan.drawn:
                    view = step.draw(view, rng, mean)
                view = stream.prepare(view)
                for step in plan.exact:
                    view = step.draw(view, rng, mean)
                check_finite(view, sample.number[part], "An augmented view of X")
                parts.append(centred_product(view.astype(np.float64), mean, stacked))
            return np.vstack(parts)

        plain = project(Plan([], []))
        noises = []
        for W, Z in zip(projections, np.split(plain, edges, axis=1), strict=True):
            known = None if measurer.known is None else sandwich(W, measurer.known)
            alone = Measurer(Plan([], []), known)(as_stream(Z), sample.without_items().renumbered())[0]
            noise = add(alpha**2 * alone.views.gamma, np.zeros((len(W), len(W))))
            if not (plan.drawn or plan.exact or np.any(measurer.known)) and sample.item is None:
                noise = add(noise, np.array(_neighbour_variance(Z)))
            noises.append(noise)

        augmented = bool(plan.drawn or plan.exact)
        random = augmented or sample.item is None or any(noise.any() for noise in noises)
        draws = max(int(np.clip(VIEWS // n, 2, 8)), plan.n_views) if random else 1
        views = np.split(np.stack([project(plan) if augmented else plain for _ in range(draws)]), edges, axis=2)
        return [own + rng.standard_normal(own.shape) @ _root(noise) for own, noise in zip(views, noises, strict=True)]

    def _wants_folds(self, design: RowKeys) -> bool:
        return design.item is not None

    def _check_settings(self, design: RowKeys, n_folds: int = 0) -> Measurer:
        measurer = super()._check_settings(design, n_folds)
        check_count("n_linear", self.n_linear, 1)
        if not self.n_components <= check_count("n_landmarks", self.n_landmarks, 1) <= MOST_LANDMARKS:
            raise InputError(
                f"n_landmarks is {self.n_landmarks}. It must be from n_components, {self.n_components}, "
                f"to {MOST_LANDMARKS}."
            )
        if not (0 < float(self.width) < np.inf if isinstance(self.width, Real) else self.width == "auto"):
            raise InputError(f'width is {self.width!r}. It must be "auto" or a number above 0.')
        if self.n_components > len(design.number):
            raise InputError(
                f"n_components is {self.n_components}, but n_samples={len(design.number)}. Ask for fewer components."
            )
        return replace(measurer, k=1)


def _warn_if_arbitrary(spread: _kernel.Spread, k: int) -> None:
    """With no differences between views to go by, every function agrees, and eigenvalues near 1 mean nothing."""
    if np.trace(spread.sigma) <= _kernel.ROUNDING * np.trace(spread.S):
        cause = "The views of each item are identical"
    elif spread.dof < k:
        cause = f"Only {spread.dof} of the rows repeat an item, for {k} components"
    else:
        return
    warn(
        f"{cause}, so the embedding is largely arbitrary and its eigenvalues are too high. Give more replicates or an "
        "augmentation that changes the rows, or neither, to use each row's neighbours."
    )


def _folds(design: RowKeys, seed: int) -> np.ndarray:
    """Each row's fold, with at least two items in each."""
    n_items = len(np.unique(design.keys))
    if n_items < 4:
        raise InputError(
            f"Eigenvalues are measured on held-out items, which takes at least 4 items, but there are {n_items} "
            f"(n_samples={len(design.keys)}). Give more rows, or replicate ids that name samples and not classes."
        )
    return turns(design.keys, seed) % min(N_FOLDS, n_items // 2)


def _root(covariance: np.ndarray) -> np.ndarray:
    """The symmetric square root. Unlike other factors it is unique, so rounding cannot change the noise drawn."""
    values, U = np.linalg.eigh(covariance)
    return U * np.sqrt(values.clip(min=0)) @ U.T


def _neighbour_variance(Z: np.ndarray) -> float:
    """The variance in each direction of a step as long as the typical distance to the tenth distinct neighbour."""
    Z = np.unique(Z, axis=0)
    distances = NearestNeighbors(n_neighbors=min(NEIGHBOUR + 1, len(Z))).fit(Z).kneighbors(Z[:: 1 + len(Z) // 500])[0]
    return float(np.median(distances[:, -1]) ** 2 / Z.shape[1])
