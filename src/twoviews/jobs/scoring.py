"""Scores of an embedding and of PCA, on a sample of the rows."""

from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import warn
from twoviews.core.findings import CAUTION, HARM, Check, Status
from twoviews.core.progress import progress
from twoviews.evaluate.probe import probe_scores
from twoviews.evaluate.scores import within_share
from twoviews.linear.stream import stack
from twoviews.tables._source import Chunk

MOST_SCORED = 5000  # rows
SLIGHT, GRAVE = 0.015, 0.1  # losses of accuracy or of R²


class Sample:
    """Preprocessed rows and their embedding, picked up during a pass. It takes whole items, but not just a few."""

    def __init__(self, n_rows: int, n_features: int, replicates: pd.Series | None) -> None:
        most, rng = int(np.clip(10**7 // n_features, 500, MOST_SCORED)), np.random.default_rng(0)
        turn = rng.random(n_rows)
        if replicates is not None:
            codes, items = pd.factorize(replicates)
            if len(items) * most >= 100 * n_rows:
                turn = np.where(codes < 0, turn, rng.random(len(items))[codes])
        self.positions = np.sort(np.argpartition(turn, min(most, n_rows - 1))[:most])
        self.n_items = len(self.positions) if replicates is None else max(replicates.iloc[self.positions].nunique(), 1)
        self.parts: list[Chunk] = []
        self.embedding: Any = None

    def collect(self, start: int, rows: Chunk, Z: np.ndarray) -> None:
        first, last = np.searchsorted(self.positions, [start, start + rows.shape[0]])
        self.parts.append(rows[wanted := self.positions[first:last] - start])
        self.embedding = Z[wanted] if self.embedding is None else np.vstack([self.embedding, Z[wanted]])

    def rows(self) -> Chunk:
        return stack(self.parts)

    def values(self, column: pd.Series) -> np.ndarray:
        return column.iloc[self.positions].astype(object).to_numpy(object, na_value=None)


@progress("Scoring")
def compare(run: Any, sample: Sample, labels: Any, nuisance: dict[str, Any]) -> dict[str, dict[str, float]]:
    """Scores of the run and of its PCA on the sample."""
    rows, scores = sample.rows(), {}
    items, batches = (sample.values(nuisance[key]) if key in nuisance else None for key in ("replicates", "batch"))
    for name, model in (("model", run.model), ("pca", run.baseline)):
        if model is None:
            continue
        Z = sample.embedding if name == "model" else model.transform(rows)
        found = {} if labels is None else probe_scores(Z, sample.values(labels), items)
        if labels is not None and not found and name == "model":
            warn("The label cannot be scored: it must be a quantity or have 2 to 200 classes, over several items.")
        if "linear accuracy" in found and name == "model":
            _warn_of_lone_classes(sample.values(labels), items)
        if items is not None:
            found["share within replicates"] = within_share(Z, items)
        if batches is not None:
            found["share between batches"] = 1 - within_share(Z, batches)
        scores[name] = {score: value for score, value in found.items() if np.isfinite(value)}
    return scores


def label_loss(scores: dict[str, Any], label: str, n_items: int, status: Status) -> Check | None:
    """The check that leads the verdict if the probes do worse than on PCA, by more than a standard error.

    `status` is that of the other checks, below which it must not rank.
    """
    names = [name for name in scores["model"] if name in scores.get("pca", ()) and not name.startswith("share")]
    if not names:
        return None
    ours, plain = (np.array([scores[which][name] for name in names]) for which in ("model", "pca"))
    share = np.clip(plain.mean(), 0.05, 0.95)
    if (plain - ours).mean() <= max(SLIGHT, np.sqrt(share * (1 - share) / n_items)) or plain.max() <= 0:
        return None
    worst = np.argmax(plain - ours)
    loss = float(plain[worst] - ours[worst])
    return Check(
        "label",
        HARM if loss >= GRAVE or status == HARM else CAUTION,
        f"This embedding tells {label} less well than PCA: {names[worst]} falls from {plain[worst]:.2f} to "
        f"{ours[worst]:.2f}.",
        f"Either some of {label} went with the nuisance, or PCA reads it from the nuisance. If its effect must stay, "
        "name it with --protect.",
        loss,
    )


def score_rows(scores: dict[str, Any], method: str) -> list[list[Any]]:
    """A table, header first, or nothing if there are no scores."""
    shown = {"PCA": scores.get("pca"), "PCA" if method == "pca" else method.replace("-", " "): scores["model"]}
    shown = {name: column for name, column in shown.items() if column is not None}
    rows = [[name, *(column.get(name, "") for column in shown.values())] for name in scores["model"]]
    return [["score", *shown], *rows] if rows else []


def _warn_of_lone_classes(labels: np.ndarray, items: np.ndarray | None) -> None:
    rows = pd.DataFrame({"label": labels, "item": np.arange(len(labels)) if items is None else items}).dropna()
    if (lone := (rows.groupby("label")["item"].transform("nunique") == 1).mean()) > 0.25:
        warn(f"{lone:.0%} of the scored rows are in a class of one item, which no held-out probe can predict.")
