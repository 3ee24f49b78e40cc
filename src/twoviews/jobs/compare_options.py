"""The options of `compare`. Nothing heavy is imported here."""

from dataclasses import dataclass

from twoviews.core.errors import InputError
from twoviews.core.options import Names, option
from twoviews.jobs.correct_options import AssayOptions


@dataclass(frozen=True, kw_only=True)
class CompareOptions(AssayOptions):
    """Comparison"""

    group: str | None = option(None, "The column to test: two or more groups, or a quantity.", "COL")
    reference: str | None = option(None, "The group that the others are set against, such as control.", "VALUE")
    trend: bool = option(False, "Test a few repeated numbers, such as doses, as a quantity and not as groups.")
    covariates: Names = option((), "Columns to adjust for, such as age,sex.", "COL,COL")
    pairs: str | None = option(None, "The id of a subject that was measured in several of the groups.", "COL")
    normalize: str | None = option(
        None,
        "Even out each sample's overall level first: none (the default), auto, median, pqn or total. Or name an "
        "internal standard, or a column such as weight, to divide by.",
        "HOW",
    )
    check: bool | None = option(None, "Try the test on made-up groups. On by default.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label is not None:
            raise InputError("A comparison has no --label. Name the groups with --group.")
        if self.group is None:
            raise InputError("Name the column that holds the groups to compare, with --group.")
        if self.trend and self.reference is not None:
            raise InputError("--trend tests a quantity, which has no --reference. Leave out one of them.")
