"""What a study found, and the folder that holds it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from twoviews.core.files import write_text
from twoviews.core.findings import CAUTION, GOOD, Findings
from twoviews.core.folder import RunFolder
from twoviews.core.summary import REPORT, describe_run
from twoviews.jobs.results import ResultsRun
from twoviews.report.page import Section, render
from twoviews.tables import write_table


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

    def headline_rows(self) -> list[list[str]]:
        """The headline as text, header first."""
        cells = self.headline.map(_text)
        return [list(cells.columns), *cells.to_numpy().tolist()]

    def page(self, title: str) -> str:
        sections = [Section("Results", self.headline_text, table=self.headline_rows())]
        sections += [Section(each.title, each.text, list(each.figures.values()), each.table) for each in self.topics]
        return render(title, Findings.of(self.claim, self.reasons), sections)

    def store(
        self, folder: RunFolder, title: str, more: dict[str, Any] | None = None, keep: Sequence[str] = ()
    ) -> "StudyRun":
        """A PNG a figure, a CSV a table, the report, and the summary with `more` in it."""
        for name, table in self.tables.items():
            write_table(table, folder.new / f"{name}.csv")
        for topic in self.topics:
            for name, figure in topic.figures.items():
                figure.savefig(folder.new / f"{name}.png", dpi=110)
        write_text(folder.new / REPORT, self.page(title))
        content: dict[str, Any] = {
            "study": self.name,
            "settings": self.settings,
            "headline": self.headline.to_dict("records"),
        }
        content["status"] = CAUTION if (more or {}).get("failed") else GOOD
        run = StudyRun(folder.finish(describe_run(folder.kind, content | (more or {})), keep), folder.path)
        run.result = self
        return run


class StudyRun(ResultsRun):
    """A sweep or an experiment that has just ended. `result` has its tables as frames, and its figures."""

    result: Result


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return "–" if math.isnan(cell) else f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.4g}"
