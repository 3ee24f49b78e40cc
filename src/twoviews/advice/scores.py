"""The scores of a trial, on plain arrays. Higher is better for all of them."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from twoviews.evaluate.representation import lidar, rankme, view_spectrum

# The scores that rank the candidates. benchmarks/advice.py measures the advice that follows from them.
WITH_LABELS = "explained"  # among trials, which are networks of one kind
FINAL = "ridge"  # among frozen and trained encoders, where `explained` over-rates the trained ones
WITH_BATCHES = "across_batches"  # in place of both, if the labelled images are of several batches
WITHOUT_LABELS: str | None = None  # None until one has beaten both "never inject" and "always inject at 1"

_DIRECTIONS = 256  # principal directions in which views are compared
PROBED = 128  # and those that the labels see
_SHARED = 64  # or, where kinds of encoder are compared, as many as a frozen one's map has
_HALF_WEIGHT = 48  # the place of the direction that counts half as much as the first
_AGREEING = 32


@dataclass(frozen=True)
class Estimate:
    value: float
    left_out: np.ndarray | None = None  # the value without each labelled image in turn

    @property
    def error(self) -> float | None:
        """The jackknife's standard error."""
        return None if self.left_out is None else float(np.sqrt((len(self.left_out) - 1) * self.left_out.var()))

    def lead_over(self, other: "Estimate") -> tuple[float, float | None]:
        """The difference and its jackknife standard error, in which the luck of the labels that both share cancels."""
        if self.left_out is None or other.left_out is None:
            return self.value - other.value, None
        lead = Estimate(self.value - other.value, self.left_out - other.left_out)
        return lead.value, lead.error


@dataclass(frozen=True)
class Measurement:
    """All that is kept of a trial at one step."""

    label_free: dict[str, float]
    coordinates: np.ndarray  # of the labelled images, along the sample's principal directions, each of variance 1


def measurement(sample: np.ndarray, labelled: np.ndarray, views: dict[str, np.ndarray]) -> Measurement:
    """From the features of whole images, and of "own", "common", "noisy" and perhaps "replicates" views.

    Each set of views is items × views × features.
    """
    mean, directions, whitening = _principal(sample)
    seen = {name: (features - mean) @ directions for name, features in views.items()}
    scores = {"rankme": rankme(sample), "lidar": lidar(seen["own"]), "common_lidar": lidar(seen["common"])}
    scores |= {f"{name}_agreement": _agreement(seen[name]) for name in seen if name != "own"}
    return Measurement(scores, (labelled - mean) @ whitening[:, : min(PROBED, len(sample) // 4)])


def coordinates(sample: np.ndarray, labelled: np.ndarray, fewest: int, most: int = _SHARED) -> np.ndarray:
    """As in a `Measurement`, but as many for every candidate: the one with the `fewest` images may limit them."""
    mean, _, whitening = _principal(sample)
    return (labelled - mean) @ whitening[:, : min(most, fewest // 4)]


def _principal(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, the principal directions, and those scaled to give variance 1."""
    mean = sample.mean(0, dtype=np.float64)
    count = min(_DIRECTIONS, sample.shape[1], len(sample) // 2)
    _, singular, directions = randomized_svd(sample - mean, count, n_iter=2, random_state=0)
    # A direction that holds only rounding error must not be blown up.
    live = singular > 1e-5 * np.linalg.norm(sample)
    directions = directions.T * live
    return mean, directions, directions * np.sqrt(len(sample)) / np.where(live, singular, 1)


def label_scores(coordinates: np.ndarray, labels: np.ndarray) -> dict[str, Estimate]:
    """How well the coordinates predict the labels. Nothing is tuned on the labels, so none is spent on that."""
    z, y = _weighted(coordinates), _indicators(labels)
    return _ridge(z, y) | {"explained": _explained(z, y)}


def across_batches(coordinates: np.ndarray, labels: np.ndarray, batches: np.ndarray) -> Estimate:
    """The R² of a ridge regression that predicts each batch from the others, so that knowing the batch gains nothing.

    Guessing is done from the other batches too. The error is over images, and takes the fits as they are.
    """
    z, y = _weighted(coordinates), _indicators(labels)
    z = z - z.mean(0)
    m, errors, guessing = _to_residuals(z), np.zeros(len(z)), np.zeros(len(z))
    for own in batches == np.unique(batches)[:, None]:
        if not own.all():
            errors[own] = np.sum(np.linalg.solve(m[np.ix_(own, own)], m[own] @ y) ** 2, 1)
            guessing[own] = np.sum((y[own] - y[~own].mean(0)) ** 2, 1)
    gains = (guessing - errors) / max(guessing.mean(), 1e-12)
    return Estimate(float(gains.mean()), (gains.sum() - gains) / (len(z) - 1))


def _indicators(labels: np.ndarray) -> np.ndarray:
    return (labels[:, None] == np.unique(labels)).astype(float)


def _weighted(coordinates: np.ndarray) -> np.ndarray:
    # Later directions hold less of the classes and as much chance. The weights are the same for every candidate.
    z = coordinates / np.sqrt(1 + (np.arange(coordinates.shape[1]) / _HALF_WEIGHT) ** 2)
    lengths = np.linalg.norm(z, axis=1, keepdims=True)
    return z * np.sqrt(np.mean(lengths**2)) / lengths.clip(1e-12)  # so that no odd image outweighs the rest


def _to_residuals(z: np.ndarray) -> np.ndarray:
    """The matrix from targets to the residuals of their ridge regression on centred z."""
    n = len(z)
    penalty = max(2 * np.sum(z**2) / n, 1e-12)  # the best one if the features explain a third of the variance
    return np.eye(n) - 1 / n - z @ np.linalg.solve(z.T @ z + penalty * np.eye(z.shape[1]), z.T)


def _ridge(z: np.ndarray, y: np.ndarray) -> dict[str, Estimate]:
    """Leave-one-out R² and accuracy of ridge regression on the classes' indicators, in closed form."""
    n, m = len(z), _to_residuals(z - z.mean(0))
    residuals, own = m @ y, np.diag(m)
    right = (y - residuals / own[:, None]).argmax(1) == y.argmax(1)

    # errors[i, j] is image i's squared error when image j is left out too.
    products, pull = residuals @ residuals.T, m / own
    squares, remaining = np.diag(products), own[:, None] - m * pull
    np.fill_diagonal(remaining, np.inf)
    errors = (squares[:, None] - 2 * pull * products + pull**2 * squares) / remaining**2
    guessing = y.var(0).sum() * (n / (n - 1)) ** 2
    return {
        "ridge": Estimate(float(1 - np.mean(squares / own**2) / guessing), 1 - errors.sum(0) / (n - 1) / guessing),
        "accuracy": Estimate(float(right.mean()), (right.sum() - right) / (n - 1)),
    }


def _explained(z: np.ndarray, y: np.ndarray) -> Estimate:
    """The R² of a linear probe with unlimited labels, weighted by direction.

    For white z that is |E z yᵀ|² / Var y, which pairs of different images estimate with no probe fitted.
    """
    n, y = len(z), y - y.mean(0)
    pairs = (z @ z.T) * (y @ y.T) / y.var(0).sum()
    np.fill_diagonal(pairs, 0)
    return Estimate(float(pairs.sum() / (n * (n - 1))), (pairs.sum() - 2 * pairs.sum(1)) / ((n - 1) * (n - 2)))


def _agreement(views: np.ndarray) -> float:
    """The mean held-out correlation of two views along the steadiest directions. A missing direction counts as 0."""
    count = min(_AGREEING, max(1, len(views) // 16))
    return float(view_spectrum(views, count).sum() / count)
