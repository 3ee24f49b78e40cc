"""What `correct` asks, refuses and writes beside the corrected table."""

import numpy as np
import pandas as pd
import pytest

import twoviews as tv
from twoviews.core.errors import Question

NO_QCS = {"batch_key": "plate", "order": "at", "check": False}
QUICK = NO_QCS | {"qc": "kind=qc"}
ROW = np.arange(120)


def logs(frame):
    return np.log2(frame.filter(regex=r"^m\d").to_numpy())


@pytest.mark.parametrize(
    ("north", "nuisance"), [((ROW < 60) ^ (ROW % 10 == 1), "batches"), (ROW % 30 < 18, "run order")]
)
def test_an_unnamed_group_is_asked_about_and_every_answer_works(simulated, north, nuisance):
    frame = simulated(qc_every=0).frame.assign(site=np.where(north ^ (ROW % 15 == 7), "north", "south"))
    with pytest.raises(Question, match=f"site goes with the {nuisance}") as asked:
        tv.correct(frame, **NO_QCS)
    for answer in asked.value.answers.values():
        assert "unnamed column" not in str(tv.correct(frame, **NO_QCS | answer).summary["checks"])


def test_no_question_about_ids_dates_balanced_or_nested_columns(simulated):
    made = simulated(qc_every=0)
    ill = (made.batch < 2) ^ (ROW % 5 == 0)
    frame = made.frame.assign(
        subject_id=[f"x{row // 10}" for row in ROW],
        vial=[f"v{row // 2}" for row in ROW],
        measured=[f"2024-03-0{batch + 1}" for batch in made.batch],
        diagnosis=np.where(ill, "ill", "well"),
        stage=np.where(ill, np.where(made.batch == 0, "early", "late"), "none"),
    )
    summary = tv.correct(frame, protect="diagnosis", **NO_QCS).summary
    assert [each["name"] for each in summary["checks"] if each["status"] != "good"] == ["protected column"]
    assert "twoviews compare" in summary["reasons"][0]


@pytest.mark.parametrize("method", ["none", "median", "pqn", "total"])
def test_each_normalization_follows_its_formula(simulated, method):
    made = simulated(shared=0.5, qc_every=0)
    X = made.X
    levels = {
        "none": np.zeros(120),
        "median": np.median(X, axis=1),
        "pqn": np.median(X - np.median(X, axis=0), axis=1),
        "total": np.log2((2**X).sum(axis=1)),
    }[method]
    by_hand = made.frame.copy()
    by_hand.iloc[:, 5:] = 2 ** (X - (levels - levels.mean())[:, None])
    run = tv.correct(made.frame, normalize=method, **NO_QCS)
    np.testing.assert_allclose(logs(run.table), logs(tv.correct(by_hand, normalize="none", **NO_QCS).table), atol=1e-6)
    assert run.summary["settings"]["normalization"] == method
    assert run.summary["reasons"][0].startswith("Normalization")


@pytest.mark.filterwarnings("ignore:These columns may not be measurements")
@pytest.mark.parametrize("name", ["m40", "weight"])
def test_a_standard_or_a_weight_is_divided_by_and_stays(simulated, name):
    made = simulated()
    amount = np.where(made.qc, 20, np.random.default_rng(0).uniform(10, 40, 120))
    frame = made.frame.assign(**{name: np.where(made.qc & (name == "weight"), np.nan, amount)})
    frame.iloc[:, 5:45] *= amount[:, None]
    run = tv.correct(frame[:90], normalize=name, **QUICK)
    whole = pd.concat([run.table, run.transform(frame[90:])])
    assert made.error(logs(whole)[:, :40]) < 0.15
    pd.testing.assert_series_equal(whole[name], frame[name])
    frame.loc[1, name] = np.nan
    with pytest.raises(tv.InputError, match=f"row 2 has no positive value of {name}"):
        tv.correct(frame, normalize=name, **QUICK)


def test_excluded_rows_stay_in_the_table_and_change_no_other(simulated):
    frame = simulated().frame
    frame.loc[[3, 4, 50], "kind"] = "dilution", "wash", "dilution"
    left_out = frame["kind"].isin(["dilution", "wash"]).to_numpy()
    diluted = frame.copy()
    diluted.iloc[left_out, 5:] /= 30
    first, second = (tv.correct(each, exclude="kind=dilution,wash", **QUICK) for each in (frame, diluted))
    np.testing.assert_allclose(logs(second.table)[~left_out], logs(first.table)[~left_out])
    assert len(second.table) == 120
    assert not second.summary["scores"]["suspects"]


def test_blanks_mark_features_and_the_limits_choose_the_filtered_table(simulated, tmp_path, monkeypatch):
    monkeypatch.setattr("twoviews.jobs.correct_run._page", lambda *content: "")
    frame = simulated().frame
    blank = np.isin(ROW, [1, 33, 65, 97])
    frame.loc[blank, "kind"] = "blank"
    frame.iloc[blank, 8:] /= 100  # m0, m1 and m2 are as high in them
    frame.loc[~blank & (ROW % 3 == 0), "m9"] = 0
    tv.correct(frame, tmp_path / "run", background="kind=blank", max_missing=0.25, max_d_ratio=1, **QUICK)
    run = tv.load(tmp_path / "run")
    features, samples = run.features.set_index("feature"), frame[frame["kind"] == "sample"]
    assert features.loc["m5", "blank_ratio"] == pytest.approx(samples["m5"].median() / frame["m5"][blank].mean(), 1e-3)
    assert features.loc["m9", "detection_rate"] == pytest.approx((samples["m9"] > 0).mean())
    assert features.index[features["unreliable"]].tolist() == ["m0", "m1", "m2", "m9"]
    pd.testing.assert_frame_equal(run.filtered, run.table.drop(columns=["m0", "m1", "m2", "m9"]))
    assert not run.summary["scores"]["suspects"]


def test_gaps_are_filled_only_in_the_filtered_table(simulated):
    made = simulated()
    frame, gaps = made.frame.copy(), np.random.default_rng(1).random((120, 40)) < 0.1
    frame.iloc[:, 5:] = frame.iloc[:, 5:].mask(gaps)
    frame.loc[1, "m0"] = 0
    gaps[1, 0] = False
    truth = logs(tv.correct(made.frame, **QUICK).table)
    run = tv.correct(frame, fill="estimate", max_d_ratio=5, **QUICK)
    filled, kept = logs(run.filtered), run.table.iloc[:, 5:].to_numpy()
    assert np.isnan(kept[gaps]).all()
    np.testing.assert_allclose(2 ** filled[kept > 0], kept[kept > 0])
    assert (filled - truth)[gaps].std() < 0.95 * (truth - truth.mean(axis=0))[gaps].std()
    lowest = np.nanmin(np.where(kept > 0, kept, np.nan)[~made.qc], axis=0)
    assert 2 ** filled[1, 0] == pytest.approx(lowest[0])
    halves = tv.correct(frame, fill="half-minimum", max_d_ratio=5, **QUICK).filtered.iloc[:, 5:].to_numpy()
    np.testing.assert_allclose(halves[gaps], (gaps * lowest / 2)[gaps])


def test_the_limit_on_the_qcs_spread_holds_for_logarithms(simulated):
    made = simulated()
    made.frame.iloc[:, 5:] = made.X
    made.frame.loc[made.qc, "m3"] += np.tile([-1.3, 0, 1.3], 5)
    reasons = tv.correct(made.frame, scale="log", **QUICK).features["reason"]
    assert reasons.index[reasons.str.contains("QC spread over 30%")].tolist() == [3]


def test_a_floor_is_not_detected_but_rounded_values_are(simulated):
    made = simulated()
    at_floor = (np.random.default_rng(0).random((120, 40)) < 0.04) & (np.arange(40) < 20)
    frame = made.frame.copy()
    frame.iloc[:, 5:] = frame.iloc[:, 5:].mask(at_floor, 50.0)
    values = tv.correct(frame, **QUICK).table.iloc[:, 5:].to_numpy()
    np.testing.assert_array_equal(values == 50, at_floor)
    assert made.error(np.log2(np.where(at_floor, np.nan, values))) < 0.3 * made.error(made.X)
    frame.iloc[:, 5:] = made.X.round(1)
    assert tv.correct(frame, scale="log", **QUICK).features["missing"].max() == 0


def test_read_counts_are_refused_and_whole_intensities_are_not(simulated):
    frame = simulated().frame
    frame.iloc[:, 5:] = frame.iloc[:, 5:].round()
    assert tv.correct(frame, **QUICK).summary["config"]["scale"] == "raw"
    frame.iloc[:, 5:] = np.random.default_rng(0).poisson(frame.iloc[:, 5:] / 2000)
    with pytest.raises(tv.InputError, match=r"holds counts.*model the batch"):
        tv.correct(frame, **QUICK)


def test_a_later_table_that_is_not_on_the_same_footing_is_refused(simulated):
    made = simulated(n=200)
    frame, first = made.frame.copy(), made.batch < 3
    frame.iloc[:, 5:] = made.X
    run, later = tv.correct(frame[first], protect="group", **QUICK), frame[~first]
    stronger, decimal = later.copy(), later.copy()
    stronger.iloc[made.qc[~first], 5:] += 1
    decimal.iloc[:, 5:] *= np.log10(2)
    renamed = later.rename(columns={"group": "arm"})
    for table, cause in ((stronger, "another pool"), (decimal, "another base"), (renamed, "now called arm")):
        with pytest.raises(tv.InputError, match=cause):
            run.transform(table, scale="log")
    wanted = run.transform(later).iloc[:, 5:]
    np.testing.assert_allclose(run.transform(renamed, protect="arm").iloc[:, 5:], wanted)
    assert (run.transform(stronger, validate="kind=qc").iloc[:, 5:] - wanted)[~made.qc[~first]].abs().mean(
        axis=None
    ) < 0.1


def test_a_step_that_the_check_shows_to_harm_is_left_out(simulated, monkeypatch):
    def halve(Y, survey, known=None):
        Y[:] = (Y + Y.mean(axis=0)) / 2
        return tv.correction.shared.SharedNoise(np.zeros((40, 1)), np.zeros((1, 40)), 1.0)

    made = simulated()
    monkeypatch.setattr("twoviews.correction.pipeline.remove_shared_noise", halve)
    run = tv.correct(made.frame, **QUICK | {"check": True})
    assert run.summary["settings"]["stepped_back"]
    assert run.summary["status"] == "good"
    assert made.error(logs(run.table)) < 0.12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normalize": "pnq"}, "there is no 'pnq'"),
        ({"normalize": "kind"}, "holds text"),
        ({"fill": "zero"}, "estimate or half-minimum"),
        ({"max_rsd": 30}, "0.3 for 30%"),
        ({"exclude": "kind=wash"}, "No row has kind"),
    ],
    ids=str,
)
def test_mistakes_are_named(simulated, options, message):
    with pytest.raises(tv.InputError, match=message):
        tv.correct(simulated().frame, **QUICK | options)
