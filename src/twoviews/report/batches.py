"""The report's sections on the check of a batch correction."""

from typing import Any

from matplotlib.figure import Figure

from twoviews.core.errors import listing
from twoviews.report.page import Section, panel
from twoviews.report.table_figures import GREY, PALETTE, literal


def batch_sections(check: dict[str, Any]) -> list[Section]:
    """`check` is the summary's "batches"."""
    sections = []
    if check["steps"]:
        text = (
            "Each step corrects harder, and is taken if it gains more in mixing than it loses of each batch's own "
            "neighbourhoods. Both scores are best at 1, and need no labels."
        )
        figures = [_steps(check), *([_features(check["features"])] if "features" in check else [])]
        sections.append(Section("How hard to correct", text, figures))
    if check["lone"]:
        rows = [
            [each["label"] or "", listing(each["high_in"]), listing(each["held_by"]), listing(each["lacked_by"])]
            for each in check["lone"]
        ]
        first = int(not any(row[0] for row in rows))
        table = [row[first:] for row in [["mostly", "high in", "held by", "lacked by"], *rows]]
        text = "These stay apart, largest first. Each is a kind of its own, or one that a batch has changed too much."
        sections.append(Section("Populations that only some batches hold", text, table=table))
    return sections


def _steps(check: dict[str, Any]) -> Figure:
    figure, names = panel(), [each["step"] for each in check["steps"]]
    ax, chosen = figure.add_subplot(), names.index(check["chosen"])
    ax.axvspan(chosen - 0.2, chosen + 0.2, color=GREY, alpha=0.35, linewidth=0, label="chosen")
    for score, label, colour in (("kept", "neighbourhoods kept", PALETTE[0]), ("mixing", "mixing", PALETTE[5])):
        ax.plot(names, [each[score] for each in check["steps"]], "o-", color=colour, label=label)
    ax.set(xlabel="correction", ylabel="score", ylim=(0, 1.04))
    ax.legend(fontsize=8, loc="lower right")
    return figure


def _features(shares: dict[str, float]) -> Figure:
    figure = panel()
    ax = figure.add_subplot(xlabel="share of its variance that is batch effect", xlim=(0, 1))
    ax.barh(range(len(shares)), list(shares.values()), color=PALETTE[0])
    ax.set_yticks(range(len(shares)), list(map(literal, shares)), fontsize=8)
    ax.invert_yaxis()
    return figure
