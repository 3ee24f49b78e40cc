"""Everything that is measured on a corrected table, and what that comes to in the user's words."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import listing
from twoviews.core.findings import CAUTION, GOOD, HARM, Check, Findings
from twoviews.correction.arrays import middle
from twoviews.correction.checks import Gain, Planted
from twoviews.correction.confounding import References, Tied
from twoviews.correction.quality import EMPTY, FAILED_QC
from twoviews.design import Confounding, Design
from twoviews.design.confounding import PARTLY

SHARED_NOISE = "noise that the features share"
# The titles of the report's sections.
GAINED = "What was gained"
SURVIVES = "Do real effects survive?"
VARIANCE = "What the variance goes with"
SUSPECTS = "Suspect injections"
DONE = "What was done"

_WORSE, _BETTER = 1.05, 0.95  # ratios of the spreads
_LEAST_RECOVERED = 0.9  # of an effect in random samples
_MOST_DOUBT = 0.1  # of that share, which is put down to the luck of the halves
_MOST_SPREAD_HITS = 1.5  # times the false hits of chance, and one
_LOST = {HARM: 0.4, CAUTION: 0.6}  # if less comes back of an effect that goes with the batches or the run
_FLOORS_BY_BATCH = 0.1
_NAME_THE_GROUPS = "Only what --protect names is safe, so name every column that you will compare."


@dataclass
class View:
    """The logarithms of some features, for figures."""

    before: np.ndarray
    after: np.ndarray
    features: pd.DataFrame
    design: Design
    rows: pd.DataFrame  # from `suspects`, with each sample's name
    order_name: str | None


@dataclass
class Measurements:
    raw: bool
    changed: bool
    sought: list[str]  # the kinds of nuisance that the options let it look for
    settings: dict[str, Any]  # what was chosen from the data
    features: pd.DataFrame  # from `feature_quality`
    references: References
    confounding: list[Confounding]  # of the protected columns
    tied: list[Tied]
    variance: list[dict[str, Any]]  # for each column of the sheet
    suspects: list[dict[str, Any]]
    gains: list[Gain] | None  # None if the checks were not run
    planted: Planted | None
    floors_by_batch: float  # the share of the variance in which cells hold a floor that the batches explain

    def to_dict(self) -> dict[str, Any]:
        numbers = self.features.select_dtypes(float)
        return {
            "gains": [asdict(gain) for gain in self.gains or ()],
            "planted": self.planted and asdict(self.planted),
            "confounding": [asdict(each) for each in self.confounding],
            "medians": {name: middle(column.to_numpy()) for name, column in numbers.items()},
            "unreliable_features": self.features["unreliable"].sum(),
            "variance_explained": self.variance,
            "suspects": self.suspects,
        }

    def spread(self, value: float) -> str:
        return f"{value:.1%}" if self.raw else f"{value:.3g}"


def findings_of(measured: Measurements, *remarks: Check | None) -> Findings:
    """The checks in the order of their interest. `remarks` are the job's own, on how the table was read."""
    findings = Findings()
    findings.add(*_precision(measured)[:1], _normalization(measured.settings))
    if measured.planted:
        findings.add(*planted_checks(measured.planted, measured.raw, measured.references, measured.tied))
    findings.add(*remarks, _reliability(measured), *_precision(measured)[1:], _unchecked(measured))
    findings.add(*map(_unnamed, measured.tied if measured.changed else ()), *map(_protected, measured.confounding))
    findings.add(_floors(measured.floors_by_batch))
    findings.add(_batches(measured), _apart(measured), _neighbours(measured.settings), _suspects(measured.suspects))
    return findings


def is_harmful(gains: list[Gain], planted: Planted | None) -> bool:
    """Whether a correction costs precision, or distorts an effect in random samples."""
    less_precise = any(gain.after > _WORSE * gain.before for gain in gains)
    return less_precise or (planted is not None and _in_random_samples(planted, raw=False).status == HARM)


def planted_checks(test: Planted, raw: bool, references: References, tied: list[Tied]) -> list[Check]:
    """What came back of the effects that were planted by item, by batch and along the run."""
    checks = [_in_random_samples(test, raw)]
    # To lose such an effect harms where a column goes that way. Without a run order, references serve for nothing else.
    if test.by_batch is not None:
        matters = test.along_the_run is None or any(each.with_batches for each in tied)
        checks.append(_along("by batch", "in every second batch", test.by_batch, references.batches, matters))
    if test.along_the_run is not None:
        matters = any(not each.with_batches for each in tied)
        checks.append(_along("along the run", "late in each run", test.along_the_run, references.drift, matters))
    return checks


def _in_random_samples(test: Planted, raw: bool) -> Check:
    size = f"a {2**test.size:.2g}-fold rise" if raw else f"a rise of {test.size:g}"
    status = GOOD
    sentence = f"Of {size} that was planted in a random half of the samples, {test.recovered:.0%} came back."
    more = (
        f"A t test found {test.true_hits:.1f} of its {test.features} features ({test.true_hits_uncorrected:.1f} "
        f"without the correction), with {test.false_hits:.1f} false hits."
    )
    if test.recovered + min(2 * test.recovered_error, _MOST_DOUBT) < _LEAST_RECOVERED:
        status, more = HARM, _NAME_THE_GROUPS
        sentence = f"The correction shrinks real differences: only {test.recovered:.0%} of a planted effect came back."
    elif test.false_hits > _MOST_SPREAD_HITS * (1 + test.false_hits_by_chance):
        status, more = HARM, _NAME_THE_GROUPS
        sentence = (
            f"The correction spreads real differences to other features: {test.false_hits:.1f} false hits, where "
            f"chance gives {test.false_hits_by_chance:.1f}."
        )
    elif test.unluckiest > 5:
        more += (
            f" The features rise and fall together, so false hits come in bursts: {test.unlucky:.0%} of random splits "
            f"give 4 to {test.unluckiest} at once."
        )
    return Check("planted by item", status, sentence, more, test.recovered, SURVIVES)


def _along(name: str, where: str, kept: float, has_references: bool, matters: bool) -> Check:
    """Without references such an effect is the nuisance, for all that any method can tell."""
    name = f"planted {name}"
    sentence = f"Of an effect that was planted in the samples {where}, {max(kept, 0):.0%} came back."
    if kept >= _LOST[CAUTION] or not has_references:
        more = "" if has_references else "No QCs or replicates tell it from the nuisance."
        return Check(name, GOOD, sentence, more, kept, SURVIVES, detail=True)
    status = HARM if kept < _LOST[HARM] else CAUTION
    more = f"The QCs or replicates guard it poorly. {_NAME_THE_GROUPS}"
    return Check(name, status if matters else GOOD, sentence, more, kept, SURVIVES, detail=True)


def _precision(measured: Measurements) -> list[Check]:
    """The first of these is the verdict on a sound correction."""
    if not measured.changed:
        sentence = f"No {' or '.join(measured.sought)} was found, so the values come back as they were."
        more = "Batches and drift need --batch-key or --order." if measured.sought == [SHARED_NOISE] else ""
        return [Check("precision", GOOD, sentence, more)]
    if not measured.gains:
        sentence = "The table is corrected, but what it gained in precision is not known."
        return [Check("precision", GOOD, _batch_sentence(measured) or sentence)]
    return [_gain(gain, measured.spread, leading=not place) for place, gain in enumerate(measured.gains)]


def _gain(gain: Gain, spread: Callable[[float], str], leading: bool) -> Check:
    change = gain.after / gain.before
    moved = f"spread of {gain.rows:,} held-out {gain.of} went from {spread(gain.before)} to {spread(gain.after)}"
    name = "precision" if leading else f"precision of {gain.of}"
    if change > _WORSE:
        return Check(name, HARM, f"The correction made the table less precise: the {moved}.", "", change, GAINED)
    result = "is more precise" if change < _BETTER else "is about as precise as it was"
    return Check(name, GOOD, f"The table {result}: the {moved}." if leading else f"The {moved}.", "", change, GAINED)


def _normalization(settings: dict[str, Any]) -> Check:
    return Check("normalization", GOOD, f"Normalization: {settings['normalization_said']}.", section=DONE)


def _unchecked(measured: Measurements) -> Check | None:
    if measured.gains is None:
        sentence = "The checks on held-out rows and on planted effects were not run."
    elif measured.planted is None:
        sentence = "There are too few samples to plant effects and look for them."
    elif not measured.gains:
        sentence = "There are too few QCs or replicates to hold some out, so the gain in precision is not known."
    else:
        return None
    return Check("unchecked", GOOD, sentence)


def _reliability(measured: Measurements) -> Check | None:
    count, unreliable = len(measured.features), int(measured.features["unreliable"].sum())
    if not unreliable:
        return None
    sentence = f"{unreliable:,} of {count:,} features remain unreliable."
    more = "features.csv says why, and filtered.csv leaves them out."
    return Check("unreliable features", GOOD, sentence, more, unreliable, GAINED)


def _unnamed(tied: Tied) -> Check:
    sentence = f"{tied.column} goes with {tied.nuisance} ({tied.share:.0%} of its variance)."
    fate = "Only the QCs or replicates guard its effect" if tied.told_apart else "That much of its effect is lost too"
    return Check("unnamed column", CAUTION, sentence, f"{fate}. If it is biology, name it with --protect.", tied.share)


def _protected(each: Confounding) -> Check:
    share = max(each.batches, each.order or 0)
    shares = f"The batches explain {each.batches:.0%} of it"
    shares += "." if each.order is None else f", and the run order {each.order:.0%} of the rest."
    if share <= PARTLY and not each.lost_in_batches:
        return Check("protected column", GOOD, f"{each.column} is protected.", shares, share, VARIANCE, True)
    nuisance = "the batches" if each.lost_in_batches or each.batches == share else "the run order"
    sentence = f"{each.column} goes with {nuisance}, so tests on this table would give too many false hits."
    more = f"{shares} Test it with `twoviews compare TABLE --group {each.column}` and the same options."
    if each.lost_in_batches or each.lost_in_run:
        more += " Only QCs or replicates tell it from the nuisance, so any fault of theirs passes for an effect."
    return Check("protected column", CAUTION, sentence, more, share, VARIANCE)


def _floors(share: float) -> Check | None:
    """A floor stays as it is, and the other checks skip it."""
    if share <= _FLOORS_BY_BATCH:
        return None
    sentence = "The batches remain in the values that are filled with a floor, as some batches have more of them."
    more = "Leave those cells out of any test, as `twoviews compare` does on the raw table."
    return Check("floors", CAUTION, sentence, more, share)


def _batch_sentence(measured: Measurements) -> str | None:
    before, after = (middle(measured.features[f"batch_r2_{when}"].to_numpy()) for when in ("before", "after"))
    if np.isnan(before):
        return None
    return f"The batches explained {before:.1%} of the typical feature's variance, and now explain {after:.1%}."


def _batches(measured: Measurements) -> Check | None:
    sentence = _batch_sentence(measured)
    return Check("batches", GOOD, sentence, section=VARIANCE, detail=True) if sentence and measured.gains else None


def _apart(measured: Measurements) -> Check | None:
    """Where QCs and samples go their own ways, which was followed."""
    qcs, samples = measured.settings["qcs_drift_alone"], measured.settings["samples_vary_alone"]
    said = []
    if samples:
        said.append(f"in {samples:,} the samples vary where the references do not, and that stays as biology")
    if qcs:
        said.append(f"in {qcs:,} the QCs drift on their own, so the samples were followed")
    if not said:
        return None
    sentence = f"Of {len(measured.features):,} features, {'; '.join(said)}."
    few = qcs + samples <= len(measured.features) / 4
    return Check("references", GOOD, sentence, figure=qcs + samples, section=DONE, detail=few)


def _neighbours(settings: dict[str, Any]) -> Check | None:
    if not (count := settings["unnamed_replicates"]):
        return None
    sentence = f"{count:,} injections repeat a neighbour's sample, and were taken for replicates and not for drift."
    return Check("neighbours", GOOD, sentence, "--replicates names them.", count, DONE)


def _suspects(suspects: list[dict[str, Any]]) -> Check | None:
    if not suspects:
        return None
    names = listing((each["sample"] for each in suspects), 4)
    sentence = f"Suspect injections, {len(suspects):,} in all, stay in the table: {names}."
    failed = sum(each["reason"] == FAILED_QC for each in suspects)
    more = f"Failed QCs, {failed:,} of them, had no say in the fit. " if failed else ""
    if empty := sum(each["reason"] == EMPTY for each in suspects):
        more += f"Nearly empty ones, {empty:,} of them, had no say in the fit; --background names blanks. "
    return Check("suspects", GOOD, sentence, f"{more}--exclude leaves others out of it.", len(suspects), SUSPECTS)
