"""Sources of nuisance, one class each. A module listed here gives every estimator its keywords."""

from typing import Any

import numpy as np

from twoviews.linear.design import Design, check_length
from twoviews.linear.nuisance import background, batches, drift, replicates  # noqa: F401
from twoviews.linear.nuisance.source import SOURCES
from twoviews.linear.stream import check_finite


def keywords() -> list[str]:
    return list(dict.fromkeys(keyword for source in SOURCES.values() for keyword in source.keywords))


def describe(n_rows: int, y: Any, given: dict[str, Any], *, start: int = 0, complete: bool = True) -> Design:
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
    return Design(number, columns, tuple(sources))
