"""What all features together say of single rows: neighbours that are one sample, and injections that failed."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy import sparse

from twoviews.correction.arrays import filled, fullest, medians, middle, ratio, spread_within
from twoviews.correction.layout import layout_of
from twoviews.correction.neighbours import items_with_neighbours
from twoviews.correction.pilot import pilot_fit
from twoviews.correction.solver import RandomEffects
from twoviews.correction.terms import segmenting_term
from twoviews.design import Design
from twoviews.design.coding import codes, combined

_FAILED = 5.0  # times the typical QC's distance from the others
_EMPTY = 3.0  # in log₂, so an eighth of the usual level
_FEWEST_FOR_A_LEVEL = 10  # features


@dataclass(frozen=True)
class Survey:
    """A design, with what the values add to it."""

    design: Design  # in which the failed QCs are held rows
    failed: np.ndarray  # a mask of those
    item: np.ndarray  # `design.repeats`, with the neighbours that were found to be one sample
    segmented_by: str | None  # the batch term within which the drift runs
    segment: np.ndarray  # its codes

    def holding(self, rows: np.ndarray) -> "Survey":
        """With the rows of this mask left out of the fit."""
        item = np.where(rows, -1, self.item)
        item[item >= 0] = codes(item[item >= 0])
        return replace(self, design=self.design.holding(rows), item=item)

    def same_material(self, named_only: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The rows that show technical noise, and a code of their material: an item, or the QCs' pool.

        A batch's only QC is not among them, since what sets it apart may be that the batch holds another cohort.
        """
        qc = self.design.qc
        has_company = np.bincount(self.segment, qc)[self.segment] > 1
        item = self.design.repeats if named_only else self.item
        material = np.where(qc & has_company, item.max() + 1, item)
        rows = np.flatnonzero(material >= 0)
        return rows, material[rows]


def survey_rows(X: np.ndarray, design: Design) -> Survey:
    """X is logarithms of rows × features, with NaN for missing cells."""
    segmented_by = segmenting_term(X, design)
    segment = np.zeros(len(X), int) if segmented_by is None else design.terms[segmented_by]
    failed = _failed_qcs(X[:, fullest(X)], design, segment)
    return Survey(design.holding(failed), failed, items_with_neighbours(X, design, segment), segmented_by, segment)


def empty_injections(X: np.ndarray, design: Design) -> np.ndarray:
    """A mask of the study rows that hold a small fraction of what their batch and group do, as unnamed blanks do.

    They count only if together they would double the typical feature's variance. In the fit they would then pass for
    so much noise that no batch or drift is worth taking out.
    """
    empty = np.zeros(len(X), bool)
    values = X[np.ix_(design.study, fullest(X))]
    if values.shape[1] < _FEWEST_FOR_A_LEVEL:
        return empty
    classes = [codes(each) for each in design.protected.values() if each.dtype.kind != "f"]
    peers = reduce(combined, classes, design.finest)[design.study]
    level = pd.Series(medians(values - medians(values.T)))
    lack = (level.groupby(peers).transform("median") - level).to_numpy()
    far = lack > max(_EMPTY, _FAILED * 1.4826 * middle(np.abs(lack)))
    noise = middle(spread_within(values[~far], codes(peers[~far]))) ** 2
    empty[design.study] = far & (np.sum(lack[far] ** 2) / len(lack) > noise)
    return empty


def detrended(X: np.ndarray, design: Design, segment: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    """X less its means and a rough fit of its segments' offsets and drift; NaN in the rows that are not fitted.

    The effects of `columns` are fitted too, and stay in the result.
    """
    columns = np.empty((len(X), 0)) if columns is None else columns
    layout = layout_of(design, columns, segment, np.full(len(X), -1))
    Y, seen = filled(X[layout.first_row])
    fit = pilot_fit(layout, Y, seen, RandomEffects(sparse.csr_array((len(Y), 0)), np.empty((0, Y.shape[1]))))
    kept = columns[layout.first_row] @ fit.effects[layout.given]
    result = np.full(X.shape, np.nan)
    result[layout.first_row] = np.where(seen, fit.residuals + kept, np.nan)
    return result


def _failed_qcs(X: np.ndarray, design: Design, segment: np.ndarray) -> np.ndarray:
    """A mask of the QCs that lie far from the other QCs in most features, beyond batches and drift.

    If all QCs of a batch do, its samples may be another cohort. They count as failed only if they are off in one
    direction, as after a faulty injection.
    """
    failed = np.zeros(len(X), bool)
    if design.qc.sum() < 3:
        return failed
    residuals = detrended(X, design, segment)[design.qc]
    residuals -= medians(residuals.T)
    scaled = ratio(residuals, medians(np.abs(residuals).T), np.nan)
    distance = medians(np.abs(scaled))
    far = distance > _FAILED * middle(distance)

    batch = segment[design.qc]
    has_a_good_one = np.isin(batch, batch[~far])
    one_way = np.abs(medians(scaled)) > distance / 2
    failed[design.qc] = far & (has_a_good_one | one_way)
    return failed
