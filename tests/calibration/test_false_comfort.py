"""Designs on which a calibration, an update or a validation could be wrong and say that all is well."""

import warnings

import numpy as np
import pandas as pd
import pytest

import twoviews as tv

pytestmark = pytest.mark.filterwarnings("ignore::twoviews.DataWarning")
NM = np.arange(1100, 1700, 10.0)


def measured(amounts, rng, shift=0.0, gain=1.0, extra=0.0):
    """Spectra of four bands under scatter. y is ten times the amount of the first."""
    n = len(amounts)
    bands = np.exp(-0.5 * ((NM + shift - np.c_[[1250, 1320, 1480, 1580]]) / np.c_[[40, 60, 50, 35]]) ** 2)
    X = gain * (amounts @ bands + 0.5) * rng.normal(1, 0.03, (n, 1)) + rng.normal(0, 0.02, (n, 1))
    X += extra + rng.normal(0, 0.002, X.shape)
    return pd.DataFrame(X, columns=[f"{each:g}" for each in NM]).assign(y=10 * amounts[:, 0] + rng.normal(0, 0.05, n))


def samples(n, rng, first=None):
    amounts = rng.uniform(0.2, 1, (n, 4))
    amounts[:, 0] = amounts[:, 0] if first is None else first
    return amounts


def warnings_of(run, rows):
    with warnings.catch_warnings(record=True, action="always") as caught:
        run.predict(rows)
    return " ".join(str(each.message) for each in caught)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="module")
def run():
    rng = np.random.default_rng(0)
    return tv.calibrate(measured(samples(40, rng), rng), target="y")


def test_a_few_lots_that_were_not_named_are_a_caution(rng):
    lot = np.repeat(np.arange(8), 6)
    rows = measured(samples(8, rng)[lot] + rng.normal(0, 0.01, (48, 4)), rng).assign(lot=[f"L{each}" for each in lot])
    summary = tv.calibrate(rows, target="y").summary
    assert (summary["status"], "--groups lot" in summary["reasons"][0]) == ("caution", True)


def test_samples_that_share_a_zero_are_not_replicates(rng):
    amount = np.r_[np.zeros(20), rng.lognormal(-3.5, 1.2, 30)]
    summary = tv.calibrate(measured(samples(50, rng, amount), rng).assign(y=100 * amount), target="y").summary
    assert summary["targets"]["y"]["items"] == 50


@pytest.mark.parametrize("scans", [[4], [2, 3, 5]])
def test_scans_without_ids_do_not_make_random_classes_predictable(rng, scans):
    sample = rng.permutation(np.repeat(np.arange(18), np.resize(scans, 18)))
    rows = measured(samples(18, rng)[sample], rng, extra=rng.normal(0, 0.01, (18, len(NM)))[sample])
    summary = tv.calibrate(rows.assign(y=np.array(["a", "b"])[sample % 2]), target="y").summary
    assert (summary["status"], summary["targets"]["y"]["items"]) == ("harm", 18)


def test_tight_classes_are_not_taken_for_scans(rng):
    kind = np.arange(48) % 8
    rows = measured(samples(8, rng)[kind], rng).assign(y=np.array(list("abcdefgh"))[kind])
    scores = tv.calibrate(rows, target="y").summary["targets"]["y"]
    assert (scores["items"], scores["accuracy"]) == (48, 1)


def test_a_new_class_in_line_with_two_known_ones_is_flagged(rng):
    kind = np.arange(40) % 2
    rows = measured(samples(40, rng, 0.3 + 0.3 * kind), rng).assign(y=np.array(["a", "b"])[kind])
    run = tv.calibrate(rows, target="y")
    a, b, new = (run.predict(measured(samples(50, rng, first), rng)).unusual.mean() for first in (0.3, 0.6, 0.9))
    assert max(a, b) < 0.2
    assert new > 0.9


def test_a_batch_with_one_standard_is_not_called_a_stranger(rng):
    amounts = samples(30, rng)
    first, second = measured(amounts, rng), measured(amounts[:1], rng, shift=5, gain=1.15)
    rows = pd.concat([first.assign(on="a"), second.assign(on="b", y=first.y[0])]).reset_index(names="id")
    run = tv.calibrate(rows, target="y", replicates="id", batch_key="on")
    new = measured(samples(50, rng), rng, shift=5, gain=1.15)
    assert "has not met" not in warnings_of(run, new.assign(on="b"))
    assert "has not met" in warnings_of(run, new.assign(on="c"))


def test_the_warning_quotes_the_commonest_reason(run, rng):
    rows = measured(samples(20, rng, 0.6), rng)
    rows.loc[0, "1300"] += 1
    assert "The commonest reason is 'has a spike" in warnings_of(run, rows)


def test_an_update_flags_what_lies_far_from_its_samples(run, rng):
    def updated(low, high):
        return run.update(measured(samples(8, rng, np.linspace(low, high, 8)), rng).eval("y = 0.6 * y + 4"))

    narrow, wide = updated(0.5, 0.6), updated(0.3, 0.9)
    new = measured(samples(3, rng, [0.3, 0.55, 0.8]), rng)
    assert narrow.predict(new).reason.str.contains("far from the update's samples").tolist() == [True, False, True]
    assert (narrow.summary["status"], "vouch for y only" in narrow.summary["verdict"]) == ("caution", True)
    assert (wide.summary["status"], wide.predict(new).reason.str.contains("update").any()) == ("good", False)


@pytest.mark.parametrize(("n", "mistyped"), [(4, [1]), (6, [0]), (10, [2, 3])])
def test_an_update_names_mistyped_references_and_does_without_them(run, rng, n, mistyped):
    rows = measured(samples(n, rng, np.linspace(0.2, 1, n)), rng).eval("y = y + 1")
    rows.loc[mistyped, "y"] *= 10
    updated = run.update(rows)
    assert [each["row"] - 1 for each in updated.summary["suspects"]] == mistyped
    assert f"row {mistyped[0] + 1} has y given as" in " ".join(updated.summary["reasons"])
    assert updated.summary["targets"]["y"]["offset"] == pytest.approx(1, abs=0.25)


def test_a_lone_high_sample_on_a_new_slope_is_no_mistake(run, rng):
    rows = measured(samples(6, rng, [0.2, 0.25, 0.3, 0.35, 0.4, 1]), rng).eval("y = 2 * y")
    summary = run.update(rows).summary
    assert (summary["suspects"], summary["targets"]["y"]["adjustment"]) == ([], "bias and slope")


@pytest.mark.parametrize("seed", range(4))
def test_after_an_update_its_instrument_is_no_stranger(run, seed):
    rng = np.random.default_rng(seed)
    rows = measured(samples(106, rng), rng, extra=0.05 * np.sin(NM / 40)).eval("y = y + 1")
    assert "has not met" in warnings_of(run, rows[6:])
    assert "has not met" not in warnings_of(run.update(rows[:6]), rows[6:])


def test_three_samples_are_told_that_a_slope_needs_more(run, rng):
    summary = run.update(measured(samples(3, rng, [0.2, 0.6, 1]), rng).eval("y = 2 * y - 6")).summary
    assert (summary["status"], "slope" in summary["verdict"]) == ("caution", False)
    assert "A slope is tried only with 6 samples" in summary["reasons"][0]
