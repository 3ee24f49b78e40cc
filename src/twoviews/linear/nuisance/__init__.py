"""Sources of nuisance, one class each. Each reads its own keywords of the estimators' `fit`.

Each gives a covariance Γ, and they add up:

- `replicates=ids`: the pooled covariance within items. A row with a missing or empty id is an item of its own.
- `batch=ids`: the covariance of the batch means. With replicates too, those means come out before pooling.
- `match=15`, with `batch`: also half the mean outer product of the differences between mutual nearest neighbours across
  batches. They are found in the embedding, three times over, among at most 20,000 rows. A cluster that is nearly absent
  from some batch gives a warning, but a lone population that lies close to another is missed.
- `background=mask` and `qc=mask`: the covariance of those rows.
- `order=numbers`: the covariance of what a polynomial in the run order predicts, within each batch.
- `protect=groups`: batches and order count only for what they explain beyond these. A quantity is cut into six.
- `nuisance=`, in the constructor: a known number, vector or matrix, in the units of X.

Ids may be of any type, or several columns. They are compared as text, so 7, 7.0 and "7" are one item, and "007" is
another.
"""

from typing import Any

import numpy as np

from twoviews.linear.keys import RowKeys, check_length
from twoviews.linear.nuisance import background, batches, drift, replicates  # noqa: F401
from twoviews.linear.nuisance.source import SOURCES
from twoviews.linear.stream import check_finite


def keywords() -> list[str]:
    return list(dict.fromkeys(keyword for source in SOURCES.values() for keyword in source.keywords))


def describe(n_rows: int, y: Any, given: dict[str, Any], *, start: int = 0, complete: bool = True) -> RowKeys:
    """Check the targets and the columns given by keyword. Unless `complete`, more rows of these items may follow."""
    if unknown := set(given) - set(keywords()):
        raise TypeError(f"Unexpected keyword argument {min(unknown)!r}. The columns are: {', '.join(keywords())}.")
    number = np.arange(start, start + n_rows)
    columns: dict[str, np.ndarray] = {}
    given = dict.fromkeys(keywords()) | given
    sources = [source for source in SOURCES.values() if given[source.keywords[0]] is not None]
    for source in sources:
        columns |= source.read(given, number, complete)
    if y is not None:
        check_length(y, "y", n_rows)
        columns["y"] = y.reshape(n_rows, -1)
        check_finite(columns["y"], number, "y")
    return RowKeys(number, columns, tuple(sources))
