"""Successive halving: train all candidates a little, and the better half twice as far, until two are left.

Every trial follows one learning-rate schedule, as long as the finalists', and is only paused to be scored. So those in
a round have had the same batches at the same rates, nothing is trained twice, and no trial depends on its rivals.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from twoviews.advice.candidates import Candidate
from twoviews.advice.scores import Estimate
from twoviews.core.errors import InputError

Ranking = dict[Candidate, Estimate]  # best first


class Round(NamedTuple):
    entrants: int
    step: int  # at which they are scored


def shortest(count: int, halving: bool = True) -> list[Round]:
    """The rounds for so many candidates, if the first lasts one step. Without halving there is only that one."""
    rounds = [Round(count, 1)]
    while halving and rounds[-1].entrants > 2:
        rounds.append(Round(-(-rounds[-1].entrants // 2), 2 * rounds[-1].step))
    return rounds


def total_steps(rounds: Sequence[Round]) -> int:
    return sum(now.entrants * (now.step - before.step) for before, now in itertools.pairwise([Round(0, 0), *rounds]))


def plan(count: int, steps: int, halving: bool = True) -> list[Round]:
    """The longest rounds that take at most `steps` in all."""
    rounds = shortest(count, halving)
    if steps < (least := total_steps(rounds)):
        raise InputError(f"{count} candidates share --steps, so it must be at least {least}, and is {steps}.")
    return [Round(entrants, step * (steps // least)) for entrants, step in rounds]


def halve(
    candidates: Sequence[Candidate], rounds: Sequence[Round], score: Callable[[Candidate, int], Estimate | None]
) -> list[Ranking]:
    """Each round's ranking by `score(candidate, step)`, which is None if the trial diverged. Ties keep their order."""
    rankings: list[Ranking] = []
    for entrants, step in rounds:
        scores = {candidate: score(candidate, step) for candidate in candidates[:entrants]}
        finite = [(candidate, estimate) for candidate, estimate in scores.items() if estimate is not None]
        if not finite:
            raise InputError(
                f"Every trial had diverged or collapsed by step {step:,}. If the images are not all alike, try a lower "
                "--set lr=X, or --set precision=float32."
            )
        rankings.append(dict(sorted(finite, key=lambda entry: -entry[1].value)))
        candidates = list(rankings[-1])
    return rankings
