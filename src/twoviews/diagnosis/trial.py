"""The methods, each at its best α and λ, tried on held-out folds."""

import numpy as np

from twoviews.diagnosis import curves, verdict
from twoviews.diagnosis.verdict import NAMES, Candidate, Evidence, Verdict
from twoviews.linear.held_out import HeldOut
from twoviews.linear.problem import JOINT, PCA, RECONSTRUCTION, Problem
from twoviews.linear.tune import Tuner
from twoviews.linear.views import isotropic

METHODS = (JOINT, RECONSTRUCTION)


class Trial:
    """With fewer than two folds to judge on, there are no curves and no candidates."""

    def __init__(self, problem: Problem, k: int, alignment: float | str, shrinkage: float | str) -> None:
        self.problem, self.k, self.free_alpha = problem, k, alignment == "auto"
        tuner, views = Tuner(problem, k, alignment, shrinkage), problem.views
        self.strengths = {name: tuner(name) for name in METHODS} | {PCA: (0.0, 0.0)}
        self.held_out = tuner.folds if views.gamma.any() and not 0 < views.dof < k else HeldOut(k, k)
        self.thresholds = dict.fromkeys(METHODS, np.inf if problem.views.gamma.any() else 0.0)
        self.curves: dict[str, curves.Curve] = {}
        self.candidates: dict[str, Candidate] = {}
        if len(self.held_out.splits) > 1:
            # Replicates have tuned α already. The floor of a source that is not held out rewards overfitting.
            honest = shrinkage != "auto" or all(source.held_out for source in problem.sources)
            self._trace(follow=self.free_alpha and honest and not problem.views.dof)
            self.candidates = {name: self._candidate(name) for name in NAMES}

    def judge(self, evidence: Evidence) -> Verdict:
        if self.candidates:
            return verdict.judge(self.candidates, self.thresholds, self.k, evidence)
        views = self.problem.views
        return verdict.untested(bool(views.gamma.any()), isotropic(views.theta), self.k, evidence)

    def k_range(self, method: str) -> tuple[int, int] | None:
        return curves.component_range(self.held_out, method, *self.strengths[method]) if self.curves else None

    def explain(self, method: str, k_range: tuple[int, int] | None) -> list[str]:
        """What follows the verdict's own reasons."""
        reasons, (alpha, lam) = [], self.strengths[method]
        if k_range:
            low, high = k_range
            span = f"{low} to {high}" if low < high else str(low)
            more = " or more" if high == self.held_out.most < len(self.problem.views.C) else ""
            reasons += [
                verdict.describe_thresholds(self.thresholds, {name: self.strengths[name][1] for name in METHODS}),
                f"For {NAMES[method]}, a good k is {span}{more}.",
            ]
        if method != PCA:
            reasons.append(
                f"Fitted with alignment α = {verdict.rounded(alpha, 3)} and shrinkage λ = {verdict.rounded(lam, 3)}."
            )
            if self.free_alpha and alpha < self.thresholds[method] < np.inf:
                reasons[-1] += " More alignment would take out more nuisance, but at the cost of signal."
        return reasons + [source.caveat for source in self.problem.sources if source.caveat]

    def _trace(self, follow: bool) -> None:
        """The curves and their thresholds. With `follow`, α rises to twice its threshold."""
        self.curves = {name: curves.trace(self.held_out, name, self.strengths[name][1]) for name in METHODS}
        floor = min(curve.nuisance.mean(axis=1).min() for curve in self.curves.values())
        for name, curve in self.curves.items():
            self.thresholds[name] = curves.threshold(self.held_out, name, curve, floor)
            if follow and self.strengths[name][0] < (alpha := 2 * self.thresholds[name]) < np.inf:
                self.strengths[name] = float(f"{alpha:.2g}"), curve.shrinkage

    def _candidate(self, method: str) -> Candidate:
        scores = self.held_out.scores(method, *self.strengths[method])
        return Candidate(*self.strengths[method], *np.array([(s.nuisance, s.blur, s.kept) for s in scores]).T)
