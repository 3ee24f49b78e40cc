"""Every binary format reads back what its own library wrote, and what we write opens in that library."""

import gzip
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from twoviews import DataWarning, InputError
from twoviews.tables import (
    Columns,
    Layout,
    _matrices,
    _parquet,
    _source,
    group_ids,
    read_table,
    rows_where,
    write_table,
)
from twoviews.tables.writers import write_frames

X = np.random.default_rng(0).poisson(1.0, (300, 6)).astype(np.float32)
FRAME = pd.DataFrame(X, columns=list("abcdef"), index=pd.Index([f"{i:03}" for i in range(300)], name="id"))


def cells(matrix):
    return anndata.AnnData(matrix, obs=FRAME[[]].assign(depth=X.sum(axis=1)), var=FRAME.T[[]])


WRITERS = {
    "t.csv.gz": FRAME.to_csv,
    "t.xlsx": FRAME.to_excel,
    "t.parquet": lambda path: FRAME.to_parquet(path, row_group_size=280),
    "t.npy": lambda path: np.save(path, np.asfortranarray(X)),
    "images.npy": lambda path: np.save(path, X.reshape(-1, 2, 3).astype(np.uint8)),
    "t.npz": lambda path: np.savez(path, X=X, y=np.arange(300)),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csc_matrix(X)),
    "t-idx2-ubyte": lambda path: path.write_bytes(b"\0\0\x08\x02\0\0\x01\x2c\0\0\0\x06" + X.astype("u1").tobytes()),
    "dense.h5ad": lambda path: cells(X).write_h5ad(path),
    "csr.h5ad": lambda path: cells(sparse.csr_matrix(X)).write_h5ad(path),
    "csc.h5ad": lambda path: cells(sparse.csc_matrix(X)).write_h5ad(path),
}


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_reads_back_and_its_truncated_copy_is_refused(tmp_path, monkeypatch, name):
    for module in (_matrices, _parquet):
        monkeypatch.setattr(module, "CHUNK_VALUES", 500)
    WRITERS[name](path := tmp_path / name)
    table = read_table(path)
    np.testing.assert_array_equal(dense(table.matrix()), X)
    assert sparse.issparse(table.matrix()) == name.startswith(("cs", "sparse"))
    if table.features == list("abcdef"):
        assert table.others["id"].tolist() == list(FRAME.index)

    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="truncated"):
        read_table(path).matrix()
    path.write_bytes(b"")
    with pytest.raises(InputError, match="is empty"):
        read_table(path)


def test_parquet_parts_come_in_order_with_their_folder_keys(tmp_path):
    for part in range(12):
        (folder := tmp_path / f"plate=0{part // 6}").mkdir(exist_ok=True)
        FRAME[25 * part : 25 * part + 25].to_parquet(folder / f"part.{part}.parquet")
    table = read_table(tmp_path)
    np.testing.assert_array_equal(table.matrix(), X)
    assert table.others["plate"].tolist() == ["00"] * 150 + ["01"] * 150
    FRAME.drop(columns="c").to_parquet(tmp_path / "stray.parquet")
    with pytest.raises(InputError, match="differ in the columns c"):
        read_table(tmp_path)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_wide_parquet_folder_reads_as_pandas_reads_it_in_every_pass(tmp_path, dtype):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2100)).astype(dtype)).add_prefix("f")
    frame.iloc[3, 2050] = np.nan
    if dtype is np.float64:
        frame["f7"] = pd.array([1, None, *range(7)], "Int64")
    frame[:5].to_parquet(tmp_path / "1.parquet", index=False, row_group_size=2)
    frame[5:].iloc[:, ::-1].to_parquet(tmp_path / "2.parquet", index=False)
    table = read_table(tmp_path)
    for _ in range(2):
        np.testing.assert_array_equal(table.matrix(), frame.to_numpy(dtype, na_value=np.nan), strict=True)


def test_parquet_nulls_infinity_text_and_transposition(tmp_path):
    path = tmp_path / "t.parquet"
    pd.DataFrame({"n": pd.array([1, None], "Int64"), "id": pd.array([7, None], "Int64"), "t": "x"}).to_parquet(path)
    table = read_table(path, Columns(["id"]))
    np.testing.assert_array_equal(table.matrix(), [[1], [np.nan]])
    assert table.others["id"].astype("string").tolist() == ["7", pd.NA]
    with pytest.raises(InputError, match=r"'t' .* stored as .*string"):
        read_table(path, ["t"])
    pd.DataFrame({"a": [1, 2.0], "b": [1, -np.inf]}).to_parquet(path)
    with pytest.raises(InputError, match=r"Row 2, column 'b' .* infinite"):
        read_table(path).matrix()
    FRAME.T.to_parquet(path)
    np.testing.assert_array_equal(read_table(path, layout=Layout(transpose=True)).matrix(), X)


def test_a_pickled_array_is_not_loaded(tmp_path):
    np.savez(tmp_path / "t.npz", X=np.array([[{}, {}]], dtype=object))
    with pytest.raises(InputError, match="allow_pickle"):
        read_table(tmp_path / "t.npz")


def test_limits_are_checked_before_the_values_are_read(tmp_path, monkeypatch):
    np.lib.format.open_memmap(tmp_path / "wide.npy", "w+", np.uint8, (2, 1_000_001))
    with pytest.raises(InputError, match="the limit is 1,000,000"):
        read_table(tmp_path / "wide.npy")
    monkeypatch.setattr(_source, "MAX_WHOLE_BYTES", 1000)
    for name in ("t.npz", "csc.h5ad"):
        WRITERS[name](tmp_path / name)
        with pytest.raises(InputError, match="must be read whole"):
            read_table(tmp_path / name)


def test_layers_and_absent_genes(tmp_path):
    both = cells(np.log1p(X))
    both.layers["counts"] = sparse.csr_matrix(X)
    both.write_h5ad(path := tmp_path / "t.h5ad")
    with pytest.warns(DataWarning, match="lacks 1 of the run's genes"):
        table = read_table(path, list("fzabcd"), layout=Layout(sheet="counts"), absent_as_zero=True)
    np.testing.assert_array_equal(table.matrix().toarray(), FRAME.assign(z=0)[list("fzabcd")])
    with pytest.raises(InputError, match="lacks 2 of the 3"):
        read_table(path, list("ayz"), absent_as_zero=True)
    with pytest.raises(InputError, match="Did you mean 'counts'"):
        read_table(path, layout=Layout(sheet="count"))


def test_cell_ranger_folder_and_h5_agree_with_the_matrix_file(data):
    folder = data / "singlecell/10x_v3/filtered_feature_bc_matrix"
    with gzip.open(folder / "matrix.mtx.gz") as file:
        expected = io.mmread(file).T.toarray()
    for table in map(read_table, (folder, folder.with_suffix(".h5"))):
        np.testing.assert_array_equal(table.matrix().toarray(), expected)
        assert table.others["cell"][0].endswith("-1")


def test_ids_from_several_columns_a_pattern_and_a_value():
    frame = pd.DataFrame({"a": ["x / y", "x", "x", None], "b": ["z", "y / z", "y / z", "z"], "n": [1.0, 1, 2, np.nan]})
    assert group_ids(frame, ["a", "b"]).factorize()[0].tolist() == [0, 1, 1, -1]
    assert group_ids(frame, ["n"]).factorize()[0].tolist() == [0, 0, 1, -1]
    assert group_ids(frame, ["a"], r"^(\w)").factorize()[0].tolist() == [0, 0, 0, -1]
    assert rows_where(frame, "n=1").tolist() == [True, True, False, False]
    with pytest.raises(InputError, match="does not match 'x'"):
        group_ids(frame, ["a"], "y")
    with pytest.raises(InputError, match="No row has b equal to 'zz'"):
        rows_where(frame, "b=zz")
    with pytest.warns(DataWarning, match="'Lab', 'lab'"):
        group_ids(pd.DataFrame({"site": ["Lab", "lab", "home"]}), ["site"])


@pytest.mark.parametrize("extension", ["csv", "tsv.gz", "parquet", "npy", "h5ad"])
def test_parts_are_written_as_one_table(tmp_path, extension):
    frame = pd.DataFrame({"id": ["007", "008", "9"], "a/b": [None, None, 'é,"\n'], "z1": [0.1, 1e-20, 3], "z2": -1 / 3})
    write_frames([frame[:2], frame[2:]], path := tmp_path / f"out.{extension}")
    if extension == "npy":
        np.testing.assert_array_equal(np.load(path), frame[["z1", "z2"]])
    elif extension == "h5ad":
        back = anndata.read_h5ad(path)
        np.testing.assert_array_equal(back.obsm["X_twoviews"], frame[["z1", "z2"]])
        assert (list(back.obs_names), back.obs["a_b"].iloc[2]) == (["007", "008", "9"], 'é,"\n')
    else:
        options = {"sep": "\t" if "tsv" in extension else ",", "dtype": {"id": str}, "float_precision": "round_trip"}
        back = pd.read_parquet(path) if extension == "parquet" else pd.read_csv(path, **options)
        assert back.fillna("").to_dict("list") == frame.fillna("").to_dict("list")


def test_text_that_looks_like_a_formula_stays_text(tmp_path):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(1)", "-1.5", "-", "a=b"]
    write_table(pd.DataFrame({"=h": texts, "kind": pd.Categorical(texts), "z1": -1.0}), tmp_path / "out.csv")
    back = pd.read_csv(tmp_path / "out.csv")
    assert back["'=h"].tolist() == back["kind"].tolist() == ["'=1+1", "'+A1", "'-2+3", "'@SUM(1)", "-1.5", "-", "a=b"]
    assert (back["z1"] == -1).all()


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def parts():
        yield FRAME
        raise InputError("cut short")

    (path := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(InputError, match="cut short"):
        write_frames(parts(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


CUT_SHORT = """
import resource, sys, numpy as np, pandas as pd, anndata
from twoviews import InputError, tables
frame = pd.DataFrame(np.random.default_rng(0).random((120, 2)), columns=["z1", "z2"])
frame.to_csv("in.csv")
resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))
for name in sys.argv[1:]:
    try:
        tables.read_table(name) if name == "in.csv" else tables.write_table(frame, name)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="no limit on a file's size")
def test_a_full_disk_is_named_and_leaves_no_file(tmp_path):
    names = ["in.csv", "out.npy", "out.csv", "out.parquet", "out.h5ad"]
    done = subprocess.run([sys.executable, "-c", CUT_SHORT, *names], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.count("disk full")) == (0, "", len(names))
    assert "TMPDIR" in done.stdout
    assert [file.name for file in tmp_path.iterdir()] == ["in.csv"]
