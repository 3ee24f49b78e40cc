"""CSV and xlsx as people save them give the clean file's values, or a message that names the cause."""

import csv
import gzip
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from twoviews import DataWarning, InputError
from twoviews.tables import Columns, Layout, _rows, _source, read_sheet, read_table

pytestmark = pytest.mark.filterwarnings("error::twoviews.DataWarning")

CLEAN = "id,mass,delta,note\n007,1234.5,-0.25,a\n008,2.5,0.5,b\n009,3.75,1e-3,c\n010,4,2,d\n"
VALUES = [[1234.5, -0.25], [2.5, 0.5], [3.75, 0.001], [4, 2]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", columns=None, **layout):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / name, columns, layout=Layout(**layout))

    return read


def assert_clean(table):
    assert table.features == ["mass", "delta"]
    assert table.others.to_dict("list") == {"id": ["007", "008", "009", "010"], "note": list("abcd")}
    np.testing.assert_array_equal(table.matrix(), VALUES)


VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "sep line": "sep=;\n" + EUROPEAN,
    "title": "Assay of 3 May, plate 2\n\n" + CLEAN,
    "padded details": "Operator,JK,,\nGain,1.5,,\n,,,\n" + CLEAN,
    "comment": "# exported, on, a, Monday, morning\n" + CLEAN + "# end\n",
    "group names": "about,measured,measured,about\n" + CLEAN,
    "empty rows": CLEAN.replace("\n008", "\n,,,\n  \n\n008") + ",,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "padding": CLEAN.replace(",", " , "),
    "typographic minus": CLEAN.replace("-0.25", "−0.25"),
    "plus sign": CLEAN.replace(",2.5", ",+2.5"),
    "row names of R": CLEAN.removeprefix("id,"),
    "row names of pandas": CLEAN.removeprefix("id"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_as_the_clean_file(read, variant):
    assert_clean(read(VARIANTS[variant]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("word", ["5 µg", "°C ±", "Zoë", "“Öl” – 3 €"])
def test_the_encodings_of_excel_need_no_option(read, encoding, word):
    assert read(f"id,{word}\na,1.5\nb,2.5\n".encode(encoding)).features == [word]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_letter_far_down_the_file_tells_its_encoding(read, encoding):
    text = "id,x\n" + f"{'a' * 1000},1.5\n" * 1200 + "Zoë,2.5\n"
    assert read(text.encode(encoding)).others["id"].iloc[-1] == "Zoë"


def test_gzip_encodings_and_transposition(read):
    assert_clean(read(gzip.compress(CLEAN.encode()), "table.CSV.gz"))
    assert_clean(read(CLEAN.encode("utf-16"), encoding="utf-16"))
    turned = "\n".join(map(",".join, zip(*(line.split(",") for line in CLEAN.split()), strict=True)))
    assert_clean(read(turned, transpose=True, header_row=1))
    repeated = read("gene,a,a,b\nx,1,2,3\ny,4,5,6\n", transpose=True)
    assert repeated.others["gene"].tolist() == ["a", "a", "b"]
    assert repeated.matrix().tolist() == [[1, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("\n007", "\n,mg,mV,\n007"), "Row 2 .* units"),
        (CLEAN.replace("\n007", "\n,-,-,\n007"), "Row 2 .* units"),
        (CLEAN + "Total,1244.75,2.251,\n", "Row 6 .*Total"),
    ],
)
def test_units_and_totals_are_left_out_aloud(read, text, message):
    with pytest.warns(DataWarning, match=message):
        assert_clean(read(text))


def test_a_word_like_total_is_data_where_the_data_use_it(read):
    assert len(read("fraction,a,b\ntotal,1,2\nnuclear,2,3\ntotal,4,4\n")) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        ("a,b\n", "no rows of data"),
        (CLEAN[:-5], "Row 5 .* a width of 2, and the header of 4"),
        (CLEAN.replace(",b", ",b,and more"), "Row 3 .* a width of 5"),
        ("Title\n\n" + CLEAN.replace("3.75", "<LOD"), "Row 6, column 'mass' .* '<LOD'"),
        (CLEAN.replace("3.75", "#DIV/0!"), "Row 4, column 'mass'"),
        (CLEAN.replace("3.75", "10²"), "Row 4, column 'mass'"),
        (CLEAN.replace("3.75", "inf"), "not a finite number"),
        (CLEAN.replace("3.75", '"3,75"'), "'3,75'.*`decimal`"),
        (CLEAN.replace("delta", "mass"), "more than one column named 'mass'"),
        (CLEAN.partition("\n")[2], "`header_row=0`"),
        ('a,b\n"1,234",1\n"2,500",2\n', "could mean 1234 or 1.234"),
        ("a;b\n1.234;1\n2.500;2\n", "could mean 1.234 or 1234"),
        ("a,b\nx,y\nz,w\n", "no numeric columns"),
        (CLEAN.replace(",a\n", ",、\n").encode("shift-jis"), "`encoding`"),
    ],
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_an_unclosed_quote_does_not_swallow_the_rows_after_it(read):
    with pytest.raises(InputError, match="quot"):
        read(CLEAN.replace(",b\n", ',"b\n'))


def test_options_settle_what_the_file_does_not(read):
    assert read("a;b\n1.234;1\n2.500;2\n", decimal=",").matrix()[:, 0].tolist() == [1234, 2500]
    assert read("a;b\n1.234;1\n2.500;2\n", decimal=".").matrix()[:, 0].tolist() == [1.234, 2.5]
    assert read("0.3,0.1\n0.2,0.4\n", header_row=0).matrix().tolist() == [[0.3, 0.1], [0.2, 0.4]]
    assert read("0.3,0.1\n0.2,0.4\n", header_row=1).features == ["0.3", "0.1"]


def test_wavelengths_are_names_but_a_rising_spectrum_is_not(read):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((5, 12)), columns=np.arange(12) / 2 + 600)
    assert read(frame.to_csv(index=False)).features[:2] == ["600.0", "600.5"]
    with pytest.raises(InputError, match="`header_row=1`"):
        read(frame.cumsum(axis=1).to_csv(index=False, header=False))


def test_missing_values_and_numbers_with_units(read):
    table = read("a,b,c\n1,NA,3\n,2,n/a\n4,5,6\n")
    np.testing.assert_array_equal(table.matrix(), [[1, np.nan, 3], [np.nan, 2, np.nan], [4, 5, 6]])
    with pytest.warns(DataWarning, match="'a' is left out as text.*'1.5 mg'"):
        assert read("a,b\n1.5 mg,1\n2 mg,2\n").features == ["b"]


def test_a_leading_zero_does_not_drop_a_measurement_silently(read):
    assert read("a,b\n1.5,05\n2,2.5\n").matrix().tolist() == [[1.5, 5], [2, 2.5]]
    with pytest.warns(DataWarning, match="leading zeros: b"):
        assert read("a,b\n1.5,05\n2,12\n").features == ["a"]


def test_later_blocks_are_read_and_checked_like_the_first(read, monkeypatch):
    monkeypatch.setattr(_rows, "BLOCK_CELLS", 1)
    monkeypatch.setattr("twoviews.tables._source.CHUNK_VALUES", 14)
    lines = ["id,a,b", *(f"s{i},{i},{-i}" for i in range(150))]
    table = read("\n".join(lines))
    one, other = table.read(), table.read()
    assert [next(one)[0, 0], next(other)[0, 0], next(one)[0, 0]] == [0, 0, 7]
    assert table.matrix().tolist() == [[i, -i] for i in range(150)]
    with pytest.raises(InputError, match=r"Row 152, column 'b'.*`decimal`"):
        read("\n".join([*lines, 's,1,"1,234"']))
    monkeypatch.setattr(_source, "MAX_ROWS", 100)
    with pytest.raises(InputError, match="more than 100 rows"):
        read("\n".join(lines))


def test_choosing_columns(read):
    text = "Oil type,Meta_a,Meta_b,600,602,604\n1,2,3,4.5,5.5,6.5\n2,3,4,5.5,6.5,7.5\n"
    assert read(text, columns=Columns(["oil_type"], ["Meta_*"])).features == ["600", "602", "604"]
    assert read(text, columns=Columns(ignore=["602"], span="600.0:")).features == ["600", "604"]
    assert read(text, columns=["604", "600.0"]).matrix().tolist() == [[6.5, 4.5], [7.5, 5.5]]
    with pytest.raises(InputError, match="Did you mean 'Meta_b' or 'Meta_a'"):
        read(text, columns=Columns(ignore=["Meta_c"]))
    with pytest.raises(InputError, match=r"lacks 1 of the 2 columns.*606"):
        read(text, columns=["604", "606"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.text('ab,;\t"\n|é', max_size=6), *[st.floats(-1e9, 1e9)] * 2), min_size=2, max_size=6),
    st.sampled_from(",;\t"),
)
def test_whatever_csv_writes_is_read_back(tmp_path, rows, separator):
    rows = [(f"x{text}x", a, b) for text, a, b in rows]
    with open(tmp_path / "t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("name", "a", "b"), *rows])
    table = read_table(tmp_path / "t.csv", layout=Layout(decimal="."))
    assert [(name, *x) for name, x in zip(table.others["name"], table.matrix().tolist(), strict=True)] == rows


def test_a_workbook_with_notes_a_title_and_a_margin(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    rows = [[id, *x, note] for id, x, note in zip(["007", "008", "009", "010"], VALUES, "abcd", strict=True)]
    for row in [["Plate 2"], [], ["id", "mass", "delta", "note"], *rows]:
        sheet.append([None, *row])
    book.save(path := tmp_path / "book.xlsx")
    assert_clean(read_table(path))

    book.copy_worksheet(sheet)["C4"] = 9
    book.save(path)
    with pytest.raises(InputError, match=r"'Data', 'Data Copy'.*`sheet`"):
        read_table(path)
    assert read_table(path, layout=Layout(sheet="Data Copy")).matrix()[0, 0] == 9


def test_a_sheet_of_text_with_pandas_row_numbers_is_read(tmp_path):
    pd.DataFrame({"file": ["a.png", "b.png"], "label": ["x", "y"]}).to_csv(tmp_path / "sheet.csv")
    assert read_sheet(tmp_path / "sheet.csv")["label"].tolist() == ["x", "y"]


def test_a_sample_sheet_is_joined_by_id_as_written(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN)
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("sample;dose\n010;1,5\n009;\n7;0\n008;02\n007;3\n")
    assert read_sheet(sheet)["dose"].tolist() == ["1,5", pd.NA, "0", "02", "3"]
    table = read_table(tmp_path / "t.csv", Columns(["dose"]), metadata=sheet)
    assert table.others["dose"].tolist() == ["3", "02", pd.NA, "1,5"]

    sheet.write_text("dose,ID\n4,010\n3,009\n2,008\n1,007\n")
    assert read_table(tmp_path / "t.csv", metadata=sheet).others["dose"].tolist() == list("1234")

    sheet.write_text("id,dose\n7,1\n008,2\n009,2\n010,2\n")
    with pytest.raises(InputError, match=r"1 rows .* not in the sample sheet.*007"):
        read_table(tmp_path / "t.csv", metadata=sheet)
    sheet.write_text("id,dose\n007,1\n007,2\n")
    with pytest.raises(InputError, match="differing rows for id 007"):
        read_table(tmp_path / "t.csv", metadata=sheet)


def test_a_workbooks_errors_are_named_and_its_dates_are_text(tmp_path):
    book = openpyxl.Workbook()
    for row in [["day", "mass", "delta"], *([datetime(2024, 3, 1), *x] for x in VALUES)]:
        book.active.append(row)
    book.active["C3"] = "#N/A"
    book.save(path := tmp_path / "book.xlsx")
    table = read_table(path)
    assert (table.features, np.argwhere(np.isnan(table.matrix())).tolist()) == (["mass", "delta"], [[1, 1]])
    book.active["C5"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(InputError, match=r"Row 5, column 'delta' .* '#DIV/0!'"):
        read_table(path)


def test_numbered_samples_among_named_controls_are_ids(read):
    text = "code,mass\n" + "".join(f"{100 + i if i % 4 else 'ref'},{i}.5\n" for i in range(20))
    with pytest.warns(DataWarning, match="'code' is left out as ids"):
        assert read(text).features == ["mass"]
    with pytest.raises(InputError, match="not detected"):
        read(text.replace("ref", "ND"))


def test_points_that_group_thousands_are_pointed_out(read):
    counts = np.random.default_rng(0).integers(1, 3000, (12, 3))
    text = "a\tb\tc\n" + "".join("\t".join(f"{n:,}" for n in row) + "\n" for row in counts).replace(",", ".")
    with pytest.warns(DataWarning, match="group thousands"):
        read(text)
    np.testing.assert_array_equal(read(text, decimal=",").matrix(), counts)
    for fractions in (1 + counts / 1000, np.round(1 + counts / 1000, 2)):
        frame = pd.DataFrame(fractions, columns=list("abc")).assign(age=counts[:, 0] % 90)
        np.testing.assert_allclose(read(frame.to_csv(index=False, float_format="%.3f")).matrix(), frame)
