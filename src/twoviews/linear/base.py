"""What the three estimators share: checking input, measuring it, and taking it in parts."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from twoviews.core.cluster import is_dask
from twoviews.core.errors import InputError, listing, warn
from twoviews.core.storage import Storable
from twoviews.linear.augment import Plan, check_count, covariance
from twoviews.linear.keys import RowKeys
from twoviews.linear.measure import LARGEST_SIDE, Measurer
from twoviews.linear.nuisance import describe, keywords
from twoviews.linear.passes import Tally, start
from twoviews.linear.problem import Problem
from twoviews.linear.stream import Partitioned, Stream, as_stream, centred_product, check_finite
from twoviews.linear.threads import one_pool

N_FOLDS = 5
PerRow = ArrayLike | None  # one value for each row of X: a list, an array, a column, or for ids several columns


class ClosedForm(Storable, BaseEstimator):
    augment: Any
    nuisance: Any
    alignment: float | str
    shrinkage: float | str
    center: bool
    random_state: Any
    n_features_in_: int
    feature_names_in_: np.ndarray

    _results: ClassVar[tuple[str, ...]]  # the attributes that `_solve` sets
    _tally: Tally | None = None
    __metadata_request__fit = __metadata_request__partial_fit = dict.fromkeys(keywords())

    def _solve(self, problem: Problem) -> None:
        raise NotImplementedError

    def _wants_folds(self, design: RowKeys) -> bool:
        raise NotImplementedError

    def _read(self, X: Any, y: Any, columns: dict[str, Any], n_folds: int = 0) -> tuple[Stream, RowKeys, Measurer]:
        """Start afresh, and check the input and the parameters."""
        self._forget()
        self._tally = None
        stream = self._stream(X, reset=True)
        columns = {name: _aligned(X, values) for name, values in columns.items()}
        y = _aligned(X, y) if is_dask(X) else y
        design = describe(stream.n_rows, y, columns)
        self._measurer, self._given = self._check_settings(design, n_folds), _given(design)
        return stream, design, self._measurer

    @one_pool()
    def _fit(self, X: Any, y: Any, columns: dict[str, Any]) -> None:
        stream, design, measurer = self._read(X, y, columns)
        problem, tally = measurer(stream, design)
        self._solve(problem)
        self._tally = tally  # only now, so that a fit that fails leaves nothing fitted

    def set_params(self, **parameters: Any) -> Self:
        """Only α, λ, k and `whiten` can change between calls of `partial_fit`: the rest shape the moments."""
        before = self.get_params()
        changed = {name for name, value in parameters.items() if value is not before.get(name)}
        if self._tally is not None and changed - {"alignment", "shrinkage", "n_components", "whiten"}:
            self._given = "other settings"
        return super().set_params(**parameters)

    def _extend(self, X: Any, y: Any, columns: dict[str, Any]) -> None:
        """Add rows to the moments. The solution waits until it is asked for, so a part costs only its products."""
        if self._tally is None and self.__sklearn_is_fitted__():
            raise InputError(
                "This model has no moments to add rows to: they are not saved, nor kept by `diagnose`, for matched "
                "batches or for very wide data. Fit it again on all the rows, or use `partial_fit` on a new model."
            )
        stream = self._stream(X, reset=self._tally is None)
        if stream.n_features > LARGEST_SIDE:
            raise InputError(f"partial_fit takes at most {LARGEST_SIDE:,} features. For more, give `fit` a Stream.")
        columns = {name: _aligned(X, values) for name, values in columns.items()}
        y = _aligned(X, y) if is_dask(X) else y
        design = describe(stream.n_rows, y, columns, start=self._tally.n_rows if self._tally else 0, complete=False)
        if (tally := self._tally) is None:
            self._measurer, self._given = self._check_settings(design), _given(design)
            sampler = self._measurer.sampler(stream, whole=False)
            tally, stream = start(stream, design, sampler, self._measurer.n_folds, self._measurer.seed)
        elif self._given == "other settings" or (self._wants_folds(design) and self._measurer.n_folds == 1):
            raise InputError("Earlier rows were taken with other settings. Start again with `fit` or a new model.")
        elif _given(design) != self._given:
            raise InputError(f"Earlier rows came with {self._given}, and these with {_given(design)}. Give the same.")
        tally.extend(stream, design)
        self._tally = tally
        self._forget()

    def __getattr__(self, name: str) -> Any:
        if name in self._results and self._tally is not None and not any(key in vars(self) for key in self._results):
            with one_pool():
                self._solve(self._measurer.from_tally(self._tally))
        return object.__getattribute__(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return self._tally is not None or self._results[0] in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fitted_attributes(self) -> dict[str, Any]:
        return super()._fitted_attributes() if hasattr(self, self._results[0]) else {}

    def _forget(self) -> None:
        for name in self._results:
            if name in vars(self):
                delattr(self, name)

    def _check_settings(self, design: RowKeys, n_folds: int = 0) -> Measurer:
        for name in ("alignment", "shrinkage"):
            value = getattr(self, name)
            if not (
                0 <= float(value) < np.inf if isinstance(value, Real) else isinstance(value, str) and value == "auto"
            ):
                raise InputError(f'{name} is {value!r}. It must be "auto" or a number, at least 0.')
        d, state = self.n_features_in_, self.random_state
        known = None if self.nuisance is None else covariance(self.nuisance, d, "nuisance")
        if isinstance(state, np.random.Generator):
            state = state.integers(2**31)
        if not (state is None or isinstance(state, Integral)):
            state = check_random_state(state).randint(2**31)
        n_folds = n_folds or (N_FOLDS if self._wants_folds(design) else 1)
        plan, names = Plan.of(self.augment, d), list(getattr(self, "feature_names_in_", []))
        for given in (self.nuisance, *(getattr(step, "variance", None) for step in (*plan.drawn, *plan.exact))):
            if any(list(axis) != names and set(axis) == set(names) for axis in getattr(given, "axes", [])):
                raise InputError("A covariance names X's columns in another order. Reorder it, as with `.loc`.")
        return Measurer(plan, known, bool(self.center), n_folds, int(state or 0) % 2**32)

    def _stream(self, X: Any, reset: bool) -> Stream:
        """Check X's shape and names. Its values are checked as they are read."""
        if isinstance(X, Stream) or is_dask(X):
            stream = as_stream(X)
            if not stream.n_rows:
                raise InputError("X has no rows.")
            head = X._meta if is_dask(X) else None if stream.features else next(iter(stream.read()), None)
            head = head if hasattr(head, "columns") else np.empty((0, stream.n_features))
            validate_data(self, head, reset=reset, skip_check_array=True)
            return stream
        if isinstance(X, pd.DataFrame) and not reset and hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        if isinstance(X, pd.DataFrame):
            text = [name for name, column in X.items() if not pd.api.types.is_numeric_dtype(column.infer_objects())]
            if text:
                raise InputError(f"These columns of X are not numbers: {listing(text)}. Leave them out.")
        X = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
        if sparse.issparse(X) and not X.has_canonical_format:
            X = X.tocoo().tocsr()
        return as_stream(X)

    def _apply(self, X: Any, function: Callable[[Any], np.ndarray], width: int) -> Any:
        """A function of chunks of rows, over all of X. The result is float32 if X is, and lazy if X is Dask's."""
        stream = self._stream(X, reset=False)

        def on(raw: Any, first: int) -> np.ndarray:
            rows = prepare(raw)
            check_finite(rows, np.arange(first, first + rows.shape[0]))
            return function(rows).astype(rows.dtype, copy=False)

        prepare = Stream(list, 0, stream.n_features, stream.features).prepare  # without the rows, as tasks carry it
        if isinstance(stream, Partitioned):
            array = stream.array
            meta = np.empty((0, 0), np.float32 if array.dtype == np.float32 else np.float64)
            return array.map_blocks(
                lambda block, block_info: on(block, block_info[0]["array-location"][0][0]),
                chunks=(array.chunks[0], (width,)),
                meta=meta,
            )
        return np.vstack([on(raw, place.start) for place, raw in stream.chunks()])

    def _project(self, X: Any, weights: str, offset: Any = 0.0) -> Any:
        """(X − mean_) Wᵀ + offset, with W the attribute of that name."""
        check_is_fitted(self)
        mean, W = self.mean_, np.atleast_2d(getattr(self, weights))
        return self._apply(X, lambda rows: centred_product(rows, mean, W) + offset, len(W))


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClosedForm):
    """A closed form that transforms. Its first result has a row for each component."""

    n_components: int
    match: int

    def fit(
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
        """Learn the embedding of X: an array, a frame, a sparse matrix, a Dask collection or a `Stream`.

        `y` is ignored. The other arguments have one value for each row, and say what the nuisance is.

        Parameters
        ----------
        replicates : the id, of any type, of the item that the row measures.
        batch : the id of its batch.
        order : its place in the run, for drift.
        qc : whether it is a pooled QC.
        background : whether it holds nuisance only, as a blank does.
        protect : its group or quantity, whose effect the batches and the drift must spare.
        """
        columns = {
            "replicates": replicates,
            "batch": batch,
            "order": order,
            "qc": qc,
            "background": background,
            "protect": protect,
        }
        self._fit(X, None, columns)
        return self

    def fit_transform(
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
    ) -> Any:
        """`fit`, and then the embedding of the same rows."""
        self.fit(X, replicates=replicates, batch=batch, order=order, qc=qc, background=background, protect=protect)
        return self.transform(X)

    @property
    def _n_features_out(self) -> int:
        return len(getattr(self, self._results[0]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_settings(self, design: RowKeys, n_folds: int = 0) -> Measurer:
        k, match = check_count("n_components", self.n_components, 1), check_count("match", self.match, 0)
        return replace(super()._check_settings(design, n_folds), match=match, k=k)


def _aligned(X: Any, values: Any) -> Any:
    """Ids go by position, as in scikit-learn. For a Dask frame they go by index, as `from_pandas` sorts the rows."""
    if not (hasattr(X, "columns") and hasattr(X, "index") and isinstance(values, pd.Series | pd.DataFrame)):
        return values
    index = X.index.compute() if is_dask(X) else X.index
    if index.equals(values.index) or len(index) != len(values) or not index.isin(values.index).all():
        return values
    if not is_dask(X):
        warn("The ids have X's index in another order, but are matched by position. Use ids.loc[X.index].")
        return values
    if values.index.has_duplicates:
        raise InputError("The ids' index repeats, and is not in the Dask frame's order. Give a column of that frame.")
    return values.loc[index]


def _given(design: RowKeys) -> str:
    """What all the parts must come with. A source that picks some rows may be absent from a part that has none."""
    given = [source.keywords[0] for source in design.sources if isinstance(source.rows(design), slice)]
    return " and ".join(given + ([] if design.y is None else [f"{design.y.shape[1]} targets"])) or "no ids"
