"""The report of a calibration."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from twoviews.calibration.fit import Fitted
from twoviews.calibration.outcome import Outcome
from twoviews.calibration.standards import Standards
from twoviews.calibration.verdict import SUSPECTS, about, score_rows
from twoviews.core.errors import listing
from twoviews.core.findings import Findings
from twoviews.report import calibration_figures as draw
from twoviews.report.page import Section, render

_MOST_SUSPECTS, _MOST_MODELS = 50, 5  # listed
_QUANTITY = (
    "RMSEP is the root mean square error, bias the mean error, and RPD the spread of the reference values over the "
    "RMSEP."
)
_CLASSES = "Balanced accuracy gives each class the same weight."
_RIVALS = (
    "PLS has the same rows and pretreatments, up to 50 components, and ten folds. The exported model is the linear one "
    "that the export command writes."
)


def calibration_report(
    title: str,
    summary: dict[str, Any],
    fitted: Fitted,
    standards: Sequence[Standards],
    X: np.ndarray,
    names: np.ndarray,
    features: list[str],
    repeat: list[str],
) -> str:
    """`X` and `names` are of all the table's rows, and `standards` are for each target."""
    batches = fitted.model.batches
    sections, curves = [], []
    for outcome, own in zip(fitted.outcomes, standards, strict=True):
        scores = summary["targets"][outcome.target.name]
        sections.append(_errors(outcome, scores, names[fitted.used], batches))
        if not outcome.target.classes:
            sections.append(_range(outcome))
            if curve := own.curve():
                curves.append(draw.standards_curve(*curve, batches, outcome))
        sections.append(_model(own, scores, features))
    sections.append(_suspects(summary["suspects"], fitted, X, features))
    sections.append(_standards(summary["standards"], curves))
    sections.append(Section("Repeat this run", "With the same data, these give the same result.", code=repeat))
    return render(title, Findings.stored(summary), sections)


def _errors(outcome: Outcome, scores: dict[str, Any], names: np.ndarray, batches: list[str]) -> Section:
    target = outcome.target
    if target.classes:
        figures = [draw.confusion(target, outcome.held_out.scores)]
    else:
        figures = [draw.agreement(outcome, names, batches, as_errors) for as_errors in (False, True)]
    unit = "item" if outcome.rows.group is None else "group"
    text = f"Each row is predicted without its {unit}. {_CLASSES if target.classes else _QUANTITY} {_RIVALS}"
    if "new_batch" in scores:
        text += " For a new batch, the heaviest models are fitted again without each batch."
    return Section(f"{target.name}: predicted against measured", text, figures, score_rows(target.name, scores))


def _range(outcome: Outcome) -> Section:
    predictor = outcome.predictor
    text = (
        f"The reference values run from {predictor.lowest:.4g} to {predictor.highest:.4g}. A prediction beyond that, "
        "or within one standard error of an end, is flagged. Where there are few items, measure more."
    )
    return Section(f"{predictor.name}: the calibrated range", text, [draw.calibrated_range(outcome)])


def _model(standards: Standards, scores: dict[str, Any], features: list[str]) -> Section:
    text = (
        "The prediction is an average of models, weighted by their errors; these are the heaviest. The figure shows "
        f"the coefficients of the pretreatment with most weight ({standards.candidate.name}: {standards.share:.0%}). A "
        "curved model counts with its mean slope."
    )
    rows = [["pretreatment", "region", "shape", "α", "best λ", "weight"]]
    for model in scores["models"][:_MOST_MODELS]:
        region = " to ".join(model["region"] or ["all"])
        shape = model["shape"] + (", for the square root" if model["square_root"] else "")
        alpha = f"{model['alignment']:g}" + ("" if model["other_sources"] == 1 else ", a tenth without replicates")
        rows.append(
            [model["pretreatment"], region, shape, alpha, f"{model['shrinkage']:.1g}", f"{model['weight']:.0%}"]
        )
    return Section(f"{standards.outcome.target.name}: the model", text, [draw.coefficients(standards, features)], rows)


def _suspects(suspects: list[dict[str, Any]], fitted: Fitted, X: np.ndarray, features: list[str]) -> Section:
    first = sorted(suspects, key=lambda each: not each["left_out"])[:_MOST_SUSPECTS]
    figures = []
    if fitted.outcomes[0].rows.spectra:
        named = {each["row"] - 1: each["name"] for each in first}
        figures.append(draw.spectra(X, fitted.used, named, features))
    if not suspects:
        return Section(SUSPECTS, "None was found.", figures)
    text = (
        "Broken rows are left out, and so is a reference value that its row does not support and that spoils the "
        "others' predictions; --keep-suspects keeps them. Check the rest: they may only be unusual."
    )
    if len(suspects) > _MOST_SUSPECTS:
        text += f" These are {_MOST_SUSPECTS} of {len(suspects):,}; summary.json has all."
    rows = [[each["name"], each["row"], about(each), "left out" if each["left_out"] else "kept"] for each in first]
    return Section(SUSPECTS, text, figures, [["name", "row", "finding", ""], *rows])


def _standards(names: list[str], curves: list[Figure]) -> Section:
    text = (
        f"Measure these samples on it, in this order, and calibrate again with its file: {listing(names, 99)}. "
        "They span the calibration best, and need no reference values. "
    )
    if curves:
        text += (
            "The figure shows how the error on the instruments here falls with the number of their standards, each "
            "predicted without itself, by the models of one pretreatment."
        )
    else:
        text += "With four such standards or more, a quantity's error is drawn here against their number."
    return Section("For a new instrument", text, curves)
