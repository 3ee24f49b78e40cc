from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import twoviews as tv
from twoviews.correction import checks
from twoviews.correction.arrays import discoveries
from twoviews.correction.confounding import References, protected_confounding
from twoviews.correction.pipeline import correct_values
from twoviews.design import HELD, STUDY


def corrected(X, design):
    return correct_values(X, design).values


@pytest.mark.parametrize(
    ("kind", "share"),
    [
        ({}, 0.25),
        ({"qc_every": 0}, 0.33),
        ({"qc_every": 50}, 0.33),
        ({"batches": 1}, 0.3),
        ({"n": 12, "batches": 2, "qc_every": 0}, 0.6),
        ({"d": 1}, 0.35),
        ({"missing": 0.4}, 0.35),
        ({"batches": 40}, 0.75),
        ({"shared": 0.3}, 0.5),
        ({"shared": 0.3, "qc_every": 0, "each": 3}, 0.5),
    ],
    ids=str,
)
def test_the_result_lies_near_the_clean_table(simulated, kind, share):
    made = simulated(**kind)
    Y = corrected(made.X, made.design)
    assert made.error(Y) < share * made.error(made.X)
    np.testing.assert_array_equal(np.isnan(Y), np.isnan(made.X))


@pytest.mark.parametrize("kind", [{}, {"qc_every": 0}, {"qc_every": 0, "each": 3}], ids=str)
def test_a_table_without_nuisance_comes_back(simulated, kind):
    made = simulated(offset=0, drift=0, **kind)
    assert made.error(corrected(made.X, made.design)) < 0.03  # of a spread of 0.4


def test_awkward_designs(simulated):
    made = simulated()
    X, design = made.X.copy(), made.design
    X[made.batch == 0, 0] = X[made.qc, 1] = X[5] = np.nan
    plate = design.batches["plate"].copy()
    plate[-1] = "x"
    for changed in (
        {"order": design.order // 5},
        {"order": design.order % 30},
        {"batches": {"plate": plate}},
        {"role": np.where(made.batch == 3, STUDY, design.role)},
    ):
        assert made.error(corrected(X, replace(design, **changed))) < 0.3 * made.error(X), changed


def test_crossed_batches_and_their_combination(simulated):
    made, rng = simulated(n=240, drift=0), np.random.default_rng(1)
    day = rng.integers(3, size=240)
    X = made.X + 0.5 * rng.normal(size=(3, 40))[day] + 0.4 * rng.normal(size=(4, 3, 40))[made.batch, day]
    result = correct_values(X, replace(made.design, batches=made.design.batches | {"day": day.astype(str)}))
    assert list(result.model.terms) == ["day", "plate", "plate × day"]
    assert made.error(result.values) < 0.15 * made.error(X)


def test_held_rows_change_no_other_row(simulated):
    made = simulated(shared=0.3)
    held = np.arange(120) % 11 == 3
    design = replace(made.design, role=np.where(held, HELD, made.design.role))
    Y, spoiled = corrected(made.X, design), corrected(made.X + 50 * held[:, None], design)
    np.testing.assert_allclose(spoiled[~held], Y[~held], atol=1e-6)
    assert made.error(Y, held) < 0.6 * made.error(made.X, held)


@pytest.mark.parametrize("told", ["protect", "qcs", "nothing"])
def test_biology_that_follows_the_batches_stays_if_anything_shows_it(simulated, told):
    made = simulated(n=200, drift=0, qc_every=5 if told == "qcs" else 0)
    case = (np.random.default_rng(1).random(200) < np.where(made.batch < 2, 0.1, 0.9)) & ~made.qc
    design = replace(made.design, protected={"case": case.astype(str)} if told == "protect" else {})
    Y = corrected(made.X + np.outer(case, np.arange(40) < 8), design)
    effect = (Y[case].mean(axis=0) - Y[~case & ~made.qc].mean(axis=0))[:8].mean()
    assert effect < 0.5 if told == "nothing" else effect == pytest.approx(1, abs=0.12)


def test_replicates_overrule_the_study_rows_but_a_few_bad_peaks_do_not(simulated):
    """The items of the last two batches are higher in eight features. Some are measured again in the first two."""
    made = simulated(n=160, drift=0, qc_every=0)
    again, source = np.arange(0, 80, 4), np.arange(80, 160, 4)
    truth = made.clean + np.outer(made.batch >= 2, np.arange(40) < 8)
    truth[again] = truth[source] + 0.1 * np.random.default_rng(1).normal(size=(20, 40))
    X, item = truth + made.X - made.clean, np.arange(160)
    item[again] = source
    X[again[:4], 8:16] -= 4
    Y = corrected(X, replace(made.design, item=item.astype(str)))
    left = np.median((Y - truth)[80:], axis=0) - np.median((Y - truth)[:80], axis=0)
    assert np.abs(left[:8]).max() < 0.15
    assert np.abs(left[8:16]).max() < 0.25


def test_the_planted_check_catches_what_flatters_the_qcs(simulated):
    made = simulated(shared=0.3, d=60)

    def shrunk(X, design):
        return X.mean(axis=0) + (X - X.mean(axis=0)) / 3

    def leaking(X, design):
        effect = X - made.X
        return corrected(X, design) + effect.max(axis=1, keepdims=True) * (effect == 0)

    good, flat, leaky = (
        checks.planted(made.X, method(made.X, made.design), made.design, made.design.repeats, method, 3)
        for method in (corrected, shrunk, leaking)
    )
    assert good.recovered == pytest.approx(1, abs=0.08)
    assert good.false_hits <= 1
    assert flat.recovered == pytest.approx(1 / 3, abs=0.01)
    assert leaky.false_hits > 20 > 1 >= leaky.false_hits_by_chance


def test_an_effect_that_is_not_protected_does_not_spread_with_the_shared_noise(simulated):
    """The injections' volumes vary more than the biology. A plain filter gives 3.3 false hits here."""
    made = simulated(n=600, d=100, shared=0.6)
    Y = corrected(made.X, made.design)
    test = checks.planted(made.X, Y, made.design, made.design.repeats, corrected, 12)
    assert made.error(Y) < 0.4 * made.error(made.X)  # so the noise did go
    assert test.recovered == pytest.approx(1, abs=0.02)
    assert test.false_hits < test.false_hits_by_chance + 0.5


def test_gains_are_measured_on_rows_that_the_fit_did_not_see(simulated):
    made = simulated(each=2)

    def memorised(X, design):
        """Perfect on the QCs and the replicates that it is shown."""
        return np.where(design.fitted[:, None], 1.0, X)

    found = checks.gains(made.X, made.X, made.design, memorised, raw=False)
    assert [(gain.of, gain.after) for gain in found] == [("QCs", found[0].before), ("replicates", found[1].before)]


def test_the_tests_are_scipys(simulated):
    Y, first = simulated(missing=0.1, offset=0).X, np.arange(120) % 3 == 0
    Y = Y + np.outer(first, np.linspace(0, 0.4, 40))
    p = stats.ttest_ind(Y[first], Y[~first], equal_var=False, nan_policy="omit").pvalue
    wanted = stats.false_discovery_control(p) < 0.05
    assert 5 < wanted.sum() < 35
    np.testing.assert_array_equal(discoveries(p, 0.05), wanted)
    np.testing.assert_array_equal(checks._hits(*checks._welch(Y, first[None]))[0], wanted)


def test_confounding_is_measured_and_refused(simulated):
    def confounding(design):
        return protected_confounding(design, References.of(design))

    made = simulated(qc_every=0)
    dose = made.batch + np.random.default_rng(0).normal(size=120)
    [found] = confounding(replace(made.design, protected={"dose": dose}))
    within = sum(np.var(dose[made.batch == b]) * 30 for b in range(4)) / 116
    assert found.batches == pytest.approx(1 - within / np.var(dose, ddof=1))
    assert found.order < 0.2
    for values, cause in (((made.batch < 2).astype(str), "batches"), (made.design.order % 30, "drift")):
        with pytest.raises(tv.InputError, match=f"cannot be told apart from the {cause}"):
            confounding(replace(made.design, protected={"x": values}))
        [found] = confounding(replace(simulated().design, protected={"x": values}))
        assert found.lost_in_batches or found.lost_in_run
