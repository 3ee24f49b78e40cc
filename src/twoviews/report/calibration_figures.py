"""The figures of a calibration's report."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from twoviews.calibration.outcome import Outcome
from twoviews.calibration.standards import Standards
from twoviews.calibration.targets import Target
from twoviews.calibration.verdict import short
from twoviews.report.hover import name_points
from twoviews.report.page import panel
from twoviews.report.scatter import class_legend, scatter_classes
from twoviews.report.style import GREY, PALETTE, literal
from twoviews.tables.axis import axis_of

MOST_POINTS = 2000
FLAGGED = PALETTE[5]
_USUAL_SPECTRA, _SUSPECT_SPECTRA = 60, 6  # drawn at most
_HEAVIEST_FEATURES = 20


def agreement(outcome: Outcome, names: np.ndarray, batches: list[str], as_errors: bool) -> Figure:
    """Held-out predictions, or their errors, against the reference values."""
    figure, name = panel(), literal(outcome.target.name)
    ax = figure.subplots()
    known, batch = np.flatnonzero(outcome.target.known), outcome.rows.batch
    measured = outcome.target.y[:, 0]
    shown = outcome.held_out.scores[:, 0] - measured * as_errors
    of_batches = pd.Series(known).groupby(batch[known])
    rows = of_batches.head(MOST_POINTS // of_batches.ngroups + 1).to_numpy()  # so that a small batch is seen too
    entries = scatter_classes(ax, measured[rows], shown[rows], np.take(batches, batch[rows]), size=14)
    name_points(ax, measured[rows], shown[rows], names[rows])
    if len(entries) > 1 and not as_errors:
        class_legend(ax, entries)
    first = measured[known[0]]
    ax.axline((first, 0 if as_errors else first), slope=0 if as_errors else 1, color=GREY, linewidth=1, zorder=0)
    ax.set(xlabel=f"measured {name}", ylabel="predicted − measured" if as_errors else f"predicted {name}")
    return figure


def calibrated_range(outcome: Outcome) -> Figure:
    """How the reference values fill their range, with one value for each item."""
    figure, target = panel(9.2, 1.9), outcome.target
    ax = figure.subplots()
    values = pd.Series(target.y[:, 0]).groupby(outcome.rows.item).first().dropna()
    ax.hist(values, bins=int(np.clip(len(values) // 3, 10, 60)), color=PALETTE[0], edgecolor="white", linewidth=0.5)
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.set(xlabel=f"measured {literal(target.name)}", ylabel="items")
    return figure


def confusion(target: Target, scores: np.ndarray) -> Figure:
    classes = [literal(text, 14) for text in target.classes or ()]
    counts = target.y[target.known].T @ np.eye(len(classes))[scores[target.known].argmax(axis=1)]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = max(4.6, 0.18 * len(classes))
    figure = panel(side, 0.85 * side)
    ax = figure.subplots()
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(classes) <= 15:
        for i, j in np.argwhere(counts):
            colour = "white" if shares[i, j] > 0.6 else "black"
            ax.text(j, i, f"{counts[i, j]:.0f}", ha="center", va="center", size=8, color=colour)
    ax.set_xticks(range(len(classes)), classes, rotation=90 * (len("".join(classes)) > 30), fontsize=8)
    ax.set_yticks(range(len(classes)), classes, fontsize=8)
    ax.set(xlabel="predicted", ylabel=f"given {literal(target.name)}")
    return figure


def spectra(X: np.ndarray, usual: np.ndarray, suspects: dict[int, str], features: list[str]) -> Figure:
    """The rows at the positions `usual` in grey, and over them the first suspects, each with its name."""
    figure = panel(9.2, 3.4)
    ax = figure.subplots()
    axis = _positions(features)
    ax.plot(axis, X[usual[:_USUAL_SPECTRA]].T, color=GREY, linewidth=0.5, alpha=0.7)
    shown = list(suspects)[:_SUSPECT_SPECTRA]
    lines = [ax.plot(axis, X[row], color=colour, linewidth=1)[0] for row, colour in zip(shown, PALETTE, strict=False)]
    if shown:
        names = [literal(suspects[row]) for row in shown]
        ax.legend(lines, names, fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    # A row in other units would flatten all the rest.
    low, high = X[usual].min(), X[usual].max()
    bottom, top = ax.get_ylim()
    ax.set_ylim(max(bottom, 2 * low - high), min(top, 2 * high - low))
    ax.set(xlabel="position on the axis", ylabel="value")
    return figure


def coefficients(standards: Standards, features: list[str]) -> Figure:
    """Along the axis of a spectrum, or else as bars for the heaviest features."""
    slopes, classes = standards.slopes().T, standards.outcome.target.classes or []
    shown = slice(1, 2) if len(classes) == 2 else slice(len(PALETTE))  # two classes mirror each other
    slopes = slopes[shown]
    figure = panel(9.2, 3.0)
    ax = figure.subplots()
    if standards.rows.spectra:
        axis = _positions(features)
        marks = [ax.plot(axis, row, color=PALETTE[i], linewidth=0.9)[0] for i, row in enumerate(slopes)]
        ax.set(xlabel="position on the axis", ylabel="coefficient")
    else:
        effects = slopes if standards.candidate.pretreatment.standardize else slopes * standards.rows.X.std(axis=0)
        heaviest = np.argsort(-np.abs(effects).max(axis=0))[:_HEAVIEST_FEATURES]
        width = 0.8 / len(effects)
        places = np.arange(len(heaviest)) - 0.4 + width / 2
        marks = [ax.bar(places + i * width, row[heaviest], width, color=PALETTE[i])[0] for i, row in enumerate(effects)]
        names = [literal(features[j], 14) for j in heaviest]
        ax.set_xticks(range(len(heaviest)), names, rotation=45, ha="right", size=8)
        ax.set_ylabel("effect of one standard\ndeviation of a feature")
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    if classes:
        names = [literal(text) for text in classes[shown]]
        ax.legend(marks, names, fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def standards_curve(counts: list[int], errors: np.ndarray, batches: list[str], outcome: Outcome) -> Figure:
    """`errors` are counts × batches."""
    figure = panel()
    ax = figure.subplots()
    shown = np.flatnonzero(np.isfinite(errors[0]))[: len(PALETTE)]
    for b in shown:
        ax.plot(errors[:, b], ":" if b == outcome.errors.home else "o-", color=PALETTE[b % len(PALETTE)], markersize=4)
        name_points(ax, range(len(counts)), errors[:, b], [f"{batches[b]}: {short(each)}" for each in errors[:, b]])
    ax.legend(ax.lines, [literal(batches[b]) for b in shown], fontsize=8, frameon=False)
    ax.set_xticks(range(len(counts)), list(map(str, counts)))
    ax.set(xlabel="standards measured on the other instrument", ylabel=f"RMSEP of {literal(outcome.target.name)}")
    plain_log_axis(ax)
    return figure


def plain_log_axis(ax: Axes) -> None:
    """A logarithmic y axis with ticks such as 0.5, 1 and 2."""
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_locator(NullLocator())


def _positions(features: list[str]) -> np.ndarray:
    axis = axis_of(features)
    return np.arange(1, len(features) + 1) if axis is None else axis
