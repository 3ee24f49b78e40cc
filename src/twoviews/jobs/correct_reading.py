"""Read a later table to correct, for which the plan and the options of the first still hold."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, listing, warn
from twoviews.core.options import flag
from twoviews.core.progress import note
from twoviews.core.summary import plain
from twoviews.correction.anchor import Anchor
from twoviews.dataset.files import as_planned
from twoviews.dataset.plan import Plan
from twoviews.dataset.reading import Dataset, read_dataset, source_of
from twoviews.design import Design
from twoviews.design.coding import as_text
from twoviews.jobs.correct_input import Logs
from twoviews.jobs.correct_options import LIMITS, CorrectOptions
from twoviews.tables import Table, rows_where
from twoviews.tables.axis import axis_of
from twoviews.tables.columns import match_columns
from twoviews.tables.several import read_as

_COLUMNS = ("batch_key", "order", "replicates", "protect")
_CONDITIONS = ("qc", "validate", "background", "exclude")
_SETTINGS = ("normalize", "fill", *LIMITS)


def lasting_options(options: CorrectOptions) -> dict[str, Any]:
    lasting = (*_COLUMNS, *_CONDITIONS, *_SETTINGS, "replicates_pattern")
    return plain({name: value for name, value in options.given().items() if name in lasting})


def read_later(
    data: Any, options: CorrectOptions, plan: Plan, lasting: dict[str, Any]
) -> tuple[Dataset, CorrectOptions]:
    """With the options as they apply: an earlier one holds where none is given, if this table has its column."""
    told = options.given()
    options = as_planned(source_of(data), options, plan)
    dataset = read_dataset(data, options, plan, design=lasting.get("batch_key", ()), beside=plan.layout.beside)
    table, features = dataset.table, plan.features
    if axis_of(features) is not None and match_columns(table.features, features).count(None) > len(table.features) / 2:
        dataset = dataset.with_table(replace(table, features=features, read=read_as(table, features)))
        note(f"{table.path} is resampled on to the earlier run's grid.")

    inherited = {
        name: value for name in (*_COLUMNS, *_CONDITIONS) if (value := _usable(name, lasting.get(name), table))
    }
    if "replicates" not in told and ("replicates" in inherited or "replicates" not in lasting):
        inherited["replicates_pattern"] = lasting.get("replicates_pattern")
    if absent := [name for name in ("batch_key", "order", "qc") if name in lasting and name not in inherited | told]:
        warn(f"{table.path} has nothing for the earlier run's {listing(map(flag, absent))}, and is corrected without.")
    earlier_normalize = lasting.get("normalize", "auto")
    if told.get("normalize", earlier_normalize) != earlier_normalize:
        raise InputError(f"The earlier run has --normalize {earlier_normalize}, and one scale needs the same in both.")
    inherited |= {name: lasting.get(name) for name in _SETTINGS}
    options = CorrectOptions.of(inherited | options.given())
    return dataset.with_options(options), options


def later_design(design: Design, dataset: Dataset, logs: Logs, anchor: Anchor) -> Design:
    """With the protected columns as the earlier run had them. Refuses a table that cannot come on to its scale."""
    design = replace(design, protected=anchor.typed(design.protected))
    for name in anchor.codings.keys() - design.protected.keys():
        texts = {other: as_text(values)[design.study] for other, values in dataset.sheet.items()}
        groups = anchor.codings[name]
        renamed = [str(other) for other, text in texts.items() if set(text) <= set(groups)]
        if renamed or not anchor.by_qcs(design):
            remedy = f"If it is now called {renamed[0]}, give --protect {renamed[0]}." if renamed else ""
            raise InputError(
                f"The earlier run protected {name}, and {dataset.table.path} has no such column, so its effect would "
                f"be taken for the batch's. {remedy or 'Add the column, or give its new name with --protect.'}"
            )
    anchor.check(design)
    if not logs.raw:
        anchor.check_base(logs.values, design)
    return design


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
