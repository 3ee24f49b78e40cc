import warnings

import numpy as np
import pandas as pd
import pytest

import twoviews as tv

DESIGN = {"target": "protein", "replicates": "id", "batch_key": "instrument"}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def run(transfer):
    return tv.calibrate(transfer, **DESIGN)


def quietly(function, *data, **options):
    with warnings.catch_warnings(action="ignore", category=tv.DataWarning):
        return function(*data, **options)


def error(run, rows, target="protein"):
    return np.sqrt(np.mean((quietly(run.predict, rows)[f"{target}_predicted"] - rows[target]) ** 2))


def plain_table(n, d=5, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, d)) * np.geomspace(1e-3, 1e3, d)).add_prefix("x"), rng.normal(size=n)


def test_it_holds_on_the_second_instrument(run, spectra):
    new = spectra(range(100, 400), "b")
    scores = quietly(run.evaluate, new)["targets"]["protein"]
    assert scores["rmsep"] == pytest.approx(error(run, new))
    assert scores["rmsep"] < 0.3  # the reference method's own error is 0.2
    predicted = quietly(run.predict, new.drop(columns="instrument"))
    added = ["protein_predicted", "protein_low", "protein_high", "unusual", "distance", "reason"]
    assert list(predicted) == ["id", "protein", *added]
    assert (predicted.distance > 1).mean() < 0.02
    np.testing.assert_allclose(quietly(run.transform, new.iloc[:, 3:].to_numpy())[:, 0], predicted.protein_predicted)


def test_the_printed_error_and_the_intervals_hold_on_average(spectra):
    new, ratios, coverages = spectra(range(100, 300), "b", step=10), [], []
    for first in range(1000, 11000, 1000):
        rows = [spectra(range(first, first + n), name, step=10, seed=first) for name, n in (("a", 40), ("b", 12))]
        run = tv.calibrate(pd.concat(rows), **DESIGN)
        true = quietly(run.evaluate, new)["targets"]["protein"]
        ratios.append(run.summary["targets"]["protein"]["batches"]["b"]["rmsep"] / true["rmsep"])
        coverages.append(true["coverage"])
    assert 0.8 < np.mean(ratios) < 1.35  # twelve standards give a noisy figure, which errs on the safe side
    assert 0.9 < np.mean(coverages) < 0.99


def test_standards_need_no_reference_values(transfer, spectra):
    run = tv.calibrate(transfer.assign(protein=transfer.protein.mask(transfer.duplicated("id", keep=False))), **DESIGN)
    scores = run.summary["targets"]["protein"]["batches"]["b"]
    assert error(run, spectra(range(100, 300), "b")) < 0.35
    assert scores["from_standards"]
    assert 0.15 < scores["rmsep"] < 0.5


def test_an_instrument_that_it_has_not_met_is_named(spectra):
    run, new = tv.calibrate(spectra(range(50)), target="protein"), spectra(range(100, 120), "b")
    assert error(run, new) > 0.5
    with pytest.warns(tv.DataWarning, match="instrument that this run has not met"):
        assert run.predict(new).unusual.all()
    assert not run.predict(spectra(range(100, 120)).query("12 < protein < 28")).unusual.any()


FAULTS = {
    "has a spike": lambda x: x + 0.5 * (np.arange(len(x)) == 30),
    "has dead or missing values": lambda x: np.where((np.arange(len(x)) - 20) // 8 == 0, x[20], x),
    "has another scale": lambda x: 100 * x,
}


def spoiled(rows, row, fault):
    rows = rows.copy()
    rows.iloc[row, 3:] = FAULTS[fault](rows.iloc[row, 3:].to_numpy(float))
    return rows


@pytest.fixture(scope="module")
def without_that_row(transfer):
    return tv.calibrate(transfer.drop(index=55), **DESIGN)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_spectrum_is_flagged_and_does_not_spoil_a_calibration(run, without_that_row, transfer, spectra, fault):
    new = spectra(range(100, 150), "b").query("12 < protein < 28")[:30]
    with pytest.warns(tv.DataWarning, match="1 of 30 rows"):
        predicted = run.predict(spoiled(new, 3, fault))
    assert predicted.unusual.tolist() == [row == 3 for row in range(30)]
    assert predicted.reason.iloc[3].startswith(fault)
    again = tv.calibrate(spoiled(transfer, 55, fault), **DESIGN)
    assert f"Left out, also of the errors: s5 (b) {fault}." in again.summary["reasons"]
    assert error(again, new) < 1.1 * error(without_that_row, new)


def test_a_mistyped_reference_value_is_named_and_left_out_unless_asked(run, transfer, spectra):
    typed, new = (
        transfer.assign(protein=transfer.protein * np.where(transfer.id == "s20", 10, 1)),
        spectra(range(100, 130)),
    )
    again, kept = tv.calibrate(typed, **DESIGN), tv.calibrate(typed, **DESIGN, keep_suspects=True)
    for each, left_out in ((again, True), (kept, False)):
        assert ("s20", left_out) in [(found["name"], found["left_out"]) for found in each.summary["suspects"]]
    assert error(again, new) < 1.1 * error(run, new) < error(kept, new)


def test_classes_and_a_quantity_with_gaps_of_their_own(transfer, spectra):
    def graded(rows):
        return rows.assign(grade=np.where(rows.protein > 20, "high", "low"))

    train, new = graded(transfer), graded(spectra(range(100, 200), "b"))
    train.loc[20:29, "grade"], train.loc[30:39, "protein"] = None, np.nan
    run = tv.calibrate(train, **DESIGN | {"target": "protein,grade"})
    predicted = quietly(run.predict, new)
    right = predicted.grade_predicted == new.grade
    assert right.mean() > 0.85
    assert abs(predicted.grade_probability.mean() - right.mean()) < 0.1
    assert error(run, new) < 0.35
    assert [each["items"] for each in run.summary["targets"].values()] == [40, 40]
    assert "balanced accuracy" in run.report()


def test_numbers_are_classes_only_if_they_count():
    X, noise = plain_table(60)
    level = np.digitize(X.x0 * 1e3 + 0.1 * noise, [-0.5, 0.5])
    cases = [(level, None, ["0", "1", "2"]), (level, False, None), (10 * level, None, None)]
    for y, classes, expected in [*cases, (10 * level, True, ["0", "10", "20"])]:
        run = quietly(tv.calibrate, X.assign(y=y), target="y", classes=classes)
        assert run.summary["targets"]["y"]["classes"] == expected


def test_pretreatments_for_spectra_are_tried_only_along_an_axis_and_can_be_fixed(run, spectra):
    def tried(run):
        return {model["pretreatment"] for model in run.summary["targets"]["protein"]["models"]}

    rows = spectra(range(20))
    assert "savgol:15:2:1" in tried(run)
    named = rows.rename(columns=lambda name: name.translate(str.maketrans("0123456789", "abcdefghij")))
    assert tried(tv.calibrate(named, target="protein")) <= {"none", "standardised"}
    assert tried(tv.calibrate(rows, target="protein", preprocess="snv", standardize=False)) == {"snv"}


@pytest.mark.parametrize(("n", "d"), [(12, 3), (40, 300), (200, 10)])
def test_noise_cannot_be_predicted(n, d):
    X, noise = plain_table(n, d)
    run = tv.calibrate(X.assign(y=noise), target="y")
    assert "cannot predict y" in run.summary["verdict"]
    assert run.summary["targets"]["y"]["rmsep"] > 0.9 * noise.std()
    with warnings.catch_warnings(record=True, action="always") as caught:
        run.predict(X[:1])
    assert "cannot predict y" in str(caught[-1].message)


def test_many_rows_of_a_curved_relation_in_mixed_units():
    X, noise = plain_table(1800, 3)
    rows = X.assign(y=np.sin(2e3 * X.x0) + X.x2 / 1e3 + 0.1 * noise)
    run = tv.calibrate(rows[:1600], target="y")
    assert error(run, rows[1600:], "y") < 0.15
    assert run.summary["targets"]["y"]["rmsep"] == pytest.approx(0.12, abs=0.03)


def test_a_straight_relation_holds_beyond_the_calibrated_range(spectra):
    rows = spectra(range(200))
    run = tv.calibrate(rows[rows.protein < 20][:50], target="protein")
    assert error(run, rows[rows.protein > 25]) < 1


def test_an_instrument_with_neither_references_nor_standards_says_so(spectra):
    second = spectra([*range(50), *range(100, 200)], "b")
    second.loc[:, "1100":"1160"] += 0.2
    rows, new = pd.concat([spectra(range(50)), second[:50].assign(protein=np.nan, id=None)]), second[50:]
    run = tv.calibrate(rows, target="protein", batch_key="instrument")
    assert "For protein on b, the error is unknown" in run.summary["verdict"]
    reasons = quietly(run.predict, new.drop(columns="instrument")).reason
    assert reasons.str.contains("where the error of protein is unknown").all()
    alone = tv.calibrate(rows[:50], target="protein")
    told, untold = (quietly(each.evaluate, new)["targets"]["protein"]["bias"] for each in (run, alone))
    assert abs(told) < 0.3 < 1 < abs(untold)


def test_replicates_that_were_not_declared_are_pointed_out(transfer):
    with pytest.warns(tv.DataWarning, match="Rows with the same id have the same protein"):
        run = tv.calibrate(transfer, target="protein")
    assert "add --replicates id" in run.summary["reasons"][0]


@pytest.mark.parametrize("shuffled", [False, True])
def test_replicates_without_ids_do_not_flatter_the_error(spectra, shuffled):
    rows = pd.concat([spectra(range(40), seed=seed) for seed in range(1 + 2 * (not shuffled))] * (1 + shuffled))
    rows = rows.sample(frac=1, random_state=0) if shuffled else rows.sort_values("id")
    run = tv.calibrate(rows.drop(columns="id"), target="protein")
    scores = run.summary["targets"]["protein"]
    assert scores["items"] == 40
    assert 0.25 < scores["rmsep"] < 0.33  # these 40 reference values err by 0.25


def test_reference_values_that_are_only_rounded_make_no_replicates():
    X, noise = plain_table(200)
    run = tv.calibrate(X.assign(y=np.round(1e3 * X.x0 + noise, 1)), target="y")
    assert run.summary["targets"]["y"]["items"] == 200


def test_batches_that_go_with_the_target_are_pointed_out(spectra, run):
    rows = spectra(range(40))
    confounded = tv.calibrate(rows.assign(day=rows.protein > 20), target="protein", batch_key="day")
    assert ["The batches explain" in each.report() for each in (confounded, run)] == [True, False]


def test_the_largest_value_of_a_skewed_target_is_not_taken_for_a_mistake(spectra):
    rows = spectra(range(40))
    run = tv.calibrate(rows.assign(protein=np.exp(rows.protein / 3)), target="protein")
    assert run.summary["targets"]["protein"]["items"] == 40


@pytest.mark.parametrize("source", [{"qc": "kind=qc"}, {"order": "time"}])
def test_qcs_and_the_run_order_teach_a_drift_without_reference_values(source):
    def rows(amounts, drift):
        X = np.outer(amounts, [1, 1, 0]) + np.outer(drift, [1, 0, 1]) + 0.01 * rng.normal(size=(len(drift), 3))
        return pd.DataFrame(X).add_prefix("x")

    # The samples all came first, so only the later rows show the drift.
    rng, qc = np.random.default_rng(0), np.arange(60) >= 20
    y = np.where(qc, 0, rng.normal(size=60))
    train = rows(y, qc * np.linspace(-1, 2, 60)).assign(y=np.where(qc, np.nan, y), kind=np.where(qc, "qc", "sample"))
    new = rows(y[:20], np.full(20, 3.0)).assign(y=y[:20])
    told = tv.calibrate(train.assign(time=range(60)), target="y", features="x0:x2", **source)
    assert error(told, new, "y") < 0.3 * error(tv.calibrate(train, target="y"), new, "y")


def test_other_reference_values_beside_spectra_are_not_used(spectra):
    rows = spectra(range(20))
    assert "fat" not in tv.calibrate(rows.assign(fat=2 * rows.protein), target="protein").features


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows, {"target": None}, "Name the column"),
        (lambda rows: rows, {"target": "protien"}, "Did you mean 'protein'"),
        (lambda rows: rows, {"target": "id"}, "part of the design"),
        (lambda rows: rows.assign(protein=np.nan), {}, "has no values"),
        (lambda rows: rows.assign(protein=3.5), {}, "same protein"),
        (lambda rows: rows.assign(protein=rows.protein.where(rows.index < 5)), {}, "Only 5 items"),
        (lambda rows: rows.assign(protein=rows.instrument), {}, "Give each item one class"),
        (lambda rows: rows.assign(protein=[f"{i} %" for i in rows.index]), {}, "without units"),
        (
            lambda rows: rows[:30].assign(protein=[f"{i} %" for i in range(30)]),
            {"batch_key": None, "replicates": None},
            "without units",
        ),
        (lambda rows: rows.assign(**dict.fromkeys(rows.columns[3:], 1.5)), {}, "same features"),
    ],
)
def test_mistakes_are_named(transfer, change, options, message):
    with pytest.raises(tv.InputError, match=message):
        tv.calibrate(change(transfer), **DESIGN | options)


def test_tablets_beat_pls_on_the_second_instrument(data):
    rows = pd.read_csv(data / "tabular/nir_tablet.csv.gz")
    train = rows[(rows.split == "trans") | ((rows.split == "cal") & (rows.instrument == 1))]
    run = tv.calibrate(train, target="y", replicates="sample", batch_key="instrument")
    assert error(run, rows[(rows.split == "test") & (rows.instrument == 2)], "y") < 2.5  # a tuned PLS has 2.85
