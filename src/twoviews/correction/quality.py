"""How good each feature and each injection is, and what the variance goes with."""

from functools import partial

import numpy as np
import pandas as pd

from twoviews.correction.arrays import (
    by_blocks,
    f_test,
    filled,
    mean_of,
    medians,
    middle,
    ratio,
    spread_within,
    squares,
    within,
)
from twoviews.correction.checks import precision
from twoviews.design import Design
from twoviews.design.coding import codes, indicators

MOST_RSD, MOST_D_RATIO, MOST_BATCH_R2, MOST_MISSING = 0.3, 0.5, 0.1, 0.5
_SUSPECT = 6.0  # robust standard deviations


def feature_quality(X: np.ndarray, Y: np.ndarray, design: Design, raw: bool) -> pd.DataFrame:
    """One row for each feature, before (X) and after (Y). Replicates stand in where there are under three QCs."""
    study, batch = design.study, design.finest[design.study]
    same = design.qc if design.qc.sum() > 2 else design.repeats >= 0
    item, nothing = codes(design.material[same]), np.full(X.shape[1], np.nan)

    def technical(table: np.ndarray, relative: bool) -> np.ndarray:
        return by_blocks(partial(precision, item=item, raw=relative), table, same) if same.any() else nothing

    def between_batches(table: np.ndarray) -> np.ndarray:
        test = partial(_between, group=batch, given=design.protected_columns[study])
        return by_blocks(test, table, study) if design.terms else np.array([nothing, nothing])

    seen = by_blocks(lambda values: indicators(codes(batch)).T @ ~np.isnan(values), X, study)
    spread, after, (r2, p) = by_blocks(spread_within, Y, study), technical(Y, raw), between_batches(Y)
    frame = pd.DataFrame(
        {
            "missing": 1 - seen.sum(axis=0) / study.sum(),
            "qc_spread_before": technical(X, raw),
            "qc_spread_after": after,
            "d_ratio": ratio(technical(Y, False) if raw else after, spread, np.nan),
            "batch_r2_before": between_batches(X)[0],
            "batch_r2_after": r2,
        }
    )
    frame.loc[~(spread > 1e-12), ["d_ratio", "batch_r2_before", "batch_r2_after"]] = np.nan  # ratios of round-off
    faults = {
        f"QC spread over {MOST_RSD:.0%}": raw & (after > MOST_RSD),
        f"D-ratio over {MOST_D_RATIO}": frame["d_ratio"] > MOST_D_RATIO,
        "batches still differ": (frame["batch_r2_after"] > MOST_BATCH_R2) & (p < 0.001),
        "mostly missing": frame["missing"] > MOST_MISSING,
        "absent from a batch": (seen[np.bincount(codes(batch)) >= 5] == 0).any(axis=0),
        "does not vary": ~(spread > 1e-12),
    }
    names, flags = np.array(list(faults)), np.array(list(faults.values())).T
    return frame.assign(unreliable=flags.any(axis=1), reason=["; ".join(names[row]) for row in flags])


def _between(Y: np.ndarray, group: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The partial R² of the groups after the columns `given`, and its p-value."""

    def left(level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        deviations, freedom = within(Y, level)
        if given.size:
            slopes = (
                np.linalg.pinv(within(given, level)[0].round(12)) @ deviations * len(Y) / filled(Y)[1].sum(0).clip(1)
            )
            deviations = within(Y - given @ slopes, level)[0]
        return squares(deviations), freedom

    (total, _), (rest, freedom) = left(np.zeros(len(Y), int)), left(group)
    explained, terms = (total - rest).clip(0), max(len(np.unique(group)) - 1, 1)
    return np.array([ratio(explained, total, np.nan), f_test(explained, terms, rest, freedom - given.shape[1])])


def explained(Y: np.ndarray, group: np.ndarray) -> float:
    """The share of the average feature's variance that lies between groups, less what chance would give."""
    shares = 1 - ratio(spread_within(Y, codes(group)), spread_within(Y), np.nan) ** 2
    return max(float(np.nanmean(shares)), 0.0) if np.isfinite(shares).any() else 0.0


def suspects(X: np.ndarray, Y: np.ndarray, design: Design) -> pd.DataFrame:
    """For each row: its level and its distance from rows of its kind after the correction, and why it is suspect."""
    measures = pd.DataFrame(np.nan, range(len(Y)), ["level", "distance", "missing"])
    reasons = np.full(len(Y), "", object)
    for kind, peers in ((design.qc, design.qc), (~design.qc, design.study)):
        if peers.sum() < 5:
            continue
        deviations = Y[kind] - mean_of(Y, peers)
        size = medians(np.abs(deviations[peers[kind]]).T)
        level = medians(deviations)
        distance = medians(np.abs(deviations) * ratio(1, size, np.nan))
        missing = np.isnan(X[kind]).mean(axis=1)
        measures.loc[kind] = np.column_stack([level, distance, missing])
        tests = {
            "low throughout": _unusual(-level, 0.02),
            "high throughout": _unusual(level, 0.02),
            "unlike the others": _unusual(np.log(distance.clip(1e-9)), 0.15),
            "many values missing": _unusual(missing, 0.04),
        }
        reasons[kind] = np.select(list(tests.values()), list(tests), "")
    return measures.assign(reason=reasons)


def _unusual(values: np.ndarray, least_spread: float) -> np.ndarray:
    excess = values - middle(values)
    return excess > _SUSPECT * max(1.4826 * middle(np.abs(excess)), least_spread)
