"""What `calibrate` reads of the design from the table itself, and the doubts that the design leaves."""

from dataclasses import replace

import numpy as np
import pandas as pd

from twoviews.calibration.replicates import evident_replicates
from twoviews.calibration.rows import Rows
from twoviews.calibration.targets import Target
from twoviews.core.errors import warn
from twoviews.core.findings import CAUTION, GOOD, Check
from twoviews.core.progress import note
from twoviews.dataset.sheet import files_are_batches, ids_across_files, replicate_columns, sample_names
from twoviews.design import Design
from twoviews.design.coding import as_text
from twoviews.design.confounding import PARTLY, WHOLLY, share_explained
from twoviews.design.folds import item_keys
from twoviews.design.kinds import as_quantity
from twoviews.jobs.calibrate_options import CalibrateOptions
from twoviews.jobs.prepared import Prepared
from twoviews.linear.nuisance import describe
from twoviews.tables import Table, group_ids
from twoviews.tables.columns import find_column
from twoviews.tables.several import FILE

_FEWEST_GROUPS = 6  # a column with fewer values is more likely a grade of the target than a lot
_MOSTLY = 0.7  # of a target, explained by the run order. Replicates in a row explain some of it


def with_design(table: Table, options: CalibrateOptions, several: bool) -> CalibrateOptions:
    """Files of several rows are batches, and an id that recurs in them names an item, unless the options say more."""
    others, targets = table.others, [find_column(str(name), table.others.columns) for name in options.target]
    if not several or not files_are_batches(others):
        return options
    if not options.batch_key:
        note(f"Each file is taken for an instrument, as with --batch-key {FILE}.")
        options = replace(options, batch_key=(FILE,))
    if not replicate_columns(options, others) and (first := ids_across_files(others, targets)):
        note(f"Rows with the same id in the column {first!r} are taken for one sample, as with --replicates.")
        options = replace(options, replicates=(first,))
    return options


def rows_of(X: np.ndarray, prepared: Prepared, options: CalibrateOptions) -> tuple[Rows, list[str]]:
    """The rows with their design, and the names of the batches, which are sorted."""
    dataset, nuisance = prepared.dataset, prepared.nuisance
    labels = as_text(nuisance["batch"]) if "batch" in nuisance else np.full(len(X), "all")
    batches = sorted(set(labels.tolist()), key=lambda name: (len(name) if name.isdecimal() else np.inf, name))
    batch = pd.Index(batches).get_indexer(labels)
    group = None
    if options.groups:
        ids = group_ids(dataset.sheet, options.groups)
        if ids.isna().any():
            warn(f"{ids.isna().sum():,} rows have no {','.join(options.groups)}. Each counts as a group of its own.")
        group = item_keys(ids, len(X))
    keys = describe(len(X), None, nuisance)
    return Rows(X, keys, batch, len(batches), group, dataset.plan.spectrum, options.seed), batches


def with_evident_replicates(rows: Rows, targets: list[Target], prepared: Prepared) -> tuple[Rows, Check | None]:
    """If no ids are given, those that the values show, and a check that says so."""
    ids = None if "replicates" in prepared.nuisance else evident_replicates(rows, targets)
    if ids is None:
        return rows, None
    sentence = "Like rows with the same reference values are taken for one sample."
    check = Check("replicates without ids", GOOD, sentence, "--replicates can name their ids.", len(np.unique(ids)))
    return replace(rows, keys=describe(len(rows), None, prepared.nuisance | {"replicates": ids})), check


def undeclared_groups(sheet: pd.DataFrame, targets: list[Target], rows: Rows) -> Check | None:
    """Rows that belong together, on both sides of a split, make the error look small.

    The sign is a column of many values that settles the target, and joins rows which are held out apart.
    """
    for target in targets:
        values = pd.Series(target.y.argmax(axis=1).astype(str) if target.classes else target.y[:, 0])[target.known]
        for name, column in sheet.drop(columns=[each.name for each in targets])[target.known].items():
            ids = column.to_numpy(object, na_value=None)
            n_values = values.groupby(ids).nunique()
            n_units = pd.Series(rows.unit[target.known]).groupby(ids).nunique()
            if not max(_FEWEST_GROUPS, 2 * target.y.shape[1]) <= len(n_units) < 0.98 * n_units.sum():
                continue
            if n_values.max() == 1 or (as_quantity(column) is None and share_explained(values, ids) >= WHOLLY):
                same = "the same" if n_values.max() == 1 else "nearly the same"
                sentence = f"Rows with the same {name} have {same} {target.name}, so the errors may be far too small."
                more = f"If they measure one sample, add --replicates {name}. If they are a lot, add --groups {name}."
                warn(f"{sentence} {more}")
                return Check("undeclared groups", CAUTION, sentence, more, len(n_units))
    return None


def confounded(targets: list[Target], batch: np.ndarray) -> list[Check]:
    """A model can score well by telling the batches apart."""
    checks = []
    for target in targets if batch.any() else ():
        y = target.y[target.known]
        share = share_explained(y.argmax(axis=1) if target.classes else y[:, 0], batch[target.known])
        if share >= PARTLY:
            sentence = (
                f"The batches explain {share:.0%} of {target.name}, so the model may rest on their differences, and "
                "fail in a new batch."
            )
            checks.append(Check("confounding", CAUTION, sentence, "Measure like samples in each.", share))
    return checks


def follows_the_run(targets: list[Target], design: Design) -> list[Check]:
    """A model can score well by reading the drift, if the samples were run in the order of their values."""
    checks = []
    for target in targets if design.order is not None else ():
        values = pd.Series(target.y.argmax(axis=1).astype(str) if target.classes else target.y[:, 0])
        share = design.confounding(target.name, values.where(target.known)).order or 0.0
        if share >= _MOSTLY:
            sentence = f"The run order explains {share:.0%} of {target.name}, so the model may rest on a drift."
            checks.append(Check("confounding", CAUTION, sentence, "Measure the samples in a random order.", share))
    return checks


def only_limits(table: Table, targets: list[Target]) -> list[Check]:
    """Reference values such as "<3", which count as missing."""
    checks = []
    for target in targets:
        column = table.others[target.name]
        written = column.astype("string").str.strip().fillna("").to_numpy(str)
        lost = ~target.known & (np.char.startswith(written, "<") | np.char.startswith(written, ">"))
        if lost.any():
            sentence = (
                f"{lost.sum():,} values of {target.name} are only limits, such as {written[lost][0]}, and are not used."
            )
            checks.append(Check("limits", GOOD, sentence, "The calibrated range ends before them.", int(lost.sum())))
    return checks


def item_names(table: Table, ids: pd.Series | None, options: CalibrateOptions) -> np.ndarray:
    if ids is None:
        return np.array(sample_names(table.others, [*options.target, *options.batch_key]), object)
    numbers = pd.Series([f"row {i + 1}" for i in range(len(table))], ids.index, "string")
    return ids.astype("string").str.removesuffix(".0").fillna(numbers).to_numpy(object)
