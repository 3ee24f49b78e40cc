"""Which method suits these data, and with how much alignment. The thresholds explain; held-out scores decide."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError
from twoviews.diagnosis import curves, verdict
from twoviews.diagnosis.curves import Curve
from twoviews.diagnosis.verdict import NAMES, Candidate, Evidence
from twoviews.evaluate.probe import MOST_ROWS, probe_scores
from twoviews.linear import JointEmbedding, Reconstruction, solve, tune
from twoviews.linear.design import Design, column
from twoviews.linear.embedders import Embedder
from twoviews.linear.held_out import HeldOut, Settings, for_search, splits
from twoviews.linear.implicit import centred_product
from twoviews.linear.problem import JOINT, PCA, RECONSTRUCTION, Problem
from twoviews.linear.stream import Stream
from twoviews.linear.threads import one_pool
from twoviews.linear.views import isotropic

METHODS = (JOINT, RECONSTRUCTION)


@dataclass(repr=False)
class Diagnosis:
    """The advice, and the measurements behind it. Print it to read it."""

    method: str  # "joint-embedding", "reconstruction" or "pca"
    confident: bool
    verdict: str
    reasons: list[str]
    estimator: Embedder  # fitted on all rows, with the advised settings
    baseline: Embedder  # PCA of the same rows
    alpha_je: float  # the alignment at which the nuisance nears its floor; inf if it never does, or cannot be measured
    alpha_rc: float
    used_labels: bool = False
    items_needed: int | None = None  # about how many would make the advice confident
    k_range: tuple[int, int] | None = None
    candidates: dict[str, Candidate] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)

    @property
    def alignment(self) -> float:
        return self.estimator.alignment_

    @property
    def shrinkage(self) -> float:
        return self.estimator.shrinkage_

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.reasons])

    def to_dict(self) -> dict[str, Any]:
        """Everything but the estimators, as JSON's types. An infinite threshold is None."""

        def plain(value: Any) -> Any:
            if isinstance(value, Candidate | Curve):
                return plain(vars(value))
            if isinstance(value, dict):
                return {key: plain(item) for key, item in value.items()}
            return None if isinstance(value, float) and np.isinf(value) else np.asarray(value).tolist()

        own = {name: value for name, value in vars(self).items() if not isinstance(value, Embedder)}
        return plain({**own, "alignment": self.alignment, "shrinkage": self.shrinkage})


@one_pool()
def diagnose(
    X: Any,
    y: Any = None,
    *,
    n_components: int = 8,
    augment: Any = None,
    nuisance: Any = None,
    replicates: Any = None,
    batch: Any = None,
    background: Any = None,
    shrinkage: float | str = "auto",
    cv: int = 5,
    random_state: Any = None,
    alignment: float | str = "auto",
    match: int = 0,
    method: str = "auto",
) -> Diagnosis:
    """Compare joint embedding, reconstruction and PCA on `cv` folds of held-out items, and fit the best.

    The other arguments are as for `JointEmbedding` and its `fit`. Given labels `y`, a linear probe on them chooses
    the method instead, and the verdict says so. Given a `method`, that one is fitted whatever the advice.
    """
    if not (isinstance(cv, Integral) and 2 <= int(cv) <= 20):
        raise InputError(f"cv is {cv!r}. It must be a whole number from 2 to 20.")
    if method not in ("auto", *NAMES):
        raise InputError(f"method is {method!r}. It must be auto, {', '.join(NAMES)}.")
    k = n_components
    shared = {"augment": augment, "nuisance": nuisance, "match": match, "random_state": random_state}
    reader = JointEmbedding(k, alignment=alignment, shrinkage=shrinkage, **shared)
    testable = any(source is not None for source in (nuisance, replicates, batch, background))
    problem, stream, design = reader._measure(X, None, (replicates, batch, background), int(cv) if testable else 1)
    problem.check_rank(k)
    views = problem.views

    search = for_search(problem, k)
    settings = {name: tune.choose(problem, name, k, alignment, shrinkage, search) for name in METHODS}
    del search
    held_out, most = _narrow(problem, k, settings)
    thresholds = dict.fromkeys(METHODS, np.inf if views.gamma.any() else 0.0)
    found: dict[str, Any] = {}
    evidence = Evidence(views.n - views.dof, "items" if views.dof else "rows", views.dof)
    if design.background is not None and nuisance is None and batch is None and not views.dof:
        evidence = Evidence(int(design.background.sum()), "background rows")
    if held_out:
        found["curves"] = {name: curves.trace(held_out, name, settings[name][1]) for name in METHODS}
        floor = min(curve.nuisance.mean(axis=1).min() for curve in found["curves"].values())
        # Replicates have tuned α already. Matches are not held out, so their floor rewards overfitting.
        follow = alignment == "auto" and not views.dof and not (match and batch is not None and shrinkage == "auto")
        for name in METHODS:
            thresholds[name] = curves.threshold(held_out, name, found["curves"][name], floor)
            if follow and settings[name][0] < 2 * thresholds[name] < np.inf:
                settings[name] = float(f"{2 * thresholds[name]:.2g}"), settings[name][1]
        found["candidates"] = {name: _candidate(held_out, name, *settings.get(name, (0, 0))) for name in NAMES}
        advice = verdict.judge(found["candidates"], thresholds, k, evidence)
    else:
        advice = verdict.untested(views.gamma.any(), isotropic(views.theta), k, evidence)

    fitted: dict[str, Embedder] = {}

    def fit(name: str) -> Embedder:
        if name not in fitted:
            alpha, lam = settings.get(name, (0.0, 0.0))
            kind = JointEmbedding if name == JOINT else Reconstruction
            fitted[name] = kind(k, alignment=alpha, shrinkage=lam, **({} if name == PCA else shared))
            vars(fitted[name]).update({key: value for key, value in vars(reader).items() if key.endswith("_in_")})
            fitted[name]._adopt(problem, name, alpha, lam)
        return fitted[name]

    reasons = advice.reasons
    if y is not None:
        scores, metric, items = _probe({name: fit(name) for name in NAMES}, y, problem, stream, design)
        unlabelled, advice = advice, verdict.judge_by_labels(scores, metric, thresholds, items)
        reasons = [*advice.reasons, f"Without the labels: {unlabelled.sentence}", *reasons]
    chosen, sentence = advice.method if method == "auto" else method, advice.sentence
    if chosen != advice.method:
        sentence, reasons = f"This is {NAMES[chosen]}, as asked.", [f"The diagnosis says: {sentence}", *reasons]
    if held_out:
        low, high = found["k_range"] = curves.component_range(held_out, chosen, *settings.get(chosen, (0, 0)), most)
        span = f"{low} to {high}" if low < high else str(low)
        reasons += [
            verdict.describe_thresholds(thresholds, {name: lam for name, (_, lam) in settings.items()}),
            f"For {NAMES[chosen]}, a good k is {span}{' or more' if high == most < len(views.C) else ''}.",
        ]
    if chosen != PCA:
        alpha, lam = (verdict.rounded(value, 3) for value in settings[chosen])
        reasons.append(f"Fitted with alignment α = {alpha} and shrinkage λ = {lam}.")
        if alignment == "auto" and settings[chosen][0] < thresholds[chosen] < np.inf:
            reasons[-1] += " More alignment would take out more nuisance, but at the cost of signal."
    if batch is not None:
        reasons.append("Whatever differs between batches counts as nuisance, even if they hold different things.")
    estimators = fit(chosen), fit(PCA)
    found |= {"used_labels": y is not None, "items_needed": advice.needed}
    return Diagnosis(
        chosen, advice.confident, sentence, reasons, *estimators, thresholds[JOINT], thresholds[RECONSTRUCTION], **found
    )


def _narrow(problem: Problem, k: int, settings: Settings) -> tuple[HeldOut | None, int]:
    """The folds to judge on, if there are two or more, and the largest k that they can judge."""
    views, most, narrowed = problem.views, max(k + 16, 32), []
    if views.gamma.any() and not 0 < views.dof < k:
        for split in splits(problem, k, least=3):
            most = solve.rank(split.train, most)
            narrowed.append(split.narrowed(settings, most))
    return HeldOut(narrowed, k) if len(narrowed) > 1 else None, most


def _candidate(held_out: HeldOut, method: str, alpha: float, shrinkage: float) -> Candidate:
    scores = held_out.scores(method, alpha, shrinkage)
    return Candidate(alpha, shrinkage, *np.array([(s.nuisance, s.blur, s.kept) for s in scores]).T)


def _probe(
    models: dict[str, Embedder], y: Any, problem: Problem, stream: Stream, design: Design
) -> tuple[dict[str, float], str, int]:
    """Each model's linear score on the labels, the score's name, and the number of items that it rests on."""
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        raise InputError(f"y has {np.shape(y)[1]} columns. Give one label for each row.")
    labels = column(y, "y", stream.n_rows)
    labelled = design[(labels.notna() & (labels.astype(object) != "")).to_numpy()]
    sample = labelled[labelled.sample(MOST_ROWS, 0)]
    rows, scores, metric = stream.prepare(stream.take(sample.number)), {}, ""
    for name, model in models.items():
        Z = centred_product(rows, problem.mean, model.components_)
        if not (found := probe_scores(Z, labels.iloc[sample.number], sample.keys)):
            raise InputError("The labels cannot judge a method. They must be a quantity, or from 2 to 200 classes.")
        metric, scores[name] = next(iter(found.items()))
    return scores, metric, len(pd.unique(sample.keys))
