"""The job as users meet it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twoviews as tv

RUN = {"batch_key": "batch", "order": "order", "qc": "kind=qc"}


def test_the_command_finds_the_planted_fold_changes_and_its_run_opens_again(cli, tmp_path):
    assay = tv.simulate.assay().rename(columns={"m02": "=SUM(A1)", "m03": "NA"})
    assay.to_csv(tmp_path / "assay.csv", index=False)
    flags = "--group", "group", "--batch-key", "batch", "--order", "order", "--qc", "kind=qc"
    done = cli("compare", tmp_path / "assay.csv", *flags, "--features", "m01:m60", "--out", tmp_path / "run", "--json")
    assert done.status == 0
    assert json.loads(done.out)["status"] == "good"

    results = tv.load(tmp_path / "run").results
    truth = np.repeat([1, -1, 0], [5, 5, 50])
    assert (results["q"][:10] < 0.001).all()
    assert (results["q"][10:] < 0.05).sum() <= 1
    assert ((results["low"] < truth) & (truth < results["high"])).mean() > 0.85
    assert "\n'=SUM(A1)," in (tmp_path / "run/results.csv").read_text()
    pd.testing.assert_frame_equal(
        results, tv.compare(assay, group="group", features="m01:m60", check=False, **RUN).results
    )
    assert cli("compare", tmp_path / "assay.csv", *flags, "--out", tmp_path / "run").status == 2


@pytest.fixture(scope="module")
def assay():
    return tv.simulate.assay().iloc[:, :25]


def compare(table, **options):
    return tv.compare(table, **RUN | {"group": "group", "check": False, "features": "m01:m20"} | options)


def test_groups_that_fill_whole_batches_need_qcs_and_then_get_a_caution(assay):
    table = assay.assign(site=assay["batch"].map({"B1": "north", "B2": "north", "B3": "south", "B4": "south"}))
    with pytest.raises(tv.InputError, match="site cannot be told from batch"):
        compare(table.query("kind == 'sample'"), group="site", qc=None)
    run = compare(table, group="site")
    assert run.summary["status"] == "caution"
    assert "rests on the QCs" in run.summary["verdict"]
    assert (run.results["q"] > 0.05).all()


def test_a_control_that_fills_its_own_batches_is_linked_by_no_qc_elsewhere(assay):
    table = assay.assign(site=np.where(assay["batch"] == "B1", "north", "south"))
    with pytest.raises(tv.InputError, match="site cannot be told from batch"):
        compare(table.query("kind == 'sample' or batch != 'B1'"), group="site")
    assert compare(table.query("kind == 'sample' or batch != 'B2'"), group="site").summary["status"] == "caution"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "grop"}, "Did you mean 'group'"),
        ({"group": "kind"}, "holds only sample"),
        ({"reference": "contrl"}, "Did you mean 'control'"),
        ({"group": "age", "reference": 40}, "is a quantity"),
        ({"trend": True}, "takes a column of numbers"),
        ({"covariates": "group"}, "cannot be a covariate too"),
        ({"covariates": "arm"}, "cannot be told from arm"),
        ({"replicates": "neighbours"}, "give its id with `pairs`"),
        ({"pairs": "cage"}, "give its id with `replicates`"),
        ({"replicates": "arm"}, "2 samples leave nothing"),
        ({"group": "half", "qc": None, "batch_key": ()}, "cannot be told from the drift"),
    ],
)
def test_a_question_without_an_answer_is_refused_with_its_remedy(assay, options, message):
    table = assay.assign(
        age=np.linspace(20, 60, len(assay)),
        arm=assay["group"].str.upper(),
        neighbours=assay.index // 2,
        cage=assay["group"] + assay["batch"],
        half=np.where(assay["order"] < 83, "early", "late"),
    )
    with pytest.raises(tv.InputError, match=message):
        compare(table, **options)


def test_features_that_cannot_be_tested_say_why_and_nothing_is_filled(assay):
    table, treated = assay.copy(), assay["group"] == "treated"
    table.loc[treated, "m11"] = 0
    table["m12"], table["m13"] = 5000.0, np.nan
    table.loc[treated & (table["order"] > 40), "m14"] = np.nan
    table.loc[treated == (table["batch"] == "B1"), "m15"] = np.nan
    table.loc[table["kind"] == "qc", "m15"] = np.nan
    run = compare(table)
    results = run.results.set_index("feature")
    assert results.index[results["p"].isna()].tolist() == ["m11", "m12", "m13", "m15"]
    assert results.loc[results["p"].isna(), ["effect", "low", "high", "q"]].isna().all(axis=None)
    assert results.loc["m11", "reason"].startswith("absent from treated")
    assert "does not vary" in results.loc["m12", "reason"]
    assert "missing more often in treated" in results.loc["m14", "reason"]
    assert "too few values to test" in results.loc["m15", "reason"]
    assert results.loc["m14", "samples"] == table.query("kind == 'sample'")["m14"].count()
    assert "another group have m11." in " ".join(run.summary["reasons"])


def test_several_groups_of_which_a_feature_lacks_the_reference(assay):
    dose = np.select([assay["group"] == "treated", assay.index % 2 == 0], [10, 2], 0)
    table = assay.assign(dose=dose, m01=assay["m01"].where(dose != 0))
    results = compare(table, group="dose").results.set_index(["feature", "contrast"])
    assert results.loc["m02"].index.tolist() == ["overall", "2 vs 0", "10 vs 0"]
    assert results.loc["m02", "effect"][1:].tolist() == pytest.approx([0, 1], abs=0.3)
    assert results.loc["m01", "p"].isna().tolist() == [False, True, True]
    assert results.loc[("m01", "overall"), "p"] < 1e-6  # the other two still differ

    turned = compare(table, group="dose", reference=10.0).results.set_index(["feature", "contrast"])
    assert turned.loc[("m02", "0 vs 10"), "effect"] == pytest.approx(-results.loc[("m02", "10 vs 0"), "effect"], 1e-3)
    slope = compare(table, group="dose", trend=True).results.set_index("feature")
    assert slope.loc["m02", "effect"] == pytest.approx(0.11, abs=0.03)


def test_truth_values_are_groups_under_their_own_names(assay):
    results = compare(assay.assign(ill=assay["group"] == "treated"), group="ill", reference=True).results
    assert results["contrast"][0] == "False vs True"
    assert results["effect"][0] == pytest.approx(-1, abs=0.2)


def test_rows_without_a_group_are_left_out_with_a_warning(assay):
    table = assay.assign(group=assay["group"].mask(assay.index.isin([1, 2, 3])))
    table.loc[1:3, "m01"] *= 1000
    with pytest.warns(tv.DataWarning, match="3 study rows have no group"):
        run = compare(table)
    assert run.summary["data"]["samples"] == 125
    assert run.results["effect"][0] == pytest.approx(1, abs=0.2)


def test_a_difference_in_the_amount_of_material_is_named_and_can_be_normalized(assay):
    table = assay.assign(weight=np.where(assay["group"] == "treated", 3.0, 1.0))
    table.loc[:, "m01":"m20"] = table.loc[:, "m01":"m20"].mul(table["weight"], axis=0)
    assert "Most features are higher in treated" in compare(table).summary["verdict"]
    np.testing.assert_allclose(
        compare(table, normalize="weight").results["effect"], compare(assay).results["effect"], atol=1e-3
    )


@pytest.mark.filterwarnings("ignore:These columns may not be")
def test_an_unnamed_batch_order_or_sample_id_gets_a_caution_only_if_it_goes_with_the_groups(assay):
    def said(table, **options):
        summary = tv.compare(table, group="group", features="m01:m20", check=False, **options).summary
        return " ".join(check["more"] for check in summary["checks"] if check["name"] == "unnamed column")

    table = assay.query("kind == 'sample'")
    treated, minority = table["group"] == "treated", table.index % 4 == 0
    assert said(table) == ""
    assert said(table[(treated == table["batch"].isin(["B1", "B3"])) | minority]) == "Add --batch-key batch."
    assert said(table[(treated == (table.index % 41 > 20)) | minority], batch_key="batch") == "Add --order order."
    twice = pd.concat([table, table]).drop(columns="order")
    assert "add --replicates sample" in said(twice)
    assert said(twice, replicates="sample") == ""


def test_a_far_value_an_unnamed_age_and_features_that_one_group_lacks_lead_the_verdict(assay):
    treated = assay["group"] == "treated"
    dose = np.where(assay.index == 1, 500, assay.index % 7 + 0.5)
    assert "rest on one sample" in compare(assay.assign(dose=dose), group="dose").summary["verdict"]
    assert "goes with age" in compare(assay.assign(age=40.5 + 9 * treated + assay.index % 7)).summary["verdict"]
    lacking = assay.assign(m11=assay["m11"].where(treated))
    assert "leave out 1 features" in compare(lacking, features="m11:m14").summary["verdict"]


def test_a_stored_comparison_opens():
    run = tv.load(Path(__file__).parents[1] / "formats/comparison-1")
    assert run.summary["format_version"] == 1
    assert run.results.query("q < 0.05")["feature"].tolist() == ["m05", "m06"]
    with pytest.raises(tv.InputError, match="no model"):
        run.transform(tv.simulate.assay())
