"""What a study found, and the folder that holds it."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from twoviews.core.folders_before import atomic
from twoviews.report.page import Section, render

FORMAT_VERSION = 1

Advance = Callable[[float], None]
"""Called with the share of the whole study that has just been finished."""


@dataclass
class Topic:
    """A heading, how to read the figures under it, and those figures by file name."""

    title: str
    text: str
    figures: dict[str, Figure]
    table: Sequence[Sequence[object]] = ()  # the first row is the header


@dataclass
class Result:
    name: str
    claim: str
    settings: dict[str, Any]
    headline: pd.DataFrame  # small enough to print
    headline_text: str
    tables: dict[str, pd.DataFrame]  # every number behind the figures, by file name
    topics: list[Topic]
    reasons: Sequence[str] = ()  # what to know before trusting the claim

    def summary(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "kind": "study",
            "study": self.name,
            "settings": self.settings,
            "versions": {package: version(package) for package in ("twoviews", "numpy", "scipy", "scikit-learn")},
            "headline": json.loads(self.headline.to_json(orient="records")),  # NaN and infinity become null
        }

    def headline_rows(self) -> list[list[str]]:
        """The headline as text, header first."""
        cells = self.headline.map(_text)
        return [list(cells.columns), *cells.to_numpy().tolist()]

    def page(self, title: str) -> str:
        sections = [Section("Results", self.headline_text, table=self.headline_rows())]
        sections += [Section(each.title, each.text, list(each.figures.values()), each.table) for each in self.topics]
        return render(title, self.claim, self.reasons, sections)

    def write(self, folder: str | Path) -> None:
        """A PNG a figure, a CSV a table, summary.json and report.html."""
        with atomic(folder) as new:
            new.mkdir()
            for name, table in self.tables.items():
                table.to_csv(new / f"{name}.csv", index=False)
            for topic in self.topics:
                for name, figure in topic.figures.items():
                    figure.savefig(new / f"{name}.png", dpi=110)
            (new / "summary.json").write_text(json.dumps(self.summary(), indent=2), encoding="utf-8")
            (new / "report.html").write_text(self.page(f"twoviews reproduce {self.name}"), encoding="utf-8")


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return "–" if math.isnan(cell) else f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.4g}"
