"""The options of `calibrate`. Nothing heavy is imported here."""

from dataclasses import dataclass

from twoviews.core.errors import InputError
from twoviews.core.options import Names, option
from twoviews.dataset.options import ExcludeOptions, ReadOptions
from twoviews.jobs.options import TableOptions


@dataclass(frozen=True, kw_only=True)
class CalibrateOptions(TableOptions, ExcludeOptions):
    """Calibration"""

    target: Names = option((), "Required: the columns to predict, such as protein. Some rows may be empty.", "COL,COL")
    classes: bool | None = option(None, "Whether a target's numbers name classes. By default, if they count 1, 2, 3…")
    keep_suspects: bool = option(False, "Keep broken spectra and wild reference values, which are otherwise left out.")
    standardize: bool | None = option(None, "Scale columns to variance 1. Off for spectra; else both are tried.")
    seed: int = option(0, "Seeds the folds.", "N", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.target or self.label:
            raise InputError("Name the column of reference values with --target, such as protein.")
        if both := set(self.target) & set(ReadOptions.of(self.given(ReadOptions)).named_columns()):
            raise InputError(f"{min(both)} is both a --target and part of the design. Name it only once.")
