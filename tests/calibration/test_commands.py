import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twoviews as tv

pytestmark = pytest.mark.filterwarnings("ignore:.*marked as unusual")
STORED = Path(__file__).parent.parent / "formats" / "calibration-1"


@pytest.fixture(scope="module")
def lab(tmp_path_factory, spectra):
    """A file for each instrument, on its own grid, and a sheet that lacks two of the standards."""
    folder = tmp_path_factory.mktemp("lab")
    first, second = spectra(range(40)), spectra(range(10), "b", step=4)
    first.loc[7, "id"] = second.loc[7, "id"] = "<b>$7$</b>"
    for name, rows in (("a", first), ("b", second)):
        rows.drop(columns=["instrument", "protein"]).to_csv(folder / f"{name}.csv", index=False)
    first.assign(protein=first.protein[2:])[["id", "protein"]].to_csv(folder / "references.csv", index=False)
    spectra(range(100, 120), "b", step=2.5).to_csv(folder / "new.csv", index=False)
    run = tv.calibrate([folder / "a.csv", folder / "b.csv"], target="protein", metadata=folder / "references.csv")
    run.save(folder / "run")
    return folder, run


def test_files_and_a_sheet_are_one_command(lab, cli, tmp_path):
    folder, run = lab
    files = folder / "a.csv", folder / "b.csv", "--metadata", folder / "references.csv"
    result = cli("calibrate", *files, "--target", "protein", "--out", tmp_path / "run")
    assert result.status == 0, result.err
    assert run.summary["verdict"] in result.out
    assert "by PLS" in result.out
    assert (run.summary["config"]["replicates"], run.summary["config"]["batch_key"]) == (["id"], ["file"])
    held_out = pd.read_csv(tmp_path / "run" / "held_out.csv")
    assert held_out.protein_predicted.notna().all()
    rmsep = np.sqrt(((held_out.protein_predicted - held_out.protein) ** 2).mean())
    assert rmsep == pytest.approx(run.summary["targets"]["protein"]["rmsep"])


def test_a_fresh_process_predicts_the_same_from_a_finer_grid(lab, tmp_path):
    folder, run = lab
    arguments = ["predict", str(folder / "run"), str(folder / "new.csv"), "--out", str(tmp_path / "out.csv")]
    subprocess.run([sys.executable, "-c", f"from twoviews.cli import main; main({arguments})"], check=True)
    written, new = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(folder / "new.csv")
    expected = run.predict(new[run.features]).drop(columns="reason")
    pd.testing.assert_frame_equal(written[expected.columns], expected, rtol=1e-9)
    assert (written.protein_predicted - new.protein).abs().max() < 1.2


def test_evaluate_and_the_model_alone(lab, cli, tmp_path):
    folder, run = lab
    scores = json.loads(cli("evaluate", folder / "run", folder / "new.csv", "--json").out)
    assert scores == run.evaluate(folder / "new.csv")
    assert "in the interval" in cli("evaluate", folder / "run", folder / "new.csv").out
    run.save(tmp_path / "model.safetensors")
    assert tv.load(tmp_path / "model.safetensors").predict(folder / "new.csv").equals(run.predict(folder / "new.csv"))


def test_a_sheet_may_lack_ids_and_have_its_own_decimal_mark(lab, cli, tmp_path):
    folder, run = lab
    sheet = pd.read_csv(folder / "references.csv")[2:]
    sheet.to_csv(tmp_path / "sheet.csv", sep=";", decimal=",", index=False)
    with pytest.warns(tv.DataWarning, match="The sample sheet lacks s0, s1"):
        again = tv.calibrate([folder / "a.csv", folder / "b.csv"], target="protein", metadata=tmp_path / "sheet.csv")
    assert again.summary["verdict"] == run.summary["verdict"]
    result = cli("evaluate", folder / "run", folder / "a.csv", "--metadata", tmp_path / "sheet.csv", "--json")
    assert json.loads(result.out)["targets"]["protein"]["rows"] == 38


def test_later_files_take_the_options_for_reading(lab, cli, tmp_path):
    folder, run = lab
    new = pd.read_csv(folder / "new.csv").replace("b", "é")
    new.to_csv(tmp_path / "latin.csv", encoding="latin-1", index=False)
    result = cli("evaluate", folder / "run", tmp_path / "latin.csv", "--encoding", "latin-1", "--json")
    assert json.loads(result.out)["targets"]["protein"]["rmsep"] == pytest.approx(
        run.evaluate(new)["targets"]["protein"]["rmsep"]
    )
    assert set(run.predict(tmp_path / "latin.csv", encoding="latin-1").file) == {"latin.csv"}
    result = cli("evaluate", folder / "run", folder / "new.csv", "--limit", "3")
    assert (result.status, "--limit does not apply" in result.err) == (2, True)


def test_the_report_has_its_parts_and_keeps_text_as_text(lab):
    page = (lab[0] / "run" / "report.html").read_text(encoding="utf-8")
    for part in (
        "predicted against measured",
        "RPD",
        "by PLS",
        "the model",
        "Suspect rows",
        "the calibrated range",
        "number of their standards",
    ):
        assert part in page
    assert "&lt;b&gt;$7$" in page
    assert "<b>$7$" not in page


def test_wrong_runs_and_outputs_are_refused(lab, cli):
    run, new, out = lab[0] / "run", lab[0] / "new.csv", lab[0] / "out.csv"
    for arguments, message in [
        (("predict", run, new, "--out", new, "--overwrite"), "destroy the data"),
        (("predict", run, new, "--out", run / "held_out.csv", "--overwrite"), "part of the run"),
        (("predict", run, new, "--out", out.with_suffix(".npy")), "no place"),
        (("predict", STORED.with_name("table-run-1"), new, "--out", out), "not a calibration"),
        (("predict", run, lab[0] / "references.csv", "--out", out), "lacks"),
        (("embed", run, new, "--out", out), "twoviews predict"),
    ]:
        result = cli(*arguments)
        assert (result.status, message in result.err, out.exists()) == (2, True, False), result.err


def test_format_1_predicts_what_it_did():
    expected = pd.read_csv(STORED / "predicted.csv")
    with pytest.warns(tv.DataWarning, match="1 of 4 rows"):
        found = tv.load(STORED).predict(STORED / "new.csv")
    pd.testing.assert_frame_equal(found.iloc[:, 3:-2], expected.iloc[:, 3:], check_dtype=False, rtol=1e-6)


def test_format_2_predicts_and_exports_what_it_did():
    stored = STORED.with_name("calibration-2")
    run = tv.load(stored / "model.safetensors")
    for found, name in ((run.predict(stored / "new.csv"), "predicted.csv"), (run.export(), "exported.csv")):
        expected = pd.read_csv(stored / name, keep_default_na=False)
        pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, rtol=1e-6)
