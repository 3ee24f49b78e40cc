import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twoviews as tv

DESIGN = {"batch_key": "plate", "order": "at", "qc": "kind=qc"}
QUICK = DESIGN | {"check": False}
FLAGS = "--batch-key", "plate", "--order", "at", "--qc", "kind=qc"
STORED = Path(__file__).parent.parent / "formats" / "correction-1"


def logs(frame):
    return np.log2(frame.filter(regex=r"^m\d").to_numpy())


def said(run, name):
    """The text of the checks of this name."""
    return " ".join(f"{each['sentence']} {each['more']}" for each in run.summary["checks"] if each["name"] == name)


def test_the_output_is_the_input_with_other_values(simulated):
    made = simulated(missing=0.05)
    frame = made.frame.assign(m0=made.frame["m0"].mask(np.arange(120) < 3, 0))
    frame = frame.sample(frac=1, random_state=0).set_index("sample")[["m1", *frame.columns.drop(["sample", "m1"])]]
    given = frame.copy()
    run = tv.correct(frame, **DESIGN)
    pd.testing.assert_frame_equal(frame, given)
    pd.testing.assert_frame_equal(run.table.filter(regex="^[^m]"), frame.filter(regex="^[^m]"))
    pd.testing.assert_frame_equal(run.table.isna(), frame.isna())
    assert ((run.table["m0"] == 0) == (frame["m0"] == 0)).all()
    result = run.table.sort_index()[made.frame.columns[1:]].replace(0, np.nan)
    assert made.error(logs(result)) < 0.3 * made.error(made.X)
    assert run.summary["verdict"].startswith("The table is more precise")
    assert "taken for intensities" in said(run, "scale")


def test_logarithms_give_the_same_result_and_the_scale_can_be_set(simulated):
    made = simulated()
    wanted, frame = logs(tv.correct(made.frame, **QUICK).table), made.frame.copy()
    frame.iloc[:, 5:] = made.X - 15
    run = tv.correct(frame, **QUICK)
    assert run.summary["config"]["scale"] == "log"
    np.testing.assert_allclose(run.table.iloc[:, 5:] + 15, wanted, atol=1e-5)
    assert tv.correct(made.frame, scale="log", **QUICK).summary["config"]["scale"] == "log"
    with pytest.raises(tv.InputError, match="negative"):
        tv.correct(frame, scale="raw", **QUICK)


def test_a_clean_table_is_left_alone_and_says_so(simulated):
    frame = simulated(offset=0, drift=0).frame
    run = tv.correct(frame, **QUICK)
    pd.testing.assert_frame_equal(run.table, frame)
    assert run.summary["verdict"].startswith("No batch effect or drift was found")


def test_a_correction_that_harms_says_so(simulated):
    """The batches hold different kinds of sample, and the instrument was steady."""
    made = simulated(offset=0, drift=0)
    made.frame.iloc[:, 5:] *= 2.0 ** (made.batch * ~made.qc)[:, None]
    with pytest.warns(tv.DataWarning, match="less precise"):
        run = tv.correct(made.frame, batch_key="plate", validate="kind=qc", ignore="at")
    assert run.summary["verdict"].startswith("The correction made the table less precise")


def test_the_features_figures_are_those_of_the_tables(simulated):
    made = simulated(missing=0.05)
    made.frame.loc[made.qc, "m3"] *= np.tile([0.4, 1, 2.5], 5)
    made.frame.loc[made.batch == 1, "m4"] = np.nan
    run = tv.correct(made.frame, **QUICK)
    found = run.features.set_index("feature")
    for when, frame in (("before", made.frame), ("after", run.table)):
        qcs, study = frame[made.qc][found.index], np.log2(frame[~made.qc][found.index])
        between = study.groupby(frame["plate"]).transform("mean").where(study.notna())
        np.testing.assert_allclose(found[f"qc_spread_{when}"], qcs.std() / qcs.mean())
        np.testing.assert_allclose(found[f"batch_r2_{when}"], between.var() / study.var(), atol=1e-9)
    np.testing.assert_allclose(found["d_ratio"], np.log2(qcs).std() / study.std())
    assert "QC spread over 30%" in found.loc["m3", "reason"]
    assert "absent from a batch" in found.loc["m4", "reason"]
    assert found["unreliable"].mean() < 1 / 3


def test_a_failed_injection_and_an_unprotected_group_are_named(simulated):
    made = simulated()
    made.frame.iloc[17, 5:] /= 10
    made.frame["site"] = np.where((made.batch < 2) ^ (np.arange(120) % 10 == 1), "north", "south")
    summary = tv.correct(made.frame, **QUICK).summary
    assert [(each["sample"], each["reason"]) for each in summary["scores"]["suspects"]] == [("s017", "low throughout")]
    assert summary["status"] == "caution"
    assert summary["verdict"].startswith("site goes with the batches")


def test_unnamed_blanks_do_not_keep_the_batches_in_the_table(simulated):
    made = simulated()
    blank = np.arange(120) % 24 == 3
    made.frame.iloc[blank, 5:] = 2 ** np.random.default_rng(0).normal(5, 1, (5, 40))
    run = tv.correct(made.frame, **QUICK)
    assert made.error(logs(run.table), ~made.qc & ~blank) < 0.12
    assert {each["row"] - 1 for each in run.summary["scores"]["suspects"]} == set(np.flatnonzero(blank))
    assert "Nearly empty ones, 5 of them" in said(run, "suspects")


def test_a_protected_group_that_is_low_throughout_is_not_taken_for_blanks(simulated):
    frame = simulated().frame
    frame["group"] = np.where(np.arange(120) % 8 == 3, "starved", "fed")
    frame.iloc[3::8, 5:] /= 30
    assert "empty" not in said(tv.correct(frame, protect="group", **QUICK), "suspects")


@pytest.mark.parametrize("offset, status", [(1.0, "caution"), (0.0, "good")])
def test_floors_get_a_caution_if_they_go_with_the_batches(simulated, offset, status):
    made = simulated(offset=offset, drift=0)
    limit = np.quantile(made.X, 0.3, axis=0)
    made.frame.iloc[:, 5:] = 2 ** np.where(limit > made.X, limit - 1, made.X)
    summary = tv.correct(made.frame, **QUICK).summary
    assert summary["status"] == status
    assert ("floor" in summary["verdict"]) == (status == "caution")


def test_a_later_batch_that_neither_qcs_nor_groups_anchor_gets_a_caution(simulated):
    frame = simulated(qc_every=0).frame.drop(columns="at")
    first, later = frame[:90], frame[90:]
    for protect, is_doubted in ((None, True), ("group", False)):
        run = tv.correct(first, batch_key="plate", protect=protect, check=False)
        verdict = tv.correct(later, like=run, check=False).summary["verdict"]
        assert ("by its study rows" in verdict) == is_doubted


def test_an_unprotected_group_that_follows_the_run_order_is_named(simulated):
    frame = simulated().frame.assign(site=np.where(np.arange(120) % 30 < 15, "north", "south"))
    reason = said(tv.correct(frame, **QUICK), "unnamed column")
    assert reason.startswith("site goes with the run order")
    assert "group" not in reason


def test_the_verdict_says_whether_qcs_or_samples_were_followed(simulated):
    made = simulated(n=240, drift=0)
    time = (np.arange(240) % 60 / 60)[:, None]
    for rows, words in ((made.qc, "the QCs drift on their own"), (~made.qc, "stays as biology")):
        frame = made.frame.copy()
        frame.iloc[:, 5:] *= 2 ** (rows[:, None] * time * np.tile([2, -2], 20))
        assert words in said(tv.correct(frame, **QUICK), "references")


def test_intensities_less_a_blank_are_not_taken_for_logarithms(simulated):
    made = simulated()
    below = np.random.default_rng(0).random(made.X.shape) < 0.1
    made.frame.iloc[:, 5:] = np.where(below, -20.0, 2**made.X)
    values = tv.correct(made.frame, **QUICK).table.iloc[:, 5:].to_numpy()
    assert (values[below] == -20).all()
    assert made.error(np.log2(np.where(below, np.nan, values))) < 0.3 * made.error(made.X)


@pytest.mark.parametrize("qc_every", [5, 0])
def test_a_later_batch_comes_on_to_the_earlier_scale(simulated, qc_every, tmp_path):
    """The later batch has only cases, whose difference must survive."""
    made = simulated(n=200, qc_every=qc_every)
    first, case = made.batch < 3, ((made.item % 2 == 1) | (made.batch == 3)) & ~made.qc
    frame = made.frame.assign(group=np.where(made.qc, None, np.where(case, "case", "control")))
    frame.iloc[:, 5:15] *= 2.0 ** case[:, None]
    run = tv.correct(frame[first], protect="group", **QUICK | ({} if qc_every else {"qc": None}))
    run.save(tmp_path / "model.safetensors")
    later = tv.load(tmp_path / "model.safetensors").transform(frame[~first].iloc[:, ::-1])
    together = logs(pd.concat([run.table, later])) - np.outer(case, np.arange(40) < 10)
    assert made.error(together) < 0.3 * made.error(made.X)
    pd.testing.assert_frame_equal(tv.correct(frame[~first], like=run, check=False).table, later[frame.columns])


def test_a_later_batch_with_other_features_or_units(simulated):
    made = simulated()
    run, later = tv.correct(made.frame[:90], **QUICK), made.frame[90:]
    with pytest.warns(tv.DataWarning, match="keep a level of their own: m99"):
        result = run.transform(later.rename(columns={"m0": "m99"}))
    np.testing.assert_allclose(logs(result.drop(columns="m99")), logs(run.transform(later))[:, 1:], atol=0.1)
    with pytest.raises(tv.InputError, match="look like logarithms"):
        run.transform(later.iloc[:, :5].join(np.log2(later.iloc[:, 5:])))
    with pytest.raises(tv.InputError, match="share no QCs"), pytest.warns(tv.DataWarning, match="nothing for"):
        run.transform(later[:2])
    assert run.evaluate(made.frame[60:])["scores"]["gains"][0]["after"] < 0.15


def test_the_command_writes_a_run_that_loads(simulated, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("twoviews.report.page.data_address", lambda figure: "")
    frame = simulated(missing=0.02).frame
    frame.set_index("sample").iloc[:, 4:].T.to_csv(tmp_path / "wide.tsv", sep="\t")
    frame.iloc[::-1, :5].to_csv(tmp_path / "sheet.csv", index=False)
    reading = tmp_path / "wide.tsv", "--transpose", "--metadata", tmp_path / "sheet.csv"
    result = cli("correct", *reading, *FLAGS, "--protect", "group", "--out", tmp_path / "run", "--json")
    run, written = tv.load(tmp_path / "run"), pd.read_csv(tmp_path / "run/corrected.tsv", sep="\t", index_col=0)
    assert json.loads(result.out) == run.summary
    assert run.summary["scores"]["planted"]["recovered"] == pytest.approx(1, abs=0.06)
    in_memory = tv.correct(frame, protect="group", **QUICK)
    assert list(written.columns) == list(frame["sample"])
    np.testing.assert_allclose(written.T, in_memory.table.iloc[:, 5:], rtol=1e-9)
    np.testing.assert_allclose(run.table.iloc[:, 1:].astype(float), written)
    pd.testing.assert_frame_equal(run.features, in_memory.features, check_dtype=False)

    again = cli("correct", reading[0], *reading[2:], "--like", run.folder, "--no-check", "--out", tmp_path / "again")
    assert "earlier run's scale by its QCs" in again.out
    assert "held-out QCs" in cli("evaluate", run.folder, reading[0], *reading[2:]).out
    assert "--like" in cli("embed", run.folder, reading[0], "--out", tmp_path / "z.csv").err


@pytest.mark.filterwarnings("ignore:These columns may not be measurements")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say what to correct for"),
        ({"batch_key": "sample"}, "No two rows share"),
        ({"batch_key": "group"}, "row 1 has no group"),
        ({"batch_key": "m1"}, "m1"),
        ({"order": "plate"}, "holds 'p0'"),
        ({"order": "day"}, "same day"),
        ({"qc": "kind"}, "COL=VALUE"),
        ({"qc": "kind=QCs"}, "No row has kind"),
        ({"order": "at", "scale": "ln"}, "raw, for intensities"),
        ({"batch_key": "plate", "protect": "plate"}, "cannot be told apart from the batches"),
        ({"order": "at", "protect": "at"}, "cannot be told apart from the drift"),
        ({"batch_key": "plate", "protect": "sample"}, "120 different values"),
        ({"replicates": "sample"}, "no replicates"),
        ({"qc": "kind=qc", "validate": "kind=sample"}, "0 study rows"),
        ({"like": STORED.with_name("table-run-1")}, "is none"),
    ],
    ids=str,
)
def test_mistakes_are_named(simulated, options, message):
    with pytest.raises(tv.InputError, match=message):
        tv.correct(simulated().frame.assign(day="2024-03-01"), **options)


def test_times_serve_as_the_order_and_a_row_without_its_group_is_not_fitted(simulated):
    frame = simulated().frame
    frame.loc[1, "group"] = None
    times = frame.assign(at=(pd.Timestamp("2024-03-01") + pd.to_timedelta(frame["at"], "h")).astype(str))
    with pytest.warns(tv.DataWarning, match="1 study rows have no group"):
        result = tv.correct(times, protect="group", **QUICK).table
    held = tv.correct(frame, protect="group", validate="sample=s001", **QUICK).table
    np.testing.assert_allclose(logs(result), logs(held), atol=1e-6)


def test_correcting_a_file_does_not_import_scikit_learn(simulated, tmp_path):
    simulated().frame.to_csv(tmp_path / "table.csv", index=False)
    script = f"import sys, twoviews; twoviews.correct('table.csv', **{QUICK}); assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_stored_run_of_format_1_puts_a_later_table_on_its_scale():
    run = tv.load(STORED)
    assert run.table.shape == (48, 17)
    later, wanted = (pd.read_csv(STORED / name) for name in ("later.csv", "later-corrected.csv"))
    difference = logs(run.transform(later)) - logs(wanted)  # the drift within the batch is fitted anew
    assert np.abs(difference.mean(axis=0)).max() < 0.05 < 0.3 < np.abs((logs(later) - logs(wanted)).mean(axis=0)).max()
    assert difference.std() < 0.05


def test_a_stored_run_of_format_2_opens_whole_and_puts_a_later_table_on_its_scale():
    stored = STORED.with_name("correction-2")
    run = tv.load(stored)
    assert run.summary["settings"]["normalization"] == "pqn"
    assert run.table.shape == (48, 17)
    assert run.filtered.columns[5:].tolist() == run.features.query("not unreliable")["feature"].tolist()
    later, wanted = (pd.read_csv(stored / name) for name in ("later.csv", "later-corrected.csv"))
    assert np.abs((logs(run.transform(later)) - logs(wanted)).mean(axis=0)).max() < 0.05


def test_fit_takes_the_run_order_the_qcs_and_what_to_protect(simulated):
    made = simulated(n=200, batches=1, drift=3)
    frame = made.frame.drop(columns="plate")
    frame.iloc[:, 4:] = made.X + np.outer(frame["group"] == "case", np.arange(40) % 3 - 1.0)
    plain = {"k": 1, "diagnose": False, "features": "m0:m39"}

    def goes_with(column, **options):
        return abs(tv.fit(frame, **plain, **options).embedding["z1"][~made.qc].corr(column))

    case = (frame["group"] == "case").astype(float)
    assert goes_with(case) < 0.5
    assert goes_with(case, qc="kind=qc") > 0.9
    assert goes_with(case, order="at", protect="group") > 0.9
    with pytest.raises(tv.InputError, match="cannot be told apart from the run order"):
        tv.fit(frame, order="at", protect="at", **plain)
    with pytest.warns(tv.DataWarning, match="unfit for statistics.*twoviews correct"):
        tv.fit(frame, order="at", **plain).embed(frame, corrected=True)


def test_batches_that_no_option_names_are_pointed_out():
    assay = tv.simulate.assay().drop(columns="order")
    summary = tv.correct(assay, qc="kind=qc", check=False).summary
    assert summary["status"] == "caution" and "add --batch-key batch" in str(summary["checks"])
    assert "unnamed batches" not in str(tv.correct(assay, qc="kind=qc", ignore="batch", check=False).summary["checks"])
