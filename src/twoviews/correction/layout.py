"""What the model needs to know of a design: its units, the walk that each one follows, and their bins of time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from twoviews.correction.arrays import ratio
from twoviews.correction.kalman import Timeline
from twoviews.design import Design
from twoviews.design.coding import codes, indicators

_BINS = 2.5  # times the root of a segment's units
_LONGEST_STEP = 10  # times the median step: a pause in the run counts as a few steps, and no step is instant


@dataclass(frozen=True)
class Layout:
    """A *unit* is one observation for the model: a fitted row, or the mean of one item's back-to-back rows.

    Walk 0 is the instrument's. QCs and samples may each follow a walk of their own, which adds a part to that one.
    Bridges, which are items that were measured in several batches, follow the instrument's.
    """

    unit_of_row: np.ndarray  # −1 for a row that is not fitted
    onto_rows: sparse.csr_array  # rows × bins: interpolates a walk at each row's time
    timeline: Timeline
    # The rest have a value for each unit.
    first_row: np.ndarray
    qc: np.ndarray
    bridge: np.ndarray
    item: np.ndarray  # a code for each item that has several units, and −1 for the others
    segment: np.ndarray
    bin: np.ndarray
    columns: np.ndarray  # of the fixed effects: the samples' mean, the QCs' mean if there are QCs, and the given ones
    terms: dict[str, np.ndarray]  # the codes of the batch columns

    @property
    def sample(self) -> np.ndarray:
        return ~self.qc & ~self.bridge

    @property
    def given(self) -> slice:
        """The columns that are not means."""
        return slice(2 if self.qc.any() else 1, None)

    @cached_property
    def kinds(self) -> list[str]:
        """The names of the walks."""
        if not self.qc.any() and not self.bridge.any():
            return ["instrument"]
        return ["instrument", "sample", "qc"] if self.qc.any() else ["instrument", "sample"]

    @cached_property
    def walk(self) -> np.ndarray:
        """The number of each unit's walk."""
        return np.select([self.qc, self.bridge], [2, 0], min(len(self.kinds) - 1, 1))

    @cached_property
    def cell(self) -> np.ndarray:
        """Each unit's place among walks × bins."""
        return self.walk * len(self.timeline.elapsed) + self.bin

    @cached_property
    def into_cells(self) -> sparse.csr_array:
        """Sums the units of each walk and bin."""
        return indicators(self.cell, len(self.kinds) * len(self.timeline.elapsed)).T.tocsr()

    def binned(self, values: np.ndarray) -> np.ndarray:
        """The sums of units × features, as walks × bins × features."""
        return (self.into_cells @ values).reshape(len(self.kinds), -1, values.shape[1])

    def at_units(self, walks: np.ndarray) -> np.ndarray:
        """What each unit sees of walks × bins × features."""
        return walks.reshape(-1, walks.shape[-1])[self.cell]

    @cached_property
    def into_units(self) -> sparse.csr_array:
        """Sums the rows of each unit."""
        return indicators(self.unit_of_row).T.tocsr()

    def unit_means(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From rows × features: each unit's mean, 0 where it has no value, and how many values it has."""
        seen = ~np.isnan(X)
        counts = self.into_units @ seen
        return ratio(self.into_units @ np.where(seen, X, 0), counts), counts


def layout_of(design: Design, columns: np.ndarray, segment: np.ndarray, item: np.ndarray) -> Layout:
    """Every array has a value for each row.

    `columns` holds the fixed effects but the means. The drift starts anew in each `segment`. `item` is a code for the
    rows that measure one sample, and −1 for the others.
    """
    unit_of_row = _units(design, columns, segment, item)
    first_row = np.unique(unit_of_row, return_index=True)[1][int(unit_of_row.min() < 0) :]
    time = np.zeros(len(segment)) if design.order is None else design.order
    members = indicators(unit_of_row).T
    unit_time = members @ time / members.sum(axis=1)
    timeline, bin_of_unit, onto_rows = _bins(segment[first_row], unit_time, segment, time)
    qc = design.qc[first_row]
    unit_item = repeated(item[first_row])
    means = [~qc, qc] if qc.any() else [~qc]
    return Layout(
        unit_of_row=unit_of_row,
        onto_rows=onto_rows,
        timeline=timeline,
        first_row=first_row,
        qc=qc,
        bridge=_bridges(unit_item, segment[first_row], qc),
        item=unit_item,
        segment=segment[first_row],
        bin=bin_of_unit,
        columns=np.column_stack([*means, columns[first_row]]).astype(float),
        terms={name: level[first_row] for name, level in design.terms.items()},
    )


def _units(design: Design, columns: np.ndarray, segment: np.ndarray, item: np.ndarray) -> np.ndarray:
    """The unit of each row. Study rows are one unit if they are neighbours, and agree in all that is known of them."""
    rows = np.flatnonzero(design.study)
    known = np.column_stack([segment, item, design.finest, columns])[rows]
    by_run = np.lexsort(known.T[::-1] if design.order is None else (item[rows], design.order[rows], segment[rows]))
    rows, known = rows[by_run], known[by_run]
    continues = np.r_[False, (known[1:] == known[:-1]).all(axis=1)] & (item[rows] >= 0)
    unit = np.full(len(segment), -1)
    unit[rows] = np.cumsum(~continues) - 1
    unit[design.qc] = unit.max() + 1 + np.arange(design.qc.sum())
    return unit


def repeated(item: np.ndarray) -> np.ndarray:
    """New codes for the items that occur more than once, and −1 for the others."""
    recurs = (item >= 0) & (np.bincount(item + 1)[item + 1] > 1)
    result = np.full(len(item), -1)
    result[recurs] = codes(item[recurs])
    return result


def _bridges(item: np.ndarray, segment: np.ndarray, qc: np.ndarray) -> np.ndarray:
    """The units whose item lies in several segments.

    If most samples do, and yet they leave groups of segments unlinked, they are the study itself and no references.
    """
    presence = (indicators(item).T @ indicators(segment)) > 0
    spans = np.append(presence.sum(axis=1) > 1, False)
    bridge = spans[item]
    return bridge & (links_all(item, segment) or bridge.sum() < np.count_nonzero(~qc) / 2)


def links_all(material: np.ndarray, group: np.ndarray) -> bool:
    """Whether materials that were measured in several groups link all groups, at least through others."""
    presence = indicators(material).T @ indicators(codes(group))
    return connected_components(presence.T @ presence)[0] == 1


def _bins(
    unit_segment: np.ndarray, unit_time: np.ndarray, row_segment: np.ndarray, row_time: np.ndarray
) -> tuple[Timeline, np.ndarray, sparse.csr_array]:
    """Cut each segment into bins with equally many units. Gives the timeline, each unit's bin, and `onto_rows`."""
    unit_step = np.zeros(len(unit_segment), int)
    row_step = np.zeros(len(row_segment))  # between two bins' middles, it lies between their steps
    gaps = []
    for segment in range(row_segment.max() + 1):
        units, rows = unit_segment == segment, row_segment == segment
        times = np.unique(unit_time[units]) if units.any() else np.zeros(1)
        count = min(len(times), round(_BINS * len(times) ** 0.5))
        starts = np.arange(count) * len(times) // count
        borders = (times[starts[1:] - 1] + times[starts[1:]]) / 2
        unit_step[units] = np.searchsorted(borders, unit_time[units])
        middles = np.add.reduceat(times, starts) / np.diff(starts, append=len(times))
        row_step[rows] = np.interp(row_time[rows], middles, np.arange(count))
        gaps.append(np.diff(middles))

    lengths = np.array([len(gap) + 1 for gap in gaps])
    place = np.argsort(np.argsort(-lengths, kind="stable"))  # of each segment within a step
    active = np.count_nonzero(lengths > np.arange(lengths.max())[:, None], axis=1)
    first_bin = np.cumsum(active) - active
    elapsed = np.zeros(lengths.sum())
    for segment, gap in enumerate(gaps):
        elapsed[first_bin[1 : len(gap) + 1] + place[segment]] = gap
    if (moves := elapsed > 0).any():
        typical = np.median(elapsed[moves])
        elapsed[moves] = elapsed[moves].clip(typical / _LONGEST_STEP, typical * _LONGEST_STEP)
        elapsed *= len(gaps) / elapsed.sum()
    before, after = (
        indicators(first_bin[step.astype(int)] + place[row_segment], len(elapsed))
        for step in (np.floor(row_step), np.ceil(row_step))
    )
    onto_rows = before + sparse.diags_array(row_step % 1) @ (after - before)
    return Timeline(active, elapsed), first_bin[unit_step] + place[unit_segment], onto_rows
