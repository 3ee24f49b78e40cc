"""Guesses that could spoil a result: each is made safely and said, or refused."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import twoviews as tv

RUN = {"batch_key": "batch", "order": "order", "qc": "kind=qc"}
SUBSTANCES = [f"{first}{second}ine" for first in "abcdefghij" for second in "klmnop"]


@pytest.fixture
def assay():
    return tv.simulate.assay()


def named(assay):
    """With substances' names, which make no numbered run."""
    return assay.set_axis([*assay.columns[:5], *SUBSTANCES], axis=1)


def left_alone(data, **options):
    with warnings.catch_warnings(action="ignore", category=tv.DataWarning):
        return tv.read(data, **options).plan.left_alone


# The sample sheet


def saved_apart(assay, folder, change=lambda sheet: sheet):
    """As pandas writes them, with row numbers. The sheet was sorted, and so has new ones."""
    assay.drop(columns=["batch", "order", "kind", "group"]).to_csv(folder / "peaks.csv")
    change(assay.iloc[:, :5].sort_values("sample").reset_index(drop=True)).to_csv(folder / "sheet.csv")
    return folder / "peaks.csv", folder / "sheet.csv"


@pytest.mark.parametrize("name", ["sample", "Sample Name"])
def test_a_sheet_is_joined_by_names_and_not_by_row_numbers(assay, tmp_path, name):
    peaks, sheet = saved_apart(assay, tmp_path, lambda sheet: sheet.rename(columns={"sample": name}))
    data = tv.read(peaks, metadata=sheet)
    assert data.sheet["order"].astype(int).tolist() == assay["order"].tolist()
    assert "'sample'" in data.plan.joined_by


def test_a_missing_name_does_not_fall_back_on_row_numbers(assay, tmp_path):
    peaks, sheet = saved_apart(assay, tmp_path, lambda sheet: sheet.replace("S007", "S7"))
    with pytest.raises(tv.InputError, match=r"not in the sample sheet.*S007"):
        tv.read(peaks, metadata=sheet)


def test_row_numbers_alone_are_a_doubt(assay, tmp_path):
    peaks, sheet = saved_apart(assay, tmp_path, lambda sheet: sheet.drop(columns="sample"))
    with pytest.warns(tv.DataWarning, match="no id but their row numbers"):
        tv.read(peaks, metadata=sheet)


def test_shared_columns_must_agree(assay):
    table, sheet = assay.drop(columns="group"), assay.iloc[::-1, :5].astype({"order": float})
    assert tv.read(table, metadata=sheet).sheet["group"].tolist() == assay["group"].tolist()
    with pytest.raises(tv.InputError, match="disagree on 'batch' in 41 rows"):
        tv.read(table, metadata=sheet.replace("B2", "B3"))


def test_a_plate_and_a_well_are_one_key(assay):
    wells = assay.assign(well=np.tile([f"A{i}" for i in range(41)], 4)).drop(columns=["sample", "order", "kind"])
    sheet = wells[["well", "batch", "group"]].sample(frac=1, random_state=0)
    assert tv.read(wells.drop(columns="group"), metadata=sheet).sheet["group"].tolist() == assay["group"].tolist()


# Columns that may not be measurements


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("name", ["age", "BMI", "sampled", "subject_id", "sex", "Weight (kg)"])
def test_a_covariate_is_not_corrected(assay, name, numbered):
    rng = np.random.default_rng(0)
    whole = {"age": (20, 80), "sampled": (20240101, 20240131), "subject_id": (1000, 9000), "sex": (1, 3)}
    values = rng.integers(*whole[name], 164) if name in whole else rng.normal(25, 3, 164).round(1)
    table = assay if numbered else named(assay)
    table.insert(5, name, values)
    with pytest.warns(tv.DataWarning, match=r"are left alone: " + name[:3]):
        run = tv.correct(table, **RUN, check=False)
    assert run.table[name].tolist() == values.tolist()
    assert any(name in check["sentence"] for check in run.summary["checks"])


def test_values_give_away_a_column_whose_name_does_not(assay):
    rng, table = np.random.default_rng(0), named(assay)
    table.insert(30, "PMI", np.where(table["kind"] == "qc", np.nan, rng.normal(90, 9, 164)))
    table.insert(40, "score", np.repeat(rng.normal(size=82), 2))
    table["person"] = np.repeat([f"p{i}" for i in range(82)], 2)
    assert left_alone(table, ignore="order") == {}
    assert left_alone(table, replicates="person", **RUN) == {
        "PMI": "the samples have it, and no QC does",
        "score": "it is the same in all replicates of an item",
    }


def test_rare_counts_that_agree_by_chance_stay_features():
    counts = pd.DataFrame(np.random.default_rng(0).poisson(0.3, (40, 60)), columns=SUBSTANCES)
    assert left_alone(counts.assign(item=[*"aabbcc", *map(str, range(34))]), replicates="item") == {}


def test_ids_that_are_stored_as_text_stay_as_written(assay, tmp_path):
    table = named(assay)
    table.insert(20, "vial", [f"{i // 10 + 1}.{i % 10 + 1}" for i in range(164)])
    table.to_excel(tmp_path / "assay.xlsx", index=False)
    for data in (table, tmp_path / "assay.xlsx"):
        with pytest.warns(tv.DataWarning, match=r"vial \(it is stored as text"):
            assert tv.read(data, **RUN).sheet["vial"][9] == "1.10"


def test_features_brings_a_column_back_and_takes_several_ranges(assay):
    table = assay.assign(**{"1,5-diol": assay["m01"] * 2})
    assert list(left_alone(table, batch_key="batch", order="order")) == ["1,5-diol"]
    wanted = ["m01", "m02", "m59", "m60", "1,5-diol"]
    assert tv.read(table, features="m01:m02,m59:m60,1,5-diol").features == wanted
    assert tv.read(table, features=["m59:1,5-diol", "m01", "m02"]).features == wanted
    assert tv.read(tv.simulate.spectra(2), features="1095:1115,2495:2600").features == ["1100", "1110", "2500"]


def test_a_short_clinical_table_keeps_its_age():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(50, 6)), columns=["age", "bmi", "glucose", "insulin", "urea", "y"])
    assert tv.read(table, target="y").features == ["age", "bmi", "glucose", "insulin", "urea"]


def test_metadata_columns_are_never_features(assay):
    with warnings.catch_warnings(action="error"):
        data = tv.read(named(assay).assign(Metadata_dose=np.linspace(0.1, 3, 164)), **RUN)
    assert data.features == SUBSTANCES


# Spectra


@pytest.mark.parametrize("header", ["nm{nm}", "spc.{nm}", "V{j}", "Pixel_{j:03}", "{nm} nm"])
@pytest.mark.parametrize("width", [141, 9])
def test_a_numbered_run_is_the_spectrum_and_nothing_else_is(header, width):
    wheat = tv.simulate.spectra(20).iloc[:, : 3 + width]
    names = [header.format(nm=nm, j=j + 1) for j, nm in enumerate(wheat.columns[3:])]
    wheat.columns = [*wheat.columns[:3], *names]
    wheat.insert(3, "nitrogen", wheat["protein"] / 5.7)
    plan = tv.read(wheat, target="protein").plan
    assert (plan.features, plan.spectrum) == (names, True)


def test_numbered_substances_are_no_spectrum(assay):
    shuffled = assay[[*assay.columns[:5], *np.random.default_rng(0).permutation(assay.columns[5:])]]
    plan = tv.read(shuffled, **RUN).plan
    assert (plan.features, plan.spectrum) == (list(shuffled.columns[5:]), False)


def test_shuffled_wavelengths_are_sorted():
    wheat = tv.simulate.spectra(10)
    data = tv.read(wheat.sample(frac=1, axis=1, random_state=0), target="protein")
    assert data.plan.spectrum
    np.testing.assert_array_equal(data.values, wheat.iloc[:, 3:])


def test_another_unit_is_refused():
    wheat = tv.simulate.spectra(10).drop(columns="protein")

    def in_unit(unit):
        return wheat.rename(columns=lambda name: f"{name} {unit}" if name.isdigit() else name)

    run = tv.fit(in_unit("nm"), k=2, diagnose=False)
    np.testing.assert_allclose(run.transform(wheat), run.transform(in_unit("nm")))
    for attempt in (lambda: run.transform(in_unit("cm-1")), lambda: tv.read([in_unit("nm"), in_unit("cm-1")])):
        with pytest.raises(tv.InputError, match="are in cm⁻¹"):
            attempt()


def test_numbers_as_ids_pair_the_standards(tmp_path):
    wheat = tv.simulate.spectra(20).assign(sample=np.repeat(np.arange(101, 121), 2))
    for name, part in wheat.groupby("instrument"):
        part.drop(columns="instrument").to_csv(tmp_path / f"{name}.csv", index=False)
    run = tv.calibrate([tmp_path / "A.csv", tmp_path / "B.csv"], tmp_path / "run", target="protein")
    assert run.summary["config"]["replicates"] == ["sample"]
    assert pd.read_csv(tmp_path / "run" / "held_out.csv")["sample"].tolist() == 2 * list(range(101, 121))


def test_class_codes_with_a_gap_are_asked_about():
    oils = tv.simulate.spectra(20).assign(protein=np.repeat([1, 2, 4, 5, 6], 8))
    with pytest.raises(tv.InputError, match="only the values 1, 2, 4, 5, 6"):
        tv.calibrate(oils, target="protein")


# The scale


def test_the_shape_of_the_values_decides_the_scale(assay):
    def with_values(values):
        return pd.concat([assay.iloc[:, :5], values], axis=1)

    values = assay.iloc[:, 5:]
    small = values / values.max(axis=None) * 18
    first, second = (tv.correct(with_values(small * unit), **RUN, check=False).table for unit in (1, 1000))
    np.testing.assert_allclose(first.iloc[:, 5:] * 1000, second.iloc[:, 5:], rtol=1e-6)
    for logs in (np.log2(values), np.log10(values), np.log2(values) - 12, np.log2(values / values.mean())):
        assert tv.read(with_values(logs), **RUN).plan.scale == "log"


def test_a_scale_in_doubt_is_asked_for(assay):
    rng = np.random.default_rng(0)
    table = assay.iloc[::8, :5].assign(**{name: rng.uniform(4, 9, 21) for name in SUBSTANCES[:3]})
    with pytest.raises(tv.InputError, match="Give `scale` raw or"):
        tv.correct(table, batch_key="batch", ignore="order")
    assert tv.correct(table, batch_key="batch", ignore="order", scale="log").summary["config"]["scale"] == "log"


# Later files


def test_later_files_are_read_as_the_first_was(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).integers(1001, 9999, (12, 3)) / 1000, columns=["é", "b", "c"])
    table.to_csv(tmp_path / "a.csv", sep=";", decimal=",", float_format="%.3f", index=False, encoding="mac_roman")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        (table * 2).to_excel(book, sheet_name="old", index=False)
        table.to_excel(book, sheet_name="new", index=False)
    table.to_excel(tmp_path / "one.xlsx", index=False)
    for name, options in (("a.csv", {"decimal": ",", "encoding": "mac_roman"}), ("a.xlsx", {"sheet": "new"})):
        tv.fit(tmp_path / name, tmp_path / name[2:], k=2, **options)
        run = tv.load(tmp_path / name[2:])
        np.testing.assert_allclose(run.transform(tmp_path / name), run.transform(table))
    np.testing.assert_allclose(run.transform(tmp_path / "one.xlsx"), run.transform(table))


def test_a_later_table_keeps_the_roles_of_the_first(assay):
    table = named(assay).assign(waist=np.where(assay["kind"] == "qc", np.nan, np.linspace(70.5, 99.5, 164)))
    with pytest.warns(tv.DataWarning, match="waist"):
        run = tv.correct(table[table["batch"] != "B4"], **RUN, check=False)
    later = table[table["batch"] == "B4"].fillna({"waist": 80.5})
    assert run.transform(later)["waist"].tolist() == later["waist"].tolist()


def test_scaled_cells_are_refused_by_a_run_on_counts():
    anndata, rng = pytest.importorskip("anndata"), np.random.default_rng(0)
    cells = anndata.AnnData(rng.poisson(rng.lognormal(size=30), (80, 30)).astype("float32"))
    run = tv.cells.embed(cells, 2)
    with pytest.raises(tv.InputError, match="not counts"):
        run.map(anndata.AnnData(cells.X - cells.X.mean(axis=0)))


# One reading for every job


@pytest.mark.filterwarnings("ignore:The values look like raw intensities")
def test_a_job_takes_a_dataset_with_its_options(assay):
    data = tv.read(assay, **RUN, label="group")
    for job, options in ((tv.fit, {"k": 2, "diagnose": False}), (tv.correct, {"check": False})):
        ours, theirs = job(data, **options), job(assay, **RUN, **options)
        pd.testing.assert_frame_equal(*(run.embedding if job is tv.fit else run.table for run in (ours, theirs)))
        assert ours.summary["status"] in ("good", "caution", "harm") and len(ours.summary["reasons"]) <= 4
    assert len(tv.fit(data, k=2, diagnose=False, features="m01:m09").features) == 9


def test_every_use_of_a_list_option_counts(assay, tmp_path, cli):
    assay.loc[[1, 2], "kind"], assay.loc[[3, 4, 6], "kind"] = "check", "standard"
    assay.to_csv(tmp_path / "assay.csv", index=False)
    twice = ["--validate", "kind=check", "--validate", "kind=standard", "--features", "m01:m05", "--features", "m09"]
    shown = json.loads(cli("inspect", tmp_path / "assay.csv", *twice, "--json").out)
    assert len(shown["features"]) == 6 and "--validate kind=check,kind=standard" in shown["command"]
    for validate in (["kind=check", "kind=standard"], "kind=check,standard"):
        assert np.flatnonzero(tv.read(assay, order="order", validate=validate).design.validation).tolist() == [
            1,
            2,
            3,
            4,
            6,
        ]


def test_inspect_ends_with_a_command_that_runs(assay, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assay.to_csv("assay.csv", index=False)
    tv.simulate.spectra(20).to_csv("wheat.csv", index=False)
    wanted = {
        "assay.csv": "correct assay.csv --batch-key batch --order order --qc kind=qc --protect group",
        "wheat.csv": "calibrate wheat.csv --replicates sample --batch-key instrument --target protein",
    }
    for file, command in wanted.items():
        assert cli("inspect", file).out.splitlines()[-1] == f"twoviews {command} --out run"
        assert sorted(path.name for path in tmp_path.glob("*.*")) == list(wanted)
        assert cli(*command.split(), "--out", file[:-4]).status == 0
