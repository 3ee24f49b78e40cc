"""The report of a comparison."""

import warnings
from collections.abc import Sequence
from typing import Any

from twoviews.comparison.findings import METHOD, SELF_TEST
from twoviews.comparison.hypothesis import OVERALL
from twoviews.comparison.view import View
from twoviews.core.errors import listing
from twoviews.core.findings import Findings
from twoviews.report import compare_figures as figures
from twoviews.report.page import Section, render

_MOST_CONTRASTS = 8
_MOST_LISTED = 1_000


def comparison_report(
    title: str, findings: Findings, view: View, settings: dict[str, Any], repeat: Sequence[str]
) -> str:
    headline = view.results[view.results["contrast"] == view.hypothesis.headline]
    sections = [
        _volcanoes(view),
        Section(
            SELF_TEST,
            "Features that do not differ have p-values that lie level, and those that do pile up at the left. Made-up "
            "groups have no real differences, so their line should follow that of chance.",
            [figures.p_histogram(headline["p"].to_numpy(), view.made_up)],
        ),
        Section(
            "The top features",
            "On the left without batches and drift. On the right as they were measured, in the same "
            "colours. A real difference shows within the batches, and all along the run.",
            [figures.top_feature(view, place) for place in range(len(view.top))],
        ),
        _table(view),
        _method(settings),
        Section("Repeat this run", "From a shell, or from Python.", code=repeat),
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a script that the figures' font lacks
        return render(title, findings, sections)


def _effect_label(view: View) -> str:
    return "log2 fold change" if view.raw else "difference"


def _volcanoes(view: View) -> Section:
    contrasts = view.hypothesis.contrasts
    text = (
        "Each dot is a feature: point at it for its name. The coloured ones are hits, at a false discovery rate of 5%. "
        "Hollow ones are marked as unreliable."
    )
    if not view.raw:
        text += " A difference is in the table's own logarithms, and is a log2 fold change if their base is 2."
    if len(contrasts) > _MOST_CONTRASTS:
        text += f" These are the first {_MOST_CONTRASTS} of {len(contrasts)} contrasts."
    results = view.results
    drawn = [
        figures.volcano(results[results["contrast"] == contrast], _effect_label(view), wide=len(contrasts) == 1)
        for contrast in contrasts[:_MOST_CONTRASTS]
    ]
    return Section("What differs", text, drawn)


def _table(view: View) -> Section:
    """A row for each feature. With several groups it has each one's effect, and the overall p."""
    by_contrast = {name: rows.reset_index() for name, rows in view.results.groupby("contrast")}
    headline = by_contrast[view.hypothesis.headline]
    if view.hypothesis.headline == OVERALL:
        effects = [(name, by_contrast[name]["effect"]) for name in view.hypothesis.contrasts[:_MOST_CONTRASTS]]
        text = f"Each contrast has its {_effect_label(view)}, and p and q are of the overall test."
    else:
        effects = [(_effect_label(view), headline["effect"]), ("low", headline["low"]), ("high", headline["high"])]
        text = "The 95% interval runs from low to high, and q is the false discovery rate."
    text += " Click a heading to sort by it."
    listed = headline.sort_values("p", kind="stable").index[:_MOST_LISTED]
    if len(headline) > len(listed):
        text += f" These are the {len(listed):,} smallest p-values, and results.csv has all {len(headline):,}."

    numbers = [*effects, ("p", headline["p"]), ("q", headline["q"])]
    columns = [
        ("feature", headline["feature"]),
        *((heading, values.map("{:.3g}".format).replace("nan", "")) for heading, values in numbers),
        ("samples", headline["samples"]),
        ("marks", headline["reason"]),
    ]
    table = list(zip(*([heading, *values[listed]] for heading, values in columns), strict=True))
    return Section("The features", text, table=table, sortable=True)


def _method(settings: dict[str, Any]) -> Section:
    prior, robust = settings["prior_freedom"], settings["drift"] or settings["batch_terms"]
    qcs = f"{settings['qcs']:,}" + f", without {settings['failed_qcs']:,} that failed" * bool(settings["failed_qcs"])
    rows = [
        ["Batches", listing(settings["batch_terms"]) or "none"],
        ["Drift", "a random walk along the run" if settings["drift"] else "none"],
        ["QCs", qcs if settings["qcs"] else "none"],
        ["Outliers", "lose weight beyond 2 standard deviations" if robust else "keep their weight"],
        ["Covariates", listing(settings["covariates"]) or "none"],
        ["Moderation", "one variance for all features" if prior is None else f"{prior:.1f} degrees of freedom added"],
    ]
    text = (
        "One linear mixed model of each feature's logarithms, with missing cells left out. The variances are moderated "
        "across features (Smyth 2004), and q is Benjamini and Hochberg's, within each contrast."
    )
    return Section(METHOD, text, table=[["in the model", ""], *rows])
