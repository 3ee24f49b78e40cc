"""Accuracies with their standard errors, and the verdict on a claim about them.

A claim holds, or does not, if the difference is over two standard errors, and is otherwise unclear. A mean's error is
from the spread between seeds, pooled over the study, and is at least the test set's sampling error. A claim about most
settings needs at least four of them, and holds if over half are helped and the mean gain is clear too. Where the paper
says "relatively stable" or "by a factor of two", the limit in the claim is ours.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

HOLDS, FAILS, UNCLEAR, UNMEASURED = "holds", "does not hold", "unclear", "not measured"
RULE = (
    "Accuracies are in percent, and ± is one standard error. A claim holds, or does not, if the difference is over two "
    "standard errors; otherwise it is unclear. A mean's error is from the spread between seeds, pooled over the study, "
    "and is at least the test set's sampling error. In the claims marked Matched or Public encoders, the sampling "
    "error is instead that of the difference, image by image, and any spread between seeds is added to it."
)
NAMES = {"supervised": "Supervised", "simclr": "SimCLR", "byol": "BYOL", "vicreg": "VICReg"}
NAMES |= {"dino": "DINO", "mae": "MAE", "autoencoder": "Autoencoder"}
UNTRAINED = "untrained"  # the method of a cell with no steps


@dataclass(frozen=True)
class Claim:
    claim: str
    ours: str
    published: str
    verdict: str


@dataclass(frozen=True)
class Estimate:
    """NaN if a cell is missing. Estimates that are combined must come from different runs."""

    value: float
    own: float = 0.0  # the standard error that it shares with no other
    images: Any = 0.0  # each test image's pull on it, if those are paired between estimates

    @property
    def error(self) -> float:
        return math.hypot(self.own, np.std(self.images) / math.sqrt(np.size(self.images)))

    def __bool__(self) -> bool:
        return not math.isnan(self.value)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, math.hypot(self.own, other.own), self.images - other.images)

    def __str__(self) -> str:
        return f"{self.value:.1f} ± {self.error:.1f}" if self else "–"

    def drop_to(self, other: "Estimate") -> "Estimate":
        """In percent of this one."""
        if not self.value:
            return MISSING
        ratio = other.value / self.value
        own, images = math.hypot(other.own, ratio * self.own), ratio * self.images - other.images
        return Estimate(100 * (1 - ratio), 100 * own / self.value, 100 * images / self.value)

    def verdict(self) -> str:
        """On the claim that this is above zero."""
        if not self:
            return UNMEASURED
        return UNCLEAR if abs(self.value) <= 2 * self.error else HOLDS if self.value > 0 else FAILS


MISSING = Estimate(math.nan)


def mean(estimates: Sequence[Estimate]) -> Estimate:
    if not (count := len(estimates)):
        return MISSING
    values, errors, images = zip(*((each.value, each.own, each.images) for each in estimates), strict=True)
    return Estimate(sum(values) / count, math.hypot(*errors) / count, sum(images) / count)


class Accuracies:
    """Means over seeds, by method, corruption, severity and the severity of injecting that same corruption."""

    def __init__(self, results: pd.DataFrame) -> None:
        self._results = scored = results.dropna(subset="accuracy")
        self._runs = dict(list(scored.groupby(["method", "corruption", "severity", "inject"], sort=False)))
        self.known = bool(self._runs)
        self.methods: list[str] = list(scored["method"].unique())
        self.corruptions: list[str] = [name for name in scored["corruption"].unique() if name != "none"]
        self._spread = {score: self._pooled(score) for score in ("accuracy", "accuracy_clean")}

    def runs(self, method: str, corruption: str, severity: int, inject: int = 0) -> pd.DataFrame | None:
        injected = f"{corruption}:{inject}" if inject else "none"
        return self._runs.get((method, corruption if severity else "none", severity, injected))

    def of(self, method: str, corruption: str, severity: int, inject: int = 0, score: str = "accuracy") -> Estimate:
        if (runs := self.runs(method, corruption, severity, inject)) is None:
            return MISSING
        share = runs[score].mean()
        sampling = math.sqrt(share * (1 - share) / runs["test_images"].min())  # all seeds share the test set
        return Estimate(100 * share, 100 * max(self._spread[score] / math.sqrt(len(runs)), sampling))

    def paired(self, method: str, corruption: str, severity: int, inject: int = 0) -> Estimate:
        """As `of`, but the luck of the test images cancels in a difference. The spread between seeds comes on top."""
        runs = self.runs(method, corruption, severity, inject)
        if runs is None or "hits" not in runs or runs["hits"].isna().any():
            return self.of(method, corruption, severity, inject)
        hits = 100 * np.mean([np.array(list(text)) == "1" for text in runs["hits"]], axis=0)
        return Estimate(hits.mean(), 100 * self._spread["accuracy"] / math.sqrt(len(runs)), hits)

    def drop(self, method: str, corruptions: Sequence[str], paired: bool = False) -> Estimate:
        """The mean share of its accuracy that a method loses from severity 1 to 5."""
        of: Any = self.paired if paired else self.of
        return mean([of(method, name, 1).drop_to(of(method, name, 5)) for name in corruptions])

    def among(self, methods: Collection[str]) -> "Accuracies":
        return Accuracies(self._results[self._results["method"].isin(methods)])

    def severities(self, method: str, corruption: str) -> list[int]:
        """Those that were run without injection. 0 is clean."""
        return [severity for severity in range(6) if self.runs(method, corruption, severity) is not None]

    def _pooled(self, score: str) -> float:
        squares = sum(np.var(runs[score].to_numpy()) * len(runs) for runs in self._runs.values())
        return math.sqrt(squares / max(1, sum(len(runs) - 1 for runs in self._runs.values())))
