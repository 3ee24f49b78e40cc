"""Stop and ask about a table of no known program whose rows do not seem to be samples.

A table seems long if two columns of repeated names cross each other, and there is only one column of values, or the
names are such as `analyte` and `value`. Its samples seem to be in the columns if those are named like raw files or QCs,
or hold several quantities each; or if it has columns of m/z and retention time, or starts with a column of genes, peaks
or wavelengths. `--no-transpose` confirms that each row is a sample.
"""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from twoviews.core.errors import Question, listing
from twoviews.tables._numbers import MISSING
from twoviews.tables._parquet import ParquetReader
from twoviews.tables._quantities import AMOUNT
from twoviews.tables._rows import looks_numeric
from twoviews.tables._sample_columns import AXIS, refuse_rival_quantities
from twoviews.tables._source import Reader
from twoviews.tables._text import TextReader
from twoviews.tables.columns import Columns, match_columns
from twoviews.tables.frames import FrameReader

_MOST_COLUMNS = 150  # of a long table
_HEAD_ROWS = 20_000
_FEWEST_ROWS = 6
_FEW_NUMERIC = 6  # with more numeric columns, only names can show that a table is long

_MOLECULE = r"gene|probe(set)?|transcript|protein|peptide|metabolite|lipid|analyte|feature|m/?z"
_SUFFIX = r"s?[\W_]*(id|name|symbol|group|sequence|accession|key)?s?"
_FEATURE_COLUMN = re.compile(rf"({_MOLECULE}){_SUFFIX}([\W_](id|name|label))?", re.IGNORECASE)
_LONG_FEATURE = re.compile(
    rf"(.*[\W_])?({_MOLECULE}|compound|component|molecule|assay|variable|parameter|marker|target(?=.?name)|sequence|transition"
    rf"|precursor|element|otu|taxon){_SUFFIX}",
    re.IGNORECASE,
)
_LONG_SAMPLE = re.compile(r"sample|(\b|_)run|file|replicate.?name|injection|spectrum|^id$", re.IGNORECASE)
_LONG_VALUE = re.compile(
    rf"(.*[\W_])?({AMOUNT}|value|result|expression|level|absorbance|reflectance|c[tq])([\W_].*)?", re.IGNORECASE
)
_SAMPLE_FILE = re.compile(
    r"\.(cel|raw|mzx?ml|wiff|cdf|bam)\b|^(gsm|[sed]rr)\d{4}|^(sample|run|injection|patient|subject)[\W_]*\d",
    re.IGNORECASE,
)
_CONTROL = re.compile(r"(.*[\W_])?(qc|blank|pool(ed)?)[\W_]*\d+", re.IGNORECASE)
_FEATURE_ID = r"ENS[A-Z]*[GTP]\d{6,}.*|.+_at|ILMN_\d+|cg\d{8}|M\d+T\d+.*|FT\d{3,}|HMDB\d+|(?:sp|tr)\|.+"
_PROTEOMIC = re.compile(
    r"(.*\.)?(protein[\W_]?(accession|group|id)s?|(peptide|stripped|modified)[\W_]?sequence)", re.IGNORECASE
)
_MASS = re.compile(r"(row |average |avg )?(m[/_.]?z(med)?|pepmass|mass)", re.IGNORECASE)
_TIME = re.compile(r"(row |average |avg )?(rt(med)?|retention[\W_]?time)(\W.*)?", re.IGNORECASE)


def check_arrangement(path: Path, reader: Reader, columns: Columns, has_sheet: bool) -> None:
    """Raise InputError if the rows do not seem to be samples. A sample sheet, or a range of features, can show that."""
    if not isinstance(reader, TextReader | FrameReader | ParquetReader) or getattr(reader, "pivot", None):
        return
    may_be_long = len(reader.columns) <= _MOST_COLUMNS
    head = reader.head(_HEAD_ROWS, _MOST_COLUMNS) if may_be_long else reader.head(1000, 2)
    if head.empty:
        return
    has_samples_in_rows = has_sheet or columns.span is not None or _names_a_column(path, reader.columns, head, columns)
    if not has_samples_in_rows:
        refuse_rival_quantities(path, reader.columns)
    if may_be_long:
        _refuse_long(path, head, columns.named)
    if not has_samples_in_rows:
        _refuse_transposed(path, reader.columns, head)


def _refuse_long(path: Path, head: pd.DataFrame, named: Sequence[str]) -> None:
    if found := _long_columns(head, set(match_columns(named, head.columns))):
        sample, feature, value = found
        columns = f"{sample},{feature},{value}"
        raise Question(
            f"{path} looks like a long table, with a row for each {feature} in each {sample}. Name the columns of its "
            f"samples, features and values, as in --long {columns!r}. If each row is a sample, --no-transpose "
            "confirms it.",
            f"Does each row hold one {value}, of one {feature} in one {sample}?",
            {"Yes": {"long": list(found)}, "No, each row is a sample": {"transpose": False}},
        )


def _names_a_column(path: Path, headings: list[str], head: pd.DataFrame, columns: Columns) -> bool:
    """Whether an option says that some column describes the samples. One that names a row is an error."""
    named = [*columns.named, *columns.ignore]
    found = match_columns(named, headings)
    corner = [str(cell) for cell in head.iloc[:10, :2].to_numpy(object).ravel()]
    for name, column in zip(named, found, strict=True):
        if column is None and match_columns([name], corner)[0]:
            raise Question(
                f"In {path}, {name!r} is a row and not a column. Add --transpose.",
                "Does each column hold a sample?",
                {"Yes": {"transpose": True}},
            )
    return any(found[: len(columns.named)]) or headings[0] in found


def _refuse_transposed(path: Path, headings: list[str], head: pd.DataFrame) -> None:
    if sign := _sign_of_transposition(headings[:1000], _as_text(head.iloc[:1000, 0])):
        raise Question(
            f"The samples of {path} seem to be in its columns ({listing(headings, 5)}), since {sign}. If so, add "
            "--transpose. If each row holds one value of a sample, give --long SAMPLE,FEATURE,VALUE. If each row is a "
            "sample, --no-transpose confirms it.",
            "Does each column hold a sample?",
            {"Yes": {"transpose": True}, "No, each row does": {"transpose": False}},
        )


def _sign_of_transposition(headings: list[str], first: pd.Series) -> str | None:
    if sum(bool(_SAMPLE_FILE.search(name)) for name in headings) > len(headings) / 2:
        return "those are named like samples or their files"
    if len(controls := list(filter(_CONTROL.fullmatch, headings))) > 1:
        return f"{controls[0]} and {controls[1]} are among them"
    if any(map(_MASS.fullmatch, headings)) and any(map(_TIME.fullmatch, headings)):
        return "each row has an m/z and a retention time"
    if first.str.fullmatch(_FEATURE_ID).mean() > 0.5:
        return f"its rows are named like features, such as {first.iloc[0]}"
    if found := next(filter(_PROTEOMIC.fullmatch, headings), None):
        return f"each row has a {found}"
    # A column `protein` of fractions is a reference value.
    is_measured = first.str.fullmatch(r"-?\d*[.,]\d+").any() and not _MASS.fullmatch(headings[0])
    names_features = _FEATURE_COLUMN.fullmatch(headings[0]) and not is_measured and first.nunique() > len(first) / 2
    if names_features or AXIS.fullmatch(headings[0]):
        return f"each row has its own {headings[0]}"
    return None


def _long_columns(head: pd.DataFrame, named: set[str | None]) -> tuple[str, str, str] | None:
    """The columns that seem to hold the samples, the features and the values."""
    if len(head) < _FEWEST_ROWS or not head.columns.is_unique:
        return None
    start = head.iloc[:200]
    numeric = [name for name in head if name not in named and _is_numeric(start[name])]
    features = [name for name in head if name not in named and _names_features(name, name in numeric)]
    called_values = list(filter(_LONG_VALUE.fullmatch, numeric))
    if len(numeric) > _FEW_NUMERIC and not (features and called_values):
        return None

    codes = pd.DataFrame({name: pd.factorize(head[name], use_na_sentinel=False)[0] for name in head})
    levels = codes.max() + 1

    def n_pairs(a: str, b: str) -> int:
        return (codes[a] * levels[b] + codes[b]).nunique()

    def values_of(sample: str, feature: str) -> list[str]:
        """The numeric columns that describe neither the sample nor the feature, with the likeliest first."""
        found = [name for name in numeric if name not in (sample, feature) and not _is_serial(start[name])]
        found = [name for name in found if all(n_pairs(name, key) > levels[key] for key in (sample, feature))]
        return sorted(found, key=lambda name: name not in called_values)

    repeated = [name for name in head if levels[name] <= 0.75 * len(head) and not _has_fractions(start[name])]
    samples = [name for name in repeated if name not in features]
    samples.sort(key=lambda name: (not _LONG_SAMPLE.search(name), -levels[name]))
    # By their names. The first rows of a file that is sorted by sample may show only one.
    for sample, feature in product(filter(_LONG_SAMPLE.search, samples), features if called_values else ()):
        if n_pairs(sample, feature) >= 2 * levels[sample]:
            return sample, feature, next(iter(values_of(sample, feature)), called_values[0])
    # By their pattern: each pair occurs once, and the features recur from sample to sample.
    keys = features if len(numeric) > _FEW_NUMERIC else [*features, *reversed(samples)]
    for sample, feature in product(samples, keys):
        pairs = n_pairs(sample, feature)
        if feature in named or pairs < max(0.9 * len(head), 1.3 * levels[sample], 1.3 * levels[feature]):
            continue
        values = values_of(sample, feature)
        is_called_so = feature in features and any(name in called_values for name in values)
        if len(values) == 1 or is_called_so or "value" in map(str.lower, values):
            return sample, feature, values[0]
    return None


def _names_features(heading: str, is_numeric: bool) -> bool:
    """A column `protein` of numbers is a reference value, and a `sequence` of them is the run order."""
    if AXIS.fullmatch(heading) or (_MASS.fullmatch(heading) and heading.lower() != "mass"):
        return True
    return _LONG_FEATURE.fullmatch(heading) is not None and (not is_numeric or heading.lower().endswith("id"))


def _has_fractions(cells: pd.Series) -> bool:
    return bool(_as_text(cells).str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").any())


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype("string").fillna("").str.strip()


def _is_numeric(cells: pd.Series) -> bool:
    if cells.dtype.kind in "iuf":
        return True
    words = [word for word in map(str, cells.dropna().tolist()) if word.strip().lower() not in MISSING]
    return sum(map(looks_numeric, words)) > len(words) / 2


def _is_serial(cells: pd.Series) -> bool:
    return bool((pd.to_numeric(_as_text(cells), errors="coerce").astype(float).diff().iloc[1:] == 1).all())
