"""The paragraph of `fit`."""

from typing import Any

from twoviews.report.methods.words import counted, excluded, joined, nuisance_sources, of, preprocessing, size

_METHODS = {
    "pca": "principal component analysis",
    "joint-embedding": "linear joint embedding (Van Assel et al. 2025), which keeps the directions in which views of "
    "one sample agree best",
    "reconstruction": "linear reconstruction (Van Assel et al. 2025), which keeps the directions that best restore a "
    "sample from a noisy view of it",
    "spectral": "spectral contrastive embedding (HaoChen et al. 2021)",
}


def sentences(summary: dict[str, Any]) -> list[str]:
    config = summary["config"]
    standardized = not config["counts"] if config["standardize"] is None else config["standardize"]
    coordinates = counted(len(summary["eigenvalues"]), "coordinate")
    return [
        excluded(config),
        *preprocessing(summary),
        "Each feature was scaled to unit variance." if standardized else "",
        f"The {size(summary)} were reduced to {coordinates} by {_METHODS[summary['method']]}.",
        *_nuisance(summary),
        *_weights(summary),
        _matching(summary),
        f"The effect of {joined(map(repr, config['protect']))} was protected." if config["protect"] else "",
        f"The column {config['label']!r} served only to score the result." if _only_scores(config) else "",
    ]


def _nuisance(summary: dict[str, Any]) -> list[str]:
    config = summary["config"]
    sources = "the corrections of the batches" if summary["batches"] else nuisance_sources(config)
    if summary["method"] == "pca" or not sources:
        return []
    settings = {"alignment": "an alignment α", "shrinkage": "a shrinkage λ"}
    used = joined(
        f"{words} of {summary[name]:.3g} ({'set automatically' if config[name] == 'auto' else 'fixed'})"
        for name, words in settings.items()
    )
    was_compared = config["method"] == "auto" and (summary["diagnosis"] or {}).get("curves") and not summary["batches"]
    return [
        f"Unwanted variation was estimated from {sources}, with {used}.",
        "The method was chosen by comparing joint embedding, reconstruction and PCA on held-out samples."
        if was_compared
        else "",
    ]


def _matching(summary: dict[str, Any]) -> str:
    config, check = summary["config"], summary["batches"]
    if not check:
        return ""
    if not check["corrected"]:
        return f"No correction was made for the batches{of(config['batch_key'])}."
    strength = "" if config["strength"] in (None, 1) else f", at a strength of {config['strength']:g}"
    return (
        f"The batches{of(config['batch_key'])} were aligned, without labels, by a mixture model in which each has its "
        f"own proportions of the populations. A shift of each batch and of each cluster in it was removed{strength}."
    ) + " Samples that were measured in several batches served as anchors." * bool(check["anchored"])


def _weights(summary: dict[str, Any]) -> list[str]:
    """Of a screen, or of other sources that replicates could judge."""
    from twoviews.screens.findings import NAMES as SOURCE_NAMES  # which imports scikit-learn, a second's work

    weights, levelling = summary["weights"] or {}, (summary["screen"] or {}).get("levelling")
    weighted = joined(f"{weight:g} for {SOURCE_NAMES.get(name, name)}" for name, weight in weights.items())
    return [
        f"These sources had weights of {weighted}." if len(weights) > 1 else "",
        f"Beforehand, {levelling:.0%} of the offset of each batch's controls was subtracted." if levelling else "",
    ]


def _only_scores(config: dict[str, Any]) -> bool:
    return bool(config["label"]) and config["label"] not in [*config["protect"], *config["replicates"]]
