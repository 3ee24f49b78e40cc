"""Which method suits these data, and with how much alignment. The thresholds explain; held-out scores decide."""

from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError
from twoviews.core.findings import GOOD, Findings, Status
from twoviews.diagnosis import verdict
from twoviews.diagnosis.curves import Curve
from twoviews.diagnosis.trial import Trial
from twoviews.diagnosis.verdict import NAMES, Candidate, Evidence
from twoviews.evaluate.probe import MOST_ROWS, probe_scores
from twoviews.linear import JointEmbedding
from twoviews.linear.base import PerRow
from twoviews.linear.embedders import Embedder
from twoviews.linear.keys import RowKeys, column
from twoviews.linear.problem import JOINT, PCA, RECONSTRUCTION, Problem
from twoviews.linear.stream import Stream, centred_product
from twoviews.linear.threads import one_pool

LEADING = 8  # components, which choose the method where more cannot tell it from PCA


@dataclass(repr=False)
class Diagnosis:
    """The advice, and the measurements behind it. Print it to read it.

    >>> import twoviews as tv
    >>> wheat = tv.simulate.spectra()
    >>> X = wheat.loc[:, "1100":]
    >>> diagnosis = tv.diagnose(X, n_components=4, replicates=wheat["sample"])
    >>> diagnosis.method, diagnosis.confident
    ('joint-embedding', True)
    >>> diagnosis.estimator.transform(X).shape  # the advised method is already fitted
    (160, 4)
    """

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
    status: Status = GOOD

    @property
    def findings(self) -> Findings:
        return Findings.of(self.verdict, self.reasons, self.status)

    @property
    def finds_nothing(self) -> bool:
        """Whether the methods were compared, and none kept any signal to speak of."""
        scores = [candidate.score.mean() for candidate in self.candidates.values()]
        return bool(scores) and max(scores) < verdict.HOPELESS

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
    shrinkage: float | str = "auto",
    cv: int = 5,
    random_state: Any = None,
    alignment: float | str = "auto",
    match: int = 0,
    method: str = "auto",
    replicates: PerRow = None,
    batch: PerRow = None,
    order: PerRow = None,
    qc: PerRow = None,
    background: PerRow = None,
    protect: PerRow = None,
) -> Diagnosis:
    """Compare joint embedding, reconstruction and PCA on `cv` folds of held-out items, and fit the best.

    The other arguments are as for `JointEmbedding`, and those from `replicates` onwards as for its
    `fit`. Given labels `y`, a linear probe on them chooses the method instead, and the verdict says so. Given a
    `method`, that one is fitted whatever the advice.

    >>> import twoviews as tv
    >>> wheat = tv.simulate.spectra()  # each sample on two instruments
    >>> print(tv.diagnose(wheat.loc[:, "1100":], replicates=wheat["sample"]).verdict)
    Use joint embedding.
    """
    if not (isinstance(cv, Integral) and 2 <= int(cv) <= 20):
        raise InputError(f"cv is {cv!r}. It must be a whole number from 2 to 20.")
    if method not in ("auto", *NAMES):
        raise InputError(f"method is {method!r}. It must be auto, {', '.join(NAMES)}.")
    asked = JointEmbedding(n_components, augment=augment, nuisance=nuisance, match=match, random_state=random_state)
    asked.set_params(alignment=alignment, shrinkage=shrinkage)
    columns = {
        "replicates": replicates,
        "batch": batch,
        "order": order,
        "qc": qc,
        "background": background,
        "protect": protect,
    }
    testable = any(source is not None for source in (nuisance, *columns.values()))
    stream, design, measurer = asked._read(X, None, columns, int(cv) if testable else 1)
    problem = replace(measurer, extensible=False)(stream, design)[0]
    problem.check_rank(n_components)

    trial = Trial(problem, n_components, alignment, shrinkage)
    evidence = Evidence.of(problem, design)
    advice = trial.judge(evidence)
    if advice.method == PCA and evidence.repeats and n_components > LEADING:
        # Components beyond the signal are noise under every method, and make them all score alike.
        leading = Trial(problem, LEADING, alignment, shrinkage)
        if (by_leading := leading.judge(evidence)).method != PCA:
            advice = by_leading
            trial.strengths = leading.strengths
    fitted = cache(lambda name: asked._solved_as(name, problem, *trial.strengths[name]))
    if y is not None:
        scores, metric, items = _probe({name: fitted(name) for name in NAMES}, y, problem, stream, design)
        advice = verdict.judge_by_labels(scores, metric, trial.thresholds, items).over(advice, "Without the labels")
    if method not in ("auto", advice.method):
        forced = replace(advice, method=method, sentence=f"This is {NAMES[method]}, as asked.", reasons=[])
        advice = forced.over(advice, "The diagnosis says")
    k_range = trial.k_range(advice.method)
    return Diagnosis(
        advice.method,
        advice.confident,
        advice.sentence,
        advice.reasons + trial.explain(advice.method, k_range),
        estimator=fitted(advice.method),
        baseline=fitted(PCA),
        alpha_je=trial.thresholds[JOINT],
        alpha_rc=trial.thresholds[RECONSTRUCTION],
        used_labels=y is not None,
        items_needed=advice.needed,
        k_range=k_range,
        candidates=trial.candidates,
        curves=trial.curves,
        status=advice.status,
    )


def _probe(
    models: dict[str, Embedder], y: Any, problem: Problem, stream: Stream, design: RowKeys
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
