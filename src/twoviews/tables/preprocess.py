"""All that the command line does to a table before the embedding, as one scikit-learn transformer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from twoviews.core.errors import InputError
from twoviews.core.storage import Storable
from twoviews.tables._source import CHUNK_VALUES, Chunk, Read, as_floats

_CHECKS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class Preprocess(Storable, TransformerMixin, BaseEstimator):
    """Fill missing values with the column's mean, apply the steps for spectra, then standardise. Or normalise counts.

    Parameters
    ----------
    steps : str or list of str
        Steps along each row, in order, as in `"snv,savgol:15:2:1"`. `snv` scales a row to mean 0 and standard
        deviation 1. `savgol:WINDOW:ORDER:DERIVATIVE` is a Savitzky–Golay filter.
    standardize : bool or "auto"
        Scale each column to mean 0 and variance 1. "auto" does so unless `counts`. Fitted on sparse rows, it scales
        without centring, so that they stay sparse.
    counts : bool
        Scale each row to the median total of the training rows, take log1p, and keep the `n_genes` columns of highest
        variance. Data that are not counts are refused.
    n_genes : int or None
        With `counts`, how many columns to keep. None keeps all.

    Attributes
    ----------
    fill_, mean_, scale_ : the value of a missing cell, and what is subtracted and divided by. None where not used.
    depth_ : the median total, with `counts`.
    kept_ : the indices of the columns that `transform` returns.
    n_missing_ : the number of missing training values in each column.
    """

    def __init__(
        self,
        steps: str | Sequence[str] | None = None,
        *,
        standardize: bool | str = "auto",
        counts: bool = False,
        n_genes: int | None = 2000,
    ) -> None:
        self.steps = steps
        self.standardize = standardize
        self.counts = counts
        self.n_genes = n_genes

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, **_CHECKS)
        step = max(1, CHUNK_VALUES * X.shape[0] // max(X.size, 1))
        return self.fit_chunks(lambda: (X[start : start + step] for start in range(0, X.shape[0], step)))

    def fit_chunks(self, read: Read) -> Self:
        """Fit on data larger than memory. Each call of `read()` starts a pass over chunks of rows, dense or CSR."""
        self.check_settings()
        first = next(read())
        self.n_features_in_ = first.shape[1]
        self.kept_ = np.arange(self.n_features_in_)
        self.n_missing_ = np.zeros(self.n_features_in_, np.int64)
        self.depth_: float | None = None
        self.fill_: np.ndarray | None = None
        self.mean_: np.ndarray | None = None
        self.scale_: np.ndarray | None = None

        if self.counts:
            depths = np.concatenate([_depths(_as_counts(chunk)) for chunk in read()])
            if not depths.any():
                raise InputError("Every count is zero.")
            self.depth_ = float(np.median(depths[depths > 0]))
            mean, variance, _ = _column_moments(map(self._log_normalised, read()))
            self.kept_ = np.sort(np.argsort(-variance, kind="stable")[: self.n_genes])
        else:
            mean, variance, self.n_missing_ = _column_moments(read())
            self.fill_ = mean
            if self.steps:
                mean, variance, _ = _column_moments(map(self._unscaled, read()))

        if self.standardize is True or (self.standardize == "auto" and not self.counts):
            mean, spread = mean[self.kept_], np.sqrt(variance[self.kept_])
            # A constant column's spread is rounding error, which scaling would turn into a feature.
            self.scale_ = np.where(spread > 1e-14 * np.abs(mean), spread, 1.0)
            self.mean_ = None if sparse.issparse(first) and not self.steps else mean
        return self

    def check_settings(self) -> None:
        """Refuse settings that cannot work, before any data is read."""
        if _parse_steps(self.steps) and self.counts:
            raise InputError("The steps snv and savgol are for spectra, and cannot be combined with counts.")
        if self.standardize not in (True, False, "auto"):
            raise InputError(f"standardize is True, False or 'auto', not {self.standardize!r}.")
        if self.n_genes is not None and (not isinstance(self.n_genes, Integral) or self.n_genes < 1):
            raise InputError(f"The number of genes must be a whole number of at least 1, not {self.n_genes!r}.")

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.transform_chunk(validate_data(self, X, reset=False, **_CHECKS), strict=True)

    def transform_chunk(self, X: Chunk, strict: bool = False) -> Chunk:
        """`transform` for a chunk known to be valid. Only if `strict` are counts checked to be whole numbers."""
        X = as_floats(X)
        if self.counts:
            return self._scaled(self._log_normalised(_as_counts(X) if strict else X, self.kept_))
        return self._scaled(self._unscaled(X))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Undo the standardising, and for counts the logarithm. Steps for spectra and the depth are not undone."""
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

    def _log_normalised(self, X: Chunk, columns: np.ndarray | None = None) -> Chunk:
        depths = _depths(X)
        factors = (self.depth_ / np.where(depths > 0, depths, 1)).astype(X.dtype)
        X = X if columns is None else X[:, columns]
        if sparse.issparse(X):
            return _with_values(X, np.log1p(X.data * np.repeat(factors, np.diff(X.indptr))))
        return np.log1p(X * factors[:, None])

    def _unscaled(self, X: Chunk) -> Chunk:
        assert self.fill_ is not None
        if sparse.issparse(X) and not self.steps:
            return _with_values(X, np.where(np.isnan(X.data), self.fill_.astype(X.dtype)[X.indices], X.data))
        X = X.toarray() if sparse.issparse(X) else X
        if (missing := np.isnan(X)).any():
            X = np.where(missing, self.fill_.astype(X.dtype), X)
        for step in _parse_steps(self.steps):
            X = step(X)
        return X

    def _scaled(self, X: Chunk) -> Chunk:
        if self.scale_ is None:
            return X
        if sparse.issparse(X):
            if self.mean_ is None:
                return _with_values(X, (X.data / self.scale_[X.indices]).astype(X.dtype))
            X = X.toarray()
        X = X - (0 if self.mean_ is None else self.mean_.astype(X.dtype))
        X /= self.scale_.astype(X.dtype)
        return X


def _parse_steps(steps: str | Sequence[str] | None) -> list[Callable[[np.ndarray], np.ndarray]]:
    parsed: list[Callable[[np.ndarray], np.ndarray]] = []
    for step in filter(None, steps.split(",") if isinstance(steps, str) else steps or ()):
        name, *numbers = step.strip().lower().split(":")
        if name == "snv" and not numbers:
            parsed.append(_snv)
        elif name == "savgol" and len(numbers) <= 3 and all(map(str.isdecimal, numbers)):
            window, order, derivative = [*map(int, numbers), *(15, 2, 0)[len(numbers) :]]
            if window % 2 == 0 or not derivative <= order < window:
                raise InputError(f"{step!r} needs an odd WINDOW, and DERIVATIVE ≤ ORDER < WINDOW, as in savgol:15:2:1.")
            parsed.append(partial(_savgol, window=window, order=order, derivative=derivative))
        else:
            raise InputError(f"{step!r} is not a preprocessing step. There are snv and savgol:WINDOW:ORDER:DERIVATIVE.")
    return parsed


def _snv(X: np.ndarray) -> np.ndarray:
    mean, spread = X.mean(axis=1, keepdims=True), X.std(axis=1, keepdims=True)
    return (X - mean) / np.where(spread > 10 * np.finfo(X.dtype).eps * np.abs(mean), spread, 1)


def _savgol(X: np.ndarray, window: int, order: int, derivative: int) -> np.ndarray:
    from scipy.signal import savgol_filter

    if window > X.shape[1]:
        raise InputError(f"The savgol window of {window} is wider than the {X.shape[1]} features. Make it smaller.")
    return savgol_filter(X, window, order, deriv=derivative, axis=1)


def _as_counts(X: Chunk) -> Chunk:
    values = X.data if sparse.issparse(X) else X
    if (wrong := (values < 0) | (values != np.rint(values))).any():
        raise InputError(
            f"The data are not counts: they hold {values[wrong][0]:g}, and counts are whole numbers from 0 up, with "
            "none missing. Give the raw counts (in an h5ad file, perhaps --layer counts or --layer raw). For values "
            "that are already normalised, fit without --counts (counts=False)."
        )
    return X


def _depths(X: Chunk) -> np.ndarray:
    return np.asarray(X.sum(axis=1)).ravel().astype(np.float64)


def _with_values(X: Chunk, values: np.ndarray) -> Chunk:
    return type(X)((values, X.indices, X.indptr), shape=X.shape)


def _column_moments(chunks: Iterable[Chunk]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean, its variance once missing values are set to that mean, and how many are missing."""
    n_rows = 0
    count = mean = squares = np.zeros(1)
    for size, new_count, new_mean, new_squares in _chunk_moments(chunks):
        share = new_count / np.maximum(count + new_count, 1)
        squares = squares + new_squares + (new_mean - mean) ** 2 * count * share
        mean = mean + (new_mean - mean) * share
        n_rows, count = n_rows + size, count + new_count
    return mean, squares / n_rows, (n_rows - count).astype(np.int64)


def _chunk_moments(chunks: Iterable[Chunk]) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """Rows; then for each column the values present, their mean, and their squares about it."""
    for X in chunks:
        n, d = X.shape
        if sparse.issparse(X):
            missing = np.isnan(X.data)
            columns, values = (X.indices[~missing], X.data[~missing]) if missing.any() else (X.indices, X.data)
            columns = columns.astype(np.intp)
            count = n - np.bincount(X.indices[missing], minlength=d)
            mean = np.bincount(columns, values, d) / np.maximum(count, 1)
            zeros = count - np.bincount(columns, minlength=d)
            yield n, count, mean, np.bincount(columns, (values - mean[columns]) ** 2, d) + zeros * mean**2
            continue
        # About the first row, so that a constant column has exactly no variance.
        origin = np.nan_to_num(X[0]).astype(np.float64)
        shifted = X - origin
        count, missing = np.full(d, n), None
        if np.isnan(total := shifted.sum(axis=0)).any():
            missing = np.isnan(shifted)
            shifted[missing] = 0
            count, total = n - missing.sum(axis=0), shifted.sum(axis=0)
        shifted -= (offset := total / np.maximum(count, 1))
        if missing is not None:
            shifted[missing] = 0
        yield n, count, origin + offset, np.einsum("ij,ij->j", shifted, shifted)
