"""What a corrected table leaves for later ones: its scale, and the noise that it learned."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, warn
from twoviews.correction.arrays import by_blocks, mean_of, ratio, whitener, within
from twoviews.correction.loading import Loading
from twoviews.correction.pipeline import Learned
from twoviews.correction.shared import SharedNoise
from twoviews.design import Design
from twoviews.design.coding import encode

_FEWEST_ROWS, _FEW_ROWS = 3, 20


@dataclass
class Anchor:
    qc: np.ndarray  # each feature's mean in the QCs
    study: np.ndarray  # and in the study rows
    codings: dict[str, list]  # of each protected column
    means: dict[str, np.ndarray]  # of its encoded columns
    effects: dict[str, np.ndarray]  # columns × features
    learned: Learned

    @classmethod
    def of(cls, Y: np.ndarray, design: Design, learned: Learned) -> Self:
        rows = design.study
        means = {name: design.columns_of(name)[rows].mean(axis=0) for name in design.protected}
        columns = design.protected_columns[rows] - design.protected_columns[rows].mean(axis=0)
        R = whitener(columns)

        def regression(values: np.ndarray) -> np.ndarray:
            deviations, freedom = within(values, np.zeros(len(values), int))
            return R @ R.T @ (columns.T @ deviations) * ratio(len(values), freedom + 1)

        effects = np.split(by_blocks(regression, Y, rows), np.cumsum([len(each) for each in means.values()]))
        named = dict(zip(means, effects, strict=False))
        return cls(mean_of(Y, design.qc), mean_of(Y, rows), design.codings, means, named, learned)

    def for_features(self, places: np.ndarray) -> "Anchor":
        """For a table whose features lie at these places in the earlier one, or at −1 if they are new."""

        def take(values: np.ndarray, new: float = 0) -> np.ndarray:
            return np.where(places >= 0, values[..., places], new)

        loading, shared = self.learned.loading, self.learned.shared
        learned = Learned(
            loading and Loading(take(loading.centre), take(loading.weights)),
            shared and SharedNoise(take(shared.readers.T).T, take(shared.writers), shared.alignment),
        )
        effects = {name: take(values) for name, values in self.effects.items()}
        return Anchor(take(self.qc, np.nan), take(self.study, np.nan), self.codings, self.means, effects, learned)

    def typed(self, protected: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Whole numbers can pass for groups or for a quantity, so each column stays what it was."""
        typed = dict(protected)
        for name in self.codings.keys() & protected:
            if isinstance(self.codings[name][0], float):
                typed[name] = pd.to_numeric(protected[name], errors="coerce").astype(float)
            elif protected[name].dtype.kind == "f":
                typed[name] = np.char.mod("%g", protected[name])
        return typed

    def by_qcs(self, design: Design) -> bool:
        return bool(design.qc.any() and np.isfinite(self.qc).any())

    def check(self, design: Design) -> None:
        """Without QCs on both sides, the scale rests on the study rows being alike."""
        if self.by_qcs(design):
            return
        if (n := self._comparable(design).sum()) < _FEWEST_ROWS:
            raise InputError(
                f"The two tables share no QCs, and {n} comparable study rows cannot show what their batch did. "
                "Give the whole batch, with its QCs, or correct both tables together."
            )
        if n < _FEW_ROWS:
            warn(f"With no QCs in common, the scale rests on the mean of only {n} study rows.")

    def align(self, Y: np.ndarray, design: Design) -> None:
        """Move each feature of a later corrected table on to this scale, in place."""
        rows, expected = self._comparable(design), self.study.copy()
        for name in self._shared_columns(design) if rows.any() else ():
            columns = encode(design.protected[name][rows], self.codings[name])
            expected += (columns.mean(axis=0) - self.means[name]) @ self.effects[name]
        by_qcs = self.qc - mean_of(Y, design.qc)
        Y += np.nan_to_num(np.where(np.isnan(by_qcs), expected - mean_of(Y, rows), by_qcs))

    def _shared_columns(self, design: Design) -> list[str]:
        return [name for name in self.codings if name in design.protected]

    def _comparable(self, design: Design) -> np.ndarray:
        """The study rows of groups that the earlier table had."""
        groups = [name for name in self._shared_columns(design) if design.protected[name].dtype.kind != "f"]
        return np.all([design.study, *(np.isin(design.protected[name], self.codings[name]) for name in groups)], axis=0)

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"learned": {name: part and vars(part) for name, part in vars(self.learned).items()}}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        loading, shared = stored["learned"]["loading"], stored["learned"]["shared"]
        stored = stored | {"learned": Learned(loading and Loading(**loading), shared and SharedNoise(**shared))}
        return cls(**stored)
