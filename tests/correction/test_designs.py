"""The designs that laboratories use beside a randomised run, simulated so that the truth is known."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from twoviews.core.findings import HARM
from twoviews.correction import checks
from twoviews.correction.confounding import References
from twoviews.correction.findings import planted_checks
from twoviews.correction.pipeline import correct_values
from twoviews.correction.rows import survey_rows
from twoviews.design import Design


def corrected(X, design):
    return correct_values(X, design).values


def back_to_back(each=3, drift=0.0, named=False):
    """Forty samples, each injected several times running."""
    rng = np.random.default_rng(each)
    item = np.repeat(np.arange(40), each)
    time = np.arange(len(item)) / len(item)
    clean = 0.5 * rng.normal(size=(40, 60))[item] + 0.15 * rng.normal(size=(len(item), 60))
    design = Design(np.zeros(len(item), int), order=time, item=item if named else None)
    X = clean + drift * np.outer(time, rng.normal(size=60))
    return SimpleNamespace(X=X, clean=clean, design=design, cases=(rng.permutation(40) < 20)[item], size=1.0)


def plexes():
    """Six plexes of nine samples and one reference. The first three hold the cases."""
    rng = np.random.default_rng(0)
    plex, reference = np.arange(60) // 10, np.arange(60) % 10 == 0
    X = 0.4 * rng.normal(size=(60, 200)) * ~reference[:, None] + 0.15 * rng.normal(size=(60, 200))
    X += rng.normal(size=(6, 200))[plex]
    return SimpleNamespace(X=X, design=Design(1 * reference, {"plex": plex}), cases=(plex < 3) & ~reference, size=1.0)


def bridged():
    """Three projects of 80 samples, each of which measures eight of the one before again. The last holds the cases."""
    rng = np.random.default_rng(0)
    item = np.r_[:240, :8, 80:88]
    project = item // 80 + (np.arange(256) >= 240)
    X = 0.8 * rng.normal(size=(240, 90))[item] + 0.3 * rng.normal(size=(256, 90)) + rng.normal(size=(3, 90))[project]
    return SimpleNamespace(X=X, design=Design(0 * item, {"project": project}, item=item), cases=item >= 160, size=0.5)


def share_kept(made):
    effect = made.size * np.outer(made.cases, np.arange(made.X.shape[1]) < 8)
    moved = (corrected(made.X + effect, made.design) - corrected(made.X, made.design))[:, :8]
    return (moved[made.cases].mean() - moved[~made.cases & made.design.study].mean()) / made.size


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("each", [2, 3, 5])
def test_injections_in_a_row_are_not_drift(each, named):
    assert share_kept(back_to_back(each, named=named)) == pytest.approx(1, abs=0.03)


def test_drift_still_goes_from_injections_in_a_row():
    made = back_to_back(drift=2)
    assert (corrected(made.X, made.design) - made.clean).std(axis=0).mean() < 0.2
    assert share_kept(made) == pytest.approx(1, abs=0.05)


def test_neighbours_are_found_to_be_one_sample_only_if_they_are(simulated):
    made = back_to_back()
    np.testing.assert_array_equal(survey_rows(made.X, made.design).item, np.arange(120) // 3)
    np.testing.assert_array_equal(survey_rows(made.X[:, :2], made.design).item, np.arange(120) // 3)
    rng = np.random.default_rng(0)
    two_tissues = rng.normal(size=(120, 60)) + 3 * rng.normal(size=(2, 60))[rng.integers(2, size=120)]
    assert survey_rows(two_tissues, made.design).item.max() == -1
    for kind in ({}, {"drift": 10}, {"d": 3}, {"n": 16, "batches": 1}, {"shared": 1}, {"missing": 0.4}):
        made = simulated(**kind)
        assert survey_rows(made.X, made.design).item.max() == -1, kind


@pytest.mark.parametrize("loose", [np.arange(60) % 7 == 1, np.arange(60) >= 48, np.arange(60) % 20 >= 10])
def test_samples_that_vary_less_than_others_are_not_one_sample(loose):
    X = np.random.default_rng(0).normal(size=(60, 100)) * np.where(loose, 3, 1)[:, None]
    design = Design(np.zeros(60, int), order=np.arange(60.0))
    assert survey_rows(X, design).item.max() == -1


def test_neighbours_that_share_a_strong_effect_are_not_one_sample():
    design = Design(np.zeros(50, int), order=np.arange(50.0))
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = 0.4 * rng.normal(size=(50, 200)) + np.outer(rng.integers(2, size=50), np.arange(200) < 80)
        assert survey_rows(X, design).item.max() == -1


def test_one_reference_anchors_its_plex():
    assert share_kept(plexes()) > 0.9


def test_bridges_anchor_their_batches():
    assert share_kept(bridged()) > 0.85


@pytest.mark.parametrize("whose", ["qcs", "samples"])
def test_where_qcs_and_samples_drift_apart_the_data_settle_which_to_follow(simulated, whose):
    made = simulated(n=200, d=60, qc_every=6, drift=0.3)
    time = (np.arange(200) % 50 / 50 - 0.5)[:, None]
    rows = made.qc if whose == "qcs" else ~made.qc
    trend = rows[:, None] * time * np.random.default_rng(1).normal(0, 1.5, (4, 60))[made.batch]
    assert made.error(corrected(made.X + trend, made.design) - trend) < 0.3 * trend[rows].std()


def test_failed_qcs_lose_their_say(simulated):
    made = simulated(qc_every=5, shared=0.2)
    failed = np.isin(np.arange(120), [10, 35, 40, 95])
    X = made.X - failed[:, None] * np.random.default_rng(0).normal(4, 1, made.X.shape)
    result = correct_values(X, made.design)
    np.testing.assert_array_equal(result.model.survey.failed, failed)
    np.testing.assert_allclose(result.values, corrected(X, made.design.holding(failed)))


def test_the_automatic_normalization_does_not_hang_on_the_number_of_qcs(simulated):
    made = simulated(d=160, shared=0.3)
    X = made.X + np.sin(np.arange(120) / 9)[:, None]
    errors = []
    for count in (0, 3, 5, 6, 15):
        result = correct_values(X, made.design.holding(made.qc & (np.cumsum(made.qc) > count)))
        assert result.learned.normalization is not None
        errors.append(made.error(result.values))
    assert max(errors) < 1.25 * min(errors) < 0.2


def test_a_level_that_the_qcs_lack_is_the_samples_own(simulated):
    made = simulated(d=80, qc_every=5)
    level = ~made.qc * np.random.default_rng(1).normal(0, 0.5, 120)
    X = made.X + (level + np.sin(np.arange(120) / 15))[:, None]
    assert correct_values(X, made.design).learned.normalization is None


def by_the_samples_alone(X, design):
    """A corrector that takes the samples to be alike: it centres each batch, and takes neighbours for drift."""
    Y = X.copy()
    for batch in np.unique(design.finest):
        rows = design.finest == batch
        Y[rows] -= Y[rows & design.study].mean(axis=0)
    if design.order is not None:
        Y -= (np.roll(Y, 1, axis=0) + np.roll(Y, -1, axis=0)) / 2
    return Y


@pytest.mark.parametrize("design", [back_to_back, plexes, bridged])
def test_the_check_fails_a_corrector_that_erases_such_effects_and_passes_ours(design):
    made = design()
    item = survey_rows(made.X, made.design).item

    def harms(method):
        test = checks.planted(made.X, method(made.X, made.design), made.design, item, method, rounds=2)
        return any(check.status == HARM for check in planted_checks(test, False, References.of(made.design), []))

    assert harms(by_the_samples_alone)
    assert not harms(corrected)


def test_the_order_of_the_rows_does_not_matter(simulated):
    made = simulated(each=2, missing=0.05)
    design, shuffle = made.design, np.random.default_rng(0).permutation(120)
    batches = {"plate": design.batches["plate"][shuffle]}
    shuffled = replace(
        design, role=design.role[shuffle], batches=batches, order=design.order[shuffle], item=design.item[shuffle]
    )
    np.testing.assert_allclose(corrected(made.X[shuffle], shuffled), corrected(made.X, design)[shuffle], atol=1e-3)
