"""The user's file comes back with new numbers in the cells that changed, and is otherwise as it was."""

import csv
import io
import zipfile
from datetime import datetime, time

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl.chart import LineChart, Reference

import twoviews as tv
from twoviews.tables import Columns, Layout, read_table, restored, write_like

pytestmark = pytest.mark.filterwarnings("ignore:Row .* (units|summary)")

MARKS = Layout(missing=("<*",))
# The braces hold the cells of `a` in s1 and of `b` in s3.
TEXT = (
    'Plate 2 µ\n\nid,a,note,b\n,mg,,mg\ns1,{},"two\nlines",<0.05\ns2, 2.50 ,"say ""hi""",-1e-3\ns3,NA,-,{}\nTotal,4,,4'
)
SAVED = {
    "clean": (lambda text: text, "utf-8"),
    "windows": (lambda text: text.replace("\n", "\r\n") + "\r\n", "utf-8-sig"),
    "old mac": (lambda text: text.replace("\n", "\r"), "cp1252"),
    "unicode text": (lambda text: text.replace(",", "\t"), "utf-16"),
    "big-endian": (lambda text: "\ufeff" + text, "utf-16-be"),
    "bars": (lambda text: text.replace(",", "|"), "utf-8"),
    "european": (lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ","), "cp1252"),
}


@pytest.mark.parametrize("name", SAVED)
def test_text_keeps_every_other_byte(tmp_path, name):
    change, encoding = SAVED[name]
    (path := tmp_path / "t.csv").write_bytes(change(TEXT.format("1.50", '"4.0"')).encode(encoding))
    table = read_table(path, layout=MARKS)
    X = table.matrix()
    write_like(table, X * (1 + 1e-15), out := tmp_path / f"out{table.suffix}")
    assert out.read_bytes() == path.read_bytes()
    X[0, 0], X[2, 1] = 7.25, -8.5
    write_like(table, X, out)
    assert out.read_bytes() == change(TEXT.format("7.25", '"-8.5"')).encode(encoding)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("id  a  b\ns1   1  2\n s2  3  4\n", "id  a  b\ns1   0.5  1\n s2  1.5  2\n"),
        ('a,b\n"1,0",2\n"3,0",4\n', 'a,b\n"0,5",1\n"1,5",2\n'),
        ("id;a;b\ns1;1;2\ns2;3;4\n", "id;a;b\ns1;0,5;1\ns2;1,5;2\n"),
        ("a,b\ns1,1,2\ns2,3,4\n", "a,b\ns1,0.5,1\ns2,1.5,2\n"),
    ],
)
def test_new_numbers_follow_the_files_manner(tmp_path, before, after):
    (tmp_path / "t.csv").write_text(before)
    table = read_table(tmp_path / "t.csv")
    write_like(table, table.matrix() / 2, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == after


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("=+-@' \"\n,;a1", max_size=5), min_size=3, max_size=3), st.sampled_from([csv.QUOTE_ALL, 0]))
def test_no_text_runs_as_a_formula_and_all_reads_back(tmp_path, notes, quoting):
    rows = [["id", "a", "note", "b"], *([f"s{i}", f"{i}.5", note, "-2.5"] for i, note in enumerate(notes))]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file, quoting=quoting).writerows(rows)
    table = read_table(tmp_path / "t.csv", Columns(["note"]))
    write_like(table, 2 * table.matrix(), tmp_path / "out.csv")
    again = read_table(tmp_path / "out.csv", Columns(["note"]))
    assert again.others.equals(table.others)
    np.testing.assert_array_equal(again.matrix(), 2 * table.matrix())
    with (tmp_path / "out.csv").open(newline="") as file:
        for note in (row[2].strip() for row in csv.reader(file)):
            assert not note.startswith(tuple("=+-@")) or set(note) <= set("+-") or set(note[1:]) <= set("1,' ")


def test_features_that_were_dropped_and_marks_in_a_frame_stay(tmp_path):
    frame = pd.DataFrame({"age": [58, 61], "a": ["<0.05", "2.5"], "b": [1.5, 3]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    table = read_table(tmp_path / "t.csv", layout=MARKS).without(["age"])
    write_like(table, 2 * table.matrix(), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "age,a,b\n58,<0.05,3\n61,5,6\n"
    table = read_table(frame, layout=MARKS).without(["age"])
    assert restored(table, 2 * table.matrix()).to_numpy().tolist() == [[58, "<0.05", 3], [61, 5, 6]]


def test_a_file_that_changed_since_it_was_read_is_not_copied(tmp_path):
    (path := tmp_path / "t.csv").write_text("id,a\ns1,1.5\ns2,2.5\n")
    table = read_table(path)
    path.write_text("id,a\ns2,2.5\ns1,1.5\ns3,0\n")
    with pytest.warns(tv.DataWarning, match="changed or moved"):
        write_like(table, 2 * table.matrix(), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,a\ns1,3\ns2,5\n"


def edited(path, change):
    """Rewrites each part of a workbook."""
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()))


def cells(path):
    book = openpyxl.load_workbook(path)
    return {
        (sheet.title, cell.coordinate): (cell.value, cell.number_format)
        for sheet in book
        for row in sheet
        for cell in row
    }


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "'=1+1"])
    sheet = book.create_sheet("peaks")
    rows = [["Plate 2"], [], ["id", "day", "time", "a", "b"], [None, None, None, "mg", "mg"]]
    rows += [[f"00{i}", datetime(2024, 3, i), time(9, i), i + 0.5, b] for i, b in enumerate([2, 3, "<0.05", None], 1)]
    for row in rows:
        sheet.append(row)
    sheet["D5"].number_format = "0.000"
    chart = LineChart()
    chart.add_data(Reference(sheet, 4, 5, 4, 8))
    sheet.add_chart(chart)
    book.save(tmp_path / "t.xlsx")
    return tmp_path / "t.xlsx"


def test_a_workbook_keeps_every_other_cell_and_part(workbook):
    table, out = read_table(workbook, layout=MARKS), workbook.with_stem("out")
    X = table.matrix()
    write_like(table, X, out)
    assert out.read_bytes() == workbook.read_bytes()
    X[0, 0], X[3, 1] = 7.25, 8
    write_like(table, X, out)
    assert cells(out) == cells(workbook) | {("peaks", "D5"): (7.25, "0.000"), ("peaks", "E8"): (8, "General")}
    assert "xl/charts/chart1.xml" in zipfile.ZipFile(out).namelist()


def test_a_shared_formula_outlives_its_first_cell(workbook):
    first, second = '<f t="shared" ref="D5:D6" si="0">E5/2+0.5</f>', '<f t="shared" si="0"/>'
    edited(workbook, lambda xml: xml.replace("<v>1.5<", f"{first}<v>1.5<").replace("<v>2.5<", f"{second}<v>2.5<"))
    table, out = read_table(workbook, layout=MARKS), workbook.with_stem("out")
    X = table.matrix()
    X[0, 0] = 7
    write_like(table, X, out)
    assert [cells(out)["peaks", cell][0] for cell in ("D5", "D6")] == [7, "=E6/2+0.5"]
    np.testing.assert_array_equal(read_table(out, layout=MARKS).matrix(), X)


def test_a_strict_workbook_is_read_and_stays_strict(workbook):
    def strict(xml):
        xml = xml.replace("schemas.openxmlformats.org/spreadsheetml/2006/", "purl.oclc.org/ooxml/spreadsheetml/")
        return xml.replace("schemas.openxmlformats.org/officeDocument/2006/", "purl.oclc.org/ooxml/officeDocument/")

    X = read_table(workbook, layout=MARKS).matrix()
    edited(workbook, strict)
    write_like(read_table(workbook, layout=MARKS), 2 * X, out := workbook.with_stem("out"))
    np.testing.assert_array_equal(read_table(out, layout=MARKS).matrix(), 2 * X)
    assert b"purl.oclc.org" in zipfile.ZipFile(out).read("xl/workbook.xml")


def test_a_workbook_with_a_password_is_not_called_damaged(tmp_path):
    (tmp_path / "t.xlsx").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    with pytest.raises(tv.InputError, match="password"):
        read_table(tmp_path / "t.xlsx")


RUN = {"batch_key": "batch", "order": "order", "qc": "kind=qc", "check": False}


@pytest.fixture(scope="module")
def assay():
    return tv.simulate.assay().iloc[:82, :13]


def test_a_long_table_is_corrected_as_the_wide_one_and_comes_back_long(tmp_path, assay):
    assay = assay.assign(sample=[f"s{i}" for i in range(len(assay))])
    notes, wide = list(assay.columns[:5]), tv.correct(assay, **RUN).table
    assay.melt(notes).to_csv(tmp_path / "t.csv", index=False)
    tv.correct(tmp_path / "t.csv", tmp_path / "run", long="sample,variable,value", **RUN)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "run/corrected.csv"), wide.melt(notes))
    np.testing.assert_allclose(tv.load(tmp_path / "run").table["value"], wide.melt(notes)["value"])


def test_a_run_on_several_transposed_files_reads_its_own_table(tmp_path, assay):
    for name, rows in assay.groupby("batch"):
        rows.T.to_csv(tmp_path / f"{name}.csv", header=False)
    run = tv.correct(sorted(tmp_path.iterdir()), tmp_path / "run", transpose=True, **RUN)
    np.testing.assert_allclose(tv.load(tmp_path / "run").table["m01"], run.table["m01"])


@pytest.mark.parametrize(
    ("times", "minutes"),
    [
        ([time(9, 30), time(9), time(14), time(10)], [30, 0, 300, 60]),
        ([time(22), time(23, 30), time(0, 15), time(1)], [0, 90, 135, 180]),
        (["9:00 AM", "1:00 PM", "11:00 AM", "12:30 PM"], [0, 240, 120, 210]),
        ([time(0, 15), time(22), time(1), time(23, 30)], None),
    ],
)
def test_times_of_day_are_an_order(tmp_path, times, minutes):
    book = openpyxl.Workbook()
    for row in [["time", "a", "b"], *([at, i + 0.5, 2.5 * i] for i, at in enumerate(times))]:
        book.active.append(row)
    book.save(path := tmp_path / "t.xlsx")
    if minutes is None:
        with pytest.raises(tv.InputError, match="midnight"):
            tv.read(path, order="time")
    else:
        order = tv.read(path, order="time").design.order
        assert ((order - order.min()) / 60).tolist() == minutes
