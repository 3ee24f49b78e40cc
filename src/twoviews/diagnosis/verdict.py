"""From the candidates' scores to a choice, and from the choice to plain words."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from twoviews.core.findings import CAUTION, GOOD, Status
from twoviews.linear.keys import RowKeys
from twoviews.linear.nuisance.source import SOURCES
from twoviews.linear.problem import JOINT, PCA, RECONSTRUCTION, Problem

NAMES = {JOINT: "joint embedding", RECONSTRUCTION: "reconstruction", PCA: "PCA"}
TIE = 0.01  # scores closer than this tie, as do those within one standard error, up to HARMLESS
HARMLESS = 0.03  # a choice is confident if, at the 95% level, no other method scores more than this above it
HOPELESS = 0.02  # below this score a method has found nothing
CLEAN = 0.2  # unless its purity is this far above PCA's, which chance does not give on held-out replicates


@dataclass(frozen=True)
class Candidate:
    """A method at its best settings. The scores have one value for each held-out fold."""

    alignment: float
    shrinkage: float
    nuisance: np.ndarray  # its share of the embedding's directions
    blur: np.ndarray  # and of the embedding's variance
    kept: np.ndarray

    @property
    def purity(self) -> np.ndarray:
        return (1 - self.nuisance) * (1 - self.blur)

    @property
    def score(self) -> np.ndarray:
        """Like recall times precision, for the signal."""
        return self.kept * self.purity


@dataclass(frozen=True)
class Evidence:
    """How much there is to hold out."""

    items: int
    units: str  # what they are
    repeats: int = 0  # rows less items

    @classmethod
    def of(cls, problem: Problem, design: RowKeys) -> "Evidence":
        """Items if some are repeated, or else the rows of the source that is measured on most."""
        n, repeats = problem.views.n, problem.views.dof
        counts = {s.units: len(design.number[s.rows(design)]) for s in problem.sources if s.units != "items"}
        if repeats or not counts or "rows" in counts:
            return cls(n - repeats, "items" if repeats else "rows", repeats)
        return cls(*max((count, units) for units, count in counts.items()))

    def scarcity(self, k: int) -> float:
        """Above 1 if items, or their repeats, are so few that folds may agree by luck."""
        return fewest(k) / min(self.items, self.repeats or self.items)

    @property
    def doubt(self) -> str:
        return f"Too few {'replicates' if self.repeats else self.units} to tell"


@dataclass(frozen=True)
class Verdict:
    method: str
    confident: bool
    sentence: str
    reasons: list[str]
    needed: int | None = None  # about how many items would make it confident
    status: Status = GOOD

    def over(self, other: "Verdict", heading: str) -> "Verdict":
        """This one, with the one that it overrules among its reasons."""
        return replace(self, reasons=[*self.reasons, f"{heading}: {other.sentence}", *other.reasons])


def pick(scores: Mapping[str, np.ndarray], thresholds: dict[str, float]) -> tuple[str, bool]:
    """The method, from its scores by fold, and whether the two self-supervised ones tie. PCA wins ties."""

    def beats(one: str, other: str) -> bool:
        lead = scores[one] - scores[other]
        return bool(lead.mean() > np.clip(stats.sem(lead) if len(lead) > 1 else 0, TIE, HARMLESS))

    tie = not (beats(JOINT, RECONSTRUCTION) or beats(RECONSTRUCTION, JOINT))
    better = [method for method in (JOINT, RECONSTRUCTION) if beats(method, PCA)]
    return min(better, key=lambda method: thresholds[method] if tie else -scores[method].mean(), default=PCA), tie


def judge(candidates: dict[str, Candidate], thresholds: dict[str, float], k: int, evidence: Evidence) -> Verdict:
    """Choose without labels."""
    method, tie = pick({name: each.score for name, each in candidates.items()}, thresholds)
    own, pca, other = candidates[method], candidates[PCA], RECONSTRUCTION if method == JOINT else JOINT
    items, units = evidence.items, evidence.units

    folds, shortfall = len(own.score), {}
    for name, rival in candidates.items():
        lead = own.score - rival.score
        error = stats.t.ppf(0.95, folds - 1) * stats.sem(lead)
        if error > lead.mean() + HARMLESS:
            shortfall[name] = (error / max(lead.mean() + HARMLESS, TIE)) ** 2
    if (lack := evidence.scarcity(k)) > 1:
        shortfall = {name: max(lack, shortfall.get(name, 0)) for name in candidates if name != method}

    def figures(of: Candidate) -> str:
        return (
            f"keeps {of.kept.mean():.0%} of the signal, and nuisance makes up {of.nuisance.mean():.0%} of its "
            f"directions and {of.blur.mean():.0%} of its variance"
        )

    sentence = "PCA is enough."
    reasons = [f"On held-out {units}, with k = {k}, {NAMES[method]} {figures(own)}."]
    if method == PCA:
        reasons.append("Neither self-supervised method strikes a clearly better balance.")
    else:
        sentence = f"Use {NAMES[method]}" + (f", which ties with {NAMES[other]}." if tie else ".")
        reasons.append(f"PCA {figures(pca)}.")
        if tie and thresholds[method] < thresholds[other]:
            reasons.append(f"The two methods tie, and {NAMES[method]} is named because it needs less alignment.")
    scores = ", ".join(f"{NAMES[m]} {c.score.mean():.2f} ± {c.score.std(ddof=1):.2f}" for m, c in candidates.items())
    reasons.append(f"Scores from those three figures, with their spread over {folds} folds: {scores}.")
    if lack <= 1 and max(each.score.mean() for each in candidates.values()) < HOPELESS:
        if evidence.repeats and (faint := _by_purity(candidates, thresholds, k)):
            return faint
        remedy = "Check that the ids belong to these rows, that the features are on one scale, and any α or λ given."
        sentence = f"No method finds much signal beside the nuisance, and the result is {NAMES[method]}."
        return Verdict(method, False, sentence, [remedy, *reasons], status=CAUTION)
    if not shortfall:
        return Verdict(method, True, sentence, reasons)

    needed = round_up(items * max(1.5, *shortfall.values()))
    rivals = " or ".join(NAMES[name] for name in shortfall)
    if method != PCA and PCA not in shortfall:
        sentence = f"Use {NAMES[method]}, which beats PCA, though {rivals} may do as well."
        reasons.append(f"{evidence.doubt} the two apart; about {needed:,} {units} would do.")
        return Verdict(method, False, sentence, reasons, needed)
    sentence = f"{evidence.doubt}; about {needed:,} {units} would do, and the best guess is {NAMES[method]}."
    reasons.append(f"{items:,} {units} cannot rule out that {rivals} is better.")
    return Verdict(method, False, sentence, reasons, needed, CAUTION)


def _by_purity(candidates: dict[str, Candidate], thresholds: dict[str, float], k: int) -> Verdict | None:
    """Replicates can agree in an embedding although the signal that it keeps is too faint to measure."""
    method = pick({name: each.purity for name, each in candidates.items()}, thresholds)[0]
    own, pca = candidates[method], candidates[PCA]
    if (own.purity - pca.purity).mean() < CLEAN:
        return None
    reasons = [
        f"On held-out items, with k = {k}, nuisance makes up {own.nuisance.mean():.0%} of the directions of "
        f"{NAMES[method]} and {own.blur.mean():.0%} of its variance. For PCA it makes up {pca.nuisance.mean():.0%} and "
        f"{pca.blur.mean():.0%}.",
        "The signal kept is too small to measure, so only those figures decide. Check the embedding against a label.",
    ]
    sentence = f"Use {NAMES[method]}, though the signal is faint beside the nuisance."
    return Verdict(method, False, sentence, reasons, status=CAUTION)


def judge_by_labels(scores: dict[str, float], metric: str, thresholds: dict[str, float], items: int) -> Verdict:
    method, _ = pick({name: np.array([score]) for name, score in scores.items()}, thresholds)
    share = np.clip(scores[method], 0.05, 0.95)
    error = 1.645 * np.sqrt(share * (1 - share) / items)  # as for a proportion
    confident = all(scores[method] - score + HARMLESS >= error for name, score in scores.items() if name != method)
    listed = ", ".join(f"{NAMES[name]} {score:.3f}" for name, score in scores.items())
    sentence = "PCA is enough" if method == PCA else f"Use {NAMES[method]}"
    reasons = [
        f"The labels were used to choose the method, so its score on them is a little too good. Cross-validated "
        f"{metric}: {listed}."
    ]
    return Verdict(
        method, confident, f"{sentence}, going by the labels" + ("." if confident else ", narrowly."), reasons
    )


def untested(has_nuisance: bool, isotropic: bool, k: int, evidence: Evidence) -> Verdict:
    """The verdict when there is nothing to hold out."""
    *some, last = (source.remedy for source in reversed(SOURCES.values()) if source.remedy)
    sources = f"{', '.join(some).capitalize()}, or {last}"
    remedy = f"{sources} would let twoviews tell signal from nuisance, and improve on it."
    if has_nuisance:
        needed, units = round_up(fewest(k)), "items with replicates" if evidence.repeats else evidence.units
        sentence = f"{evidence.doubt}; about {needed:,} {units} would do, and joint embedding is used."
        reason = f"Too little is left, once some is held out, to test k = {k}. A smaller k needs less."
        return Verdict(JOINT, False, sentence, [reason], needed, CAUTION)
    if isotropic:
        return Verdict(PCA, False, "The result is PCA: nothing tells signal from nuisance.", [remedy])
    reason = "An augmentation says what to ignore, but gives nothing to test the result against."
    return Verdict(
        JOINT, False, "The methods cannot be compared, and the default is joint embedding.", [reason, remedy]
    )


def describe_thresholds(thresholds: dict[str, float], shrinkage: dict[str, float]) -> str:
    def clause(method: str) -> str:
        alpha = thresholds[method]
        when = "never" if np.isinf(alpha) else f"above α ≈ {rounded(alpha)}" if alpha else "with no alignment"
        return f"{NAMES[method]} {when} (at λ = {rounded(shrinkage[method])})"

    return f"The nuisance comes near its floor for {clause(JOINT)}, and for {clause(RECONSTRUCTION)}."


def rounded(value: float, digits: int = 2) -> str:
    return f"{float(f'{value:.{digits}g}'):g}"


def fewest(k: int) -> int:
    return max(30, 5 * k)


def round_up(count: float) -> int:
    step = 10 ** max(1, int(np.log10(count)) - 1)
    return int(np.ceil(count / step)) * step
