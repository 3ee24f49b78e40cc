"""The options that the commands on tables share, and their meaning. Nothing heavy is imported here."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Self

import typer

from twoviews.core.errors import InputError, near_misses

METHODS = ("auto", "joint-embedding", "reconstruction", "pca", "spectral")
NEIGHBOURS = 15  # matched across batches


def _option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


Label = Annotated[str | None, _option("Columns", "A column to score the embedding on.", metavar="COL")]
Ignore = Annotated[list[str] | None, _option("Columns", "Columns that are not features.", metavar="GLOB,GLOB")]
Features = Annotated[str | None, _option("Columns", "The range of feature columns.", metavar="FIRST:LAST")]
Metadata = Annotated[Path | None, _option("Columns", "A sample sheet, joined by id.", metavar="SHEET")]

Transpose = Annotated[bool | None, _option("File", "The samples are in the columns.", "--transpose/--no-transpose")]
Sheet = Annotated[
    str | None, _option("File", "The sheet, npz array or h5ad layer.", "--sheet", "--layer", metavar="NAME")
]
HeaderRow = Annotated[int | None, _option("File", "The row of column names; 0 if there is none.", metavar="N")]
Decimal = Annotated[str | None, _option("File", "The decimal mark, where the file leaves it in doubt.", metavar=".|,")]
Encoding = Annotated[str, _option("File", "Of a text file, if not UTF-8.", metavar="NAME")]

Replicates = Annotated[
    list[str] | None, _option("Nuisance", "Rows that agree in these measure one item.", metavar="COL,COL")
]
Pattern = Annotated[str | None, _option("Nuisance", "The part of an id that replicates share.", metavar="REGEX")]
BatchKey = Annotated[
    list[str] | None, _option("Nuisance", "Rows that agree in these are one batch.", metavar="COL,COL")
]
Match = Annotated[
    int | None,
    _option("Nuisance", f"Neighbours matched across batches: {NEIGHBOURS}, or 0 with replicates.", metavar="N"),
]
Background = Annotated[str | None, _option("Nuisance", "The rows that hold nuisance only.", metavar="COL=VALUE")]

Components = Annotated[
    int | None, _option("Model", "Dimensions: 8 by default, 64 for images.", "-k", "--components", metavar="N")
]
Augment = Annotated[
    list[str] | None, _option("Model", "mask:SHARE, gaussian:VARIANCE or thin:SHARE.", metavar="NAME:X")
]
Alignment = Annotated[str, _option("Model", "α, the weight of the nuisance. Chosen by default.", metavar="X")]
Shrinkage = Annotated[str, _option("Model", "λ, isotropic noise. Chosen by default.", metavar="X")]
Seed = Annotated[int, _option("Model", "Seeds the folds and the sampled views.", metavar="N")]
Scheduler = Annotated[str | None, _option("Model", "A Dask scheduler whose workers share the fit.", metavar="ADDRESS")]

Steps = Annotated[list[str] | None, _option("Preprocessing", "For spectra: snv,savgol:15:2:1.", metavar="STEPS")]
Standardize = Annotated[
    bool | None,
    _option("Preprocessing", "Scale columns to variance 1. On, except for counts.", "--standardize/--no-standardize"),
]
Counts = Annotated[bool, _option("Preprocessing", "Normalise counts to the median depth, and take log1p.", "--counts")]
Genes = Annotated[
    int | None, _option("Preprocessing", "With --counts, keep the N most variable; 2,000 by default.", metavar="N")
]


@dataclass(frozen=True)
class Request:
    """A command's options, named as on the command line."""

    data: Path
    label: str | None = None
    ignore: tuple[str, ...] = ()
    features: str | None = None
    metadata: Path | None = None
    transpose: bool = False
    sheet: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    replicates: tuple[str, ...] = ()
    replicates_pattern: str | None = None
    batch_key: tuple[str, ...] = ()
    match: int | None = None
    background: str | None = None
    components: int | None = None
    method: str = "auto"
    augment: tuple[str, ...] = ()
    alignment: str = "auto"
    shrinkage: str = "auto"
    seed: int = 0
    scheduler: str | None = None
    preprocess: tuple[str, ...] = ()
    standardize: bool | None = None
    counts: bool = False
    genes: int | None = None

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        """From a command's arguments. A list option may be repeated, or hold several values between commas."""
        given = {field.name: options[field.name] for field in fields(cls) if options.get(field.name) is not None}
        for name, value in given.items():
            if isinstance(value, list | tuple):
                given[name] = tuple(filter(None, map(str.strip, ",".join(value).split(","))))
        return cls(**given)

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"There is no method {self.method!r}. {near_misses(self.method, METHODS)}")
        for flag, value, least in [
            ("-k", self.components, 1),
            ("--match", self.match, 0),
            ("--seed", self.seed, 0),
            ("--header-row", self.header_row, 0),
        ]:
            if value is not None and value < least:
                raise InputError(f"{flag} must be at least {least}, not {value}.")
        if self.background is not None and "=" not in self.background:
            raise InputError(f"--background takes COL=VALUE, such as type=blank, not {self.background!r}.")
        if self.match and not self.batch_key:
            raise InputError("--match pairs rows across batches, so it needs --batch-key.")
        if self.genes is not None and not self.counts:
            raise InputError("--genes selects among counts, so it needs --counts.")

    def strength(self, name: str) -> float | str:
        text = getattr(self, name)
        return text if text == "auto" else _amount(text, f"--{name} is auto or a number of at least 0, not {text!r}.")

    def augmentations(self) -> list[Any]:
        from twoviews.linear import Gaussian, Mask, Thinning

        kinds = {"mask": Mask, "gaussian": Gaussian, "thin": Thinning, "thinning": Thinning}
        steps: list[Any] = []
        for text in self.augment:
            name, _, amount = text.lower().partition(":")
            usage = f"--augment takes mask:SHARE, gaussian:VARIANCE or thin:SHARE, such as mask:0.2, not {text!r}."
            if name not in kinds:
                raise InputError(usage)
            if kinds[name] is Thinning and not self.counts:
                raise InputError("Thinning draws from counts, so it needs --counts.")
            steps.append(kinds[name](_amount(amount, usage)))
            steps[-1].check(1)
        return steps


def _amount(text: str, usage: str) -> float:
    try:
        if 0 <= (value := float(text)) < float("inf"):
            return value
    except ValueError:
        pass
    raise InputError(usage)
