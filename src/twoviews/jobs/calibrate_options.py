"""The options of `calibrate`. Nothing heavy is imported here."""

from dataclasses import dataclass
from typing import Any

from twoviews.core.errors import InputError
from twoviews.core.options import Names, flag, option
from twoviews.dataset.options import ExcludeOptions, FileOptions, ReadOptions
from twoviews.jobs.options import TableOptions


@dataclass(frozen=True, kw_only=True)
class CalibrateOptions(TableOptions, ExcludeOptions):
    """Calibration"""

    target: Names = option((), "Required: the columns to predict, such as protein. Some rows may be empty.", "COL,COL")
    groups: Names = option((), "The lot, year or animal. Its rows are held out together, for the errors.", "COL,COL")
    like: str | Any = option(None, "Adjust the bias and slope of this calibration from a few new samples.", "RUN")
    classes: bool | None = option(None, "Whether a target's numbers name classes. By default, if they count 1, 2, 3…")
    keep_suspects: bool = option(False, "Keep broken spectra and wild reference values, which are otherwise left out.")
    standardize: bool | None = option(None, "Scale columns to variance 1. Off for spectra; else both are tried.")
    seed: int = option(0, "Seeds the folds.", "N", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.like is not None:
            if fixed := self.given().keys() - self.given(FileOptions).keys() - {"like", "target", "replicates"}:
                raise InputError(f"{flag(min(fixed))} does not go with --like, as the earlier run settles it.")
        elif not self.target or self.label:
            raise InputError("Name the column of reference values with --target, such as protein.")
        design = {*ReadOptions.of(self.given(ReadOptions)).named_columns(), *self.groups}
        if both := design & set(self.target):
            raise InputError(f"{min(both)} is both a --target and part of the design. Name it only once.")
