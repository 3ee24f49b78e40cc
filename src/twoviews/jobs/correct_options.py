"""The options of `correct`. Nothing heavy is imported here."""

from dataclasses import dataclass
from typing import Any

from twoviews.core.errors import InputError
from twoviews.core.options import option
from twoviews.dataset.options import ReadOptions


@dataclass(frozen=True, kw_only=True)
class CorrectOptions(ReadOptions):
    """Correction"""

    validate: str | None = option(
        None, "Rows that only score the result, such as a second QC: kind=check.", "COL=VALUE"
    )
    scale: str | None = option(
        None, "Whether the values are intensities or logarithms. By default, told from them.", "raw|log"
    )
    like: str | Any = option(None, "Put a later batch on the scale of this earlier run, with its options.", "RUN")
    check: bool | None = option(None, "Test the correction on held-out rows and planted effects. On by default.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scale not in (None, "raw", "log"):
            raise InputError(f"--scale is raw, for intensities, or log, for logarithms, and not {self.scale!r}.")
        if self.label is not None:
            raise InputError("A correction has no --label. Name the groups to keep with --protect.")
