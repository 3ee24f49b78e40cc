"""The figures of a report on an image encoder."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from twoviews.report.page import panel
from twoviews.report.scatter import class_legend, scatter_by, scatter_classes

BLUE, ORANGE = "#0072b2", "#d55e00"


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
    """A column of images under each caption. Of more than three channels, each has a hue of its own."""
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
    if images.shape[1] > 3:
        hues = colormaps["hsv"](np.arange(images.shape[1]) / images.shape[1])[:, :3]
        images = np.einsum("nchw,cr->nrhw", images, hues / hues.sum(0)).round().astype(np.uint8)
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


def feature_map(points: np.ndarray, classes: Sequence[str], title: str = "") -> Figure:
    """These points of a map, coloured by their classes if they have any."""
    named = any(classes)
    figure = panel(4.6, 3.2 if named else 3.6)
    axes = figure.add_subplot(xticks=[], yticks=[], title=title)
    if named:
        class_legend(axes, scatter_classes(axes, points[:, 0], points[:, 1], classes))
    else:
        scatter_by(axes, points[:, 0], points[:, 1], None, None)
    return figure
