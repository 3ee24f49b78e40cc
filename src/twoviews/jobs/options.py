"""The options of `fit` and `embed`. Nothing heavy is imported here."""

from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

from twoviews.core.errors import InputError, near_misses
from twoviews.core.options import Names, Options, amount, option
from twoviews.dataset.options import ExcludeOptions, FileOptions, ReadOptions

METHODS = ("auto", "joint-embedding", "reconstruction", "pca", "spectral")
NEIGHBOURS = 15  # matched across batches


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
    components: int | str | None = option(
        None,
        "The number of coordinates: 8 by default, 64 for images. For a screen, `all` keeps every feature, whitened.",
        "N",
        "-k",
        "--components",
    )
    match: int | None = option(
        None,
        f"With --batches means: how many similar rows of other batches stand in for replicates, {NEIGHBOURS} if none.",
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
        if isinstance(self.components, str):
            word = self.components.strip().lower()
            object.__setattr__(self, "components", int(word) if word.isdecimal() else word)
        k = self.components
        if not (k in (None, "all") or (isinstance(k, Integral) and not isinstance(k, bool) and int(k) >= 1)):
            raise InputError(f"-k must be at least 1 and whole, or all, not {k!r}.")
        if self.all_features and (self.augment or self.match or self.method not in METHODS[:2]):
            raise InputError("-k all is a joint embedding, and takes no --augment, --match or other --method.")

    @property
    def all_features(self) -> bool:
        return self.components == "all"

    @property
    def k(self) -> int:
        """The number of coordinates, or 0 if none is given."""
        return 0 if self.all_features else int(self.components or 0)


@dataclass(frozen=True, kw_only=True)
class BackboneOptions(Options):
    """Images"""

    backbone: str | None = option(None, "Fit on this frozen network's features, such as resnet18.", "NAME")
    pretrained: bool = option(False, "Download the backbone's public weights.")
    init: Path | None = option(None, "Take the backbone's weights from this run or file.")
    inject: str | None = option(
        None,
        "The noise to ignore, such as fog:3. With --batch-key it is `batches`: each other's colour and sharpness.",
        "NOISE",
    )
    preset: str | None = option(None, "microscopy: also ignore the angle and the magnification.", "NAME")
    pool: str | None = option(None, "centre: describe only each image's middle, as for one cell in a crop.", "WHERE")
    size: str | int | tuple[int, ...] | None = option(
        None, "Show the network images of this size, such as 224 or 64x128. By default, their own.", "SIZE"
    )
    channel_files: Names = option(
        (), "If each channel is a file: what marks them, such as _w1,_w2, or the sheet's columns.", "A,B"
    )
    limit: int | None = option(None, "Use only so many images.", "N")
    device: str = option("auto", "auto, cpu, cuda, cuda:N or mps.", "NAME")


@dataclass(frozen=True, kw_only=True)
class TableOptions(PreprocessOptions, ReadOptions):
    """What it takes to read a table and make it ready for any closed form."""


@dataclass(frozen=True, kw_only=True)
class EmbeddingOptions(TableOptions, ModelOptions):
    """Model"""

    batches: str | None = option(
        None,
        "With --batch-key: `matched` aligns the populations that batches share; `means` removes all that differs.",
        "HOW",
    )
    strength: float | None = option(
        None, "How far to match batches: 0 not at all, 1 as far as the evidence goes, and 3 much further.", "X"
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
        if self.strength is not None:
            usage = f"--strength is a number from 0 to 100, such as 0.5 or 3, not {self.strength!r}."
            object.__setattr__(self, "strength", amount(self.strength, usage, most=100))
            if not self.batch_key or self.batches == "means":
                raise InputError("--strength says how far to match batches, so it needs --batch-key, and not means.")
        if self.asks_to_match and (other := self.why_not_matched()):
            asking = "--batches matched" if self.batches else "--strength"
            raise InputError(f"{asking} does not go with {other}. Leave one of them out.")

    @property
    def asks_to_match(self) -> bool:
        return self.batches == "matched" or self.strength is not None

    def why_not_matched(self) -> str | None:
        """The option, if any, under which the batches' means are the nuisance."""
        if self.order:
            return "--order"
        if self.all_features:
            return "-k all"
        if self.match == 0:
            return "--match 0"
        return f"--method {self.method}" if self.method in METHODS[3:] else None


@dataclass(frozen=True, kw_only=True)
class FitOptions(BackboneOptions, EmbeddingOptions, ExcludeOptions):
    """Those of `fit`, for a table or for images."""
