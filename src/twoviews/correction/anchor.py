"""What a corrected table leaves for later ones: its scale, and the noise that it learned."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, warn
from twoviews.correction.arrays import by_blocks, mean_of, medians, middle, ratio, spaced, spread_within, taken
from twoviews.correction.normalization import Normalization
from twoviews.correction.pipeline import Learned
from twoviews.correction.protected import regression
from twoviews.correction.shared import SharedNoise
from twoviews.design import Design
from twoviews.design.coding import encode

_FEWEST_ROWS = 3
_FEW_ROWS = 20
_FEWEST_FEATURES = 5  # to compare two tables' units by
_OTHER_BASE = 1.25  # a ratio of logarithms; that of natural ones to those of base 2 is 1.44
_OTHER_SPREAD = 2.5  # a ratio of the features' spreads, which batches and cohorts change more than they do levels
_OTHER_POOL = 0.3  # in logarithms: how far the typical feature may move between the QCs and the samples


@dataclass
class Anchor:
    qc: np.ndarray  # each feature's mean in the QCs
    study: np.ndarray  # and in the study rows
    codings: dict[str, list]  # of each protected column
    means: dict[str, np.ndarray]  # of its encoded columns
    effects: dict[str, np.ndarray]  # columns × features
    learned: Learned
    spread: np.ndarray | None = None  # each feature's standard deviation in the study rows; format 1 has none

    @classmethod
    def of(cls, Y: np.ndarray, design: Design, learned: Learned) -> Self:
        rows = design.study
        means = {name: design.columns_of(name)[rows].mean(axis=0) for name in design.protected}
        ends = np.cumsum([len(each) for each in means.values()], dtype=int)
        effects = dict(zip(means, np.split(regression(Y, design)[0], ends), strict=False))
        spread = by_blocks(spread_within, Y, rows)
        return cls(mean_of(Y, design.qc), mean_of(Y, rows), design.codings, means, effects, learned, spread)

    def for_features(self, places: np.ndarray) -> "Anchor":
        """For a table whose features lie at these places in the earlier one, or at −1 if they are new."""
        return replace(
            self,
            qc=taken(self.qc, places, np.nan),
            study=taken(self.study, places, np.nan),
            effects={name: taken(values, places) for name, values in self.effects.items()},
            learned=self.learned.for_features(places),
            spread=None if self.spread is None else taken(self.spread, places, np.nan),
        )

    def typed(self, protected: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A later table's protected columns, as the earlier ones were.

        Whole numbers can pass for groups or for a quantity. One new column in place of one old one is that one.
        """
        typed = dict(protected)
        new, gone = protected.keys() - self.codings.keys(), self.codings.keys() - protected.keys()
        if len(new) == len(gone) == 1:
            [name], [old] = new, gone
            if (protected[name].dtype.kind == "f") == self._is_quantity(old) and self.fits(old, protected[name]):
                typed[old] = typed.pop(name)
        for name in self.codings.keys() & typed:
            if self._is_quantity(name):
                typed[name] = pd.to_numeric(typed[name], errors="coerce").astype(float)
            elif typed[name].dtype.kind == "f":
                typed[name] = np.char.mod("%g", typed[name])
        return typed

    def fits(self, name: str, values: np.ndarray) -> bool:
        """Whether a later column could be the protected one of this name: it has one of its groups, or a quantity."""
        return values.dtype.kind == "f" if self._is_quantity(name) else bool(np.isin(values, self.codings[name]).any())

    def _is_quantity(self, name: str) -> bool:
        return isinstance(self.codings[name][0], float)

    def by_qcs(self, design: Design) -> bool:
        return bool(design.qc.any() and np.isfinite(self.qc).any())

    def check(self, design: Design) -> None:
        """Without QCs on both sides, the scale rests on the study rows being alike."""
        if self.by_qcs(design):
            return
        count = self._comparable(design).sum()
        if count < _FEWEST_ROWS:
            raise InputError(
                f"The two tables share no QCs, and {count} comparable study rows cannot show what their batch did. "
                "Give the whole batch, with its QCs, or correct both tables together."
            )
        if count < _FEW_ROWS:
            warn(f"With no QCs in common, the scale rests on the mean of only {count} study rows.")

    def check_base(self, X: np.ndarray, design: Design) -> None:
        """Refuse logarithms to another base, which stretch the features' levels and their spreads alike."""
        levels = mean_of(X, design.study)
        known = np.isfinite(levels) & np.isfinite(self.study)
        if known.sum() < _FEWEST_FEATURES:
            return
        later, earlier = levels[known], self.study[known]
        stretch, limit = 1.0, _OTHER_BASE
        if later.std() > 0 and earlier.std() > 0 and np.corrcoef(later, earlier)[0, 1] > 0.9:
            # Noise changes how far the levels differ, and a gain changes their mean. Only a base changes both alike.
            stretch = later.std() / earlier.std()
            in_proportion = np.abs(later.mean() - stretch * earlier.mean()) < np.abs(later.mean() - earlier.mean())
            stretch = stretch if in_proportion else 1.0
        elif self.spread is not None and design.study.sum() >= _FEW_ROWS / 2:
            stretch = middle(ratio(by_blocks(spread_within, X, design.study), self.spread, np.nan))
            limit = _OTHER_SPREAD
        if stretch > limit or stretch < 1 / limit:
            raise InputError(
                f"These values differ {stretch:.2g} times as much as the earlier run's, so they look like logarithms "
                "to another base, and every fold change would be off. Give both tables in the same base."
            )

    def align(self, Y: np.ndarray, design: Design) -> None:
        """Move each feature of a later corrected table on to this scale, in place."""
        rows = self._comparable(design)
        expected = self.study.copy()
        for name in self._shared_columns(design) if rows.any() else ():
            columns = encode(design.protected[name][rows], self.codings[name])
            expected += (columns.mean(axis=0) - self.means[name]) @ self.effects[name]
        by_qcs = self.qc - mean_of(Y, design.qc)
        Y += np.nan_to_num(np.where(np.isnan(by_qcs), expected - mean_of(Y, rows), by_qcs))
        if self.by_qcs(design):
            _check_pool(Y, rows, expected)

    def _shared_columns(self, design: Design) -> list[str]:
        return [name for name in self.codings if name in design.protected]

    def _comparable(self, design: Design) -> np.ndarray:
        """The study rows of groups that the earlier table had."""
        rows = design.study
        for name in self._shared_columns(design):
            if not self._is_quantity(name):
                rows &= np.isin(design.protected[name], self.codings[name])
        return rows

    def stored(self) -> dict[str, Any]:
        learned = {name: part and vars(part) for name, part in vars(self.learned).items()}
        return vars(self) | {"learned": learned}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        learned = stored["learned"] if "normalization" in stored["learned"] else _from_format_1(stored["learned"])
        normalization, shared = learned["normalization"], learned["shared"]
        parts = Learned(normalization and Normalization(**normalization), shared and SharedNoise(**shared))
        contents: dict[str, Any] = stored | {"learned": parts}
        return cls(**contents)


def _from_format_1(learned: dict[str, Any]) -> dict[str, Any]:
    """It had other names for the same things."""
    loading, shared = learned["loading"], learned["shared"]
    if shared:
        shared = {"weights": shared["readers"], "loadings": shared["writers"], "alignment": shared["alignment"]}
    return {"normalization": loading and {"method": "weighted", **loading}, "shared": shared}


def _check_pool(Y: np.ndarray, rows: np.ndarray, expected: np.ndarray) -> None:
    """Refuse QCs by which nearly all features of the samples would move one way."""
    some = spaced(Y.shape[1], 500)
    shifts = Y[:, some][rows] - expected[some]
    levels = medians(shifts)
    levels = levels[np.isfinite(levels)]
    if len(levels) < _FEWEST_ROWS or len(some) < _FEWEST_FEATURES:
        return
    shift = np.median(levels)
    standard_error = 1.25 * levels.std(ddof=1) / np.sqrt(len(levels))
    if abs(shift) > max(_OTHER_POOL, 4 * standard_error):
        raise InputError(
            f"By their QCs, this table's samples would be {2**shift:.2g} times the earlier ones in the typical "
            "feature, so the QCs look like another pool, or another strength of it. Give them with --validate, and "
            "the samples set the scale. If the samples do differ that much, correct both tables together."
        )
