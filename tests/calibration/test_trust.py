"""Each row's own interval and flag, and errors that hold for the design."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

import twoviews as tv

pytestmark = pytest.mark.filterwarnings("ignore::twoviews.DataWarning")
NM = np.arange(1000, 1301, 5.0)


def band(centre, width=30):
    return np.exp(-(((NM - centre) / width) ** 2))


def mixtures(amount, seed=0, noise=0.002):
    """Spectra with this much of one band, among two others."""
    rng = np.random.default_rng(seed)
    X = np.outer(amount, band(1120)) + rng.uniform(1, 3, (len(amount), 2)) @ [band(1160), band(1240)] + 0.5
    return pd.DataFrame(X + noise * rng.normal(size=X.shape), columns=[f"{each:g}" for each in NM])


def rmsep(run, rows, truth):
    return np.sqrt(np.mean((run.predict(rows).y_predicted - truth) ** 2))


@pytest.fixture(scope="module")
def skewed():
    """A run whose reference errors are a tenth of the value, and new rows."""
    rng = np.random.default_rng(0)
    amount = rng.exponential(size=600)
    rows = mixtures(amount).assign(y=amount * (1 + 0.1 * rng.normal(size=600)))
    return tv.calibrate(rows[:120], target="y"), rows[120:]


def test_intervals_follow_the_level_and_stay_above_zero(skewed):
    run, new = skewed
    predicted = run.predict(new)
    inside, width = new.y.between(predicted.y_low, predicted.y_high), predicted.y_high - predicted.y_low
    top = predicted.y_predicted > predicted.y_predicted.quantile(0.8)
    assert predicted.y_low.min() >= 0
    assert 0.9 < inside.mean() < 0.995
    assert inside[top].mean() > 0.88
    assert width[top].median() > 2 * width[~top].median()
    assert predicted.unusual.mean() < 0.05  # nothing is flagged for being near zero


def test_a_rows_answer_is_its_own_and_the_file_is_judged_apart(skewed):
    run, new = skewed
    others = new[1:20] + np.r_[0.05 * np.sin(NM / 9), 0]
    with pytest.warns(tv.DataWarning, match="instrument that this run has not met"):
        together = run.predict(pd.concat([new[:1], others]))
    alone = pd.concat([run.predict(new[:1]), run.predict(others[:1])])
    pd.testing.assert_frame_equal(together[:2], alone)
    assert alone.reason.tolist() == ["", "is unlike the calibration"]
    assert alone.distance.iloc[0] < 1 < alone.distance.iloc[1]


def test_rounding_seldom_flags_a_row(skewed):
    run, new = skewed
    exact, rounded = run.predict(new), run.predict(new.round(3))  # to half the noise, so that many neighbours tie
    assert (rounded.unusual & ~exact.unusual).mean() < 0.01


def test_a_narrow_fault_is_named_even_where_the_samples_differ_much():
    rng = np.random.default_rng(0)
    scatter = CubicSpline(NM[::2], rng.normal(size=(70, 31)), axis=1)(NM)
    smooth = pd.DataFrame(scatter).T.rolling(7, center=True, min_periods=1).mean().T.to_numpy()
    amount = rng.uniform(1, 3, 70)
    rows = (mixtures(amount) + 0.3 * smooth).assign(y=amount)
    run, new = tv.calibrate(rows[:60], target="y"), rows[60:].copy()
    new.iloc[0, 30] += 0.5
    new.iloc[1, 5:11] = new.iloc[1, 7]
    reasons = run.predict(new).reason.tolist()
    assert [each.split(";")[0] for each in reasons[:2]] == ["has a spike", "has dead or missing values"]
    assert not any(each.startswith("has") for each in reasons[2:])


def test_a_curved_relation_goes_on_beyond_its_range_and_is_flagged():
    amount = np.linspace(1, 4, 80)
    y = 10 * amount + np.sin(3 * amount)
    rows = mixtures(amount).assign(y=y)
    run, beyond = tv.calibrate(rows[amount < 3], target="y"), rows[amount > 3.5]
    assert run.summary["targets"]["y"]["models"][0]["shape"] == "curved"
    assert run.predict(beyond).reason.str.contains("y may be above the calibrated range").all()
    assert rmsep(run, beyond, beyond.y) < 4  # the mean of the calibration is 17 away


def test_a_slight_shift_or_gain_costs_little():
    rng = np.random.default_rng(0)
    amount = rng.uniform(1, 3, 160)
    rows = mixtures(amount) + 20 * band(1135, 15)  # the steep flank of a large band lies on the analyte's
    run = tv.calibrate(rows[:60].assign(y=amount[:60] + 0.01 * rng.normal(size=60)), target="y")
    new, truth = rows[60:], amount[60:]
    shifted = pd.DataFrame(CubicSpline(NM, new, axis=1)(NM + 1), new.index, new.columns)
    assert rmsep(run, shifted, truth) < 0.1  # without simulated views, both are over 0.6
    assert rmsep(run, 1.05 * new, truth) < 0.2


@pytest.mark.parametrize("positives", [[0.6, 0.9], [0.8]])
def test_rare_positives_are_kept(positives):
    amount = np.r_[np.zeros(40), positives]
    y = np.abs(10 * amount + np.random.default_rng(0).normal(0, 0.02, len(amount)))
    run = tv.calibrate(mixtures(amount).assign(y=y), target="y")
    assert not any(each["left_out"] for each in run.summary["suspects"])
    predicted = run.predict(mixtures([0.7], seed=1)).iloc[0]
    assert predicted.y_predicted == pytest.approx(7, abs=0.5 if len(positives) > 1 else 1.5)


@pytest.mark.parametrize("quiet", [(1000, 1200), (1030, 1250)])
def test_noisy_regions_are_left_aside(quiet):
    rng = np.random.default_rng(0)
    amount = rng.uniform(1, 3, 120)
    rows = mixtures(amount) + 5 * rng.normal(size=(120, len(NM))) * ((quiet[0] > NM) | (quiet[1] < NM))
    run = tv.calibrate(rows[:10].assign(y=amount[:10]), target="y")
    first, last = map(int, run.summary["targets"]["y"]["models"][0]["region"])
    assert quiet[0] <= first < last <= quiet[1]
    assert rmsep(run, rows[20:], amount[20:]) < 0.1


def test_an_error_that_rests_on_one_item_is_said_to():
    rng = np.random.default_rng(0)
    amount = rng.uniform(1, 3, 40)
    rows = mixtures(amount).assign(y=amount**3 + 0.05 * rng.normal(size=40))
    rows.iloc[0, :-1] += 4 * band(1120)
    run = tv.calibrate(rows, target="y", keep_suspects=True)
    assert "One item causes most of the error of y" in " ".join(run.summary["reasons"])


def test_a_class_that_was_never_seen_is_flagged():
    kind = np.arange(270) % 3
    rows = mixtures(np.array([1, 1.3, 1.15])[kind]) + 0.02 * np.outer(kind == 2, band(1060, 10))
    rows["y"] = np.array(["a", "b", "c"])[kind]
    flagged = tv.calibrate(rows[:120].query("y != 'c'"), target="y").predict(rows[120:]).groupby("y").unusual.mean()
    assert flagged["c"] > 0.9
    assert flagged[["a", "b"]].max() < 0.15


def test_classes_dealt_to_lots_are_a_doubt_and_with_groups_chance():
    rng = np.random.default_rng(0)
    lot = np.repeat(np.arange(40), 3)
    rows = mixtures(np.ones(120)) + 0.1 * rng.normal(size=(40, len(NM)))[lot]
    rows = rows.assign(lot=lot + 101, y=np.array(["a", "b"])[lot % 2])
    twice = pd.concat([rows, rows]).reset_index(names="bottle")  # with ids, a lot's rows are not taken for scans
    unasked = tv.calibrate(twice, target="y", replicates="bottle").summary
    asked = tv.calibrate(rows, target="y", groups="lot").summary
    assert unasked["targets"]["y"]["accuracy"] > 0.95
    assert (unasked["status"], "--groups lot" in unasked["reasons"][0]) == ("caution", True)
    assert (asked["status"], asked["targets"]["y"]["groups"]) == ("harm", 40)
    assert asked["targets"]["y"]["accuracy"] < 0.7
    with pytest.raises(tv.InputError, match="only 2 of the"):
        tv.calibrate(rows.assign(site=lot // 20), target="y", groups="site")


def test_the_error_in_a_new_batch_is_given_and_widens_its_intervals():
    rng = np.random.default_rng(0)
    year, amount = np.repeat(np.arange(50), 8), rng.uniform(1, 3, 400)
    offsets = 0.1 * rng.normal(size=(50, len(NM)))
    rows = (mixtures(amount) + offsets[year]).assign(year=year, y=amount + 0.01 * rng.normal(size=400))
    run = tv.calibrate(rows[year < 10], target="y", batch_key="year")
    scores, true = run.summary["targets"]["y"], run.evaluate(rows[year >= 10])["targets"]["y"]
    assert true["rmsep"] > 3 * scores["rmsep"]
    assert 0.5 < scores["new_batch"]["rmsep"] / true["rmsep"] < 2
    assert true["coverage"] > 0.85
    assert "In a batch that the fit has not met" in " ".join(run.summary["reasons"])


def test_a_file_sorted_by_rounded_values_has_no_replicates():
    amount = np.sort(np.random.default_rng(0).uniform(1, 3, 90))
    run = tv.calibrate(mixtures(amount).assign(y=amount.round(1)), target="y")
    assert run.summary["targets"]["y"]["items"] == 90


@pytest.mark.parametrize("design", [{}, {"replicates": "id", "batch_key": "instrument", "groups": "lot"}])
def test_shuffled_rows_give_the_same_calibration(transfer, spectra, design):
    rows, new = transfer.assign(lot=transfer.id.str[1:].astype(int) % 4), spectra(range(100, 110), "b")
    first, second = (tv.calibrate(each, target="protein", **design) for each in (rows, rows.sample(62, random_state=0)))
    pd.testing.assert_frame_equal(first.predict(new), second.predict(new), rtol=1e-7)
    assert first.summary["verdict"] == second.summary["verdict"]


def test_values_in_the_order_of_the_run_and_limits_are_pointed_out():
    amount = np.linspace(1, 3, 40)
    rows = mixtures(amount).assign(y=np.where(amount < 1.1, "<1.1", amount.astype(str)), time=range(40))
    summary = tv.calibrate(rows, target="y", order="time").summary
    assert (summary["status"], "run order explains" in summary["verdict"]) == ("caution", True)
    assert "2 values of y are only limits" in " ".join(summary["reasons"])
