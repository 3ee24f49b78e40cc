"""Well-known programs' tables give one quantity for each sample. Tables of unknown programs are asked about."""

import warnings

import numpy as np
import pandas as pd
import pytest

from twoviews import InputError
from twoviews.tables import Columns, Layout, read_table, write_like
from twoviews.tables.layouts import layout_of_output

pytestmark = pytest.mark.filterwarnings("error::twoviews.DataWarning")

X = np.array([[110.5, 220, 330], [140, 250.25, 360]])  # two samples of three features


def columns(*patterns, values=X, samples=("a1", "b2")):
    return {pattern.format(name): row for pattern in patterns for name, row in zip(samples, values, strict=True)}


def decoys(*patterns):
    """Columns that must not be taken."""
    return columns(*patterns, values=X + 1000)


IDS = ["P1", "P2", "P3"]
PROTEINS = {"Protein IDs": IDS, "Majority protein IDs": IDS}
PEAKS = {"mz": [101.5, 202.5, 303.5], "rt": [1.5, 2.5, 3.5]}
RANGES = dict.fromkeys(["mzmin", "mzmax", "rtmin", "rtmax"], (1.5, 2.5, 3.5))
FRAGPIPE = {"Protein": IDS, "Protein ID": IDS, "Entry Name": IDS, "Combined Spectral Count": [7, 8, 9]}
# The program, its quantity, its columns and the samples' ids.
WIDE = {
    "tmt": (
        "MaxQuant",
        "Reporter intensity corrected",
        PROTEINS
        | columns("Reporter intensity corrected {}", "Reporter intensity {} m", values=X + 1, samples="12")
        | columns("Reporter intensity corrected {} m", samples="12")
        | {"Intensity m": [1, 2, 3]},
        ["1 m", "2 m"],
    ),
    "one plex": (
        "MaxQuant",
        "Reporter intensity corrected",
        PROTEINS | columns("Reporter intensity corrected {}", samples="12"),
        ["1", "2"],
    ),
    "silac": (
        "MaxQuant",
        "Intensity",
        PROTEINS
        | dict.fromkeys(["Ratio H/L", "Intensity", "Intensity L", "Intensity H", "Intensity e"], (1, 2, 3))
        | columns("Intensity {} e", samples="LH"),
        ["L e", "H e"],
    ),
    "no silac": ("MaxQuant", "Intensity", PROTEINS | columns("Intensity {}", samples=["L_1", "C_1"]), ["L_1", "C_1"]),
    "genes": ("DIA-NN", None, {"Genes": IDS, "N.Sequences": [3, 4, 5]} | columns("D:\\runs\\{}"), ["a1", "b2"]),
    "older genes": ("DIA-NN", None, {"Genes": IDS} | columns("/runs/{}.d"), ["a1.d", "b2.d"]),
    "fragpipe": (
        "FragPipe",
        "MaxLFQ Intensity",
        FRAGPIPE | decoys("{} Spectral Count", "{} Intensity") | columns("{} MaxLFQ Intensity"),
        ["a1", "b2"],
    ),
    "fragpipe without MaxLFQ": (
        "FragPipe",
        "Intensity",
        FRAGPIPE | decoys("{} Spectral Count", "{} Unique Intensity") | columns("{} Intensity"),
        ["a1", "b2"],
    ),
    "fragpipe's tmt": (
        "FragPipe",
        None,
        {"Index": IDS, "NumberPSM": [3, 4, 5], "ReferenceIntensity": [9.5, 8, 7]} | columns("{}"),
        ["a1", "b2"],
    ),
    "spectronaut": (
        "Spectronaut",
        "PG.Quantity",
        {"PG.Qvalue": [0.1, 0, 0], "PG.ProteinGroups": IDS}
        | decoys("[1] {}.raw.PG.MS1Quantity")
        | columns("[12] {}.raw.PG.Quantity"),
        ["a1.raw", "b2.raw"],
    ),
    "proteome discoverer": (
        "Proteome Discoverer",
        "Abundance",
        {"Accession": IDS} | decoys("Abundances Count: F1: {}") | columns("Abundance: F1: {}"),
        ["F1: a1", "F1: b2"],
    ),
    "mzmine 3": (
        "MZmine",
        "area",
        {"id": [1, 2, 3], "area": [9, 8, 7]} | PEAKS | decoys("datafile:{}:height") | columns("datafile:{}:area"),
        ["a1", "b2"],
    ),
    "xcms": (
        "XCMS",
        None,
        PEAKS
        | RANGES
        | {"npeaks": [3, 2, 2], "KO": [1, 1, 0], "WT": [1, 1, 1]}
        | columns("{}")
        | {"pcgroup": [1, 2, 2]},
        ["a1", "b2"],
    ),
    "compound discoverer": (
        "Compound Discoverer",
        "Area",
        {"Name": ["x", "", "x"], "Calc. MW": PEAKS["mz"], "RT [min]": PEAKS["rt"], "Area (Max.)": [9, 8, 7]}
        | decoys("Norm. Area: {}.raw (F1)", "Group Area: {}")
        | columns("Area: {}.raw (F12)"),
        ["a1.raw", "b2.raw"],
    ),
}


@pytest.mark.parametrize("name", WIDE)
def test_a_wide_export(tmp_path, name):
    program, quantity, cells, ids = WIDE[name]
    frame = pd.DataFrame(cells)
    frame.to_csv(tmp_path / "t.tsv", sep="\t", index=False)
    frame.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    for data in (frame, *tmp_path.iterdir()):
        table = read_table(data)
        assert (table.program, table.quantity, table.others["id"].tolist()) == (program, quantity, ids)
        np.testing.assert_array_equal(table.matrix(), X)
    as_r_saves_it = frame.rename(columns=lambda name: name.replace(" ", ".").replace("[", "X.").replace("]", "."))
    if "[" not in "".join(frame.columns[:3]):
        np.testing.assert_array_equal(read_table(as_r_saves_it).matrix(), X)


def test_another_quantity_and_a_later_file_that_lacks_it():
    frame = pd.DataFrame(WIDE["fragpipe"][2])
    np.testing.assert_array_equal(read_table(frame, layout=Layout(quantity="intensity")).matrix(), X + 1000)
    assert read_table(frame, layout=Layout(samples=["b*"])).matrix().tolist() == [X[1].tolist()]
    assert read_table(frame, Columns(ignore=["a1"])).matrix().tolist() == [X[1].tolist()]
    first = read_table(frame)
    with pytest.raises(InputError, match=r"no quantity 'MaxLFQ Intensity'.*Intensity, Spectral Count"):
        read_table(pd.DataFrame(WIDE["fragpipe without MaxLFQ"][2]), first.features, layout=first.layout)


@pytest.mark.parametrize(
    "cells",
    [
        PROTEINS | columns("LFQ intensity {}") | {"Decoy": ["", "+", ""]},
        FRAGPIPE | {"Protein": ["P1", "rev_P2", "P3"]} | columns("{} Intensity"),
    ],
)
def test_decoys_are_no_features(cells):
    assert read_table(pd.DataFrame(cells)).features == ["P1", "P3"]


MS_DIAL = """\
,,,,Class,1,2,1,2,1,2
,,,,Injection order,7,3,,,,
,,,,Batch ID,1,1,Average,Average,Stdev,Stdev
Alignment ID,Average Rt(min),Average Mz,Metabolite name,MS/MS spectrum,a1,b2,1,2,1,2
0,1.5,101.5,Unknown,,110.5,140,9,9,0,0
1,2.5,202.5,Unknown,71.9:175,220,250.25,9,9,0,0
2,3.5,303.5,Serine,,330,360,9,9,0,0
"""
PROGENESIS = """\
,,Normalised abundance,,Raw abundance,,
,,Control,,Control,,
Compound,m/z,a1,b2,a1,b2,Score
c1,101.5,110.5,140,1110.5,1140,40
c2,202.5,220,250.25,1220,1250.25,41
c3,303.5,330,360,1330,1360,42
"""
OLINK = """\
NPX data,,,,,
Assay,IL6,IL8,TNF,Plate ID,QC Deviation from median
OlinkID,OID1,OID2,OID3,,
,,,,,
a1,110.5,220,330,p1,0.1
b2,140,250.25,360,p2,0.2
,,,,,
LOD,1,2,3,,
Missing Data freq.,0%,5%,0%,,
"""


@pytest.mark.parametrize(
    ("text", "described"),
    [
        (MS_DIAL, {"Class": ["1", "2"], "Injection order": ["7", "3"], "Batch ID": ["1", "1"]}),
        (MS_DIAL.split("\n", 3)[3], {}),
        (MS_DIAL.split("\n", 3)[3].replace("b2,1,2,1,2", "b2,1,2,1.1,2.1"), {}),
        (
            MS_DIAL.replace(",,,,Batch ID,1,1,Average,Average,Stdev,Stdev\n", ""),
            {"Class": ["1", "2"], "Injection order": ["7", "3"]},
        ),
        (PROGENESIS, {"Condition": ["Control", "Control"]}),
        (OLINK, {"Plate ID": ["p1", "p2"], "QC Deviation from median": ["0.1", "0.2"]}),
    ],
)
def test_rows_above_the_header(tmp_path, text, described):
    warnings.filterwarnings("ignore", "The last 4 columns")
    (tmp_path / "t.csv").write_text(text)
    pd.read_csv(tmp_path / "t.csv", header=None, dtype=str).to_excel(tmp_path / "t.xlsx", header=False, index=False)
    for path in (tmp_path / "t.csv", tmp_path / "t.xlsx"):
        table = read_table(path)
        assert table.others.iloc[:, 0].tolist() == ["a1", "b2"]
        assert table.others.iloc[:, 1:].to_dict("list") == described
        np.testing.assert_array_equal(table.matrix(), X)
        write_like(table, 2 * X, out := path.with_stem("twice"))
        np.testing.assert_array_equal(read_table(out, layout=layout_of_output(table)).matrix(), 2 * X)


def test_a_frame_that_has_the_header_among_its_rows_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text(MS_DIAL)
    with pytest.raises(InputError, match=r"MS-DIAL.*path"):
        read_table(pd.read_csv(tmp_path / "t.csv"))


@pytest.mark.parametrize(
    "sheet_ids", [["b2", "a1"], ["Area: b2.raw (F12)", "Area: a1.raw (F12)"], ["D:\\b2.RAW", "a1.raw"]]
)
def test_a_sheet_meets_the_names_of_an_export(sheet_ids):
    sheet = pd.DataFrame({"injection": sheet_ids, "dose": ["2", "1"]})
    assert read_table(pd.DataFrame(WIDE["compound discoverer"][2]), metadata=sheet).others["dose"].tolist() == [
        "1",
        "2",
    ]


@pytest.mark.parametrize("transpose", [None, True])
@pytest.mark.parametrize(
    ("text", "quantity"),
    [
        (pd.DataFrame({"name": IDS} | decoys("{} RT") | columns("{} Peak area")).to_csv(index=False), "Peak area"),
        (pd.DataFrame({"name": IDS} | columns("TPM_{}") | decoys("counts_{}")).to_csv(index=False), "TPM"),
        (PROGENESIS.replace("Compound", "name"), "Normalised abundance"),
    ],
)
def test_several_quantities_of_an_unknown_program_are_asked_about(tmp_path, text, quantity, transpose):
    (path := tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=f"several quantities.*`quantity` '{quantity}'"):
        read_table(path, layout=Layout(transpose))
    table = read_table(path, layout=Layout(transpose, quantity=quantity))
    assert table.others.iloc[:, 0].tolist() == ["a1", "b2"]
    np.testing.assert_array_equal(table.matrix(), X)


def test_features_that_are_named_like_quantities_are_not_asked_about():
    cells = pd.DataFrame(columns("{} area", "{} intensity", samples=["cell", "nucleus"]))
    assert len(read_table(cells).features) == 4


@pytest.mark.parametrize(
    ("name", "shape", "first"),
    [
        ("maxquant_tmt.csv", (150, 4), [13769, 4175.2, 644.84]),
        ("skyline_long.csv", (15, 141), [173812688]),
        ("msdial.txt", (5, 230), [558, 2429, 40]),
        ("fragpipe_combined_protein.tsv", (9, 453), [np.nan, 153563376, 502794912]),
        ("spectronaut_pivot.tsv", (6, 200), [496.656, 95518.383, 1541.033]),
        ("diann_report.tsv", (6, 72), [1.91008e8]),
        ("KKSAM.SPC", (1, 751), [3.91, 3.91, 3.92]),
        ("TESTSPEC.DX", (1, 16384), [2254931.4, -5251616.6]),
        ("toluene.jdx", (1, 264), [1.05857]),
        ("sample1.spa", (1, 1738), [0.043998]),
        ("data1.fcs", (13367, 7), [323, 218, 220]),
    ],
)
def test_real_exports(data, tmp_path, name, shape, first):
    table = read_table(path := data / "exports" / name)
    assert table.matrix().shape == shape
    np.testing.assert_allclose(table.matrix()[0, : len(first)], first, rtol=1e-5)
    if table.format == "text":
        write_like(table, table.matrix(), tmp_path / name)
        assert (tmp_path / name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("name", "cause"), [("shimadzu.spc", "Shimadzu"), ("proteome_discoverer_psms.csv", "Proteins")]
)
def test_real_exports_that_are_refused(data, name, cause):
    with pytest.raises(InputError, match=cause):
        read_table(data / "exports" / name)
