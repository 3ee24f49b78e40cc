"""What a comparison found, and what it cannot know, in sentences."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from twoviews.comparison.hypothesis import OVERALL, Hypothesis
from twoviews.comparison.made_up import TOO_MANY
from twoviews.comparison.pipeline import Comparison
from twoviews.comparison.regression import Regression
from twoviews.comparison.results import ABSENT
from twoviews.comparison.spread import Spread
from twoviews.comparison.statistics import RATE
from twoviews.core.errors import listing
from twoviews.core.findings import CAUTION, GOOD, HARM, Check
from twoviews.correction.rows import Survey
from twoviews.design import Confounding

SELF_TEST = "Can the p-values be trusted?"  # the titles of the report's sections
METHOD = "What was done"
_FAR_TOO_MANY = 0.15  # p-values under 0.05, in made-up groups
_COSTLY = 0.75  # of the information
_FEWEST_HITS = 10
_TYPICAL_SHIFT = 0.5  # of the median feature, which is about one standard error
_MOST_LEVERAGE, _FEWEST_FOR_LEVERAGE = 0.7, 6  # a share of the quantity's variance, and a count of samples


def hits_check(results: pd.DataFrame, hypothesis: Hypothesis, lost: float, nuisance: str) -> Check:
    """The verdict, unless something is wrong. `nuisance` names what the model holds, such as "batches and drift"."""
    rows = results[results["contrast"] == hypothesis.headline]
    hits = rows[rows["q"] < RATE]
    tested = rows["p"].notna().sum()
    singular = "s" * (len(hits) < 2)
    if hypothesis.is_quantity:
        claim = f"change{singular} with {hypothesis.name}"
    elif hypothesis.headline == OVERALL:
        claim = f"differ{singular} among the {len(hypothesis.groups)} groups"
    else:
        claim = f"differ{singular} between {hypothesis.groups[1]} and {hypothesis.reference}"
    count = f"{len(hits):,}" if len(hits) else "None"
    sentence = f"{count} of {tested:,} features {claim}, at a false discovery rate of {RATE:.0%}"
    sentence += f"; {nuisance} cost {lost:.0%} of the information." if nuisance else "."

    more = ""
    if hypothesis.headline == OVERALL:
        counts = (results["q"] < RATE).groupby(results["contrast"]).sum()
        each = [
            f"{counts[name]:,} in {group}"
            for name, group in zip(hypothesis.contrasts, hypothesis.groups[1:], strict=True)
        ]
        more = f"Against {hypothesis.reference}: {listing(each)}."
    elif len(hits):
        up, down = (hits["effect"] > 0).sum(), (hits["effect"] < 0).sum()
        more = f"Rising: {up:,}." if hypothesis.is_quantity else f"Higher in {hypothesis.groups[1]}: {up:,}."
        more += f" {'Falling' if hypothesis.is_quantity else 'Lower'}: {down:,}."
    if marked := hits["unreliable"].sum():
        more += f" Marked as unreliable: {marked:,} of the {len(hits):,}."
    return Check("hits", GOOD, sentence, more, len(hits))


def made_up_check(comparison: Comparison) -> Check:
    """Without a run order, the made-up groups follow the file's. That may be sorted by anything, so it says less."""
    made_up, inflation = comparison.made_up, comparison.inflation
    by_file = comparison.model.design.order is None
    if made_up is None:
        sentence = "The design leaves no room to try the test on made-up groups."
        return Check("made-up groups", GOOD, sentence, section=SELF_TEST)
    rounds, hits = len(made_up.p), made_up.false_hits
    share = float(made_up.small_p.mean())
    least = made_up.least_small_p
    status = HARM if least > _FAR_TOO_MANY else CAUTION if least > TOO_MANY else GOOD
    if by_file:
        status = CAUTION if status == HARM else GOOD
    kind = "as unbalanced as yours" if made_up.unbalanced else "shuffled at random"
    evidence = (
        f"In {rounds} sets of made-up groups, {kind}, {share:.1%} of p-values were under 0.05. Of those sets, "
        f"{np.count_nonzero(hits)} had false hits" + f", {hits.sum():,} in all" * bool(hits.any()) + "."
    )
    if status == GOOD:
        return Check("made-up groups", status, evidence, figure=share, section=SELF_TEST)
    sentence = "The p-values are too small: groups that were made up differ too."
    if by_file:
        sentence = "The hits may be false: neighbouring rows of the file are alike, and made-up groups differ too."
    elif inflation > 1:
        sentence = f"Groups that were made up differed too, so every error was widened by {inflation**0.5 - 1:.0%}."
    remedy = (
        "Samples may share something that no option names: see --batch-key, --order, --replicates and --covariates."
    )
    return Check("made-up groups", status, sentence, f"{evidence} {remedy}", share, SELF_TEST)


def design_check(confounding: Confounding, lost: float, nuisance: str) -> Check | None:
    """If the groups go with the batches or the run so far that it matters."""
    name = confounding.column
    if confounding.lost_in_batches or confounding.lost_in_run:
        cause = "fills whole batches" if confounding.lost_in_batches else "follows the run order"
        sentence = f"{name} {cause}, so the result rests on the QCs alone."
        more = f"It holds only if they follow the {nuisance} as the samples do."
        return Check("design", CAUTION, sentence, more, lost)
    if lost > _COSTLY:
        sentence = f"{name} goes so far with the {nuisance} that they cost {lost:.0%} of the information."
        more = "The tests allow for that, but miss all but large effects. Randomise the next run."
        return Check("design", CAUTION, sentence, more, lost)
    return None


def level_check(results: pd.DataFrame, hypothesis: Hypothesis, normalized: bool) -> Check | None:
    """If even the typical feature moves, as it does when the groups differ in amount or a normalization is misled."""
    wheres = [f"in {group}" for group in hypothesis.groups[1:]] or [f"at higher {hypothesis.name}"]
    for contrast, where in zip(hypothesis.contrasts, wheres, strict=True):
        rows = results[results["contrast"] == contrast].dropna(subset="p")
        if (rows["q"] < RATE).sum() < _FEWEST_HITS:
            continue
        shift = (rows["effect"] / (rows["high"] - rows["effect"])).median()  # in margins of the 95% interval
        if abs(shift) > _TYPICAL_SHIFT and not normalized:
            way = "higher" if shift > 0 else "lower"
            sentence = f"Most features are {way} {where}, as if those samples differed in amount."
            more = "Unless you expect that, even them out with --normalize pqn, or with an internal standard."
            return Check("level", CAUTION, sentence, more, float(shift))
        if normalized and (share := (rows["q"] < RATE).mean()) > 0.5:
            sentence = f"Most features differ {where}, and a normalization by the features assumes that most do not."
            return Check("level", CAUTION, sentence, "Give --normalize an internal standard or a column.", float(share))
    return None


def odd_sample_check(spread: Spread, names: Sequence[str]) -> Check | None:
    """`names` has one for each row."""
    if spread.odd_row is None:
        return None
    sentence = f"One sample, {names[spread.odd_row]}, holds {spread.odd_share:.0%} of the noise, and may hide effects."
    return Check("odd sample", CAUTION, sentence, "If it failed, leave it out with --exclude.", spread.odd_share)


def spread_check(spread: Spread) -> Check | None:
    """If a small group varies so much more than the rest that one variance for all would understate its error."""
    if spread.widest is None:
        return None
    factor = float(spread.factors.max())
    sentence = f"{spread.widest} varies more than the other samples, so errors were widened by {factor**0.5 - 1:.0%}."
    more = "That suits the average feature. A hit in which that group scatters most may still be false."
    return Check("unequal spread", CAUTION, sentence, more, factor)


def spelling_check(hypothesis: Hypothesis) -> Check | None:
    """Groups that differ only in letter case or spaces are kept apart, as the genotypes Aa and aa must be."""
    spelled = pd.Series(hypothesis.groups, dtype=str)
    alike = spelled[spelled.str.strip().str.casefold().duplicated(keep=False)]
    if alike.empty:
        return None
    sentence = f"{listing(map(repr, alike))} differ only in spelling, and were tested as different groups."
    return Check("spelling", CAUTION, sentence, f"If they are the same, mend the column {hypothesis.name}.", len(alike))


def leverage_check(regression: Regression, hypothesis: Hypothesis) -> Check | None:
    """If one sample's value of a quantity lies so far out that it sets the slope."""
    values = hypothesis.values[regression.first_row]
    if not hypothesis.is_quantity or len(values) < _FEWEST_FOR_LEVERAGE:
        return None
    squares = (values - values.mean()) ** 2
    if (share := squares.max() / squares.sum()) < _MOST_LEVERAGE:
        return None
    sentence = f"The slopes rest on one sample, whose {hypothesis.name} is {values[squares.argmax()]:g}."
    return Check("leverage", CAUTION, sentence, "Check that value, or test its logarithm.", float(share))


def neighbours_check(survey: Survey) -> Check | None:
    """If rows were found to be replicates that no option names."""
    found = int(np.count_nonzero((survey.item >= 0) & (survey.design.repeats < 0)))
    if not found:
        return None
    sentence = f"{found:,} rows are so like their neighbours that they count as replicates, and not as samples."
    return Check("neighbours", GOOD, sentence, "If they are, name their sample with --replicates.", found)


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
    if whole := np.count_nonzero((seen == sizes[:, None]).any(axis=0) & lacking & (sizes.min() >= 3)):
        leading = f"The hits leave out {whole:,} features that are in every sample of one group, and {ABSENT} another."
        if not (results["q"] < RATE).any():
            return Check("absent", CAUTION, leading, more, int(lacking.sum()))
    return Check("absent", GOOD, sentence, more, int(lacking.sum()))


def samples_check(comparison: Comparison, hypothesis: Hypothesis, sizes: np.ndarray) -> Check:
    """How many samples there are, and how many rows they were made of."""
    each = [f"{size:,} {group}" for size, group in zip(sizes, hypothesis.groups, strict=False)]
    sentence = f"The test rests on {sizes.sum():,} samples" + (f" ({listing(each)})" if each else "")
    if hypothesis.subjects is not None:
        sentence += f", compared within {comparison.regression.subject.max() + 1:,} subjects"
    rows = int(hypothesis.rows.sum())
    more = f"Replicates, in {rows:,} rows in all, do not count as samples." if rows > sizes.sum() else ""
    if sizes.min() == 1 and hypothesis.groups:
        alone = hypothesis.groups[sizes.argmin()]
        warning = f"{alone} has one sample, so what differs in it may be that sample's own."
        return Check("samples", CAUTION, warning, f"{sentence}. {more}".strip(), int(sizes.sum()))
    return Check("samples", GOOD, f"{sentence}.", more, int(sizes.sum()), METHOD)
