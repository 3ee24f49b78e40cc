"""The one fit behind tables, cells and frozen encoders: from rows and their nuisance to a model and a verdict."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from twoviews.core.errors import InputError
from twoviews.core.findings import Findings
from twoviews.core.options import amount
from twoviews.diagnosis import Diagnosis, diagnose
from twoviews.integration.genes import Effects
from twoviews.integration.offsets import ByBatch
from twoviews.jobs.options import NEIGHBOURS, ModelOptions
from twoviews.linear import Gaussian, JointEmbedding, Mask, Reconstruction, Thinning
from twoviews.linear.embedders import LEVEL, Embedder

_AUGMENTATIONS = {"mask": Mask, "gaussian": Gaussian, "thin": Thinning, "thinning": Thinning}


@dataclass
class Fitted:
    model: Any
    method: str
    findings: Findings
    diagnosis: Diagnosis | None = None
    # Where batches were matched:
    pca: Any = None
    offsets: ByBatch | None = None
    check: dict[str, Any] | None = None
    shares: Any = None  # of each feature's variance that is batch effect
    effects: Effects | None = None
    sides: Any = None  # of each row, if some batches could not be matched with the others
    # Where replicates weighed the sources, and for a screen:
    weights: dict[str, float] | None = None
    screen: dict[str, Any] | None = None
    held_out: tuple[np.ndarray, np.ndarray] | None = None  # the positions of some rows, and their coordinates

    @property
    def baseline(self) -> Any:
        """PCA of the same rows, where it comes at no cost."""
        if self.pca is not None:
            return self.pca
        return self.diagnosis.baseline if self.diagnosis else self.model if self.method == "pca" else None


def fit_embedding(
    X: Any, nuisance: dict[str, Any], options: ModelOptions, rank: int | None = None, y: Any = None, known: Any = None
) -> Fitted:
    """`nuisance` holds the keywords of an estimator's `fit`, and `options.components` must be set.

    With `options.diagnose`, held-out items choose the method and its settings, or the labels `y` do. Without it, "auto"
    is the joint embedding, or PCA if nothing is known of the nuisance. `rank` bounds the k of a linear method, and
    `known` is a Γ that was measured elsewhere.
    """
    k, method = options.k, options.method
    settings: dict[str, Any] = {"augment": augmentations(options) or None, "random_state": options.seed}
    settings |= {"alignment": options.alignment, "shrinkage": options.shrinkage, "match": matches(options, nuisance)}
    settings |= {} if known is None else {"nuisance": known}
    diagnosis = None
    if options.diagnose:
        linear = {"n_components": k, "method": method} if method != "spectral" else {"n_components": min(k, rank or k)}
        diagnosis = diagnose(X, y, **linear, **settings, **nuisance)
        if settings["match"] and options.match is None and diagnosis.finds_nothing:
            # Few samples have no like partners in other batches, so the pairs made all that varies a nuisance.
            settings["match"] = 0
            diagnosis = diagnose(X, y, **linear, **settings, **nuisance)

    if method == "spectral":
        from twoviews.theory.spectral import SpectralContrastive

        model = SpectralContrastive(k, **settings, drop_first=True).fit(X, **nuisance)
        reasons = [f"Among the linear methods: {diagnosis.verdict}"] if diagnosis else []
        findings = Findings.of("Spectral contrastive embedding, as asked: a nonlinear map.", reasons)
        return Fitted(model, method, findings, diagnosis)
    if diagnosis:
        return Fitted(diagnosis.estimator, diagnosis.method, diagnosis.findings, diagnosis)
    if method == "pca" or (method == "auto" and not (nuisance or options.augment)):
        return Fitted(JointEmbedding(k, random_state=options.seed).fit(X), "pca", Findings.of("The result is PCA."))
    method = "joint-embedding" if method == "auto" else method
    model = (Reconstruction if method == "reconstruction" else JointEmbedding)(k, **settings).fit(X, **nuisance)
    return Fitted(model, method, Findings.of(f"This is {method.replace('-', ' ')}; the methods were not compared."))


def set_limits(model: Embedder, rows: np.ndarray) -> None:
    """Make the limits of `unusual` quantiles of these rows."""
    model.covariance_ = np.atleast_2d(np.cov(((rows - model.mean_) @ model.components_.T).T))
    model.t2_limit_, residual = (float(np.quantile(each, LEVEL)) for each in model.unusual(rows))
    model.residual_limit_ = max(residual, model.residual_limit_)


def matches(options: ModelOptions, nuisance: dict[str, Any]) -> int:
    """Matched neighbours stand in for replicates, so they are the default only where there are none."""
    default = NEIGHBOURS if "batch" in nuisance and "replicates" not in nuisance else 0
    return default if options.match is None else options.match


def augmentations(options: ModelOptions) -> list[Any]:
    """Text such as mask:0.2 becomes its object."""
    steps: list[Any] = list(options.augment)
    for place, text in enumerate(steps):
        if isinstance(text, str):
            name, _, strength = text.lower().partition(":")
            usage = f"--augment takes mask:SHARE, gaussian:VARIANCE or thin:SHARE, such as mask:0.2, not {text!r}."
            if name not in _AUGMENTATIONS:
                raise InputError(usage)
            steps[place] = _AUGMENTATIONS[name](amount(strength, usage))
            steps[place].check(1)
    return steps
