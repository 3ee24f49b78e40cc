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


@dataclass
class Point:
    left: float  # in percent of the figure
    top: float
    name: str


def name_points(ax: Axes, x: Any, y: Any, names: Iterable[object]) -> None:
    """Give the points drawn at x, y their names."""
    _NAMED.setdefault(ax, []).append((np.column_stack([x, y]).astype(float), [str(name) for name in names]))


def named_points(figure: Figure) -> list[Point]:
    """Call it once the figure has been drawn, which settles where its axes lie."""
    places: dict[tuple[int, ...], list[str]] = {}
    size = figure.get_size_inches() * _GRID
    for ax in figure.axes:
        for points, names in _NAMED.get(ax, ()):
            pixels = ax.transData.transform(points)
            for row in np.flatnonzero(((pixels >= ax.bbox.min) & (pixels <= ax.bbox.max)).all(axis=1)):
                places.setdefault(tuple(np.rint(pixels[row] / figure.dpi * _GRID)), []).append(names[row][:80])
    return [Point(100 * x / size[0], 100 - 100 * y / size[1], _together(names)) for (x, y), names in places.items()]


def _together(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
