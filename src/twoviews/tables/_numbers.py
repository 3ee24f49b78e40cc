"""Numbers as people type them: decimal commas, grouped thousands, typographic signs, words for "missing"."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twoviews.core.errors import Question, listing, warn

MISSING = ["", "-", "--", ".", "?", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"]
NONDETECT = r"(?i)^\s*([<≤].*|n[./]?[dfq]\.?|b?[dq]l|b?l?l[o]?[dq]|not (det|found|quant).*|below .*|undet.*)\s*$"
# A NaN with one more bit set. It is missing to all who ask, and keeps that bit through copies and through float32.
# Its lowest bits say which of the `nondetect_marks` stood in the cell.
UNDETECTED = np.uint64(0x7FFC << 48).view(np.float64)
_PLAIN = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+([{decimal}]\d*)?$"
_DECORATED = r"^\s*([(<>≤≥~$€£]\s*-?\d[\d.,]*\)?|-?\d+([.,]\d+\s*|\s+)[^\d\s]{1,10}|\d[\d.,]*[%-]|-?\d+[.,]\d+)\s*$"


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def is_blank(cells: pa.Array) -> np.ndarray:
    return pc.is_in(tidy(cells), pa.array(MISSING)).to_numpy(zero_copy_only=False)


def missing_numbers(missing: Sequence[str]) -> list[float]:
    return [float(word) for word in missing if re.match(_PLAIN, word.lower())]


def means_nondetect(missing: Sequence[str]) -> bool:
    return 0 in missing_numbers(missing) or len(nondetect_marks(missing)) > 1


def nondetect_marks(missing: Sequence[str]) -> list[str]:
    return ["0", *sorted({word for word in missing if re.match(NONDETECT, word)})]


def is_undetected(X: np.ndarray) -> np.ndarray:
    return X.view(f"u{X.itemsize}") >> 16 == UNDETECTED.astype(X.dtype).view(f"u{X.itemsize}") >> 16


def with_marks(X: np.ndarray, old: np.ndarray, missing: Sequence[str]) -> np.ndarray:
    """X with the marks of the non-detects in `old`, where it has no value for them. Of objects, if any is a word."""
    gaps = is_undetected(old) & np.isnan(X)
    codes = old[gaps].view(f"u{old.itemsize}") & 0xFFFF
    marks = np.array([0.0, *(word.replace("*", "LOD") for word in nondetect_marks(missing)[1:])], object)
    X = X.astype(object if codes.any() else X.dtype)
    X[gaps] = marks[codes]
    return X


def blanked(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    return pc.if_else(_among(cells, missing), "", cells) if missing else cells


def measured(cells: pa.Array, decimal: str | None, missing: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """`parse`, with more words for missing. Those that say so give `UNDETECTED`."""
    values, text = parse(blanked(cells, missing), decimal)
    for code, word in enumerate(nondetect_marks(missing)[1:], 1):
        values = np.where(_among(cells, [word]), (UNDETECTED.view(np.uint64) + code).view(np.float64), values)
    return values, text


def _among(cells: pa.Array, missing: Sequence[str]) -> np.ndarray:
    """Whether a cell is one of these words, in any letter case. Spaces do not count, and * stands for anything."""
    words = [re.escape("".join(word.split())).replace(r"\*", ".*") for word in missing if not missing_numbers([word])]
    return matches(pc.replace_substring(cells, " ", ""), f"(?i)^({'|'.join(words)})$")


def parse(cells: pa.Array, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The cells' values, NaN where missing, and a mask of the cells that are text.

    If the decimal mark is unknown, a point is taken as one, and nothing is taken as a thousands separator.
    """
    if decimal != ",":
        try:
            values = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
            return values.to_numpy(zero_copy_only=False), np.zeros(len(cells), bool)
        except pa.ArrowInvalid:
            pass
    cells = tidy(cells)
    missing = pc.is_in(cells, pa.array(MISSING)).to_numpy(zero_copy_only=False)
    if decimal:
        marks = " '’" + ("." if decimal == "," else ",")
        grouped = matches(cells, _GROUPED.format(marks=marks, decimal=decimal))
        if grouped.any():
            cells = pc.if_else(grouped, pc.replace_substring_regex(cells, f"[{marks}]", ""), cells)
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "not a mark"), ",", ".")
    number = matches(cells, _PLAIN)
    return pc.if_else(number, cells, None).cast(pa.float64()).to_numpy(zero_copy_only=False), ~number & ~missing


def decimal_mark(cells: pa.Array, name: object, commas_likely: bool = False) -> str | None:
    """The mark that most cells can only be read with, or None if no cell needs one to be known."""
    if not commas_likely and not pc.any(pc.match_substring_regex(cells, r"\d[, '’\x{a0}\x{202f}]\d")).as_py():
        return None
    cells = tidy(cells)
    as_point, text_with_point = parse(cells, ".")
    as_comma, text_with_comma = parse(cells, ",")
    points, commas = (text_with_comma & ~text_with_point).sum(), (text_with_point & ~text_with_comma).sum()
    if points or commas:
        return "." if points >= commas else ","
    differ = np.flatnonzero(np.isfinite(as_point) & (as_point != as_comma))
    if len(differ):
        first = int(differ[0])
        raise Question(
            f"In {name}, {cells[first].as_py()!r} could mean {as_point[first]:g} or {as_comma[first]:g}. "
            "Give the decimal mark: --decimal . or --decimal ,",
            f"What does {cells[first].as_py()} mean?",
            {f"{as_point[first]:g}": {"decimal": "."}, f"{as_comma[first]:g}": {"decimal": ","}},
        )
    return None


def numeric_columns(
    cells: pa.Array, names: Iterable[str], decimal: str | None, unnamed: Collection[str] = ()
) -> list[str]:
    """Those of mostly numbers, less codes with leading zeros. `cells` holds these columns, row after row."""
    names = list(names)
    values, text = (array.reshape(-1, len(names) or 1) for array in parse(cells, decimal))
    padded = matches(cells, r"^\s*0\d+\s*$").reshape(text.shape).sum(axis=0)
    numbers, fractions = (~np.isnan(values)).sum(axis=0), (values > np.floor(values)).any(axis=0)
    found: list[str] = []
    codes, first_fraction = [], fractions.argmax()
    for j, name in enumerate(names):
        if numbers[j] < text[:, j].sum():
            odd = cells.take(np.flatnonzero(text[:, j]) * len(names) + j)
            if numbers[j] + (matches(odd, _DECORATED) | matches(odd, NONDETECT)).sum() > len(odd) / 4:
                cause = f"Column {name!r} is left out as text, for cells such as {odd[0].as_py()!r}."
                warn(f"{cause} If it is a measurement, write it as plain numbers, or name such cells with --missing.")
        elif padded[j] and not fractions[j]:
            codes += [name] if found else []  # before the first feature, ids are no surprise
        elif j < first_fraction and (word := _common_word(cells.take(np.flatnonzero(text[:, j]) * len(names) + j))):
            cause = f"Column {name!r} is left out as ids, for its whole numbers and cells such as {word!r}."
            warn(f"{cause} If it is a measurement, name such cells with --missing.")
        elif numbers[j] or name not in unnamed:
            found.append(name)
    if codes:
        cause = f"These columns are left out as codes, for their leading zeros: {listing(codes)}."
        warn(f"{cause} If they are measurements, include them with --features FIRST:LAST.")
    return found


def _common_word(cells: pa.Array) -> str | None:
    """The first of these cells, if they are no strays: five or more, and all words such as QC or blank2."""
    words = matches(cells, r"^\s*\pL") & ~matches(cells, NONDETECT)
    return cells[0].as_py() if len(cells) >= 5 and words.all() else None


def warn_of_grouping(cells: pa.Array, width: int, name: object) -> None:
    """Fractions would not all have three digits, in columns whose other numbers are whole and below a thousand."""
    cells = tidy(cells.slice(0, max(10, 20_000 // width) * width))
    grouped, small = (matches(cells, p).reshape(-1, width) for p in (r"^-?[1-9]\d?\d?\.\d{3}$", r"^-?[1-9]\d?\d?$"))
    rest = matches(cells, r"[1-9]").reshape(-1, width) & ~grouped & ~small
    if grouped.sum() >= 10 and (grouped.any(axis=0) & small.any(axis=0)).any() and not rest.any():
        cell = cells[int(grouped.argmax())].as_py()
        warn(
            f"In {name}, {cell} is read as a fraction, but the points look as if they group thousands. If it means "
            f"{cell.replace('.', '')}, set --decimal to a comma, and otherwise to a point."
        )


def tidy(cells: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        # Not NFKC throughout: that would read 10² as 102.
        wide = dict(zip("０１２３４５６７８９．，－−–\xa0\u202f\u2009", "0123456789.,---   ", strict=True))
        for typed, plain in wide.items():
            cells = pc.replace_substring(cells, typed, plain)
    return pc.ascii_lower(pc.ascii_trim_whitespace(cells))
