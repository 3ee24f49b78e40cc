"""Numbers as people type them: decimal commas, grouped thousands, typographic signs, words for "missing"."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twoviews.core.errors import InputError

MISSING = ["", "-", "--", ".", "?", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"]
_PLAIN = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+([{decimal}]\d*)?$"


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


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
    cells = _tidy(cells)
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
    cells = _tidy(cells)
    as_point, text_with_point = parse(cells, ".")
    as_comma, text_with_comma = parse(cells, ",")
    points, commas = (text_with_comma & ~text_with_point).sum(), (text_with_point & ~text_with_comma).sum()
    if points or commas:
        return "." if points >= commas else ","
    differ = np.flatnonzero(np.isfinite(as_point) & (as_point != as_comma))
    if len(differ):
        first = int(differ[0])
        raise InputError(
            f"In {name}, {cells[first].as_py()!r} could mean {as_point[first]:g} or {as_comma[first]:g}. "
            "Give the decimal mark: --decimal . or --decimal ,"
        )
    return None


def _tidy(cells: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        # Not NFKC throughout: that would read 10² as 102.
        wide = dict(zip("０１２３４５６７８９．，－−–\xa0\u202f\u2009", "0123456789.,---   ", strict=True))
        for typed, plain in wide.items():
            cells = pc.replace_substring(cells, typed, plain)
    return pc.ascii_lower(pc.ascii_trim_whitespace(cells))
