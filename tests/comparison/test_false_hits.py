"""Where no group differs, 5% of the p-values lie under 0.05: in designs on which the usual shortcuts give far more."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import twoviews as tv

FEATURES = 1000  # so that chance moves a share of 5% by 0.7%
BATCH, ORDER, QC = {"batch_key": "batch"}, {"order": "order"}, {"qc": "kind=qc"}
NUISANCE = {"drift": 1, "batch": 2}
LATE = "aaaaabaaaabaaaabbbabbbbbabbbbb"  # the groups go with the run order


def samples(groups, injections=1):
    sheet = pd.DataFrame({"sample": [f"s{number}" for number in range(len(groups))], "group": list(groups)})
    return sheet.loc[sheet.index.repeat(injections)]


def pairs(subjects, injections=1):
    subject = np.repeat([f"p{number}" for number in range(subjects)], 2 * injections)
    return samples("ab" * subjects, injections).assign(subject=subject)


def shuffled(sheet):
    return sheet.sample(frac=1, random_state=1)


def compare(table, check=False, **options):
    return tv.compare(table, group="group", features="m0:", scale="log", check=check, **options)


DESIGNS = {
    "scattered triplicates": (shuffled(samples("aaabbb", 3)), (1, 6), NUISANCE, {"replicates": "sample"} | ORDER | QC),
    "a replicate in each batch": (
        pd.concat([samples("aaabbb")] * 3),
        (3,),
        {"batch": 2},
        {"replicates": "sample"} | BATCH,
    ),
    "unnamed triplicates": (samples("abbaabab", 3), (1, 6), NUISANCE, ORDER | QC),
    "unnamed triplicates and no order": (samples("aaaabbbb", 3), (), {}, {"ignore": "order"}),
    "pairs": (pairs(12), (3,), NUISANCE | {"subject": 3}, {"pairs": "subject"} | BATCH | ORDER),
    "pairs in triplicate": (
        shuffled(pairs(6, 3)),
        (2, 6),
        NUISANCE | {"subject": 3},
        {"pairs": "subject"} | BATCH | ORDER | QC,
    ),
    "heavy tails": (samples(LATE * 2), (2, 6), NUISANCE | {"tails": 3}, BATCH | ORDER | QC),
    "by order without QCs": (samples(LATE * 2), (2,), NUISANCE, BATCH | ORDER),
    "by batch": (samples(("aaaabaaaaa" + "bbbbbabbbb") * 2), (4, 5), NUISANCE, BATCH | ORDER | QC),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_a_design_holds_its_five_percent(name, simulate, run_of):
    sheet, run, sizes, options = DESIGNS[name]
    results = compare(simulate(run_of(sheet, *run), FEATURES, **sizes), **options).results
    assert results["p"].notna().all()
    assert 0.015 < (results["p"] < 0.05).mean() < 0.07
    assert (results["q"] < 0.05).sum() <= 2


@pytest.mark.parametrize("drift", [0, 5])
def test_neighbours_that_share_only_their_group_or_the_drift_stay_samples(drift, simulate, run_of):
    table = simulate(run_of(samples(LATE * 3), 3), 100, drift=drift)
    table.loc[table["group"] == "b", "m0":] += np.tile([2, -2], 50)
    assert compare(table, **BATCH, **ORDER).summary["data"]["samples"] == 90


def test_a_tight_group_is_not_one_sample(simulate):
    table = simulate(samples("a" * 18 + "b" * 8), 100)
    table.loc[18:, "m0":] = 20 + 3 * (table.loc[18:, "m0":] - 20)
    summary = compare(table).summary
    assert summary["data"]["samples"] == 26
    assert "b varies more" in summary["verdict"]


def test_a_small_group_that_varies_more_keeps_its_five_percent(simulate):
    table = simulate(samples("a" * 40 + "b" * 6), 600)
    table.loc[40:, "m0":] = 20 + 2.5 * (table.loc[40:, "m0":] - 20)
    assert 0.025 < (compare(table).results["p"] < 0.05).mean() < 0.08


def test_one_failed_sample_is_named(simulate):
    table = simulate(samples("ab" * 5), 100)
    assert compare(table).summary["status"] == "good"
    table.loc[3, "m0":] = 20 + 10 * (table.loc[3, "m0":] - 20)
    summary = compare(table).summary
    assert summary["status"] == "caution"
    assert summary["verdict"].startswith("One sample, s3, holds")


def test_groups_that_differ_only_in_spelling_lead_the_verdict(simulate):
    with pytest.warns(tv.DataWarning, match="only in spelling"):
        summary = compare(simulate(samples("aAb" * 4), 20)).summary
    assert summary["verdict"].startswith("'A', 'a' differ only in spelling")


def test_effects_come_back_whole_where_a_t_test_within_batches_is_fooled(simulate, run_of):
    table = simulate(run_of(samples(LATE * 3), 3, 5), 400, **NUISANCE)
    truth = np.repeat([0.6, 0], [40, 360])
    features = table.filter(regex=r"^m\d").columns
    table[features] += np.outer(table["group"] == "b", truth)
    study = table[table["kind"] == "sample"]
    centred = study[features] - study.groupby("batch")[features].transform("mean")
    naive = stats.ttest_ind(*(centred[study["group"] == group] for group in "ab")).pvalue
    assert (naive[40:] < 0.05).mean() > 0.25

    results = compare(table, **BATCH, **ORDER, **QC).results
    assert results["effect"][:40].mean() == pytest.approx(0.6, abs=0.05)
    assert (results["q"][:40] < 0.05).mean() > 0.9
    assert ((results["low"] < truth) & (truth < results["high"])).mean() > 0.93


def test_replicates_that_bridge_the_batches_do_not_pass_off_a_cohort_as_an_effect(simulate, run_of):
    """Each batch begins a cohort, which is a little unlike the others, and every sample is run again at random."""
    first = samples(("aaaaaaaaab" * 2 + "bbbbbbbbba" * 2) * 3).assign(subject=np.arange(120) // 20)
    sheet = run_of(pd.concat([first, shuffled(first)]), 12)
    results = compare(simulate(sheet, 500, batch=2, subject=0.2), replicates="sample", **BATCH).results
    assert (results["p"] < 0.05).mean() < 0.07


def test_one_faulty_injection_hides_no_effect(simulate, run_of):
    table = simulate(run_of(samples("ab" * 40), 2), 100, batch=2)
    features = table.filter(regex=r"^m\d").columns
    table[features] += 0.5 * (table[["group"]] == "b").to_numpy()
    table.loc[0, features] += 10
    results = compare(table, **BATCH).results
    assert results["effect"].mean() == pytest.approx(0.5, abs=0.1)  # least squares gives 0.25
    assert (results["q"] < 0.05).mean() > 0.9


def test_made_up_groups_pass_a_sound_model_whatever_the_real_effects(simulate, run_of):
    table = simulate(run_of(samples(LATE * 2), 2, 6), 150, **NUISANCE)
    table.loc[table["group"] == "b", "m0":"m49"] += np.tile([2, -2], 25)
    summary = compare(table, check=True, **BATCH, **ORDER, **QC).summary
    assert summary["status"] == "good"
    assert summary["scores"]["made_up"]["unbalanced"]
    assert summary["scores"]["made_up"]["small_p"] < 0.07


def test_made_up_groups_show_up_samples_that_are_not_independent(simulate, run_of, monkeypatch):
    """Cage mates are alike and share their diet, and no option names the cage. The search for replicates misses it."""
    monkeypatch.setattr("twoviews.comparison.regression.items_with_neighbours", lambda X, design, _: design.repeats)
    cages = samples("abbabaabbaab", 5).rename(columns={"sample": "subject"})
    table = simulate(run_of(cages, 4), 200, subject=1, batch=1)
    unchecked, checked = (compare(table, check=check, **BATCH, **ORDER) for check in (False, True))
    assert (unchecked.results["p"] < 0.05).mean() > 0.16
    assert (checked.results["p"] < 0.05).mean() < 0.12
    assert checked.summary["status"] == "caution"
    assert "every error was widened" in checked.summary["verdict"]


def test_made_up_groups_follow_the_file_where_there_is_no_run_order(simulate):
    """Twenty rows of each mouse are too many to be taken for its replicates."""
    table = simulate(samples("aaaaaabbbbbb", 20).rename(columns={"sample": "subject"}), 40, subject=1)
    table = table.rename(columns={"subject": "mouse"})
    summary = compare(table, check=True).summary
    assert summary["status"] == "caution"
    assert "neighbouring rows of the file are alike" in summary["verdict"]
    assert compare(table, check=True, replicates="mouse").summary["status"] == "good"


def test_the_information_lost_is_that_of_least_squares_with_the_batch(simulate, run_of):
    """Groups split 80:20 and 20:80 have a squared correlation of 0.36 with the batch."""
    table = simulate(run_of(samples("aaaab" * 4 + "bbbba" * 4), 2), 30, batch=2)
    summary = compare(table, **BATCH).summary
    assert summary["scores"]["information_lost"] == pytest.approx(0.36, abs=0.005)
    assert "batches cost 36% of the information" in summary["verdict"]
