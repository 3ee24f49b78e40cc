"""Spectra as text, oddities of JCAMP-DX and SPC, and cytometry."""

import flowio
import numpy as np
import pandas as pd
import pytest
import spc_io
from spc_io.high_level import EvenAxis, LogBook

from twoviews import DataWarning, InputError
from twoviews.tables import Columns, Layout, is_table, open_tables, read_table

pytestmark = pytest.mark.filterwarnings("error::twoviews.DataWarning")

GRID = np.arange(1200.5, 1140, -2)
SPECTRA = np.random.default_rng(0).normal(size=(3, len(GRID))).round(4)
SAVED = {
    "a.csv": ("", "{},{}", "", "utf-8"),
    "a.TXT": ("Wavenumber (cm-1)\tAbs\n", "{}\t{}", "", "utf-16"),
    "a.dpt": ("", "  {:e}   {}", "\n", "utf-8-sig"),
    "b.csv": ("TITLE;Öl\nNPOINTS;31\nXYDATA\n", "{};{};", "\n[Comments]\nGain;2\n", "cp1252"),
}


def save(folder, name="a.csv"):
    head, line, foot, encoding = SAVED[name]
    for i, y in enumerate(SPECTRA):
        points = "".join(line.format(*point) + "\r\n" for point in zip(GRID, y, strict=True))
        points = points.replace(".", ",") if ";" in line else points
        (folder / f"{i}{name}").write_bytes((head + points + foot).encode(encoding))
    return sorted(folder.iterdir())


@pytest.mark.parametrize("name", SAVED)
def test_spectra_as_text_give_a_row_for_each_file(tmp_path, name):
    files = save(tmp_path, name)
    assert is_table(tmp_path)
    for table in (read_table(tmp_path), open_tables(files), open_tables(files, layout=Layout(header_row=0))):
        assert table.others["id"].tolist() == [file.name for file in files]
        np.testing.assert_array_equal(np.array(table.features, float), GRID)
        np.testing.assert_array_equal(table.matrix(), SPECTRA)


def test_a_sheet_among_the_spectra_is_no_spectrum(tmp_path):
    save(tmp_path, "a.TXT")
    pd.DataFrame({"sample": range(100, 250), "fat": 1.5}).to_csv(tmp_path / "references.csv", index=False)
    assert len(read_table(tmp_path)) == 3
    assert len(read_table(tmp_path / "references.csv")) == 150


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: [*lines[:20], "1160.5,#VALUE!", *lines[21:]], r"Row 21 of .*1a\.csv"),
        (lambda lines: [*lines[:-1], "1140.5,1.2.3"], r"Row 31 of .*1a\.csv"),
        (lambda lines: lines + lines, "several spectra"),
    ],
)
def test_a_damaged_spectrum_is_named(tmp_path, change, message):
    path = save(tmp_path)[1]
    path.write_text("\n".join(change(path.read_text().splitlines())))
    with pytest.raises(InputError, match=message):
        read_table(tmp_path)


def test_a_file_that_is_skipped_among_its_like_is_pointed_out(tmp_path):
    save(tmp_path)[1].write_text("")
    with pytest.warns(DataWarning, match=r"not read.*1a\.csv"):
        assert len(read_table(tmp_path)) == 2


@pytest.mark.parametrize(
    ("data", "values"),
    [
        ("##XYDATA=(X++(Y..Y))\n1D8JK\n3E1  $$ a check", [48, 49, 51]),
        ("##XYDATA=(X++(Y..Y))\n1D8JK\n3@", [48, 49, 51]),
        ("##XYPOINTS=(XY..XY)\n1,2\n2,3\n2,5\n3,7", [2, 4, 7]),
    ],
)
def test_jcamp_with_a_check_line_or_a_repeated_point(tmp_path, data, values):
    (tmp_path / "a.dx").write_text(f"##TITLE=t\n##FIRSTX=1\n##LASTX=3\n##NPOINTS=3\n{data}\n##END=\n")
    assert read_table(tmp_path / "a.dx").matrix().tolist() == [values]


def test_spc_with_any_log_and_another_makers_spc(tmp_path):
    file = spc_io.SPC(xarray=EvenAxis(GRID[0], GRID[-1], len(GRID)), log_book=LogBook(text={"a": "b = c"}))
    file.add_subfile(yarray=SPECTRA[0])
    (path := tmp_path / "a.spc").write_bytes(file.to_spc_raw().to_bytes())
    np.testing.assert_allclose(read_table(path).matrix(), SPECTRA[:1], rtol=1e-6)
    path.write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    with pytest.raises(InputError, match="Shimadzu"):
        read_table(path)


def test_each_fcs_file_is_a_sample_of_cells(tmp_path):
    events = np.arange(24, dtype=np.float32).reshape(2, 4, 3)
    for name, values, order in (("day1", events[0], [0, 1, 2]), ("day2", events[1], [2, 0, 1])):
        detectors, markers = np.array([["Time", "FSC-A", "FL1-A"], ["", "", "CD4"]])[:, order].tolist()
        with (tmp_path / f"{name}.fcs").open("wb") as file:
            flowio.create_fcs(file, values[:, order].ravel().tolist(), detectors, markers)
    sheet = pd.DataFrame({"sample": ["day2", "day1"], "donor": ["b", "a"]})
    for data in (tmp_path, sorted(tmp_path.iterdir())):
        table = open_tables(data, Columns(["file"]), metadata=sheet)
        assert (table.features, table.others["donor"].tolist()) == (["FSC-A", "CD4"], list("aaaabbbb"))
        assert table.others["Time"].tolist() == events[..., 0].ravel().tolist()
        np.testing.assert_array_equal(table.matrix(), events.reshape(8, 3)[:, 1:])
    (path := tmp_path / "day1.fcs").write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"day1\.fcs.*truncated"):
        read_table(tmp_path)
