"""A finished run that is open in the page, and what the user has picked in it."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from matplotlib.figure import Figure

from twoviews.app.problem import Problem
from twoviews.app.reading import read
from twoviews.app.request import PREDICTED
from twoviews.app.workspace import Entry, Workspace
from twoviews.core.summary import METHODS, read_summary
from twoviews.jobs.explore import Exploration, first_rows_of
from twoviews.jobs.load import load
from twoviews.report.hover import each_point
from twoviews.report.svg import svg_of

PLOTS = ["feature", "overview", "sample"]
_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".h5ad", ".npy")


@dataclass(frozen=True)
class Plot:
    picks: tuple[str, ...]  # that it shows
    svg: str
    width: int  # in pixels
    height: int
    points: str  # JSON: the place and the name of each that can be clicked
    stamp: int = field(default_factory=time.monotonic_ns)  # so that each drawing has an address of its own

    @classmethod
    def of(cls, figure: Figure, picks: tuple[str, ...]) -> Self:
        svg = svg_of(figure)
        points = [[round(point.left, 2), round(point.top, 2), point.name] for point in each_point(figure)]
        return cls(
            picks, svg, round(100 * figure.get_figwidth()), round(100 * figure.get_figheight()), json.dumps(points)
        )


@dataclass
class Result:
    entry: Entry
    files: dict[str, Path]
    summary: dict[str, Any]  # a prediction has none
    methods: str
    tab: str
    predicted: dict[str, list[str]] = field(default_factory=dict)  # the first rows of a prediction
    exploration: Exploration | None = None
    problem: Problem | None = None
    picked: dict[str, str] = field(default_factory=dict)  # a colour, a contrast, a feature and a sample
    plots: dict[str, Plot] = field(default_factory=dict)

    @classmethod
    def of(cls, workspace: Workspace, entry: Entry) -> Self:
        """What can be shown at once."""
        files = workspace.files_of(entry.name)
        summary = {} if entry.job == "predict" else read_summary(workspace.folder / entry.path)
        methods = files[METHODS].read_text(encoding="utf-8") if METHODS in files else ""
        return cls(entry, files, summary, methods, "explore" if entry.request else "report")

    @property
    def tabs(self) -> dict[str, str]:
        if self.entry.job == "predict":
            return {"explore": "Predictions", "repeat": "Repeat"}
        stored = {"report": "Report", "paper": "For a paper"}
        return {"explore": "Explore", **stored, "repeat": "Repeat"} if self.entry.request else stored

    @property
    def warnings(self) -> list[str]:
        """Those of the job that its verdict does not repeat."""
        said = " ".join([self.summary.get("verdict", ""), *self.summary.get("reasons", ())])
        return [each for each in self.entry.request.warnings if each not in said] if self.entry.request else []

    @property
    def tables(self) -> list[str]:
        return [name for name in self.files if name.lower().endswith(_TABLES) and name != METHODS]

    @property
    def figures(self) -> list[str]:
        return [name for name in self.files if name.endswith(".svg")]

    def open_data(self, folder: Path) -> None:
        """Read the run's input again, which takes a while."""
        request = self.entry.request
        assert request is not None
        if request.job == "predict":
            self.predicted = first_rows_of(self.files[PREDICTED])
            return
        dataset = read(folder, request.tables, request.options, request.job).dataset
        exploration = Exploration(load(folder / self.entry.path), dataset)
        self.picked = exploration.first_picks()
        self.exploration = exploration

    def draw(self, plot: str) -> None:
        """Unless it already shows what is picked."""
        if (exploration := self.exploration) is None:
            return
        overview = (exploration.plot_volcano, ["contrast", "feature"]) if exploration.contrasts else None
        ways: dict[str, tuple[Callable[..., Figure], list[str]]] = {
            "feature": (exploration.plot_feature, ["feature", "colour", "sample"]),
            "overview": overview or (exploration.plot_map, ["colour", "sample"]),
            "sample": (exploration.plot_sample, ["sample"]),
        }
        figure_of, needed = ways[plot]
        picks = tuple(self.picked[name] for name in needed)
        if plot not in self.plots or self.plots[plot].picks != picks:
            self.plots = self.plots | {plot: Plot.of(figure_of(*picks), picks)}
