"""The report of a correction."""

import warnings
from collections.abc import Sequence
from typing import Any

from twoviews.core import findings as core
from twoviews.correction.findings import Findings, View
from twoviews.report import correct_figures as figures
from twoviews.report.page import Section, render

_MOST_LISTED = 30


def correction_report(
    title: str,
    said: core.Findings,
    findings: Findings,
    view: View,
    settings: dict[str, Any],
    repeat: Sequence[str],
) -> str:
    sections = [
        _precision(findings),
        _planted(findings),
        Section(
            "Features along the run",
            "The feature that was moved most, a typical one, and one that was moved little. Afterwards the QCs should "
            "lie level, and the samples keep their spread. Point at any dot to see which injection it is.",
            [figures.along_the_run(view, feature, findings.raw) for feature in figures.examples(view)],
        ),
        Section(
            "The map by batch",
            "Each dot is an injection, on the first two principal components. Batches should mix, and QCs huddle.",
            [figures.batch_map(view, view.before, "Before"), figures.batch_map(view, view.after, "After")],
        ),
        _variance(findings),
        _suspects(findings, view),
        _settings(settings, len(findings.features)),
        Section("Repeat this run", "From a shell, or from Python.", code=repeat),
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a script that the figures' font lacks
        return render(title, said, [section for section in sections if section])


def _precision(findings: Findings) -> Section | None:
    drawn = [figures.feature_spreads(findings)] if findings.features["qc_spread_before"].notna().any() else []
    if not (drawn or findings.gains):
        return None
    measure = "relative standard deviation" if findings.raw else "standard deviation"
    text = f"The {measure} among injections of the same material. In the figure, a feature below the line has improved."
    rows = [[gain.of, gain.rows, *map(findings.spread, (gain.before, gain.after))] for gain in findings.gains or ()]
    if rows:
        text += " The table gives the median feature, on rows that were kept out of a fit."
    return Section("What was gained", text, drawn, [["held out", "rows", "before", "after"], *rows] if rows else ())


def _planted(findings: Findings) -> Section | None:
    if (test := findings.planted) is None:
        return None
    text = (
        f"{test.features} of the features were raised in a random half of the samples, and the table was corrected "
        f"again, unaware of the halves. These are means of {test.rounds} such rounds, by Welch's t test at a false "
        "discovery rate of 5%. A sound correction returns the whole effect, and adds few false hits to chance."
    )
    rows = [
        ["share of the effect that came back", f"{test.recovered:.0%}", "100% is all of it"],
        ["planted features found", f"{test.true_hits:.1f}", f"{test.true_hits_uncorrected:.1f} without the correction"],
        ["false hits", f"{test.false_hits:.1f}", f"{test.false_hits_by_chance:.1f} by chance alone"],
    ]
    return Section("Can statistics on it be trusted?", text, table=[["", "result", "to compare"], *rows])


def _variance(findings: Findings) -> Section | None:
    text = (
        "The share of the average feature's variance that each column of the sheet explains among the study rows, less "
        "what chance would. Batches and run order should fall to nothing, and biology hold or rise."
    )
    return Section("What the variance goes with", text, [figures.variance(findings)]) if findings.variance else None


def _suspects(findings: Findings, view: View) -> Section:
    text = "How far each injection lies from others of its kind, after the correction. "
    rows = [[each["sample"], each["row"], each["reason"], f"{each['distance']:.1f}"] for each in findings.suspects]
    text += "Those listed stand out, and are still in the table." if rows else "None stands out."
    if len(rows) > _MOST_LISTED:
        text += f" summary.json lists all {len(rows):,}."
    table = [["injection", "row", "why", "distance"], *rows[:_MOST_LISTED]] if rows else ()
    return Section("Suspect injections", text, [figures.distances(view)], table)


def _settings(settings: dict[str, Any], features: int) -> Section:
    def some(count: int) -> str:
        return f"{count:,} of {features:,} features"

    within = f", within each level of {settings['drift_within']}" if settings["drift_within"] else ""
    alignment, shrinkage = settings["alignment"], settings["shrinkage"]
    rows = [
        *([f"Offsets of {name}", some(count)] for name, count in settings["batch_terms"].items()),
        ["Drift along the run", some(settings["drifting"]) + within * bool(settings["drifting"])],
        ["QCs that disagree with the study rows on the trend", some(settings["qcs_disagree"])],
        ["Replicates that disagree with them on the batches", some(settings["replicates_disagree"])],
        ["Each injection's overall level", "taken out" if settings["loading"] else "no separate step"],
        [
            "Noise that features share",
            f"taken out, at α = {alignment:.2g} and λ = {shrinkage}" if alignment else "left",
        ],
    ]
    return Section(
        "What was done", "Each step is taken only where the table shows a need.", table=[["step", ""], *rows]
    )
