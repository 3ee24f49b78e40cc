"""What a model is linear in: the rows after a pretreatment, or their likeness to rows of the calibration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from twoviews.linear.distances import squared_distances
from twoviews.tables.preprocess import Preprocess


def pretreatments(
    features: Sequence[str], spectrum: bool, steps: Sequence[str], standardize: bool | None, search: bool
) -> list[Preprocess]:
    """Those to try: the given `steps`, or with `search` those for spectra if the features are a `spectrum`."""
    tried, scaled = [",".join(steps)], [True, False]
    if search and spectrum:
        first, second = (f"savgol:{min(15, len(features) // 8 * 2 + 3)}:2:{order}" for order in (1, 2))
        tried, scaled = ["", first, "emsc:2", f"{first},snv", f"{second},snv"], [False]
    scaled = scaled if standardize is None else [standardize]
    return [Preprocess(each or None, standardize=scale, fill="mean") for each in tried for scale in scaled]


def name_of(pretreatment: Preprocess) -> str:
    parts = [pretreatment.steps, "standardised" if pretreatment.standardize else None]
    return ", ".join(str(part) for part in parts if part) or "none"


@dataclass
class Space:
    """A straight model is linear in the pretreated row, and a curved one in its `likeness` to the landmarks."""

    number: int  # of the pretreatment
    width: float | None  # None if straight
    values: np.ndarray  # what the coefficients multiply
    rows: np.ndarray  # features in which the penalty is isotropic, or with `gram` their inner products
    gram: bool
    lift: np.ndarray | None = None  # values @ lift are those features, but for a constant
    tail: float = 0.0  # the mean square that they leave out of a row, which acts as more ridge

    def part(self, rows: np.ndarray) -> np.ndarray:
        if len(rows) == len(self.rows):
            return self.rows
        return self.rows[rows][:, rows] if self.gram else self.rows[rows]

    def coefficients(self, duals: np.ndarray) -> np.ndarray:
        if self.lift is not None:
            return self.lift @ (self.rows.T @ duals)
        if self.width is not None:
            return duals
        return (self.values - self.values.mean(axis=0) if self.gram else self.rows).T @ duals


def spaces(number: int, Z: np.ndarray, landmarks: np.ndarray, spectra: bool) -> Iterator[Space]:
    """The straight and the curved space of pretreated rows. `landmarks` are positions among them.

    Of spectra, the straight one keeps as many principal directions as there are landmarks.
    """
    centred, every = Z - Z.mean(axis=0), len(landmarks) == len(Z)
    lengths = np.einsum("ij,ij->i", centred, centred)
    inner = centred @ (centred if every else centred[landmarks]).T
    if every and len(Z) <= Z.shape[1]:
        yield Space(number, None, Z, inner, True)
    elif spectra and len(landmarks) < Z.shape[1]:
        basis = np.linalg.qr(centred.T @ inner)[0]
        rows = centred @ basis
        yield Space(number, None, Z, rows, False, basis, max(lengths.mean() - np.vdot(rows, rows) / len(Z), 0))
    else:
        yield Space(number, None, Z, centred, False)

    width = 4 * float(lengths.mean()) or 1.0  # twice the mean squared distance between rows
    K = _matern(lengths[:, None] + lengths[landmarks] - 2 * inner, width)
    if every:
        yield Space(number, width, K, K, True)
    else:
        root = np.linalg.inv(np.linalg.cholesky(K[landmarks] + 1e-9 * np.eye(len(landmarks)))).T
        rows = K @ root
        yield Space(number, width, K, rows, False, root, max(1 - np.vdot(rows, rows) / len(Z), 0))


def likeness(Z: np.ndarray, landmarks: np.ndarray, width: float) -> np.ndarray:
    centre = landmarks.mean(axis=0)
    return _matern(squared_distances(Z - centre, landmarks - centre), width)


def mean_slope(landmarks: np.ndarray, width: float, coefficients: np.ndarray) -> np.ndarray:
    """The gradient of `likeness` @ coefficients, averaged over the landmarks."""
    centred = landmarks - landmarks.mean(axis=0)
    pull = 3 / width * np.exp(-np.sqrt(3 * squared_distances(centred, centred) / width)) / len(landmarks)
    return landmarks.T @ (pull.sum(axis=0)[:, None] * coefficients - pull @ coefficients)


def _matern(squares: np.ndarray, width: float) -> np.ndarray:
    r = np.sqrt(np.maximum(squares, 0) * (3 / width))
    return (1 + r) * np.exp(-r)
