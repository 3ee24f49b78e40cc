"""Join a sample sheet to a table's rows by id.

The key is the pair of columns that identifies the rows best. Row numbers, as pandas and R write them, come last,
since a sheet that was sorted has new ones. Whatever else the two share must agree, which also tests the join.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, Question, listing, warn
from twoviews.core.progress import note
from twoviews.design.coding import as_text, joined
from twoviews.design.kinds import numbers_of
from twoviews.tables._sample_names import stems
from twoviews.tables.columns import match_columns

_ROW_NUMBERS = re.compile(r"unnamed.*|index|x|v1|row[\W_]*(names?|number|no|nr)?|no\.?|nr\.?|#|\.+1|__index_level_0__")
_RUN_ORDER = re.compile(r".*(order|position|sequence|injection).*")
_MOST_TRIED = 30  # columns of each side, as keys that have different names


@dataclass(frozen=True)
class Key:
    """A column of the table, and the column of the sheet that holds the same ids."""

    table: str
    sheet: str
    by_stems: bool = False  # the ids are names of files, which agree without their folders and extensions

    def __str__(self) -> str:
        names = repr(self.table) if self.table == self.sheet else f"{self.table!r} to the sheet's {self.sheet!r}"
        return names + ", without folders and file extensions" * self.by_stems


def shared_columns(sheet: pd.DataFrame, columns: Sequence[str]) -> list[Key]:
    """The columns that have one name in both."""
    found = match_columns(list(sheet.columns), columns)
    return [Key(ours, theirs) for theirs, ours in zip(sheet.columns, found, strict=True) if ours]


def possible_ids(sheet: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """The table's columns that are no features, whatever they hold, since the sheet may be joined by them."""
    shared = [key.table for key in shared_columns(sheet, columns)]
    sheet_repeats_the_table = len(shared) > max(len(columns) / 2, 3)
    return (shared[:1] if sheet_repeats_the_table else shared) or [columns[0]]


def join_in_order(others: pd.DataFrame, sheet: pd.DataFrame) -> pd.DataFrame:
    """For a bare matrix, which has no ids."""
    if len(sheet) != len(others):
        raise InputError(
            f"The table has no ids, so the sample sheet needs one row for each of its {len(others):,} rows, in "
            f"order. It has {len(sheet):,}."
        )
    warn("The table has no ids, so the sample sheet is matched to it row by row.")
    return _beside(others, sheet)


def join(
    others: pd.DataFrame, sheet: pd.DataFrame, unnamed: Sequence[str], features: Sequence[str], partial: bool
) -> tuple[pd.DataFrame, str]:
    """The table's columns followed by the sheet's, and in words what they were joined by.

    `unnamed` are the table's columns that had no name in its file. A `partial` sheet may lack some of the table's ids.
    """
    shared = shared_columns(sheet, list(others.columns))
    numbering = [key for key in shared if _numbers_the_rows(key, others, sheet, unnamed)]
    telling = [key for key in shared if key not in numbering]
    keys = _choose(others, sheet, telling, numbering)
    ids, sheet_ids = _ids(keys, others, sheet)
    if not ids.isin(sheet_ids.dropna()).any() and _names_the_features(sheet, features):
        raise Question(
            "The sample sheet's ids are the table's column names. Add --transpose.",
            "Does each column hold a sample?",
            {"Yes": {"transpose": True}},
        )
    if keys[0].by_stems:
        note(f"The sample sheet is matched by its column {keys[0].sheet!r}, without folders and file extensions.")
    if (keys[0] in numbering or _is_row_number(keys[0].sheet)) and _counts_up(sheet[keys[0].sheet]):
        warn(
            "The table and the sample sheet share no id but their row numbers, so they are matched by those. If "
            "either was sorted since, that is wrong: give both a column of sample names."
        )

    sheet = sheet.drop(columns=[key.sheet for key in numbering if key not in keys])
    rows = _rows_for(ids, sheet.set_index(sheet_ids), keys, partial)
    _refuse_disagreement(
        others, rows, [key for key in telling if replace(key, by_stems=keys[0].by_stems) not in keys], keys
    )
    said = " and ".join(map(str, keys))
    return _beside(others, rows.drop(columns=[key.sheet for key in keys])), said


def _choose(others: pd.DataFrame, sheet: pd.DataFrame, telling: list[Key], numbering: list[Key]) -> list[Key]:
    """One key, or several that identify a row together, as a plate and a well do."""
    sheet = sheet.drop(columns=[key.sheet for key in numbering]).drop_duplicates()

    def found(keys: list[Key]) -> float:
        """The share of the table's rows whose id is in the sheet."""
        ids, sheet_ids = _ids(keys, others, sheet)
        return float(ids.isin(sheet_ids.dropna()).mean())

    def distinct(keys: list[Key]) -> float:
        """The share of the sheet's rows that have an id of their own."""
        sheet_ids = _ids(keys, others, sheet)[1]
        return sheet_ids.nunique() / max(sheet_ids.count(), 1)

    by_name = [[key] for key in telling] + [telling] * (len(telling) > 1)
    by_name = [keys for keys in by_name if distinct(keys) > 0.5 and found(keys) > 0]
    if by_name:
        return max(by_name, key=lambda keys: (distinct(keys), found(keys)))

    words = [name for name in others.columns[:_MOST_TRIED] if numbers_of(others[name].iloc[:100]) is None]
    for by_stems in (False, True):
        by_values = [[Key(ours, theirs, by_stems)] for ours in words for theirs in sheet.columns[:_MOST_TRIED]]
        by_values = [keys for keys in by_values if distinct(keys) == 1 and found(keys) > 0.5]
        if by_values:
            return max(by_values, key=lambda keys: (found(keys), others[keys[0].table].nunique()))

    # Ids that are numbers. A sheet's row numbers and its order of injection can hold the same ones, and are no ids.
    first = next((name for name in others.columns if not _is_row_number(name)), None)
    if first is not None and not any(distinct([key]) > 0.5 for key in telling):
        possible = [name for name in sheet.columns[:_MOST_TRIED] if not _is_row_number(name)]
        by_numbers = [Key(first, name) for name in possible if not _RUN_ORDER.fullmatch(name.casefold())]
        by_numbers = [key for key in by_numbers if distinct([key]) == 1 and found([key]) > 0.5]
        if by_numbers and (first == others.columns[0] or others[first].is_unique):
            return [_best_of_rivals(by_numbers, [found([key]) for key in by_numbers], sheet)]
    return (telling or numbering or [Key(others.columns[0], sheet.columns[0])])[:1]


def _best_of_rivals(keys: list[Key], shares_found: list[float], sheet: pd.DataFrame) -> Key:
    """The key that finds most ids. If several do, the id is the sheet's first column, or else unknown."""
    best = [key for key, share in zip(keys, shares_found, strict=True) if share == max(shares_found)]
    rivals = [key.sheet for key in best[1:] if not sheet[key.sheet].equals(sheet[best[0].sheet])]
    if rivals and best[0].sheet != sheet.columns[0]:
        raise InputError(
            f"The numbers of the table's {best[0].table!r} are in several columns of the sample sheet: "
            f"{listing([best[0].sheet, *rivals])}. Give the two id columns the same name."
        )
    return best[0]


def _ids(keys: list[Key], others: pd.DataFrame, sheet: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Those of the table's rows, and of the sheet's."""
    ours = joined([_as_typed(others[key.table].astype("string")) for key in keys])
    theirs = joined([_as_typed(sheet[key.sheet]) for key in keys])
    return (stems(ours), stems(theirs)) if keys[0].by_stems else (ours, theirs)


def _as_typed(ids: pd.Series) -> pd.Series:
    """Without the .0 that pandas puts after every whole number of a column that has a gap."""
    given = ids.dropna()
    if len(given) and given.iloc[0].endswith(".0") and given.str.fullmatch(r"\d+\.0").all():
        return ids.str.removesuffix(".0")
    return ids


def _is_row_number(name: str) -> bool:
    return _ROW_NUMBERS.fullmatch(name.casefold()) is not None


def _numbers_the_rows(key: Key, others: pd.DataFrame, sheet: pd.DataFrame, unnamed: Sequence[str]) -> bool:
    """Whether a shared column is only what pandas, R or a person put before each row."""
    if numbers_of(others[key.table]) is None:
        return False
    is_called_so = key.table in unnamed or _is_row_number(key.table)
    from_zero = key.sheet == "id" and _counts_up(sheet["id"]) and sheet["id"].iloc[0] == "0"
    return is_called_so or from_zero


def _counts_up(column: pd.Series) -> bool:
    numbers = numbers_of(column)
    return numbers is not None and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def _names_the_features(sheet: pd.DataFrame, features: Sequence[str]) -> bool:
    return any(column.isin(features).sum() > len(features) / 2 > 0 for _, column in sheet.items())


def _rows_for(ids: pd.Series, sheet: pd.DataFrame, keys: list[Key], partial: bool) -> pd.DataFrame:
    """The row of the sheet, which is indexed by its ids, for each of the table's."""
    ours, theirs = ",".join(key.table for key in keys), ",".join(key.sheet for key in keys)
    sheet = sheet[sheet.index.notna()].drop_duplicates()
    if sheet.index.has_duplicates:
        raise InputError(
            f"The sample sheet has differing rows for {theirs} "
            f"{listing(sheet.index[sheet.index.duplicated()].unique())}. Keep one row for each id. If {theirs} is "
            "not the id, put the id first in the sheet, under the name that the table gives it."
        )
    places = sheet.index.get_indexer(ids)
    absent = places < 0
    if absent.any() and partial and not absent.all():
        names = listing(ids[absent].fillna("an empty id").unique())
        warn(f"The sample sheet lacks {names}. Rows with such an id have no values from it.")
    elif absent.any():
        raise InputError(
            f"{absent.sum():,} rows have a {ours!r} that is not in the sample sheet's column {theirs!r}: "
            f"{listing(ids[absent].unique())}. The sheet has {listing(sheet.index)}. Ids are compared as written; "
            "add the missing ones, or give the two id columns the same name."
        )
    return sheet.reset_index(drop=True).reindex(places).reset_index(drop=True)


def _refuse_disagreement(others: pd.DataFrame, rows: pd.DataFrame, shared: list[Key], keys: list[Key]) -> None:
    """A cell that is empty on either side, or is only spelled otherwise, does not disagree."""
    for column in shared:
        ours, theirs = (pd.Series(as_text(side)) for side in (others[column.table], rows[column.sheet]))
        first, second = (pd.to_numeric(side.str.replace(",", "."), errors="coerce") for side in (ours, theirs))
        agree = (ours.str.casefold() == theirs.str.casefold()) | np.isclose(first, second, rtol=1e-6, atol=0)
        differ = ~agree & ~ours.isin(["", "NA"]) & ~theirs.isin(["", "NA"])
        if differ.any():
            row = int(differ.argmax())
            raise InputError(
                f"Joined by {' and '.join(map(str, keys))}, the table and the sample sheet disagree on "
                f"{column.table!r} in {differ.sum():,} rows: data row {row + 1} has {ours[row]!r} in the table and "
                f"{theirs[row]!r} in the sheet. Correct the one that is wrong, or if the two columns mean different "
                "things, rename one."
            )


def _beside(others: pd.DataFrame, sheet: pd.DataFrame) -> pd.DataFrame:
    return others.join(sheet.rename(columns={name: f"{name}_sheet" for name in others.columns}))
