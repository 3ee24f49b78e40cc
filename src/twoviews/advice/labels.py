"""The labelled images that rank the candidates, and the batches that must not stand in for their classes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from twoviews.advice import scores, verdict
from twoviews.core.errors import InputError, listing
from twoviews.core.findings import GOOD
from twoviews.deep.checks import accuracy_check
from twoviews.deep.sheet import design_of, label_numbers
from twoviews.design import STUDY, Design
from twoviews.design.confounding import PARTLY, share_explained
from twoviews.evaluate.held_out import choose_protocol, commonest_hits, hits


@dataclass(frozen=True)
class Labels:
    rows: np.ndarray  # in a random order. There are none if they could not rank anything
    classes: np.ndarray  # of those rows
    batches: np.ndarray | None  # likewise, if they are of several
    census: str  # so that a folder which is no class, such as one of dark frames, is noticed
    confounding: str | None = None  # says that the batches tell much of the label

    def __len__(self) -> int:
        return len(self.rows)

    def scores(self, coordinates: np.ndarray) -> dict[str, scores.Estimate]:
        """Of a candidate, from the coordinates of the first rows: as many as it gives."""
        some = slice(len(coordinates))
        found = scores.label_scores(coordinates, self.classes[some])
        if self.batches is not None:
            found[scores.WITH_BATCHES] = scores.across_batches(coordinates, self.classes[some], self.batches[some])
        return found

    def carry_over(self, coordinates: np.ndarray) -> bool:
        """Whether a classifier on these, in a batch that it never saw, clearly beats guessing the commonest class."""
        if self.batches is None:
            return True
        classes, batches = self.classes[: len(coordinates)], self.batches[: len(coordinates)]
        protocol = choose_protocol(Design(np.full(len(classes), STUDY), {"batch": batches}), classes)
        (right,) = hits(protocol, classes, coordinates, coordinates)
        return accuracy_check(protocol, right, commonest_hits(protocol, classes)).status == GOOD


def one_of_each_item(described: pd.DataFrame, most: int, seed: int) -> np.ndarray:
    """Labelled images in a random order. Each item gives one, or its replicates would give its label away."""
    rows = np.random.default_rng([seed, 1]).permutation(np.flatnonzero(described["label"] != ""))
    return rows[np.sort(np.unique(design_of(described).items[rows], return_index=True)[1])][:most]


def choose_labels(described: pd.DataFrame, most: int, seed: int, asked: bool) -> Labels:
    """Labels that were `asked` for are refused if they are too few."""
    rows, (numbers, names) = one_of_each_item(described, most, seed), label_numbers(described)
    classes = numbers[rows]
    counts = [f"{names[label]} ({count:,})" for label, count in Counter(classes).most_common()]
    census = f"Labelled items by class: {listing(counts, 12) if counts else 'none'}."
    if not _enough(classes, rows):
        if asked and most:
            found = f"{len(rows):,} labelled items in {len(counts):,} classes"
            raise InputError(f"--label gives {found}, which cannot rank the candidates. {verdict.ASK_FOR_LABELS}")
        return Labels(rows[:0], classes[:0], None, census)
    batches = pd.factorize(design_of(described).finest[rows])[0]
    if not batches.any():
        return Labels(rows, classes, None, census)

    share = share_explained([f"class {each}" for each in classes], batches)
    said = f"The batches explain {share:.0%} of the labels, and taking them out could take out the classes too."
    if not _enough(classes, batches):
        said += " No score can tell the two apart: label images of each class in several batches."
        return Labels(rows[:0], classes[:0], None, census, said)
    return Labels(rows, classes, batches, census, said if share >= PARTLY else None)


def _enough(classes: np.ndarray, groups: np.ndarray) -> bool:
    """A class can be predicted only if it occurs in two groups."""
    shared = classes[pd.Series(groups).groupby(classes).transform("nunique").to_numpy() > 1]
    return len(set(shared)) > 1 and len(shared) >= verdict.LEAST_LABELS
