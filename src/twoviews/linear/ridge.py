"""The supervised baseline: least squares on views, which is ridge regression with the penalty Σ."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from twoviews.core.errors import InputError
from twoviews.linear import tune
from twoviews.linear.base import ClosedForm, PerRow
from twoviews.linear.keys import RowKeys
from twoviews.linear.measure import LARGEST_SIDE
from twoviews.linear.problem import Problem
from twoviews.linear.stream import Stream
from twoviews.linear.threads import one_pool


class AugmentedRidge(MultiOutputMixin, RegressorMixin, ClosedForm):
    """Ridge regression that ignores the nuisance: the V that minimises E‖y − V τ(x)‖² over the views τ(x).

    Parameters are as for `JointEmbedding`. "auto" takes α = 1, and the λ with the least such error on held-out items.
    In `fit`, a row whose y is NaN teaches only the nuisance.

    Attributes
    ----------
    coef_, intercept_ : `predict` is X @ coef_.T + intercept_.
    alignment_, shrinkage_ : the α and λ in use.

    Examples
    --------
    Reference values on instrument A alone give a model that holds on B, as both have measured the samples:

    >>> import twoviews as tv
    >>> wheat, new = tv.simulate.spectra(), tv.simulate.spectra(seed=1).query("instrument == 'B'")
    >>> y = wheat["protein"].where(wheat["instrument"] == "A")
    >>> model = tv.AugmentedRidge().fit(wheat.loc[:, "1100":], y, replicates=wheat["sample"])
    >>> round(model.score(new.loc[:, "1100":], new["protein"]), 2)
    0.97
    """

    _results = ("coef_", "intercept_", "mean_", "y_mean_", "alignment_", "shrinkage_")

    def __init__(
        self,
        *,
        augment: Any = None,
        nuisance: Any = None,
        alignment: float | str = "auto",
        shrinkage: float | str = "auto",
        center: bool = True,
        random_state: Any = None,
    ) -> None:
        self.augment = augment
        self.nuisance = nuisance
        self.alignment = alignment
        self.shrinkage = shrinkage
        self.center = center
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        replicates: PerRow = None,
        batch: PerRow = None,
        order: PerRow = None,
        qc: PerRow = None,
        background: PerRow = None,
        protect: PerRow = None,
    ) -> Self:
        """Learn to predict y from X. The keywords say what the nuisance is, as in `JointEmbedding.fit`."""
        columns = {
            "replicates": replicates,
            "batch": batch,
            "order": order,
            "qc": qc,
            "background": background,
            "protect": protect,
        }
        y = self._targets(y)
        unknown = np.isnan(y).reshape(len(y), -1).all(axis=1)
        if unknown.any() and not unknown.all():
            self._fit_known(X, y, ~unknown, columns)
        else:
            self._fit(X, y, columns)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        *,
        replicates: PerRow = None,
        batch: PerRow = None,
        order: PerRow = None,
        qc: PerRow = None,
        background: PerRow = None,
        protect: PerRow = None,
    ) -> Self:
        """Add rows. However the rows are split, the result is that of `fit` on all of them."""
        columns = {
            "replicates": replicates,
            "batch": batch,
            "order": order,
            "qc": qc,
            "background": background,
            "protect": protect,
        }
        self._extend(X, self._targets(y), columns)
        return self

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        predicted = self._project(X, "coef_", self.y_mean_)
        return predicted[:, 0] if self.coef_.ndim == 1 else predicted

    @one_pool()
    def _fit_known(self, X: Any, y: np.ndarray, known: np.ndarray, columns: dict[str, Any]) -> None:
        """Γ from all the rows, and the other moments from those that have a y."""
        stream, design, measurer = self._read(X, np.where(known, y.T, 0).T, columns)
        if (d := stream.n_features) > LARGEST_SIDE:
            raise InputError(f"y may be missing for up to {LARGEST_SIDE:,} features. For more, use twoviews.calibrate.")
        whole = measurer(stream, design)[0]
        gamma = whole.views.gamma
        gamma = whole.lift(whole.lift(gamma).T) if gamma.ndim == 2 else np.resize(gamma, d)
        rows = stream.take(np.flatnonzero(known))
        part = Stream(lambda: [rows], rows.shape[0], d, stream.features)
        problem = replace(measurer, known=gamma)(part, design[known].renumbered())[0]
        self._solve(replace(problem, folds=[replace(fold, nuisance={}) for fold in problem.folds]))

    def _targets(self, y: Any) -> np.ndarray:
        if y is None:
            raise InputError("AugmentedRidge requires y to be passed, but the target y is None.")
        y = check_array(y, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, input_name="y")
        self._one_target = y.ndim == 1
        return y

    def _wants_folds(self, design: RowKeys) -> bool:
        return self.shrinkage == "auto"

    def _solve(self, problem: Problem) -> None:
        alpha = 1.0 if isinstance(self.alignment, str) else float(self.alignment)
        shrinkage = tune.choose_ridge(problem, alpha) if isinstance(self.shrinkage, str) else float(self.shrinkage)
        V, which = problem.regress(alpha, shrinkage), 0 if self._one_target else slice(None)
        self.coef_, self.intercept_ = V[which].astype(problem.dtype), (problem.y_mean - V @ problem.mean)[which]
        self.mean_, self.y_mean_, self.alignment_, self.shrinkage_ = problem.mean, problem.y_mean, alpha, shrinkage
