"""Instruments' files, numeric headers as an axis, and several files as one table."""

import numpy as np
import pandas as pd
import pytest
import spc_io
from spc_io.high_level import EvenAxis

import twoviews as tv
from twoviews.tables import Columns, Layout, open_tables, read_table
from twoviews.tables.axis import axis_of

GRID = np.arange(1000.0, 1060, 2)
GAINS = np.array([1.0, 2, 5])


def line(x):
    """Which linear interpolation gives exactly."""
    return np.outer(GAINS, np.asarray(x, float) - 900)


def write(path, x, names=None, **others):
    frame = pd.DataFrame(line(x), columns=[f"{value:.10g}" for value in x] if names is None else names)
    pd.concat([pd.DataFrame({"id": [7, 8, 9]} | others), frame], axis=1).to_csv(path, index=False)
    return path


def jcamp(path, x, y, unit="ABSORBANCE"):
    head = f"##TITLE=t\n##XUNITS=1/CM\n##YUNITS={unit}\n##FIRSTX={x[0]}\n##LASTX={x[-1]}\n##NPOINTS={len(x)}\n"
    points = "".join(f"{a} {2 * b}\n" for a, b in zip(x, y, strict=True))
    path.write_text(f"{head}##YFACTOR=0.5  $$ a comment\n##XYDATA=(X++(Y..Y))\n{points}##END=\n")
    return path


@pytest.mark.parametrize(
    ("name", "shape", "ends", "first"),
    [
        ("jcamp/dupdec1.jdx", (1, 3951), (4400, 450), 82.25),
        ("jcamp/jtpolysd.jdx", (1, 1844), (447.48, 4002.28), 0.98338),
        ("jcamp/jtpolys.jdx", (1, 1844), (447.48, 4002.28), 0.98163),
        ("jcamp/compound.jdx", (5, 1976), (4400, 450), 0.0467),
        ("spc/nir.spc", (20, 700), (1100, 2498), 0.00020048),
        ("spc/Ft-ir.spc", (1, 1776), (4000, 450), 95.1375),
        ("spc/RAMAN.SPC", (1, 3632), (3996.82, -3005.96), 0.017102),
        ("opus/617262_1TP_C-1_A5.0", (1, 3578), (7497.698, 599.739), 0.55247),
        ("opus/629266_1TP_A-1_C1.0", (1, 3578), (7497.969, 599.760), 0.21524),
        ("opus/BF_lo_01_soil_cal.1", (1, 1716), (3997.397, 499.675), 0.12398),
        ("opus/test_spectra.0", (1, 4819), (7498.29, 599.92), 0.52434),
    ],
)
def test_instruments_files(data, name, shape, ends, first):
    table = read_table(data / "lab/formats" / name)
    assert table.matrix().shape == shape
    assert [*axis_of(table.features)[[0, -1]], table.matrix()[0, 0]] == pytest.approx([*ends, first], rel=5e-5)


def test_peak_lists_other_blocks_and_a_variant_with_no_reader(data):
    folder = data / "lab/formats"
    peaks = read_table(folder / "spc/m_xyxy.spc")
    assert (len(peaks), peaks.matrix()[0].nnz, peaks.matrix()[0, peaks.features.index("43.9")]) == (512, 8, 6823)
    second = read_table(folder / "opus/BF_lo_01_soil_cal.1", layout=Layout(sheet="a_2"))
    assert second.matrix()[0, 0] == pytest.approx(0.123222, rel=1e-5)
    with pytest.raises(tv.InputError, match="old variant of SPC"):
        read_table(folder / "spc/DOERNER.spc")
    run = read_table(folder / "opus/617262_1TP_C-1_A5.0").features
    assert read_table(folder / "opus/629266_1TP_A-1_C1.0", run).matrix().shape == (1, 3578)


@pytest.mark.filterwarnings("ignore:The spectra are in different units")  # spc-io writes no units
def test_a_folder_of_mixed_formats_and_grids(tmp_path):
    fine = np.arange(1100.0, 1009, -1)
    jcamp(tmp_path / "a.JDX", GRID, line(GRID)[0])
    file = spc_io.SPC(xarray=EvenAxis(1100, 1010, len(fine)))
    for y in line(fine)[1:]:
        file.add_subfile(yarray=y)
    (tmp_path / "b.spc").write_bytes(file.to_spc_raw().to_bytes())
    for name in ("._a.JDX", "notes.txt", "log.1"):
        (tmp_path / name).write_text("other")
    table = read_table(tmp_path)
    assert list(table.others["id"]) == ["a.JDX", "b.spc:1", "b.spc:2"]
    np.testing.assert_allclose(table.matrix(), line(GRID[5:]))

    jcamp(tmp_path / "c.jdx", GRID, line(GRID)[0], "TRANSMITTANCE")
    with pytest.warns(tv.DataWarning, match=r"c\.jdx is % transmittance"):
        read_table(tmp_path)


@pytest.mark.parametrize("keep", [lambda lines: lines[:-9], lambda lines: lines[:-9] + lines[-1:]])
def test_a_cut_file_is_named(tmp_path, keep):
    path = jcamp(tmp_path / "a.jdx", GRID, line(GRID)[0])
    path.write_text("\n".join(keep(path.read_text().splitlines())))
    with pytest.raises(tv.InputError, match=r"a\.jdx.*truncated"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    "data",
    ["1 2.0E+00 4.0E+00 4.0E+00\n4 4.0E+00 -6.0E+00 8.0e+00", "1,2,4,4\n4,4,-6,8", "1BDUfH", "1BK%Tj0J4\n6H"],
)
def test_jcamp_as_the_standard_lets_it_be_written(tmp_path, data):
    block = (
        "##TITLE=7\nand more\n##First X=1\n##LASTX=6\n##NPOINTS=6\n##Y_FACTOR=0.5\n##XYDATA= (X++(Y..Y))\n{}\n##END=\n"
    )
    (path := tmp_path / "a.dx").write_text(block.format(data) + block.format("1 8 8 8 8 8 8") + "\x1a", newline="\r")
    np.testing.assert_array_equal(read_table(path).matrix(), [[1, 2, 2, 2, -3, 4], 6 * [4]])
    path.write_text(block.format(data).replace("Y_FACTOR=0.5", "FIRSTY=1"))
    with pytest.warns(tv.DataWarning, match="begins with 2, but its ##FIRSTY is 1"):
        read_table(path)
    path.write_text(block.format("1BK%%fJ4\n6H"))
    with pytest.raises(tv.InputError, match="two kinds of compression"):
        read_table(path)


def test_a_cut_opus_file_does_not_give_another_of_its_blocks(data, tmp_path):
    whole = (data / "lab/formats/opus/BF_lo_01_soil_cal.1").read_bytes()
    for share in np.arange(0.5, 1, 0.04):
        (tmp_path / "cut.1").write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(tv.InputError, match="truncated"):
            read_table(tmp_path / "cut.1")


def test_what_is_an_axis():
    rng = np.random.default_rng(0)
    for names in (GRID, GRID[::-1], np.delete(GRID, range(9, 15)), [f"X{x}" for x in GRID], [f"{x} nm" for x in GRID]):
        assert axis_of(list(map(str, names))) is not None
    peaks, ids = np.sort(rng.uniform(100, 900, 50)), np.sort(rng.choice(90000, 500, replace=False))
    for names in (peaks, ids, range(40), range(1, 40), rng.permutation(GRID), [*GRID, "y"]):
        assert axis_of(list(map(str, names))) is None


@pytest.mark.parametrize(
    "x", [np.arange(990.3, 1070, 0.7), np.arange(1070.0, 990, -3), GRID + 1e-5, np.delete(GRID, 7)]
)
def test_later_files_are_resampled_on_to_the_runs_grid(tmp_path, x):
    table = read_table(write(tmp_path / "new.csv", x, y=[1, 2, 3]), ["y", *map(str, GRID)])
    np.testing.assert_allclose(table.matrix(), np.c_[[1, 2, 3], line(GRID)], rtol=1e-6)
    assert list(table.others.columns) == ["id"]


@pytest.mark.parametrize("x", [GRID[1:], GRID - 1, np.delete(GRID, range(9, 15)), GRID * 10])
def test_nothing_is_extrapolated_beyond_the_ends_or_across_a_gap(tmp_path, x):
    with pytest.raises(tv.InputError, match="not extrapolated"):
        read_table(write(tmp_path / "new.csv", x), list(map(str, GRID)))


def test_a_missing_value_reaches_only_the_points_beside_it(tmp_path):
    frame = pd.read_csv(write(tmp_path / "new.csv", np.arange(999.0, 1062, 2)))
    frame.assign(**{"1003": [np.nan, 1, 1]}).to_csv(tmp_path / "new.csv", index=False)
    X = read_table(tmp_path / "new.csv", list(map(str, GRID))).matrix()
    assert np.argwhere(np.isnan(X)).tolist() == [[0, 1], [0, 2]]


def test_nearly_equal_wavelengths_are_one_but_nearly_equal_ids_are_not(tmp_path):
    path = write(tmp_path / "new.csv", [1001.01532, 1200.5, 100287103])
    np.testing.assert_allclose(read_table(path, ["1200.5", "1001.0153"]).matrix(), line([1200.5, 1001.01532]))
    with pytest.raises(tv.InputError, match="lacks 1"):
        read_table(path, ["1200.5", "100287102"])


@pytest.mark.parametrize("order", [1, -1])
def test_files_share_the_coarsest_grid_where_all_cover_it(tmp_path, order):
    paths = [write(tmp_path / "a.csv", GRID, y=[1, 2, 3]), write(tmp_path / "b.csv", np.arange(1080, 1009, -0.7))]
    (sheet := tmp_path / "sheet.csv").write_text("sample,kind\n9,z\n8,y\n7,x\n")
    table = open_tables(paths[::order], Columns(["id", "file", "y", "kind"]), metadata=sheet)
    np.testing.assert_allclose(table.matrix(), np.tile(line(GRID[5:]), (2, 1)))
    assert list(table.others["file"]) == [name for name in ["a.csv", "b.csv"][::order] for _ in range(3)]
    assert list(table.others["kind"]) == list("xyzxyz")
    assert table.others["y"].isna().sum() == 3
    assert open_tables(paths, Columns(span="1019:1041")).features == [f"{x:g}" for x in GRID[10:21]]


def test_a_sheet_may_describe_the_files(tmp_path):
    paths = [write(tmp_path / name, GRID) for name in ("a.csv", "b.csv")]
    (sheet := tmp_path / "sheet.csv").write_text("file,day\nb,tue\na,mon\n")
    table = open_tables(paths, Columns(["id", "day"]), metadata=sheet)
    assert list(table.others["day"]) == 3 * ["mon"] + 3 * ["tue"]


def test_named_features_are_matched_by_name_and_ids_across_formats(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    first = write(tmp_path / "a/t.csv", [1, 2, 3], ["p", "q", "r"])
    second = write(tmp_path / "b/t.csv", [2, 1, 4], ["Q", "p", "s"])
    pd.read_csv(first).to_parquet(third := tmp_path / "t.parquet")
    with pytest.warns(tv.DataWarning, match="2 features are not in every file, and are left out: r, s"):
        table = open_tables([first, second, third], Columns(["id"]))
    np.testing.assert_array_equal(table.matrix(), np.tile(line([1, 2]), (3, 1)))
    assert table.others["id"].nunique() == 3
    assert list(table.others["file"].unique()) == ["a/t.csv", "b/t.csv", "t.parquet"]


@pytest.mark.parametrize(
    ("x", "columns", "message"),
    [
        (GRID + 100, Columns(["id"]), "share too little of their range"),
        ([1, 2], Columns(["id"]), "share no feature"),
        (GRID, Columns(["id", "fiel"]), "Did you mean 'file'"),
        (GRID, Columns(["id"], ["absent"]), "no column 'absent'"),
    ],
)
def test_refusals_of_several_files(tmp_path, x, columns, message):
    paths = [write(tmp_path / "a.csv", GRID), write(tmp_path / "b.csv", x)]
    with pytest.raises(tv.InputError, match=message):
        open_tables(paths, columns)
    with pytest.raises(tv.InputError, match="given twice"):
        open_tables([*paths, paths[0]])


def test_one_later_file_is_known_by_its_name_and_corrected_on_the_runs_grid(data, tmp_path):
    files = [data / "lab/sugarcane" / name for name in ("Micronir1700rep1.CSV", "Tellspec.CSV")]
    run = tv.fit(files, batch_key="file", diagnose=False, k=3)
    assert run.offsets is not None
    pd.testing.assert_frame_equal(run.embed(files[1]), run.embedding[60:].reset_index(drop=True), check_dtype=False)
    with pytest.raises(tv.InputError, match="nothing to score against"):  # one batch has none to differ from
        run.evaluate(files[1])

    correction = tv.correct(files, batch_key="file", check=False)
    later, together = correction.transform(files[1]), correction.table[60:]
    assert list(later.columns) == list(together.columns)
    np.testing.assert_allclose(later.iloc[:, 2:], together.iloc[:, 2:], rtol=0.1)
