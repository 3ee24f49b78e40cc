"""From the columns that `compare` names to its `Hypothesis` and `Design`, or to why there can be no answer."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from twoviews.comparison.hypothesis import Hypothesis
from twoviews.core.errors import InputError, listing, near_misses, warn
from twoviews.correction.arrays import within
from twoviews.dataset.reading import Dataset
from twoviews.dataset.sheet import numbers_in, study_values
from twoviews.design import Confounding, Design
from twoviews.design.coding import as_text, codes
from twoviews.jobs.compare_options import CompareOptions
from twoviews.jobs.correct_input import check_batches
from twoviews.tables import group_ids
from twoviews.tables.columns import find_column

_CONTROLS = re.compile(r"(?i)control|ctr?l|wt|wild.?type|healthy|normal|vehicle|placebo|untreated|baseline|pre|before")
_MOST_COLUMNS = 50  # of the regression. Time grows with their square
_NEXT_TO_NONE = 1e-7


def hypothesis_of(dataset: Dataset, options: CompareOptions) -> tuple[Hypothesis, Design]:
    """Study rows that lack a group, a covariate or a subject are left out, with a warning."""
    table, design = dataset.table, dataset.design
    name = find_column(str(options.group), table.others.columns)
    others = [find_column(each, table.others.columns) for each in (*options.covariates, *options.protect)]
    if name in others[: len(options.covariates)]:
        raise InputError(f"{name} is the column to test, and cannot be a covariate too. Take it out of --covariates.")
    if not design.study.any():
        raise InputError(f"{table.path} has no study rows. Check --qc and the other options that pick rows.")

    columns = {name: _tested_values(dataset, name, options)}
    columns |= {each: study_values(table, each, design.study, "--covariates") for each in others if each != name}
    needed = dict(columns)
    if options.pairs:
        needed[options.pairs] = as_text(group_ids(table.others, [options.pairs]))
    for column, values in needed.items():
        if (unknown := design.study & _is_missing(values)).any():
            warn(f"{unknown.sum():,} study rows have no {column}, and are left out.")
            design = design.holding(unknown)

    rows = design.study
    values = columns.pop(name)
    if len(levels := np.unique(values[rows])) < 2:
        held = f"only {levels[0]}" if len(levels) else "nothing"
        raise InputError(f"{name} holds {held} in the study rows, so there is nothing to compare. Check --group.")
    reference = None if values.dtype.kind == "f" else _reference(name, levels.tolist(), options.reference)
    subjects = codes(needed[options.pairs]) if options.pairs else None
    hypothesis = _with_covariates(Hypothesis(name, values, rows, reference, subjects=subjects), columns)
    design = replace(design, protected={name: values} | hypothesis.covariates)
    check_batches(design)
    _check_samples(hypothesis, design, options)
    return hypothesis, design


def confounding_of(hypothesis: Hypothesis, design: Design) -> Confounding:
    """Refuses groups that neither other samples nor QCs separate from the batches or the run order."""
    name = hypothesis.name
    found = design.confounding(name)
    found = replace(found, lost_in_run=found.lost_in_run and _never_returns(hypothesis, design))
    batches = ",".join(design.batches)
    if found.lost_in_batches and not _linked_by_qcs(hypothesis, design):
        raise InputError(
            f"{name} cannot be told from {batches}: some of its values fill whole batches, and no QC links those to "
            "the rest. Any difference could be the batches'. Name a material that all batches hold with --qc, or "
            "measure some samples of each group again in one batch. Or leave such a group out, with --exclude."
        )
    if found.lost_in_run and not design.qc.any():
        raise InputError(
            f"{name} cannot be told from the drift: its values were run one after another, with no QCs between them. "
            "Name the QCs with --qc. If you know that the instrument did not drift, leave out --order."
        )
    return found


def _never_returns(hypothesis: Hypothesis, design: Design) -> bool:
    """Whether no batch comes back to a group that it has left. Blocks that take turns can be told from drift."""
    if hypothesis.is_quantity:
        return True
    run = pd.DataFrame({"batch": design.finest, "order": design.order, "group": hypothesis.values})[design.study]
    run = run.sort_values(["batch", "order"]).drop(columns="order")
    blocks = run[(run != run.shift()).any(axis=1)]
    return not blocks.duplicated().any()


def _linked_by_qcs(hypothesis: Hypothesis, design: Design) -> bool:
    """Whether every contrast shows within the batches, once the QCs count as one more group."""
    rows = design.fitted
    columns = np.column_stack([design.qc, hypothesis.tested])[rows]
    return _rank_within(columns, codes(design.finest[rows])) == columns.shape[1]


def _rank_within(columns: np.ndarray, level: np.ndarray) -> int:
    centred = within(columns, level)[0]
    return int(np.count_nonzero(np.linalg.eigvalsh(centred.T @ centred) > _NEXT_TO_NONE))


def _tested_values(dataset: Dataset, name: str, options: CompareOptions) -> np.ndarray:
    """Floats for a quantity, and text for groups. --trend and --reference each settle which it is."""
    table, study = dataset.table, dataset.design.study
    if pd.api.types.infer_dtype(table.others[name]) == "boolean":
        return as_text(table.others[name].astype("string").where(study))
    values = study_values(table, name, study, "--group")
    if options.trend:
        numbers = numbers_in(table, table.others[name].where(study))
        if numbers is None:
            raise InputError(
                f"--trend takes a column of numbers, and {name} holds {listing(np.unique(values[study]))}."
            )
        return numbers
    if options.reference is not None and values.dtype.kind == "f":
        if len(np.unique(values[study])) > study.sum() / 2:
            raise InputError(f"{name} is a quantity, and has no groups. Leave out --reference.")
        return as_text(values)
    return values


def _is_missing(values: np.ndarray) -> np.ndarray:
    return np.isnan(values) if values.dtype.kind == "f" else values == ""


def _reference(name: str, groups: list[str], asked: object) -> str:
    """By default the group that is named like a control, or else the first by number or by alphabet."""
    numbers = pd.to_numeric(pd.Series(groups), errors="coerce")
    if asked is None:
        controls = [group for group in groups if _CONTROLS.fullmatch(group)]
        return controls[0] if controls else groups[numbers.argmin() if numbers.notna().all() else 0]
    wanted = str(asked).strip()
    as_number = pd.to_numeric(pd.Series([wanted]), errors="coerce")[0]
    alike = [
        group
        for group, number in zip(groups, numbers, strict=True)
        if group.casefold() == wanted.casefold() or number == as_number
    ]
    if wanted not in groups and len(alike) != 1:
        raise InputError(f"--reference takes a value of {name}, and {wanted!r} is none. {near_misses(wanted, groups)}")
    return wanted if wanted in groups else alike[0]


def _with_covariates(hypothesis: Hypothesis, covariates: dict[str, np.ndarray]) -> Hypothesis:
    """Leaves out those that are constant, in all samples or within each subject. Refuses what hides the groups."""
    name, rows = hypothesis.name, hypothesis.rows
    subject = np.zeros(rows.sum(), int) if hypothesis.subjects is None else codes(hypothesis.subjects[rows])

    def rank(columns: np.ndarray) -> int:
        return _rank_within(columns[rows], subject)

    if (count := replace(hypothesis, covariates=covariates).columns.shape[1]) > _MOST_COLUMNS:
        raise InputError(
            f"{listing([name, *covariates])} make {count:,} columns of a regression, and a comparison takes "
            f"{_MOST_COLUMNS}. Compare fewer groups at a time. A subject's id goes to --pairs, and a site to "
            "--batch-key."
        )
    if rank(hypothesis.tested) < len(hypothesis.contrasts):
        raise InputError(
            f"--pairs compares within subjects, and no subject links all values of {name}. If the rows of a subject "
            "are all in one group, give its id with --replicates instead."
        )
    for covariate, values in covariates.items():
        wider = replace(hypothesis, covariates=hypothesis.covariates | {covariate: values})
        if rank(wider.adjusted) == rank(hypothesis.adjusted):
            continue
        if rank(wider.columns) < rank(wider.adjusted) + len(hypothesis.contrasts):
            raise InputError(
                f"{name} cannot be told from {covariate}, which settles it for some groups. Take {covariate} out of "
                "--covariates, and read the result as the effect of both."
            )
        hypothesis = wider
    return hypothesis


def _check_samples(hypothesis: Hypothesis, design: Design, options: CompareOptions) -> None:
    """Replicates must agree on their group, and there must be samples to spare for the error."""
    rows = hypothesis.rows
    values = pd.Series(hypothesis.values[rows])
    item = design.items[rows] if hypothesis.subjects is None else hypothesis.subjects[rows]
    per_item = values.groupby(item).nunique()
    if hypothesis.subjects is None and per_item.max() > 1:
        example = as_text(design.item)[rows][item == per_item.idxmax()][0]
        raise InputError(
            f"The replicates of {example!r} differ in {hypothesis.name}. If this is a subject that was measured in "
            "several conditions, give its id with --pairs, and not with --replicates."
        )
    samples = int(per_item.sum())
    parameters = hypothesis.columns.shape[1] + (len(per_item) if options.pairs else 1)
    if samples <= parameters:
        raise InputError(
            f"{samples} samples leave nothing to measure the noise by, as the model has {parameters} parameters. "
            "A comparison needs several independent samples in a group, and technical replicates do not count."
        )
