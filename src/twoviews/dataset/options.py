"""The options that say how to read a table, and what its columns are. Nothing heavy is imported here."""

from dataclasses import dataclass, fields
from pathlib import Path

from twoviews.core.errors import InputError
from twoviews.core.options import Names, Options, flag, option, split_conditions


@dataclass(frozen=True, kw_only=True)
class FileOptions(Options):
    """File"""

    metadata: Path | None = option(None, "A second table with more columns for each sample, joined by id.", "SHEET")
    transpose: bool | None = option(None, "Each sample is a column, not a row. Well-known exports are recognised.")
    samples: Names = option((), "With samples in columns: which those are, such as `'S*,QC*'`.", "GLOB,GLOB")
    long: Names = option((), "With a row for each value: the columns to pivot by.", "SAMPLE,FEATURE,VALUE")
    quantity: str | None = option(None, "Which to take, if each sample has several, such as Area or iBAQ.", "NAME")
    missing: Names = option((), "More values that mean a missing cell, such as 0,-99.", "MARK,MARK")
    sheet: str | None = option(None, "The Excel sheet, npz array or h5ad layer to read.", "NAME", "--sheet", "--layer")
    header_row: int | None = option(None, "The row of column names, counted from 1; 0 if there is none.", "N", least=0)
    decimal: str | None = option(None, "The decimal mark, where the file leaves it in doubt.", ".|,")
    encoding: str | None = option(None, "The encoding of a text file that is not UTF-8, UTF-16 or cp1252.", "NAME")


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(Options):
    """Columns"""

    label: str | None = option(
        None, "A known class or quantity, to score and colour the result. It is not fitted.", "COL"
    )
    ignore: Names = option((), "Numeric columns that are not measurements, such as `'id,time*'`.", "GLOB,GLOB")
    features: str | None = option(
        None,
        "The columns of measurements, as ranges or names: 1100:1800,2000:2500. By default, the numeric ones.",
        "FIRST:LAST",
    )


@dataclass(frozen=True, kw_only=True)
class NuisanceOptions(Options):
    """Nuisance"""

    replicates: Names = option((), "The sample's id: rows with the same one measure the same thing.", "COL,COL")
    replicates_pattern: str | None = option(
        None, "The part of that id which replicates share: `'^(.+)_'` for mouse3_1 and mouse3_2.", "REGEX"
    )
    batch_key: Names = option((), "The column of the batch, plate, day or instrument.", "COL,COL")
    order: str | None = option(
        None, "The column of the run order, to remove drift: injection numbers, or times.", "COL"
    )
    qc: str | None = option(None, "The rows of a pooled quality control, such as kind=qc.", "COL=VALUE")
    background: str | None = option(
        None, "The rows of blanks, which hold only nuisance, such as kind=blank.", "COL=VALUE"
    )
    protect: Names = option((), "Columns whose effect must stay, such as the treatment.", "COL,COL")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, condition in self.conditions().items():
            if "=" not in str(condition):
                raise InputError(f"{flag(name)} takes COL=VALUE, such as type={name}, not {condition!r}.")

    def conditions(self) -> dict[str, str]:
        """The options that pick rows."""
        names = [each.name for each in fields(self) if each.metadata["metavar"] == "COL=VALUE"]
        return {name: value for name in names if (value := getattr(self, name)) is not None}


@dataclass(frozen=True, kw_only=True)
class ReadOptions(FileOptions, NuisanceOptions, ColumnOptions):
    """What it takes to make a `Dataset`. A job adds its own, and those that name columns are read here too."""

    def named_columns(self) -> dict[str, str]:
        """Each column that an option names, and that option. None of them is a feature."""
        named: dict[str, str] = {}
        # Where two name one column, the job's own option has the last word, unless it only leaves rows out.
        by_rank = sorted(fields(self), key=lambda each: each.name != "exclude")
        for each in reversed(by_rank):
            value, metavar = getattr(self, each.name), each.metadata["metavar"]
            if metavar == "COL=VALUE" and value:
                named |= {column: each.name for column, _ in split_conditions(value) if column not in named}
            elif metavar in ("COL", "COL,COL") and value:
                columns = [str(column).strip() for column in ([value] if metavar == "COL" else value)]
                named |= {column: each.name for column in columns if column not in named}
        return named

    def reads_like(self, other: "ReadOptions") -> bool:
        """Whether the two make the same `Dataset` of a file."""
        plain = [each.name for each in fields(ReadOptions) if each.name != "metadata"]
        return (
            self.metadata is other.metadata
            and all(getattr(self, name) == getattr(other, name) for name in plain)
            and self.named_columns() == other.named_columns()
            and self.conditions() == other.conditions()
            and getattr(self, "exclude", None) == getattr(other, "exclude", None)
        )


@dataclass(frozen=True, kw_only=True)
class ExcludeOptions(ReadOptions):
    """Columns"""

    exclude: str | None = option(None, "Leave out these rows, as if the file lacked them: sample=S12,S40.", "COL=VALUE")

    def conditions(self) -> dict[str, str]:
        """Those of the rows that remain. A job that gives the user's table back keeps every row, and has its own."""
        return {name: condition for name, condition in super().conditions().items() if name != "exclude"}


@dataclass(frozen=True, kw_only=True)
class InspectOptions(ReadOptions):
    """Columns"""

    target: Names = option((), "The columns that `calibrate` is to predict.", "COL,COL")
    validate: str | None = option(None, "Rows that only score a correction, such as kind=check.", "COL=VALUE")
