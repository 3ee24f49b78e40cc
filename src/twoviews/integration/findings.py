"""The check of a batch correction, as the summary holds it and as the verdict says it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import listing
from twoviews.core.findings import CAUTION, GOOD, Check
from twoviews.integration.check import Population

WELL, ALREADY = 0.8, 0.9  # mixing that is good after a correction, and that needs none
KEPT = 0.7  # of the neighbourhoods
HELD_BACK = 0.5  # of the shifts
MIXING, POPULATIONS = "How the batches mix", "Populations that only some batches hold"  # the report's sections
FURTHER = (
    "If the batches do hold the same things, --strength 3 goes further, and samples that were run in several of them "
    "(--replicates) settle it."
)


def described(population: Population, X: np.ndarray, features: Sequence[str], labels: Any) -> dict[str, Any]:
    """By its most raised features, of which X is a centred sample, and by the label that most of it has."""
    rise = X[population.rows].mean(axis=0)
    classes = pd.Series([] if labels is None else labels[population.rows], dtype=object).value_counts()
    has_majority = len(classes) and classes.iloc[0] > len(population.rows) / 2
    return {
        "share": len(population.rows) / len(X),
        "held_by": population.held_by,
        "lacked_by": population.lacked_by,
        "high_in": [features[j] for j in np.argsort(-rise)[:3] if rise[j] > 0],
        "label": str(classes.index[0]) if has_majority else None,
    }


def checks(found: dict[str, Any]) -> list[Check]:
    """`found` is the summary's "batches"."""
    result = [_unmatched(found)] if found["unmatched"] else []
    if found["mixing"]:
        result.append(_corrected(found) if found["corrected"] else _left_alone(found))
    elif not result:
        sentence = "These data cannot tell the batch from what is protected, so they are left uncorrected."
        more = "Batches are compared only where the protected columns agree, and that leaves none to compare."
        result.append(Check("batches", CAUTION, sentence, more))
    if found["corrected"]:
        result.append(_kept(found["kept"]))
    if found["anchored"]:
        result.append(Check("anchors", GOOD, f"Samples that were run in several batches anchor {found['anchored']}."))
    if found["lone"]:
        result.append(_lone(found["lone"], found["corrected"]))
    return result


def _unmatched(found: dict[str, Any]) -> Check:
    sets = listing((f"({listing(names, 4)})" if len(names) > 1 else names[0] for names in found["unmatched"]), 6)
    if found["corrected"]:
        sentence = "For some batches these data cannot tell the batch from the type, so that difference is left in."
    else:
        sentence = "These data cannot tell the batch from the type, so they are left uncorrected."
    more = f"These batches have no population in common that can be recognised: {sets}. {FURTHER}"
    return Check("comparable", CAUTION, sentence, more)


def _left_alone(found: dict[str, Any]) -> Check:
    least = min(each["before"] for each in found["mixing"].values())
    scores = ", ".join(f"{each['before']:.2f} by {name}" for name, each in found["mixing"].items())
    more = f"Their mixing is {scores}, where 0 is apart and 1 is as by chance."
    if least >= ALREADY:
        return Check("mixing", GOOD, "The batches already mix, so they are left uncorrected.", more, least)
    if not found["strength"]:
        return Check("mixing", GOOD, "The batches are left uncorrected, as --strength 0 asks.", more, least)
    sentence = "The batches differ only along what also varies within them, so they are left uncorrected."
    more += f" They may hold the same populations in other proportions. {FURTHER}"
    return Check("mixing", CAUTION, sentence, more, least)


def _corrected(found: dict[str, Any]) -> Check:
    mixing = found["mixing"]
    least = min(each["after"] for each in mixing.values())
    scores = ", and ".join(
        f"from {each['before']:.2f} to {each['after']:.2f} by {name}" for name, each in mixing.items()
    )
    more = f"Mixing goes {scores}, where 0 is apart and 1 is as by chance. No labels were used."
    if found["held_back"] >= HELD_BACK:
        sentence = "The batches differ mostly along what also varies within them, so the correction holds back."
        more += f" Most of their difference is left in, as it may be one of composition. {FURTHER}"
        return Check("mixing", CAUTION, sentence, more, least)
    if least >= WELL:
        return Check("mixing", GOOD, "The batches are corrected, and mix well.", more, least)
    more += " Batches that hold their populations in different proportions cannot reach 1."
    return Check("mixing", CAUTION, "The batches are corrected, but mix only in part.", more, least)


def _kept(kept: float) -> Check:
    evidence = f"{kept:.0%} as many of each row's neighbours within its batch stay near it as with PCA."
    if kept >= KEPT:
        return Check("kept", GOOD, evidence, figure=kept, section=MIXING)
    sentence = "The batches are corrected, but at a cost: much of each one's own structure has changed."
    return Check("kept", CAUTION, sentence, f"Only {evidence} --strength 0.5 is gentler.", kept, MIXING)


def _lone(populations: list[dict[str, Any]], corrected: bool) -> Check:
    largest = populations[0]
    name = f"mostly {largest['label']}" if largest["label"] else f"high in {listing(largest['high_in'])}"
    which = (
        "one population" if len(populations) == 1 else f"{len(populations)} populations, of which this is the largest"
    )
    sentence = (
        f"Only some batches hold {which} ({name}): it is in {listing(largest['held_by'], 5)}, and hardly or not at all "
        f"in {listing(largest['lacked_by'], 5)}, unless it looks too different there to be recognised."
    )
    more = (
        "Related populations can be drawn together without these scores showing it, so compare the markers of those "
        "that matter with the uncorrected rows."
    )
    return Check("populations", GOOD, sentence, more if corrected else "", section=POPULATIONS)
