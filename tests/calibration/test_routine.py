"""Validating, updating and exporting a calibration."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twoviews as tv

pytestmark = pytest.mark.filterwarnings("ignore::twoviews.DataWarning")


@pytest.fixture(scope="module")
def run(spectra, tmp_path_factory):
    return tv.calibrate(spectra(range(100, 160)), tmp_path_factory.mktemp("routine") / "run", target="protein")


def test_validation_passes_sound_samples_and_names_what_fails(run, spectra):
    new = spectra(range(200, 230))
    noise = np.random.default_rng(0).normal(size=30)
    cases = {None: new.protein, "bias": new.protein + 0.5, "sep": new.protein + noise - noise.mean()}
    cases["slope"] = new.protein + 0.03 * (new.protein - new.protein.mean())
    for failing, protein in cases.items():
        result = run.evaluate(new.assign(protein=protein))
        tests = result["targets"]["protein"]["iso_12099"]
        assert result["status"] == ("caution" if failing else "good")
        assert not failing or not tests[f"{failing}_passes"]
        assert tests["bias_passes"] == (failing != "bias")
    twice = run.evaluate(pd.concat([new, new]), replicates="id")
    assert twice["targets"]["protein"]["iso_12099"]["samples"] == 30


def test_the_validation_report(run, spectra, cli, tmp_path):
    new = spectra(range(200, 230))
    new.loc[3, ["id", "1200"]] = "<i>spiked</i>", 9
    new.to_csv(tmp_path / "new.csv", index=False)
    arguments = "evaluate", run.folder, tmp_path / "new.csv", "--out"
    result = cli(*arguments, tmp_path / "validation.html")
    page = (tmp_path / "validation.html").read_text(encoding="utf-8")
    for part in ("ISO 12099", "SEP", "slope"):
        assert part in result.out
        assert part in page
    assert "has a spike" in page
    assert "&lt;i&gt;spiked" in page
    for out, message in [(tmp_path / "validation.html", "--overwrite"), (tmp_path / "x.csv", "x.html")]:
        assert message in cli(*arguments, out).err
    assert "part of the run" in cli(*arguments, run.folder / "report.html", "--overwrite").err


@pytest.mark.parametrize(("offset", "slope", "kind"), [(0, 1, "none"), (2, 1, "bias"), (-3, 1.2, "bias and slope")])
def test_an_update_takes_the_gentlest_adjustment_that_helps(run, spectra, offset, slope, kind):
    rows = spectra(range(200, 410))
    rows["protein"] = offset + slope * rows.protein
    updated = run.update(rows[:10])
    assert updated.summary["targets"]["protein"]["adjustment"] == kind
    scores = updated.evaluate(rows[10:])["targets"]["protein"]
    assert scores["rmsep"] < 0.32
    assert scores["coverage"] > 0.9
    again = updated.update(rows[10:20].assign(protein=lambda rows: rows.protein + 1))
    assert again.evaluate(rows[20:])["targets"]["protein"]["bias"] == pytest.approx(1, abs=0.2)


def test_like_moves_a_run_to_a_drifted_instrument(run, spectra, cli, tmp_path):
    rows = spectra(range(200, 310))
    rows.iloc[:, 3:] += 0.3 * np.sin(np.arange(81) / 7)
    few, later = rows[:10].copy(), rows[10:]
    few.loc[2, "1130"] += 3
    few.to_csv(tmp_path / "few.csv", index=False)
    result = cli("calibrate", tmp_path / "few.csv", "--like", run.folder, "--out", tmp_path / "updated")
    assert (result.status, "Data rows 3" in result.err, "before the update" in result.out) == (0, True, True)

    updated = tv.load(tmp_path / "updated")
    before, after = run.evaluate(later), updated.evaluate(later)
    assert before["targets"]["protein"]["rmsep"] > 1 > 0.4 > after["targets"]["protein"]["rmsep"]
    assert after["targets"]["protein"]["coverage"] > 0.85
    assert (before["unusual"], after["unusual"] < 20) == (100, True)
    assert updated.predict(spectra(range(5))).unusual.all()  # the old instrument is now the stranger
    assert np.sqrt(np.mean((exported(updated.export(), later) - later.protein) ** 2)) < 0.4


def test_what_an_update_cannot_do_is_said(run, spectra):
    new = spectra(range(200, 212))
    scattered = run.update(new.assign(protein=new.protein + np.random.default_rng(0).normal(0, 2, 12)))
    assert (scattered.summary["status"], "cannot mend" in scattered.summary["verdict"]) == ("caution", True)
    with pytest.raises(tv.InputError, match="at least 3"):
        run.update(new[:2])
    with pytest.raises(tv.InputError, match="does not go with"):
        tv.calibrate(new, like=run, preprocess="snv")
    with pytest.raises(tv.InputError, match="format 1"):
        tv.load(Path(__file__).parent.parent / "formats" / "calibration-1").update(new)


def exported(table, rows, column="protein"):
    X = rows[table.feature[1:]].to_numpy()
    if table.filter(like="_input").iloc[0, 0] == "snv":
        X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    return table[column][0] + X @ table[column][1:]


def test_numpy_alone_gives_the_exported_models_predictions(run, spectra, cli, tmp_path):
    result = cli("export", run.folder, "--out", tmp_path / "coefficients.csv")
    assert "takes the raw rows, and has an RMSEP" in result.out
    new = spectra(range(200, 400))
    b = np.loadtxt(tmp_path / "coefficients.csv", delimiter=",", skiprows=1, usecols=1)
    predicted = b[0] + new.iloc[:, 3:].to_numpy() @ b[1:]
    stated = json.loads((run.folder / "summary.json").read_text())["targets"]["protein"]["linear"]["rmsep"]
    assert np.sqrt(np.mean((predicted - new.protein) ** 2)) == pytest.approx(stated, rel=0.25)
    assert np.abs(predicted - run.predict(new).protein_predicted).max() < 0.2
    assert cli("export", run.folder, "--out", tmp_path / "coefficients.csv").status == 2


@pytest.mark.parametrize("options", [{}, {"preprocess": "snv,savgol:9:2:1", "standardize": True}])
def test_scatter_is_exported_as_a_model_of_the_snv(spectra, options):
    rows = spectra(range(160))
    rows.iloc[:, 3:] += 30 * np.cos(np.arange(81) / 20)
    rows.iloc[:, 3:] *= np.random.default_rng(0).uniform(0.5, 2, (160, 1))
    table = tv.calibrate(rows[:60], target="protein", **options).export()
    assert table.protein_input[0] == "snv"
    error = np.sqrt(np.mean((exported(table, rows[60:]) - rows.protein[60:]) ** 2))
    assert error == pytest.approx(table.protein_rmsep[0], rel=0.35)
    assert error < 0.5


def test_classes_are_exported_and_logarithms_are_not(spectra):
    rows = spectra(range(140), step=20).assign(grade=lambda rows: np.where(rows.protein > 20, "high", "low"))
    table = tv.calibrate(rows[:40], target="grade").export()
    high = exported(table, rows[40:], "grade=high") > exported(table, rows[40:], "grade=low")
    assert np.mean(high == (rows.grade[40:] == "high")) > 0.85
    with pytest.raises(tv.InputError, match="begins with log2"):
        tv.calibrate(rows[:20], target="protein", preprocess="log2").export()


def test_validation_can_fail_for_classes_and_for_a_few_samples(run, spectra):
    rows = spectra(range(60), step=20).assign(grade=lambda rows: np.where(rows.protein > 20, "high", "low"))
    classes, new = tv.calibrate(rows[:30], target="grade"), rows[30:]
    swapped = new.assign(grade=new.grade.map({"high": "low", "low": "high"}))
    assert [classes.evaluate(each)["status"] for each in (new, swapped)] == ["good", "caution"]
    few = spectra(range(200, 203))
    assert [run.evaluate(each)["status"] for each in (few, few.assign(protein=few.protein + 5))] == ["good", "caution"]


def test_an_update_fits_no_slope_to_a_narrow_span_and_keeps_no_interval_that_it_saw_fail(run, spectra):
    rows = spectra(range(200, 400))
    narrow = rows.query("19 < protein < 22")[:10].assign(protein=lambda rows: 1.5 * rows.protein)
    assert run.update(narrow).summary["targets"]["protein"]["adjustment"] == "bias"
    scattered = rows.assign(protein=rows.protein + np.random.default_rng(0).normal(0, 2, 200))
    assert run.update(scattered[:12]).evaluate(scattered[12:])["targets"]["protein"]["coverage"] > 0.8
