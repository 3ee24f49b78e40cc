"""Instruments' own files, alone or in a folder: JCAMP-DX, Galactic SPC, Bruker OPUS, Thermo SPA, and text.

- JCAMP-DX gives a row for each block. NTUPLES, as in NMR files, unknown points (`?`) and lines that mix DIF with SQZ
  compression are refused.
- SPC gives a row for each subfile. The old and the big-endian variants are refused, and so is Shimadzu's own .spc.
- OPUS gives the absorbance, or else the transmittance, reflectance or another result. `--sheet a_2` picks a block.
- A text file is a spectrum if it has two columns of numbers, the first of them an axis. Lines above and below are
  skipped. `--no-transpose` reads such a file as a table.

A row has the columns `id` (its file's name, with `:2` for a file's second spectrum), `stem` and `units`. A sample sheet
may use either of the first two. A position that a file repeats gets its mean. Lists of peaks become one column for each
position, with zeros where a list lacks it.
"""

import io
import logging
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from twoviews.core.errors import InputError, listing, near_misses, require, warn
from twoviews.core.progress import note
from twoviews.tables import _text_spectra
from twoviews.tables._jcamp import read_jcamp
from twoviews.tables._matrices import MatrixReader, in_memory
from twoviews.tables._source import OLE_START, Layout, check_shape, check_whole, parsing
from twoviews.tables._spectrum import Spectrum
from twoviews.tables.axis import common_grid, describe, interpolation, is_axis

_KINDS = dict.fromkeys((".jdx", ".dx", ".jcm", ".jcamp"), "JCAMP-DX") | {".spc": "SPC", ".spa": "SPA"}
_KINDS |= dict.fromkeys(_text_spectra.OWN_SUFFIXES, "text")
_PROBED_FILES = 20  # of text, to tell a folder of spectra from one of images with their notes
_SPC_LOG = slice(248, 252)  # in the header: where the log starts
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

logging.getLogger("spc_io").addHandler(logging.NullHandler())  # it logs every blank date


def is_spectra(path: Path) -> bool:
    """Whether this is an instrument's own file, or a folder of those or of spectra as text."""
    if not path.is_dir():
        return _kind(path) is not None
    texts = (file for file in path.glob("[!.]*") if file.suffix.lower() in _text_spectra.SUFFIXES)
    return any(map(_kind, path.iterdir())) or any(map(_text_spectra.is_text_spectrum, islice(texts, _PROBED_FILES)))


def open_spectra(path: Path, layout: Layout) -> MatrixReader:
    """A row for each spectrum. `id` is its file's name, and `stem` is that without the extension."""
    if layout.transpose:
        raise InputError(f"The format of {path} says which axis is the samples. Leave out --transpose.")
    files = _files_in(path) if path.is_dir() else [path]
    check_whole(path, 4 * sum(file.stat().st_size for file in files))
    spectra, rows = [], []
    for file in files:
        found = _read(file, layout)
        spectra += found
        for number, spectrum in enumerate(found, 1):
            part = f":{number}" if len(found) > 1 else ""
            rows.append({"id": file.name + part, "stem": file.stem + part, "units": spectrum.units})
    others = pd.DataFrame(rows)
    warn_of_mixed_units(others["units"], others["id"])
    x, X = _on_one_axis(path, spectra, list(others["id"]))
    return in_memory(path, X, [f"{value:.10g}" for value in x], others)


def warn_of_mixed_units(units: Iterable[str], ids: Iterable[str]) -> None:
    example = {unit: name for unit, name in zip(units, ids, strict=True) if unit != "unknown"}
    if len(example) > 1:
        kinds = "; ".join(f"{name} is {unit}" for unit, name in example.items())
        warn(f"The spectra are in different units, and are used as they are: {kinds}. Export them all in one.")


def _files_in(folder: Path) -> list[Path]:
    """Those that hold spectra. Text counts only where no instrument's file has the same name, as its export has."""
    everything = sorted(folder.glob("[!.]*"))
    files = list(filter(_kind, everything))
    stems = {file.stem for file in files}
    files += [file for file in everything if file.stem not in stems and _text_spectra.is_text_spectrum(file)]
    suffixes = {file.suffix.lower() for file in files}
    rest = sorted(set(everything) - set(files))
    if alike := [file.name for file in rest if file.suffix.lower() in suffixes]:
        warn(f"These files of {folder} are not read, as they hold no spectrum in two columns: {listing(alike)}.")
    if other := [file.name for file in rest if file.suffix.lower() not in suffixes]:
        note(f"Not read from {folder}: {listing(other)}.")
    return sorted(files)


def _kind(path: Path) -> str | None:
    """The format, if the name shows that the file holds spectra."""
    if path.name.startswith(".") or not (path.suffix.lower() in _KINDS or re.fullmatch(r"\.\d+", path.suffix)):
        return None
    if path.suffix.lower() in _KINDS:
        return None if path.is_dir() else _KINDS[path.suffix.lower()]
    if not path.is_file():
        return None
    with path.open("rb") as file:  # OPUS numbers its files, and so do many other programs
        return "OPUS" if file.read(4) == _OPUS_START else None


def _read(path: Path, layout: Layout) -> list[Spectrum]:
    kind = _kind(path) or "text"
    if layout.sheet is not None and kind != "OPUS":
        raise InputError(f"{path} has no sheets or blocks to choose from. Leave out --sheet.")
    with parsing(path, kind):
        if kind == "text":
            spectra = [Spectrum(*_text_spectra.read_text_spectrum(path, layout), None, None)]
        elif kind == "OPUS":
            spectra = list(_opus(path, layout.sheet))
        else:
            spectra = list({"JCAMP-DX": read_jcamp, "SPC": _spc, "SPA": _spa}[kind](path))
        for spectrum in spectra:
            if len(spectrum.x) != len(spectrum.y):
                raise ValueError(f"it announces {len(spectrum.x):,} points, and holds {len(spectrum.y):,}")
    if not spectra:
        raise InputError(f"{path} holds no spectrum. Export it again, with its data points.")
    return [spectrum.with_distinct_points() for spectrum in spectra]


def _spc(path: Path) -> Iterator[Spectrum]:
    spc_io, content = require("spc_io", "spectra"), bytearray(path.read_bytes())
    if content[1:2] not in b"\x4b\x4c\x4d":
        maker = "Shimadzu's own format" if content.startswith(OLE_START) else "another format"
        raise InputError(
            f"{path} is not Galactic SPC, but in {maker} with the same extension, which is not read. Export it as "
            "text or as JCAMP-DX."
        )
    if variant := {b"\x4c": "big-endian", b"\x4d": "old"}.get(bytes(content[1:2])):
        raise InputError(
            f"{path} is in the {variant} variant of SPC, which the reader spc-io does not open. Save it again in the "
            "current SPC format, or as JCAMP-DX or CSV."
        )
    content[_SPC_LOG] = bytes(4)  # we need no log, and the library fails on many
    file = spc_io.SPC.from_bytes_io(io.BytesIO(content))
    for scan in file:
        yield Spectrum(scan.xarray, scan.yarray, file.xtype, file.ytype)


def _spa(path: Path) -> Iterator[Spectrum]:
    file = require("spectrochempy_omnic", "spectra").OMNICReader(path.read_bytes(), suffix=".spa")
    for y in np.atleast_2d(file.data):
        yield Spectrum(np.asarray(file.x), np.asarray(y), file.x_units, file.title)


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
    if all(np.array_equal(grid, grids[0]) for grid in grids):
        return grids[0], np.array([spectrum.y for spectrum in spectra], float)
    continuous = np.array([spectrum.is_continuous or is_axis(spectrum.x) for spectrum in spectra])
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
