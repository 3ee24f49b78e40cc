"""The figures of a report on an image encoder."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from twoviews.report.page import panel

BLUE, ORANGE = "#0072b2", "#d55e00"
_MOST_CLASSES = 10


def curve(curves: pd.DataFrame, names: Mapping[str, str], unit: str) -> Figure:
    """The named columns against the epoch."""
    figure = panel(4.6, 3.0)
    axes = figure.subplots()
    for (column, name), colour in zip(names.items(), (BLUE, ORANGE), strict=False):
        known = curves.dropna(subset=column)
        axes.plot(known["epoch"], known[column], "o-" if len(known) < 30 else "-", color=colour, label=name, lw=1.2)
    axes.set(xlabel="epoch", ylabel=unit)
    axes.spines[["top", "right"]].set_visible(False)
    if len(names) > 1:
        axes.legend(frameon=False)
    return figure


def spectrum(eigenvalues: np.ndarray) -> Figure:
    figure = panel(4.6, 3.0)
    axes = figure.subplots()
    axes.bar(np.arange(1, len(eigenvalues) + 1), eigenvalues, color=BLUE)
    axes.axhline(0.5, color=ORANGE, lw=1, ls="--")
    axes.set(xlabel="direction", ylabel="correlation between two views", ylim=(0, 1))
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def grid(columns: Mapping[str, np.ndarray]) -> Figure:
    """A column of images under each caption. Of more than three channels, the first three are shown."""
    first = next(iter(columns.values()))
    side = min(1.2, 4.6 / len(columns))
    shape = np.clip(first.shape[2] / first.shape[3], 0.3, 1.5)
    figure = panel(side * len(columns), side * shape * len(first) + 0.3)
    sides = np.max([images.shape[2:] for images in columns.values()], 0)
    sides *= -(-128 // sides.max())
    cells, gap = np.stack([_enlarged(images, *sides) for images in columns.values()]), sides.max() // 32
    cells = np.pad(cells, [(0, 0)] * 3 + [(0, gap)] * 2, constant_values=255)
    across, down, _, height, width = cells.shape
    axes = figure.subplots()  # one picture, since laying out an axes for each image is slow
    axes.imshow(cells.transpose(1, 3, 0, 4, 2).reshape(down * height, across * width, 3), interpolation="nearest")
    axes.set(frame_on=False, yticks=[], xticks=width * (np.arange(across) + 0.5) - gap, xticklabels=list(columns))
    axes.tick_params(length=0, labelsize=9, labeltop=True, labelbottom=False)
    return figure


def _enlarged(images: np.ndarray, height: int, width: int) -> np.ndarray:
    count, channels, high, wide = images.shape
    rows, columns = np.arange(height) * high // height, np.arange(width) * wide // width
    return images[np.ix_(np.arange(count), np.minimum(range(3), channels - 1), rows, columns)]


def map_points(features: np.ndarray) -> np.ndarray:
    """rows × 2: t-SNE of the features' directions."""
    points = np.zeros((len(features), 2))
    if (directions := normalize(features)).std(0).max() > 1e-6:
        reduced = PCA(min(32, *directions.shape), random_state=0).fit_transform(directions)
        if len(reduced) >= 16 and reduced.shape[1] > 2:
            reduced = TSNE(perplexity=min(30, len(reduced) // 4), max_iter=400, random_state=0).fit_transform(reduced)
        points[:, : reduced.shape[1]] = reduced[:, :2]
    return points


def feature_map(features: np.ndarray, labels: Sequence[str]) -> Figure:
    """The map of the features, coloured by the commonest labels."""
    points, names = map_points(features), pd.Series(labels, dtype=object)
    shown = sorted(names[names != ""].value_counts().index[:_MOST_CLASSES])
    figure = panel(5.8 if shown else 4.6, 4.2)
    axes: Any = figure.subplots()
    size = np.clip(6000 / len(points), 6, 24)
    axes.scatter(*points[~names.isin(shown)].T, s=size, color="#b8c0cc" if shown else BLUE, linewidths=0)
    marks = [
        axes.scatter(*points[names == name].T, s=size, color=colormaps["tab10"](place), linewidths=0)
        for place, name in enumerate(shown)
    ]
    axes.set(xticks=[], yticks=[])
    if shown:
        legend = figure.legend(marks, [name[:24] for name in shown], loc="outside right center", frameon=False)
        for text, mark in zip(legend.get_texts(), legend.legend_handles, strict=True):
            text.set_parse_math(False)
            mark.set_sizes([30])  # type: ignore[union-attr]
    return figure
