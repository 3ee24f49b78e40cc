"""Copy a workbook with new numbers in some cells of one sheet.

That sheet's XML is edited, and the other parts are copied. A library that loads the workbook and saves it would lose
its charts, and the saved values of its formulas. A formula whose cell gets a number is gone; the others stay with
their old values, and the file asks the spreadsheet to work them out again. LibreOffice does so only when told to.
"""

import re
import shutil
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax.saxutils import escape, unescape

import numpy as np

from twoviews.tables._origin import Edit

_ROW = re.compile(r"(?P<start><(?P<prefix>(?:\w+:)?)row\b[^>]*?)(?:/>|>(?P<cells>.*?)</(?P=prefix)row>)", re.DOTALL)
_CELL = re.compile(r"<(?P<prefix>(?:\w+:)?)c\b(?P<attributes>[^>]*?)(?:/>|>.*?</(?P=prefix)c>)", re.DOTALL)
_FORMULA = re.compile(r"<(?P<prefix>(?:\w+:)?)f\b(?P<attributes>[^>]*?)(?:/>|>(?P<text>.*?)</(?P=prefix)f>)", re.DOTALL)
_HAS_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_CHAIN = re.compile(rb"<(?:\w+:)?(?:Override|Relationship)\b[^>]*calcChain[^>]*>")
# What follows the settings for calculation in a workbook's main part.
_AFTER_CALCULATION = re.compile(
    rb"<(?:\w+:)?(?:oleSize|customWorkbookViews|pivotCaches|smartTagPr|smartTagTypes|webPublishing|fileRecoveryPr"
    rb"|webPublishObjects|extLst)\b|</(?:\w+:)?workbook>"
)


def rewrite_workbook(source: Path, target: Path, edits: Iterable[Edit], *, part: str) -> None:
    """`part` is the name of the sheet within the workbook's archive."""
    by_row = {number: (places, values) for number, places, values in edits}
    if not by_row:
        shutil.copyfile(source, target)
        return
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        sheets = [name for name in old.namelist() if name == part or "worksheets/" in name]
        has_formulas = any(_HAS_FORMULA.search(old.read(name)) for name in sheets)
        for name in old.namelist():
            content = old.read(name)
            if name == part:
                content = _ROW.sub(_Sheet(by_row).edited_row, content.decode()).encode()
            elif name.endswith("calcChain.xml"):  # a list of the formulas, which a spreadsheet makes again
                continue
            elif name == "[Content_Types].xml" or name.endswith("workbook.xml.rels"):
                content = _CHAIN.sub(b"", content)
            elif name.endswith("/workbook.xml") and has_formulas:
                content = _calculated_on_opening(content)
            new.writestr(name, content)


@dataclass
class _Sheet:
    """Edits a sheet's rows, from the top down."""

    edits: dict[int, tuple[np.ndarray, np.ndarray]]
    number: int = 0  # of the last row
    # Cells can share the formula of the first among them. By their index: those whose first cell got a number.
    orphaned: dict[str | None, tuple[str, str]] = field(default_factory=dict)

    def edited_row(self, row: re.Match[str]) -> str:
        from openpyxl.utils import column_index_from_string, get_column_letter

        self.number = int(_attribute(row["start"], "r") or self.number + 1)
        if self.number not in self.edits and not self.orphaned:
            return row[0]
        cells, column = {}, 0
        for cell in _CELL.finditer(row["cells"] or ""):
            reference = _attribute(cell["attributes"], "r")
            column = column_index_from_string(reference.rstrip("0123456789")) if reference else column + 1
            cells[column] = cell[0]

        places, values = self.edits.get(self.number, (np.empty(0, int), np.empty(0)))
        new = dict(zip((places + 1).tolist(), values.tolist(), strict=True))
        for column in sorted({*cells, *new}):
            reference = f"{get_column_letter(column)}{self.number}"
            if column in new:
                cells[column] = self._number_cell(cells.get(column, ""), reference, new[column], row["prefix"])
            elif self.orphaned:
                cells[column] = self._with_own_formula(cells[column], reference)
        start = re.sub(r' spans="[^"]*"', "", row["start"])  # a hint, which may no longer hold
        return f"{start}>{''.join(cells[column] for column in sorted(cells))}</{row['prefix']}row>"

    def _number_cell(self, old: str, reference: str, value: float, prefix: str) -> str:
        """In the style of the old cell. NaN leaves it empty."""
        formula = _FORMULA.search(old)
        if formula and formula["text"] and _attribute(formula["attributes"], "t") == "shared":
            self.orphaned[_attribute(formula["attributes"], "si")] = (reference, formula["text"])
        style = _attribute(old.partition(">")[0], "s")
        start = f'<{prefix}c r="{reference}"' + (f' s="{style}"' if style else "")
        return f"{start}/>" if np.isnan(value) else f"{start}><{prefix}v>{value!r}</{prefix}v></{prefix}c>"

    def _with_own_formula(self, cell: str, reference: str) -> str:
        from openpyxl.formula.translate import Translator

        formula = _FORMULA.search(cell)
        if formula is None or (index := _attribute(formula["attributes"], "si")) not in self.orphaned:
            return cell
        first, text = self.orphaned[index]
        own = Translator("=" + unescape(text, {"&quot;": '"', "&apos;": "'"}), first).translate_formula(reference)
        return cell.replace(formula[0], f"<{formula['prefix']}f>{escape(own[1:])}</{formula['prefix']}f>")


def _attribute(tag: str, name: str) -> str | None:
    found = re.search(rf"""\s{name}=["']([^"']*)""", tag)
    return found[1] if found else None


def _calculated_on_opening(workbook: bytes) -> bytes:
    workbook = re.sub(rb' fullCalcOnLoad="\w+"', b"", workbook)
    if re.search(rb"<(?:\w+:)?calcPr\b", workbook):
        return re.sub(rb"<(?:\w+:)?calcPr\b", rb'\g<0> fullCalcOnLoad="1"', workbook, count=1)
    root = re.search(rb"<((?:\w+:)?)workbook\b", workbook)
    settings = b"<" + (root[1] if root else b"") + b'calcPr fullCalcOnLoad="1"/>'
    return _AFTER_CALCULATION.sub(lambda found: settings + found[0], workbook, count=1)
