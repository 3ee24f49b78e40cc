"""The two embeddings, as scikit-learn transformers."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import stats
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from twoviews.core.errors import InputError
from twoviews.core.matrices import dense
from twoviews.core.progress import progress
from twoviews.linear import solve, tune
from twoviews.linear.base import PerRow, Transformer
from twoviews.linear.keys import RowKeys
from twoviews.linear.problem import JOINT, PCA, RECONSTRUCTION, Problem

LEVEL = 0.99  # of the limits on unusual rows


class Embedder(Transformer):
    _method: ClassVar[str]
    _results = (
        "components_",
        "mean_",
        "eigenvalues_",
        "alignment_",
        "shrinkage_",
        "patterns_",
        "decoder_",
        "covariance_",
        "n_samples_",
        "t2_limit_",
        "residual_limit_",
    )

    def __init__(
        self,
        n_components: int = 8,
        *,
        augment: Any = None,
        nuisance: Any = None,
        alignment: float | str = "auto",
        shrinkage: float | str = "auto",
        center: bool = True,
        match: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.augment = augment
        self.nuisance = nuisance
        self.alignment = alignment
        self.shrinkage = shrinkage
        self.center = center
        self.match = match
        self.random_state = random_state

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        replicates: PerRow = None,
        batch: PerRow = None,
        order: PerRow = None,
        qc: PerRow = None,
        background: PerRow = None,
        protect: PerRow = None,
    ) -> Self:
        """Add rows, with the arguments of `fit`. However the rows are split, the result is that of `fit` on all."""
        if self.match and batch is not None:
            raise InputError("Matching batches needs all the rows at once. Use `fit`, with a Stream if they are many.")
        columns = {
            "replicates": replicates,
            "batch": batch,
            "order": order,
            "qc": qc,
            "background": background,
            "protect": protect,
        }
        self._extend(X, None, columns)
        return self

    def transform(self, X: Any) -> Any:
        """(X − mean_) @ components_.T"""
        return self._project(X, "components_")

    def corrected(self, X: Any) -> Any:
        """The rows as their embedding predicts them, in X's columns and units: without the nuisance and the noise."""
        check_is_fitted(self)
        mean, W, patterns = self.mean_, self.components_, self.patterns_
        return self._apply(X, lambda rows: (dense(rows) - mean) @ W.T @ patterns + mean, len(mean))

    def unusual(self, X: Any) -> tuple[Any, Any]:
        """Hotelling's T² within the embedding, and the squared distance from `corrected`, for each row.

        Of Gaussian rows like the training ones, about 1% exceed `t2_limit_` and 1% `residual_limit_`.
        """
        check_is_fitted(self)
        mean, W, patterns = self.mean_, self.components_, self.patterns_
        root = solve.inverse_root(self.covariance_, 1e-14)

        def distances(rows: Any) -> np.ndarray:
            x = dense(rows) - mean
            z = x @ W.T
            return np.column_stack([((z @ root) ** 2).sum(axis=1), ((x - z @ patterns) ** 2).sum(axis=1)])

        both = self._apply(X, distances, 2)
        return both[:, 0], both[:, 1]

    def _wants_folds(self, design: RowKeys) -> bool:
        return design.item is not None and "auto" in (self.alignment, self.shrinkage)

    def _solve(self, problem: Problem) -> None:
        problem.check_rank(self.n_components)
        settings = tune.Tuner(problem, self.n_components, self.alignment, self.shrinkage)(self._method)
        self._adopt(problem, self._method, *settings)

    def _solved_as(self, method: str, problem: Problem, alpha: float, shrinkage: float) -> "Embedder":
        """A model of any method, fitted to the problem that this one has read."""
        shared = () if method == PCA else ("augment", "nuisance", "match", "random_state")
        model = (JointEmbedding if method == JOINT else Reconstruction)(self.n_components)
        model.set_params(alignment=alpha, shrinkage=shrinkage, **{name: getattr(self, name) for name in shared})
        model.n_features_in_ = self.n_features_in_
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_
        model._adopt(problem, method, alpha, shrinkage)
        return model

    def _adopt(self, problem: Problem, method: str, alpha: float, shrinkage: float) -> None:
        k, n = self.n_components, problem.n_rows
        with progress("Solving"):
            found = problem.embed(method, k, alpha, shrinkage, getattr(self, "whiten", False))
        signs = np.where(found.encoder[np.arange(k), np.abs(found.encoder).argmax(axis=1)] < 0, -1.0, 1.0)
        self.components_ = (signs[:, None] * found.encoder).astype(problem.dtype)
        self.patterns_ = (signs[:, None] * found.patterns).astype(problem.dtype)
        if method != JOINT:
            self.decoder_ = (signs[:, None] * found.decoder).astype(problem.dtype)
        self.covariance_ = found.covariance * np.outer(signs, signs)
        self.mean_, self.eigenvalues_ = problem.mean.astype(problem.dtype), found.eigenvalues
        self.alignment_, self.shrinkage_, self.n_samples_ = alpha, shrinkage, n

        # The limit for a new row, from Tracy, Young and Mason (1992), and a scaled χ², from Box (1954).
        spare = max(n - k, 1)
        self.t2_limit_ = float(k * (n + 1) / spare * stats.f.ppf(LEVEL, k, spare))
        mean, variance = found.residual
        rounding = 100 * float(np.finfo(problem.dtype).eps) * problem.views.unit * len(problem.mean)
        self.residual_limit_ = rounding
        if mean > rounding and variance > 0:
            self.residual_limit_ += float(variance / (2 * mean) * stats.chi2.ppf(LEVEL, 2 * mean**2 / variance))


class JointEmbedding(Embedder):
    """The linear map under which the views of a row agree best: the top solutions of G w = ω (G + Σ) w.

    Views differ by Σ = Θ + α² Γ + λ (Tr C / d) I. With Σ isotropic or zero, this is PCA.

    Parameters
    ----------
    n_components : the dimension k of the embedding.
    augment : Θ. A `Gaussian`, `Mask`, `Sampled` or `Thinning`, or a list of them, applied in order.
    nuisance : a known Γ as a number, a vector or a matrix, in the units of X. It adds to what `fit` is told.
    alignment, shrinkage : α and λ. With replicates, "auto" chooses them by agreement on held-out items.
    center : whether to take the mean out.
    whiten : scale so that the views have unit covariance. By default their noise is isotropic instead, as in PCA.
    match : with `batch`, treat this many mutual nearest neighbours across batches as replicates. 15 suits cells.
    random_state : seeds the folds and the sampled views. None is seed 0.

    Attributes
    ----------
    components_, mean_ : `transform` is (X − mean_) @ components_.T.
    eigenvalues_ : ω, the share of each component's variance that the views have in common.
    alignment_, shrinkage_ : the α and λ in use.
    patterns_ : `corrected` is transform(X) @ patterns_ + mean_.
    covariance_ : of the embedded training rows.
    t2_limit_, residual_limit_ : see `unusual`.

    Examples
    --------
    >>> import twoviews as tv
    >>> wheat = tv.simulate.spectra()  # each sample on two instruments
    >>> model = tv.JointEmbedding(3, whiten=True).fit(wheat.loc[:, "1100":], replicates=wheat["sample"])
    >>> new = tv.simulate.spectra(2, seed=1)
    >>> model.transform(new.loc[:, "1100":]).round(1)  # both rows of a sample land together
    array([[ 0.5,  0.3,  1.3],
           [ 0.5,  0.3,  1.2],
           [-1.5, -0.3,  0.6],
           [-1.5, -0.3,  0.7]])
    """

    _method = JOINT

    def __init__(
        self,
        n_components: int = 8,
        *,
        augment: Any = None,
        nuisance: Any = None,
        alignment: float | str = "auto",
        shrinkage: float | str = "auto",
        center: bool = True,
        whiten: bool = False,
        match: int = 0,
        random_state: Any = None,
    ) -> None:
        super().__init__(n_components, augment=augment, nuisance=nuisance, match=match, random_state=random_state)
        self.alignment = alignment
        self.shrinkage = shrinkage
        self.center = center
        self.whiten = whiten


class Reconstruction(Embedder):
    """The linear encoder and decoder that best restore a row from a view of it: a denoising autoencoder.

    Parameters and attributes are those of `JointEmbedding`, less `whiten`. Here `eigenvalues_` is Φ², the variance
    that each component restores, and `inverse_transform` is Z @ decoder_ + mean_.

    >>> import twoviews as tv
    >>> wheat = tv.simulate.spectra()  # rows alternate between two instruments
    >>> X = wheat.loc[:, "1100":].to_numpy()
    >>> model = tv.Reconstruction(4).fit(X, replicates=wheat["sample"])
    >>> for rows in (X, model.inverse_transform(model.transform(X))):  # how much the instruments differ
    ...     print(abs(rows[::2] - rows[1::2]).mean().round(3))
    0.078
    0.0
    """

    _method = RECONSTRUCTION

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Decode embedded rows. A decoder trained on noisy views shrinks towards the mean; `corrected` does not."""
        check_is_fitted(self)
        Z = check_array(X, dtype=[np.float64, np.float32])
        if Z.shape[1] != len(self.decoder_):
            raise InputError(f"X has {Z.shape[1]} columns, but the embedding has {len(self.decoder_)}.")
        return Z @ self.decoder_ + self.mean_
