import numpy as np
import pytest

from twoviews.advice import halving, verdict
from twoviews.advice.candidates import Candidate, Frozen, candidates_for
from twoviews.advice.scores import Estimate
from twoviews.core.errors import InputError

CANDIDATES = candidates_for("simclr", "fog")


def test_candidates():
    assert [one.inject for one in CANDIDATES] == [None, "fog:1", "fog:2", "fog:3"]
    named = candidates_for(["byol,mae", "byol"], ["Snow:4, none", "from:a,b"])
    assert named == [(method, inject) for inject in (None, "snow:4", "from:a,b") for method in ("byol", "mae")]


def test_a_plan_keeps_within_its_steps_and_is_repeated_by_their_total():
    assert halving.plan(8, 3200) == [(8, 200), (4, 400), (2, 800)]
    assert halving.plan(8, 3200, halving=False) == [(8, 400)]
    for count in range(2, 30):
        rounds = halving.plan(count, 1000)
        assert 900 < halving.total_steps(rounds) <= 1000
        assert halving.plan(count, halving.total_steps(rounds)) == rounds


def test_the_weak_and_the_diverged_are_dropped_and_a_late_lead_counts():
    values = {(None, 1): 1, ("fog:1", 1): 3, ("fog:2", 1): 2, ("fog:1", 2): 4, ("fog:2", 2): 6}
    asked, rounds = [], halving.plan(4, 6)

    def score(candidate, step):
        asked.append(at := (candidate.inject, step))
        return Estimate(values[at]) if at in values else None

    table = verdict.standings(halving.halve(CANDIDATES, rounds, score), rounds)
    assert asked[4:] == [("fog:1", 2), ("fog:2", 2)]
    assert [(row.candidate.inject, row.step, row.behind) for row in table] == [
        ("fog:2", 2, 0),
        ("fog:1", 2, 2),
        (None, 1, 1),
    ]
    with pytest.raises(InputError, match="diverged"):
        halving.halve(CANDIDATES, rounds, lambda *_: None)


def judged(values, steps=600):
    rounds, rng = halving.plan(4, steps), np.random.default_rng(0)
    shared = 0.012 * rng.normal(size=100)  # luck that would swamp every lead if it did not cancel
    found = {
        one: Estimate(value, shared + 0.001 * rng.normal(size=100))
        for one, value in zip(CANDIDATES, values, strict=True)
    }
    table = verdict.standings(halving.halve(CANDIDATES, rounds, lambda one, _: found[one]), rounds)
    return verdict.judge(table, "explained", 100)


def test_a_winner_must_be_clear_of_all_others_in_trials_of_some_length():
    clear = judged([0.1, 0.2, 0.3, 0.2])
    assert (clear.confident, clear.text) == (True, f"Use {Candidate('simclr', 'fog:2')}.")
    close = judged([0.1, 0.2, 0.3, 0.29])
    assert not close.confident
    assert "from: simclr with fog:3." in close.reasons[0]
    assert "Injection helps" in close.reasons[1]
    assert len(judged([0.29, 0.2, 0.3, 0.29]).reasons) == 1
    assert not judged([0.1, 0.2, 0.3, 0.2], steps=60).confident
    # Each leader is far ahead of its rivals, but at zero or within its own luck of it.
    for guessing in map(judged, ([-0.3, -0.2, 0, -0.2], [-0.1, 0, 0.2, 0])):
        assert (guessing.confident, "better than guessing" in guessing.text) == (False, True)


@pytest.mark.parametrize(("lead", "kept"), [(0.02, True), (0.08, False)])
def test_the_usual_encoder_yields_only_to_a_lead_of_half_a_standard_error(lead, kept):
    usual, luck = Frozen("dinov2-small"), np.resize([0.01, -0.01], 101)  # an error of 0.1
    finals = {usual: Estimate(0.5, 0 * luck), CANDIDATES[0]: Estimate(0.5 + lead, luck)}
    table = verdict.final_standings(finals, 100)
    assert (table[0].candidate == usual) == kept
    assert ("dinov2-small stays first" in " ".join(verdict.judge_finals(table, "ridge", 100).reasons)) == kept
