"""Screens and weighed sources, on simulated plates whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import twoviews as tv
from twoviews.screens.experiment import Experiment
from twoviews.screens.layout import controls_lie_apart
from twoviews.screens.precision import average_precision, likeness_within_sets
from twoviews.screens.whitening import TOTAL, whitened, whitener

FEATURES = 60
ALL = {"replicates": "compound", "batch_key": "plate", "qc": "compound=DMSO"}
NOISE = np.random.default_rng(1).normal(size=(4, FEATURES))  # the directions along which wells vary most


def screen(effect=1.0, plate_effect=0.0, position_effect=0.0, seed=0, layouts=4):
    """Each layout has 12 compounds of one family and 8 controls, and is run on three plates."""
    rng = np.random.default_rng(seed)
    rows = [
        (
            f"p{layout}{copy}",
            f"{'BC'[well // 10]}{well % 10 + 1:02}",
            f"c{layout}-{well}" if well < 12 else "DMSO",
            layout,
        )
        for layout in range(layouts)
        for copy in range(3)
        for well in range(20)
    ]
    sheet = pd.DataFrame(rows, columns=["plate", "well", "compound", "layout"])

    def by(column):
        codes, names = pd.factorize(sheet[column])
        return rng.normal(size=(len(names), FEATURES))[codes]

    treated = (sheet["compound"] != "DMSO").to_numpy()[:, None]
    X = effect * treated * (0.5 * by("compound") + by("layout")) + plate_effect * by("plate")
    X += position_effect * by("well") + rng.normal(size=X.shape) + 2 * rng.normal(size=(len(X), 4)) @ NOISE
    return sheet.drop(columns="layout").join(pd.DataFrame(X).add_prefix("f"))


def coordinates(frame):
    return frame.filter(regex=r"^z\d+$").to_numpy()


def twins_cosine(Z, table):
    """The mean cosine between two wells of a compound, as seen from the controls."""
    control = (table["compound"] == "DMSO").to_numpy()
    Z = Z[~control] - Z[control].mean(axis=0)
    Z /= np.linalg.norm(Z, axis=1, keepdims=True)
    compound = table["compound"].to_numpy()[~control]
    return (Z @ Z.T)[(compound[:, None] == compound) & ~np.eye(len(Z), dtype=bool)].mean()


def test_average_precision_is_scikit_learns():
    rng = np.random.default_rng(0)
    item = np.arange(30) // 3
    Z = rng.normal(size=(10, 4))[item] + rng.normal(size=(30, 4))
    experiment = Experiment.of(Z, {"replicates": item}, np.zeros(30, bool))
    others = [np.arange(30) != row for row in range(30)]
    expected = [average_precision_score(item[o] == item[~o], -((Z[o] - Z[~o]) ** 2).sum(axis=1)) for o in others]
    assert average_precision(Z, experiment, np.ones(30, bool)).mean() == pytest.approx(np.mean(expected))


def test_whitening_makes_the_views_differ_alike_in_all_directions():
    A, B = np.random.default_rng(0).normal(size=(2, 40, 6)) * [1, 2, 3, 40, 5, 6]
    gamma, C = A.T @ A, A.T @ A + B.T @ B
    W = whitener(gamma, C, 0.0)
    np.testing.assert_allclose(W @ (gamma + TOTAL * C) @ W.T, np.eye(6), atol=1e-6)
    quick = whitened(B, gamma, C, 0.0)
    np.testing.assert_allclose(quick @ quick.T, B @ W.T @ W @ B.T, atol=1e-9)


def test_all_features_are_kept_and_beat_z_scores(tmp_path, cli):
    table = screen()
    table.to_csv(tmp_path / "wells.csv", index=False)
    options = ["--replicates", "compound", "--batch-key", "plate", "--qc", "compound=DMSO", "-k", "all"]
    assert cli("fit", tmp_path / "wells.csv", *options, "--out", tmp_path / "run").status == 0
    run = tv.load(tmp_path / "run")
    scores = run.summary["screen"]["precision"]
    assert scores["model"] > scores["z-scores"] + 0.15
    assert "mean average precision" in run.report()
    assert list(run.embedding)[3:] == [f"z{j + 1}" for j in range(FEATURES)]
    new = run.embed(screen(seed=1), flag_unusual=True)
    assert twins_cosine(coordinates(new), new) > 0.3


@pytest.mark.parametrize("k", ["all", 8])
def test_inert_compounds_do_not_agree_by_construction(k):
    table = screen(effect=0)
    run = tv.fit(table, replicates="compound", qc="compound=DMSO", k=k)
    held_out = twins_cosine(coordinates(run.embedding), table)
    assert abs(held_out) < 0.06
    assert twins_cosine(run.transform(table), table) > 0.12  # as the map that saw them would have it


def test_plates_that_hold_different_families_lose_nothing_by_being_named():
    table = screen()
    family = table["compound"].str[:2].to_numpy()[treated := (table["compound"] != "DMSO").to_numpy()]

    def between_families(**options):
        Z = pd.DataFrame(coordinates(tv.fit(table, **options).embedding)[treated])
        return Z.groupby(family).transform("mean").var().sum() / Z.var().sum()

    alone = between_families(replicates="compound")
    assert alone > 0.6
    assert between_families(**ALL) > 0.95 * alone
    assert between_families(replicates="compound", batch_key="plate") > 0.95 * alone


def test_without_controls_a_batch_that_hurts_is_dropped_and_one_that_replicates_cannot_judge_is_kept():
    table = screen().query("compound != 'DMSO'")
    run = tv.fit(table, replicates="compound", batch_key="plate", k=3)
    assert run.summary["weights"] == {"replicates": 1, "batch": 0}
    layouts = table.assign(plate=table["plate"].str[:2])  # now all wells of a compound share their batch
    run = tv.fit(layouts, replicates="compound", batch_key="plate", k=3)
    assert (run.summary["weights"] or {"batch": 1})["batch"] == 1
    assert run.summary["scores"]["model"]["share between batches"] < 0.5


def test_a_plate_is_levelled_by_its_own_controls_though_a_fitted_one_had_its_name():
    run = tv.fit(screen(plate_effect=3), **ALL, k="all")
    share = run.summary["screen"]["levelling"]
    assert share >= 0.9
    other = screen(plate_effect=3, seed=1)
    unlevelled = run.model.transform(run.preprocess.transform(other.filter(regex=r"^f\d").to_numpy()))
    before, after = (
        pd.DataFrame(Z)[other["compound"] == "DMSO"].groupby(other["plate"]).mean()
        for Z in (unlevelled, coordinates(run.embed(other)))
    )
    np.testing.assert_allclose(after, (1 - share) * before, atol=1e-5)
    with pytest.warns(tv.DataWarning, match="no controls"):
        run.embed(other.query("compound != 'DMSO'").assign(plate="new"))


@pytest.mark.parametrize("k", ["all", 8])
def test_inert_compounds_do_not_agree_by_the_plates_that_they_share(k):
    table = screen(effect=0, plate_effect=1)  # each layout has its own three plates
    run = tv.fit(table, **ALL, k=k)
    assert twins_cosine(coordinates(run.embedding), table) < 0.06


def test_controls_show_an_offset_that_a_set_of_plates_shares():
    table = screen(effect=0)
    X, control = table.filter(regex=r"^f\d").to_numpy(), (table["compound"] == "DMSO").to_numpy()
    experiment = Experiment.of(X, {"replicates": table["compound"], "batch": table["plate"]}, control)
    offsets = 4 * np.random.default_rng(2).normal(size=(4, FEATURES)).repeat(60, axis=0)
    assert abs(likeness_within_sets(X, experiment, control)) < 0.2
    assert likeness_within_sets(X + offsets, experiment, control) > 1


def test_a_few_axes_are_levelled_only_where_whitening_does_not_do_as_well():
    inert = screen(effect=0, plate_effect=1, seed=1)
    run = tv.fit(inert, **ALL)
    assert run.summary["screen"]["levelling"] == 0
    assert twins_cosine(coordinates(run.embedding), inert) < 0.06
    assert tv.fit(screen(plate_effect=1, seed=1), **ALL).summary["screen"]["levelling"] > 0.5


def test_a_positive_control_on_every_plate_does_not_join_the_sets():
    table = screen(effect=0, plate_effect=1)
    table.loc[table["well"] == "B01", "compound"] = "positive"
    control = (table["compound"] == "DMSO").to_numpy()
    given = {"replicates": table["compound"], "batch": table["plate"]}
    plate_set = Experiment.of(table.filter(regex=r"^f\d").to_numpy(), given, control).plate_set
    np.testing.assert_array_equal(plate_set, np.repeat(range(4), 60))


def test_plates_that_do_not_differ_are_hardly_levelled():
    assert tv.fit(screen(), **ALL, k="all").summary["screen"]["levelling"] <= 0.2


def test_a_plate_without_controls_leaves_the_others_levelled():
    table = screen(plate_effect=3).query("plate != 'p00' or compound != 'DMSO'")
    run = tv.fit(table, **ALL, k="all")
    assert run.summary["screen"]["levelling"] >= 0.9
    assert "No controls lie in 1 of the batches" in run.summary["verdict"]
    inert = screen(effect=0, plate_effect=1).loc[table.index]
    assert twins_cosine(coordinates(tv.fit(inert, **ALL, k="all").embedding), inert) < 0.06


@pytest.mark.parametrize(
    ("controls", "treated", "apart"),
    [
        ("A1 A3 C2", "B2 A2 C1 C3", True),  # the edge
        ("A2 B2 C2", "A1 B1 C3", True),  # a column
        ("B1 B2 B3", "A1 A2 C3", True),  # a row
        ("A1 B2 C3", "A2 B1 C2", False),
        ("A1 B2", "A2 B1", False),  # every well is on the edge
        ("Z2 AA1", "B1 B2 B3 Z1 AA2", False),  # AA is the last row
    ],
)
def test_controls_that_lie_apart_are_told_by_their_wells(controls, treated, apart):
    wells = pd.Series(f"{controls} {treated}".split())
    assert controls_lie_apart(wells, wells.isin(controls.split()).to_numpy()) is apart


def test_a_shift_of_all_treatments_gets_a_caution_where_the_controls_lie_apart():
    table = screen()
    control = table["compound"] == "DMSO"
    table.loc[control, "f0":] += np.random.default_rng(2).normal(size=FEATURES)
    apart = table["well"].mask(control, table["well"].str.replace("C0", "C2").replace("C10", "C30"))
    summary = tv.fit(table.assign(well=apart), **ALL, k="all").summary
    assert summary["status"] == "caution"
    assert "controls' place" in summary["verdict"]
    assert tv.fit(table, **ALL, k="all").summary["status"] == "good"
    unshifted = screen(effect=0).assign(well=apart)
    assert "controls' place" not in str(tv.fit(unshifted, **ALL, k="all").summary["checks"])


def test_replicates_that_agree_only_by_chance_get_a_caution():
    assert "no better than" in tv.fit(screen(effect=0), **ALL, k="all").summary["verdict"]
    assert tv.fit(screen(), **ALL, k="all").summary["status"] == "good"


def test_wells_that_resemble_their_position_are_named():
    assert "position" in tv.fit(screen(effect=0.2, position_effect=1), **ALL, k="all").summary["verdict"]
    assert "position" not in str(tv.fit(screen(), **ALL, k="all").summary["checks"])


def test_too_few_coordinates_suggest_all_and_more_lose_nothing():
    table = screen()
    few, many = (tv.fit(table, **ALL, k=k).summary for k in (2, 40))
    assert "use -k all" in few["verdict"]
    assert many["method"] == "joint-embedding"
    assert many["screen"]["precision"]["model"] > few["screen"]["precision"]["model"] + 0.1


def test_shuffled_wells_get_the_same_coordinates():
    table = screen(plate_effect=1)
    first, second = (
        tv.fit(rows, **ALL).embedding.sort_index() for rows in (table, table.sample(frac=1, random_state=0))
    )
    np.testing.assert_allclose(coordinates(first), coordinates(second), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs"),
        (ALL | {"method": "pca"}, "joint embedding"),
        ({"batch_key": "plate", "strength": 2}, "not go with"),
    ],
)
def test_all_features_need_a_nuisance_to_whiten_by(options, message):
    with pytest.raises(tv.InputError, match=message):
        tv.fit(screen(layouts=1), k="all", **options)
