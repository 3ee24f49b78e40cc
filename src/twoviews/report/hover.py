"""Points of a figure that show their name under the pointer. The page lays them over the picture, with no script."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_NAMED: WeakKeyDictionary[Axes, list[tuple[np.ndarray, list[str]]]] = WeakKeyDictionary()
_GRID = 50  # places to the inch. Points that share one are named together
_MOST_NAMES = 3
_EDGE = 0.01  # pixels, for rounding


@dataclass
class Point:
    left: float  # in percent of the figure
    top: float
    name: str


def name_points(ax: Axes, x: Any, y: Any, names: Iterable[object]) -> None:
    """Give the points drawn at x, y their names."""
    _NAMED.setdefault(ax, []).append((np.column_stack([x, y]).astype(float), [str(name) for name in names]))


def move_points(ax: Axes, low: np.ndarray, high: np.ndarray) -> None:
    """The points beyond these limits are drawn at the edge, so their names go there too."""
    for points, _ in _NAMED.get(ax, ()):
        np.clip(points, low, high, out=points)


def each_point(figure: Figure) -> list[Point]:
    """The named points in sight. Call it once the figure has been drawn, which settles where its axes lie."""
    found = []
    for ax in figure.axes:
        for points, names in _NAMED.get(ax, ()):
            pixels = ax.transData.transform(points)
            in_sight = ((pixels + _EDGE >= ax.bbox.min) & (pixels - _EDGE <= ax.bbox.max)).all(axis=1)
            percent = (100 * pixels / figure.bbox.size).tolist()
            found += [Point(percent[row][0], 100 - percent[row][1], names[row]) for row in np.flatnonzero(in_sight)]
    return found


def named_points(figure: Figure) -> list[Point]:
    """As `each_point`, with those that lie on one another named together."""
    across, down = figure.get_size_inches() * _GRID / 100
    places: dict[tuple[int, int], list[str]] = {}
    for point in each_point(figure):
        places.setdefault((round(point.left * across), round(point.top * down)), []).append(point.name[:80])
    return [Point(x / across, y / down, _together(names)) for (x, y), names in places.items()]


def _together(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
