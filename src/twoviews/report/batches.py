"""The report's sections on the check of a batch correction, and on a screen."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from twoviews.core.errors import listing
from twoviews.integration.findings import MIXING, POPULATIONS
from twoviews.report.page import Section, panel
from twoviews.report.style import GREY, PALETTE, literal
from twoviews.screens.findings import SECTION as SCREEN


def batch_sections(check: dict[str, Any]) -> list[Section]:
    """`check` is the summary's "batches"."""
    sections = []
    if check["mixing"]:
        text = (
            "Mixing is how often a row's neighbours come from other batches: 0 is apart, and 1 is as by chance. It is "
            "scored for each batch column, and needs no labels."
        )
        figures = [_mixing(check["mixing"]), *([_features(check["features"])] if "features" in check else [])]
        sections.append(Section(MIXING, text, figures))
    if check["lone"]:
        rows = [
            [each["label"] or "", listing(each["high_in"]), listing(each["held_by"]), listing(each["lacked_by"])]
            for each in check["lone"]
        ]
        first = int(not any(row[0] for row in rows))
        table = [row[first:] for row in [["mostly", "high in", "held by", "lacked by"], *rows]]
        text = "These stay apart, largest first. Each is a kind of its own, or one that a batch has changed too much."
        sections.append(Section(POPULATIONS, text, table=table))
    return sections


def screen_sections(screen: dict[str, Any]) -> list[Section]:
    """`screen` is the summary's."""
    if not (scores := screen.get("precision")):
        return []
    text = (
        "Each item was embedded by a map that was fitted without it. Its average precision is 1 if its replicates are "
        "its nearest neighbours."
    )
    table = [["", "z-scores", "this embedding"], ["mean average precision", scores["z-scores"], scores["model"]]]
    return [Section(SCREEN, text, table=table)]


def _mixing(mixing: dict[str, dict[str, float]]) -> Figure:
    figure, places = panel(), np.arange(len(mixing))
    ax = figure.add_subplot(ylabel="mixing", ylim=(0, 1.25), xlim=(-0.7, len(mixing) - 0.3), yticks=[0, 0.5, 1])
    for when, offset, colour in (("before", -0.17, GREY), ("after", 0.17, PALETTE[0])):
        bars = ax.bar(places + offset, [each[when] for each in mixing.values()], 0.32, color=colour, label=when)
        ax.bar_label(bars, fmt="%.2f", fontsize=8)
    ax.set_xticks(places, list(map(literal, mixing)))
    ax.legend(fontsize=8, loc="upper center", ncols=2, frameon=False)
    return figure


def _features(shares: dict[str, float]) -> Figure:
    figure = panel()
    ax = figure.add_subplot(xlabel="share of its variance that is batch effect", xlim=(0, 1))
    ax.barh(range(len(shares)), list(shares.values()), color=PALETTE[0])
    ax.set_yticks(range(len(shares)), list(map(literal, shares)), fontsize=8)
    ax.invert_yaxis()
    return figure
