"""What a comparison found, and what it cannot know, in sentences."""

import numpy as np
import pandas as pd

from twoviews.comparison.made_up import MadeUp
from twoviews.comparison.pipeline import Comparison
from twoviews.comparison.question import OVERALL, Question
from twoviews.comparison.results import ABSENT
from twoviews.comparison.statistics import RATE
from twoviews.core.errors import listing
from twoviews.core.findings import CAUTION, GOOD, HARM, Check
from twoviews.design import Confounding

SELF_TEST = "Can the p-values be trusted?"  # the titles of the report's sections
METHOD = "What was done"
_TOO_MANY, _FAR_TOO_MANY = 0.07, 0.15  # p-values under 0.05, in made-up groups
_COSTLY = 0.75  # of the information
_FEWEST_SAMPLES = 3


def hits_check(results: pd.DataFrame, question: Question, lost: float, nuisance: str) -> Check:
    """The verdict, unless something is wrong. `nuisance` names what the model holds, such as "batches and drift"."""
    rows = results[results["contrast"] == question.headline]
    hits = rows[rows["q"] < RATE]
    tested = rows["p"].notna().sum()
    if question.is_quantity:
        claim = f"{'changes' if len(hits) < 2 else 'change'} with {question.name}"
    elif question.headline == OVERALL:
        claim = f"{'differs' if len(hits) < 2 else 'differ'} among the {len(question.groups)} groups of {question.name}"
    else:
        claim = f"{'differs' if len(hits) < 2 else 'differ'} between {question.groups[1]} and {question.reference}"
    count = f"{len(hits):,}" if len(hits) else "None"
    sentence = f"{count} of {tested:,} features {claim}, at a false discovery rate of {RATE:.0%}"
    sentence += f"; {nuisance} cost {lost:.0%} of the information." if nuisance else "."

    more = ""
    if question.headline == OVERALL:
        counts = (results["q"] < RATE).groupby(results["contrast"]).sum()
        each = [
            f"{counts[name]:,} in {group}" for name, group in zip(question.contrasts, question.groups[1:], strict=True)
        ]
        more = f"Against {question.reference}: {listing(each)}."
    elif len(hits):
        up, down = (hits["effect"] > 0).sum(), (hits["effect"] < 0).sum()
        more = f"Rising: {up:,}." if question.is_quantity else f"Higher in {question.groups[1]}: {up:,}."
        more += f" {'Falling' if question.is_quantity else 'Lower'}: {down:,}."
    if marked := hits["unreliable"].sum():
        more += f" Marked as unreliable: {marked:,} of the {len(hits):,}."
    return Check("hits", GOOD, sentence, more, len(hits))


def made_up_check(made_up: MadeUp | None) -> Check:
    if made_up is None:
        sentence = "There are too few samples to try the test on made-up groups."
        return Check("made-up groups", GOOD, sentence, section=SELF_TEST)
    rounds, features = made_up.p.shape
    share = float(made_up.small_p.mean())
    surely = share - 2 * made_up.small_p.std(ddof=1) / np.sqrt(rounds)
    status = HARM if surely > _FAR_TOO_MANY else CAUTION if surely > _TOO_MANY else GOOD
    kind = "as unbalanced as yours" if made_up.unbalanced else "shuffled at random"
    evidence = (
        f"In {rounds} sets of made-up groups, {kind}, {share:.1%} of p-values were under 0.05, and the false hits "
        f"among {features:,} features averaged {made_up.false_hits.mean():.1f}."
    )
    if status == GOOD:
        return Check("made-up groups", status, evidence, figure=share, section=SELF_TEST)
    sentence = "The p-values are too small: groups that were made up differ too."
    remedy = (
        "Samples may share something that no option names: see --batch-key, --order, --replicates and --covariates."
    )
    return Check("made-up groups", status, sentence, f"{evidence} {remedy}", share, SELF_TEST)


def design_check(confounding: Confounding, lost: float, nuisance: str) -> Check | None:
    """If the groups go with the batches or the run so far that it matters."""
    name = confounding.column
    if confounding.lost_in_batches or confounding.lost_in_run:
        cause = "fills whole batches" if confounding.lost_in_batches else "follows the run order"
        sentence = f"{name} {cause}, so the result rests on the QCs and replicates alone."
        more = f"It holds only if {nuisance} move them as they move the samples."
        return Check("design", CAUTION, sentence, more, lost)
    if lost > _COSTLY:
        sentence = f"{name} goes so far with the {nuisance} that they cost {lost:.0%} of the information."
        more = "The tests allow for that, but miss all but large effects. Randomise the next run."
        return Check("design", CAUTION, sentence, more, lost)
    return None


def absent_check(results: pd.DataFrame, seen: np.ndarray, sizes: np.ndarray) -> Check | None:
    """`seen` is groups × features, and `sizes` counts each group's samples."""
    lacking = (seen == 0).any(axis=0) & (seen > 0).any(axis=0)
    if len(seen) < 2 or not lacking.any():
        return None
    sentence = f"Features that are {ABSENT} a group, and so have no fold change in it: {lacking.sum():,}."
    fullness = (seen / sizes[:, None]).max(axis=0) * lacking
    striking = np.argsort(-fullness, kind="stable")[: np.count_nonzero(fullness > 0.5)]
    names = results["feature"].to_numpy()[striking]
    more = f"Most samples of another group have {listing(names, 6)}." if len(names) else ""
    return Check("absent", GOOD, sentence, more, int(lacking.sum()))


def samples_check(comparison: Comparison, question: Question, sizes: np.ndarray) -> Check:
    """How many samples there are, and how many rows they were made of."""
    each = [f"{size:,} {group}" for size, group in zip(sizes, question.groups, strict=False)]
    sentence = f"The test rests on {sizes.sum():,} samples" + (f" ({listing(each)})" if each else "")
    if question.subjects is not None:
        sentence += f", compared within {comparison.regression.subject.max() + 1:,} subjects"
    rows = int(question.rows.sum())
    more = f"Replicates, in {rows:,} rows in all, do not count as samples." if rows > sizes.sum() else ""
    if sizes.min() < _FEWEST_SAMPLES - 1 and question.groups:
        alone = question.groups[sizes.argmin()]
        warning = f"{alone} has one sample, so what differs in it may be that sample's own."
        return Check("samples", CAUTION, warning, f"{sentence}. {more}".strip(), int(sizes.sum()))
    return Check("samples", GOOD, f"{sentence}.", more, int(sizes.sum()), METHOD)
