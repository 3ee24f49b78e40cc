"""The options of `correct`. Nothing heavy is imported here."""

from dataclasses import dataclass
from typing import Any

from twoviews.core.errors import InputError
from twoviews.core.options import amount, flag, option
from twoviews.dataset.options import ReadOptions

NORMALIZATIONS = ("auto", "none", "median", "pqn", "total")
FILLS = ("estimate", "half-minimum")
LIMITS = ("max_rsd", "max_d_ratio", "max_missing", "min_blank_ratio")


@dataclass(frozen=True, kw_only=True)
class AssayOptions(ReadOptions):
    """Measurements"""

    validate: str | None = option(
        None, "Rows that only score the result, such as a second QC: kind=check.", "COL=VALUE"
    )
    exclude: str | None = option(None, "Injections to leave out of the fit: kind=dilution,wash.", "COL=VALUE")
    scale: str | None = option(
        None, "Whether the values are intensities or logarithms. By default, told from them.", "raw|log"
    )
    normalize: str | None = option(
        None,
        "Even out each injection's overall level: auto (the default), none, median, pqn or total. Or name an internal "
        "standard, or a column such as weight, to divide by.",
        "HOW",
    )
    max_rsd: float | None = option(None, "The most that a reliable feature varies in the QCs. 0.3 by default.", "SHARE")
    max_d_ratio: float | None = option(None, "The same, over its spread in the samples. 0.5 by default.", "RATIO")
    max_missing: float | None = option(None, "The most samples that may lack it. 0.5 by default.", "SHARE")
    min_blank_ratio: float | None = option(
        None, "The least that the samples exceed the blanks of --background by. 3 by default.", "RATIO"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scale not in (None, "raw", "log"):
            raise InputError(f"--scale is raw, for intensities, or log, for logarithms, and not {self.scale!r}.")
        if self.normalize is not None and not isinstance(self.normalize, str):
            raise InputError(f"--normalize takes {', '.join(NORMALIZATIONS)}, or the name of a feature or a column.")
        self.limits()

    def limits(self) -> dict[str, float]:
        """Those that were given."""
        most = {"max_rsd": 5, "max_missing": 1}  # so that 30 does not pass for 30%
        limits = {}
        for name in LIMITS:
            if (value := getattr(self, name)) is not None:
                kind = "a share, such as 0.3 for 30%" if name in most else "a ratio of 0 or more"
                limits[name] = amount(value, f"{flag(name)} takes {kind}", most.get(name, 1e12))
        return limits


@dataclass(frozen=True, kw_only=True)
class CorrectOptions(AssayOptions):
    """Correction"""

    fill: str | None = option(None, "Fill the gaps of filtered.csv. By default they stay.", "estimate|half-minimum")
    like: str | Any = option(None, "Put a later batch on the scale of this earlier run, with its options.", "RUN")
    check: bool | None = option(None, "Test the correction on held-out rows and planted effects. On by default.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fill not in (None, *FILLS):
            raise InputError(f"--fill is {' or '.join(FILLS)}, and not {self.fill!r}.")
        if self.label is not None:
            raise InputError("A correction has no --label. Name the groups to keep with --protect.")
