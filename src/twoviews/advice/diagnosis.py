"""From images and a budget to advice."""

import math
import time
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from twoviews.advice import halving, verdict
from twoviews.advice.candidates import (
    KINDS,
    Candidate,
    Frozen,
    Names,
    candidates_for,
    encoders_for,
    frozen_for,
    names_in,
    usual_choice,
)
from twoviews.advice.contest import Contest
from twoviews.advice.encoders import Encoders
from twoviews.advice.labels import choose_labels
from twoviews.advice.result import Advice
from twoviews.advice.trials import Trials
from twoviews.core.errors import InputError, near_misses
from twoviews.core.progress import Progress, note, progress
from twoviews.core.summary import describe_run
from twoviews.deep.device import choose_device
from twoviews.deep.sheet import describe_set
from twoviews.deep.training.config import Config, flatten
from twoviews.images.readers import ImageSource

MINUTES = 10.0
MOST_LABELS = 2000
_NOT_SETTINGS = {"method": "--method", "inject": "--noise"}
_NOT_SETTINGS |= dict.fromkeys(("epochs", "steps", "minutes"), "--minutes or --steps")
_OF_TRAINING = {"backbone", "pretrained", "init", "preset"}  # whoever names one has decided to train


def try_candidates(
    images: ImageSource,
    *,
    method: Names = None,
    noise: Names = None,
    encoders: Names = None,
    batch_key: Names = None,
    quick: bool = False,
    minutes: float | None = None,
    steps: int | None = None,
    max_labels: int = MOST_LABELS,
    device: str = "auto",
    progress: Progress = progress,
    note: Callable[[str], None] = note,
    **settings: Any,
) -> Advice:
    """Try frozen public `encoders`, then each `method` in short runs, each with every injection, and say which to use.

    `noise` is what you suspect: "fog" at several strengths, "fog:2" at one, "from:FOLDER", or a list. The budget is
    `minutes` for everything, or `steps` for all trials together. `settings` are those of `train`, for every trial.
    A call that gives `method`, `steps` or a network, and no `encoders`, asks only how to train.
    `quick` tries nothing and answers by a fixed rule, as is done when no labels could rank the candidates.
    """
    began = time.monotonic()
    settings = {name: value for name, value in flatten(settings).items() if value is not None}
    check_settings(settings)
    _check_budget(minutes, steps, max_labels)
    only_training = not encoders and bool(method or steps or any(map(settings.get, _OF_TRAINING)))
    if quick and (only_training or steps or minutes):
        raise InputError("--quick tries nothing, so it takes no budget, method or network. Leave out one or the other.")
    names, place = [] if only_training else encoders_for(encoders), choose_device(device)
    candidates = candidates_for(method or (None if only_training else KINDS), noise, least=1 if names else 2)
    if steps and not only_training:
        halving.plan(len(candidates), steps)  # refuses too few before any work is done
    if batch_key:
        settings["batch_key"] = ",".join(names_in(batch_key))
    source = str(images) if isinstance(images, str | Path) else None

    with torch.random.fork_rng([place.index] if place.type == "cuda" else []):
        trials = Trials(images, candidates, settings, place)
        sheet = {name: settings.get(name) for name in ("metadata", "label", "replicates", "batch_key", "protect")}
        described = describe_set(trials.images, **sheet)
        labels = choose_labels(described, int(max_labels), trials.seed, asked="label" in settings)
        public = Encoders(images, trials.images, names, settings, just_one=quick or not labels)
        for sentence in (labels.census, *public.left_out):
            note(sentence)
        usable = ("replicates",) if labels.confounding else ("replicates", "batch_key")
        columns = tuple(name for name in usable if name in described)
        contest = Contest(source, settings, trials, public, labels, progress, note)
        usual: Candidate | Frozen = candidates[0]
        if public.names:
            usual = usual_choice(public.images.shape, Frozen(public.names[0], None, columns), candidates[0])
        if only_training or (not labels and (steps or minutes)):  # without labels, the scores decide nothing
            contest.race(candidates, steps or contest.steps_within(minutes or MINUTES, began, len(candidates)))
        if only_training:
            content = contest.among_trials()
        elif quick or not labels:
            content = contest.by_rule(usual)
        else:
            note(f"The usual choice for such images is {usual}. --quick stops there; the trials now check it.")
            if public.names:
                contest.try_frozen(frozen_for(public.names, noise, columns), described, minutes or MINUTES, place)
            try:
                contest.try_training(candidates, steps, minutes or MINUTES, began)
            except InputError as error:
                if not contest.finals:
                    raise
                public.left_out.append(f"Training was left out. {error}")
            content = contest.among_all()

    content |= {"seconds": time.monotonic() - began, "source": source, "settings": settings}
    return Advice.of(describe_run("advice", content | {"data": trials.about, "device": place.type}, "torch"))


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
