"""The fit for batches that need not hold the same populations."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import warn
from twoviews.core.findings import Findings
from twoviews.core.progress import note, progress
from twoviews.dataset.files import CELLS
from twoviews.design.coding import as_text
from twoviews.integration import findings
from twoviews.integration.axes import Axes
from twoviews.integration.batches import Batches
from twoviews.integration.check import Check, Populations, unmatched
from twoviews.integration.genes import Effects
from twoviews.integration.integrate import Integration
from twoviews.integration.offsets import Moves
from twoviews.integration.scaling import restandardising
from twoviews.jobs.fitting import Fitted, fit_embedding, set_limits
from twoviews.jobs.options import EmbeddingOptions
from twoviews.jobs.placing import covariates_of
from twoviews.jobs.prepared import Prepared
from twoviews.linear import JointEmbedding, Stream
from twoviews.linear.embedders import Embedder
from twoviews.linear.threads import one_pool
from twoviews.linear.tune import DEFAULT_ALIGNMENT

AXES, SPARE_AXES = 50, 20  # principal ones, in whose span the map is sought; and how many more than k at least
FEWEST_ROWS = 12  # of a typical batch, or of a sample of cells in a batch, to be a population
MANY_ROWS = 100  # of a sample in a batch, which is then a population in a table of any format
MOST_BATCHES, MOST_GROUPS = 500, 5000  # groups are batches times protected values or samples
WIDEST_AUGMENTED = 4000  # features, as Γ is then a full matrix


def batches_to_match(prepared: Prepared, options: EmbeddingOptions) -> Batches | None:
    """None where the batch means are the nuisance instead."""
    nuisance, asked = prepared.nuisance, options.asks_to_match
    if "batch" not in nuisance or options.batches == "means" or options.why_not_matched():
        return None
    if not (asked or _samples_are_populations(prepared)):
        return None
    protect = None if "protect" not in nuisance else pd.DataFrame(nuisance["protect"])
    sizes = pd.Series(nuisance["batch"]).value_counts()
    sizes = sizes[sizes > 0]
    if protect is not None and any(dtype.kind == "f" for dtype in protect.dtypes):
        why = "Matching populations can protect groups but no quantity"
    elif sizes.median() < FEWEST_ROWS or len(sizes) > MOST_BATCHES:
        why = f"Matching populations takes at most {MOST_BATCHES} batches, of {FEWEST_ROWS} rows or more"
    elif options.augment and len(prepared.preprocess.kept_) > WIDEST_AUGMENTED:
        why = f"With --augment, matching populations takes at most {WIDEST_AUGMENTED:,} features"
    else:
        batches = Batches.of(covariates_of(prepared.table.others, options.batch_key), protect)
        if len(batches.side) <= MOST_GROUPS:
            return batches
        why = f"Matching populations takes at most {MOST_GROUPS:,} combinations of a batch and protected values"
    say = warn if asked or prepared.table.format in CELLS else note
    say(f"{why}, so all that differs between the batches counts as nuisance.")
    return None


def _samples(nuisance: dict[str, Any]) -> pd.Series | None:
    """Each row's sample by its replicates' id, with the QCs as one more. Missing for a row that has none."""
    if "replicates" not in nuisance and "qc" not in nuisance:
        return None
    samples = pd.Series(None, range(len(nuisance["batch"])), object)
    if "replicates" in nuisance:
        ids = pd.Series(as_text(nuisance["replicates"]), dtype=object)
        samples = ("sample " + ids).where(ids != "")
    return samples.mask(np.asarray(nuisance["qc"]), "QC") if "qc" in nuisance else samples


def _samples_are_populations(prepared: Prepared) -> bool:
    """False where the rows of a sample are a few repeats of one measurement, which say more than any matching."""
    if (samples := _samples(prepared.nuisance)) is None:
        return True
    sizes = pd.DataFrame({"sample": samples, "batch": np.asarray(prepared.nuisance["batch"])}).value_counts()
    return bool(sizes.median() >= (FEWEST_ROWS if prepared.table.format in CELLS else MANY_ROWS))


def _anchors(prepared: Prepared, covariates: pd.DataFrame) -> Batches | None:
    """The rows with a side for each sample that several batches hold. Any other row has its batch's own side."""
    if (samples := _samples(prepared.nuisance)) is None:
        return None
    batch = pd.Series(as_text(prepared.nuisance["batch"]), dtype=object)
    shared = batch.groupby(samples).transform("nunique") > 1
    if not shared.any():
        note("No sample was run in several batches, so none can anchor them.")
        return None
    sides = samples.where(shared, "batch " + batch).to_frame()
    if "protect" in prepared.nuisance:
        sides = sides.join(pd.DataFrame(prepared.nuisance["protect"]).reset_index(drop=True), rsuffix=" protected")
    anchors = Batches.of(covariates, sides)
    if len(anchors.side) > MOST_GROUPS:
        warn(f"At most {MOST_GROUPS:,} combinations of a sample and a batch can anchor the batches, so none does.")
        return None
    return anchors if np.bincount(anchors.side).max() > 1 else None


@one_pool()
def fit_matched(stream: Stream, prepared: Prepared, batches: Batches, options: EmbeddingOptions, y: Any) -> Fitted:
    k, seed = options.k, options.seed
    strength = 1.0 if options.strength is None else options.strength
    rest = {name: prepared.nuisance[name] for name in prepared.nuisance.keys() & {"background"}}
    covariates = covariates_of(prepared.table.others, options.batch_key)
    anchors = _anchors(prepared, covariates)
    axes = Axes.of(stream, anchors or batches, max(AXES, k + SPARE_AXES), seed)
    if len(axes.directions) < k:
        return fit_embedding(stream, prepared.nuisance, options)  # which says what the rank is

    with progress("Matching batches"):
        sampled = batches[axes.positions]
        integration = Integration.of(axes.coordinates, sampled, anchors and anchors[axes.positions], strength, seed)
        if integration.steps:
            standardised = prepared.preprocess.scale_ is not None
            fitted = _linear(stream, axes, integration, standardised, rest, options, y)
            fitted.offsets = moves = Moves.of(list(covariates), axes, integration, fitted.model.components_)
            fitted.effects = Effects.of(replace(batches, side=integration.batches.side), axes, integration, moves)
            fitted.shares = fitted.effects.shares(axes, integration.corrected)
            Z = integration.corrected @ (axes.directions @ fitted.model.components_.T)
        else:
            method = options.method if rest or options.augment else "pca"
            plain = replace(options, method=method, match=None, batches=None, strength=None)
            fitted, Z = fit_embedding(stream, rest, plain, y=y), axes.coordinates[:, :k]
        fitted.check = _checked(Z, axes, sampled, integration, prepared, list(covariates), seed)

    fitted.check["strength"] = strength
    if fitted.shares is not None:
        features = [prepared.table.features[j] for j in prepared.preprocess.kept_]
        fitted.check["features"] = {features[j]: fitted.shares[j] for j in np.argsort(-fitted.shares)[:10]}
    if fitted.check["unmatched"]:
        fitted.sides = integration.batches.side[batches.group]
    checks = findings.checks(fitted.check)
    if y is not None:  # the labels have chosen the method, which comes first
        checks = fitted.findings.checks[:2] + checks
    elif fitted.check["unmatched"] or not fitted.check["mixing"]:
        warn(checks[0].text)
    fitted.findings = Findings(checks)
    return fitted


def _checked(
    Z: np.ndarray,
    axes: Axes,
    batches: Batches,
    integration: Integration,
    prepared: Prepared,
    columns: list[str],
    seed: int,
) -> dict[str, Any]:
    """The summary's "batches". Z is the sample's embedding, and `batches` are on the sides that the user gave."""
    compared, uncorrected = integration.batches, axes.coordinates[:, : Z.shape[1]]
    populations = Populations.of(Z, compared, seed)
    check = Check(axes.coordinates, compared, populations, len(columns))
    before = check(uncorrected)
    after = check(Z) if integration.steps else before
    mixing = zip(columns, before.mixing, after.mixing, strict=True)
    features = [prepared.table.features[j] for j in prepared.preprocess.kept_]
    labels = None if prepared.labels is None else prepared.labels.iloc[axes.positions].to_numpy(object)
    return {
        "corrected": bool(integration.steps),
        "effect": integration.effect,
        "held_back": integration.held_back,
        "anchored": integration.anchored,
        "mixing": {name: {"before": old, "after": new} for name, old, new in mixing if np.isfinite(old)},
        "kept": min(after.kept / max(before.kept, 1e-9), 1.0),
        "unmatched": unmatched(batches, compared),
        "lone": [findings.described(each, axes.centred, features, labels) for each in populations.lone(compared)],
    }


def _linear(
    stream: Stream, axes: Axes, found: Integration, standardised: bool, rest: Any, options: EmbeddingOptions, y: Any
) -> Fitted:
    """The closed form on the corrected sample, with what the matching found as a known Γ."""
    method = "joint-embedding" if options.method == "auto" else options.method
    alpha = DEFAULT_ALIGNMENT[method] if options.alignment == "auto" else float(options.alignment)
    unit = axes.variances.mean()
    shrinkage = max(alpha, 1) ** 2 * found.noise / unit if options.shrinkage == "auto" else float(options.shrinkage)
    options = replace(options, method=method if y is None else "auto", alignment=alpha, shrinkage=shrinkage, match=None)
    pca = JointEmbedding(options.k).fit(axes.coordinates)
    unscaled = np.eye(len(axes.directions))
    if options.augment:  # which acts on the features themselves
        gamma = found.gamma(axes.coordinates, None, options.seed)
        fitted = fit_embedding(stream, rest, options, y=y, known=axes.directions.T @ gamma @ axes.directions)
    else:
        rest = {name: np.asarray(values)[axes.positions] for name, values in rest.items()}
        scaling = restandardising(axes, found) if standardised else unscaled
        gamma = found.gamma(axes.coordinates, scaling if standardised else None, options.seed)
        scaled = found.corrected @ scaling
        options = replace(options, shrinkage=shrinkage * unit / scaled.var(axis=0).mean())
        labels = None if y is None else y[axes.positions]
        fitted = fit_embedding(scaled, rest, options, y=labels, known=scaling @ gamma @ scaling)
        _lift(fitted.model, axes, scaling)
    model, fitted.pca = fitted.model, _lift(pca, axes, unscaled)
    model.nuisance, model.shrinkage, model.shrinkage_ = None, shrinkage, shrinkage
    if fitted.diagnosis:
        fitted.diagnosis.baseline = pca
    for each in (model, pca):  # `unusual` sees rows with their batch effect
        set_limits(each, axes.centred[:: -(-len(axes.centred) // 2000)] + axes.mean)
    return fitted


def _lift(model: Embedder, axes: Axes, scaling: np.ndarray) -> Embedder:
    """From the coordinates on the axes, times the symmetric `scaling`, to the features."""
    reading, writing = scaling @ axes.directions, np.linalg.solve(scaling, axes.directions)
    for name in vars(model).keys() & {"components_", "patterns_", "decoder_", "mean_"}:
        directions = reading if name == "components_" else writing
        setattr(model, name, (getattr(model, name) @ directions).astype(axes.mean.dtype))
    model.mean_ += axes.mean
    model.n_features_in_, model._tally = len(axes.mean), None
    return model
