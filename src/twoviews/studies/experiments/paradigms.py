"""Corruption hurts reconstruction more than joint embedding."""

from collections.abc import Sequence

from twoviews.studies.experiments import figures, matched, published
from twoviews.studies.experiments.claims import NAMES, UNTRAINED, Accuracies, Claim
from twoviews.studies.result import Topic
from twoviews.studies.sweep.cells import Cell

QUESTION = "Does corruption hurt reconstruction more than joint embedding?"
SCALE = f"{published.IMAGENET}, as on the first author's poster"
_MATCHED = {*matched.METHODS, UNTRAINED}


def claims(found: Accuracies) -> list[Claim]:
    listed = _published_claims(_unmatched(found))
    return listed + (matched.claims(found.among(_MATCHED)) if _is_matched(found) else [])


def topics(found: Accuracies, cells: Sequence[Cell]) -> list[Topic]:
    others = _unmatched(found)
    return (_published_topics(others) if others.known else []) + matched.topics(found.among(_MATCHED))


def _is_matched(found: Accuracies) -> bool:
    return set(matched.METHODS) <= set(found.methods)


def _unmatched(found: Accuracies) -> Accuracies:
    return found.among(set(found.methods) - _MATCHED) if _is_matched(found) else found


def _published_claims(found: Accuracies) -> list[Claim]:
    listed = []
    for method in ("byol", "dino"):
        names = _measured(found, ["mae", method])
        mae, other = found.drop("mae", names), found.drop(method, names)
        claim = f"MAE loses a larger share of its accuracy than {NAMES[method]}, from severity 1 to 5"
        text = f"{mae}% against {other}%, under {', '.join(names)}" if mae - other else "–"
        theirs = f"{published.DROP['mae']}% against {published.DROP[method]}%"
        listed.append(Claim(claim, text, theirs, (mae - other).verdict()))
    return listed


def _published_topics(found: Accuracies) -> list[Topic]:
    text = "Each method is trained, probed and tested on images of that severity. Bars are one standard error."
    listed = [Topic("Accuracy as severity rises", text, {"severity": figures.curves(found, SCALE)})]
    methods = [method for method in published.DROP if _measured(found, [method])]
    if methods and (names := _measured(found, methods)):
        drops = {method: (found.drop(method, names), published.DROP[method], "") for method in methods}
        text = (
            f"The share of its accuracy that a method loses from severity 1 to 5, as a mean over {', '.join(names)}. "
            "A severity is much milder on small images than on ImageNet, so compare the order and not the size."
        )
        figure = figures.beside_published({"": drops}, "relative drop (%)", "ImageNet, 500 epochs")
        listed.append(Topic("The relative drop", text, {"drop": figure}))
    return listed


def _measured(found: Accuracies, methods: Sequence[str]) -> list[str]:
    return [name for name in found.corruptions if all(found.drop(method, [name]) for method in methods)]
