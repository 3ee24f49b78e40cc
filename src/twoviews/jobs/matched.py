"""The shared fit, for batches that need not hold the same populations."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import warn
from twoviews.core.findings import CAUTION, GOOD, Findings
from twoviews.core.progress import note, progress
from twoviews.dataset.files import CELLS
from twoviews.integration import words
from twoviews.integration.batches import Batches
from twoviews.integration.check import lone_populations
from twoviews.integration.genes import Effects
from twoviews.integration.integrate import Axes, Nuisance, climb
from twoviews.integration.offsets import Clusters
from twoviews.jobs.fitting import Fitted, fit_embedding, matches
from twoviews.jobs.options import EmbeddingOptions
from twoviews.jobs.placing import covariates_of
from twoviews.jobs.prepared import Prepared
from twoviews.linear import JointEmbedding, Stream
from twoviews.linear.embedders import LEVEL, Embedder
from twoviews.linear.threads import one_pool
from twoviews.linear.tune import DEFAULT_ALIGNMENT

AXES = 100  # principal ones, in whose span the map is sought
FEWEST_ROWS, MOST_BATCHES = 12, 500  # of a typical batch, to have neighbourhoods; and to solve for
WIDEST_AUGMENTED = 4000  # features, as Γ is then a full matrix


def batches_to_match(prepared: Prepared, options: EmbeddingOptions) -> Batches | None:
    """None where the batch means are the nuisance instead."""
    nuisance = prepared.nuisance
    if "batch" not in nuisance or options.batches == "means" or options.why_not_matched():
        return None
    others, protect = prepared.table.others, nuisance.get("protect")
    covariates = covariates_of(others, options.batch_key)
    sizes = pd.concat([covariates, pd.DataFrame(protect)], axis=1, ignore_index=True).value_counts(dropna=False)
    if any(dtype.kind == "f" for dtype in pd.DataFrame(protect).dtypes):
        why = "Matching populations can protect groups but no quantity"
    elif sizes.median() < FEWEST_ROWS or len(sizes) > MOST_BATCHES:
        why = f"Matching populations takes at most {MOST_BATCHES} batches, of {FEWEST_ROWS} rows or more"
    elif options.augment and len(prepared.preprocess.kept_) > WIDEST_AUGMENTED:
        why = f"With --augment, matching populations takes at most {WIDEST_AUGMENTED:,} features"
    else:
        return Batches.of(covariates, None if protect is None else pd.DataFrame(protect))
    (warn if options.batches or prepared.table.format in CELLS else note)(
        f"{why}, so all that differs between the batches counts as nuisance."
    )
    return None


@one_pool()
def fit_matched(stream: Stream, prepared: Prepared, batches: Batches, options: EmbeddingOptions, y: Any) -> Fitted:
    k, seed = options.components or 0, options.seed
    rest = {name: values for name, values in prepared.nuisance.items() if name not in ("batch", "protect")}
    axes = Axes.of(stream, batches, max(AXES, 3 * k), seed)
    if len(axes.V) < k:
        return fit_embedding(stream, prepared.nuisance, options)  # which says what the rank is
    with progress("Matching batches"):
        found = Nuisance.of(axes, batches, k, matches(options, prepared.nuisance), seed)
        check: dict[str, Any] = {"steps": [], "chosen": "none", "lone": []}
        check["unmatched"], offsets = words.unmatched(batches, found.batches), None
        if found.matching.pairs.size:
            fitted = _linear(stream, axes, found, rest, options, y)
            W, columns = fitted.model.components_, list(covariates_of(prepared.table.others[:1], options.batch_key))
            linear = axes.centred @ W.T + (axes.mean - fitted.model.mean_) @ W.T
            ladder = climb(axes, found, linear.astype(float), W @ axes.V.T, columns, seed)
            features, offsets = [prepared.table.features[j] for j in prepared.preprocess.kept_], ladder.offsets
            labels = None if prepared.labels is None else prepared.labels.iloc[axes.positions].to_numpy(object)
            lone = lone_populations(ladder.Z, found.batches, seed)
            check |= {"steps": words.steps(ladder.scores), "chosen": words.STEPS[ladder.chosen]}
            check["lone"] = [words.described(each, axes.centred, features, labels) for each in lone]

    if offsets is None:
        method = options.method if rest or options.augment else "pca"
        fitted = fit_embedding(stream, rest, replace(options, method=method, match=None), y=y)
    else:
        batches = replace(batches, side=found.batches.side)
        fitted.effects = Effects(batches, axes.positions, found.shared, Clusters.of(ladder.Z, seed))
        fitted.offsets, fitted.shares = offsets, fitted.effects.shares(axes.centred, ladder.Z, axes.variances)
        check["features"] = {features[j]: fitted.shares[j] for j in np.argsort(-fitted.shares)[:10]}
    fitted.sides = found.batches.side[batches.group] if check["unmatched"] else None
    sentence, reasons = words.verdict(check)
    unsettled = check["unmatched"] or not check["steps"]
    findings = Findings.of(sentence, reasons, CAUTION if unsettled else GOOD)
    if y is not None:  # the labels have chosen the method, which comes first
        findings.checks[:0] = fitted.findings.checks[:2]
    elif unsettled:
        warn(f"{sentence} {reasons[0]}")
    fitted.findings, fitted.check = findings, check
    return fitted


def _linear(stream: Stream, axes: Axes, found: Nuisance, rest: Any, options: EmbeddingOptions, y: Any) -> Fitted:
    """The closed form, with what the matching found as a known Γ."""
    method = "joint-embedding" if options.method == "auto" else options.method
    alpha = DEFAULT_ALIGNMENT[method] if options.alignment == "auto" else float(options.alignment)
    unit = axes.variances.mean()
    shrinkage = max(alpha, 1) ** 2 * found.noise / unit if options.shrinkage == "auto" else float(options.shrinkage)
    options = replace(options, method=method if y is None else "auto", alignment=alpha, shrinkage=shrinkage, match=None)
    pca = JointEmbedding(options.components or 0).fit(axes.U)
    if options.augment:  # which acts on the features themselves
        fitted = fit_embedding(stream, rest, options, y=y, known=axes.V.T @ found.gamma @ axes.V)
    else:
        rest = {name: np.asarray(values)[axes.positions] for name, values in rest.items()}
        options = replace(options, shrinkage=shrinkage * unit / found.corrected.var(axis=0).mean())
        fitted = fit_embedding(
            found.corrected, rest, options, y=y if y is None else y[axes.positions], known=found.gamma
        )
        _lift(fitted.model, axes)
    model, fitted.pca = fitted.model, _lift(pca, axes)
    model.nuisance, model.shrinkage, model.shrinkage_ = None, shrinkage, shrinkage
    if fitted.diagnosis:
        fitted.diagnosis.baseline = pca
    if isinstance(model, JointEmbedding):  # a component counts as far as neighbours agree on it
        weights = found.reliability(model.components_ @ axes.V.T)[:, None].astype(model.components_.dtype)
        model.components_, model.patterns_ = model.components_ * weights, model.patterns_ / weights
    for each in (model, pca):
        _set_limits(each, axes)
    return fitted


def _lift(model: Embedder, axes: Axes) -> Embedder:
    """From the coordinates on the axes to the features."""
    for name in vars(model).keys() & {"components_", "patterns_", "decoder_", "mean_"}:
        setattr(model, name, (getattr(model, name) @ axes.V).astype(axes.mean.dtype))
    model.mean_ += axes.mean
    model.n_features_in_, model._tally = len(axes.mean), None
    return model


def _set_limits(model: Embedder, axes: Axes) -> None:
    """`unusual` sees rows with their batch effect, so its limits are quantiles of such rows."""
    rows = axes.centred[:: -(-len(axes.centred) // 2000)] + axes.mean
    model.covariance_ = np.atleast_2d(np.cov(((rows - model.mean_) @ model.components_.T).T))
    model.t2_limit_, residual = (float(np.quantile(each, LEVEL)) for each in model.unusual(rows))
    model.residual_limit_ = max(residual, model.residual_limit_)
