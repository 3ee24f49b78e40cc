"""From rows and reference values to a calibration, leaving out the rows and the values that would spoil it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from twoviews.calibration import figures
from twoviews.calibration.familiar import Familiar
from twoviews.calibration.model import Calibration, Predictor
from twoviews.calibration.search import Rows, Search, search
from twoviews.calibration.spaces import name_of
from twoviews.calibration.targets import Target
from twoviews.core.progress import progress
from twoviews.tables.preprocess import Preprocess

SUSPECT, GROSS = 4, 8  # an item's error, in robust standard deviations


@dataclass
class Suspect:
    row: int  # in the table
    reason: str
    left_out: bool
    target: str | None = None  # None if the row itself is in doubt


@dataclass
class Outcome:
    """For one target, on the rows that were used."""

    target: Target
    search: Search

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.search.honest()

    @cached_property
    def informative(self) -> bool:
        return figures.is_informative(self.target.y, self.predicted, self.search.rows.design.keys)

    def predictor(self) -> Predictor:
        target, members = self.target, [(*space, each) for space, each in self.search.members().items()]
        sharpness = figures.sharpness(target.y, self.predicted, self.search.rows.design.keys) if target.classes else 0.0
        errors = self.search.errors[0]
        margins = figures.margins(errors, self.predicted)
        return Predictor(target.name, target.classes, self.informative, members, margins, errors.items == 0, sharpness)

    def described(self, batches: list[str], pretreatments: Sequence[Preprocess]) -> dict[str, Any]:
        """The honest figures of all rows and of each batch, beside those of PLS, and what the average is made of."""
        target, rows, errors, pls = self.target, self.search.rows, self.search.errors[0], self.search.honest_pls()

        def of(chosen: np.ndarray) -> dict[str, Any]:
            ours, theirs = (
                figures.figures(target.y[chosen], p[chosen], bool(target.classes)) for p in (self.predicted, pls)
            )
            return {"items": len(np.unique(rows.design.keys[chosen & target.known])), **ours, "pls": theirs}

        each = {name: of(rows.batch == b) for b, name in enumerate(batches)} if len(batches) > 1 else {}
        for b in np.flatnonzero(errors.borrowed) if not target.classes else ():
            ours, theirs = np.sqrt(errors.by_batch(np.stack([self.predicted, pls], axis=1))[b])
            each[batches[b]] = {
                "items": errors.items[b],
                "from_standards": True,
                "rmsep": ours,
                "pls": {"rmsep": theirs},
            }
        models = [
            {
                "pretreatment": name_of(pretreatments[setting.number]),
                "shape": "straight" if setting.width is None else "curved",
                "alignment": setting.alpha,
                "other_sources": setting.others,
                "shrinkage": setting.shrinkages[weights.argmax()],
                "weight": weights.sum(),
            }
            for setting, weights in zip(self.search.settings, self.search.weights(), strict=True)
        ]
        return {
            "classes": target.classes,
            "informative": self.informative,
            **of(np.ones(len(pls), bool)),
            "batches": each,
            "models": sorted(models, key=lambda model: -model["weight"]),
        }

    @cached_property
    def surprises(self) -> np.ndarray:
        """For each row, the least error among its item's rows, in robust standard deviations of its batch's errors."""
        rows, target = self.search.rows, self.target
        if target.classes:
            chance = softmax(self.predictor().sharpness * self.predicted, axis=1)
            sizes = pd.Series(np.sqrt(-2 * np.log(np.maximum((chance * target.y).sum(axis=1), 1e-300)))) * SUSPECT / 2.8
        else:
            sizes = pd.Series(np.abs(self.predicted - target.y)[:, 0])
            usual = np.maximum(sizes.groupby(rows.batch).transform("median"), sizes.median()) / 0.6745
            tail = sizes.quantile(0.9, "lower") / 1.645  # where errors grow with the value, large ones are no surprise
            sizes /= np.maximum(usual, max(tail, 1e-3 * np.nanstd(target.y)))
        return sizes.groupby(rows.design.keys).transform("min").fillna(0).to_numpy()


@dataclass
class Fitted:
    model: Calibration
    outcomes: list[Outcome]
    used: np.ndarray  # positions in the table
    suspects: list[Suspect]


def fit_calibration(
    rows: Rows,
    missing: np.ndarray,
    targets: list[Target],
    pretreatments: list[Preprocess],
    features: list[str],
    batches: list[str],
    keep_suspects: bool,
) -> Fitted:
    """`missing` marks the cells of the rows that were filled in."""
    with progress("Checking the rows"):
        familiar, used, suspects = _screened(rows, missing, keep_suspects)
    if len(used) < len(rows.X):
        rows = replace(rows, X=rows.X[used], design=rows.design[used], batch=rows.batch[used])
    targets = [replace(target, y=target.y[used]) for target in targets]
    for target in targets:
        target.check(rows.design.keys)
    for each in pretreatments:  # a step learns only a reference row, for which a few are enough
        each.fit(rows.X if each.standardize else rows.X[:: 1 + len(rows.X) // 30], features=features)

    outcomes = []
    for outcome in map(Outcome, targets, search(rows, pretreatments, [target.y for target in targets])):
        surprises = outcome.surprises
        gross = surprises > (np.inf if keep_suspects or outcome.target.classes else GROSS)
        kept = _without(outcome, gross, pretreatments) or outcome
        surprising = np.flatnonzero((kept.surprises > SUSPECT) | gross)
        surprising = surprising[np.unique(rows.design.keys[surprising], return_index=True)[1]]
        for row in sorted(surprising.tolist(), key=lambda row: -surprises[row]):
            left_out = not kept.target.known[row]
            suspects.append(Suspect(used[row], _disagreement(outcome, row), left_out, outcome.target.name))
        outcomes.append(kept)
    predictors = [outcome.predictor() for outcome in outcomes]
    return Fitted(
        Calibration(pretreatments, rows.X[rows.landmarks], predictors, familiar, batches), outcomes, used, suspects
    )


def _screened(rows: Rows, missing: np.ndarray, keep: bool) -> tuple[Familiar, np.ndarray, list[Suspect]]:
    """Broken rows are left out, unless they are so many that they are the data. Blanks are not judged."""
    samples = ~rows.design.columns.get("background", np.zeros(len(rows.X), bool))
    given = rows.X, missing, rows.design, rows.batch, rows.spectra
    familiar, judged = Familiar.fit(*given, samples)
    broken = judged.broken & samples
    if keep or broken.sum() > max(1, samples.sum() / 10):
        broken[:] = False
    unusual = sorted(np.flatnonzero(judged.unusual & samples).tolist(), key=lambda row: -judged.excess[row].max())
    suspects = [Suspect(row, judged.fault(row), broken[row]) for row in unusual]
    return Familiar.fit(*given, samples & ~broken)[0] if broken.any() else familiar, np.flatnonzero(~broken), suspects


def _without(outcome: Outcome, gross: np.ndarray, pretreatments: list[Preprocess]) -> Outcome | None:
    """The outcome without these rows' reference values, if they are few and spoil the other items' predictions."""
    rows, target = outcome.search.rows, outcome.target
    n_gross, n = (len(np.unique(rows.design.keys[chosen])) for chosen in (gross, target.known))
    rest = replace(target, y=np.where(gross[:, None], np.nan, target.y))
    if not (0 < n_gross <= max(1, n / 20) and n > 10 and np.nanstd(rest.y)):
        return None
    again = Outcome(rest, search(rows, pretreatments, [rest.y])[0])
    before, after = again.search.errors[0].loss(np.stack([outcome.predicted, again.predicted], axis=1))
    return again if after < 0.75 * before else None


def _disagreement(outcome: Outcome, row: int) -> str:
    given, predicted, classes = outcome.target.y[row], outcome.predicted[row], outcome.target.classes
    if classes:
        return f"given as {classes[given.argmax()]!r} but predicted as {classes[predicted.argmax()]!r}"
    return f"given as {given[0]:.4g} but predicted as {predicted[0]:.4g}"
