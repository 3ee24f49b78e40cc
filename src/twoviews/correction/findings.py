"""Everything that is measured on a corrected table, and the verdict in the user's words."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import listing
from twoviews.correction.arrays import middle
from twoviews.correction.checks import Gain, Planted
from twoviews.design import Confounding, Design

SHARED_NOISE = "noise that the features share"
_WORSE, _BETTER = 1.05, 0.95  # ratios of the spreads
_LEAST_RECOVERED, _MOST_SPREAD_HITS, _CONFOUNDED = 0.9, 1.5, 0.2


@dataclass
class View:
    """The logarithms of some features, for figures."""

    before: np.ndarray
    after: np.ndarray
    features: pd.DataFrame
    design: Design
    validate: np.ndarray
    rows: pd.DataFrame  # from `suspects`, with each sample's name
    order_name: str | None


@dataclass
class Findings:
    raw: bool
    changed: bool
    sought: list[str]  # the kinds of nuisance that the options let it look for
    features: pd.DataFrame  # from `feature_quality`
    confounding: list[Confounding]
    variance: list[dict[str, Any]]  # for each column of the sheet
    suspects: list[dict[str, Any]]
    qcs_disagree: int  # the features in which they show another trend than the study rows
    qcs_prevail: float
    gains: list[Gain] | None = None  # None if the checks were not run
    planted: Planted | None = None

    def to_dict(self) -> dict[str, Any]:
        numbers = self.features.select_dtypes(float)
        return {
            "gains": [asdict(gain) for gain in self.gains or ()],
            "planted": self.planted and asdict(self.planted),
            "confounding": [asdict(each) for each in self.confounding],
            "medians": {name: middle(column.to_numpy()) for name, column in numbers.items()},
            "unreliable_features": self.features["unreliable"].sum(),
            "variance_explained": self.variance,
            "suspects": self.suspects,
        }

    def spread(self, value: float) -> str:
        return f"{value:.1%}" if self.raw else f"{value:.3g}"

    def harm(self) -> str | None:
        """Why the corrected table should not be trusted, if there is a reason."""
        if self.gains and (gain := max(self.gains, key=_change)) and _change(gain) > _WORSE:
            return f"The correction made the table less precise: the spread of {self._moved(gain)}."
        if (test := self.planted) and test.recovered < _LEAST_RECOVERED:
            return (
                f"The correction shrinks real differences: only {test.recovered:.0%} of a planted effect came back. "
                "Name the groups that you will compare with --protect."
            )
        if test and test.false_hits - test.false_hits_by_chance > _MOST_SPREAD_HITS:
            return (
                f"The correction spreads real differences to other features: {test.false_hits:.1f} false hits, where "
                f"chance gives {test.false_hits_by_chance:.1f}. Name the groups that you will compare with --protect."
            )
        return None

    def verdict(self) -> str:
        if not self.changed:
            return f"No {' or '.join(self.sought)} was found, so the values come back as they were."
        if harm := self.harm():
            return harm
        if self.gains:
            result = "is more precise" if _change(self.gains[0]) < _BETTER else "is about as precise as it was"
            return f"The table {result}: the spread of {self._moved(self.gains[0])}."
        return self._batches() or "The table is corrected, but what it gained in precision is not known."

    def reasons(self) -> list[str]:
        verdict = self.verdict()
        moves = map(self._moved, self.gains or ())
        said: list[str | None] = [f"The spread of {moved}." for moved in moves if moved not in verdict]
        said += [
            self._planted(),
            self._unprotected(),
            *map(_confounded, self.confounding),
            self._batches(),
            self._qcs(),
        ]
        if self.gains is None:
            said.append("The checks on held-out rows and on planted effects were not run.")
        elif not self.gains:
            said.append("There are too few QCs or replicates to hold some out, so the gain in precision is not known.")
        if self.sought == [SHARED_NOISE] and not self.changed:
            said.append("Batches and drift were not looked for: that needs --batch-key or --order.")
        if unreliable := self.features["unreliable"].sum():
            said.append(f"{unreliable:,} of {len(self.features):,} features remain unreliable: see features.csv.")
        if self.suspects:
            names = listing((each["sample"] for each in self.suspects), 4)
            said.append(f"Suspect injections, {len(self.suspects):,} in all, stay in the table: {names}.")
        return [each for each in said if each and each != verdict]

    def _moved(self, gain: Gain) -> str:
        return f"{gain.rows:,} held-out {gain.of} went from {self.spread(gain.before)} to {self.spread(gain.after)}"

    def _batches(self) -> str | None:
        before, after = (middle(self.features[f"batch_r2_{when}"].to_numpy()) for when in ("before", "after"))
        if np.isnan(before):
            return None
        return f"The batches explained {before:.1%} of the typical feature's variance, and now explain {after:.1%}."

    def _unprotected(self) -> str | None:
        """The planted check cannot show this loss, as its halves are random."""
        tied = []
        for each in self.variance if self.changed else ():
            nuisance, share = "the batches", each["with_batches"]
            if each["with_run"] > share + _CONFOUNDED / 2:
                nuisance, share = "the run order", each["with_run"]
            if each["role"] == "" and share > _CONFOUNDED:
                tied.append(f"{each['column']} goes with {nuisance} ({share:.0%} of its variance)")
        if not tied:
            return None
        return (
            f"{'; '.join(tied)}. A real effect of such a column is partly taken out with the nuisance. If it is "
            "biology, name it with --protect."
        )

    def _qcs(self) -> str | None:
        if self.qcs_disagree <= len(self.features) / 4:
            return None
        said = (
            f"In {self.qcs_disagree:,} of {len(self.features):,} features the QCs show another trend than the samples"
        )
        if self.qcs_prevail < 0.25:
            return f"{said}. It looks like a fault of the QCs alone, so the samples were followed."
        return (
            f"{said}, and {self.qcs_prevail:.0%} of the gap was left in the table as biology. If the samples were "
            "run in random order, or the QCs are of other material, give the QCs with --validate in place of --qc."
        )

    def _planted(self) -> str | None:
        if (test := self.planted) is None:
            return None if self.gains is None else "There are too few samples to plant effects and look for them."
        size = f"a {2**test.size:.2g}-fold rise" if self.raw else f"a rise of {test.size:g}"
        said = (
            f"As a check, {size} was planted in {test.features} of the features, for a random half of the samples. "
            f"{test.recovered:.0%} of it came back. A t test found {test.true_hits:.1f} of them "
            f"({test.true_hits_uncorrected:.1f} without the correction), with {test.false_hits:.1f} false hits."
        )
        if test.false_hits > 1:
            said += f" Chance alone gives {test.false_hits_by_chance:.1f} for the same halves."
        if test.unluckiest > 5:
            said += (
                f" The features rise and fall together, so false hits come in bursts: {test.unlucky:.0%} of random "
                f"splits give 4 to {test.unluckiest} at once. No correction can help that without removing biology."
            )
        return said


def _change(gain: Gain) -> float:
    return gain.after / gain.before


def _confounded(each: Confounding) -> str:
    said = f"{each.column} is protected. The batches explain {each.batches:.0%} of it"
    said += "." if each.order is None else f", and the run order {each.order:.0%} of the rest."
    if each.lost_in_batches or each.lost_in_run:
        return f"{said} Only the QCs tell it from the nuisance, so any fault of theirs passes for an effect."
    if max(each.batches, each.order or 0) > _CONFOUNDED:
        return f"{said} A test on the corrected table alone is then too confident: keep the batches in your model."
    return said
