"""The figures of one feature, of one sample, and of the map by one column."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from twoviews.design.kinds import as_quantity
from twoviews.report.compare_figures import volcano
from twoviews.report.hover import name_points
from twoviews.report.page import panel
from twoviews.report.scatter import class_styles, hold_outliers_at_edge, point_size, scatter_by
from twoviews.report.style import GREY, PALETTE, literal

_WIDE = 10.2
_PICKED = "#c00000"
_LEGEND: dict[str, Any] = {"fontsize": 8, "frameon": False, "loc": "upper left", "bbox_to_anchor": (1, 1)}


@dataclass(frozen=True)
class Points:
    """How to draw the samples. Each array has a value for every sample."""

    names: np.ndarray
    colour: pd.Series | None  # a column of the sheet
    qc: np.ndarray
    drawn: np.ndarray  # a mask, since there may be too many
    picked: int | None

    def draw(self, ax: Axes, x: Any, y: Any, with_key: bool) -> None:
        x, y = np.asarray(x, float), np.asarray(y, float)
        samples, qcs = self.drawn & ~self.qc, self.drawn & self.qc
        colour = None if self.colour is None else self.colour[samples]
        title = str(colour.name) if with_key and colour is not None else None
        ax.scatter(x[qcs], y[qcs], point_size(self.drawn.sum()), "black", linewidths=0, zorder=2)
        scatter_by(ax, x[samples], y[samples], colour, title)
        name_points(ax, x[self.drawn], y[self.drawn], self.names[self.drawn])

    def ring(self, ax: Axes, x: Any, y: Any) -> None:
        """Once the axes have their limits."""
        if self.picked is not None:
            _ring(ax, np.asarray(x, float)[self.picked], np.asarray(y, float)[self.picked])


def feature_figure(
    name: str, values: pd.DataFrame, run: pd.Series, points: Points, in_logs: bool, by_colour: bool = False
) -> Figure:
    """A panel for each column of `values` along the `run`. With `by_colour`, one more has the last by the colours.

    The name of `run` is the label of its axis.
    """
    values = np.log2(values.where(values > 0)) if in_logs else values
    panels = [(stage, run, column) for stage, column in values.items()]
    classes: list[str] = []
    if by_colour and points.colour is not None:
        places, classes = _across(points)
        name_of_column = literal(places.name)
        panels.insert(0, (f"by {name_of_column}", places.rename(name_of_column), values.iloc[:, -1]))

    figure = panel(_WIDE, 2.9)
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for ax, (stage, x, y) in zip(axes, panels, strict=True):
        points.draw(ax, x, y, with_key=ax is axes[-1])
        ax.set_title(f"{literal(name, 36)}, {stage}", fontsize=10)
        ax.set_xlabel(str(x.name))
    if classes:
        _mark_classes(axes[0], classes, places, values.iloc[:, -1])
    axes[0].set_ylabel("log2 intensity" if in_logs else "value")
    hold_outliers_at_edge(*axes, which="y")
    for ax, (_, x, y) in zip(axes, panels, strict=True):
        points.ring(ax, x, y)
    return figure


def map_figure(maps: dict[str, pd.DataFrame], points: Points) -> Figure:
    """A panel for each pair of coordinates."""
    figure = panel(_WIDE if len(maps) > 1 else 6.4, 3.4 if len(maps) > 1 else 4)
    axes = figure.subplots(1, len(maps), squeeze=False)[0]
    for ax, (stage, coordinates) in zip(axes, maps.items(), strict=True):
        x, y = coordinates.to_numpy(float).T
        points.draw(ax, x, y, with_key=ax is axes[-1])
        ax.set(xlabel=coordinates.columns[0], ylabel=coordinates.columns[1])
        ax.set_title(stage, fontsize=10)
        ax.locator_params(nbins=5)
        hold_outliers_at_edge(ax)
        points.ring(ax, x, y)
    return figure


def volcano_figure(results: pd.DataFrame, raw: bool, picked: str) -> Figure:
    """The report's, with every feature named and one of them ringed."""
    figure = volcano(results, "log2 fold change" if raw else "difference", most_named=len(results))
    for each in results[results["feature"] == picked].itertuples():
        _ring(figure.axes[0], each.effect, -np.log10(max(each.p, 1e-300)))
    return figure


def spectrum_figure(name: str, axis: np.ndarray, own: np.ndarray, others: np.ndarray, label: str) -> Figure:
    """`label` says who the others are."""
    figure, step = panel(_WIDE, 2.9), 1 + len(axis) // 1000
    ax = figure.add_subplot(xlabel="position on the axis", ylabel="value")
    lines = [np.column_stack([axis, row])[::step] for row in others]
    ax.add_collection(LineCollection(lines, colors=GREY, linewidths=0.5, alpha=0.6, label=label, rasterized=True))
    ax.plot(axis, own, color=_PICKED, linewidth=1.2, label=literal(name))
    ax.legend(**_LEGEND)
    return figure


def profile_figure(name: str, own: np.ndarray, others: np.ndarray, label: str, in_logs: bool) -> Figure:
    """How far each feature lies from the median of the other samples."""
    values = pd.DataFrame(np.vstack([own, others]))
    values = np.log2(values.where(values > 0)) if in_logs else values
    low, median, high = values[1:].quantile([0.05, 0.5, 0.95]).to_numpy()
    order, x = np.argsort(median), np.arange(1, len(own) + 1)

    figure = panel(_WIDE, 2.9)
    ax = figure.add_subplot(xlabel="features, from the lowest to the highest")
    ax.set_ylabel("log2 ratio to the median" if in_logs else "difference from the median")
    band = (low - median)[order], (high - median)[order]
    ax.fill_between(x, *band, color=GREY, alpha=0.6, linewidth=0, step="mid", label=f"90% of {label}")
    ax.axhline(0, color=PALETTE[-1], linewidth=0.6)
    ax.scatter(
        x, (values.iloc[0] - median).to_numpy()[order], point_size(2 * len(x)), _PICKED, lw=0, label=literal(name)
    )
    ax.legend(**_LEGEND)
    return figure


def _across(points: Points) -> tuple[pd.Series, list[str]]:
    """Each sample's place by its colour, and the classes. A class has some jitter, and QCs have no place."""
    assert points.colour is not None
    column = points.colour.where(~points.qc)
    if (quantity := as_quantity(column)) is not None:
        return pd.Series(quantity, name=column.name), []
    classes = list(class_styles(column))
    places = column.astype(object).map(str).map({name: place for place, name in enumerate(classes)})
    return places + np.random.default_rng(0).uniform(-0.3, 0.3, len(places)), classes


def _mark_classes(ax: Axes, classes: list[str], places: pd.Series, values: pd.Series) -> None:
    """Their names, and a bar at the median of each."""
    medians = values.groupby(places.round()).median()
    ax.hlines(medians, medians.index - 0.38, medians.index + 0.38, "black", zorder=3)
    ax.set_xticks(range(len(classes)), [literal(name, 12) for name in classes], fontsize=8)
    ax.tick_params("x", labelrotation=90 * (len("".join(classes)) > 40))


def _ring(ax: Axes, x: float, y: float) -> None:
    x, y = np.clip(x, *ax.get_xlim()), np.clip(y, *ax.get_ylim())
    style: dict[str, Any] = {"markersize": 11, "markerfacecolor": "none", "markeredgewidth": 1.6, "color": _PICKED}
    ax.plot(x, y, "o", clip_on=False, scalex=False, scaley=False, zorder=4, **style)
