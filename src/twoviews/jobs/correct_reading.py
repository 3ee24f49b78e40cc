"""Open a table to correct: a first one, or a later one, for which the options of the first still hold."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, listing, warn
from twoviews.core.options import flag
from twoviews.core.progress import note
from twoviews.core.summary import plain
from twoviews.jobs.correct_input import dense_chunks
from twoviews.jobs.correct_options import CorrectOptions
from twoviews.jobs.reading import open_table
from twoviews.tables import Columns, Table, rows_where
from twoviews.tables.axis import axis_of
from twoviews.tables.columns import doubtful_features, match_columns
from twoviews.tables.several import read_as

_COLUMNS = ("batch_key", "order", "replicates", "protect")
_CONDITIONS = ("qc", "validate", "background")
_READING = ("transpose", "samples", "missing")


def lasting_options(options: CorrectOptions) -> dict[str, Any]:
    lasting = (*_COLUMNS, *_CONDITIONS, *_READING, "replicates_pattern")
    return plain({name: value for name, value in options.given().items() if name in lasting})


def open_first(data: Any, options: CorrectOptions) -> Table:
    table = _open(data, options)
    if doubtful := doubtful_features(table.features, next(dense_chunks(table))[:2000]):
        warn(
            f"These columns are corrected as features, but look like ids or codes: {listing(doubtful, 12)}. If they "
            "are, leave them as they are with --ignore, or give the range of features with --features FIRST:LAST."
        )
    return table


def open_later(
    data: Any, options: CorrectOptions, lasting: dict[str, Any], features: list[str], other_columns: list[str]
) -> tuple[Table, CorrectOptions]:
    """With the options as they apply: an earlier one holds where none is given, if this table has its column."""
    told = options.given()
    reading = {name: value for name, value in lasting.items() if name in _READING}
    if isinstance(data, pd.DataFrame) and any(match_columns(features, map(str, data.columns))):
        reading = {name: reading[name] for name in reading.keys() & {"missing"}}  # its samples are in the rows
    options = CorrectOptions.of(reading | told)
    batches = lasting.get("batch_key", ())
    table = _open(data, options, design=batches)
    if taken := [name for name in match_columns(other_columns, table.features) if name]:
        table = _open(data, options, *taken, design=batches)
    if axis_of(features) is not None and match_columns(table.features, features).count(None) > len(table.features) / 2:
        table = replace(table, features=features, read=read_as(table, features))
        note(f"{table.path} is resampled on to the earlier run's grid.")

    inherited = {
        name: value for name in (*_COLUMNS, *_CONDITIONS) if (value := _usable(name, lasting.get(name), table))
    }
    if "replicates" not in told and ("replicates" in inherited or "replicates" not in lasting):
        inherited["replicates_pattern"] = lasting.get("replicates_pattern")
    if absent := [name for name in ("batch_key", "order", "qc") if name in lasting and name not in inherited | told]:
        warn(f"{table.path} has nothing for the earlier run's {listing(map(flag, absent))}, and is corrected without.")
    return table, CorrectOptions.of(reading | inherited | told)


def _usable(name: str, value: Any, table: Table) -> Any:
    if not value:
        return None
    if name in _CONDITIONS:
        try:
            rows_where(table.others, value)
        except InputError:
            return None
        return value
    found = match_columns([value] if isinstance(value, str) else value, table.others.columns)
    present = [column for column in found if column and table.others[column].notna().any()]
    return value if len(present) == len(found) else present if name in ("batch_key", "protect") else None


def _open(data: Any, options: CorrectOptions, *named: str, **how: Any) -> Table:
    columns = Columns([*options.design_columns(), *named], options.ignore, options.features)
    return open_table(data, options, columns, **how)


def places_in(features: list[str], table: Table) -> np.ndarray:
    """Where the table's features lie among an earlier run's; −1 for a new one."""
    places = pd.Index(features).get_indexer(match_columns(table.features, features))
    new = [name for name, place in zip(table.features, places, strict=True) if place < 0]
    if len(new) > len(places) / 2:
        raise InputError(
            f"{len(new):,} of the {len(places):,} features of {table.path} are not in the earlier run: "
            f"{listing(new, 4)}. It has {listing(features, 4)}. Rename them, or check --transpose."
        )
    if new:
        warn(f"{len(new):,} features are not in the earlier run, and keep a level of their own: {listing(new)}.")
    return places
