"""The figures of `twoviews reproduce spectral`."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from twoviews.report.page import panel
from twoviews.theory.graph import AugmentationGraph


def eigenvectors(
    graph: AugmentationGraph, points: np.ndarray, labels: np.ndarray, best: np.ndarray, learned: np.ndarray
) -> Figure:
    k = best.shape[1]
    figure = panel(9.2, 3.4)
    axes = figure.subplots(2, k)
    pairs = graph.pair_weights()
    edges = np.argwhere(np.triu(pairs, 1))
    widths = 0.15 + 0.6 * pairs[*edges.T] / pairs.max()
    axes[0, 0].add_collection(LineCollection(list(points[edges]), linewidths=widths, colors="0.5", alpha=0.3, zorder=0))
    axes[0, 0].scatter(*points.T, s=7, c=np.where(labels, "C1", "C2"))
    axes[0, 0].set_title("the graph, by label", fontsize=10)
    values = graph.eigenvalues(min(12, graph.n_views))
    axes[1, 0].bar(np.arange(len(values)) + 1, values, color=["C0"] * k + ["0.75"] * (len(values) - k))
    axes[1, 0].set_title("eigenvalues γ", fontsize=10)
    for j in range(1, k):
        limit = np.abs(best[:, j]).max()
        for row, (f, title) in enumerate([(best, f"eigenvector {j + 1}"), (learned, f"network output {j + 1}")]):
            axes[row, j].scatter(*points.T, s=14, c=f[:, j], cmap="coolwarm", vmin=-limit, vmax=limit)
            axes[row, j].set_title(title, fontsize=10)
    for ax in (*axes[0], *axes[1, 1:]):
        ax.set_axis_off()
    return figure


def training(table: pd.DataFrame) -> Figure:
    figure = panel(9.2, 3)
    loss, span = figure.subplots(1, 2)
    loss.loglog(table.step, table.excess_loss, color="k")
    loss.set(xlabel="step", ylabel="loss above the optimum")
    for j, name in enumerate(table.filter(like="missing_").columns[1:], start=2):
        span.loglog(table.step, table[name], label=f"eigenvector {j}")
    span.set(xlabel="step", ylabel="share not yet learned")
    span.legend(frameon=False)
    return figure


def bound(table: pd.DataFrame) -> Figure:
    figure = panel(9.2, 3)
    errors, parts = figure.subplots(1, 2, sharex=True)
    errors.semilogx(table.reach, table.bound, "k--", label="bound φ / gap")
    errors.plot(table.reach, table.squared_error, label="squared error")
    errors.plot(table.reach, table.error_rate, label="error rate")
    infinite = np.isinf(table.bound)
    errors.fill_between(table.reach, -1, 1, where=infinite, color="0.9", label="bound is infinite")
    errors.set(xlabel="reach of the augmentation", ylabel="the probe's error", ylim=(-0.02, 1))
    errors.legend(frameon=False, loc="upper center")
    parts.plot(table.reach, table.cross_label_weight, "C3", label="φ, the weight that crosses labels")
    parts.plot(table.reach, table.gap, "C2", label="gap, $1 - γ_{k+1}$")
    parts.set(xlabel="reach of the augmentation")
    parts.legend(frameon=False, loc="upper left")
    return figure


def samples(table: pd.DataFrame, least_error: float) -> Figure:
    figure = panel(9.2, 3)
    loss, error = figure.subplots(1, 2, sharex=True)
    for ax, column in ((loss, "excess_loss"), (error, "error_rate")):
        low, median, high = (table.groupby("originals")[column].quantile(share) for share in (0.25, 0.5, 0.75))
        ax.plot(median, "o-", markersize=3)
        ax.fill_between(median.index, low, high, alpha=0.2)
    loss.set(xlabel="originals", ylabel="population loss above the optimum", xscale="log", yscale="log")
    error.axhline(least_error, color="k", linestyle=":", label="from the whole population")
    error.set(xlabel="originals", ylabel="the probe's error rate")
    error.legend(frameon=False)
    return figure
