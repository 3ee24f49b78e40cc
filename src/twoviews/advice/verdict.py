"""From the rounds' rankings to the advice in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from twoviews.advice.candidates import Candidate, Frozen
from twoviews.advice.halving import Ranking, Round
from twoviews.advice.scores import Estimate
from twoviews.core.errors import listing

SETTLED = 30  # steps before which a trial says more about the random weights than about the candidate
LEAST_LABELS = 20
_ERRORS = 2  # standard errors that make a lead clear
_SLIGHT = 0.5  # and those under which it is ignored

ASK_FOR_LABELS = (
    f"Label about 100 images, and at least {LEAST_LABELS}, with two classes or more and several images of each. Put "
    "them in a subfolder for each class and the rest in one named unlabelled, or give a sheet with --metadata."
)


@dataclass(frozen=True)
class Standing:
    """A candidate in the last round that it finished, beside the overall leader in that round."""

    candidate: Candidate | Frozen
    step: int  # 0 for a frozen encoder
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


def final_standings(finals: Mapping[Candidate | Frozen, Estimate], step: int) -> list[Standing]:
    """Best first, save that a plain frozen encoder which was tried first keeps that place against a slight lead.

    The best of many scores is partly luck, and that candidate is the best single one, and the cheapest to use.
    """
    order, usual = sorted(finals, key=lambda candidate: -finals[candidate].value), next(iter(finals))
    lead, error = finals[order[0]].lead_over(finals[usual])
    if isinstance(usual, Frozen) and lead <= _SLIGHT * (error or 0):
        order.insert(0, order.pop(order.index(usual)))
    table = []
    for one in order:
        estimate, steps = finals[one], step * isinstance(one, Candidate)
        table.append(Standing(one, steps, estimate.value, *finals[order[0]].lead_over(estimate), estimate.error))
    return table


def by_rule(choice: Candidate | Frozen, labelled: bool, confounded: bool) -> Verdict:
    why = (
        "This is a fixed rule, and no result on your images: a frozen public encoder, or training where none can "
        "be used or the images are small and grey."
    )
    if labelled:
        return Verdict(f"The usual choice is {choice}.", [why, "Without --quick, your labels check it."])
    if confounded:
        return Verdict(f"The labels cannot be told from the batches. The usual choice is {choice}.", [why])
    return Verdict(f"No labels can rank the candidates. The usual choice is {choice}.", [why, ASK_FOR_LABELS])


def unranked() -> Verdict:
    why = "No label-free score has been shown to choose better than never injecting, or always injecting at strength 1."
    return Verdict("No clear winner: the candidates cannot be ranked without labels.", [why, ASK_FOR_LABELS])


def not_carrying_over(said: Verdict, best: Candidate | Frozen) -> Verdict:
    """In place of a verdict on which is best, where none is of use in a new batch."""
    why = (
        "In a batch that the classifier never saw, none clearly beats always guessing the commonest class. "
        f"Label some images of each batch. The best guess is {best}."
    )
    return Verdict("No candidate carries over to a new batch.", [why, *said.reasons])


def judge(table: Sequence[Standing], score: str, labels: int, confounded: bool = False) -> Verdict:
    """`confounded` says that the labels go with the batches."""
    leader, *others = table
    if any(0 < standing.step < SETTLED for standing in table):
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

    if not others:
        reason = "It predicts the labels better than guessing, but nothing was left to compare it with."
        return Verdict(f"No clear winner: only {leader.candidate} could be scored.", [reason])
    if confounded:  # features that know only the batch would often seem to win clearly
        reason = "The errors count images and not batches, so they are too small here."
        text = "No clear winner: the labels go with the batches."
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


def judge_finals(table: Sequence[Standing], score: str, labels: int, confounded: bool = False) -> Verdict:
    """`judge`, and what the shortness of the trials means for it."""
    said, trained = judge(table, score, labels, confounded), [standing for standing in table if standing.step]
    if any(standing.behind < 0 for standing in table):
        kept = f"Another scores higher, but by under half a standard error, so {table[0].candidate} stays first."
        said = Verdict(said.text, [*said.reasons, kept])
    if not trained:
        return said
    if table[0].step:
        more = f"The command trains for the trial's {table[0].step:,} steps. Without --steps, `train` takes its own "
        more += "length, and a longer run usually gains."
    else:
        behind = "clearly behind" if all(standing.beaten for standing in trained) else "not clearly behind"
        more = f"Training was {behind} after {trained[0].step:,} steps. That under-rates a long run, "
        more += "whereas a frozen encoder is final. More --minutes show whether training catches up."
    return Verdict(said.text, [*said.reasons, more], said.confident)
