"""Injecting the data's own kind of noise into the views repairs much of the harm."""

from collections.abc import Sequence

from twoviews.studies.experiments import figures, published
from twoviews.studies.experiments.claims import (
    FAILS,
    HOLDS,
    NAMES,
    UNCLEAR,
    UNMEASURED,
    Accuracies,
    Claim,
    Estimate,
    mean,
)
from twoviews.studies.result import Topic
from twoviews.studies.sweep.cells import Cell

QUESTION = "Does injecting the data's own kind of noise help?"
SCALE = published.CIFAR

_LEAST_SETTINGS = 4  # to speak of most of them
_TEST_SETS = {"accuracy": "corrupted", "accuracy_clean": "clean"}


def claims(found: Accuracies) -> list[Claim]:
    listed = [_headline(found, "simclr", 4), _headline(found, "vicreg", 5)]
    listed += [_mostly(found, method, score) for score, shares in published.HELPED.items() for method in shares]
    return [*listed, _no_gain(found)]


def topics(found: Accuracies, cells: Sequence[Cell]) -> list[Topic]:
    listed = []
    for score, test_set in _TEST_SETS.items():
        text = "Each number is an accuracy. Its colour is its gain over the bottom row, which has no injection."
        if score == "accuracy":
            text += f" Those in brackets are published ({SCALE})."
        else:
            text += " The probe is still fitted on the corrupted images."
        if figure := figures.heat_maps(found, score, f"Accuracy (%) on the {test_set} test set", SCALE):
            listed.append(Topic(f"On the {test_set} test set", text, {f"heat_{test_set}": figure}))
    shares = {
        f"{_TEST_SETS[score]} test set": {
            method: (Estimate(100 * sum(helped) / len(helped)), theirs, f"{sum(helped)} of {len(helped)}")
            for method, theirs in published.HELPED[score].items()
            if (helped := [_helped(setting) for setting in _settings(found, method, score)])
        }
        for score in _TEST_SETS
    }
    text = (
        "The share of corruptions and severities at which some injection beats none. The better of two useless "
        "injections would do so two times in three, so a claim about this share holds only if it is over half and the "
        "mean gain of all injections is clear too. The published grid has 80 settings for SimCLR and 20 for the others."
    )
    if any(shares.values()):
        figure = figures.beside_published(shares, "settings that injection helps (%)", SCALE)
        listed.append(Topic("How often injection helps", text, {"helped": figure}))
    return listed


def _headline(found: Accuracies, method: str, severity: int) -> Claim:
    without, injected = (found.of(method, "fog", severity, inject) for inject in (0, 2))
    gain, theirs = injected - without, [published.ACCURACY[method, "fog", severity, inject] for inject in (0, 2)]
    text = f"{without.value:.1f} to {injected.value:.1f}, a gain of {gain}" if gain else "–"
    claim = f"Injection 2 helps {NAMES[method]} under fog {severity}"
    return Claim(claim, text, f"{theirs[0]} to {theirs[1]}", gain.verdict())


def _mostly(found: Accuracies, method: str, score: str) -> Claim:
    claim = f"Injection helps {NAMES[method]} in most settings, on the {_TEST_SETS[score]} test set"
    theirs, settings = f"{published.HELPED[score][method]:g}%", _settings(found, method, score)
    if not settings:
        return Claim(claim, "–", theirs, UNMEASURED)
    helped, gain = sum(map(_helped, settings)), _mean_gain(settings)
    verdict = HOLDS if helped > len(settings) / 2 else FAILS
    if gain.verdict() != verdict:
        verdict = UNCLEAR
    if len(settings) < _LEAST_SETTINGS:
        verdict = "too few settings"
    return Claim(claim, f"{helped} of {len(settings)}; mean gain {gain}", theirs, verdict)


def _no_gain(found: Accuracies) -> Claim:
    names = [name for name in published.NO_GAIN if _settings(found, "simclr", "accuracy", [name])]
    gain = _mean_gain(_settings(found, "simclr", "accuracy", names))
    claim = f"Injection gains SimCLR less than a point under {' or '.join(names or published.NO_GAIN)}"
    return Claim(claim, f"mean gain {gain}" if gain else "–", "no injection is best", (Estimate(1) - gain).verdict())


Comparison = tuple[Estimate, list[Estimate]]  # the accuracy without injection, and with each


def _settings(found: Accuracies, method: str, score: str, names: Sequence[str] | None = None) -> list[Comparison]:
    settings = []
    for name in found.corruptions if names is None else names:
        for severity in range(1, 6):
            without, *injected = (found.of(method, name, severity, inject, score) for inject in range(6))
            if without and any(injected):
                settings.append((without, [each for each in injected if each]))
    return settings


def _helped(setting: Comparison) -> bool:
    return any(each.value > setting[0].value for each in setting[1])


def _mean_gain(settings: Sequence[Comparison]) -> Estimate:
    return mean([mean(injected) - without for without, injected in settings])
