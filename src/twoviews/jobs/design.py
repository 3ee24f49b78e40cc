"""What a table's other columns say of its rows: their place in the run, what to protect, and their names."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from twoviews.core.errors import InputError
from twoviews.dataset.options import NuisanceOptions
from twoviews.tables import Table, group_ids
from twoviews.tables._numbers import parse
from twoviews.tables.columns import find_column
from twoviews.tables.several import FILE

_MOST_GROUPS, _MOST_CODES = 200, 12


def numbers_in(table: Table, column: pd.Series) -> np.ndarray | None:
    """With NaN for blanks; None if the column holds other text."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    values, text = parse(pa.array(column.astype("string").fillna("").to_numpy(), pa.string()), table.decimal)
    return None if text.any() else np.array(values, float)


def order_of(table: Table, name: str) -> np.ndarray:
    """Each row's place in the run: a number, or a time in seconds."""
    column = table.others[find_column(name, table.others.columns)]
    if (order := numbers_in(table, column)) is None:
        times = pd.to_datetime(column.astype("string"), format="ISO8601", errors="coerce", utc=True)
        if (unread := times.isna() & column.notna()).any():
            raise InputError(
                f"--order takes numbers, or times such as 2024-03-01 14:05, and {name} holds "
                f"{str(column[unread].iloc[0])!r}. Give the column of injection numbers."
            )
        order = (times - times.min()).dt.total_seconds().to_numpy()
    if not (known := np.isfinite(order)).all():
        raise InputError(f"Data row {known.argmin() + 1} has no {name}. Give every row its place in the run.")
    return order


def protected_of(table: Table, names: Sequence[str], study: np.ndarray) -> pd.DataFrame:
    """Floats for a quantity and text for groups, which a few whole numbers are too. Only `study` rows have values."""
    found = {}
    for name in names:
        ids = group_ids(table.others, [name]).where(study)
        numbers, levels = numbers_in(table, ids), ids.nunique()
        if levels == 0:
            raise InputError(f"No study row has a value of {name}, so there is nothing to protect.")
        if numbers is None:
            found[name] = ids.astype("string")
        elif (numbers[~np.isnan(numbers)] % 1 == 0).all() and levels <= min(_MOST_CODES, max(study.sum() / 3, 2)):
            found[name] = pd.Series(numbers, ids.index).astype("Int64").astype("string")
        else:
            found[name] = pd.Series(numbers, ids.index)
        if numbers is None and levels > min(_MOST_GROUPS, max(0.75 * study.sum(), 3)):
            raise InputError(
                f"{name} has {levels:,} different values in {study.sum():,} rows. --protect takes a quantity, or up to "
                f"{_MOST_GROUPS} groups of several rows. Ids of samples go to --replicates."
            )
    return pd.DataFrame(found, table.others.index)


def sample_names(others: pd.DataFrame, unfit: Collection[str | None]) -> list[str]:
    """From the column that best tells the rows apart, text before numbers. A name that repeats gains its row."""
    counts = {
        name: column.nunique() * (0.1 if pd.to_numeric(column.iloc[:20], errors="coerce").notna().all() else 1)
        for name, column in others.items()
        if name not in unfit and column.nunique() > len(others) / 20
    }
    ids = others[max(counts, key=counts.__getitem__)] if counts else pd.Series("", others.index)
    ids = ids.astype("string").fillna("")
    return [
        f"row {row + 1}" if not name else f"{name} (row {row + 1})" if shared else name
        for (row, name), shared in zip(ids.items(), ids.duplicated(keep=False), strict=True)
    ]


def replicate_columns(options: NuisanceOptions, others: pd.DataFrame) -> list[str]:
    """A pattern without --replicates applies to the first non-feature column."""
    if options.replicates or options.replicates_pattern is None:
        return list(options.replicates)
    if others.columns.empty:
        raise InputError("--replicates-pattern needs a column of ids. Name it with --replicates.")
    return [others.columns[0]]


def files_are_batches(others: pd.DataFrame) -> bool:
    """Of a table that was read from several files: whether those hold several rows each, and not one spectrum."""
    return bool(others[FILE].value_counts().median() >= 2)


def ids_across_files(others: pd.DataFrame, labels: Collection[str]) -> str | None:
    """The first column beside the `labels`, if its values recur between files as samples' ids would."""
    first = next(name for name in others.columns if name not in labels)
    files = others.groupby(first)[FILE].nunique()
    if not (files.max() > 1 and len(files) >= max(6, len(others) / files.max() / 10)):
        return None
    return None if (others.groupby(first)[list(labels)].nunique() > 1).any(axis=None) else first
