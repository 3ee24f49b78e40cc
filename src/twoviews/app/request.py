"""A job with its files and options: all that it takes to run it, or to run it again."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from twoviews.app.jobs import JOBS
from twoviews.core.errors import InputError
from twoviews.core.files import refuse_newer, write_text

VERSION = 1
PREDICTED = "predicted.csv"


@dataclass(frozen=True)
class Request:
    """Its paths are relative to the working folder."""

    job: str
    tables: list[str]
    options: dict[str, Any]  # the job's keywords
    calibration: str | None = None  # the run that `predict` applies
    warnings: list[str] = field(default_factory=list)  # that the job gave, once it has run

    def run(self, out: Path) -> None:
        """Write the run. The current folder must be the working folder."""
        function, data = JOBS[self.job].function, self.tables if len(self.tables) > 1 else self.tables[0]
        if self.job == "predict":
            function(self.calibration, data, out / PREDICTED, **self.options)
        else:
            function(data, out, **self.options)

    def repeat(self) -> list[str]:
        """The command and the Python that do the same."""
        options = JOBS[self.job].options.of(self.options)
        if self.job != "predict":
            return options.repeat(self.job, self.tables)
        keywords = "".join(f", {name}={value!r}" for name, value in self.options.items())
        data = self.tables if len(self.tables) > 1 else self.tables[0]
        python = f"import twoviews as tv\n\npredicted = tv.load({self.calibration!r}).predict({data!r}{keywords})"
        return [options.command("predict", [self.calibration, *self.tables], "--out", PREDICTED), python]

    def save(self, path: Path) -> None:
        write_text(path, json.dumps({"format_version": VERSION, **asdict(self)}, indent=2) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            stored = json.loads(path.read_text(encoding="utf-8"))
            refuse_newer(path, stored.pop("format_version"), VERSION)
            return cls(**stored)
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged ({error}).") from error
