"""JCAMP-DX, around the library jcamp, which is given only what it decodes rightly."""

import io
import re
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from twoviews.core.errors import InputError, require, warn
from twoviews.tables._spectrum import Spectrum

_JCAMP_NUMBERS = ("FIRSTX", "LASTX", "NPOINTS", "XFACTOR", "YFACTOR", "FIRSTY")
_REPEAT = re.compile(r"([@%A-Ra-r]\d*)([S-Zs])(\d{0,3})")
_COMPRESSED = re.compile(r"[@%A-DF-Za-df-s]")  # E may also start an exponent


def read_jcamp(path: Path) -> Iterator[Spectrum]:
    jcamp = require("jcamp", "spectra")
    for block in _jcamp_blocks(path):
        if "NTUPLES" in block:
            raise InputError(f"{path} holds NTUPLES, as NMR files do, which are not read. Export it as XYDATA or CSV.")
        if not (label := next((label for label in ("XYDATA", "XYPOINTS", "PEAKTABLE") if label in block), None)):
            continue
        form, *data = block[label].splitlines()
        if "++" in form:
            data = [_spelled_out(line, path) for line in data]
            if len(data) > 1 and re.fullmatch(r"[\s\d.]+@\s*", data[-1]) and re.search(r"[%J-Rj-r]\d*\s*$", data[-2]):
                data.pop()  # a last line that should repeat the last value, but which some instruments fill with 0
            if any(map(_COMPRESSED.search, data)):
                data = list(map(_without_e, data))
        head = [f"##{name}={block[name].splitlines()[0]}" for name in _JCAMP_NUMBERS if block.get(name)]
        with redirect_stdout(io.StringIO()) as printed:
            content = jcamp.read([*head, f"##XYDATA={form.replace(' ', '')}", *data])
        if "Y-Check failed" in printed.getvalue():
            raise ValueError("its compressed values fail their own check")
        y, stated = content["y"], content.get("firsty")
        if len(y) and isinstance(stated, int | float) and abs(y[0] - stated) > 0.1 * np.abs(y).max():
            warn(f"{path} begins with {y[0]:g}, but its ##FIRSTY is {stated:g}. Check its ##YFACTOR.")
        if len(content["x"]):
            is_continuous = label != "PEAKTABLE" and not re.search("(?i)peak|mass", block.get("DATATYPE", "peak"))
            yield Spectrum(content["x"], y, block.get("XUNITS"), block.get("YUNITS"), is_continuous)


def _jcamp_blocks(path: Path) -> Iterator[dict[str, str]]:
    """Each block's records, without comments. The standard lets a label be spelled with any case and punctuation."""
    text = re.sub(r"\$\$.*", "", path.read_text("utf-8-sig", "replace"))
    block, label = dict[str, str](), ""
    for record in re.split(r"(?m)^[ \t]*##", text)[1:]:
        name, _, value = record.partition("=")
        if (label := re.sub(r"[\s_/-]", "", name).upper()) == "END":
            yield block
            block = {}
        block[label] = value.strip()
    if label != "END":
        raise ValueError("it has no ##END")


def _without_e(line: str) -> str:
    """Among compressed values E is +5 and e is −5. The library takes a short line such as 0E1 for one number."""
    return re.sub(r"[Ee]", lambda found: "+5" if found[0] == "E" else "-5", line)


def _spelled_out(line: str, path: Path) -> str:
    """With repeats written out, as the library gets some wrong. It also misreads a plain value after a difference."""
    line = _REPEAT.sub(lambda found: found[1] * int(f"{'STUVWXYZs'.index(found[2]) + 1}{found[3]}"), line)
    if "?" in line or re.search(r"[%J-Rj-r]\d*\s*[@A-Ia-i]", line):
        raise InputError(
            f"{path} has unknown points (?) or mixes two kinds of compression, which the reader jcamp does not decode. "
            "Export it without compression, or as CSV."
        )
    return re.sub(r"[,;]", " ", line)
