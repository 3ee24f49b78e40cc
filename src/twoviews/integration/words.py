"""The check's findings, as the summary holds them and as the verdict says them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import listing
from twoviews.integration.batches import Batches
from twoviews.integration.check import Population, Score

STEPS = ("none", "shift", "1 round", "2 rounds", "3 rounds")
REMEDY = "If the batches do hold the same things, --batches means takes out all that differs between them."


def described(population: Population, X: np.ndarray, features: Sequence[str], labels: Any) -> dict[str, Any]:
    """By its most raised features, of which X is a centred sample, and by the label that most of it has."""
    rise = X[population.rows].mean(axis=0)
    classes = pd.Series([] if labels is None else labels[population.rows], dtype=object).value_counts()
    return {
        "share": len(population.rows) / len(X),
        "held_by": population.held_by,
        "lacked_by": population.lacked_by,
        "high_in": [features[j] for j in np.argsort(-rise)[:3] if rise[j] > 0],
        "label": str(classes.index[0]) if len(classes) and classes.iloc[0] > len(population.rows) / 2 else None,
    }


def unmatched(before: Batches, after: Batches) -> list[list[str]]:
    """The sets of batches that should have been compared with others, but share nothing with them that can be told."""
    sets = pd.DataFrame({"before": before.side, "after": after.side, "name": before.names})
    sets = sets[sets.groupby("before")["after"].transform("nunique") > 1]
    return [list(names) for _, names in sets.groupby("after", sort=False)["name"]]


def steps(scores: list[Score]) -> list[dict[str, Any]]:
    return [{"step": name, **score._asdict()} for name, score in zip(STEPS, scores, strict=False)]


def verdict(check: dict[str, Any]) -> tuple[str, list[str]]:
    scores, apart, reasons = {each["step"]: each for each in check["steps"]}, check["unmatched"], []
    if apart:
        sets = listing((f"({listing(names, 4)})" if len(names) > 1 else names[0] for names in apart), 6)
        reasons.append(f"These batches have no population in common that can be recognised: {sets}. {REMEDY}")
    if not scores and apart:
        return "These data cannot tell the batch from the type, so they are left uncorrected.", reasons
    if not scores:
        reason = "Batches are compared only where the protected columns agree, and that leaves none to compare."
        return "These data cannot tell the batch from what is protected, so they are left uncorrected.", [reason]

    before, after = scores["none"], scores[check["chosen"]]
    if after is before:
        sentence = "The batches already mix, so they are left uncorrected."
        reasons.append(f"Their mixing is {before['mixing']:.2f}, where 0 is apart and 1 is as by chance.")
    else:
        sentence = (
            "The batches are corrected, and mix well."
            if after["mixing"] >= 0.8
            else "The batches are corrected, but mix only in part."
        )
        if after["kept"] < 0.7:
            sentence = "The batches are corrected, but at a cost: much of each one's own structure has changed."
        how = "a shift for each batch" + ("" if after["step"] == "shift" else f", and {after['step']} of local offsets")
        reasons += [
            f"Mixing goes from {before['mixing']:.2f} to {after['mixing']:.2f}, where 0 is apart and 1 is as by "
            f"chance, and {after['kept']:.0%} of each row's neighbours within its batch stay near it.",
            f"That takes a linear map, {how}. No labels were used.",
        ]
    if apart:
        sentence = "For some batches these data cannot tell the batch from the type, so that difference is left in."
    for each in check["lone"][:4]:
        name = f"mostly {each['label']}" if each["label"] else f"high in {listing(each['high_in'])}"
        reasons.append(
            f"Only some batches hold one population ({name}): it is in {listing(each['held_by'], 5)}, and hardly or "
            f"not at all in {listing(each['lacked_by'], 5)}, unless it looks too different there to be recognised."
        )
    if len(check["lone"]) > 4:
        reasons.append(f"The summary lists {len(check['lone']) - 4} more such populations.")
    if check["lone"] and after is not before:
        reasons.append(
            "Where batches hold different populations, related ones can be drawn together without these scores "
            "showing it. Compare the markers of those that matter with the uncorrected rows."
        )
    return sentence, reasons
