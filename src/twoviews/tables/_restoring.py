"""Put new values into the columns of a frame, and leave its other cells as they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from twoviews.tables._numbers import parse


def as_numbers(cells: pa.Array, decimal: str | None) -> np.ndarray:
    """Floats, with NaN for the missing. Of objects, if some cells are words such as `<0.05`."""
    numbers, is_word = parse(cells, decimal)
    return np.where(is_word, cells.to_numpy(zero_copy_only=False), numbers) if is_word.any() else numbers


def with_values(column: Any, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A copy of the column with these values in these rows. It is of floats unless words remain."""
    old = pd.Series(column)
    new = old.to_numpy(float if old.dtype.kind in "iuf" else object, copy=True, na_value=np.nan)
    new[rows] = values
    return pd.Series(new).infer_objects().to_numpy()


def like_frame(frame: pd.DataFrame, columns: Sequence[Any]) -> pd.DataFrame:
    """These columns under the frame's labels, which may repeat."""
    result = pd.DataFrame(dict(enumerate(columns)), frame.index)
    result.columns = frame.columns  # `set_axis` would copy the values again
    return result
