"""The options of `correct`. Nothing heavy is imported here."""

from dataclasses import dataclass
from typing import Any

from twoviews.core.errors import InputError
from twoviews.jobs.options import ColumnOptions, FileOptions, Names, NuisanceOptions, option


@dataclass(frozen=True, kw_only=True)
class CorrectOptions(FileOptions, ColumnOptions, NuisanceOptions):
    """Correction"""

    order: str | None = option(None, "The run order: injection numbers, or times.", "COL")
    qc: str | None = option(None, "The injections of a pooled QC.", "COL=VALUE")
    protect: Names = option((), "Groups or quantities whose effect must stay.", "COL,COL")
    validate: str | None = option(None, "Rows that are never fitted, to score the result on.", "COL=VALUE")
    scale: str | None = option(None, "Intensities or logarithms. Told from the values by default.", "raw|log")
    like: str | Any = option(None, "Correct on to the scale of this earlier run.", "RUN")
    check: bool | None = option(None, "Test the correction on held-out rows and planted effects. On by default.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scale not in (None, "raw", "log"):
            raise InputError(f"--scale is raw, for intensities, or log, for logarithms, and not {self.scale!r}.")
        for name in ("qc", "validate"):
            if (condition := getattr(self, name)) is not None and "=" not in str(condition):
                raise InputError(f"--{name} takes COL=VALUE, such as kind={name}, not {condition!r}.")
        if self.label is not None:
            raise InputError("A correction has no --label. Name the groups to keep with --protect.")

    def design_columns(self) -> list[str]:
        return [
            *super().design_columns(),
            *self.protect,
            *filter(None, [self.order, (self.qc or "").partition("=")[0]]),
            *([self.validate.partition("=")[0].strip()] if self.validate else []),
        ]
