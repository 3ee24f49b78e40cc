"""Replicate ids, batch ids and the background mask, from a table's non-feature columns."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from twoviews.core.errors import InputError, listing, near_misses, warn
from twoviews.core.options import split_conditions
from twoviews.design.coding import joined
from twoviews.tables._numbers import decimal_mark, parse
from twoviews.tables.columns import find_column

_FEW = 20_000  # distinct ids, up to which their spellings are compared
_FEW_BATCHES = 10  # which may have any names, such as temperatures, and one row each
_TEXT = "string[pyarrow]"
_NO_ID = [
    "",
    "NA",
    "na",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NULL",
    "null",
]  # "none" and "-" can name a treatment


def group_ids(frame: pd.DataFrame, columns: Sequence[str], pattern: str | None = None) -> pd.Series:
    """One id for each combination of values in these columns, missing if any value is.

    With a regular expression, the first column's values are cut to its groups, or to its match if it has none.

    >>> import pandas as pd
    >>> from twoviews.tables import group_ids
    >>> frame = pd.DataFrame({"id": ["leaf1_a", "leaf1_b", "leaf2_a"], "day": ["Mon", "Mon", "Tue"]})
    >>> group_ids(frame, ["id", "day"], pattern="(.+)_").tolist()
    ['leaf1 / Mon', 'leaf1 / Mon', 'leaf2 / Tue']
    """
    parts = [_as_ids(frame[find_column(name, frame.columns)]) for name in columns]
    if pattern is not None:
        parts[0] = _extracted(parts[0], pattern, columns[0])
    for name, part in zip(columns, parts, strict=True):
        _warn_of_spellings(name, part)
    return joined(parts)


def rows_where(frame: pd.DataFrame, condition: str) -> np.ndarray:
    """The mask of rows that meet COLUMN=VALUE, or any of several: COLUMN=A,B or COLUMN=A,OTHER=B.

    >>> import pandas as pd
    >>> from twoviews.tables import rows_where
    >>> rows_where(pd.DataFrame({"kind": ["qc", "sample", "qc"]}), "kind=qc")
    array([ True, False,  True])
    """
    mask = np.zeros(len(frame), bool)
    for name, text in split_conditions(condition):
        column = frame[find_column(name, frame.columns)].astype("string")
        values = [text] if _equal(column, text).any() else [value.strip() for value in text.split(",")]
        for value in values:
            if not (equal := _equal(column, value)).any():
                known = column.dropna().unique()[:1000]
                raise InputError(f"No row has {name} equal to {value!r}. {near_misses(value, known)}")
            mask |= equal
    return mask


def _equal(column: pd.Series, value: str) -> np.ndarray:
    """As text, or else as numbers, so that 1 finds 1.0."""
    equal = (column == value).fillna(False)
    if not equal.any():
        equal = (pd.to_numeric(column, errors="coerce") == pd.to_numeric(value, errors="coerce")).fillna(False)
    return equal.to_numpy(bool)


def parsed_column(column: pd.Series, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Its numbers, and a mask of its other text. The table's `decimal` mark holds unless the column shows another."""
    cells = pa.array(column.astype(_TEXT).fillna("").to_numpy(), pa.string())
    with suppress(InputError):  # a sample sheet's mark may differ from the table's
        decimal = decimal_mark(cells, column.name) or decimal
    return parse(cells, decimal)


def label_values(column: pd.Series, decimal: str | None = None) -> pd.Series:
    """As written, but missing where a word says so, and as numbers if they could be taken for classes otherwise."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    words = column.astype(_TEXT).fillna("")
    values, text = parsed_column(column, decimal)
    if text.any() or np.isnan(values).all():
        return column.mask(words.isin(_NO_ID).to_numpy(bool))
    return pd.Series(values, column.index) if words.str.contains(",").any() else column.mask(np.isnan(values))


def refuse_quantity(frame: pd.DataFrame, name: str) -> None:
    """Batches may be numbered, but many numbers that have long fractions, or that often stand alone, are measured."""
    counts = _as_ids(frame[find_column(name, frame.columns)]).value_counts()
    words = counts.index.astype(str).str.replace(",", ".")
    if len(counts) <= _FEW_BATCHES or pd.to_numeric(words, errors="coerce").isna().any():
        return
    alone = (counts == 1).mean()
    if (
        alone > 0.25
        or words.str.contains(r"\.\d{3}").any()
        or (words.str.contains(r"\.\d*[1-9]").any() and counts.median() < 10)
    ):
        raise InputError(
            f"{name} looks like a measured quantity, with {len(counts):,} values such as {listing(words[:3])}. Each "
            "would be a batch. --batch-key names a plate, a day or an instrument. If these are batches, give them "
            "names that are not numbers."
        )
    if counts.median() < 5:
        warn(f"{name} has {len(counts):,} values, each a batch of a few rows. If it is a measurement, it is no batch.")


def _as_ids(column: pd.Series) -> pd.Series:
    """Not a Categorical, which would hold a Python object for each of millions of ids."""
    if pd.api.types.is_float_dtype(column):
        return pd.Series(column.to_numpy(float, na_value=np.nan), column.index)
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = column if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "U" else column.astype(_TEXT)
    empty = text.isin(_NO_ID)
    return text.mask(empty) if empty.any() else text


def _extracted(ids: pd.Series, pattern: str, name: str) -> pd.Series:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"{pattern!r} is not a regular expression: {error}.") from error

    def cut(text: str) -> str:
        if (found := expression.search(text)) is None:
            raise InputError(
                f"The pattern {pattern!r} does not match {text!r} in column {name!r}. It should pick out the part that "
                "replicates share, as '^(.+)_' does for 309_1 and 309_2. --replicates names the column."
            )
        return " / ".join(found.groups("")) if expression.groups else found[0]

    parts = pa.array((None if text is pd.NA else cut(text) for text in ids.astype(_TEXT)), pa.string())
    return pd.Series(pd.arrays.ArrowExtensionArray(parts), ids.index)


def _warn_of_spellings(name: str, ids: pd.Series) -> None:
    if ids.iloc[: 5 * _FEW].nunique() <= _FEW and len(distinct := ids.dropna().unique()) <= _FEW:
        texts = pd.Series(list(map(str, distinct)), dtype=object)
        folded = texts.str.normalize("NFKC").str.casefold().str.strip().str.removesuffix(".")
        if len(alike := texts[folded.duplicated(keep=False)]):
            message = f"Column {name!r} has values that differ only in spelling, and count as different: "
            warn(f"{message}{listing(map(repr, sorted(alike, key=str.casefold)))}.")
