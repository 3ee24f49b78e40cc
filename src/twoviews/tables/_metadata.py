"""Join a sample sheet to a table's rows by id."""

from collections.abc import Sequence

import pandas as pd

from twoviews.core.errors import InputError, listing, warn
from twoviews.core.progress import note
from twoviews.tables.columns import match_columns


def join_keys(sheet: pd.DataFrame, columns: Sequence[str]) -> tuple[str, str]:
    """The sheet's id column and the table's: the first name that they share, or else the first column of each."""
    pairs = zip(sheet.columns, match_columns(list(sheet.columns), columns), strict=True)
    return next(((ours, theirs) for ours, theirs in pairs if theirs), (sheet.columns[0], columns[0]))


def join(
    others: pd.DataFrame,
    sheet: pd.DataFrame,
    keys: tuple[str, str] | None,
    features: Sequence[str] = (),
    partial: bool = False,
) -> pd.DataFrame:
    """The table's columns, then the sheet's. Without keys, as for a bare matrix, rows are matched in order.

    A `partial` sheet may lack some of the table's ids.
    """
    if keys is None:
        if len(sheet) != len(others):
            raise InputError(
                f"The table has no ids, so the sample sheet needs one row for each of its {len(others):,} rows, in "
                f"order. It has {len(sheet):,}."
            )
        warn("The table has no ids, so the sample sheet is matched to it row by row.")
        return _beside(others, sheet)
    sheet_key, table_key = keys
    ids = others[table_key].astype("string")
    if not ids.isin(sheet[sheet_key].dropna()).any():
        if any(column.isin(features).sum() > len(features) / 2 > 0 for _, column in sheet.items()):
            raise InputError("The sample sheet's ids are the table's column names. Add --transpose.")
        if found := next((name for name in sheet if _stems(ids).isin(_stems(sheet[name]).dropna()).all()), None):
            note(f"The sample sheet is matched by its column {found!r}, without folders and file extensions.")
            sheet, ids = sheet.assign(**{(sheet_key := found): _stems(sheet[found])}), _stems(ids)
    sheet = sheet.dropna(subset=sheet_key).drop_duplicates().set_index(sheet_key)
    if sheet.index.has_duplicates:
        raise InputError(
            f"The sample sheet has differing rows for {sheet_key} "
            f"{listing(sheet.index[sheet.index.duplicated()].unique())}. Keep one row for each id. If {sheet_key} is "
            "not the id, put the id first in the sheet, under the name that the table gives it."
        )
    places = sheet.index.get_indexer(ids)
    if partial and (places < 0).any() and (places >= 0).any():
        absent = listing(ids[places < 0].fillna("an empty id").unique())
        warn(f"The sample sheet lacks {absent}. Rows with such an id have no values from it.")
    elif (places < 0).any():
        raise InputError(
            f"{(places < 0).sum():,} rows have a {table_key!r} that is not in the sample sheet's column {sheet_key!r}: "
            f"{listing(ids[places < 0].unique())}. The sheet has {listing(sheet.index)}. Ids are compared as written; "
            "add the missing ones, or give the two id columns the same name."
        )
    return _beside(others, sheet.reset_index(drop=True).reindex(places).reset_index(drop=True))


def _stems(ids: pd.Series) -> pd.Series:
    """What stays of a file's name, however a program or a person wrote it."""
    extension = r"(?i)(\.(mzml|mzxml|raw|wiff|d|dia|cdf|[bs]am|cel|gz))*( Peak (area|height))?$"
    return ids.str.replace(r"^.*[/\\](?=.*\.)", "", regex=True).str.replace(extension, "", regex=True)


def _beside(others: pd.DataFrame, sheet: pd.DataFrame) -> pd.DataFrame:
    return others.join(sheet.rename(columns={name: f"{name}_sheet" for name in others.columns}))
