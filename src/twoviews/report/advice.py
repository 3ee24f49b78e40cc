"""The report on frozen encoders and on trials of training."""

from typing import Any

from matplotlib.figure import Figure

from twoviews.advice.candidates import Candidate, Frozen
from twoviews.advice.result import Advice
from twoviews.core.findings import Findings
from twoviews.report.deep_figures import BLUE, ORANGE
from twoviews.report.page import Section, panel, render

_WITH_LABELS = {
    "ridge": "Leave-one-out R² of a ridge regression from the features to the classes.",
    "accuracy": "Leave-one-out accuracy of that regression.",
    "explained": "An estimate of the R² that a linear probe would reach with unlimited labels.",
    "across_batches": "R² of a ridge regression that predicts each batch's classes from the other batches.",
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
_COMPARISON = (
    "Each candidate is scored on the features that its command gives, with the same {labels:,} labelled images. "
    "{score}: {meaning} One whose bar crosses the dashed line may be as good as the leader."
)
_BEHIND = "behind the leader ± 2 errors"
_BARS = " The bars span two standard errors each way. They cover the choice of labelled images, but not of the seed."
_COMMAND = "The trials were short, and a full run may rank close candidates otherwise."
_THEN = "It writes the folder advised, with which twoviews embed gives the features of these images, or of new ones."


def advice_report(advice: Advice) -> str:
    """One self-contained HTML page.

    >>> import numpy as np
    >>> from twoviews.advice import diagnose_images
    >>> from twoviews.report.advice import advice_report
    >>> advice = diagnose_images(np.random.default_rng(0).random((32, 8, 8, 3)), encoders="none")
    >>> advice.command in advice_report(advice)
    True
    """
    sections = []
    if advice.command:
        title = ("Fit" if advice.backbone else "Train") + (" it" if advice.confident else " the best guess")
        short = advice.ranking and not advice.comparison
        sections.append(Section(title, _COMMAND if short else _THEN, code=[advice.command]))
    if advice.comparison:
        score, figure = str(advice.compared_by), _gaps(advice.comparison, advice.compared_by)
        text = _COMPARISON.format(labels=advice.labels, score=_title(score).capitalize(), meaning=_MEANINGS[score])
        others = [f"# {_candidate(row)}\n{row['command']}" for row in advice.comparison[1:]]
        sections.append(Section("Comparison", text + _BARS, [figure], comparison(advice)))
        sections += [Section("The other commands", "In the same order.", code=["\n".join(others)])] * bool(others)
    if advice.ranking:
        text = _RANKING + _BARS * bool(advice.labels)
        if advice.comparison:
            text = f"{_RANKING} These scores are of the last layer, and only choose the finalists."
        figures = [] if advice.comparison else [_gaps(advice.ranking, advice.ranked_by)]
        sections.append(Section("Training trials" if advice.comparison else "Ranking", text, figures, ranking(advice)))
    if any(row["scores"] for row in advice.trials):
        sections += _scores(advice)
    cost = f"The advice on {advice.data['images']:,} images took {advice.seconds:,.0f} seconds ({advice.device})."
    if advice.steps:
        tried = ",".join(dict.fromkeys(row["backbone"] for row in advice.comparison if row["backbone"])) or "none"
        repeat = f"--steps {advice.steps}" + f" --encoders {tried}" * bool(advice.comparison)
        repeat += " --noise none" * (bool(advice.comparison) and not any(row["inject"] for row in advice.trials))
        cost += f" Give {repeat} in place of --minutes to repeat the training trials."
    settings = [["setting", "value"], *([name, str(value)] for name, value in advice.settings.items())]
    sections.append(Section("Settings", cost, table=settings if advice.settings else ()))
    findings = Findings.of(advice.verdict, [*advice.reasons, *advice.left_out], advice.status)
    return render(f"twoviews: {advice.source or 'images'}", findings, sections)


def _scores(advice: Advice) -> list[Section]:
    sections, meanings = [], [["score", "meaning"]]
    for title, labels in [("Scores with labels", True)] * bool(advice.labels) + [("Scores without labels", False)]:
        scores = score_table(advice, labels)
        names = [name.replace(" ", "_") for name in scores[0][3:]]
        meanings += [[name.replace("_", " "), _MEANINGS[name]] for name in names]
        use = f"Only {_title(advice.ranked_by)} ranks" if advice.ranked_by in names else "None of these ranks"
        sections.append(Section(title, f"Each trial after each round. {use} the trials.", table=scores))
    return [*sections, Section("What the scores mean", "Higher is meant to be better for each.", table=meanings)]


def comparison(advice: Advice) -> list[list[Any]]:
    """A header, then the frozen encoders and the finalists of training, best first."""
    rows: list[list[Any]] = [["candidate", "steps", _title(advice.compared_by), _BEHIND]]
    for place, row in enumerate(advice.comparison):
        rows.append([str(_candidate(row)), f"{row['step']:,}", row["score"], _behind(row) if place else ""])
    return rows


def ranking(advice: Advice) -> list[list[Any]]:
    """A header, then the ways of training, best first.

    >>> import numpy as np
    >>> from twoviews.advice import diagnose_images
    >>> from twoviews.report.advice import ranking
    >>> np.savez("two-classes.npz", x=np.random.default_rng(0).random((32, 8, 8, 3)), y=np.arange(32) % 2)
    >>> advice = diagnose_images("two-classes.npz", method="simclr", noise="fog:2", steps=2, batch_size=4)
    >>> sorted(row[1] for row in ranking(advice)[1:])
    ['fog:2', 'none']
    """
    rows: list[list[Any]] = [["method", "injection", "steps", _title(advice.ranked_by), _BEHIND]]
    for place, row in enumerate(advice.ranking):
        rows.append([*_named(row), row["score"], _behind(row) if place else ""])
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


def _title(score: str | None) -> str:
    return str(score).replace("_", " ")


def _behind(row: dict[str, Any]) -> str:
    return f"{row['behind']:.3f}" + ("" if row["error"] is None else f" ± {2 * row['error']:.3f}")


def _candidate(row: dict[str, Any]) -> Candidate | Frozen:
    if row.get("backbone"):
        return Frozen(row["backbone"], row["inject"], tuple(row["columns"]))
    return Candidate(row["method"], row["inject"])


def _gaps(rows: list[dict[str, Any]], score: str | None) -> Figure:
    figure = panel(6.8, 0.8 + 0.3 * len(rows))
    axes = figure.subplots()
    axes.axvline(0, color=ORANGE, lw=1, ls="--")
    for place, row in enumerate(rows):
        axes.errorbar(-row["behind"], place, xerr=2 * (row["error"] or 0), fmt="o", color=BLUE if place else ORANGE)
    names = [str(_candidate(row)) for row in rows]
    names = [name if len(name) <= 48 else f"{name[:30]}…{name[-17:]}" for name in names]
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel=f"{_title(score)} score, less the leader's", ylim=(len(names) - 0.5, -0.5))
    axes.locator_params(axis="x", nbins=5)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
