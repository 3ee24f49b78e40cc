"""Instruments' own files, alone or in a folder: JCAMP-DX, Galactic SPC and Bruker OPUS.

- JCAMP-DX gives a row for each block. NTUPLES, as in NMR files, unknown points (`?`) and lines that mix DIF with SQZ
  compression are refused.
- SPC gives a row for each subfile. The old and the big-endian variants are refused.
- OPUS gives the absorbance, or else the transmittance, reflectance or another result. `--sheet a_2` picks a block.

A row has the columns `id` (its file's name, with `:2` for a file's second spectrum), `stem` and `units`. A sample sheet
may use either of the first two. Lists of peaks become one column for each position, with zeros where a list lacks it.
"""

import io
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from twoviews.core.errors import InputError, listing, near_misses, require, warn
from twoviews.core.progress import note
from twoviews.tables._matrices import MatrixReader, in_memory
from twoviews.tables._source import Layout, check_shape, check_whole, parsing
from twoviews.tables.axis import common_grid, describe, interpolation, is_axis

_OPUS_START = b"\n\n\xfe\xfe"
# The blocks of an OPUS file that hold a result, in order of preference.
_OPUS_BLOCKS = {
    "a": "absorbance",
    "atr": "ATR",
    "t": "transmittance",
    "r": "reflectance",
    "km": "Kubelka-Munk",
    "logr": "log reflectance",
    "ra": "Raman",
    "e": "emission",
    "pas": "photoacoustic",
    "sm": "single channel",
}
_JCAMP_NUMBERS = ("FIRSTX", "LASTX", "NPOINTS", "XFACTOR", "YFACTOR", "FIRSTY")
_REPEAT = re.compile(r"([@%A-Ra-r]\d*)([S-Zs])(\d{0,3})")
_UNITS = {"1/cm": "cm-1", "wn": "cm-1", "xwaven": "cm-1", "xramans": "cm-1", "nanometers": "nm", "xnmetr": "nm"}
_UNITS |= {"yabsrb": "absorbance", "ytrans": "transmittance", "yreflec": "reflectance", "yarb": "arbitrary units"}
_UNITS |= {"ykmonk": "kubelka-munk", "xmunits": "m/z"}

logging.getLogger("spc_io").addHandler(logging.NullHandler())  # it logs every blank date


@dataclass
class Spectrum:
    x: np.ndarray
    y: np.ndarray
    x_unit: object
    y_unit: object

    @property
    def units(self) -> str:
        y, x = (_UNITS.get(str(unit).lower(), str(unit).lower()) for unit in (self.y_unit, self.x_unit))
        percent = y in ("transmittance", "reflectance") and np.median(self.y) > 2
        return f"{'% ' if percent else ''}{y} against {x}"


def is_spectra(path: Path) -> bool:
    return any(map(_kind, path.iterdir())) if path.is_dir() else _kind(path) is not None


def open_spectra(path: Path, layout: Layout) -> MatrixReader:
    """A row for each spectrum. `id` is its file's name, and `stem` is that without the extension."""
    if layout.transpose:
        raise InputError(f"The format of {path} says which axis is the samples. Leave out --transpose.")
    files = sorted(filter(_kind, path.iterdir())) if path.is_dir() else [path]
    check_whole(path, 4 * sum(file.stat().st_size for file in files))
    if path.is_dir() and (rest := sorted({f.name for f in path.glob("[!.]*")} - {f.name for f in files})):
        note(f"Not read from {path}, as they are not JCAMP-DX, SPC or OPUS files: {listing(rest)}.")
    spectra, rows = [], []
    for file in files:
        found = _read(file, layout.sheet)
        spectra += found
        for number, spectrum in enumerate(found, 1):
            part = f":{number}" if len(found) > 1 else ""
            rows.append({"id": file.name + part, "stem": file.stem + part, "units": spectrum.units})
    others = pd.DataFrame(rows)
    warn_of_mixed_units(others["units"], others["id"])
    x, X = _on_one_axis(path, spectra, list(others["id"]))
    return in_memory(path, X, [f"{value:.10g}" for value in x], others)


def warn_of_mixed_units(units: Iterable[str], ids: Iterable[str]) -> None:
    if len(example := dict(zip(units, ids, strict=True))) > 1:
        kinds = "; ".join(f"{name} is {unit}" for unit, name in example.items())
        warn(f"The spectra are in different units, and are used as they are: {kinds}. Export them all in one.")


def _kind(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if path.name.startswith(".") or not re.fullmatch(r"\.(jdx|dx|jcm|jcamp|spc|\d+)", suffix) or path.is_dir():
        return None
    if not suffix[1:].isdigit():
        return "SPC" if suffix == ".spc" else "JCAMP-DX"
    if not path.is_file():
        return None
    with path.open("rb") as file:  # OPUS numbers its files, and so do many other programs
        return "OPUS" if file.read(4) == _OPUS_START else None


def _read(path: Path, block: str | None) -> list[Spectrum]:
    kind = str(_kind(path))
    if block is not None and kind != "OPUS":
        raise InputError(f"{path} has no sheets or blocks to choose from. Leave out --sheet.")
    with parsing(path, kind):
        spectra = list(_opus(path, block) if kind == "OPUS" else _spc(path) if kind == "SPC" else _jcamp(path))
        for spectrum in spectra:
            if len(spectrum.x) != len(spectrum.y):
                raise ValueError(f"it announces {len(spectrum.x):,} points, and holds {len(spectrum.y):,}")
    if not spectra:
        raise InputError(f"{path} holds no spectrum. Export it again, with its data points.")
    return spectra


def _jcamp(path: Path) -> Iterator[Spectrum]:
    jcamp = require("jcamp", "spectra")
    for block in _jcamp_blocks(path):
        if "NTUPLES" in block:
            raise InputError(f"{path} holds NTUPLES, as NMR files do, which are not read. Export it as XYDATA or CSV.")
        if not (label := next((label for label in ("XYDATA", "XYPOINTS", "PEAKTABLE") if label in block), None)):
            continue
        form, *data = block[label].splitlines()
        if "++" in form:
            data = [_spelled_out(line, path) for line in data]
        head = [f"##{name}={block[name].splitlines()[0]}" for name in _JCAMP_NUMBERS if block.get(name)]
        with redirect_stdout(io.StringIO()) as printed:
            content = jcamp.read([*head, f"##XYDATA={form.replace(' ', '')}", *data])
        if "Y-Check failed" in printed.getvalue():
            raise ValueError("its compressed values fail their own check")
        y, stated = content["y"], content.get("firsty")
        if len(y) and isinstance(stated, int | float) and abs(y[0] - stated) > 0.1 * np.abs(y).max():
            warn(f"{path} begins with {y[0]:g}, but its ##FIRSTY is {stated:g}. Check its ##YFACTOR.")
        if len(content["x"]):
            yield Spectrum(content["x"], y, block.get("XUNITS"), block.get("YUNITS"))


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


def _spelled_out(line: str, path: Path) -> str:
    """With repeats written out, as the library gets some wrong. It also misreads a plain value after a difference."""
    line = _REPEAT.sub(lambda found: found[1] * int(f"{'STUVWXYZs'.index(found[2]) + 1}{found[3]}"), line)
    if "?" in line or re.search(r"[%J-Rj-r]\d*\s*[@A-Ia-i]", line):
        raise InputError(
            f"{path} has unknown points (?) or mixes two kinds of compression, which the reader jcamp does not decode. "
            "Export it without compression, or as CSV."
        )
    return re.sub(r"[,;]", " ", line)


def _spc(path: Path) -> Iterator[Spectrum]:
    spc_io, content = require("spc_io", "spectra"), path.read_bytes()
    if variant := {b"\x4c": "big-endian", b"\x4d": "old"}.get(content[1:2]):
        raise InputError(
            f"{path} is in the {variant} variant of SPC, which the reader spc-io does not open. Save it again in the "
            "current SPC format, or as JCAMP-DX or CSV."
        )
    file = spc_io.SPC.from_bytes_io(io.BytesIO(content))
    for scan in file:
        yield Spectrum(scan.xarray, scan.yarray, file.xtype, file.ytype)


def _opus(path: Path, block: str | None) -> Iterator[Spectrum]:
    file = require("brukeropus", "spectra").read_opus(str(path))
    if any(entry["start"] + entry["size"] > path.stat().st_size for entry in file.directory.toc):
        raise ValueError("it ends before its last block")
    known = [*file.data_keys, *file.series_keys]
    if block is not None and block not in known:
        raise InputError(f"{path} has no block {block!r}. {near_misses(block, known)}")
    if key := block or next((key for key in _OPUS_BLOCKS if key in known), None):
        data = getattr(file, key)
        for y in np.atleast_2d(data.y):
            yield Spectrum(data.x, y, data.params.dxu, _OPUS_BLOCKS.get(key.partition("_")[0], key))


def _on_one_axis(path: Path, spectra: list[Spectrum], ids: list[str]) -> tuple[np.ndarray, np.ndarray]:
    grids = [np.asarray(spectrum.x, float) for spectrum in spectra]
    if all(np.array_equal(grid, grids[0]) for grid in grids) and len(set(grids[0])) == len(grids[0]):
        return grids[0], np.array([spectrum.y for spectrum in spectra], float)
    continuous = np.array([is_axis(grid) for grid in grids])
    if continuous.mean() < 0.5:
        return _peak_table(path, spectra, grids)
    if not continuous.all():
        raise InputError(f"{ids[continuous.argmin()]} in {path} is a list of peaks among spectra. Keep them apart.")
    chosen, shared = common_grid(grids, ids)
    x = grids[chosen][shared]
    note(f"The grids in {path} differ. All are resampled on to that of {ids[chosen]}: {describe(x)}.")
    return x, np.array([spectrum.y @ interpolation(grid, x) for spectrum, grid in zip(spectra, grids, strict=True)])


def _peak_table(path: Path, spectra: list[Spectrum], grids: list[np.ndarray]) -> tuple[np.ndarray, sparse.csr_matrix]:
    written = [float(f"{value:.7g}") for value in np.concatenate(grids)]  # as single precision holds them
    x, columns = np.unique(written, return_inverse=True)
    check_shape(path, len(spectra), len(x))
    note(f"{path} holds lists of peaks. Each position is a column, which is zero where a list lacks it.")
    rows = np.repeat(np.arange(len(grids)), list(map(len, grids)))
    return x, sparse.csr_matrix((np.concatenate([spectrum.y for spectrum in spectra]), (rows, columns)))
