"""Whether the features are a spectrum, and the order in which they then belong."""

import re

import numpy as np

from twoviews.dataset.doubts import run_lengths
from twoviews.tables.axis import axis_of

_NUMBER = re.compile(r"(?:^-)?\d+(?:[.,]\d+)?(?:[eE][-+]\d+)?")
_SMOOTH = 0.5  # the correlation of neighbouring columns. That of separate substances is near 0


def spectral_order(names: list[str], rows: np.ndarray) -> list[str] | None:
    """The features along their axis, or None if they are no spectrum. `rows` are some of the table's.

    Headers in order, such as wavelengths, make a spectrum. So do numbered ones, such as V1 or Pixel_001, if neighbours
    rise and fall together. Those are sorted if they do so more in the order of their numbers.
    """
    if axis_of(names) is not None:
        return names
    if run_lengths(names).min() < len(names):
        return None
    numbers = [float(_NUMBER.findall(name)[0].replace(",", ".")) for name in names]
    order = np.argsort(numbers, kind="stable")
    as_given, when_sorted = _smoothness(rows), _smoothness(rows[:, order])
    if max(as_given, when_sorted) < _SMOOTH:
        return None
    return [names[j] for j in order] if when_sorted > as_given + 1e-9 else names


def _smoothness(rows: np.ndarray) -> float:
    """The correlation of neighbouring columns, apart from what all columns share, such as a dilution."""
    X = rows[np.isfinite(rows).all(axis=1)].astype(float)
    if len(X) < 3:
        return 0.0
    X = X - X.mean(axis=0)
    X = X / np.where(X.any(axis=0), X.std(axis=0), 1)
    X = X - X.mean(axis=1, keepdims=True)
    total = np.mean(X**2)
    return float(1 - np.mean(np.diff(X, axis=1) ** 2) / (2 * total)) if total > 0 else 0.0
