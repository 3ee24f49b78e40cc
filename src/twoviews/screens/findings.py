"""The checks of a screen, as the summary holds them and as the verdict says them."""

from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import listing
from twoviews.core.findings import CAUTION, GOOD, HARM, Check
from twoviews.screens.experiment import CONTROLS, PLATES, REPLICATES, Experiment
from twoviews.screens.precision import average_precision, ranked_rows, similarities
from twoviews.screens.weighing import Weights

SECTION = "Replicates and controls"
WORTH = 0.05  # of mean average precision
SHIFTED = 0.7  # the chance that a treated well lies beyond a control
WELL = r"[A-Za-z]{1,2}\d{1,2}"
NAMES = {
    REPLICATES: "the replicates",
    CONTROLS: "the controls",
    PLATES: "the batches (by their controls)",
    "batch": "the batches",
    "order": "the run order",
    "background": "the background",
}


def precision(Z: np.ndarray, whole: np.ndarray, experiment: Experiment) -> dict[str, float]:
    """The mean average precision of held-out coordinates, of all whitened features, of z-scores and by chance."""
    X, everything = experiment.X, np.ones(len(Z), bool)
    spread = X.std(axis=0)
    z_scores = (X - X.mean(axis=0)) / np.where(spread > 0, spread, 1)
    ours, plain = (average_precision(each, experiment, everything) for each in (Z, z_scores))
    with_all = ours if whole is Z else average_precision(whole, experiment, everything)
    means = {"model": ours.mean(), "all": with_all.mean(), "z-scores": plain.mean(), "error": (ours - plain).sem()}
    by_chance = average_precision(whole[_shuffled_within_batches(experiment)], experiment, everything)
    means |= {"chance": by_chance.mean(), "chance error": (with_all - by_chance).sem()}
    return {name: float(value) for name, value in means.items()}


def _shuffled_within_batches(experiment: Experiment) -> np.ndarray:
    """Positions that give each treated row the values of another in its batch. The controls stay."""
    positions = np.arange(len(experiment.X))
    treated = positions[~experiment.control]
    rng = np.random.default_rng(0)
    for own in pd.Series(treated).groupby(experiment.batch[treated]).indices.values():
        positions[treated[own]] = rng.permutation(treated[own])
    return positions


def wells_of(sheet: pd.DataFrame) -> pd.Series | None:
    """The first column whose name holds "well" and whose values look like B07, if there is one."""
    for name, column in sheet.items():
        if "well" in str(name).lower() and column.astype(str).str.fullmatch(WELL).all():
            return column.astype(str).str.upper().str.replace(r"(?<=[A-Z])0", "", regex=True)
    return None


def position_effect(Z: np.ndarray, experiment: Experiment, wells: pd.Series) -> dict[str, float] | None:
    """How much more alike two rows are than any two, for sharing a well and for sharing a treatment."""
    chosen = ranked_rows(experiment, np.ones(len(Z), bool))
    similarity = similarities(Z, experiment, chosen)
    item, well = experiment.item[chosen], pd.factorize(wells)[0][chosen]
    same_item, same_well = item[:, None] == item, well[:, None] == well
    twins, neighbours = same_item & ~np.eye(len(item), dtype=bool), same_well & ~same_item
    if neighbours.sum() < 100 or not twins.any() or (same_item | same_well).all():
        return None
    usual = similarity[~same_item & ~same_well].mean()
    position = similarity[neighbours].mean() - usual
    treatment = similarity[twins].mean() - usual - position * same_well[twins].mean()
    return {"position": float(position / similarity.std()), "treatment": float(treatment / similarity.std())}


def checks(found: dict[str, Any], k: int) -> list[Check]:
    """`found` is the summary's "screen". k is 0 where every feature is kept."""
    result = []
    if scores := found.get("precision"):
        result.append(_precision(scores, k))
    if (effect := found.get("position")) and effect["position"] > max(effect["treatment"], 0.1):
        sentence = "Wells resemble their position on the plate more than their treatment."
        more = "Replicates that share a well agree for that reason alone. Vary the layout between plates."
        result.append(Check("position", CAUTION, sentence, more, effect["position"], SECTION))
    if (shift := found.get("common shift", 0.5)) > SHIFTED:
        sentence = "The controls' place on the plates may make inert treatments look active."
        more = (
            "All controls lie on the edge, or in columns or rows of their own, and the treatments as a whole differ "
            "from them in one direction. Compare a treatment with the other treatments too, or scatter the controls."
        )
        result.append(Check("layout", CAUTION, sentence, more, shift, SECTION))
    if unlevelled := found.get("unlevelled"):
        sentence = f"No controls lie in {unlevelled} of the batches, so only the others are levelled."
        more = "The wells of a batch without controls keep its offset, and may look active for that reason."
        result.append(Check("unlevelled", CAUTION, sentence, more, unlevelled, SECTION))
    return result


def _precision(scores: dict[str, float], k: int) -> Check:
    ours, plain = scores["model"], scores["z-scores"]
    evidence = (
        f"Held-out replicates find each other with a mean average precision of {ours:.2f}, against {plain:.2f} for "
        "plain z-scores."
    )
    if scores["all"] < scores["chance"] + 2 * scores["chance error"]:
        sentence = "Replicates find each other no better than rows that only share their batches."
        more = (
            f"Their mean average precision is {scores['all']:.2f}, and {scores['chance']:.2f} once they are shuffled. "
            "Few treatments have an effect, or the ids do not belong to these rows."
        )
        return Check("precision", CAUTION, sentence, more, ours, SECTION)
    worse = ours < plain - max(WORTH, 2 * scores["error"])
    if scores["all"] > ours + WORTH:
        sentence = f"With k = {k}, the coordinates hold too little of the repeatable signal, so use -k all."
        more = f"{evidence} With every feature it is {scores['all']:.2f}."
        return Check("precision", CAUTION, sentence, more, ours, SECTION)
    if worse:
        return Check("precision", HARM, "Replicates agree less here than in plain z-scores.", evidence, ours, SECTION)
    return Check("precision", GOOD, evidence, figure=ours, section=SECTION)


def weights_check(weights: Weights) -> Check:
    """Says which sources counted."""
    sources = dict(weights.sources or ())
    used = [f"{NAMES.get(name, name)} × {weight:g}" for name, weight in sources.items() if weight]
    dropped = [NAMES.get(name, name) for name, weight in sources.items() if not weight]
    more = [f"{weights.levelling:.0%} of each batch's controls' offset comes off first."] if weights.levelling else []
    if dropped:
        more.append(f"These did not help held-out replicates, and are left out of it: {listing(dropped)}.")
    return Check("sources", GOOD, f"The nuisance is {' + '.join(used)}.", " ".join(more), section=SECTION)
