"""Two-dimensional maps of finished cells' features."""

import warnings
from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from twoviews.core.errors import DataWarning
from twoviews.images import Corruption
from twoviews.jobs.image_run import load_run
from twoviews.report.deep_figures import map_points
from twoviews.report.page import panel
from twoviews.studies.sweep.cells import Cell

_IMAGES = 1000


def feature_maps(shown: Mapping[tuple[str, str], tuple[Cell, float]]) -> Figure:
    """From each cell and its accuracy, by the captions of its row and its column."""
    rows, columns = (list(dict.fromkeys(captions)) for captions in zip(*shown, strict=True))
    figure = panel(1.4 + 2.6 * len(columns), 2.7 * len(rows))
    axes, marks = figure.subplots(len(rows), len(columns), squeeze=False), {}
    for ax in axes.flat:
        ax.set_axis_off()
    for (row, column), (cell, accuracy) in shown.items():
        ax = axes[rows.index(row), columns.index(column)]
        features, labels, classes = _test_features(cell)
        points = map_points(features)
        for label in np.unique(labels):
            colour = colormaps["tab10"](label % 10)
            marks[classes[label][:24]] = ax.scatter(*points[labels == label].T, s=6, color=colour, linewidths=0)
        ax.set_title(f"{row}, {column}: {accuracy:.0%}", fontsize=9)
    if len(marks) <= 10:
        legend = figure.legend(marks.values(), marks, loc="outside right center", frameon=False, markerscale=2.5)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _test_features(cell: Cell) -> tuple[np.ndarray, np.ndarray, list[str]]:
    run = load_run(cell.folder, "cpu")
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        images = run.read(cell.data, split="test" if cell.images.test else "train", limit=_IMAGES)
    pixels = images.batch(slice(None))
    if corruption := cell.settings.get("corruption"):
        pixels = Corruption.parse(corruption)(pixels, seed=0, index=images.index)
    return run.transform(pixels), images.labels, [*images.classes, "no label"]
