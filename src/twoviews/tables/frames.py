"""A fitted run's features, taken by name from a frame or an AnnData that is already in memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from twoviews.core.errors import InputError
from twoviews.tables._matrices import gene_names, in_memory
from twoviews.tables._numbers import decimal_mark, parse
from twoviews.tables._source import Chunk, check_names
from twoviews.tables.columns import match_columns
from twoviews.tables.readers import fitted_features


def frame_features(data: Any, features: list[str], absent_as_zero: bool, layer: str | None) -> Iterator[Chunk]:
    if not len(data):
        raise InputError("There are no rows to embed.")
    if isinstance(data, pd.DataFrame):
        frame = data.rename(columns=lambda name: str(name).strip())
        used = frame.columns.isin(match_columns(features, frame.columns))
        names, others = list(frame.columns[used]), frame.loc[:, ~used]
        check_names("The frame", names)
        X = _numbers(frame.loc[:, used])
    else:
        (X, genes), others = _layer(data, layer), pd.DataFrame(index=range(len(data)))
        names = gene_names(genes)
    return fitted_features(in_memory("X", X, names, others), "X", features, absent_as_zero)[1]()


def _layer(adata: Any, layer: str | None) -> tuple[Any, pd.Index]:
    if layer in (None, "X"):
        return adata.X, adata.var_names
    if layer == "raw" and adata.raw is not None:
        return adata.raw.X, adata.raw.var_names
    if layer not in adata.layers:
        raise InputError(
            f"The fit was on the layer {layer!r}, which this AnnData lacks. If X holds those values, set "
            f"adata.layers[{layer!r}] = adata.X."
        )
    return adata.layers[layer], adata.var_names


def _numbers(frame: pd.DataFrame) -> np.ndarray:
    """Columns of text are read by the rules for a file's cells."""
    is_text = np.array([not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes], bool)
    values = np.empty(frame.shape, np.float32 if (frame.dtypes == np.float32).all() else np.float64)
    values[:, ~is_text] = frame.loc[:, ~is_text].to_numpy(np.float64, na_value=np.nan)
    if is_text.any():
        words = frame.loc[:, is_text].astype("string").fillna("")
        cells = pa.array(words.to_numpy().ravel(), pa.string())
        numbers, text = (part.reshape(words.shape) for part in parse(cells, decimal_mark(cells, "the frame")))
        for row, column in np.argwhere(text)[:1]:
            raise InputError(
                f"Row {words.index[row]}, column {words.columns[column]!r} holds {words.iat[row, column]!r}, which is "
                "not a number. Correct it, or set it to NaN to mark it as missing."
            )
        values[:, is_text] = numbers
    return values
