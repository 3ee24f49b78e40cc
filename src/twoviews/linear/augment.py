"""Augmentations: the ways to make a random view of a row.

`Gaussian` and `Mask` have known moments, so they cost nothing and add no sampling error. They are drawn only when a
`Sampled` function comes after them in a list.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from twoviews.core.errors import InputError
from twoviews.core.matrices import dense
from twoviews.core.storage import Storable


class Gaussian(Storable, BaseEstimator):
    """Add Gaussian noise. `variance` is a number, one for each feature, or a covariance matrix, in the units of X.

    Noise on the first feature tells the embedding to ignore it, although it varies most:

    >>> import numpy as np
    >>> import twoviews as tv
    >>> X = np.random.default_rng(0).normal(size=(500, 2)) * [3, 1]
    >>> for augment in (None, tv.Gaussian([9, 0.1])):
    ...     print(abs(tv.JointEmbedding(1, augment=augment).fit(X).components_).argmax())
    0
    1
    """

    def __init__(self, variance: Any) -> None:
        self.variance = variance

    def check(self, d: int) -> None:
        covariance(self.variance, d, "Gaussian's variance")

    def draw(self, rows: Any, rng: np.random.Generator, mean: Any) -> Any:
        variance = np.asarray(self.variance, dtype=float)
        if variance.ndim == 2:
            return dense(rows) + rng.multivariate_normal(np.zeros(len(variance)), variance, rows.shape[0])
        return dense(rows) + np.sqrt(variance) * rng.standard_normal(rows.shape)


class Mask(Storable, BaseEstimator):
    """Replace each feature by its mean (by 0 if not centring) with probability `drop`.

    Masking favours what several features share, here the last three, over one large feature:

    >>> import numpy as np
    >>> import twoviews as tv
    >>> rng = np.random.default_rng(0)
    >>> X = np.hstack([5 * rng.normal(size=(500, 1)), rng.normal(size=(500, 1)) + rng.normal(0, 0.1, (500, 3))])
    >>> abs(tv.JointEmbedding(1, augment=tv.Mask(0.3), shrinkage=0).fit(X).components_).round(1)
    array([[0. , 0.6, 0.6, 0.6]])
    """

    def __init__(self, drop: float) -> None:
        self.drop = drop

    def check(self, d: int) -> None:
        if not (isinstance(self.drop, Real) and 0 <= self.drop < 1):
            raise InputError(f"Mask's drop is {self.drop!r}. It must be a probability, at least 0 and below 1.")

    def draw(self, rows: Any, rng: np.random.Generator, mean: Any) -> Any:
        return np.where(rng.random(rows.shape) < self.drop, mean, dense(rows))


class Sampled(Storable, BaseEstimator):
    """Any random function of a chunk of rows, drawn `n_views` times for each row.

    It is called as `function(X)`, or as `function(X, rng)` with a seeded NumPy generator if it has a parameter named
    `rng` or needs two arguments. It gets its own copy of the rows, before centring, and returns the same shape.

    >>> import numpy as np
    >>> import twoviews as tv
    >>> def lift(rows, rng):
    ...     return rows + rng.normal(size=(len(rows), 1))
    >>> X = tv.simulate.spectra().loc[:, "1100":]
    >>> for augment in (None, tv.Sampled(lift)):  # how far a higher baseline moves a row, in SDs
    ...     model = tv.JointEmbedding(1, augment=augment).fit(X)
    ...     print(round(abs(model.transform(X + 0.1) - model.transform(X)).max() / model.transform(X).std(), 1))
    2.3
    0.0
    """

    def __init__(self, function: Callable[..., Any] | None, n_views: int = 4) -> None:
        self.function = function
        self.n_views = n_views

    def check(self, d: int) -> None:
        check_count("n_views", self.n_views, 2)
        if not callable(self.function):
            raise InputError(
                "Sampled needs a function. A saved model does not keep it, so to fit again, "
                "call set_params(augment=Sampled(function))."
            )

    def draw(self, rows: Any, rng: np.random.Generator, mean: Any) -> Any:
        assert self.function is not None
        own = dense(rows).astype(np.float32 if rows.dtype == np.float32 else np.float64)
        try:
            parameters = inspect.signature(self.function).parameters
        except ValueError:  # compiled functions may have no signature
            parameters = inspect.Signature().parameters
        needed = [p for p in parameters.values() if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
        if len(needed) == 2:
            view = self.function(own, rng)
        else:
            view = self.function(own, rng=rng) if "rng" in parameters else self.function(own)
        if np.shape(view) != rows.shape:
            raise InputError(f"Sampled's function turned shape {rows.shape} into {np.shape(view)}. It must keep it.")
        return view if sparse.issparse(view) else np.asarray(view)


class Thinning(Storable, BaseEstimator):
    """Keep each counted molecule with probability `keep`: the same cell, sequenced less deeply.

    Only the first gene differs between the cells. The second varies more, but by counting noise alone:

    >>> import numpy as np
    >>> import twoviews as tv
    >>> counts = np.random.default_rng(0).poisson([[1, 200], [9, 200]] * 250)
    >>> for augment in (None, tv.Thinning(0.5)):  # the gene that the first component follows
    ...     print(abs(tv.JointEmbedding(1, augment=augment, shrinkage=0).fit(counts).components_).argmax())
    1
    0
    """

    def __init__(self, keep: float = 0.5, n_views: int = 2) -> None:
        self.keep = keep
        self.n_views = n_views

    def check(self, d: int) -> None:
        check_count("n_views", self.n_views, 2)
        if not (isinstance(self.keep, Real) and 0 < self.keep <= 1):
            raise InputError(f"Thinning's keep is {self.keep!r}. It must be a probability, above 0 and at most 1.")

    def draw(self, rows: Any, rng: np.random.Generator, mean: Any) -> Any:
        view = rows.sorted_indices() if sparse.issparse(rows) else np.array(rows, order="C")
        counts: Any = view.data if sparse.issparse(view) else view.reshape(-1)
        if (counts < 0).any() or (counts != np.round(counts)).any():
            raise InputError("Thinning needs raw counts, but the data have negative, fractional or missing values.")
        counts[:] = rng.binomial(counts.astype(np.int64), self.keep)
        return view


@dataclass(frozen=True)
class Plan:
    """A checked list of augmentations, split into those that are drawn and those after them that are not."""

    drawn: Sequence[Any]
    exact: Sequence[Gaussian | Mask]

    @classmethod
    def of(cls, augment: Any, d: int) -> "Plan":
        steps = [] if augment is None else list(augment) if isinstance(augment, list | tuple) else [augment]
        for step in steps:
            if not isinstance(step, Gaussian | Mask | Sampled | Thinning):
                raise InputError(f"augment has {step!r}. It takes Gaussian, Mask, Sampled, Thinning or a list of them.")
            step.check(d)
        cut = max((i + 1 for i, step in enumerate(steps) if isinstance(step, Sampled | Thinning)), default=0)
        return cls(steps[:cut], steps[cut:])

    @property
    def n_views(self) -> int:
        return max((getattr(step, "n_views", 0) for step in self.drawn), default=0)

    def after_drawn(self, variances: np.ndarray) -> tuple[float, np.ndarray]:
        """The exact steps turn a view v, whose features have these second moments, into keep · v + noise.

        Returns keep and the noise's covariance: a vector if it is diagonal.
        """
        keep, noise = 1.0, np.zeros(len(variances))
        for step in self.exact:
            if isinstance(step, Gaussian):
                noise = add(noise, np.asarray(step.variance, dtype=float))
            else:
                p, diagonal = step.drop, noise if noise.ndim == 1 else np.diag(noise)
                noise = add((1 - p) ** 2 * noise, p * (1 - p) * (keep**2 * variances + diagonal))
                keep *= 1 - p
        return keep, noise


class Sampler:
    """Draws the views of successive chunks. Each view and step has its own generator, so chunk sizes do not matter."""

    def __init__(self, plan: Plan, seed: Sequence[int], mean: Any = 0.0) -> None:
        self.plan, self.seed, self.mean = plan, seed, mean
        # Spawned, so that none repeats the numbers of a caller's own default_rng(seed).
        self.generators = [view.spawn(len(plan.drawn)) for view in np.random.default_rng(seed).spawn(plan.n_views)]

    def __call__(self, raw: Any) -> Iterator[Any]:
        for generators in self.generators:
            view = raw
            for step, rng in zip(self.plan.drawn, generators, strict=True):
                view = step.draw(view, rng, self.mean)
            yield view


def covariance(value: Any, d: int, name: str) -> np.ndarray:
    """A number, a vector or a matrix, checked, as a vector of variances or a matrix."""
    try:
        value = dense(value).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a number, a vector or a matrix, but it is {value!r}.") from error
    if value.shape not in ((), (d,), (d, d)):
        raise InputError(
            f"{name} has shape {value.shape}. With {d} features it must be a number, ({d},) or ({d}, {d})."
        )
    if not np.isfinite(value).all():
        raise InputError(f"{name} has NaN or infinity.")
    if value.ndim < 2:
        if (value < 0).any():
            raise InputError(f"{name} has a negative value, {value.min():g}. A variance is at least 0.")
        return np.broadcast_to(value, d)
    slack = 1e-5 * np.abs(value).max()
    if np.abs(value - value.T).max() > slack or np.linalg.eigvalsh(value)[0] < -slack * np.sqrt(d):
        raise InputError(f"{name} is not a covariance matrix: it must be symmetric, with no negative eigenvalue.")
    return (value + value.T) / 2


def add(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The sum of two covariances, where a number or a vector stands for a diagonal matrix."""
    if (a.ndim == 2) == (b.ndim == 2):
        return a + b
    matrix, diagonal = (a.copy(), b) if a.ndim == 2 else (b.copy(), a)
    matrix[np.diag_indices(len(matrix))] += diagonal
    return matrix


def check_count(name: str, value: Any, least: int) -> int:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} is {value!r}. It must be a whole number, at least {least}.")
    return int(value)
