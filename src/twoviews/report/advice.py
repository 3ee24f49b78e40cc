"""The report on trials of methods and injections."""

from typing import Any

from matplotlib.figure import Figure

from twoviews.advice.candidates import Candidate
from twoviews.advice.result import Advice
from twoviews.report.deep_figures import BLUE, ORANGE
from twoviews.report.page import Section, panel, render

_WITH_LABELS = {
    "ridge": "Leave-one-out R² of a ridge regression from the features to the classes.",
    "accuracy": "Leave-one-out accuracy of that regression.",
    "explained": "An estimate of the R² that a linear probe would reach with unlimited labels.",
}
_MEANINGS = _WITH_LABELS | {
    "rankme": "The number of directions that the features use.",
    "lidar": "The number of directions that tell images apart despite the candidate's own views.",
    "common_lidar": "The same under views that all candidates share, without injection.",
    "common_agreement": "The correlation of two such views along the steadiest directions.",
    "noisy_agreement": "The same, when the views take turns at every candidate's injection.",
    "replicates_agreement": "The same between replicates, which were also trained on.",
}
_RANKING = (
    "All trials follow one schedule, and after each round the weaker half stops. Each is compared with the leader at "
    "the step where it stopped, so scores at different steps are not comparable."
)
_BARS = " The bars span two standard errors each way. They cover the choice of labelled images, but not of the seed."
_COMMAND = "The trials were short, and a full run may rank close candidates otherwise."


def advice_report(advice: Advice) -> str:
    """One self-contained HTML page."""
    sections = []
    if advice.command:
        title = "Train it" if advice.confident else "Train the best guess"
        sections.append(Section(title, _COMMAND, code=[advice.command]))
        sections.append(Section("Ranking", _RANKING + _BARS * bool(advice.labels), [_gaps(advice)], ranking(advice)))
    meanings = [["score", "meaning"]]
    for title, labels in [("Scores with labels", True)] * bool(advice.labels) + [("Scores without labels", False)]:
        scores = score_table(advice, labels)
        names = [name.replace(" ", "_") for name in scores[0][3:]]
        meanings += [[name.replace("_", " "), _MEANINGS[name]] for name in names]
        use = f"Only {advice.ranked_by} ranks" if advice.ranked_by in names else "None of these ranks"
        sections.append(Section(title, f"Each trial after each round. {use} the candidates.", table=scores))
    cost = (
        f"{advice.steps:,} steps on {advice.data['images']:,} images took {advice.seconds:,.0f} seconds "
        f"({advice.device}). Give --steps {advice.steps} in place of --minutes to repeat these trials."
    )
    settings = [["setting", "value"], *([name, str(value)] for name, value in advice.settings.items())]
    sections += [
        Section("What the scores mean", "Higher is meant to be better for each.", table=meanings),
        Section("Settings", cost, table=settings if advice.settings else ()),
    ]
    return render(f"twoviews: {advice.source or 'images'}", advice.verdict, advice.reasons, sections)


def ranking(advice: Advice) -> list[list[Any]]:
    """A header, then the candidates, best first."""
    rows: list[list[Any]] = [["method", "injection", "steps", advice.ranked_by, "behind the leader ± 2 errors"]]
    for place, row in enumerate(advice.ranking):
        behind = f"{row['behind']:.3f}" + ("" if row["error"] is None else f" ± {2 * row['error']:.3f}")
        rows.append([*_named(row), row["score"], behind if place else ""])
    return rows


def score_table(advice: Advice, labels: bool = False) -> list[list[Any]]:
    """A header, then each trial in each round: the scores that need labels, or those that do not."""
    recorded = next(row["scores"] for row in advice.trials if row["scores"])
    names = [name for name in recorded if (name in _WITH_LABELS) == labels]
    rows: list[list[Any]] = [["method", "injection", "steps", *(name.replace("_", " ") for name in names)]]
    for row in advice.trials:
        values = [row["scores"][name] for name in names] if row["scores"] else []
        cells = [f"{value:.1f}" if value > 1 else f"{value:.3f}" for value in values]
        rows.append([*_named(row), *(cells or ["failed", *[""] * (len(names) - 1)])])
    return rows


def _named(row: dict[str, Any]) -> list[str]:
    return [row["method"], row["inject"] or "none", f"{row['step']:,}"]


def _gaps(advice: Advice) -> Figure:
    figure = panel(5.8, 0.8 + 0.3 * len(advice.ranking))
    axes = figure.subplots()
    axes.axvline(0, color=ORANGE, lw=1, ls="--")
    for place, row in enumerate(advice.ranking):
        axes.errorbar(-row["behind"], place, xerr=2 * (row["error"] or 0), fmt="o", color=BLUE if place else ORANGE)
    names = [str(Candidate(row["method"], row["inject"])) for row in advice.ranking]
    names = [name if len(name) <= 36 else f"{name[:20]}…{name[-15:]}" for name in names]
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel=f"{advice.ranked_by} score, less the leader's", ylim=(len(names) - 0.5, -0.5))
    axes.locator_params(axis="x", nbins=5)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
