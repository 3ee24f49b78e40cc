"""The figures of a comparison's report."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from twoviews.comparison.made_up import MadeUp
from twoviews.comparison.statistics import RATE
from twoviews.comparison.view import View
from twoviews.report.hover import name_points
from twoviews.report.page import panel
from twoviews.report.scatter import hold_outliers_at_edge
from twoviews.report.style import GREY, PALETTE, literal

_LEGEND = {"fontsize": 8, "frameon": False, "handletextpad": 0.3}
_UP, _DOWN = PALETTE[5], PALETTE[0]
_COLOURS = PALETTE[:-1]  # black is for the QCs
_MOST_NAMED = 1_000  # points of a volcano
_BINS = np.linspace(0, 1, 21)


def volcano(rows: pd.DataFrame, label: str, most_named: int = _MOST_NAMED, wide: bool = False) -> Figure:
    """Of the results of one contrast."""
    figure = panel(6.4, 4) if wide else panel()
    title = literal(rows["contrast"].iloc[0], 48)
    ax = figure.add_subplot(xlabel=label, ylabel="−log10 p")
    ax.set_title(title, fontsize=10)
    rows = rows.dropna(subset="p").sort_values("p")
    x, y = rows["effect"].to_numpy(), -np.log10(rows["p"].to_numpy().clip(1e-300))
    hit, marked = (rows["q"] < RATE).to_numpy(), rows["unreliable"].to_numpy(bool)
    colours = np.select([hit & (x > 0), hit], [_UP, _DOWN], GREY)
    size = float(np.clip(8_000 / max(len(x), 1), 6, 22))
    ax.scatter(x[~marked], y[~marked], size, colours[~marked], linewidths=0, alpha=0.8)
    ax.scatter(x[marked], y[marked], size, "none", edgecolors=colours[marked], linewidths=0.7)
    if hit.any():
        ax.axhline(-np.log10(RATE * hit.mean()), color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    reach = 1.08 * np.abs(x).max(initial=1e-9)
    ax.set(xlim=(-reach, reach), ylim=(0, None))
    ax.locator_params(axis="x", nbins=6)
    name_points(ax, x[:most_named], y[:most_named], rows["feature"][:most_named])
    return figure


def p_histogram(p: np.ndarray, made_up: MadeUp | None) -> Figure:
    """The real groups' p-values as bars, and those of the made-up groups, scaled to as many, as a line."""
    figure, p = panel(6.4, 3.2), p[np.isfinite(p)]
    ax = figure.add_subplot(xlabel="p", ylabel="features", xlim=(0, 1))
    ax.stairs(np.histogram(p, _BINS)[0], _BINS, fill=True, color=PALETTE[4], label="your groups")
    ax.axhline(len(p) / (len(_BINS) - 1), color="black", linewidth=0.8, linestyle="--", label="chance")
    if made_up is not None:
        counts = np.histogram(made_up.p[np.isfinite(made_up.p)], _BINS)[0]
        scaled = counts * len(p) / counts.sum()
        ax.stairs(scaled, _BINS, baseline=None, color=_UP, linewidth=1.6, label="made-up groups")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), **_LEGEND)
    return figure


def top_feature(view: View, place: int) -> Figure:
    """One of `view.top`: corrected and by group on the left, and as it was measured along the run on the right."""
    figure, row = panel(9.4, 2.6), view.top.iloc[place]
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[2, 3])
    _by_group(left, view, view.corrected[:, place])
    _along_the_run(right, view, view.measured[:, place])
    left.set_title(f"{literal(row['feature'], 32)}, q = {row['q']:.2g}", fontsize=10)
    left.set_ylabel("log2 intensity" if view.raw else "value")
    right.set_title("as measured", fontsize=10)
    hold_outliers_at_edge(left, right, which="y")
    return figure


def _size(view: View) -> float:
    return float(np.clip(4_000 / len(view.design), 3, 22))


def _by_group(ax: Axes, view: View, y: np.ndarray) -> None:
    hypothesis = view.hypothesis
    rows = np.flatnonzero(hypothesis.rows)
    if hypothesis.is_quantity:
        x = hypothesis.values[rows]
        ax.scatter(x, y[rows], _size(view), _COLOURS[0], linewidths=0, alpha=0.7)
        ax.set_xlabel(literal(hypothesis.name))
    else:
        group = pd.Index(hypothesis.groups).get_indexer(hypothesis.values[rows])
        x = group + np.random.default_rng(0).uniform(-0.22, 0.22, len(rows))
        ax.scatter(x, y[rows], _size(view), np.take(_COLOURS, group, mode="wrap"), linewidths=0, alpha=0.7)
        means = pd.Series(y[rows]).groupby(group).mean()
        ax.hlines(means, means.index - 0.33, means.index + 0.33, color="black", linewidth=1.4)
        names = [literal(name, 14) for name in hypothesis.groups]
        crowded = len(names) * max(map(len, names)) > 36
        ax.set_xticks(range(len(names)), names, fontsize=8, rotation=45 * crowded, ha="right" if crowded else "center")
        ax.set_xlim(-0.6, len(names) - 0.4)
    name_points(ax, x, y[rows], np.take(view.row_names, rows))


def _along_the_run(ax: Axes, view: View, y: np.ndarray) -> None:
    """With the batches laid end to end in the order in which they began, and a line between them."""
    design, hypothesis = view.design, view.hypothesis
    time = np.arange(len(design)) if design.order is None else design.order
    began = pd.Series(time).groupby(design.finest).transform("min").to_numpy()
    by_run = np.lexsort((time, design.finest, began))
    x = np.argsort(by_run) + 1
    if design.finest.max() < 60:
        for border in np.flatnonzero(np.diff(design.finest[by_run])):
            ax.axvline(border + 1.5, color=GREY, linewidth=0.6, zorder=0)

    rows = np.flatnonzero(hypothesis.rows)
    group = (
        np.zeros(len(rows), int)
        if hypothesis.is_quantity
        else pd.Index(hypothesis.groups).get_indexer(hypothesis.values[rows])
    )
    ax.scatter(x[rows], y[rows], _size(view), np.take(_COLOURS, group, mode="wrap"), linewidths=0, alpha=0.7)
    if design.qc.any():
        ax.scatter(x[design.qc], y[design.qc], _size(view), "black", linewidths=0, label="QC")
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), borderaxespad=0, **_LEGEND)
    sorted_by = ["batch"] * bool(design.terms) + [literal(view.order_name or "")] * bool(view.order_name)
    ax.set_xlabel(f"rows, by {' and '.join(sorted_by)}" if sorted_by else "row")
    shown = np.flatnonzero(design.fitted)
    name_points(ax, x[shown], y[shown], np.take(view.row_names, shown))
