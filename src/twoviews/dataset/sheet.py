"""From the columns that the options name to the `Design`, with the checks that hold for every job."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, listing
from twoviews.dataset.options import NuisanceOptions
from twoviews.design import HELD, QC, STUDY, Design
from twoviews.design.coding import as_text
from twoviews.design.kinds import as_quantity
from twoviews.tables import Table, group_ids, rows_where
from twoviews.tables.columns import find_column
from twoviews.tables.groups import label_values, parsed_column, refuse_quantity
from twoviews.tables.several import FILE

_TIME_OF_DAY = r"(?i)([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?"
_DAY, _NIGHTS_REST = 86_400, 7_200  # in seconds. With a shorter pause around midnight, a run may have gone on.
_MOST_GROUPS = 200


def design_of(table: Table, options: NuisanceOptions) -> Design:
    """Rows that any condition but `--qc` picks, such as blanks, are held out of the fit."""
    sheet = table.others
    picked = {name: rows_where(sheet, condition) for name, condition in options.conditions().items()}
    role = np.full(len(table), STUDY, np.int8)
    role[picked.get("qc", [])] = QC
    for name in picked.keys() - {"qc"}:
        role[picked[name]] = HELD

    replicates = replicate_columns(options, sheet)
    return Design(
        role,
        batches={name: _batch(sheet, name) for name in options.batch_key},
        order=order_of(table, options.order) if options.order else None,
        item=group_ids(sheet, replicates, options.replicates_pattern) if replicates else None,
        protected={name: study_values(table, name, role == STUDY) for name in options.protect},
        blank=picked.get("background"),
        validation=picked.get("validate"),
    )


def check_design(design: Design, options: NuisanceOptions, sheet: pd.DataFrame) -> None:
    """Refuse a column that cannot be what its option says. A later table, of a few rows, need not pass this."""
    if design.item is not None:
        ids, name = design.item, ",".join(replicate_columns(options, sheet))
        n_missing, n_items = int(ids.isna().sum()), ids.nunique()
        if n_items == len(ids) - n_missing:
            raise InputError(
                f"No two rows share a value of {name} ({listing(ids.dropna().iloc[:3])}…), so there are no replicates. "
                "If part of the id names the item, pick it out with --replicates-pattern, such as '^(.+)_'."
            )
        if n_items == 1 and not n_missing:
            raise InputError(f"All rows have the same {name}, so all would be one item. Name the column of sample ids.")
    if design.batches and design.batch.nunique() == len(design):
        raise InputError(
            f"No two rows share a value of {','.join(design.batches)}. --batch-key names a plate, a day or an "
            "instrument, and --order a time."
        )
    if design.order is not None and np.ptp(design.order) == 0:
        raise InputError(
            f"All rows have the same {options.order}, so it shows no drift. Give the column of injection numbers, or "
            "leave out --order."
        )


def replicate_columns(options: NuisanceOptions, sheet: pd.DataFrame) -> list[str]:
    """A pattern without --replicates applies to the first column that is no feature."""
    if options.replicates or options.replicates_pattern is None:
        return list(options.replicates)
    if sheet.columns.empty:
        raise InputError("--replicates-pattern needs a column of ids. Name it with --replicates.")
    return [sheet.columns[0]]


def labels_of(table: Table, label: str | None) -> pd.Series | None:
    if label is None:
        return None
    return label_values(table.others[find_column(label, table.others.columns)], table.decimal)


def numbers_in(table: Table, column: pd.Series) -> np.ndarray | None:
    """With either decimal mark, and NaN for empty cells. None if the column holds other text."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    values, text = parsed_column(column, table.decimal)
    return None if text.any() else np.array(values, float)


def order_of(table: Table, name: str) -> np.ndarray:
    """Each row's place in the run: a number, or a time in seconds."""
    column = table.others[find_column(name, table.others.columns)]
    order = numbers_in(table, column)
    if order is None and column.dropna().astype("string").str.fullmatch(_TIME_OF_DAY).all():
        order = _seconds_of_day(column, name)
    elif order is None:
        times = pd.to_datetime(column.astype("string"), format="ISO8601", errors="coerce", utc=True)
        if (unread := times.isna() & column.notna()).any():
            raise InputError(
                f"--order takes numbers, or times such as 14:05 or 2024-03-01 14:05, and {name} holds "
                f"{str(column[unread].iloc[0])!r}. Give the column of injection numbers."
            )
        order = (times - times.min()).dt.total_seconds().to_numpy()
    if not (known := np.isfinite(order)).all():
        raise InputError(f"Data row {known.argmin() + 1} has no {name}. Give every row its place in the run.")
    return order


def _seconds_of_day(column: pd.Series, name: str) -> np.ndarray:
    """Times without a date. Rows that are in the order of the run show where it passed midnight."""
    times = pd.to_datetime(column.astype("string"), format="mixed")
    seconds = (times - times.dt.normalize()).dt.total_seconds().to_numpy()
    steps = np.diff(seconds) % _DAY
    if (steps < _DAY / 2).all():
        return seconds[0] + np.r_[0, np.cumsum(steps)]
    if seconds.min() + _DAY - seconds.max() < _NIGHTS_REST:
        raise InputError(
            f"The times of day in {name} run through midnight, so their order is unknown. Add the dates, as in "
            "2024-03-01 14:05, or give the column of injection numbers."
        )
    return seconds


def study_values(table: Table, name: str, study: np.ndarray, option: str = "--protect") -> np.ndarray:
    """A column of biology: floats for a quantity, and text for classes. It is NaN or empty outside the `study` rows."""
    ids = group_ids(table.others, [name]).where(study)
    levels = ids.nunique()
    if levels == 0:
        raise InputError(f"No study row has a value of {name}, so there is nothing to {option.lstrip('-')}.")
    numbers = numbers_in(table, ids)
    if numbers is not None:
        return as_text(numbers) if as_quantity(numbers) is None else numbers
    if levels > min(_MOST_GROUPS, max(0.75 * study.sum(), 3)):
        raise InputError(
            f"{name} has {levels:,} different values in {study.sum():,} rows. {option} takes a quantity, or up to "
            f"{_MOST_GROUPS} groups of several rows. Ids of samples go to --replicates."
        )
    return as_text(ids)


def sample_names(sheet: pd.DataFrame, unfit: Collection[str | None]) -> list[str]:
    """From the column that best tells the rows apart, text before numbers. A name that repeats gains its row."""

    def merit(name: str) -> float:
        numeric = pd.to_numeric(sheet[name].iloc[:20], errors="coerce").notna().all()
        return sheet[name].nunique() * (0.1 if numeric else 1)

    usable = [name for name in sheet if name not in unfit and sheet[name].nunique() > len(sheet) / 20]
    ids = sheet[max(usable, key=merit)] if usable else pd.Series("", sheet.index)
    ids = ids.astype("string").fillna("")
    return [
        f"row {row + 1}" if not name else f"{name} (row {row + 1})" if shared else name
        for (row, name), shared in zip(ids.items(), ids.duplicated(keep=False), strict=True)
    ]


def files_are_batches(sheet: pd.DataFrame) -> bool:
    """Of a table that was read from several files: whether those hold several rows each, and not one spectrum."""
    return bool(sheet[FILE].value_counts().median() >= 2)


def ids_across_files(sheet: pd.DataFrame, labels: Collection[str]) -> str | None:
    """The first column beside the `labels`, if its values recur between files as samples' ids would."""
    first = next(name for name in sheet.columns if name not in labels)
    files = sheet.groupby(first)[FILE].nunique()
    if not (files.max() > 1 and len(files) >= max(6, len(sheet) / files.max() / 10)):
        return None
    return None if (sheet.groupby(first)[list(labels)].nunique() > 1).any(axis=None) else first


def _batch(sheet: pd.DataFrame, name: str) -> pd.Series:
    ids = group_ids(sheet, [name])
    if ids.isna().any():
        raise InputError(f"Data row {ids.isna().argmax() + 1} has no {name}. Give every row a batch.")
    refuse_quantity(sheet, name)
    return ids
