"""Every decision about a file. A run stores it, and reads later files by it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import pandas as pd

from twoviews.core.errors import listing
from twoviews.core.findings import GOOD, Check
from twoviews.tables import Layout

FEATURE, NOTE, LEFT_ALONE = "feature", "note", "left alone"  # the roles that no option gives
IS_TEXT = "it is text"
SCALES = {"raw": "intensities", "log": "logarithms", "counts": "counts"}
_EARLIER = ("features", "layout", "n_unnamed")
_FORMATS = {
    "text": "delimited text",
    "xlsx": "an Excel workbook",
    "parquet": "Parquet",
    "h5ad": "an h5ad file",
    "anndata": "an AnnData",
    "cell_ranger": "Cell Ranger's matrix",
    "frame": "a frame",
    "fcs": "FCS",
    "spectra": "an instrument's spectra",
}


@dataclass(frozen=True)
class Column:
    """A column that is no feature. Its role is the option that names it, or else a note, or left alone."""

    name: str
    role: str
    reason: str


@dataclass(frozen=True, repr=False)
class Plan:
    """How a table was understood. Print it to read it.

    >>> import twoviews as tv
    >>> wheat = tv.simulate.spectra()
    >>> plan = tv.read(wheat.assign(nitrogen=wheat["protein"] / 5.7), target="protein").plan
    >>> plan.spectrum, plan.features[-1]
    (True, '2500')
    >>> plan.left_alone
    {'nitrogen': 'it lies outside the numbered columns 1100 to 2500'}
    """

    features: list[str]
    layout: Layout = field(default_factory=Layout)  # as far as it holds for later files
    n_unnamed: int | None = None  # how many columns the file has, if it does not name them
    format: str | None = None
    program: str | None = None  # that wrote the file, if it was recognised
    quantity: str | None = None  # which was taken, of several for each sample
    transposed: bool = False
    rows: int | None = None
    joined_by: str | None = None  # the key of the sample sheet
    scale: str | None = None  # one of SCALES, or None if the values leave it in doubt
    spectrum: bool = False  # the features lie along an axis
    columns: list[Column] = field(default_factory=list)  # all but the features
    long: list[str] = field(default_factory=list)  # the columns of samples, features and values that were pivoted

    @property
    def left_alone(self) -> dict[str, str]:
        """The numeric columns that may not be measurements, with the reason for each."""
        return {column.name: column.reason for column in self.columns if column.role == LEFT_ALONE}

    def roles(self) -> pd.DataFrame:
        """A row for every column, with its name, role and reason."""
        features = [Column(name, FEATURE, "it holds numbers") for name in self.features]
        return pd.DataFrame(map(vars, [*self.columns, *features]))

    def check(self) -> Check | None:
        """For a job's findings, if any column was left alone."""
        if not self.left_alone:
            return None
        sentence = f"Left alone, as they may not be measurements: {listing(self.left_alone, 12)}."
        return Check("columns", GOOD, sentence, "--features brings them back.", len(self.left_alone))

    def facts(self) -> list[tuple[str, str]]:
        """The layout, the join key and the scale, in words."""
        kind = _FORMATS.get(self.format or "", f"a matrix ({self.format})")
        kind += f", as {self.program} writes it" if self.program else ""
        where = "a long table" if self.long else "columns" if self.transposed else "rows"
        shape = f"{self.rows or 0:,} samples in {where}"
        shape += f", with {len(self.features):,} features" + ", which are a spectrum" * self.spectrum
        facts = {
            "Format": kind,
            "Layout": shape,
            "Pivoted": self.long and "samples from {}, features from {}, and values from {}".format(*self.long),
            "Quantity": self.quantity,
            "Missing": listing(self.layout.missing),
            "Sheet": self.joined_by and f"joined by {self.joined_by}",
            "Scale": SCALES.get(self.scale or "", "in doubt"),
        }
        return [(name, str(text)) for name, text in facts.items() if text]

    def column_rows(self) -> list[list[str]]:
        """Name, role and reason, with the features in one row."""
        rows = [[column.name, column.role, column.reason] for column in self.columns]
        return [*rows, [listing(self.features, 4), "features", "they hold numbers, and no option names them"]]

    def __repr__(self) -> str:
        lines = [f"{name}: {text}" for name, text in self.facts()]
        return "\n".join(lines + [f"  {name}: {role}, as {reason}" for name, role, reason in self.column_rows()])

    def stored(self) -> dict[str, Any]:
        """For a model file, which may be passed on: without the names of the text columns that no option names."""
        return asdict(replace(self, columns=[column for column in self.columns if column.reason != IS_TEXT]))

    @classmethod
    def restored(cls, contents: dict[str, Any]) -> Self:
        """From a model file's contents. Earlier formats have only features, a layout and n_unnamed in its place."""
        stored = contents.get("plan") or {name: contents[name] for name in _EARLIER if name in contents}
        layout = dict(stored.get("layout", {}))
        layout |= {name: tuple(value) for name, value in layout.items() if isinstance(value, list)}
        if "plan" not in contents:
            layout.pop("encoding", None)  # which was the default, whatever the user gave
        columns = [Column(**column) for column in stored.get("columns", ())]
        return cls(**stored | {"layout": Layout(**layout), "columns": columns})
