"""What fitting, training and scoring say of an encoder's features, where the images have batches or labels."""

import numpy as np
import pandas as pd

from twoviews.core.findings import CAUTION, GOOD, HARM, Check
from twoviews.deep.sheet import design_of, label_numbers, protected_groups
from twoviews.diagnosis.confounding import confounding
from twoviews.evaluate.held_out import CLASSIFIERS, Protocol, choose_protocol, commonest_hits, hits
from twoviews.evaluate.mixing import mixing

BATCHES = "Batches"  # the report's section
_ERRORS = 2  # standard errors that make a difference clear
_MIXED = 0.5  # of the neighbours that are due from other batches
_LEAST_ITEMS, _MOST_LABELS, _MOST_CLASSES = 20, 2000, 200  # with which a fit tests itself
_RETRIEVAL = "Each label is one item, so this scores finding an item's other images, and says nothing of new items."
_NAMES = {"linear": "a linear probe", "knn": "nearest neighbours"}

Hits = dict[str, np.ndarray]  # for each classifier, whether it gets each image right


def confounding_checks(described: pd.DataFrame, label: str | None) -> list[Check]:
    """One for the label and one for each protected column, if it goes with the batches."""
    design = design_of(described)
    if not design.finest.any():
        return []
    columns = {label or "the label": described["label"].to_numpy()} | design.protected
    checks = []
    for name, values in columns.items():
        known = pd.notna(values) & (pd.Series(values) != "").to_numpy()
        checks.append(confounding(values[known], design.finest[known], name))
    return [check for check in checks if check]


def mixing_check(described: pd.DataFrame, features: np.ndarray, plain: np.ndarray | None = None) -> Check | None:
    """Whether the batches mix in `features`. `plain` are those of the same images without hardening."""
    design = design_of(described)
    groups = protected_groups(design)
    if not (ours := mixing(features, design.finest, groups)):
        return None
    figures = f"{ours.found:.0%} of an image's neighbours are from another batch, where {ours.due:.0%} are due"
    before = plain is not None and mixing(plain, design.finest, groups)
    more = f"The plain features have {before.found:.0%}. " if before else ""
    share = ours.found / ours.due
    if share >= _MIXED:
        return Check("mixing", GOOD, f"The batches mix: {figures}.", more.strip(), share, BATCHES)
    more += "Maps and searches will group images by batch, and a classifier needs labels from each batch that it meets."
    return Check("mixing", CAUTION, f"The batches are still apart: {figures}.", more, share, BATCHES)


def accuracy_check(protocol: Protocol, ours: Hits, guessing: np.ndarray, noise: str | None = None) -> Check:
    """Whether the better classifier clearly beats always guessing the commonest class."""
    linear, knn = (protocol.mean(ours[name]) for name in CLASSIFIERS)
    lead = ours["linear" if linear >= knn else "knn"] - guessing
    under = f"under {noise}, " if noise else ""
    figures = (
        f"{under}a linear probe gets {linear:.0%} right and nearest neighbours {knn:.0%}, where always guessing the "
        f"commonest class gets {protocol.mean(guessing):.0%}"
    )
    held_out, section = protocol.batch is not None, BATCHES if protocol.batch is not None else None
    if protocol.mean(lead) > _ERRORS * protocol.error(lead):
        where = "In a batch that it never saw" if held_out else "On images that it never saw"
        more = _RETRIEVAL if protocol.retrieval else ""
        return Check("accuracy", GOOD, f"{where}, {figures}.", more, max(linear, knn), section)
    if not held_out:
        sentence = f"The features do not clearly predict the labels: {figures}."
        return Check("accuracy", CAUTION, sentence, "", max(linear, knn))
    sentence = f"A classifier does not clearly carry over to a new batch: there, {figures}."
    return Check("accuracy", CAUTION, sentence, "Label some images of each new batch.", max(linear, knn), section)


def plain_check(protocol: Protocol, ours: Hits, plain: Hits) -> Check:
    """Whether hardening clearly lost accuracy, by either classifier."""
    gains = {name: ours[name] - plain[name] for name in CLASSIFIERS}
    figures = ", and ".join(
        f"from {protocol.mean(plain[name]):.0%} to {protocol.mean(ours[name]):.0%} for {_NAMES[name]}"
        for name in CLASSIFIERS
    )
    least = min(protocol.mean(gain) for gain in gains.values())
    section = BATCHES if protocol.batch is not None else None
    if any(protocol.mean(gain) < -max(0.01, _ERRORS * protocol.error(gain)) for gain in gains.values()):
        sentence = f"These features predict the labels worse than the network's plain ones: accuracy goes {figures}."
        remedy = "The report has code for the plain features, and -k all comes closest to them."
        status = HARM if all(protocol.mean(gain) < 0 for gain in gains.values()) else CAUTION
        return Check("plain", status, sentence, remedy, least, section)
    return Check("plain", GOOD, f"Beside the network's plain features, accuracy goes {figures}.", "", least, section)


def held_out_checks(described: pd.DataFrame, features: np.ndarray, plain: np.ndarray) -> list[Check]:
    """If the images have labels and batches: how a classifier does in a new batch, beside one on `plain` features."""
    labelled = np.flatnonzero(described["label"] != "")
    rows = np.sort(np.random.default_rng(0).permutation(labelled)[:_MOST_LABELS])
    design, (labels, classes) = design_of(described.iloc[rows]), label_numbers(described.iloc[rows])
    if not 1 < len(classes) <= _MOST_CLASSES or design.items.max() + 1 < _LEAST_ITEMS or not design.finest.any():
        return []
    protocol = choose_protocol(design, labels)
    if protocol.batch is None:
        return []
    ours, theirs = (hits(protocol, labels, each[rows], each[rows])[0] for each in (features, plain))
    return [accuracy_check(protocol, ours, commonest_hits(protocol, labels)), plain_check(protocol, ours, theirs)]
