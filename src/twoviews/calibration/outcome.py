"""What a finished search says of one target: its held-out estimates, its figures and its predictor."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from twoviews.calibration import figures
from twoviews.calibration.candidates import Candidate
from twoviews.calibration.ensemble import Ensemble
from twoviews.calibration.errors import Errors
from twoviews.calibration.linear import LinearModel
from twoviews.calibration.membership import Membership
from twoviews.calibration.model import Predictor
from twoviews.calibration.new_batch import in_new_batches
from twoviews.calibration.rows import Rows
from twoviews.calibration.search import Search
from twoviews.calibration.targets import Target
from twoviews.calibration.uncertainty import Estimates, Uncertainty


@dataclass
class Outcome:
    """On the rows that were used."""

    target: Target
    search: Search
    candidates: list[Candidate]

    @property
    def rows(self) -> Rows:
        return self.search.rows

    @property
    def errors(self) -> Errors:
        return self.search.holdout.errors[0]

    @cached_property
    def held_out(self) -> Estimates:
        """Neither a row's models nor their weights have seen its item."""
        return self._floored(Estimates(*self.search.ours.held_out(), self.search.leader.leverage))

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return Uncertainty.of(self.held_out, self.target.y, self.errors)

    @cached_property
    def new_batch(self) -> tuple[Estimates, np.ndarray] | None:
        """Estimates by fits that lack their rows' batch, and those rows' y."""
        result = in_new_batches(self.search, self.candidates) if self.rows.n_batches > 1 else None
        return None if result is None else (self._floored(result[1]), self.target.y[result[0]])

    @cached_property
    def sharpness(self) -> float:
        if not self.target.classes:
            return 0.0
        return figures.sharpness(self.target.y, self.uncertainty.tempered(self.held_out), self.rows.unit)

    @cached_property
    def predictor(self) -> Predictor:
        target = self.target
        by_batch = self.errors.by_batch(self.held_out.scores[:, None])[:, 0]
        pooled = self.errors.loss(self.held_out.scores[:, None])[0]
        uncertainty = self.uncertainty
        if self.new_batch:
            uncertainty = uncertainty.with_new_batch(*self.new_batch, max(int(np.sum(self.errors.items > 0)), 2))
        return Predictor(
            name=target.name,
            classes=target.classes,
            informative=figures.is_informative(target.y, self.held_out.scores, self.rows.unit),
            ensemble=Ensemble.of(self.search),
            uncertainty=uncertainty,
            linear=LinearModel.of(self.search, self.candidates),
            errors=np.sqrt(np.r_[np.where(np.isnan(by_batch), pooled, by_batch), pooled]),
            items=len(np.unique(self.rows.item[target.known])),
            lowest=float(np.nanmin(target.y)),
            highest=float(np.nanmax(target.y)),
            sharpness=self.sharpness,
            membership=Membership.of(self.rows, target.y) if target.classes else None,
        )

    def described(self, batches: list[str], features: list[str]) -> dict[str, Any]:
        """The held-out figures of all rows and of each batch, beside those of PLS, and what the average is made of."""
        predictor, classes = self.predictor, bool(self.target.classes)
        pls = self.search.pls.held_out()[0]
        described = {
            "classes": predictor.classes,
            "informative": predictor.informative,
            **self._figures(np.ones(len(pls), bool), pls),
            "batches": self._by_batch(batches, pls) if len(batches) > 1 else {},
            "linear": {"linear_in": predictor.linear.linear_in, **predictor.linear.held_out},
            "models": self._models(features),
        }
        if not classes:
            described["range"] = [predictor.lowest, predictor.highest]
            described["rmsep_without_worst"] = self._rmsep_without_worst()
        if self.rows.group is not None:
            described["groups"] = len(np.unique(self.rows.unit[self.target.known]))
        if self.new_batch:
            estimates, y = self.new_batch
            described["new_batch"] = figures.figures(y, estimates.scores, classes)
        return described

    def _rmsep_without_worst(self) -> float:
        """Of all the items but the one that is predicted worst."""
        known = self.target.known
        squares, item = (self.held_out.scores - self.target.y)[known, 0] ** 2, self.rows.item[known]
        return float(np.sqrt(squares[item != np.bincount(item, squares).argmax()].mean()))

    def _floored(self, estimates: Estimates) -> Estimates:
        return replace(estimates, scores=np.maximum(estimates.scores, 0)) if self.search.nonnegative else estimates

    def _figures(self, chosen: np.ndarray, pls: np.ndarray) -> dict[str, Any]:
        y, classes = self.target.y[chosen], bool(self.target.classes)
        return {
            "items": len(np.unique(self.rows.item[chosen & self.target.known])),
            **figures.figures(y, self.held_out.scores[chosen], classes),
            "pls": figures.figures(y, pls[chosen], classes),
        }

    def _by_batch(self, batches: list[str], pls: np.ndarray) -> dict[str, Any]:
        by_batch = {name: self._figures(self.rows.batch == b, pls) for b, name in enumerate(batches)}
        if self.target.classes:
            return by_batch
        rmsep = np.sqrt(self.errors.by_batch(np.stack([self.held_out.scores, pls], axis=1)))
        for b in np.flatnonzero(self.errors.borrowed):
            own = {"items": self.errors.items[b], "from_standards": True, "rmsep": rmsep[b, 0]}
            by_batch[batches[b]] = own | {"pls": {"rmsep": rmsep[b, 1]}}
        return by_batch

    def _models(self, features: list[str]) -> list[dict[str, Any]]:
        """One entry for each setting in the average, the heaviest first."""
        entries = []
        for setting, models in self.search.by_setting().items():
            kernel = setting.kernel
            heaviest = max(models, key=lambda entry: entry[1])[0]
            whole = kernel.stop - kernel.start == len(features)
            entries.append(
                {
                    "pretreatment": self.candidates[kernel.pretreatment].name,
                    "region": None if whole else [features[kernel.start], features[kernel.stop - 1]],
                    "shape": "curved" if kernel.curvature else "straight",
                    "square_root": heaviest.rooted,
                    "alignment": setting.strength.alpha,
                    "other_sources": setting.strength.others,
                    "shrinkage": heaviest.ridge * (kernel.stop - kernel.start) / self.errors.items.max(),
                    "weight": sum(weight for _, weight in models),
                }
            )
        return entries
