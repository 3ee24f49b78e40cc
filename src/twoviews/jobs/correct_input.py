"""From the user's table to what the correction takes: logarithms and a design. And back to the user's units."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from twoviews.core.errors import InputError, warn
from twoviews.correction.arrays import spaced
from twoviews.design import HELD, QC, STUDY, Design
from twoviews.jobs.correct_options import CorrectOptions
from twoviews.jobs.design import order_of, protected_of, replicate_columns
from twoviews.tables import Table, group_ids, rows_where
from twoviews.tables.groups import refuse_quantity
from twoviews.tables.scale import LARGEST_LOG, looks_logged, looks_raw

_MOST_CELLS, _MOST_BATCHES, _FEWEST_ROWS = 250_000_000, 1_000, 4
_MOST_NEGATIVE = 0.25


def dense_chunks(table: Table) -> Iterator[np.ndarray]:
    return (chunk.toarray() if sparse.issparse(chunk) else chunk for chunk in table.read())


@dataclass
class Logs:
    """The table's logarithms, with NaN also where a value is a mark for "not detected"."""

    values: np.ndarray
    raw: bool
    note: str

    def in_units(self, table: Table, corrected: np.ndarray) -> np.ndarray:
        """The input moved as its logarithms were, in place of `corrected`. A cell with no logarithm stays as it was."""
        start = 0
        for chunk in dense_chunks(table):
            rows = slice(start, start := start + len(chunk))
            shift = np.nan_to_num(corrected[rows] - self.values[rows])
            corrected[rows] = chunk * np.exp2(shift) if self.raw else chunk + shift
        return corrected


def logs_of(table: Table, scale: str | None, earlier: str | None = None) -> Logs:
    """Without `scale`, it is that of the `earlier` run, or else the one that the values suggest."""
    shape = len(table), len(table.features)
    if shape[0] * shape[1] > _MOST_CELLS:
        raise InputError(
            f"{table.path} has {shape[0]:,} × {shape[1]:,} values, and a correction holds at most {_MOST_CELLS:,} in "
            "memory. Correct the features in parts, with --features FIRST:LAST."
        )
    X, start = np.empty(shape, order="F"), 0
    for chunk in dense_chunks(table):
        X[start : (start := start + len(chunk))] = chunk
    sample = X[np.ix_(spaced(shape[0], 200), spaced(shape[1], 200))]
    measured = sample[np.isfinite(sample) & (sample != 0)]
    if not measured.size:
        raise InputError(f"{table.path} has next to no numbers in its features. Check --features and --transpose.")
    negative = np.mean(measured < 0)
    if measured.max() > LARGEST_LOG and negative <= _MOST_NEGATIVE:  # as when a blank was subtracted
        sample = sample.clip(0)
    surely = "raw" if looks_raw(sample) else "log" if looks_logged(sample) or negative > 0.01 else None
    if scale is None and earlier and surely not in (None, earlier):
        raise InputError(
            f"The earlier run's values were {_KINDS[earlier]}, and these look like {_KINDS[str(surely)]}. Give them in "
            f"the same units, or if they are, say so with --scale {earlier}."
        )
    raw = (scale or earlier or surely or "raw") == "raw"
    if raw and negative > _MOST_NEGATIVE:
        raise InputError("Many values are negative, so they cannot be intensities. Give --scale log.")
    note = f"The values were taken for {_KINDS['raw' if raw else 'log']}"
    note += ", as asked." if scale else f". If they are not, give --scale {'log' if raw else 'raw'}."
    # Far below all other logarithms, a zero is no measurement.
    if raw or np.quantile(measured, 0.01) > 4:
        unmeasured = X <= 0 if raw else X == 0
        X[unmeasured] = np.nan
        if count := np.count_nonzero(unmeasured):
            note += f" {count:,} values of zero{' or less' * raw} count as not detected, and stay as they are."
    return Logs(np.log2(X, out=X) if raw else X, raw, note)


_KINDS = {"raw": "intensities", "log": "logarithms"}


def design_of(table: Table, options: CorrectOptions, later: bool) -> tuple[Design, np.ndarray]:
    """Also the mask of the validation rows. A `later` table can be a single batch, of which nothing more is known."""
    others = table.others
    qc, validate, blank = (
        rows_where(others, condition) if condition else np.zeros(len(others), bool)
        for condition in (options.qc, options.validate, options.background)
    )
    role = np.select([validate | blank, qc], [HELD, QC], STUDY)
    protected = protected_of(table, options.protect, role == STUDY)
    for name, column in protected.items():
        if (unknown := column.isna().to_numpy() & (role == STUDY)).any():
            warn(f"{unknown.sum():,} study rows have no {name}. They are corrected, but take no part in the fit.")
            role[unknown] = HELD
    if (n := np.count_nonzero(role == STUDY)) < (1 if later else _FEWEST_ROWS):
        raise InputError(
            f"{table.path} has {n} study rows, which is too few to correct. Check --qc and --validate, and if the "
            "samples are in the columns, add --transpose."
        )
    kept = {str(name): _array(column) for name, column in protected.items()}
    design = Design(
        role,
        {name: _batch(others, name) for name in options.batch_key},
        order_of(table, options.order) if options.order else None,
        _items(others, options),
        {name: values for name, values in kept.items() if later or len(np.unique(values[role == STUDY])) > 1},
    )
    _check(design, options, later)
    return design, validate


def _array(column: pd.Series) -> np.ndarray:
    return column.to_numpy() if column.dtype.kind == "f" else _text(column)


def _text(column: pd.Series) -> np.ndarray:
    return column.astype("string").fillna("").to_numpy(str)


def _batch(others: pd.DataFrame, name: str) -> np.ndarray:
    refuse_quantity(others, name)
    ids = group_ids(others, [name])
    if ids.isna().any():
        raise InputError(f"Data row {ids.isna().argmax() + 1} has no {name}. Give every row a batch.")
    if ids.dtype.kind == "f" and (ids % 1 == 0).all():
        ids = ids.astype(int)
    return _text(ids)


def _items(others: pd.DataFrame, options: CorrectOptions) -> np.ndarray | None:
    columns = replicate_columns(options, others)
    return _text(group_ids(others, columns, options.replicates_pattern)) if columns else None


def _check(design: Design, options: CorrectOptions, later: bool) -> None:
    name, batches, n = ",".join(options.batch_key), design.finest.max() + 1, len(design.role)
    if design.terms and batches > min(0.75 * n, _MOST_BATCHES):
        raise InputError(
            f"{name} makes {batches:,} batches of {n:,} rows. A correction takes up to {_MOST_BATCHES:,}, most with "
            "several rows. --batch-key names a plate, a day or an instrument, and --order a time."
        )
    if later:
        return
    if design.order is not None and np.ptp(design.order) == 0:
        raise InputError(
            f"All rows have the same {options.order}, so it shows no drift. Give the column of injection numbers, or "
            "leave out --order."
        )
    if design.item is not None and design.repeats.max() < 0:
        raise InputError(
            "No two study rows share an id, so there are no replicates. If part of the id names the item, pick it out "
            "with --replicates-pattern, such as '^(.+)_'."
        )
    if design.item is not None and (design.repeats[design.study] == 0).all():
        raise InputError("All study rows have the same id in --replicates. Name the column of sample ids.")
    if not design.terms and design.order is None and design.material.max() < 0:
        raise InputError(
            (f"All rows have the same {name}, so there is no batch effect. " if name else "")
            + "Say what to correct for, with --batch-key, --order, --qc or --replicates."
        )
