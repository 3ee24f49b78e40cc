"""How far the protected columns go with the batches and the run order, and whether they can be told apart at all."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from twoviews.core.errors import InputError
from twoviews.correction.arrays import whitener
from twoviews.correction.design import Design, indicators

_WHOLLY, _WITH_THE_RUN = 0.999, 0.85
_PIECES = 8  # of the run, within each batch


@dataclass
class Confounding:
    """Shares of a column's variance among the study rows, less what chance would give."""

    column: str
    batches: float
    order: float | None  # of what the batches leave
    by_qcs_alone: bool  # only the QCs tell it from the nuisance


def confounding(design: Design) -> list[Confounding]:
    """Refuses a column that neither the study rows nor the QCs can tell from the nuisance."""
    rows, found = design.study, []
    n, level = rows.sum(), design.finest
    batches = indicators(level)[rows]
    run = batches if design.order is None else _along_the_run(level[rows], design.order[rows])
    for name in design.protected:
        columns = design.columns_of(name)[rows]
        columns = columns - columns.mean(axis=0)
        columns = columns @ whitener(columns)
        if not columns.size:  # as in a later batch of one group
            continue
        (by_batches, levels), (by_run, terms) = _explained(columns, batches), _explained(columns, run)
        left, left_by_run = (1 - by_batches.mean()) / max(n - levels, 1), (1 - by_run.mean()) / max(n - terms, 1)
        share = float(np.clip(1 - left * (n - 1), 0, 1))
        order = float(np.clip(1 - left_by_run / left, 0, 1)) if left > 1e-12 else 0.0
        lost_in_batches, lost_in_run = by_batches.max() > _WHOLLY, order > _WITH_THE_RUN and n - terms >= 8
        if lost_in_batches and not np.isin(level[rows], level[design.qc]).all():
            raise InputError(
                f"{name} cannot be told apart from the batches: some of its values fill whole batches, and no QC or "
                f"other group links those to the rest. Measure a pooled QC in every batch (--qc), or compare {name} "
                "only within batches. Without --protect, its effect is taken out with the batches."
            )
        if lost_in_run and design.qc.sum() < 3 * len(np.unique(level)):
            raise InputError(
                f"{name} cannot be told apart from the drift: the run order explains {order:.0%} of it, and there are "
                "too few QCs to show the drift alone. Give --qc, or leave out --order, and the drift stays."
            )
        found.append(Confounding(name, share, None if design.order is None else order, lost_in_batches or lost_in_run))
    return found


def _explained(columns: np.ndarray, model: sparse.csr_array) -> tuple[np.ndarray, int]:
    """The R² of each canonical combination of orthonormal columns, and the model's rank."""
    along = whitener(model).T @ (model.T @ columns)
    return np.linalg.eigvalsh(along.T @ along), len(along)


def _along_the_run(level: np.ndarray, order: np.ndarray) -> sparse.csr_array:
    """A broken line through each batch's run, with at least three rows to a knot."""
    left, share, knots = np.zeros(len(level), int), np.zeros(len(level)), 0
    for batch in np.unique(level):
        rows = level == batch
        count = int(np.clip(rows.sum() // 3, 1, _PIECES + 1))
        places = np.unique(np.quantile(order[rows], np.linspace(0, 1, count)))
        left[rows], share[rows] = np.divmod(knots + np.interp(order[rows], places, np.arange(len(places))), 1)
        knots += len(places)
    each = np.arange(len(level))
    return sparse.csr_array((np.r_[1 - share, share], (np.r_[each, each], np.r_[left, left + 1])))
