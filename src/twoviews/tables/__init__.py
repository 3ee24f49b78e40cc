"""Tables as people save them: reading, preprocessing and writing."""

from twoviews.tables._source import Layout
from twoviews.tables.columns import Columns
from twoviews.tables.groups import group_ids, rows_where
from twoviews.tables.layouts import restored, write_like
from twoviews.tables.readers import Table, is_table, read_sheet, read_table
from twoviews.tables.several import open_tables
from twoviews.tables.writers import write_table

__all__ = [
    "Columns",
    "Layout",
    "Table",
    "group_ids",
    "is_table",
    "open_tables",
    "read_sheet",
    "read_table",
    "restored",
    "rows_where",
    "write_like",
    "write_table",
]
