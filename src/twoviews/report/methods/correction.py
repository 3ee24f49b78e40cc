"""The paragraphs of `correct` and of `compare`, which rest on one model."""

from typing import Any

from twoviews.correction.quality import Limits
from twoviews.report.methods.words import PQN, excluded, has_replicates, joined, of, size

_NORMALIZATIONS = {
    "none": "No normalisation was applied.",
    "auto": "Each measurement was normalised by a weighted mean of its features, if the data showed a need.",
    "median": "Each measurement was normalised by its median.",
    "pqn": f"The measurements were scaled by {PQN}.",
    "total": "Each measurement was normalised by its total intensity.",
    "weighted": "Each measurement was normalised by a weighted mean of its features.",
}
_FILLS = {"estimate": "estimated from the other features", "half-minimum": "set to half of the feature's lowest value"}


def sentences(summary: dict[str, Any]) -> list[str]:
    config, settings = summary["config"], summary["settings"]
    scale = "as logarithms, and returned to their units" if config["scale"] == "raw" else "on their own log scale"
    terms = _terms(config, list(settings["batch_terms"]), settings["drift_within"])
    nuisance = joined([settings["batch_terms"] and "batch effects", config["order"] and "drift"])
    return [
        f"The {size(summary)} were corrected {scale}.",
        excluded(config),
        _normalization(settings["normalization"]),
        f"A linear mixed model of each feature had terms for {terms}." if terms else "",
        "Its variances were shared across features by empirical Bayes, missing values were left out, and outliers were "
        "down-weighted."
        if terms
        else "",
        _qcs(config, settings["failed_qcs"]),
        f"The effect of {joined(map(repr, config['protect']))} was kept in the data." if config["protect"] else "",
        f"The estimates of the {nuisance} were then subtracted." if nuisance else "",
        _shared_noise(settings),
        f"The table was put on the scale of an earlier run ({config['like']})." if config["like"] else "",
        *_precision(summary),
        _reliability(config, summary["scores"]["unreliable_features"]),
        f"In the table of reliable features, missing values were {_FILLS[config['fill']]}." if config["fill"] else "",
    ]


def comparison_sentences(summary: dict[str, Any]) -> list[str]:
    config, settings = summary["config"], summary["settings"]
    groups = joined(f"{name} (n = {n_samples:,})" for name, n_samples in settings["groups"].items())
    if groups:
        question = f"for differences in the factor '{config['group']}', between {groups}"
        question += f", with {config['reference']} as the reference"
    else:
        question = f"for a linear trend with {config['group']!r} (n = {summary['data']['samples']:,})"
    terms = _terms(config, settings["batch_terms"], None)
    overall = ", with an F test across the groups" if len(settings["groups"]) > 2 else ""
    return [
        f"The {size(summary)} were tested {question}.",
        "Intensities were log2-transformed." if config["scale"] == "raw" else "",
        excluded(config),
        _normalization(config["normalize"] or "none"),
        f"A linear mixed model of each feature also had terms for {terms}."
        if terms
        else "A linear model was fitted to each feature.",
        _qcs(config, settings["failed_qcs"]),
        f"It was adjusted for {joined(settings['covariates'])}." if settings["covariates"] else "",
        f"Samples were paired within {settings['subjects']:,} subjects ({config['pairs']})." if config["pairs"] else "",
        "Missing values were left out, and not imputed.",
        "Outliers were down-weighted by Huber's weights." if settings["batch_terms"] or settings["drift"] else "",
        f"Effects were tested by t tests whose variances were moderated across features (Smyth 2004){overall}.",
        "The degrees of freedom were Satterthwaite's." if terms else "",
        "Where a group varied more than the others, the variance of its contrasts was raised from the pooled one to "
        "Welch's, by their mean ratio over the features."
        if settings.get("unequal_spread", 1) > 1
        else "",
        _inflation(settings["inflation"]),
        "P values were adjusted for the false discovery rate within each contrast (Benjamini and Hochberg 1995), and "
        "features with q < 0.05 were called significant.",
        _made_up(summary["scores"]["made_up"]),
    ]


def _terms(config: dict[str, Any], batches: list[str], drift_within: str | None) -> str:
    walk = f"a random walk along '{config['order']}'" + (f", within each '{drift_within}'" if drift_within else "")
    return joined(
        [
            batches and f"the batches{of(batches)}",
            config["order"] and f"the drift ({walk})",
            has_replicates(config) and f"the samples that were replicated{of(config['replicates'])}",
        ]
    )


def _normalization(method: str) -> str:
    """Any other `method` is an internal standard, or a column such as the weight."""
    return _NORMALIZATIONS.get(method, f"Each measurement was divided by its {method}.")


def _qcs(config: dict[str, Any], n_failed: int) -> str:
    if not config["qc"]:
        return ""
    failed = f", without {n_failed:,} that had failed" if n_failed else ""
    return f"It was fitted to the study samples and the quality controls (QCs; {config['qc']}){failed}."


def _shared_noise(settings: dict[str, Any]) -> str:
    if not settings["alignment"]:
        return ""
    return (
        "Noise that the features shared within QCs or replicates was then removed by linear reconstruction (Van Assel "
        f"et al. 2025), with an alignment α of {settings['alignment']:.2g} and a shrinkage λ of "
        f"{settings['shrinkage']:.2g}."
    )


def _precision(summary: dict[str, Any]) -> list[str]:
    raw = summary["config"]["scale"] == "raw"
    measure, shown = ("relative standard deviation", "{:.1%}") if raw else ("standard deviation", "{:.3g}")
    return [
        f"In {gain['rows']:,} {gain['of']} that were held out of the fit, the median {measure} was "
        f"{shown.format(gain['before'])} before the correction and {shown.format(gain['after'])} after it."
        for gain in summary["scores"]["gains"]
        if None not in (gain["before"], gain["after"])
    ]


def _reliability(config: dict[str, Any], n_unreliable: int) -> str:
    limits = Limits(**{name: config[name] for name in vars(Limits()) if config[name] is not None})
    has_repeats = config["qc"] or has_replicates(config)
    criteria = joined(
        [
            has_repeats and f"a relative standard deviation over {limits.max_rsd:.0%} in repeated measurements",
            has_repeats and f"a D-ratio over {limits.max_d_ratio:g} (Broadhurst et al. 2018)",
            config["background"] and f"a level under {limits.min_blank_ratio:g} times that of the blanks",
            f"more than {limits.max_missing:.0%} missing values",
        ]
    )
    return f"Features were marked as unreliable ({n_unreliable:,} in all) by criteria that included {criteria}."


def _inflation(factor: float) -> str:
    if factor <= 1:
        return ""
    return f"The variances were multiplied by {factor:.2f}, since artificial groups had shown too many small p values."


def _made_up(made_up: dict[str, Any] | None) -> str:
    if not made_up:
        return ""
    return (
        f"In {made_up['rounds']} sets of artificial groups without a true effect, {made_up['small_p']:.1%} of the p "
        "values were below 0.05."
    )
