"""Scores of a network's features, on plain arrays: probes that suit 50,000 rows, and scores that need no labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.preprocessing import StandardScaler, normalize

from twoviews.core.errors import InputError

__all__ = ["knn_predict", "lidar", "linear_probe", "nearest", "rankme", "view_spectrum"]

_TOTAL_VARIANCE = 512  # as 512 standardised features have, whatever the number of features


def rankme(features: ArrayLike) -> float:
    """The effective rank of rows × features: exp of the entropy of its singular values (Garrido et al. 2023).

    >>> import numpy as np
    >>> from twoviews.evaluate.representation import rankme
    >>> rng = np.random.default_rng(0)
    >>> features = rng.normal(size=(1000, 16))
    >>> collapsed = features[:, :2] @ rng.normal(size=(2, 16))
    >>> round(rankme(features)), round(rankme(collapsed))
    (16, 2)
    """
    z = _array(features, 2)
    gram = z.T @ z if len(z) > z.shape[1] else z @ z.T
    return _effective_count(np.sqrt(np.linalg.eigvalsh(gram).clip(0)))


def lidar(views: ArrayLike, delta: float = 1e-4) -> float:
    """The effective rank of the discriminant matrix that tells originals apart from their views (Thilak et al. 2024).

    `views` is originals × views × features. `delta` is added to the within-original covariance, as a share of the
    features' mean variance, so the score does not depend on their scale.

    Of these 16 features, only 4 tell the originals apart:

    >>> import numpy as np
    >>> from twoviews.evaluate.representation import lidar
    >>> rng = np.random.default_rng(0)
    >>> views = rng.normal(size=(200, 10, 16))
    >>> views[:, :, :4] += 10 * rng.normal(size=(200, 1, 4))
    >>> round(lidar(views))
    4
    """
    z = _views(views)
    between, within = _scatter(z)
    ridge = delta * np.trace(between + within) / len(within)
    if ridge == 0:
        return 0.0
    values, vectors = np.linalg.eigh(within)
    whiten = vectors / np.sqrt(values.clip(0) + ridge)
    return _effective_count(np.linalg.eigvalsh(whiten.T @ between @ whiten).clip(0))


def view_spectrum(views: ArrayLike, k: int = 64) -> NDArray[np.float64]:
    """The eigenvalues of the augmentation graph that these features reach, after the constant one, largest first.

    `views` is originals × views × features. The k directions on which views agree best (the joint embedding) are found
    on the even originals. On the odd ones, G w = ω S w is solved within those directions alone, so that features which
    agree by chance are not counted. Each ω is the correlation of two views along one direction.

    The views share variances of 9 and 1 along two features, and each adds noise of variance 1:

    >>> import numpy as np
    >>> from twoviews.evaluate.representation import view_spectrum
    >>> rng = np.random.default_rng(0)
    >>> views = rng.normal(size=(4000, 1, 3)) * [3, 1, 0] + rng.normal(size=(4000, 2, 3))
    >>> view_spectrum(views).round(1)
    array([0.9, 0.5, 0. ])
    """
    z = _views(views)
    if len(z) < 4:
        raise InputError(f"A held-out spectrum needs at least 4 originals, not {len(z)}.")
    found_on, held_out = z[0::2], z[1::2]
    # Solving on n originals inflates the largest of k eigenvalues by about √(k/n), so k stays well below n.
    directions = _agreement(found_on, ridge=1e-3)[1][:, : min(k, max(1, len(held_out) // 8))]
    return _agreement(held_out @ directions, ridge=0.0)[0].clip(0, 1)


@dataclass(frozen=True)
class LinearProbe:
    """A fitted linear classifier."""

    classes: NDArray
    weights: NDArray  # features × classes
    intercept: NDArray

    def predict(self, features: ArrayLike) -> NDArray:
        return self.classes[(_array(features, 2, np.float32) @ self.weights + self.intercept).argmax(1)]

    def score(self, features: ArrayLike, labels: ArrayLike) -> float:
        return float(np.mean(self.predict(features) == np.asarray(labels)))


def linear_probe(features: ArrayLike, labels: ArrayLike, C: float = 1.0, *, standardize: bool = True) -> LinearProbe:
    """Multinomial logistic regression on standardised features, with the penalty that C gives in scikit-learn.

    Without `standardize`, one factor scales all the features to a total variance of 512. That suits an embedding whose
    later directions are mostly noise, which standardising would raise to the level of the first.

    It is solved in coordinates that decorrelate the features, where L-BFGS needs tens of steps instead of thousands.

    >>> from sklearn.datasets import load_digits
    >>> from twoviews.evaluate.representation import linear_probe
    >>> X, y = load_digits(return_X_y=True)
    >>> probe = linear_probe(X[::2], y[::2])
    >>> round(probe.score(X[1::2], y[1::2]), 2)
    0.95
    """
    x = _array(features, 2, np.float32)
    classes, codes = np.unique(np.asarray(labels), return_inverse=True)
    if len(classes) < 2:
        raise InputError("A probe needs labels of at least two classes.")
    n, rows = len(x), np.arange(len(x))
    scaler = StandardScaler().fit(x)
    if not standardize:
        scaler.scale_[:] = np.sqrt(scaler.var_.sum() / _TOTAL_VARIANCE) or 1
    x = scaler.transform(x)
    values, vectors = np.linalg.eigh((x.T @ x).astype(np.float64) / n)
    curvature = values.clip(0) + 10 / n
    whiten = vectors / np.sqrt(curvature)
    x = np.vstack([whiten.T.astype(np.float32) @ x.T, np.ones(n, np.float32)])  # features and intercept × rows
    penalty = np.append(1 / (C * n * curvature), 0)

    def objective(flat: NDArray) -> tuple[float, NDArray]:
        w = flat.reshape(len(classes), -1)
        log_p = log_softmax(w.astype(np.float32) @ x, axis=0)
        errors = np.exp(log_p.clip(-30))  # smaller probabilities become subnormal numbers, which are slow
        errors[codes, rows] -= 1
        loss = -log_p[codes, rows].mean(dtype=np.float64) + (penalty * w**2).sum() / 2
        return loss, (errors @ x.T / n + penalty * w).ravel()

    start = np.zeros(len(classes) * len(x))
    w = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 500, "ftol": 1e-7}).x
    w = w.reshape(len(classes), -1)
    weights = whiten @ w[:, :-1].T / scaler.scale_[:, None]
    return LinearProbe(classes, weights, w[:, -1] - scaler.mean_ @ weights)


def nearest(
    bank: ArrayLike, queries: ArrayLike | None = None, k: int = 20
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """For each query, the k rows of `bank` with the largest cosine, nearest first, and those cosines.

    Without queries, each row of the bank is one, and is not matched with itself.
    Cosines of −inf mark places that no row could fill.

    >>> from twoviews.evaluate.representation import nearest
    >>> rows, cosines = nearest([[1, 0], [0, 1], [3, 4]], queries=[[0, 2]], k=2)
    >>> rows, cosines
    (array([[1, 2]]), array([[1. , 0.8]], dtype=float32))
    """
    rows = normalize(_array(bank, 2, np.float32))
    asked = rows if queries is None else normalize(_array(queries, 2, np.float32))
    k = min(k, len(rows))
    indices, cosines = np.empty((len(asked), k), np.intp), np.empty((len(asked), k), np.float32)
    step = max(1, 2**23 // len(rows))
    for start in range(0, len(asked), step):
        block = slice(start, start + step)
        similarity = asked[block] @ rows.T
        if queries is None:
            np.fill_diagonal(similarity[:, block], -np.inf)
        best = np.argpartition(similarity, -k, axis=1)[:, -k:]
        indices[block] = np.take_along_axis(best, np.argsort(-np.take_along_axis(similarity, best, 1)), 1)
        cosines[block] = np.take_along_axis(similarity, indices[block], 1)
    return indices, cosines


def knn_predict(
    bank: ArrayLike,
    labels: ArrayLike,
    queries: ArrayLike | None = None,
    *,
    k: int = 20,
    temperature: float = 0.1,
) -> NDArray:
    """The label that the k nearest rows vote for, each with weight exp(cosine / temperature). See `nearest`.

    >>> from sklearn.datasets import load_digits
    >>> from twoviews.evaluate.representation import knn_predict
    >>> X, y = load_digits(return_X_y=True)
    >>> knn_predict(X[10:], y[10:], queries=X[:5]), y[:5]
    (array([0, 1, 2, 3, 4]), array([0, 1, 2, 3, 4]))
    """
    classes, codes = np.unique(np.asarray(labels), return_inverse=True)
    indices, cosines = nearest(bank, queries, k)
    votes = np.zeros((len(indices), len(classes)))
    np.add.at(votes, (np.arange(len(indices))[:, None], codes[indices]), np.exp((cosines - 1) / temperature))
    return classes[votes.argmax(1)]


def voters(labels: ArrayLike) -> int:
    """The k for `knn_predict`: 20, or fewer than the usual class has rows, which the other classes would outvote."""
    return int(np.clip(np.median(np.unique(np.asarray(labels), return_counts=True)[1]) - 1, 1, 20))


def _array(values: ArrayLike, ndim: int, dtype: type = np.float64) -> NDArray:
    array: NDArray = np.asarray(values, dtype=dtype)
    if array.ndim != ndim or not array.size:
        layout = "rows × features" if ndim == 2 else "originals × views × features"
        raise InputError(f"Expected an array of {layout}, but its shape is {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError("The features hold values that are not finite. Did the network diverge?")
    return array


def _views(views: ArrayLike) -> NDArray:
    z = _array(views, 3)
    if min(z.shape[:2]) < 2:
        raise InputError(f"At least 2 views each of 2 originals are needed, but the shape is {z.shape}.")
    return z


def _scatter(z: NDArray) -> tuple[NDArray, NDArray]:
    """The covariance of the originals' mean views, and the pooled covariance of views around those means."""
    n, m, d = z.shape
    means = z.mean(1)
    residuals = (z - means[:, None]).reshape(n * m, d)
    means = means - means.mean(0)
    return means.T @ means / (n - 1), residuals.T @ residuals / (n * (m - 1))


def _agreement(z: NDArray, ridge: float) -> tuple[NDArray, NDArray]:
    """The solutions of G w = ω S w, largest ω first, in the span of the features."""
    between, within = _scatter(z)
    shared = between - within / z.shape[1]
    values, vectors = np.linalg.eigh(shared + within)
    kept = values > 1e-10 * values.max(initial=0)
    whiten = vectors[:, kept] / np.sqrt(values[kept] + ridge * values.sum() / max(1, len(values)))
    omega, rotation = np.linalg.eigh(whiten.T @ shared @ whiten)
    return omega[::-1], whiten @ rotation[:, ::-1]


def _effective_count(weights: NDArray) -> float:
    shares = weights[weights > 0] / weights.sum()
    return float(np.exp(-(shares * np.log(shares)).sum())) if len(shares) else 0.0
