"""How good each feature and each injection is, and what the variance goes with."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from twoviews.correction.arrays import (
    by_blocks,
    f_test,
    mean_of,
    medians,
    middle,
    ratio,
    spread_within,
    squares,
    within,
)
from twoviews.correction.checks import precision
from twoviews.correction.confounding import References
from twoviews.design import Design
from twoviews.design.coding import codes, indicators

_MOST_BATCH_R2 = 0.1
_SUSPECT = 6.0  # robust standard deviations
FAILED_QC = "a failed QC, left out of the fit"
EMPTY = "nearly empty, left out of the fit"


@dataclass(frozen=True)
class Limits:
    """What a reliable feature keeps within."""

    max_rsd: float = 0.3
    max_d_ratio: float = 0.5
    max_missing: float = 0.5
    min_blank_ratio: float = 3.0


def feature_quality(X: np.ndarray, Y: np.ndarray, design: Design, raw: bool, limits: Limits = Limits()) -> pd.DataFrame:
    """One row for each feature, before (X) and after (Y). Replicates stand in where there are under three QCs.

    Logarithms are taken to be to base 2.
    """
    study = design.study
    batch = codes(design.finest[study])
    same = design.qc if design.qc.sum() > 2 else design.repeats >= 0
    material = codes(design.material[same])
    unknown = np.full(X.shape[1], np.nan)

    def technical(table: np.ndarray, relative: bool) -> np.ndarray:
        return by_blocks(partial(precision, item=material, raw=relative), table, same) if same.any() else unknown

    def between_batches(table: np.ndarray) -> np.ndarray:
        test = partial(_between, group=batch, given=design.protected_columns[study])
        return by_blocks(test, table, study) if design.terms else np.array([unknown, unknown])

    seen = by_blocks(lambda values: indicators(batch).T @ ~np.isnan(values), X, study)
    detected = seen.sum(axis=0) / study.sum()
    spread = by_blocks(spread_within, Y, study)
    varies = spread > 1e-12
    technical_spread = technical(Y, relative=False)
    rsd = technical(Y, relative=True) if raw else np.sqrt(np.expm1(np.minimum(np.log(2) * technical_spread, 10) ** 2))
    batch_r2, batch_p = between_batches(Y)
    frame = pd.DataFrame(
        {
            "missing": 1 - detected,
            "detection_rate": detected,
            "blank_ratio": unknown if design.blank is None else _blank_ratios(X, study, design.blank),
            "qc_spread_before": technical(X, raw),
            "qc_spread_after": rsd if raw else technical_spread,
            "d_ratio": ratio(technical_spread, spread, np.nan),
            "batch_r2_before": between_batches(X)[0],
            "batch_r2_after": batch_r2,
        }
    )
    frame.loc[~varies, ["d_ratio", "batch_r2_before", "batch_r2_after"]] = np.nan  # ratios of round-off
    # Where references anchor the batches, what still differs between them is the samples' own.
    batches_differ = (
        (frame["batch_r2_after"] > _MOST_BATCH_R2) & (batch_p < 0.001) & (not References.of(design).batches)
    )
    faults = {
        f"under {limits.min_blank_ratio:g} times the blanks": frame["blank_ratio"] < limits.min_blank_ratio,
        f"QC spread over {limits.max_rsd:.0%}": rsd > limits.max_rsd,
        f"D-ratio over {limits.max_d_ratio:g}": frame["d_ratio"] > limits.max_d_ratio,
        "batches still differ": batches_differ,
        f"over {limits.max_missing:.0%} missing": frame["missing"] > limits.max_missing + 1e-12,
        "absent from a batch": (seen[np.bincount(batch) >= 5] == 0).any(axis=0),
        "does not vary": ~varies,
    }
    names = np.array(list(faults))
    flags = np.array(list(faults.values())).T
    return frame.assign(unreliable=flags.any(axis=1), reason=["; ".join(names[row]) for row in flags])


def _blank_ratios(X: np.ndarray, study: np.ndarray, blank: np.ndarray) -> np.ndarray:
    """The samples' median intensity over the blanks' mean, in which a non-detect counts as 0."""
    samples = by_blocks(lambda values: medians(values.T), X, study)
    blanks = np.nan_to_num(np.exp2((X[blank] - samples).clip(max=500))).mean(axis=0)
    return np.where(np.isnan(samples), np.nan, ratio(1, blanks, np.inf))


def _between(Y: np.ndarray, group: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The partial R² of the groups after the columns `given`, and its p-value."""

    def left(level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        deviations, freedom = within(Y, level)
        if given.size:
            share_seen = np.count_nonzero(~np.isnan(Y), axis=0).clip(1) / len(Y)
            slopes = np.linalg.pinv(within(given, level)[0].round(12)) @ deviations / share_seen
            deviations = within(Y - given @ slopes, level)[0]
        return squares(deviations), freedom

    total, _ = left(np.zeros(len(Y), int))
    rest, freedom = left(group)
    explained = (total - rest).clip(0)
    terms = max(len(np.unique(group)) - 1, 1)
    return np.array([ratio(explained, total, np.nan), f_test(explained, terms, rest, freedom - given.shape[1])])


def explained(Y: np.ndarray, group: np.ndarray) -> float:
    """The share of the average feature's variance that lies between groups, less what chance would give."""
    shares = 1 - ratio(spread_within(Y, codes(group)), spread_within(Y), np.nan) ** 2
    return max(float(np.nanmean(shares)), 0.0) if np.isfinite(shares).any() else 0.0


def suspects(X: np.ndarray, Y: np.ndarray, design: Design, failed: np.ndarray, empty: np.ndarray) -> pd.DataFrame:
    """For each row: its level and its distance from rows of its kind after the correction, and why it is suspect.

    `failed` QCs and `empty` injections were left out of the fit. Blanks and excluded rows are not judged.
    """
    samples = design.study if design.validation is None else design.study | design.validation
    measures = pd.DataFrame(np.nan, range(len(Y)), ["level", "distance", "missing"])
    reasons = np.full(len(Y), "", object)
    for kind, peers in ((design.qc | failed, design.qc), (samples | empty, design.study)):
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
    reasons[failed] = FAILED_QC
    reasons[empty] = EMPTY
    return measures.assign(reason=reasons)


def _unusual(values: np.ndarray, least_spread: float) -> np.ndarray:
    excess = values - middle(values)
    return excess > _SUSPECT * max(1.4826 * middle(np.abs(excess)), least_spread)
