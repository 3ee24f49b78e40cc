"""All that is done to a table before the embedding, as one scikit-learn transformer.

A missing cell is estimated from its row because its column's mean lacks the row's nuisance: the embedding could not
cancel that, and the row would land far from its replicates. The estimate has up to 40 factors, less those that noise
alone could give, so unrelated columns get their means. It and the steps' reference rows are learned from up to 2,000
random training rows, or fewer if the table is over 2,000 columns wide. A feature with no value is dropped.

A column that varies only by rounding is not scaled: its standard deviation is under 10⁻¹⁴ of its own mean, or both
under 10⁻¹⁴ and under 10⁻¹⁴ of the largest column. If the training values could be logarithms, new values over three
times the largest of them give a warning that they look raw.

Counts may be fractional, as RSEM and Salmon estimate them. Negative or missing counts are refused, and so are fractions
with no value above 20, which are taken for logarithms.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from twoviews.core.errors import InputError, near_misses
from twoviews.core.storage import Storable
from twoviews.tables._column_moments import RowSample, column_moments, is_round_off
from twoviews.tables._counts import check_counts, log_normalised, median_depth, values_of, with_values
from twoviews.tables._missing import estimate, fit_factors
from twoviews.tables._numbers import is_undetected
from twoviews.tables._source import CHUNK_VALUES, Chunk, Read, as_floats
from twoviews.tables._steps import FOR_INTENSITIES, HALVING, LOW, parse_steps
from twoviews.tables.axis import axis_of
from twoviews.tables.scale import looks_logged, warn_if_logged, warn_if_raw

FILLS = ("estimate", "low", "mean", "marked")
_FLOORED = ("low", "marked")
_CHECKS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class Preprocess(Storable, TransformerMixin, BaseEstimator):
    """Apply steps to each row, fill missing values, then standardise. Or normalise counts.

    Parameters
    ----------
    steps : str or list of str
        Steps along each row, in order, as in `"snv,savgol:15:2:1"`. For intensities: `log2`, `log10`,
        `arcsinh:COFACTOR`, `median` and `pqn`. For spectra: `snv`, `msc`, `emsc:ORDER`, `baseline:STIFFNESS` and
        `savgol:WINDOW:ORDER:DERIVATIVE`. Missing values are filled before the first step for spectra, or else last.
    standardize : bool or "auto"
        Scale each column to mean 0 and variance 1. "auto" does so unless `counts`. Fitted on sparse rows, it scales
        without centring, so that they stay sparse.
    counts : bool
        Scale each row to the median total of the training rows, and take log1p. Data that are not counts are refused.
    n_genes : int, None or "auto"
        Keep this many columns, those of highest variance. None keeps all. "auto" is 2,000 with `counts`, else None.
    fill : "estimate", "low", "marked" or "mean"
        A missing value is estimated from the other cells of its row; or is a non-detect, and becomes half its column's
        lowest value; or is low only where `read_table` met a non-detect's mark; or becomes its column's mean.

    Attributes
    ----------
    fill_, floor_ : each column's mean where missing values are filled, and the value of a non-detect there.
    mean_, scale_ : what is subtracted and divided by. None where not used.
    depth_ : the median total, with `counts`.
    kept_ : the indices of the columns that `transform` returns.
    largest_ : the largest training value, if they could be logarithms. New values far above it get a warning.
    n_missing_ : the number of missing training values in each column.

    Examples
    --------
    >>> import numpy as np
    >>> import twoviews as tv
    >>> tv.Preprocess("log2", standardize=False, fill="low").fit_transform([[8.0], [32.0], [np.nan]]).ravel()
    array([3., 5., 2.])
    >>> spectra = np.array([[1.0, 2.0, 3.0], [12.0, 14.0, 16.0]])  # one shape, with another offset and gain
    >>> tv.Preprocess("snv", standardize=False).fit_transform(spectra).round(2)
    array([[-1.22,  0.  ,  1.22],
           [-1.22,  0.  ,  1.22]])
    """

    # A model from format 1 lacks these, so it fills with means and takes every grid for even, as it did when fitted.
    axis_: np.ndarray | None = None
    floor_: np.ndarray | None = None
    factors_: tuple[np.ndarray, np.ndarray] | None = None
    references_: Sequence[Any] = ()
    logged_: bool = False
    largest_: float | None = None

    def __init__(
        self,
        steps: str | Sequence[str] | None = None,
        *,
        standardize: bool | str = "auto",
        counts: bool = False,
        n_genes: int | str | None = "auto",
        fill: str = "estimate",
    ) -> None:
        self.steps = steps
        self.standardize = standardize
        self.counts = counts
        self.n_genes = n_genes
        self.fill = fill

    def fit(self, X: Any, y: Any = None, *, features: Sequence[str] | None = None) -> Self:
        """`features` are the headers, if X is no frame. Where they are wavelengths, the steps follow their spacing."""
        features = getattr(X, "columns", None) if features is None else features
        X = validate_data(self, X, **_CHECKS)
        step = max(1, CHUNK_VALUES * X.shape[0] // max(X.size, 1))
        return self.fit_chunks(lambda: (X[start : start + step] for start in range(0, X.shape[0], step)), features)

    def fit_chunks(self, read: Read, features: Sequence[str] | None = None) -> Self:
        """Fit on data larger than memory. Each call of `read()` starts a pass over chunks of rows, dense or CSR."""
        self.check_settings()
        first = next(read())
        self.n_features_in_ = first.shape[1]
        self.n_missing_ = np.zeros(self.n_features_in_, np.int64)
        self.axis_ = axis_of(list(features)) if self.steps and features is not None else None
        self.depth_: float | None = None
        self.fill_: np.ndarray | None = None
        self.mean_: np.ndarray | None = None
        self.scale_: np.ndarray | None = None
        self.floor_ = self.factors_ = self.largest_ = None
        self.references_, self.logged_ = [], False

        stays_sparse = sparse.issparse(first) and not self.steps and self.fill not in _FLOORED
        if self.counts:
            self.depth_ = depth = median_depth(read)
            mean, variance, _ = column_moments(log_normalised(X, depth) for X in read())
        else:
            mean, variance = self._fit_values(read, stays_sparse)
        n_kept: Any = (2000 if self.counts else None) if self.n_genes == "auto" else self.n_genes
        self.kept_ = np.sort(np.argsort(-variance, kind="stable")[:n_kept])

        if self.standardize is True or (self.standardize == "auto" and not self.counts):
            mean, spread = mean[self.kept_], np.sqrt(variance[self.kept_])
            self.scale_ = np.where(is_round_off(mean, spread), 1.0, spread)  # or rounding would become a feature
            self.mean_ = None if stays_sparse else mean
        return self

    def check_settings(self) -> None:
        """Refuse settings that cannot work, before any data is read."""
        if parse_steps(self.steps) and self.counts:
            raise InputError("The steps of --preprocess are for spectra and intensities, and do not go with --counts.")
        if self.standardize not in (True, False, "auto"):
            raise InputError(f"standardize is True, False or 'auto', not {self.standardize!r}.")
        if self.n_genes not in (None, "auto") and (not isinstance(self.n_genes, Integral) or self.n_genes < 1):
            raise InputError(f"The number of genes must be a whole number of at least 1, not {self.n_genes!r}.")
        if self.fill not in FILLS:
            raise InputError(f"--fill cannot be {self.fill!r}. {near_misses(str(self.fill), FILLS)}")

    def filling(self) -> str:
        """What missing values are, in words."""
        if self.fill == "low":
            return "taken for non-detects, and set to half their column's lowest training value"
        if self.fill == "marked":
            return "set to half their column's lowest training value if marked as not detected, and else estimated"
        return "filled with the training means" if self.factors_ is None else "estimated from the rest of their rows"

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.transform_chunk(validate_data(self, X, reset=False, **_CHECKS), strict=True)

    def transform_chunk(self, X: Chunk, strict: bool = False) -> Chunk:
        """`transform` for a chunk known to be valid. Only if `strict` is it checked to be on the training scale."""
        X = as_floats(X)
        if self.depth_ is not None:
            if strict:
                check_counts(X)
            return self._scaled(log_normalised(X, self.depth_, self.kept_))
        if strict and self.largest_:
            warn_if_raw(values_of(X), self.largest_)
        elif strict:
            warn_if_logged(values_of(X), self._doublings())
        X = self._unscaled(X)
        return self._scaled(X if len(self.kept_) == X.shape[1] else X[:, self.kept_])

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Undo the standardising, and for counts the logarithm. The steps and the depth are not undone."""
        check_is_fitted(self)
        X = check_array(X, **_CHECKS)
        X = X.toarray() if sparse.issparse(X) else X
        if self.scale_ is not None:
            X = X * self.scale_ + (0 if self.mean_ is None else self.mean_)
        return np.expm1(np.maximum(X, 0)) if self.counts else X

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)[self.kept_]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = not self.counts, True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit_values(self, read: Read, stays_sparse: bool) -> tuple[np.ndarray, np.ndarray]:
        """The steps' references and the model of missing cells come from a sample of the rows; all else from all."""
        sample, largest = RowSample(self.n_features_in_), [0.0]

        def seen(X: Chunk) -> Chunk:
            largest.append(np.fmax.reduce(values_of(X), None, initial=0))
            return X if stays_sparse else sample.add(X)

        mean, variance, self.n_missing_ = column_moments(map(seen, read()))
        self.fill_ = mean
        if max(largest) <= 50 and (values_of(next(read())) % 1 > 0).any():
            self.largest_ = float(max(largest))
        if stays_sparse:
            return mean, variance

        names, n_early = [step.name for step in parse_steps(self.steps)], self._n_early()
        if (n_early or self.fill in _FLOORED) and not set(HALVING) & set(names) and self.axis_ is None:
            self.logged_ = looks_logged(sample.rows)
        rows = self._stepped(self._marked(sample.rows), 0, n_early, learn=True)
        if n_early or self.fill in _FLOORED:
            self._fit_floor(read, [HALVING[name] for name in names[:n_early] if name in HALVING])
        if self.fill in ("estimate", "marked"):
            self.factors_ = fit_factors(self._floored(rows), self.fill_)
        if names[n_early:]:
            self._stepped(self._filled(rows), n_early, None, learn=True)
        if names or self.n_missing_.any():
            mean, variance, _ = column_moments(map(self._unscaled, read()))
        return mean, variance

    def _fit_floor(self, read: Read, halvings: list[float]) -> None:
        """After the steps for intensities: each column's mean, and half its lowest value."""
        lowest = np.full(self.n_features_in_, np.nan)

        def measured(X: Chunk) -> np.ndarray:
            X = self._stepped(self._marked(X), 0, self._n_early())
            X = np.where(X == LOW, np.nan, X)
            np.fmin(lowest, np.fmin.reduce(X), out=lowest)
            return X

        self.fill_ = column_moments(map(measured, read()))[0]
        lowest = np.nan_to_num(lowest)
        if halvings or self.logged_:
            self.floor_ = lowest - (halvings or [np.log(2)])[-1]
        else:
            self.floor_ = np.minimum(lowest, lowest / 2)

    def _unscaled(self, X: Chunk) -> Chunk:
        assert self.fill_ is not None
        if sparse.issparse(X) and not self.steps and self.fill not in _FLOORED:
            return with_values(X, np.where(np.isnan(X.data), self.fill_.astype(X.dtype)[X.indices], X.data))
        n_early = self._n_early()
        return self._stepped(self._filled(self._stepped(self._marked(X), 0, n_early)), n_early, None)

    def _doublings(self) -> float:
        """The binary logarithm of a typical training value, if the steps take a logarithm. Otherwise 0."""
        halvings = [HALVING[step.name] for step in parse_steps(self.steps)[: self._n_early()] if step.name in HALVING]
        return float(np.median(self.fill_)) / halvings[-1] if halvings and self.fill_ is not None else 0.0

    def _n_early(self) -> int:
        """How many steps come before the filling."""
        steps = parse_steps(self.steps)
        return next((i for i, step in enumerate(steps) if step.name not in FOR_INTENSITIES), len(steps))

    def _marked(self, X: Chunk) -> np.ndarray:
        X = as_floats(X.toarray() if sparse.issparse(X) else X)
        if self.fill not in _FLOORED:
            return X
        return np.where(np.isnan(X) if self.fill == "low" else is_undetected(X), LOW, X)

    def _stepped(self, X: np.ndarray, start: int, stop: int | None, learn: bool = False) -> np.ndarray:
        steps = parse_steps(self.steps)
        for i, step in list(enumerate(steps))[start:stop]:
            if learn:
                self.references_ = [*self.references_, step.learn(X)]
            logged = self.logged_ or any(earlier.name in HALVING for earlier in steps[:i])
            reference = self.references_[i] if self.references_ else None
            X = step.apply(X, reference, self.axis_, logged).astype(X.dtype, copy=False)
        return X

    def _floored(self, X: np.ndarray) -> np.ndarray:
        return X if self.floor_ is None else np.where(X == LOW, self.floor_.astype(X.dtype), X)

    def _filled(self, X: np.ndarray) -> np.ndarray:
        assert self.fill_ is not None
        X = self._floored(X)
        if not (missing := np.isnan(X)).any():
            return X
        if self.factors_ is None:
            return np.where(missing, self.fill_.astype(X.dtype), X)
        return estimate(X, self.fill_, *self.factors_)

    def _scaled(self, X: Chunk) -> Chunk:
        if self.scale_ is None:
            return X
        if sparse.issparse(X):
            if self.mean_ is None:
                return with_values(X, (X.data / self.scale_[X.indices]).astype(X.dtype))
            X = X.toarray()
        X = X - (0 if self.mean_ is None else self.mean_.astype(X.dtype))
        X /= self.scale_.astype(X.dtype)
        return X
