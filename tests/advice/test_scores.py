import numpy as np
import pytest
from sklearn.linear_model import Ridge

from twoviews.advice import scores, verdict
from twoviews.advice.candidates import Frozen


def classes(rng, n, signal, d=12):
    labels = np.arange(n) % 3
    return rng.normal(size=(n, d)) + signal * np.eye(3, d)[labels], labels


def test_the_closed_forms_equal_refitting():
    z, labels = classes(np.random.default_rng(0), 12, 2.0, d=4)
    y, penalty = np.eye(3)[labels], 2 * z.var(0).sum()

    def held_out(rows):
        fits = [Ridge(penalty).fit(z[rows[rows != row]], y[rows[rows != row]]) for row in rows]
        return np.vstack([fit.predict(z[[row]]) for fit, row in zip(fits, rows, strict=True)])

    def r2(rows):
        return 1 - np.sum((held_out(rows) - y[rows]) ** 2) / len(rows) / (y.var(0).sum() * (12 / 11) ** 2)

    found, rows = scores._ridge(z, y), np.arange(12)
    assert found["ridge"].value == pytest.approx(r2(rows))
    assert found["ridge"].left_out[[0, 7]] == pytest.approx([r2(np.delete(rows, row)) for row in (0, 7)])
    assert found["accuracy"].value == np.mean(held_out(rows).argmax(1) == labels)


@pytest.mark.parametrize("name", ["ridge", "explained"])
def test_the_error_of_a_lead_is_close_to_its_spread_over_draws(name):
    rng, leads = np.random.default_rng(0), []
    for _ in range(100):
        z, labels = classes(rng, 100, 1.5)
        z -= z.mean(0)
        worse = 0.8 * z + 0.6 * rng.normal(size=z.shape)
        leads.append(scores.label_scores(z, labels)[name].lead_over(scores.label_scores(worse, labels)[name]))
    lead, error = np.array(leads).T
    assert np.mean(lead > 0) > 0.95
    assert 0.85 < error.mean() / lead.std() < 1.4


def test_the_deciding_score_tells_classes_from_meaningless_labels():
    rng = np.random.default_rng(0)

    def share_above_chance(signal):
        found = [scores.label_scores(*classes(rng, 100, signal))[scores.WITH_LABELS] for _ in range(50)]
        return np.mean([estimate.value > 2 * estimate.error for estimate in found])

    assert share_above_chance(0) < 0.05
    assert share_above_chance(1.5) > 0.95


def measured(sample, labelled, wobble=0.1):
    views = sample[:, None] + wobble * np.random.default_rng(1).normal(size=(len(sample), 3, sample.shape[1]))
    return scores.measurement(sample, labelled, {"own": views, "common": views})


# The nuisance moves the classes to the tenth direction, which `explained` weighs 4% less than the first.
@pytest.mark.parametrize(("name", "kept"), [("ridge", 1), ("explained", 0.96)])
def test_strong_nuisance_does_not_hide_the_classes(name, kept):
    z, labels = classes(np.random.default_rng(0), 400, 3.0)
    loud = z * np.where(np.arange(12) < 3, 1, 50)
    quiet, noisy = (scores.label_scores(measured(x, x[:100]).coordinates, labels[:100])[name] for x in (z, loud))
    assert noisy.value == pytest.approx(kept * quiet.value, abs=0.02)
    assert noisy.value > 0.4


def test_agreement_rewards_neither_noise_nor_collapse():
    z, labels = classes(np.random.default_rng(0), 128, 3.0)
    flat = measured(np.ones_like(z), np.ones_like(z), 0)
    steady, *others = (
        one.label_free["common_agreement"]
        for one in (measured(z, z), measured(z, z, 2), measured(z[:, [0] * 12], z, 0), flat)
    )
    assert steady > 0.9 > 0.4 > max(others)
    assert scores.label_scores(flat.coordinates, labels)["ridge"].value == pytest.approx(0)


def test_across_batches_equals_refitting():
    z, labels = classes(np.random.default_rng(0), 24, 2.0, d=4)
    batches, y, x = np.arange(24) // 7, np.eye(3)[labels], scores._weighted(z)
    errors = guessing = 0
    for own in batches == np.arange(4)[:, None]:
        errors += np.sum((Ridge(2 * x.var(0).sum()).fit(x[~own], y[~own]).predict(x[own]) - y[own]) ** 2)
        guessing += np.sum((y[~own].mean(0) - y[own]) ** 2)
    assert scores.across_batches(z, labels, batches).value == pytest.approx(1 - errors / guessing)


@pytest.mark.parametrize("count", [2, 10])
def test_features_that_know_only_the_batch_win_the_plain_scores_and_not_that_across_batches(count):
    rng, batches = np.random.default_rng(0), np.arange(200) % count
    labels = (batches + (rng.random(200) < 0.1)) % 2
    batch, real = rng.normal(size=(2, 200, 24))
    batch[:, :count] += 5 * np.eye(count)[batches]
    real[:, 0] += labels
    batch, real = (scores.coordinates(z, z, 200) for z in (batch, real))
    for name in (scores.WITH_LABELS, scores.FINAL):
        assert scores.label_scores(batch, labels)[name].value > scores.label_scores(real, labels)[name].value
    cheat, honest = (scores.across_batches(z, labels, batches) for z in (batch, real))
    assert cheat.value < 2 * cheat.error
    assert honest.value > cheat.value


def test_the_luck_of_a_few_batches_that_hold_one_class_each_makes_no_clear_winner():
    rng, batches, clear = np.random.default_rng(0), np.arange(120) % 8, []
    for _ in range(20):
        features = rng.normal(size=(2, 120, 30))
        features[..., :4] += 3 * rng.normal(size=(2, 8, 4))[:, batches]  # neither knows the classes
        found = [scores.across_batches(scores.coordinates(z, z, 120), batches % 2, batches) for z in features]
        table = verdict.final_standings(dict(zip(map(Frozen, "ab"), found, strict=True)), 0)
        clear.append([verdict.judge_finals(table, "", 120, told).confident for told in (False, True)])
    untold, told = np.sum(clear, 0)
    assert untold >= 3
    assert told == 0
