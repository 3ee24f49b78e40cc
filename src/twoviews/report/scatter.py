"""Scatter plots that stay legible with many classes, and with a few points far from the rest."""

import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D

from twoviews.design.kinds import as_quantity
from twoviews.report.hover import move_points
from twoviews.report.style import GREY, PALETTE, literal

_COLOURS = PALETTE[:-1]  # black is left for QCs
_SHAPES = "osPX"  # triangles are left for points beyond the axes
MOST_CLASSES = len(_COLOURS) * len(_SHAPES)
_LEGEND_ROWS = 14
_FAR_SHARE = 0.02  # of the points, at either end, which may lie beyond the axes
_FAR = 0.75  # how far beyond the others such a point lies, as a share of their range


def class_styles(classes: Any) -> dict[str, tuple[str, str]]:
    """A colour and a marker for each of the commonest classes, in their natural order: B2 comes before B10."""
    texts = _texts(classes)
    commonest = texts[texts != ""].value_counts().index[:MOST_CLASSES]
    names = sorted(commonest, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name))
    return {name: (_COLOURS[i % len(_COLOURS)], _SHAPES[i // len(_COLOURS)]) for i, name in enumerate(names)}


def scatter_classes(ax: Axes, x: Any, y: Any, classes: Any, size: float | None = None) -> dict[str, Line2D]:
    """Draw each point in the style of its class, and return the entries for `class_legend`.

    Points without a class, or of too rare a one, are grey.
    """
    x, y, texts, styles = np.asarray(x), np.asarray(y), _texts(classes), class_styles(classes)
    colours = texts.map({name: colour for name, (colour, _) in styles.items()}).fillna(GREY).to_numpy(object)
    shapes = texts.map({name: shape for name, (_, shape) in styles.items()}).fillna("o").to_numpy(object)
    shuffled = np.random.default_rng(0).permutation(len(x))  # so that no class hides another
    for shape in dict.fromkeys(shapes):
        rows = shuffled[shapes[shuffled] == shape]
        ax.scatter(x[rows], y[rows], size or point_size(len(x)), list(colours[rows]), marker=shape, lw=0, alpha=0.8)
    if not texts.isin(list(styles)).all():
        styles = styles | {"others": (GREY, "o")}
    return {name: legend_mark(colour, shape) for name, (colour, shape) in styles.items()}


def scatter_by(ax: Axes, x: Any, y: Any, column: Any, title: str | None) -> None:
    """Colour the points by a column of classes or of a quantity, if there is one. Without `title` there is no key."""
    style: dict[str, Any] = {"s": point_size(len(x)), "linewidths": 0, "alpha": 0.8}
    if column is None:
        ax.scatter(x, y, color=PALETTE[0], **style)
    elif (quantity := as_quantity(column)) is not None:
        rows = np.random.default_rng(0).permutation(len(x))
        shades = colormaps["viridis"].with_extremes(bad=GREY)
        x, y = np.asarray(x)[rows], np.asarray(y)[rows]
        points = ax.scatter(x, y, c=quantity[rows], cmap=shades, plotnonfinite=True, **style)
        if title is not None:
            ax.figure.colorbar(points, ax=ax).set_label(literal(title))
    else:
        entries = scatter_classes(ax, x, y, column)
        if title is not None:
            class_legend(ax, entries, title)


def point_size(n_points: int) -> float:
    return float(np.clip(12_000 / max(n_points, 1), 3, 22))


def legend_mark(colour: str, shape: str = "o") -> Line2D:
    return Line2D([], [], linestyle="", marker=shape, color=colour, markersize=5.5, markeredgewidth=0)


def class_legend(ax: Axes, entries: dict[str, Line2D], title: str = "") -> None:
    """Beside the axes, in as many columns as their height needs."""
    n_rows = max(4, round(_LEGEND_ROWS * ax.figure.bbox.height / ax.figure.dpi / 3.2))
    n_columns = 1 + (len(entries) - 1) // n_rows
    ax.legend(
        list(entries.values()),
        [literal(name, max(24 // n_columns, 10)) for name in entries],
        title=literal(title),
        ncols=n_columns,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=8,
        title_fontsize=8,
        handletextpad=0,
        columnspacing=0.2,
        labelspacing=0.3,
    )


def hold_outliers_at_edge(*axes: Axes, which: str = "xy") -> None:
    """Give these axes the range of the bulk of their points. The few far ones become triangles at the edge.

    Call it last, with axes that share their scale together. `which` is "x", "y" or both.
    """
    drawn = [(ax, each) for ax in axes for each in ax.collections if isinstance(each, PathCollection)]
    if not drawn:
        return
    points = np.vstack([np.ma.filled(each.get_offsets(), np.nan) for _, each in drawn])
    low, high = np.full(2, -np.inf), np.full(2, np.inf)
    for side in map("xy".index, which):
        scale = (axes[0].xaxis, axes[0].yaxis)[side].get_transform()
        if (limits := _bulk(scale.transform(points[:, side]))) is not None:
            low[side], high[side] = scale.inverted().transform(limits)
            for ax in axes:
                (ax.set_xlim, ax.set_ylim)[side](low[side], high[side])
    for ax, each in drawn:
        _mark_at_edge(ax, each, low, high)
    for ax in axes:
        move_points(ax, low, high)


def _bulk(values: np.ndarray) -> np.ndarray | None:
    """Limits for all but the far values, or None if there are none."""
    values = np.sort(values[np.isfinite(values)])
    if len(values) < 20:
        return None
    n_far = max(2, int(_FAR_SHARE * len(values)))
    first, last = values[n_far], values[-1 - n_far]
    reach = _FAR * (last - first)
    near = values[(values >= first - reach) & (values <= last + reach)]
    if len(near) == len(values) or reach == 0:
        return None
    margin = 0.08 * (near[-1] - near[0])
    return np.array([near[0] - margin, near[-1] + margin])


def _mark_at_edge(ax: Axes, drawn: PathCollection, low: np.ndarray, high: np.ndarray) -> None:
    points = np.ma.filled(drawn.get_offsets(), np.nan)
    drawn.update_scalarmappable()
    colours = np.asarray(drawn.get_facecolor())
    if not len(colours):  # rings around other points
        return
    colours = np.broadcast_to(colours, (len(points), 4))
    beyond = np.hstack([points < low, points > high])
    for direction, shape in enumerate("<v>^"):
        rows = beyond.any(axis=1) & (beyond.argmax(axis=1) == direction)
        if rows.any():
            x, y = np.clip(points[rows], low, high).T
            marks = ax.scatter(x, y, 36, colours[rows], marker=shape, edgecolors="black", linewidths=0.5, zorder=3)
            marks.set_clip_on(False)


def _texts(classes: Any) -> pd.Series:
    return pd.Series(["" if pd.isna(value) else str(value) for value in classes], dtype=object)
