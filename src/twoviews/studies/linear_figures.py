"""The figures of `twoviews reproduce linear`, each for one dataset."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure

from twoviews.report.page import panel


def gaps(table: pd.DataFrame, title: str) -> Figure:
    figure = panel(9.2, 4.8)
    axes = figure.subplots(table.noise.nunique(), table.method.nunique(), sharex=True, sharey=True)
    for ax, ((noise, method), cell) in zip(axes.flat, table.groupby(["noise", "method"], sort=False), strict=True):
        for alpha, line in cell.groupby("alpha"):
            low, median, high = (line.groupby("n").gap.quantile(share) for share in (0.25, 0.5, 0.75))
            ax.loglog(median, "o-", markersize=3, label=f"α = {alpha:g}")
            ax.fill_between(median.index, low, high, alpha=0.2)
        ax.set_title(f"{method.replace('-', ' ')}, {noise} noise", fontsize=10)
        ax.set(xlabel="rows", ylabel="gap", xlim=(100, 1.5 * table.n.max()))
        ax.label_outer()
    axes[-1, 0].legend(frameon=False, loc="lower left")
    figure.suptitle(title)
    return figure


def phases(table: pd.DataFrame, title: str) -> Figure:
    figure = panel(9.2, 3.6)
    axes = figure.subplots(1, 2, sharey=True)
    levels = [0, 0.5, 2, 5, 10, 20, 50]
    colours = ListedColormap(["white", *colormaps["Oranges"](np.linspace(0.25, 0.85, len(levels) - 2))])
    for ax, (method, cells) in zip(axes, table.groupby("method", sort=False), strict=True):
        kept = cells.pivot_table("noise_directions", "alpha", "gamma_max", aggfunc="median")
        edges = _edges(kept.columns.to_numpy()), _edges(kept.index.to_numpy())
        mesh = ax.pcolormesh(*edges, kept, cmap=colours, norm=BoundaryNorm(levels, colours.N))
        ax.plot(cells.groupby("gamma_max").threshold.median(), "k", label="predicted threshold")
        ax.set(
            xscale="log", yscale="log", ylim=edges[1][[0, -1]], xlabel="largest noise variance", ylabel="alignment α"
        )
        ax.set_title(method.replace("-", " "), fontsize=10)
        ax.label_outer()
    axes[0].legend(frameon=False, loc="upper left")
    figure.colorbar(mesh, ax=axes, label="noise directions kept", format="%g")
    figure.suptitle(title)
    return figure


def _edges(centres: np.ndarray) -> np.ndarray:
    """The borders of cells around evenly spaced points of a log axis."""
    half_step = np.sqrt(centres[1] / centres[0])
    return np.append(centres / half_step, centres[-1] * half_step)
