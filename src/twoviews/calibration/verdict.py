"""A calibration's figures as checks and as a table, for the terminal and the report alike."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import bdtr, chdtrc

from twoviews.calibration.figures import ENOUGH
from twoviews.calibration.update import FEWEST_FOR_SLOPE, NONE, UNMENDED
from twoviews.core.errors import listing
from twoviews.core.findings import CAUTION, GOOD, HARM, Check, Findings, Status

SUSPECTS = "Suspect rows and reference values"  # the title of that section of the report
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
_RIVALS = {"pls": "by PLS", "linear": "as exported", "new_batch": "in a new batch", "before": "before the update"}
_NAMED_SUSPECTS = 4
_SURE = 0.01  # the chance of a false alarm
_BEST_PROMISE = 0.95  # a calibration that made no mistake has not shown that it never will


def calibration_findings(targets: dict[str, Any], suspects: list[dict[str, Any]], doubts: list[Check]) -> Findings:
    """`targets` has each one's held-out figures, and `doubts` are what the design leaves open."""
    useful = {name: target for name, target in targets.items() if target["informative"]}
    findings = Findings([_useless(name, target) for name, target in targets.items() if name not in useful])
    if useful:
        headline = "; ".join(_headline(name, target, len(useful) > 1) for name, target in useful.items())
        first = next(iter(useful.values()))
        held_out = "groups" if "groups" in first else "items"
        more = f"These errors are of held-out {held_out}, which neither the fit nor the choice of its settings saw."
        findings.add(Check("error", GOOD, f"{headline}.", more, first[_main_figure(first)[0]]))
    findings.add(*doubts, _suspects(suspects, left_out=True))
    for name, target in useful.items():
        findings.add(_new_batch(name, target), _one_item(name, target))
        findings.add(*_batch_checks(name, target), _few(name, target), _rival(name, target))
    findings.add(_suspects(suspects, left_out=False))
    return findings


def update_findings(targets: dict[str, Any], suspects: list[dict[str, Any]]) -> Findings:
    """`targets` says for each what `update.updated` did, and `suspects` which reference values it left out."""
    findings = Findings()
    for name, done in targets.items():
        before, after, n = short(done["before"]["rmsep"]), short(done["rmsep"]), done["items"]
        if done["adjustment"] == NONE:
            sentence = f"{name} is left as it was: no adjustment clearly lowers its RMSEP of {before} on {n} samples."
            findings.add(Check("update", GOOD, sentence, figure=done["rmsep"]))
            continue
        sentence = f"With a new {done['adjustment']}, the RMSEP of {name} goes from {before} to {after}."
        more = (
            f"Each of the {n} samples is predicted by the adjustment that the others give. The new run is for their "
            "instrument as it is now."
        )
        findings.add(Check("update", GOOD, sentence, more, done["rmsep"]))
    if left_out := _suspects(suspects, left_out=True):
        findings.add(replace(left_out, section=None))
    for name, done in targets.items():
        findings.add(_narrow_update(name, done))
        if done["items"] < ENOUGH:
            sentence = (
                f"So few samples give only a rough error of {name}. The calibration's was {short(done['expected'])}."
            )
            findings.add(Check("few samples", GOOD, sentence, figure=done["items"]))
        if done["rmsep"] > UNMENDED * done["expected"]:
            sentence = (
                f"These samples cannot mend {name}: its RMSEP stays at {short(done['rmsep'])}, where the calibration "
                f"had {short(done['expected'])}."
            )
            more = (
                "Its intervals now have that width. Check the reference values, measure more samples, or calibrate "
                "again with the standards that the calibration's report lists."
            )
            if done["items"] < FEWEST_FOR_SLOPE:
                more += f" A slope is tried only with {FEWEST_FOR_SLOPE} samples."
            findings.add(Check("error after the update", CAUTION, sentence, more, done["rmsep"]))
    return findings


def validation_findings(targets: dict[str, Any], n_rows: int, n_unusual: int) -> Findings:
    """`targets` has each one's figures on new rows, and for a quantity those of `validation.validate`."""
    findings = Findings()
    for name, target in targets.items():
        key, words = _main_figure(target)
        tests = target.get("iso_12099", {})
        failed = [test for test in ("bias", "slope", "sep") if not tests.get(f"{test}_passes", True)]
        measured = f"{words} of {_cell(key, target[key])} on {target['rows']:,} row{'s' * (target['rows'] > 1)}"
        if not tests and _falls_short(target):
            sentence = f"{name} has {measured}, where the calibration had {_cell(key, target['expected'])}."
            more = "Check these samples and their reference values, or calibrate again with such samples."
            findings.add(Check("validation", CAUTION, sentence, more, target[key]))
        elif not failed:
            passed = ", and passes the tests of ISO 12099" if tests else ""
            findings.add(Check("validation", GOOD, f"{name} has {measured}{passed}.", figure=target[key]))
        else:
            named = " and ".join(test.replace("sep", "SEP") for test in failed)
            sentence = f"{name} has {measured}, and fails ISO 12099's test of {named}."
            more = (
                "The errors scatter more than in the calibration. Check the reference values, or calibrate again with "
                "such samples."
                if "sep" in failed
                else "Calibrating on these samples with --like adjusts bias and slope."
            )
            findings.add(Check("validation", CAUTION, sentence, more, target[key]))
        if target.get("r2") is not None and target["r2"] <= 0 and failed:
            findings.add(
                Check("validation's R²", HARM, f"On these rows, {name} is predicted no better than by their mean.")
            )
        if 0 < tests.get("samples", 0) < ENOUGH:
            findings.add(Check("few samples", GOOD, f"ISO 12099 asks for {ENOUGH} samples with a {name}, or more."))
    if n_unusual:
        findings.add(Check("unusual", GOOD, f"{n_unusual:,} of {n_rows:,} rows are flagged.", figure=n_unusual))
    return findings


def about(suspect: dict[str, Any]) -> str:
    return f"has {suspect['target']} {suspect['reason']}" if suspect["target"] else str(suspect["reason"])


def score_rows(name: str, target: dict[str, Any]) -> list[list[str]]:
    """A header, and then a row for each batch and for all, each with its rivals under it."""
    keys = [key for key in _FIGURES if key in target]

    def row(title: str, scores: dict[str, Any]) -> list[str]:
        return [title, *(_cell(key, scores.get(key)) for key in keys)]

    rows = [[name, *(_FIGURES[key] for key in keys)]]
    for batch, scores in [*target.get("batches", {}).items(), ("all rows", target)]:
        rows.append(row(f"{batch} *" if "from_standards" in scores else batch, scores))
        rows += [row(f"\xa0\xa0{title}", scores[key]) for key, title in _RIVALS.items() if scores.get(key)]
    return rows


def validation_rows(name: str, tests: dict[str, Any]) -> list[list[str]]:
    """A header, and a row for each test of `validation.validate`."""
    rows = [[f"{name}, by ISO 12099", "value", "limit", "test"]]
    for key, title, limit in (("bias", "bias", "0 ± {}"), ("slope", "slope", "1 ± {}"), ("sep", "SEP", "at most {}")):
        if key in tests:
            outcome = "passes" if tests[f"{key}_passes"] else "fails"
            rows.append([title, short(tests[key]), limit.format(short(tests[f"{key}_limit"])), outcome])
    return rows


def batch_name(name: str) -> str:
    return f"batch {name}" if name.isdecimal() else name


def short(value: float) -> str:
    """To three significant digits."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}"


def main_error(target: dict[str, Any]) -> str:
    """Such as "an RMSEP of 0.25"."""
    key, words = _main_figure(target)
    return f"{words} of {_cell(key, target[key])}"


def _main_figure(target: dict[str, Any]) -> tuple[str, str]:
    return ("accuracy", "an accuracy") if "accuracy" in target else ("rmsep", "an RMSEP")


def _cell(key: str, value: float | None) -> str:
    if value is None or not np.isfinite(value):
        return ""
    if key in ("rmsep", "bias", "rpd"):
        return short(value)
    if key in ("items", "rows"):
        return f"{value:,}"
    return f"{value:.3f}" if key == "r2" else f"{value:.1%}"


def _falls_short(target: dict[str, Any]) -> bool:
    """Whether new rows are predicted worse than the calibration promised, by more than chance allows."""
    n, expected = target["rows"], target["expected"]
    if not target["classes"]:
        return bool(chdtrc(n, n * (target["rmsep"] / expected) ** 2) < _SURE) if expected else target["rmsep"] > 0
    return bool(bdtr(round(n * target["accuracy"]), n, min(expected, _BEST_PROMISE)) < _SURE)


def _narrow_update(name: str, done: dict[str, Any]) -> Check | None:
    """It is a caution if most of the calibrated range is lost."""
    low, high = np.clip(done["span"], *done["range"])
    share = float((high - low) / np.ptp(done["range"]))
    if share >= 1:
        return None
    low, high = map(short, done["span"])
    sentence = f"These samples vouch for {name} only from {low} to {high}, and other predictions will be flagged."
    more = "Update with samples from both ends of the calibrated range."
    return Check("span of the update", CAUTION if share < 1 / 2 else GOOD, sentence, more, share)


def _useless(name: str, target: dict[str, Any]) -> Check:
    constant = "the commonest class" if target["classes"] else "its mean"
    held_out = "groups" if "groups" in target else "items"
    sentence = (
        f"These data cannot predict {name}: on held-out {held_out} the model is not clearly better than {constant}."
    )
    return Check("no better than a constant", HARM, sentence, figure=target[_main_figure(target)[0]])


def _headline(name: str, target: dict[str, Any], briefly: bool) -> str:
    key, words = _main_figure(target)
    known = {batch: scores[key] for batch, scores in target["batches"].items() if key in scores}
    if not known:
        return f"{name} is predicted with {main_error(target)}"
    if len(known) > (1 if briefly else 3):
        low, high = _cell(key, min(known.values())), _cell(key, max(known.values()))
        return f"{name} is predicted with {main_error(target)} ({low} to {high} by batch)"
    *first, last = (f"{_cell(key, value)} on {batch_name(batch)}" for batch, value in known.items())
    each = f"{', '.join(first)} and {last}" if first else last
    return f"{name} is predicted with {words} of {each}"


def _new_batch(name: str, target: dict[str, Any]) -> Check | None:
    if "new_batch" not in target:
        return None
    scores = target["new_batch"]
    sentence = f"In a batch that the fit has not met, {name} has {main_error(scores)}."
    return Check("error in a new batch", GOOD, sentence, figure=scores[_main_figure(scores)[0]])


def _one_item(name: str, target: dict[str, Any]) -> Check | None:
    rest = target.get("rmsep_without_worst", np.inf)
    if target["items"] < ENOUGH or not rest**2 < target.get("rmsep", 0) ** 2 / 2:
        return None
    sentence = f"One item causes most of the error of {name}: the others have an RMSEP of {short(rest)}."
    return Check("one item's error", GOOD, sentence, figure=rest)


def _batch_checks(name: str, target: dict[str, Any]) -> list[Check]:
    checks = []

    def check(title: str, status: Status, sentence: str, batches: list[str]) -> None:
        if batches:
            checks.append(Check(title, status, f"For {name} on {listing(map(batch_name, batches))}, {sentence}."))

    each = target["batches"].items()
    check(
        "unknown error",
        CAUTION,
        "the error is unknown: no row there has a reference value, so its rows will be flagged",
        [batch for batch, scores in each if not scores["items"]],
    )
    check(
        "no better than a batch's mean",
        CAUTION,
        "the model is no better than that batch's mean",
        [batch for batch, scores in each if scores["items"] >= 5 and scores.get("r2", 1) <= 0],
    )
    check(
        "error from standards",
        GOOD,
        "the error (*) comes from how its standards differ from the main instrument's, and from that one's error",
        [batch for batch, scores in each if "from_standards" in scores],
    )
    check(
        "few items",
        GOOD,
        f"the error rests on under {ENOUGH} items, and the true one may be twice as large",
        [batch for batch, scores in each if 0 < scores["items"] < ENOUGH],
    )
    return checks


def _few(name: str, target: dict[str, Any]) -> Check | None:
    if target["batches"] or target["items"] >= ENOUGH:
        return None
    sentence = f"Only {target['items']} items have a {name}, so its true error may be twice as large."
    return Check("few items", GOOD, sentence, figure=target["items"])


def _rival(name: str, target: dict[str, Any]) -> Check | None:
    if target["classes"]:
        beaten = target["accuracy"] < target["pls"]["accuracy"] - 0.03
    else:
        beaten = target["rmsep"] > 1.1 * target["pls"]["rmsep"]
    return Check("PLS", GOOD, f"For {name}, a tuned PLS did better on the same items.") if beaten else None


def _suspects(suspects: list[dict[str, Any]], left_out: bool) -> Check | None:
    named = list(dict.fromkeys(f"{each['name']} {about(each)}" for each in suspects if each["left_out"] == left_out))
    if not named:
        return None
    opening = "Left out, also of the errors" if left_out else "Suspect, but kept"
    rest = f"; and {len(named) - _NAMED_SUSPECTS:,} more in the report" if len(named) > _NAMED_SUSPECTS else ""
    sentence = f"{opening}: {'; '.join(named[:_NAMED_SUSPECTS])}{rest}."
    return Check("left out" if left_out else "suspects", GOOD, sentence, figure=len(named), section=SUSPECTS)
