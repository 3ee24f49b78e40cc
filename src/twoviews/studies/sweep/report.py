"""What any sweep found: means and spreads over seeds, and the cells that went wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from twoviews.core.errors import listing
from twoviews.core.summary import read_summary
from twoviews.report.deep_figures import BLUE, ORANGE
from twoviews.report.page import panel
from twoviews.studies.result import Result, Topic
from twoviews.studies.sweep.cells import Cell
from twoviews.studies.sweep.table import axes, means_frame, varied

MEANS = (
    "Means over seeds, ± their standard deviation. Accuracy is a linear probe's, in percent, on test images with the "
    "cell's corruption unless evaluate.corruption names another; the clean column is the same probe on clean ones. "
    "Images with no test split are scored in five folds."
)
_UNLABELLED = (
    "Means over seeds, ± their standard deviation. There are no labels, so these are effective ranks. They show "
    "collapse, but a higher one need not be a better encoder."
)
_CONDITIONS = ("data", "corruption", "severity")  # what is given, rather than chosen
_MOST_ROWS = 40


def sweep_result(name: str, results: pd.DataFrame, cells: Sequence[Cell], settings: dict[str, Any]) -> Result:
    means, done = means_frame(results), int((results["status"] == "finished").sum())
    labelled = results["accuracy"].notna().any()
    verdict = f"Cells finished: {done:,} of {len(results):,}."
    reasons = _winners(means) if labelled else []
    if len(reasons) == 1:
        verdict, reasons = reasons[0], [verdict]
    topics = failures(results)
    if done:
        text = "A dot for each seed, and a bar at their mean."
        if len(means) > _MOST_ROWS:
            text += f" These are the {_MOST_ROWS} highest."
        topics.append(Topic("Seeds", text, {"seeds": _dots(results, "accuracy" if labelled else "lidar")}))
    text, tables = MEANS if labelled or not done else _UNLABELLED, {"results": results, "means": means}
    return Result(
        name, verdict, settings, means_text(means), text, tables, topics, [*reasons, *cautions(results, cells)]
    )


def means_text(means: pd.DataFrame) -> pd.DataFrame:
    shown = {"accuracy": "accuracy", "accuracy_clean": "clean", "knn": "kNN"}
    if means["accuracy"].equals(means["accuracy_clean"]):
        del shown["accuracy_clean"]
    scale = 100
    if means["accuracy"].isna().all():
        shown, scale = {"rankme": "RankMe", "lidar": "LiDAR"}, 1
    names = [name for name in _settings(means) if means[name].nunique() > 1] or ["method"]
    if "severity" in names and "corruption" not in names:
        names.insert(names.index("severity"), "corruption")
    table = means[[*names, "seeds", *(["failed"] if means["failed"].any() else [])]].astype(str)
    for column, title in shown.items():
        table[title] = list(map(_spread, scale * means[column], scale * means[f"{column}_sd"]))
    return table


def failures(results: pd.DataFrame) -> list[Topic]:
    rows = results.loc[results["status"] == "failed", ["cell", "error"]].to_numpy().tolist()
    text = "They are left out of every mean. The same command tries them again."
    return [Topic("Failed cells", text, {}, [["cell", "error"], *rows])] if rows else []


def cautions(results: pd.DataFrame, cells: Sequence[Cell]) -> list[str]:
    found = []
    if failed := int((results["status"] == "failed").sum()):
        found.append(f"Cells that failed: {failed:,}. The error column of results.csv says why.")
    if len(collapsed := results["cell"][results["collapsed"].eq(True)]):
        found.append(f"These collapsed, and still count in the means: {listing(collapsed, 4)}.")
    if results["sized_for_gpu"].nunique() > 1:
        found.append("Some cells were sized for a GPU and some for a CPU. With the fast preset they do not compare.")
    runs = {
        cell.name: read_summary(cell.folder)
        for cell, status in zip(cells, results["status"], strict=True)
        if status == "finished"
    }
    formats = {name: run["format_version"] for name, run in runs.items() if run["config"].get("readout")}
    if 0 < len(coarse := [name for name in formats if formats[name] < 3]) < len(formats):
        found.append(
            f"An earlier twoviews gave these cells a weaker readout, so they do not compare: {listing(coarse, 4)}. "
            "Delete their folders to train them again."
        )
    return found


def _settings(means: pd.DataFrame) -> list[str]:
    return list(means.columns[: means.columns.get_loc("seeds")])


def _spread(mean: float, sd: float) -> str:
    return "–" if np.isnan(mean) else f"{mean:.1f}" if np.isnan(sd) else f"{mean:.1f} ± {sd:.1f}"


def _label(row: Any, names: list[str]) -> str:
    """Such as "simclr, fog:5, inject fog:2"."""
    words = []
    for name in names:
        if name in ("corruption", "severity"):
            words.append(f"{row['corruption']}:{row['severity']}" if row["severity"] else "clean")
        else:
            words.append(row[name] if name == "method" else f"{name} {row[name]}")
    return ", ".join(dict.fromkeys(words))


def _winners(means: pd.DataFrame) -> list[str]:
    """The best choice for each kind of data, if those are few."""
    names = [name for name in _settings(means) if means[name].nunique() > 1]
    given, chosen = [name for name in names if name in _CONDITIONS], [name for name in names if name not in _CONDITIONS]
    scored = means.dropna(subset="accuracy").sort_values("accuracy", ascending=False, kind="stable")
    sentences = []
    for _, rows in scored.groupby(given or np.zeros(len(scored))):
        if len(rows) > 1:
            best, lead = rows.iloc[0], 100 * (rows["accuracy"].iloc[0] - rows["accuracy"].iloc[1])
            where = f" on {_label(best, given)}" if given else ""
            sentences.append(
                f"Highest accuracy{where}: {_label(best, chosen)}, at {best['accuracy']:.1%}, "
                f"{lead:.1f} points above the next{_doubt(rows.iloc[:2])}."
            )
    return sentences if len(sentences) <= 8 else []


def _doubt(pair: pd.DataFrame) -> str:
    """Why the lead of the first row over the second may be chance."""
    if pair["seeds"].min() < 2:
        return ", which one seed cannot tell from chance"
    error = np.sqrt((pair["accuracy_sd"] ** 2 / pair["seeds"]).sum())
    return ", which is under two standard errors" if -pair["accuracy"].diff().iloc[1] <= 2 * error else ""


def _dots(results: pd.DataFrame, score: str) -> Figure:
    names = varied(results) or ["method"]
    groups = [rows for _, rows in results.dropna(subset=score).groupby(axes(results), sort=False)]
    groups = sorted(groups, key=lambda rows: -rows[score].mean())[:_MOST_ROWS]
    series = {score: ("corrupted", BLUE)}
    if score == "accuracy" and not results["accuracy"].equals(results["accuracy_clean"]):
        series["accuracy_clean"] = "clean", ORANGE
    figure, scale = panel(7.5, 1.2 + 0.32 * len(groups)), 100 if score == "accuracy" else 1
    ax = figure.subplots()
    for number, (column, (title, colour)) in enumerate(series.items()):
        for place, rows in enumerate(groups):
            values, y = scale * rows[column], place + 0.3 * (number - (len(series) - 1) / 2)
            ax.plot(values, [y] * len(values), "o", color=colour, alpha=0.5, ms=5, label=None if place else title)
            ax.plot(values.mean(), y, "|", color=colour, ms=11, mew=2)
    labels = [_label(rows.iloc[0], names) for rows in groups]
    ax.set_yticks(range(len(groups)), [text if len(text) < 56 else f"{text[:27]}…{text[-27:]}" for text in labels])
    for text in ax.get_yticklabels():
        text.set(parse_math=False, fontsize=9)
    ax.set(xlabel="accuracy (%)" if score == "accuracy" else "LiDAR", ylim=(len(groups) - 0.4, -0.6))
    ax.grid(color="#e6eaef")
    ax.spines[["top", "right"]].set_visible(False)
    if len(series) > 1:
        figure.legend(title="test images", loc="outside right upper", frameon=False)
    return figure
