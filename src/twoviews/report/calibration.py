"""The report of a calibration."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from twoviews.calibration.fit import Outcome
from twoviews.calibration.spaces import name_of
from twoviews.calibration.standards import Standards
from twoviews.calibration.verdict import about, score_rows, short
from twoviews.core.errors import listing
from twoviews.core.findings import Findings
from twoviews.report.hover import name_points
from twoviews.report.page import Section, panel, render
from twoviews.report.style import GREY, PALETTE, literal
from twoviews.tables.axis import axis_of

_POINTS, _SUSPECTS = 2000, 50  # shown at most
_QUANTITY = (
    "Each row is predicted without its item. RMSEP is the root mean square error, bias the mean error, and RPD the "
    "spread of the reference values over the RMSEP."
)
_CLASSES = "Each row is predicted without its item. Balanced accuracy gives each class the same weight."
_PLS = " PLS has the same rows and pretreatments, up to 15 components, and ten folds."


def calibration_report(
    title: str,
    summary: dict[str, Any],
    outcomes: Sequence[Outcome],
    standards: Sequence[Standards],
    names: np.ndarray,
    batches: list[str],
    features: list[str],
    repeat: list[str],
) -> str:
    sections, curves = [], []
    for outcome, own in zip(outcomes, standards, strict=True):
        name, classes = outcome.target.name, outcome.target.classes
        scores = summary["targets"][name]
        figures = [_confusion(outcome)] if classes else [_agreement(outcome, names, batches, e) for e in (False, True)]
        text = (_CLASSES if classes else _QUANTITY) + _PLS
        sections.append(Section(f"{name}: predicted against measured", text, figures, score_rows(name, scores)))
        text = (
            "The prediction is an average of models, weighted by their errors; these are the heaviest. The figure "
            f"shows the coefficients of the pretreatment with most weight ({name_of(own.pretreatment)}: "
            f"{own.share:.0%}). A curved model counts with its mean slope."
        )
        sections.append(Section(f"{name}: the model", text, [_slopes(own, features, outcome)], _models(scores)))
        if not classes and (curve := own.curve()):
            curves.append(_curve(*curve, batches, outcome))
    sections += [_suspects(summary["suspects"]), _standards(summary["standards"], curves)]
    sections.append(Section("Repeat this run", "With the same data, these give the same result.", code=repeat))
    return render(title, Findings.stored(summary), sections)


def _agreement(outcome: Outcome, names: np.ndarray, batches: list[str], as_errors: bool) -> Figure:
    ax, known, name = panel().subplots(), np.flatnonzero(outcome.target.known), literal(outcome.target.name)
    x, batch = outcome.target.y[:, 0], outcome.search.rows.batch
    y = outcome.predicted[:, 0] - x * as_errors
    present = pd.Series(batch[known]).value_counts().index  # the largest first, so that it hides none
    for b in present:
        rows = known[batch[known] == b]
        rows = rows[:: 1 + len(rows) * len(present) // _POINTS]
        colour = PALETTE[b] if len(batches) <= len(PALETTE) else PALETTE[0]
        ax.scatter(x[rows], y[rows], s=14, color=colour, linewidths=0, alpha=0.8)
        name_points(ax, x[rows], y[rows], names[rows])
    if 1 < len(batches) <= len(PALETTE) and not as_errors:
        ax.legend(ax.collections, [literal(batches[b]) for b in present], fontsize=8, frameon=False, handletextpad=0)
    ax.axline((x[known[0]], 0 if as_errors else x[known[0]]), slope=0 if as_errors else 1, color=GREY, lw=1, zorder=0)
    ax.set(xlabel=f"measured {name}", ylabel="predicted − measured" if as_errors else f"predicted {name}")
    return ax.figure  # type: ignore[return-value]


def _confusion(outcome: Outcome) -> Figure:
    known, classes = outcome.target.known, [literal(text, 14) for text in outcome.target.classes or ()]
    counts = outcome.target.y[known].T @ np.eye(len(classes))[outcome.predicted[known].argmax(axis=1)]
    figure = panel(side := max(4.6, 0.18 * len(classes)), 0.85 * side)
    ax, shares = figure.subplots(), counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for i, j in zip(*counts.nonzero(), strict=True) if len(classes) <= 15 else ():
        ax.text(j, i, f"{counts[i, j]:.0f}", ha="center", va="center", size=8, color="w" if shares[i, j] > 0.6 else "k")
    ax.set_xticks(range(len(classes)), classes, rotation=90 * (len("".join(classes)) > 30), fontsize=8)
    ax.set_yticks(range(len(classes)), classes, fontsize=8)
    ax.set(xlabel="predicted", ylabel=f"given {literal(outcome.target.name)}")
    return figure


def _slopes(own: Standards, features: list[str], outcome: Outcome) -> Figure:
    slopes, classes = own.slopes(), outcome.target.classes
    shown = slopes.T[1:] if len(slopes.T) == 2 else slopes.T[: len(PALETTE)]
    figure = panel(9.2, 3.0)
    ax = figure.subplots()
    if (axis := axis_of(features)) is not None:
        marks = [
            ax.plot(axis, row, color=colour, linewidth=0.9)[0] for row, colour in zip(shown, PALETTE, strict=False)
        ]
        ax.set(xlabel="position on the axis", ylabel="coefficient")
    else:
        shown = shown * (1 if own.pretreatment.standardize else own.rows.X.std(axis=0))
        heaviest, width = np.argsort(-np.abs(shown).max(axis=0))[:20], 0.8 / len(shown)
        places = np.arange(len(heaviest)) - 0.4 + width / 2
        marks = [ax.bar(places + i * width, row[heaviest], width, color=PALETTE[i])[0] for i, row in enumerate(shown)]
        ax.set_xticks(
            range(len(heaviest)), [literal(features[j], 14) for j in heaviest], rotation=45, ha="right", size=8
        )
        ax.set_ylabel("effect of one standard\ndeviation of a feature")
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    if classes:
        texts = [literal(text) for text in (classes[1:] if len(classes) == 2 else classes[: len(shown)])]
        ax.legend(marks, texts, fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _models(scores: dict[str, Any]) -> list[list[str]]:
    rows = [["pretreatment", "shape", "α", "best λ", "weight"]]
    for model in scores["models"][:5]:
        alpha = f"{model['alignment']:g}" + ("" if model["other_sources"] == 1 else ", a tenth without replicates")
        rows.append(
            [model["pretreatment"], model["shape"], alpha, f"{model['shrinkage']:.1g}", f"{model['weight']:.0%}"]
        )
    return rows


def _curve(counts: list[int], errors: np.ndarray, batches: list[str], outcome: Outcome) -> Figure:
    figure, home = panel(), outcome.search.errors[0].home
    ax, shown = figure.subplots(), np.flatnonzero(np.isfinite(errors[0]))[: len(PALETTE)]
    for b in shown:
        ax.plot(errors[:, b], ":" if b == home else "o-", color=PALETTE[b % len(PALETTE)], markersize=4)
        name_points(ax, range(len(counts)), errors[:, b], [f"{batches[b]}: {short(e)}" for e in errors[:, b]])
    ax.legend(ax.lines, [literal(batches[b]) for b in shown], fontsize=8, frameon=False)
    ax.set_xticks(range(len(counts)), list(map(str, counts)))
    ax.set(xlabel="standards measured on the other instrument", ylabel=f"RMSEP of {literal(outcome.target.name)}")
    ax.set_yscale("log")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_locator(NullLocator())
    return figure


def _suspects(suspects: list[dict[str, Any]]) -> Section:
    if not suspects:
        return Section("Suspect rows and reference values", "None was found.")
    text = (
        "Broken rows are left out, and so is a reference value that spoils the others' predictions; "
        "--keep-suspects keeps them. Check the rest: they may only be unusual."
    )
    text += f" These are {_SUSPECTS} of {len(suspects):,}; summary.json has all." if len(suspects) > _SUSPECTS else ""
    first = sorted(suspects, key=lambda each: not each["left_out"])[:_SUSPECTS]
    rows = [[each["name"], each["row"], about(each), "left out" if each["left_out"] else "kept"] for each in first]
    return Section("Suspect rows and reference values", text, table=[["name", "row", "finding", ""], *rows])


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
