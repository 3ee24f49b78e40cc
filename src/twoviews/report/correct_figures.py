"""The figures of a correction's report."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from twoviews.correction.arrays import filled, mean_of, ratio, spread_within
from twoviews.correction.findings import Measurements, View
from twoviews.design import Design
from twoviews.design.coding import as_text
from twoviews.report.hover import name_points
from twoviews.report.page import panel
from twoviews.report.scatter import class_legend, hold_outliers_at_edge, point_size, scatter_classes
from twoviews.report.style import GREY, PALETTE, literal

_WIDE = 9.4
_LEGEND = {"fontsize": 8, "frameon": False, "handletextpad": 0.1, "columnspacing": 0.8}


def examples(view: View) -> list[int]:
    moved = np.nan_to_num(ratio(spread_within(view.before - view.after), spread_within(view.before)))
    ranked = np.argsort(-moved * np.isfinite(view.before).mean(axis=0), kind="stable")
    return list(dict.fromkeys(ranked[[0, len(ranked) // 2, len(ranked) * 9 // 10]]))


def along_the_run(view: View, feature: int, raw: bool) -> Figure:
    figure, (x, label) = panel(_WIDE, 2.4), run_axis(view.design, view.order_name)
    axes = figure.subplots(1, 2, sharey=True)
    name = literal(view.features["feature"].iloc[feature], 40)
    for ax, values, when in zip(axes, (view.before, view.after), ("before", "after"), strict=True):
        _injections(ax, view, x, values[:, feature])
        ax.set_title(f"{name}, {when}", fontsize=10)
        ax.set_xlabel(label)
    axes[0].set_ylabel("log2 intensity" if raw else "value")
    hold_outliers_at_edge(*axes, which="y")
    return figure


def batch_map(view: View, values: np.ndarray, title: str) -> Figure:
    """The components are those of the study rows, with each feature at the same weight."""
    study = view.design.study
    Z = filled((values - mean_of(values, study)) * ratio(1, np.nan_to_num(spread_within(values[study]))))[0]
    Z = np.pad(Z, [(0, 0), (0, 1)])  # so that there are two components
    variances, vectors = np.linalg.eigh(Z[study].T @ Z[study])
    figure, shares = panel(), ratio(variances[::-1], variances.sum())
    ax = figure.add_subplot(title=title, xlabel=f"PC1, {shares[0]:.0%}", ylabel=f"PC2, {shares[1]:.0%}")
    if view.design.blank is not None:
        Z[view.design.blank] = np.nan  # they lie so far off that the samples would be one dot
    class_legend(ax, _injections(ax, view, Z @ vectors[:, -1], Z @ vectors[:, -2]))
    hold_outliers_at_edge(ax)
    return figure


def distances(view: View) -> Figure:
    figure, (x, label) = panel(_WIDE, 2.6), run_axis(view.design, view.order_name)
    ax, y = figure.add_subplot(xlabel=label, ylabel="distance (1 is typical)"), view.rows["distance"].to_numpy()
    class_legend(ax, _injections(ax, view, x, y))
    suspect = (view.rows["reason"] != "").to_numpy()
    ax.scatter(x[suspect], y[suspect], s=70, facecolors="none", edgecolors="#c00000", linewidths=1)
    return figure


def feature_spreads(measured: Measurements) -> Figure:
    features, figure = measured.features, panel()
    before, after = features["qc_spread_before"], features["qc_spread_after"]
    ax = figure.add_subplot(xlabel="spread before", ylabel="spread after")
    for flagged, colour, label in ((False, PALETTE[0], "feature"), (True, PALETTE[5], "unreliable")):
        rows = features["unreliable"] == flagged
        ax.scatter(before[rows], after[rows], s=10, linewidths=0, alpha=0.7, color=colour, label=label)
    name_points(ax, before, after, features["feature"])
    top = 1.3 * np.nanquantile([before, after], 0.99) or 1
    ax.plot([0, top], [0, top], color=GREY, linewidth=1)
    ax.set(xlim=(0, top), ylim=(0, top))
    for axis in (ax.xaxis, ax.yaxis) if measured.raw else ():
        axis.set_major_formatter(PercentFormatter(1, decimals=None))
    ax.legend(loc="upper left", **_LEGEND)
    return figure


def variance(measured: Measurements) -> Figure:
    columns = pd.DataFrame(measured.variance)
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


def run_axis(design: Design, order_name: str | None) -> tuple[np.ndarray, str]:
    """The run order, with the batches laid end to end if it starts anew in each, or is not known."""
    name = literal(order_name or "")
    if design.order is not None and (not design.terms or len(np.unique(design.order)) > 0.6 * len(design.order)):
        return design.order, name
    by = np.lexsort((np.arange(len(design.role)) if design.order is None else design.order, design.finest))
    return np.argsort(by) + 1, f"rows, by batch{' and ' + name if name else ''}" if design.terms else "row"


def _kinds(design: Design) -> list[tuple[str, np.ndarray, dict[str, Any]]]:
    """The rows that are no samples, each kind with its name and its marker."""
    nobody = np.zeros(len(design), bool)
    validation = nobody if design.validation is None else design.validation
    kinds = [
        ("QC", design.qc, {"marker": "o", "color": "black", "linewidths": 0}),
        ("validation", validation, {"marker": "D", "color": "white", "edgecolors": "black", "linewidths": 0.7}),
        ("not fitted", ~design.fitted & ~validation, {"marker": "x", "color": GREY, "linewidths": 1}),
    ]
    return [kind for kind in kinds if kind[1].any()]


def _injections(ax: Axes, view: View, x: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    """Draw the samples by batch, and the other rows by their kind. Gives the entries for a legend."""
    design = view.design
    size = point_size(len(x))
    columns = [as_text(values) for values in design.batches.values()] or [np.full(len(x), "sample")]
    batches = np.array([" / ".join(parts) for parts in zip(*columns, strict=True)])
    entries: dict[str, Any] = scatter_classes(ax, x[design.study], y[design.study], batches[design.study], size)
    for name, rows, marker in _kinds(design):
        entries[name] = ax.scatter(x[rows], y[rows], size + (3 if name == "QC" else 12), **marker)
    name_points(ax, x, y, view.rows["sample"])
    return entries
