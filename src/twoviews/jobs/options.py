"""The options of the jobs on tables. Each is declared once, for Python and for the command line, under one name.

A job's options are a dataclass that inherits the groups it takes. Nothing heavy is imported here.
"""

import shlex
import sys
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from twoviews.core.errors import InputError, near_misses
from twoviews.core.summary import plain

METHODS = ("auto", "joint-embedding", "reconstruction", "pca", "spectral")
NEIGHBOURS = 15  # matched across batches
Names = tuple[str, ...]  # given as a list, or as one text with commas
_FRAME = "a frame"  # stands for one in a summary
_ALIASES = {"k": "components", "n_components": "components", "layer": "sheet"}


def option(default: Any, text: str, metavar: str | None = None, *flags: str, least: int | None = None) -> Any:
    """A field with its help. `flags` replace the one that its name gives, and `least` makes it a whole number."""
    return field(default=default, metadata={"help": text, "metavar": metavar, "flags": flags, "least": least})


def flag(name: str) -> str:
    return {"components": "-k", "assignments": "--set"}.get(name, f"--{name.replace('_', '-')}")


@dataclass(frozen=True, kw_only=True)
class Options:
    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """From a job's keyword arguments. None stands for the default, and a column's number for its name."""
        declared, values = {each.name: each for each in fields(cls)}, {}
        for name, value in given.items():
            name = _ALIASES.get(name, name)
            if name not in declared:
                raise InputError(f"There is no option {name!r} here. {near_misses(name, declared)}")
            if value is None:
                continue
            if getattr(value, "ndim", 0) and name != "metadata" and not _holds_names(value, declared[name].default):
                raise InputError(f"{flag(name)} names a column. Put these values in the table, and give their name.")
            least, metavar = declared[name].metadata["least"], declared[name].metadata["metavar"]
            if metavar in ("COL", "FIRST:LAST"):
                if not isinstance(value, str | Real):
                    raise InputError(f"{flag(name)} takes one text, {metavar}, not a {type(value).__name__}.")
                value = str(value)
            whole = isinstance(value, Integral) and not isinstance(value, bool)
            if least is not None and not (whole and value >= least):
                raise InputError(f"{flag(name)} must be at least {least} and whole, not {value!r}.")
            if declared[name].default == ():
                parts = filter(None, map(str.strip, value.split(","))) if isinstance(value, str) else value
                parts = parts if hasattr(parts, "__iter__") else [parts]
                value = tuple(str(part) if isinstance(part, Real) else part for part in parts)
            values[name] = value
        return cls(**values)

    def __post_init__(self) -> None:
        """Each group checks its own options, and calls this."""

    def given(self, group: type["Options"] | None = None) -> dict[str, Any]:
        """The options that are not at their defaults, of all or of one group."""
        pairs = [(each, getattr(self, each.name)) for each in fields(group or self)]
        return {each.name: value for each, value in pairs if hasattr(value, "iloc") or value != each.default}

    def config(self) -> dict[str, Any]:
        """All of them in JSON's types. An object, such as an augmentation, is its repr."""
        lists = {name: list(map(str, value)) for name, value in vars(self).items() if isinstance(value, tuple)}
        return plain(vars(self) | lists | {name: _FRAME for name, it in vars(self).items() if hasattr(it, "iloc")})

    def repeat(self, job: str, data: Any) -> list[str]:
        """The command and the Python that run the job again."""
        paths = data if isinstance(data, list | tuple) else [data]
        stored = all(isinstance(path, str | Path) for path in paths)
        given = {name: value for name, value in self.config().items() if name in self.given()}
        words = ["twoviews", job, *(map(str, paths) if stored else ())]
        for name, value in given.items():
            if isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            else:
                words += [flag(name), ",".join(map(str, value)) if isinstance(value, list) else str(value)]
        first = repr(plain(paths if len(paths) > 1 else paths[0])) if stored else "data"
        arguments = [first, *(f"{name}={name if value == _FRAME else repr(value)}" for name, value in given.items())]
        python = f"import twoviews as tv\n\nrun = tv.{job}({', '.join(arguments)})"
        in_shell = stored and _FRAME not in given.values()
        return [shlex.join([*words, "--out", "again"]), python] if in_shell else [python]


@dataclass(frozen=True, kw_only=True)
class FileOptions(Options):
    """File"""

    metadata: Path | None = option(None, "A second table with more columns for each sample, joined by id.", "SHEET")
    transpose: bool | None = option(
        None, "Each sample is a column, not a row. Tables of MaxQuant, DIA-NN, MZmine and featureCounts are recognised."
    )
    samples: Names = option((), "With samples in columns: which those are, such as `'S*,QC*'`.", "GLOB,GLOB")
    missing: Names = option((), "More values that mean a missing cell, such as 0,-99.", "MARK,MARK")
    sheet: str | None = option(None, "The Excel sheet, npz array or h5ad layer to read.", "NAME", "--sheet", "--layer")
    header_row: int | None = option(None, "The row of column names, counted from 1; 0 if there is none.", "N", least=0)
    decimal: str | None = option(None, "The decimal mark, where the file leaves it in doubt.", ".|,")
    encoding: str = option("utf-8-sig", "The encoding of a text file that is not UTF-8, such as cp1252.", "NAME")


@dataclass(frozen=True, kw_only=True)
class EmbedOptions(FileOptions):
    """Output"""

    corrected: bool = option(False, "Write the features as the embedding predicts them, in place of z1…zk.")
    flag_unusual: bool = option(
        False, "Add each row's distance within the embedding (t2) and from it (residual), and a flag."
    )
    batch_key: Names = option(
        (),
        "The new rows' batches, each of which is aligned with the fitted rows. By default, the run's columns.",
        "COL,COL",
    )
    label: str | None = option(
        None, "Predict this column, such as a cell type, from the nearest fitted rows, and flag new types.", "COL"
    )
    device: str = option("auto", "For images: auto, cpu, cuda, cuda:N or mps.", "NAME")


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(Options):
    """Columns"""

    label: str | None = option(
        None, "A known class or quantity, to score and colour the result. It is not fitted.", "COL"
    )
    ignore: Names = option((), "Numeric columns that are not measurements, such as `'id,time*'`.", "GLOB,GLOB")
    features: str | None = option(
        None,
        "The first and last column of measurements, such as 1100:2500. By default, all numeric ones.",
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

    def design_columns(self) -> list[str]:
        named = [*self.replicates, *self.batch_key, self.order or "", *self.protect]
        named += [condition.partition("=")[0] for condition in self.conditions().values()]
        return [str(name).strip() for name in named if name != ""]


@dataclass(frozen=True, kw_only=True)
class PreprocessOptions(Options):
    """Preprocessing"""

    preprocess: Names = option(
        (),
        "Steps in order, such as snv,savgol:15:2:1. For intensities: log2, log10, arcsinh, median, pqn. "
        "For spectra: snv, msc, emsc, baseline, savgol:WINDOW:ORDER:DERIVATIVE.",
        "STEPS",
    )
    fill: str | None = option(
        None, "How to fill missing cells: `estimate` from the rest of the row, `low` for non-detects, or `mean`.", "HOW"
    )
    max_missing: float | None = option(
        None, "Drop features that lack more than this share of values, such as 0.2.", "SHARE"
    )
    standardize: bool | None = option(None, "Scale columns to variance 1. On, except for counts.")
    counts: bool = option(False, "The values are raw counts: scale rows to the median total, and take log1p.")
    genes: int | None = option(None, "With --counts, keep the N most variable genes: 2,000 by default.", "N")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.genes is not None and not self.counts:
            raise InputError("--genes selects among counts, so it needs --counts.")
        usage = f"--max-missing is a share from 0 to 1, such as 0.2, not {self.max_missing!r}."
        if self.max_missing is not None:
            object.__setattr__(self, "max_missing", amount(self.max_missing, usage, most=1))


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    """Model"""

    method: str = option(
        "auto", f"{', '.join(METHODS)}. The default, auto, takes the best on held-out samples.", "NAME"
    )
    diagnose: bool | None = option(None, "Compare the methods on held-out samples. On for tables, off for images.")
    components: int | None = option(
        None, "The number of coordinates: 8 by default, 64 for images.", "N", "-k", "--components", least=1
    )
    match: int | None = option(
        None,
        f"How many similar rows of other batches stand in for replicates: {NEIGHBOURS}, or 0 if there are real ones.",
        "N",
        least=0,
    )
    augment: Names = option(
        (), "Simulated noise to ignore: mask:SHARE, gaussian:VARIANCE, or for counts thin:SHARE.", "NAME:X"
    )
    alignment: float | str = option(
        "auto", "α: how hard to remove the nuisance. By default, chosen from the data.", "X"
    )
    shrinkage: float | str = option(
        "auto", "λ: a larger one guards against overfitting. By default, chosen from the data.", "X"
    )
    seed: int = option(0, "Seeds the folds and the sampled views.", "N", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method not in METHODS:
            raise InputError(f"There is no method {self.method!r}. {near_misses(str(self.method), METHODS)}")
        for name in ("alignment", "shrinkage"):
            if (text := getattr(self, name)) != "auto":
                usage = f"--{name} is auto or a number of at least 0, not {text!r}."
                object.__setattr__(self, name, amount(text, usage))


@dataclass(frozen=True, kw_only=True)
class BackboneOptions(Options):
    """Images"""

    backbone: str | None = option(None, "Fit on this frozen network's features, such as resnet18.", "NAME")
    pretrained: bool = option(False, "Download the backbone's public weights.")
    init: Path | None = option(None, "Take the backbone's weights from this run or file.")
    inject: str | None = option(
        None, "The noise to ignore, such as fog:3. Each image is paired with a noisy copy.", "NOISE"
    )
    limit: int | None = option(None, "Use only so many images.", "N")
    device: str = option("auto", "auto, cpu, cuda, cuda:N or mps.", "NAME")


@dataclass(frozen=True, kw_only=True)
class TableOptions(FileOptions, PreprocessOptions, NuisanceOptions, ColumnOptions):
    """What it takes to read a table and make it ready for any closed form."""


@dataclass(frozen=True, kw_only=True)
class EmbeddingOptions(TableOptions, ModelOptions):
    """Model"""

    batches: str | None = option(
        None,
        "With --batch-key: `matched` aligns the populations that batches share; `means` removes all that differs.",
        "HOW",
    )
    scheduler: str | None = option(None, "A Dask scheduler whose workers share the fit.", "ADDRESS")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.match and not self.batch_key:
            raise InputError("--match pairs rows across batches, so it needs --batch-key.")
        if not self.counts and any(isinstance(step, str) and step.lower().startswith("thin") for step in self.augment):
            raise InputError("Thinning draws from counts, so it needs --counts.")
        if self.batches not in (None, "matched", "means"):
            raise InputError(f"--batches is matched or means, not {self.batches!r}.")
        if self.batches and not self.batch_key:
            raise InputError("--batches says how to treat the batches, so it needs --batch-key.")
        if self.batches == "matched" and (other := self.why_not_matched()):
            raise InputError(f"--batches matched does not go with {other}. Leave one of them out.")

    def why_not_matched(self) -> str | None:
        """The option, if any, under which the batch means are the nuisance: true replicates say more than matches."""
        for name in self.given().keys() & {"replicates", "replicates_pattern", "order", "qc"}:
            return flag(name)
        return "--match 0" if self.match == 0 else f"--method {self.method}" if self.method in METHODS[3:] else None


@dataclass(frozen=True, kw_only=True)
class FitOptions(BackboneOptions, EmbeddingOptions):
    """Those of `fit`, for a table or for images."""


def _holds_names(array: Any, default: Any) -> bool:
    """Whether it can be a list of names, as `frame.columns[:3]` is, and not a value for each row."""
    return default == () and not hasattr(array, "iloc") and array.ndim == 1 and len(set(array)) == len(array)


def amount(text: Any, usage: str, most: float = sys.float_info.max) -> float:
    try:
        if 0 <= (value := float(text)) <= most:
            return value
    except (TypeError, ValueError):
        pass
    raise InputError(usage)
