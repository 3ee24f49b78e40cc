"""Laboratories' real tables, unedited, against pandas given each file's layout by hand."""

import numpy as np
import pandas as pd
import pytest

from twoviews.tables import Columns, Layout, read_table

pytestmark = pytest.mark.filterwarnings("error::twoviews.DataWarning")

SUGARCANE = {"F750": 231, "Scio": 331, "Nirscan_nano": 228, "Tellspec": 256, "Micronir2200": 125, "Nirone22": 201}
SUGARCANE |= {f"Micronir1700rep{i}": 125 for i in (1, 2, 3)} | {"References": 4}


def assert_holds(table, frame, shape):
    assert frame.shape == shape
    np.testing.assert_allclose(table.matrix(), frame.to_numpy(float), rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "named", "first", "shape"),
    [("arabidopsis_lcms", ["SeqNr", "SCode"], 4, (761, 567)), ("raman_fishoil", ["sample", "Iodine"], 2, (126, 3471))],
)
def test_samples_in_rows(data, name, named, first, shape):
    path = data / f"lab/{name}.csv.gz"
    assert_holds(read_table(path, Columns(named)), pd.read_csv(path).iloc[:, first:], shape)


@pytest.mark.parametrize("name", SUGARCANE)
def test_sugarcane(data, name):
    [path] = data.glob(f"lab/sugarcane/{name}.*")
    frame = pd.read_csv(path, sep=";", index_col=0).apply(pd.to_numeric, errors="coerce")
    table = read_table(path, Columns(["Sample"] if name == "References" else []))
    assert_holds(table, frame, (60, SUGARCANE[name]))
    assert table.others.iloc[:, 0].tolist() == list(map(str, range(100, 160)))


@pytest.mark.parametrize(
    ("name", "sheet", "column", "shape"),
    [
        ("bladder_expr", "bladder_pheno", "cancer", (57, 5000)),
        ("probatch_proteome", "probatch_samples", "EarTag", (233, 366)),
    ],
)
def test_samples_in_columns_with_a_sheet(data, name, sheet, column, shape):
    path, sheet = data / f"lab/{name}.csv.gz", data / f"lab/{sheet}.csv"
    frame, table = pd.read_csv(path, index_col=0).T, read_table(path, layout=Layout(transpose=True), metadata=sheet)
    assert_holds(table, frame, shape)
    assert table.others[column].tolist() == pd.read_csv(sheet, index_col=0).loc[frame.index, column].tolist()
    with pytest.raises(ValueError, match="transpose"):
        read_table(path, metadata=sheet)


def test_serrf(data):
    with pytest.warns(match="repeats these names"):
        table = read_table(data / "lab/serrf_lipidomics.xlsx", layout=Layout(transpose=True))
    assert (table.matrix().shape, table.matrix()[4:6, 0].tolist()) == ((1299, 268), [155000, 150957])
    assert table.others["sampleType"].value_counts().to_dict() == {"sample": 1162, "qc": 125, "validate": 12}
    assert table.others["time"].tolist() == list(map(str, range(1, 1300)))
    assert set(table.others["batch"]) == set("ABCD")


def test_search_engines(data):
    folder = data / "lab/formats/tables"
    frame = pd.read_csv(path := folder / "maxquant_proteinGroups.txt", sep="\t")
    frame = frame[frame[["Reverse", "Potential contaminant", "Only identified by site"]].isna().all(axis=1)]
    assert_holds(read_table(path), frame.filter(like="LFQ").T.replace(0, np.nan), (10, 282))

    frame = pd.read_csv(path := folder / "diann_report.pg_matrix.tsv", sep="\t")
    assert_holds(read_table(path), frame.iloc[:, 5:].T, (20, 10))

    frame = pd.read_csv(path := folder / "mzmine_quant.csv").iloc[:, 13:].T.replace(0, np.nan)
    for transpose in (None, True):
        table = read_table(path, layout=Layout(transpose), metadata=folder / "mzmine_metadata.txt")
        assert_holds(table, frame, (13, 466))
        assert table.others["Sample"].tolist() == [name.split("_")[3] for name in frame.index]
