"""The fit where replicates can judge the other sources of nuisance, and the fit of a screen."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError
from twoviews.core.findings import GOOD, Check, Findings
from twoviews.core.matrices import dense
from twoviews.core.progress import progress
from twoviews.design.folds import item_keys, shuffled
from twoviews.integration.batches import Batches
from twoviews.integration.offsets import PlateOffsets
from twoviews.jobs.fitting import Fitted, fit_embedding, set_limits
from twoviews.jobs.options import EmbeddingOptions
from twoviews.jobs.placing import covariates_of
from twoviews.linear import JointEmbedding, Stream
from twoviews.linear.measure import LARGEST_SIDE
from twoviews.linear.problem import JOINT
from twoviews.linear.stream import as_stream, check_finite
from twoviews.linear.threads import one_pool
from twoviews.screens import findings, layout
from twoviews.screens.experiment import CONTROLS, REPLICATES, Experiment, controls_of
from twoviews.screens.held_out import Whitened
from twoviews.screens.weighing import AS_GIVEN, weigh

SAMPLE_VALUES = 2**25
FEWEST_ROWS, MOST_ROWS = 3000, 20_000  # that are taken into memory


@one_pool()
def fit_weighed(
    X: Any,
    nuisance: dict[str, Any],
    options: EmbeddingOptions,
    rank: int | None = None,
    y: Any = None,
    sheet: pd.DataFrame | None = None,
) -> Fitted:
    """As `fit_embedding`, after held-out replicates have weighed the sources.

    With a table's `sheet`, many replicated items beside controls are fitted as a *screen*, as is `-k all`.
    """
    stream = as_stream(X)
    if options.all_features:
        _check_all(stream, nuisance)
    elif "replicates" not in nuisance or options.method in ("pca", "spectral") or options.match:
        return fit_embedding(X, nuisance, options, rank, y)
    control = controls_of(nuisance, stream.n_rows)
    if nuisance.keys() == {"replicates"} and not (options.all_features or control.any()):
        return fit_embedding(X, nuisance, options, rank, y)

    positions = _sample(stream, nuisance, control)
    rows = dense(stream.prepare(stream.take(positions))).astype(float)
    check_finite(rows, positions)
    given = {name: ids.iloc[positions] if hasattr(ids, "iloc") else ids[positions] for name, ids in nuisance.items()}
    experiment = Experiment.of(rows, given, control[positions])
    if sheet is not None and _is_screen(experiment, options, rank):
        return _fit_screen(experiment, positions, sheet.iloc[positions], options)

    with progress("Weighing the sources of nuisance"):
        weights = weigh(experiment, options.k, options.seed)
    if weights is AS_GIVEN:
        return fit_embedding(X, nuisance, options, rank, y)
    sources = dict(weights.sources or ())
    others = {source for source, weight in sources.items() if weight and source != REPLICATES}
    keywords, known = {"replicates": _without_controls(nuisance, control)}, None
    if stream.n_features > LARGEST_SIDE:  # too wide for a matrix, so a source counts in full or not at all
        keywords |= {name: nuisance[name] for name in nuisance.keys() & (others | {"protect"})}
        keywords |= {"qc": control} if CONTROLS in others else {}
    elif others:
        known = weights.gamma(experiment, np.ones(len(rows), bool), without=REPLICATES)
    fitted = fit_embedding(X, keywords, options, rank, y, known)
    fitted.model.nuisance, fitted.weights = None, sources  # the model's file need not hold that matrix
    fitted.findings.add(findings.weights_check(weights))
    return fitted


def _check_all(stream: Stream, nuisance: dict[str, Any]) -> None:
    if not nuisance.keys() & {"replicates", "qc", "background"}:
        raise InputError(
            "-k all whitens the features by their nuisance, so it needs --replicates, --qc or --background."
        )
    if stream.n_features > LARGEST_SIDE:
        raise InputError(
            f"-k all takes at most {LARGEST_SIDE:,} features, and there are {stream.n_features:,}. Select features "
            "first, or give a number such as -k 200."
        )


def _sample(stream: Stream, nuisance: dict[str, Any], control: np.ndarray) -> np.ndarray:
    """Ascending positions of whole items, and of single controls."""
    most = int(np.clip(SAMPLE_VALUES // stream.n_features, FEWEST_ROWS, MOST_ROWS))
    if stream.n_rows <= most:
        return np.arange(stream.n_rows)
    keys = item_keys(_without_controls(nuisance, control), stream.n_rows)
    return np.sort(np.argpartition(shuffled(keys, 0), most)[:most])


def _without_controls(nuisance: dict[str, Any], control: np.ndarray) -> pd.Series | None:
    return pd.Series(nuisance["replicates"]).mask(control) if "replicates" in nuisance else None


def _is_screen(experiment: Experiment, options: EmbeddingOptions, rank: int | None) -> bool:
    if options.all_features:
        return True
    is_plain = options.method in ("auto", JOINT) and not options.augment
    fits = options.k <= (rank or options.k) and experiment.X.shape[1] <= LARGEST_SIDE
    return is_plain and fits and bool(experiment.control.any()) and experiment.can_judge


def _fit_screen(
    experiment: Experiment, positions: np.ndarray, sheet: pd.DataFrame, options: EmbeddingOptions
) -> Fitted:
    """Level the plates, whiten every feature, and keep the leading axes. `sheet` has the sampled rows."""
    with progress("Weighing the sources of nuisance"):
        weights = weigh(experiment, None, options.seed, can_level=bool(options.qc), axes=options.k or None)
    if options.shrinkage != "auto":
        weights = replace(weights, shrinkage=float(options.shrinkage))
    alignment = 1.0 if options.alignment == "auto" else float(options.alignment)
    levelled = experiment.levelled(weights.levelling)
    with progress("Holding out"):
        kept = Whitened.of(levelled, weights, alignment, options.k or None, options.seed)

    screen: dict[str, Any] = {"levelling": weights.levelling}
    wells = findings.wells_of(sheet)
    if weights.levelling:
        screen["unlevelled"] = experiment.plates_without_controls
    if wells is not None and layout.controls_lie_apart(wells, experiment.control):
        screen["common shift"] = layout.common_shift(kept.every_feature, experiment)
    if experiment.can_judge:
        screen["precision"] = findings.precision(kept.held_out, kept.every_feature, experiment)
        if wells is not None:
            screen["position"] = findings.position_effect(kept.every_feature, experiment, wells)
    if options.all_features:
        result = Check("result", GOOD, "Every feature is kept, and whitened by the nuisance.")
    else:
        result = Check("result", GOOD, "This is the joint embedding of a screen, whitened by the nuisance.")
    checks = [result, *findings.checks(screen, options.k), findings.weights_check(weights)]

    model = _model(kept, levelled, alignment, weights.shrinkage)
    fitted = Fitted(model, JOINT, Findings(checks), weights=dict(weights.sources or ()), screen=screen)
    fitted.held_out = positions, kept.held_out
    if not options.all_features:
        fitted.pca = JointEmbedding(options.k).fit(experiment.X)
    if weights.levelling:
        fitted.offsets = _plate_offsets(model, experiment, weights.levelling, sheet, options)
    return fitted


def _model(whitened: Whitened, levelled: Experiment, alignment: float, shrinkage: float) -> JointEmbedding:
    """The estimator that applies this map. A row without any effect is at 0."""
    W, X = whitened.W, levelled.X - levelled.centre
    Z = X @ W.T
    model = JointEmbedding(len(W), alignment=alignment, shrinkage=shrinkage)
    model.components_, model.mean_ = W, levelled.centre
    model.patterns_ = np.linalg.inv(W).T if len(W) == X.shape[1] else np.linalg.lstsq(Z, X, rcond=None)[0]
    model.alignment_, model.shrinkage_ = alignment, shrinkage
    model.n_features_in_, model.n_samples_ = X.shape[1], len(X)
    total, noise = Z.var(axis=0), ((W @ whitened.gamma) * W).sum(axis=1)
    model.eigenvalues_ = total / np.maximum(total + noise, 1e-300)
    model.residual_limit_ = 1e-9 * float(X.var(axis=0).sum())  # above rounding
    set_limits(model, levelled.X[:: -(-len(X) // 2000)])
    return model


def _plate_offsets(
    model: JointEmbedding, experiment: Experiment, share: float, sheet: pd.DataFrame, options: EmbeddingOptions
) -> PlateOffsets:
    covariates = covariates_of(sheet, options.batch_key)
    plates = Batches.of(covariates)
    shift = np.zeros((len(plates.keys), len(model.components_)))
    shift[plates.terms[plates.group, -1]] = (share * experiment.plate_offsets @ model.components_.T)[experiment.batch]
    return PlateOffsets.of(list(covariates), plates.keys, shift, share, str(options.qc))
