"""Samples in columns: among annotation, as well-known programs write them, and given back as they came."""

import logging

import numpy as np
import openpyxl
import pandas as pd
import pytest

import twoviews as tv
from twoviews import DataWarning, InputError
from twoviews.tables import Columns, Layout, read_table, restored, write_like

pytestmark = pytest.mark.filterwarnings("error::twoviews.DataWarning")

TURNED = Layout(transpose=True)
X = np.array([[1.5, 2, 7, 9], [3, np.nan, 8, 1], [5, 6.25, 4, 2]])
ROWS = ["1.5,3,5", "2,,6.25", "7,8,4", "9,1,2"]


def lines(header, start, end=""):
    body = (
        f"{start.format(name=name, n=n + 1)},{row}{end}\n"
        for n, (name, row) in enumerate(zip("abcd", ROWS, strict=True))
    )
    return f"{header}\n{''.join(body)}"


@pytest.fixture
def save(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


LAYOUTS = {
    "plain": (lines("id,s1,s2,s3", "{name}"), {}),
    "text beside": (lines("id,symbol,s1,s2,s3,note", "{name},G{n}", ",fine"), {}),
    "names on the right": (
        "s1,s2,s3,id\n" + "".join(f"{row},{name}\n" for row, name in zip(ROWS, "abcd", strict=True)),
        {},
    ),
    "rows below": (lines("id,s1,s2,s3\nbatch,p,p,q", "{name}"), {"batch": list("ppq")}),
    "numbered rows below": (
        lines("id,s1,s2,s3\nLabel,0,0,1\nBatch ID,1,2,2\nInjection order,3,1,2", "{name}"),
        {"Label": list("001"), "Batch ID": list("122"), "Injection order": list("312")},
    ),
    "rows above": (
        lines(",kind,qc,x,x\n,order,3,1,2\n,batch,p,p,q\nclass,id,s1,s2,s3", "fat,{name}"),
        {"kind": ["qc", "x", "x"], "order": list("312"), "batch": list("ppq")},
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_read_and_given_back(save, tmp_path, name):
    text, annotation = LAYOUTS[name]
    table = read_table(save(text), layout=TURNED)
    assert (table.features, table.others.to_dict("list")) == (list("abcd"), {"id": ["s1", "s2", "s3"]} | annotation)
    np.testing.assert_array_equal(table.matrix(), X)
    write_like(table, X, tmp_path / f"same{table.suffix}")
    assert (tmp_path / "same.csv").read_text() == text
    write_like(table, 2 * X, tmp_path / "twice.xlsx")
    again = read_table(tmp_path / "twice.xlsx", layout=TURNED)
    np.testing.assert_array_equal(again.matrix(), 2 * X)
    assert again.others.equals(table.others)


@pytest.mark.parametrize(
    ("header", "start", "named"),
    [
        ("gene,Length,s1,s2,s3", "{name},{n}00", "Length"),
        ("name,m/z,RT (min),s1,s2,s3", "{name},{n}.5,3", r"m/z, RT \(min\)"),
        ("gene,copies,symbol,s1,s2,s3", "{name},{n}0,G{n}", "copies"),
        ("batch,,p,p,q\ngene,copies,s1,s2,s3", "{name},{n}0", "copies"),
    ],
)
def test_numeric_annotation_is_left_out_and_named(save, header, start, named):
    with pytest.warns(DataWarning, match=f"describe the features: {named}"):
        np.testing.assert_array_equal(read_table(save(lines(header, start)), layout=TURNED).matrix(), X)


def test_options_settle_which_columns_are_samples(save):
    path = save(lines("gene,s1 call,s1,s2,s3", "{name},{n}0"))
    for table in (
        read_table(path, layout=Layout(samples=["s?"])),
        read_table(path, Columns(ignore=["s1 call"]), layout=TURNED),
    ):
        np.testing.assert_array_equal(table.matrix(), X)
    with pytest.raises(InputError, match=r"No column .* 'S\*'"):
        read_table(path, layout=Layout(samples=["S*"]))
    with pytest.raises(InputError, match=r"among the numeric columns.*`samples`"):
        read_table(save("gene,s1,call1,s2,call2\na,1,P,2,A\nb,3,P,4,P\n"), layout=TURNED)
    with pytest.warns(DataWarning, match="unlike the rest: copies"):
        read_table(save("gene,copies,s1,s2,s3,s4\na,1,2,3,4,5\nb,2,3,4,5,6\n"), layout=TURNED)
    with pytest.warns(DataWarning, match="transpose"):
        read_table(save(LAYOUTS["rows below"][0]))


COUNTS = """# Program:featureCounts v2.0.6; Command:"featureCounts" "-a" "g.gtf" "-o" "c.txt" "bam/a.bam" "bam/b.bam"
Geneid	Chr	Start	End	Strand	Length	bam/a.bam	bam/b.bam
g1	1;1;1;1;1	11;12;13;14;15	21;22;23;24;25	+;+;+;+;+	1735	0	4
g2	X;X;X;X;X	31;32;33;34;35	41;42;43;44;45	-;-;-;-;-	1351	7	9
"""


def test_feature_counts_needs_no_option_and_meets_a_sheet_of_paths(save, caplog):
    sheet = pd.DataFrame({"dose": ["2", "1"], "file": ["/old/b.bam", "/old/a.bam"]})
    with caplog.at_level(logging.INFO, "twoviews"):
        table = read_table(save(COUNTS, "c.txt"), metadata=sheet)
    assert (table.features, table.matrix().tolist()) == (["g1", "g2"], [[0, 7], [4, 9]])
    assert table.others[["id", "dose"]].to_numpy().tolist() == [["a", "1"], ["b", "2"]]
    assert "featureCounts" in caplog.text
    assert read_table(save(COUNTS, "c.txt"), layout=Layout(transpose=False)).others["Geneid"].tolist() == ["g1", "g2"]


PROTEINS = f"""Protein IDs	Majority protein IDs	\
Intensity A	Intensity B	LFQ intensity A	LFQ intensity B	Reverse	Peptide IDs
P1	P1	11	12	1	0		{";".join(map(str, range(40_000)))}
REV__P2	REV__P2	13	14	3	4	+	1;2
P3	P3	15	16	5	6
"""


def test_max_quant_with_a_decoy_a_short_row_and_a_huge_cell(save):
    path = save(PROTEINS, "proteinGroups.txt")
    for data in (path, pd.read_csv(path, sep="\t").rename(columns={"Protein IDs": "protein.ids"})):
        table = read_table(data)
        assert (table.features, table.others["id"].tolist(), table.nondetects) == (["P1", "P3"], ["A", "B"], True)
        np.testing.assert_array_equal(table.matrix(), [[1, 5], [np.nan, 6]])
        np.testing.assert_array_equal(restored(table, -table.matrix())["LFQ intensity B"], [0, 4, -6])
    assert read_table(path, layout=Layout(samples=["Intensity *"])).matrix().tolist() == [[11, 15], [12, 16]]
    with pytest.warns(DataWarning, match="cut short"):
        read_table(save(PROTEINS[:-3], "cut.txt"))


def test_ids_merged_across_a_workbooks_columns(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Plate 2"], ["batch", "p", None, "q"], ["id", "s1", "s2", "s3"], ["a", 1, 2, 3], ["b", 4, 5, 6]]:
        book.active.append(row)
    book.active.merge_cells("A1:D1")
    book.active.merge_cells("B2:C2")
    book.save(tmp_path / "t.xlsx")
    others = read_table(tmp_path / "t.xlsx", layout=TURNED).others
    assert others.to_dict("list") == {"id": ["s1", "s2", "s3"], "batch": list("ppq")}


def test_a_frame_comes_back_with_its_own_labels(tmp_path):
    columns = pd.MultiIndex.from_arrays([list("ppq"), ["s1", "s2", "s3"]], names=["batch", "sample"])
    for frame, layout in [(pd.DataFrame(X.T, list("abcd"), columns), TURNED), (pd.DataFrame(X, [7, 5, 6]), None)]:
        table = read_table(frame, layout=layout)
        pd.testing.assert_frame_equal(restored(table, 2 * X), 2 * frame)
    assert read_table(pd.DataFrame(X.T, list("abcd"), columns), layout=TURNED).others["batch"].tolist() == list("ppq")


def test_a_stored_run_reads_later_files_as_it_read_the_first(tmp_path):
    values = np.random.default_rng(0).lognormal(size=(6, 12)).round(3)
    frame = pd.DataFrame(values, pd.Index(list("abcdef"), name="gene"), [f"s{i}" for i in range(12)]).astype(object)
    frame.iloc[0, 0], frame.iloc[1, 1] = "<LOD", 0
    frame = frame.assign(s99=1.5, t1=2.5)
    frame.to_csv(tmp_path / "t.csv")
    options = {"samples": "s*", "ignore": "s99", "missing": [0, "<LOD"], "preprocess": "log2", "method": "pca", "k": 2}
    run = tv.fit(tmp_path / "t.csv", tmp_path / "run", diagnose=False, **options)
    assert run.preprocess.fill == "low"
    for data in (tmp_path / "t.csv", frame):
        pd.testing.assert_frame_equal(tv.load(tmp_path / "run").embed(data), run.embedding, check_dtype=False)
    assert len(run.embedding) == 12


@pytest.mark.parametrize(
    ("header", "start", "end", "features"),
    [
        ("Wavenumber (cm-1),s1,s2,s3,note", "90{n}", ",fine", ["901", "902", "903", "904"]),
        ("No.,Wavelength,s1,s2,s3", "{n},90{n}", "", ["901", "902", "903", "904"]),
        ("id,name,s1,s2,s3", "{n},Unknown", "", ["1", "2", "3", "4"]),
    ],
)
def test_an_axis_names_the_features_and_a_repeated_word_does_not(save, header, start, end, features):
    table = read_table(save(lines(header, start, end)), layout=TURNED)
    assert table.features == features
    np.testing.assert_array_equal(table.matrix(), X)


@pytest.mark.parametrize(
    "header",
    ["Wavelength (nm),s1,s2,s3", "GeneID,s1,s2,s3", ",a.mzML,b.mzML,c.mzML", "name,QC1,s1,QC2", "no,m/z,RT,s1"],
)
def test_features_in_rows_are_asked_about(save, header):
    path = save(lines(header, "90{n}"))
    for data in (path, pd.read_csv(path)):
        with pytest.raises(InputError, match=r"add `transpose=True`.* `transpose=False` confirms"):
            read_table(data)
    assert len(read_table(path, layout=Layout(transpose=False))) == 4


@pytest.mark.parametrize("transpose", [False, True])
def test_non_detects_come_back_as_they_were_marked(save, tmp_path, transpose):
    frame = pd.DataFrame({"a": [1.5, "<LOD", 0], "b": ["ND", 2.5, np.nan], "c": [3.5, 0, 4.5]}, list("pqr"))
    twice = pd.DataFrame({"a": [3, "<LOD", 0], "b": ["ND", 5, np.nan], "c": [7.0, 0, 9]}, list("pqr"))
    frame, twice = (frame.T, twice.T) if transpose else (frame, twice)
    layout = Layout(transpose, missing=("ND", "0", "<*"))
    for data in (frame, save(frame.to_csv())):
        table = read_table(data, layout=layout)
        write_like(table, np.where(np.isnan(table.matrix()), np.nan, 2 * table.matrix()), tmp_path / "twice.xlsx")
        back = pd.read_excel(tmp_path / "twice.xlsx", index_col=0)
        assert back.to_numpy(object, na_value="").tolist() == twice.to_numpy(object, na_value="").tolist()


@pytest.mark.parametrize("text", ["id,s1,s2,s3\nbatch,1,1,2\na,1.5,2,3\n", "batch,p,p,p,p\na,1.5,2,3,4\nb,5,6,7,8\n"])
def test_annotation_rows_ask_for_transpose(save, text):
    with pytest.raises(InputError, match="Add `transpose=True`"):
        read_table(save(text), Columns(["batch"]))


def test_names_on_the_right_of_annotation_and_of_an_axis(save):
    table = read_table(save("s1,s2,id\n1,2,Batch\n0.5,0.7,a\n0.2,0.3,b\n"), layout=TURNED)
    assert (table.features, table.others["Batch"].tolist()) == (["a", "b"], ["1", "2"])
    table = read_table(save("s1,s2,nm\n0.5,0.7,900\n0.2,0.3,902\n"), layout=TURNED)
    assert (table.features, len(table)) == (["900", "902"], 2)
