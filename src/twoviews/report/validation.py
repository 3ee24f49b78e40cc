"""The report of a calibration on new samples: its figures, the tests of ISO 12099, and control charts."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from twoviews.calibration.targets import Target
from twoviews.calibration.verdict import score_rows, short, validation_rows
from twoviews.core.findings import Findings
from twoviews.report.calibration_figures import FLAGGED, MOST_POINTS, confusion, plain_log_axis
from twoviews.report.hover import name_points
from twoviews.report.page import Section, panel, render
from twoviews.report.style import GREY, PALETTE, literal

_MOST_LISTED = 50
_TESTS = (
    "The bias is the mean of predicted − reference, and SEP the standard deviation of those errors. The slope is that "
    "of the references on the predictions. Each limit is what chance exceeds one time in twenty; that of SEP comes "
    "from the calibration's own error. The chart has the errors in the file's order, and the 95% intervals in grey. A "
    "run of errors on one side is a drift."
)


def validation_report(
    title: str,
    findings: Findings,
    targets: dict[str, Any],
    references: dict[str, Target],
    predicted: pd.DataFrame,
    names: np.ndarray,
    updates: dict[str, Any] | None = None,
) -> str:
    """`targets` has each one's figures, and `predicted` the columns of `predict`. `updates` is what an update did."""
    sections = [_update(name, done) for name, done in (updates or {}).items()]
    when = ", before the update" if updates else ""
    for name, scores in targets.items():
        target = references[name]
        if target.classes:
            given = predicted[f"{name}_predicted"].to_numpy()[:, None] == np.array(target.classes, object)
            figure = confusion(target, given)
        else:
            figure = _agreement(target, predicted, names)
        sections.append(Section(f"{name}: predicted against measured{when}", "", [figure], score_rows(name, scores)))
        if not target.classes:
            tests = validation_rows(name, scores["iso_12099"]) if scores["iso_12099"] else ()
            sections.append(Section(f"{name}: validation{when}", _TESTS, [_residuals(target, predicted, names)], tests))
    sections.append(_distances(predicted, names, when))
    return render(title, findings, sections)


def _update(name: str, done: dict[str, Any]) -> Section:
    text = "The calibration is unchanged."
    if done["adjustment"] != "none":
        text = f"The new prediction is {short(done['offset'])} + {done['slope']:.4g} × the old one."
    return Section(f"{name}: the update", text, table=score_rows(name, done))


def _agreement(target: Target, predicted: pd.DataFrame, names: np.ndarray) -> Figure:
    figure, name = panel(), literal(target.name)
    ax = figure.subplots()
    measured = target.y[:, 0]
    _points(ax, measured, predicted[f"{target.name}_predicted"].to_numpy(), predicted, names)
    ax.axline((np.nanmean(measured),) * 2, slope=1, color=GREY, linewidth=1, zorder=0)
    ax.set(xlabel=f"measured {name}", ylabel=f"predicted {name}")
    return figure


def _residuals(target: Target, predicted: pd.DataFrame, names: np.ndarray) -> Figure:
    figure, ax = _chart("predicted − measured")
    value, low, high = (predicted[f"{target.name}_{end}"].to_numpy() for end in ("predicted", "low", "high"))
    row = np.arange(1, len(value) + 1)
    shown = np.flatnonzero(target.known)
    shown = shown[:: 1 + len(shown) // MOST_POINTS]
    ax.vlines(row[shown], (value - high)[shown], (value - low)[shown], color=GREY, linewidth=1, zorder=0)
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    _points(ax, row, value - target.y[:, 0], predicted, names)
    return figure


def _distances(predicted: pd.DataFrame, names: np.ndarray, when: str) -> Section:
    figure, ax = _chart("distance")
    distances = np.maximum(predicted["distance"].to_numpy(), 0.01)
    _points(ax, np.arange(1, len(distances) + 1), distances, predicted, names)
    ax.axhline(1, color=GREY, linewidth=1, zorder=0)
    plain_log_axis(ax)
    text = "Each row's distance from the calibration, in the file's order. A row above the line is flagged."
    flagged = np.flatnonzero(predicted["unusual"])
    if len(flagged) > _MOST_LISTED:
        text += f" These are the first {_MOST_LISTED} of {len(flagged):,} flagged rows."
    rows = [[names[i], i + 1, short(distances[i]), predicted["reason"].iloc[i]] for i in flagged[:_MOST_LISTED]]
    table = [["name", "row", "distance", "reason"], *rows] if rows else []
    return Section(f"Distance and flags{when}", text, [figure], table)


def _chart(label: str) -> tuple[Figure, Axes]:
    figure = panel(9.2, 2.8)
    ax = figure.subplots()
    ax.set(xlabel="row of the file", ylabel=label)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure, ax


def _points(ax: Axes, x: np.ndarray, y: np.ndarray, predicted: pd.DataFrame, names: np.ndarray) -> None:
    """Flagged rows have a colour and a shape of their own."""
    flagged = predicted["unusual"].to_numpy()
    for chosen, colour, marker, label in ((~flagged, PALETTE[0], "o", None), (flagged, FLAGGED, "^", "flagged")):
        rows = np.flatnonzero(chosen & np.isfinite(x + y))
        rows = rows[:: 1 + len(rows) // MOST_POINTS]
        ax.scatter(x[rows], y[rows], s=18, color=colour, marker=marker, linewidths=0, alpha=0.85, label=label)
        name_points(ax, x[rows], y[rows], names[rows])
        if label and len(rows):
            ax.legend(fontsize=8, handletextpad=0)
