"""The report of a correction."""

import warnings
from collections.abc import Sequence
from typing import Any

from twoviews.core.findings import Findings
from twoviews.correction.findings import DONE, GAINED, SURVIVES, SUSPECTS, VARIANCE, Measurements, View
from twoviews.report import correct_figures as figures
from twoviews.report.page import Section, render

_MOST_LISTED = 30


def correction_report(
    title: str,
    findings: Findings,
    measured: Measurements,
    view: View,
    repeat: Sequence[str],
) -> str:
    sections = [
        _precision(measured),
        _planted(measured),
        Section(
            "Features along the run",
            "The feature that was moved most, a typical one, and one that was moved little. Afterwards the QCs should "
            "lie level, and the samples keep their spread. Point at any dot to see which injection it is.",
            [figures.along_the_run(view, feature, measured.raw) for feature in figures.examples(view)],
        ),
        Section(
            "The map by batch",
            "Each dot is an injection, on the first two principal components. Batches should mix, and QCs huddle.",
            [figures.batch_map(view, view.before, "Before"), figures.batch_map(view, view.after, "After")],
        ),
        _variance(measured),
        _suspects(measured, view),
        _settings(measured.settings, len(measured.features)),
        Section("Repeat this run", "From a shell, or from Python.", code=repeat),
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a script that the figures' font lacks
        return render(title, findings, [section for section in sections if section])


def _precision(measured: Measurements) -> Section | None:
    drawn = [figures.feature_spreads(measured)] if measured.features["qc_spread_before"].notna().any() else []
    if not (drawn or measured.gains):
        return None
    measure = "relative standard deviation" if measured.raw else "standard deviation"
    text = f"The {measure} among injections of the same material. In the figure, a feature below the line has improved."
    rows = [[gain.of, gain.rows, *map(measured.spread, (gain.before, gain.after))] for gain in measured.gains or ()]
    if rows:
        text += " The table gives the median feature, on rows that were kept out of a fit."
    return Section(GAINED, text, drawn, [["held out", "rows", "before", "after"], *rows] if rows else ())


def _planted(measured: Measurements) -> Section | None:
    if (test := measured.planted) is None:
        return None
    text = (
        f"{test.features} of the features were raised in a random half of the samples, and the table was corrected "
        f"again, unaware of the halves. These are means of {test.rounds} such rounds, by Welch's t test at a false "
        "discovery rate of 5%. A sound correction returns the whole effect, and adds few false hits to chance. "
        "One more round planted effects that go with the batches and the run order, in the samples alone."
    )
    rows = [
        ["share of the effect that came back", f"{test.recovered:.0%}", "100% is all of it"],
        ["planted features found", f"{test.true_hits:.1f}", f"{test.true_hits_uncorrected:.1f} without the correction"],
        ["false hits", f"{test.false_hits:.1f}", f"{test.false_hits_by_chance:.1f} by chance alone"],
    ]
    along = {
        "every second batch": (test.by_batch, measured.references.batches),
        "the second half of each run": (test.along_the_run, measured.references.drift),
    }
    for where, (kept, has_references) in along.items():
        if kept is not None:
            guard = "QCs or replicates should keep it" if has_references else "nothing tells it from the nuisance"
            rows.append([f"share that came back from {where}", f"{max(kept, 0):.0%}", guard])
    return Section(SURVIVES, text, table=[["", "result", "to compare"], *rows])


def _variance(measured: Measurements) -> Section | None:
    text = (
        "The share of the average feature's variance that each column of the sheet explains among the study rows, less "
        "what chance would. Batches and run order should fall, and biology hold or rise. What the QCs do not share "
        "of a difference between batches stays."
    )
    return Section(VARIANCE, text, [figures.variance(measured)]) if measured.variance else None


def _suspects(measured: Measurements, view: View) -> Section:
    text = "How far each injection lies from others of its kind, after the correction. "
    rows = [[each["sample"], each["row"], each["reason"], f"{each['distance']:.1f}"] for each in measured.suspects]
    text += "Those listed stand out, and are still in the table." if rows else "None stands out."
    if len(rows) > _MOST_LISTED:
        text += f" summary.json lists all {len(rows):,}."
    table = [["injection", "row", "why", "distance"], *rows[:_MOST_LISTED]] if rows else ()
    return Section(SUSPECTS, text, [figures.distances(view)], table)


def _settings(settings: dict[str, Any], features: int) -> Section:
    def some(count: int) -> str:
        return f"{count:,} of {features:,} features"

    within = f", within each level of {settings['drift_within']}" if settings["drift_within"] else ""
    alignment, shrinkage = settings["alignment"], settings["shrinkage"]
    left = "left, as the check showed harm from taking it out" if settings["stepped_back"] else "left"
    rows = [
        *([f"Offsets of {name}", some(count)] for name, count in settings["batch_terms"].items()),
        ["Drift along the run", some(settings["drifting"]) + within * bool(settings["drifting"])],
        ["Samples that vary where the references do not, which stays", some(settings["samples_vary_alone"])],
        ["QCs that drift on their own, and are not followed", some(settings["qcs_drift_alone"])],
        ["Failed QCs, left out of the fit", f"{settings['failed_qcs']:,}"],
        ["Samples that bridge batches", f"{settings['bridges']:,}"],
        ["Injections that repeat a neighbour's sample, though unnamed", f"{settings['unnamed_replicates']:,}"],
        ["Normalization", settings["normalization_said"]],
        [
            "Noise that features share",
            f"taken out, at α = {alignment:.2g} and λ = {shrinkage}" if alignment else left,
        ],
    ]
    return Section(DONE, "Each step is taken only where the table shows a need.", table=[["step", ""], *rows])
