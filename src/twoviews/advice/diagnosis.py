"""From images and a budget to advice."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch

from twoviews.advice import halving, scores, verdict
from twoviews.advice.candidates import Candidate, Names, candidates_for
from twoviews.advice.command import train_command
from twoviews.advice.halving import Ranking, Round
from twoviews.advice.result import Advice
from twoviews.advice.trials import Trial, Trials
from twoviews.core.errors import InputError, listing, near_misses
from twoviews.core.progress import Advance, Progress, note, progress
from twoviews.core.summary import describe_run
from twoviews.deep.device import choose_device
from twoviews.deep.training.config import Config, flatten
from twoviews.images.readers import ImageSource

MINUTES = 10.0
MOST_LABELS = 2000
_MOST_EPOCHS = 200  # of a finalist, however many minutes there are
_NOT_SETTINGS = {"method": "--method", "inject": "--noise"}
_NOT_SETTINGS |= dict.fromkeys(("epochs", "steps", "minutes"), "--minutes or --steps")


def try_candidates(
    images: ImageSource,
    *,
    method: Names = None,
    noise: Names = None,
    minutes: float | None = None,
    steps: int | None = None,
    max_labels: int = MOST_LABELS,
    device: str = "auto",
    progress: Progress = progress,
    note: Callable[[str], None] = note,
    **settings: Any,
) -> Advice:
    """Try each method with each injection in short runs, and say which to train with.

    `noise` is what you suspect: "fog" at several strengths, "fog:2" at one, "from:FOLDER", or a list. The budget is
    `minutes` or `steps`, for all trials together. `settings` are those of `train`, and hold for every trial.
    """
    began = time.monotonic()
    settings = {name: value for name, value in flatten(settings).items() if value is not None}
    check_settings(settings)
    _check_budget(minutes, steps, max_labels)
    candidates, place = candidates_for(method, noise), choose_device(device)

    with torch.random.fork_rng([place.index] if place.type == "cuda" else []):
        trials = Trials(images, candidates, settings, place)
        labelled = _labelled(trials, max_labels, asked="label" in settings)
        note(census := _census(trials, labelled if len(labelled) else trials.labelled(int(max_labels))))
        score = scores.WITH_LABELS if len(labelled) else scores.WITHOUT_LABELS
        if steps is None:
            shortest = halving.shortest(len(candidates), halving=bool(score))
            steps = _steps_within(minutes or MINUTES, began, shortest, trials, labelled)
        rounds = halving.plan(len(candidates), steps, halving=bool(score))
        steps = halving.total_steps(rounds)
        if not score:
            note(f"There are too few labels to rank by, so the trials will only be scored. {verdict.ASK_FOR_LABELS}")
        stages = ", ".join(f"{entrants} to step {step:,}" for entrants, step in rounds)
        note(f"Trying {len(candidates)} candidates on {place}: {stages}. --steps {steps} repeats this.")
        with progress("Trials", steps) as advance:
            rankings, records = _race(trials, candidates, rounds, labelled, score, advance, note)

    failed = [Candidate(row["method"], row["inject"]) for row in records if row["scores"] is None]
    table = [row for row in verdict.standings(rankings, rounds) if row.candidate not in failed] if score else []
    said = verdict.judge(table, score, len(labelled)) if score else verdict.unranked()
    best, source = table[0].candidate if table else None, str(images) if isinstance(images, str | Path) else None
    content = {
        "verdict": said.text,
        "reasons": [*said.reasons, census] + [f"These diverged or collapsed: {listing(failed)}."] * bool(failed),
        "confident": said.confident,
        "method": best.method if best else None,
        "inject": best.inject if best else None,
        "command": train_command(source, best, settings) if best else None,
        "ranked_by": score,
        "labels": len(labelled),
        "ranking": [
            row.candidate._asdict() | {name: getattr(row, name) for name in ("step", "score", "behind", "error")}
            for row in table
        ],
        "trials": records,
        "rounds": [stage._asdict() for stage in rounds],
        "steps": steps,
        "seconds": time.monotonic() - began,
        "source": source,
        "settings": settings,
        "data": trials.about,
        "device": place.type,
    }
    return Advice.of(describe_run("advice", content, "torch"))


def check_settings(settings: dict[str, Any]) -> None:
    """Refuse flat names that are not `train`'s settings, and those that the trials decide."""
    known = [field.name for field in fields(Config)]
    for name in settings:
        if name in _NOT_SETTINGS:
            raise InputError(f"The trials set {name} themselves. Use {_NOT_SETTINGS[name]}.")
        if name.partition(".")[0] not in known:
            raise InputError(f"There is no setting {name!r}. {near_misses(name, known)}")


def _check_budget(minutes: float | None, steps: int | None, max_labels: int) -> None:
    if minutes is not None and steps is not None:
        raise InputError("Give --minutes or --steps, not both.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"--minutes must be a number above zero, and is {minutes}.")
    if steps is not None and (type(steps) is not int or steps < 1):
        raise InputError(f"--steps must be a whole number above zero, and is {steps!r}.")
    if max_labels not in (0, *range(verdict.LEAST_LABELS, MOST_LABELS + 1)):
        raise InputError(f"--max-labels is 0, or from {verdict.LEAST_LABELS} to {MOST_LABELS}, not {max_labels}.")


def _labelled(trials: Trials, most: int, asked: bool) -> np.ndarray:
    """The images that rank the candidates, or none if they are too few. A class of one image cannot be predicted."""
    rows = trials.labelled(int(most))
    counts = np.bincount(trials.labels[rows])
    shared = counts[counts > 1]
    if len(shared) > 1 and shared.sum() >= verdict.LEAST_LABELS:
        return rows
    if asked and most:
        found = f"{len(rows):,} labelled items in {np.count_nonzero(counts):,} classes"
        raise InputError(f"--label gives {found}, which cannot rank the candidates. {verdict.ASK_FOR_LABELS}")
    return rows[:0]


def _census(trials: Trials, rows: np.ndarray) -> str:
    """So that a folder which is no class, such as one of dark frames, is noticed."""
    counts = [f"{trials.classes[label]} ({count:,})" for label, count in Counter(trials.labels[rows]).most_common()]
    return f"Labelled items by class: {listing(counts, 12) if counts else 'none'}."


def _steps_within(minutes: float, began: float, shortest: Sequence[Round], trials: Trials, labelled: np.ndarray) -> int:
    """Turn minutes into steps. After this, nothing depends on the clock."""
    a_step, a_measurement = trials.timings(labelled)
    fixed = time.monotonic() - began + a_measurement * sum(stage.entrants for stage in shortest)
    unit = halving.total_steps(shortest)
    first = int((60 * minutes - fixed) / (a_step * unit))
    if first < verdict.SETTLED:
        needed = math.ceil(1.2 * (fixed + verdict.SETTLED * unit * a_step) / 60)
        raise InputError(
            f"{minutes:g} minutes are too few to try {shortest[0].entrants} candidates here. Give --minutes {needed} "
            "or more, fewer candidates, or a smaller --size."
        )
    return unit * min(first, max(verdict.SETTLED, _MOST_EPOCHS * trials.per_epoch // shortest[-1].step))


def _race(
    trials: Trials,
    candidates: Sequence[Candidate],
    rounds: Sequence[Round],
    labelled: np.ndarray,
    score: str | None,
    advance: Advance,
    note: Callable[[str], None],
) -> tuple[list[Ranking], list[dict[str, Any]]]:
    """The rankings, and every score of every trial in every round."""
    running: dict[Candidate, Trial] = {}
    records: list[dict[str, Any]] = []

    def scored(candidate: Candidate, step: int) -> scores.Estimate | None:
        if candidate not in running:
            running[candidate] = trials.start(candidate, rounds[-1].step)
        running[candidate].train_until(step, advance)
        records.append(candidate._asdict() | {"step": step, "scores": None})
        if (measured := trials.measure(running[candidate], labelled)) is None:
            note(f"step {step:,}: {candidate} diverged or collapsed")
            return None
        found = scores.label_scores(measured.coordinates, trials.labels[labelled]) if len(labelled) else {}
        found |= {name: scores.Estimate(value) for name, value in measured.label_free.items()}
        records[-1]["scores"] = {name: estimate.value for name, estimate in found.items()}
        note(f"step {step:,}: {candidate}" + (f", {score} {found[score].value:.3f}" if score else ""))
        return found[score] if score else scores.Estimate(0.0)

    return halving.halve(candidates, rounds, scored), records
