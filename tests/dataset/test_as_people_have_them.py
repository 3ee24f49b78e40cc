"""Tables and sheets as people keep them: with covariates, statistics, units and ids of their own."""

import warnings

import numpy as np
import pandas as pd
import pytest

import twoviews as tv
from twoviews.dataset.suggestion import suggested_options
from twoviews.tables.scale import scale_of

RUN = {"batch_key": "batch", "order": "order", "qc": "kind=qc"}
SUBSTANCES = [f"{first}{second}ine" for first in "abcdefghij" for second in "klmnop"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def panel():
    assay = tv.simulate.assay()
    return assay.set_axis([*assay.columns[:5], *SUBSTANCES], axis=1)


def read(data, **options):
    with warnings.catch_warnings(action="ignore", category=tv.DataWarning):
        return tv.read(data, **options)


# Which columns are features


@pytest.mark.parametrize(
    "name", ["AgeAtDiagnosis", "maternal_age", "BMI_kg_m2", "OS_months", "Dilution factor", "SubjectID", "Total"]
)
def test_a_covariate_is_known_however_its_words_are_parted(panel, rng, name):
    panel.insert(30, name, rng.normal(50, 5, 164))
    assert read(panel, **RUN).features == SUBSTANCES


def test_substances_with_such_words_stay_features(panel):
    names = ["Sex hormone-binding globulin", "BMI-1", "AGER", "Total protein", "Group IIA PLA2", "Lead (mg/kg)", "ID1"]
    panel = panel.rename(columns=dict(zip(SUBSTANCES, names, strict=False)))
    assert read(panel, **RUN).features == list(panel.columns[5:])


@pytest.mark.parametrize("in_qcs", [np.nan, 0])
def test_a_covariate_need_not_be_known_for_everyone(panel, rng, in_qcs):
    panel.insert(30, "PMI", np.where(panel["kind"] == "qc", in_qcs, rng.uniform(2, 30, 164)))
    panel.loc[panel.index[panel["kind"] != "qc"][:9], "PMI"] = np.nan
    assert read(panel, **RUN).features == SUBSTANCES


def test_a_column_between_covariates_is_one(panel, rng):
    clinic = pd.DataFrame(rng.normal(50, 5, (164, 4)), columns=["age", "SBP", "RIN", "BMI"])
    assert read(pd.concat([clinic, panel], axis=1), **RUN).features == SUBSTANCES


def test_codes_beside_whole_areas_are_no_features_but_low_counts_are(panel, rng):
    areas = (panel[SUBSTANCES] / panel[SUBSTANCES].median() * 1e5).round()
    assert read(areas.assign(case=rng.integers(0, 2, 164))).features == SUBSTANCES
    counts = pd.DataFrame(rng.poisson(np.geomspace(300, 0.3, 60), (164, 60)), columns=SUBSTANCES)
    assert read(counts).features == SUBSTANCES


def test_qcs_tell_a_named_substance_beside_numbered_peaks_from_a_covariate(rng):
    assay = tv.simulate.assay()
    in_qcs = assay["kind"] == "qc"
    assay["glucose"] = rng.lognormal(1.6, np.where(in_qcs, 0.05, 0.3))
    assay["SBP"] = rng.normal(130, 9, 164)
    assay["RIN"] = np.where(in_qcs, 8.1, rng.normal(8, 0.5, 164))
    data = read(assay, **RUN)
    assert data.features[-2:] == ["m60", "glucose"] and list(data.plan.left_alone) == ["SBP", "RIN"]


def test_wavelengths_in_scientific_notation_are_the_spectrum():
    wheat = tv.simulate.spectra(10)
    wheat = wheat.rename(columns=lambda name: f"{int(name):.4e}" if name.isdigit() else name)
    plan = read(wheat).plan
    assert (plan.features, plan.spectrum) == (list(wheat.columns[3:]), True)


def test_the_suggestion_finds_the_batches_by_the_qcs_whatever_their_name(panel):
    panel = panel.rename(columns={"batch": "Platte"})
    for job in ("correct", "fit"):
        found = suggested_options(read(panel), job)
        assert (found["batch_key"], found["qc"]) == ("Platte", "kind=qc")
    unrelated = panel.assign(Platte=np.random.default_rng(0).permutation(panel["Platte"]))
    assert "batch_key" not in suggested_options(read(unrelated), "correct")


def test_the_suggestion_reads_names_as_instruments_write_them(panel):
    panel = panel.replace({"kind": {"qc": "Quality Control"}})
    panel = panel.rename(columns={"batch": "Batch #", "order": "AcqOrder", "group": "StudyGroup"})
    wanted = {"batch_key": "Batch #", "order": "AcqOrder", "qc": "kind=Quality Control", "protect": "StudyGroup"}
    assert suggested_options(read(panel), "correct") == wanted


@pytest.mark.parametrize("wide", [True, False])
def test_a_run_on_a_long_file_knows_its_order_in_later_frames(panel, tmp_path, wide):
    panel = panel.iloc[:, :15]
    long = panel.melt(list(panel.columns[:5]))
    long.to_parquet(tmp_path / "long.parquet")
    tv.correct(tmp_path / "long.parquet", tmp_path / "run", long="sample,variable,value", check=False, **RUN)
    with warnings.catch_warnings(action="error", category=tv.DataWarning):
        later = tv.load(tmp_path / "run").transform(panel if wide else long)
    assert later["order"].tolist() == (panel if wide else long)["order"].tolist()


# The sample sheet


@pytest.fixture
def numbered(panel, rng):
    """The samples are called 1 to 164, as the rows and the injections are."""
    panel["sample"] = rng.permutation(164) + 1
    panel["order"] = np.arange(164) + 1
    return panel[["sample", *SUBSTANCES]].copy(), panel.iloc[:, :5].sample(frac=1, random_state=0)


@pytest.mark.parametrize("first", ["row", "No.", "order"])
def test_numbers_as_ids_are_not_joined_to_the_sheets_first_counter(numbered, first):
    table, sheet = numbered
    sheet = sheet.rename(columns={"sample": "Animal"})
    sheet.insert(0, first, sheet.pop(first) if first in sheet else np.arange(164) + 1)
    assert read(table, metadata=sheet).sheet["order"].astype(int).tolist() == list(range(1, 165))


def test_two_columns_that_may_be_the_id_are_refused(numbered):
    table, sheet = numbered
    sheet = sheet.rename(columns={"sample": "Animal", "order": "Vial"})[["batch", "Vial", "Animal"]]
    with pytest.raises(tv.InputError, match="several columns of the sample sheet: Vial, Animal"):
        tv.read(table, metadata=sheet)


@pytest.mark.parametrize(("ours", "theirs"), [("S{}", "S{}.mzML"), ("{}", "{}.0")])
def test_one_column_of_ids_may_be_spelled_otherwise(numbered, ours, theirs):
    table, sheet = numbered
    table["sample"], sheet["sample"] = table["sample"].map(ours.format), sheet["sample"].map(theirs.format)
    assert read(table, metadata=sheet).sheet["order"].astype(int).tolist() == list(range(1, 165))


# What people add to a table


def test_every_row_of_statistics_at_the_end_is_left_out(tmp_path):
    rows = ["dog,a,b", "Rex,1.5,2.5", "Bo,1.7,2.1", "Max,1.6,2.6", "Mean,1.6,2.4", "SD,0.1,0.26", "CV%,6.2,11", "n,3,3"]
    (tmp_path / "dogs.csv").write_text("\n".join(rows))
    assert read(tmp_path / "dogs.csv").sheet["dog"].tolist() == ["Rex", "Bo", "Max"]


SAMPLES = ["SD_1", "SD_2", "QC_pos", "CV3"]
LAYOUTS = {
    "unknown": ({"Metabolite": "M{}", "RT": "1.{}"}, ""),
    "DIA-NN": ({"Protein.Group": "P{}", "Protein.Names": "N{}", "Genes": "G{}"}, ""),
    "MZmine": ({"row ID": "{}", "row m/z": "10{}.5", "row retention time": "1.{}"}, " Peak area"),
}


def in_columns(layout, rng):
    described, suffix = LAYOUTS[layout]
    frame = pd.DataFrame({name: [cell.format(i) for i in range(1, 9)] for name, cell in described.items()})
    values = rng.lognormal(10, 1, (8, 4)).round(1)
    return frame.join(pd.DataFrame(values, columns=[name + suffix for name in SAMPLES])), values.T


@pytest.mark.parametrize("layout", LAYOUTS)
def test_columns_of_statistics_are_no_samples(layout, rng, tmp_path):
    frame, values = in_columns(layout, rng)
    added = ["QC RSD%", "%CV", "Mean control", "log2FC", "adj.P.Val"]
    frame.join(pd.DataFrame(rng.uniform(size=(8, 5)), columns=added)).to_csv(tmp_path / "a.csv", index=False)
    np.testing.assert_allclose(read(tmp_path / "a.csv", transpose=True).values, values, rtol=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_typed_under_the_header_describe_the_samples(layout, rng, tmp_path):
    frame, values = in_columns(layout, rng)
    gap = [""] * (frame.shape[1] - 5)
    typed = [["Unit", *gap, *["a.u."] * 4], ["Diet", *gap, *"abab"], ["Batch", *gap, 1, 1, 2, 2]]
    pd.concat([pd.DataFrame(typed, columns=frame.columns), frame]).to_csv(tmp_path / "a.csv", index=False)
    data = read(tmp_path / "a.csv", transpose=True)
    np.testing.assert_allclose(data.values, values, rtol=1e-6)
    assert data.sheet.iloc[:, 0].tolist() == SAMPLES
    assert data.sheet["Diet"].tolist() == [*"abab"] and data.sheet["Batch"].astype(int).tolist() == [1, 1, 2, 2]


def test_units_of_an_exports_annotation_are_no_feature(rng, tmp_path):
    frame, values = in_columns("MZmine", rng)
    units = pd.DataFrame([{"row m/z": "Th", "row retention time": "min"}], columns=frame.columns)
    pd.concat([units, frame]).to_csv(tmp_path / "a.csv", index=False)
    np.testing.assert_allclose(read(tmp_path / "a.csv").values, values, rtol=1e-6)


# The scale


@pytest.mark.parametrize("n_analytes", [5, 10, 30])
def test_the_scale_of_a_small_panel_is_seldom_in_doubt_and_never_wrong(rng, n_analytes):
    in_doubt = 0
    for _ in range(15):
        level, spread = rng.uniform(-3, 1.5, n_analytes), rng.lognormal(np.log(0.25), 0.4, n_analytes)
        millimolar = np.exp(level + spread * rng.normal(size=(30, n_analytes)))
        assert scale_of(millimolar) in ("raw", None)
        in_doubt += scale_of(millimolar) is None
        for logs in (np.log2(millimolar * 1000), np.log10(millimolar * 1000)):
            assert scale_of(logs) == "log"
    assert in_doubt <= 1


def test_one_logged_file_among_raw_ones_is_named(panel):
    first, second = panel.iloc[:82], panel.iloc[82:].copy()
    second[SUBSTANCES] = np.log2(second[SUBSTANCES])
    with pytest.warns(tv.DataWarning, match="table 2 seems to hold logarithms"):
        tv.read([first, second], **RUN)


@pytest.mark.parametrize("steps", ["log2", "log10,median"])
def test_logarithms_given_to_a_model_of_intensities_are_named(panel, steps):
    model = tv.Preprocess(steps).fit(panel[SUBSTANCES])
    with warnings.catch_warnings(action="error"):
        model.transform(panel[SUBSTANCES].iloc[:1])
    with pytest.warns(tv.DataWarning, match="look like logarithms"):
        model.transform(np.log2(panel[SUBSTANCES].iloc[:1]))


# Decimal commas


def test_a_sheet_may_have_another_decimal_mark_than_its_table(panel, rng, tmp_path):
    sheet = panel.iloc[:, :5].assign(dose=rng.choice([0.5, 2.5, 7.25, 10.5], 164))
    sheet.to_csv(tmp_path / "sheet.csv", sep=";", decimal=",", index=False)
    panel[["sample", *SUBSTANCES]].to_csv(tmp_path / "peaks.csv", index=False)
    design = read(tmp_path / "peaks.csv", metadata=tmp_path / "sheet.csv", protect="dose").design
    assert design.protected["dose"].tolist() == sheet["dose"].tolist()


def test_decimal_commas_change_neither_the_features_nor_the_suggestion(tmp_path):
    assay = tv.simulate.assay()
    assay.assign(glucose=assay["m01"] / 7).to_csv(tmp_path / "assay.csv", sep=";", decimal=",", index=False)
    assert read(tmp_path / "assay.csv", **RUN).features[-1] == "glucose"
    tv.simulate.spectra(10).to_csv(tmp_path / "wheat.csv", sep=";", decimal=",", index=False)
    assert suggested_options(read(tmp_path / "wheat.csv"), "calibrate")["target"] == "protein"
