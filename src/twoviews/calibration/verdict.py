"""A calibration's figures in words and in a table, for the terminal and the report alike."""

from typing import Any

import numpy as np

from twoviews.core.errors import listing

_FIGURES = {
    "items": "items",
    "rows": "rows",
    "rmsep": "RMSEP",
    "bias": "bias",
    "r2": "R²",
    "rpd": "RPD",
    "coverage": "in the interval",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
}


def verdict(found: dict[str, Any], doubts: list[str]) -> dict[str, Any]:
    """`found` holds the targets' figures and the suspects, and `doubts` what the design leaves open."""
    targets, suspects = found["targets"], found["suspects"]
    reasons = ["These errors are of held-out items, which neither the fit nor the choice of its settings saw.", *doubts]
    for name, target in targets.items():
        reasons += _caveats(name, target) if target["informative"] else []
    for left_out, opening in ((True, "Left out, also of the errors"), (False, "Suspect, but kept")):
        if named := list({f"{each['name']} {about(each)}": 0 for each in suspects if each["left_out"] == left_out}):
            more = f"; and {len(named) - 4:,} more in the report" if len(named) > 4 else ""
            reasons.append(f"{opening}: {'; '.join(named[:4])}{more}.")
    return {
        "verdict": " ".join(_headline(name, target, len(targets) > 1) for name, target in targets.items()),
        "reasons": reasons,
    }


def about(suspect: dict[str, Any]) -> str:
    return f"has {suspect['target']} {suspect['reason']}" if suspect["target"] else str(suspect["reason"])


def score_rows(name: str, target: dict[str, Any]) -> list[list[str]]:
    """A header, and then a row for each batch and for all, with that of PLS under it."""
    keys = [key for key in _FIGURES if key in target]
    rows = [[name, *(_FIGURES[key] for key in keys)]]
    for batch, scores in [*target["batches"].items(), ("all rows", target)]:
        rows.append([batch + " *" * ("from_standards" in scores), *(_cell(key, scores.get(key)) for key in keys)])
        if scores.get("pls"):
            rows.append(["\xa0\xa0by PLS", *(_cell(key, scores["pls"].get(key)) for key in keys)])
    return rows


def batch_name(name: str) -> str:
    return f"batch {name}" if name.isdecimal() else name


def short(value: float) -> str:
    """To three significant digits."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}"


def _cell(key: str, value: float | None) -> str:
    if value is None or not np.isfinite(value):
        return ""
    if key in ("rmsep", "bias", "rpd"):
        return short(value)
    return f"{value:,}" if key in ("items", "rows") else f"{value:.3f}" if key == "r2" else f"{value:.1%}"


def _headline(name: str, target: dict[str, Any], briefly: bool) -> str:
    if not target["informative"]:
        constant = "the commonest class" if target["classes"] else "its mean"
        return f"These data cannot predict {name}: on held-out items the model is not clearly better than {constant}."
    key, figure = ("accuracy", "an accuracy") if target["classes"] else ("rmsep", "an RMSEP")
    known = {batch: scores[key] for batch, scores in target["batches"].items() if key in scores}
    if not known:
        return f"{name} is predicted with {figure} of {_cell(key, target[key])}."
    if len(known) > (1 if briefly else 3):
        low, high = (_cell(key, end(known.values())) for end in (min, max))
        return f"{name} is predicted with {figure} of {_cell(key, target[key])} ({low} to {high} by batch)."
    *first, last = (f"{_cell(key, value)} on {batch_name(batch)}" for batch, value in known.items())
    return f"{name} is predicted with {figure} of {', '.join(first)}{' and ' * bool(first)}{last}."


def _caveats(name: str, target: dict[str, Any]) -> list[str]:
    batches, classes, said = target["batches"], target["classes"], []

    def say(sentence: str, which: list[str]) -> None:
        said.extend([f"For {name} on {listing(map(batch_name, which))}, {sentence}."] if which else [])

    say("the error is unknown: no row there has a reference value", [b for b in batches if not batches[b]["items"]])
    say(
        "the error (*) comes from how its standards differ from the main instrument's, and from that one's error",
        [b for b in batches if "from_standards" in batches[b]],
    )
    say(
        "the error rests on under 20 items, and the true one may be twice as large",
        [b for b in batches if 0 < batches[b]["items"] < 20],
    )
    say(
        "the model is no better than that batch's mean",
        [b for b in batches if batches[b]["items"] >= 5 and batches[b].get("r2", 1) <= 0],
    )
    if not batches and target["items"] < 20:
        said.append(f"Only {target['items']} items have a {name}, so its true error may be twice as large.")
    if (
        target["accuracy"] < target["pls"]["accuracy"] - 0.03
        if classes
        else target["rmsep"] > 1.1 * target["pls"]["rmsep"]
    ):
        said.append(f"For {name}, a tuned PLS did better on the same items.")
    return said
