"""The figures of a correction's report."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from twoviews.correction.arrays import filled, mean_of, ratio, spread_within
from twoviews.correction.findings import Findings, View
from twoviews.design.coding import as_text
from twoviews.report.hover import name_points
from twoviews.report.page import panel
from twoviews.report.style import GREY, PALETTE, literal

_WIDE = 9.4
_LEGEND = {"fontsize": 8, "frameon": False, "handletextpad": 0.1, "columnspacing": 0.8}
_COLOURS = PALETTE[:-1]  # black is for the QCs


def examples(view: View) -> list[int]:
    moved = np.nan_to_num(ratio(spread_within(view.before - view.after), spread_within(view.before)))
    ranked = np.argsort(-moved * np.isfinite(view.before).mean(axis=0), kind="stable")
    return list(dict.fromkeys(ranked[[0, len(ranked) // 2, len(ranked) * 9 // 10]]))


def along_the_run(view: View, feature: int, raw: bool) -> Figure:
    figure, (x, label) = panel(_WIDE, 2.4), _run(view)
    axes = figure.subplots(1, 2, sharey=True)
    name = literal(view.features["feature"].iloc[feature], 40)
    for ax, values, when in zip(axes, (view.before, view.after), ("before", "after"), strict=True):
        _injections(ax, view, x, values[:, feature])
        ax.set_title(f"{name}, {when}", fontsize=10)
        ax.set_xlabel(label)
    axes[0].set_ylabel("log2 intensity" if raw else "value")
    return figure


def batch_map(view: View, values: np.ndarray, title: str) -> Figure:
    """The components are those of the study rows, with each feature at the same weight."""
    study = view.design.study
    Z = filled((values - mean_of(values, study)) * ratio(1, np.nan_to_num(spread_within(values[study]))))[0]
    Z = np.pad(Z, [(0, 0), (0, 1)])  # so that there are two components
    variances, vectors = np.linalg.eigh(Z[study].T @ Z[study])
    figure, shares = panel(), ratio(variances[::-1], variances.sum())
    ax = figure.add_subplot(title=title, xlabel=f"PC1, {shares[0]:.0%}", ylabel=f"PC2, {shares[1]:.0%}")
    _injections(ax, view, Z @ vectors[:, -1], Z @ vectors[:, -2])
    _legend(ax, view)
    return figure


def distances(view: View) -> Figure:
    figure, (x, label) = panel(_WIDE, 2.6), _run(view)
    ax, y = figure.add_subplot(xlabel=label, ylabel="distance (1 is typical)"), view.rows["distance"].to_numpy()
    _injections(ax, view, x, y)
    suspect = (view.rows["reason"] != "").to_numpy()
    ax.scatter(x[suspect], y[suspect], s=70, facecolors="none", edgecolors="#c00000", linewidths=1)
    _legend(ax, view)
    return figure


def feature_spreads(findings: Findings) -> Figure:
    features, figure = findings.features, panel()
    before, after = features["qc_spread_before"], features["qc_spread_after"]
    ax = figure.add_subplot(xlabel="spread before", ylabel="spread after")
    for flagged, colour, label in ((False, PALETTE[0], "feature"), (True, PALETTE[5], "unreliable")):
        rows = features["unreliable"] == flagged
        ax.scatter(before[rows], after[rows], s=10, linewidths=0, alpha=0.7, color=colour, label=label)
    name_points(ax, before, after, features["feature"])
    top = 1.3 * np.nanquantile([before, after], 0.99) or 1
    ax.plot([0, top], [0, top], color=GREY, linewidth=1)
    ax.set(xlim=(0, top), ylim=(0, top))
    for axis in (ax.xaxis, ax.yaxis) if findings.raw else ():
        axis.set_major_formatter(PercentFormatter(1, decimals=None))
    ax.legend(loc="upper left", **_LEGEND)
    return figure


def variance(findings: Findings) -> Figure:
    columns = pd.DataFrame(findings.variance)
    figure, y = panel(6.4, 1 + 0.4 * len(columns)), np.arange(len(columns))
    ax = figure.add_subplot(xlabel="share of variance")
    for when, offset, colour in (("before", -0.2, GREY), ("after", 0.2, PALETTE[0])):
        bars = ax.barh(y + offset, columns[when], 0.4, color=colour, label=when)
        ax.bar_label(bars, fmt="{:.1%}", fontsize=8, padding=2)
    roles = [f" ({role})" if role not in ("", name) else "" for name, role in columns[["column", "role"]].to_numpy()]
    ax.set_yticks(y, [literal(name) + role for name, role in zip(columns["column"], roles, strict=True)])
    ax.set(ylim=(len(y) - 0.4, -0.6), xlim=(0, 1.18 * max(columns[["before", "after"]].max().max(), 0.01)))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=None))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)
    return figure


def _run(view: View) -> tuple[np.ndarray, str]:
    """The run order, with the batches laid end to end if it starts anew in each, or is not known."""
    design, name = view.design, literal(view.order_name or "")
    if design.order is not None and (not design.terms or len(np.unique(design.order)) > 0.6 * len(design.order)):
        return design.order, name
    by = np.lexsort((np.arange(len(design.role)) if design.order is None else design.order, design.finest))
    return np.argsort(by) + 1, f"rows, by batch{' and ' + name if name else ''}" if design.terms else "row"


def _injections(ax: Axes, view: View, x: np.ndarray, y: np.ndarray) -> None:
    design, size = view.design, float(np.clip(8_000 / len(x), 3, 22))
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~design.qc & ~view.validate))  # so none hides another
    colours = np.array(_COLOURS)[design.finest[rows] % len(_COLOURS)]
    ax.scatter(x[rows], y[rows], size, colours, linewidths=0, alpha=0.7)
    ax.scatter(x[design.qc], y[design.qc], size + 3, "black", linewidths=0)
    ax.scatter(x[view.validate], y[view.validate], size + 12, "white", marker="D", edgecolors="black", linewidths=0.7)
    name_points(ax, x, y, view.rows["sample"])


def _legend(ax: Axes, view: View) -> None:
    design = view.design
    first = np.unique(design.finest, return_index=True)[1]
    columns = [as_text(values)[first] for values in design.batches.values()] or [np.array(["sample"])]
    names = [literal(" / ".join(parts), 16) for parts in zip(*columns, strict=True)]
    entries = [(name, "o", colour) for name, colour in zip(names, _COLOURS, strict=False)]
    entries = entries if len(names) <= len(_COLOURS) else [(f"{len(names)} batches,\nin colours", "o", _COLOURS[0])]
    entries += [("QC", "o", "black")] * bool(design.qc.any()) + [("validation", "D", "white")] * bool(
        view.validate.any()
    )
    marks = [
        ax.plot([], [], shape, color=colour, markersize=5, markeredgecolor="black" if shape == "D" else colour)[0]
        for _, shape, colour in entries
    ]
    ax.legend(marks, [entry[0] for entry in entries], loc="upper left", bbox_to_anchor=(1, 1), **_LEGEND)
