"""From the user's table to what the correction takes: logarithms and a design. And back to the user's units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from twoviews.core.errors import InputError, warn
from twoviews.correction.arrays import spaced
from twoviews.dataset.reading import Dataset
from twoviews.design import Design
from twoviews.tables import Table
from twoviews.tables.scale import MOST_NEGATIVE

_MOST_CELLS, _MOST_BATCHES, _FEWEST_ROWS = 250_000_000, 1_000, 4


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


def logs_of(dataset: Dataset, scale: str | None, earlier: str | None = None) -> Logs:
    """Without `scale`, it is that of the `earlier` run, or else the one that the values suggest."""
    table = dataset.table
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
    surely = "raw" if dataset.plan.scale == "counts" else dataset.plan.scale
    if scale is None and earlier and surely not in (None, earlier):
        raise InputError(
            f"The earlier run's values were {_KINDS[earlier]}, and these look like {_KINDS[str(surely)]}. Give them in "
            f"the same units, or if they are, say so with --scale {earlier}."
        )
    if not (scale or earlier or surely):
        raise InputError(
            f"The values of {table.path} could be intensities or their logarithms, and are corrected differently as "
            "each. Give --scale raw or --scale log."
        )
    raw = (scale or earlier or surely) == "raw"
    if raw and negative > MOST_NEGATIVE:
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


def design_to_correct(dataset: Dataset, later: bool) -> Design:
    """The design as the fit takes it. A `later` table can be a single batch, of which nothing more is known."""
    design = dataset.design
    for name, values in design.protected.items():
        unknown = design.study & (np.isnan(values) if values.dtype.kind == "f" else values == "")
        if unknown.any():
            warn(f"{unknown.sum():,} study rows have no {name}. They are corrected, but take no part in the fit.")
            design = design.holding(unknown)
    if (n := np.count_nonzero(design.study)) < (1 if later else _FEWEST_ROWS):
        raise InputError(
            f"{dataset.table.path} has {n} study rows, which is too few to correct. Check --qc and --validate, and if "
            "the samples are in the columns, add --transpose."
        )
    if not later:
        varied = {name: values for name, values in design.protected.items() if len(set(values[design.study])) > 1}
        design = replace(design, protected=varied)
    _check(design, later)
    return design


def check_batches(design: Design) -> None:
    name, batches, n = ",".join(design.batches), design.finest.max() + 1, len(design.role)
    if design.terms and batches > min(0.75 * n, _MOST_BATCHES):
        raise InputError(
            f"{name} makes {batches:,} batches of {n:,} rows. A correction takes up to {_MOST_BATCHES:,}, most with "
            "several rows. --batch-key names a plate, a day or an instrument, and --order a time."
        )


def _check(design: Design, later: bool) -> None:
    check_batches(design)
    name = ",".join(design.batches)
    if later:
        return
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
