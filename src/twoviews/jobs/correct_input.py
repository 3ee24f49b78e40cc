"""From the user's table to what the correction takes: logarithms and a design. And back to the user's units."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from twoviews.core.errors import InputError, Question, warn
from twoviews.core.matrices import dense
from twoviews.correction.arrays import spaced
from twoviews.dataset.reading import Dataset
from twoviews.design import Design
from twoviews.tables import Table
from twoviews.tables.scale import MOST_NEGATIVE

_MOST_CELLS = 250_000_000
_MOST_BATCHES = 1_000
_FEWEST_ROWS = 4
_SMALL_COUNT, _MANY_SMALL = 10, 0.03  # a share of the values
_FEWEST_AT_A_FLOOR = 3
_KINDS = {"raw": "intensities", "log": "logarithms"}


def dense_chunks(table: Table) -> Iterator[tuple[slice, np.ndarray]]:
    """Each chunk of the values, after its rows."""
    start = 0
    for chunk in table.read():
        end = start + chunk.shape[0]
        yield slice(start, end), dense(chunk)
        start = end


@dataclass
class Logs:
    """The table's logarithms, with NaN also where a value is a mark for "not detected"."""

    values: np.ndarray
    raw: bool
    note: str
    floors: int = 0  # how many values were a program's floor

    def in_units(self, table: Table, corrected: np.ndarray) -> np.ndarray:
        """The input moved as its logarithms were, in place of `corrected`. A cell with no logarithm stays as it was."""
        for rows, chunk in dense_chunks(table):
            shift = np.nan_to_num(corrected[rows] - self.values[rows])
            corrected[rows] = chunk * np.exp2(shift) if self.raw else chunk + shift
        return corrected

    def undetected(self, table: Table) -> np.ndarray:
        """A mask of the cells that hold a number, such as 0, which stands for "not detected"."""
        mask = np.isnan(self.values)
        for rows, chunk in dense_chunks(table):
            mask[rows] &= ~np.isnan(chunk)
        return mask


def logs_of(dataset: Dataset, scale: str | None, earlier: str | None = None) -> Logs:
    """Without `scale`, it is that of the `earlier` run, or else the one that the values suggest."""
    table = dataset.table
    shape = len(table), len(table.features)
    if shape[0] * shape[1] > _MOST_CELLS:
        raise InputError(
            f"{table.path} has {shape[0]:,} × {shape[1]:,} values, and a correction holds at most {_MOST_CELLS:,} in "
            "memory. Correct the features in parts, with --features FIRST:LAST."
        )
    X = np.empty(shape, order="F")
    for rows, chunk in dense_chunks(table):
        X[rows] = chunk
    sample = X[np.ix_(spaced(shape[0], 200), spaced(shape[1], 200))]
    measured = sample[np.isfinite(sample) & (sample != 0)]
    if not measured.size:
        raise InputError(f"{table.path} has next to no numbers in its features. Check --features and --transpose.")
    if scale is None and earlier is None and _holds_counts(dataset, sample):
        raise InputError(
            f"{table.path} holds counts, which need a model of their own, and are neither corrected nor compared "
            "here. Keep them as they are, and model the batch in the test, as with ~ batch + group in DESeq2 or "
            "edgeR. If they are intensities after all, give --scale raw."
        )
    raw = _scale(dataset, scale, earlier) == "raw"
    if raw and np.mean(measured < 0) > MOST_NEGATIVE:
        raise InputError("Many values are negative, so they cannot be intensities. Give --scale log.")

    note = f"The values were taken for {_KINDS['raw' if raw else 'log']}"
    note += ", as asked." if scale else f". If they are not, give --scale {'log' if raw else 'raw'}."
    if raw or np.quantile(measured, 0.01) > 4:  # far below all other logarithms, a zero is no measurement
        zero = X <= 0 if raw else X == 0
        X[zero] = np.nan
        if count := np.count_nonzero(zero):
            note += f" {count:,} values of zero{' or less' * raw} count as not detected, and stay as they are."
    if floors := _remove_floors(X):
        where = f"a floor of {next(iter(floors)):g}" if len(floors) == 1 else "their feature's floor"
        note += f" {floors.total():,} values at {where} count as not detected, and stay as they are."
    return Logs(np.log2(X, out=X) if raw else X, raw, note, floors.total())


def _scale(dataset: Dataset, given: str | None, earlier: str | None) -> str:
    seen = "raw" if dataset.plan.scale == "counts" else dataset.plan.scale
    if given is None and earlier and seen not in (None, earlier):
        raise InputError(
            f"The earlier run's values were {_KINDS[earlier]}, and these look like {_KINDS[str(seen)]}. Give them in "
            f"the same units, or if they are, say so with --scale {earlier}."
        )
    scale = given or earlier or seen
    if scale is None:
        raise Question(
            f"The values of {dataset.table.path} could be intensities or their logarithms, and are corrected "
            "differently as each. Give --scale raw or --scale log.",
            "Are the values intensities, or their logarithms?",
            {"Intensities": {"scale": "raw"}, "Logarithms": {"scale": "log"}},
        )
    return scale


def _holds_counts(dataset: Dataset, sample: np.ndarray) -> bool:
    """Intensities may be whole numbers too, but few of them are small."""
    values = sample[np.isfinite(sample)]
    if (values < 0).any() or (values % 1 != 0).any():
        return False
    small = np.mean((values > 0) & (values <= _SMALL_COUNT))
    return dataset.plan.program == "featureCounts" or bool(small > _MANY_SMALL and (values == 0).any())


def _remove_floors(X: np.ndarray) -> Counter[float]:
    """Put NaN in place of the values that a program wrote for "too low to measure". Gives how many there were of each.

    Such a floor is a feature's lowest value, and recurs far more often than rounding makes its others recur. A value
    that is the floor of several features is that of every feature which reaches it.
    """
    lowest = np.fmin.reduce(X, axis=0)
    ties = np.array([np.count_nonzero(column == low) for column, low in zip(X.T, lowest, strict=True)])
    is_floor = np.zeros(len(lowest), bool)
    for feature in np.flatnonzero(ties >= _FEWEST_AT_A_FLOOR):
        column = X[:, feature]
        others = np.unique(column[column > lowest[feature]], return_counts=True)[1]
        if len(others) >= _FEWEST_AT_A_FLOOR:
            by_rounding = others.mean() - 1  # how often another value recurs
            is_floor[feature] = ties[feature] > 2 * others.max() + 20 * min(by_rounding, 0.5)
    values, features = np.unique(lowest[is_floor], return_counts=True)
    is_floor |= np.isin(lowest, values[features >= _FEWEST_AT_A_FLOOR])
    floors: Counter[float] = Counter()
    for feature in np.flatnonzero(is_floor):
        X[X[:, feature] == lowest[feature], feature] = np.nan
        floors[float(lowest[feature])] += int(ties[feature])
    return floors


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
