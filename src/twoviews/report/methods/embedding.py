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
        _matching(summary),
        f"The effect of {joined(map(repr, config['protect']))} was protected." if config["protect"] else "",
        f"The column {config['label']!r} served only to score the result." if _only_scores(config) else "",
    ]


def _nuisance(summary: dict[str, Any]) -> list[str]:
    config, sources = summary["config"], nuisance_sources(summary["config"])
    if summary["method"] == "pca" or not sources:
        return []
    settings = {"alignment": "an alignment α", "shrinkage": "a shrinkage λ"}
    used = joined(
        f"{words} of {summary[name]:.3g} ({'chosen from the data' if config[name] == 'auto' else 'fixed'})"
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
    if not summary["batches"]:
        return ""
    return (
        f"Populations that the batches{of(summary['config']['batch_key'])} share were matched by clustering, without "
        f"labels. The strength of their correction ({summary['batches']['chosen']}) was chosen by weighing the mixing "
        "of the batches against the loss of each batch's own neighbourhoods."
    )


def _only_scores(config: dict[str, Any]) -> bool:
    return bool(config["label"]) and config["label"] not in [*config["protect"], *config["replicates"]]
