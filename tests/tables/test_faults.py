"""Sound files that are easy to misread, and ids that are easy to mistake."""

import gzip
import logging

import anndata
import dask.dataframe as dd
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

import twoviews as tv
from twoviews import DataWarning, InputError
from twoviews.jobs.options import TableOptions
from twoviews.jobs.prepared import prepare
from twoviews.tables import Columns, Layout, read_table, write_like, write_table
from twoviews.tables.writers import copy_h5ad

pytestmark = pytest.mark.filterwarnings("error::twoviews.DataWarning")

RNG = np.random.default_rng(0)
BASE = pd.DataFrame(RNG.normal(size=(60, 4)), columns=list("abcd")).assign(
    sample=np.repeat([f"s{i}" for i in range(20)], 3), batch=list("pqr") * 20
)
COUNTS = RNG.poisson(2, (5, 3)).astype(np.float32)


def prepared(frame, **options):
    return prepare(frame, TableOptions.of(options))


def workbook(path, rows, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(path / "t.xlsx")
    return path / "t.xlsx"


def test_na_is_no_id_and_no_class():
    frame = BASE.assign(dose=["NA", *map(str, range(59))], treatment=["none", "NA", "-"] * 20)
    frame.loc[:5, "sample"] = "NA"
    with pytest.warns(DataWarning, match="6 rows have no sample"):
        ready = prepared(frame, replicates="sample", label="dose")
    assert (ready.nuisance["replicates"].nunique(), ready.labels.isna().sum()) == (18, 1)
    assert set(prepared(frame, label="treatment", ignore="dose").labels.dropna()) == {"none", "-"}
    with pytest.raises(InputError, match="row 2 has no treatment"):
        prepared(frame, batch_key="treatment")


def test_a_quantity_is_no_batch_but_a_number_can_be():
    rng = np.random.default_rng(1)
    for quantity in (np.repeat(rng.random(20), 3), rng.integers(20, 80, 60), rng.normal(5, 1, 60).round(1)):
        with pytest.raises(InputError, match="measured quantity"):
            prepared(BASE.assign(x=quantity), batch_key="x")
    with pytest.warns(DataWarning, match="If it is a measurement"):
        prepared(BASE.assign(x=np.repeat(range(100, 120), 3)), batch_key="x")
    assert prepared(BASE.assign(x=np.repeat(range(100, 112), 5)), batch_key="x").nuisance["batch"].nunique() == 12


def test_run_order_is_known_by_its_values_under_any_name():
    with pytest.warns(DataWarning, match="left alone: position"):
        prepared(BASE.assign(position=np.random.default_rng(0).permutation(70)[:60]))


@pytest.mark.parametrize("name", ["SeqNr", "run order", "injection", "InjectionOrder"])
def test_a_column_of_run_order_is_pointed_out(name):
    rng = np.random.default_rng(1)
    with pytest.warns(DataWarning, match=f"left alone: {name}"):
        prepared(BASE.assign(**{name: 2 * rng.permutation(60)}))


def test_non_detects_are_read_when_named(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b,c\n1,<LOD,0\n2,< lod,3\n3,<LOD,-999\n4,5,0.0\n")
    with pytest.warns(DataWarning, match=r"'b' is left out.*`missing`"):
        read_table(path)
    table = read_table(path, layout=Layout(missing=["0", "<LOD"]))
    np.testing.assert_array_equal(table.matrix().T[1:], [[np.nan] * 3 + [5], [np.nan, 3, -999, np.nan]])
    assert table.nondetects
    assert not read_table(path, Columns(ignore=["b"]), layout=Layout(missing=["-999"])).nondetects
    path.write_text("a,b\n1,<0.05\n2,3\n3,4\n")
    with pytest.raises(InputError, match=r"`missing` '<\*'"):
        read_table(path)
    assert np.isnan(read_table(path, layout=Layout(missing=["<*"])).matrix()).sum() == 1


@pytest.mark.parametrize("mark", ["<LOD", 0])
def test_a_non_detect_is_low_and_an_empty_cell_beside_it_is_not(tmp_path, mark):
    rng = np.random.default_rng(1)
    full = pd.DataFrame(np.outer(np.linspace(10, 20, 60), [1, 2, 3, 4]) + rng.normal(0, 0.1, (60, 4)), dtype="float32")
    frame = full.set_axis(list("abcd"), axis=1).astype({"a": object if mark else "float32"})
    frame.loc[5, "a"], frame.loc[50, "a"] = mark, np.nan
    frame.to_csv(tmp_path / "t.csv", index=False)
    for data in (frame, tmp_path / "t.csv"):
        ready = prepared(data, missing=[mark], standardize=False)
        filled = ready.preprocess.transform(ready.table.matrix())[[5, 50], 0]
        np.testing.assert_allclose(filled, [full[0].min() / 2, full[0][50]], rtol=0.05)


def test_a_dask_frames_ids_go_by_index():
    rng = np.random.default_rng(1)
    frame = BASE.set_axis(rng.permutation(60))
    rows, model = frame[list("abcd")], tv.JointEmbedding(2, alignment=1, shrinkage=0)
    expected = model.fit(rows, replicates=frame["sample"]).eigenvalues_
    np.testing.assert_allclose(model.fit(dd.from_pandas(rows, 2), replicates=frame["sample"]).eigenvalues_, expected)


def test_parquets_range_index_categories_and_null_partition(tmp_path):
    frame = pd.DataFrame({"x": [0.5, 1.5], "plate": pd.Categorical([7, 8])}, pd.RangeIndex(100, 104, 2, name="id"))
    for key in ("a", "__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / f"site={key}").mkdir()
        frame.to_parquet(tmp_path / f"site={key}" / "0.parquet")
    table = read_table(tmp_path)
    assert (table.features, table.others["id"].tolist()) == (["x"], [100, 102] * 2)
    assert table.others["site"].isna().tolist() == [True, True, False, False]


@pytest.mark.parametrize("transpose", [False, True])
def test_parquet_comes_back_with_its_index(tmp_path, transpose):
    frame = pd.DataFrame(COUNTS, list("vwxyz"), list("abc"), float)
    frame.to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", layout=Layout(transpose))
    write_like(table, 2 * table.matrix(), tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), 2 * frame, check_index_type=False)


def test_a_workbooks_typed_numbers_have_no_decimal_mark(tmp_path):
    path = workbook(tmp_path, [["a", "b", "c"], [1.027, "2,5", "3,5"], [4, "1,25", "6,5"]])
    for decimal in (",", None):
        assert read_table(path, layout=Layout(decimal=decimal)).matrix()[0].tolist() == [1.027, 2.5, 3.5]


def test_a_workbooks_merged_ids_hidden_sheet_and_unsaved_formula(tmp_path):
    def change(book):
        book.copy_worksheet(book.active).sheet_state = "veryHidden"
        book.active.merge_cells("A2:A4")

    rows = [["id", "a", "b"], ["s1", 1, 2], [None, 3, 4], [None, 5, 6], ["s2", 7, 8]]
    assert read_table(workbook(tmp_path, rows, change)).others["id"].tolist() == ["s1", "s1", "s1", "s2"]
    with pytest.raises(InputError, match=r"Cell C6 .* formula .* save it"):
        read_table(workbook(tmp_path, [*rows, ["s3", 9, "=B6+1"]]))


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx"])
def test_text_is_inert_and_reads_back_the_same(tmp_path, name):
    ids = ["+/-", "-ctrl", "=1+1", "'=quoted", "'plain", "@x", "007", "1E5", "#DIV/0!"]
    write_table(pd.DataFrame({"id": ids, "-log p": np.arange(9) / 2}), tmp_path / name)
    table = read_table(tmp_path / name, Columns(["id"]))
    assert (table.others["id"].tolist(), table.features) == (ids, ["-log p"])
    if name == "t.xlsx":
        sheet = openpyxl.load_workbook(tmp_path / name).active
        assert [{cell.data_type for cell in column} for column in sheet.iter_cols(min_row=2)] == [{"s"}, {"n"}]
    else:
        assert not any(line.lstrip('"')[0] in "=+-@" for line in (tmp_path / name).read_text().splitlines())


def test_a_table_in_rows_comes_back_in_its_order_and_marks(tmp_path):
    (tmp_path / "t.csv").write_text(";a;note;b\ns1;1,5;x;\ns2;2,5;y;4\n")
    table = read_table(tmp_path / "t.csv", metadata=pd.DataFrame({"id": ["s2", "s1"], "dose": [1, 2]}))
    write_like(table, 3 * table.matrix(), tmp_path / "out.csv")
    expected = pd.DataFrame({"a": [4.5, 7.5], "note": ["x", "y"], "b": [np.nan, 12]}, ["s1", "s2"])
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv", sep=";", decimal=",", index_col=0), expected)


def test_an_anndata_comes_back_with_all_that_it_held(tmp_path):
    cells = anndata.AnnData(sparse.csr_matrix(COUNTS), obsm={"map": COUNTS[:, :2]}, layers={"kept": COUNTS})
    cells.write_h5ad(tmp_path / "t.h5ad")
    for data in (cells, tmp_path / "t.h5ad"):
        write_like(read_table(data, Columns(ignore=["1"])), -COUNTS[:, [0, 2]], tmp_path / "out.h5ad")
        back = anndata.read_h5ad(tmp_path / "out.h5ad")
        np.testing.assert_array_equal(back.X, COUNTS * [-1, 1, -1])
        assert (list(back.obsm), list(filter(None, back.layers)), cells.X.min()) == (["map"], ["kept"], COUNTS.min())


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_repeated_genes_in_new_cells_are_named():
    cells = anndata.AnnData(COUNTS, var=pd.DataFrame(index=["TBCE", "CD4", "TBCE"]))
    features = read_table(cells).features
    assert features == list(anndata.utils.make_index_unique(cells.var_names))
    with pytest.warns(DataWarning, match="repeats these names: TBCE"):
        read_table(cells[:, ::-1], features)


def test_an_h5ad_from_before_2020(tmp_path):
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        file["X"] = COUNTS
        file["obs"] = np.array([(f"c{i}", i) for i in range(5)], [("index", "S2"), ("depth", "i4")])
        file["var"] = np.array([("g1",), ("g2",), ("g3",)], [("index", "S2")])
        file["obsm"] = np.zeros(5, [("X_pca", "f4", 2)])
    copy_h5ad(tmp_path / "old.h5ad", tmp_path / "new.h5ad", {"X_twoviews": COUNTS})
    assert set(anndata.read_h5ad(tmp_path / "new.h5ad").obsm) == {"X_pca", "X_twoviews"}
    table = read_table(tmp_path / "old.h5ad")
    assert (table.features, table.others.iloc[4].tolist()) == (["g1", "g2", "g3"], ["c4", 4])
    np.testing.assert_array_equal(table.matrix(), COUNTS)


@pytest.mark.parametrize("prefix", ["", "GSM1_liver_"])
@pytest.mark.parametrize("end", ["", ".gz"])
@pytest.mark.parametrize("genes", ["genes", "features"])
def test_every_kind_of_10x_folder(tmp_path, caplog, prefix, end, genes):
    def opened(name):
        return (gzip.open if end else open)(tmp_path / f"{prefix}{name}{end}", "wb")

    kinds = ["\tGene Expression", "\tGene Expression", "\tAntibody Capture"] if genes == "features" else [""] * 3
    with opened("matrix.mtx") as matrix, opened("barcodes.tsv") as cells, opened(f"{genes}.tsv") as rows:
        scipy.io.mmwrite(matrix, sparse.coo_matrix(COUNTS.T))
        cells.write(b"A-1\nC-1\nG-1\nT-1\nN-1\n")
        rows.write("".join(f"E{j}\tg{j}{kind}\n" for j, kind in enumerate(kinds)).encode())
    with caplog.at_level(logging.INFO, "twoviews"):
        table = read_table(tmp_path)
    n = 2 if genes == "features" else 3
    assert (table.features, "Antibody Capture" in caplog.text) == (["g0", "g1", "g2"][:n], n == 2)
    np.testing.assert_array_equal(table.matrix().toarray(), COUNTS[:, :n])


def test_a_10x_file_with_two_genomes(tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        for genome, X in [("hg19", sparse.csr_matrix(COUNTS)), ("mm10", sparse.csr_matrix(2 * COUNTS))]:
            names = np.array([f"{genome}_{j}" for j in range(3)], "S")
            parts = {"data": X.data.astype("i4"), "indices": X.indices, "indptr": X.indptr, "shape": [3, 5]}
            parts |= {"barcodes": np.array(list("ACGTN"), "S"), "genes": names, "gene_names": names}
            file.create_group(genome).update(parts)
    table = read_table(tmp_path / "t.h5")
    assert table.others["cell"].tolist() == list("ACGTN")
    np.testing.assert_array_equal(table.matrix().toarray(), np.hstack([COUNTS, 2 * COUNTS]))


def test_fractional_counts_are_counts():
    rng = np.random.default_rng(1)
    counts = pd.DataFrame(rng.gamma(2, 10, (20, 5)), columns=list("abcde"))
    assert len(prepared(counts, counts=True).preprocess.kept_) == 5
