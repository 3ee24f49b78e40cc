"""The spectral contrastive loss over the span of Nyström features, and its settings chosen on held-out items.

With φ the centred features of a view, S = E φφᵀ is their spread and Σ the part of it by which two views of one item
differ. The best functions are the top solutions of (S − Σ) w = ω S w: the joint embedding of φ.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from sklearn.kernel_approximation import Nystroem
from sklearn.utils import gen_batches

from twoviews.linear.moments import Groups, gram
from twoviews.linear.solve import top
from twoviews.linear.views import sandwich

WIDTHS = (4.0, 1.0, 0.25, 0.0625)  # of the kernel, in units of the views' root mean squared radius
SHRINKAGES = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-6)
ROUNDING = 1e-13  # of a variance: a view's features have norm at most 1
CHOICE_VIEWS = 16_000  # on which the settings are chosen
ENOUGH_DOF = 3000  # held-out degrees of freedom beyond which further folds change no choice


@dataclass(frozen=True)
class Spread:
    """S and Σ of some features, with the counts behind each."""

    mean: np.ndarray
    S: np.ndarray
    sigma: np.ndarray
    rows: int
    dof: int

    @classmethod
    def of(cls, features: Nystroem, views: np.ndarray, item: np.ndarray | None) -> "Spread":
        """From draws × rows × coordinates. With `item`, a positive pair is of two different rows of one item."""
        (draws, rows, _), size = views.shape, len(features.components_)
        means, within_rows = np.empty((rows, size)), np.zeros((size, size))
        for part in gen_batches(rows, -(-4096 // draws)):
            phi = features.transform(np.concatenate(views[:, part])).reshape(draws, -1, size)
            means[part] = phi.mean(axis=0)
            if draws > 1:
                within_rows += gram((phi - means[part]).reshape(-1, size)) / (draws * rows)
        means -= (mean := means.mean(axis=0))
        S = gram(means) / rows + within_rows
        if item is None:
            return cls(mean, S, within_rows * draws / (draws - 1), rows, rows)
        groups = Groups.of(means, item)
        within_items = groups.within(*groups.pool())
        return cls(mean, S, within_items.squares / max(within_items.dof, 1) + within_rows, rows, within_items.dof)

    def solutions(self, k: int, shrinkages: Sequence[float]) -> Iterator[np.ndarray]:
        """For each shrinkage, k rows of weights on the features, which give functions of variance 1 over the views."""
        variances, U = linalg.eigh(self.S, driver="evd")
        U = U[:, variances > ROUNDING]
        noise, V = np.linalg.eigh(sandwich(U.T, self.sigma))
        G, found = sandwich((U := U @ V).T, self.S - self.sigma), min(k, len(noise))
        for shrinkage in shrinkages:
            W = np.zeros((k, len(U)))  # rows beyond what the features can span stay 0
            if found:
                root = (noise.clip(min=0) + max(shrinkage * variances.mean(), ROUNDING)) ** -0.5
                best = (top(G * np.outer(root, root), found)[1] * root) @ U.T
                W[:found] = best / np.sqrt(np.sum(best @ self.S * best, axis=1, keepdims=True))
            yield W

    def sums(self, W: np.ndarray) -> np.ndarray:
        """Each function's disagreement and variance, and their counts, in a form that adds up over folds."""
        apart, total = np.sum(W @ self.sigma * W, axis=1), np.sum(W @ self.S * W, axis=1)
        return np.stack(np.broadcast_arrays(self.dof * apart, self.dof, self.rows * total, self.rows))


def eigenvalues(sums: np.ndarray) -> np.ndarray:
    """ω = 1 − Σ / S for each function, from `Spread.sums`."""
    apart, dof, total, rows = sums
    return 1 - np.divide(apart * rows, total * dof, out=np.ones(len(apart)), where=total * dof > 0).clip(0, 1)


def feature_map(views: np.ndarray, width: float, n_landmarks: int, seed: int) -> Nystroem:
    points = views.reshape(-1, views.shape[-1])
    gamma = 1 / (2 * width**2 * (points.var(axis=0).sum() or 1))
    return Nystroem(gamma=gamma, n_components=min(n_landmarks, len(points)), random_state=seed).fit(points)


@dataclass(frozen=True)
class Folds:
    """The same rows' views once for each fold, in coordinates that its held-out rows had no part in."""

    views: Sequence[np.ndarray]  # draws × rows × coordinates
    fold: np.ndarray
    item: np.ndarray | None
    k: int
    n_landmarks: int
    seed: int

    def choose(self, widths: Sequence[float], shrinkages: Sequence[float], rows: np.ndarray) -> tuple[float, float]:
        """On these rows, the smoothest setting whose score is within 1% and two standard errors of the best.

        The score is −Σ log(1 − ω), as for the linear estimators: unlike the loss, it tells 0.99 from 0.999. Variance
        beyond that on the training rows earns nothing, or a function that explodes on an outlier would win.
        """
        settings = list(itertools.product(widths, shrinkages))
        if len(settings) == 1:
            return settings[0]
        draws = max(CHOICE_VIEWS // len(rows), 2)
        few = [views[:draws, rows] for views in self.views]
        some = replace(self, views=few, fold=self.fold[rows], item=None if self.item is None else self.item[rows])
        sums = np.zeros((len(settings), 4, self.k))
        for fold in range(len(few)):
            new = np.concatenate([some._sums(fold, width, shrinkages) for width in widths])
            new[:, 2] = np.minimum(new[:, 2], new[:, 3])
            sums += new
            if sums[0, 1, 0] >= ENOUGH_DOF:
                break
        scores = np.array([-np.log((1 - eigenvalues(own)).clip(min=1e-4)).sum() for own in sums])
        error = np.sqrt(2 * self.k / sums[0, 1, 0])  # of the logs of k independent variances
        return settings[np.argmax(scores >= 0.99 * scores.max() - 2 * error)]

    def eigenvalues(self, width: float, shrinkage: float) -> np.ndarray:
        return eigenvalues(np.sum([self._sums(fold, width, [shrinkage])[0] for fold in range(len(self.views))], axis=0))

    def _sums(self, fold: int, width: float, shrinkages: Sequence[float]) -> list[np.ndarray]:
        held, views, item = self.fold == fold, self.views[fold], self.item
        train, test = ((views[:, rows], None if item is None else item[rows]) for rows in (~held, held))
        features = feature_map(train[0], width, self.n_landmarks, self.seed)
        tested = Spread.of(features, *test)
        return [tested.sums(W) for W in Spread.of(features, *train).solutions(self.k, shrinkages)]
