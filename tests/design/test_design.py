import numpy as np
import pandas as pd
import pytest
from scipy import stats

from twoviews.design import HELD, QC, STUDY, Design
from twoviews.design.confounding import share_explained
from twoviews.design.kinds import Kind, kind_of


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["a", "b", "7"] * 5, Kind.CLASSES),
        ([True, False] * 5, Kind.CLASSES),
        ([0.5, 1.5] * 5, Kind.CLASSES),
        ([1, 2, 4, 5, 6] * 3, Kind.CODES),
        (["1", "2", "", None, "3"] * 3, Kind.CODES),
        ([1, 2, 4, 5, 6], Kind.QUANTITY),
        ([0.1, 1, 10] * 5, Kind.QUANTITY),
        (list(range(21)) * 5, Kind.QUANTITY),
    ],
)
def test_classes_or_a_quantity(values, kind):
    assert kind_of(values) is kind


def test_folds_keep_items_and_groups_whole_and_ignore_the_order_of_rows():
    rng = np.random.default_rng(0)
    item = np.repeat([f"s{i}" for i in range(40)], 3)
    role, shuffle = np.full(120, STUDY), rng.permutation(120)
    fold = Design(role, item=item).folds(5)
    assert np.bincount(fold).tolist() == [24] * 5
    assert pd.Series(fold).groupby(item).nunique().max() == 1
    np.testing.assert_array_equal(Design(role, item=item[shuffle]).folds(5), fold[shuffle])
    assert (Design(role, item=item).folds(5, seed=1) != fold).any()

    lot = np.arange(120) // 12
    assert pd.Series(Design(role, item=item, groups=lot).folds(5)).groupby(lot).nunique().max() == 1


def test_a_rare_stratum_reaches_every_fold():
    rare = np.arange(100) % 20 == 0
    assert sorted(Design(np.full(100, STUDY)).folds(5, strata=rare.astype(int))[rare]) == [0, 1, 2, 3, 4]


def test_replicates_are_study_rows_that_share_an_id():
    role = np.array([STUDY, STUDY, STUDY, STUDY, QC, QC, HELD, STUDY])
    for item in (np.array(["b", "", "", "b", "q", "q", "a", "a"]), pd.Series([2, None, None, 2, 9, 9, 1, 1])):
        assert Design(role, item=item).material.tolist() == [0, -1, -1, 0, 1, 1, -1, -1]


def test_the_share_is_the_adjusted_r2_of_an_analysis_of_variance():
    rng = np.random.default_rng(0)
    batch = rng.integers(4, size=90)
    dose = batch + rng.normal(size=90)
    f = stats.f_oneway(*(dose[batch == each] for each in range(4))).statistic
    assert share_explained(dose, batch) == pytest.approx(1 - 89 / (3 * f + 86))
    case = dose > 1.5
    f = stats.f_oneway(*(1.0 * case[batch == each] for each in range(4))).statistic
    assert share_explained(np.where(case, "case", "control"), batch) == pytest.approx(1 - 89 / (3 * f + 86))


def test_what_is_lost_in_the_batches_or_the_run():
    batch, order = np.repeat(list("ABCD"), 40), np.arange(160.0)
    design = Design(np.full(160, STUDY), {"batch": batch}, order)
    balanced = design.confounding("x", np.tile(["a", "b"], 80))
    assert (balanced.batches, balanced.order, balanced.lost_in_batches, balanced.lost_in_run) == (0, 0, False, False)
    assert design.confounding("x", np.where(batch == "D", "c", np.tile(["a", "b"], 80))).lost_in_batches
    chain = np.array(list("abbccdde"))[np.arange(160) // 40 * 2 + np.arange(160) % 2]
    assert not design.confounding("x", chain).lost_in_batches
    assert design.confounding("x", np.where(order % 40 < 19, "a", "b")).lost_in_run
