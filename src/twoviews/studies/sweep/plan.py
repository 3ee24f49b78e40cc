"""What is left to do, and how long it should take."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from twoviews.studies.sweep.cells import Cell
from twoviews.studies.sweep.table import settings_frame, varied
from twoviews.studies.sweep.timing import Pace, duration, recipe, seconds_left
from twoviews.studies.sweep.work import stored_scores
from twoviews.studies.sweep.workers import Workers

_MOST_LINES = 60


@dataclass(frozen=True, repr=False)
class Plan:
    """What a dry run gives: it prints as a table, and `summary` is the same for programs."""

    study: str
    cells: list[Cell]
    states: dict[str, str]  # "finished", "begun" or "new", by the cell's name
    seconds: dict[str, float]  # of those unfinished cells that could be timed
    workers: int

    @property
    def left(self) -> list[Cell]:
        return [cell for cell in self.cells if self.states[cell.name] != "finished"]

    @property
    def total(self) -> float:
        return max([sum(self.seconds.values()) / self.workers, *self.seconds.values()])

    @property
    def summary(self) -> dict[str, Any]:
        cells = [
            {"cell": cell.name, "state": self.states[cell.name], "seconds": self.seconds.get(cell.name)}
            | {"settings": cell.written}
            for cell in self.cells
        ]
        return {"study": self.study, "expected_seconds": self.total, "workers": self.workers, "cells": cells}

    def __repr__(self) -> str:
        frame = settings_frame(self.cells)
        others = [name for name in varied(frame) if name not in ("method", "corruption", "severity", "inject")]
        lines = [
            f"  {self.states[row['cell']]:9}{self._time(row['cell']):>9}  {row['cell']}"
            + "".join(f"  {name}={row[name]}" for name in others if row[name] != "default")
            for row in frame.to_dict("records")
        ]
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES - 1 :] = [f"  and {len(lines) - _MOST_LINES + 1:,} more; --dry-run --json lists them all"]
        counts = ", ".join(f"{count:,} {state}" for state, count in Counter(self.states.values()).items())
        return "\n".join([f"Cells of {self.study}: {counts}.", *lines, self._expectation()])

    def _time(self, name: str) -> str:
        return duration(self.seconds[name]) if name in self.seconds else ""

    def _expectation(self) -> str:
        if not self.left:
            return "Nothing is left to train."
        if not self.seconds:
            return "Expected time: unknown, as the trial steps failed."
        where = f" on {self.workers} workers" if self.workers > 1 else ""
        untimed = len(self.left) - len(self.seconds)
        rest = f", without {untimed:,} whose trial steps failed" if untimed else ""
        return f"Expected time: about {duration(self.total)}{where}{rest}."


def make_plan(study: str, cells: list[Cell], workers: Workers) -> Plan:
    states, seconds, paces = {}, {}, dict[str, Pace | None]()
    for cell in cells:
        if stored_scores(cell) is not None:
            states[cell.name] = "finished"
            continue
        states[cell.name] = "begun" if cell.folder.exists() else "new"
        if (key := recipe(cell)) not in paces:
            paces[key] = workers.pace(cell)
        if pace := paces[key]:
            seconds[cell.name] = seconds_left(cell, pace)
    return Plan(study, cells, states, seconds, workers.count())
