"""Columns that a workbook or a frame stores as text, although they read as numbers: ids such as 1.10, or postcodes."""

from itertools import islice
from pathlib import Path

import pandas as pd

from twoviews.tables._source import Layout
from twoviews.tables._workbooks import opened_sheet
from twoviews.tables.readers import Table

_PROBED = 60  # rows


def stored_as_text(table: Table) -> list[str]:
    """Among the features. None are, if most are: then the file has no types."""
    if table.transposed or table.layout.long or table.origin is None:
        return []
    if table.format == "frame":
        frame = table.origin.source.head(_PROBED).select_dtypes([object, "string"])
        columns = {str(name).strip(): list(column.dropna()) for name, column in frame.items()}
    elif table.format == "xlsx" and table.path.is_file():
        columns = _first_cells(table.path, table.layout, set(table.features))
    else:
        return []
    found = [name for name in table.features if name in columns and _all_numerals(columns[name])]
    return found if len(found) < len(table.features) / 2 else []


def _all_numerals(cells: list[object]) -> bool:
    """A column with a word such as ND in it is text for that reason alone."""
    is_text = bool(cells) and all(isinstance(cell, str) for cell in cells)
    return is_text and bool(pd.to_numeric(pd.Series(cells), errors="coerce").notna().all())


def _first_cells(path: Path, layout: Layout, features: set[str]) -> dict[str, list[object]]:
    """The filled cells under each name, in the first row that names most of the features."""
    with opened_sheet(path, layout) as (_, sheet):
        sheet.reset_dimensions()
        rows = pd.DataFrame(islice(sheet.iter_rows(values_only=True), _PROBED), dtype=object)
    for number, cells in rows.iterrows():
        names = [str(cell).strip() for cell in cells]
        if len(features.intersection(names)) > len(features) / 2:
            return {name: list(rows[j].iloc[number + 1 :].dropna()) for j, name in enumerate(names)}
    return {}
