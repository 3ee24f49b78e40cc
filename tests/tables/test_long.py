"""Long tables are pivoted, by a program's convention or by `long`, and are never read as they stand."""

import numpy as np
import pandas as pd
import pytest

import twoviews as tv
from twoviews import DataWarning, InputError
from twoviews.tables import Columns, Layout, _rows, read_table, restored, write_like
from twoviews.tables.layouts import layout_of_output

pytestmark = pytest.mark.filterwarnings("error::twoviews.DataWarning")

WIDE = pd.DataFrame(np.random.default_rng(0).uniform(10, 99, (5, 4)).round(2), list("vwxyz"), ["P1", "P2", "P3", "P4"])
BY_HAND = Layout(long=("well", "what", "y"))


def long(sample="well", feature="what", value="y", **more):
    rows = WIDE.rename_axis(sample).reset_index().melt(sample, var_name=feature, value_name=value)
    return rows.assign(**more)


def assert_pivoted(table, expected=WIDE):
    found = pd.DataFrame(table.matrix(), table.others.iloc[:, 0].tolist(), table.features)
    pd.testing.assert_frame_equal(found.sort_index().sort_index(axis=1), expected)


def twice(rows, **second):
    """As when each protein has two precursors."""
    return pd.concat([rows, rows.assign(**second)], ignore_index=True)


Q = np.linspace(0.001, 0.009, 20)
EXPORTS = {
    "DIA-NN": twice(
        long("Run", "Protein.Group", "PG.MaxLFQ", **{"Precursor.Id": "K2", "Precursor.Quantity": 5 + Q, "Q.Value": Q}),
        **{"Precursor.Id": "K3", "Precursor.Quantity": 7 + Q},
    ),
    "Spectronaut": twice(long("R.FileName", "PG.ProteinGroups", "PG.Quantity", **{"EG.Qvalue": Q}), **{"EG.Qvalue": 0}),
    "Olink": long("SampleID", "OlinkID", "NPX", PlateID="p1", LOD=Q),
    "Skyline": long("Replicate Name", "Molecule Name", "Total Area", **{"Molecule List Name": "", "Best RT": Q}),
}


@pytest.mark.parametrize("program", EXPORTS)
def test_a_programs_report_needs_no_option_and_comes_back_long(tmp_path, monkeypatch, program):
    monkeypatch.setattr(_rows, "BLOCK_CELLS", 1)
    rows = EXPORTS[program].sample(frac=1, random_state=0)
    rows.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    rows.to_parquet(tmp_path / "t.parquet")
    rows.to_excel(tmp_path / "t.xlsx", index=False)
    for data in (rows, *tmp_path.iterdir()):
        table = read_table(data)
        assert (table.program, table.quantity) == (program, rows.columns[2])
        assert_pivoted(table)
        back = restored(table, 2 * table.matrix())
        assert list(back.columns) == list(rows.columns)
        np.testing.assert_array_equal(back.iloc[:, 2], 2 * rows.iloc[:, 2])
        write_like(table, 2 * table.matrix(), out := tmp_path / f"out{table.suffix}")
        assert_pivoted(read_table(out, table.features, layout=layout_of_output(table)), 2 * WIDE)


def test_columns_of_a_sample_are_kept_and_an_absent_row_is_missing():
    rows = long(q=Q).assign(batch=lambda rows: rows["well"].map(dict(zip("vwxyz", "aabbb", strict=True))))
    table = read_table(rows.iloc[:-1], layout=BY_HAND)
    assert table.others.to_dict("list") == {"well": list("vwxyz"), "batch": list("aabbb")}
    assert_pivoted(table, WIDE.mask(WIDE.iloc[-1, -1] == WIDE))


def test_a_bridging_sample_has_a_row_for_each_plate_but_not_for_each_panel():
    rows = long("SampleID", "OlinkID", "NPX")
    rows = rows.assign(Panel=np.repeat(["heart", "gut"], 10), PlateID=np.repeat(["h1", "g1"], 10))
    again = rows.query("SampleID == 'w'").assign(NPX=[1.0, 2, 3, 4], PlateID=["h2", "h2", "g2", "g2"])
    control = rows.iloc[:1].assign(OlinkID="OID0", AssayType="inc_ctrl")
    table = read_table(pd.concat([rows, again, control], ignore_index=True))
    assert table.others["SampleID"].tolist() == list("vwxyzw")
    assert table.others["PlateID"].tolist() == 5 * ["g1 + h1"] + ["g2 + h2"]
    np.testing.assert_array_equal(table.matrix(), [*WIDE.to_numpy(), [1, 2, 3, 4]])


def test_two_values_for_a_cell_are_refused_until_a_column_tells_them_apart(tmp_path):
    twice(long(day=1), day=2, y=1.5).to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=r"Rows 2 and 22 .* two values of y, .* for P1 in v.*well\+COLUMN,what,y"):
        read_table(path, layout=BY_HAND)
    table = read_table(path, layout=Layout(long=("well+day", "what", "y")))
    assert table.others.iloc[[0, -1]].to_numpy().tolist() == [["v_1", "v", "1"], ["z_2", "z", "2"]]


@pytest.mark.parametrize(
    ("change", "columns", "message"),
    [
        ({"y": "<0.05"}, BY_HAND.long, r"Row 5, column 'y' .* '<0.05'.*`missing`"),
        ({"well": ""}, BY_HAND.long, "Row 5 .* has no well"),
        ({}, ("well", "y"), "three columns"),
        ({}, ("well", "wat", "y"), "Did you mean 'what'"),
        ({}, ("well", "y", "what"), "its own y"),
    ],
)
def test_a_fault_is_named(tmp_path, change, columns, message):
    rows = long().astype(object)
    rows.loc[3, list(change)] = list(change.values())
    rows.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.csv", layout=Layout(long=columns))


@pytest.mark.parametrize(("column", "slip"), [("well", "V"), ("what", "Ｐ1.")])
def test_a_slip_in_one_row_does_not_split_a_sample_or_a_feature(column, slip):
    rows = long()
    rows.loc[0, column] = slip
    with pytest.warns(DataWarning, match=f"several ways.*{slip}"):
        assert_pivoted(read_table(rows, layout=BY_HAND))
    assert read_table(long().replace("P2", "p1"), layout=BY_HAND).features == ["P1", "p1", "P3", "P4"]


@pytest.mark.parametrize(
    ("rows", "suggested"),
    [
        (long(), "well,what,y"),
        (long("mouse", "analyte", "Peak Area", RT=Q, width=Q**2), "mouse,analyte,Peak Area"),
        (twice(long("Raw File", "Peptide", "Intensity", score=Q), Intensity=3.5), "Raw File,Peptide,Intensity"),
        (
            long("id", "Wavelength (nm)", "R").assign(
                **{"Wavelength (nm)": np.repeat([900.5, 902.5, 904.5, 906.5], 5)}
            ),
            "id,Wave",
        ),
    ],
)
def test_an_unknown_long_table_is_asked_about(tmp_path, rows, suggested):
    rows.to_csv(tmp_path / "t.csv", index=False)
    rows.to_parquet(tmp_path / "t.parquet")
    for data in (rows, *tmp_path.iterdir()):
        with pytest.raises(InputError, match=f"looks like a long table.*'{suggested}") as asked:
            read_table(data, Columns(named=rows.columns[:1]))
        assert asked.value.answers["Yes"]["long"] == list(rows.columns[:3])
        assert len(read_table(data, layout=Layout(transpose=False))) == len(rows)


def test_a_crossed_design_is_no_long_table():
    visits = long("subject", "visit", "height", weight=Q)
    assert read_table(visits).features == ["height", "weight"]
    screen = long("run", "compound", "area", intensity=Q)
    assert read_table(screen, Columns(named=["compound"])).features == ["area", "intensity"]


def test_spectrum_matches_are_refused_with_the_export_to_use():
    rows = long("Spectrum File", "Annotated Sequence", "Intensity", **{"First Scan": range(20)})
    with pytest.raises(InputError, match=r"Proteome Discoverer's .* Give its export of Proteins"):
        read_table(rows)


def test_a_run_reads_later_files_as_long_or_as_wide(tmp_path):
    long().to_csv(path := tmp_path / "t.csv", index=False)
    run = tv.fit(path, tmp_path / "run", long="well,what,y", method="pca", k=2, diagnose=False)
    for data in (path, WIDE):
        np.testing.assert_allclose(tv.load(tmp_path / "run").embed(data)[["z1", "z2"]], run.embedding[["z1", "z2"]])
