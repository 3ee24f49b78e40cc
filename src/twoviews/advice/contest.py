"""The candidates' scores, and the advice that follows from them.

Trials are halved on their last layers, which is cheap. Beside public encoders, the last two then get their readout, so
that each side is scored on the very features that its command gives, with the same labels and as many directions.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from twoviews.advice import halving, scores, verdict
from twoviews.advice.candidates import Candidate, Frozen
from twoviews.advice.command import fit_command, train_command
from twoviews.advice.encoders import Encoders
from twoviews.advice.halving import Round
from twoviews.advice.labels import Labels
from twoviews.advice.trials import Trial, Trials
from twoviews.advice.verdict import Standing, Verdict
from twoviews.core.errors import InputError, listing
from twoviews.core.progress import Progress

_MOST_EPOCHS = 200  # of a finalist, however many minutes there are
_READOUTS = 200  # the steps that could be taken while the finalists' readouts are fitted


@dataclass
class Contest:
    source: str | None
    settings: dict[str, Any]  # as given
    trials: Trials
    public: Encoders
    labels: Labels
    progress: Progress
    note: Callable[[str], None]
    rounds: list[Round] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)  # every score of every trial in every round
    table: list[Standing] = field(default_factory=list)  # of the trials
    finals: dict[Candidate | Frozen, scores.Estimate] = field(default_factory=dict)
    _carry_over: dict[Candidate | Frozen, bool] = field(default_factory=dict)  # to a new batch, as last measured
    _running: dict[Candidate, Trial] = field(default_factory=dict)

    @property
    def score(self) -> str | None:
        if not self.labels:
            return scores.WITHOUT_LABELS
        return scores.WITH_LABELS if self.labels.batches is None else scores.WITH_BATCHES

    @property
    def final_score(self) -> str:
        return scores.FINAL if self.labels.batches is None else scores.WITH_BATCHES

    @cached_property
    def _timings(self) -> tuple[float, float]:
        return self.trials.timings(self.labels.rows)

    def try_frozen(
        self, candidates: Sequence[Frozen], described: pd.DataFrame, minutes: float, device: torch.device
    ) -> None:
        copies = {one.inject or one.columns == ("batch_key",) for one in candidates} - {False}  # batches have looks
        passes = self.public.read(len(copies), minutes, device)
        self.note(f"Trying {listing(self.public.names)}, frozen, on {len(self.public.images):,} images.")
        with self.progress("Public encoders", passes) as advance:
            for one, sample, labelled in self.public.embeddings(candidates, described, self._final_rows(), advance):
                self._enter(one, sample, labelled)

    def try_training(self, candidates: Sequence[Candidate], steps: int | None, minutes: float, began: float) -> None:
        """Race them, and enter the finalists. If time is short, the kinds of method matter more than the injections."""
        beside = f" --encoders {','.join(self.public.names) or 'none'}"
        try:
            steps = steps or self.steps_within(minutes, began, len(candidates), _READOUTS)
        except InputError as error:
            candidates, beside = [one for one in candidates if not one.inject], f"{beside} --noise none"
            steps = self.steps_within(minutes, began, len(candidates), _READOUTS)
            self.public.left_out.append(f"Training with injection was left out. {error}")
        self.race(candidates, steps, beside)
        for candidate, trial in self._running.items():
            if trial.done == trial.length and candidate not in self._failed():
                self._enter(candidate, *self.trials.finish(trial, self._final_rows()))

    def steps_within(self, minutes: float, began: float, count: int, spare: int = 0) -> int:
        """Turn minutes into steps, less `spare` ones. After this, nothing depends on the clock."""
        shortest = halving.shortest(count, halving=bool(self.score))
        a_step, a_measurement = self._timings
        fixed = time.monotonic() - began + a_measurement * sum(stage.entrants for stage in shortest) + spare * a_step
        unit = halving.total_steps(shortest)
        first = int((60 * minutes - fixed) / (a_step * unit))
        if first < verdict.SETTLED:
            needed = math.ceil(1.2 * (fixed + verdict.SETTLED * unit * a_step) / 60)
            raise InputError(
                f"{minutes:g} minutes are too few to try {count} candidates here. Give --minutes {needed} "
                "or more, fewer candidates, or a smaller --size."
            )
        return unit * min(first, max(verdict.SETTLED, _MOST_EPOCHS * self.trials.per_epoch // shortest[-1].step))

    def race(self, candidates: Sequence[Candidate], steps: int, beside: str = "") -> None:
        """`beside` is what a command needs beside --steps to run the same trials."""
        score, rounds = self.score, halving.plan(len(candidates), steps, halving=bool(self.score))
        self.rounds, steps = rounds, halving.total_steps(rounds)
        if not score:
            self.note(
                f"There are too few labels to rank by, so the trials will only be scored. {verdict.ASK_FOR_LABELS}"
            )
        stages = ", ".join(f"{entrants} to step {step:,}" for entrants, step in rounds)
        self.note(f"Training {len(candidates)} candidates: {stages}. --steps {steps}{beside} repeats this.")

        def scored(candidate: Candidate, step: int) -> scores.Estimate | None:
            if candidate not in self._running:
                self._running[candidate] = self.trials.start(candidate, rounds[-1].step)
            self._running[candidate].train_until(step, advance)
            self.records.append(candidate._asdict() | {"step": step, "scores": None})
            if (measured := self.trials.measure(self._running[candidate], self.labels.rows)) is None:
                self.note(f"step {step:,}: {candidate} diverged or collapsed")
                return None
            found = self.labels.scores(measured.coordinates) if self.labels else {}
            if self.labels and step == rounds[-1].step:
                self._carry_over[candidate] = self.labels.carry_over(measured.coordinates)
            found |= {name: scores.Estimate(value) for name, value in measured.label_free.items()}
            self.records[-1]["scores"] = {name: estimate.value for name, estimate in found.items()}
            self.note(f"step {step:,}: {candidate}" + (f", {score} {found[score].value:.3f}" if score else ""))
            return found[score] if score else scores.Estimate(0.0)

        with self.progress("Trials", steps) as advance:
            rankings = halving.halve(candidates, rounds, scored)
        self.table = [
            row for row in verdict.standings(rankings, rounds) if score and row.candidate not in self._failed()
        ]

    def among_trials(self) -> dict[str, Any]:
        said = verdict.unranked()
        if self.score:
            said = verdict.judge(self.table, self.score, len(self.labels), bool(self.labels.confounding))
        best = self.table[0].candidate if self.table else None
        return self._content(said, [best] if best else [])

    def among_all(self) -> dict[str, Any]:
        table = verdict.final_standings(self.finals, self.rounds[-1].step if self.rounds else 0)
        said = verdict.judge_finals(table, self.final_score, len(self._final_rows()), bool(self.labels.confounding))
        content = self._content(said, [row.candidate for row in table], exact=True)
        if content["backbone"] and self.public.limit != self.settings.get("limit"):
            content["reasons"].append(
                f"The command fits {self.public.limit:,} of the {len(self.public.every):,} images, as was scored. "
                "`twoviews embed` then gives the features of them all."
            )
        for row in table:
            kind = {"backbone": None, "method": None, "columns": ()} | row.candidate._asdict()
            content["comparison"].append(kind | _figures(row) | {"command": self._command(row.candidate, exact=True)})
        return content | {"compared_by": self.final_score, "labels": len(self._final_rows())}

    def by_rule(self, choice: Candidate | Frozen) -> dict[str, Any]:
        return self._content(verdict.by_rule(choice, bool(self.labels), bool(self.labels.confounding)), [choice])

    def _final_rows(self) -> np.ndarray:
        """A labelled image costs each encoder a pass, so they are no more than the fitted ones."""
        return self.labels.rows[: self.public.limit]

    def _enter(self, candidate: Candidate | Frozen, sample: np.ndarray, labelled: np.ndarray) -> None:
        fewest = min(self.trials.about["items"], self.public.limit or math.inf)
        found = self.labels.scores(scores.coordinates(sample, labelled, int(fewest)))
        self._carry_over[candidate] = self.labels.carry_over(labelled)
        self.finals[candidate] = found[self.final_score]
        self.note(f"{candidate}: {self.final_score} {self.finals[candidate].value:.3f}")

    def _failed(self) -> list[Candidate]:
        return [Candidate(row["method"], row["inject"]) for row in self.records if row["scores"] is None]

    def _command(self, candidate: Candidate | Frozen, exact: bool) -> str:
        """An `exact` training command is as long as the trial. Another takes the length that `train` chooses."""
        if isinstance(candidate, Frozen):
            return fit_command(self.source, candidate, self.settings | {"limit": self.public.limit})
        return train_command(self.source, candidate, self.settings | ({"steps": self.rounds[-1].step} if exact else {}))

    def _content(self, said: Verdict, order: Sequence[Candidate | Frozen], exact: bool = False) -> dict[str, Any]:
        trained, failed = next((one for one in order if isinstance(one, Candidate)), None), self._failed()
        if order and self._carry_over and not any(self._carry_over.values()):
            said = verdict.not_carrying_over(said, order[0])
        reasons = [*said.reasons, *filter(None, [self.labels.confounding]), self.labels.census]
        return {
            "verdict": said.text,
            "reasons": reasons + [f"These diverged or collapsed: {listing(failed)}."] * bool(failed),
            "confident": said.confident,
            "backbone": order[0].backbone if order and isinstance(order[0], Frozen) else None,
            "method": trained.method if trained else None,
            "inject": trained.inject if trained else None,
            "command": self._command(order[0], exact) if order else None,
            "left_out": self.public.left_out,
            "ranked_by": self.score,
            "compared_by": None,
            "labels": len(self.labels),
            "comparison": [],
            "ranking": [row.candidate._asdict() | _figures(row) for row in self.table],
            "trials": self.records,
            "rounds": [stage._asdict() for stage in self.rounds],
            "steps": halving.total_steps(self.rounds),
        }


def _figures(row: Standing) -> dict[str, Any]:
    return {name: getattr(row, name) for name in ("step", "score", "behind", "error")}
