"""From the rounds' rankings to the advice in words."""

from collections.abc import Sequence
from dataclasses import dataclass

from twoviews.advice.candidates import Candidate
from twoviews.advice.halving import Ranking, Round
from twoviews.core.errors import listing

SETTLED = 30  # steps before which a trial says more about the random weights than about the candidate
LEAST_LABELS = 20
_ERRORS = 2  # standard errors that make a lead clear

ASK_FOR_LABELS = (
    f"Label about 100 images, and at least {LEAST_LABELS}, with two classes or more and several images of each. Put "
    "them in a subfolder for each class and the rest in one named unlabelled, or give a sheet with --metadata."
)


@dataclass(frozen=True)
class Standing:
    """A candidate in the last round that it finished, beside the overall leader in that round."""

    candidate: Candidate
    step: int
    score: float
    behind: float
    error: float | None  # of `behind`
    score_error: float | None = None

    @property
    def beaten(self) -> bool:
        return self.error is not None and self.behind > _ERRORS * self.error


@dataclass(frozen=True)
class Verdict:
    text: str
    reasons: list[str]
    confident: bool = False


def standings(rankings: Sequence[Ranking], rounds: Sequence[Round]) -> list[Standing]:
    """Best first."""
    leader, found = next(iter(rankings[-1])), dict[Candidate, Standing]()
    for ranking, (_, step) in zip(reversed(rankings), reversed(rounds), strict=True):
        for candidate, estimate in ranking.items():
            behind, error = ranking[leader].lead_over(estimate)
            found.setdefault(candidate, Standing(candidate, step, estimate.value, behind, error, estimate.error))
    return list(found.values())


def unranked() -> Verdict:
    why = "No label-free score has been shown to choose better than never injecting, or always injecting at strength 1."
    return Verdict("No clear winner: the candidates cannot be ranked without labels.", [why, ASK_FOR_LABELS])


def judge(table: Sequence[Standing], score: str, labels: int) -> Verdict:
    leader, *others = table
    if min(standing.step for standing in table) < SETTLED:
        reason = f"Trials of under {SETTLED} steps say little about training. Give more --steps, or fewer candidates."
        return Verdict(f"No clear winner: the trials were too short. The best guess is {leader.candidate}.", [reason])
    if not labels:
        reason = f"It leads on {score}, a score that needs no labels and has no margin of error."
        return Verdict(f"The best guess is {leader.candidate}.", [reason, ASK_FOR_LABELS])

    if leader.score <= _ERRORS * (luck := leader.score_error or 0):  # meaningless labels pass zero half the time
        reason = (
            f"The best score, {leader.score:.3f} ± {luck:.3f}, is not {_ERRORS} standard errors above zero. "
            "The labels may be too few, the trials too short, or the subfolders not classes."
        )
        text = "No clear winner: no trial predicts the labels clearly better than guessing."
        return Verdict(f"{text} The best guess is {leader.candidate}.", [reason])

    close = [standing.candidate for standing in others if not standing.beaten]
    if not close:
        reason = f"On {labels:,} labelled images, it leads every other by over {_ERRORS} standard errors."
        return Verdict(f"Use {leader.candidate}.", [reason], confident=True)
    reasons = [f"{labels:,} labelled images do not tell it from: {listing(close)}. More labels may."]
    injects = bool(leader.candidate.inject)
    opposite = [standing for standing in others if bool(standing.candidate.inject) != injects]
    if opposite and all(standing.beaten for standing in opposite):
        reasons.append(
            "Injection helps: every candidate without it is clearly behind."
            if injects
            else "Injection does not help: every candidate with it is clearly behind."
        )
    return Verdict(f"No clear winner. The best guess is {leader.candidate}.", reasons)
