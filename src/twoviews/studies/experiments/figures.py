"""The figures of the deep experiments. Whatever is published is hollow or in brackets, and its scale is given."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from twoviews.report.page import panel
from twoviews.studies.experiments import published
from twoviews.studies.experiments.claims import NAMES, Accuracies, Estimate

COLOURS = {"supervised": "#333333", "simclr": "#0072b2", "byol": "#009e73", "vicreg": "#d55e00"}
COLOURS |= {"dino": "#cc79a7", "mae": "#e69f00", "autoencoder": "#e69f00"}
_OTHER = "#7a8594"
_COLUMNS = 18  # of heat maps, in one row of panels
_HEAT = "RdBu"


def curves(found: Accuracies, scale: str) -> Figure:
    """Accuracy against severity, with a panel for each corruption."""
    names = found.corruptions or ["none"]
    columns = min(4, len(names))
    rows = -(-len(names) // columns)
    figure = panel(min(9.2, 3.4 + 2.8 * columns), 1.6 + 2.2 * rows)
    axes = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    marks: dict[str, Any] = {}
    first = 0 if any(found.of(method, "none", 0) for method in found.methods) else 1
    for ax, name in zip(axes, names, strict=False):
        for method in found.methods:
            severities, colour = found.severities(method, name), COLOURS.get(method, _OTHER)
            if any(severities) or name == "none":
                points = [found.of(method, name, severity) for severity in severities]
                values, errors = [each.value for each in points], [each.error for each in points]
                marks[NAMES.get(method, method)] = ax.errorbar(severities, values, errors, color=colour, fmt="o-", ms=4)
        ax.set_title(name.replace("_", " "), fontsize=10)
        ax.set_xticks(range(first, 6), ["clean", *"12345"][first:])
        ax.spines[["top", "right"]].set_visible(False)
    for (method, name, severity, inject), value in published.ACCURACY.items():
        if not inject and name in names and method in found.methods and scale == published.CIFAR:
            axes[names.index(name)].plot(severity, value, "D", mfc="none", mec=COLOURS[method], ms=8, mew=1.5)
            marks[f"published: {scale}"] = Line2D([], [], ls="", marker="D", mfc="none", mec="k")
    for ax in axes[len(names) :]:
        ax.set_visible(False)
    for ax in axes[::columns]:
        ax.set_ylabel("accuracy (%)")
    for ax in axes[: len(names)][-columns:]:
        ax.set_xlabel("severity")
        ax.tick_params(labelbottom=True)
    across = 2 if columns == 1 else 3
    figure.legend(marks.values(), marks, loc="outside lower center", ncols=across, frameon=False, fontsize=9)
    return figure


def heat_maps(found: Accuracies, score: str, title: str, scale: str) -> Figure | None:
    """Severity against injection, with a panel for each method and corruption."""
    lines: list[list[tuple[str, str, list[int]]]] = []
    top, used = 0, _COLUMNS
    for method in found.methods:
        for name in found.corruptions:
            injected = [(s, inject) for s in range(6) for inject in range(1, 6) if found.of(method, name, s, inject)]
            if severities := sorted({severity for severity, _ in injected}):
                top = max(top, *(inject for _, inject in injected))
                if (used := used + len(severities) + 1) > _COLUMNS:
                    lines.append([])
                    used = len(severities) + 1
                lines[-1].append((method, name, severities))
    if not lines:
        return None

    def values(method: str, name: str, severities: list[int]) -> np.ndarray:
        return np.array([[found.of(method, name, s, row, score).value for s in severities] for row in range(top + 1)])

    gains = np.concatenate([((grid := values(*part)) - grid[0]).ravel() for line in lines for part in line])
    reach = np.nanmax([5, *np.abs(gains)])
    figure, cited = panel(9.2, 1.2 + len(lines) * (0.75 + 0.42 * (top + 1))), False
    width = max(12, *(sum(len(severities) + 1 for *_, severities in line) for line in lines)) - 1
    for ax, line in zip(figure.subplots(len(lines), squeeze=False)[:, 0], lines, strict=True):
        start, ticks = 0, dict[float, str]()
        for method, name, severities in line:
            grid, edges = values(method, name, severities), start + np.arange(len(severities) + 1)
            colours = {"cmap": _HEAT, "norm": Normalize(-reach, reach), "edgecolors": "#d5dae1", "linewidth": 0.5}
            mesh = ax.pcolormesh(edges, np.arange(top + 2), grid - grid[0], **colours)
            for (row, column), value in np.ndenumerate(grid):
                text = "" if np.isnan(value) else f"{value:.1f}"
                if score == "accuracy" and (theirs := published.ACCURACY.get((method, name, severities[column], row))):
                    text, cited = f"{text}\n({theirs})", True
                ink = "white" if abs(value - grid[0, column]) > 0.6 * reach else "black"
                ax.text(start + column + 0.5, row + 0.5, text, ha="center", va="center", fontsize=8, color=ink)
            caption = f"{NAMES.get(method, method)}\n{name.replace('_', ' ')}"
            ax.text(edges.mean(), top + 1.08, caption, ha="center", va="bottom", fontsize=9)
            ticks |= {start + place + 0.5: str(severity or "clean") for place, severity in enumerate(severities)}
            start += len(severities) + 1
        ax.set_xticks(list(ticks), ticks.values())
        ax.set_yticks(np.arange(top + 1) + 0.5, ["none", *map(str, range(1, top + 1))])
        ax.set(xlim=(0, width), ylim=(0, top + 1), ylabel="injection")
        ax.tick_params(length=0, labelsize=9)
        ax.spines[:].set_visible(False)
    ax.set_xlabel("severity of the data's corruption")
    shrink = min(1, 2 / len(lines))
    figure.colorbar(mesh, ax=figure.axes, label="gain (points)", shrink=shrink, fraction=0.04, pad=0.03)
    figure.suptitle(f"{title}\n(in brackets, published: {scale})" if cited else title, fontsize=10)
    return figure


def beside_published(panels: Mapping[str, Mapping[str, tuple[Estimate, float, str]]], unit: str, scale: str) -> Figure:
    """For each panel's title and each method: ours, the published figure, and ours in words if not as a number."""
    figure = panel(2.6 + 3.2 * len(panels), 3.6)
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for ax, (title, bars) in zip(axes, panels.items(), strict=True):
        for place, (method, (ours, theirs, words)) in enumerate(bars.items()):
            colour = COLOURS[method]
            bar = ax.bar(place - 0.2, ours.value, 0.36, color=colour, yerr=ours.error or None)
            ax.bar_label(bar, [words or f"{ours.value:.1f}"], fontsize=9, padding=2)
            bar = ax.bar(place + 0.2, theirs, 0.36, fill=False, edgecolor=colour, hatch="//")
            ax.bar_label(bar, [f"({theirs:g})"], fontsize=9, padding=2)
        ax.set_xticks(range(len(bars)), [NAMES[method] for method in bars])
        ax.set_title(title, fontsize=10)
        ax.axhline(0, color="k", lw=0.8)
        ax.margins(y=0.12)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel(unit)
    keys = Patch(color=_OTHER), Patch(fill=False, edgecolor=_OTHER, hatch="//")
    figure.legend(keys, ["ours", f"published: {scale}"], loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure
